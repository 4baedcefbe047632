"""Points at which a built-in's code takes another path, or its plain slope would lose digits."""

import math

import mpmath as mp
import numpy as np

inf = math.inf
_ZEROS = [0.0, -0.0, 1e-200, -1e-9]
_TAILS = [*_ZEROS, 20.0, -25.0, 300.0, -700.0]
_ENDS = [*_ZEROS, 1 - 2.0**-40, -1 + 2.0**-40]
_PAIRS = [(1.0, 1.0), (0.0, 0.0), (-800.0, -800.0), (0.0, 50.0), (1e6, 1e6 + 1), (700.0, 0.0)]
_SCALED = [(0.0, 2.0), (-0.0, 1.0), (2.0, 0.0), (3e-200, 4e-200), (-3e200, 4e200), (1.0, 1.0)]
_EXPONENTS = [(1.0, 0.0), (2.0, 0.0), (2.0, 1.0), (0.0, 2.0), (1e-200, 2.0), (1e160, 1.5)]
_GAMMAS = [1.0, 2.0, 0.5, 1e-9, -0.5, -2.5, -3 + 1e-6, 9.999, -14.25]

# Each case with mpmath's function, and points at which that has a derivative.
REAL = {
    "np.tanh(x)": (mp.tanh, _TAILS),
    "np.cosh(x)": (mp.cosh, _TAILS),
    "np.expm1(x)": (mp.expm1, _TAILS),
    "math.erf(x)": (mp.erf, [*_ZEROS, 6.0, -25.0]),
    "math.erfc(x)": (mp.erfc, [*_ZEROS, 6.0, 25.0, -25.0]),
    "scipy.special.ndtr(x)": (mp.ncdf, [*_ZEROS, 9.0, -30.0]),
    "scipy.stats.norm.pdf(x, 0, y)": (lambda x, y: mp.npdf(x, 0, y), [(0.0, 2.0), (30.0, 1.0)]),
    "scipy.special.expit(x)": (lambda x: 1 / (1 + mp.exp(-x)), _TAILS),
    "scipy.special.logit(x)": (lambda p: mp.log(p / (1 - p)), [0.25, 0.5, 1e-200, 1 - 2.0**-40]),
    "np.arcsin(x)": (mp.asin, _ENDS),
    "np.arccos(x)": (mp.acos, _ENDS),
    "np.arctanh(x)": (mp.atanh, _ENDS),
    "np.log1p(x)": (mp.log1p, _ENDS),
    "np.arctan(x)": (mp.atan, [*_ZEROS, 1e100, -1e200]),
    "np.arcsinh(x)": (mp.asinh, [*_ZEROS, 1e200, -1e200]),
    "np.arccosh(x)": (mp.acosh, [1 + 2.0**-40, 1e200]),
    "np.cbrt(x)": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), [-8.0, 1e-200, 1e300]),
    "math.gamma(x)": (mp.gamma, _GAMMAS),
    "math.lgamma(x)": (lambda x: mp.loggamma(x).real, [*_GAMMAS, 1e15, 1e200]),
    "np.sinc(x)": (mp.sincpi, [*_ZEROS, 1e-4, 0.318, 0.319, 1.0, -7.0]),
    "np.logaddexp(x, y)": (lambda x, y: mp.log(mp.exp(x) + mp.exp(y)), _PAIRS),
    "np.logaddexp2(x, y)": (lambda x, y: mp.log(2**x + 2**y, 2), _PAIRS),
    "np.hypot(x, y)": (mp.hypot, _SCALED),
    "math.hypot(x, y, x)": (lambda x, y: mp.norm([x, y, x]), _SCALED),
    "np.arctan2(x, y)": (mp.atan2, _SCALED),
    "scipy.special.xlogy(x, y)": (lambda x, y: x * mp.log(y), [(0.0, 2.0), (2.0, 1.0), (0.0, 1.0)]),
    "x ** y": (mp.power, _EXPONENTS),
    "x ** 3": (lambda x: x**3, [*_ZEROS, -2.0, 1e-120]),
    "x ** 7": (lambda x: x**7, [*_ZEROS, -2.0, 1e-50]),
    "x ** -2": (lambda x: x**-2, [-2.0, 1e100]),
    "x / y": (lambda x, y: x / y, [(0.0, 2.0), (1e-200, 1e-200), (1e200, 1e200)]),
    "math.ldexp(x, 5)": (lambda x: 32 * x, [*_ZEROS, 5e-324, 3.0]),
    "np.ldexp(x, -1030)": (lambda x: mp.ldexp(x, -1030), [0.0, 1e300]),
    "math.fsum([x, 1e30, y, -1e30])": (lambda x, y: x + y, [(0.0, 0.0), (1.0, 1e-30)]),
}

_NEAR = [0j, complex(-0.0, -0.0), 0.5 + 0j, -0.5j, 1e-9 + 1e-9j]
_REAL_CUT = [complex(x, zero) for x in (-2, 2) for zero in (0.0, -0.0)]
_IMAGINARY_CUT = [complex(z.imag, z.real) for z in _REAL_CUT]
_FAR = [1e40 + 1e40j, -1e100 + 1j]
_AXES = [*_NEAR, *_REAL_CUT, *_IMAGINARY_CUT]
_OFF_ZERO = [*_AXES[2:], 1 + 0j, 1e-100j, *_FAR]
_POWERS = [(z, b) for z in _REAL_CUT for b in (0j, 1 + 0j, 2 + 0j, -1 + 0j, 0.5 + 0j, 1j)]

