"""Tells whether a function's derivative says all that its differences would."""

from collections.abc import Callable
from typing import Any

from shoal._frontend.derivatives.call import Call
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._passes.derivatives.dependence import NoSlopeError, activity
from shoal._passes.derivatives.jumps import only_compared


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
    results = [[root] for root in call.roots]
    return not only_compared(region.nodes, region.level, [call.seeds], results)
