"""Fast math's quotients of a root, and approximate math's reciprocals and roots.

With AVX-512 the divider would set the pace, so they refine the hardware's 14-bit estimate instead.
"""

from shoal._backends.cpu.assembler import Assembler, Reg, constant, index
from shoal._backends.cpu.target import Target

# The series of (1 - e) ** (-n / 2) from its highest term, by n and by the type.
_SERIES = {
    (1, "float"): (0.375, 0.5, 1.0),
    (3, "float"): (1.875, 1.5, 1.0),
    (1, "double"): (0.2734375, 0.3125, 0.375, 0.5, 1.0),
    (3, "double"): (2.4609375, 2.1875, 1.875, 1.5, 1.0),
}


def from_estimate(asm: Assembler, target: Target, op: str, args: tuple[Reg, ...]) -> Reg:
    x = args[-1]
    if op == "approximate_reciprocal":
        return _reciprocal(asm, target, x)
    if op == "approximate_sqrt":
        return _root(asm, target, x)
    numerator = args[0] if len(args) == 2 else _number(x, 1)
    power = 3 if op.endswith("3") else 1
    if target.vector_bits < 512 and op == "fast_rsqrt3":
        return _scaled_rsqrt3(asm, x)
    if target.vector_bits < 512:
        root = asm.intrinsic("sqrt", x, x)
        return asm.binary("fdiv", numerator, root if power == 1 else asm.binary("fmul", x, root))
    r = _estimate(asm, "rsqrt", x)
    # r * r overflows for a subnormal x, but then so does the cube.
    pair = (asm.binary("fmul", x, r), r) if power == 1 else (x, asm.binary("fmul", r, r))
    series = _SERIES[power, x.element][op == "approximate_rsqrt" :]
    factor = _correction(asm, *pair, series)
    if power == 3:
        r, factor = asm.intrinsic("fabs", r, r), asm.binary("fmul", pair[1], factor)
    return asm.binary("fmul", asm.binary("fmul", numerator, r), factor)


def _scaled_rsqrt3(asm: Assembler, x: Reg) -> Reg:
    """With x scaled, since x * sqrt(x) overflows where the result is subnormal."""
    is_large = asm.compare("ogt", x, _number(x, 1))
    before, after = (
        asm.select(is_large, _number(x, 2.0**-n), _number(x, 2.0**n)) for n in (44, 66)
    )
    x = asm.binary("fmul", x, before)
    return asm.binary("fdiv", after, asm.binary("fmul", x, asm.intrinsic("sqrt", x, x)))


def _reciprocal(asm: Assembler, target: Target, x: Reg) -> Reg:
    if target.vector_bits < 512:
        return asm.binary("fdiv", _number(x, 1), x)
    r = _estimate(asm, "rcp", x)
    e = _shortfall(asm, x, r)
    # Where the estimate is zero or infinite, it is already final.
    is_small = asm.compare("ogt", e, _number(x, -1))
    return asm.select(is_small, asm.intrinsic("fma", x, r, e, r), r)


def _root(asm: Assembler, target: Target, x: Reg) -> Reg:
    if target.vector_bits < 512:
        return asm.intrinsic("sqrt", x, x)
    r = _estimate(asm, "rsqrt", x)
    root = asm.binary("fmul", x, r)
    half = asm.binary("fmul", root, _number(x, 0.5))
    refined = asm.intrinsic("fma", x, half, _shortfall(asm, root, r), root)
    # Zero and infinity are their own roots.
    is_own = asm.intrinsic("is.fpclass", Reg("i1", x.width, ""), x, "i32 608")
    return asm.select(is_own, x, refined)


def _correction(asm: Assembler, a: Reg, b: Reg, series: tuple[float, ...]) -> Reg:
    e = _shortfall(asm, a, b)
    factor, *terms = (_number(a, term) for term in series)
    for term in terms:
        factor = asm.intrinsic("fma", a, factor, e, term)
    # It is about 1, or else infinite or NaN because the estimate is already final.
    return asm.select(asm.compare("olt", factor, _number(a, 2)), factor, _number(a, 2))


def _shortfall(asm: Assembler, a: Reg, b: Reg) -> Reg:
    """1 - a * b."""
    return asm.intrinsic("fma", a, asm.op(a.element, a.width, f"fneg {a}"), b, _number(a, 1))


def _number(like: Reg, value: float) -> Reg:
    return constant(like.element, value, like.width)


def _estimate(asm: Assembler, function: str, x: Reg) -> Reg:
    """The instruction takes 512 bits, so `x` is cut up or padded."""
    letter, native = ("s", 16) if x.element == "float" else ("d", 8)
    if x.width == native:
        name, everyone = f"x86.avx512.{function}14.p{letter}.512", f"i{native} -1"
        return asm.intrinsic(name, x, x, constant(x.element, 0, native), everyone)
    if not x.width:
        return asm.lane(_estimate(asm, function, asm.splat(x, native)), index(0))
    places = [lane % x.width for lane in range(max(native, x.width))]
    parts = [asm.shuffle(x, x, places[at : at + native]) for at in range(0, x.width, native)]
    estimates = [_estimate(asm, function, part) for part in parts]
    return asm.shuffle(estimates[0], estimates[-1], range(x.width))
