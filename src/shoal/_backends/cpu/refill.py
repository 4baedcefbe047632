"""The schedule that gives a lane its next sample as soon as it leaves the main loop.

Samples move through three sets of columns on the stack: set up and `ready`, in the `lanes`, and
`done` with the loop. So setup, step and finish all run on full vectors.
"""

from shoal._backends.cpu.assembler import Reg, Regs, Variable, assign, constant, index, read
from shoal._backends.cpu.blocks import Blocks
from shoal._backends.cpu.columns import Columns
from shoal._backends.cpu.lanes import Lanes
from shoal._ir.analysis import cost, defined_in, free_values, pass_cost, read_by_passes
from shoal._ir.counting import Counting, counting_of
from shoal._ir.nodes import Block, Carried, Loop, Value, loops
from shoal._ir.program import Program
from shoal._ir.types import BOOL

# A round of passes should cost about this much before it pays to stop and refill.
_ROUND_COST = 2048
_MAX_ROUND, _MAX_RUN = 16, 1024

_ONE = Lanes(0, 1)


class Refill:
    def __init__(self, shared: Blocks, program: Program, step: Loop) -> None:
        self._shared, self._program, self._step = shared, program, step
        self._frame, self._asm, self._lanes = shared.frame, shared.asm, shared.lanes
        asm, size, from_setup = shared.asm, shared.lanes.total, defined_in(program.setup)
        self._in_step = [v for v in read_by_passes(step) if v in from_setup]
        self._in_finish = [v for v in free_values(program.finish) if v not in shared.known]
        # Each column is named for the value that finish reads, and is filled from setup's.
        self._enters = Value("enters", BOOL)
        self._sources = {v: v for v in (*self._in_step, *self._in_finish)}
        self._sources |= {c.result: c.initial for c in step.carried} | {self._enters: step.enter}
        self._ready = Columns(asm, self._sources, 2 * size)
        self._state = Columns(asm, self._sources, size)
        self._done = Columns(asm, self._in_finish, 2 * size)
        self._ready_count, self._done_count = asm.variable(index(0)), asm.variable(index(0))
        # A bit for each lane: it holds a sample, and that sample is still in the loop.
        self._occupied, self._running = asm.variable(index(0)), asm.variable(index(0))
        self._was_calm = asm.variable(constant("i1", False))  # no sample ended in the last round
        self._all = index(-1 if size == 64 else (1 << size) - 1)

    def emit(self) -> None:
        asm = self._asm
        with asm.loop() as go_on_if:
            self._set_up()
            self._retire()
            self._admit()
            occupied = self._occupied.get()
            self._finish(is_last=asm.compare("eq", occupied, 0))
            go_on_if(asm.compare("ne", occupied, 0))
            with asm.when(asm.compare("eq", self._running.get(), occupied)):
                self._round(occupied)

    def _blocks_for(self, block: Block, first: Reg | None = None) -> Blocks:
        lanes = self._lanes if any(loops(block)) else self._lanes._replace(copies=1)
        return Blocks(self._frame, lanes, self._shared.known, first)

    def _set_up(self) -> None:
        asm, setup = self._asm, self._program.setup
        size = self._blocks_for(setup).lanes.total
        with asm.loop() as go_on_if:
            ready = self._ready_count.get()
            go_on_if(asm.compare("slt", ready, self._lanes.total))
            first, taken = self._frame.take(size, self._shared.get(self._program.count)[0])
            go_on_if(asm.compare("sgt", taken, 0))
            blocks = self._blocks_for(setup, first)
            blocks.block(setup, blocks.first_lanes(taken))
            for value, source in self._sources.items():
                self._ready.write(value, ready, blocks.vectors(source))
            self._ready_count.set(asm.binary("add", ready, taken))
            self._frame.spend(size + cost(setup) + cost(self._program.finish))

    def _retire(self) -> None:
        asm, count = self._asm, self._done_count
        ended = asm.binary("xor", self._occupied.get(), self._running.get())
        at_once = asm.compare("eq", ended, self._all)
        with asm.when(at_once):
            self._done.fill(count.get(), self._state, index(0), self._lanes)
            count.set(asm.binary("add", count.get(), self._lanes.total))
        with asm.each_bit(asm.select(at_once, index(0), ended)) as lane:
            self._done.fill(count.get(), self._state, lane, _ONE)
            count.set(asm.binary("add", count.get(), 1))
        self._occupied.set(self._running.get())

    def _admit(self) -> None:
        asm, count, size = self._asm, self._ready_count, self._lanes.total
        is_empty = asm.compare("eq", self._occupied.get(), 0)
        with asm.when(asm.binary("and", is_empty, asm.compare("sge", count.get(), size))):
            count.set(asm.binary("sub", count.get(), size))
            self._state.fill(index(0), self._ready, count.get(), self._lanes)
            self._occupied.set(self._all)
            self._running.set(asm.bits(self._ready.read(self._enters, count.get(), self._lanes)))
        vacant = asm.binary("xor", self._occupied.get(), self._all)
        wanted = asm.select(asm.compare("sgt", count.get(), 0), vacant, index(0))
        with asm.each_bit(wanted) as lane, asm.when(asm.compare("sgt", count.get(), 0)):
            count.set(at := asm.binary("sub", count.get(), 1))
            self._state.fill(lane, self._ready, at, _ONE)
            enters = asm.convert("zext", self._ready.read(self._enters, at, _ONE)[0], "i64")
            for bits, bit in ((self._occupied, index(1)), (self._running, enters)):
                bits.set(asm.binary("or", bits.get(), asm.binary("shl", bit, lane)))

    def _finish(self, is_last: Reg) -> None:
        asm, blocks = self._asm, self._blocks_for(self._program.finish)
        size = index(blocks.lanes.total)
        with asm.loop() as go_on_if:
            done = self._done_count.get()
            go_on_if(asm.compare("sge", done, asm.select(is_last, index(1), size)))
            taken = asm.intrinsic("smin", done, done, size)
            self._done_count.set(first := asm.binary("sub", done, taken))
            blocks.known.update(
                (v, self._done.read(v, first, blocks.lanes)) for v in self._in_finish
            )
            blocks.block(self._program.finish, blocks.first_lanes(taken))

    def _round(self, occupied: Reg) -> None:
        """Run passes until it pays to refill."""
        asm, step, lanes = self._asm, self._step, self._lanes
        blocks = Blocks(self._frame, lanes, self._shared.known)
        blocks.known.update((v, self._state.read(v, index(0), lanes)) for v in self._in_step)
        state = {
            c: blocks.variables(self._state.read(c.result, index(0), lanes)) for c in step.carried
        }
        running, passes = blocks.variables(self._mask(occupied)), asm.variable(index(0))
        length = 1 if any(loops(step.body)) else min(_MAX_ROUND, -(-_ROUND_COST // pass_cost(step)))
        if (counting := counting_of(step)) and counting.is_exact and length > 1:
            with asm.when(self._was_calm.get()):
                self._until_one_ends(blocks, state, read(running), counting)
        with asm.loop() as go_on_if:
            active = read(running)
            blocks.known.update((c.inside, read(state[c])) for c in step.carried)
            blocks.block(step.body, active)
            for c in step.carried:
                following = blocks.vectors(c.next)
                # In a round of one pass, no lane has a result to keep.
                if length > 1 and self._frame.uses[c.result]:
                    following = blocks.blend(active, following, blocks.get(c.inside))
                assign(state[c], following)
            assign(running, still := blocks.narrowed(active, step.again))
            passes.set(asm.binary("add", passes.get(), 1))
            go_on_if(asm.binary("and", asm.compare("slt", passes.get(), length), asm.any(still)))
        for c in step.carried:
            self._state.write(c.result, index(0), read(state[c]))
        self._running.set(asm.bits(read(running)))
        self._was_calm.set(asm.compare("eq", self._running.get(), occupied))
        self._frame.spend(asm.binary("mul", passes.get(), pass_cost(step) * lanes.copies))

    def _until_one_ends(
        self, blocks: Blocks, state: dict[Carried, list[Variable]], active: Regs, counting: Counting
    ) -> None:
        """The passes that every lane is sure to survive need no test, and no blending."""
        asm, step, counter = self._asm, self._step, counting.counter
        starts, most = read(state[counter]), asm.splat(index(_MAX_RUN), self._lanes.width)
        least = most
        for start, bound, mask in zip(starts, blocks.vectors(counting.bound), active, strict=True):
            gap = asm.binary("sub", asm.intrinsic("smax", start, start, bound), start)
            least = asm.intrinsic("umin", least, least, asm.select(mask, gap, most))
        sure = asm.binary("sub", asm.intrinsic("vector.reduce.umin", index(0), least), 1)
        with asm.when(asm.compare("sgt", sure, 0)):
            made = asm.variable(index(0))

            def counted() -> Regs:
                return tuple(asm.binary("add", s, asm.splat(made.get(), s.width)) for s in starts)

            with asm.loop() as go_on_if:
                blocks.known.update((c.inside, read(state[c])) for c in step.carried)
                blocks.known[counter.inside] = counted()
                blocks.block(step.body, active)
                for c in step.carried:
                    if c is not counter:
                        assign(state[c], blocks.vectors(c.next))
                made.set(asm.binary("add", made.get(), 1))
                go_on_if(asm.compare("slt", made.get(), sure))
            assign(state[counter], counted())
            self._frame.spend(asm.binary("mul", sure, pass_cost(step) * self._lanes.copies))

    def _mask(self, bits: Reg) -> Regs:
        asm, width = self._asm, self._lanes.width
        shifted = (asm.binary("lshr", bits, at * width) for at in range(self._lanes.copies))
        narrow = (asm.convert("trunc", part, f"i{width}") for part in shifted)
        return tuple(asm.convert("bitcast", part, "i1", width) for part in narrow)
