"""Walks a function in order, and notes what the ranges of its integers settle."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from shoal._ir.analysis import defined_in
from shoal._ir.nodes import FALSE, TRUE, Block, Carried, Loop, Value, loops, values
from shoal._ir.ops import MEMORY_OPS
from shoal._ir.types import BOOL, I32, I64, U32, U64, Type
from shoal._passes.conditions import Outcomes, following_from
from shoal._passes.ranges.invariants import Guess, guesses
from shoal._passes.ranges.linear import Linear
from shoal._passes.ranges.operations import TRANSPARENT, bounded_by, describe
from shoal._passes.ranges.prover import Known, Premises, Prover, compares_integers, limits

_Answer = TypeVar("_Answer")

# After this many surveys that each refute a guess, the rest of the guesses are given up.
_MAX_SURVEYS = 8


@dataclass
class Findings:
    """What a survey has proved about each operation, at the place where it stands.

    `outcomes` has a comparison's result, or the condition of a select, a check or an access.
    `narrower` has a type that holds the operands. `inclusive` has a loop's test of the form
    `counter <= bound`, if the counter stays below its type's limit. The values in `after_checks`
    may be wrong for a sample that has failed, since it still runs on to the end of its pass.
    """

    outcomes: Outcomes = field(default_factory=dict)
    narrower: dict[Value, Type] = field(default_factory=dict)
    inclusive: dict[Loop, Value] = field(default_factory=dict)
    after_checks: set[Value] = field(default_factory=set)


def survey(block: Block) -> Findings:
    """Assume every guess about the loops, and drop those that fail until the rest hold up."""
    wanted = _wanted(block)
    assumed = {
        loop: guesses(loop, [c for c in loop.carried if c.inside in wanted])
        for loop in loops(block)
    }
    for _ in range(_MAX_SURVEYS):
        attempt = _Survey(wanted, assumed)
        attempt.block(block)
        if attempt.is_sound:
            return attempt.findings
    attempt = _Survey(wanted, {loop: [] for loop in assumed})
    attempt.block(block)
    return attempt.findings


def _can_narrow(value: Value) -> bool:
    if value.op == "cast":
        return value.args[0].type is I64 and value.type.kind == "f"
    return value.op in ("quot", "rem")


def _wanted(block: Block) -> set[Value]:
    """The operations that ranges can change, and the integers that those depend on."""
    owners = {v: c for loop in loops(block) for c in loop.carried for v in (c.inside, c.result)}
    pending = [
        value
        for value in values(block)
        if compares_integers(value) or _can_narrow(value) or _condition(value)
    ]
    wanted: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in wanted:
            wanted.add(value)
            if c := owners.get(value):
                pending += (c.inside, c.initial, c.next)
            elif value.op in TRANSPARENT or compares_integers(value):
                pending += (arg for arg in value.args if arg.type.is_integer)
    return wanted


def _condition(value: Value) -> Value | None:
    """The operand by which a check or an access goes ahead, if it has one."""
    if value.op == "check":
        return value.args[0]
    return value.args[1] if value.op in MEMORY_OPS and value.args[1] is not TRUE else None


@dataclass
class _Pass:
    """The premises within one pass of a loop, or outside all loops."""

    at_top: list[Premises]
    guards: dict[Value, Premises] = field(default_factory=dict)
    checks: dict[Value, Premises] = field(default_factory=dict)  # by the guard of the checks
    can_fail: bool = False


class _Survey:
    """One walk over a function. Its findings hold if it `is_sound`: no guess was refuted."""

    def __init__(self, wanted: set[Value], assumed: dict[Loop, list[Guess]]) -> None:
        self.findings, self.is_sound = Findings(), True
        self._wanted, self._assumed = wanted, assumed
        self._prover, self._pass = Prover(), _Pass([])

    def block(self, block: Block) -> None:
        for node in block:
            if isinstance(node, Loop):
                self._loop(node)
            elif node in self._wanted:
                self._value(node)

    def _go_under(self, guard: Value, with_checks: bool = True) -> bool:
        """Give the prover the premises for a guard, and say whether checks are among them."""
        prover, here = self._prover, self._pass
        if guard not in here.guards:
            prover.premises = [*here.at_top]
            with prover.supposing(guard, TRUE) as here.guards[guard]:
                pass
        own = here.guards[guard]
        holding = [TRUE, *(each for each, outcome in own.outcomes.items() if outcome is TRUE)]
        checks = [here.checks[each] for each in holding if with_checks and each in here.checks]
        prover.premises = [*here.at_top, *checks, own]
        return bool(checks)

    def _ask(self, value: Value, question: Callable[[], _Answer]) -> _Answer:
        """Answer at a value's place, and note if the answer rests on checks of this pass."""
        has_checks = self._go_under(value.guard)
        answer = question()
        if has_checks and answer is not None:
            self._go_under(value.guard, with_checks=False)
            if question() != answer:
                self.findings.after_checks.add(value)
        return answer

    def _value(self, value: Value) -> None:
        prover, findings = self._prover, self.findings
        condition = value if compares_integers(value) else _condition(value)
        if value.op == "select":
            condition = value.args[0]
        if condition and value.op == "load":
            # Even a failed sample makes a `load`, so passed checks prove nothing about it.
            self._go_under(value.guard, with_checks=False)
            if prover.decide(condition) is TRUE:
                findings.outcomes[value] = TRUE
        elif condition and (outcome := self._ask(value, lambda: prover.decide(condition))):
            findings.outcomes[value] = outcome
            if value.type is BOOL and condition is value:
                prover.decided[value] = outcome
        if value.op == "check" and findings.outcomes.get(value) is not TRUE:
            self._passed(value)
        if _can_narrow(value) and (type := self._ask(value, lambda: self._narrower(value))):
            findings.narrower[value] = type
        if value.type.is_integer:
            settled = findings.outcomes.get(value)
            prover.define(value, self._ask(value, lambda: describe(prover, value, settled)))

    def _passed(self, check: Value) -> None:
        guard, condition, outcome = check.guard, check.args[0], TRUE
        if condition is FALSE:  # a `raise`: the samples that go on did not take its branch
            is_nested = guard.op == "and" and guard.guard is TRUE
            guard, condition = guard.args if is_nested else (TRUE, guard)
            outcome = FALSE
        self._pass.can_fail = True
        premises = self._pass.checks.setdefault(guard, Premises())
        self._go_under(guard)
        self._prover.assume(condition, outcome, premises)

    def _narrower(self, value: Value) -> Type | None:
        prover = self._prover
        forms = [prover.form(arg) for arg in value.args]

        def fit(type: Type) -> bool:
            low, high, _, _ = limits(type)
            return all(
                prover.proves(form.minus(low)) and prover.proves(form.times(-1).plus(high))
                for form in forms
            )

        if value.op == "cast":
            return I32 if fit(I32) else None
        types = (U32, U64) if value.type.bits == 64 else (U32,)
        return next((type for type in types if type is not value.type and fit(type)), None)

    def _loop(self, loop: Loop) -> None:
        prover, outer = self._prover, self._pass
        variables = {c.inside: c for c in loop.carried if c.inside in self._wanted}

        def holds(claim: Linear, of: Callable[[Carried], Value]) -> bool:
            placed = claim.mapped(lambda v: prover.form(of(variables[v]) if v in variables else v))
            return prover.proves(placed)

        # No failed sample starts a pass, so every check before it counts.
        self._go_under(loop.enter)
        assumed = [each for each in self._assumed[loop] if holds(each.claim, lambda c: c.initial)]
        self._pass = _Pass([*prover.premises, self._start(list(variables), assumed)])
        self.block(loop.body)

        self._find_inclusive_test(loop)
        self._go_under(TRUE)
        lasting = [each for each in assumed if each.lasts and holds(each.claim, lambda c: c.next)]
        self._go_under(loop.again)
        self._assumed[loop] = [
            each
            for each in assumed
            if each in lasting
            or (
                prover.proves(each.stride.mapped(prover.form))
                if each.stride
                else holds(each.claim, lambda c: c.next)
            )
        ]
        self.is_sound &= len(self._assumed[loop]) == len(assumed)
        outer.can_fail |= self._pass.can_fail
        self._pass = outer
        self._finish(loop, lasting)

    def _find_inclusive_test(self, loop: Loop) -> None:
        self._go_under(TRUE, with_checks=False)
        counters = {c.next for c in loop.carried if c.next.op == "add" and c.next.type is I64}
        for test in following_from(loop.again, TRUE):
            if test.op == "le" and test.args[0] in counters:
                room = self._prover.form(test.args[0]).times(-1).plus(limits(I64).high - 1)
                if test.args[1] not in defined_in([loop]) and self._prover.proves(room):
                    self.findings.inclusive[loop] = test

    def _start(self, variables: list[Value], assumed: list[Guess]) -> Premises:
        prover, premises = self._prover, Premises()
        facts = [each.claim.mapped(prover.form) for each in assumed]
        for fact in reversed(facts):
            premises.add(fact)
        for value in variables:
            prover.define(value, limits(value.type))
        for value in variables * 2:  # one's limits may come from another's
            prover.define(value, Known(*prover.narrowed(value, facts)))
        return premises

    def _finish(self, loop: Loop, lasting: list[Guess]) -> None:
        prover = self._prover
        self._go_under(TRUE)
        for c in loop.carried:
            if self._pass.can_fail:
                self.findings.after_checks.add(c.result)
            if c.result in self._wanted:
                claims = [each.claim for each in lasting if c.inside in each.claim.terms]
                facts = [claim.replacing(c.inside, Linear.of(c.result)) for claim in claims]
                prover.define(c.result, bounded_by(prover, c.result, facts))
