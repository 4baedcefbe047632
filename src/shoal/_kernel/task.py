"""One call of a library function on arrays: where it runs, and the copies around its launches."""

from collections.abc import Sequence
from typing import Any

from shoal._ir.types import DType
from shoal._kernel.placement import place
from shoal._kernel.plan import Given, check_target
from shoal._kernel.transfer import copying
from shoal._runtime.allocation import allocate
from shoal._runtime.bridges.labelled import require_aligned
from shoal._runtime.devices import Device
from shoal._runtime.libraries import axes_of, library_of, own, view_of
from shoal._runtime.operations import Launch, Operation, Touch
from shoal._runtime.streams import Stream, is_unwatched, named_stream, stream_of
from shoal._runtime.threading_state import this_thread
from shoal._runtime.views import Shape, View, dense_strides


def given(array: Any, name: str) -> Given:
    library = library_of(array)
    return Given(array, view_of(library, array, name), library)


def require_paired(part: slice = slice(None), /, **arrays: Given) -> None:
    """Refuse arrays whose labels disagree, from the last axes on. `part` cuts the first's axes."""
    if next(iter(arrays.values())).library.has_labels:
        (first, axes), *others = [(name, axes_of(each.array)) for name, each in arrays.items()]
        require_aligned([(first, axes[part]), *others])


class Task:
    """`arrays` give the results their type. `others` only help to decide the device and stream."""

    def __init__(
        self,
        arrays: Sequence[Given],
        others: Sequence[Given] = (),
        device: Device | None = None,
        stream: Stream | None = None,
    ) -> None:
        residents = [(each.view.device, each.library, True) for each in arrays]
        residents += [(each.view.device, each.library, False) for each in others]
        self.device, self._home, self.library = place(tuple(residents), device)
        if (recorder := this_thread.recorder) is not None:
            self.device = self._home = device or recorder.device
            self.library = own()
        self._chosen = named_stream(stream, self.device)
        views = [each.view for each in (*arrays, *others)]
        self.stream = self._chosen or stream_of(self.device, views)
        self._before: list[Operation] = []
        self._after: list[Operation] = []
        self._results: list[Given | View] = []

    def input(self, view: View, must_copy: bool = False) -> View:
        """The view, or a contiguous copy of it on this device."""
        if view.device is self.device and not must_copy:
            return view
        copy = allocate(view.shape, view.dtype, self.stream)
        self._before += copying(copy, view, self.stream)
        return copy

    def output(
        self, shape: Shape, dtype: DType, out: Given | None, is_partial: bool = False
    ) -> View:
        """Where on this device to write a result."""
        if out is not None:
            check_target(out.view, shape, dtype)
            self._results.append(out)
            return self.changed(out, is_partial)
        self._results.append(view := self.new(shape, dtype))
        return self._written(view, is_partial=False)

    def new(self, shape: Shape, dtype: DType) -> View:
        """Memory for a result, where the caller's arrays are."""
        home = self.stream if self._home is self.device else Stream.default(self._home)
        return self.library.empty(shape, dtype, home, dense_strides(shape))

    def finished(self, view: View) -> Any:
        """The caller's object for a `new` view that other calls have filled."""
        if self.library.returns_on_host:
            self.stream._run([Touch(view)], wait=True)
        return self.library.result(view)

    def changed(self, array: Given, is_partial: bool = True) -> View:
        """Where on this device to change one of the caller's arrays."""
        return self._written(array.view, is_partial)

    def _written(self, view: View, is_partial: bool) -> View:
        if view.device is self.device:
            return view
        here = self.input(view) if is_partial else allocate(view.shape, view.dtype, self.stream)
        self._after += copying(view, here, self.stream)
        return here

    def begin(self) -> None:
        """Make the copies so far, for a function that goes on to call others."""
        before, self._before = self._before, []
        if before:
            self.stream._run(before)

    def submit(self, operations: list[Launch]) -> Any:
        """Returns the caller's object for the result, or a tuple of them for several."""
        stream, library = self.stream, self.library
        waits = (library.returns_on_host and bool(self._results)) or (
            is_unwatched(stream, self._chosen) and any(launch.explain for launch in operations)
        )
        stream._run([*self._before, *operations, *self._after], waits)
        results = [library.result(r) if isinstance(r, View) else r.array for r in self._results]
        return results[0] if len(results) == 1 else tuple(results)
