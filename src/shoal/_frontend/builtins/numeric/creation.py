"""Makes arrays, converts between types, and says what shape and type a value has."""

import functools
import math
import operator
from fractions import Fraction
from typing import Any

import numpy as np

from shoal._frontend import arrays, constants, flow, iteration, kinds, lengths, scalars
from shoal._frontend.arrays import ARRAY_LIKES, ARRAYS
from shoal._frontend.large import making
from shoal._frontend.large.holders import computed_type
from shoal._frontend.library import support
from shoal._frontend.registry import FOREIGN, implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Builtin, Choice, Kind, List, Number, Table
from shoal._frontend.views import boxed
from shoal._ir.types import NUMPY_DTYPES, SUPPORTED_DTYPES, DType, bfloat16, resolve_name


def named_dtype(t: Tracer, dtype: Any) -> DType:
    given = constants.require_constant(t, dtype, "A dtype")
    found: DType = constants.evaluate(t, np.dtype, resolve_name(given))
    if found not in SUPPORTED_DTYPES:
        t.refuse(f"A kernel has no type {found}. Use a bool, integer, float or complex type.")
    return found


def kind_of(t: Tracer, a: Any) -> Kind:
    """The kind of a number, or of the elements of anything like an array."""
    if isinstance(a, NUMBERS):
        return kinds.kind_of(t, a)
    a = _asarray(t, a)
    return Kind(a.dtype)


def fixed(t: Tracer, value: Any, subject: str) -> Any:
    """A value as a constant. The kernel is then compiled for any length or shared integer in it."""
    if isinstance(value, tuple | List):
        return tuple(fixed(t, item, subject) for item in iteration.items_of(t, value))
    if isinstance(value, Number) and value.kind.category in "iu":
        length = lengths.constant_length(t, value, fixes_numbers=True)
        value = value if length is None else length
    return constants.require_constant(t, value, subject)


@implements(np.shape)
def shape_of(t: Tracer, a: Any) -> tuple[Any, ...]:
    return () if isinstance(a, NUMBERS) else tuple(_asarray(t, a).shape)


@implements(np.ndim)
def _ndim(t: Tracer, a: Any) -> int:
    return len(shape_of(t, a))


@implements(np.size)
def _size(t: Tracer, a: Any, axis: Any = None) -> Any:
    if axis is not None:
        return t.call(operator.getitem, shape_of(t, a), axis)
    return functools.reduce(functools.partial(scalars.binary, t, operator.mul), shape_of(t, a), 1)


@implements(np.result_type)
def _result_type(t: Tracer, first: Any, /, *others: Any) -> DType:
    found = [
        kind_of(t, x) if isinstance(x, (*NUMBERS, *ARRAY_LIKES)) else Kind(named_dtype(t, x))
        for x in (first, *others)
    ]
    return kinds.promote_all(t, found).dtype


implements(np.iscomplexobj)(lambda t, x: kind_of(t, x).category == "c")
implements(np.isrealobj)(lambda t, x: kind_of(t, x).category != "c")
implements(np.isscalar)(lambda t, element: isinstance(element, (*NUMBERS, str)))


@implements(np.array)
def _array(t: Tracer, object: Any, dtype: Any = None, *, copy: Any = True) -> Any:
    if copy is not True:
        return _asarray(t, object, dtype, copy=copy)
    object = _without_none(t, object)
    if dtype is None:
        return arrays.copy_of(t, object)
    converted = _converted(t, object, dtype := named_dtype(t, dtype))
    if isinstance(converted, tuple):
        converted = arrays.as_array(t, converted)
    if isinstance(converted, Table):
        return converted
    return arrays.new_array(t, arrays.elements_of(t, converted)[0], dtype)


def _without_none(t: Tracer, value: Any) -> Any:
    """Fail the samples for which an item is None, as a piecewise formula with no last case is."""
    if isinstance(value, Choice):
        return flow.each_case(t, functools.partial(arrays.as_array, t), value)
    items = t.read(value.slot) if isinstance(value, List) else value
    return tuple(_without_none(t, x) for x in items) if type(items) is tuple else value


