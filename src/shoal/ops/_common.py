"""What the tensor operations share."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from shoal._array import moving
from shoal._backends.interface import Code, Executable, LibraryCall
from shoal._errors import ArgumentTypeError, GraphError
from shoal._ir.program import COUNT, HEADER, TOTAL
from shoal._ir.types import FLOAT32, FLOAT64, DType, category
from shoal._kernel.submission import Submission
from shoal._runtime import compiled
from shoal._runtime.bridges import Given, given
from shoal._runtime.devices import Device, backend_of
from shoal._runtime.launch import Launch, LaunchTemplate, Resizing
from shoal._runtime.views import Shape, View

_T = TypeVar("_T")


def floats(array: Any, name: str) -> Given:
    """An argument as real floats. Integers become float64, as they would in NumPy."""
    found = given(array, name)
    if category(found.view.dtype) == "c":
        raise ArgumentTypeError(f"{name} is complex, and this takes real numbers. Use a kernel.")
    if category(found.view.dtype) == "f":
        return found
    return found._replace(view=moving.copied(found.view, found.view.device, dtype=FLOAT64))


def optional(out: Any) -> list[Given]:
    return [] if out is None else [given(out, "out")]


def first(items: Sequence[_T]) -> _T | None:
    return items[0] if items else None


def computed_in(*dtypes: DType) -> DType:
    return FLOAT64 if FLOAT64 in dtypes else FLOAT32


def reshaped(view: View, shape: Shape) -> View | None:
    """The view in another shape, or None if that would need a copy."""
    try:
        return view.reshaped(shape)
    except ValueError:
        return None


def packed(call: Submission, view: View, dtype: DType | None = None) -> View:
    """A contiguous copy on the call's device."""
    return moving.copied(view, call.device, call.channel, dtype)


_cooperative: dict[tuple[Any, ...], Any] = {}


def cooperative(name: str, device: Device, dtypes: tuple[DType, ...], length: int = 0) -> Any:
    """The device's own executable for an operation, or None."""
    if (key := (name, device, dtypes, length.bit_length())) not in _cooperative:
        code: Code | None = backend_of(device).compiler.cooperative(name, dtypes, length)
        _cooperative[key] = code and compiled.executable(code, device, f"{name} on {device}")
    return _cooperative[key]


def launch(
    name: str,
    executable: Executable,
    count: int,
    words: Sequence[Any],
    writes: Sequence[View],
    scaled: Mapping[int, int],
    may_cut: Collection[int] = (0, 2),
    total: int = 0,
) -> Launch:
    """A launch of a back end's own code, whose `words` follow the header.

    Each view among the words is an operand, and operand 2 is the result. A graph may cut the first
    axis of the operands in `may_cut`. `scaled` has the words that then shrink in proportion, by
    index, with their present values.
    """

    def resizing(batched: Collection[int], length: int) -> Resizing:
        if any(at not in may_cut for at in batched) or any(n % length for n in scaled.values()):
            raise GraphError("only the first axis of its first argument and its result can be cut")
        return Resizing([(at, value // length) for at, value in scaled.items()], [2])

    places = [at for at, word in enumerate(words) if isinstance(word, View)]
    operands = [words[at] for at in places]
    written = [at for at, view in enumerate(operands) if at >= 2 and view in writes]
    template = LaunchTemplate(
        name,
        executable,
        [
            *({COUNT: count, TOTAL: total}.get(word, 0) for word in HEADER),
            *(0 if isinstance(x, View) else x for x in words),
        ],
        [(len(HEADER) + word, at) for at, word in enumerate(places)],
        [at for at in range(len(operands)) if at not in written],
        written,
        resizing,
        alignment=executable.alignment if isinstance(executable, LibraryCall) else 1,
    )
    return template.fill(operands)
