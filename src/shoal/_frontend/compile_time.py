"""Pure calls on constants, which Python itself makes while the kernel is compiled."""

import enum
from types import MethodType
from typing import Any

import numpy as np

from shoal._frontend import constants, foreign, rehearsal
from shoal._frontend.constants import name_of
from shoal._frontend.staleness import is_settled
from shoal._frontend.tracer import MAX_UNROLLING, Tracer
from shoal._frontend.values import Indexed
from shoal._ir.annotations import MAX_ARRAY_SIZE

_PURE_MODULES = {"math", "cmath", "operator", "_operator", "itertools", "fractions", "numpy"}
_PURE_MODULES |= {"datetime", "statistics", "scipy.special", "scipy.linalg"}
_PURE_BUILTINS = (str, repr, format, ord, chr, bin, hex, set, frozenset, slice)
_IMPURE_NUMPY = ("load", "save", "from", "gen", "memmap", "set", "copyto", "put", "place", "fill_")
_OPERATORS = "add and concat floordiv lshift matmul mod mul or pow rshift sub truediv xor"
IN_PLACE = ("setitem", "delitem", *(f"i{name}" for name in _OPERATORS.split()))
_CHANGING = ("at", "fill", "resize", "sort", *IN_PLACE)


def is_pure(function: Any) -> bool:
    module = foreign.module_of(function)
    if module.startswith("numpy") and getattr(function, "__name__", "").startswith(_IMPURE_NUMPY):
        return False
    if isinstance(getattr(function, "__self__", None), str | tuple | int | float | range):
        return not isinstance(function, MethodType)
    if any(function is each for each in _PURE_BUILTINS) or isinstance(function, enum.EnumType):
        return True
    return any(f"{module}.".startswith(f"{pure}.") for pure in _PURE_MODULES)


def require_bounded(t: Tracer, function: Any, /, *args: Any, **kwargs: Any) -> None:
    """Refuse a call on Python objects that would take too much time or memory."""
    if trouble := rehearsal.trouble_with(function, args, kwargs):
        t.refuse(
            f"With {name_of(function)}, the calls made at compile time need {trouble}. Work "
            "it out outside the kernel, and pass the result in or keep it in a global."
        )


def call(t: Tracer, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    receiver, given = getattr(function, "__self__", None), (*args, *kwargs.values())
    if "out" in kwargs or not constants.is_constant(t, receiver, *given):
        limit = "without out=" if "out" in kwargs else "on values known at compile time"
        name = foreign.full_name(function)
        t.refuse(f"A kernel can call {name} only {limit}. {foreign.remedy_for(function)}")
    args = constants.export_value(t, args)
    kwargs = {key: constants.export_value(t, value) for key, value in kwargs.items()}
    copies = (*args, *kwargs.values())
    changed = copies[0] if copies else receiver
    if name_of(function)[:-2].strip("_") in _CHANGING and not is_settled(changed):
        _refuse_change(t, function)
    require_bounded(t, function, *args, **kwargs)
    result = constants.evaluate(t, function, *args, **kwargs)
    if not all(map(constants.is_intact, copies, constants.export_value(t, given))):
        _refuse_change(t, function)
    most = MAX_UNROLLING if isinstance(result, tuple) else MAX_ARRAY_SIZE
    if isinstance(result, tuple | list | str | bytes) and len(result) > most:
        t.refuse(f"{name_of(function)} gives more than {most:,} items. Use a `while` loop.")
    typed = (np.generic, np.ndarray, np.dtype, type)
    adopted = constants.adopt(t, result, weak=not any(isinstance(a, typed) for a in copies))
    constants.link_shared(t, (given, copies), (adopted, result))
    if isinstance(result, constants.Iterated):
        items = tuple(adopted)
        return Indexed(
            len(items), items.__getitem__, rolls=False, used=t.slot(False), constants=items
        )
    return adopted


def _refuse_change(t: Tracer, function: Any) -> None:
    t.refuse(
        f"In a kernel, {foreign.full_name(function)} cannot change its argument in place. Assign "
        "the new value, as in `a[i] += v` or `a[:] = f(a)`."
    )
