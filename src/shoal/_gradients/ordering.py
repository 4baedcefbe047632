"""Orders the samples of a backward launch, so that those which share a group end together.

Reverse mode keeps its lanes in step, so it cannot refill them.
"""

from typing import Any

import numpy as np

from shoal._frontend.builtins.sample import sample_index
from shoal._ir.annotations import Row, Table
from shoal._ir.types import INT64
from shoal._kernel.kernel import kernel
from shoal._kernel.live_samples import LiveSamples
from shoal._kernel.submission import Submission
from shoal._runtime.allocation import allocate
from shoal._runtime.streams import stream_for
from shoal._runtime.views import View

# Samples change places only within a stretch, so their arrays are still read nearly in order.
STRETCH, _CLASSES = 512, 32


class Order(LiveSamples):
    """All the samples of a batch, with those of like `steps` side by side."""

    def __init__(self, steps: View, submission: Submission) -> None:
        count, stretches = steps.size, -(-steps.size // STRETCH)
        words = allocate((1 + stretches * STRETCH,), INT64, submission.channel)
        stream = stream_for(submission.channel)
        _count.options(stream=stream)(count, out=words.indexed(np.s_[:1]).reshaped(()))
        rows = words.indexed(np.s_[1:]).reshaped((stretches, STRETCH))
        _sort.options(stream=stream)(steps.reshaped((count,)), rows)
        self._words = words.indexed(np.s_[: 1 + count])


@kernel
def _count(count: int) -> int:
    return count


@kernel
def _sort(steps: Table, order: Row) -> None:
    """A counting sort of one stretch, with the longest first."""
    first = sample_index() * STRETCH
    own = steps[first : min(first + STRETCH, len(steps))]
    most = float(np.max(own))
    scale = (_CLASSES - 1) / max(most - float(np.min(own)), 1.0)

    def class_of(count: Any) -> int:
        return int((most - float(count)) * scale)

    starts = np.zeros(_CLASSES + 1, np.int32)
    for count in own:
        starts[class_of(count) + 1] += 1
    for at in range(_CLASSES):
        starts[at + 1] += starts[at]
    for at, count in enumerate(own):
        order[starts[class_of(count)]] = first + at
        starts[class_of(count)] += 1
