"""The attributes and methods of numbers and arrays."""

from typing import Any

import numpy as np

from shoal._frontend import arrays, kinds
from shoal._frontend.builtins.numeric.creation import kind_of, named_dtype, shape_of
from shoal._frontend.large.merging import slots_of
from shoal._frontend.library import elementwise, integers, reals
from shoal._frontend.registry import ATTRIBUTES, METHODS, implements, member
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Array, Builtin, Elements, Kind, List, Number, Table
from shoal._ir.types import register_type

_ALL = (Number, Array, Table)

# The members that are NumPy's function of the same name.
_ATTRIBUTES = "shape ndim size real imag"
_METHODS = """all any argmax argmin argsort astype clip conj conjugate copy cumprod cumsum diagonal
    dot max mean min prod ravel repeat round searchsorted squeeze std sum swapaxes trace var"""
_METHODS += " argpartition choose nonzero put take"

for _owner in _ALL:
    ATTRIBUTES.update({(_owner, name): getattr(np, name) for name in _ATTRIBUTES.split()})
    METHODS.update({(_owner, name): getattr(np, name) for name in _METHODS.split()})
    ATTRIBUTES[_owner, "T"] = np.transpose
    ATTRIBUTES[_owner, "mT"] = np.matrix_transpose
    ATTRIBUTES[_owner, "flat"] = np.flatiter
    ATTRIBUTES[_owner, "dtype"] = Builtin(lambda t, a: kind_of(t, a).dtype)
    ATTRIBUTES[_owner, "itemsize"] = Builtin(lambda t, a: kind_of(t, a).dtype.itemsize)


@implements(np.real)
def _real(t: Tracer, val: Any) -> Any:
    return _part(t, val, 0) if kind_of(t, val).category == "c" else _same(t, val)


@implements(np.imag)
def _imag(t: Tracer, val: Any) -> Any:
    return _part(t, val, 1)


def _same(t: Tracer, a: Any) -> Any:
    return a if isinstance(a, NUMBERS) else t.call(np.asarray, a)


def _part(t: Tracer, a: Any, at: int) -> Any:
    def part(z: Any) -> Any:
        if not isinstance(z, Number):
            return z.imag if at else z.real
        if z.kind.category != "c":
            return kinds.coerce(t, 0, z.kind)
        return Number((z.parts[at],), kinds.real_kind(z.kind))

    result = arrays.elementwise(t, part, a)
    for slot in slots_of(result):
        # In NumPy it is a view, and a write to this copy would be lost.
        slot.read_only = "The real or imaginary part of an array"
        for source in slots_of(a) if isinstance(a, arrays.ARRAYS) else ():
            slot.is_view = True
            slot.mirror(source)
    return result


def _as_one(options: tuple[Any, ...]) -> Any:
    """A shape or an order of axes may be given as one sequence or as several integers."""
    return options[0] if len(options) == 1 else options


@member(METHODS, "reshape", *_ALL)
def _reshape(t: Tracer, a: Any, *shape: Any, order: Any = "C") -> Any:
    return t.call(np.reshape, a, _as_one(shape), order=order)


@member(METHODS, "transpose", *_ALL)
def _transpose(t: Tracer, a: Any, *axes: Any) -> Any:
    return t.call(np.transpose, a, _as_one(axes) if axes else None)


@member(METHODS, "flatten", *_ALL)
def _flatten(t: Tracer, a: Any, order: Any = "C") -> Any:
    return t.call(np.copy, t.call(np.ravel, a, order))


@member(METHODS, "fill", *arrays.ARRAYS)
def _fill(t: Tracer, a: Any, value: Any) -> None:
    t.call(elementwise.fill, a, value)


@member(METHODS, "sort", *arrays.ARRAYS)
def _sort(t: Tracer, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    arrays.assign(t, a, t.call(np.sort, a, axis))


@member(METHODS, "tolist", *_ALL)
def _tolist(t: Tracer, a: Any) -> Any:
    def nested(elements: Elements) -> Any:
        if not elements.ndim:
            return _as_python(t, elements[()])
        return List(t.slot(tuple(nested(elements[at, ...]) for at in range(len(elements)))))

    return nested(arrays.elements_of(t, a)[0])


@member(METHODS, "item", *_ALL)
def _item(t: Tracer, a: Any) -> Any:
    elements = arrays.elements_of(t, a)[0]
    if elements.size != 1:
        t.refuse(f"item() needs one element, but this has shape {shape_of(t, a)}. Index it.")
    return _as_python(t, elements.flat[0])


def _as_python(t: Tracer, x: Any) -> Any:
    """A number as one of Python's, which yields to others' types, unless digits would be lost."""
    kind = kinds.kind_of(t, x)
    plain = kinds.kind_of(t, {"b": False, "f": 0.0, "c": 0j}.get(kind.category, 0))
    return kinds.coerce(t, x, plain) if np.can_cast(kind.dtype, plain.dtype) else x


@member(METHODS, "view", Number)
def _view(t: Tracer, x: Any, dtype: Any) -> Number:
    source, target = kinds.kind_of(t, x), Kind(named_dtype(t, dtype))
    types = [register_type(kind.dtype) for kind in (source, target)]
    is_plain = [type.dtype for type in types] == [source.dtype, target.dtype]
    if not is_plain or types[0].bits != types[1].bits or "b" in (source.category, target.category):
        t.refuse(
            f"A kernel cannot view {source.dtype} as {target.dtype}. Both must be integers, "
            "float32 or float64, and of one size."
        )
    op = "cast" if all(type.is_integer for type in types) else "bitcast"
    return Number((t.b.emit(op, kinds.coerce(t, x, source).value, type=types[1]),), target)


def _register_integer_method(name: str) -> None:
    @member(METHODS, name, Number)
    def run(t: Tracer, n: Any) -> Any:
        if isinstance(n, int):
            return getattr(n, name)()
        kinds.as_integer(t, n, f"The receiver of {name}()")
        return t.call(getattr(integers, name), n)


_register_integer_method("bit_count")
_register_integer_method("bit_length")
METHODS[Number, "is_integer"] = reals.is_integer
