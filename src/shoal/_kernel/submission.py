"""The stream of a call, the copies around its launches, its results, and whether it waits."""

from collections.abc import Sequence
from typing import Any

from shoal._ir.types import DType
from shoal._kernel.binding.batch import check_target
from shoal._kernel.placement import Destination, place
from shoal._kernel.transfer import copying
from shoal._runtime.allocation import allocate
from shoal._runtime.bridges import VIEWS, Given, axes_of
from shoal._runtime.bridges.labelled import require_aligned
from shoal._runtime.bridges.library import Library, own
from shoal._runtime.channels import default_channel
from shoal._runtime.devices import CPU, Device
from shoal._runtime.launch import Launch
from shoal._runtime.operations import Operation
from shoal._runtime.streams import named_channel
from shoal._runtime.submitting import is_unwatched, submit
from shoal._runtime.threading_state import this_thread
from shoal._runtime.transcript import Result
from shoal._runtime.views import Shape, View, channel_for


class Submission:
    """One call's way to its device. It gathers what must come before and after the launches.

    `views` choose the stream, unless one is named.
    """

    def __init__(self, destination: Destination, views: Sequence[View], stream: Any = None) -> None:
        self.device, self.home, self.library = destination
        if this_thread.recorder is not None:
            self.home, self.library = self.device, VIEWS if self.library is VIEWS else own()
        self._named = named_channel(stream, self.device)
        self.channel = self._named or channel_for(self.device, views)
        self.waits = False
        self.before: list[Operation] = []
        self.after: list[Operation] = []
        self._results: list[Given | View] = []
        if (transcript := this_thread.transcript) is not None and transcript.choosers is None:
            transcript.choosers = views

    def input(self, view: View, must_copy: bool = False) -> View:
        """The view, or a contiguous copy of it on this device."""
        if view.device is self.device and not must_copy:
            return view
        copy = allocate(view.shape, view.dtype, self.channel)
        self.before += copying(copy, view, self.channel)
        return copy

    def changed(self, view: View, is_partial: bool = True) -> View:
        """Where on this device to change a view. If only in part, that starts with its values."""
        if view.device is self.device:
            return view
        here = self.input(view) if is_partial else allocate(view.shape, view.dtype, self.channel)
        self.after += copying(view, here, self.channel)
        return here

    def output(
        self, shape: Shape, dtype: DType, out: Given | None, is_partial: bool = False
    ) -> View:
        """Where on this device to write a result."""
        if out is not None:
            check_target(out.view, shape, dtype)
        return self.changed(self.result(shape, dtype, out), is_partial and out is not None)

    def result(self, shape: Shape, dtype: DType, out: Given | None = None) -> View:
        """The next of the call's results: the caller's array, or new memory at the call's home."""
        self.waits |= self.library.returns_on_host
        if out is not None:
            self._results.append(out)
            return out.view
        if self.home is CPU and self.device is not CPU:
            view = self.library.empty_for_download(shape, dtype, self.device)
        else:
            home = self.channel if self.home is self.device else default_channel(self.home)
            view = self.library.empty(shape, dtype, home)
        self._results.append(view)
        return view

    def begin(self) -> None:
        """Make the copies so far, for a function that goes on to call others."""
        before, self.before = self.before, []
        if before:
            submit(self.channel, before)

    def run(self, launches: Sequence[Launch] = ()) -> None:
        operations = [*self.before, *launches, *self.after]
        can_fail = any(type(each) is Launch and each.template.explain for each in operations)
        is_unheard = can_fail and is_unwatched(self.channel, self._named is not None)
        if (transcript := this_thread.transcript) is not None:
            transcript.waits |= self.waits
        submit(self.channel, operations, self.waits or is_unheard)

    def results(self) -> list[Any]:
        """The caller's object for each."""
        return [
            handed_over(each, self.library) if isinstance(each, View) else each.array
            for each in self._results
        ]

    def submit(self, launches: Sequence[Launch] = ()) -> Any:
        """Run, and give the caller's object for the result, or a tuple of them for several."""
        self.run(launches)
        results = self.results()
        return results[0] if len(results) == 1 else tuple(results)


def submission_for(
    arrays: Sequence[Given],
    others: Sequence[Given] = (),
    device: Device | None = None,
    stream: Any = None,
) -> Submission:
    """`arrays` give the results their type. `others` only help to decide the device and stream."""
    residents = [(each.view.device, each.library, True) for each in arrays]
    residents += [(each.view.device, each.library, False) for each in others]
    destination = place(tuple(residents), device)
    if (recorder := this_thread.recorder) is not None:
        destination = destination._replace(device=device or recorder.device)
    return Submission(destination, [each.view for each in (*arrays, *others)], stream)


def handed_over(view: View, library: Library) -> Any:
    """The caller's object for a new view."""
    value = library.result(view)
    if (transcript := this_thread.transcript) is not None:
        transcript.results.append(Result(value, view, library))
    return value


def require_paired(part: slice = slice(None), /, **arrays: Given) -> None:
    """Refuse arrays whose labels disagree, from the last axes on. `part` cuts the first's axes."""
    if next(iter(arrays.values())).library.has_labels:
        (first, axes), *others = [(name, axes_of(each.array)) for name, each in arrays.items()]
        require_aligned([(first, axes[part]), *others])
