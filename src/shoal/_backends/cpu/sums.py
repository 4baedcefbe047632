"""Accumulators. A thread sums privately, in 64 bits, and adds to the shared array when it leaves.

A sum whose place is the same for the whole launch is a vector register. The others go to a copy of
the array on the heap. A large copy would cost a short call more than it saves, so the thread first
keeps its latest places in a small table, and makes the copy once that has missed often enough.
"""

from functools import reduce

from shoal._backends.cpu.assembler import Assembler, Reg, Regs, constant, index
from shoal._backends.cpu.lanes import Lanes
from shoal._backends.cpu.target import Target
from shoal._ir.nodes import Value

# A small copy is made at once. Each of its sums is split into up to `_MOST_WAYS`, for the lanes in
# turn, since an addition to memory must wait for the last one to the same address.
_SMALL_COPY, _MOST_WAYS = 4096, 8
_SPLIT_ENTRIES = 512
_LARGEST_COPY = 2**23
_ENTRIES_PER_MISS = 16  # what zeroing and scanning a copy costs, against an atomic addition
_TABLE_BITS, _GOLDEN_RATIO = 8, 0x9E3779B97F4A7C15
_ENTRY = "[2 x i64]"  # of the table: a place and its sum
_HUGE_PAGE, _MADV_HUGEPAGE = 2**21, 14
_NULL = Reg("ptr", 0, "null")


