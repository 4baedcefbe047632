"""The matrix product: written out, as loops, or without the zeros of a constant matrix."""

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._frontend import arrays, kinds, lengths
from shoal._frontend.large import making
from shoal._frontend.library import products
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Kind, Own, Table
from shoal._frontend.views import boxed
from shoal._ir.types import DType, category

# A matrix that all samples share takes no registers, so it may be written out up to this size.
_MOST_PRODUCTS = 1024
# Skipping zeros costs about this many operations for each element of the vector and the result.
_SKIPPING_COST = 2


@implements(np.matmul, np.linalg.matmul)
def _matmul(t: Tracer, a: Any, b: Any, /) -> Any:
    if all(isinstance(x, Table) and len(x.shape) == 1 for x in (a, b)):
        return t.call(products.long_dot, a, b)
    a, b = arrays.as_array(t, a), arrays.as_array(t, b)
    left, right = arrays.shape_of(t, a), arrays.shape_of(t, b)
    # `dot` and `inner` come here too, and mean something else for stacks.
    if left and right and max(len(left), len(right)) > 2 and not t.in_builtin:
        return t.call(products.of_stacks, a, b)
    check_shapes(t, left, right)
    if len(right) == 1 and (found := _without_zeros(t, a, b)):
        return found
    if len(left) == 1 and (found := _without_zeros(t, t.call(np.transpose, b), a)):
        return found
    shape = left[:-1] + right[1:]
    lengths.check_size(t, shape)
    if lengths.fits_registers(t, shape) and _is_written_out(t, a) and _is_written_out(t, b):
        return _written_out(t, a, b)
    return t.call(products.in_loops, making.in_memory(t, a), making.in_memory(t, b))


def check_shapes(t: Tracer, left: lengths.Shape, right: lengths.Shape) -> None:
    has_ranks, inner = 0 < len(left) < 3 and 0 < len(right) < 3, left[-1:] + right[:1]
    if not has_ranks or (lengths.is_constant(inner) and not inner[0] == inner[1] > 0):
        hint = " Annotate an argument that is an array as shoal.Vec[n] or shoal.Mat[m, n]."
        hint *= not (left and right)
        shapes = " and ".join(map(lengths.shown, (left, right)))
        t.refuse(f"Shapes {shapes} have no matrix product.{hint}")
    lengths.require_equal(t, *inner)


def _is_written_out(t: Tracer, array: Any) -> bool:
    if not arrays.is_large(t, array):
        return True
    shape = arrays.shape_of(t, array)
    is_shared = not isinstance(array.buffer, Own) or array.buffer.data is not None
    is_matrix = len(shape) == 2 and lengths.is_constant(shape)
    return is_shared and is_matrix and math.prod(shape) <= _MOST_PRODUCTS


def _written_out(t: Tracer, a: Any, b: Any) -> Any:
    left, right = arrays.elements_of(t, a)[0], arrays.elements_of(t, b)[0]
    add, multiply = (functools.partial(arrays.ufunc, t, op) for op in (operator.add, operator.mul))
    sums = []
    for row in left.reshape(-1, left.shape[-1]):
        t.spend()
        for column in right.reshape(right.shape[0], -1).T:
            sums.append(functools.reduce(add, list(map(multiply, row, column))))
    return arrays.new_array(t, boxed(sums, left.shape[:-1] + right.shape[1:]))


def _without_zeros(t: Tracer, matrix: Any, vector: Any) -> Any:
    """Their product, if the matrix is constant and mostly zeros."""
    dtype = kinds.promote(t, Kind(matrix.dtype), Kind(vector.dtype)).dtype
    if len(matrix.shape) != 2 or category(dtype) not in "iuf":
        return None
    if isinstance(matrix, Table) and not _may_be_sparse(matrix.buffer.data):
        return None
    data = making.constant_data(t, matrix)
    if data is None or not _may_be_sparse(data):
        return None
    rows, columns = np.nonzero(data)
    starts = np.searchsorted(rows, np.arange(len(data) + 1))
    product = products.sparse if t.assumes_finite else products.without_zeros
    return by_rows(
        t, product, starts, columns, data[rows, columns].astype(matrix.dtype), vector, dtype
    )


def by_rows(
    t: Tracer, product: Any, starts: Any, columns: Any, entries: Any, vector: Any, dtype: DType
) -> Any:
    """Call a product of a constant matrix in compressed rows, and write a small one out."""
    weights = arrays.from_numpy(t, entries, weak=False)
    extents = len(starts) - 1, *arrays.shape_of(t, vector)
    is_small = all(lengths.fits_registers(t, (extent,)) for extent in extents)
    if is_small and len(columns) <= max(_MOST_PRODUCTS, t.placing.limits.whole):
        pattern: Any = tuple(starts.tolist()), tuple(columns.tolist())
        vector = arrays.in_registers(t, vector)
    else:
        pattern = tuple(making.constant(t, x, np.dtype(np.int32)) for x in (starts, columns))
        weights, vector = making.in_memory(t, weights), making.in_memory(t, vector)
    return t.call(product, *pattern, weights, vector, dtype.type)


def _may_be_sparse(data: NDArray[Any] | None) -> bool:
    if data is None:
        return False
    zeros = data.size - np.count_nonzero(data)
    return bool(2 * zeros > data.size and zeros > _SKIPPING_COST * sum(data.shape))
