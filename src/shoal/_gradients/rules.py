"""An operation's tangents, its cotangents and its map over an axis, on any library's arrays.

The cotangent of a complex number here has those of its two parts as its own.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from shoal._errors import ArgumentTypeError, ArgumentValueError, Error
from shoal._gradients.namespaces import Namespace
from shoal._gradients.operations import Form, Operation, is_inexact
from shoal._ir.annotations import Role
from shoal._ir.types import is_short_float

_IN_MEMORY = (Role.TABLE, Role.ROW, Role.ACCUMULATOR)
# A larger vector that all samples share is summed in an accumulator, and not kept for each sample.
_MOST_FOLDED = 64


def has_floats(xp: Namespace, operation: Operation, at: int, value: Any) -> bool:
    annotation = operation.parameters[at].annotation
    if value is None or annotation.role in (Role.STATIC, Role.RNG) or annotation.converts_to is int:
        return False
    return is_inexact(xp.dtype(value))


def tangents(
    xp: Namespace,
    operation: Operation,
    form: Form,
    values: Sequence[Any],
    given: Sequence[Any],
    steps: Any = None,
    gives_value: bool = False,
) -> tuple[list[Any], list[Any]]:
    """The outputs if it `gives_value`, and their tangents, of which that of a status is None."""
    values, given, count = list(values), list(given), len(values)
    for at, (p, value) in enumerate(zip(operation.parameters, values, strict=True)):
        if p.annotation.role not in _IN_MEMORY:
            continue
        if given[at] is None and at in form.written and has_floats(xp, operation, at, value):
            given[at] = xp.zeros(xp.shape(value), xp.dtype(value))
        if given[at] is not None:
            values[at], given[at] = _in_memory(xp, operation, at, value, given[at])
    derived, inputs = operation.tangents(gives_value), [*values, *given, steps]
    if gives_value and xp.form(derived, inputs).replays:
        # A solver's tangents take steps of their own, and two launches can each refill.
        return xp.apply(operation, values), tangents(xp, operation, form, values, given)[1]
    results, finals = _applied(xp, derived, inputs)
    size = len(form.contract.outputs)
    found = results[size : 2 * size] if gives_value else results
    found += [None] * (len(form.results) - size) + [finals[count + at] for at in form.written]
    outputs = [*results[:size], *results[2 * size :], *(finals[at] for at in form.written)]
    return outputs if gives_value else [], found


def cotangents(
    xp: Namespace,
    operation: Operation,
    form: Form,
    values: Sequence[Any],
    given: Sequence[Any],
    wanted: Sequence[int],
    steps: Any,
) -> dict[int, Any]:
    """The adjoints of some values, in their shapes, from a cotangent or None for each output."""
    if not form.contract.is_current():
        raise Error(
            f"A global that {operation.definition.source.name} reads has changed since the call, "
            "so its gradient would be that of another function. Change it afterwards."
        )
    values, count = list(values), len(values)
    of_finals = dict(zip(form.written, given[len(form.results) :], strict=True))
    shadows: list[Any] = [None] * count
    summed = [at for at in wanted if _is_summed(xp, operation, form, at, values[at])]
    for at, p in enumerate(operation.parameters):
        value, role, final = values[at], p.annotation.role, of_finals.get(at)
        if final is not None:
            values[at], shadows[at] = _in_memory(xp, operation, at, value, final)
        elif at in summed or (at in wanted and role is Role.ROW):
            shape = _shadow_shape(xp, operation, values, at, at in summed)
            shadows[at] = xp.zeros(shape, xp.dtype(value))
            values[at] = _dense(xp, operation, at, value) if role in _IN_MEMORY else value
    moved = tuple(
        at for at in wanted if operation.parameters[at].annotation.role is not Role.ACCUMULATOR
    )
    derived = operation.cotangents(form, moved, summed)
    results, finals = _applied(
        xp, derived, [*values, *shadows, *given[: len(form.contract.outputs)], steps]
    )
    adjoints, per_sample = {}, iter(results)
    for at in wanted:
        found = next(per_sample) if at in moved and shadows[at] is None else finals[count + at]
        shape = xp.shape(values[at])
        adjoints[at] = (
            xp.zeros(shape, xp.dtype(values[at])) if found is None else _summed_to(xp, found, shape)
        )
    return adjoints


def mapped(
    xp: Any,
    operation: Operation,
    values: Sequence[Any],
    axes: Sequence[int | None],
    one_by_one: Callable[[Callable[..., Any], list[Any]], list[Any]],
) -> list[Any]:
    """The outputs for each index along the values' axes, which becomes their first.

    That axis joins the batch where it can. Otherwise `one_by_one` maps a function over arrays.
    """
    places = [at for at, axis in enumerate(axes) if axis is not None]
    values = [
        x if axis is None else xp.module.moveaxis(x, axis, 0)
        for x, axis in zip(values, axes, strict=True)
    ]
    size, single = xp.shape(values[places[0]])[0], list(values)
    for at in places:
        single[at] = xp.zeros(xp.shape(values[at])[1:], xp.dtype(values[at]))
    form, ranks = xp.form(operation, single), [operation.own_rank(at) for at in range(len(values))]
    if (
        form.follows_index
        or operation.options.n is not None
        or None in [ranks[at] for at in (*places, *form.written)]
    ):

        def apply(*items: Any) -> Any:
            chosen = dict(zip(places, items, strict=True))
            return xp.apply(operation, [chosen.get(at, x) for at, x in enumerate(values)])

        return one_by_one(apply, [values[at] for at in places])
    rank = len(operation.batch(_shapes(xp, operation, single), xp.module.broadcast_shapes))
    for at in {*places, *form.written}:
        shape = xp.shape(single[at])
        padded = (1,) * (rank + (ranks[at] or 0) - len(shape)) + shape
        stacked = values[at] if at in places else xp.module.broadcast_to(values[at], (size, *shape))
        values[at] = stacked.reshape((size, *padded))
    outputs = xp.apply(operation, values)
    finals = zip(outputs[len(form.results) :], form.written, strict=True)
    return [
        *outputs[: len(form.results)],
        *(x.reshape((size, *xp.shape(single[at]))) for x, at in finals),
    ]


def output_forms(xp: Any, operation: Operation, values: Sequence[Any]) -> list[tuple[Any, Any]]:
    """The shape and the type of each output."""
    form = xp.form(operation, values)
    batch = operation.batch(_shapes(xp, operation, values), xp.module.broadcast_shapes)
    finals = [(xp.shape(values[at]), xp.dtype(values[at])) for at in form.written]
    return [(batch + shape, dtype) for shape, dtype in form.results] + finals


def _shapes(xp: Namespace, operation: Operation, values: Sequence[Any]) -> list[Any]:
    return [
        () if x is None or operation.own_rank(at) is None else xp.shape(x)
        for at, x in enumerate(values)
    ]


def _applied(xp: Namespace, operation: Operation, values: list[Any]) -> tuple[list[Any], list[Any]]:
    """The results, and each value as the operation leaves it."""
    written = xp.written(operation, values)
    outputs, finals = xp.apply(operation, values, written), list(values)
    for at in reversed(written):
        finals[at] = outputs.pop()
    return outputs, finals


def _is_summed(xp: Namespace, operation: Operation, form: Form, at: int, value: Any) -> bool:
    role, shape = operation.parameters[at].annotation.role, xp.shape(value)
    if (own := operation.own_rank(at)) is None:
        return role is Role.TABLE
    is_shared = math.prod(shape[: len(shape) - own]) == 1 and at not in form.written
    is_long = role is Role.ROW or math.prod(shape) > _MOST_FOLDED
    return is_shared and is_long and not is_short_float(xp.dtype(value))


def _shadow_shape(
    xp: Namespace, operation: Operation, values: list[Any], at: int, is_summed: bool
) -> Any:
    shape, own = xp.shape(values[at]), operation.own_rank(at)
    if own is None:
        return shape
    shapes = _shapes(xp, operation, values)
    batch = () if is_summed else operation.batch(shapes, xp.module.broadcast_shapes)
    return batch + shape[len(shape) - own :]


def _dense(xp: Namespace, operation: Operation, at: int, value: Any) -> Any:
    name, annotation, *_ = operation.parameters[at]
    if not is_inexact(dtype := xp.dtype(value)) or is_short_float(dtype):
        raise ArgumentTypeError(
            f"The {annotation} {name!r} holds {dtype}, so it has no derivative. Convert it to "
            "float32 or float64."
        )
    return value if annotation.role is Role.ROW else xp.dense(value, dtype)


def _in_memory(
    xp: Namespace, operation: Operation, at: int, value: Any, shadow: Any
) -> tuple[Any, Any]:
    """An array and its shadow, as a derivative's kernel needs them."""
    if xp.shape(shadow) != xp.shape(value):
        raise ArgumentValueError(
            f"The tangent of {operation.parameters[at].name!r} must have its shape, "
            f"{xp.shape(value)}, not {xp.shape(shadow)}."
        )
    return _dense(xp, operation, at, value), xp.dense(shadow, xp.dtype(value))


def _summed_to(xp: Namespace, x: Any, shape: tuple[int, ...]) -> Any:
    own = xp.shape(x)
    if len(own) < len(shape):
        return x.reshape(shape)
    padded = (1,) * (len(own) - len(shape)) + shape
    axes = tuple(axis for axis, extent in enumerate(padded) if extent == 1 and own[axis] != 1)
    total = xp.sum(x, axes) if axes else x
    return total if xp.shape(total) == shape else total.reshape(shape)
