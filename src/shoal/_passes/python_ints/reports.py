"""What becomes of a sample whose Python int is too large for its use.

The sample fails if the int comes from a running product or from a constant beyond int64. Any other
int wraps. The launch reports that by writing the site's number plus one as its first failure,
without raising the failure count.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from shoal._errors import CompileError
from shoal._ir.builder import Builder
from shoal._ir.growth import growing
from shoal._ir.nodes import FALSE, TRUE, Carried, Loop, Value, const, loops, values
from shoal._ir.ops import is_pythons
from shoal._ir.program import CONTROL, Control, Function
from shoal._ir.types import I32, I64
from shoal._passes.python_ints.intervals import Intervals

_NONE = const(I32, 0)


class Reports:
    """The emitter of the checks that fail a sample, and of the record of where an int wrapped."""

    def __init__(self, b: Builder, function: Function, intervals: Intervals) -> None:
        self._b, self._sites, self._wrapped = b, function.sites, _NONE
        sources = {value: value.args for value in values(function.body)}
        for c in (c for loop in loops(function.body) for c in loop.carried):
            sources[c.inside] = sources[c.result] = c.initial, c.next
        self._sources = {v: [*filter(intervals.is_oversized, each)] for v, each in sources.items()}
        users = defaultdict(list)
        for value, each in self._sources.items():
            for source in each:
                users[source].append(value)
        pending = [value for value in sources if value.op == "big"]
        pending += (
            value for loop in (loops(function.body) if users else ()) for value in growing(loop)
        )
        self._must_not_wrap: set[Value] = set()
        while pending:
            if (value := pending.pop()) not in self._must_not_wrap:
                self._must_not_wrap.add(value)
                pending += users[value]

    def unless(self, holds: Value, culprit: Value) -> None:
        """Report the samples under the present guard for which a condition does not hold."""
        b = self._b
        if holds is TRUE:
            return
        if culprit in self._must_not_wrap:
            b.emit("check", holds, attr=self._blame(culprit))
            return
        wraps = b.both(b.guard, b.negation(holds))
        with b.under(TRUE):
            site = const(I32, self._blame(culprit) + 1)
            self._wrapped = b.emit("select", wraps, site, self._wrapped)

    def refuse_if_all_fail(self, culprit: Value) -> None:
        """Refuse the kernel if every sample would fail on this int, which is sure not to fit."""
        if self._b.is_unconditional and culprit in self._must_not_wrap:
            _, message, where = self._sites[self._blame(culprit)]
            raise CompileError(f"{message[0].upper()}{message[1:]}.\n{where}")

    @contextmanager
    def through(self, loop: Loop) -> Iterator[None]:
        """Make the loop that is built within this context carry the record of what has wrapped."""
        carried = Carried.starting_at(self._wrapped)
        self._wrapped = carried.inside
        yield
        carried.next, self._wrapped = self._wrapped, carried.initial
        if carried.next is not carried.inside and loop.enter is not FALSE:
            loop.carried.append(carried)
            self._wrapped = carried.result

    def finish(self) -> None:
        b = self._b
        with b.under(b.emit("rarely", b.emit("ne", self._wrapped, _NONE))):
            word = const(I64, Control.FIRST_FAILURE)
            b.emit("atomic_max", word, TRUE, b.cast(self._wrapped, I64), attr=CONTROL)

    def _blame(self, culprit: Value) -> int:
        """The site of the nearest of Python's operations that may have overflowed."""
        pending, seen = [culprit], {culprit}
        while not is_pythons(value := pending.pop(0)):
            pending += (fresh := [v for v in self._sources[value] if v not in seen])
            seen.update(fresh)
        site: int = value.attr.site if value.op == "big" else value.attr
        return site
