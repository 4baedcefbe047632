"""The slopes of an integral, by Leibniz's rule.

They come from a second quadrature, a plain sum that is refined until its tangents are accurate.
Extrapolation would not serve, since a slope may be more singular than its value. Instead each half
of a segment is mapped to u in (0, 1], with a distance from its end that goes as u ** 2.

Only the nodes of the piece at an end move with that end. That gives the rule's boundary term with
no value at the end itself, where the integrand may be infinite.
"""

import math
from collections.abc import Callable
from typing import Any

from shoal._frontend.library.support import item, repeat, slope_error, stopped, with_slope_of
from shoal._scientific.integrate.adaptive import Integral, Tolerance
from shoal._scientific.integrate.kronrod import FINE
from shoal._scientific.solving import is_first_trace, is_single, limits, refills, unknown

_MOST_PASSES = 1000  # and more for each interval that the value took
_MOST_NOISE = 0.02


def with_slopes(
    f: Callable[[Any], Any], edges: tuple[Any, ...], found: Integral, tolerance: Tolerance
) -> Any:
    """The value that was found. Its slopes are NaN if the second quadrature does not confirm it."""
    relative = max(Tolerance(0.0, tolerance.relative).of(1.0, 0.0), 200 * limits()[0])
    allowed = stopped(tolerance.of(found.value, found.magnitude))
    absolute = min(allowed, relative * found.magnitude) if found.magnitude else allowed
    # What the value needed many intervals to see must not fall between these nodes.
    widest, sides = min(1.0, 4 / found.intervals), 2 * (len(edges) - 1)
    passes = unknown(sides * _MOST_PASSES + 20 * found.intervals)
    negligible = max(math.sqrt(limits()[1]) * found.magnitude, limits()[1])
    total, side, top, width = unknown(0.0), unknown(0), unknown(1.0), widest
    while side < sides and passes > 0:
        refills()
        end, other = item(edges, (side + 1) // 2), stopped(item(edges, (side ^ 1) - side // 2))
        if stopped(end) == other and stopped(edges[0]) != stopped(edges[-1]):
            side += 1
            continue
        bottom = top - width if top > 1.5 * width else 0.0
        area, error, noise = (
            (top,) * 3 if is_first_trace() else _piece(f, end, other, bottom, top, negligible)
        )
        area, size = -area if side % 2 else area, stopped(abs(area))
        # Around a singularity that moves, the tangents of narrow pieces cancel to their noise.
        is_drowned = noise > _MOST_NOISE * size and _has_slope(end, limits()[1])
        passes = passes - 1 if math.isfinite(size) and not is_drowned else 0
        share = relative + 4 * noise / (size + stopped(abs(total)) + limits()[1])
        slopes_miss = stopped(slope_error(error, area, total, absolute + limits()[1], share))
        if stopped(abs(error)) <= absolute + relative * size + 4 * noise and slopes_miss <= 1:
            total, top, width = total + area, bottom, min(2 * width, widest)
            if top == 0:
                side, top, width = side + 1, 1.0, widest
        else:
            width = (top - bottom) / 2
    slack = (10 if is_single() else 100) * allowed + found.error
    agrees = side == sides and abs(stopped(total) - found.value) <= slack
    return with_slope_of(found.value, total * (1.0 if agrees else math.nan))


def _piece(
    f: Callable[[Any], Any], end: Any, other: Any, bottom: Any, top: Any, negligible: Any
) -> Any:
    """The integral between two values of u, in the direction away from the end.

    With it come its error, and its noise: what the rounding of the nodes may change.
    """
    fixed, is_far = stopped(end), math.isinf(stopped(end))
    middle = _middle(fixed, other)
    reach = middle - fixed
    shift = with_slope_of(0.0, end) if bottom == 0 and not is_far else 0.0
    centre, half = (top + bottom) / 2, (top - bottom) / 2
    spacing = max(limits()[0] * abs(fixed), limits()[1])
    area = error = noise = previous = unknown(0.0)

    def add(at: Any) -> None:
        nonlocal area, error, noise, previous
        u, weight = centre - half * item(FINE.nodes, at), item(FINE.weights, at)
        if is_far:
            distance = math.copysign(1 / (u * u), fixed)
            x, stretch, blur = middle + distance * (1 - u * u), -2 * distance / u, 0.0
        else:
            distance, ratio = max(abs(reach) * u * u, spacing), u / top
            x = fixed + (math.copysign(distance, reach) if reach else 0.0)
            x += shift * (1 - ratio * ratio)
            stretch, blur = 2 * (reach * u - shift * (ratio / top)), spacing / distance
        y = x if is_first_trace() else f(x)
        # Far out, a term such as 1 / exp(x) vanishes while its tangent is inf / inf.
        if stopped(abs(y * stretch)) <= negligible and not _has_slope(y * stretch, negligible):
            y = 0.0
        area, error = area + weight * (y * stretch), error + item(FINE.excesses, at) * (y * stretch)
        noise += weight * blur * abs(stopped((y - previous) * stretch)) if at else 0.0
        previous = stopped(y)

    repeat(len(FINE.nodes), add)
    return area * half, error * half, noise * half


def _has_slope(x: Any, least: Any) -> Any:
    """Whether the size of some tangent exceeds `least`. A NaN does not."""
    # On a GPU a quotient that overflows is NaN, so a large tangent is compared with 1.
    small, large = (
        stopped(slope_error(x, 0.0, 0.0, unit, 0.0)) for unit in (least, max(least, 1.0))
    )
    return (small > 1) | (large > 1)


def _middle(a: Any, b: Any) -> Any:
    if math.isinf(a):
        return 0.0 if math.isinf(b) else b + math.copysign(1.0, a)
    return a + math.copysign(1.0, b) if math.isinf(b) else (a + b) / 2
