"""Elementwise functions with so much code that even a short array is worth a loop."""

import math
from collections.abc import Callable
from typing import Any

from shoal._frontend import arrays, lengths
from shoal._frontend.large import mapping
from shoal._frontend.tracer import Tracer


def elementwise(
    t: Tracer, function: Callable[..., Any], *operands: Any, copies: int = 1, is_pure: bool = True
) -> Any:
    """As `arrays.elementwise`, but the function is written out at most so many times."""
    if any(isinstance(x, arrays.ARRAY_LIKES) for x in operands):
        operands = tuple(arrays.as_array(t, x) for x in operands)
        shape = lengths.broadcast(t, *(arrays.shape_of(t, x) for x in operands))
        if lengths.fits_registers(t, shape) and math.prod(shape) > copies:
            return arrays.copy_of(t, mapping.mapped(t, function, operands, shape, is_pure=False))
    return arrays.elementwise(t, function, *operands, is_pure=is_pure)