def _converted(t: Tracer, value: Any, dtype: DType) -> Any:
    """Convert a sequence item by item, so that nothing passes through a narrower type first."""
    if isinstance(value, tuple | List):
        return tuple(_converted(t, item, dtype) for item in iteration.items_of(t, value))
    if isinstance(value, Fraction) and dtype.kind in "fc":
        value = float(value)
    if arrays.is_large(t, value) and value.dtype == dtype and dtype.itemsize != 2:
        return arrays.copy_of(t, value)
    return arrays.elementwise(t, lambda x: scalars.convert(t, x, dtype), value)


@implements(np.asarray, np.asanyarray, np.ascontiguousarray)
def _asarray(t: Tracer, a: Any, dtype: Any = None, *, copy: Any = None) -> Any:
    copy = constants.require_constant(t, copy, "copy=")
    if copy not in (True, False, None):
        t.refuse(f"copy= must be True, False or None, but this is {copy!r}.")
    if not copy and isinstance(a, ARRAYS) and (dtype is None or named_dtype(t, dtype) == a.dtype):
        return a
    if copy is False:
        t.refuse("This cannot become such an array without a copy. Leave out copy=False.")
    return _array(t, a, dtype)


implements(np.copy)(lambda t, a: _array(t, a))


@implements(np.astype)
def _astype(t: Tracer, x: Any, /, dtype: Any, *, copy: Any = True) -> Any:
    return _asarray(t, x, dtype, copy=constants.require_constant(t, copy, "copy=") or None)


def _construct(t: Tracer, cls: Any, x: Any) -> Any:
    return _array(t, constants.evaluate(t, cls, x).item() if isinstance(x, str) else x, cls)


def _register_conversion(cls: Any) -> None:
    implements(cls)(lambda t, x=0, /: _construct(t, cls, x))


for _cls in {np.longlong, np.ulonglong, *(dtype.type for dtype in NUMPY_DTYPES)}:
    _register_conversion(_cls)
FOREIGN["ml_dtypes", "bfloat16"] = Builtin(lambda t, x=0, /: _construct(t, bfloat16().type, x))


def new_shape(t: Tracer, shape: Any) -> tuple[Any, ...]:
    """The shape for a new array. Its extents are constants, or else the lengths of slices."""
    given = iteration.items_of(t, shape) if isinstance(shape, ARRAY_LIKES) else (shape,)
    extents = []
    for extent in given:
        is_sliced = isinstance(extent, Number) and lengths.is_bounded(t, extent)
        if not is_sliced or lengths.constant_length(t, extent) is not None:
            extent = _extent(t, extent)
        extents.append(extent)
    lengths.check_size(t, tuple(extents))
    return tuple(extents)


def _extent(t: Tracer, extent: Any) -> int:
    if isinstance(extent, Number) and extent.kind.category in "iu":
        if (found := lengths.constant_length(t, extent, fixes_numbers=True)) is None:
            t.refuse(
                "The shape of an array must be known at compile time, or come from the shapes of "
                "arguments and from integers that all samples share, by plain arithmetic (1 << n, "
                "not 2**n). Otherwise make the array as long as any sample needs, and slice it."
            )
        extent = found
    extent = constants.require_constant(t, extent, "The shape of an array")
    if not isinstance(extent, int | np.integer) or extent < 0:
        t.refuse(f"The shape of an array must be non-negative integers, but this has {extent}.")
    return int(extent)


def _filled(t: Tracer, shape: tuple[Any, ...], filling: Any) -> Table:
    dtype = kind_of(t, filling).dtype
    if not isinstance(filling, NUMBERS):
        arrays.require_fit(t, filling, shape)
        source = making.in_memory(t, filling)
        return making.deferred(t, shape, dtype, making.reader(t, source, shape), [source])
    if isinstance(known := kinds.known(filling), Number) or not lengths.is_constant(shape):
        return making.deferred(t, shape, dtype, lambda index: filling, is_free=True)
    return making.constant(t, np.broadcast_to(np.array(known, computed_type(dtype)), shape), dtype)


@implements(support.blank)
def _blank(t: Tracer, shape: Any, dtype: Any) -> Table:
    return making.stored(t, new_shape(t, shape), named_dtype(t, dtype))


