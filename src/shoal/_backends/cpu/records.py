"""Finds the loads, or the stores, that touch adjacent elements, as those of a Vec or a Mat do."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from shoal._backends.cpu import transposes
from shoal._backends.cpu.lanes import LONGEST_PACKED
from shoal._backends.cpu.memory import SHORT_RECORD
from shoal._backends.cpu.registers import Registers
from shoal._ir.analysis import accessed_type
from shoal._ir.nodes import Value
from shoal._ir.ops import MEMORY_OPS


class Record(NamedTuple):
    """A set of accesses to adjacent elements that are made at once, in the order of those.

    `step` is how many elements lie from one lane's to the next one's, or 0 if that is not known.
    """

    members: list[Value]
    step: int
    place: int = 0  # in the longer record that it is a piece of

    @property
    def is_packed(self) -> bool:
        """Whether each lane's elements come right after those of the lane before."""
        return self.step == len(self.members) <= LONGEST_PACKED

    @property
    def is_short(self) -> bool:
        """Whether the lanes are so close that it is best to go through memory in its order."""
        most = 8 * SHORT_RECORD // accessed_type(self.members[0]).bits
        return len(self.members) <= self.step <= most


def records_of(run: Sequence[Value], r: Registers) -> dict[Value, Record]:
    """The record of each access of a run that belongs to one."""
    found: dict[Value, Record] = {}
    ahead = set(run)
    for (root, step, *_), by_place in _neighbourhoods(run, r.varying).items():
        is_regular = _is_consecutive(root, ahead, r)
        if is_regular and step == 1:
            continue
        for members in _without_gaps(by_place):
            whole = Record(members, step * is_regular)
            pieces = transposes.pieces(len(members), r.lanes.width)
            records = (
                [whole]
                if whole.is_short
                else [Record(members[p], whole.step, p.start) for p in pieces]
            )
            found.update((member, record) for record in records for member in record.members)
    return found


def grows_by_one(value: Value, varying: set[Value]) -> Value | None:
    """The one operand of a sum that varies. If it grows by one a lane, so does the sum."""
    own = [arg for arg in value.args if arg in varying]
    return own[0] if value.op == "add" and len(own) == 1 else None


def _is_consecutive(value: Value | None, run: set[Value], r: Registers) -> bool:
    while value is not None and value in run:
        if value.op == "position":
            return True
        value = grows_by_one(value, r.varying)
    return value in r.firsts


def _neighbourhoods(run: Sequence[Value], varying: set[Value]) -> dict[Any, dict[int, Value]]:
    """Accesses whose offsets differ by constants, and that can be moved to one another."""
    groups: dict[Any, dict[int, Value]] = defaultdict(dict)
    latest: dict[Any, Any] = {}
    for at, value in enumerate(run):
        if value.op not in MEMORY_OPS:
            continue
        root, step, place = _linear(value.args[0])
        key: Any = (root, step, value.op, value.attr, value.guard, value.args[1])
        # A store does not pass another access to its array.
        if value.op != "load":
            before = latest.get(value.attr)
            is_open = before and before[:-1] == key and place not in groups[before]
            key = latest[value.attr] = before if before and is_open else (*key, at)
        if value.op in ("load", "store") and root in varying and root.op != "in_row":
            groups[key].setdefault(place, value)
    return groups


def _linear(offset: Value) -> tuple[Value, int, int]:
    """An offset as `root * step + place`."""
    step, place = 1, 0
    while offset.op in ("add", "mul") and any(arg.op == "const" for arg in offset.args):
        number, other = sorted(offset.args, key=lambda arg: arg.op != "const")
        if offset.op == "add":
            place += step * number.attr
        else:
            step *= number.attr
        offset = other
    return offset, step, place


def _without_gaps(by_place: dict[int, Value]) -> list[list[Value]]:
    stretches: list[list[Value]] = []
    for place in sorted(by_place):
        if place - 1 not in by_place:
            stretches.append([])
        stretches[-1].append(by_place[place])
    return stretches
