"""Accumulators. A thread sums privately, in 64 bits, and adds to the shared array when it leaves.

A sum whose place is the same for the whole launch is a vector register. The others go to a copy of
the array on the heap. A large copy would cost a short call more than it saves, so the thread first
keeps its latest places in a small table, and makes the copy once that has missed often enough.
"""

from functools import reduce

from shoal._backends.cpu.assembler import Assembler, Reg, Regs, Variable, constant, index
from shoal._backends.cpu.lanes import Lanes
from shoal._backends.cpu.target import Target
from shoal._ir.nodes import Value

# A small copy is made at once. Each of its sums is split into up to `_MOST_WAYS`, for the lanes in
# turn, since an addition to memory must wait for the last one to the same address.
_SMALL_COPY, _MOST_WAYS = 4096, 8
_SPLIT_ENTRIES = 512
_LARGEST_COPY = 2**23
_ENTRIES_PER_MISS = 16  # what zeroing and scanning a copy costs, against an atomic addition
_TABLE_BITS = 8
_HUGE_PAGE, _MADV_HUGEPAGE = 2**21, 14
_NULL = Reg("ptr", 0, "null")


class Sums:
    """One thread's share of an accumulator, whose elements lie among `span` from `lowest` on.

    A place counts from `lowest`. The place `span` is scrap, for the lanes that are masked off.
    """

    def __init__(
        self, asm: Assembler, lanes: Lanes, base: Reg, lowest: Reg, span: Reg, element: str
    ):
        self._asm, self._lanes, self._lowest, self._span = asm, lanes, lowest, span
        self._shared = _Shared(asm, asm.address(base, element, lowest), element)
        self._wide, self._plus = self._shared.wide, self._shared.plus
        self._registers: dict[Value, tuple[Reg, Variable]] = {}
        self._has_copy = False

    def keep_register(self, offset: Value, at: Reg) -> None:
        zeros = constant(self._wide, 0, self._lanes.width)
        self._registers[offset] = (
            self._asm.binary("sub", at, self._lowest),
            self._asm.variable(zeros),
        )

    def keep_copy(self, target: Target) -> None:
        self._is_linux = target.platform.endswith("linux")
        asm, span, self._has_copy = self._asm, self._span, True
        asm.declare("declare ptr @calloc(i64, i64)\ndeclare void @free(ptr)")
        self._places, self._amounts = (
            asm.array(element, self._lanes.total, is_zeroed=False)
            for element in ("i64", self._wide)
        )
        self._table = asm.array("i64", 2 << _TABLE_BITS, is_zeroed=False)
        self._copy, self._misses = asm.variable(_NULL), asm.variable(index(0))
        shift = index(0)
        for bits in range(1, _MOST_WAYS.bit_length()):
            shift = asm.select(asm.compare("sle", span, _SPLIT_ENTRIES >> bits), index(bits), shift)
        with asm.when(asm.compare("sle", span, _SMALL_COPY)):
            self._allocate(shift)
        is_copied = asm.compare("ne", self._copy.get(), _NULL)
        self._shift = asm.select(is_copied, shift, index(0))
        self._scrap, lowest = (asm.binary("shl", x, self._shift) for x in (span, self._lowest))
        last_way, width = (
            asm.binary("sub", asm.binary("shl", index(1), self._shift), 1),
            self._lanes.width,
        )
        ways = asm.binary("and", asm.numbers(range(width)), asm.splat(last_way, width))
        self._origins = asm.binary("sub", ways, asm.splat(lowest, width))
        self._table_length = asm.select(is_copied, index(0), index(1 << _TABLE_BITS))
        with asm.counting(self._table_length) as at:
            asm.store(asm.address(self._table, "[2 x i64]", at), constant("i64", 0, 2))

    def add(self, offset: Value, at: Regs, mask: Regs, amounts: Regs) -> None:
        """`at` is one scalar if all lanes add to the same place; otherwise `amounts` may be."""
        asm, width = self._asm, self._lanes.width
        amounts = tuple(
            asm.convert("fpext" if self._plus == "fadd" else "zext", each, self._wide)
            for each in amounts
        )
        if at[0].width:
            return self._add_each(tuple(map(self._place, at, mask)), amounts)
        zeros = constant(self._wide, 0, width)
        chosen = (asm.select(*pair, zeros) for pair in zip(mask, amounts, strict=True))
        total = reduce(lambda a, b: asm.binary(self._plus, a, b), chosen)
        if offset in self._registers:
            register = self._registers[offset][1]
            register.set(asm.binary(self._plus, register.get(), total))
        else:
            self._add_each((self._place(at[0], asm.any(mask)),), (self._across(total),))

    def merge(self) -> None:
        asm = self._asm
        for place, register in self._registers.values():
            self._shared.add(place, self._across(register.get()))
        if not self._has_copy:
            return
        with asm.counting(self._table_length) as at:
            self._shared.add_entry(asm.address(self._table, "[2 x i64]", at))
        copy, ways = self._copy.get(), asm.binary("shl", index(1), self._shift)
        with asm.when(asm.compare("ne", copy, _NULL)):
            with asm.counting(self._span) as place:
                first = asm.address(copy, self._wide, asm.binary("shl", place, self._shift))
                total = asm.variable(asm.load(first, self._wide))
                with asm.counting(ways, start=1) as way:
                    part = asm.load(asm.address(first, self._wide, way), self._wide)
                    total.set(asm.binary(self._plus, total.get(), part))
                self._shared.add(place, total.get())
            asm.do(f"call void @free({copy})")

    def _allocate(self, shift: Reg) -> None:
        entries = self._asm.binary("shl", self._asm.binary("add", self._span, 1), shift)
        self._copy.set(self._asm.op("ptr", 0, f"call ptr @calloc({entries}, i64 8)"))

    def _ask_for_huge_pages(self) -> None:
        """Otherwise most additions to a large copy would miss the cache of addresses as well."""
        asm, copy = self._asm, self._asm.convert("ptrtoint", self._copy.get(), "i64")
        asm.declare("declare i32 @madvise(i64, i64, i32)")
        first = asm.binary("and", asm.binary("add", copy, _HUGE_PAGE - 1), -_HUGE_PAGE)
        end = asm.binary(
            "and", asm.binary("add", copy, asm.binary("mul", self._span, 8)), -_HUGE_PAGE
        )
        with asm.when(
            asm.binary("and", asm.compare("ne", copy, 0), asm.compare("ult", first, end))
        ):
            size = asm.binary("sub", end, first)
            asm.op("i32", 0, f"call i32 @madvise({first}, {size}, i32 {_MADV_HUGEPAGE})")

    def _place(self, at: Reg, mask: Reg) -> Reg:
        asm, width = self._asm, at.width
        shift, scrap = (asm.splat(each, width) for each in (self._shift, self._scrap))
        origin = self._origins if width else asm.lane(self._origins, index(0))
        return asm.select(mask, asm.binary("add", asm.binary("shl", at, shift), origin), scrap)

    def _add_each(self, places: Regs, amounts: Regs) -> None:
        asm, copy, width = self._asm, self._copy.get(), places[0].width or 1
        count = index(width * len(places))
        asm.store_all(self._places, places)
        is_shared = places[0].width > amounts[0].width
        if not is_shared:
            asm.store_all(self._amounts, amounts)

        def to_copy() -> None:
            with asm.counting(count, width) as first:
                for lane in range(width):
                    at = asm.binary("add", first, lane)
                    address = asm.address(copy, self._wide, asm.entry(self._places, "i64", at))
                    amount = amounts[0] if is_shared else asm.entry(self._amounts, self._wide, at)
                    asm.store(
                        address, asm.binary(self._plus, asm.load(address, self._wide), amount)
                    )

        def to_table() -> None:
            if is_shared:
                asm.store_all(self._amounts, (asm.splat(amounts[0], width),) * len(places))
            shared, span = self._shared, self._span
            args = (
                shared.first,
                span,
                self._table,
                self._places,
                self._amounts,
                count,
                self._misses.slot,
            )
            asm.call(
                f"add_to_table_{shared.element}",
                args,
                lambda *given: _add_to_table(shared.element, *given),
            )
            is_due = asm.compare(
                "sgt", asm.binary("mul", self._misses.get(), _ENTRIES_PER_MISS), span
            )
            with asm.when(asm.binary("and", is_due, asm.compare("sle", span, _LARGEST_COPY))):
                self._misses.set(index(0))  # in case there is no memory
                self._allocate(index(0))
                if self._is_linux:
                    self._ask_for_huge_pages()

        asm.fork(asm.compare("eq", copy, _NULL), to_table, to_copy, rare=True)

    def _across(self, sums: Reg) -> Reg:
        asm = self._asm
        while (half := sums.width // 2) > 0:
            low, high = (asm.shuffle(sums, sums, range(at, at + half)) for at in (0, half))
            sums = asm.binary(self._plus, low, high)
        return asm.lane(sums, index(0))


class _Shared:
    """The array that all threads add to, from its lowest element."""

    def __init__(self, asm: Assembler, first: Reg, element: str) -> None:
        self._asm, self.first, self.element = asm, first, element
        is_float = element in ("float", "double")
        self.wide, self.plus = ("double", "fadd") if is_float else ("i64", "add")

    def add(self, place: Reg, total: Reg) -> None:
        """A sum that nothing was added to is zero, and its place may not exist."""
        asm, is_float = self._asm, self.plus == "fadd"
        with asm.when(asm.compare("une" if is_float else "ne", total, 0)):
            address = asm.address(self.first, self.element, place)
            amount = asm.convert("fptrunc" if is_float else "trunc", total, self.element)
            asm.op(self.element, 0, f"atomicrmw {self.plus} {address}, {amount} monotonic")

    def add_entry(self, entry: Reg) -> None:
        """An entry of the table is a place and its sum."""
        self.add(self._asm.load(entry, "i64"), self._asm.entry(entry, self.wide, index(1)))


def _add_to_table(
    element: str,
    asm: Assembler,
    first: Reg,
    span: Reg,
    table: Reg,
    places: Reg,
    amounts: Reg,
    count: Reg,
    misses: Reg,
) -> None:
    shared = _Shared(asm, first, element)
    with (
        asm.counting(count) as at,
        asm.when(asm.compare("ne", place := asm.entry(places, "i64", at), span)),
    ):
        hashed = asm.binary("lshr", asm.binary("mul", place, 0x9E3779B97F4A7C15), 64 - _TABLE_BITS)
        entry = asm.address(table, "[2 x i64]", hashed)
        total = asm.address(entry, shared.wide, index(1))
        with asm.when(asm.compare("ne", asm.load(entry, "i64"), place)):
            shared.add_entry(entry)
            asm.store(entry, place)
            asm.store(total, constant(shared.wide, 0))
            asm.prefetch(asm.address(first, element, place))  # for when it is put out in turn
            asm.store(misses, asm.binary("add", asm.load(misses, "i64"), 1))
        amount = asm.entry(amounts, shared.wide, at)
        asm.store(total, asm.binary(shared.plus, asm.load(total, shared.wide), amount))
