"""A program as CUDA C++."""

import functools
from importlib import resources

from shoal._backends.cuda.pieces import InPieces, is_too_large
from shoal._backends.cuda.refill import refill
from shoal._backends.cuda.statements import Statements, table_definition
from shoal._backends.interface import Code, word_format
from shoal._errors import CompileError
from shoal._ir.analysis import cost, use_counts, usual
from shoal._ir.fold import Fold
from shoal._ir.nodes import loops, values
from shoal._ir.program import HEADER, Control, Program

ENTRY = "run"
BLOCK = 128
# How many launches can be merged in one, and how many samples each of its blocks takes.
MOST_MERGED, MERGED_TILE = 64, 4096

_MAX_WORDS = 512
_C_WORDS = {"q": "long long", "Q": "unsigned long long", "d": "double"}
_LIGHT_COST, _UNROLLED = 200, 4


def generate(program: Program) -> Code:
    body, uses = program.body, use_counts(program.everything, program.roots)
    has_loops = any(loops(body))
    is_light = not has_loops and cost(usual(body)) <= _LIGHT_COST
    out = InPieces(uses) if is_too_large(body) else Statements(uses, loads_are_pure=is_light)
    out.block(program.prologue)
    out.write(f"const long long count = {out.name(program.count)};")
    if has_loops:
        out.write("int fuel = FULL_TANK;")
        out.write("leave_if_cancelled(launch);")
    # Starting a block costs more than a few operations do, or than finding the count used up.
    strides = not has_loops or program.count.op != "param"
    sorts = program.step is not None and refill(out, program, program.step)
    if not program.step:
        _one_sample_per_thread(out, program, strides, _UNROLLED if is_light else 1)
    lines = preamble(program, out, has_loops)
    if program.is_merged:
        sizes = f"MOST_MERGED = {MOST_MERGED}, MERGED_TILE = {MERGED_TILE}"
        lines += (f"enum {{ {sizes} }};", header("merged.cuh"))
        lines += (heading(BLOCK, given="__grid_constant__ Merged merged") + " {", "    FIND_SHARE")
    else:
        lines.append(f"{heading(BLOCK)} {{")
    source = "\n".join([*lines, *out.text(), "}\n"])
    code = Code(source, word_format(program), BLOCK, program.step is not None, BLOCK, strides)
    return code._replace(merges=program.is_merged, sorts=sorts)


def preamble(program: Program | Fold, out: Statements, may_loop: bool) -> list[str]:
    """What statements need to have defined before them."""
    letters = word_format(program)[1:]
    if len(letters) > _MAX_WORDS:
        raise CompileError(
            f"The kernel's numbers, arrays and their axes need more than the {_MAX_WORDS} words "
            "of a GPU launch. Pass related numbers as one shoal.Vec or shoal.Table."
        )
    words = zip(letters, (*HEADER, *program.params()), strict=True)
    families = {value.op.partition("_")[0] for value in values(program.everything)}
    return [
        "struct Launch {",
        *(f"    {_C_WORDS[letter]} {param};" for letter, param in words),
        "};",
        f"enum Control {{ {', '.join(f'{word.name} = {word.value}' for word in Control)} }};\n",
        header("scalars.cuh"),
        *[header("fuel.cuh")] * may_loop,
        *[header("dealers.cuh")] * (isinstance(program, Program) and program.step is not None),
        *[header("fast_math.cuh")] * bool(families & {"fast", "normal", "approximate"}),
        *(table_definition(name, entries) for entries, name in out.tables.items()),
    ]


def heading(*bounds: int, given: str = "Launch launch") -> str:
    limits = f"__launch_bounds__({', '.join(map(str, bounds))})"
    return f'extern "C" __global__ void {limits} {ENTRY}(const {given})'


@functools.cache
def header(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text()


def _one_sample_per_thread(out: Statements, program: Program, strides: bool, unrolled: int) -> None:
    with out.braces(
        "auto sample = [&](const long long position) __attribute__((always_inline))", ";"
    ):
        out.block(program.body)
    # With one sample's loads in flight, a thread would leave the memory bus half idle.
    tile, samples = (
        unrolled * BLOCK,
        " ".join(f"sample(at + {k * BLOCK});" for k in range(unrolled)),
    )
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
    out.write(f"{'for (; at < end; at += step)' if strides else 'if (at < end)'} sample(at);")
