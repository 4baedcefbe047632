"""Sums of adjoints, each of which knows the samples that it is meant for.

A value that a sample did not use may be NaN, and so may its partials. Multiplying those by an
adjoint of zero would not remove them, so such terms are left out with selects.
"""

import math
from typing import NamedTuple

from shoal._ir.builder import Builder, implies
from shoal._ir.nodes import TRUE, Value, const


class Reach(NamedTuple):
    """The samples for which one of some conditions holds, which is where `flag` does."""

    conditions: frozenset[Value]
    flag: Value


def _where(flag: Value) -> Reach:
    return Reach(frozenset({flag}), flag)


EVERYWHERE = _where(TRUE)


class Adjoint(NamedTuple):
    """An adjoint within its reach. Elsewhere it is unspecified, or zero if it `is_clean`."""

    value: Value
    reach: Reach
    is_clean: bool = False


class Adjoints:
    """The adjoints of a block's values, so far.

    An adjoint of zero counts as reaching nobody, unless this differentiation `is_nested` in
    another. There it may have a slope, as at the minimum of a square, so each product is tested.
    """

    def __init__(self, b: Builder, is_nested: bool = False) -> None:
        self._b, self.is_nested = b, is_nested
        self._sums: dict[Value, Adjoint] = {}
        # For a condition that narrows a reach: that reach, and the condition of its other part.
        self._narrows: dict[Value, tuple[Reach, Value]] = {}

    def pop(self, of: Value) -> Adjoint | None:
        return self._sums.pop(of, None)

    def total(self, of: Value) -> Value:
        """An adjoint for all samples."""
        found = self._sums.get(of)
        return const(of.type, 0) if found is None else self._cleaned(found)

    def of_unknown_reach(self, value: Value, within: Value = TRUE) -> Adjoint:
        """An adjoint whose reach is not known but by its value, which is right `within` a guard."""
        b, flag = self._b, within
        if not self.is_nested:
            with b.under(within):
                flag = b.both(within, b.emit("ne", value, const(value.type, 0)))
        return Adjoint(value, _where(flag), within is TRUE)

    def guarded(self, adjoint: Adjoint) -> Adjoint:
        """The adjoint of a value that has the builder's guard, reaching no further than that."""
        b, flag = self._b, adjoint.reach.flag
        if not self.is_nested or implies(flag, b.guard):
            return adjoint
        return Adjoint(adjoint.value, _where(b.both(b.guard, flag)))

    def scaled(self, adjoint: Adjoint, slope: Value) -> Adjoint:
        b, zero = self._b, const(slope.type, 0)
        product = b.emit("mul", slope, adjoint.value)
        is_finite = slope.op == "const" and math.isfinite(slope.attr)
        if self.is_nested and not is_finite:
            is_unused = b.emit(
                "and", b.emit("eq", adjoint.value, zero), b.emit("ne", product, product)
            )
            product = b.emit("select", is_unused, zero, product)
        return Adjoint(product, adjoint.reach, adjoint.is_clean and is_finite and b.guard is TRUE)

    def parted(self, adjoint: Adjoint, condition: Value) -> list[Adjoint]:
        """An adjoint for the samples that meet a condition, and for the others."""
        b, reach = self._b, adjoint.reach
        flags = b.both(reach.flag, condition), b.both(reach.flag, b.negation(condition))
        for flag, other in (flags, flags[::-1]):
            if flag is not reach.flag:
                self._narrows.setdefault(flag, (reach, other))
        return [Adjoint(adjoint.value, _where(flag)) for flag in flags]

    def add(self, to: Value, term: Adjoint) -> None:
        """Add a term that was computed under the builder's guard."""
        b, old = self._b, self._sums.get(to)
        if old is None:
            self._sums[to] = term
            return
        reach, is_unguarded = self._union(old.reach, term.reach), b.guard is TRUE
        if old.reach is not reach and old.reach.conditions != reach.conditions:
            old = Adjoint(self._cleaned(old), reach, is_clean=True)
        total = b.emit("add", old.value, term.value)
        if term.reach.conditions == reach.conditions or (term.is_clean and is_unguarded):
            self._sums[to] = Adjoint(total, reach, is_unguarded and old.is_clean and term.is_clean)
            return
        chosen = b.both(b.guard, term.reach.flag)
        with b.under(TRUE):
            self._sums[to] = Adjoint(
                b.emit("select", chosen, total, old.value), reach, old.is_clean
            )

    def _cleaned(self, adjoint: Adjoint) -> Value:
        if adjoint.is_clean:
            return adjoint.value
        with self._b.under(TRUE):
            zero = const(adjoint.value.type, 0)
            return self._b.emit("select", adjoint.reach.flag, adjoint.value, zero)

    def _union(self, a: Reach, b: Reach) -> Reach:
        for wide, narrow in ((a, b), (b, a)):
            if all(self._is_within(each, wide) for each in narrow.conditions):
                return wide
        whole, other = self._narrows.get(a.flag, (a, None))
        if other is b.flag:
            return whole
        return Reach(a.conditions | b.conditions, self._b.either(a.flag, b.flag))

    def _is_within(self, condition: Value, reach: Reach, depth: int = 4) -> bool:
        if condition in reach.conditions or reach.flag is TRUE:
            return True
        if not depth or condition not in self._narrows:
            return False
        wider = self._narrows[condition][0].conditions
        return all(self._is_within(each, reach, depth - 1) for each in wider)
