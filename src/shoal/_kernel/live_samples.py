"""What a kernel needs to know of an active set."""

from typing import Any

from shoal._errors import ArgumentTypeError
from shoal._runtime.views import View

# Why a graph cannot resize work over a set.
NOT_BATCHED = "its ActiveSet is not in batched=. Make it first, and list it there"


class LiveSamples:
    """`_words` is on the device: the count, and then room for `_size` ascending indices."""

    _size: int
    _words: View


def checked_live_samples(over: Any, wanted: str = "a shoal.ActiveSet") -> LiveSamples:
    if not isinstance(over, LiveSamples):
        raise ArgumentTypeError(
            f"over must be {wanted}, not {type(over).__name__}. For a mask, make an ActiveSet and "
            "call its update(mask)."
        )
    return over
