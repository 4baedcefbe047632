"""Python's // and % on integers.

No instruction set divides vectors of integers, so a float64 quotient is rounded and then mended
with the exact remainder.
"""

from collections.abc import Iterable
from itertools import starmap

from shoal._backends.cpu import arithmetic
from shoal._backends.cpu.assembler import Assembler, Reg, Regs, assign, constant, index
from shoal._backends.cpu.target import Target
from shoal._ir.nodes import Value
from shoal._ir.types import F64, I64, Type

# Adding this to a float under 2**51 leaves the nearest integer in its low bits.
_ROUNDER, _ROUNDER_BITS = 1.5 * 2**52, 0x4338 << 48
# An estimate has four roundings, so below this it is within a quarter of the quotient.
_LARGE = 2.0**49
_SMALL_BITS, _SMALL_DIVISOR_BITS = 49, 32
_COARSE_BITS = 14  # brings any quotient into the rounder's range


def divide(
    asm: Assembler, target: Target, divisor: Value, a: Regs, b: Regs, mask: Regs
) -> tuple[Regs, Regs]:
    """The quotients and the remainders, for the lanes of `mask`. `b` may be one scalar."""
    type, known = divisor.type, divisor.attr if divisor.op == "const" else None
    if known and known > 0 and known.bit_count() == 1:
        shift = "ashr" if type.kind == "i" else "lshr"
        pairs = [
            (asm.binary(shift, each, known.bit_length() - 1), asm.binary("and", each, known - 1))
            for each in a
        ]
    elif not a[0].width:
        pairs = [_scalar(asm, type, a[0], b[0])]
    else:
        division = _Division(asm, target, type, b, a, known)
        pairs = division.wide(mask) if type.bits == 64 else division.narrow()
    quotients, remainders = zip(*pairs, strict=True)
    return quotients, remainders


def _scalar(asm: Assembler, type: Type, a: Reg, b: Reg) -> tuple[Reg, Reg]:
    one, is_zero = constant(b.element, 1), asm.compare("eq", b, 0)
    if type.kind == "u":
        b = asm.select(is_zero, one, b)
        return asm.binary("udiv", a, b), asm.binary("urem", a, b)
    negates = asm.compare("eq", b, -1)
    b = asm.select(asm.binary("or", is_zero, negates), one, b)  # either could trap
    a = asm.select(negates, asm.binary("sub", constant(a.element, 0), a), a)
    return _floored(asm, asm.binary("sdiv", a, b), asm.binary("srem", a, b), b, False)


def _floored(asm: Assembler, q: Reg, r: Reg, b: Reg, is_positive: bool) -> tuple[Reg, Reg]:
    """Python's quotient and remainder, from a pair whose remainder may have the wrong sign."""
    if is_positive:
        is_over = asm.compare("slt", r, 0)
    else:
        signs_differ = asm.compare("slt", asm.binary("xor", r, b), 0)
        is_over = asm.binary("and", signs_differ, asm.compare("ne", r, 0))
    lower, rest = asm.binary("sub", q, 1), asm.binary("add", r, b)
    return asm.select(is_over, lower, q), asm.select(is_over, rest, r)


