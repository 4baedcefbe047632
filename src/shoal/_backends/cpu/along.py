"""Emits a loop along a row for one sample after another, with a pass in each lane.

`maps` finds the loops that allow this. Nothing is transposed.
"""

import functools
from collections.abc import Callable, Mapping

from shoal._backends.cpu import arithmetic
from shoal._backends.cpu.assembler import Reg, Regs, assign, constant, index, read
from shoal._backends.cpu.columns import Columns
from shoal._backends.cpu.lanes import Lanes
from shoal._backends.cpu.registers import Registers
from shoal._backends.cpu.tiles import Tiles
from shoal._ir.analysis import is_in_row, pass_cost, read_by_passes
from shoal._ir.nodes import Block, Loop, Value, values
from shoal._ir.program import Param
from shoal._ir.types import U64

_SCALAR, _ONE = Lanes(0, 1), Lanes(1, 1)


class Along:
    """The emitter of one loop that runs along the row of each sample of a group in turn.

    `group` has a sample in each lane, and its rows' `tiles`. `passes` has a pass in each lane, and
    `emit_block` emits a block for those.
    """

    def __init__(
        self,
        group: Registers,
        tiles: Mapping[Param, Tiles],
        loop: Loop,
        passes: Registers,
        emit_block: Callable[[Block, Regs], None],
    ) -> None:
        asm, frame = group.asm, group.frame
        self._group, self._asm, self._loop, self._map = group, asm, loop, frame.maps[loop]
        self._tiles, self._r, self._emit_block = tiles, passes, emit_block
        self._initial = {c.inside: c.initial for c in loop.carried}
        self._made = asm.variable(index(0))
        self._results = {
            c: asm.variable(asm.lane(group.get(c.initial)[0], index(0)))
            for c in loop.carried
            if frame.uses[c.result]
        }

    def emit(self, entered: Regs, across: Callable[[], None]) -> None:
        """Emit the loop, with a run-time fallback to `across` if it has too few passes.

        `across` emits the loop in the usual way, with a sample in each lane.
        """
        group, asm = self._group, self._asm
        if not self._map.fewest:
            return self._each_sample(entered)
        kept = {
            c.result: group.variables(group.like(c.result, group.get(c.initial)))
            for c in self._results
        }

        def keeping(emit: Callable[[], None]) -> None:
            emit()
            for value, variables in kept.items():
                assign(variables, group.like(value, group.known[value]))

        # Either way is right, so the first lane may speak for all.
        self._r.known.update((v, (asm.lane(group.get(v)[0], index(0)),)) for v in self._inputs())
        length = next(v for v in values(self._loop.body) if is_in_row(v)).args[0].args[2]
        passes = self._most_passes() if self._map.is_even else self._r.get(length)[0]
        are_few = asm.compare("ult", passes, self._map.fewest)
        along = functools.partial(self._each_sample, entered)
        asm.fork(are_few, lambda: keeping(across), lambda: keeping(along))
        group.known.update((value, read(variables)) for value, variables in kept.items())

    def _inputs(self) -> list[Value]:
        needed = [*read_by_passes(self._loop), *self._initial.values()]
        return [value for value in needed if self._group.get(value)[0].width]

    def _each_sample(self, entered: Regs) -> None:
        group, asm, inputs = self._group, self._asm, self._inputs()
        for buffer, tiles in self._tiles.items():
            if any(is_in_row(v) and v.attr == buffer for v in values(self._loop.body)):
                tiles.empty()
        own = {c.result: c for c in self._results if c.result in group.varying}
        columns = Columns(asm, [*inputs, *own], group.lanes.total, is_zeroed=False)
        for value in columns.arrays:
            columns.write(
                value, index(0), group.vectors(own[value].initial if value in own else value)
            )
        with asm.each_bit(asm.bits(entered)) as lane:
            self._r.known.update((value, columns.read(value, lane, _SCALAR)) for value in inputs)
            self._passes(group.lanes.width)
            for value, c in own.items():
                columns.write(value, lane, (self._results[c].get(),))
        group.known.update((c.result, (result.get(),)) for c, result in self._results.items())
        group.known.update((value, columns.read(value, index(0), group.lanes)) for value in own)

    def _passes(self, width: int) -> None:
        """Emit all the passes of one sample.

        A load waits for a masked store that it overlaps, as the next row's would, even where the
        mask is off. So if the end can be foreseen, the last vectors get narrower instead.
        """
        asm, is_even, final = self._asm, self._map.is_even, self._map.final
        sure = most = self._most_passes()
        places = [value.args[0].args[1:] for value in self._map.test if is_in_row(value)]
        if places and not is_even:  # a search, which often ends in its first vector
            return self._masked(width)
        for pair in [*places, *(limit.args for limit in self._map.limits if limit is not final)]:
            sure = asm.intrinsic("umin", sure, sure, self._room(*pair))
        self._unmasked(Lanes(width, 2 if is_even else 1), sure, repeats=True)
        if is_even:
            for halvings in range(width.bit_length()):
                self._unmasked(Lanes(width >> halvings, 1), sure, repeats=False)
        with asm.when(asm.compare("ne", self._made.get(), most), rare=is_even):
            self._masked(width)

    def _most_passes(self) -> Reg:
        self._made.set(index(0))
        self._start(_ONE)
        repeats = self._room(*self._map.final.args) if self._map.final else index(-1)
        return self._asm.intrinsic("uadd.sat", repeats, repeats, index(1))

    def _room(self, rising: Value, bound: Value) -> Reg:
        asm, first, end = self._asm, self._r.firsts[rising], self._r.get(bound)[0]
        end = asm.intrinsic("umax" if bound.type is U64 else "smax", end, end, first)
        return asm.binary("sub", end, first)

    def _unmasked(self, lanes: Lanes, sure: Reg, repeats: bool) -> None:
        """Whole vectors of the passes that are `sure` to keep within the limits and the rows."""
        r, asm = self._r, self._asm
        with asm.loop() as go_on_if:
            go_on_if(asm.compare("uge", asm.binary("sub", sure, self._made.get()), lanes.total))
            self._start(lanes)
            r.known.update(dict.fromkeys(self._map.limits, r.everyone()))
            go_on_if(asm.compare("eq", self._test(), 2**lanes.total - 1))
            self._work(r.everyone(), index(lanes.total - 1))
            go_on_if(constant("i1", repeats))
            r.frame.spend(pass_cost(self._loop))

    def _masked(self, width: int) -> None:
        """All the passes that are left."""
        r, asm = self._r, self._asm
        with asm.loop() as go_on_if:
            self._start(Lanes(width, 1))
            for limit in self._map.limits:
                args = (r.vectors(arg)[0] for arg in limit.args)
                r.known[limit] = (arithmetic.compute(asm, r.frame.target, limit, *args),)
            r.looks_ahead = True
            again = self._test()
            r.looks_ahead = False
            ends = asm.binary("or", asm.binary("xor", again, -1), 1 << width - 1)
            last = asm.intrinsic("cttz", ends, ends, "i1 true")
            self._work(r.first_lanes(asm.binary("add", last, 1)), last)
            r.frame.spend(pass_cost(self._loop))
            go_on_if(asm.compare("eq", again, 2**width - 1))

    def _start(self, lanes: Lanes) -> None:
        r, asm = self._r, self._asm
        r.lanes = lanes
        for value in self._map.rising:
            if value in self._initial:
                first = asm.binary("add", r.get(self._initial[value])[0], self._made.get())
            else:
                args = (r.firsts.get(arg) or r.get(arg)[0] for arg in value.args)
                first = arithmetic.compute(asm, r.frame.target, value, *args)
            r.known[value] = r.consecutive(value, first)

    def _test(self) -> Reg:
        """A bit for each pass in the lanes, set if another pass would follow it."""
        self._emit_block([*self._map.test], self._r.everyone())
        return self._asm.bits(self._r.vectors(self._loop.again))

    def _work(self, mask: Regs, last: Reg) -> None:
        r, asm = self._r, self._asm
        self._emit_block([*self._map.work], mask)
        self._made.set(asm.binary("add", self._made.get(), r.lanes.total))
        for c, result in self._results.items():
            # To pick a lane at run time, LLVM takes the whole vector through memory.
            if c.next in r.firsts:
                result.set(asm.binary("add", r.firsts[c.next], last))
            elif result.element == "i1":
                bits = asm.binary("lshr", asm.bits(r.vectors(c.next)), last)
                result.set(asm.convert("trunc", bits, "i1"))
            else:
                result.set(asm.lane(asm.joined(r.vectors(c.next)), last))
