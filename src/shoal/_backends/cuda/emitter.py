"""A program as CUDA C++."""

import functools
from importlib import resources

from shoal._backends.cuda.pieces import InPieces, is_too_large
from shoal._backends.cuda.statements import Statements, table_definition
from shoal._backends.interface import Code, word_format
from shoal._errors import CompileError
from shoal._ir.analysis import cost, defined_in, free_values, pass_cost, read_by_passes, use_counts
from shoal._ir.fold import Fold
from shoal._ir.nodes import Loop, loops, values
from shoal._ir.program import HEADER, Control, Program

ENTRY = "run"
BLOCK = 128

_MAX_WORDS = 512
_C_WORDS = {"q": "long long", "Q": "unsigned long long", "d": "double"}
# Dealing out samples costs about this much, on top of their setup and finish.
_DEALING_COST = 48
# A round of passes should cost this many times what the refill after it does.
_WORK_PER_REFILL = 10
_MAX_ROUND = 32


def generate(program: Program) -> Code:
    body, uses = program.body, use_counts(program.everything, [program.count])
    out = InPieces(uses) if is_too_large(body) else Statements(uses)
    out.block(program.prologue)
    out.write(f"const long long count = {out.name(program.count)};")
    has_loops = any(loops(body))
    if has_loops:
        out.write("int fuel = FULL_TANK;")
        out.write("leave_if_cancelled(launch);")
    # Starting a block costs more than a few operations do, or than finding the count used up.
    strides = not has_loops or program.count.op != "param"
    if program.step:
        _refill(out, program, program.step)
    else:
        _one_sample_per_thread(out, program, strides)
    lines = [
        *preamble(program, out, has_loops),
        f"{heading(BLOCK)} {{",
        *out.text(),
        "}\n",
    ]
    refills = program.step is not None
    return Code("\n".join(lines), word_format(program), BLOCK, refills, BLOCK, strides)


def preamble(program: Program | Fold, out: Statements, may_loop: bool) -> list[str]:
    """What statements need to have defined before them."""
    letters = word_format(program)[1:]
    if len(letters) > _MAX_WORDS:
        raise CompileError(
            f"The kernel's numbers, arrays and their axes need more than the {_MAX_WORDS} words "
            "of a GPU launch. Pass related numbers as one shoal.Vec or shoal.Table."
        )
    words = zip(letters, (*HEADER, *program.params()), strict=True)
    is_relaxed = any(value.op.startswith("fast_") for value in values(program.everything))
    return [
        "struct Launch {",
        *(f"    {_C_WORDS[letter]} {param};" for letter, param in words),
        "};",
        f"enum Control {{ {', '.join(f'{word.name} = {word.value}' for word in Control)} }};\n",
        header("select.cuh"),
        *[header("schedules.cuh")] * may_loop,
        *[header("fast_math.cuh")] * is_relaxed,
        *(table_definition(name, entries) for entries, name in out.tables.items()),
    ]


def heading(*bounds: int) -> str:
    limits = f"__launch_bounds__({', '.join(map(str, bounds))})"
    return f'extern "C" __global__ void {limits} {ENTRY}(const Launch launch)'


@functools.cache
def header(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text()


def _one_sample_per_thread(out: Statements, program: Program, strides: bool) -> None:
    out.write("long long position = (long long)blockIdx.x * blockDim.x + threadIdx.x;")
    each = "for (; position < count; position += (long long)gridDim.x * blockDim.x)"
    if strides:
        out.write("#pragma unroll 1")
    with out.braces(each if strides else "if (position < count)"):
        out.block(program.body)


def _refill(out: Statements, program: Program, step: Loop) -> None:
    from_setup = defined_in(program.setup)
    for value in (*read_by_passes(step), *free_values(program.finish)):
        if value in from_setup:
            out.declare(value)
    for c in step.carried:
        out.declare(c.result)
    refill_cost = _DEALING_COST + cost(program.setup) + cost(program.finish)
    length = max(1, min(_MAX_ROUND, _WORK_PER_REFILL * refill_cost // (1 + cost([step]))))

    out.write("Dealer dealer(launch, count);")
    out.write("bool occupied = false, running = false;")
    with out.braces("while (true)"):
        with out.braces("if (__any_sync(~0u, !running))"):
            with out.braces("if (occupied && !running)"):
                out.block(program.finish)
                out.write("occupied = false;")
            out.write("const long long position = dealer.deal(launch, count, !occupied);")
            with out.braces("if (position >= 0)"):
                out.block(program.setup)
                out.assign([(c.result, c.initial) for c in step.carried])
                out.write(f"occupied = true, running = {out.name(step.enter)};")
            out.write("if (!__any_sync(~0u, occupied)) break;")
        with out.braces(f"for (int pass = 0; pass < {length} && running; ++pass)"):
            out.one_pass(step, "running")
        out.spend(length * pass_cost(step))
    out.write("dealer.retire(launch);")
