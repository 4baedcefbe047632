"""Checks the arguments of a hand-written function against its C++ parameters."""

import itertools
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal._backends.cuda.handwritten import Parameter
from shoal._errors import ArgumentOverflowError, ArgumentTypeError, ArgumentValueError
from shoal._ir.types import can_cast_same_kind
from shoal._kernel.binding.batch import require_writable
from shoal._runtime.bridges import Library, library_of, view_of
from shoal._runtime.devices import CPU, Device
from shoal._runtime.threading_state import note_read_on_host, this_thread
from shoal._runtime.views import View


@dataclass
class Use:
    """An array that a launch reads, and perhaps writes."""

    array: Any
    library: Library
    view: View
    is_written: bool


class Bound:
    """The arguments of one launch, checked against the C++ parameters."""

    def __init__(
        self,
        name: str,
        parameters: Sequence[Parameter],
        args: Sequence[Any],
        reads: Iterable[Any],
        writes: Iterable[Any],
    ) -> None:
        wanted = [
            parameter
            for parameter in parameters
            if not (parameter.is_failures or parameter.is_count)
        ]
        if len(args) != len(wanted):
            raise ArgumentTypeError(
                f"{name} takes {len(wanted)} arguments ({', '.join(map(str, wanted))}), but "
                f"{len(args)} were given."
            )
        self.uses = [
            _use(array, keyword, keyword == "writes")
            for keyword, arrays in (("reads", reads), ("writes", writes))
            for array in (arrays if isinstance(arrays, list | tuple) else [arrays])
        ]
        self._listed = list(self.uses)
        self._values = [
            self._pointer(*row) if row[0].is_pointer else _bytes_of(*row)
            for row in zip(
                wanted, args, (f"{name}'s #{at}" for at in itertools.count(1)), strict=False
            )
        ]
        # The real numbers among them, each with its place and its type.
        self.numbers = [
            (at, p.dtype, np.frombuffer(value, p.dtype).item())
            for at, (p, value) in enumerate(zip(wanted, self._values, strict=True))
            if isinstance(value, bytes)
            and not p.is_pointer
            and p.dtype is not None
            and p.dtype.kind in "iuf"
        ]
        self._refuse_shared_host_memory()

    def words(self) -> list[int | bytes]:
        """The arguments as a launch's words, with 0 in place of each address."""
        return [0 if isinstance(value, Use) else value for value in self._values]

    def pointers(self) -> list[tuple[int, int]]:
        """For each address, its index in `words()` and its array's index in `uses`."""
        places = (at for at, value in enumerate(self._values) if isinstance(value, Use))
        return list(zip(places, itertools.count(len(self._listed)), strict=False))

    def device(self, asked: Device | None) -> Device:
        found = {use.view.device for use in self.uses} - {CPU} | ({asked} if asked else set())
        if len(found) > 1:
            raise ArgumentValueError(
                f"The arrays and the stream are on {' and '.join(sorted(map(str, found)))}. Move "
                "them to one GPU."
            )
        recorder = this_thread.recorder
        return found.pop() if found else recorder.device if recorder else Device("cuda")

    def _pointer(self, parameter: Parameter, array: Any, name: str) -> Use | bytes:
        if array is None:
            return bytes(8)
        if isinstance(array, numbers.Number):
            raise ArgumentTypeError(
                f"The argument {name} is a {parameter}, so it needs an array, not a number. Wrap "
                "an address with shoal.cuda.from_pointer."
            )
        listed = [use.is_written for use in self._listed if use.array is array]
        if isinstance(array, list | tuple) and parameter.dtype is not None:
            array = _converted(parameter, array, name)
            array.flags.writeable = False
        use = _use(array, name, any(listed) if listed else not parameter.is_const)
        if parameter.dtype is not None and parameter.dtype != use.view.dtype:
            raise ArgumentTypeError(
                f"The argument {name} is a {parameter}, but the array holds {use.view.dtype}. "
                "Convert it with astype."
            )
        is_aligned = use.view.device is CPU or not use.view.pointer % parameter.alignment
        if not use.view.is_contiguous or not is_aligned:
            raise ArgumentValueError(
                f"The argument {name} must be contiguous in C order, and start at a multiple of "
                f"{parameter.alignment} bytes. Pass a copy."
            )
        self.uses.append(use)
        return use

    def _refuse_shared_host_memory(self) -> None:
        on_host = [use for use in self.uses if use.view.device is CPU]
        for a, b in itertools.combinations(on_host, 2):
            is_same = a.view.span() == b.view.span() and a.view.dtype == b.view.dtype
            if (a.is_written or b.is_written) and not is_same and a.view.overlaps(b.view):
                raise ArgumentValueError(
                    "Two host arrays overlap and one is written, but their copies on the GPU would "
                    'not overlap. Move the whole array first, with shoal.asarray(x, "cuda").'
                )


def _use(array: Any, name: str, is_written: bool) -> Use:
    library = library_of(array)
    view = view_of(library, array, name)
    if is_written:
        require_writable(name, view)
    return Use(array, library, view, is_written)


def _bytes_of(parameter: Parameter, value: Any, name: str) -> bytes:
    if parameter.dtype is not None and isinstance(value, numbers.Number | np.generic):
        return _converted(parameter, value, name).tobytes()
    if parameter.dtype is None and isinstance(value, bytes | np.void | np.ndarray):
        data = value if isinstance(value, bytes) else value.tobytes()
        if len(data) == parameter.size:
            return data
    advice = "a number" if parameter.dtype is not None else "bytes or a NumPy record of that size"
    raise ArgumentTypeError(f"The argument {name} is a {parameter}, so it needs {advice}.")


def _converted(parameter: Parameter, value: Any, name: str) -> np.ndarray[Any, Any]:
    assert parameter.dtype is not None
    note_read_on_host(value)
    given = view_of(library_of(value), value, name).as_numpy()
    is_integer = given.dtype.kind in "iu" and parameter.dtype.kind in "iu"
    if given.size and not is_integer and not can_cast_same_kind(given.dtype, parameter.dtype):
        raise ArgumentTypeError(f"The argument {name} is a {parameter}, not {given.dtype}.")
    converted = given.astype(parameter.dtype)
    if is_integer and not np.array_equal(converted, given):
        raise ArgumentOverflowError(
            f"The argument {name}, {value}, does not fit {parameter.dtype}."
        )
    return converted
