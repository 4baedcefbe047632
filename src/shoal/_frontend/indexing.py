"""Subscripts: reading and assigning items of sequences, arrays and tables."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend import (
    arrays,
    attributes,
    buffers,
    constants,
    flow,
    kinds,
    lengths,
    scalars,
)
from shoal._frontend.kinds import WEAK_INT
from shoal._frontend.large import making, picking
from shoal._frontend.library import slices
from shoal._frontend.tracer import NeedsUnrolling, Tracer
from shoal._frontend.values import (
    ARRAY_HINT,
    NUMBERS,
    TRACED,
    Array,
    Container,
    Dict,
    Indexed,
    Kind,
    List,
    Number,
    Table,
    describe,
)
from shoal._frontend.views import gather, whole_view
from shoal._ir.nodes import FALSE, TRUE, Value, const
from shoal._ir.types import I64, U64

_MASK_REMEDY = "Use np.where(mask, a, b), or a loop with an `if`."


def get_item(t: Tracer, base: Any, key: Any) -> Any:
    if isinstance(base, Array) and not _has_large_key(t, key):
        return _array_item(t, base, key)
    if isinstance(base, Array | Table):
        base = making.in_memory(t, base)
        if _is_advanced(key) and (_has_large_key(t, key) or arrays.is_large(t, base)):
            return picking.picked(t, base, _index_arrays(t, base, key))
        if _is_advanced(key):
            return _array_item(t, arrays.in_registers(t, base), key)
        view = table_view(t, base, key)
        return view if view.shape else buffers.element(t, view, ())
    if method := attributes.special_method(base, "__getitem__"):
        return t.call(method, key)
    if isinstance(base, Dict):
        return dict_item(t, base, key)
    if isinstance(base, tuple | List | range | str):
        return _sequence_item(t, base, key)
    if isinstance(base, Indexed) and base.is_range and not isinstance(key, slice):
        return base.item(position(t, key, base.length, "the range")[0])
    if isinstance(base, (*TRACED, *NUMBERS)):
        hint = ARRAY_HINT * isinstance(base, NUMBERS)
        t.refuse(f"This is {describe(base)}, which has no items.{hint}")
    t.refuse(
        f"A kernel cannot index {describe(base)}. Make it a tuple, a dict or a NumPy array, or "
        "pass it as a shoal.Table."
    )


def set_item(t: Tracer, base: Any, key: Any, value: Any) -> None:
    if is_run_time_mask(t, base, key):
        update_where(t, base, key, None, value)
    elif isinstance(base, Table) and _is_advanced(key):
        picking.place(t, base, _index_arrays(t, base, key), value)
    elif isinstance(base, Array) and _is_index_list(t, key):
        indices = t.call(tuple, key)
        shape = (len(indices), *base.shape[1:])
        rows = whole_view(t, arrays.stored_form(t, value, shape, base.dtype), shape, base.dtype)
        for at, index in enumerate(indices):
            set_item(t, base, index, get_item(t, rows, at))
    elif isinstance(base, Array):
        arrays.assign(t, _array_view(t, base, key), value)
    elif isinstance(base, Table):
        arrays.assign(t, table_view(t, base, key), value)
    elif isinstance(base, Dict):
        key = constants.require_key(t, key)
        t.mutate(base.slot, t.read(base.slot) | {key: value})
    elif isinstance(base, List):
        _set_list_item(t, base, key, value)
    elif method := attributes.special_method(base, "__setitem__"):
        t.call(method, key, value)
    else:
        t.refuse(
            f"This is {describe(base)}, whose items cannot be assigned. Use a list or an array."
        )


def is_run_time_mask(t: Tracer, base: Any, key: Any) -> bool:
    is_mask = all(isinstance(x, arrays.ARRAYS) for x in (base, key)) and key.dtype == np.bool_
    return is_mask and making.constant_data(t, key) is None


def update_where(t: Tracer, base: Any, mask: Array | Table, op: Any, value: Any) -> None:
    """`base[mask] = value`, or the same with an operator if `op` is one."""
    shape, own = lengths.shape_of(t, base), lengths.shape_of(t, mask)
    pairs = list(zip(shape, own, strict=False))
    if len(own) > len(shape) or any(lengths.is_constant(p) and p[0] != p[1] for p in pairs):
        shapes = lengths.shown(own), lengths.shown(shape)
        t.refuse("A mask of shape {} does not fit an array of shape {}.".format(*shapes))
    if not isinstance(value, NUMBERS):
        t.refuse(f"Through a mask, only one number can be assigned. {_MASK_REMEDY}")
    if not lengths.fits_registers(t, shape) or not lengths.is_constant(own):

        def updated(is_chosen: Any, old: Any) -> Any:
            def new() -> Any:
                found = arrays.ufunc(t, op, old, value) if op else value
                return arrays.storable(t, found, base.dtype)

            return flow.branch(t, kinds.is_nonzero(t, is_chosen), new, lambda: old)

        mask = get_item(t, mask, (..., *[None] * (len(shape) - len(own))))
        return arrays.assign(t, base, arrays.elementwise(t, updated, mask, base))

    def update(at: tuple[int, ...]) -> None:
        t.spend()
        set_item(t, base, at, arrays.ufunc(t, op, get_item(t, base, at), value) if op else value)

    for at, flag in np.ndenumerate(arrays.elements_of(t, mask)[0]):
        flow.when(t, kinds.is_nonzero(t, flag), functools.partial(update, at))
    return None


def position(t: Tracer, index: Any, length: Any, subject: str) -> tuple[Any, Value]:
    """An index counted from the start, and whether it is in range. Samples fail if it is not."""
    index = kinds.as_integer(t, index, "An index")
    if isinstance(index, int) and isinstance(length, int):
        if not -length <= index < length:
            message = f"index {index} is out of range for {subject}, of length {length}"
            t.fail_or_refuse("IndexError", message)
        return index % length, TRUE
    b = t.b
    at, end = kinds.coerce(t, index, WEAK_INT).value, kinds.coerce(t, length, WEAK_INT).value
    if not t.in_builtin or isinstance(index, int):
        at = b.emit("select", b.emit("lt", at, const(I64, 0)), b.emit("add", at, end), at)
    ok = b.emit("lt", b.cast(at, U64), b.cast(end, U64))
    if not t.in_builtin:
        t.check(ok, "IndexError", f"an index is out of range for {subject}")
    return kinds.number(at, WEAK_INT), ok


def prefer_unrolled(t: Tracer, index: Number, size: int = 0) -> None:
    """Unroll the loop whose counter `index` comes from, if it is short or no longer than `size`."""
    for trial in reversed(t.trials):
        is_small = trial.length <= max(size, 64) and trial.can_unroll
        if is_small and not trial.holds_steps and _depends_on(index.value, trial.counter):
            raise NeedsUnrolling(trial)


def _conditions(t: Tracer, index: Number, length: int, size: int) -> list[Value]:
    """For each place of an axis, whether the index points at it."""
    prefer_unrolled(t, index, size)
    if length == 0:
        t.fail_or_refuse("IndexError", "an empty sequence has no items")
    t.spend()
    return [t.b.emit("eq", index.value, const(I64, at)) for at in range(length)]


def _conditions_in(t: Tracer, array: Array, index: Number, length: int) -> list[Value]:
    """The same for an array, which is better stored if it is long."""
    size = len(t.read(array.slot))
    conditions = _conditions(t, index, length, size)
    if size > t.placing.limits.indexed and array.slot.origin is not None:
        t.placing.ask_to_store(array.slot.origin)
    return conditions


def _depends_on(value: Value, source: Value) -> bool:
    pending, seen = [value], set[Value]()
    while pending and len(seen) < 64:
        value = pending.pop()
        if value is source:
            return True
        if value not in seen and value.type.kind != "f":
            seen.add(value)
            pending += value.args
    return False


def _lookup(t: Tracer, items: Any, index: Number) -> Number | None:
    """An item of a constant table of numbers, if the items are such."""
    if not items or not all(
        isinstance(x, NUMBERS) and type(kinds.known(x)) is not Number for x in items
    ):
        return None
    kind: Kind = kinds.common_kind(t, *items)
    if kind.category == "b":
        return None
    columns = zip(*(kinds.coerce(t, item, kind).parts for item in items), strict=True)
    parts = (t.b.emit("lookup", index.value, type=c[0].type, attr=c) for c in columns)
    return Number(tuple(parts), kind)


def _constant_slice(t: Tracer, key: slice) -> slice:
    bounds = (key.start, key.stop, key.step)
    known = [x if x is None else kinds.as_integer(t, x, "The bound of a slice") for x in bounds]
    if any(isinstance(x, Number) for x in known):
        t.refuse(
            "The bounds of this slice must be known at compile time, since they set its length. "
            "Loop over the indices, or slice a NumPy array."
        )
    if known[2] == 0:
        t.refuse("The step of a slice cannot be zero.")
    return slice(*known)


def _sequence_item(t: Tracer, base: Any, key: Any) -> Any:
    items = t.read(base.slot) if isinstance(base, List) else base
    if isinstance(key, slice):
        items = items[_constant_slice(t, key)]
        if not isinstance(base, List):
            return items
        part = List(t.slot(items), base.mixed)
        if base.mixed:  # for some samples it is a view
            part.slot.mirror(base.slot)
        return part
    index, _ = position(t, key, len(items), "the sequence")
    if isinstance(index, int):
        return items[index]
    if isinstance(items, range):
        offset = scalars.binary(t, operator.mul, index, items.step)
        return scalars.binary(t, operator.add, offset, items.start)
    return _lookup(t, items, index) or t.usable(
        flow.choose(t, _conditions(t, index, len(items), len(items)), items),
        "An item at a run-time index",
    )


def with_item(t: Tracer, base: Any, key: Any, change: Callable[[Any], None]) -> None:
    """Change `base[key]` in place. Of a sequence of containers, each is changed on its own path."""
    items = t.read(base.slot) if isinstance(base, List) else base
    is_choice = isinstance(items, tuple) and isinstance(kinds.known(key), Number)
    if not (is_choice and items and all(isinstance(item, Container) for item in items)):
        return change(flow.each_case(t, functools.partial(get_item, t), base, key))
    index, _ = position(t, key, len(items), "the sequence")
    for item, chosen in zip(items, _conditions(t, index, len(items), len(items)), strict=True):
        flow.when(t, chosen, functools.partial(change, item))
    return None


def _set_list_item(t: Tracer, base: List, key: Any, value: Any) -> None:
    items = list(t.read(base.slot))
    if isinstance(key, slice):
        new, span = t.call(tuple, value), _constant_slice(t, key)
        if len(items[span]) != len(new) and (base.mixed or span.step not in (None, 1)):
            t.refuse(f"{len(new)} items cannot be assigned to a slice of {len(items[span])}.")
        items[span] = new
    elif isinstance(index := position(t, key, len(items), "the list")[0], int):
        items[index] = value
    else:
        for at, chosen in enumerate(_conditions(t, index, len(items), len(items))):
            items[at] = t.usable(flow.choose(t, [chosen, TRUE], [value, items[at]]), "An item")
    t.mutate(base.slot, tuple(items))


def dict_item(t: Tracer, mapping: Dict, key: Any, default: Any = constants.MISSING) -> Any:
    contents, has_default = t.read(mapping.slot), default is not constants.MISSING
    if isinstance(kinds.known(key), Number):
        options = {k: v for k, v in contents.items() if isinstance(k, NUMBERS)}
        matches = [scalars.compare(t, operator.eq, key, each) for each in options]
        items = list(options.values())
        if has_default:
            matches, items = [*matches, TRUE], [*items, default]
        found = functools.reduce(functools.partial(t.b.emit, "or"), matches, FALSE)
        if found is FALSE:
            t.fail_or_refuse("KeyError", "the dict has no numbers as keys")
        t.check(found, "KeyError", "a key is not in the dict")
        return t.usable(flow.choose(t, matches, items), "An item at a run-time key")
    key = constants.require_key(t, key)
    if key not in contents and not has_default:
        t.fail_or_refuse("KeyError", f"the dict has no key {key!r}, only {list(contents)}")
    return contents.get(key, default)


def _is_advanced(key: Any) -> bool:
    keys = key if isinstance(key, tuple) else (key,)
    return any(isinstance(each, arrays.ARRAY_LIKES) for each in keys)


def _has_large_key(t: Tracer, key: Any) -> bool:
    return any(arrays.is_large(t, each) for each in (key if isinstance(key, tuple) else (key,)))


def _index_arrays(t: Tracer, table: Table, key: Any) -> list[Any]:
    """For each axis, the indices that an advanced key picks. They broadcast together."""
    keys = list(key) if isinstance(key, tuple) else [key]
    try:
        bounds = [_constant_slice(t, x) if isinstance(x, slice) else x for x in keys]
        known = tuple(constants.export_value(t, tuple(bounds)))
    except constants.NotConstantError:
        known = None
    if known is not None:
        return picking.constant_indices(t, table, known)
    while keys[-1] is Ellipsis or (isinstance(keys[-1], slice) and keys[-1] == slice(None)):
        keys.pop()
    are_arrays = all(isinstance(each, (*arrays.ARRAY_LIKES, *NUMBERS)) for each in keys)
    given = [arrays.as_array(t, each) for each in keys] if are_arrays else []
    if not given or any(getattr(each, "dtype", None) == np.bool_ for each in given):
        t.refuse(f"A mask or a list of indices must be known at compile time here. {_MASK_REMEDY}")
    _axis_keys(t, tuple(given), len(table.shape))
    return given


def _is_index_list(t: Tracer, key: Any) -> bool:
    if not isinstance(key, Array | Table | List):
        return False
    elements, dtype = arrays.elements_of(t, key)
    return elements.ndim == 1 and dtype != np.bool_


def _axis_keys(t: Tracer, key: Any, rank: int) -> list[Any]:
    keys = list(key) if isinstance(key, tuple) else [key]
    used = sum(each is not None and each is not Ellipsis for each in keys)
    if used > rank:
        t.refuse(f"There are {used} indices here for an array with {rank} axes.")
    at = next((at for at, each in enumerate(keys) if each is Ellipsis), len(keys))
    keys[at : at + 1] = [slice(None)] * (rank - used)
    return keys


def _array_item(t: Tracer, array: Array, key: Any) -> Any:
    if len(array.shape) == len(array.choices) == 1 and isinstance(key, Number | int):
        contents, positions = t.read(array.slot), array.choices[0][1]
        key = position(t, key, len(positions), "the array")[0]
        if isinstance(key, int):
            return contents[positions[key]]
        if array.formula is not None and array.formula.contents is contents:
            return array.formula.element(key)
        if found := _lookup(t, [contents[at] for at in positions], key):
            return found
        chosen = _conditions_in(t, array, key, len(positions))
        return flow.choose(t, chosen, [contents[at] for at in positions])
    if _is_index_list(t, key):
        items = [_array_item(t, array, index) for index in t.call(tuple, key)]
        return arrays.new_array(t, arrays.elements_of(t, tuple(items))[0], array.dtype)
    view = _array_view(t, array, key)
    keys = key if isinstance(key, tuple) else (key,)
    if view.shape and not any(isinstance(each, arrays.ARRAY_LIKES) for each in keys):
        return view
    return arrays.new_array(t, gather(t, view, t.read(array.slot)), array.dtype)


def _array_view(t: Tracer, array: Array, key: Any) -> Array:
    options: list[tuple[Value, tuple[Any, ...]]] = [(TRUE, ())]
    extents = iter(array.shape)
    for each in _axis_keys(t, key, len(array.shape)):
        extent = 0 if each is None else next(extents)
        if isinstance(each, slice):
            _require_constant_bounds(t, array, each)
            each = _constant_slice(t, each)
        elif isinstance(each, arrays.ARRAY_LIKES):
            each = _constant_indices(t, each)
        elif each is not None:
            each = position(t, each, extent, "the array")[0]
        picks = [(TRUE, each)]
        if isinstance(each, Number):
            chosen = _conditions_in(t, array, each, extent)
            picks = list(zip(chosen, range(extent), strict=True))
        options = [(t.b.emit("and", a, b), (*keys, k)) for a, keys in options for b, k in picks]
    try:
        choices = tuple(
            (t.b.emit("and", outer, inner), positions[(*keys, ...)])
            for outer, positions in array.choices
            for inner, keys in options
        )
    except IndexError as error:
        t.refuse(f"This index does not fit an array of shape {array.shape}: {error}.")
    return Array(array.slot, array.dtype, choices)


def _require_constant_bounds(t: Tracer, array: Array, key: slice) -> None:
    """Only an array in memory can do without."""
    for bound in map(kinds.known, (key.start, key.stop)):
        if isinstance(bound, Number):
            prefer_unrolled(t, bound, len(t.read(array.slot)))
            arrays.move_to_memory(t, array)


def _constant_indices(t: Tracer, indices: Any) -> Any:
    try:
        return np.asarray(constants.export_value(t, indices))
    except constants.NotConstantError:
        t.refuse(f"A mask or a list of indices must be known at compile time here. {_MASK_REMEDY}")


def table_view(t: Tracer, table: Table, key: Any) -> Table:
    offset, valid, shape, strides = table.offset, table.valid, [], []
    subject = buffers.name_of(table)
    keys = _axis_keys(t, key, len(table.shape))
    if _is_advanced(key):
        t.refuse(f"Only integers and slices can index {subject} here.")
    axes = zip(table.shape, table.strides, strict=True)
    for each in keys:
        if each is None:
            shape.append(1)
            strides.append(buffers.scaled(t, table.offset, 0))
            continue
        extent, stride = next(axes)
        if isinstance(each, slice):
            at, length, step, ok = _table_slice(t, each, extent, subject)
            shape.append(length)
            strides.append(buffers.scaled(t, stride, step))
        else:
            at, ok = position(t, each, extent, subject)
        offset = buffers.moved(t, offset, at, stride)
        valid = t.b.emit("and", valid, ok)
    if shape and not lengths.is_constant((*np.ravel(np.array(offset, object)), *shape)):
        # Bounds may be taken for granted under a guard, and a failed sample can get past that.
        valid = t.b.both(t.b.guard, valid)
    return Table(table.buffer, offset, tuple(shape), tuple(strides), valid)


def _table_slice(t: Tracer, key: slice, extent: Any, subject: str) -> tuple[Any, Any, int, Value]:
    step = _constant_slice(t, slice(None, None, key.step)).step or 1
    start, stop = (
        x if x is None else kinds.as_integer(t, x, "A bound") for x in (key.start, key.stop)
    )
    if isinstance(start, Number) and stop is not None and step == 1:
        terms, length = lengths.linear_difference(t, stop, start)
        if not terms and length > 0:
            # A window of fixed length can be used as a whole, so it may not be cut short.
            fits = kinds.is_nonzero(t, t.call(slices.window_fits, start, length, extent))
            t.check(fits, "IndexError", f"a slice of fixed length reaches outside {subject}")
            return position(t, start, extent, subject)[0], length, 1, fits
    first, length = t.call(slices.resolve, start, stop, step, extent)
    lengths.note_bound(t, length, extent)
    return first, length, step, TRUE
