"""A program as CUDA C++."""

import functools
from importlib import resources

from shoal._backends.cuda.expressions import C_TYPES
from shoal._backends.cuda.pieces import InPieces, is_too_large
from shoal._backends.cuda.refill import refill, shared_bytes
from shoal._backends.cuda.registers import blocks_to_fit
from shoal._backends.cuda.statements import Statements
from shoal._backends.cuda.sums import Sums
from shoal._backends.cuda.tiles import Tiles
from shoal._backends.cuda.windows import Windows
from shoal._backends.cuda.writer import accessed_type
from shoal._backends.interface import Code, word_format
from shoal._errors import CompileError
from shoal._ir.analysis import cost, defined_in, use_counts, usual
from shoal._ir.counting import pure_slice
from shoal._ir.fold import Fold
from shoal._ir.nodes import TRUE, Block, Value, loops, operands, values
from shoal._ir.ops import OPS
from shoal._ir.program import HEADER, Control, Program

ENTRY = "run"
BLOCK = 128
# How many launches can be merged in one, and how many samples each of its blocks takes.
MOST_MERGED, MERGED_TILE = 64, 4096

_MAX_WORDS = 512
_C_WORDS = {"q": "long long", "Q": "unsigned long long", "d": "double"}
_LIGHT_COST, _UNROLLED, _MOST_INPUTS = 200, 4, 8
# What a block may have without asking, less a little for odds and ends; and the windows' part of it
# if there are accumulators too.
_SHARED_BYTES, _BYTES_BESIDE_SUMS = 48 * 1024 - 256, 12 * 1024
# Each block merges its sums, so there are few; but blocks with loops need some to end together.
_WAVES_OF_LOOPS = 4
_MOST_INVERSES = 4
_NARROW_BYTES = 40


def generate(program: Program) -> Code:
    body, uses = program.body, use_counts(program.everything, program.roots)
    has_loops = any(loops(body))
    is_light = not has_loops and cost(usual(body)) <= _LIGHT_COST
    out = InPieces(uses) if is_too_large(body) else Statements(uses, loads_are_pure=is_light)
    out.block(program.prologue)
    out.write(f"const long long count = {out.name(program.count)};")
    if has_loops:
        out.write("int fuel = FIRST_TANK;")
    # Starting a block costs more than a few operations do, or than finding the count used up.
    strides = not has_loops or program.count.op != "param" or bool(program.sums)
    is_whole = not isinstance(out, InPieces)  # the pieces of a kernel share no registers
    room = _SHARED_BYTES - shared_bytes(program)
    for_rows = is_whole * (_BYTES_BESIDE_SUMS if program.sums else room)
    windows = Windows(program, for_rows, BLOCK)
    tiles = Tiles(program, for_rows - windows.size, BLOCK)
    sums = Sums(program, room - windows.size - tiles.size, has_registers=is_whole)
    for each in (sums, windows, tiles):
        each.open(out)
    if is_whole:
        _keep_inverses(out, program)
    sorts = program.step is not None and refill(out, program, program.step)
    if not program.step:
        accesses = (v for v in values(body) if v.op in ("load", "store"))
        is_narrow = sum(accessed_type(v).bits // 8 for v in accesses) <= _NARROW_BYTES
        is_narrow = is_narrow and not (tiles.size or windows.size)
        _one_sample_per_thread(out, program, strides, _UNROLLED if is_light and is_narrow else 1)
    windows.close(out)
    sums.close(out)
    lines = preamble(program, out, has_loops)
    lines.append(f"constexpr int BLOCK = {BLOCK};")
    headers = {
        "dealers": program.step,
        "sums": program.sums,
        "tiles": tiles.size or windows.size,
        "windows": windows.size,
    }
    lines += (header(f"{name}.cuh") for name, is_needed in headers.items() if is_needed)
    if program.is_merged:
        sizes = f"MOST_MERGED = {MOST_MERGED}, MERGED_TILE = {MERGED_TILE}"
        lines += (f"enum {{ {sizes} }};", header("merged.cuh"))
        lines += (heading(BLOCK, given="__grid_constant__ Merged merged") + " {", "    FIND_SHARE")
    else:
        blocks = blocks_to_fit(program) if is_whole else ()
        lines.append(f"{heading(BLOCK, *blocks)} {{")
    source = "\n".join([*lines, *out.text(), "}\n"])
    code = Code(source, word_format(program), BLOCK, program.step is not None, BLOCK, strides)
    waves = (_WAVES_OF_LOOPS if has_loops else 1) if program.sums else 0
    return code._replace(merges=program.is_merged, sorts=sorts, waves=waves)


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
        *[header("division.cuh")] * bool(families & {"quot", "rem"}),
        *[header("fuel.cuh")] * may_loop,
        *[header("fast_math.cuh")] * bool(families & {"fast", "normal", "approximate"}),
        *out.definitions(),
    ]


def heading(*bounds: int, given: str = "Launch launch") -> str:
    limits = f"__launch_bounds__({', '.join(map(str, bounds))})"
    return f'extern "C" __global__ void {limits} {ENTRY}(const {given})'


@functools.cache
def header(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text()


def _keep_inverses(out: Statements, program: Program) -> None:
    """Finds the 64-bit divisors that a thread meets again and again."""
    names: dict[Value, str] = {}
    scopes = [(program.body, defined_in(program.body))]
    scopes += [(loop.body, defined_in([loop])) for loop in loops(program.body)]
    for block, changing in reversed(scopes):
        for value in block:
            if isinstance(value, Value) and value.op in ("quot", "rem") and value.type.bits == 64:
                divisor = value.args[1]
                if divisor.op == "const" or divisor in changing:
                    continue
                if divisor not in names and len(names) < _MOST_INVERSES:
                    names[divisor] = f"divisor{len(names)}"
                    out.write(f"Divisor<{C_TYPES[value.type]}> {names[divisor]};")
                if divisor in names:
                    arguments = ", ".join(map(out.name, value.args))
                    out.expressions[value] = f"{names[divisor]}({arguments}).{value.op}"


def _one_sample_per_thread(out: Statements, program: Program, strides: bool, unrolled: int) -> None:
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
