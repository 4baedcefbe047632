"""The inherited behaviour of numbers and containers whose classes override some of it."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shoal._frontend import compile_time, constants, flow, stand_ins
from shoal._frontend.constants import name_of
from shoal._frontend.objects import classes, members
from shoal._frontend.objects.members import base_of, is_derived
from shoal._frontend.registry import ATTRIBUTES
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    NUMBERS,
    Builtin,
    Choice,
    Dict,
    List,
    Method,
    Record,
    Table,
)

# With one of these, a class decides what NumPy's functions do with it.
_TAKES_OVER_NUMPY = {"__array__", "__array_ufunc__", "__array_function__", "__array_wrap__"}
_CONVERSIONS = {"__float__", "__index__", "__complex__"}
_OF_SPECIAL_NAMES: dict[str, Any] = {
    "len": len,
    "iter": iter,
    "reversed": reversed,
    "bool": bool,
    "int": int,
    "float": float,
    "complex": complex,
    "round": round,
    "divmod": divmod,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
}
# Marks a matrix that NumPy has made of a vector. As a kernel's result, it is that vector.
_IS_VECTOR = "a vector"


def holds_derived(t: Tracer, value: Any) -> bool:
    if isinstance(value, List) and isinstance(value.slot.value, tuple):
        value = value.slot.value
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, tuple | Choice):
        items = value.options if isinstance(value, Choice) else tuple.__iter__(value)
        return any(holds_derived(t, item) for item in items)
    return is_derived(value)


def as_plain(t: Tracer, value: Any, user: str = "") -> Any:
    """A value as a function of numbers and arrays sees it. `user` names that function."""
    if not t.has_subclasses or not holds_derived(t, value):
        return value
    if isinstance(value, Choice):
        return flow.each_case(t, partial(as_plain, t, user=user), value)
    if isinstance(value, tuple):
        return constants.with_items(value, partial(as_plain, t, user=user))
    if isinstance(value, slice):
        return slice(*as_plain(t, (value.start, value.stop, value.step)))
    if isinstance(value, List):
        return List(t.slot(as_plain(t, t.read(value.slot), user)), value.mixed)
    cls, base = members.class_of(value) or object, base_of(t, value)
    consulted = _TAKES_OVER_NUMPY | ({user} if not isinstance(base, NUMBERS) else _CONVERSIONS)
    if cls is not np.matrix and (found := sorted(classes.overrides(cls) & consulted)):
        t.refuse(
            f"A kernel cannot follow the {found[0]} of {cls.__name__} with run-time values. "
            "Convert it outside the kernel, with np.asarray() or float()."
        )
    if isinstance(base, List) and members.special(t, value, "__iter__"):
        base = t.call(list, value)
    return as_plain(t, base, user)


def as_result(t: Tracer, value: Any) -> Any:
    """What a kernel returns for a number or an array of a subclass."""
    if isinstance(value, Record) and t.read(value.slot).get(_IS_VECTOR):
        return t.call(np.ravel, base_of(t, value))
    return as_plain(t, value) if isinstance(value, Choice | List) else base_of(t, value)


def apply(t: Tracer, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of numbers and arrays on operands, some of which are derived."""
    return _apply(t, function, function, args, kwargs)


