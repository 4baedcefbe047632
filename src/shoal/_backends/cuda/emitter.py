"""A program as CUDA C++."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from importlib import resources

from shoal._backends.cuda.divisors import keep_inverses
from shoal._backends.cuda.refill import refill, shared_bytes
from shoal._backends.cuda.registers import blocks_to_fit, factors_to_share
from shoal._backends.cuda.scratch import local_arrays, most_resident
from shoal._backends.cuda.statements import Statements
from shoal._backends.cuda.static import one_sample_per_thread
from shoal._backends.cuda.sums import Sums
from shoal._backends.cuda.tiles import Tiles
from shoal._backends.cuda.windows import Windows
from shoal._backends.cuda.writer import BLOCK
from shoal._backends.interface import Code, word_format
from shoal._errors import CompileError
from shoal._ir.analysis import cost, use_counts, usual
from shoal._ir.fold import Fold
from shoal._ir.nodes import loops, values
from shoal._ir.program import HEADER, Control, Program

ENTRY = "run"
# How many launches can be merged in one, and how many samples each of its blocks takes.
MOST_MERGED, MERGED_TILE = 64, 4096

_MAX_WORDS = 512
_C_WORDS = {"q": "long long", "Q": "unsigned long long", "d": "double"}
_LIGHT_COST = 200
# The shared memory that a block gets without opting in to more, less a little for small uses; and
# the part of it for rows and vectors if there are accumulators too.
_SHARED_BYTES, _BYTES_BESIDE_SUMS = 48 * 1024 - 256, 14 * 1024
# With accumulators, a grid has only as many blocks as run at once, since each must merge its sums.
# With loops it has this many times more, which evens out their lengths.
_WAVES_OF_LOOPS = 4


def generate(program: Program) -> Code:
    body, uses = program.body, use_counts(program.everything, program.roots)
    has_loops = any(loops(body))
    is_light = not has_loops and cost(usual(body)) <= _LIGHT_COST
    out = Statements(uses, loads_are_pure=is_light)
    out.block(program.prologue)
    out.write(f"const long long count = {out.name(program.count)};")
    if has_loops:
        out.write("int fuel = FIRST_TANK;")
    keep_inverses(out, program)
    for name in map(out.name, factors_to_share(program)):
        out.write(f"{name} = shared_by_warp({name});")
    # Starting a block costs more than a few operations do, or than finding the count used up.
    strides = not has_loops or program.count.op != "param" or bool(program.sums)
    strides |= program.scratch.size > 0
    with _shared_memory(out, program) as headers, local_arrays(out, program):
        sorts = program.step is not None and refill(out, program, program.step)
        if not program.step:
            one_sample_per_thread(out, program, strides, is_light and "tiles" not in headers)
    lines = [*preamble(program, out, has_loops), f"constexpr int BLOCK = {BLOCK};"]
    lines += (header(f"{name}.cuh") for name in headers)
    if program.is_merged:
        sizes = f"MOST_MERGED = {MOST_MERGED}, MERGED_TILE = {MERGED_TILE}"
        lines += (f"enum {{ {sizes} }};", header("merged.cuh"))
        lines += (heading(BLOCK, given="__grid_constant__ Merged merged") + " {", "    FIND_SHARE")
    else:
        blocks = blocks_to_fit(program, "windows" in headers)
        lines.append(f"{heading(BLOCK, *blocks)} {{")
    source = "\n".join([*lines, *out.text(), "}\n"])
    code = Code(source, word_format(program), BLOCK, program.step is not None, BLOCK, strides)
    waves = (_WAVES_OF_LOOPS if has_loops else 1) if program.sums else 0
    return code._replace(
        merges=program.is_merged,
        sorts=sorts,
        waves=waves,
        scratch=program.scratch.size * BLOCK,
        resident=most_resident(program),
    )


@contextlib.contextmanager
def _shared_memory(out: Statements, program: Program) -> Iterator[list[str]]:
    """Share out shared memory around the samples' code, and yield the headers that it needs."""
    room = _SHARED_BYTES - shared_bytes(program)
    for_rows = _BYTES_BESIDE_SUMS if program.sums else room
    windows = Windows(program, for_rows)
    tiles = Tiles(program, for_rows - windows.size)
    sums = Sums(program, room - windows.size - tiles.size)
    for each in (sums, windows, tiles):
        each.open(out)
    needs = (program.step, program.sums, tiles.size or windows.size, windows.size, windows.size)
    yield list(itertools.compress(("dealers", "sums", "tiles", "windows", "outboxes"), needs))
    windows.close(out)
    sums.close(out)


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