class _Division:
    """The emitter of one division of vectors, by a divisor for all lanes or one for each."""

    def __init__(
        self, asm: Assembler, target: Target, type: Type, b: Regs, a: Regs, known: int | None
    ) -> None:
        self._asm, self._target, self._type, self._known = asm, target, type, known
        self._width, self._inverse = a[0].width, None
        if not b[0].width:
            inverse = asm.binary("fdiv", constant("double", 1), self._float(b[0]))
            self._inverse, b = (
                asm.splat(inverse, self._width),
                (asm.splat(b[0], self._width),) * len(a),
            )
        self._pairs = list(zip(a, b, strict=True))

    def narrow(self) -> list[tuple[Reg, Reg]]:
        """Divide integers of up to 32 bits.

        Adding half a unit, with the divisor's sign, keeps the quotient clear of every integer.
        """
        asm, half, results = self._asm, self._number(0.5), []
        for a, b in self._pairs:
            factor = self._factor(b)
            moved = asm.binary(
                "fadd", self._float(a), asm.intrinsic("copysign", half, half, factor)
            )
            q = self._nearest(asm.binary("fsub", self._over(moved, factor), half))
            q = asm.convert("trunc", q, b.element)
            results.append((q, self._rest(a, q, b)))
        return results

    def wide(self, mask: Regs) -> list[tuple[Reg, Reg]]:
        """Divide 64-bit integers, by the shortest of three ways that suits all lanes."""
        asm, known = self._asm, self._known
        results = [[asm.variable(a), asm.variable(a)] for a, _ in self._pairs]

        def finish(pairs: Iterable[tuple[Reg, Reg]]) -> None:
            for variables, pair in zip(results, pairs, strict=True):
                assign(variables, pair)

        def any_of(conditions: Iterable[Reg]) -> Reg:
            return asm.any(tuple(asm.binary("and", *x) for x in zip(conditions, mask, strict=True)))

        def by_estimates() -> None:
            factors = [self._factor(b) for _, b in self._pairs]
            rows = [
                (a, b, f, self._over(self._float(a), f))
                for (a, b), f in zip(self._pairs, factors, strict=True)
            ]
            short = (self._mended(a, self._nearest(estimate), b) for a, b, _, estimate in rows)
            if known and 2**64 / _LARGE < abs(known) < 2**63:
                return finish(short)
            needs_two = any_of(self._needs_two(b, estimate) for _, b, _, estimate in rows)
            asm.fork(
                needs_two, lambda: finish(starmap(self._in_two_steps, rows)), lambda: finish(short)
            )

        if known and not 0 < known < 2**_SMALL_DIVISOR_BITS:
            by_estimates()
        else:
            is_big = any_of(starmap(self._is_big, self._pairs))
            asm.fork(is_big, by_estimates, lambda: finish(starmap(self._small, self._pairs)))
        return [(q.get(), r.get()) for q, r in results]

    def _is_big(self, a: Reg, b: Reg) -> Reg:
        """Whether the operands are too large for `_small`. Negative ones count as too large."""
        asm = self._asm
        if self._inverse:  # the limit is then worked out on the side, as a scalar
            fits = asm.compare("ult", asm.lane(b, index(0)), 2**_SMALL_DIVISOR_BITS)
            limit = asm.select(fits, index(2**_SMALL_BITS), index(0))
            return asm.compare("uge", a, asm.splat(limit, self._width))
        both = asm.binary("or", asm.binary("lshr", a, _SMALL_BITS - _SMALL_DIVISOR_BITS), b)
        return asm.compare("uge", both, 2**_SMALL_DIVISOR_BITS)

    def _small(self, a: Reg, b: Reg) -> tuple[Reg, Reg]:
        """Divide as `narrow` does. The remainder needs only the low half of a product."""
        asm, half, low = self._asm, self._number(0.5), 2**_SMALL_DIVISOR_BITS - 1
        if self._inverse:
            offset = asm.binary("fmul", self._inverse, half)
            x = asm.intrinsic("fmuladd", half, self._small_float(a), self._inverse, offset)
        else:
            x = asm.binary(
                "fdiv", asm.binary("fadd", self._small_float(a), half), self._small_float(b)
            )
        q = (
            arithmetic.cast(asm, x, F64, I64)
            if self._target.converts_int64
            else self._nearest(asm.binary("fsub", x, half))
        )
        rest = self._rest(a, asm.binary("and", q, low), asm.binary("and", b, low))
        return q, asm.binary("and", rest, low)

    def _small_float(self, a: Reg) -> Reg:
        asm = self._asm
        if self._target.converts_int64:
            return arithmetic.cast(asm, a, I64, F64)
        shifted = asm.convert("bitcast", asm.binary("or", a, _ROUNDER_BITS), "double")
        return asm.binary("fsub", shifted, self._number(_ROUNDER))

    def _needs_two(self, b: Reg, estimate: Reg) -> Reg:
        is_large = self._is_large(estimate)
        return (
            is_large
            if self._type.kind == "i"
            else self._asm.binary("or", is_large, self._asm.compare("slt", b, 0))
        )

    def _in_two_steps(self, a: Reg, b: Reg, factor: Reg, estimate: Reg) -> tuple[Reg, Reg]:
        asm = self._asm
        coarse = self._nearest(asm.binary("fmul", estimate, self._number(2**-_COARSE_BITS)))
        coarse = asm.binary("shl", coarse, _COARSE_BITS)
        rest = arithmetic.convert(asm, self._target, self._rest(a, coarse, b), I64, F64)
        both = asm.binary("add", coarse, self._nearest(self._over(rest, factor)))
        q, r = self._mended(
            a, asm.select(self._is_large(estimate), both, self._nearest(estimate)), b
        )
        if self._type.kind == "i":
            return q, r
        # With a divisor of 64 bits, the remainder's top bit does not tell its sign.
        is_huge, fits = asm.compare("slt", b, 0), asm.compare("uge", a, b)
        q = asm.select(is_huge, asm.convert("zext", fits, "i64"), q)
        return q, asm.select(is_huge, asm.select(fits, asm.binary("sub", a, b), a), r)

    def _is_large(self, estimate: Reg) -> Reg:
        size = (
            self._asm.intrinsic("fabs", estimate, estimate) if self._type.kind == "i" else estimate
        )
        return self._asm.compare("oge", size, self._number(_LARGE))

    def _mended(self, a: Reg, q: Reg, b: Reg) -> tuple[Reg, Reg]:
        is_positive = self._type.kind == "u" or (self._known or 0) > 0
        return _floored(self._asm, q, self._rest(a, q, b), b, is_positive)

    def _factor(self, b: Reg) -> Reg:
        """What `_over` takes for a divisor."""
        return self._inverse or self._float(b)

    def _over(self, x: Reg, factor: Reg) -> Reg:
        return self._asm.binary("fmul" if self._inverse else "fdiv", x, factor)

    def _nearest(self, x: Reg) -> Reg:
        shifted = self._asm.binary("fadd", x, self._number(_ROUNDER))
        return self._asm.binary("sub", self._asm.convert("bitcast", shifted, "i64"), _ROUNDER_BITS)

    def _rest(self, a: Reg, q: Reg, b: Reg) -> Reg:
        return self._asm.binary("sub", a, self._asm.binary("mul", q, b))

    def _float(self, a: Reg) -> Reg:
        return arithmetic.convert(self._asm, self._target, a, self._type, F64)

    def _number(self, number: float) -> Reg:
        return constant("double", number, self._width)
