"""Control blocks on the device, each with a mirror in pinned host memory."""

import ctypes
from collections.abc import Sequence
from typing import Any

from shoal._backends import interface
from shoal._backends.cuda.driver import Context
from shoal._ir.program import CONTROL_BYTES, NOTE_BYTES, Control
from shoal._process.forks import new_lock

_WORDS = CONTROL_BYTES // 8
_BLOCK_BYTES = CONTROL_BYTES + NOTE_BYTES
_BLOCKS_PER_SLAB = 128
_FAILURE_BYTES, _REPORTED_BYTES = 16, 8 * (Control.NOTED + 1)
_NOT_YET = -1


class ControlBlock(interface.ControlBlock):
    """A control block in GPU memory, which the host reads through a pinned mirror."""

    def __init__(self, pool: "ControlPool", address: int, mirror: int) -> None:
        self.address = address
        self._pool, self._mirror_address = pool, mirror
        self._mirror = (ctypes.c_int64 * _WORDS).from_address(mirror)

    def report_after(self, stream: Any) -> None:
        """Have the failure words copied to the host when the stream gets here."""
        context = self._pool.context
        copy = context.api.cuMemcpyDtoHAsync
        context.call(copy, self._mirror_address, self.address, _REPORTED_BYTES, stream)

    def expect_report(self) -> None:
        words = self._mirror
        words[Control.FAILURES] = words[Control.FIRST_FAILURE] = words[Control.NOTED] = _NOT_YET

    def failures(self) -> tuple[int, int, int] | None:
        count, first, _, noted = self._mirror[: Control.NOTED + 1]
        return None if _NOT_YET in (count, first, noted) else (count, first, noted)

    def take_notes(self) -> bytes:
        pool, there, here = (
            self._pool,
            self.address + CONTROL_BYTES,
            self._mirror_address + CONTROL_BYTES,
        )
        pool.copy_now(pool.context.api.cuMemcpyDtoHAsync, here, there, NOTE_BYTES)
        pool.fill(there, NOTE_BYTES)
        pool.fill(self.address + 8 * Control.NOTED, 8)
        self._mirror[Control.NOTED] = 0
        return ctypes.string_at(here, NOTE_BYTES)

    def finished(self) -> int:
        at, pool = 8 * Control.FINISHED, self._pool
        pool.copy_now(
            pool.context.api.cuMemcpyDtoHAsync, self._mirror_address + at, self.address + at, 8
        )
        return int(self._mirror[Control.FINISHED])

    def cancel(self) -> None:
        self._pool.fill(self.address + 8 * Control.CANCEL, 8, is_one=True)

    def forget_failures(self) -> None:
        # The mirror is cleared last, so that after an interrupt the failure is still seen.
        self._pool.fill(self.address, _FAILURE_BYTES)
        self._mirror[Control.FAILURES] = self._mirror[Control.FIRST_FAILURE] = 0

    def reset(self) -> None:
        self._pool.fill(self.address, _BLOCK_BYTES)
        ctypes.memset(self._mirror, 0, CONTROL_BYTES)


class ControlPool:
    """One GPU's supply of control blocks, with a stream of its own to read and write them."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.idle: list[ControlBlock] = []
        self._lock = new_lock()
        with context.beside_capture():
            flags = context.api.CUstream_flags.CU_STREAM_NON_BLOCKING
            self._stream = context.call(context.api.cuStreamCreate, flags)
            self._constants = int(context.call(context.api.cuMemHostAlloc, 8 + _BLOCK_BYTES, 0))
        ctypes.memset(self._constants, 0, 8 + _BLOCK_BYTES)
        ctypes.c_int64.from_address(self._constants).value = 1

    def take(self) -> ControlBlock:
        with self._lock:
            if not self.idle:
                self._grow()
            block = self.idle.pop()
        block.expect_report()
        return block

    def collect(self, blocks: Sequence[ControlBlock]) -> None:
        with self.context.beside_capture():
            for block in blocks:
                block.report_after(self._stream)
            self.context.call(self.context.api.cuStreamSynchronize, self._stream)

    def fill(self, address: int, size: int, is_one: bool = False) -> None:
        """Fill device memory with zeros, or if `is_one`, set one word to 1."""
        # A copy needs no multiprocessor, so it gets past a kernel that fills them all.
        source = self._constants + (0 if is_one else 8)
        self.copy_now(self.context.api.cuMemcpyHtoDAsync, address, source, size)

    def copy_now(self, copy: Any, *args: int) -> None:
        """Make a copy at once, whatever the other streams are doing."""
        context = self.context
        with context.beside_capture():
            context.call(copy, *args, self._stream)
            context.call(context.api.cuStreamSynchronize, self._stream)

    def _grow(self) -> None:
        context, size = self.context, _BLOCKS_PER_SLAB * _BLOCK_BYTES
        with context.beside_capture():
            slab = int(context.call(context.api.cuMemAlloc, size))
            mirror = int(context.call(context.api.cuMemHostAlloc, size, 0))
        ctypes.memset(mirror, 0, size)
        self.copy_now(context.api.cuMemcpyHtoDAsync, slab, mirror, size)
        offsets = range(0, size, _BLOCK_BYTES)
        self.idle += [ControlBlock(self, slab + at, mirror + at) for at in offsets]