def _apply(t: Tracer, native: Any, traced: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Apply an operation to derived operands, and give the result the class that NumPy would.

    `native` is the operation in Python, and `traced` the same on plain values in a kernel.
    """
    given = (*args, *kwargs.values())
    classes_given = set(_derived_classes(given))
    # NumPy's functions hand over to a method of their name.
    user = name_of(native)[:-2] if native is traced else ""
    consulted = {*_TAKES_OVER_NUMPY, *_CONVERSIONS, user}
    is_taken_over = any(classes.overrides(cls) & consulted for cls in classes_given - {np.matrix})
    if is_taken_over and constants.is_constant(t, *given):
        return compile_time.call(t, native, *args, **kwargs)
    plain = partial(as_plain, t, user=user)
    is_item = traced is operator.getitem  # for which NumPy asks the array's class nothing
    bases = (base_of(t, args[0]), plain(args[1])) if is_item else plain(args)
    if np.matrix in classes_given:
        traced = _for_matrices(traced, bases)
    result = t.call(traced, *bases, **{key: plain(value) for key, value in kwargs.items()})
    if not any(issubclass(cls, np.ndarray) for cls in classes_given) or result is None:
        return result
    try:
        return _shaped_like(t, result, stand_ins.result_of(t, native, args, kwargs)[0], given)
    except stand_ins.NoAnswerError as error:
        t.refuse(
            f"{name_of(native)} does not apply to this subclass of an array: {error}. Convert it "
            "first, with np.asarray()."
        )


def _derived_classes(value: Any) -> Any:
    if is_derived(value):
        yield members.class_of(value)
    items = value.slot.value if isinstance(value, List) else getattr(value, "options", value)
    for item in tuple.__iter__(items) if isinstance(items, tuple) else ():
        yield from _derived_classes(item)


def _for_matrices(function: Any, operands: tuple[Any, ...]) -> Any:
    if function is operator.mul and not any(isinstance(x, NUMBERS) for x in operands):
        return _matrix_product
    return np.linalg.matrix_power if function is operator.pow else function


def _matrix_product(a: Any, b: Any) -> Any:
    return np.atleast_2d(a) @ np.atleast_2d(b)


def _shaped_like(t: Tracer, result: Any, like: Any, operands: tuple[Any, ...]) -> Any:
    if isinstance(result, tuple) and isinstance(like, tuple):
        likes = iter(like)
        return constants.with_items(result, lambda x: _shaped_like(t, x, next(likes), operands))
    if not isinstance(like, np.ndarray) or not classes.overrides(type(like)):
        return result
    is_reshaped = t.call(np.ndim, result) != like.ndim
    result = t.call(np.reshape, result, like.shape) if is_reshaped else result
    array = constants.subclass_array(t, result, like)
    records = (t.read(x.slot) for x in operands if isinstance(x, Record))
    is_vector = is_reshaped or (1 in like.shape and any(x.get(_IS_VECTOR) for x in records))
    array.slot.value[_IS_VECTOR] = is_vector
    return array


def inherited(t: Tracer, owner: Any, member: Any, name: str) -> Any:
    """A built-in class's method or property, of an instance of its subclass."""
    if callable(member):
        return Method(Builtin(call_inherited), (owner, name))
    read = Builtin(lambda t, base: t.call(getattr, base, name))
    if isinstance(owner, Record) or (Table, name) in ATTRIBUTES:
        return _apply(t, operator.attrgetter(name), read, (owner,), {})
    return compile_time.call(t, operator.attrgetter(name), owner)


def call_inherited(t: Tracer, method: tuple[Any, str], /, *args: Any, **kwargs: Any) -> Any:
    owner, name = method
    base = tuple.__getitem__(owner, slice(None)) if isinstance(owner, tuple) else base_of(t, owner)
    cls = members.class_of(owner) or object
    if name == "__getitem__" and isinstance(base, Dict):
        return _item_or_missing(t, owner, base, *args)
    if name == "__init__" and isinstance(base, List | Dict):
        name = "extend" if isinstance(base, List) else "update"
        args = args or ((),)
    function = _operation(name)
    if function is None:
        function = Builtin(lambda t, x, /, *a, **k: t.call(t.call(getattr, x, name), *a, **k))
    if issubclass(cls, np.ndarray):
        native = getattr(np.matrix if issubclass(cls, np.matrix) else np.ndarray, name)
        return _apply(t, native, function, (owner, *args), kwargs)
    if isinstance(base, NUMBERS) or (name.startswith("__") and name != "__setitem__"):
        args = tuple(base_of(t, x) for x in args)
    return t.call(function, base, *args, **kwargs)


def _operation(name: str) -> Any:
    """The function that a special method stands behind."""
    if not name.startswith("__"):
        return None
    stem = name.strip("_")
    if function := _OF_SPECIAL_NAMES.get(stem) or getattr(operator, name, None):
        return function
    forward = _OF_SPECIAL_NAMES.get(stem[1:]) or getattr(operator, f"__{stem[1:]}__", None)
    return Builtin(lambda t, a, b, /: t.call(forward, b, a)) if forward else None


def _item_or_missing(t: Tracer, owner: Any, contents: Dict, key: Any, /) -> Any:
    look_up = partial(t.call, operator.getitem, contents, key)
    if not (missing := members.special(t, owner, "__missing__")):
        return look_up()
    is_there = t.call(operator.contains, contents, key)
    if isinstance(is_there, bool):
        return look_up() if is_there else t.call(missing, key)
    found = flow.branch(t, is_there.value, look_up, lambda: t.call(missing, key))
    return t.usable(found, "An item at a run-time key")


def as_mapping(t: Tracer, value: Any) -> Any:
    """The dict that `**` and `dict()` make of a derived one."""
    if not is_derived(value) or not isinstance(base := base_of(t, value), Dict):
        return value
    if not members.special(t, value, "__iter__"):
        return base
    keys = t.call(tuple, t.call(t.call(getattr, value, "keys")))
    return t.call(dict, tuple((key, t.call(operator.getitem, value, key)) for key in keys))
