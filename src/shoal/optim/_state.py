"""Saves and restores arrays and settings, as a flat dict that `np.savez` can store."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._array.array import Array
from shoal._errors import ArgumentValueError, Error

FORMAT = 1

Values = dict[str, NDArray[Any]]
# The name of an entry, a mask of its valid elements, and the rule in words for an error message.
Rule = tuple[str, Any, str]


class Stateful:
    """An object whose arrays and settings can be saved, checked and restored."""

    _arrays: dict[str, Array]
    _settings: dict[str, float]

    def state_dict(self) -> dict[str, Any]:
        """A copy of its state on the host. It waits for pending steps."""
        arrays = {name: array.numpy().copy() for name, array in self._arrays.items()}
        return {"format": FORMAT, "kind": type(self).__name__, **self._settings, **arrays}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take up a saved state, in place, so that recorded steps see it."""
        for name, values in self._checked(state).items():
            self._arrays[name][...] = values

    def _checked(self, state: Mapping[str, Any]) -> Values:
        kind, expected = type(self).__name__, {"format", "kind", *self._settings, *self._arrays}
        if not isinstance(state, Mapping) or not {"format", "kind"} <= set(state):
            raise ArgumentValueError("That is not the result of a state_dict().")
        if not np.array_equal(_entry(state, "format"), FORMAT):
            raise ArgumentValueError(
                f"The state has format {state['format']}. Update shoal to read it."
            )
        if str(state["kind"]) != kind or set(state) != expected:
            raise ArgumentValueError(
                f"The state is of a {state['kind']} with other parameters than this {kind}'s. "
                f"These entries are in only one: {sorted(set(state) ^ expected, key=str)}."
            )
        for name, value in self._settings.items():
            if not np.array_equal(_entry(state, name), value):
                raise ArgumentValueError(
                    f"The state has {name}={state[name]}, but this {kind} has {value}. Make it "
                    "with the saved value."
                )
        values = {name: _entry(state, name) for name in self._arrays}
        for name, array in self._arrays.items():
            if (values[name].shape, values[name].dtype) != (array.shape, array.dtype):
                raise ArgumentValueError(
                    f"The state's {name} is {values[name].dtype} with shape {values[name].shape}, "
                    f"but here it is {array.dtype} with shape {array.shape}."
                )
        for name, is_possible, rule in self._rules(values):
            if not np.all(is_possible):
                raise ArgumentValueError(
                    f"The state's {name} holds {values[name][~is_possible].flat[0]}, but it must "
                    f"be {rule}. Load an undamaged state, or correct that entry."
                )
        return values

    def _rules(self, values: Values) -> Iterator[Rule]:
        """The conditions that every reachable state meets, and so a loaded one must."""
        raise NotImplementedError


def _entry(state: Mapping[str, Any], name: str) -> NDArray[Any]:
    try:
        entry = state[name]
        if np.ma.is_masked(entry):
            raise ValueError("it has masked values")
        if (values := np.asarray(entry)).dtype.kind not in "biuf":
            raise ValueError(f"it holds {values.dtype}, not real numbers")
        return values
    except Error:
        raise
    except (ValueError, TypeError, RuntimeError) as error:
        raise ArgumentValueError(f"The state's {name} cannot be read: {error}") from error


def checked_number(value: Any, name: str, least: float = 0, below: float = math.inf) -> float:
    number = math.nan
    if isinstance(value, int | float | np.integer | np.floating):
        with contextlib.suppress(OverflowError, TypeError):
            number = float(value)
    if not least <= number < below:
        raise ArgumentValueError(
            f"{name} must be at least {least} and below {below}, not {value!r}."
        )
    return number
