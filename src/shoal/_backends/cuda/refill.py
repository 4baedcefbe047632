"""The body of a kernel whose threads take a new sample as soon as theirs has ended."""

from shoal._backends.cuda.pieces import InPieces
from shoal._backends.cuda.statements import (
    UNROLLED,
    Statements,
    is_tight,
    is_unrollable,
    most_passes,
)
from shoal._ir.analysis import cost, defined_in, free_values, read_by_passes
from shoal._ir.counting import Counting, counting_of, pure_slice
from shoal._ir.nodes import Loop
from shoal._ir.program import Program

# Dealing out samples costs about this much, on top of their setup and finish.
_DEALING_COST = 48
# A round of passes should cost this many times what the refill after it does.
_WORK_PER_REFILL = 10
_MAX_ROUND = 32
# How long a round of a counted loop goes on after its first sample has ended.
_MAX_OVERRUN = 16
_DEAREST_FORECAST = 400
# Bytes of shared memory that `LongestFirst` takes.
_SORTING_ROOM = 8704


def refill(out: Statements, program: Program, step: Loop) -> bool:
    """Returns whether the samples are sorted by their lengths."""
    refill_cost = _DEALING_COST + cost(program.setup) + cost(program.finish)
    length = max(1, min(_MAX_ROUND, _WORK_PER_REFILL * refill_cost // (1 + cost([step]))))
    is_plain = isinstance(out, InPieces) or out.meetings.get(step)
    counting = counting_of(step) if step.counts and not is_plain else None
    sorts = counting is not None and _forecast(out, program, step, counting, length)
    if sorts:
        out.write("Dealer<LongestFirst<decltype(forecast)>> dealer(launch, count, forecast);")
    else:
        out.write("Dealer<InOrder> dealer(launch, count);")

    from_setup = defined_in(program.setup)
    for value in (*read_by_passes(step), *free_values(program.finish)):
        if value in from_setup:
            out.declare(value)
    for c in step.carried:
        out.declare(c.result)
    if not counting:
        out.write(f"Pace<{length}, {max(length, most_passes(step))}> pace;")
    out.write("bool occupied = false, running = false, refills = true;")
    with out.braces("while (true)"):
        with out.braces("if (refills)"):
            with out.braces("if (occupied && !running)"):
                out.block(program.finish)
                out.write("occupied = false;")
            out.write("const long long position = dealer.deal(launch, !occupied);")
            with out.braces("if (position >= 0)"):
                out.block(program.setup)
                out.assign([(c.result, c.initial) for c in step.carried])
                out.write(f"occupied = true, running = {out.name(step.enter)};")
            out.write("if (!__any_sync(~0u, occupied)) break;")
        if counting:
            _counted_round(out, step, counting, min(length, _MAX_OVERRUN))
        else:
            _plain_round(out, step)
    out.write("dealer.retire(launch);")
    return sorts


def shared_bytes(program: Program) -> int:
    """The most shared memory that dealing out its samples takes."""
    return _SORTING_ROOM if program.step and program.step.counts else 0


def _forecast(
    out: Statements, program: Program, step: Loop, counting: Counting, length: int
) -> bool:
    """Defines a function that tells a sample's number of passes, if that is cheap to work out."""
    roots = [counting.counter.initial, counting.bound, step.enter]
    block = pure_slice(program.setup, roots)
    if not block or cost(block) > _DEAREST_FORECAST:
        return False
    start, bound, enters = map(out.name, roots)
    with out.scope("auto forecast = [&](const long long position)", ";"):
        out.block(block)
        # Sorting the shortest would scatter their loads, and save nothing.
        out.write(
            f"return max({enters} ? passes_left({start}, {bound}, 1 << 30) : 0, {1 + length // 4});"
        )
    return True


def _plain_round(out: Statements, step: Loop) -> None:
    out.write(f"const int passes = dealer.is_spent() ? {most_passes(step)} : pace.length;")
    made = "made"
    if is_tight(step) and not isinstance(out, InPieces) and not out.meetings.get(step):
        made = out.burst(step, "running", "passes")
    elif out.meetings.get(step):
        out.write("int made = 0;")
        out.in_company(step, "running", "~0u", "passes")
    else:
        out.write("int made = 0;")
        with out.braces("for (; made < passes && running; ++made)"):
            out.one_pass(step, "running")
    out.spend(step, "passes")
    out.write(f"refills = pace.asks_for_refill({made}, running);")


def _counted_round(out: Statements, step: Loop, counting: Counting, overrun: int) -> None:
    """No sample ends before the shortest does, so until then there is nothing to deal out."""
    out.write(f"const int left = running ? {out.passes_left(counting, most_passes(step))} : 0;")
    shortest = f"warp_min(occupied ? left : {most_passes(step)})"
    out.write(f"const int shortest = dealer.is_spent() ? left : {shortest};")
    out.write(f"const int passes = min(left, shortest + {overrun});")
    out.write("int pass = 0;")
    if is_unrollable(step, counting):
        with out.scope("if (running)"):
            out.passes(step, "running", f"; pass < (shortest & -{UNROLLED})", UNROLLED)
    out.passes(step, "running", "; pass < passes" + " && running" * (not counting.is_exact))
    out.spend(step, f"(shortest + {overrun})")
    out.write("refills = __any_sync(~0u, !running);")
