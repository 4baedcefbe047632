"""What a call leaves to `_gradients`, which is built on kernels and so sets these as it loads."""

from collections.abc import Callable
from typing import Any

# Makes a call on arrays that PyTorch or JAX is differentiating, mapping or tracing.
transformed: Callable[..., Any]
