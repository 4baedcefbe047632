"""The annotations for parameters that are something other than one number per sample."""

import enum
import operator
from dataclasses import dataclass
from typing import Any

from shoal._errors import ArgumentValueError

MAX_ARRAY_SIZE = 2**24
ANY_FIELD = "*"


class Role(enum.Enum):
    """The kind of thing that a kernel's parameter stands for."""

    NUMBER = "number"
    ARRAY = "array"
    TABLE = "Table"
    ROW = "Row"
    ACCUMULATOR = "Accumulator"
    RNG = "Rng"
    STATIC = "Static"


PER_SAMPLE = (Role.NUMBER, Role.ARRAY, Role.ROW)


@dataclass(frozen=True)
class Annotation:
    """What a parameter's annotation says: its role, an array's `shape`, and the type, `float` or
    `int`, that a number is converted to. A tangent is one that never `sets_precision`. A batch that
    could be read as a structure instead has the names of its `fields`, which a tuple lacks."""

    role: Role
    shape: tuple[int, ...] = ()
    converts_to: type | None = None
    sets_precision: bool = True
    fields: tuple[str, ...] | None = None

    def __repr__(self) -> str:
        if self.role is Role.ARRAY:
            return f"shoal.{'Vec' if len(self.shape) == 1 else 'Mat'}{list(self.shape)}"
        return f"shoal.{self.role.value}"


def _array(name: str, sizes: Any, rank: int) -> Annotation:
    try:
        shape = tuple(map(operator.index, sizes if isinstance(sizes, tuple) else (sizes,)))
    except TypeError:
        shape = ()
    if len(shape) != rank or min(shape) < 1:
        raise ArgumentValueError(
            f"shoal.{name} takes {'one size' if rank == 1 else 'two sizes'} of at least 1, "
            f"as in shoal.{name}{[3] * rank}; got {sizes!r}."
        )
    if shape[0] * shape[-1] ** (rank - 1) > MAX_ARRAY_SIZE:
        raise ArgumentValueError(
            f"shoal.{name}{list(shape)} has more than the {MAX_ARRAY_SIZE:,} elements that a "
            "sample's array can hold. Use shoal.Row for a longer vector."
        )
    return Annotation(Role.ARRAY, shape)


class Vec:
    """The annotation `Vec[n]`: each sample gets `n` numbers, from the argument's last axis."""

    def __class_getitem__(cls, size: int) -> Annotation:
        return _array("Vec", size, 1)


class Mat:
    """The annotation `Mat[m, n]`: each sample gets a matrix, from the argument's last two axes."""

    def __class_getitem__(cls, shape: tuple[int, int]) -> Annotation:
        return _array("Mat", shape, 2)


class _Unchecked(Any):  # type: ignore[misc]
    """A base of annotations whose values a type checker lets a kernel do anything with."""


class Table(_Unchecked):
    """A read-only array that all samples share and index at run time."""


class Row(_Unchecked):
    """An array whose last axis belongs to the sample, which may read and write it."""


class Accumulator(_Unchecked):
    """A shared array that any sample may add to with `+=`, and none may read."""


class Rng(_Unchecked):
    """The sample's own random stream. The caller passes `shoal.rng(seed)` or a seed."""


class Static(_Unchecked):
    """A value, such as a function or a list, that is fixed at compile time."""


PLAIN_ANNOTATIONS: dict[type, Annotation] = {
    float: Annotation(Role.NUMBER, converts_to=float),
    int: Annotation(Role.NUMBER, converts_to=int),
    Table: Annotation(Role.TABLE),
    Row: Annotation(Role.ROW),
    Accumulator: Annotation(Role.ACCUMULATOR),
    Rng: Annotation(Role.RNG),
    Static: Annotation(Role.STATIC),
}
