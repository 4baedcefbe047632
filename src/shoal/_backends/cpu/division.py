"""Python's // and % on integers.

No instruction set divides vectors of integers, so a float64 quotient is rounded and then mended
with the exact remainder.
"""

from shoal._backends.cpu import arithmetic
from shoal._backends.cpu.assembler import Assembler, Reg, Regs, assign, constant
from shoal._backends.cpu.target import Target
from shoal._ir.nodes import Value
from shoal._ir.types import F64, I64, Type

# Adding this to a float under 2**51 leaves the nearest integer in its low bits.
_ROUNDER, _ROUNDER_BITS = 1.5 * 2**52, 0x4338 << 48
# An estimate has four roundings, so below this it is within a quarter of the quotient.
_LARGE = 2.0**49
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
        pairs = division.wide(a, mask) if type.bits == 64 else division.narrow(a)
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
    """From a remainder that is smaller than the divisor, but may have the other sign."""
    if is_positive:
        is_over = asm.compare("slt", r, 0)
    else:
        signs_differ = asm.compare("slt", asm.binary("xor", r, b), 0)
        is_over = asm.binary("and", signs_differ, asm.compare("ne", r, 0))
    lower, rest = asm.binary("sub", q, 1), asm.binary("add", r, b)
    return asm.select(is_over, lower, q), asm.select(is_over, rest, r)


class _Division:
    """Divides vectors by one divisor for all lanes, or by one for each."""

    def __init__(
        self, asm: Assembler, target: Target, type: Type, b: Regs, like: Regs, known: int | None
    ) -> None:
        self._asm, self._target, self._type, self._known = asm, target, type, known
        self._width = width = like[0].width
        self._is_shared, floats = not b[0].width, tuple(map(self._float, b))
        if self._is_shared:
            inverse = asm.binary("fdiv", constant("double", 1), floats[0])
            b, floats = ((asm.splat(each, width),) * len(like) for each in (b[0], inverse))
        self._b, self._factors = b, floats

    def narrow(self, a: Regs) -> list[tuple[Reg, Reg]]:
        """Half a unit towards the divisor's sign keeps a quotient clear of every integer."""
        asm, half, pairs = self._asm, self._number(0.5), []
        for each, b, factor in zip(a, self._b, self._factors, strict=True):
            moved = asm.binary(
                "fadd", self._float(each), asm.intrinsic("copysign", half, half, factor)
            )
            q = self._nearest(asm.binary("fsub", self._over(moved, factor), half))
            q = asm.convert("trunc", q, b.element)
            pairs.append((q, self._rest(each, q, b)))
        return pairs

    def wide(self, a: Regs, mask: Regs) -> list[tuple[Reg, Reg]]:
        """One estimate is enough unless some lane's quotient is large."""
        asm, is_signed = self._asm, self._type.kind == "i"
        rows = list(zip(a, self._b, self._factors, self._estimates(a), strict=True))
        results = [[asm.variable(each), asm.variable(each)] for each in a]

        def short() -> None:
            for (each, b, _, estimate), variables in zip(rows, results, strict=True):
                assign(variables, self._mended(each, self._nearest(estimate), b))

        def long() -> None:
            for row, variables in zip(rows, results, strict=True):
                assign(variables, self._in_two_steps(*row))

        if self._known and 2**64 / _LARGE < abs(self._known) < 2**63:
            short()
        else:
            needs = [self._is_large(estimate) for *_, estimate in rows]
            for at, b in enumerate(() if is_signed else self._b):
                needs[at] = asm.binary("or", needs[at], asm.compare("slt", b, 0))
            needed = tuple(asm.binary("and", *pair) for pair in zip(needs, mask, strict=True))
            asm.fork(asm.any(needed), long, short)
        return [(q.get(), r.get()) for q, r in results]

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

    def _estimates(self, a: Regs) -> Regs:
        return tuple(map(self._over, map(self._float, a), self._factors))

    def _over(self, x: Reg, factor: Reg) -> Reg:
        return self._asm.binary("fmul" if self._is_shared else "fdiv", x, factor)

    def _nearest(self, x: Reg) -> Reg:
        shifted = self._asm.binary("fadd", x, self._number(_ROUNDER))
        return self._asm.binary("sub", self._asm.convert("bitcast", shifted, "i64"), _ROUNDER_BITS)

    def _rest(self, a: Reg, q: Reg, b: Reg) -> Reg:
        return self._asm.binary("sub", a, self._asm.binary("mul", q, b))

    def _float(self, a: Reg) -> Reg:
        return arithmetic.convert(self._asm, self._target, a, self._type, F64)

    def _number(self, number: float) -> Reg:
        return constant("double", number, self._width)
