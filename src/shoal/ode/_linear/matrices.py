"""Constant matrices as compile-time values."""

import contextlib
import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal._errors import ArgumentValueError
from shoal._frontend.builtins.numeric.matmul import by_rows
from shoal._frontend.large import making
from shoal._frontend.library import products
from shoal._frontend.registry import implements
from shoal._frontend.sparse.entries import is_sparse
from shoal._frontend.tracer import Tracer


class ConstantMatrix(NamedTuple):
    """A square matrix's entries that are not zero, in C order. Equal ones share their code."""

    size: int
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    values: tuple[Any, ...]


class _Interned(ConstantMatrix):
    """The one object for some entries, which is thus compared without going through them."""

    __slots__ = ()
    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__


def constant_matrix(value: Any, name: str, size: int) -> ConstantMatrix:
    """The caller's list, array or sparse matrix, which must fit a state of this size."""
    matrix: Any = np.empty(0)
    with contextlib.suppress(ValueError):  # if it is ragged
        matrix = value if is_sparse(value) else np.asarray(value)
    if matrix.shape != (size, size) or matrix.dtype.kind not in "biufc":
        raise ArgumentValueError(f"{name} must be a matrix of numbers, of shape {size, size}.")
    if not is_sparse(value):
        rows, columns = np.nonzero(matrix)
        return _matrix_of(size, rows, columns, matrix[rows, columns])
    entries = value.tocoo()
    return _matrix_of(size, entries.row, entries.col, entries.data)


def _matrix_of(size: int, rows: Any, columns: Any, values: Any) -> ConstantMatrix:
    """Entries may come in any order, and those at one place add up."""
    places, owners = np.unique(rows.astype(np.int64) * size + columns, return_inverse=True)
    sums = np.zeros(len(places), complex if values.dtype.kind == "c" else float)
    np.add.at(sums, owners, values)
    return _interned(size, places[sums != 0].tobytes(), sums[sums != 0].tobytes(), sums.dtype)


@functools.lru_cache(maxsize=64)
def _interned(size: int, places: bytes, values: bytes, dtype: Any) -> ConstantMatrix:
    parts = *np.divmod(np.frombuffer(places, np.int64), size), np.frombuffer(values, dtype)
    return _Interned(size, *(tuple(part.tolist()) for part in parts))


def identity(size: int) -> ConstantMatrix:
    return ConstantMatrix(size, tuple(range(size)), tuple(range(size)), (1.0,) * size)


def entries_of(matrix: ConstantMatrix) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    return np.array(matrix.rows, int), np.array(matrix.columns, int), np.array(matrix.values)


def real_form(matrix: ConstantMatrix) -> ConstantMatrix:
    """The matrix that acts on a vector's real parts followed by its imaginary ones."""
    n, (rows, columns, values) = matrix.size, entries_of(matrix)
    return _matrix_of(
        2 * n,
        np.concatenate([rows, rows, rows + n, rows + n]),
        np.concatenate([columns, columns + n, columns, columns + n]),
        np.concatenate([values.real, -values.imag, values.imag, values.real]),
    )


def table(t: Tracer, data: NDArray[Any], like: Any = None) -> Any:
    """A constant that takes run-time indices. Its floats have the precision of the dtype `like`."""
    dtype = _precision(data, like)
    return making.constant(t, data if len(data) else np.zeros(1, dtype), dtype)


def _precision(data: NDArray[Any], like: Any) -> Any:
    if data.dtype.kind not in "fc":
        return data.dtype
    return np.result_type(np.finfo(like).dtype, np.complex64 if data.dtype.kind == "c" else "f4")


def diagonal(matrix: ConstantMatrix, like: Any) -> Any:
    raise NotImplementedError("It exists only in traced code.")


@implements(diagonal)
def _diagonal(t: Tracer, matrix: ConstantMatrix, like: Any) -> Any:
    rows, columns, values = entries_of(matrix)
    found = np.zeros(matrix.size, values.dtype)
    found[rows[rows == columns]] = values[rows == columns]
    return table(t, found, like.dtype)


def times(matrix: ConstantMatrix, v: Any) -> Any:
    raise NotImplementedError("It exists only in traced code.")


@implements(times)
def _times(t: Tracer, matrix: ConstantMatrix, v: Any) -> Any:
    rows, columns, values = entries_of(matrix)
    starts = np.searchsorted(rows, np.arange(matrix.size + 1))
    entries = values.astype(_precision(values, v.dtype))
    return by_rows(t, products.sparse, starts, columns, entries, v, v.dtype)
