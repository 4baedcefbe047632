"""Checks the arguments that both solvers take, on the host and in a kernel."""

import contextlib
import functools
import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from shoal._errors import ArgumentTypeError, ArgumentValueError, warn_of_accuracy
from shoal._frontend.sparse.entries import is_sparse
from shoal._frontend.tracer import Dependency
from shoal._ir.annotations import Annotation
from shoal._ir.types import FLOAT32, FLOAT64, DType
from shoal._kernel.binding.hints import NUMBER, STATIC
from shoal._kernel.binding.reading import Reading
from shoal._kernel.binding.signature import FunctionSignature, Parameter, Signature
from shoal._kernel.definition import definition_of
from shoal._kernel.readings import first_that_works
from shoal._runtime.bridges import library_of
from shoal._runtime.threading_state import note_read_on_host, this_thread
from shoal.ode._sample.setup import Callbacks, Event

_T = TypeVar("_T")

# The parameters of a solver's kernel, whose names an entry of `args` cannot have.
_OWN_NAMES = {
    *("problem", "setup", "layout", "width", "t0", "t1", "y0", "t_eval", "tstops", "y", "ends"),
    *("pieces", "max_steps", "rtol", "atol", "first_step", "max_step", "dt", "seed"),
}

# A parameter of a solver's kernel: its name, its annotation and its value.
Input = tuple[str, Annotation, Any]


def positive(value: Any, name: str) -> float:
    if not isinstance(value, int | float | np.integer | np.floating) or not value > 0:
        raise ArgumentValueError(f"{name} must be one positive number, not {value!r}.")
    return float(value)


def checked_dtype(dtype: Any) -> DType | None:
    if dtype is None:
        return None
    with contextlib.suppress(TypeError):
        # PyTorch's types have NumPy's names.
        found = np.dtype(str(dtype).removeprefix("torch.") if "torch." in str(dtype) else dtype)
        if found.kind in "fc" and (real := np.finfo(found).dtype) in (FLOAT32, FLOAT64):
            return real
    raise ArgumentValueError(f"dtype must be float32 or float64, not {dtype!r}.")


def padded(times: Any) -> Any:
    """A list of each sample's times gets NaN where they are fewer than another's."""

    def is_row(x: Any) -> bool:
        return isinstance(x, list | tuple) or (is_on_host(x) and np.ndim(x) == 1)

    def is_on_host(x: Any) -> bool:
        return isinstance(x, np.ndarray) or library_of(x).has_labels

    if not (isinstance(times, list | tuple) and times and all(map(is_row, times))):
        return times
    note_read_on_host(times)
    columns = itertools.zip_longest(*times, fillvalue=math.nan)
    return [*map(list, zip(*columns, strict=True))] or [[] for _ in times]


def require_within(ends: Sequence[Any], times: np.ndarray[Any, Any], grain: DType) -> None:
    """Where each sample has its own span, a time outside it has NaN for a state instead."""
    times = times[~np.isnan(times)]
    if all(isinstance(end, int | float | np.number) for end in ends) and len(times):
        low, high = np.sort(np.array(ends, grain))
        if grain.type(times.min()) < low or grain.type(times.max()) > high:
            raise ArgumentValueError(f"t_eval must lie within t_span, from {low} to {high}.")


def checked_function(function: Any, name: str, leading: str = "t, y") -> Any:
    if not callable(function):
        raise ArgumentTypeError(
            f"{name} must be a function of ({leading}, *args), not {function!r}."
        )
    # A bound method can be hashed even if its object, such as a dataclass, cannot.
    return function if isinstance(function, Hashable) else function.__call__


def _attribute(event: Any, name: str) -> Any:
    """It may be set anew between two calls."""
    value = (read := functools.partial(getattr, event, name, None if name == "reset" else 0))()
    if (transcript := this_thread.transcript) is not None:
        transcript.dependencies.append(Dependency(read, value))
        # A warm call might take an object's float for one that only the kernel reads.
        transcript.is_repeatable &= inspect.isroutine(event) or not isinstance(value, float)
    # An object may have that name for something else, such as a voltage or a plain method.
    is_other = not callable(value) or (
        inspect.ismethod(value) and not inspect.signature(value).parameters
    )
    if name == "reset" and value is not None and is_other:
        warn_of_accuracy(
            f"An event's reset is no function of (t, y, *args), so {value!r} is unused."
        )
        return None
    return value


