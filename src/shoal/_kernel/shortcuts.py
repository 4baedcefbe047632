"""Runs calls that need no copy without sorting, checking and placing their arguments each time.

A shortcut keeps what planning decided. A call that differs in any way takes the full path.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from shoal._frontend.entry import Trace
from shoal._ir.types import INT64, DType
from shoal._kernel.arguments import Arguments
from shoal._kernel.launching import launch_of
from shoal._kernel.magnitudes import bits_for
from shoal._kernel.options import Options
from shoal._kernel.plan import Plan
from shoal._kernel.recent import Recent
from shoal._runtime.allocation import allocate
from shoal._runtime.devices import Device
from shoal._runtime.libraries import Library, library_of
from shoal._runtime.operations import Launch
from shoal._runtime.streams import is_unwatched, named_stream, stream_of
from shoal._runtime.threading_state import this_thread
from shoal._runtime.views import Shape, View

# All of a view that bears on a call which only reads it, but for its address.
form_of = operator.attrgetter("device", "dtype", "shape", "strides")

_MOST_KEPT = 512


class Shortcut(NamedTuple):
    """`results` starts each with its place among the operands. Words of `scratch` follow those."""

    device: Device
    library: Library
    launchers: Sequence[Callable[[list[Any]], Launch]]
    can_fail: bool
    results: Sequence[tuple[int, Shape, Shape, DType]]
    scratch: Sequence[int] = ()

    def run(self, operands: list[Any], views: Sequence[View], named: Any = None) -> list[Any]:
        """The caller's object for each result. `named` is the stream given in the call."""
        device, library, launchers, can_fail, results, scratch = self
        chosen = named_stream(named, device) if named or this_thread.entered else None
        stream = chosen or stream_of(device, views)
        made, launches = [], []
        for at, shape, strides, dtype in results:
            operands[at] = view = library.empty(shape, dtype, stream, strides)
            made.append(view)
        for size in scratch:
            operands.append(allocate((size,), INT64, stream, (1,)))
        for launcher in launchers:
            launches.append(launcher(operands))
        stream._run(
            launches, library.returns_on_host or (can_fail and is_unwatched(stream, chosen))
        )
        return [*map(library.result, made)]


class _Sorting(NamedTuple):
    """Where the arrays and the integers are, among arguments of some types."""

    arrays: list[tuple[int, Callable[[Any], View]]]
    integers: list[int]
    protocols: list[tuple[int, Library]]  # for arrays whose type does not tell their library


class Shortcuts:
    """Those of one kernel, for calls without `out=`."""

    def __init__(self) -> None:
        self._sortings: Recent[_Sorting] = Recent(_MOST_KEPT)
        self._known: Recent[tuple[Trace, Shortcut]] = Recent(_MOST_KEPT)

    def take(self, options: Options, values: Sequence[Any]) -> Any:
        """What the call returns, or `NotImplemented` if it has no shortcut."""
        types: tuple[Any, ...] = (*map(type, values),)
        sorting = self._sortings.get(types)
        if sorting is None or this_thread.recorder is not None:
            return NotImplemented
        for at, library in sorting.protocols:
            if library_of(values[at]) is not library:
                return NotImplemented
        operands, views = [*values], []
        for at in sorting.integers:
            types += (bits_for(values[at]),)
        for at, view_of in sorting.arrays:
            operands[at] = view = view_of(values[at])
            views.append(view)
        key = options.shortcut_key, types, *map(form_of, views)
        trace, shortcut = self._known.get(key, (None, None))
        if trace is None or shortcut is None or not trace.is_current():
            return NotImplemented
        operands += [None] * len(shortcut.results)
        return trace.rebuild(iter(shortcut.run(operands, views, options.stream)))

    def learn(
        self, options: Options, values: Sequence[Any], arguments: Arguments, plan: Plan
    ) -> None:
        if not plan.is_direct or options.progress or this_thread.recorder is not None:
            return
        if arguments.statics or len(arguments.sources) != len(values) or arguments.has_warned:
            return  # a compile-time value, a generator, or a warning to give again
        sorting = _Sorting([], [], [])
        for at, (parameter, library, _) in enumerate(arguments.sources):
            if library is not None and library.names_results:
                sorting.arrays.append((at, library.viewer(parameter.name)))
                if library.is_protocol:
                    sorting.protocols.append((at, library))
            elif library is None and type(values[at]) is int:
                sorting.integers.append(at)
            elif library is not None or type(values[at]) not in (float, bool):
                return
        launcher = functools.partial(launch_of, plan, max_steps=options.max_steps)
        results = [(at, *result[:3]) for at, result in enumerate(plan.results, plan.first_output)]
        scratch = [plan.scratch.words] if plan.scratch else []
        shortcut = Shortcut(plan.device, plan.library, [launcher], plan.can_fail, results, scratch)
        forms = (form_of(arguments.operands[at]) for at, _ in sorting.arrays)
        types: tuple[Any, ...] = (*map(type, values),)
        self._sortings.put(types, sorting)
        types += (*(bits_for(values[at]) for at in sorting.integers),)
        self._known.put((options.shortcut_key, types, *forms), (plan.trace, shortcut))
