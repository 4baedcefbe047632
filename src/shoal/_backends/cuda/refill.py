"""The body of a kernel whose threads take a new sample as soon as theirs has ended."""

from shoal._backends.cuda.inputs import define_fetch, fetched
from shoal._backends.cuda.statements import (
    UNROLLED,
    Statements,
    is_tight,
    is_unrollable,
    most_passes,
)
from shoal._ir.analysis import (
    cost,
    defined_in,
    free_values,
    pass_cost,
    read_by_passes,
    usual,
    varying_values,
)
from shoal._ir.counting import Counting, counting_of, pure_slice
from shoal._ir.nodes import TRUE, Loop, Value, values
from shoal._ir.program import Program

# Dealing out samples costs about this much, on top of their setup and finish.
_DEALING_COST = 48
# A round of passes should cost this many times what the refill after it does.
_WORK_PER_REFILL = 10
_MAX_ROUND = 32
# A longer round gains more from having a constant length than from sparing the last refills.
_SHORT_ROUND = 8
# Beside more work than this, dealing is no great part even of the briefest sample.
_SMALL_KERNEL = 400
_MOST_INPUTS = 3  # loads that are made one sample ahead
_TINY_PASS = 16  # a round of passes this cheap is unrolled in full
# How many of 32 lanes may be idle if the whole pass is in branches, and how many more if those
# branches depend on the pass alone.
_IDLE_FOR_BRANCHES, _IDLE_IN_STEP = 7, 22
# How long a round of a counted loop goes on after its first sample has ended.
_MAX_OVERRUN = 16
_COSTLIEST_FORECAST = 400
# Bytes of shared memory that `LongestFirst` takes.
_SORTING_ROOM = 8704


