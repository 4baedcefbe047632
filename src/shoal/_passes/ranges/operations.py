"""What each integer operation says of its result."""

from shoal._ir.nodes import FALSE, TRUE, Value
from shoal._ir.types import BOOL
from shoal._passes.ranges.linear import ZERO, Linear
from shoal._passes.ranges.prover import Known, Prover, limits

# The operations whose ranges follow from those of their operands.
TRANSPARENT = frozenset(
    ["add", "sub", "mul", "neg", "not", "abs", "shl", "shr", "quot", "rem", "and", "select", "cast"]
)
# No array is as long as this, so the sum of two indices does not wrap.
_LONGEST = 2**62 - 1
_MAX_TERMS = 4


def describe(prover: Prover, value: Value, settled: Value | None) -> Known:
    """What holds of an integer wherever its guard does. The prover has the premises there.

    `settled` is the outcome of a select's condition, if that is known.
    """
    if value.op == "sample_index" or (value.op == "param" and value.attr.role == "extent"):
        return Known(0, _LONGEST)
    if value.op == "lookup":
        entries = [entry.attr for entry in value.attr]
        return Known(min(entries), max(entries))
    if value.op == "select":
        return _select(prover, value, settled)
    if value.op == "cast" and value.args[0].type is BOOL:
        return Known(0, 1)
    if value.op not in TRANSPARENT or not value.args[0].type.is_integer:
        return limits(value.type)
    forms = [prover.form(arg) for arg in value.args]
    if form := _unwrapped(value, forms[0], forms[-1]):
        return _equal_to(prover, value, form)
    if value.op == "mul":
        corners = [a * b for a in prover.interval(forms[0]) for b in prover.interval(forms[1])]
        fits = all(map(value.type.holds, corners))
        return Known(min(corners), max(corners)) if fits else limits(value.type)
    return bounded_by(prover, value, _facts(prover, value, forms[0], forms[-1]))


def bounded_by(prover: Prover, value: Value, facts: list[Linear]) -> Known:
    prover.define(value, limits(value.type))
    return Known(*prover.narrowed(value, facts), [fact for fact in facts if len(fact.terms) > 1])


def _unwrapped(value: Value, a: Linear, b: Linear) -> Linear | None:
    """The result in exact arithmetic, if that is linear."""
    match value.op:
        case "add" | "sub":
            return a.plus(b, 1 if value.op == "add" else -1)
        case "mul" if not (a.terms and b.terms):
            return a.times(b.constant) if a.terms else b.times(a.constant)
        case "shl" if not b.terms:
            return a.times(1 << b.constant % value.type.bits)
        case "neg":
            return a.times(-1)
        case "not":
            return a.times(-1).minus(1)
        case "cast":
            return a
    return None


def _equal_to(prover: Prover, value: Value, form: Linear) -> Known:
    (low, high), whole = prover.interval(form), limits(value.type)
    stays_above = low >= whole.low or prover.proves(form.minus(whole.low))
    stays_below = high <= whole.high or prover.proves(form.times(-1).plus(whole.high))
    is_short = len(form.terms) <= _MAX_TERMS
    if stays_above and stays_below:
        return Known(max(low, whole.low), min(high, whole.high), form=form if is_short else None)
    if is_short and (stays_above or stays_below):
        # Wrapping at the top only makes a result less, and at the bottom only greater.
        excess = form.minus(Linear.of(value))
        return whole._replace(facts=[excess if stays_above else excess.times(-1)])
    return whole


def _select(prover: Prover, value: Value, settled: Value | None) -> Known:
    condition, a, b = value.args
    if settled:
        with prover.supposing(condition, settled):
            form = prover.form(a if settled is TRUE else b)
            return Known(*prover.interval(form), form=form)
    ends: list[int] = []
    for outcome, arm in ((TRUE, a), (FALSE, b)):
        with prover.supposing(condition, outcome):
            ends += prover.interval(prover.form(arm))
    whole = limits(value.type)
    return Known(max(min(ends), whole.low), min(max(ends), whole.high))


def _facts(prover: Prover, value: Value, a: Linear, b: Linear) -> list[Linear]:
    op, result = value.op, Linear.of(value)

    def up_to(most: Linear) -> list[Linear]:
        return [result, most.minus(result)]

    if op == "and":
        return [fact for side in (a, b) if prover.proves(side) for fact in up_to(side)]
    if op == "abs" and prover.proves(a.minus(limits(value.type).low + 1)):
        return up_to(ZERO.plus(max(map(abs, prover.interval(a)))))
    if op == "rem" and prover.proves(b.minus(1)):
        return up_to(b.minus(1))
    if op in ("quot", "shr") and not b.terms:
        divisor = b.constant if op == "quot" else 1 << b.constant % value.type.bits
        if divisor not in (0, -1):
            # The remainder has the divisor's sign, and is smaller.
            size = a.plus(result, -divisor).times(1 if divisor > 0 else -1)
            return [size, size.times(-1).plus(abs(divisor) - 1)]
    if (op == "shr" or (op == "quot" and prover.proves(b.minus(1)))) and prover.proves(a):
        return up_to(a)
    return []
