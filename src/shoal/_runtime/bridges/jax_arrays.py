"""JAX."""

import sys
from typing import Any

import numpy as np

from shoal._errors import ArgumentTypeError, ExchangeError, warn_of_accuracy
from shoal._ir.types import SUPPORTED_DTYPES, DType
from shoal._runtime import dlpack
from shoal._runtime.bridges.library import FAULTS, Library, not_numbers
from shoal._runtime.devices import CPU
from shoal._runtime.views import View

_ENABLE_X64 = 'Set jax.config.update("jax_enable_x64", True)'


class Jax(Library):
    """JAX's arrays, which are read through DLPack and never written."""

    def __init__(self) -> None:
        self._jax = jax = sys.modules["jax"]
        self._enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
        self._narrowed = jax.jit(self._narrow, static_argnums=1)

    def view(self, array: Any) -> View:
        self.check(array)
        try:
            view = dlpack.import_view(array)
        except FAULTS:
            self._explain(array)
            raise
        view.is_writable = False
        return view

    def check(self, array: Any) -> None:
        if self.is_transformed(array):
            raise ArgumentTypeError(
                "it is being traced by JAX, which only the data of a kernel or a solve may be. "
                "Make this call outside jax.jit, grad and vmap, or through jax.pure_callback"
            )

    def is_transformed(self, array: Any) -> bool:
        return isinstance(array, self._jax.core.Tracer)

    def result(self, view: View) -> Any:
        jax, array = self._jax, super().result(view)
        if (narrow := jax.dtypes.canonicalize_dtype(view.dtype)) == view.dtype:
            return jax.numpy.from_dlpack(array)
        result, is_exact = self._converted(array, narrow)
        if is_exact:
            return result
        if narrow.kind in "iu":
            raise ExchangeError(
                f"A result of {view.dtype} does not fit the {narrow} that JAX would cut it to. "
                f"{_ENABLE_X64}, or pass the arrays through shoal.asarray."
            )
        warn_of_accuracy(
            f"A result of {view.dtype} is rounded to JAX's {narrow}. {_ENABLE_X64} to keep it "
            f"whole, or return np.{narrow}(...) if that is enough."
        )
        return result

    def _converted(self, array: Any, dtype: DType) -> tuple[Any, Any]:
        """A JAX array in a narrower type, and whether it has the same values."""
        from_dlpack = self._jax.numpy.from_dlpack
        if array.device is not CPU:
            with self._jax.ensure_compile_time_eval(), self._enable_x64(True):
                return self._narrowed(from_dlpack(array), dtype)  # type: ignore[no-any-return]
        with np.errstate(all="ignore"):
            narrow = (wide := array.numpy()).astype(dtype)
        is_exact = (narrow == wide).all() or np.array_equal(narrow, wide, equal_nan=True)
        return from_dlpack(narrow), is_exact

    def _narrow(self, wide: Any, dtype: DType) -> tuple[Any, Any]:
        # Without the barrier, XLA may drop a conversion there and back.
        narrow = self._jax.lax.optimization_barrier(wide.astype(dtype))
        return narrow, self._jax.numpy.array_equal(narrow, wide, equal_nan=True)

    def _explain(self, array: Any) -> None:
        """Raise the reason that JAX would not export it, if that is a known one."""
        dtypes = self._jax.dtypes
        if dtypes.issubdtype(array.dtype, dtypes.prng_key):
            raise ArgumentTypeError(
                "it is a JAX random key. For random numbers, annotate the parameter as shoal.Rng, "
                "and pass shoal.rng(seed). For its bits, pass jax.random.key_data(key)"
            ) from None
        if array.is_deleted():
            raise ExchangeError(
                "JAX has deleted it, as it does an array that is donated. Pass a live one"
            ) from None
        if array.dtype not in SUPPORTED_DTYPES:
            raise not_numbers(array.dtype) from None
        if len(array.devices()) > 1:
            raise ExchangeError(
                "it is sharded over several devices. Move it to one, with jax.device_put"
            ) from None
