"""How a generator's epoch reaches its launches, and advances."""

from typing import Any

import numpy as np

from shoal._errors import ArgumentValueError
from shoal._kernel.partial_runs import PartialRuns
from shoal._kernel.partition import Partition
from shoal._kernel.recent import Recent
from shoal._process.forks import new_lock
from shoal._runtime.allocation import uploaded
from shoal._runtime.bridges.host import NUMPY
from shoal._runtime.channels import default_channel
from shoal._runtime.devices import Device
from shoal._runtime.operations import Download, Upload
from shoal._runtime.spoiling import AlwaysValid
from shoal._runtime.submitting import submit
from shoal._runtime.threading_state import unobserved
from shoal._runtime.views import View

EPOCH_DTYPE = np.dtype(np.uint64)

_TABLE_LENGTH = 4096
_tables: Recent[View] = Recent(64)


class Epochs:
    """A generator's count of launches.

    The host keeps it, and points each launch at an entry in a table of whole numbers. Once a graph,
    a capture or a deferred function needs it, it is a `view` in a device's memory instead, which a
    second launch advances.
    """

    def __init__(self, start: int | View) -> None:
        self._number = None if isinstance(start, View) else start
        self.view = start if isinstance(start, View) else None
        self.partial_runs: PartialRuns[Epochs] = PartialRuns()
        self._is_recorded = False
        # Two threads must not launch with the same epoch.
        self.lock = new_lock()
        # A stream's function takes only this one, under which nothing waits.
        self._changing = new_lock()

    def read(self) -> int:
        if (number := self._number) is not None:
            return number
        assert self.view is not None
        view, host = self.view, np.empty((), EPOCH_DTYPE)
        submit(default_channel(view.device), [Download(NUMPY.view(host), view)])
        return int(host)

    def take_number(self) -> int | None:
        """The next epoch, which is then used up, or None if the host does not keep the count."""
        with self._changing:
            if (number := self._number) is not None:
                self._number = (number + 1) % 2**64
        return number

    def take_for_elsewhere(self, run: Any, part: Partition) -> int:
        """The epoch for a launch in another process. It advances as if that ran here."""
        with self.lock:
            is_part = part.count < part.total
            if is_part and (begun := self.partial_runs.join(run, part)) is not None:
                return begun.read()
            if (number := self.take_number()) is None:
                assert self.view is not None
                following = np.array(((number := self.read()) + 1) % 2**64, EPOCH_DTYPE)
                submit(
                    default_channel(self.view.device), [Upload(self.view, NUMPY.view(following))]
                )
            if is_part:
                self.partial_runs.begin(run, part, Epochs(number))
            return number

    def settle_on(self, device: Device) -> None:
        """For a graph, after which it cannot move."""
        with self.lock:
            self.view_on(device)
            self._is_recorded = True

    def view_on(self, device: Device) -> View:
        """Keep the count in a device's memory from now on."""
        while (old := self.view) is None or old.device is not device:
            if old is not None and self._is_recorded:
                raise ArgumentValueError(
                    f"A graph on {old.device} uses this shoal.rng, so it must stay there. Make "
                    f"another for {device}."
                )
            number = unobserved(self.read)
            moved = unobserved(uploaded, np.array(number, EPOCH_DTYPE), device)
            moved.owner = AlwaysValid(moved.owner)
            with self._changing:
                # Or else another thread has moved it, or has drawn.
                if self.view is old and self._number in (None, number):
                    self.view, self._number = moved, None
        return old


def holding(number: int, device: Device) -> View:
    """A read-only view of an epoch."""
    at, key = number % _TABLE_LENGTH, (device, number // _TABLE_LENGTH)
    if (table := _tables.get(key)) is None:
        numbers = np.arange(_TABLE_LENGTH, dtype=EPOCH_DTYPE) + np.uint64(number - at)
        table = _tables.put(key, unobserved(uploaded, numbers, device))
    return View(device, table.pointer + 8 * at, (), (), EPOCH_DTYPE, table.memory, table, False)