class Sums:
    """One thread's share of an accumulator. A *place* counts from the lowest offset of its span.

    `fixed` has the offsets that are the same for the whole launch. If there are others, `copy`
    takes their sums.
    """

    def __init__(
        self, shared: "Shared", lanes: Lanes, fixed: dict[Value, Reg], copy: "Copy | None"
    ) -> None:
        self._shared, self._asm, self._copy = shared, shared.asm, copy
        self._zeros = constant(shared.wide, 0, lanes.width)
        self._registers = {
            offset: (at, self._asm.variable(self._zeros)) for offset, at in fixed.items()
        }

    def add(self, offset: Value, at: Regs, mask: Regs, amounts: Regs) -> None:
        """`at` is one scalar if all lanes add to the same place; otherwise `amounts` may be."""
        asm, shared = self._asm, self._shared
        widening = "fpext" if shared.is_float else "zext"
        amounts = tuple(asm.convert(widening, each, shared.wide) for each in amounts)
        if not at[0].width:
            chosen = (asm.select(*pair, self._zeros) for pair in zip(mask, amounts, strict=True))
            total = reduce(shared.plus, chosen)
            if offset in self._registers:
                register = self._registers[offset][1]
                return register.set(shared.plus(register.get(), total))
            mask, amounts = (asm.any(mask),), (self._across(total),)
        assert self._copy
        self._copy.add(at, mask, amounts)

    def merge(self) -> None:
        for at, register in self._registers.values():
            place = self._asm.binary("sub", at, self._shared.lowest)
            self._shared.add(place, self._across(register.get()))
        if self._copy:
            self._copy.merge()

    def _across(self, sums: Reg) -> Reg:
        while (half := sums.width // 2) > 0:
            low, high = (self._asm.shuffle(sums, sums, range(at, at + half)) for at in (0, half))
            sums = self._shared.plus(low, high)
        return self._asm.lane(sums, index(0))


class Shared:
    """The array that all threads add to, whose elements lie among `span` from `lowest` on."""

    def __init__(self, asm: Assembler, element: str, base: Reg, lowest: Reg, span: Reg) -> None:
        self.asm, self.element = asm, element
        self.base, self.lowest, self.span = base, lowest, span
        self.is_float = element in ("float", "double")
        self.wide, self._opcode = ("double", "fadd") if self.is_float else ("i64", "add")

    def plus(self, a: Reg, b: Reg) -> Reg:
        return self.asm.binary(self._opcode, a, b)

    def add_privately(self, address: Reg, amount: Reg) -> None:
        self.asm.store(address, self.plus(self.asm.load(address, self.wide), amount))

    def address(self, place: Reg) -> Reg:
        return self.asm.address(self.base, self.element, self.asm.binary("add", place, self.lowest))

    def add(self, place: Reg, total: Reg) -> None:
        """Add a sum atomically, unless it is zero: then its place may not even exist."""
        asm = self.asm
        with asm.when(asm.compare("une" if self.is_float else "ne", total, 0)):
            address = self.address(place)
            amount = asm.convert("fptrunc" if self.is_float else "trunc", total, self.element)
            asm.op(self.element, 0, f"atomicrmw {self._opcode} {address}, {amount} monotonic")

    def add_entry(self, entry: Reg) -> None:
        self.add(self.asm.load(entry, "i64"), self.asm.entry(entry, self.wide, index(1)))


class Copy:
    """A thread's copy of an accumulator, and the table that stands in for it until it is made.

    The place after the span is scrap, for the lanes that are masked off.
    """

    def __init__(self, shared: Shared, lanes: Lanes, target: Target) -> None:
        asm, span = shared.asm, shared.span
        self._shared, self._asm, self._target = shared, asm, target
        asm.declare("declare ptr @calloc(i64, i64)\ndeclare void @free(ptr)")
        asm.declare("declare i32 @madvise(i64, i64, i32)")
        self._places = asm.array("i64", lanes.total, is_zeroed=False)
        self._amounts = asm.array(shared.wide, lanes.total, is_zeroed=False)
        self._table = asm.array(_ENTRY, 1 << _TABLE_BITS, is_zeroed=False)
        self._copy, self._misses = asm.variable(_NULL), asm.variable(index(0))

        shift = index(0)
        for bits in range(1, _MOST_WAYS.bit_length()):
            shift = asm.select(asm.compare("sle", span, _SPLIT_ENTRIES >> bits), index(bits), shift)
        with asm.when(asm.compare("sle", span, _SMALL_COPY)):
            self._copy.set(_zeroed(asm, asm.binary("shl", asm.binary("add", span, 1), shift)))
        is_copied = asm.compare("ne", self._copy.get(), _NULL)
        self._shift = asm.select(is_copied, shift, index(0))
        self._ways = asm.binary("shl", index(1), self._shift)
        self._entries = asm.select(is_copied, index(0), index(1 << _TABLE_BITS))
        with asm.counting(self._entries) as at:
            asm.store(asm.address(self._table, _ENTRY, at), constant("i64", 0, 2))

        self._scrap, lowest = (asm.binary("shl", x, self._shift) for x in (span, shared.lowest))
        last_way = asm.splat(asm.binary("sub", self._ways, 1), lanes.width)
        own_ways = asm.binary("and", asm.numbers(range(lanes.width)), last_way)
        self._origins = asm.binary("sub", own_ways, asm.splat(lowest, lanes.width))

    def add(self, offsets: Regs, mask: Regs, amounts: Regs) -> None:
        asm, shared, copy = self._asm, self._shared, self._copy.get()
        width = offsets[0].width or 1
        count, is_one_amount = index(width * len(offsets)), not amounts[0].width
        asm.store_all(self._places, tuple(map(self._place, offsets, mask)))
        if not is_one_amount:
            asm.store_all(self._amounts, amounts)

        def to_copy() -> None:
            with asm.counting(count, width) as first:
                for at in (asm.binary("add", first, lane) for lane in range(width)):
                    address = asm.address(copy, shared.wide, asm.entry(self._places, "i64", at))
                    amount = (
                        amounts[0] if is_one_amount else asm.entry(self._amounts, shared.wide, at)
                    )
                    shared.add_privately(address, amount)

        def to_table() -> None:
            if is_one_amount:
                asm.store_all(self._amounts, (asm.splat(amounts[0], width),) * len(offsets))
            state = self._table, self._misses.slot, self._copy.slot
            args = shared.base, shared.lowest, shared.span, self._places, self._amounts, count
            asm.call(f"add_to_table_{shared.element}", (*args, *state), self._write_to_table)

        asm.fork(asm.compare("eq", copy, _NULL), to_table, to_copy, rare=True)

    def merge(self) -> None:
        asm, shared, copy = self._asm, self._shared, self._copy.get()
        with asm.counting(self._entries) as at:
            shared.add_entry(asm.address(self._table, _ENTRY, at))
        with asm.when(asm.compare("ne", copy, _NULL)):
            with asm.counting(shared.span) as place:
                first = asm.address(copy, shared.wide, asm.binary("shl", place, self._shift))
                total = asm.variable(asm.load(first, shared.wide))
                with asm.counting(self._ways, start=1) as way:
                    total.set(shared.plus(total.get(), asm.entry(first, shared.wide, way)))
                shared.add(place, total.get())
            asm.do(f"call void @free({copy})")

    def _place(self, offset: Reg, mask: Reg) -> Reg:
        asm, width = self._asm, offset.width
        shift, scrap = (asm.splat(each, width) for each in (self._shift, self._scrap))
        origin = self._origins if width else asm.lane(self._origins, index(0))
        return asm.select(mask, asm.binary("add", asm.binary("shl", offset, shift), origin), scrap)

    def _write_to_table(self, asm: Assembler, *parameters: Reg) -> None:
        base, lowest, span, places, amounts, count, table, misses, copy = parameters
        shared = Shared(asm, self._shared.element, base, lowest, span)
        with asm.counting(count) as at:
            place = asm.entry(places, "i64", at)
            with asm.when(asm.compare("ne", place, span)):
                total = _found_in_table(shared, table, place, misses)
                shared.add_privately(total, asm.entry(amounts, shared.wide, at))
        is_due = asm.compare(
            "sgt", asm.load(misses, "i64"), asm.binary("udiv", span, _ENTRIES_PER_MISS)
        )
        with asm.when(asm.binary("and", is_due, asm.compare("sle", span, _LARGEST_COPY))):
            asm.store(misses, index(0))  # in case there is no memory
            asm.store(copy, made := _zeroed(asm, asm.binary("add", span, 1)))
            if self._target.platform.endswith("linux"):
                _ask_for_huge_pages(asm, made, span)


def _found_in_table(shared: Shared, table: Reg, place: Reg, misses: Reg) -> Reg:
    """The address of a place's sum. Another place that held the entry is evicted."""
    asm = shared.asm
    hashed = asm.binary("lshr", asm.binary("mul", place, _GOLDEN_RATIO), 64 - _TABLE_BITS)
    entry = asm.address(table, _ENTRY, hashed)
    total = asm.address(entry, shared.wide, index(1))
    with asm.when(asm.compare("ne", asm.load(entry, "i64"), place)):
        shared.add_entry(entry)
        asm.store(entry, place)
        asm.store(total, constant(shared.wide, 0))
        asm.prefetch(shared.address(place))  # for when this entry is evicted in turn
        asm.store(misses, asm.binary("add", asm.load(misses, "i64"), 1))
    return total


def _zeroed(asm: Assembler, words: Reg) -> Reg:
    return asm.op("ptr", 0, f"call ptr @calloc({words}, i64 8)")


def _ask_for_huge_pages(asm: Assembler, copy: Reg, words: Reg) -> None:
    """Without huge pages, most additions to a large copy would miss the TLB as well."""
    start, end = (
        asm.convert("ptrtoint", x, "i64") for x in (copy, asm.address(copy, "i64", words))
    )
    first = asm.binary("and", asm.binary("add", start, _HUGE_PAGE - 1), -_HUGE_PAGE)
    size = asm.binary("sub", asm.binary("and", end, -_HUGE_PAGE), first)
    with asm.when(asm.binary("and", asm.compare("ne", start, 0), asm.compare("sgt", size, 0))):
        asm.op("i32", 0, f"call i32 @madvise({first}, {size}, i32 {_MADV_HUGEPAGE})")
