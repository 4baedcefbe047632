"""The schedule in which lanes do not wait long for the slowest sample of their group.

A group runs the main loop until its idle lanes have cost as much as it would to break it up. The
samples that are still in the loop then join a pool on the stack, from which full groups are made
again. So samples of like lengths run as under the static schedule, and pay for nothing more.
"""

from shoal._backends.cpu.assembler import Reg, Regs, index
from shoal._backends.cpu.blocks import Blocks
from shoal._backends.cpu.columns import Pool
from shoal._backends.cpu.groups import Groups
from shoal._backends.cpu.lanes import vector_cost
from shoal._backends.cpu.loops import Looping
from shoal._backends.cpu.nests import Nest
from shoal._ir.analysis import cost, defined_in, free_values, read_by_passes, usual, varying_values
from shoal._ir.nodes import Block, Loop, Value, loops
from shoal._ir.program import Program

# Costs are in operations on one vector. Breaking up a group costs some wrong guesses of branches,
# and a little for each vector that goes through the pool. A sample then has its results scattered.
BREAK, _POOLED_VECTOR, _POOLED_SAMPLE = 80, 4, 4
# A second copy of a kernel's code doubles LLVM's time. A costly pass hardly notices the pool,
# unless it reads memory that is cheaper to read in step.
_LIGHT_PASS, LIGHT_KERNEL, _LARGE_KERNEL = 400, 1000, 3000


def held_values(program: Program, step: Loop, shared: Blocks) -> tuple[list[Value], list[Value]]:
    """What a sample needs in order to go on with its loop, and the part that finish reads."""
    from_setup = defined_in(program.setup)
    in_step = [v for v in read_by_passes(step) if v in from_setup]
    in_finish = [v for v in free_values(program.finish) if v not in shared.known]
    return list(dict.fromkeys([*in_step, *in_finish, *(c.result for c in step.carried)])), in_finish


