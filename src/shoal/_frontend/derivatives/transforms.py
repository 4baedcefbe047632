"""`jvp`, `vjp`, `grad` and `jacfwd`, for one sample inside a kernel."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shoal._frontend import arrays, kinds
from shoal._frontend.derivatives import jacobians
from shoal._frontend.derivatives.call import Call, is_differentiated
from shoal._frontend.derivatives.leaves import NUMERIC, Leaf, is_inexact, mapped
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Builtin, List, describe
from shoal._ir.nodes import Value
from shoal._ir.program import Local
from shoal._passes.derivatives.forward import Tangents, push_forward
from shoal._passes.derivatives.marks import has_op
from shoal._passes.derivatives.memories import Memory, written
from shoal._passes.derivatives.regions import has_loops
from shoal._passes.derivatives.reverse import pull_back

# Up to so many inputs, forward mode is the faster way to a gradient through loops.
MOST_FORWARD = 8


def jvp(t: Tracer, f: Any, primals: Any, tangents: Any) -> tuple[Any, Any]:
    for name, given in (("primals", primals), ("tangents", tangents)):
        if not isinstance(given, tuple | List):
            t.refuse(f"jvp takes its {name} as a tuple, as in (x,), not as {describe(given)}.")
    primals, tangents = t.call(tuple, primals), t.call(tuple, tangents)
    if len(primals) != len(tangents):
        t.refuse(
            f"jvp has {len(primals)} primals, but {len(tangents)} tangents. None stands for 0."
        )
    call, seeds = seeded_call(t, f, primals, tangents)
    call.warn_of_jumps()
    return call.value, pushed(call, seeds)


def seeded_call(t: Tracer, f: Any, primals: Any, tangents: Any) -> tuple[Call, Tangents]:
    call, seeds = Call(t, f, primals), Tangents()
    for at, tangent in enumerate(tangents):
        seed_argument(call, at, tangent, seeds)
    call.run({})
    return call, seeds


def seed_argument(call: Call, at: int, tangent: Any, seeds: Tangents) -> None:
    t = call.t

    def moves(x: Any, tangent: Any) -> bool:
        if tangent is None or (isinstance(tangent, NUMBERS) and kinds.known(tangent) == 0):
            return False
        if not isinstance(x, NUMERIC):
            t.refuse(f"{describe(x).capitalize()} cannot have a tangent. Pass None for it.")
        return True

    def seed(leaf: Leaf | None, tangent: Any) -> None:
        if leaf is not None:
            given: Any = seeds.shadows if leaf.local else seeds.values
            pairs = zip(leaf.nodes, leaf.fitted(t, tangent, "A tangent"), strict=True)
            given.update((node, {0: each}) for node, each in pairs)

    call.vary(at, moves, tangent)
    mapped(t, seed, call.arguments[at], tangent)


def pushed(call: Call, seeds: Tangents, gives_value: bool = True) -> Any:
    """Put a call back, and give its result's tangent in one direction."""
    region, changed = call.region, written(call.region.nodes)
    roots = [*call.roots, *(each for each in call.operands.values() if each in changed)]
    with call.refusing():
        if gives_value and has_op(region.nodes, "slope_error"):  # tangents change a solver's steps
            snapshots = call.snapshots()
            region.put_back(call.t.b)
            seeds = jacobians.tangents_by_copy(call, seeds, snapshots, False, roots)
        else:
            push_forward(call.memories, region, seeds, roots)
    call.finish()
    return mapped(call.t, lambda x: x and jacobians.tangent_of(call, x, seeds, 0), call.result)


def vjp(t: Tracer, function: Any, *primals: Any) -> tuple[Any, Builtin]:
    call = Call(t, function, primals)
    for at in range(len(primals)):
        call.vary(at, functools.partial(is_inexact, t))
    call.run({})
    call.warn_of_jumps()
    snapshots = call.snapshots(of_all=True)
    call.region.put_back(t.b)
    call.finish()

    def pullback(t: Tracer, cotangent: Any) -> tuple[Any, ...]:
        found = pulled(call, conjugated(t, cotangent), snapshots, leads=False)
        return tuple(
            conjugated(t, mapped(t, lambda leaf: leaf and found[leaf], tree)) if leaves else None
            for tree, leaves in zip(call.arguments, call.inputs, strict=True)
        )

    return call.value, Builtin(pullback)


def conjugated(t: Tracer, tree: Any) -> Any:
    """JAX's cotangents of complex numbers are the conjugates of those of their two parts."""

    def conjugate(x: Any) -> Any:
        return t.call(np.conj, x) if isinstance(x, NUMERIC) and t.call(np.iscomplexobj, x) else x

    return mapped(t, conjugate, tree)


