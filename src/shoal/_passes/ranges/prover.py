"""Proves linear inequalities from what is known at one place in a function.

A value is unspecified where its guard fails, so nothing that follows from its definition is used
unless the guard is known to hold. Every search has a fixed budget, and giving up is always safe.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from shoal._ir.nodes import FALSE, TRUE, Value
from shoal._ir.ops import COMPARISONS
from shoal._ir.types import Type
from shoal._passes.conditions import Outcomes, opposite, outcome_of, required
from shoal._passes.ranges.linear import Linear

_LOGIC = ("not", "and", "or", "select")
# The steps of one search, and how deep it and the reading of a condition may go.
_STEPS, _SEARCH_DEPTH, _CONDITION_DEPTH = 48, 10, 8
# How many facts on one value a set of premises keeps: the latest.
_FACTS_KEPT = 8


class Known(NamedTuple):
    """What an integer's definition says: its limits, facts on it, and a form that it equals."""

    low: int
    high: int
    facts: Sequence[Linear] = ()
    form: Linear | None = None


@dataclass
class Premises:
    """The outcomes and facts that follow from a guard, a loop or passed checks.

    A fact is listed under each of its values.
    """

    outcomes: Outcomes = field(default_factory=dict)
    facts: dict[Value, list[Linear]] = field(default_factory=dict)

    def add(self, fact: Linear) -> None:
        for value in fact.terms:
            if fact not in (listed := self.facts.get(value, [])):
                self.facts[value] = [fact, *listed][:_FACTS_KEPT]


def limits(type: Type) -> Known:
    low = -(1 << type.bits - 1) if type.kind == "i" else 0
    return Known(low, low + (1 << type.bits) - 1)


def compares_integers(value: Value) -> bool:
    return value.op in COMPARISONS and value.args[0].type.is_integer


