"""Results whose length depends on the data. Each is a slice of an array that has room for all."""

from typing import Any

import numpy as np

from shoal._frontend.library.support import blank, require
from shoal._scientific.numpy_helpers.tools import fixed_shape, means
from shoal._scientific.solving import require_known


@means(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    flags = np.ravel(a)
    places, count = blank(len(flags), np.int64), 0
    for at, flag in enumerate(flags):
        places[count] = at  # which the next one overwrites, unless this one counts
        count += int(flag != 0)
    return places[:count]


@means(np.nonzero)
def nonzero(a: Any) -> Any:
    require(np.ndim(a) > 0, "nonzero needs an array with at least one axis")
    places = flatnonzero(a)
    return (places,) if np.ndim(a) == 1 else np.unravel_index(places, fixed_shape(a))


@means(np.argwhere)
def argwhere(a: Any) -> Any:
    return np.stack(nonzero(a), 1)


@means(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    require(np.ndim(condition) == 1, "the condition of compress must be a vector")
    return np.take(a, np.flatnonzero(condition), axis)


@means(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return np.take(arr, np.flatnonzero(condition))


@means(np.unique)
def unique(ar: Any) -> Any:
    ordered = np.sort(ar, axis=None)
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])
    return ordered[is_first]


@means(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    shape, x = np.shape(x), np.atleast_1d(x)
    conditions = [condlist] if np.ndim(condlist) == len(shape) else list(condlist)
    require_known(
        all([np.ndim(each) == len(shape) for each in conditions]),
        "Each condition of piecewise() must have the shape of x.",
    )
    conditions = [np.atleast_1d(each) != 0 for each in conditions]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(conditions, 0))
    require(len(funclist) == len(conditions), "piecewise needs a function for each condition")
    y = np.zeros_like(x)
    for holds, piece in zip(conditions, funclist, strict=True):
        if not callable(piece):
            y[holds] = np.asarray(piece, y.dtype)
        elif np.any(holds):
            # As in NumPy, a function sees just its own elements.
            key = holds if shape else slice(None)
            y[key] = np.asarray(piece(np.copy(x[key]), *args, **kw), y.dtype)
    return y if shape else y[0]
