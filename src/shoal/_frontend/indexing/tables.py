"""Views of arrays in memory, by integers and slices."""

from typing import Any

import numpy as np

from shoal._frontend import buffers, kinds, lengths
from shoal._frontend.indexing.keys import axis_keys, is_advanced, position
from shoal._frontend.library import slices
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Number, Table
from shoal._ir.nodes import FALSE, TRUE, Value


def table_view(t: Tracer, table: Table, key: Any) -> Table:
    offset, valid, shape, strides = table.offset, table.valid, [], []
    subject = buffers.name_of(table)
    keys = axis_keys(t, key, len(table.shape))
    if is_advanced(key):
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


def _table_slice(t: Tracer, key: slice, extent: Any, subject: str) -> tuple[Any, Any, Any, Value]:
    start, stop, step = (
        x if x is None else kinds.as_integer(t, x, "A bound")
        for x in (key.start, key.stop, key.step)
    )
    step = 1 if step is None else step
    if (moves := kinds.is_nonzero(t, step)) is FALSE:
        t.refuse("The step of a slice cannot be zero.")
    t.check(moves, "ValueError", "the step of a slice is zero")
    if lengths.is_constant((start, stop, step, extent)):
        places = range(extent)[start:stop:step]
        return places.start, len(places), step, TRUE
    if isinstance(start, Number) and stop is not None and step == 1:
        terms, length = lengths.linear_difference(t, stop, start)
        if not terms and length > 0:
            # A window of fixed length can be used as a whole, so it may not be cut short.
            fits = kinds.is_nonzero(t, t.call(slices.window_fits, start, length, extent))
            t.limit(fits, "IndexError", f"a slice of fixed length reaches outside {subject}")
            return position(t, start, extent, subject)[0], length, 1, fits
    first, length = t.call(slices.resolve, start, stop, step, extent)
    lengths.note_bound(t, length, extent)
    return first, length, step, moves
