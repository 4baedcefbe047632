"""Recognises SciPy's sparse matrices, and tells when one has changed."""

import sys
from typing import Any

import numpy as np

_ARRAYS = {
    **dict.fromkeys(("csr", "csc", "bsr"), ("data", "indices", "indptr")),
    "coo": ("data", "coords"),
    "dia": ("data", "offsets"),
}


class Sparse:
    """Stands for all of SciPy's sparse classes in the tables of built-ins."""


def is_sparse_class(cls: Any) -> bool:
    if "scipy.sparse" not in sys.modules or not isinstance(cls, type):
        return False
    return str(cls.__module__).startswith("scipy.sparse._") and hasattr(cls, "toarray")


def is_sparse(value: Any) -> bool:
    return is_sparse_class(type(value))


def entries_of(matrix: Any) -> bytes:
    """Bytes that change whenever the matrix does."""
    held = matrix if matrix.format in _ARRAYS else matrix.tocoo()
    parts = [np.asarray(getattr(held, name)) for name in _ARRAYS[held.format]]
    form = repr((matrix.shape, [(part.dtype.str, part.shape) for part in parts]))
    return b"".join([form.encode(), *(part.tobytes() for part in parts)])
