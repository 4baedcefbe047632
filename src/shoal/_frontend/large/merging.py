"""Where paths meet with different arrays under one name, and not all of those are in registers."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from shoal._errors import CompileError
from shoal._frontend import buffers, kinds, lengths
from shoal._frontend.large import copying, making
from shoal._frontend.large.holders import Either
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Array, Container, Kind, Number, Own, Slot, Table, Unusable
from shoal._frontend.views import gather
from shoal._ir.nodes import FALSE, TRUE, Value, const
from shoal._ir.types import I64, U64, DType

UNBOUNDED = (
    "it is an array from an earlier pass, and nothing bounds its length. Keep it in an array of "
    "fixed length, and its length in a variable"
)


@dataclass(frozen=True, eq=False)
class Outline:
    """The layout of a sample's arrays that meet under one name: their common shape and type.

    Along the `uneven` axes, `shape` has only the most that a length can be. If the first of the
    arrays is in registers, `origin` is that array's.
    """

    shape: tuple[int, ...]
    dtype: DType
    origin: Hashable = None
    uneven: tuple[int, ...] = ()


def outline_of(t: Tracer, value: Any) -> Outline | None:
    if isinstance(value, Array):
        return Outline(value.shape, value.dtype, value.slot.origin)
    if isinstance(value, Table) and all(isinstance(x, Own) for x in buffers.parts_of(value.buffer)):
        shape = lengths.shape_of(t, value)
        uneven = tuple(axis for axis, extent in enumerate(shape) if isinstance(extent, Number))
        with suppress(CompileError):
            return Outline(tuple(lengths.bound_of(t, x) for x in shape), value.dtype, None, uneven)
    return None


def widened(t: Tracer, outline: Outline, value: Any, may_grow: bool = True) -> Outline | None:
    other = outline_of(t, value)
    if other is None or len(other.shape) != len(outline.shape):
        return None
    shape = tuple(map(max, outline.shape, other.shape))
    if shape != outline.shape and not may_grow:
        return None
    uneven = {*outline.uneven, *other.uneven}
    if outline.shape != other.shape and not uneven and lengths.fits_registers(t, shape):
        return None  # lengths that are constants matter more to small arrays
    uneven |= {axis for axis, extent in enumerate(outline.shape) if extent != other.shape[axis]}
    dtype = kinds.promote(t, Kind(outline.dtype), Kind(other.dtype)).dtype
    wider = Outline(shape, dtype, outline.origin, tuple(sorted(uneven)))
    return outline if vars(wider) == vars(outline) else wider


def cut(t: Tracer, array: Table, extents: dict[int, Value]) -> Table:
    """The start of an array, given its lengths along some axes."""
    shape = list(array.shape)
    for axis, extent in extents.items():
        # A failed sample runs on, with any length at all.
        room = const(I64, array.shape[axis])
        fits = t.b.emit("le", t.b.cast(extent, U64), t.b.cast(room, U64))
        shape[axis] = kinds.number(t.b.emit("select", fits, extent, room), kinds.WEAK_INT)
        lengths.note_bound(t, shape[axis], array.shape[axis])
    return replace(array, shape=tuple(shape))


def is_from_this_pass(t: Tracer, value: Any) -> bool:
    """Whether it is an array whose memory the next pass of the innermost loop may use again."""
    own = value.buffer if isinstance(value, Table) else None
    return isinstance(own, Own) and own.slot.born > t.placing.loops[-1].opened


def fitted(t: Tracer, outline: Outline, value: Array | Table, read: Callable[[Slot], Any]) -> Table:
    """An array with the outline's form. If that takes a copy, the copy stands for a view."""
    shape = lengths.shape_of(t, value)
    if isinstance(value, Table) and value.dtype == outline.dtype:
        return replace(value, shape=shape)
    kind, sources = Kind(outline.dtype), slots_of(value)
    if isinstance(value, Array):
        is_usable = not isinstance(contents := read(value.slot), Unusable)
        numbers = [kinds.coerce(t, x, kind) for x in contents] if is_usable else []
        if is_usable:
            copy = making.held(t, gather(t, value, tuple(numbers)), kind.dtype)
        else:
            copy = making.stored(t, shape, kind.dtype)
            slots_of(copy)[0].value = contents
    else:
        copy = making.deferred(t, shape, kind.dtype, making.reader(t, value, shape), [value])
    for source in sources:
        slots_of(copy)[0].mirror(source)
    return copy


def slots_of(value: Any) -> tuple[Slot, ...]:
    """The slot that knows a value's aliases, if it has one."""
    if isinstance(value, Container):
        return (value.slot,)
    is_own = isinstance(value, Table) and isinstance(value.buffer, Own)
    return (value.buffer.identity(),) if is_own else ()


def spoiled(value: Any, read: Callable[[Slot], Any]) -> Unusable | None:
    """Why a large array cannot be used, if it has missed a change to an alias."""
    states = map(read, slots_of(value) if isinstance(value, Table) else ())
    return next((state for state in states if isinstance(state, Unusable)), None)


def chosen(
    t: Tracer, outline: Outline, paths: Sequence[Value], arrays: Sequence[Table | None]
) -> Table:
    """The array of the first path that holds: that very one, and not a copy."""
    cases: list[tuple[Value, Table]] = []

    def add(guard: Value, array: Table) -> None:
        # Each array is one case. Else a read would double in size with each `if` that swaps two.
        for at, (other, case) in enumerate(cases):
            if copying.is_same_view(case, array) and case.valid is array.valid:
                cases[at] = t.b.either(other, guard), case
                return
        cases.append((guard, array))

    earlier = FALSE
    for path, array in zip(paths, arrays, strict=True):
        if array is not None:
            taken = t.b.both(path, t.b.negation(earlier))
            for guard, case in copying.cases_of(t, array) or [(TRUE, array)]:
                add(t.b.both(taken, guard), case)
            earlier = t.b.either(earlier, path)
    if not cases:
        return making.stored(t, outline.shape, outline.dtype)
    either = Either(**making.common(t, outline.shape, outline.dtype), cases=cases)
    either.slot.cases = tuple(part.slot for part in either.parts() if isinstance(part, Own))
    return making.whole(either, outline.shape)


def carrier(t: Tracer, outline: Outline) -> Table:
    """The memory that takes an array from one pass of a loop to the next, if any use needs that."""
    origin = t.origin("carried", outline.shape)
    if origin in t.placing.stored:
        return making.stored(t, outline.shape, outline.dtype)
    return making.unneeded(t, outline.shape, outline.dtype, origin)


def carry(t: Tracer, carriers: Sequence[Table], arrays: Sequence[Table | None]) -> None:
    pairs = zip(carriers, arrays, strict=True)
    needed = ((c, a) for c, a in pairs if a and not isinstance(c.offset, tuple))
    copying.copy_together(t, [(replace(c, shape=a.shape), a) for c, a in needed])


def start_carrying(t: Tracer, carriers: Sequence[Table], arrays: Sequence[Table | None]) -> None:
    carry(t, carriers, arrays)
    for each, array in zip(carriers, arrays, strict=True):
        if array is None and not isinstance(each.offset, tuple):
            # A store before the loop shows that the memory is in use between its passes.
            zero = kinds.coerce(t, False, Kind(each.dtype))
            buffers.write(t, "store", each, (0,) * len(each.shape), zero)
