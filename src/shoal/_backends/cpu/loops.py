"""Emits a loop for a group of lanes, which may leave it at different passes."""

from collections.abc import Callable, Iterable
from typing import Protocol

from shoal._backends.cpu.assembler import Reg, Regs, Variable, assign, constant, index, read
from shoal._backends.cpu.registers import Registers
from shoal._ir.analysis import pass_cost
from shoal._ir.counting import Counting, counting_of
from shoal._ir.nodes import Block, Carried, Loop, Value, loops

# A counted loop of up to this cost runs `_SURE_PASSES` at a time with no test, while it can.
_LIGHT_PASS, _SURE_PASSES = 128, 16


class Patience(Protocol):
    """Says whether a loop goes on, where it may stop with some lanes still in it."""

    waits: bool  # whether it may go on after a lane has left

    def goes_on(self, running: Regs) -> Reg: ...


class Looping:
    """One loop's code. A lane that has left runs on in vain, and keeps only what is used later."""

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
        self._fuel = pass_cost(loop) * r.lanes.copies

    def emit(self, patience: Patience | None = None) -> Regs:
        """Returns the lanes that are still in it, whose results are their next pass's start."""
        r, asm, loop = self._r, self._asm, self._loop
        if loop.again in r.varying and (patience is None or patience.waits):
            self._keep_results()
        running, counting = r.variables(self._entered), counting_of(loop)
        is_unfinished = asm.variable(constant("i1", False))
        with asm.when(asm.any(self._entered)):
            if self._kept and counting and _has_sure_passes(loop, counting):
                self._sure_passes(counting)
            with asm.loop() as go_on_if:
                r.frame.spend(self._fuel)
                self._pass(active := read(running))
                self._carry(active)
                # Tests that are the same in all lanes stay out of the masks.
                tests = _conjuncts(
                    loop.again, lambda value: value.op == "const" or value in r.known
                )
                shared = [test for test in tests if not r.get(test)[0].width]
                own = [test for test in tests if test not in shared]
                assign(running, still := r.narrowed(active, *own))
                is_unfinished.set(r.any_of(active, *shared))
                go_on_if(is_unfinished.get())
                if own or patience:
                    go_on_if(patience.goes_on(still) if patience else asm.any(still))
        r.known.update((c.result, self._result(c)) for c in loop.carried)
        return r.each("and", read(running), r.spread((is_unfinished.get(),)))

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
                # A scalar moves on, so each lane keeps where it left.
                self._kept[c] = r.variables(r.spread(self._initial[c]))

    def _pass(self, active: Regs) -> None:
        self._r.known.update((c.inside, read(state)) for c, state in self._state.items())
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

    def _result(self, c: Carried) -> Regs:
        r = self._r
        if c in self._kept:
            return read(self._kept[c])
        result = r.spread(read(self._state[c]))
        if c in self._flags:
            usual, marks = self._flags[c]
            result = tuple(self._asm.compare("eq" if usual else "ne", m, 0) for m in read(marks))
        is_spoilt = c in self._flags or (c in self._wanted and self._loop.enter in r.varying)
        return r.blend(self._entered, result, self._initial[c]) if is_spoilt else result

    def _sure_passes(self, counting: Counting) -> None:
        """The passes that every lane is sure to survive need no test, and no blending."""
        r, asm, counter = self._r, self._asm, self._state[counting.counter]
        with asm.loop() as go_on_if:
            starts, are_near = read(counter), []
            for start, bound in zip(r.spread(starts), r.vectors(counting.bound), strict=True):
                gap = asm.binary("sub", asm.intrinsic("smax", start, start, bound), start)
                are_near.append(asm.compare("ule", gap, _SURE_PASSES))
            go_on_if(asm.binary("xor", asm.any(r.each("and", self._entered, tuple(are_near))), 1))
            with asm.counting(index(_SURE_PASSES)) as made:
                made = asm.splat(made, starts[0].width)
                assign(counter, tuple(asm.binary("add", start, made) for start in starts))
                self._pass(self._entered)
                self._move_on(self._state)
            assign(counter, tuple(asm.binary("add", start, _SURE_PASSES) for start in starts))
            r.frame.spend(_SURE_PASSES * self._fuel)
        for c, kept in self._kept.items():
            assign(kept, r.blend(self._entered, read(self._state[c]), self._initial[c]))


def _has_sure_passes(loop: Loop, counting: Counting) -> bool:
    return counting.is_exact and not any(loops(loop.body)) and pass_cost(loop) <= _LIGHT_PASS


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
