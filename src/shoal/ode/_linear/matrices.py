"""Constant matrices as compile-time values."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from shoal._errors import ArgumentValueError


class ConstantMatrix(NamedTuple):
    """A square matrix's entries that are not zero, in C order. Equal ones share their code."""

    size: int
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    values: tuple[Any, ...]


def constant_matrix(value: Any, name: str, size: int) -> ConstantMatrix:
    """The caller's list, array or sparse matrix, which must fit a state of this size."""
    matrix = np.empty(0)
    with contextlib.suppress(ValueError):  # if it is ragged
        matrix = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    if matrix.shape != (size, size) or matrix.dtype.kind not in "biufc":
        raise ArgumentValueError(f"{name} must be a matrix of numbers, of shape {size, size}.")
    rows, columns = np.nonzero(matrix)
    parts = rows, columns, matrix[rows, columns] * 1.0
    return ConstantMatrix(size, *(tuple(part.tolist()) for part in parts))


def dense(matrix: ConstantMatrix, dtype: Any) -> Any:
    found = np.zeros((matrix.size, matrix.size), dtype)
    found[np.array(matrix.rows, int), np.array(matrix.columns, int)] = np.array(
        matrix.values, dtype
    )
    return found
