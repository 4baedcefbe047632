"""Hand-written functions: what their parameters are, and how they are launched."""

import ctypes
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._backends.cuda.compiler import CudaCompiler, checked
from shoal._backends.cuda.driver import Context
from shoal._backends.cuda.emitter import header
from shoal._backends.cuda.executable import Launchable, Module, shape_for
from shoal._backends.interface import COUNT_WORD
from shoal._ir.types import DType

# The bits of a parameter's flags in describe.cuh.
_POINTER, _CONST, _FAILURES, _COUNT = 1, 2, 4, 8
BLOCKS_PER_PROCESSOR = 4
_SHARED_WITHOUT_ASKING = 48 * 1024


class Parameter(NamedTuple):
    """A parameter of a hand-written function.

    For a pointer, the other fields describe its target. `dtype` is None unless that is a number.
    """

    is_pointer: bool
    is_const: bool
    is_failures: bool
    is_count: bool
    dtype: DType | None
    size: int
    alignment: int

    def __str__(self) -> str:
        if self.is_pointer:
            return "pointer" if self.dtype is None else f"pointer to {self.dtype}"
        return f"{self.size}-byte struct" if self.dtype is None else str(self.dtype)


class Description(NamedTuple):
    """A hand-written function's mangled name and its parameters."""

    symbol: str
    parameters: tuple[Parameter, ...]

    @property
    def can_fail(self) -> bool:
        return any(parameter.is_failures for parameter in self.parameters)

    @property
    def takes_count(self) -> bool:
        return any(parameter.is_count for parameter in self.parameters)


class Geometry(NamedTuple):
    """The grid, the block and the dynamic shared memory that a launch asks for.

    With an empty `grid`, the shape follows from the count, and `block` is the largest allowed.
    """

    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared: int


class Describer(CudaCompiler):
    """A compiler that finds out a function's parameters.

    Its output is not code but two mangled names: the function's, and one that has the types of its
    parameters as template arguments.
    """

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
        is_set = (bool(flags & bit) for bit in (_POINTER, _CONST, _FAILURES, _COUNT))
        parameters.append(Parameter._make([*is_set, dtype, size, alignment]))
    return Description(symbol, tuple(parameters))


class Executable(Launchable):
    """A hand-written kernel.

    Its words are a `Geometry`, the count, and the address, number or bytes of each given argument.
    """

    def __init__(self, context: Context, module: Module, described: Description) -> None:
        self._module, self._parameters, api = module, described.parameters, context.api
        self._blocks_wanted = BLOCKS_PER_PROCESSOR * context.attribute("MULTIPROCESSOR_COUNT")
        keys = api.CUfunction_attribute
        with context.beside_capture():
            symbol = described.symbol.encode()
            self.function = context.call(api.cuModuleGetFunction, module.handle, symbol)
            self.max_block, static = (
                int(context.call(api.cuFuncGetAttribute, key, self.function))
                for key in (
                    keys.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                    keys.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                )
            )
            most = context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") or _SHARED_WITHOUT_ASKING
            self.max_shared = most - static
            key = keys.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            context.call(api.cuFuncSetAttribute, self.function, key, self.max_shared)

    def layout(self, words: list[Any]) -> tuple[int, ...]:
        grid, block, shared = words[0]
        if not grid:
            x, y = shape_for(words[COUNT_WORD], block[0], self._blocks_wanted)
            grid, block = (x, 1, 1), (y, 1, 1)
        return *grid, *block, shared

    def arguments(self, words: list[Any], control: int) -> Any:
        count, given = words[COUNT_WORD], iter(words[2:])
        data = [
            _bytes_of(p, control if p.is_failures else count if p.is_count else next(given))
            for p in self._parameters
        ]
        return (ctypes.c_char_p * (1 + len(data)))(*data)


def _bytes_of(parameter: Parameter, word: Any) -> bytes:
    if type(word) is bytes:
        return word
    is_whole_word = parameter.is_pointer or parameter.is_failures or parameter.is_count
    return bytes(
        word.to_bytes(8, "little") if is_whole_word else np.array(word, parameter.dtype).data
    )
