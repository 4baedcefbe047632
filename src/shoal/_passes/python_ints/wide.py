"""Works out what wrapping has lost of an integer, from the operations that made it.

Its size is a float, which is NaN where it cannot be told. Its high word is bits 64 to 127.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from shoal._ir.builder import Builder
from shoal._ir.nodes import FALSE, TRUE, Value, const
from shoal._ir.types import F64, I64, U64
from shoal._passes.python_ints.intervals import Interval
from shoal._passes.python_ints.needs import BITWISE

_HALF = 2**32
# An estimate's error is far below 2**63 if the integer has at most this many bits: the first after
# a few operations, and the second after all the passes of a loop.
SHARP_BITS, _LASTING_BITS = 108, 90


@dataclass(frozen=True, eq=False)
class Integer:
    """A Python int as its low 64 bits, with what is needed to recover the rest.

    It fits int64 unless `may_wrap` holds. If `is_sure`, it does not fit where that holds.

    It is the result of `op` on the `operands`, or else `op` is "fitting", "unsigned", "big",
    "estimated" or "lost". `detail` is a select's condition, a big number, or the estimate.
    """

    low: Value
    interval: Interval
    may_wrap: Value = FALSE
    op: str = "fitting"
    operands: tuple["Integer", ...] = ()
    detail: Value | int = 0
    depth: int = 0
    is_sure: bool = True


class Wide:
    """The emitter of arithmetic beyond 64 bits, for one use of an integer in one branch.

    `may_fail` says whether a size could be NaN. `trusts_estimates` says that nothing in the
    function can make an estimate NaN.
    """

    def __init__(self, b: Builder, trusts_estimates: bool) -> None:
        self._trusts_estimates = trusts_estimates
        self._b, self.may_fail = b, False
        self._estimates: dict[Integer, Value] = {}
        self._highs: dict[Integer, tuple[Value, Value]] = {}

    def size(self, x: Integer) -> Value:
        """The integer as a float. The estimate need only tell how often the low word wrapped."""
        e, low = self._e, self._float(x.low)
        if x.op in ("fitting", "unsigned", "big"):
            return self.estimate(x)
        wraps = e("rint", e("mul", e("sub", self.estimate(x), low), const(F64, 2.0**-64)))
        return e("add", e("mul", wraps, const(F64, 2.0**64)), low)

    def fits(self, x: Integer) -> Value:
        """Whether it fits int64. A wrapped low word is off by 2**64, which no rounding can hide."""
        if x.is_sure:
            return self._e("not", x.may_wrap)
        return self._is_below(self._e("sub", self.estimate(x), self._float(x.low)), 63)

    def estimate(self, x: Integer) -> Value:
        """The size, but for an error that may be large beside a small difference."""
        if x not in self._estimates:
            self._estimates[x] = self._estimate(x)
        return self._estimates[x]

    def _estimate(self, x: Integer) -> Value:
        e, operands = self._e, x.operands
        match x.op:
            case "fitting":
                return self._float(x.low)
            case "unsigned":
                return self._float(self._b.cast(x.low, U64))
            case "big":
                assert isinstance(x.detail, int)
                is_finite = x.detail.bit_length() < 1024
                return const(F64, x.detail if is_finite else math.inf * (-1) ** (x.detail < 0))
            case "estimated":
                assert isinstance(x.detail, Value)
                self.may_fail |= not self._trusts_estimates
                return x.detail
            case "lost":
                return self._if_known(e("not", x.may_wrap), self._float(x.low))
            case "select":
                return e("select", x.detail, *map(self.estimate, operands))
            case "add" | "sub":
                return self._sum(x)
            case "neg" | "abs":
                return e(x.op, self.estimate(operands[0]))
            case "mul" | "power" | "quot":
                op = {"mul": "mul", "power": "pow", "quot": "div"}[x.op]
                return e(op, *map(self.size, operands))
            case "shl":
                # A finite factor, so that a shifted zero stays zero.
                count = self._float(self._at_most(operands[1].low, 1023))
                return e("mul", self.size(operands[0]), e("exp2", count))
            case "shr":
                factor = e("exp2", e("neg", self._float(operands[1].low)))
                return e("mul", self.size(operands[0]), factor)
        high, is_known = self.high(x)
        is_known = e("and", is_known, self._fit_two_words(*operands))
        if x.op == "and":  # a mask may have removed the overflow
            high = e("select", x.may_wrap, high, e("shr", x.low, 63))
            is_known = e("or", is_known, e("not", x.may_wrap))
        return self._if_known(is_known, self._joined(high, x.low))

    def _sum(self, x: Integer) -> Value:
        e, (a, b) = self._e, x.operands
        first = self.estimate(a)
        total = e(x.op, first, self.estimate(b))
        signs = {a.interval.low < 0, a.interval.high <= 0}
        signs |= {(end < 0) == (x.op == "add") for end in b.interval}
        if min(a.interval.bits, b.interval.bits) <= SHARP_BITS or len(signs) == 1:
            return total
        # Where huge terms cancel, the two words may still hold what is left.
        slack = e("mul", e("abs", first), const(F64, 2.0**-10))
        is_blurred = e("lt", e("abs", total), slack)
        is_blurred = e("and", is_blurred, e("not", self._is_below(first, SHARP_BITS)))
        high, is_known = self.high(x)
        is_held = e("and", self._is_below(total, 126), self._is_below(first, 166))
        exact = self._if_known(e("and", is_known, is_held), self._joined(high, x.low))
        return e("select", is_blurred, exact, total)

    def high(self, x: Integer) -> tuple[Value, Value]:
        """The high word, and whether it could be told."""
        if x not in self._highs:
            self._highs[x] = self._high(x)
        return self._highs[x]

    def _high(self, x: Integer) -> tuple[Value, Value]:
        e = self._e
        if x.op == "fitting":
            return e("shr", x.low, 63), TRUE
        if x.op in ("unsigned", "big"):
            assert isinstance(x.detail, int)
            return const(I64, x.detail >> 64), TRUE
        if x.op not in ("select", "add", "sub", "mul", "neg", *BITWISE) and not _is_scaling(x):
            estimate = self.estimate(x)
            lost = e("sub", estimate, self._float(self._b.cast(x.low, U64)))
            high = self._b.cast(e("rint", e("mul", lost, const(F64, 2.0**-64))), I64)
            is_sharp = x.interval.bits <= _LASTING_BITS and not self.may_fail
            return high, TRUE if is_sharp else self._is_below(estimate, _LASTING_BITS)
        a, b = x.operands[0], x.operands[-1]
        (ah, has_a), (bh, has_b) = self.high(a), self.high(b)
        match x.op:
            case "select":
                return e("select", x.detail, ah, bh), e("select", x.detail, has_a, has_b)
            case "add":
                high = e("add", e("add", ah, bh), self._is_less(x.low, a.low))
            case "sub":
                high = e("sub", e("sub", ah, bh), self._is_less(a.low, b.low))
            case "neg":
                high = e("sub", e("neg", ah), self._is_less(const(I64, 0), a.low))
            case "mul":
                crossed = e("add", e("mul", ah, b.low), e("mul", a.low, bh))
                high = e("add", crossed, self._carry_of_product(a.low, b.low))
            case "shl":
                high = self._funnel(ah, a.low, e("sub", 64, b.low))
            case "not":
                high = e("not", ah)
            case _:
                high = e(x.op, ah, bh)
        return high, e("and", has_a, has_b)

    def _fit_two_words(self, *integers: Integer) -> Value:
        result = TRUE
        for x in integers:
            if x.interval.bits > 127:
                result = self._e("and", result, self._is_below(self.estimate(x), 126.99))
        return result

    def shifted(self, x: Integer, count: Value) -> tuple[Value, Value]:
        """The low word of `x >> count`, and whether it could be told."""
        e, (high, is_known) = self._e, self.high(x)
        beyond = e("shr", high, self._at_most(e("sub", count, 64), 63))
        low = e("select", e("lt", count, 64), self._funnel(high, x.low, count), beyond)
        is_held = TRUE if count.op == "const" and count.attr <= 64 else self._fit_two_words(x)
        return low, e("and", is_known, is_held)

    def divided(self, x: Integer, divisor: Value) -> tuple[Mapping[str, Value], Value]:
        """The low word of the "quot", the "rem", and whether they could be told."""
        e, (high, is_known) = self._e, self.high(x)
        quotient, rest = const(I64, 0), e("rem", high, divisor)
        # Long division, by digits so short that a float gives the nearest quotient or the next.
        for digit in self._halves(x.low):
            above = e("mul", self._float(rest), const(F64, _HALF))
            ratio = e("div", e("add", above, self._float(digit)), self._float(divisor))
            times = self._b.cast(e("rint", ratio), I64)
            rest = e("sub", e("add", e("shl", rest, 32), digit), e("mul", times, divisor))
            quotient = e("add", e("shl", quotient, 32), times)
        is_over = e("and", e("ne", rest, 0), e("lt", e("xor", rest, divisor), 0))
        results = {
            "quot": e("sub", quotient, self._b.cast(is_over, I64)),
            "rem": e("select", is_over, e("add", rest, divisor), rest),
        }
        return results, e("and", is_known, self._fit_two_words(x))

    def _carry_of_product(self, a: Value, b: Value) -> Value:
        """The high word of the product of two unsigned ones."""
        e, (a1, a0), (b1, b0) = self._e, self._halves(a), self._halves(b)
        upper, lower = self._halves(e("add", e("mul", a1, b0), self._halves(e("mul", a0, b0))[0]))
        carried = self._halves(e("add", e("mul", a0, b1), lower))[0]
        return e("add", e("mul", a1, b1), e("add", upper, carried))

    def _halves(self, word: Value) -> tuple[Value, Value]:
        e = self._e
        return e("and", e("shr", word, 32), _HALF - 1), e("and", word, _HALF - 1)

    def _funnel(self, high: Value, low: Value, count: Value) -> Value:
        """The low word of the pair `high`, `low`, shifted right by less than 64."""
        b, e = self._b, self._e
        kept = b.cast(e("shr", b.cast(low, U64), b.cast(count, U64)), I64)
        return e("or", kept, e("shl", e("shl", high, 1), e("sub", 63, count)))

    def _joined(self, high: Value, low: Value) -> Value:
        e = self._e
        wraps = self._float(e("sub", high, e("shr", low, 63)))
        return e("add", e("mul", wraps, const(F64, 2.0**64)), self._float(low))

    def _if_known(self, is_known: Value, size: Value) -> Value:
        self.may_fail |= is_known is not TRUE
        return self._e("select", is_known, size, const(F64, math.nan))

    def _is_less(self, a: Value, b: Value) -> Value:
        """1 if `a < b` as unsigned words, and otherwise 0."""
        cast = self._b.cast
        return cast(self._e("lt", cast(a, U64), cast(b, U64)), I64)

    def _is_below(self, size: Value, bits: float) -> Value:
        return self._e("lt", self._e("abs", size), const(F64, 2.0**bits))

    def _at_most(self, count: Value, most: int) -> Value:
        return self._e("select", self._e("lt", count, most), count, most)

    def _float(self, word: Value) -> Value:
        return self._b.cast(word, F64)

    def _e(self, op: str, *args: Value | int) -> Value:
        return self._b.emit(op, *(const(I64, x) if isinstance(x, int) else x for x in args))


def _is_scaling(x: Integer) -> bool:
    """Whether it is a shift to the left by 1 to 64."""
    return x.op == "shl" and x.operands[1].interval.low > 0 and x.operands[1].interval.high <= 64
