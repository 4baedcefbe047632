"""Which of a transcript's arrays each operand is a part of, and how those may overlap."""

import bisect
from dataclasses import dataclass
from typing import NamedTuple

from shoal._kernel.warm.text import Text, Unrepeatable, tuple_of
from shoal._runtime.bridges.library import Addressable
from shoal._runtime.devices import Device
from shoal._runtime.launch import Launch
from shoal._runtime.transcript import Transcript
from shoal._runtime.views import View

# With more pairs of arrays than this, sorting them is quicker than comparing each.
_MOST_PAIRS = 24


@dataclass(eq=False)
class Tracked:
    """An array of a transcript, and the expressions that stand for it in a warm call.

    `held` is its view, or the array itself if it is used through a `bare` library.
    """

    view: View
    address: str = ""
    held: str = ""
    bare: Addressable | None = None
    is_used: bool = False
    is_read: bool = False
    is_written: bool = False


@dataclass(eq=False)
class _Group:
    """Arrays that were there before the call, and whose spans meet. They must lie so again."""

    start: int
    end: int
    arrays: list[Tracked]


class _Span(NamedTuple):
    """The bytes of a group, counted from the address of its first array."""

    start: int
    end: int
    is_written: bool


class Arrays:
    """All the arrays of a transcript: those `given` as arguments, `kept`, `new` and `supplied`."""

    def __init__(self, transcript: Transcript, device: Device, given: list[Tracked]) -> None:
        self.given, self._device = given, device
        self.kept = [Tracked(view) for view in dict.fromkeys(transcript.kept)]
        made = (*transcript.temporaries, *(result.view for result in transcript.results))
        self.new = {view.memory: Tracked(view) for view in made}
        self.supplied = {supply.view: Tracked(supply.view) for supply in transcript.supplies}
        self._groups: list[_Group] = []
        for array in sorted([*given, *self.kept], key=lambda each: each.view.span()):
            if array.view.device is device and array.view.size:
                start, end = array.view.span()
                if not self._groups or self._groups[-1].end <= start:
                    self._groups.append(_Group(start, end, []))
                self._groups[-1].end = max(self._groups[-1].end, end)
                self._groups[-1].arrays.append(array)
        for launch in transcript.launches:
            self._note_uses(launch)

    @property
    def used(self) -> list[Tracked]:
        every = (*self.given, *self.kept, *self.new.values(), *self.supplied.values())
        return [each for each in every if each.is_used]

    def behind(self, view: View) -> list[Tracked]:
        """The arrays that a view may be a part of. Any of them gives its address."""
        if array := self.supplied.get(view) or self.new.get(view.memory):
            return [array]
        if view.device is not self._device or not view.size or view.memory.is_copy:
            return []
        start, end = view.span()
        at = bisect.bisect(self._groups, start, key=lambda group: group.start) - 1
        return self._groups[at].arrays if at >= 0 and end <= self._groups[at].end else []

    def check_places(self, text: Text, modulus: int) -> None:
        """They must overlap as they did, and be aligned as they were up to a modulus."""
        spans: dict[str, _Span] = {}
        for group in self._groups:
            first, *others = group.arrays
            if not first.is_used:
                continue
            base = first.view.pointer
            if modulus > 1:
                text.require(f"{first.address} % {modulus} == {text.constant(base % modulus)}")
            for other in others:
                offset = text.constant(other.view.pointer - base)
                text.require(f"{other.address} - {first.address} == {offset}")
            spans[first.address] = _Span(group.start - base, group.end - base, first.is_written)
        written = [address for address, span in spans.items() if span.is_written]
        if len(written) * (len(spans) - 1) > _MOST_PAIRS:
            text.require(f"{text.constant(_Apart([*spans.values()]))}({tuple_of(spans)})")
            return
        for a in written:
            ours = spans.pop(a)
            for b, theirs in spans.items():
                least, most = map(text.constant, (ours.start - theirs.end, ours.end - theirs.start))
                text.require(f"not {least} < {b} - {a} < {most}")

    def _note_uses(self, launch: Launch) -> None:
        for view in launch.operands:
            if isinstance(view, View):
                if not (arrays := self.behind(view)):
                    raise Unrepeatable
                for array in arrays:
                    array.is_used = True
        for view in launch.reads:
            for array in self.behind(view):
                array.is_read = True
        for view in launch.writes:
            for array in self.behind(view):
                array.is_written = True


class _Apart:
    """A test that many spans, at some addresses, keep clear of those that are written."""

    def __init__(self, spans: list[_Span]) -> None:
        self._spans = spans
        self._passed: tuple[int, ...] = ()

    def __call__(self, addresses: tuple[int, ...]) -> bool:
        if addresses != self._passed:
            pairs = zip(addresses, self._spans, strict=True)
            any_end = written_end = 0
            for start, end, is_written in sorted([(at + s, at + e, w) for at, (s, e, w) in pairs]):
                if start < (any_end if is_written else written_end):
                    return False
                any_end, written_end = max(any_end, end), max(written_end, end * is_written)
            self._passed = addresses
        return True
