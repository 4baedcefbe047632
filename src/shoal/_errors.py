"""The exceptions. Each is a `shoal.Error` and the built-in that a Python user would catch."""

import builtins
import difflib
import functools
import inspect
import warnings
from collections.abc import Callable, Iterable
from typing import Any


class Error(Exception):
    """The base of every error that shoal raises."""


class CompileError(Error, TypeError):
    """A kernel uses something that cannot be compiled."""


class DeviceError(Error, RuntimeError):
    """A device is missing, or its driver reported a fault."""


class StreamError(Error, RuntimeError):
    """A stream is closed, or cannot do this while it is being captured."""


class SampleError(Error, RuntimeError):
    """Samples failed. `index` is the lowest one's flat index and `count` is how many did.

    It is also an instance of the built-in exception that the sample would have raised.
    """

    def __init__(self, message: str, index: int, count: int) -> None:
        super().__init__(message)
        self.index = index
        self.count = count

    def __reduce__(self) -> tuple[Any, ...]:
        return sample_error, (type(self).__bases__[-1].__name__, str(self), self.index, self.count)


class ArgumentTypeError(Error, TypeError):
    """An argument is of the wrong kind."""


class ArgumentValueError(Error, ValueError):
    """An argument has the wrong shape or value."""


class ArgumentOverflowError(Error, OverflowError, ValueError):
    """An integer argument does not fit the type that it must take."""


class ArrayIndexError(Error, IndexError):
    """An index does not select a view of an array."""


class AxisError(Error, ValueError, IndexError):
    """An axis is out of range, or repeated."""


class GraphError(Error, RuntimeError):
    """Something cannot be recorded, or a launcher cannot do what is asked."""


class MissingNameError(Error, AttributeError, LookupError):
    """A module has no such function."""


class BundleError(Error, ValueError):
    """A bundle of plugins is damaged, is too new, or has no code for a device."""


class MissingBundleError(BundleError, FileNotFoundError):
    """A folder holds no bundle."""


class MissingKeyError(Error, KeyError):
    """A registry has no such plugin, or a mapping lacks an argument."""

    __str__ = Exception.__str__  # KeyError would quote the whole message


class ExchangeError(Error, BufferError):
    """An array cannot be shared with another library as asked."""


class OutOfMemoryError(DeviceError, MemoryError):
    """A device has no room for an allocation."""


class AccuracyWarning(UserWarning):
    """A result follows a documented rule, but may differ from what Python would give."""


# How many warnings have been given. A trace or a call that adds to this is not cached, or else it
# would not warn again.
warnings_given = [0]


def warn_of_accuracy(message: str) -> None:
    warnings_given[0] += 1
    warn_at_caller(message, AccuracyWarning)


def warn_at_caller(message: str, category: type[Warning]) -> None:
    """Give a warning at the line that called into shoal."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "shoal":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def error_from(warn: Callable[..., None], *args: Any) -> Warning | None:
    """Call `warn`, and return its warning if a filter has made that an error, or else None."""
    try:
        warn(*args)
    except Warning as error:
        return error
    return None


def failure_heading(index: int, name: str, count: int) -> str:
    """How the message of a kernel's `SampleError` starts."""
    return f"Sample {index} of {name} failed" + f", as did {count - 1:,} more" * (count > 1)


def sample_error(builtin: str, message: str, index: int, count: int) -> SampleError:
    """Make a `SampleError` that `except <builtin>` catches too."""
    return _sample_error_type(builtin)(message, index, count)


@functools.cache
def _sample_error_type(builtin: str) -> type[SampleError]:
    base = getattr(builtins, builtin)
    if issubclass(SampleError, base):
        return SampleError
    # KeyError would quote the whole message.
    members = {"__module__": "shoal", "__str__": Exception.__str__}
    return type("SampleError", (SampleError, base), members)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a misspelt one, or nothing."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
