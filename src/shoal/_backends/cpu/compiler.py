"""LLVM text to an object file, and an object file to a function."""

import contextlib
import ctypes
import functools
import gc
import itertools
import mmap
import os
import re
import struct
from collections.abc import Sequence
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from shoal._backends import interface
from shoal._backends.cpu import emitter, folds
from shoal._backends.cpu.frame import ENTRY
from shoal._backends.cpu.target import Target
from shoal._backends.cpu.threads import thread_count
from shoal._backends.interface import CHUNK_WORD, COUNT_WORD, Code, Compiler
from shoal._errors import OutOfMemoryError
from shoal._ir.fold import Fold, FoldKind, Tiling
from shoal._ir.nodes import Value
from shoal._ir.program import Program
from shoal._ir.types import Type
from shoal._process.forks import as_barrier
from shoal._process.lifetimes import Finalizer
from shoal._process.threads import aside

# A kernel's entry point takes the words as bytes, a poll or None, and a c_int64 of fuel. The
# argument types are left out, since declaring them makes a call slower.
_RUN = ctypes.CFUNCTYPE(None)
# Chunks in a launch: enough for threads to end together, but so few that they seldom contend.
_CHUNKS = 2048
# Samples of equal cost need fewer chunks, so that a thread prefetches less of another's data.
_EVEN_CHUNKS = min(_CHUNKS, 32 * max(8, os.cpu_count() or 1))
# Stack for Python's frames below a launch and in its polls, and for the arrays of a plugin's code,
# whose size is not known.
_SPARE_STACK, _UNKNOWN_ARRAYS = 64 << 10, 256 << 10
# An instruction that spills a vector is at least an eighth as long as the vector.
_STACK_PER_CODE_BYTE = 8
_SPARE_MAPS = 64
# A linker keeps some kilobytes of each library until it is dropped, so it is replaced in time.
_LIBRARIES_PER_LINKER = 64
_library_numbers = itertools.count()
_libraries: dict[int, tuple[Any, Any]] = {}  # what owns the code, and its linker
_dropped: list[int] = []

# llvmlite takes this lock around each call, in Python, where an interrupt could leave it held. So
# llvmlite is called only through `aside`.
as_barrier(llvm.ffi.lib._lock._lock)


class CpuCompiler(Compiler):
    """A compiler for one kind of CPU, built on LLVM."""

    def __init__(self, target: Target) -> None:
        self.target = target

    @property
    def identity(self) -> str:
        return f"llvmlite {llvmlite.__version__} {llvm.llvm_version_info} {self.target}"

    def has_natively(self, value: Value) -> bool:
        return False  # the C library's functions would take one lane at a time

    def generate(self, program: Program | Fold) -> Code:
        if isinstance(program, Fold):
            code = folds.generate(program, self.target)
        else:
            code = emitter.generate(program, self.target)
        return code._replace(stack_arrays=_array_bytes(code.source))

    def tiling(self, kind: FoldKind, types: Sequence[Type], rows: int, length: int) -> Tiling:
        return folds.tiling(kind, types)

    def prefers_rows(self, rows: int, length: int, are_adjacent: bool) -> bool:
        return (length <= 32 and rows >= 8) or (are_adjacent and rows >= 16)

    def compile(self, source: str) -> bytes:
        return bytes(aside(lambda: self._emitted(source, "emit_object")))

    def assembly(self, source: str) -> str:
        return str(aside(lambda: self._emitted(source, "emit_assembly")))

    def _emitted(self, source: str, method: str) -> Any:
        machine = _new_machine(self.target)
        return getattr(machine, method)(_optimised(source, machine))


class Executable(interface.Executable):
    """Linked code. `stack` is the most that a thread needs to run it."""

    def __init__(self, binary: bytes, code: Code) -> None:
        _require_maps()
        builder = llvm.JITLibraryBuilder().add_object_img(binary).add_current_process()
        number = next(_library_numbers)
        linker = _linker(number // _LIBRARIES_PER_LINKER)
        library = builder.export_symbol(ENTRY).link(linker, f"kernel{number}")
        _libraries[number] = library, linker
        self._finalizer = Finalizer(_dropped.append, number)
        self.run = _RUN(library[ENTRY])
        self.run.argtypes = None  # type: ignore[assignment]
        arrays = _UNKNOWN_ARRAYS if code.stack_arrays is None else code.stack_arrays
        self.stack = _SPARE_STACK + _STACK_PER_CODE_BYTE * len(binary) + arrays
        self.pack = struct.Struct(code.word_format).pack
        self._lanes, self._takes_turns = code.lanes, code.takes_turns
        self.scratch = code.scratch
        self._chunks = _CHUNKS if code.refills or code.lanes == 1 else _EVEN_CHUNKS

    def layout(self, words: list[Any]) -> int:
        """The most threads that a launch can use."""
        groups = -(-words[COUNT_WORD] // self._lanes)
        words[CHUNK_WORD] = self._lanes * (1 if self._takes_turns else 1 + groups // self._chunks)
        return int(min(groups, words[-1] // self.scratch) if self.scratch else groups)

    def most_workers(self, count: int) -> int:
        """Scratch that no thread claims is never touched, so it costs nothing."""
        return min(-(-count // self._lanes), max(thread_count(), os.cpu_count() or 1))


def unload_dropped() -> None:
    if _dropped:
        aside(_unload)


def _unload() -> None:
    with contextlib.suppress(IndexError):
        while True:
            library, _ = _libraries.pop(_dropped.pop())
            library.close()


def _array_bytes(source: str) -> int:
    return sum(64 + 8 * int(length) for length in re.findall(r"alloca \[(\d+) x", source))


def _require_maps() -> None:
    """Raise if the process has no memory maps left for linked code, where LLVM would abort."""
    if not _has_maps():
        gc.collect()
        _unload()
        if not _has_maps():
            raise OutOfMemoryError(
                "The process has no memory maps left for compiled code. Drop some kernels, or "
                "raise the system's vm.max_map_count."
            )


def _has_maps() -> bool:
    try:
        return bool([mmap.mmap(-1, 1) for _ in range(_SPARE_MAPS)])
    except OSError:
        return False


@functools.cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


@functools.lru_cache(maxsize=1)
def _linker(turn: int) -> Any:
    # The older linker may put code and constants further apart than the code can reach, and aborts.
    _initialize()
    return llvm.create_lljit_compiler(use_jit_link=True)


def _new_machine(target: Target) -> Any:
    _initialize()
    # On recent Intel cores a 64-bit product waits for the register that it overwrites.
    remedy = ",+false-deps-mullq" * ("avx512dq" in target.enabled)
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features + remedy, opt=2, reloc="pic", codemodel="small", jit=True
    )


def _optimised(source: str, machine: Any) -> Any:
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The IR comes optimised and vectorised, so little is left to do.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1)))
    llvm.NewPassManager._dispose(passes)  # `close` would call an inherited one that does nothing
    passes.detach()
    return module
