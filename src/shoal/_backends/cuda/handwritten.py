"""Hand-written functions: what their parameters are, and how they are launched."""

import ctypes
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._backends.cuda.compiler import CudaCompiler, checked
from shoal._backends.cuda.driver import Context
from shoal._backends.cuda.emitter import header
from shoal._ir.types import DType

# The bits of a parameter's flags in describe.cuh.
_POINTER, _CONST, _FAILURES = 1, 2, 4
_SHARED_WITHOUT_ASKING = 48 * 1024


class Parameter(NamedTuple):
    """For a pointer, the rest is about its target. `dtype` is None unless that is a number."""

    is_pointer: bool
    is_const: bool
    is_failures: bool
    dtype: DType | None
    size: int
    alignment: int

    def __str__(self) -> str:
        if self.is_pointer:
            return "pointer" if self.dtype is None else f"pointer to {self.dtype}"
        return f"{self.size}-byte struct" if self.dtype is None else str(self.dtype)


class Description(NamedTuple):
    symbol: str
    parameters: tuple[Parameter, ...]

    @property
    def can_fail(self) -> bool:
        return any(parameter.is_failures for parameter in self.parameters)


class Geometry(NamedTuple):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared: int


class Describer(CudaCompiler):
    """Compiles not to code, but to two mangled names: a function's, and one that has the types of
    its parameters as template arguments."""

    def __init__(self, capability: tuple[int, int], options: Sequence[str], name: str) -> None:
        super().__init__(capability, options)
        self._names = (f"&{name}", f"&shoal_describe::of<shoal_describe::Facts<decltype(&{name})>>")

    @property
    def identity(self) -> str:
        return f"{super().identity} {self._names} {header('describe.cuh')}"

    def compile(self, source: str) -> bytes:
        with self._compiled(f"{source}\n{header('describe.cuh')}", self._names) as (nvrtc, program):
            lowered = (nvrtc.nvrtcGetLoweredName(program, name.encode()) for name in self._names)
            return b" ".join(map(checked, lowered))


def description(names: bytes) -> Description:
    symbol, facts = names.decode().split()
    parameters = []
    for number in map(int, re.findall(r"Ly(\d+)E", facts)):
        flags, kind, alignment, size = (
            number & 255,
            number >> 8 & 255,
            number >> 16 & 65535,
            number >> 32,
        )
        dtype = np.dtype(f"{chr(kind)}{size}") if kind else None
        is_set = (bool(flags & bit) for bit in (_POINTER, _CONST, _FAILURES))
        parameters.append(Parameter._make([*is_set, dtype, size, alignment]))
    return Description(symbol, tuple(parameters))


class Executable:
    """Its words are a `Geometry`, then the bytes of each argument that the caller gives."""

    def __init__(self, context: Context, module: Any, described: Description) -> None:
        self._context, self._parameters, api = context, described.parameters, context.api
        keys = api.CUfunction_attribute
        with context.beside_capture():
            self._function = context.call(
                api.cuModuleGetFunction, module, described.symbol.encode()
            )
            self.max_block, static = (
                int(context.call(api.cuFuncGetAttribute, key, self._function))
                for key in (
                    keys.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                    keys.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                )
            )
            most = context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") or _SHARED_WITHOUT_ASKING
            self.max_shared = most - static
            key = keys.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            context.call(api.cuFuncSetAttribute, self._function, key, self.max_shared)

    def launch(self, stream: Any, words: list[Any], control: int) -> None:
        (grid, block, shared), given = words[0], iter(words[1:])
        values = [
            ctypes.create_string_buffer(
                control.to_bytes(8, "little") if p.is_failures else next(given)
            )
            for p in self._parameters
        ]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        self._context.call(
            self._context.api.cuLaunchKernel,
            *(self._function, *grid, *block, shared, stream),
            *(ctypes.addressof(pointers) if values else 0, 0),
        )
