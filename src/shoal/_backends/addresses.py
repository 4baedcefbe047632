"""Memory that is known only by its address, as a NumPy array."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._ir.types import DType


def array_at(
    address: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: DType,
    owner: Any = None,
    is_writable: bool = True,
) -> NDArray[Any]:
    """Strides count elements."""
    size = dtype.itemsize
    interface = {
        "version": 3,
        "data": (address or size, not is_writable),  # NumPy allocates for a null
        "shape": shape,
        "strides": tuple(stride * size for stride in strides),
        "typestr": f"|V{size}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(dtype)