@implements(np.full)
def _full(t: Tracer, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    shape, filling = new_shape(t, shape), _array(t, fill_value, dtype)
    if not lengths.fits_registers(t, shape):
        return _filled(t, shape, filling)
    elements = arrays.elements_of(t, filling)[0]
    if elements.ndim:
        elements = constants.evaluate(t, np.broadcast_to, elements, shape)
    else:
        elements = boxed([filling] * math.prod(shape), shape)
    return arrays.new_array(t, elements, kind_of(t, filling).dtype)


@implements(np.full_like)
def _full_like(t: Tracer, a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    dtype = kinds.default_dtype(kind_of(t, a)) if dtype is None else dtype
    return _full(t, shape_of(t, a) if shape is None else shape, fill_value, dtype)


def _register_filled(name: str, value: float) -> None:
    implements(getattr(np, name))(lambda t, shape, dtype=None: _full(t, shape, value, dtype))
    implements(getattr(np, f"{name}_like"))(
        lambda t, a, dtype=None, *, shape=None: _full_like(t, a, value, dtype, shape=shape)
    )


for _name, _value in (("zeros", 0.0), ("empty", 0.0), ("ones", 1.0)):
    _register_filled(_name, _value)


def made_of_constants(t: Tracer, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    subject = f"Each argument of {constants.name_of(function)}"
    args = fixed(t, args, subject)
    kwargs = {key: fixed(t, value, subject) for key, value in kwargs.items()}
    is_typed = any(isinstance(x, type | str | np.dtype) for x in (*args, *kwargs.values()))
    return constants.adopt(t, constants.evaluate(t, function, *args, **kwargs), not is_typed)


@implements(np.eye)
def _eye(t: Tracer, N: Any, M: Any = None, k: Any = 0, dtype: Any = None, **options: Any) -> Any:
    N, M, k = fixed(t, (N, N if M is None else M, k), "Each argument of eye()")
    if not all(isinstance(x, int | np.integer) for x in (N, M, k)) or min(N, M) < 0:
        return made_of_constants(t, np.eye, N, M, k)
    if lengths.fits_registers(t, shape := (int(N), int(M))):
        return made_of_constants(t, np.eye, N, M, k, dtype, **options)
    return making.eye(
        t, shape, int(k), made_of_constants(t, np.eye, 1, 1, 0, dtype, **options).dtype
    )


implements(np.identity)(lambda t, n, dtype=None: _eye(t, n, dtype=dtype))


@implements(support.inexact)
def _inexact(t: Tracer, x: Any) -> Any:
    def converted(item: Any) -> Any:
        return kinds.coerce(t, item, kinds.inexact_kind(t, kinds.kind_of(t, item)))

    if arrays.is_large(t, x) and kind_of(t, x).category in "fc":
        return arrays.copy_of(t, x)
    return arrays.elementwise(t, converted, x)


@implements(support.each)
def _each(t: Tracer, function: Any, *operands: Any) -> Any:
    return arrays.elementwise(t, functools.partial(t.call, function), *operands, is_pure=False)


@implements(support.require)
def _require(t: Tracer, holds: Any, message: str) -> None:
    # What is certain by now may be what only a kernel lacks.
    with t.handled_by(*t.handlers if kinds.known(holds) else ()):
        _require_as_python(t, holds, message)


@implements(support.require_as_python)
def _require_as_python(t: Tracer, holds: Any, message: str) -> None:
    if not kinds.known(holds):
        t.fail_or_refuse("ValueError", message)
    t.check(kinds.is_nonzero(t, holds), "ValueError", message)


@implements(support.limit)
def _limit(t: Tracer, holds: Any, exception: type[Exception], message: str) -> None:
    if not kinds.known(holds):
        with t.handled_by():
            t.fail_or_refuse(exception.__name__, message)
    t.limit(kinds.is_nonzero(t, holds), exception.__name__, message)


implements(support.is_large)(arrays.is_large)
implements(support.is_python_int)(
    lambda t, x: isinstance(x, NUMBERS) and kinds.kind_of(t, x) == kinds.WEAK_INT
)
implements(support.in_memory)(lambda t, a: isinstance(a, Table))
implements(support.constant)(lambda t, value, subject: fixed(t, value, subject))