def callbacks_of(
    request: Any,
    attribute: Callable[[Any, str], Any] = _attribute,
    function: Callable[..., Any] = checked_function,
) -> Callbacks:
    """A kernel has its own ways to read an `attribute`, and to check a `function`."""

    def optional(given: Any, *names: str) -> Any:
        return None if given is None else function(given, *names)

    def event_of(given: Any) -> Event:
        terminal, direction = attribute(given, "terminal"), attribute(given, "direction")
        if not isinstance(direction, numbers.Real) or direction != direction:
            raise ArgumentValueError(f"An event's direction is -1, 0 or 1, not {direction!r}.")
        limit = terminal or 0
        if not isinstance(limit, numbers.Real | np.bool_) or limit < 0 or limit % 1:
            raise ArgumentValueError(
                f"The `terminal` attribute of an event is True, False or a count, not {limit!r}."
            )
        reset = optional(attribute(given, "reset"), "An event's reset")
        sign = int(np.sign(float(direction)))
        return Event(function(given, "An event"), sign, int(float(limit)), reset)

    events, most = request.events, request.max_events
    if events is not None:
        events = tuple(map(event_of, events if isinstance(events, list | tuple) else [events]))
    if most is not None and not (isinstance(most, int | np.integer) and most > 0):
        raise ArgumentValueError(f"max_events must be one positive integer, not {most!r}.")
    if request.jump is not None and request.tstops is None:
        raise ArgumentValueError("A jump is applied at tstops. Give those too.")
    jump, observe = optional(request.jump, "jump", "i, t, y"), optional(request.observe, "observe")
    return Callbacks(events, None if most is None else int(most), jump, observe)


def with_arguments(
    functions: Sequence[Any], callbacks: Callbacks, args: Any, solve: Callable[[Reading], _T]
) -> _T:
    """Solve with `args` taken in the way in which the functions use them."""
    if not isinstance(args, tuple | list | None):
        raise ArgumentTypeError("args is a tuple with an entry for each parameter, as in (rho,).")
    args, users = tuple(args or ()), list(_with_leading(functions, callbacks))
    columns = zip(args, *(_parameters(*each, args) for each in users), strict=False)
    parameters: list[Parameter] = []
    # All the functions get the same `args`, so the first to annotate one speaks for the rest.
    for at, (value, *column) in enumerate(columns):
        name = column[0].name if column and column[0].name.isidentifier() else None
        is_taken = name is None or name in _OWN_NAMES
        annotation = STATIC if is_sparse(value) else _first_said([p.annotation for p in column])
        parameters.append(Parameter(f"args[{at}]" if is_taken else str(name), annotation, False))
    reading = functools.partial(Reading, tuple(parameters), args, {})
    return first_that_works(tuple(each for each, _ in users), reading(), reading, solve)[1]


def _first_said(annotations: Sequence[Annotation]) -> Annotation:
    return next((each for each in annotations if each != NUMBER), NUMBER)


def _with_leading(functions: Sequence[Any], callbacks: Callbacks) -> Iterator[tuple[Any, int]]:
    """Each function, and how many parameters it has before `args`."""
    of_events = (each for event in callbacks.events or () for each in (event.function, event.reset))
    yield from ((each, 2) for each in (*functions, *of_events, callbacks.observe) if callable(each))
    if callbacks.jump is not None:
        yield callbacks.jump, 3


def _parameters(function: Any, leading: int, args: tuple[Any, ...]) -> Sequence[Parameter]:
    keywords, signature = dict[str, Any](), None
    while not inspect.isfunction(function) or hasattr(function, "__wrapped__"):
        if (kernel := definition_of(function)) and isinstance(kernel.signature, FunctionSignature):
            signature = kernel.signature
            break
        if inspect.ismethod(function):
            function, leading = function.__func__, leading + 1
        elif isinstance(function, functools.partial):
            leading, keywords = leading + len(function.args), function.keywords | keywords
            function = function.func
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif inspect.ismethod(function.__call__):
            function = function.__call__
        else:
            return [Parameter("", NUMBER, False)] * len(args)
    try:
        parameters, _ = (signature or _signature(function, function.__code__)).bind(
            (*[None] * leading, *args), keywords
        )
    except ArgumentTypeError as error:
        raise ArgumentTypeError(
            f"{error} A solver's functions get (t, y, *args), and jump gets (i, t, y, *args)."
        ) from None
    return parameters[leading:]


@functools.lru_cache(maxsize=256)
def _signature(function: FunctionType, code: object) -> Signature:
    """A notebook that reloads a module gives the same function other `code`."""
    return FunctionSignature(function, {})
