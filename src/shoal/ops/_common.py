"""What the tensor operations share."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeVar

from shoal._array import moving
from shoal._backends.interface import Code
from shoal._errors import ArgumentTypeError, GraphError
from shoal._ir.program import HEADER
from shoal._ir.types import FLOAT32, FLOAT64, DType, category
from shoal._kernel.plan import Given
from shoal._kernel.task import Task, given
from shoal._runtime import compiled
from shoal._runtime.devices import Device, backend_of
from shoal._runtime.operations import Launch, Resizing
from shoal._runtime.views import Shape, View

_T = TypeVar("_T")


def floats(array: Any, name: str) -> Given:
    """Integers become float64, as they would in NumPy."""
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
    """None if that would need a copy."""
    try:
        return view.reshaped(shape)
    except ValueError:
        return None


def packed(task: Task, view: View, dtype: DType | None = None) -> View:
    """A contiguous copy on the task's device."""
    return moving.copied(view, task.device, task.stream, dtype)


_cooperative: dict[tuple[Any, ...], Any] = {}


def cooperative(name: str, device: Device, dtypes: tuple[DType, ...], length: int = 0) -> Any:
    """The device's own executable for an operation, or None."""
    if (key := (name, device, dtypes, length.bit_length())) not in _cooperative:
        code: Code | None = backend_of(device).compiler.cooperative(name, dtypes, length)
        _cooperative[key] = code and compiled.executable(code, device, f"{name} on {device}")
    return _cooperative[key]


class Recipe(NamedTuple):
    """`scaled` has the words that follow a cut of the first operand, with their present values.

    The third operand is the result.
    """

    name: str
    executable: Any
    pointers: list[tuple[int, int]]
    scaled: dict[int, int]
    may_cut: Collection[int] = (0, 2)
    alignment: int = 1

    def resizing(self, batched: Collection[int], length: int) -> Resizing:
        if any(at not in self.may_cut for at in batched) or any(
            n % length for n in self.scaled.values()
        ):
            raise GraphError("only the first axis of its first argument and its result can be cut")
        return Resizing([(at, value // length) for at, value in self.scaled.items()], [2])


def launch(
    recipe: Recipe,
    count: int,
    words: Sequence[Any],
    reads: list[View],
    writes: list[View],
    total: int = 0,
) -> Launch:
    """Each view among the words, which follow the header, is an operand, given by its address."""
    operands = [word for word in words if isinstance(word, View)]
    places = [len(HEADER) + at for at, word in enumerate(words) if isinstance(word, View)]
    header = [0, count, total, 0, 0, 0, 0, 0]
    numbers = [word.pointer if isinstance(word, View) else word for word in words]
    recipe = recipe._replace(pointers=list(zip(places, range(len(places)), strict=True)))
    return Launch(recipe, operands, header + numbers, reads, writes)
