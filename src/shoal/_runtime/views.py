"""Memory, and views of it as arrays."""

import ctypes
import functools
import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shoal._backends.addresses import array_at
from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._ir.types import DType
from shoal._runtime.devices import Device

if TYPE_CHECKING:
    from shoal._runtime.streams import Stream
    from shoal._runtime.watch import PendingFailure

Shape: TypeAlias = tuple[int, ...]

MAX_AXES = 64  # NumPy's limit, which describes every view

_OBJECT_HEADER = object.__basicsize__
_read_address = ctypes.c_size_t.from_address
_OVERLAP_EFFORT: Any = 100_000


class Memory:
    """An allocation, and the work that may still be using it, as tickets of streams.

    `home` is where its work goes unless told otherwise. That of `is_lent` memory, which belongs to
    another library, never changes. Other libraries may use it at any time on the streams in
    `shared_with`, so work on it waits for those, and they for that work. `has_untracked_users` says
    that it was lent to streams that cannot be followed. `pending_failures` is the work whose
    failure would have spoilt it. `is_copy` memory stands in for an argument that has no view.
    """

    __slots__ = (
        "has_untracked_users",
        "home",
        "is_copy",
        "is_lent",
        "is_pinned",
        "on_write",
        "pending_failures",
        "readers",
        "shared_with",
        "storage",
        "writer",
    )

    def __init__(self, home: "Stream", is_lent: bool = False, is_pinned: bool = False) -> None:
        self.home, self.is_lent, self.is_pinned = home, is_lent, is_pinned
        self.writer: tuple[Stream, int] | None = None
        self.readers: dict[Stream, int] = {}
        self.shared_with = [home] if is_lent else []
        self.pending_failures: tuple[PendingFailure, ...] = ()
        self.has_untracked_users = self.is_copy = False
        self.storage: Any = None  # what holds it, if the array that it came in may let go
        self.on_write: Callable[[], None] | None = None

    def take_over(self) -> None:
        self.is_lent, self.is_copy, self.shared_with = False, False, []

    def uses(self) -> list[tuple["Stream", int]]:
        return [*self.readers.items(), *([self.writer] if self.writer else [])]


class View:
    """Strides count elements. `owner` keeps the memory allocated."""

    __slots__ = ("device", "dtype", "is_writable", "memory", "owner", "pointer", "shape", "strides")

    def __init__(
        self,
        device: Device,
        pointer: int,
        shape: Shape,
        strides: Shape,
        dtype: DType,
        memory: Memory,
        owner: Any,
        is_writable: bool = True,
    ) -> None:
        self.device, self.pointer, self.memory, self.owner = device, pointer, memory, owner
        self.shape, self.strides, self.dtype, self.is_writable = shape, strides, dtype, is_writable

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_contiguous(self) -> bool:
        return is_contiguous(self.shape, self.strides)

    def as_numpy(self) -> NDArray[Any]:
        """An array at the same address, which must not be read unless that is the host's."""
        return array_at(self.pointer, self.shape, self.strides, self.dtype, self, self.is_writable)

    def like(self, array: NDArray[Any]) -> "View":
        """The view that a NumPy view of `as_numpy()` stands for."""
        strides = tuple(stride // array.itemsize for stride in array.strides)
        pointer, is_writable = address_of(array), self.is_writable and array.flags.writeable
        return View(
            self.device,
            pointer,
            array.shape,
            strides,
            array.dtype,
            self.memory,
            self.owner,
            is_writable,
        )

    def indexed(self, key: Any) -> "View":
        """`key` is one that gives NumPy a view."""
        return self.like(self.as_numpy()[key])

    def reshaped(self, shape: Shape) -> "View":
        """A `ValueError` says that the strides do not allow it."""
        return self.like(self.as_numpy().reshape(shape, copy=False))

    def first_element(self) -> "View":
        """Without axes, and only for reading."""
        return View(self.device, self.pointer, (), (), self.dtype, self.memory, self.owner, False)

    def __reduce__(self) -> tuple[Any, ...]:
        raise ArgumentTypeError("This holds the address of an array, and cannot be pickled.")

    def is_same(self, other: "View") -> bool:
        mine, theirs = ((v.device, v.pointer, v.dtype, v.shape, v.strides) for v in (self, other))
        return mine == theirs

    def overlaps(self, other: "View") -> bool:
        if self.device is not other.device:
            return False
        (start, end), (other_start, other_end) = self.span(), other.span()
        if end <= other_start or other_end <= start:
            return False
        try:
            return bool(
                np.shares_memory(self.as_numpy(), other.as_numpy(), max_work=_OVERLAP_EFFORT)
            )
        except np.exceptions.TooHardError:
            return True

    def span(self) -> tuple[int, int]:
        size = self.dtype.itemsize
        start, end = self.pointer, self.pointer + size
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                start += (extent - 1) * stride * size
            else:
                end += (extent - 1) * stride * size
        return start, end


def address_of(array: NDArray[Any]) -> int:
    """The first field of NumPy's C struct, since `array.ctypes` would take five times as long."""
    return _read_address(id(array) + _OBJECT_HEADER).value


def require_axes(count: int) -> None:
    if count > MAX_AXES:
        raise ArgumentValueError(
            f"This needs an array of {count} axes, and the most is {MAX_AXES}. Reshape the "
            "arguments, or squeeze out their axes of length 1."
        )


def broadcast_shapes(*shapes: Shape) -> Shape:
    """As NumPy's, which stops at 32 axes. A `ValueError` says that they do not broadcast."""
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    extents = [set(column) - {1} or {1} for column in columns]
    return tuple(extent for (extent,) in reversed(extents))


@functools.lru_cache(maxsize=1024)
def dense_strides(shape: Shape) -> Shape:
    """Every new array is laid out here, so this is where one of too many axes is refused."""
    require_axes(len(shape))
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@functools.lru_cache(maxsize=1024)
def is_contiguous(shape: Shape, strides: Shape) -> bool:
    rows = zip(shape, strides, dense_strides(shape), strict=True)
    return 0 in shape or all(extent == 1 or stride == dense for extent, stride, dense in rows)


@functools.lru_cache(maxsize=1024)
def repeats_elements(shape: Shape, strides: Shape) -> bool:
    """Whether two indices may name the same element, as in a broadcast."""
    reach = 0
    for stride, extent in sorted(zip(map(abs, strides), shape, strict=True)):
        if extent > 1 and stride <= reach and 0 not in shape:
            return True
        reach += stride * (extent - 1)
    return False
