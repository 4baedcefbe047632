"""The tensor operations of `tensors.cuh`, for given types."""

from shoal._backends.cuda import emitter
from shoal._backends.interface import PRODUCT_TILE, Code
from shoal._ir.program import HEADER
from shoal._ir.types import DType

_BLOCK, _WARP = 256, 32
_C_TYPES = {"float16": "Half", "bfloat16": "Brain", "float32": "float", "float64": "double"}
# The words that follow the header in each operation's launch.
_WORDS = {
    "matmul": "batch a b out inner columns a_batch a_row a_column b_batch b_row b_column",
    "gemv": "a b out length a_row a_column",
    "rmsnorm": "a b out length a_row out_row has_weight eps",
}
_SHORTEST_FOR_A_BLOCK = 2048


def generate(name: str, dtypes: tuple[DType, ...], length: int) -> Code:
    team = _WARP if name == "gemv" or length < _SHORTEST_FOR_A_BLOCK else _BLOCK
    words = _WORDS[name].split()
    members = (
        f"    {'double' if word == 'eps' else 'long long'} {word};" for word in (*HEADER, *words)
    )
    types = ", ".join(_C_TYPES[dtype.name] for dtype in dtypes)
    lines = [
        *("struct Launch {", *members, "};"),
        f"constexpr int BLOCK = {_BLOCK}, TEAM = {team}, TILE = {PRODUCT_TILE};",
        *map(emitter.header, ("scalars.cuh", "tensors.cuh")),
        f"{emitter.heading(_BLOCK)} {{ {name}<{types}>(launch); }}\n",
    ]
    format = "=" + "q" * len(HEADER) + "".join("d" if word == "eps" else "q" for word in words)
    return Code("\n".join(lines), format, 1 if name == "matmul" else _BLOCK // team, threads=_BLOCK)
