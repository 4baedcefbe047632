"""The Gauss-Kronrod rules of 15 and 21 points, and the estimate of their error."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from shoal._frontend.library.support import item, put, rarely, repeat, rough_quotient
from shoal._scientific.solving import floats, limits

Floats = tuple[float, ...]


class Rule(NamedTuple):
    """Nodes in (-1, 1), their weights, and by how much those exceed the embedded Gauss rule's."""

    nodes: Floats
    weights: Floats
    excesses: Floats


def _symmetric(*rows: tuple[float, float, float]) -> Rule:
    """From each node down to 0, with its weights in both rules."""
    whole = [(-x, weight, gauss) for x, weight, gauss in rows[:-1]] + [*rows[::-1]]
    return Rule(*zip(*((x, weight, weight - gauss) for x, weight, gauss in whole), strict=True))


FINE = _symmetric(
    (0.9956571630258081, 0.011694638867371874, 0.0),
    (0.9739065285171717, 0.032558162307964725, 0.06667134430868814),
    (0.9301574913557082, 0.054755896574351995, 0.0),
    (0.8650633666889845, 0.07503967481091996, 0.1494513491505806),
    (0.7808177265864169, 0.0931254545836976, 0.0),
    (0.6794095682990244, 0.10938715880229764, 0.21908636251598204),
    (0.5627571346686047, 0.12349197626206584, 0.0),
    (0.4333953941292472, 0.13470921731147334, 0.26926671930999635),
    (0.2943928627014602, 0.14277593857706009, 0.0),
    (0.14887433898163122, 0.14773910490133849, 0.29552422471475287),
    (0.0, 0.1494455540029169, 0.0),
)
COARSE = _symmetric(
    (0.9914553711208126, 0.022935322010529224, 0.0),
    (0.9491079123427585, 0.06309209262997856, 0.1294849661688697),
    (0.8648644233597691, 0.10479001032225019, 0.0),
    (0.7415311855993945, 0.14065325971552592, 0.27970539148927664),
    (0.5860872354676911, 0.1690047266392679, 0.0),
    (0.4058451513773972, 0.19035057806478542, 0.3818300505051189),
    (0.20778495500789848, 0.20443294007529889, 0.0),
    (0.0, 0.20948214108472782, 0.4179591836734694),
)
_COARSE_COUNT = len(COARSE.nodes)
# For an integral over the whole line, the second half is for the mirror image.
_COARSE_TWICE = COARSE.nodes * 2
_FINE_PADDED = FINE.nodes + (0.0,) * (len(_COARSE_TWICE) - len(FINE.nodes))


class Estimate(NamedTuple):
    """An integral over one interval, its error, and the integral of the absolute value.

    `rough` counts the parts whose error is as large as the integrand's whole variation there.
    """

    area: Any
    error: Any
    magnitude: Any
    rough: Any

    def joined(self, other: "Estimate") -> "Estimate":
        return Estimate(*[a + b for a, b in zip(self, other, strict=True)])


class Integrand:
    """A function over a range. An infinite one is mapped to (0, 1] by x = origin ± (1 - t) / t."""

    def __init__(self, f: Callable[[Any], Any], a: Any, b: Any) -> None:
        # One constant end then settles a question when the kernel is compiled.
        self.is_infinite = math.isinf(a) | math.isinf(b)
        self.is_whole_line = math.isinf(a) & math.isinf(b)
        self.f, self.direction = f, -1.0 if min(a, b) == -math.inf else 1.0
        self.origin = 0.0 if self.is_whole_line else a if math.isinf(b) else b
        coarse_count = 2 * _COARSE_COUNT if self.is_whole_line else _COARSE_COUNT
        self.calls = coarse_count if self.is_infinite else len(FINE.nodes)

    def over(self, low: Any, high: Any) -> Estimate:
        middle, half = (low + high) / 2, (high - low) / 2
        values = floats(len(_COARSE_TWICE))

        def evaluate(at: Any) -> None:
            node = item(_COARSE_TWICE, at) if self.is_infinite else item(_FINE_PADDED, at)
            x, stretch = middle + half * node, 1.0
            if rarely(self.is_infinite):
                stretch = rough_quotient(1.0, x)
                direction = 1.0 if self.is_whole_line & (at >= _COARSE_COUNT) else self.direction
                x = self.origin + direction * ((1 - x) * stretch)
            put(values, at, self.f(x) * stretch * stretch)

        # A loop, so that the function is inlined once.
        repeat(self.calls, evaluate)
        if not self.is_infinite:
            return _estimate(FINE, [item(values, at) for at in range(len(FINE.nodes))], half)
        ys = [item(values, at) for at in range(_COARSE_COUNT)]
        if self.is_whole_line:
            ys = [y + item(values, _COARSE_COUNT + at) for at, y in enumerate(ys)]
        return _estimate(COARSE, ys, half)


def _estimate(rule: Rule, ys: list[Any], half: Any) -> Estimate:
    """By the heuristic of QUADPACK (Piessens and others, 1983)."""
    total = _weighted(rule.weights, ys)
    magnitude = _weighted(rule.weights, [abs(y) for y in ys]) * half
    variation = _weighted(rule.weights, [abs(y - total / 2) for y in ys]) * half
    error = abs(_weighted(rule.excesses, ys)) * half
    ratio = 200 * error / variation
    if variation != 0:
        error = variation * min(ratio * math.sqrt(ratio), 1.0)
    error = max(error, 50 * limits()[0] * magnitude)
    return Estimate(total * half, error, magnitude, float(0 != error == variation))


def _weighted(weights: Floats, ys: list[Any]) -> Any:
    """Mirrored nodes share a weight, which halves the chain of additions."""
    middle = len(ys) // 2
    return sum(
        [weights[at] * (ys[at] + ys[~at]) for at in range(middle)], weights[middle] * ys[middle]
    )
