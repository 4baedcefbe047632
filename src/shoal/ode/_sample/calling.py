"""Calls the caller's functions, and checks what they return. This is compiled."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import numpy as np

from shoal._errors import CompileError
from shoal._frontend import flow, lengths
from shoal._frontend.blame import blaming
from shoal._frontend.derivatives.transforms import pushed, seeded_call
from shoal._frontend.placing import CROWDED, USUAL
from shoal._frontend.registry import implements
from shoal._frontend.swept_arguments import Sweeps, watching_reductions
from shoal._frontend.tracer import DeadEnd, Tracer
from shoal._frontend.values import Kind
from shoal._gradients.transforms import jvp

# The one of the caller's functions whose result the solver is working on.
_last_called: ContextVar[Any] = ContextVar("last_called", default=None)


def refuse(message: str) -> None:
    """Raise an error. In a kernel it is a `CompileError`, while `raise` would fail each sample."""
    raise ValueError(message)


@implements(refuse)
def _traced_refusal(t: Tracer, message: str) -> None:
    # The caller's function has returned, so `working_in` says where that is.
    raise CompileError(f"{message}.")


def called(function: Any, *args: Any) -> Any:
    """Call one of the caller's functions. If it can only raise, that is a `CompileError`."""
    return function(*args)


@implements(called)
def _traced_call(t: Tracer, function: Any, *args: Any) -> Any:
    _last_called.set(function)
    try:
        return t.call(function, *args)
    except DeadEnd:
        for exception, message, where in reversed(t.sites):
            raise CompileError(
                f"This function never returns, but raises {exception}: {message}\n{where}"
            ) from None
        t.refuse("This function never returns.")


def checked(value: Any, like: Any, name: str) -> Any:
    """What one of the caller's functions returned, with the shape and the type of `like`."""
    array = returned(value, name)
    if array.shape not in (like.shape, (*like.shape, 1)) and not array.size == like.size == 1:
        refuse(
            f"{name} returns shape {array.shape}, but {like.shape} is needed. It sees one sample: "
            "pass what varies between samples in args, or along the first axes of y0"
        )
    if array.dtype.kind == "c" and like.dtype.kind != "c":
        refuse(f"{name} returns complex numbers, so y0 must be complex too")
    return array.reshape(like.shape).astype(like.dtype)


def returned(value: Any, name: str) -> Any:
    if value is None:
        refuse(f"{name} returns None. Give it a return statement")
    return np.array(value)


def zeros_like_result(function: Callable[[], Any]) -> Any:
    """Zeros in the form of the array that a function returns. In a kernel it is not run."""
    return np.zeros_like(function())


@implements(zeros_like_result)
def _traced_zeros(t: Tracer, function: Any) -> Any:
    mark = t.placing.mark()
    try:
        with flow.taken_back(t):
            result = t.call(function)
            shape = lengths.constant_shape(t, result)
    finally:
        t.placing.rewind(mark)
    return t.call(np.zeros, shape, result.dtype)


def check_sweeps(swept: Sweeps, args: Any, run: Callable[[], Any]) -> None:
    """Refuse calls that reduce an argument of which a sample sees one number. None is made."""

    def watched() -> Any:
        watching_reductions(swept, args, run)
        return np.zeros(1)

    if swept:
        zeros_like_result(watched)


def compiles(function: Callable[[], Any]) -> bool:
    """Whether a kernel could call a function that returns an array."""
    return True


@implements(compiles)
def _traced_trial(t: Tracer, function: Any) -> bool:
    with suppress(CompileError):
        _traced_zeros(t, function)
        return True
    return False


def rate_along(function: Callable[..., Any], point: Any, motion: Any) -> Any:
    """How fast a number changes as its function's arguments move, or 0 if it has no slope."""
    return jvp(function, point, motion)[1]


@implements(rate_along)
def _traced_rate(t: Tracer, function: Any, point: Any, motion: Any) -> Any:
    call, seeds = seeded_call(t, function, point, motion)
    with suppress(CompileError):
        return pushed(call, seeds)
    return 0.0


def expect_crowding(size: int) -> None:
    """Keep the slices of so long a vector in memory, which spares tracing the kernel twice."""


@implements(expect_crowding)
def _traced_crowding(t: Tracer, size: int) -> None:
    if size > USUAL.whole and t.placing.limits == USUAL:
        t.placing.limits = CROWDED


def working_in(real: Any, function: Callable[..., Any], *args: Any) -> Any:
    """Call a function with another working float than the kernel's."""
    return function(*args)


@implements(working_in)
def _traced_work(t: Tracer, real: Any, function: Any, *args: Any) -> Any:
    outer, t.weak_float = t.weak_float, Kind(np.dtype(real), weak=True)
    try:
        with blaming(_last_called.get):
            return t.call(function, *args)
    finally:
        t.weak_float = outer
