"""Checks a call's arguments against what a plugin was compiled for, and converts them."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._errors import (
    ArgumentOverflowError,
    ArgumentTypeError,
    ArgumentValueError,
    GraphError,
    suggestion,
)
from shoal._frontend.kinds import RANK
from shoal._ir.types import category
from shoal._kernel.binding.signature import Parameter, Parameters, Signature
from shoal._runtime.bridges import library_of, view_of
from shoal._runtime.threading_state import note_read_on_host, this_thread
from shoal._runtime.transcript import Origin
from shoal._runtime.views import View
from shoal.plugins._model import GIVEN_ROLES, Argument, Entry

_LARGEST_DEFAULT = 4096


class PluginSignature(Signature):
    """The signature of a plugin. A static argument may be passed, but is only checked."""

    def __init__(self, entry: Entry) -> None:
        self._name = entry.name
        self._given = {each.name: each for each in entry.with_role(*GIVEN_ROLES)}
        self._passed = [each for each in self._given.values() if each.role != "static"]
        super().__init__(tuple(Parameter(a.name, a.annotation, False) for a in self._passed))
        if len(self._passed) < len(self._given):
            self.arity = -1

    def bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Parameters, tuple[Any, ...]]:
        values = dict(zip(self._given, args, strict=False))
        for name in kwargs.keys() - self._given.keys():
            self._refuse(f"it has no argument {name!r}.{suggestion(name, self._given)}")
        if len(args) > len(values) or not values.keys().isdisjoint(kwargs):
            self._refuse("it is given too many arguments, or one of them twice.")
        values |= kwargs
        for name, value in values.items():
            if self._given[name].role == "static":
                _check_static(self._given[name], value)
        return self.parameters, tuple([values.get(a.name, a.default) for a in self._passed])

    def converted(
        self, values: Sequence[Any], origins: Mapping[int, Origin]
    ) -> tuple[Sequence[Any], Mapping[int, Origin]]:
        for each, value in zip(self._passed, values, strict=True):
            if value is None:
                self._refuse(f"it needs a value for {each.name!r}.")
        narrowed = {at: _narrowed(self._passed[at], origin) for at, origin in origins.items()}
        return list(map(_converted, self._passed, values)), narrowed

    def _refuse(self, reason: str) -> None:
        heading = f"{self._name}({', '.join(self._given)})"
        raise ArgumentTypeError(f"The plugin {heading} cannot be called so: {reason}")


def static_text(value: Any) -> str | None:
    """A value's repr, or None if the repr might not tell it from other values."""
    if isinstance(value, tuple):
        return repr(value) if all(map(static_text, value)) else None
    return repr(value) if isinstance(value, str | numbers.Number | None) else None


def number_for(argument: Argument, value: Any) -> Any:
    """A NumPy scalar of the argument's type."""
    if not isinstance(value, numbers.Number | np.generic):
        raise ArgumentTypeError(
            f"The plugin takes one number for {argument.name!r}, not a {type(value).__name__}. To "
            "pass an array, export the kernel with an array as that example."
        )
    if isinstance(value, numbers.Integral) and category(argument.dtype) in "iu":
        return argument.dtype.type(_within_limits(argument, int(value), int(value)))
    if isinstance(value, numbers.Real) and category(argument.dtype) in "fc":
        try:
            value = float(value)  # NumPy has no type for a huge integer or a fraction
        except OverflowError:
            raise ArgumentOverflowError(f"{argument.name!r} is too large for a float.") from None
    return _values_for(argument, np.asarray(value))[()]


def default_for(argument: Argument, value: Any) -> Any:
    """An argument's default, checked, as a Python number or as nested lists of them."""
    if argument.role != "table" and not argument.shape:
        return number_for(argument, value).item()
    values = _values_for(argument, view_of(library_of(value), value, argument.name).as_numpy())
    if not _fits(values.shape, argument) or not 0 < values.size <= _LARGEST_DEFAULT:
        raise ArgumentValueError(f"The default of {argument.name!r} has shape {values.shape}.")
    return values.tolist()


