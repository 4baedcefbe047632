"""Tells a solver what its function is like, and calls it where it may not be defined."""

from collections.abc import Callable
from typing import Any, NamedTuple

from shoal._frontend import arrays, flow, kinds
from shoal._frontend.derivatives.call import Call
from shoal._frontend.derivatives.jacobians import finite_call
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Array
from shoal._ir.builder import Builder
from shoal._ir.nodes import TRUE, Block, Carried, Loop, LoopKind, Value, loops, values
from shoal._passes.derivatives.dependence import (
    NoSlopeError,
    activity,
    behind,
    influences,
    is_load,
    spread,
)
from shoal._passes.derivatives.jumps import has_hidden_slope
from shoal._passes.derivatives.memories import written
from shoal._passes.derivatives.partials import SIGNS

_POLYNOMIAL = frozenset({*SIGNS, "mul", "fma", "select", "cast"})


class Survey(NamedTuple):
    """What a function of a vector is like.

    One that `is_smooth` has no effects, and its slopes say all that its differences would. If it
    `is_polynomial`, they are finite too. If it `is_written_out`, it has no loops, stores no array,
    and takes `size` operations with all its slopes.
    """

    is_smooth: bool = False
    is_polynomial: bool = False
    is_written_out: bool = False
    size: int = 0


def survey(t: Tracer, function: Any, x: Any) -> Survey:
    with flow.taken_back(t):
        return _survey_of(finite_call(t, function, x))


def is_smooth(function: Callable[[Any], Any], x: Any) -> bool:
    """As a `Survey` says."""
    return False


implements(is_smooth)(lambda t, function, x: survey(t, function, x).is_smooth)


def ends_at_zero(function: Callable[[Any], Any], x: Any) -> bool:
    """Whether it takes a root of a multiple of one of `x`, and so is not defined below 0."""
    return True


@implements(ends_at_zero)
def _ends_at_zero(t: Tracer, function: Any, x: Any) -> bool:
    def is_root(value: Value) -> bool:
        power = value.args[-1] if value.op == "pow" else None
        return value.op == "sqrt" or (power is not None and (power.op != "const" or power.attr % 1))

    def factors(value: Value) -> list[Any]:
        is_product = value.op in ("mul", "div") and value.args[0] is not value.args[1]
        return [*value.args] if is_product or value.op == "cast" else []

    with flow.taken_back(t):
        call = finite_call(t, function, x)
        nodes = [*values(call.region.nodes)]
        bases = (value.args[0] for value in nodes if is_root(value))
        sources = behind({value: factors(value) for value in nodes}, bases)
        return any(value in call.seeds or value.op == "load_local" for value in sources)


def _survey_of(call: Call) -> Survey:
    nodes, level = call.region.nodes, call.region.level
    seeds = {seed: 1 << at for at, seed in enumerate(call.seeds)}
    try:
        active = activity(nodes, level, seeds, call.roots)
    except NoSlopeError:
        return Survey()
    if call.region.has_effects or has_hidden_slope(nodes, level, call.seeds, call.roots):
        return Survey()

    def is_tame(value: Value) -> bool:
        is_scaled = value.op == "div" and value.args[1] not in active
        return is_scaled or value.op in _POLYNOMIAL or is_load(value)

    def slopes(value: Value) -> int:
        """A sum passes on the slopes that only one of its terms has."""
        if value.op in ("add", "sub"):
            return (active.get(value.args[0], 0) & active.get(value.args[1], 0)).bit_count()
        return active[value].bit_count()

    sloped = [value for value in values(nodes) if value in active]
    is_written_out = not (any(loops(nodes)) or written(nodes))
    size = len(nodes) + sum(map(slopes, sloped))
    return Survey(True, all(map(is_tame, sloped)), is_written_out, size)


def attempted(function: Callable[[Any], Any], x: Any) -> tuple[Any, Any]:
    """`function(x)`, and whether it has returned. If it raises, the sample goes on."""
    raise NotImplementedError("It exists only in traced code.")


@implements(attempted)
def _attempted(t: Tracer, function: Any, x: Any) -> tuple[Any, Any]:
    mark = t.b.mark()
    with t.handled_by():
        result = t.call(function, x)
    return result, kinds.boolean(_without_checks(t.b, t.b.cut(mark), TRUE))


def _without_checks(b: Builder, block: Block, holds: Value) -> Value:
    """Put a block back, and give whether its checks would have held, as all before it `holds`."""
    for node in block:
        if isinstance(node, Loop):
            if node.kind is LoopKind.COUNTED or any(x.op == "check" for x in values(node.body)):
                holds = _loop_without_checks(b, node, holds)
            b.add(node)
        elif node.op == "check":
            holds = b.both(holds, b.either(b.negation(node.guard), node.args[0]))
        else:
            b.put_back(node)
    return holds


def _loop_without_checks(b: Builder, loop: Loop, holds: Value) -> Value:
    carried, body, loop.body = Carried.starting_at(holds), loop.body, []
    with b.inside(loop):
        carried.next = _without_checks(b, body, carried.inside)
        if loop.kind is LoopKind.COUNTED:  # a failed check may be all that would have ended it
            loop.again = b.both(loop.again, carried.next)
    loop.carried.append(carried)
    return carried.result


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
