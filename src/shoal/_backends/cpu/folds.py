"""A fold as LLVM text. A thread takes a segment, and works on it in columns on its stack."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from shoal._backends.cpu.assembler import Reg, Regs, assign, constant, index, read, stored_element
from shoal._backends.cpu.blocks import Blocks
from shoal._backends.cpu.columns import Columns
from shoal._backends.cpu.frame import Frame
from shoal._backends.cpu.lanes import Lanes
from shoal._backends.cpu.memory import PAGE, from_stored, to_stored
from shoal._backends.cpu.target import Target
from shoal._backends.interface import Code, word_format
from shoal._ir.analysis import cost, use_counts, varying_values
from shoal._ir.fold import CARRIES, KNOWN, Fold, FoldKind, Pick, Stage, Tiling
from shoal._ir.program import COUNT, Control
from shoal._ir.types import Type

State = list[Regs]

_ONE = Lanes(1, 1)
_COLUMN_ENTRIES = 4096
# Vectors that a commutative reduction combines in registers before it stores one.
_FAN_IN = 8
# About a tenth of a millisecond of work, which is what waking another thread takes.
_LONGEST_SEGMENT = 2**18
_MOST_TILES = 256
# The elements of a segment that is picked from, and how many of them are read at once.
_PICKED, _BITS = 2**15, Lanes(16, 1)


def tiling(kind: FoldKind, types: Sequence[Type]) -> Tiling:
    if kind is FoldKind.REDUCE:
        return Tiling(min(_LONGEST_SEGMENT, _MOST_TILES * _entries(types)))
    return Tiling(_PICKED if kind is FoldKind.PICK else _entries(types), carries=len(types))


def generate(fold: Fold, target: Target) -> Code:
    emitter = _Emitter(fold, target)
    emitter.emit()
    is_scan = fold.kind is not FoldKind.REDUCE
    return Code(emitter.frame.text(), word_format(fold), lanes=1, takes_turns=is_scan)


def _entries(types: Sequence[Type]) -> int:
    return max(128, _COLUMN_ENTRIES >> (len(types) - 1).bit_length())


class _Emitter:
    """The writer of a fold's function, in which each thread takes segments until none is left."""

    def __init__(self, fold: Fold, target: Target) -> None:
        self._fold, self._parts = fold, fold.combine.arguments[: len(fold.types)]
        by_lane = [*fold.read.arguments[1:], *fold.combine.arguments, *fold.write.arguments[1:]]
        for stage in fold.otherwise if isinstance(fold, Pick) else ():
            by_lane += stage.arguments[1:]
        uses = use_counts(
            fold.everything, [value for stage in fold.stages for value in stage.results]
        )
        self.frame = Frame(target, fold.params(), uses, varying_values(fold.everything, by_lane))
        self.frame.memory.bytes_ahead = PAGE
        self._asm = self.frame.asm
        self._width = target.vector_bits // max(32, *(type.bits for type in fold.types))
        self._lanes = Lanes(self._width, 1)
        self._column = self._columns(_entries(fold.types))

    def emit(self) -> None:
        asm, frame, fold = self._asm, self.frame, self._fold
        blocks = Blocks(frame, _ONE, {})
        blocks.block(fold.sizes.body, self._everyone(_ONE))
        length, span, segments, known = (blocks.get(value)[0] for value in fold.sizes.results)
        frame.computed[KNOWN] = known
        with asm.loop() as go_on_if:
            item, taken = frame.take(1, frame.word(COUNT))
            go_on_if(asm.compare("sgt", taken, 0))
            self._row, segment = (asm.binary(op, item, segments) for op in ("udiv", "urem"))
            start = asm.binary("mul", segment, span)
            count = self._least(asm.binary("sub", length, start), span)
            if fold.kind is FoldKind.REDUCE:
                self._reduce(segment, start, count)
            elif isinstance(fold, Pick):
                self._pick(fold, segment, segments, start, count, length)
            else:
                self._scan(item, segment, segments, start, count)
            work = asm.intrinsic("smax", count, count, index(self._width))
            frame.spend(asm.binary("mul", work, 1 + cost(fold.combine.body) // self._width))

    def _reduce(self, segment: Reg, start: Reg, count: Reg) -> None:
        asm, fold = self._asm, self._fold
        tile = _entries(fold.types) * (_FAN_IN if fold.commutes else 1)
        totals, tiles = self._columns(_MOST_TILES), asm.variable(index(0))
        with asm.counting(count, tile) as at:
            size = self._least(asm.binary("sub", count, at), index(tile))
            self._collapse(self._column, self._fill(asm.binary("add", start, at), size))
            totals.fill(tiles.get(), self._column, index(0), _ONE)
            tiles.set(asm.binary("add", tiles.get(), 1))
        self._collapse(totals, tiles.get())
        is_first = asm.compare("eq", segment, 0)
        with asm.when(asm.binary("or", is_first, asm.compare("sgt", count, 0))):
            total = self._load(totals, index(0), _ONE)
            self._at(fold.write, segment, _ONE, self._everyone(_ONE), total)

    def _fill(self, first: Reg, count: Reg) -> Reg:
        """Read elements into the column, and return how many entries they have become."""
        asm, fold, width = self._asm, self._fold, self._width
        fan_in = _FAN_IN if fold.commutes and fold.kind is FoldKind.REDUCE else 1
        group = Lanes(width, fan_in)
        whole = asm.binary("and", count, -group.total)
        with asm.counting(whole, group.total) as at:
            state = self._at(fold.read, asm.binary("add", first, at), group, self._everyone(group))
            while half := len(state[0]) // 2:
                lanes, halves = Lanes(width, half), (slice(half), slice(half, None))
                a, b = ([regs[part] for regs in state] for part in halves)
                state = self._combine(a, b, lanes, self._everyone(lanes))
            self._store(self._column, asm.binary("udiv", at, fan_in), state)
        filled, rest = asm.binary("udiv", whole, fan_in), asm.binary("sub", count, whole)
        with asm.counting(rest, width) as at:
            place = asm.binary("add", first, asm.binary("add", whole, at))
            state = self._at(fold.read, place, self._lanes, self._before(rest, at))
            self._store(self._column, asm.binary("add", filled, at), state)
        return asm.binary("add", filled, rest)

    def _collapse(self, columns: Columns, count: Reg) -> None:
        """Combine neighbours in pairs, over and over, until the first entry holds them all."""
        asm, width, left = self._asm, self._width, self._asm.variable(count)
        with asm.loop() as go_on_if:
            go_on_if(asm.compare("sgt", now := left.get(), 1))
            pairs = asm.binary("lshr", now, 1)
            left.set(remaining := asm.binary("sub", now, pairs))
            with asm.counting(remaining, width) as at:
                both = self._load(columns, asm.binary("shl", at, 1), Lanes(width, 2))
                even, odd = (self._every_other(both, side) for side in (0, 1))
                self._store(
                    columns, at, self._combine(even, odd, self._lanes, self._before(pairs, at))
                )

    def _every_other(self, both: State, first: int) -> State:
        return [(self._asm.shuffle(a, b, range(first, 2 * self._width, 2)),) for a, b in both]

    def _scan(self, item: Reg, segment: Reg, segments: Reg, start: Reg, count: Reg) -> None:
        asm, fold, column, one = self._asm, self._fold, self._column, self._everyone(_ONE)
        count = asm.intrinsic("smax", count, count, index(0))
        self._fill(start, count)
        running = [list(map(asm.variable, regs)) for regs in self._load(column, index(0), _ONE)]
        with asm.counting(count, 1, start=1) as at:
            state = self._combine(list(map(read, running)), self._load(column, at, _ONE), _ONE, one)
            self._store(column, at, state)
            for variables, regs in zip(running, state, strict=True):
                assign(variables, regs)

        prefix = self._prefix(item, segment, segments, count, list(map(read, running)))
        before: State = [(asm.splat(asm.lane(reg, index(0)), self._width),) for (reg,) in prefix]
        lag = int(fold.kind is FoldKind.EXCLUSIVE)
        with asm.counting(asm.binary("sub", count, lag), self._width) as at:
            mask = self._before(asm.binary("sub", count, lag), at)
            state = self._combine(before, self._load(column, at, self._lanes), self._lanes, mask)
            place = asm.binary("add", asm.binary("add", start, at), lag)
            self._at(fold.write, place, self._lanes, mask, state)
        if lag:
            with asm.when(asm.compare("sgt", count, 0)):
                self._at(fold.write, start, _ONE, one, prefix)

    def _pick(
        self, pick: Pick, segment: Reg, segments: Reg, start: Reg, count: Reg, length: Reg
    ) -> None:
        asm, one = self._asm, self._everyone(_ONE)
        count = asm.intrinsic("smax", count, count, index(0))
        bits, total = asm.array("i64", _PICKED // 64 + 1, is_zeroed=False), asm.variable(index(0))
        asm.store(asm.address(bits, "i64", asm.binary("lshr", count, 6)), index(0))
        ways = [("ne", pick.read, pick.write)]
        ways += [("eq", pick.otherwise[0], pick.otherwise[1])] if pick.otherwise else []
        known, whole = self.frame.computed[KNOWN], asm.binary("and", count, -_BITS.total)

        def note(stage: Stage, at: Reg, mask: Regs) -> None:
            ((picked,),) = self._at(stage, asm.binary("add", start, at), _BITS, mask)
            word = asm.convert("bitcast", asm.binary("and", picked, *mask), "i16", 0)
            asm.store(asm.address(bits, "i16", asm.binary("lshr", at, 4)), word)

        def each_word() -> AbstractContextManager[Reg]:
            return asm.counting(asm.binary("lshr", asm.binary("add", count, 63), 6), 1)

        for test, stage, _ in ways:
            with asm.when(asm.compare(test, known, 0)):
                with asm.counting(whole, _BITS.total) as at:
                    note(stage, at, self._everyone(_BITS))
                with asm.when(asm.compare("slt", whole, count)):
                    note(stage, whole, self._before(count, whole, _BITS))
        with each_word() as at:
            word = asm.load(asm.address(bits, "i64", at), "i64")
            total.set(asm.binary("add", total.get(), asm.intrinsic("ctpop", word, word)))

        own: State = [(asm.splat(total.get(), 1),)]
        rank = asm.variable(self._prefix(segment, segment, segments, count, own)[0][0])
        for test, _, stage in ways:
            with asm.when(asm.compare(test, known, 0)), each_word() as at:
                first = asm.binary("add", start, asm.binary("shl", at, 6))
                with asm.each_bit(asm.load(asm.address(bits, "i64", at), "i64")) as bit:
                    self._at(stage, asm.binary("add", first, bit), _ONE, one, [(rank.get(),)])
                    rank.set(asm.binary("add", rank.get(), 1))
        is_end = asm.compare("eq", asm.binary("add", start, count), length)
        has_any = asm.binary("or", asm.compare("sgt", count, 0), asm.compare("eq", segment, 0))
        with asm.when(asm.binary("and", is_end, has_any)):
            self._stage(pick.finish, _ONE, one, [(asm.lane(rank.get(), index(0)),)])

    def _prefix(self, item: Reg, segment: Reg, segments: Reg, count: Reg, own: State) -> State:
        """The state before a segment. That combined with `own` is left for the next segment."""
        asm, fold, one = self._asm, self._fold, self._everyone(_ONE)
        prefix = [list(map(asm.variable, regs)) for regs in self._stage(fold.start, _ONE, one, [])]
        with asm.when(asm.compare("sgt", segments, 1)), self._in_turn(item):
            with asm.when(asm.compare("sgt", segment, 0)):
                for (variable,), address, type in zip(
                    prefix, self._carries(), fold.types, strict=True
                ):
                    variable.set(from_stored(asm, asm.load(address, stored_element(type), 1), type))
            has_any = (asm.splat(asm.compare("sgt", count, 0), 1),)
            total = self._combine(list(map(read, prefix)), own, _ONE, has_any)
            for address, (reg,) in zip(self._carries(), total, strict=True):
                asm.store(address, to_stored(asm, reg))
        return list(map(read, prefix))

    @contextmanager
    def _in_turn(self, item: Reg) -> Iterator[None]:
        """Segments pass through here one at a time, in order."""
        asm, turn = self._asm, self.frame.control(Control.RETIRED)
        asm.declare("declare i32 @sched_yield()")
        with asm.loop() as go_on_if:
            now = asm.op("i64", 0, f"load atomic i64, {turn} acquire, align 8")
            go_on_if(asm.compare("ne", now, item))
            asm.op("i32", 0, "call i32 @sched_yield()")
            self.frame.spend(_COLUMN_ENTRIES)
        yield
        asm.do(f"store atomic {asm.binary('add', item, 1)}, {turn} release, align 8")

    def _carries(self) -> list[Reg]:
        base = self.frame.pointer(CARRIES)
        return [self._asm.address(base, "i64", index(at)) for at in range(len(self._parts))]

    def _stage(self, stage: Stage, lanes: Lanes, mask: Regs, given: State) -> State:
        blocks = Blocks(self.frame, lanes, dict(zip(stage.arguments, given, strict=True)))
        blocks.block(stage.body, mask)
        return [blocks.vectors(value) for value in stage.results]

    def _at(
        self, stage: Stage, first: Reg, lanes: Lanes, mask: Regs, state: Sequence[Regs] = ()
    ) -> State:
        """Read or write consecutive positions."""
        row, position, *parts = stage.arguments
        blocks = Blocks(
            self.frame, lanes, {row: (self._row,), **dict(zip(parts, state, strict=True))}
        )
        blocks.known[position] = blocks.consecutive(position, first)
        blocks.block(stage.body, mask)
        return [blocks.vectors(value) for value in stage.results]

    def _combine(self, a: State, b: State, lanes: Lanes, mask: Regs) -> State:
        """Combine two states. Lanes outside the mask keep `a`."""
        both = self._stage(self._fold.combine, lanes, mask, a + b)
        blend = Blocks(self.frame, lanes, {}).blend
        return [blend(mask, new, old) for new, old in zip(both, a, strict=True)]

    def _columns(self, entries: int) -> Columns:
        spare = (_FAN_IN + 2) * self._width
        return Columns(self._asm, self._parts, entries + spare, is_zeroed=False)

    def _load(self, columns: Columns, at: Reg, lanes: Lanes) -> State:
        return [columns.read(part, at, lanes) for part in self._parts]

    def _store(self, columns: Columns, at: Reg, state: State) -> None:
        for part, regs in zip(self._parts, state, strict=True):
            columns.write(part, at, regs)

    def _before(self, end: Reg, at: Reg, lanes: Lanes | None = None) -> Regs:
        return Blocks(self.frame, lanes or self._lanes, {}).first_lanes(
            self._asm.binary("sub", end, at)
        )

    def _everyone(self, lanes: Lanes) -> Regs:
        return (constant("i1", True, lanes.width),) * lanes.copies

    def _least(self, a: Reg, b: Reg) -> Reg:
        return self._asm.intrinsic("smin", a, a, b)
