"""What the iterative routines ask of the front end. These exist only in traced code."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend import costly, kinds
from shoal._frontend.derivatives import rules, transforms
from shoal._frontend.library.support import blank
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin, Number, tick
from shoal._ir.nodes import LoopKind
from shoal._ir.types import register_type


def intrinsic(run: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a built-in of a function that takes the tracer first."""
    return Builtin(run)  # type: ignore[return-value]


@intrinsic
def refills(t: Tracer) -> None:
    """Let the `while` whose body starts with this call be a kernel's main loop."""
    costly.note_solver(t)
    t.placing.loops[-1].loop.kind = LoopKind.SOLVING


@intrinsic
def is_first_trace(t: Tracer) -> bool:
    """Whether this trace of the innermost loop only finds its variables, and is then dropped.

    The loop must change some. It may leave the user's function out, which is then traced once
    however deeply the routines nest.
    """
    loop, _, has_counter = t.placing.loops[-1]
    return len(loop.carried) == has_counter


@intrinsic
def unknown(t: Tracer, x: Any) -> Number:
    """A loop variable's first value, hidden so that the body's first trace takes every branch."""
    kind = kinds.kind_of(t, x)
    parts = kinds.coerce(t, x, kind).parts
    return Number(tuple(t.b.emit("seed", part, attr=tick()) for part in parts), kind)


@intrinsic
def without_slopes(t: Tracer, function: Any, *args: Any) -> Any:
    """`function(*args)`, traced as if no derivative were taken. It gives numbers and arrays."""
    levels, t.levels = t.levels, ()
    try:
        result = t.call(function, *args)
    finally:
        t.levels = levels
    return rules.stop_gradient(t, result)


@intrinsic
def value_and_slope(t: Tracer, function: Any, x: Any) -> Any:
    """A function of one number, and its exact derivative."""
    return transforms.jvp(t, function, (x,), (1.0,))


@intrinsic
def jacobian(t: Tracer, function: Any, x: Any) -> Any:
    """The exact Jacobian of a function of a vector."""
    return transforms.derivative(t, "jacfwd", function, 0, False, (x,), {})


@intrinsic
def limits(t: Tracer) -> Any:
    """The working float's epsilon, smallest normal number and largest number."""
    form = np.finfo(register_type(t.weak_float.dtype).dtype)
    return float(form.eps), float(form.smallest_normal), float(form.max)


@intrinsic
def floats(t: Tracer, count: Any) -> Any:
    """A `blank` array of the type that is computed in."""
    return t.call(blank, count, register_type(t.weak_float.dtype).dtype)


@intrinsic
def require_known(t: Tracer, holds: Any, message: str) -> None:
    """Refuse the kernel, even in a branch, unless something holds at compile time."""
    if not isinstance(holds := kinds.known(holds), bool) or not holds:
        t.refuse(message)


def is_single() -> bool:
    """Whether the working float is too narrow for SciPy's tolerances."""
    return bool(limits()[0] > 1e-10)


def as_arguments(args: Any) -> tuple[Any, ...]:
    """`args=` where SciPy takes anything but a tuple for the only argument."""
    return args if isinstance(args, tuple) else (args,)


def of_one_number(function: Any, args: Any, convert: Any = float) -> Callable[[Any], Any]:
    """A user's function with its `args` bound. It may give its number as an array of one."""
    require_known(callable(function), "The first argument must be a function of one number.")

    def bound(x: Any) -> Any:
        y = function(x, *args)
        require_known(np.size(y) == 1, "The function must return one number.")
        return convert(np.ravel(y)[0] if np.ndim(y) else y)

    return bound
