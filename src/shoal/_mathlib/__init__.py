"""The transcendental functions, written in Python for the front end to trace.

A back end that lacks an operation inlines its routine, so on the CPU these become vector code.
One text serves float32 and float64. No pass changes a routine's arithmetic: every fused
multiply-add is written out, and the order of operations is chosen for its rounding.
"""

import functools
import importlib

from shoal._frontend.entry import trace_routine
from shoal._ir.program import Function
from shoal._ir.types import Type

_APPROXIMATED = "exp2 log2 sin cos tanh tan asin acos atan atan2 sinh cosh cbrt pow erfc lgamma"
_MODULES = {
    op: module
    for module, ops in {
        "exponentials": "exp exp2 expm1 sinh cosh tanh",
        "logarithms": "log log2 log10 log1p asinh acosh atanh",
        "powers": "pow cbrt hypot",
        "trigonometry": "sin cos tan lone_sin lone_cos",
        "angles": "asin acos atan atan2",
        "error_functions": "erf erfc",
        "gammas": "gamma lgamma",
        "remainders": "fmod remainder",
        "approximations": " ".join(f"approximate_{op}" for op in _APPROXIMATED.split()),
        "halves": "from_float16 to_float16 from_bfloat16 to_bfloat16",
    }.items()
    for op in ops.split()
}
OPERATIONS = frozenset(_MODULES)


@functools.cache
def routine(op: str, types: tuple[Type, ...]) -> Function:
    """What to inline for one of the `OPERATIONS`, given its operands' types."""
    module = importlib.import_module(f"{__name__}.{_MODULES[op]}")
    return trace_routine(getattr(module, op), types)