def refill(out: Statements, program: Program, step: Loop) -> bool:
    """Write the refilling loop, and return whether it sorts the samples by their lengths."""
    refill_cost = _DEALING_COST + cost(usual([*program.setup, *program.finish]))
    length = max(1, min(_MAX_ROUND, _WORK_PER_REFILL * refill_cost // (1 + cost(usual([step])))))
    length += -length % UNROLLED if length > _SHORT_ROUND else 0
    is_plain = step in out.collective
    counting = counting_of(step) if step.counts and not is_plain else None
    sorts = counting is not None and _forecast(out, program, step, counting, length)
    if sorts:
        out.write("Dealer<LongestFirst<decltype(forecast)>> dealer(launch, count, forecast);")
    else:
        out.write("Dealer<InOrder> dealer(launch, count);")
    is_small = cost(usual(program.body)) <= _SMALL_KERNEL and not is_plain
    inputs = define_fetch(out, program.setup, _MOST_INPUTS) if is_small else []

    from_setup = defined_in(program.setup)
    for value in (*read_by_passes(step), *free_values(program.finish)):
        if value in from_setup:
            out.declare(value)
    for c in step.carried:
        out.declare(c.result)
    if idle := 0 if counting else _idle_lanes_to_spare(program, step):
        out.write(f"Pace<{idle}> pace;")
    asks = "pace.asks_for_refill(running)" if idle else "__any_sync(~0u, !running)"
    out.write("bool occupied = false, running = false;")
    out.write(f"int round_length = {length};")
    with out.braces("while (true)"):
        with out.braces(f"if ({asks})"):
            out.write("const bool has_ended = occupied && !running;")
            is_collective = not out.collective.isdisjoint(program.finish)
            test = "__any_sync(~0u, has_ended)" if is_collective else "has_ended"
            with out.scope(f"if ({test})"):
                out.block(program.finish, ["has_ended"] * is_collective)
                out.write("occupied = running;")
            if is_small:
                _brief_samples(out, program, step, length, inputs)
            out.write("const long long position = dealer.deal(launch, !occupied);")
            with out.scope("if (position >= 0)"):
                _start(out, program, step)
                out.write("occupied = true;")
            out.write("if (!__any_sync(~0u, occupied)) break;")
        if counting:
            _counted_round(out, step, counting, min(length, _MAX_OVERRUN))
        else:
            _plain_round(out, step, length)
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
    if not block or cost(block) > _COSTLIEST_FORECAST:
        return False
    start, bound, enters = map(out.name, roots)
    with out.scope("auto forecast = [&](const long long position)", ";"):
        routed, out.accesses = out.accesses, {}  # a stretch's loads work only all together
        out.block(block)
        out.accesses = routed
        # Sorting the shortest would scatter their loads, and save nothing.
        out.write(
            f"return max({enters} ? passes_left({start}, {bound}, 1 << 30) : 0, {1 + length // 4});"
        )
    return True


def _start(out: Statements, program: Program, step: Loop) -> None:
    out.block(program.setup)
    out.assign([(c.result, c.initial) for c in step.carried])
    out.write(f"running = {out.name(step.enter)};")


def _brief_samples(
    out: Statements, program: Program, step: Loop, length: int, inputs: list[Value]
) -> None:
    """Write the fast path that deals whole warps, for as long as they end in one round."""
    with out.braces("if (!__any_sync(~0u, occupied) && dealer.can_deal_to_all(launch, true))"):
        out.write("Inputs following = fetch(dealer.next_for_all());")
        with out.scope("for (bool has_more = true; has_more;)"):
            out.write("const long long position = dealer.deal_to_all();")
            out.write("const Inputs inputs = following;")
            out.write("has_more = dealer.can_deal_to_all(launch, false);")
            out.write("if (has_more) following = fetch(dealer.next_for_all());")
            with out.scope(""), fetched(out, inputs):
                _start(out, program, step)
            _round_of(out, step, length, min(length, UNROLLED))
            out.write("if ((occupied = __any_sync(~0u, running))) break;")
            out.block(program.finish)
            out.write("dealer.queue_early(launch);")
            out.spend(step, length)
        out.write("continue;")


def _plain_round(out: Statements, step: Loop, length: int) -> None:
    """Write a round of passes of a loop whose length is not known.

    Once no sample is left to deal out, a short round goes on for as long as the fuel lasts.
    """
    longest = max(length, most_passes(step))
    passes = f"dealer.is_spent() ? {longest} : {length}" if length <= _SHORT_ROUND else length
    out.write(f"const int passes = {passes};")
    if step in out.collective:
        with out.scope("for (int pass = 0; pass < passes && __any_sync(~0u, running); ++pass)"):
            out.collective_pass(step, "running")
    elif length > _SHORT_ROUND:
        _round_of(out, step, length, length if pass_cost(step) <= _TINY_PASS else UNROLLED)
    else:
        with out.scope("for (int pass = 0; pass < passes && running; ++pass)"):
            out.one_pass(step, "running")
    out.spend(step, "passes")


def _round_of(out: Statements, step: Loop, length: int, unrolled: int) -> None:
    adapts = length >= 2 * _SHORT_ROUND and pass_cost(step) > _TINY_PASS and not step.counts
    most = "round_length" if adapts else length
    out.write("int made = 0;")
    if is_tight(step):
        with out.braces("if (running)"):
            out.burst(step, "running", most, unrolled)
    else:
        with out.scope(f"for (; made < {most} && running; ++made)"):
            out.one_pass(step, "running")
    if adapts:
        out.write(f"round_length = were_most_brief(made, {UNROLLED}) ? {_SHORT_ROUND} : {length};")


def _idle_lanes_to_spare(program: Program, step: Loop) -> int:
    """How many idle lanes a warp can afford, to keep its samples at the same pass.

    Samples at the same pass all take, or all skip, a branch that depends on nothing but the pass.
    """
    varying, body = varying_values(program.body), usual(step.body)
    guarded = [v for v in values(body) if v.guard is not TRUE]
    in_step = cost([v for v in guarded if v.guard not in varying])
    # A division of 64 bits has a branch for small numbers.
    divisions = [v for v in values(body) if v.op in ("quot", "rem") and v.args[1].op != "const"]
    branches = cost([*guarded, *divisions])
    return round((_IDLE_FOR_BRANCHES * branches + _IDLE_IN_STEP * in_step) / (1 + cost(body)))


def _counted_round(out: Statements, step: Loop, counting: Counting, overrun: int) -> None:
    """Write a round of passes of a counting loop.

    No sample ends before the shortest does, so until then there is nothing to deal out.
    """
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
