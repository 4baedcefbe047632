"""`shoal.Array`."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shoal._array import elementwise, exchange, moving
from shoal._errors import ArgumentTypeError, ArgumentValueError, ArrayIndexError
from shoal._ir.types import DType
from shoal._runtime import bridges, dlpack
from shoal._runtime.devices import CPU, Device
from shoal._runtime.streams import Stream, stream_for
from shoal._runtime.threading_state import this_thread
from shoal._runtime.views import Shape, View, Viewing, channel_for, view_in

_Method = Callable[["Array", Any], "Array"]

_MOST_SHOWN = 1000
_EDGE_ITEMS = 3


def _binary(op: np.ufunc, reflected: bool = False) -> _Method:
    apply = elementwise.Operator(op).apply

    def method(self: "Array", other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        if not reflected:
            return apply((self, other))
        if hasattr(other, "requires_grad"):
            # `tensor += array` comes here too, and would leave the tensor as it was.
            raise ArgumentTypeError("Wrap the tensor with shoal.asarray, or the Array as a tensor.")
        return apply((other, self))

    return method


def _operator(op: np.ufunc) -> tuple[_Method, _Method, _Method]:
    """The plain, the reflected and the in-place method."""
    apply = elementwise.Operator(op).apply
    return _binary(op), _binary(op, reflected=True), lambda self, other: apply((self, other), self)


def _unary(op: np.ufunc) -> Callable[["Array"], "Array"]:
    apply = elementwise.Operator(op).apply
    return lambda self: apply((self,))


class Array(Viewing):
    """An array on the CPU or a GPU. Make one with `shoal.asarray`, `empty`, `zeros` and the like.

    Basic indexing gives views, which keep the memory alive. Work on it is ordered across streams,
    and reading it on the host waits for that work.
    """

    __slots__ = ("__weakref__",)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise ArgumentTypeError("Make an Array with shoal.asarray, empty, zeros, full or arange.")

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._view.shape

    @property
    def dtype(self) -> DType:
        """The NumPy type of its elements."""
        return self._view.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._view.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._view.size

    @property
    def nbytes(self) -> int:
        """The size of its elements together, in bytes."""
        return self._view.nbytes

    @property
    def strides(self) -> Shape:
        """The step along each axis, in bytes, as in NumPy."""
        return tuple(stride * self.dtype.itemsize for stride in self._view.strides)

    @property
    def device(self) -> Device:
        """Where its memory is."""
        return self._view.device

    @property
    def stream(self) -> Stream:
        """The stream that made or last wrote it, where work on it goes unless one is named."""
        return stream_for(channel_for(self.device, [self._view]))

    @property
    def T(self) -> "Array":
        """A view with the axes reversed."""
        return self.transpose()

    def transpose(self, *axes: Any) -> "Array":
        """A view with the axes in the given order, or else reversed."""
        return self._rearranged(lambda array: array.transpose(*axes))

    def reshape(self, *shape: Any) -> "Array":
        """A view if the strides allow one, or else a copy."""
        try:
            return self._rearranged(lambda array: array.reshape(*shape, copy=False))
        except ArgumentValueError:
            if self._view.is_contiguous:
                raise
        return self.copy().reshape(*shape)

    def copy(self) -> "Array":
        """A copy on the same device."""
        return array_of(moving.copied(self._view, self.device))

    def to(self, device: str | Device, stream: Stream | None = None) -> "Array":
        """The array on a device: itself if it is there, or else a copy."""
        device = Device(device)
        return (
            self if device is self.device else array_of(moving.copied(self._view, device, stream))
        )

    def astype(self, dtype: DTypeLike) -> "Array":
        """A converted copy. A float that an integer type cannot hold raises `SampleError`."""
        return array_of(moving.copied(self._view, self.device, dtype=moving.checked_dtype(dtype)))

    def numpy(self) -> NDArray[Any]:
        """The values, once pending work is done: shared on the CPU, and a copy from a GPU."""
        return moving.to_numpy(self._view)

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.size != 1:
            raise ArgumentValueError(
                f"Only an array of one element has one value, but this has shape {self.shape}. "
                "Index it, or use .numpy() with any() or all()."
            )
        return self.numpy().item()

    def tolist(self) -> Any:
        """The values as nested lists of Python's numbers, once pending work is done."""
        return self.numpy().tolist()

    def __getitem__(self, key: Any) -> "Array":
        keys = key if isinstance(key, tuple) else (key,)
        if not any(each is Ellipsis for each in keys):
            keys = (*keys, ...)  # so that NumPy gives a view, and reads nothing
        try:
            return array_of(self._view.indexed(tuple(map(_basic, keys))))
        except (IndexError, TypeError, ValueError) as error:
            raise ArrayIndexError(f"{error} (the array has shape {self.shape}).") from None

    def __setitem__(self, key: Any, value: Any) -> None:
        moving.assign(self[key]._view, value)

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentTypeError("An array without axes has no length. Use .item().")
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        return (self[at] for at in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise ArgumentTypeError("Only an array of integers without axes can be an index.")
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or not self.shape else repr(self)

    def __repr__(self) -> str:
        tail = f"dtype={self.dtype}, device='{self.device}')"
        if (
            channel_for(self.device, [self._view]).timeline.is_capturing()
            or this_thread.recorder is not None
        ):
            return f"shoal.Array(shape={self.shape}, {tail}"
        is_long = self.size > _MOST_SHOWN
        shown = moving.edges(self._view, _EDGE_ITEMS) if is_long else self.numpy()
        text = np.array2string(
            shown,
            separator=", ",
            prefix="shoal.Array(",
            threshold=0 if is_long else _MOST_SHOWN,
            edgeitems=_EDGE_ITEMS,
        )
        shape = f"shape={self.shape}, " if is_long or not self.size else ""
        return f"shoal.Array({text}, {shape}{tail}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.numpy().copy(), self.device)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self.device is not CPU:
            raise ArgumentValueError(f"NumPy cannot read {self.device} without a copy. Allow one.")
        return np.array(self.numpy(), dtype, copy=copy if self.device is CPU else None)

    def __array_ufunc__(self, op: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        """The operators' ufuncs run where the arrays are. NumPy runs the others, on the host."""
        (out,) = outs = keywords.get("out", (None,))[:1]
        if method == "__call__" and op in elementwise.OPERATORS and keywords.keys() <= {"out"}:
            return elementwise.OPERATORS[op].apply(inputs, out)
        written = inputs[:1] if method == "at" else keywords.get("out", outs)
        if any(isinstance(each, Array) for each in written):
            raise ArgumentTypeError(f"np.{op.__name__} cannot write to an Array. Use a kernel.")
        given = [each.numpy() if isinstance(each, Array) else each for each in inputs]
        where = {"where": np.asarray(keywords["where"])} if "where" in keywords else {}
        return getattr(op, method)(*given, **keywords | where)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_code(self.device)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return exchange.to_dlpack(self._view, stream, max_version, dl_device, copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return exchange.cuda_array_interface(self._view)

    def _rearranged(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> "Array":
        try:
            return array_of(self._view.like(change(self._view.as_numpy())))
        except (ValueError, TypeError) as error:
            raise ArgumentValueError(f"An array of shape {self.shape}: {error}.") from None

    __hash__ = None  # type: ignore[assignment]
    __eq__ = _binary(np.equal)  # type: ignore[assignment]
    __ne__ = _binary(np.not_equal)  # type: ignore[assignment]
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
    __add__, __radd__, __iadd__ = _operator(np.add)
    __sub__, __rsub__, __isub__ = _operator(np.subtract)
    __mul__, __rmul__, __imul__ = _operator(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operator(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operator(np.remainder)
    __pow__, __rpow__, __ipow__ = _operator(np.power)
    __and__, __rand__, __iand__ = _operator(np.bitwise_and)
    __or__, __ror__, __ior__ = _operator(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operator(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operator(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operator(np.right_shift)


def array_of(view: View) -> Array:
    array = object.__new__(Array)
    array._view = view
    return array


def _basic(key: Any) -> Any:
    if key is None or key is Ellipsis or isinstance(key, slice):
        return key
    if isinstance(key, bool | np.bool_ | list | tuple) or getattr(key, "shape", None):
        raise IndexError("Only integers, slices, None and ... select a view. Use .numpy() for more")
    return operator.index(key)


def _unpickle(values: NDArray[Any], device: Device) -> Array:
    return array_of(moving.copied(bridges.NUMPY.view(values), device))


class _Library(bridges.Library):
    """The bridge by which a call takes and returns shoal's own arrays."""

    def view(self, array: Array) -> View:
        return array._view

    def viewer(self, name: str) -> Callable[[Array], View]:
        return view_in  # the view was checked when the Array was made

    result = staticmethod(array_of)


bridges.register_own(Array, _Library())
