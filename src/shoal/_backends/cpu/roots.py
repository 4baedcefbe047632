"""Fast math's quotients of a root: a / sqrt(x), a / sqrt(x)**3 and 1 / sqrt(x)**3.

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


def over_root(asm: Assembler, target: Target, op: str, args: tuple[Reg, ...]) -> Reg:
    x, power = args[-1], {"fast_div_sqrt": 1, "fast_div_sqrt3": 3, "fast_rsqrt3": 3}[op]
    numerator = constant(x.element, 1, x.width) if op == "fast_rsqrt3" else args[0]
    if target.vector_bits < 512:
        root = asm.intrinsic("sqrt", x, x)
        return asm.binary("fdiv", numerator, root if power == 1 else asm.binary("fmul", x, root))

    def number(value: float) -> Reg:
        return constant(x.element, value, x.width)

    r = _estimate(asm, x)
    # r * r overflows for a subnormal x, but then so does the cube.
    pair = (asm.binary("fmul", x, r), r) if power == 1 else (x, asm.binary("fmul", r, r))
    e = asm.intrinsic("fma", x, asm.op(x.element, x.width, f"fneg {pair[0]}"), pair[1], number(1))
    factor, *terms = map(number, _SERIES[power, x.element])
    for term in terms:
        factor = asm.intrinsic("fma", x, factor, e, term)
    # It is about 1, or else infinite or NaN because the estimate is already final.
    factor = asm.select(asm.compare("olt", factor, number(2)), factor, number(2))
    if power == 3:
        r, factor = asm.intrinsic("fabs", r, r), asm.binary("fmul", pair[1], factor)
    return asm.binary("fmul", asm.binary("fmul", numerator, r), factor)


def _estimate(asm: Assembler, x: Reg) -> Reg:
    """The instruction takes 512 bits, so `x` is cut up or padded."""
    letter, native = ("s", 16) if x.element == "float" else ("d", 8)
    if x.width == native:
        name, everyone = f"x86.avx512.rsqrt14.p{letter}.512", f"i{native} -1"
        return asm.intrinsic(name, x, x, constant(x.element, 0, native), everyone)
    if not x.width:
        return asm.lane(_estimate(asm, asm.splat(x, native)), index(0))
    parts = [asm.shuffle(x, x, range(at, at + native)) for at in range(0, x.width, native)]
    estimates = [_estimate(asm, part) for part in parts]
    return asm.shuffle(estimates[0], estimates[-1], range(x.width))
