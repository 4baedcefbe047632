"""Discrete Fourier transforms of short vectors, as products with a constant matrix."""

from typing import Any

import numpy as np

from shoal._frontend.library.support import constant, inexact
from shoal._scientific.numpy_helpers.tools import axes_of, fixed_shape, means
from shoal._scientific.solving import require_known

_LONGEST = 1024


def _register(function: Any) -> None:
    @means(function)
    def transform(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
        a, n = np.moveaxis(inexact(np.asarray(a)), axis, -1), constant(n, "n=")
        *outer, length = fixed_shape(a)
        require_known(
            max(length, n or 0) <= _LONGEST,
            f"In a kernel, a Fourier transform has at most {_LONGEST:,} points.",
        )
        require_known(function is not np.fft.rfft or np.isrealobj(a), "rfft() takes real numbers.")
        rows, units = a.reshape(-1, length), np.eye(length, dtype=np.real(a).dtype)
        # irfft is linear only over the reals, so each part has a matrix of its own.
        found = np.real(rows) @ function(units, n, -1, norm)
        if np.iscomplexobj(a):
            found = found + np.imag(rows) @ function(1j * units, n, -1, norm)
        return np.moveaxis(found.reshape(*outer, -1), -1, axis)


for _function in (np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft):
    _register(_function)


@means(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    axes = axes_of(axes, np.ndim(x))
    return np.roll(x, [fixed_shape(x)[axis] // 2 for axis in axes], axes)


@means(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    axes = axes_of(axes, np.ndim(x))
    return np.roll(x, [-(fixed_shape(x)[axis] // 2) for axis in axes], axes)


def _register_frequencies(function: Any) -> None:
    means(function)(lambda n, d=1.0: function(constant(n, "The number of points")) / d)


_register_frequencies(np.fft.fftfreq)
_register_frequencies(np.fft.rfftfreq)
