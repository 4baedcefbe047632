"""Emits a loop for a group of lanes, which may leave it at different passes."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Protocol

from shoal._backends.cpu.assembler import Reg, Regs, Variable, assign, constant, index, read
from shoal._backends.cpu.registers import Registers
from shoal._ir.analysis import pass_cost
from shoal._ir.counting import Counting, counting_of
from shoal._ir.nodes import Block, Carried, Loop, Value, loops

# A counted loop of up to this cost runs without tests for the passes that every lane is sure to
# make, if there are at least so many.
_LIGHT_PASS, _FEWEST_SURE = 128, 16
_MOST_AT_ONCE = 1024  # passes between two checks of the fuel


class StopRule(Protocol):
    """A rule that may stop a loop while some lanes are still in it."""

    waits: bool  # whether it may go on after a lane has left

    def goes_on(self, running: Regs) -> Reg: ...


class Looping:
    """The emitter of one loop, with a sample in each lane.

    A lane that has left runs on in vain, and keeps only what is used later.
    """

    def __init__(
        self,
        r: Registers,
        emit_block: Callable[[Block, Regs], None],
        loop: Loop,
        entered: Regs,
        initial: dict[Carried, Regs],
    ) -> None:
        self._r, self._asm, self._emit_block = r, r.asm, emit_block
        self._loop, self._entered, self._initial = loop, entered, initial
        self._state = {c: r.variables(r.like(c.inside, initial[c])) for c in loop.carried}
        self._wanted = [c for c in loop.carried if r.frame.uses[c.result]]
        self._kept: dict[Carried, list[Variable]] = {}
        self._flags: dict[Carried, tuple[bool, list[Variable]]] = {}
        self._count: _Count | None = None
        self._fuel = pass_cost(loop) * r.lanes.copies

    def emit(self, rule: StopRule | None = None) -> Regs:
        """Emit the loop, and return the lanes that were still in it when `rule` stopped it.

        For those lanes, the loop's results are the values that their next pass starts with.
        """
        r, asm, loop = self._r, self._asm, self._loop
        if loop.again in r.varying:
            if rule is None or rule.waits:
                self._keep_results()
            if (counting := counting_of(loop)) and counting.is_exact:
                self._count = _Count(r, counting, read(self._state[counting.counter]))
        running, is_unfinished = _Running(r, self._entered), asm.variable(constant("i1", False))
        with asm.when(asm.any(self._entered)):
            if self._count and self._kept and _is_light(loop):
                self._sure_passes(self._count)
            with asm.loop() as go_on_if:
                r.frame.spend(self._fuel)
                self._pass(active := running.get())
                own, shared = self._tests(active)
                self._carry(active)
                still = running.narrow(own)
                is_unfinished.set(shared)
                go_on_if(shared)
                if rule or loop.again in r.varying:
                    go_on_if(rule.goes_on(still) if rule else asm.any(still))
        r.known.update((c.result, self._result(c)) for c in loop.carried)
        return r.each("and", running.get(), r.spread((is_unfinished.get(),)))

    def _tests(self, active: Regs) -> tuple[Regs, Reg]:
        """The lanes that pass their own tests, and whether those that all lanes share hold."""
        r = self._r
        if self._count:
            return self._count.lasts(1), constant("i1", True)
        tests = _conjuncts(self._loop.again, r.has)
        shared = [test for test in tests if not r.get(test)[0].width]
        own = [test for test in tests if test not in shared]
        return r.narrowed(r.everyone(), *own), r.any_of(active, *shared)

    def _keep_results(self) -> None:
        r, tests = self._r, _conjuncts(self._loop.again, lambda value: True)
        zeros = r.spread((constant(f"i{r.frame.target.vector_bits // r.lanes.width}", 0),))
        for c in self._wanted:
            if c.next in tests or any(
                test.op == "not" and test.args[0] is c.next for test in tests
            ):
                # A flag that ends the loop changes once. Mask registers are too few to hold it.
                self._flags[c] = c.next in tests, r.variables(zeros)
            elif c.inside in r.varying:
                self._kept[c] = self._state[c]
            else:
                # The scalar changes in later passes, so each lane keeps its value on leaving.
                self._kept[c] = r.variables(r.spread(self._initial[c]))

    def _pass(self, active: Regs) -> None:
        self._r.known.update((c.inside, read(state)) for c, state in self._state.items())
        if self._count:
            self._r.known[self._count.counter.inside] = self._count.now()
        if self._r.on_pass:
            self._r.on_pass(self._loop, active)
        self._emit_block(self._loop.body, active)

    def _carry(self, active: Regs) -> None:
        r = self._r
        for c, kept in self._kept.items():
            assign(kept, r.blend(active, r.get(c.next), read(kept)))
        for c, (usual, marks) in self._flags.items():
            differs = tuple(self._asm.binary("xor", each, int(usual)) for each in r.vectors(c.next))
            ones = (constant(marks[0].element, -1),)
            assign(marks, r.blend(r.each("and", active, differs), ones, read(marks)))
        self._move_on(c for c, state in self._state.items() if state is not self._kept.get(c))

    def _move_on(self, carried: Iterable[Carried]) -> None:
        for c in carried:
            assign(self._state[c], self._r.like(c.inside, self._r.get(c.next)))
        if self._count:
            self._count.advance()

    def _result(self, c: Carried) -> Regs:
        r = self._r
        if c in self._kept:
            return read(self._kept[c])
        count = self._count
        last = count.now() if count and c is count.counter else read(self._state[c])
        result = r.like(c.result, last)
        if c in self._flags:
            usual, marks = self._flags[c]
            result = tuple(self._asm.compare("eq" if usual else "ne", m, 0) for m in read(marks))
        is_spoilt = c in self._flags or (c in self._wanted and self._loop.enter in r.varying)
        return r.blend(self._entered, result, self._initial[c]) if is_spoilt else result

    def _sure_passes(self, count: "_Count") -> None:
        """The passes that every lane is sure to survive need no test, and no blending."""
        r, asm = self._r, self._asm
        ends = tuple(asm.binary("xor", each, 1) for each in count.lasts(_FEWEST_SURE))
        with asm.when(asm.binary("xor", asm.any(r.each("and", self._entered, ends)), 1)):
            left = asm.variable(count.fewest(self._entered))
            with asm.loop() as go_on_if:
                passes = asm.intrinsic("umin", index(0), left.get(), index(_MOST_AT_ONCE))
                with asm.counting(passes):
                    self._pass(self._entered)
                    self._move_on(self._state)
                r.frame.spend(asm.binary("mul", passes, self._fuel))
                left.set(asm.binary("sub", left.get(), passes))
                go_on_if(asm.compare("ne", left.get(), 0))
        for c, kept in self._kept.items():
            now = count.now() if c is count.counter else read(self._state[c])
            assign(kept, r.blend(self._entered, now, self._initial[c]))


class _Running:
    """The lanes that are in a loop.

    Without mask registers they are kept as whole lanes of ones, or LLVM would pack and unpack them
    in every pass.
    """

    def __init__(self, r: Registers, entered: Regs) -> None:
        self._r, bits = r, r.frame.target.vector_bits
        self._element = "i1" if bits == 512 else f"i{bits // r.lanes.width}"
        self._variables = r.variables(self._widened(entered))

    def get(self) -> Regs:
        lanes = read(self._variables)
        return (
            lanes
            if self._element == "i1"
            else tuple(self._r.asm.compare("slt", x, 0) for x in lanes)
        )

    def narrow(self, mask: Regs) -> Regs:
        assign(self._variables, self._r.each("and", read(self._variables), self._widened(mask)))
        return self.get()

    def _widened(self, mask: Regs) -> Regs:
        return tuple(self._r.asm.convert("sext", each, self._element) for each in mask)


class _Count:
    """The passes of a counted loop, as one scalar, though each lane has its own start and bound."""

    def __init__(self, r: Registers, counting: Counting, starts: Regs) -> None:
        asm = self._asm = r.asm
        self.counter, self._starts, self._made = counting.counter, starts, asm.variable(index(0))
        # How often each lane goes round again. The counter may wrap before its first test.
        seconds = r.spread(tuple(asm.binary("add", start, 1) for start in starts))
        pairs = zip(seconds, r.vectors(counting.bound), strict=True)
        self._repeats = [asm.binary("sub", asm.intrinsic("smax", a, a, b), a) for a, b in pairs]

    def now(self) -> Regs:
        made = self._asm.splat(self._made.get(), self._starts[0].width)
        return tuple(self._asm.binary("add", start, made) for start in self._starts)

    def lasts(self, passes: int) -> Regs:
        """The lanes that go round again after each of so many more passes."""
        asm = self._asm
        last = asm.splat(asm.binary("add", self._made.get(), passes - 1), self._repeats[0].width)
        return tuple(asm.compare("ult", last, repeats) for repeats in self._repeats)

    def fewest(self, mask: Regs) -> Reg:
        """How often all of these lanes go round again, from the start."""
        asm, never = self._asm, constant("i64", -1, self._repeats[0].width)
        each = (asm.select(*pair, never) for pair in zip(mask, self._repeats, strict=True))
        least = reduce(lambda a, b: asm.intrinsic("umin", a, a, b), each)
        return asm.intrinsic("vector.reduce.umin", index(0), least)

    def advance(self) -> None:
        self._made.set(self._asm.binary("add", self._made.get(), 1))


def _is_light(loop: Loop) -> bool:
    return not any(loops(loop.body)) and pass_cost(loop) <= _LIGHT_PASS


def _conjuncts(condition: Value, is_usable: Callable[[Value], bool]) -> list[Value]:
    """The conditions that all hold just where `condition` does."""
    found, pending = dict[Value, None](), [condition]
    while pending:
        test = pending.pop()
        if test.op == "and" and len(found) + len(pending) < 8 and all(map(is_usable, test.args)):
            pending += test.args
        else:
            found[test] = None
    return list(found)
