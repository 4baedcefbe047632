"""Cheap tests of whether an operation's result may not fit int64."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from shoal._ir.builder import Builder
from shoal._ir.nodes import FALSE, TRUE, Value, const
from shoal._ir.types import F64, I64, U64
from shoal._passes.python_ints.intervals import INT64, Interval, result_of
from shoal._passes.python_ints.wide import Integer

# If one factor has no more bits than this, only the other is tested, with few false alarms.
_SMALL_BITS = 21
# Few terms have more bits than these, so testing a formula's terms gives few false alarms too.
_TERM_BITS = (56, 48, 40)
# A formula with fewer operations has each one tested. That costs no more, and gives no false alarm
# for a small difference of large terms.
_LEAST_STEPS = 5
_OF_FORMULAS = ("add", "sub", "mul", "neg")


class OverflowTest(NamedTuple):
    """A run-time test for overflow: the result fits int64 unless `holds` is true.

    If the test `is_sure` it gives no false alarms, so the result does not fit where it holds.
    """

    holds: Value
    is_sure: bool = True


def any_may_wrap(b: Builder, operands: Sequence[Integer]) -> Value:
    may_wrap = FALSE
    for x in operands:
        may_wrap = b.emit("or", may_wrap, x.may_wrap)
    return may_wrap


def overflow_test(b: Builder, op: str, low: Value, operands: Sequence[Integer]) -> OverflowTest:
    if line := _as_line(op, operands):
        x, slope, offset = line
        least, most = sorted((end - offset) * (1 if slope > 0 else -1) for end in INT64)
        return OverflowTest(_is_outside(b, x, -(-least // abs(slope)), most // abs(slope)))
    inherited = any_may_wrap(b, operands)
    if inherited is not FALSE and op in _OF_FORMULAS and (bounds := _safe_terms(op, operands)):
        return OverflowTest(any_outside(b, bounds), is_sure=False)
    own = _test_of_step(b, op, low, operands[0], operands[-1])
    if op == "and" and (masks := [x.low for x in operands if x.may_wrap is FALSE]):
        inherited = b.emit("and", inherited, b.emit("lt", masks[0], const(I64, 0)))
    if inherited is FALSE:
        return own
    return OverflowTest(b.emit("or", inherited, own.holds), is_sure=False)


def any_outside(b: Builder, bounds: Sequence[tuple[Integer, Interval]]) -> Value:
    found = any_may_wrap(b, [x for x, _ in bounds])
    for x, interval in bounds:
        found = b.emit("or", found, _is_outside(b, x, *interval))
    return found


def _safe_terms(op: str, operands: Sequence[Integer]) -> list[tuple[Integer, Interval]]:
    """Bounds on the terms of a long formula within which it fits, so that each needs one test."""
    for bound in map(Interval.of_bits, _TERM_BITS):
        found: dict[Integer, Interval] = {}
        if _given(bound, op, operands, found).fits:
            terms = [(x, each) for x, each in found.items() if x.op not in _OF_FORMULAS]
            return terms if 1 + len(found) - len(terms) >= _LEAST_STEPS else []
    return []


def _given(
    bound: Interval, op: str, operands: Sequence[Integer], found: dict[Integer, Interval]
) -> Interval:
    """A formula's interval, given a bound on its terms. Its parts' intervals go into `found`."""
    for x in (x for x in operands if x not in found):
        if x.op in _OF_FORMULAS:
            found[x] = _given(bound, x.op, x.operands, found)
        else:
            is_constant = x.low.op == "const" and x.may_wrap is FALSE
            found[x] = x.interval if is_constant else x.interval.within(bound)
    result = result_of(op, found[operands[0]], found[operands[-1]])
    assert result is not None
    return result


def _as_line(op: str, operands: Sequence[Integer]) -> tuple[Integer, int, int] | None:
    """`(x, slope, offset)`, if the result is `slope * x + offset` for an `x` that fits."""
    known = [each.low.op == "const" and each.may_wrap is FALSE for each in operands]
    if op not in ("add", "sub", "mul") or sum(known) != 1:
        return None
    x, number = operands[known.index(False)], operands[known.index(True)].low.attr
    if not (line := (x, 1, 0) if x.may_wrap is FALSE else _as_line(x.op, x.operands)):
        return None
    x, slope, offset = line
    if op == "mul":
        return (x, slope * number, offset * number) if number else None
    if op == "sub" and known[0]:
        return x, -slope, number - offset
    return x, slope, offset + (number if op == "add" else -number)


def _test_of_step(b: Builder, op: str, low: Value, x: Integer, y: Integer) -> OverflowTest:
    """The test for one operation whose operands fit int64."""
    if op in ("add", "sub"):
        term = y.low if op == "add" else b.emit("not", y.low)
        flips = b.emit("and", b.emit("xor", x.low, low), b.emit("xor", term, low))
        return OverflowTest(b.emit("lt", flips, const(I64, 0)))
    if op in ("neg", "abs") or (op == "quot" and y.interval.low < 0):
        return OverflowTest(_is_outside(b, x, -INT64.high, INT64.high), op != "quot")
    if op == "mul" and x.low is y.low:
        return OverflowTest(_is_outside(b, x, -(most := math.isqrt(INT64.high)), most))
    if op == "shl" and x.low.op == "const" and x.low.attr > 0:
        return OverflowTest(_is_outside(b, y, INT64.low, 63 - x.low.attr.bit_length()))
    if op == "shl":
        is_lost = b.emit("ne", b.emit("shr", low, y.low), x.low)
        return OverflowTest(b.emit("or", is_lost, _is_outside(b, y, INT64.low, 63)), is_sure=False)
    if op in ("mul", "power"):
        return OverflowTest((_is_large_product if op == "mul" else _is_large_power)(b, x, y), False)
    return OverflowTest(FALSE)


def _is_large_product(b: Builder, x: Integer, y: Integer) -> Value:
    small, large = sorted((x, y), key=lambda each: each.interval.bits)
    if small.interval.bits <= _SMALL_BITS:
        most = INT64.high >> small.interval.bits
        return _is_outside(b, large, -most, most)
    product = b.emit("mul", b.cast(x.low, F64), b.cast(y.low, F64))
    return b.emit("lt", const(F64, 2.0**62.99), b.emit("abs", product))


def _is_large_power(b: Builder, x: Integer, y: Integer) -> Value:
    if x.low.op == "const":
        most = math.ceil(63 / math.log2(max(abs(x.low.attr), 2))) - 1
        return _is_outside(b, y, INT64.low, most)
    each = b.emit("log2", b.emit("abs", b.cast(x.low, F64)))
    return b.emit("lt", const(F64, 62.99), b.emit("mul", each, b.cast(y.low, F64)))


def _is_outside(b: Builder, x: Integer, least: int, most: int) -> Value:
    low, high = x.interval.within(INT64)
    if max(low, least) > min(high, most):
        return TRUE
    if low < least and high > most:
        above = b.cast(b.emit("sub", x.low, const(I64, least)), U64)
        return b.emit("lt", const(U64, most - least), above)
    if low < least:
        return b.emit("lt", x.low, const(I64, least))
    return b.emit("lt", const(I64, most), x.low) if high > most else FALSE
