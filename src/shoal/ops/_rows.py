"""Operations that reduce each row. Where a device has no code for one, it is built from others."""

import math
from typing import Any

import numpy as np

from shoal._array import moving
from shoal._backends.interface import COUNT_WORD
from shoal._errors import ArgumentValueError
from shoal._ir.types import FLOAT32
from shoal._kernel.dispatch import dispatched
from shoal._kernel.kernel import kernel
from shoal._kernel.submission import Submission, require_paired, submission_for
from shoal._primitives import named
from shoal._runtime.allocation import allocate
from shoal._runtime.submitting import submit
from shoal._runtime.views import View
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
from shoal.ops._matmul import multiply


@dispatched
def gemv(w: Any, x: Any, *, out: Any = None) -> Any:
    """`w @ x` in float32, for a matrix of 16-bit weights. The vector is not rounded to 16 bits."""
    matrix, vector, target = floats(w, "w"), floats(x, "x"), optional(out)
    shape = matrix.view.shape
    if len(shape) != 2 or vector.view.shape != shape[1:]:
        raise ArgumentValueError(
            f"gemv needs shapes (m, k) and (k,), not {shape} and {vector.view.shape}."
        )
    require_paired(w=matrix, x=vector)
    call, dtype = (
        submission_for([matrix, vector, *target]),
        computed_in(matrix.view.dtype, vector.view.dtype),
    )
    result = call.output(shape[:1], dtype, first(target))
    a, b = call.input(matrix.view), call.input(vector.view)
    call.begin()
    b = b if b.dtype == dtype and b.is_contiguous else packed(call, b, dtype)
    is_direct = (
        result.dtype == dtype and result.is_contiguous and not any(map(result.overlaps, (a, b)))
    )
    here = result if is_direct else allocate(shape[:1], dtype, call.channel)
    if executable := shape[0] and cooperative("gemv", call.device, (a.dtype, dtype, dtype)):
        words, rows = [a, b, here, shape[1], *a.strides], shape[0]
        submit(call.channel, [launch("gemv", executable, rows, words, [here], {COUNT_WORD: rows})])
    elif shape[0]:
        multiply(call, a, b.indexed(np.s_[:, None]), here.indexed(np.s_[:, None]), (), dtype)
    if not is_direct:
        moving.assign(result, here, call.channel)
    return call.submit()


@kernel
def _square(x: Any) -> Any:
    return x * x


@kernel
def _normalised(x: Any, mean_square: Any, weight: Any, eps: float) -> Any:
    y = x / math.sqrt(mean_square + eps)
    return y if weight is None else y * weight


@dispatched
def rmsnorm(x: Any, weight: Any = None, eps: float = 1e-6, *, out: Any = None) -> Any:
    """`x / sqrt(mean(x**2) + eps) * weight` along the last axis, in the type of `x`."""
    source, target = floats(x, "x"), optional(out)
    vector, shape = [] if weight is None else [floats(weight, "weight")], source.view.shape
    if not shape or any(each.view.shape != shape[-1:] for each in vector):
        raise ArgumentValueError(f"x has shape {shape}. It needs a last axis, as long as weight.")
    if not isinstance(eps, int | float | np.floating) or not eps >= 0:
        raise ArgumentValueError(f"eps must be a number of at least 0, not {eps!r}.")
    for each in vector:
        require_paired(x=source, weight=each)
    call = submission_for([source, *target], vector)
    result = call.output(shape, source.view.dtype, first(target))
    a, *weights = (call.input(each.view) for each in (source, *vector))
    call.begin()
    if a.size and not _cooperatively(call, a, weights, result, float(eps)):
        dtype = computed_in(a.dtype)
        squares, means = (allocate(each, dtype, call.channel) for each in (shape, shape[:-1]))
        _square.options(stream=call.channel)(a, out=squares)
        named.mean(squares, -1, out=means)
        operands = a, means.indexed(np.s_[..., None]), first(weights)
        _normalised.options(stream=call.channel)(*operands, eps, out=result)
    return call.submit()


def _cooperatively(
    call: Submission, x: View, weights: list[View], result: View, eps: float
) -> bool:
    length = x.shape[-1]
    a, out = (reshaped(view, (x.size // length, length)) for view in (x, result))
    if not (a and out) or a.strides[1] != 1 or out.strides[1] != 1 or result.dtype.kind == "c":
        return False
    if any(map(result.overlaps, weights)) or (result.overlaps(x) and not result.is_same(x)):
        return False
    weights = [each if each.is_contiguous else packed(call, each) for each in weights]
    dtypes = a.dtype, weights[0].dtype if weights else FLOAT32, out.dtype
    if (executable := cooperative("rmsnorm", call.device, dtypes, length)) is None:
        return False
    scaled, may_cut = {COUNT_WORD: a.shape[0]}, (0, 2) if weights else (0, 1, 2)
    # Without a weight, the word for it holds an address that is never read.
    words = [x, *(weights or [x]), result, length, a.strides[0], out.strides[0], len(weights), eps]
    submit(
        call.channel, [launch("rmsnorm", executable, a.shape[0], words, [result], scaled, may_cut)]
    )
    return True
