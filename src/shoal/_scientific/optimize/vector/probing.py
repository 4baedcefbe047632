"""What the solvers learn of the caller's function from the front end, and its exact slopes."""

import inspect
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend import flow, lengths, placing
from shoal._frontend.derivatives import jacobians, transforms
from shoal._frontend.derivatives.call import Call
from shoal._frontend.registry import implements
from shoal._frontend.tracer import DeadEnd, Tracer
from shoal._frontend.values import Builtin, Closure, Method
from shoal._ir.nodes import Value, values
from shoal._ir.ops import COMPARISONS
from shoal._passes.derivatives import dependence
from shoal._passes.derivatives.jumps import only_compared
from shoal._passes.derivatives.partials import FLAT
from shoal._scientific.optimize.infinities import passing
from shoal._scientific.optimize.scalar import breaks
from shoal._scientific.solving import intrinsic

# Longer vectors, and matrices beyond 6 by 6, are worked on in loops.
_SHORT = placing.Limits(18, 16)
_KINKS = frozenset({"abs", "select", "min", "max", "copysign", "hypot"})


class Traits(NamedTuple):
    """What a function is like: its result's shape and precision, and what its slopes are worth.

    Unless it `has_slopes`, differences say more. If it `has_pieces` even so, its slopes are right
    within each of the few pieces that its comparisons choose. One that `may_break` may jump, or
    have a kink or an end, as a square root and a norm do.
    """

    shape: tuple[int, ...]
    eps: float
    has_slopes: bool
    has_pieces: bool
    has_kinks: bool
    may_jump: bool
    may_break: bool
    may_pass_infinity: bool


def register(solver: Callable[..., Any], routine: Callable[..., Any]) -> None:
    """Make a routine stand for SciPy's. It writes out few arrays, so more data compiles as soon."""

    @implements(solver)
    def run(t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
        try:
            inspect.signature(solver).bind(*args, **kwargs)
        except TypeError as error:
            t.refuse(f"{solver.__name__} does not take these arguments: {error}.")
        outer = t.placing.limits
        t.placing.limits = outer if outer == placing.UNROLLED else _SHORT
        try:
            return t.call(routine, *args, **kwargs)
        finally:
            t.placing.limits = outer


@intrinsic
def traits_of(t: Tracer, function: Any, x: Any) -> Traits:
    try:
        with flow.taken_back(t):
            call = jacobians.finite_call(t, function, x)
    except DeadEnd:
        t.call(function, x)  # the samples must fail as the function says
        raise
    (result,) = call.outputs
    if result.kind.category == "c":
        t.refuse("This function returns complex numbers. Return their real and imaginary parts.")
    shape = lengths.constant_shape(t, call.value) if result.shape else ()
    eps = max(
        np.finfo(np.result_type(each, np.float32)).eps for each in (x.dtype, result.type.dtype)
    )
    return Traits(shape, float(eps), *_smoothness(call), bool(passing(call.region.nodes)))


def _smoothness(call: Call) -> tuple[bool, bool, bool, bool, bool]:
    """The `Traits` from `has_slopes` to `may_break`."""
    nodes, level, seeds = call.region.nodes, call.region.level, dict.fromkeys(call.seeds, 1)
    try:
        active = dependence.activity(nodes, level, seeds, call.roots)
    except dependence.NoSlopeError:
        return False, False, True, True, True
    graph = dependence.influences(nodes, level)
    sloped = dependence.spread(dependence.slopes(nodes, level), seeds)
    reached, useful = dependence.spread(graph, sloped), dependence.behind(graph, call.roots)
    floats = [value for value in values(nodes) if value in useful and value.type.kind == "f"]
    # A solver within stops the slopes of its iteration, and then gives the true ones.
    has_solver = any(value.op in ("plus_slope", "slope_error") for value in values(nodes))
    is_stopped = any(x.op == "stopped" and x.attr is None and x.args[0] in sloped for x in floats)
    is_hidden = (
        (is_stopped and not has_solver)
        or call.region.has_effects
        or only_compared(nodes, level, [call.seeds], [call.roots])
    )
    unsloped = (useful & reached.keys()) - sloped.keys()
    stairs = {node for node in unsloped if isinstance(node, Value) and node.type.kind == "f"}
    has_kinks = any(value.op in _KINKS and value in active for value in floats)
    ops = breaks.operations_of(call)
    may_jump = bool(is_hidden or stairs) or not ops.isdisjoint(breaks.JUMPS)
    may_break = may_jump or not ops.isdisjoint(breaks.KINKS)
    has_pieces = bool(stairs) and not (is_hidden or any(_is_fine(x, stairs) for x in useful))
    return not (is_hidden or stairs), has_pieces, has_kinks, may_jump, may_break


def _is_fine(node: Any, stairs: set[Value]) -> bool:
    """Whether it may make so many steps that they amount to a slope."""
    if not isinstance(node, Value):
        return False
    if node.op in COMPARISONS:  # as in a bisection
        return not stairs.isdisjoint(node.args)
    is_count = node.op in ("add", "sub") and stairs.issuperset(node.args)
    is_rounded = node.op in FLAT or (node.op == "cast" and node.args[0].type.is_integer)
    is_cut = node.op == "cast" and node.type.is_integer and node.args[0].type.kind == "f"
    return is_cut or (node in stairs and (is_count or is_rounded))


@intrinsic
def with_slopes(t: Tracer, function: Any, x: Any) -> tuple[Any, Any]:
    """A function's value, and its exact slopes along a last axis."""
    call = Call(t, function, (x,))
    call.vary(0, lambda _: True)
    call.run({})
    (leaf,), (result,) = call.leaves, call.outputs
    if result.shape or leaf.size(t) <= transforms.MOST_FORWARD:
        with call.refusing():
            slopes = jacobians.columns(call, gives_value=True)[result]
    else:
        with call.copying(gives_value=True) as (snapshots, leads):
            slopes = transforms.pulled(call, 1.0, snapshots, leads)[leaf]
    call.finish()
    return call.value, slopes


@intrinsic
def count_parameters(t: Tracer, function: Any) -> int:
    """How many positional parameters a function has, or 0 if nothing tells."""
    return len(_parameters(function))


def _parameters(function: Any) -> list[str]:
    if isinstance(function, Method) and isinstance(function.function, Builtin):
        if not isinstance(function.receiver, tuple) or len(function.receiver) != 3:
            return []
        inner, args, keywords = function.receiver  # of a `functools.partial`
        names = _parameters(inner)[len(args) :]
        return [*itertools.takewhile(lambda name: name not in keywords, names)]
    if isinstance(function, Method):
        return _parameters(function.function)[1:]
    if isinstance(function, Closure):
        return [each.arg for each in (*function.node.args.posonlyargs, *function.node.args.args)]
    try:
        declared = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each.name for each in declared if each.kind < inspect.Parameter.VAR_POSITIONAL]


@intrinsic
def room_for(t: Tracer, length: Any) -> int | None:
    """The most that a length can be, or None if all samples share it."""
    is_shared = lengths.constant_length(t, length, fixes_numbers=True) is not None
    return None if is_shared else lengths.bound_of(t, length)
