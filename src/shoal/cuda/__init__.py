"""What is particular to NVIDIA GPUs: hand-written CUDA C++ and raw addresses."""

from shoal._graph.foreign import embed
from shoal.cuda._devices import empty_cache, from_pointer, is_available, launch_shape
from shoal.cuda._module import Function, Module

__all__ = [
    "Function",
    "Module",
    "embed",
    "empty_cache",
    "from_pointer",
    "is_available",
    "launch_shape",
]
