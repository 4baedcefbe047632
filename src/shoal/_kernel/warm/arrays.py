"""Which of a transcript's arrays each operand is a part of, and how those may overlap."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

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
    value: Any = None  # the caller's array
    address: str = ""
    held: str = ""
    bare: Addressable | None = None
    is_used: bool = False
    is_read: bool = False
    is_written: bool = False
    is_near_write: bool = False  # whether its span meets a written one


@dataclass(eq=False)
class _Group:
    """Arrays that were there before the call, and whose spans meet.

    They are `tied`, and must lie so again, if one is written or an operand could be a part of any.
    """

    start: int
    end: int
    arrays: list[Tracked]
    is_tied: bool = False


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
        self._lasting = {each.view: each for each in (*given, *self.kept)}
        self._owners, self._memories = (
            {id(a.value): a for a in given},
            {v.memory for v in self._lasting},
        )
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
        for group in self._groups:
            if any(each.is_written for each in group.arrays):
                group.is_tied = True
                for array in group.arrays:
                    array.is_near_write = True

    @property
    def used(self) -> list[Tracked]:
        every = (*self.given, *self.kept, *self.new.values(), *self.supplied.values())
        return [each for each in every if each.is_used]

    def behind(self, view: View) -> list[Tracked]:
        """The arrays that a view may be a part of. Any of them gives its address."""
        if array := self.supplied.get(view) or self.new.get(view.memory):
            return [array]
        if view.device is not self._device or not view.size:
            return []
        if array := self._lasting.get(view):
            return [array]
        if view.memory.is_copy:
            return []
        start, end = view.span()
        at = bisect.bisect(self._groups, start, key=lambda group: group.start) - 1
        if at < 0 or end > (group := self._groups[at]).end:
            return []
        # Another library's array gets new memory with each view, and is that view's owner.
        if view.memory not in self._memories and (array := self._owners.get(id(view.owner))):
            return [array]
        group.is_tied = True
        return group.arrays

    def check_places(self, text: Text, modulus: int) -> None:
        """They must overlap as they did, and be aligned as they were up to a modulus."""
        spans: dict[str, _Span] = {}
        for arrays in self._tied_sets():
            first, *others = arrays
            base, ends = first.view.pointer, [end for each in arrays for end in each.view.span()]
            if modulus > 1:
                text.require(f"{first.address} % {modulus} == {text.constant(base % modulus)}")
            for other in others:
                offset = text.constant(other.view.pointer - base)
                text.require(f"{other.address} - {first.address} == {offset}")
            spans[first.address] = _Span(min(ends) - base, max(ends) - base, first.is_near_write)
        written = [address for address, span in spans.items() if span.is_written]
        if len(written) * (len(spans) - 1) > _MOST_PAIRS:
            text.require(f"{text.constant(_Apart([*spans.values()]))}({tuple_of(spans)})")
            return
        for a in written:
            ours = spans.pop(a)
            for b, theirs in spans.items():
                least, most = map(text.constant, (ours.start - theirs.end, ours.end - theirs.start))
                text.require(f"not {least} < {b} - {a} < {most}")

    def _tied_sets(self) -> Iterator[list[Tracked]]:
        for group in self._groups:
            used = [each for each in group.arrays if each.is_used]
            yield from [used] if group.is_tied and used else ([each] for each in used)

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
                array.is_written |= array.view.memory is view.memory or array.view.overlaps(view)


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
