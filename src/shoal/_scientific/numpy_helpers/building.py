"""Builds arrays of ranges, indices and functions."""

from typing import Any

import numpy as np

from shoal._frontend import compile_time, constants, iteration
from shoal._frontend.builtins.numeric.creation import fixed
from shoal._frontend.library.support import constant, inexact, require
from shoal._frontend.registry import FUNCTIONS, implements
from shoal._frontend.tracer import Tracer
from shoal._scientific.numpy_helpers.tools import fixed_shape, means, rearranged
from shoal._scientific.solving import require_known

# Their arguments are sizes, for which a kernel is compiled.
_OF_SIZES = """indices tri ndindex broadcast_shapes diag_indices tril_indices triu_indices
    bartlett blackman hamming hanning"""


def _register_of_sizes(function: Any) -> None:
    @implements(function)
    def run(t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
        if not constants.is_constant(t, *args, *kwargs.values()):
            subject = f"Each argument of {constants.name_of(function)}"
            args = fixed(t, args, subject)
            kwargs = {key: fixed(t, value, subject) for key, value in kwargs.items()}
        return compile_time.call(t, function, *args, **kwargs)


for _name in _OF_SIZES.split():
    _register_of_sizes(getattr(np, _name))


def _register_of_shape(function: Any) -> None:
    means(function)(lambda arr, *args, **kwargs: function(np.zeros(arr.shape), *args, **kwargs))


for _function in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from):
    _register_of_shape(_function)


def _points(t: Tracer, key: Any) -> Any:
    """The points that a slice stands for. An imaginary step is their number."""
    if not isinstance(key, slice) or key.stop is None:
        t.refuse("A range is needed here, as start:stop, start:stop:step or start:stop:5j.")
    start, step = 0 if key.start is None else key.start, 1 if key.step is None else key.step
    if t.call(np.iscomplexobj, step):
        count = int(abs(constants.require_constant(t, step, "An imaginary step")))
        return t.call(np.linspace, start, key.stop, count)
    return t.call(np.asarray, t.call(np.arange, start, key.stop, step))


@implements(type(np.r_).__getitem__)
def _joined(t: Tracer, joiner: Any, key: Any, /) -> Any:
    keys = iteration.items_of(t, key) if type(key) is tuple else (key,)
    if (joiner is not np.r_ and joiner is not np.c_) or any(isinstance(x, str) for x in keys):
        t.refuse("In a kernel, only np.r_ and np.c_ join by index, and with no string. Use stack.")
    pieces = tuple(_points(t, x) if isinstance(x, slice) else x for x in keys)
    return t.call(_in_a_row if joiner is np.r_ else _in_columns, pieces)


def _in_a_row(pieces: Any) -> Any:
    is_flat = max([np.ndim(x) for x in pieces]) < 2
    return np.hstack(pieces) if is_flat else np.concatenate(pieces)


def _in_columns(pieces: Any) -> Any:
    is_flat = max([np.ndim(x) for x in pieces]) < 3
    return np.column_stack(pieces) if is_flat else np.concatenate(pieces, -1)


@implements(type(np.mgrid).__getitem__)
def _grid(t: Tracer, maker: Any, key: Any, /) -> Any:
    if isinstance(key, slice):
        return _points(t, key)
    axes = tuple(_points(t, each) for each in iteration.items_of(t, key))
    return t.call(_mesh, axes, maker.sparse)


def _mesh(axes: Any, sparse: bool) -> Any:
    dtype = np.result_type(*axes)
    grids = np.meshgrid(*[x.astype(dtype) for x in axes], indexing="ij", sparse=sparse)
    return grids if sparse else np.stack(grids)


@implements(type(np.s_).__getitem__)
def _index(t: Tracer, maker: Any, key: Any, /) -> Any:
    return (key,) if maker.maketuple and not isinstance(key, tuple) else key


@means(np.ix_)
def ix_(*args: Any) -> Any:
    vectors = [np.asarray(x) for x in args]
    require(all([x.ndim == 1 for x in vectors]), "each argument of ix_ must be a vector")
    vectors = [np.flatnonzero(x) if x.dtype == np.bool_ else x for x in vectors]
    before = [(None,) * at for at in tuple(range(len(args)))]
    return tuple([x[(*before[at], ..., *before[-1 - at])] for at, x in enumerate(vectors)])


def fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    items, count = list(iter), constant(count, "count=")
    require(count <= len(items), "the iterator of fromiter is too short")
    return np.array(items if count < 0 else items[:count], dtype)


def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*np.indices(shape, dtype), **kwargs)


FUNCTIONS.update({np.fromiter: fromiter, np.fromfunction: fromfunction})


@means(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    x = np.asarray(x)
    require(x.ndim == 1, "vander takes a vector")
    x = x.astype(np.int64) if x.dtype.kind in "biu" else x
    count = fixed_shape(x)[0] if N is None else constant(N, "N=")
    powers = [np.ones_like(x)]
    for _ in tuple(range(count - 1)):
        powers.append(powers[-1] * x)
    return np.stack(powers if increasing else powers[::-1], 1)[:, :count]


@means(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Any:
    return np.diag(np.ravel(v), k)


@means(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    return rearranged(np.resize, a, new_shape)


@means(np.geomspace)
def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    require_known(np.isrealobj(start) and np.isrealobj(stop), "geomspace takes real ends here.")
    if np.any(np.equal(start, 0)) or np.any(np.equal(stop, 0)):
        raise ValueError("a geometric sequence cannot include zero")
    sign, num = np.sign(inexact(start)), constant(num, "The number of points")
    points = sign * np.logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    if num > 0:
        points[0] = start
    if num > 1 and endpoint:
        points[-1] = stop
    return points


@means(np.asarray_chkfinite)
def asarray_chkfinite(a: Any, dtype: Any = None) -> Any:
    a = np.asarray(a, dtype)
    if not np.all(np.isfinite(a)):
        raise ValueError("the array must not contain infs or NaNs")
    return a
