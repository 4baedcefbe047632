"""`matmul`."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from shoal._array import moving
from shoal._backends.interface import COUNT_WORD, PRODUCT_TILE, Product
from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._ir.program import HEADER, TOTAL
from shoal._ir.types import INT64, DType, category, common_dtype
from shoal._kernel.dispatch import dispatched
from shoal._kernel.submission import Submission, submission_for
from shoal._runtime.allocation import allocate
from shoal._runtime.bridges import axes_of
from shoal._runtime.bridges.labelled import Axes, require_aligned
from shoal._runtime.devices import backend_of
from shoal._runtime.submitting import submit
from shoal._runtime.views import Shape, View, broadcast_shapes
from shoal.ops._common import (
    computed_in,
    cooperative,
    first,
    floats,
    launch,
    optional,
    packed,
    reshaped,
)
from shoal.ops._elementwise import ACTIVATIONS, activated

_ALIGNMENT = 16  # the bytes of the widest access


@dispatched
def matmul(
    a: Any,
    b: Any,
    bias: Any = None,
    activation: str | None = None,
    out_dtype: DTypeLike | None = None,
    tf32: bool = False,
    *,
    out: Any = None,
) -> Any:
    """`activation(a @ b + bias)`, with NumPy's shapes. The activation is "relu" or "gelu".

    `tf32` lets a GPU round float32 inputs to 10 bits, which is several times faster.
    """
    left, right, target = floats(a, "a"), floats(b, "b"), optional(out)
    vector = [] if bias is None else [floats(bias, "bias")]
    if not isinstance(activation, str | None) or activation not in ACTIVATIONS:
        raise ArgumentValueError(f'activation must be None, "relu" or "gelu", not {activation!r}.')
    batch, shape = _shapes(left.view.shape, right.view.shape)
    columns = right.view.shape[1:][-1:] or (1,)
    if vector and vector[0].view.shape != columns:
        raise ArgumentValueError(f"bias has shape {vector[0].view.shape}, but it needs {columns}.")
    if right.library.has_labels:
        _require_aligned(axes_of(a), axes_of(b), axes_of(bias))
    dtype = common_dtype(left.view.dtype, right.view.dtype)
    wanted = dtype if out_dtype is None else moving.checked_dtype(out_dtype)
    if category(wanted) != "f" or (
        target and out_dtype is not None and target[0].view.dtype != wanted
    ):
        raise ArgumentTypeError(f"out_dtype must be a float type, and that of out, not {wanted}.")

    call = submission_for([left, right, *target], vector)
    result = call.output(shape, wanted, first(target))
    x, y, *biases = (call.input(each.view) for each in (left, right, *vector))
    call.begin()
    if len(y.shape) == 1:
        y, result = y.indexed(np.s_[:, None]), result.indexed(np.s_[..., None])
    if len(x.shape) == 1:
        x, result = x.indexed(None), result.indexed(np.s_[..., None, :])
    if result.size:
        multiply(call, x, y, result, batch, dtype, biases[0] if biases else None, activation, tf32)
    return call.submit()


def _require_aligned(a: Axes, b: Axes, bias: Axes) -> None:
    require_aligned([("a", a[-1:]), ("b", b[-2:][:1])])
    require_aligned([("a", a[:-2]), ("b", b[:-2])])
    require_aligned([("b", b[1:]), ("bias", bias)])


def _shapes(a: Shape, b: Shape) -> tuple[Shape, Shape]:
    if a and b and a[-1] == b[-2:][0]:
        try:
            batch = broadcast_shapes(a[:-2], b[:-2]) if a[:-2] or b[:-2] else ()
            return batch, (*batch, *a[-2:-1], *b[1:][-1:])
        except ValueError:
            pass
    raise ArgumentValueError(
        f"Arrays of shapes {a} and {b} cannot be multiplied. Use (..., m, k) and (..., k, n)."
    )


def multiply(
    call: Submission,
    a: View,
    b: View,
    result: View,
    batch: Shape,
    dtype: DType,
    bias: View | None = None,
    activation: str | None = None,
    tf32: bool = False,
) -> None:
    """Submit a product: as one library call if possible, or as a plain product and a kernel."""
    inputs = [view for view in (a, b, bias) if view]
    a, b = (_operand(call, view, batch, dtype) for view in (a, b))
    # For 16-bit results, a library would round a wider bias, and its GELU is not rounded once.
    is_coarse = result.dtype.itemsize == 2 and (
        activation == "gelu" or (bias is not None and bias.dtype != result.dtype)
    )
    direct = _as_batch(result, batch)
    if (
        direct
        and _layout(direct)[2] == 1
        and not is_coarse
        and not any(map(result.overlaps, inputs))
    ):
        is_unsuited = bias and (
            bias.dtype != result.dtype or not bias.is_contiguous or bias.pointer % _ALIGNMENT
        )
        fused = packed(call, bias, result.dtype) if bias and is_unsuited else bias
        if _by_library(call, a, b, direct, fused, activation, tf32, bool(batch)):
            return
    wide = allocate(result.shape, computed_in(dtype), call.channel)
    flat = reshaped(wide, (-1, *wide.shape[-2:])) if batch else wide
    assert flat is not None
    if not a.shape[-1]:
        moving.assign(wide, 0, call.channel)
    elif not _by_library(call, a, b, flat, None, None, tf32, bool(batch)):
        _by_tiles(call, a, b, flat, bool(batch))
    activated.options(stream=call.channel)(activation, wide, bias, out=result)


def _as_batch(view: View, batch: Shape) -> View | None:
    """The view with at most one batch axis and strides that BLAS takes, or None if it cannot be."""
    if len(view.shape) > 2:
        whole = view.like(np.broadcast_to(view.as_numpy(), (*batch, *view.shape[-2:])))
        flat = reshaped(whole, (math.prod(batch), *view.shape[-2:]))
    else:
        flat = view
    if flat is None:
        return None
    (across, down, along), (rows, columns) = _layout(flat), flat.shape[-2:]
    return (
        flat
        if across >= 0 and ((along == 1 and down >= columns) or (down == 1 and along >= rows))
        else None
    )


def _layout(view: View) -> tuple[int, int, int]:
    """The strides of the batch, the rows and the columns.

    An axis of length 1 may have any stride, so it gets one that suits BLAS.
    """
    (rows, columns), (down, along) = view.shape[-2:], view.strides[-2:]
    along = along if columns > 1 else 1
    down = down if rows > 1 else max(1, columns) if along == 1 else 1
    return view.strides[0] if len(view.shape) == 3 and view.shape[0] > 1 else 0, down, along


def _operand(call: Submission, view: View, batch: Shape, dtype: DType) -> View:
    view = view if view.dtype == dtype else packed(call, view, dtype)
    found = _as_batch(view, batch) or _as_batch(packed(call, view), batch)
    if found is None and view.size:
        whole = view.like(np.broadcast_to(view.as_numpy(), (*batch, *view.shape[-2:])))
        found = _as_batch(packed(call, whole), batch)
    return found or view


def _by_library(
    call: Submission,
    a: View,
    b: View,
    result: View,
    bias: View | None,
    activation: str | None,
    tf32: bool,
    is_batch: bool,
) -> bool:
    views, (rows, inner), count = (a, b, result), a.shape[-2:], result.shape[0] if is_batch else 1
    dtypes, strides = tuple([v.dtype for v in views]), tuple(map(_layout, views))
    alignments = tuple(
        [math.gcd(v.pointer, _layout(v)[0] * v.dtype.itemsize, _ALIGNMENT) for v in views]
    )
    product = Product(
        count,
        rows,
        inner,
        b.shape[-1],
        dtypes,
        strides,
        alignments,
        bias is not None,
        activation,
        bool(tf32),
    )
    if not inner or (multiplier := backend_of(call.device).multiplier(product)) is None:
        return False
    workspace = allocate((multiplier.workspace // 8,), INT64, call.channel)
    scaled = {COUNT_WORD: count * rows} | ({len(HEADER): count} if is_batch else {})
    words, may_cut = [count, a, b, result, bias or 0, workspace], _cuttable(a, b, is_batch)
    submit(
        call.channel,
        [launch("matmul", multiplier, count * rows, words, [result, workspace], scaled, may_cut)],
    )
    return True


def _by_tiles(call: Submission, a: View, b: View, result: View, is_batch: bool) -> None:
    (rows, inner), columns, count = a.shape[-2:], b.shape[-1], result.shape[0] if is_batch else 1
    executable = cooperative("matmul", call.device, (a.dtype, b.dtype, result.dtype))
    scaled = {len(HEADER): count} if is_batch else {HEADER.index(TOTAL): rows}
    may_cut = _cuttable(a, b, is_batch)
    words = [count, a, b, result, inner, columns, *_layout(a), *_layout(b)]
    blocks = count * -(-rows // PRODUCT_TILE) * -(-columns // PRODUCT_TILE)
    submit(
        call.channel, [launch("matmul", executable, blocks, words, [result], scaled, may_cut, rows)]
    )


def _cuttable(a: View, b: View, is_batch: bool) -> list[int]:
    return (
        [at for at, view in enumerate((a, b)) if len(view.shape) == 3] + [2] if is_batch else [0, 2]
    )
