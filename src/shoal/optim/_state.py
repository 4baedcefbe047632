"""Saves and restores arrays and settings, as a flat dict that `np.savez` can store."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from shoal._array.array import Array
from shoal._errors import ArgumentValueError

FORMAT = 1


class Stateful:
    _arrays: dict[str, Array]
    _settings: dict[str, float]

    def state_dict(self) -> dict[str, Any]:
        """A copy of its state on the host. It waits for pending steps."""
        arrays = {name: array.numpy().copy() for name, array in self._arrays.items()}
        return {"format": FORMAT, "kind": type(self).__name__, **self._settings, **arrays}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take up a saved state, in place, so that recorded steps see it."""
        kind, expected = type(self).__name__, {"format", "kind", *self._settings, *self._arrays}
        if not isinstance(state, Mapping) or not {"format", "kind"} <= set(state):
            raise ArgumentValueError("That is not the result of a state_dict().")
        if not np.array_equal(state["format"], FORMAT):
            raise ArgumentValueError(
                f"The state has format {state['format']}. Update shoal to read it."
            )
        if str(state["kind"]) != kind or set(state) != expected:
            raise ArgumentValueError(
                f"The state is of a {state['kind']} with other parameters than this {kind}'s. "
                f"These entries are in only one: {sorted(set(state) ^ expected)}."
            )
        for name, value in self._settings.items():
            if not np.array_equal(state[name], value):
                raise ArgumentValueError(
                    f"The state has {name}={state[name]}, but this {kind} has {value}. Make it "
                    "with the saved value."
                )
        values = {name: np.asarray(state[name]) for name in self._arrays}
        for name, array in self._arrays.items():
            if (values[name].shape, values[name].dtype) != (array.shape, array.dtype):
                raise ArgumentValueError(
                    f"The state's {name} is {values[name].dtype} with shape {values[name].shape}, "
                    f"but here it is {array.dtype} with shape {array.shape}."
                )
        for name, array in self._arrays.items():
            array[...] = values[name]


def checked_number(value: Any, name: str, least: float = 0, below: float = math.inf) -> float:
    if not isinstance(value, int | float | np.integer | np.floating) or not least <= value < below:
        raise ArgumentValueError(
            f"{name} must be at least {least} and below {below}, not {value!r}."
        )
    return float(value)
