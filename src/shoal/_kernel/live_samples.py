"""What a kernel needs to know of an active set."""

from typing import Any

from shoal._errors import ArgumentTypeError
from shoal._runtime.views import View

# Why a graph cannot resize work over a set.
NOT_BATCHED = "its ActiveSet is not in batched=. Make it first, and list it there"


class LiveSamples:
    """The part of an active set that is on the device: its count, then room for all its indices."""

    _words: View


def words_of(over: Any, wanted: str = "a shoal.ActiveSet") -> View:
    if not isinstance(over, LiveSamples):
        raise ArgumentTypeError(
            f"over must be {wanted}, not {type(over).__name__}. For a mask, make an ActiveSet and "
            "call its update(mask)."
        )
    return over._words


def capacity_of(words: View) -> int:
    """How many samples there are, in the set or not."""
    return words.shape[0] - 1
