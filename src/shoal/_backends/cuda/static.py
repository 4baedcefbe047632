"""The body of a kernel whose threads each run a sample to its end."""

from shoal._backends.cuda.expressions import C_TYPES
from shoal._backends.cuda.statements import Statements
from shoal._backends.cuda.writer import BLOCK, accessed_type
from shoal._ir.counting import pure_slice
from shoal._ir.nodes import TRUE, Block, Value, operands, values
from shoal._ir.ops import OPS
from shoal._ir.program import Program

# A thread loads the inputs of this many light samples at once, if each moves few enough bytes.
_UNROLLED, _NARROW_BYTES, _MOST_INPUTS = 4, 40, 8


def one_sample_per_thread(
    out: Statements, program: Program, strides: bool, may_unroll: bool
) -> None:
    accesses = (v for v in values(program.body) if v.op in ("load", "store"))
    is_narrow = sum(accessed_type(v).bits // 8 for v in accesses) <= _NARROW_BYTES
    unrolled = _UNROLLED if may_unroll and is_narrow else 1
    inputs = _inputs(program.body) if unrolled > 1 else []
    members = "".join(f"{C_TYPES[value.type]} {out.name(value)}; " for value in inputs)
    out.write(f"struct Inputs {{ {members}}};")
    with out.scope("auto fetch = [&](const int64 position) __attribute__((always_inline))", ";"):
        out.block(pure_slice(program.body, inputs) or [])
        out.write(f"return Inputs{{{', '.join(map(out.name, inputs))}}};")
    out.accesses.update((value, f"inputs.{out.name(value)}") for value in inputs)
    parameters = "const int64 position, const Inputs& inputs"
    with out.braces(f"auto sample = [&]({parameters}) __attribute__((always_inline))", ";"):
        out.block(program.body)
    # With one sample's loads in flight, a thread would leave the memory bus half idle.
    tile, places = unrolled * BLOCK, [f"at + {k * BLOCK}" for k in range(unrolled)]
    samples = f"const Inputs all[] = {{{', '.join(f'fetch({at})' for at in places)}}}; "
    samples += " ".join(f"sample({at}, all[{k}]);" for k, at in enumerate(places))
    if not program.is_merged:
        out.write("const long long end = count, step = (long long)gridDim.x * blockDim.x;")
        tiled = f"end < 2 * step ? 0 : end - end % {tile}" if unrolled > 1 else "0"
        out.write(f"const long long tiled = {tiled};")
        if unrolled > 1:
            out.write("#pragma unroll 1")
            first = f"long long at = (long long)blockIdx.x * {tile} + threadIdx.x"
            out.write(f"for ({first}; at < tiled; at += {unrolled} * step) {{ {samples} }}")
        out.write("long long at = tiled + (long long)blockIdx.x * blockDim.x + threadIdx.x;")
    elif unrolled > 1:
        out.write("#pragma unroll 1")
        out.write(f"for (; at + {tile - BLOCK} < end; at += {tile}) {{ {samples} }}")
    if strides:
        out.write("#pragma unroll 1")
    each = "for (; at < end; at += step)" if strides else "if (at < end)"
    out.write(f"{each} sample(at, fetch(at));")


def _inputs(body: Block) -> list[Value]:
    """The first loads that every sample makes, wherever nothing but its position points."""
    found, loaded = [], set[Value]()
    for node in body:
        if isinstance(node, Value):
            if not loaded.isdisjoint(operands(node)) or OPS[node.op].ordered:
                loaded.add(node)
            elif node.op == "load":
                loaded.add(node)
                found += [node] * (node.guard is TRUE and node.args[1] is TRUE)
    return found[:_MOST_INPUTS]
