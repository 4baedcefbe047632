"""Tells a solver whether a function's derivative says all that its differences would."""

from collections.abc import Callable
from typing import Any

from shoal._frontend.derivatives.call import Call
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._passes.derivatives.dependence import NoSlopeError, activity
from shoal._passes.derivatives.jumps import has_hidden_slope


def is_smooth(function: Callable[[Any], Any], x: Any) -> bool:
    """Whether it has no effects, and the slopes of its result by `x` miss nothing."""
    return False


@implements(is_smooth)
def _is_smooth(t: Tracer, function: Any, x: Any) -> bool:
    call = Call(t, function, (x,))
    call.vary(0, lambda _: True)
    call.run({})
    if (region := call.region).has_effects:
        return False
    region.relieved().put_back(t.b)
    try:
        activity(region.nodes, region.level, dict.fromkeys(call.seeds, 1), call.roots)
    except NoSlopeError:
        return False
    return not has_hidden_slope(region.nodes, region.level, call.seeds, call.roots)


def integrand(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, which is summed over steps. A switch in it that moves gives a warning."""
    return function(*args)


@implements(integrand)
def _integrand(t: Tracer, function: Any, *args: Any) -> Any:
    outer, t.integrated = t.integrated, t.levels
    try:
        return t.call(function, *args)
    finally:
        t.integrated = outer
