"""A generated kernel, loaded: how many threads it gets, and its launch."""

import ctypes
import struct
import threading
from typing import Any

from shoal._backends.cuda.driver import Context
from shoal._backends.cuda.emitter import ENTRY
from shoal._backends.interface import CHUNK_WORD, CONTROL_WORD, COUNT_WORD, Code
from shoal._errors import ArgumentValueError

_WARP = 32
_MAX_BLOCKS = 2**31 - 1
_MAX_CHUNK = 256
_CHUNKS_PER_WARP = 16
# Blocks on a multiprocessor. More hide more latency, but lengthen the tail, in which a few long
# samples share it. So there are more only when each thread still gets this many samples.
_FEWEST_BLOCKS, _MOST_BLOCKS, _SAMPLES_PER_THREAD = 4, 8, 16


class Executable:
    def __init__(self, context: Context, module: Any, code: Code) -> None:
        self._context, self._block, self._refills = context, code.lanes, code.refills
        api = context.api
        with context.beside_capture():
            self._function = context.call(api.cuModuleGetFunction, module, ENTRY.encode())
            occupancy = api.cuOccupancyMaxActiveBlocksPerMultiprocessor
            fitting = context.call(occupancy, self._function, self._block, 0)
        self._processors = context.attribute("MULTIPROCESSOR_COUNT")
        self._most_blocks = min(_MOST_BLOCKS, fitting)
        self._format = struct.Struct(code.word_format)
        self._lock = threading.Lock()
        self._words = ctypes.create_string_buffer(self._format.size)
        self._arguments = (ctypes.c_void_p * 1)(ctypes.addressof(self._words))

    def launch(self, stream: Any, words: list[Any], control: int) -> None:
        count, block = words[COUNT_WORD], self._block
        blocks = -(-count // block)
        if self._refills:
            wanted = max(_FEWEST_BLOCKS, blocks // (self._processors * _SAMPLES_PER_THREAD))
            blocks = min(blocks, min(wanted, self._most_blocks) * self._processors)
            share = count // (blocks * block * _CHUNKS_PER_WARP)
            words[CHUNK_WORD] = min(_MAX_CHUNK, _WARP * (share or 1))
        elif blocks > _MAX_BLOCKS:
            raise ArgumentValueError(
                f"A GPU launch holds at most {_MAX_BLOCKS * block:,} samples of this kernel. Split "
                "the batch."
            )
        words[CONTROL_WORD] = control
        context, arguments = self._context, ctypes.addressof(self._arguments)
        with self._lock:
            self._format.pack_into(self._words, 0, *words)
            context.call(
                context.api.cuLaunchKernel,
                *(self._function, blocks, 1, 1, block, 1, 1, 0, stream, arguments, 0),
            )