class Refill:
    """The emitter of a refilling program that regroups its samples through two pools.

    One holds the samples that wait to go on with the loop, and the other those that wait for
    finish. Both keep a loop's variable under its `result`, which is what finish reads.
    """

    def __init__(self, shared: Blocks, program: Program, step: Loop, nest: Block) -> None:
        self._shared, self._program, self._step = shared, program, step
        self._frame, self._asm, self._lanes = shared.frame, shared.asm, shared.lanes
        lanes, (held, in_finish) = shared.lanes, held_values(program, step, shared)
        self._waiting = Pool(shared.asm, held, lanes)
        self._done = Pool(shared.asm, in_finish, lanes)
        # The lanes of a group from the pool are at different passes, so even counters vary.
        pooled = [*self._waiting.values, *(c.inside for c in step.carried)]
        self._staggered = varying_values(program.body, pooled, pins_loops=False)
        self._break = BREAK + _POOLED_VECTOR * len(step.carried) * lanes.copies
        self._pass_in_step, self._pass_staggered = (
            vector_cost(step.body, varying, lanes.width)
            for varying in (shared.varying, self._staggered)
        )
        gains_much = self._pass_staggered > 1.25 * self._pass_in_step
        is_light = self._pass_in_step <= _LIGHT_PASS
        most = _LARGE_KERNEL if gains_much else LIGHT_KERNEL if is_light else 0
        self._starts_in_step = not nest and cost(program.body) <= most
        self._nest = Nest(shared, nest, self._pass_staggered) if nest else None
        is_whole = self._starts_in_step or nest
        self._first_lanes = lanes if is_whole else self._blocks_for(program.setup).lanes
        block = program.body if self._starts_in_step else program.setup
        self._groups = Groups(shared, self._first_lanes, block)

    def emit(self) -> None:
        asm, total = self._asm, self._lanes.total
        count = self._shared.get(self._program.count)[0]
        with asm.loop() as go_on_if:
            with asm.loop() as takes_more_if:
                takes_more_if(asm.compare("slt", self._waiting.count.get(), total))
                takes_more_if(asm.compare("slt", self._done.count.get(), total))
                first, taken = self._frame.take(self._first_lanes.total, count)
                takes_more_if(asm.compare("sgt", taken, 0))
                self._take_on(first, taken)
            has_room = asm.compare("slt", self._done.count.get(), total)
            is_last = asm.binary("and", has_room, asm.compare("eq", self._waiting.count.get(), 0))
            with asm.when(asm.binary("and", has_room, asm.binary("xor", is_last, 1))):
                self._resume()
            self._finish(is_last)
            go_on_if(asm.binary("xor", is_last, 1))

    def _take_on(self, first: Reg, count: Reg) -> None:
        def start() -> None:
            with self._groups.group(first, count) as (blocks, mask):
                self._start(blocks, mask)

        if nest := self._nest:
            self._asm.fork(nest.is_paused(), start, lambda: nest.run(first, count))
        else:
            start()

    def _start(self, blocks: Blocks, mask: Regs) -> None:
        asm, step, finish = self._asm, self._step, self._program.finish
        blocks.block(self._program.setup, mask)
        running = blocks.narrowed(mask, step.enter)
        initial = {c: blocks.get(c.initial) for c in step.carried}
        if not self._starts_in_step:
            blocks.known.update((c.result, initial[c]) for c in step.carried)
            self._waiting.push(blocks, self._waiting.values)
            return self._break_up(blocks, mask, running)
        each = _POOLED_SAMPLE + cost(usual(finish)) // self._lanes.width
        rule = WasteLimit(
            blocks, running, self._pass_in_step, self._pass_staggered, self._break, each
        )
        running = Looping(blocks, blocks.block, step, running, initial).emit(rule)
        with asm.when(asm.any(running)):
            self._waiting.push(blocks, self._waiting.values)
            self._waiting.keep(running)
        with asm.when(asm.any(ended := blocks.each("xor", mask, running))):
            blocks.block(finish, ended)

    def _resume(self) -> None:
        step, each_pass = self._step, self._pass_staggered
        blocks = Blocks(self._frame, self._lanes, self._shared.known, varying=self._staggered)
        mask = self._waiting.pop(blocks)
        rule = WasteLimit(blocks, mask, each_pass, each_pass, self._break, 0)
        initial = {c: blocks.get(c.result) for c in step.carried}
        running = Looping(blocks, blocks.block, step, mask, initial).emit(rule)
        self._waiting.push(blocks, (c.result for c in step.carried))
        self._break_up(blocks, mask, running)

    def _break_up(self, blocks: Blocks, mask: Regs, running: Regs) -> None:
        self._done.take(self._waiting, blocks.each("xor", mask, running))
        self._waiting.keep(running)

    def _finish(self, is_last: Reg) -> None:
        asm, blocks = self._asm, self._blocks_for(self._program.finish)
        fewest = asm.select(is_last, index(1), index(blocks.lanes.total))
        with asm.loop() as go_on_if:
            go_on_if(asm.compare("sge", self._done.count.get(), fewest))
            blocks.block(self._program.finish, self._done.pop(blocks))
            self._frame.spend(1 + cost(self._program.finish))

    def _blocks_for(self, block: Block) -> Blocks:
        lanes = self._lanes if any(loops(usual(block))) else self._lanes._replace(copies=1)
        return Blocks(self._frame, lanes, self._shared.known, varying=self._staggered)


class WasteLimit:
    """The rule that stops a group once its idle lanes have cost as much as breaking it up.

    That cost is `fixed`, plus `each` for every lane that still runs. A pass costs a vector `here`,
    and would cost it `pooled` once the group was broken up. Lanes that had no sample from the start
    waste nothing, since there is none to give them.
    """

    def __init__(
        self, blocks: Blocks, entered: Regs, here: int, pooled: int, fixed: int, each: int
    ) -> None:
        asm, width = blocks.asm, blocks.lanes.width
        self._asm, self._pooled, self._gains = asm, pooled, pooled > here
        self._fixed, self._each = fixed * width, each * width
        self.waits = self._gains or here < self._fixed
        self._started = asm.count(entered)
        self._spent, self._waste = asm.binary("mul", self._started, here), asm.variable(index(0))

    def goes_on(self, running: Regs) -> Reg:
        asm, count = self._asm, self._asm.count(running)
        if not self.waits:
            return asm.compare("eq", count, self._started)
        wasted = asm.binary("sub", self._spent, asm.binary("mul", count, self._pooled))
        waste = asm.binary("add", self._waste.get(), wasted)
        self._waste.set(
            waste := asm.intrinsic("smax", waste, waste, index(0)) if self._gains else waste
        )
        limit = asm.binary("add", asm.binary("mul", count, self._each), self._fixed)
        return asm.binary("and", asm.compare("slt", waste, limit), asm.compare("ne", count, 0))
