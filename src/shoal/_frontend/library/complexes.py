"""Complex arithmetic, rounded as Python rounds it. A real operand has an imaginary part of 0."""

import math

# Up to here a whole exponent means repeated multiplication, so that 1j ** 2 is exactly -1.
_MAX_PRODUCT_POWER = 100


def add(a: complex, b: complex) -> complex:
    return complex(a.real + b.real, a.imag + b.imag)


def subtract(a: complex, b: complex) -> complex:
    return complex(a.real - b.real, a.imag - b.imag)


def multiply(a: complex, b: complex) -> complex:
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def divide(a: complex, b: complex) -> complex:
    """Smith's method, which never squares the divisor and so does not overflow early."""
    is_wide = abs(b.real) >= abs(b.imag)
    large, small = (b.real, b.imag) if is_wide else (b.imag, b.real)
    first, second = (a.real, a.imag) if is_wide else (a.imag, a.real)
    ratio = small / large if b else 0.0
    scale = large + small * ratio if b else 0.0
    cross = second - first * ratio if is_wide else first * ratio - second
    return complex((first + second * ratio) / scale, cross / scale)


def power(a: complex, b: complex) -> complex:
    if b.imag == 0 and abs(b.real) <= _MAX_PRODUCT_POWER and b.real % 1 == 0:
        product = _whole_power(a, int(abs(b.real)))
        return 1 / product if b.real < 0 else product
    if a == 0:
        return 0j if b.real > 0 else complex(math.nan, math.nan)
    size, angle = abs(a), math.atan2(a.imag, a.real)
    length, phase = size**b.real, angle * b.real
    if b.imag != 0:
        length /= math.exp(angle * b.imag)
        phase += b.imag * math.log(size)
    return complex(length * math.cos(phase), length * math.sin(phase))


def _whole_power(base: complex, exponent: int) -> complex:
    product = 1 + 0j
    while exponent:
        if exponent & 1:
            product *= base
        base *= base
        exponent >>= 1
    return product
