"""Emits blocks of IR, with their branches and loops, as the C++ statements of one thread."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

from shoal._backends.cuda import outlining
from shoal._backends.cuda.writer import Writer
from shoal._ir.analysis import is_rare, pass_cost
from shoal._ir.branches import Branch, Part, branched
from shoal._ir.counting import Counting, counting_of
from shoal._ir.nodes import TRUE, Block, Loop, Node, Value, loops, values

# Cheaper stretches are computed in vain, since a branch would cost more.
_WORTH_SKIPPING = 12
# The most fuel that a round of passes may burn: if it is paid before the round, if it is paid
# after, and if all passes are paid for although the loop may end sooner.
_MAX_SPENDING, _MAX_UNPAID, _MAX_OVERPAID = 1 << 18, 1 << 15, 1 << 11
# Up to these costs, counting a pass is a good part of its work: the first for a loop that only its
# counter ends, and the second for any other.
_CHEAP_PASS, _CHEAPEST_PASS = 100, 32
UNROLLED, _BURST = 4, 8
_MOST_UNROLLED_WALKS = 3  # each is long code, though little of it runs


class Statements(Writer):
    """A writer of whole blocks."""

    def __init__(self, uses: Counter[Value], depth: int = 1, loads_are_pure: bool = False) -> None:
        super().__init__(depth, loads_are_pure)
        # The accesses that all lanes of a warp make together, idle ones too, and the loops around
        # them.
        self.collective: set[Node] = set()
        self._uses = uses

    def block(self, block: Block, needed: Sequence[str] = ()) -> None:
        """Write a block. Lanes for which `needed` does not hold go through it without effect."""
        self._parts(branched(block, self._uses, _WORTH_SKIPPING, self.collective), TRUE, needed)

    def one_pass(self, loop: Loop, again: str) -> None:
        """A pass of a loop whose variables are held under the names of its results."""
        self.assign([(c.inside, c.result) for c in loop.carried])
        self.block(loop.body)
        self._carry_on(loop, again)

    def collective_pass(self, loop: Loop, again: str) -> None:
        """As `one_pass`, but lanes that have left the loop go through it too, without effect."""
        self.assign([(c.inside, c.result) for c in loop.carried])
        self.block(loop.body, [again])
        with self.braces(f"if ({again})"):
            self._carry_on(loop, again)

    def passes(self, loop: Loop, again: str, heading: str, unrolled: int = 1) -> None:
        self.write(f"#pragma unroll {unrolled}")
        with self.scope(f"for ({heading}; ++pass)"):
            self.one_pass(loop, again)

    def burst(self, loop: Loop, again: str, most: int | str, unrolled: int) -> None:
        """Write up to `most` passes of a running loop, counted in 32 bits instead of its own 64.

        If `most` is not a constant, they go in groups of `unrolled`, and `made` counts those begun.
        """
        if counting := counting_of(loop):
            counter = self.name(counting.counter.result)
            self.write(f"const uint64 start = {counter};")
            self.write(f"const int to_go = {self.passes_left(counting, f'{most} + 1')};")
            self.expressions[counting.test] = "pass + 1 < to_go"
        with ExitStack() as groups:
            if isinstance(most, str):
                self.write("#pragma unroll 1")
                groups.enter_context(self.braces(f"while ({again} && made < {most})"))
                self.write(f"const int before = made; made += {unrolled};")
            first, end = ("before", unrolled) if isinstance(most, str) else (0, most)
            self.write(f"#pragma unroll {unrolled}")
            with self.scope(f"for (int at = 0; at < {end} && {again}; ++at)"):
                self.write(f"const int pass = {first} + at;")
                if counting:
                    self.write(f"{counter} = start + (unsigned)pass;")
                self.one_pass(loop, again)
        if counting:
            del self.expressions[counting.test]

    def passes_left(self, counting: Counting, most: int | str) -> str:
        """How many passes a running loop has yet to make, if nothing else ends it."""
        counter, bound = self.name(counting.counter.result), self.name(counting.bound)
        return f"passes_left({counter}, {bound}, {most})"

    def spend(self, loop: Loop, passes: int | str = 1) -> None:
        self.write(f"spend(launch, fuel, {passes} * {min(pass_cost(loop), _MAX_SPENDING)});")

    def _carry_on(self, loop: Loop, again: str) -> None:
        self.assign([(c.result, c.next) for c in loop.carried])
        self.write(f"{again} = {self.name(loop.again)};")

    def _parts(self, parts: list[Part], within: Value, needed: Sequence[str]) -> None:
        for part in parts:
            if isinstance(part, Loop):
                self._loop(part, needed)
            elif isinstance(part, Branch):
                self._branch(part, needed)
            else:
                self._run(part, within, needed)

    def _run(self, run: list[Value], within: Value, needed: Sequence[str]) -> None:
        for value in run:
            self.value(
                value, needed if value.guard is within else [*needed, self.name(value.guard)]
            )

    def _branch(self, branch: Branch, needed: Sequence[str]) -> None:
        for value in branch.before:
            self.value(value)
        for value in branch.fallbacks:
            self.declare(value)
        self.assign(list(branch.fallbacks.items()))
        taken = " & ".join([*needed, self.name(branch.guard)])
        taken = f"__builtin_expect({taken}, 0)" if is_rare(branch.guard) else taken
        with self.braces(f"if ({taken})"):
            if (inputs := outlining.inputs_of(branch)) is None:
                return self._parts(branch.parts, branch.guard, ())
            body = Statements(self._uses)
            body.tables, body.numbers, body.functions = self.tables, self.numbers, self.functions
            body._parts(branch.parts, branch.guard, ())
            outlining.call(self, body, branch, inputs)

    def _loop(self, loop: Loop, needed: Sequence[str]) -> None:
        for c in loop.carried:
            self.declare(c.result)
        self.assign([(c.result, c.initial) for c in loop.carried])
        again, counting = f"again{self._depth}", counting_of(loop)
        start = f"bool {again} = {' & '.join([*needed, self.name(loop.enter)])}"
        if loop in self.collective:
            with self.braces(f"for ({start}; __any_sync(__activemask(), {again});)"):
                self.collective_pass(loop, again)
                self.spend(loop)
        elif counting and counting.is_exact:
            most, unrolled = most_passes(loop), UNROLLED if is_unrollable(loop, counting) else 1
            is_one_round = counting.most_passes <= most
            with self.braces(f"if ({start})" if is_one_round else f"for ({start}; {again};)"):
                self.write(f"const int passes = {self.passes_left(counting, most)};")
                self.spend(loop, "passes")
                # Worked out here, the counter need not be kept up in passes that do not read it.
                counter = self.name(counting.counter.result)
                self.write(f"const int64 reached = (uint64){counter} + passes;")
                self.passes(loop, again, "int pass = 0; pass < passes", unrolled)
                self.write(f"{counter} = reached, {again} = reached < {self.name(counting.bound)};")
        elif counting and is_tight(loop) and counting.most_passes <= most_passes(loop, _MAX_UNPAID):
            with self.braces(f"if ({start})"):
                self.burst(loop, again, int(counting.most_passes), UNROLLED)
                # Paying for a bound that is seldom reached would use up the fuel, and have all
                # threads poll the cancel flag too often.
                is_short = counting.most_passes <= most_passes(loop, _MAX_OVERPAID)
                made = f"(int)({self.name(counting.counter.result)} - start)"
                self.spend(loop, int(counting.most_passes) if is_short else made)
        else:
            with self.braces(f"for ({start}; {again};)"):
                if is_tight(loop):
                    length = _BURST if counting else UNROLLED
                    self.burst(loop, again, length, length)
                    self.spend(loop, length)
                else:
                    self.one_pass(loop, again)
                    self.spend(loop)


def is_unrollable(loop: Loop, counting: Counting) -> bool:
    return counting.is_exact and _is_small(loop, _CHEAP_PASS)


def is_tight(loop: Loop) -> bool:
    return _is_small(loop, _CHEAPEST_PASS)


def _is_small(loop: Loop, most: int) -> bool:
    walks = sum(value.op == "in_row" and value.attr is not None for value in values(loop.body))
    return not any(loops(loop.body)) and pass_cost(loop) <= most and walks <= _MOST_UNROLLED_WALKS


def most_passes(loop: Loop, fuel: int = _MAX_SPENDING) -> int:
    return max(1, fuel // pass_cost(loop))