COMPLEX = {
    **{f"np.{name}(x)": (getattr(mp, name), _AXES) for name in ("exp", "expm1", "sin", "cosh")},
    **{f"np.{name}(x)": (getattr(mp, name), _OFF_ZERO) for name in ("sqrt", "log", "log10")},
    **{
        f"cmath.{name}(x)": (getattr(mp, name), [*_AXES, *_FAR])
        for name in ("asin", "acos", "atan", "asinh", "atanh", "acosh")
    },
    "np.log1p(x)": (lambda z: mp.log(1 + z), _AXES),
    "np.tanh(x)": (mp.tanh, [*_AXES, 30 + 1j, -300 + 0j]),
    "np.tan(x)": (mp.tan, [*_AXES, 1 + 30j, -300j]),
    "np.sinc(x)": (mp.sincpi, _AXES),
    "1 / x": (lambda z: 1 / z, [*_OFF_ZERO, 1 + 1j]),
    "x ** y": (mp.power, _POWERS),
    "x ** 2.0": (lambda z: z * z, _AXES),
}

# The partials that shoal chooses at kinks, jumps and the ends of domains. None stands for any.
CONVENTIONS = {
    "abs(x)": {0.0: [0], -1e-30: [-1]},
    "abs(-x)": {0.0: [0]},
    "np.hypot(x, y)": {(0.0, 0.0): [0, 0]},
    "math.hypot(x, y, z)": {(0.0, 0.0, 0.0): [0, 0, 0]},
    "abs(complex(x, y))": {(0.0, 0.0): [0, 0]},
    "math.copysign(x, y)": {(0.0, -1.0): [-1, 0], (2.0, -0.0): [-1, 0]},
    "max(x, y)": {(1.0, 1.0): [1, 0]},
    "min(x, y)": {(1.0, 1.0): [1, 0]},
    "np.maximum(x, y)": {(1.0, 1.0): [0, 1], (1.0, -inf): [1, 0]},
    "np.minimum(x, y)": {(1.0, 1.0): [0, 1]},
    "np.fmax(x, y)": {(1.0, 1.0): [0, 1], (1.0, math.nan): [1, 0]},
    "np.clip(x, y, z)": {(0.0, 0.0, 1.0): [0, 1, 0], (1.0, 0.0, 1.0): [0, 0, 1]},
    "np.heaviside(x, y)": {(0.0, 0.5): [0, 1], (1.0, 0.5): [0, 0]},
    "x ** y": {
        (0.0, 2.0): [0, 0],
        (0.0, 1.0): [1, 0],
        (0.0, 0.0): [0, 0],
        (0.0, 0.5): [inf, 0],
        (-2.0, 3.0): [12, None],
    },
    "(complex(x) ** complex(y)).real": {(0.0, 2.0): [0, 0], (0.0, 1.0): [1, 0]},
    "np.sqrt(-x)": {0.0: [-inf]},
    "np.arctan2(x, y)": {(0.0, -2.0): [-0.5, 0], (-0.0, -4.0): [-0.25, 0]},
    "x % y": {(6.0, 2.0): [1, -3], (-6.0, 2.0): [1, 3], (0.0, 2.0): [1, 0], (-1.0, 2.0): [1, 1]},
    "math.fmod(x, y)": {(6.0, 2.0): [1, -3], (-7.0, 2.0): [1, 3], (1.0, inf): [1, 0]},
    "math.remainder(x, y)": {(6.0, 2.0): [1, -3], (7.0, 2.0): [1, -4]},
    "math.modf(x)[0]": {2.0: [1], 0.0: [1], -2.5: [1]},
    "math.frexp(x)[0]": {8.0: [1 / 16], -0.75: [1], 0.0: [1]},
    "np.nextafter(x, y)": {(0.0, 1.0): [1, 0], (1.0, 1.0): [1, 0]},
    "np.logaddexp(x, y)": {(-inf, 0.0): [0, 1], (-inf, -inf): [0.5, 0.5], (inf, 0.0): [1, 0]},
    "scipy.special.xlogy(x, y)": {(0.0, 0.0): [-inf, 0]},
    "scipy.special.expit(x)": {inf: [0], -inf: [0]},
    "np.tanh(x) + math.erf(x) + np.arctan(x)": {inf: [0], -inf: [0]},
    "np.nan_to_num(x)": {math.nan: [0], inf: [0]},
    "np.where(x > 0, np.sqrt(x), x)": {0.0: [1], -1.0: [1]},
}

# Each has an infinite slope at this point.
STILL = {
    **dict.fromkeys(("np.sqrt(x)", "np.cbrt(x)", "x ** 0.25", "np.log(x)", "np.log2(x)"), 0.0),
    **dict.fromkeys(("np.arcsin(x)", "np.arccos(x)", "np.arccosh(x)", "np.arctanh(x)"), 1.0),
    "np.log1p(x)": -1.0,
    "scipy.special.xlogy(x, x)": 0.0,
}


def exact(function, point, order=0):
    """The partials of a function, or of its slope by its first argument if `order` is 1."""
    point = np.atleast_1d(point).tolist()
    digits = 50 if order or all(1e-30 < abs(x) < 15 for x in point) else 345

    def part(x):
        # mpmath has no signed zero, so a point on a cut moves to its side.
        return mp.mpf(x) or math.copysign(1, x) * mp.mpf(10) ** (15 - digits)

    with mp.workdps((2 + order) * digits + 70):
        at = [
            mp.mpc(part(x.real), part(x.imag)) if isinstance(x, complex) else mp.mpf(x)
            for x in point
        ]
        step = mp.mpf(10) ** -digits

        def slope(f, k):
            return lambda *xs: (f(*xs[:k], xs[k] + step, *xs[k + 1 :]) - f(*xs)) / step

        f = slope(function, 0) if order else function
        return [complex(slope(f, k)(*at)) for k in range(len(at))]
