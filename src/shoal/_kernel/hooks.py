"""What a call leaves to `_gradients`, which is built on kernels and so sets these as it loads."""

import sys
from collections.abc import Callable
from typing import Any

# Makes a call on arrays that PyTorch or JAX is differentiating, mapping or tracing.
transformed: Callable[..., Any]
# Gives the module that `torch.compile` goes on into, from a function that it is reading.
compiling: Callable[[], Any]


def is_compiling() -> bool:
    """Whether `torch.compile` is reading this. A call asks first, before what that cannot read."""
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()
