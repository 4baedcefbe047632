"""`shoal.ActiveSet`."""

from typing import Any

import numpy as np

from shoal._array.array import Array
from shoal._array.creation import asarray, empty
from shoal._checks import whole_number
from shoal._errors import ArgumentValueError
from shoal._frontend.builtins.sample import sample_index
from shoal._ir.annotations import Table
from shoal._ir.program import MAX_SAMPLES
from shoal._kernel.dispatch import dispatched
from shoal._kernel.kernel import kernel
from shoal._kernel.live_samples import LiveSamples, capacity_of
from shoal._kernel.submission import submission_for
from shoal._primitives import compaction
from shoal._primitives.selecting import Move
from shoal._runtime.bridges import VIEWS, Given, given
from shoal._runtime.devices import Device
from shoal._runtime.streams import Stream
from shoal._runtime.threading_state import refuse_if_recording
from shoal._runtime.views import View, view_in


@kernel
def _own_index() -> int:
    return sample_index()


@kernel
def _length(indices: Table) -> int:
    return len(indices)


@kernel
def _count_below_length(indices: Table, count: int) -> int:
    low, high = 0, min(count, len(indices))
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if indices[middle] < len(indices) else (low, middle)
    return low


class ActiveSet(LiveSamples):
    """The samples, out of `n`, that are still at work. It starts with `indices`, or with all.

    It lives on its device, and no method waits for the device.
    """

    def __init__(
        self,
        n: int,
        indices: Any = None,
        *,
        device: str | Device | None = None,
        stream: Stream | None = None,
    ) -> None:
        self._size = whole_number(n, "n", 0, MAX_SAMPLES)
        chosen = None if indices is None else _checked_indices(indices, self._size)
        self._array = empty(1 + self._size, np.int64, device=device, stream=stream)
        self._words = view_in(self._array)
        if chosen is None:
            self.reset()
        else:
            self._array[...] = np.concatenate(
                [[len(chosen)], chosen, np.zeros(n - len(chosen), int)]
            )

    @property
    def n(self) -> int:
        """How many samples there are, in the set or not."""
        return self._size

    @property
    def device(self) -> Device:
        """Where its count and its indices are."""
        return self._words.device

    @property
    def count(self) -> Array:
        """How many samples it holds, as a read-only array without axes."""
        return _read_only(self._array[0])

    @property
    def indices(self) -> Array:
        """A read-only array of length `n`. The first `count` entries are its samples, ascending."""
        return _read_only(self._array[1:])

    def reset(self) -> None:
        """Hold all `n` samples again."""
        indices = self._array[1:]
        _own_index(out=indices)
        _length(indices, out=self._array[0])

    def update(self, mask: Any) -> None:
        """Keep those of its samples for which `mask`, which has `n` entries, is true."""
        _narrow(self._words, mask)

    def gather(self, x: Any, *, out: Any = None) -> Any:
        """An array like `x`, with the entries of the set's samples first.

        The rest are 0, or untouched in `out`.
        """
        return _move(
            self._words, Move.GATHER_AND_CLEAR if out is None else Move.GATHER, x, "x", out
        )

    def scatter(self, values: Any, *, out: Any) -> Any:
        """The reverse of `gather`: put the first `count` of `values` in its samples' places."""
        if out is None:
            raise ArgumentValueError("scatter writes only some entries, so it needs out=.")
        return _move(self._words, Move.SCATTER, values, "values", out)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._size, self.indices[: int(self.count)].numpy(), self.device)

    def __repr__(self) -> str:
        return f"<shoal.ActiveSet of {self._size:,} samples on {self.device}>"


def trim(live: ActiveSet) -> None:
    """In a graph, drop the samples that a resize has cut off."""
    _count_below_length(live._array[1:], live._array[0], out=live._array[0])


@dispatched
def _narrow(words: View, mask: Any) -> None:
    chooser = compaction.checked_mask(mask)
    if chooser.view.size != capacity_of(words):
        raise ArgumentValueError(
            f"The mask has shape {chooser.view.shape}, but it needs an entry for each of the "
            f"set's {capacity_of(words):,} samples, live or not."
        )
    call = submission_for([chooser], [Given(words, words, VIEWS)], words.device)
    compaction.find(call, chooser.view, words)


@dispatched
def _move(words: View, how: Move, array: Any, name: str, out: Any) -> Any:
    source, target = given(array, name), None if out is None else given(out, "out")
    if source.view.shape[:1] != (size := capacity_of(words),):
        raise ArgumentValueError(
            f"{name} has shape {source.view.shape}, but its first axis needs an entry for each "
            f"of the set's {size:,} samples, as gather gives it."
        )
    arrays = [source, target] if target else [source]
    call = submission_for(arrays, [Given(words, words, VIEWS)], words.device)
    return compaction.move(call, how, source.view, (size,), size, target, words)


def _read_only(array: Array) -> Array:
    view_in(array).is_writable = False
    return array


def _checked_indices(indices: Any, size: int) -> np.ndarray[Any, Any]:
    refuse_if_recording("no set can be given indices", "Make it before the recording.")
    found = asarray(indices).numpy()
    if found.size and (found.ndim != 1 or found.dtype.kind not in "iu"):
        raise ArgumentValueError(
            "indices must be integers along one axis. For a mask, make a full set and update it."
        )
    ordered = np.unique(found)
    if len(ordered) < found.size or (found.size and not 0 <= ordered[0] <= ordered[-1] < size):
        raise ArgumentValueError(f"indices must differ, and be from 0 to {size - 1:,}.")
    return ordered.astype(np.int64)


def _restore(size: int, indices: Any, device: Device) -> ActiveSet:
    return ActiveSet(size, indices, device=device)
