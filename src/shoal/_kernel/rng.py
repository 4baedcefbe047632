"""The random state that a caller passes for a `shoal.Rng` parameter."""

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._frontend.library.random import Generator
from shoal._kernel.epochs import EPOCH_DTYPE, Epochs


class RandomState:
    """A seed and an epoch. Each launch that is given it draws afresh, and advances the epoch."""

    def __init__(self, seed: int, epoch: int = 0) -> None:
        self._seed = checked_seed(seed)
        self._epochs = Epochs(int(np.array(epoch, EPOCH_DTYPE)))

    @property
    def seed(self) -> int:
        """The number that it was made from."""
        return self._seed

    @property
    def epoch(self) -> int:
        """How many launches have used it. Reading it waits for them."""
        return self._epochs.read()

    def sample(self, index: int) -> Any:
        """The stream that the next launch gives one sample, for `kernel.python`."""
        return Generator(self._seed, self.epoch, _whole(index, "A sample's index", 63))

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomState, (self._seed, self.epoch)

    def __repr__(self) -> str:
        return f"<shoal.rng({self._seed}) at epoch {self.epoch}>"


def rng(seed: Any) -> RandomState:
    """Random streams for all samples, new at each launch. The seed is from 0 to 2**64 - 1.

    One of NumPy's generators gives a seed, and advances by that.
    """
    return RandomState(seed)


epochs_of: Callable[[RandomState], Epochs] = operator.attrgetter("_epochs")


def checked_seed(seed: Any, subject: str = "A seed") -> int:
    """A generator of NumPy's advances. A `SeedSequence` always gives the same, as it does there."""
    if not is_numpys_generator(seed):
        return _whole(seed, subject, 64)
    if isinstance(seed, np.random.RandomState):
        return int(seed.randint(2**64, dtype=np.uint64))
    return int(np.random.default_rng(seed).integers(2**64, dtype=np.uint64))


def is_numpys_generator(value: Any) -> bool:
    random = sys.modules.get("numpy.random")  # which is slow to import
    return random is not None and isinstance(
        value, random.Generator | random.RandomState | random.BitGenerator | random.SeedSequence
    )


def _whole(number: Any, subject: str, bits: int) -> int:
    try:
        whole = operator.index(number)
    except TypeError:
        raise ArgumentTypeError(
            f"{subject} must be an integer, not {type(number).__name__}. A kernel's random "
            "streams come from shoal.rng(seed), a plain seed or a NumPy Generator."
        ) from None
    if not 0 <= whole < 2**bits:
        raise ArgumentValueError(f"{subject} must be from 0 to 2**{bits} - 1, not {whole}.")
    return whole
