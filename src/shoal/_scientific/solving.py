"""What the iterative routines ask of the front end. These exist only in traced code."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend import kinds
from shoal._frontend.derivatives import rules, transforms
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin
from shoal._ir.nodes import LoopKind


def _intrinsic(run: Callable[..., Any]) -> Callable[..., Any]:
    return Builtin(run)  # type: ignore[return-value]


@_intrinsic
def refills(t: Tracer) -> None:
    """Let the `while` whose body starts with this call be a kernel's main loop."""
    t.placing.loops[-1].loop.kind = LoopKind.FIXED


@_intrinsic
def without_slopes(t: Tracer, function: Any, *args: Any) -> Any:
    """`function(*args)`, traced as if no derivative were taken. It gives numbers and arrays."""
    levels, t.levels = t.levels, ()
    try:
        result = t.call(function, *args)
    finally:
        t.levels = levels
    return rules.stop_gradient(t, result)


@_intrinsic
def value_and_slope(t: Tracer, function: Any, x: Any) -> Any:
    """A function of one number, and its exact derivative."""
    return transforms.jvp(t, function, (x,), (1.0,))


@_intrinsic
def limits(t: Tracer) -> Any:
    """The working float's epsilon, smallest normal number and largest number."""
    form = np.finfo(t.weak_float.dtype)
    return float(form.eps), float(form.smallest_normal), float(form.max)


@_intrinsic
def require_known(t: Tracer, holds: Any, message: str) -> None:
    """Refuse the kernel, even in a branch, unless something holds at compile time."""
    if not isinstance(holds := kinds.known(holds), bool) or not holds:
        t.refuse(message)
