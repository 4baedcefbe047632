"""`reduce` and `scan`, with the caller's own function."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._errors import ArgumentOverflowError, ArgumentValueError
from shoal._frontend.kinds import RANK
from shoal._ir.annotations import Role
from shoal._ir.fold import FoldKind
from shoal._ir.types import DType, category, common_dtype
from shoal._kernel.binding.signature import FunctionSignature
from shoal._kernel.dispatch import dispatched
from shoal._primitives import algebra
from shoal._primitives.active_set import ActiveSet
from shoal._primitives.folds import fold
from shoal._runtime.bridges import NUMPY, axes_of, given
from shoal._runtime.bridges.labelled import require_same_order
from shoal._runtime.threading_state import note_read_on_host, this_thread, unrepeatable
from shoal._runtime.views import Shape, View

Op = Callable[[Any, Any], Any]


@dispatched
def reduce(
    op: Op,
    x: Any,
    init: Any,
    *,
    axis: int | None = 0,
    out: Any = None,
    over: ActiveSet | None = None,
) -> Any:
    """`op(...op(op(init, x[0]), x[1])..., x[-1])`, for an associative `op`, which need not commute.

    If `init` is a vector or a matrix, so are the elements, along the last axes of `x`.
    """
    return _general("reduce", FoldKind.REDUCE, op, x, init, axis, out, over)


@dispatched
def scan(
    op: Op,
    x: Any,
    init: Any,
    inclusive: bool = True,
    *,
    axis: int | None = 0,
    out: Any = None,
    over: ActiveSet | None = None,
) -> Any:
    """For each element, the `reduce` of the elements up to it, or before it if not `inclusive`."""
    kind = FoldKind.INCLUSIVE if inclusive else FoldKind.EXCLUSIVE
    return _general("scan", kind, op, x, init, axis, out, over)


def _general(
    name: str, kind: FoldKind, op: Op, x: Any, init: Any, axis: Any, out: Any, over: Any
) -> Any:
    source, start = given(x, "x"), given(init, "init")
    shape = start.view.shape or _annotated_shape(op)
    if shape and source.view.shape[-len(shape) :] != shape:
        raise ArgumentValueError(
            f"The elements have shape {shape}, as init or the function's annotation says, so that "
            f"of x must end in it, but it is {source.view.shape}."
        )
    if shape and start.library.has_labels:
        require_same_order([("x", axes_of(x)[-len(shape) :]), ("init", axes_of(init))])
    is_listed = not start.library.names_results
    is_weak = is_listed and not isinstance(init, np.generic)
    found = algebra.of_function(name, op, shape, _state_dtype(source.view, start.view, is_weak))
    if (transcript := this_thread.transcript) is not None:
        transcript.dependencies += found.traced.watched
    if not is_listed and (start.library is not NUMPY or this_thread.recorder is not None):
        return fold(found, kind, source, start.view, axis, out, over)
    note_read_on_host(init)
    values = np.broadcast_to(start.view.as_numpy(), shape).ravel()
    state = values.astype(found.dtype)
    if (np.isinf(state) & ~np.isinf(values)).any():
        unrepeatable()  # so that NumPy warns again
    if state.dtype.kind in "iu" and state.tolist() != values.tolist():
        raise ArgumentOverflowError(f"init, {init}, does not fit {state.dtype}. Pass a wider one.")
    return fold(found, kind, source, state.view(state.real.dtype).tolist(), axis, out, over)


def _state_dtype(source: View, init: View, is_weak: bool) -> DType:
    """Python's numbers yield to the array's type, unless they are of a higher kind."""
    ours, theirs = (RANK[category(v.dtype)] for v in (source, init))
    if is_weak and theirs <= ours:
        return source.dtype
    is_single = is_weak and category(source.dtype) == "f" and source.dtype.itemsize < 8
    return np.dtype(np.complex64) if is_single else common_dtype(source.dtype, init.dtype)


def _annotated_shape(op: Any) -> Shape:
    function = inspect.unwrap(op)
    if not inspect.isfunction(function) or not function.__annotations__:
        return ()
    first = FunctionSignature(function, {}).bind((0, 0), {})[0][0].annotation
    return first.shape if first.role is Role.ARRAY else ()
