"""Refill for samples that have local arrays, and so stay in their lanes.

Moved to another lane, a sample would have to gather every element from its old one. So new samples
come to the lanes that have fallen idle, and setup and finish run under a mask.
"""

from shoal._backends.cpu.assembler import Regs, assign, constant, element_of, index, read
from shoal._backends.cpu.blocks import Blocks
from shoal._backends.cpu.loops import Looping
from shoal._backends.cpu.refill import BREAK, WasteLimit, held_values
from shoal._ir.analysis import cost, varying_values
from shoal._ir.counting import running_cost
from shoal._ir.nodes import FALSE, Loop, Value
from shoal._ir.program import Program

_COSTLIEST = 2**40


class InPlace:
    """The emitter of a refilling program whose samples never change lanes."""

    def __init__(self, shared: Blocks, program: Program, step: Loop) -> None:
        self._shared, self._program, self._step = shared, program, step
        held = held_values(program, step, shared)[0]
        known = [*held, *(c.inside for c in step.carried)]
        self._staggered = varying_values(program.body, known, pins_loops=False)
        zeros = {value: shared.spread((constant(element_of(value.type), 0),)) for value in held}
        self._state = {value: shared.variables(zero) for value, zero in zeros.items()}
        self._occupied, self._running = (shared.variables(shared.vectors(FALSE)) for _ in range(2))

    def emit(self) -> None:
        shared, asm = self._shared, self._shared.asm
        with asm.loop() as go_on_if:
            ended = shared.each("xor", read(self._occupied), read(self._running))
            with asm.when(asm.any(ended)):
                self._resumed().block(self._program.finish, ended)
            self._take_on()
            go_on_if(asm.any(read(self._occupied)))
            with asm.when(asm.any(running := read(self._running))):
                self._run(running)
            shared.frame.spend(1 + cost([*self._program.setup, *self._program.finish]))

    def _resumed(self) -> Blocks:
        shared = self._shared
        state = {value: read(variables) for value, variables in self._state.items()}
        return Blocks(shared.frame, shared.lanes, shared.known | state, varying=self._staggered)

    def _take_on(self) -> None:
        shared, asm, step = self._shared, self._shared.asm, self._step
        running, positions = read(self._running), self._deal()
        fresh = tuple(asm.compare("sge", each, 0) for each in positions)
        assign(self._occupied, shared.each("or", running, fresh))
        with asm.when(asm.any(fresh)):
            blocks = Blocks(shared.frame, shared.lanes, shared.known)
            places = [n for n in self._program.setup if isinstance(n, Value) and n.op == "position"]
            blocks.known.update(dict.fromkeys(places, positions))
            blocks.block([node for node in self._program.setup if node not in places], fresh)
            blocks.known.update((c.result, blocks.get(c.initial)) for c in step.carried)
            self._keep(blocks, fresh, list(self._state))
            assign(self._running, shared.each("or", running, blocks.narrowed(fresh, step.enter)))

    def _deal(self) -> Regs:
        """The next sample's position for each idle lane, and -1 for the others."""
        shared, asm, lanes = self._shared, self._shared.asm, self._shared.lanes
        positions = asm.array("i64", lanes.total, is_zeroed=False)
        asm.store_all(positions, shared.spread((index(-1),)))
        idle = shared.each("xor", read(self._running), shared.everyone())
        with asm.each_bit(asm.bits(idle)) as lane:
            first, taken = shared.frame.take(1, shared.get(self._program.count)[0])
            position = asm.select(asm.compare("sgt", taken, 0), first, index(-1))
            asm.store(asm.address(positions, "i64", lane), position)
        return asm.load_all(positions, "i64", *lanes)

    def _run(self, running: Regs) -> None:
        blocks, step, program = self._resumed(), self._step, self._program
        refill = BREAK + running_cost([*program.setup, *program.finish]) * blocks.lanes.copies
        each, refill = (int(min(x, _COSTLIEST)) for x in (1 + running_cost(step.body), refill))
        rule = WasteLimit(blocks, running, each, each, refill, 0)
        initial = {c: blocks.get(c.result) for c in step.carried}
        assign(self._running, Looping(blocks, blocks.block, step, running, initial).emit(rule))
        self._keep(blocks, running, [c.result for c in step.carried])

    def _keep(self, blocks: Blocks, mask: Regs, values: list[Value]) -> None:
        for value in values:
            variables = self._state[value]
            assign(variables, blocks.blend(mask, blocks.get(value), read(variables)))