def check_array(argument: Argument, view: View) -> None:
    have, want = view.dtype, argument.dtype
    # Floats of another width would have compiled to other arithmetic.
    converts = category(have) in "biu" and (category(want) in "fc" or np.can_cast(have, want))
    if have != want and (argument.is_written or not converts):
        raise ArgumentTypeError(
            f"The plugin was compiled for {argument.name!r} to hold {want}, but it holds {have}. "
            "Convert it, or export the kernel for that type."
        )
    if argument.role == "input":
        return  # its last axes are checked as a kernel's are
    shape = view.shape[-1:] if argument.role == "row" else view.shape
    if not _fits(shape, argument):
        axes = ["..."] * (argument.role == "row") + [str(n or "any") for n in argument.shape]
        raise ArgumentValueError(
            f"The plugin was compiled for {argument.name!r} to have shape ({', '.join(axes)}), but "
            f"it has {view.shape}. Pass such an array, or export the kernel for this one."
        )


def _fits(shape: tuple[int, ...], argument: Argument) -> bool:
    pairs = zip(shape, argument.shape, strict=False)
    return len(shape) == len(argument.shape) and all(want in (None, n) for n, want in pairs)


class _Listed:
    """A list or a number after conversion. Like a list, it does not decide the results' library."""

    def __init__(self, values: NDArray[Any]) -> None:
        self._values = values

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return self._values


def _narrowed(argument: Argument, origin: Origin) -> Origin:
    if argument.role != "number":
        return origin
    return origin.as_type(argument.dtype).within(*argument.limits or (-math.inf, math.inf))


def _converted(argument: Argument, value: Any) -> Any:
    is_number = isinstance(value, numbers.Number | np.generic)
    if argument.role == "number" or (is_number and argument.role == "input" and not argument.shape):
        is_boxed = isinstance(value, np.ndarray) and not value.shape
        if is_boxed and this_thread.recorder is not None:
            raise GraphError(
                f"The plugin takes a number for {argument.name!r}, so no replay would see this "
                "array change. Pass a number, or export the kernel with an array as that example."
            )
        note_read_on_host(value if is_boxed else None)
        return number_for(argument, value[()] if is_boxed else value)
    if argument.role != "rng" and (is_number or isinstance(value, list | tuple | range)):
        values = view_of(library_of(value), value, argument.name).as_numpy()
        return _Listed(_values_for(argument, values))
    return value


def _values_for(argument: Argument, values: NDArray[Any]) -> NDArray[Any]:
    have, want = category(values.dtype), category(argument.dtype)
    if values.size and RANK.get(have, len(RANK)) > RANK[want]:
        raise ArgumentTypeError(
            f"The plugin was compiled for {argument.name!r} to be {argument.dtype}, but it is "
            f"{values.dtype}. Convert it, or export the kernel with such an example."
        )
    if values.size and want in "iu":
        _within_limits(argument, int(values.min()), int(values.max()))
    return values.astype(argument.dtype)


def _within_limits(argument: Argument, least: int, most: int) -> int:
    own = np.iinfo(argument.dtype)
    low, high = argument.limits or (own.min, own.max)
    low, high = max(low, own.min), min(high, own.max)
    if low == high and not least == most == low:
        raise ArgumentValueError(
            f"The plugin's arrays were sized for {argument.name}={low:,}. Pass that, or export the "
            "kernel with another example."
        )
    if least < low or most > high:
        raise ArgumentOverflowError(
            f"The plugin takes {argument.name!r} from {low:,} to {high:,}. Export the kernel with "
            "wider examples to pass more."
        )
    return least


def _check_static(argument: Argument, value: Any) -> None:
    if argument.value is None or static_text(value) != argument.value:
        raise ArgumentValueError(
            f"The plugin has {argument.name!r} compiled in"
            f"{f', as {argument.value}' if argument.value else ''}. Leave it out, and pass the "
            "arguments after it by name."
        )