def pulled(
    call: Call,
    cotangent: Any,
    snapshots: Mapping[Memory, Local],
    leads: bool,
    shadows: Mapping[Memory, Memory] = {},
) -> dict[Leaf, Any]:
    """Each input's adjoint by reverse mode. `shadows` are those of the call's `operands`."""
    t, memories, shadows = call.t, call.memories, dict(shadows)
    given: list[tuple[Value, Value]] = []

    def seed(leaf: Leaf | None, cotangent: Any) -> None:
        if leaf is not None and cotangent is not None:
            fitted = leaf.fitted(t, cotangent, "A cotangent")
            given.extend(zip(leaf.parts, fitted, strict=False))
            shadows.update({leaf.local: fitted[0]} if leaf.local else {})

    mapped(t, seed, call.result, cotangent)
    shadows |= {x.local: memories.zeros(x.local, x.type) for x in call.leaves if x.local}
    with call.refusing():
        found = pull_back(
            memories,
            call.region,
            snapshots,
            call.seeds,
            given,
            shadows,
            leads,
            is_differentiated(t),
        )
    return {
        x: x.held_in(t, shadows[x.local]) if x.local else x.made_of(t, map(found.get, x.parts))
        for x in call.leaves
    }


def prefers_forward(call: Call) -> bool:
    count = sum(leaf.size(call.t) for leaf in call.leaves)
    return not call.operands and count <= (MOST_FORWARD if has_loops(call.region.nodes) else 2)


def derivative(
    t: Tracer,
    name: str,
    function: Any,
    argnums: Any,
    has_aux: bool,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    """The result of a function that `grad`, `value_and_grad` or `jacfwd` has made, by `name`."""
    call = Call(t, function, args)
    chosen = [at % len(args) for at in checked_argnums(t, argnums, len(args))]
    for at in dict.fromkeys(chosen):
        call.vary(at, lambda x: isinstance(x, NUMERIC))
        if not call.inputs[at]:
            t.refuse(
                f"Argument {at} is {describe(args[at])}, by which {name} cannot differentiate. It "
                "takes numbers and arrays, alone or in tuples, lists and dicts. Set argnums."
            )
    call.run(kwargs, has_aux)
    gives_value = has_aux or name == "value_and_grad"

    def arranged(found: Mapping[Leaf, Any]) -> Any:
        trees = [mapped(t, lambda leaf: leaf and found[leaf], call.arguments[at]) for at in chosen]
        return tuple(trees) if isinstance(argnums, tuple | List) else trees[0]

    if name == "jacfwd":
        result = mapped(t, lambda x: x and arranged(x), _jacobian(call, gives_value))
    else:
        result = conjugated(t, arranged(_gradient(call, name, gives_value)))
    call.finish()
    if name == "value_and_grad":
        return ((call.value, call.aux) if has_aux else call.value), result
    return (result, call.aux) if has_aux else result


def checked_argnums(t: Tracer, argnums: Any, count: int) -> tuple[int, ...]:
    chosen = t.call(tuple, argnums) if isinstance(argnums, tuple | List) else (argnums,)
    if not chosen or any(type(at) is not int for at in chosen):
        t.refuse("argnums must be a constant integer, or a tuple of them.")
    if not all(-count <= at < count for at in chosen):
        t.refuse(f"argnums is {argnums}, but the function is given {count} positional arguments.")
    return tuple(chosen)


def _jacobian(call: Call, gives_value: bool) -> Any:
    t = call.t
    if any(leaf.kind.category == "c" for leaf in call.leaves):
        t.refuse("jacfwd takes real arguments. Pass the two parts of a complex one, or use jvp.")
    call.warn_of_jumps()
    with call.refusing():
        found = jacobians.columns(call, gives_value)
    return mapped(
        t, lambda x: x and jacobians.blocks(call, found[x], x.fixed_shape(t)), call.result
    )


def _gradient(call: Call, name: str, gives_value: bool) -> dict[Leaf, Any]:
    t, result = call.t, call.result
    if not isinstance(result, Leaf) or result.shape or result.kind.category == "c":
        remedy = "Use has_aux=True for further results, or jacfwd or vjp for several"
        t.refuse(f"{name} needs a real number as the result, not {describe(call.value)}. {remedy}.")
    call.warn_of_jumps()
    if prefers_forward(call):
        with call.refusing():
            return by_parts(call, jacobians.columns(call, gives_value)[result])
    with call.copying(gives_value) as (snapshots, leads):
        return pulled(call, 1.0, snapshots, leads)


def by_parts(call: Call, row: Any) -> dict[Leaf, Any]:
    """Each input's adjoint in its own type, from those of all the inputs' real numbers."""
    t, found = call.t, {}
    for leaf, block in jacobians.blocks(call, row, ()).items():
        if leaf.kind.category == "c":
            parts = (
                t.call(operator.getitem, block, (..., at) if leaf.shape else at) for at in (0, 1)
            )
            block = arrays.elementwise(t, functools.partial(t.call, complex), *parts)
        convert = functools.partial(kinds.coerce, t, kind=leaf.kind)
        found[leaf] = arrays.elementwise(t, convert, block)
    return found