class Prover:
    """A bounded search for proofs from `premises`, which the caller sets for each place."""

    def __init__(self) -> None:
        self.premises: list[Premises] = []
        self.decided: Outcomes = {}
        self._known: dict[Value, Known] = {}
        self._order: dict[Value, int] = {}
        self._steps = 0

    def define(self, value: Value, known: Known) -> None:
        self._known[value] = known
        self._order.setdefault(value, len(self._order))

    def form(self, value: Value) -> Linear:
        return self._about(value).form or Linear.of(value)

    def proves(self, claim: Linear) -> bool:
        self._steps = _STEPS
        return self._search(claim, ())

    def interval(self, form: Linear) -> tuple[int, int]:
        """The limits of a form, narrowed by each fact on its values alone."""
        low = high = form.constant
        for value, multiple in form.terms.items():
            least, most = self.narrowed(value, list(self._facts(value)))
            low += multiple * (least if multiple > 0 else most)
            high += multiple * (most if multiple > 0 else least)
        return low, high

    def narrowed(self, value: Value, facts: Sequence[Linear]) -> tuple[int, int]:
        low, high, _, _ = self._about(value)
        for fact in facts:
            if multiple := fact.terms.get(value):
                rest = self._extremes(fact.replacing(value, 0))[1]
                if multiple > 0:
                    low = max(low, -(rest // multiple))
                else:
                    high = min(high, rest // -multiple)
        return low, high

    def decide(self, condition: Value, depth: int = 3) -> Value | None:
        """`TRUE` or `FALSE`, if a boolean can be shown to be that here."""
        if found := self._outcome(condition, 0):
            return found
        if not depth or not self._is_specified(condition):
            return None
        if condition.op in _LOGIC:
            return outcome_of(condition.op, *(self.decide(a, depth - 1) for a in condition.args))
        return self._compare(condition) if compares_integers(condition) else None

    def assume(self, condition: Value, outcome: Value, into: Premises) -> None:
        """Add what follows from a condition to `into`, which must be among `self.premises`."""
        self._steps = _STEPS
        self._assume(condition, outcome, into)

    @contextmanager
    def supposing(self, condition: Value, outcome: Value) -> Iterator[Premises]:
        self._steps = _STEPS
        with self._supposing(condition, outcome) as premises:
            yield premises

    @contextmanager
    def _supposing(self, condition: Value, outcome: Value) -> Iterator[Premises]:
        self.premises.append(Premises())
        self._assume(condition, outcome, self.premises[-1])
        yield self.premises[-1]
        self.premises.pop()

    def _about(self, value: Value) -> Known:
        known = self._known.get(value)
        return known if known and self._is_specified(value) else limits(value.type)

    def _is_specified(self, value: Value, depth: int = 3) -> bool:
        return value.guard is TRUE or self._outcome(value.guard, depth) is TRUE

    def _outcome(self, condition: Value, depth: int) -> Value | None:
        """What the premises say of a boolean, with no search."""
        if condition.op == "const":
            return condition
        for premises in self.premises:
            if condition in premises.outcomes:
                return premises.outcomes[condition]
        if condition.guard is not TRUE and not (depth and self._is_specified(condition, depth - 1)):
            return None
        if depth and condition.op in _LOGIC and condition not in self.decided:
            return outcome_of(condition.op, *(self._outcome(a, depth - 1) for a in condition.args))
        return self.decided.get(condition)

    def _facts(self, value: Value) -> Iterator[Linear]:
        for premises in reversed(self.premises):
            yield from premises.facts.get(value, ())

    def _extremes(self, form: Linear) -> tuple[int, int]:
        low = high = form.constant
        for value, multiple in form.terms.items():
            least, most, _, _ = self._about(value)
            low += multiple * (least if multiple > 0 else most)
            high += multiple * (most if multiple > 0 else least)
        return low, high

    def _search(self, claim: Linear, used: tuple[Linear | None, ...]) -> bool:
        """Cancel the claim's latest value against each thing that bounds it, and go on."""
        low, high = self._extremes(claim)
        self._steps -= 1
        if low >= 0 or high < 0 or self._steps < 0 or len(used) > _SEARCH_DEPTH:
            return low >= 0
        value = max(claim.terms, key=lambda each: self._order.get(each, -1))
        multiple, known = claim.terms[value], self._about(value)
        if known.form and self._search(claim.replacing(value, known.form), (*used, None)):
            return True
        for fact in (*self._facts(value), *known.facts):
            applies = fact.terms[value] * multiple > 0 and used.count(fact) < 2
            if applies and self._search(claim.cancelling(value, fact), (*used, fact)):
                return True
        if value.op == "select" and not known.form and self._in_both_cases(claim, value, used):
            return True
        limit = known.low if multiple > 0 else known.high
        return len(claim.terms) > 1 and self._search(claim.replacing(value, limit), (*used, None))

    def _in_both_cases(self, claim: Linear, select: Value, used: tuple[Linear | None, ...]) -> bool:
        if self._steps < 0 or not self._is_specified(select):
            return False
        condition, holds = select.args[0], True
        settled = self._outcome(condition, 2)
        for outcome, arm in zip((TRUE, FALSE), select.args[1:], strict=True):
            if holds and settled is not opposite(outcome):
                with self._supposing(condition, outcome):
                    holds = self._search(claim.replacing(select, self.form(arm)), (*used, None))
        return holds

    def _compare(self, comparison: Value) -> Value | None:
        if signed := self._signed_operands(comparison):
            a, b = signed
            if self.proves(a) and self.proves(b.minus(a).minus(1)):
                return TRUE
            return None
        a, b = map(self.form, comparison.args)
        gap, op = b.minus(a), comparison.op
        if op in ("lt", "le"):
            gap = gap.minus(op == "lt")
            return TRUE if self.proves(gap) else FALSE if self.proves(_denied(gap)) else None
        if gap == Linear({}):
            return TRUE if op == "eq" else FALSE
        # An index is compared with every place of an array, which is too many for a search each.
        is_place = any(not side.terms and side.constant for side in (a, b))
        low, high = self.interval(gap)
        differs = low > 0 or high < 0
        if differs or (not is_place and (self.proves(gap.minus(1)) or self.proves(_denied(gap)))):
            return FALSE if op == "eq" else TRUE
        return None

    def _signed_operands(self, comparison: Value) -> tuple[Linear, Linear] | None:
        """`a` and `b`, if this is the test of `0 <= a < b` that compares them as unsigned."""
        if comparison.op != "lt" or comparison.args[0].type.kind != "u":
            return None
        forms = []
        for arg in comparison.args:
            source = arg.args[0].type if arg.op == "cast" and self._is_specified(arg) else None
            if source and (source.kind, source.bits) == ("i", arg.type.bits):
                forms.append(self.form(arg.args[0]))
            elif arg.op == "const" and not arg.attr >> arg.type.bits - 1:
                forms.append(Linear.of(arg))
            else:
                return None
        return forms[0], forms[1]

    def _assume(self, condition: Value, outcome: Value, into: Premises) -> None:
        # Left to right, since a first operand is often the guard of the second.
        pending = [(condition, outcome, 0)]
        while pending:
            value, outcome, depth = pending.pop()
            if value.op == "const" or value in into.outcomes:
                continue
            into.outcomes[value] = outcome
            if depth < _CONDITION_DEPTH and self._is_specified(value):
                parts = required(value, outcome) or self._remaining(value, outcome)
                for fact in self._meaning(value, outcome) if compares_integers(value) else ():
                    into.add(fact.reduced())
                    parts += self._choices(fact)
                pending += ((*part, depth + 1) for part in reversed(parts))

    def _remaining(self, value: Value, outcome: Value) -> list[tuple[Value, Value]]:
        """The operand that must have caused an outcome, since the other is known not to."""
        if value.op in ("and", "or") and self._outcome(value.args[0], 2) is opposite(outcome):
            return [(value.args[1], outcome)]
        return []

    def _choices(self, fact: Linear, depth: int = 1) -> Iterator[tuple[Value, Value]]:
        """The conditions of the selects in a fact that have an arm which would break it."""
        for value, multiple in fact.terms.items():
            for other in self._about(value).facts if depth else ():
                if other.terms[value] * multiple < 0:
                    yield from self._choices(fact.cancelling(value, other), depth - 1)
            if value.op == "select" and self._is_specified(value):
                for outcome, arm in zip((FALSE, TRUE), value.args[1:], strict=True):
                    if self._extremes(fact.replacing(value, self.form(arm)))[1] < 0:
                        yield value.args[0], outcome

    def _meaning(self, comparison: Value, outcome: Value) -> list[Linear]:
        signed = self._signed_operands(comparison) if outcome is TRUE else None
        if signed and self._search(signed[1], ()):
            return [signed[0], signed[1].minus(signed[0]).minus(1)]
        a, b = map(self.form, comparison.args)
        gap, op = b.minus(a), comparison.op
        if op in ("lt", "le"):
            gap = gap.minus(op == "lt")
            return [gap if outcome is TRUE else _denied(gap)]
        sides = [gap, gap.times(-1)]
        if (op == "eq") == (outcome is TRUE):
            return sides
        return [side.minus(1) for side in sides if self._steps > 0 and self._search(side, ())]


def _denied(claim: Linear) -> Linear:
    return claim.times(-1).minus(1)
