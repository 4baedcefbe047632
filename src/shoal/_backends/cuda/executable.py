"""Loaded functions: how many threads they get, and the arguments of their launches."""

import ctypes
import functools
import itertools
import struct
from abc import abstractmethod
from typing import Any, NamedTuple

from shoal._backends import interface
from shoal._backends.cuda.driver import Context
from shoal._backends.cuda.emitter import ENTRY, MERGED_TILE, MOST_MERGED
from shoal._backends.cuda.writer import WARP
from shoal._backends.interface import CHUNK_WORD, CONTROL_WORD, COUNT_WORD, Code
from shoal._errors import ArgumentValueError
from shoal._ir.program import HEADER
from shoal._process.lifetimes import Finalizer

_MAX_BLOCKS = 2**31 - 1
_MAX_CHUNK = 1024
_CHUNKS_PER_WARP = 16
# Blocks on a multiprocessor, for a kernel that refills. More blocks hide more latency, but slow the
# last few long samples, which share the multiprocessor. So it gets more than the fewest only while
# each thread still has `_SAMPLES_PER_THREAD`.
_FEWEST_BLOCKS, _USUAL_BLOCKS, _SAMPLES_PER_THREAD = 4, 6, 11
# It gets more than the usual while each thread has this many, to hide short samples' loads.
_SAMPLES_FOR_MORE = 60
# One block fewer is used if that cuts the busiest multiprocessor's work to this share or less.
_WORTH_A_BLOCK = 0.92
# A multiprocessor's own cache. Beyond so many bytes of spills, a block misses more than it hides.
_MOST_SPILLED = 2**18
# In a grid that strides, short blocks balance better, but each takes time to start.
_FEWEST_STRIDING, _MOST_STRIDING, _SAMPLES_PER_STRIDER = 64, 256, 32


class Module(NamedTuple):
    """Loaded code, which is unloaded some time after this is dropped."""

    handle: Any
    finalizer: Finalizer


class Launchable(interface.Executable):
    """A CUDA function. Its layout is seven numbers: the grid, the block and the shared memory."""

    function: Any

    @abstractmethod
    def arguments(self, words: list[Any], control: int) -> Any:
        """A ctypes object that holds the arguments' addresses, and keeps those alive."""


class Executable(Launchable):
    """A generated kernel."""

    def __init__(self, context: Context, module: Module, code: Code) -> None:
        self._module, self._code, api = module, code._replace(source=""), context.api
        with context.beside_capture():
            self.function = context.call(api.cuModuleGetFunction, module.handle, ENTRY.encode())
            occupancy = api.cuOccupancyMaxActiveBlocksPerMultiprocessor
            fitting = context.call(occupancy, self.function, code.threads, 0)
            frame = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES
            spilled = context.call(api.cuFuncGetAttribute, frame, self.function) * code.threads
        if code.refills and spilled and not code.scratch:
            fitting = min(fitting, max(1, _MOST_SPILLED // spilled))
        processors = context.attribute("MULTIPROCESSOR_COUNT")
        layout = functools.partial(_layout, self._code, processors, fitting)
        self._layout = functools.lru_cache(maxsize=64)(layout)
        self.needs_own_control, self.scratch = code.refills, code.scratch
        self._resident = min(fitting, code.resident or fitting) * processors
        self._pack = struct.Struct(code.word_format).pack

    def layout(self, words: list[Any]) -> tuple[int, ...]:
        sizes, words[CHUNK_WORD] = self._layout(words[COUNT_WORD])
        if self.scratch:
            sizes = (min(sizes[0], words[-1] // self.scratch), *sizes[1:])
        return sizes

    def arguments(self, words: list[Any], control: int) -> Any:
        words[CONTROL_WORD] = control
        return ctypes.c_char_p(self._pack(*words))

    def most_workers(self, count: int) -> int:
        """Blocks that take equal shares of the samples, all at the same time."""
        wanted = self._layout(count)[0][0]
        rounds = -(-wanted // self._resident)
        return -(-wanted // rounds)


def _layout(code: Code, processors: int, fitting: int, count: int) -> tuple[tuple[int, ...], int]:
    """The sizes of a launch, and how many samples a warp takes at a time if it refills."""
    blocks, chunk = -(-count // code.lanes), 0
    if code.refills and count:
        each = blocks // processors
        usual = min(_USUAL_BLOCKS, each // _SAMPLES_PER_THREAD)
        resident = min(fitting, max(_FEWEST_BLOCKS, usual, each // _SAMPLES_FOR_MORE))
        is_few = code.sorts and resident <= _FEWEST_BLOCKS
        blocks = (
            _evenly(blocks, processors, resident) if is_few else min(blocks, resident * processors)
        )
        share = count // (blocks * code.lanes * _CHUNKS_PER_WARP)
        chunk = min(_MAX_CHUNK, WARP * (share or 1))
    elif code.waves:
        blocks = min(blocks, code.waves * fitting * processors)
    elif code.strides:
        wanted = max(_FEWEST_STRIDING, blocks // (processors * _SAMPLES_PER_STRIDER))
        blocks = min(blocks, min(wanted, _MOST_STRIDING) * processors)
    elif blocks > _MAX_BLOCKS:
        raise ArgumentValueError(
            f"A GPU launch holds at most {_MAX_BLOCKS * code.lanes:,} samples of this kernel. "
            "Split the batch."
        )
    return (blocks, 1, 1, code.threads, 1, 1, 0), chunk


def _evenly(work: int, processors: int, resident: int) -> int:
    """How many blocks should share `work` blocks' worth of samples, to load multiprocessors evenly.

    No block is left idle, since the idle ones could all land on the same few multiprocessors.
    """
    each = -(-work // processors)
    rounds = -(-each // resident)
    if rounds > 1 and resident == _FEWEST_BLOCKS:
        longer = -(-each // (resident - 1))
        if longer * (resident - 1) < _WORTH_A_BLOCK * rounds * resident:
            rounds = longer
    return -(-work // rounds)


class Merged(Executable):
    """A generated kernel whose launch holds the words of many, after an empty header."""

    most_merged = MOST_MERGED

    def layout(self, words: list[Any]) -> tuple[int, ...]:
        return self._first_blocks(words)[-1], 1, 1, self._code.threads, 1, 1, 0

    def arguments(self, words: list[Any], control: int) -> Any:
        *firsts, blocks = self._first_blocks(words)
        letters, spare = self._code.word_format[1:], MOST_MERGED - len(firsts)
        words[len(HEADER) + CONTROL_WORD :: len(letters)] = [control] * len(firsts)
        form = f"={MOST_MERGED}q{letters * len(firsts)}{8 * len(letters) * spare}x"
        return ctypes.c_char_p(struct.pack(form, *firsts, *[blocks] * spare, *words[len(HEADER) :]))

    def _first_blocks(self, words: list[Any]) -> list[int]:
        """The block at which each launch starts, and then the number of all blocks."""
        counts = words[len(HEADER) + COUNT_WORD :: len(self._code.word_format) - 1]
        return [0, *itertools.accumulate([-(-count // MERGED_TILE) for count in counts])]


class Shape(NamedTuple):
    """The size of a launch along one axis: how many blocks, and how many threads in each."""

    grid: int
    block: int


def shape_for(n: int, max_block: int, blocks_wanted: int) -> Shape:
    block = WARP * max(1, min(n // blocks_wanted, max_block) // WARP)
    return Shape(-(-n // block), block)
