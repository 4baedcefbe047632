"""Tells whether a search has ended on a jump or a kink, at whatever scale."""

import math
from collections.abc import Callable
from typing import Any

from shoal._frontend import flow
from shoal._frontend.derivatives.call import Call
from shoal._frontend.derivatives.jacobians import finite_call
from shoal._frontend.derivatives.smoothness import attempted
from shoal._frontend.library.support import item, repeat
from shoal._frontend.tracer import Tracer
from shoal._ir.nodes import values
from shoal._passes.derivatives import dependence
from shoal._scientific.solving import intrinsic, limits, unknown, value_and_slope

JUMPS = ("select", "abs", "copysign", "atan2", "fmod", "remainder")
KINKS = (*JUMPS, "sqrt", "cbrt", "pow", "hypot")
# As parts of Newton's step: the solution, the step itself, and three short ways back.
_PROBES = (0.0, 1.0, -1 / 40, -1 / 14, -1 / 8)
_MOST_MISMATCH = 0.03


@intrinsic
def may_break(t: Tracer, function: Any, x: Any, ops: tuple[str, ...]) -> bool:
    """Whether `x` reaches the result through one of these operations, or through a stair."""
    with flow.taken_back(t):
        call = finite_call(t, function, x)
    nodes, level, seeds = call.region.nodes, call.region.level, dict.fromkeys(call.seeds, 1)
    graph = dependence.influences(nodes, level)
    sloped = dependence.spread(dependence.slopes(nodes, level), seeds)
    reached, useful = dependence.spread(graph, seeds), dependence.behind(graph, call.roots)
    return not operations_of(call).isdisjoint(ops) or any(
        value not in sloped
        for value in values(nodes)
        if value.type.kind == "f" and value in reached and value in useful
    )


def operations_of(call: Call) -> set[str]:
    """Those on floats from its argument to its result, even behind a rule, as that of `%`."""
    graph = dependence.influences(call.region.nodes)
    reached = dependence.spread(graph, dict.fromkeys(call.seeds, 1))
    between = dependence.behind(graph, call.roots).intersection(reached)
    return {x.op for x in values(call.region.nodes) if x in between and x.type.kind == "f"}


def is_unbroken(f: Callable[[Any], Any], x: Any, step: Any, is_root: bool) -> Any:
    """Whether something other than a break has kept a search from taking Newton's `step`.

    It may have stopped early, and then the step brings a root nearer. Or rounding errors hid the
    way, and then the values do not follow the slopes. Beside a break they do.
    """
    last = y = slope = unknown(0.0)
    is_explained = unknown(False)

    def probe(at: Any) -> None:
        nonlocal last, y, slope, is_explained
        place = x + step * item(_PROBES, at)
        there, its_slope = _tried(f, place)
        if at == 1:
            is_explained = is_root and abs(there) <= abs(y) / 2
        elif at > 2:
            # Some slope on the way is the mean one, however the function bends.
            mean, slack = (there - y) / (place - last), _MOST_MISMATCH * abs(slope)
            is_explained |= abs(mean - (slope + its_slope) / 2) > abs(slope - its_slope) / 2 + slack
        last, y, slope = place, there, its_slope

    repeat(len(_PROBES), probe)
    return is_explained


def kink_between(f: Callable[[Any], Any], low: Any, high: Any, curvature: Any) -> Any:
    """By how much the slope jumps, if a continuous function has its minimum on a kink. Or 0."""
    left = falling = right = rising = unknown(0.0)

    def probe(at: Any) -> None:
        nonlocal left, falling, right, rising
        left, falling = right, rising
        right, rising = _tried(f, high if at else low)

    repeat(2, probe)
    turn, width, noise = rising - falling, high - low, 4 * limits()[0] * abs(left)
    smooth_turn = 1.5 * width * abs(curvature) + math.sqrt(noise) * math.sqrt(abs(curvature))
    is_continuous = abs(right - left) <= 2 * width * turn + noise
    return turn if falling <= 0 <= rising and turn > smooth_turn and is_continuous else 0.0


def _tried(f: Callable[[Any], Any], x: Any) -> tuple[Any, Any]:
    """A value and its slope, which are NaN where the function raises."""
    (y, slope), has_returned = attempted(lambda x: value_and_slope(f, x), x)
    return (y, slope) if has_returned else (math.nan, math.nan)
