"""Orders the samples of a backward launch, so that those which share a group end together.

Reverse mode keeps its lanes in step, so it cannot refill them.
"""

from typing import Any

import numpy as np

from shoal._array.creation import asarray
from shoal._frontend.builtins.sample import sample_index
from shoal._ir.types import INT64
from shoal._kernel.dispatch import dispatched
from shoal._kernel.kernel import kernel
from shoal._kernel.live_samples import LiveSamples
from shoal._kernel.submission import submission_for
from shoal._primitives import named
from shoal._primitives.compaction import find
from shoal._runtime.allocation import allocate
from shoal._runtime.bridges import given
from shoal._runtime.devices import Device
from shoal._runtime.views import View, view_in

# A smaller batch has too few groups to gain what the ordering costs.
LEAST_ORDERED = 2048
_CLASSES = 16


class Order(LiveSamples):
    """All the samples of a batch, in classes of like `steps`, with the longest first."""

    def __init__(self, steps: View, device: Device) -> None:
        there = steps if steps.device is device else view_in(asarray(steps, device))
        self._words = _ordered(there.reshaped((steps.size,)))


@dispatched
def _ordered(steps: View) -> View:
    """With a row of the mask for each class, a compaction sorts."""
    (count,) = steps.shape
    rows = steps.like(np.broadcast_to(steps.as_numpy(), (_CLASSES, count)))
    mask = _is_in_class(rows, named.max(steps), count)
    submission = submission_for([given(mask, "mask")])
    words = submission.result((1 + count,), INT64)
    find(submission, mask, words, allocate((), INT64, submission.channel))
    indices = words.indexed(np.s_[1:])
    _within(indices, count, out=indices)
    return submission.results()[0]  # type: ignore[no-any-return]


@kernel
def _is_in_class(steps: Any, most: Any, count: int) -> bool:
    # By the root, so that a few long samples do not leave all the others in one class.
    share = np.sqrt(np.float32(max(steps, 0)) / np.float32(max(most, 1)))
    own = _CLASSES - 1 - min(np.floor(share * _CLASSES), _CLASSES - 1)
    return bool(own == sample_index() // max(count, 1))


@kernel
def _within(index: Any, count: Any) -> Any:
    return index % max(count, 1)
