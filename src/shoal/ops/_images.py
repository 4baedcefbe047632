"""Pooling and upsampling over the last two axes."""

import functools
from typing import Any

import numpy as np

from shoal._array import moving
from shoal._checks import whole_number
from shoal._errors import ArgumentValueError
from shoal._ir.annotations import Annotation, Role, Static
from shoal._kernel.dispatch import dispatched
from shoal._kernel.kernel import Kernel, kernel
from shoal._kernel.submission import submission_for
from shoal._runtime.bridges import Given
from shoal._runtime.views import require_axes
from shoal.ops._common import first, floats, optional

_LARGEST_WINDOW = 64

Pair = int | tuple[int, int]


@dispatched
def max_pool2d(x: Any, size: Pair, stride: Pair | None = None, *, out: Any = None) -> Any:
    """The greatest of each window. The stride is the size by default, and there is no padding."""
    return _pool(np.max, x, size, stride, out)


@dispatched
def avg_pool2d(x: Any, size: Pair, stride: Pair | None = None, *, out: Any = None) -> Any:
    """The mean of each window. The stride is the size by default, and there is no padding."""
    return _pool(np.mean, x, size, stride, out)


@dispatched
def upsample_nearest2d(x: Any, factor: Pair, *, out: Any = None) -> Any:
    """Each element, repeated a whole number of times down and across."""
    source, target, (down, across) = _image(x), optional(out), _pair(factor, "factor", 2**20)
    *leading, height, width = source.view.shape
    call = submission_for([source, *target])
    result = call.output(
        (*leading, height * down, width * across), source.view.dtype, first(target)
    )
    blocks = result.reshaped((*leading, height, down, width, across))
    moving.assign(blocks, source.view.indexed(np.s_[..., None, :, None]), call.channel)
    return call.submit()


def _pool(reduction: Any, x: Any, size: Pair, stride: Pair | None, out: Any) -> Any:
    source, target, window = _image(x), optional(out), _pair(size, "size", _LARGEST_WINDOW)
    down, across = window if stride is None else _pair(stride, "stride", 2**20)
    if any(np.greater(window, source.view.shape[-2:])):
        raise ArgumentValueError(
            f"A window of {window} does not fit x's shape, {source.view.shape}."
        )
    call = submission_for([source, *target])
    image = call.input(source.view)
    every = np.lib.stride_tricks.sliding_window_view(
        image.as_numpy().view(f"u{image.dtype.itemsize}"), window, (-2, -1)
    )
    windows = image.like(every[..., ::down, ::across, :, :].view(image.dtype))
    result = call.output(windows.shape[:-2], image.dtype, first(target))
    call.begin()
    _pooling(window).options(stream=call.channel)(reduction, windows, out=result)
    return call.submit()


@functools.cache
def _pooling(size: tuple[int, int]) -> Kernel:
    def pool(reduction: Static, window: Any) -> Any:
        return reduction(window.astype(np.float64 if window.dtype == np.float64 else np.float32))

    pool.__annotations__["window"] = Annotation(Role.ARRAY, size)
    return kernel(pool)


def _image(x: Any) -> Given:
    found = floats(x, "x")
    if len(found.view.shape) < 2:
        raise ArgumentValueError(f"x needs a height and a width, but has shape {found.view.shape}.")
    require_axes(len(found.view.shape) + 2)  # a window or a block adds two axes
    return found


def _pair(value: Any, name: str, most: int) -> tuple[int, int]:
    first, second = value if isinstance(value, tuple | list) and len(value) == 2 else (value, value)
    return whole_number(first, name, 1, most), whole_number(second, name, 1, most)
