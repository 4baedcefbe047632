"""`stop_gradient`. It stands alone so that `torch.compile` may read it, and no more."""

import sys
from typing import Any


def stop_gradient(x: Any) -> Any:
    """The same numbers, through which no derivative flows."""
    if type(x) in (tuple, list):
        return type(x)(map(stop_gradient, x))
    if type(x) is dict:
        return {key: stop_gradient(item) for key, item in x.items()}
    if isinstance(x, getattr(sys.modules.get("jax"), "Array", ())):
        return sys.modules["jax"].lax.stop_gradient(x)
    return x.detach() if hasattr(x, "detach") else x
