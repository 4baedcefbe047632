"""Tells a solver whether a function's derivative says all that its differences would."""

from collections.abc import Callable
from typing import Any

from shoal._frontend import arrays
from shoal._frontend.derivatives.call import Call
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Array
from shoal._ir.nodes import values
from shoal._passes.derivatives.dependence import NoSlopeError, activity, influences, spread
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


def integrand(
    call: Callable[..., Any], f: Any, time: Any, y: Any, args: Any, has_stops: bool
) -> Any:
    """`call(f, time, y, *args)`, which is summed over steps.

    A switch in it that moves gives a warning, unless it `has_stops` and the state has no say in it.
    """
    return call(f, time, y, *args)


@implements(integrand)
def _integrand(t: Tracer, call: Any, f: Any, time: Any, y: Any, args: Any, has_stops: bool) -> Any:
    outer, t.integrated, mark = t.integrated, t.levels, t.b.mark()
    is_sifted = has_stops and t.levels
    state = arrays.elements_of(t, y)[0].flat if is_sifted and isinstance(y, Array) else ()
    seeds = [part for x in state for part in getattr(x, "parts", ()) if part.op != "const"]
    try:
        result = t.call(call, f, time, y, *args)
    finally:
        t.integrated = outer
    if is_sifted:
        nodes = t.b.since(mark)
        seeds += (value for value in values(nodes) if value.op == "load_local")
        timed = {*values(nodes)} - spread(influences(nodes), dict.fromkeys(seeds, 1)).keys()
        for level in t.levels:
            t.switches.get(level, set()).difference_update(timed)
    return result
