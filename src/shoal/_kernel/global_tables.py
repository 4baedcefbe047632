"""The global arrays that a kernel reads, as operands. They may change between any two calls."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._runtime.allocation import uploaded
from shoal._runtime.bridges.host import NUMPY
from shoal._runtime.channels import Channel, runs_in_call_order
from shoal._runtime.devices import CPU
from shoal._runtime.threading_state import unobserved
from shoal._runtime.views import View, address_of

# Beyond this size, comparing the values takes about as long as uploading them.
_LARGEST_KEPT = 4 << 20


class GlobalTable:
    """One global array, and its last copy on a GPU with the bytes that went into that."""

    def __init__(self, data: NDArray[Any]) -> None:
        self._data = data
        self._bytes = _bytes_of(data) if data.flags.c_contiguous else None
        self._last: tuple[bytearray, View] | None = None

    def on_host(self) -> View:
        return NUMPY.view(np.ascontiguousarray(self._data))

    @property
    def is_viewable(self) -> bool:
        """Whether `on_host` gives the array itself, and not a copy."""
        return self.on_host().pointer == address_of(self._data)

    def copy_for(self, channel: Channel) -> View | None:
        """A current copy on the channel's device, or None if the call must make its own."""
        if channel.device is CPU:
            return self.on_host()
        if self._data.nbytes > _LARGEST_KEPT or not runs_in_call_order(channel):
            return None
        now = _bytes_of(self._data) if self._bytes is None else self._bytes
        last = self._last
        if last is None or last[1].device is not channel.device or last[0] != now:
            before = bytearray(now)
            self._last = last = (
                before,
                unobserved(uploaded, self.on_host().as_numpy(), channel.device),
            )
        return last[1]


def _bytes_of(data: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(data).reshape(-1).view(np.uint8).data
