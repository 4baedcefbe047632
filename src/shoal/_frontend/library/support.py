"""What the numeric routines ask of the front end. `builtins.numeric` has the compiled forms."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np


def require(holds: Any, message: str) -> None:
    """Reject a bad argument: when compiling if it is certain by then, or else for the sample."""
    if not holds:
        raise ValueError(message)


def require_as_python(holds: Any, message: str) -> None:
    """Like `require`, where Python raises a ValueError too, so that a `try` always takes it."""
    require(holds, message)


def limit(holds: Any, exception: type[Exception], message: str) -> None:
    """Fail a sample that is beyond what a kernel can do. No `try` catches that."""
    if not holds:
        raise exception(message)


def each(function: Callable[..., Any], *operands: Any) -> Any:
    """Apply a function of numbers to the elements of arrays that broadcast together."""
    return np.vectorize(function)(*operands)


def repeat(count: Any, body: Callable[[Any], Any]) -> None:
    """Call `body` with each index below `count`, in a loop that is never unrolled."""
    for at in range(count):
        body(at)


def is_large(a: Any) -> bool:
    """Whether an array is worked on in loops, as opposed to element by element."""
    return isinstance(a, np.ndarray)


def blank(shape: Any, dtype: Any) -> Any:
    """An array in memory. Before an element is read, it must be written.

    If nothing but one loop touches it, it keeps nothing from one of that loop's passes to the next.
    """
    return np.empty(shape, dtype)


def in_memory(a: Any) -> bool:
    """Whether an array is not in registers."""
    return isinstance(a, np.ndarray)


def inexact(x: Any) -> Any:
    """A number or an array, with integers converted to the working float."""
    return np.multiply(x, 1.0)


def long_hypot(sides: Any) -> Any:
    """`math.hypot(*sides)`, in a loop."""
    return math.hypot(*sides)


def constant(value: Any, subject: str) -> Any:
    """A value that must be known at compile time, or else the kernel is refused."""
    return value


def is_python_int(x: Any) -> bool:
    """Whether it is an integer that takes the type of an array beside it."""
    return type(x) is int


def varies(*numbers: Any) -> bool:
    """Whether any of the numbers is known only at run time."""
    return False


def rarely(condition: Any) -> Any:
    """The condition of a branch that ordinary arguments do not take."""
    return condition


def fused(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, which a kernel rounds once."""
    return a * b + c


def rough_quotient(a: Any, b: Any) -> Any:
    """a / b to 2 ulp, for a b that is far from zero and from overflow."""
    return a / b


def item(a: Any, at: Any, exists: Any = True) -> Any:
    """a[at] with no test of the index, which must be in range if `exists` holds."""
    return a[at]


def put(a: Any, at: Any, value: Any) -> None:
    """a[at] = value for an index that is in range, which no built-in wraps or checks."""
    a[at] = value


def set_item(a: Any, key: Any, value: Any) -> None:
    """a[key] = value, with the wrap and the checks that the caller's own code would have."""
    a[key] = value


def guessed_index(x: Any) -> Any:
    """A float without its fraction, or any integer if that needs more than 32 bits."""
    return int(x)


def order() -> int:
    """How many differentiations are under way."""
    return 0


def stopped(x: Any) -> Any:
    """The same numbers, with no slope."""
    return x


def with_slope_of(value: Any, carrier: Any) -> Any:
    """A value with the slope of another that is equal to it, but for rounding."""
    return value


def without_slope(x: Any, reason: str) -> Any:
    """The same number. A derivative through it is refused."""
    return x


def sloped(function: Callable[..., Any], rule: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, whose tangent is `rule(value, *args, *tangents)`."""
    return function(*args)


def slope_error(error: Any, before: Any, after: Any, atol: Any, rtol: Any) -> Any:
    """The greatest square of each error's tangent, in the tolerances of two states' tangents."""
    return 0 * error
