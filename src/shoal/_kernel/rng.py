"""The random state that a caller passes for a `shoal.Rng` parameter."""

import operator
from typing import Any

import numpy as np

from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._frontend.library.random import Generator
from shoal._kernel.partial_runs import PartialRuns
from shoal._kernel.partition import Partition
from shoal._process.forks import new_lock
from shoal._runtime.allocation import allocate
from shoal._runtime.devices import Device
from shoal._runtime.libraries import NUMPY
from shoal._runtime.operations import Download, Upload
from shoal._runtime.streams import Stream
from shoal._runtime.watch import AlwaysValid

EPOCH_DTYPE = np.dtype(np.uint64)


class RandomState:
    """A seed and an epoch. Each launch that is given it draws afresh, and advances the epoch."""

    def __init__(self, seed: int, epoch: int = 0) -> None:
        self._seed = checked_seed(seed)
        self._epoch = NUMPY.view(np.array(epoch, EPOCH_DTYPE))
        self._epoch.memory.take_over()
        self._epoch.owner = AlwaysValid(self._epoch.owner)
        self._is_recorded = False
        self._partial_runs: PartialRuns[RandomState] = PartialRuns()
        # Two threads must not launch with the same epoch.
        self._lock = new_lock()
        # A stream's function takes only this one, under which nothing waits.
        self._moving = new_lock()

    @property
    def seed(self) -> int:
        """The number that it was made from."""
        return self._seed

    @property
    def epoch(self) -> int:
        """How many launches have used it. Reading it waits for them."""
        view, host = self._epoch, np.empty((), EPOCH_DTYPE)
        Stream.default(view.device)._run([Download(NUMPY.view(host), view)])
        return int(host)

    def sample(self, index: int) -> Any:
        """The stream that the next launch gives one sample, for `kernel.python`."""
        return Generator(self._seed, self.epoch, _whole(index, "A sample's index", 63))

    def _take(self, run: Any, part: Partition) -> int:
        """The epoch for a launch that runs elsewhere. It advances as if that ran here."""
        with self._lock:
            epoch = self.epoch
            if part.count < part.total:
                if (begun := self._partial_runs.join(run, part)) is not None:
                    return begun.epoch
                self._partial_runs.begin(run, part, RandomState(self._seed, epoch))
            following = NUMPY.view(np.array((epoch + 1) % 2**64, EPOCH_DTYPE))
            Stream.default(self._epoch.device)._run([Upload(self._epoch, following)])
            return epoch

    def _settle_on(self, device: Device) -> None:
        with self._lock:
            self._move_to(device)
            self._is_recorded = True

    def _move_to(self, device: Device) -> None:
        while (old := self._epoch).device is not device:
            if self._is_recorded:
                raise ArgumentValueError(
                    f"A graph on {self._epoch.device} uses this shoal.rng, so it must stay there. "
                    f"Make another for {device}."
                )
            epoch, stream = np.array(self.epoch, EPOCH_DTYPE), Stream.default(device)
            moved = allocate((), EPOCH_DTYPE, stream)
            stream._run([Upload(moved, NUMPY.view(epoch))])
            moved.owner = AlwaysValid(moved.owner)
            with self._moving:
                if self._epoch is old:  # or else another thread has moved it, and may have drawn
                    self._epoch = moved

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomState, (self._seed, self.epoch)

    def __repr__(self) -> str:
        return f"<shoal.rng({self._seed}) at epoch {self.epoch}>"


def rng(seed: int) -> RandomState:
    """Random streams for all samples, new at each launch. The seed is from 0 to 2**64 - 1."""
    return RandomState(seed)


def checked_seed(seed: Any, subject: str = "A seed") -> int:
    return _whole(seed, subject, 64)


def _whole(number: Any, subject: str, bits: int) -> int:
    try:
        whole = operator.index(number)
    except TypeError:
        raise ArgumentTypeError(
            f"{subject} must be an integer, not {type(number).__name__}. A kernel's random "
            "streams come from shoal.rng(seed) or a plain seed."
        ) from None
    if not 0 <= whole < 2**bits:
        raise ArgumentValueError(f"{subject} must be from 0 to 2**{bits} - 1, not {whole}.")
    return whole
