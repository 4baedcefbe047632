"""Matrix products through cuBLASLt.

It is column-major, so it is asked for the transposed product: b's transpose times a's.
"""

import ctypes
import functools
import warnings
from ctypes import byref, c_int32, c_int64, c_size_t, c_void_p, sizeof
from typing import Any

from shoal._backends.cuda.driver import Context
from shoal._backends.interface import COUNT_WORD, LibraryCall, Product
from shoal._errors import DeviceError
from shoal._ir.program import HEADER
from shoal._process.forks import cached_property, new_lock
from shoal._process.lifetimes import Finalizer

# From cublasLt.h and library_types.h.
_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
_COMPUTE_32, _COMPUTE_64, _COMPUTE_TF32 = 68, 70, 77
_TRANSPOSE_FIRST, _TRANSPOSE_SECOND, _EPILOGUE, _BIAS = 3, 4, 7, 8
_ACTIVATIONS, _PLAIN, _WITH_BIAS = {None: 0, "relu": 2, "gelu": 32}, 1, 4
_BATCH_COUNT, _BATCH_STRIDE = 5, 6
_WORKSPACE, _REDUCTION_SCHEMES, _FIRST_ALIGNMENT = 1, 3, 5
_IN_COMPUTE_TYPE = 2
_HEURISTIC_WORDS = 12
_MOST = 2**31 - 1


@functools.cache
def _library() -> Any:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib("cublasLt").abs_path)
    except (RuntimeError, OSError):
        warnings.warn(
            'cuBLAS is missing, so matmul uses a much slower kernel. Install "shoal[blas13]", or '
            '"shoal[blas12]" for CUDA 12.',
            stacklevel=1,
        )
        return None


def _call(name: str, *args: Any) -> tuple[int]:
    if status := getattr(_library(), f"cublasLt{name}")(*args):
        raise DeviceError(f"cuBLAS's cublasLt{name} failed with status {status}.")
    return (0,)  # as the driver's functions do


class _Object:
    """One of cuBLASLt's descriptors. It is in host memory, so a finalizer may destroy it."""

    def __init__(self, kind: str, *args: Any) -> None:
        self._kind, self._as_parameter_ = kind, c_void_p()
        _call(f"{kind}Create", byref(self._as_parameter_), *args)
        destroy = getattr(_library(), f"cublasLt{kind}Destroy")
        self._finalizer = Finalizer(destroy, self._as_parameter_)

    def set(self, attribute: int, value: Any) -> None:
        _call(f"{self._kind}SetAttribute", self, attribute, byref(value), c_size_t(sizeof(value)))


class Blas:
    """cuBLASLt on one GPU: its handle, and the products that have been planned."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.multiplier = functools.lru_cache(maxsize=1024)(self._multiplier)

    @cached_property
    def handle(self) -> c_void_p:
        self.call("Create", byref(handle := c_void_p()))
        return handle

    def call(self, name: str, *args: Any) -> None:
        with self.context.beside_capture():
            self.context.call(_call, name, *args)

    def _multiplier(self, product: Product) -> LibraryCall | None:
        a, b, result = product.dtypes
        has_epilogue = product.has_bias or product.activation
        if (
            _library() is None
            or a != b
            or (result != a and (a.itemsize, result.itemsize) != (2, 4))
        ):
            return None
        if max(product[:4]) > _MOST or (has_epilogue and a.itemsize == 8):
            return None
        try:
            return _Multiply(self, product)
        except DeviceError:
            return None


class _Multiply(LibraryCall):
    """A matrix product of fixed types and strides, planned again when a graph resizes it."""

    def __init__(self, blas: Blas, product: Product) -> None:
        self._blas, self._product, self._lock = blas, product, new_lock()
        self.alignment = max(16 * product.has_bias, *product.alignments)
        is_large = product.batch * product.rows * product.inner * product.columns >= 2**28
        self.workspace = 2**25 if is_large else 2**20
        is_double = product.dtypes[0].itemsize == 8
        uses_tf32 = product.tf32 and product.dtypes[0].itemsize == 4
        compute = _COMPUTE_64 if is_double else _COMPUTE_TF32 if uses_tf32 else _COMPUTE_32
        self._scales = [
            byref((ctypes.c_double if is_double else ctypes.c_float)(n)) for n in (1, 0)
        ]
        self._description = description = _Object("MatmulDesc", compute, int(is_double))
        for attribute, strides in (
            (_TRANSPOSE_FIRST, product.strides[1]),
            (_TRANSPOSE_SECOND, product.strides[0]),
        ):
            description.set(attribute, c_int32(strides[2] != 1))
        epilogue = _ACTIVATIONS[product.activation] | _WITH_BIAS * product.has_bias
        description.set(_EPILOGUE, c_int32(epilogue or _PLAIN))
        self._sizes = product.batch, product.rows
        self._plan = self._planned(*self._sizes)

    def call(self, words: list[Any], queue: Any) -> None:
        batch, *addresses = words[len(HEADER) :]
        a, b, result, bias, workspace = map(c_void_p, addresses)
        (one, zero), room = self._scales, c_size_t(self.workspace)
        with self._lock:
            if (sizes := (batch, words[COUNT_WORD] // batch)) != self._sizes:
                self._plan, self._sizes = self._planned(*sizes), sizes
            (of_a, of_b, of_result), algorithm = self._plan
            if self._product.has_bias:
                self._description.set(_BIAS, bias)
            self._blas.call(
                *("Matmul", self._blas.handle, self._description, one, b, of_b, a, of_a, zero),
                *(
                    result,
                    of_result,
                    result,
                    of_result,
                    algorithm,
                    workspace,
                    room,
                    c_void_p(int(queue.next_entry())),
                ),
            )

    def _planned(self, batch: int, rows: int) -> tuple[list[_Object], Any]:
        p, layouts = self._product, []
        shapes = (rows, p.inner), (p.inner, p.columns), (rows, p.columns)
        for shape, (across, down, along), dtype in zip(shapes, p.strides, p.dtypes, strict=True):
            sizes = (*shape[::-1], down) if along == 1 else (*shape, along)
            layouts.append(
                layout := _Object("MatrixLayout", _TYPES[dtype.name], *map(c_int64, sizes))
            )
            if batch > 1:
                layout.set(_BATCH_COUNT, c_int32(batch))
                layout.set(_BATCH_STRIDE, c_int64(across))
        wishes = _Object("MatmulPreference")
        wishes.set(_WORKSPACE, c_int64(self.workspace))
        # Partial sums of a split product must not be rounded to 16 bits.
        wishes.set(_REDUCTION_SCHEMES, c_int32(_IN_COMPUTE_TYPE))
        for at, operand in enumerate((1, 0, 2, 2)):
            wishes.set(_FIRST_ALIGNMENT + at, c_int32(p.alignments[operand]))
        algorithm, found = (c_int64 * _HEURISTIC_WORDS)(), c_int32()
        described = self._description, layouts[1], layouts[0], layouts[2], layouts[2]
        self._blas.call(
            "MatmulAlgoGetHeuristic",
            self._blas.handle,
            *described,
            wishes,
            1,
            algorithm,
            byref(found),
        )
        if not found.value:
            raise DeviceError(f"cuBLAS has no algorithm for {p}.")
        return layouts, algorithm
