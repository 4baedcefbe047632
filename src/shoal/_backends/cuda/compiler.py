"""CUDA C++ to a cubin, through NVRTC. It needs no GPU."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from shoal._backends.cuda import emitter, folds, tensors, walks
from shoal._backends.interface import Code, Compiler, word_format
from shoal._errors import CompileError, DeviceError
from shoal._ir.fold import Fold, FoldKind, Tiling
from shoal._ir.nodes import Value
from shoal._ir.ops import AS_POLYNOMIAL
from shoal._ir.program import Program
from shoal._ir.types import F32, F64, DType, Type

INSTALL_ADVICE = (
    'Install "shoal[cuda13]", or "shoal[cuda12]" if nvidia-smi shows a CUDA version below 13.'
)
_HEADER = "shoal.cuh"
_MOST_PARAMETER_BYTES = 32_764
# CUDA's own forms of these miss 4 ulp, or exact results such as 99**2 and log2(2**n).
_ROUGH = {"erfc", "gamma", "lgamma", "pow", "log2", "log10", "hypot"}
# Its forms of these are slower, and it reduces an angle twice for a sine and a cosine.
_SLOW = {"log", "sin", "cos", "tan", "lone_sin", "lone_cos"}
_FROM_MATH_LIBRARY = {F32: {*_ROUGH, *_SLOW, "acosh"}, F64: {*_ROUGH, *_SLOW, "exp2"}}
_INSTRUCTIONS = {"exp2", "log2", "sin", "cos", "tanh"}


class CudaCompiler(Compiler):
    """The compiler for one compute capability, from IR to CUDA C++ and on to a cubin.

    By default NVRTC may not fuse multiplies and adds, since the IR has placed them all.
    """

    is_gpu = True

    def __init__(
        self, capability: tuple[int, int], options: Sequence[str] = ("--fmad=false",)
    ) -> None:
        self._capability = capability
        self._options = [f"--gpu-architecture=sm_{capability[0]}{capability[1]}", *options]

    @property
    def identity(self) -> str:
        library = f"{nvrtc_version()} {_library().name} {_library().stat().st_size}"
        return f"NVRTC {library} {self._options} {emitter.header(_HEADER)}"

    def prepared(self, program: Program) -> Program:
        return walks.with_walks(program)

    def can_merge(self, program: Program) -> bool:
        return 8 * len(word_format(program)) * emitter.MOST_MERGED <= _MOST_PARAMETER_BYTES

    def cooperative(self, name: str, dtypes: tuple[DType, ...], length: int) -> Code:
        return tensors.generate(name, dtypes, length)

    def has_natively(self, value: Value) -> bool:
        if value.op.startswith("approximate_"):
            name = value.op.removeprefix("approximate_")
            return name in _INSTRUCTIONS and value.attr != AS_POLYNOMIAL
        return value.op not in _FROM_MATH_LIBRARY.get(value.type, ())

    def generate(self, program: Program | Fold) -> Code:
        return folds.generate(program) if isinstance(program, Fold) else emitter.generate(program)

    def tiling(self, kind: FoldKind, types: Sequence[Type], rows: int, length: int) -> Tiling:
        return folds.tiling(kind, types, rows, length)

    def prefers_rows(self, rows: int, length: int, are_adjacent: bool) -> bool:
        return (length <= 64 and rows >= 8 * length) or (are_adjacent and rows >= 16_384)

    def compile(self, source: str) -> bytes:
        with self._compiled(source) as (nvrtc, program):
            return _read(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)

    @contextlib.contextmanager
    def _compiled(self, source: str, names: Sequence[str] = ()) -> Iterator[tuple[Any, Any]]:
        nvrtc, options = _nvrtc(), [option.encode() for option in self._options]
        self._check_support()
        headers = [emitter.header(_HEADER).encode()], [_HEADER.encode()]
        program = checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 1, *headers))
        try:
            for name in names:
                checked(nvrtc.nvrtcAddNameExpression(program, name.encode()))
            if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
                log = _read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
                text = log.rstrip(b"\0").decode(errors="replace")
                raise CompileError(f"NVRTC could not compile the CUDA source:\n{text}")
            yield nvrtc, program
        finally:
            nvrtc.nvrtcDestroyProgram(program)

    def _check_support(self) -> None:
        (major, minor), known = self._capability, checked(_nvrtc().nvrtcGetSupportedArchs())
        if 10 * major + minor not in known:
            extra = "cuda12" if 10 * major + minor < min(known) else "cuda13"
            raise DeviceError(
                f"NVRTC {nvrtc_version()} cannot compile for this GPU, of compute capability "
                f'{major}.{minor}. Install the newest "shoal[{extra}]".'
            )


def nvrtc_version() -> str:
    _, major, minor = _nvrtc().nvrtcVersion()
    return f"{major}.{minor}"


@functools.cache
def _library() -> Path:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        library = Path(load_nvidia_dynamic_lib("nvrtc").abs_path)
    except (ImportError, RuntimeError) as error:
        raise DeviceError(f"NVRTC, the CUDA compiler, is missing. {INSTALL_ADVICE}") from error
    # NVRTC looks for its built-ins by name, which fails once JAX has started its CUDA plugin.
    for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(builtins))
    return library


@functools.cache
def _nvrtc() -> Any:
    _library()
    try:
        from cuda.bindings import nvrtc
    except ImportError as error:
        raise DeviceError(f"The package cuda-bindings is missing. {INSTALL_ADVICE}") from error
    return nvrtc


def checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise DeviceError(f"NVRTC reported {result[0].name}.")
    return result[-1]


def _read(program: Any, get_size: Any, get_bytes: Any) -> bytes:
    data = bytearray(checked(get_size(program)))
    checked(get_bytes(program, data))
    return bytes(data)
