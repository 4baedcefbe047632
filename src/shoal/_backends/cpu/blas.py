"""Matrix products through NumPy's BLAS."""

from typing import Any

import numpy as np

from shoal._backends.addresses import array_at
from shoal._backends.interface import COUNT_WORD, LibraryCall, Product
from shoal._ir.program import HEADER


def multiplier(product: Product) -> LibraryCall | None:
    is_wide = product.dtypes[2].itemsize >= max(4, *(each.itemsize for each in product.dtypes))
    return _Multiply(product) if is_wide and not (product.has_bias or product.activation) else None


class _Multiply(LibraryCall):
    """A matrix product of fixed types and strides, done by `np.matmul`."""

    def __init__(self, product: Product) -> None:
        self._product = product

    def call(self, words: list[Any], queue: Any) -> None:
        p, (batch, *addresses) = self._product, words[len(HEADER) :]
        rows = words[COUNT_WORD] // batch
        shapes = (rows, p.inner), (p.inner, p.columns), (rows, p.columns)
        a, b, result = (
            array_at(address, (batch if strides[0] else 1, *shape), strides, dtype)
            for address, shape, strides, dtype in zip(
                addresses, shapes, p.strides, p.dtypes, strict=False
            )
        )
        with np.errstate(all="ignore"):
            a, b = (each.astype(result.dtype, copy=False) for each in (a, b))
            np.matmul(a, b, out=result)
