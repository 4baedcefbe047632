"""`LossScaler`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shoal._array.array import Array
from shoal._array.creation import full, zeros
from shoal._checks import whole_number
from shoal._errors import ArgumentValueError
from shoal._kernel.kernel import kernel
from shoal._runtime.bridges import given
from shoal._runtime.devices import Device
from shoal._runtime.threading_state import refuse_if_recording
from shoal.ops._many import unscale_many
from shoal.optim._state import Rule, Stateful, Values, checked_number

_LEAST, _MOST = 2.0**-126, 2.0**127


@kernel
def _adjust(
    scale: Any, good_steps: Any, flag: Any, growth: float, backoff: float, interval: int
) -> Any:
    good_steps = 0 if flag else good_steps + 1
    factor = backoff if flag else growth if good_steps >= interval else 1.0
    scale = scale * factor if _LEAST <= scale * factor <= _MOST else scale
    return scale, 0 if good_steps >= interval else good_steps


class LossScaler(Stateful):
    """A factor for the loss, adjusted on the device, that keeps float16 gradients in range.

    The scale shrinks after a step that overflowed, and grows after `growth_interval` steps in a row
    that did not.
    """

    def __init__(
        self,
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        *,
        device: str | Device | None = None,
    ) -> None:
        refuse_if_recording("no scaler can be made", "Make it before the recording.")
        self._settings = {
            "growth_factor": checked_number(growth_factor, "growth_factor", 1),
            "backoff_factor": checked_number(backoff_factor, "backoff_factor", _LEAST, 1),
            "growth_interval": whole_number(growth_interval, "growth_interval", 1, 2**62),
        }
        scale = full(
            (), checked_number(init_scale, "init_scale", _LEAST, _MOST), np.float32, device=device
        )
        self._arrays = {"scale": scale, "good_steps": zeros((), int, device=device)}

    @property
    def scale(self) -> Array:
        """What to multiply the loss, or its gradient, by. It is on the device."""
        return self._arrays["scale"]

    def _rules(self, values: Values) -> Iterator[Rule]:
        scale, count = values["scale"], values["good_steps"]
        yield "scale", (scale >= _LEAST) & (scale <= _MOST), "from 2**-126 to 2**127"
        is_counting = (count >= 0) & (count < self._settings["growth_interval"])
        yield "good_steps", is_counting, "at least 0 and below growth_interval"

    def unscale(self, grads: Sequence[Any], *, out: Any = None) -> Any:
        """Divide gradients by the scale, and return the flag for `step(skip=)` and `update`."""
        return unscale_many(grads, self.scale, out=out)

    def update(self, flag: Any) -> None:
        """Adjust the scale after a step."""
        state = tuple(self._arrays.values())
        if getattr(flag, "shape", ()):
            if (flags := given(flag, "flag").view).size != 1:
                raise ArgumentValueError(f"flag needs one element, but has shape {flags.shape}.")
            flag = flags.first_element()
        _adjust(*state, flag, *self._settings.values(), out=state)
