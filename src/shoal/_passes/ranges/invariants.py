"""Guesses at what holds at the top of every pass of a loop. Each has yet to be proved."""

from typing import NamedTuple

from shoal._ir.analysis import defined_in
from shoal._ir.counting import counting_of
from shoal._ir.nodes import TRUE, Carried, Loop, Value
from shoal._passes.conditions import following_from
from shoal._passes.ranges.linear import Linear
from shoal._passes.ranges.prover import compares_integers

# A loop would take years over this many passes, so a counter with small strides does not wrap.
_MAX_PASSES, _MAX_STRIDE = 2**58, 16


class Guess(NamedTuple):
    """A candidate invariant: a claim on a loop's variables, and on values from before it.

    It is proved by induction, or else from `stride`, a claim on how one pass changes a variable. If
    it `lasts`, it is trivially true of the initial values, and so may hold after the loop too,
    whether or not a sample enters.
    """

    claim: Linear
    stride: Linear | None = None
    lasts: bool = False


def guesses(loop: Loop, variables: list[Carried]) -> list[Guess]:
    found, counting = [], counting_of(loop)
    for c in variables:
        change = Linear.of(c.next).minus(Linear.of(c.inside))
        strides = _strides(c)
        for sign in (1, -1):
            # A wrong guess costs another survey.
            if any(isinstance(stride, int) and stride * sign < 0 for stride in strides or ()):
                continue
            gain = _gain(c).times(sign)
            found.append(Guess(gain, lasts=True))
            if strides and c.inside.type.bits == 64:
                room = gain.times(-1).plus(_MAX_PASSES * _MAX_STRIDE)
                found.append(Guess(room, change.times(-sign).plus(_MAX_STRIDE)))
        found.append(Guess(Linear.of(c.inside)))
        if counting and strides and c is not counting.counter:
            found.append(Guess(_gain(counting.counter).minus(_gain(c))))
    return found + [Guess(claim) for claim in _tests(loop, variables)]


def _gain(c: Carried) -> Linear:
    return Linear.of(c.inside).minus(Linear.of(c.initial))


def _strides(c: Carried) -> list[Value | int] | None:
    """What a pass may add to a variable, or None if it may set it to something else."""
    strides: list[Value | int] = []
    pending, seen = [c.next], {c.inside}
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if value.op == "select":
            pending += value.args[1:]
        elif value.op in ("add", "sub"):
            pending.append(value.args[0])
            stride, sign = value.args[1], 1 if value.op == "add" else -1
            strides.append(sign * stride.attr if stride.op == "const" else stride)
        else:
            return None
    return strides


def _tests(loop: Loop, variables: list[Carried]) -> list[Linear]:
    """The comparisons that let a loop go on, as the next pass sees them."""
    tops, inner = {c.next: c.inside for c in variables}, defined_in([loop])

    def seen(value: Value, depth: int = 2) -> Linear | None:
        if value in tops or value not in inner:
            return Linear.of(tops.get(value, value))
        if value.op not in ("add", "sub") or not depth:
            return None
        a, b = (seen(arg, depth - 1) for arg in value.args)
        return a and b and a.plus(b, 1 if value.op == "add" else -1)

    claims = []
    for test, outcome in following_from(loop.again, TRUE).items():
        if compares_integers(test) and (a := seen(test.args[0])) and (b := seen(test.args[1])):
            if test.op in ("eq", "ne"):
                claims += [b.minus(a).minus(1), a.minus(b).minus(1)]
            elif outcome is TRUE:
                claims.append(b.minus(a).minus(test.op == "lt"))
            else:
                claims.append(a.minus(b).minus(test.op == "le"))
    return claims
