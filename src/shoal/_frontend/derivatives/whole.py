"""The bodies of the kernels that give another kernel's tangents and cotangents.

Tables, rows and accumulators are differentiated where they lie. Each has a shadow among the
arguments, which has its type, and but for a row its strides.
"""

import operator
from typing import Any

import numpy as np

from shoal._frontend import arrays, results, structures
from shoal._frontend.derivatives import jacobians, transforms
from shoal._frontend.derivatives.call import Call
from shoal._frontend.derivatives.leaves import Leaf
from shoal._frontend.results import OrIfFailed
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin, Own, Table
from shoal._ir.program import Param
from shoal._passes.derivatives.forward import Tangents
from shoal._passes.derivatives.memories import Memory


def tangents(t: Tracer, function: Any, parameters: Any, gives_value: bool, *values: Any) -> Any:
    """`values` are the primals and then their tangents. Gives the values first, if it is to."""
    call, seeds = _call(t, function, parameters, values), Tangents()
    for at, tangent in enumerate(values[len(parameters) :]):
        if tangent is not None and _is_operand(values[at]):
            call.vary_in_place(at)
            seeds.shadows[call.operands[at]] = {0: _pointer(tangent)}
        else:
            transforms.seed_argument(call, at, tangent, seeds)
    call.run({})
    call.warn_of_jumps([each.name for each in parameters])
    found = transforms.pushed(call, seeds, gives_value)
    return (*call.value, *found) if gives_value else found


def cotangents(t: Tracer, function: Any, parameters: Any, wanted: Any, *values: Any) -> Any:
    """`values` are the primals, a shadow or None for each, and the results' cotangents.

    Gives the adjoint of each `wanted` argument that has no shadow. A failed sample's are zero.
    """
    count, call = len(parameters), _call(t, function, parameters, values)
    shadows, given = values[count : 2 * count], values[2 * count :]
    lying: dict[Memory, Memory] = {
        _pointer(x): _pointer(shadow)
        for x, shadow in zip(values, shadows, strict=False)
        if shadow is not None and _is_operand(x)
    }
    for at in wanted:
        if _is_operand(values[at]):
            call.vary_in_place(at)
        else:
            call.vary(at, lambda _: True)
    call.run({})
    used = [
        (leaf, each) for leaf, each in zip(call.outputs, given, strict=True) if each is not None
    ]
    call.warn_of_jumps([each.name for each in parameters], [leaf for leaf, _ in used])
    if not lying and transforms.prefers_forward(call) and not call.region.has_effects:
        found = _by_forward_mode(call, used)
    else:
        found = transforms.pulled(call, given, call.snapshots(), True, lying)
    adjoints = []
    for at in (at for at in wanted if call.inputs[at]):
        if shadows[at] is None:
            adjoints.append(OrIfFailed(found[call.inputs[at][0]], 0))
        else:
            arrays.write_table(t, "atomic_add", shadows[at], found[call.inputs[at][0]])
    return tuple(adjoints)


def _by_forward_mode(call: Call, used: list[tuple[Leaf, Any]]) -> dict[Leaf, Any]:
    t, call.outputs = call.t, [leaf for leaf, _ in used]
    with call.refusing():
        matrices = jacobians.columns(call, gives_value=False)
    row = t.call(np.zeros, sum(leaf.size(t) for leaf in call.leaves))
    for leaf, cotangent in used:
        row = t.call(operator.add, row, t.call(_weighted, matrices[leaf], cotangent))
    return transforms.by_parts(call, row)


def _weighted(matrix: Any, cotangent: Any) -> Any:
    # A result that nobody has used may have slopes that are NaN. Any other term stays, since a
    # weight of zero may itself have a slope.
    weights = np.conj(cotangent[..., None] if np.ndim(cotangent) else cotangent)
    terms = np.real(weights * matrix)
    terms = np.where((weights == 0) & np.isnan(terms), 0, terms)
    return np.sum(terms.reshape(-1, matrix.shape[-1]), axis=0) if np.ndim(cotangent) else terms


def _call(t: Tracer, function: Any, parameters: Any, values: tuple[Any, ...]) -> Call:
    def flat(t: Tracer, *args: Any) -> tuple[Any, ...]:
        positional, keywords = structures.call_with(t, parameters, args)
        result, found = t.call(function, *positional, **keywords), []
        results.flattened(t, result, lambda x, _: found.append(x))
        return tuple(found)

    return Call(t, Builtin(flat), values[: len(parameters)])


def _is_operand(x: Any) -> bool:
    return isinstance(x, Table) and not isinstance(x.buffer, Own)


def _pointer(table: Table) -> Param:
    assert table.buffer.operand is not None
    return Param("pointer", table.buffer.operand)
