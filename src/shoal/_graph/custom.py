"""`shoal.Node`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from shoal._array.array import Array
from shoal._array.creation import empty
from shoal._kernel.submission import submission_for
from shoal._runtime.bridges import given, library_of
from shoal._runtime.streams import stream_for


class Node(ABC):
    """An operation of your own that needs work space. Calling it runs it, or records it."""

    def reserve(self, scratch: Callable[..., Array], /, *args: Any, **kwargs: Any) -> Any:
        """Return the work space for these arguments, made with `scratch(shape, dtype)`."""
        return None

    @abstractmethod
    def record(self, space: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Do the work with the library's calls. `space` is what `reserve` returned."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call `reserve` and then `record`, and return the result of `record`."""
        values = [*args, *kwargs.values()]
        arrays = [given(x, "argument") for x in values if library_of(x).names_results]
        stream = stream_for(submission_for(arrays).channel)

        def scratch(shape: Any, dtype: Any = float) -> Array:
            return empty(shape, dtype, stream=stream)

        return self.record(self.reserve(scratch, *args, **kwargs), *args, **kwargs)
