"""Memory, and views of it as arrays."""

import ctypes
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shoal._backends.addresses import array_at
from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._ir.types import DType
from shoal._runtime.channels import Channel, default_channel
from shoal._runtime.devices import Device
from shoal._runtime.watch import PendingFailure

Shape: TypeAlias = tuple[int, ...]

MAX_AXES = 64  # NumPy's limit, which describes every view

# At `id(x) >> 3` is the first field of the C struct of x, after the header that all objects have.
FIRST_FIELDS = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_uint64))
_OVERLAP_EFFORT: Any = 100_000


class Memory:
    """An allocation, and the work that may still be using it, as tickets of streams.

    `home` is where its work goes unless told otherwise. That of `is_lent` memory, which belongs to
    another library, never changes. Other libraries may use it at any time on the streams in
    `shared_with`, so work on it waits for those, and they for that work. `has_untracked_users` says
    that it was lent to streams that cannot be followed. `pending_failures` is the work whose
    failure would have spoilt it. `is_copy` memory stands in for an argument that has no view.
    """

    writer: tuple[Channel, int] | None = None
    pending_failures: tuple[PendingFailure, ...] = ()
    is_lent = is_pinned = is_copy = has_untracked_users = False
    storage: Any = None  # what holds it, if the array that it came in may let go
    on_write: Callable[[], None] | None = None

    def __init__(self, home: Channel, is_lent: bool = False) -> None:
        self.home = home
        self.readers: dict[Channel, int] = {}
        self.shared_with: list[Channel] = []
        if is_lent:
            self.is_lent, self.shared_with = True, [home]

    def take_over(self) -> None:
        self.is_lent, self.is_copy, self.shared_with = False, False, []

    def uses(self) -> list[tuple[Channel, int]]:
        return [*self.readers.items(), *([self.writer] if self.writer else [])]


class View:
    """An array as shoal sees it. Strides count elements, and `owner` keeps the memory allocated."""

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
        size, (lowest, highest) = self.dtype.itemsize, _reach(self.shape, self.strides)
        return self.pointer + lowest * size, self.pointer + (highest + 1) * size


class Viewing:
    """An object of the public interface that stands for a view, as `shoal.Array` does."""

    __slots__ = ("_view",)
    _view: View


view_in: Callable[[Viewing], View] = operator.attrgetter("_view")
# All of a view that bears on a call which only reads it, but for its address.
form_of = operator.attrgetter("device", "dtype", "shape", "strides")


def home_among(device: Device, views: Iterable[View]) -> Channel | None:
    """The channel of the first view that has one of its own on a device."""
    for view in views:
        home = view.memory.home
        if not home.is_default and not home.is_closed and home.device is device is view.device:
            return home
    return None


def channel_for(device: Device, views: Iterable[View]) -> Channel:
    """Where work on some views goes if no stream is named."""
    return home_among(device, views) or default_channel(device)


def address_of(array: NDArray[Any]) -> int:
    """The first field of NumPy's C struct, since `array.ctypes` would take five times as long."""
    address: int = FIRST_FIELDS[id(array) >> 3]
    return address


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
def _reach(shape: Shape, strides: Shape) -> tuple[int, int]:
    """The least and the greatest offset of an element."""
    steps = [(extent - 1, stride) for extent, stride in zip(shape, strides, strict=True)]
    return sum(n * s for n, s in steps if s < 0), sum(n * s for n, s in steps if s >= 0)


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
