"""Makes a repeated call cheap, by replaying what its full planning came to.

The second call of a kind is planned in full with a transcript. From that comes one generated
function, which checks that its arguments are alike, fills the templates and submits them. If they
are not, it says `MISSED` before it has changed anything, and the call is planned in full.
"""

import functools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, TypeVar, cast

from shoal._errors import warnings_given
from shoal._frontend.contract import are_unchanged
from shoal._frontend.tracer import Dependency
from shoal._kernel.recent import Recent
from shoal._kernel.warm.text import MISSED
from shoal._kernel.warm.writer import WarmCall, warm_call
from shoal._runtime.bridges import library_of
from shoal._runtime.bridges.library import Addressable
from shoal._runtime.threading_state import this_thread
from shoal._runtime.transcript import Transcript
from shoal._runtime.views import View, Viewing, view_in

_F = TypeVar("_F", bound=Callable[..., Any])

_MOST_KINDS, _MOST_OF_A_KIND = 512, 16
# A kind that goes on missing is seldom learnt, since that costs several calls.
_EAGER_MISSES, _MISSES_PER_TRY, _MISSES_FOR_A_FAILED_TRY = 24, 64, 7
_LONGEST_SORTED, _DEEPEST_SORTED = 32, 3


class _Kind:
    """Calls that look alike at a glance: their warm calls, newest first, and their misses."""

    def __init__(self) -> None:
        self.calls: dict[WarmCall, Sequence[Dependency]] = {}
        self.misses = 0


class Dispatcher:
    """The warm calls of one function.

    Each takes a key that must be the very same, the stream that the call names, and then the call's
    values: arrays, numbers and constants, in any tuples, lists and dicts. Try `latest`, then `run`.
    """

    def __init__(self) -> None:
        self.latest: WarmCall = _miss
        self._previous: WarmCall = _miss
        self._kinds: Recent[_Kind] = Recent(_MOST_KINDS)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dispatcher, ()  # its calls hold addresses

    def run(self, planned: Callable[[bool], Any], key: object, stream: Any, *values: Any) -> Any:
        """`planned` makes the call in full. It is told if a transcript is for these values."""
        if this_thread.recorder is not None or this_thread.transcript is not None:
            return planned(False)
        latest, previous = self.latest, self._previous
        if (result := previous(key, stream, *values)) is not MISSED:
            self.latest, self._previous = previous, latest
            return result
        glance = _glance(values, _DEEPEST_SORTED)
        kind = self._kinds.get(glance) or self._kinds.put(glance, _Kind())
        for call in kind.calls:
            is_untried = call is not latest and call is not previous
            if is_untried and (result := call(key, stream, *values)) is not MISSED:
                self.latest, self._previous = call, latest
                return result
        kind.misses += 1
        if kind.misses == 1 or (kind.misses > _EAGER_MISSES and kind.misses % _MISSES_PER_TRY):
            return planned(False)
        transcript, warnings = Transcript(), warnings_given[0]
        try:
            this_thread.transcript = transcript
            result = planned(True)
        finally:
            this_thread.transcript = None
        made = warm_call(transcript, key, values, result) if warnings == warnings_given[0] else None
        if made is None:
            kind.misses += _MISSES_FOR_A_FAILED_TRY
            return result
        # A stale call would keep the old values of globals alive.
        current = [pair for pair in kind.calls.items() if are_unchanged(pair[1])]
        stale = kind.calls.keys() - dict(current).keys()
        kind.calls = dict([(made, transcript.dependencies), *current][:_MOST_OF_A_KIND])
        self.latest, self._previous = made, _miss if latest in stale else latest
        return result

    def __call__(self, planned: Callable[..., Any], stream: Any, *values: Any) -> Any:
        """Both steps, with no key. `planned` takes the values, and then what `run` tells it."""
        result = self.latest(None, stream, *values)
        if result is MISSED:
            return self.run(functools.partial(planned, *values), None, stream, *values)
        return result


def dispatched(function: _F) -> _F:
    """Give warm calls to a function that keeps to what a `Transcript` takes for granted."""
    dispatcher = Dispatcher()

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = dispatcher.latest(None, None, args, kwargs)
        if result is MISSED:
            return dispatcher.run(lambda _: function(*args, **kwargs), None, None, args, kwargs)
        return result

    return cast(_F, call)


def _miss(*_: Any) -> Any:
    return MISSED


def _glance(value: Any, depth: int) -> Any:
    """A key that is the same for values which one warm call serves, and holds no array."""
    cls = type(value)
    if cls is tuple or cls is list or cls is dict:
        if not depth or len(value) > _LONGEST_SORTED:
            return len(value)
        return tuple([_glance(x, depth - 1) for x in (value.values() if cls is dict else value)])
    if cls is str or cls is bool:
        return value
    if cls is FunctionType:
        return id(value.__code__)  # a closure that is made anew may fit the same call
    if isinstance(value, Viewing):
        return view_in(value).shape
    is_array = cls is View or (
        isinstance(library := library_of(value), Addressable) and library.is_bare(value)
    )
    return (cls, value.shape) if is_array else cls
