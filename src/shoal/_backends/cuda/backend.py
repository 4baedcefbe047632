"""An NVIDIA GPU as a device."""

from collections.abc import Callable, Sequence

from shoal._backends import interface
from shoal._backends.cuda import driver
from shoal._backends.cuda.blas import Blas
from shoal._backends.cuda.compiler import CudaCompiler
from shoal._backends.cuda.control import ControlBlock, ControlPool
from shoal._backends.cuda.executable import Executable, Merged
from shoal._backends.cuda.graphs import Graphs, Replay
from shoal._backends.cuda.handles import Handles
from shoal._backends.cuda.queue import PerThreadQueue, Queue
from shoal._backends.cuda.transfers import Transfers
from shoal._backends.interface import PER_THREAD_DEFAULT, Code, Properties
from shoal._backends.schedule import Item
from shoal._errors import DeviceError, OutOfMemoryError
from shoal._process.forks import cached_property, new_lock
from shoal._process.threads import aside

# Float32 units in a multiprocessor, where it is not 128.
_FP32_UNITS = {(6, 0): 64, (7, 0): 64, (7, 2): 64, (7, 5): 64, (8, 0): 64}
_PORTABLE = 1


class CudaBackend(interface.Accelerator):
    """One GPU, and the parts that work on its context."""

    def __init__(self, ordinal: int) -> None:
        self.context = context = driver.Context(ordinal)
        major, minor = (context.attribute(f"COMPUTE_CAPABILITY_{n}") for n in ("MAJOR", "MINOR"))
        self.capability = major, minor
        self.compiler = CudaCompiler(self.capability)
        self.handles = handles = Handles(context)
        self._unloading = new_lock()
        self._transfers = Transfers(handles)
        self._blas = Blas(context)
        self.graphs = Graphs(handles, self.compiler, self._transfers)
        self._controls = ControlPool(context)

    @cached_property
    def properties(self) -> Properties:
        context, attribute = self.context, self.context.attribute
        name = driver.call(context.api.cuDeviceGetName, 256, context.device)
        processors = attribute("MULTIPROCESSOR_COUNT")
        ratio = attribute("SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO")
        peak = 2e3 * attribute("CLOCK_RATE") * processors * _FP32_UNITS.get(self.capability, 128)
        return Properties(
            name=name.partition(b"\0")[0].decode(),
            compute_capability=self.capability,
            processors=processors,
            memory=int(driver.call(context.api.cuDeviceTotalMem, context.device)),
            fp32_to_fp64=ratio,
            peak_fp32=peak,
            peak_fp64=peak / ratio,
            bandwidth=2e3
            * attribute("MEMORY_CLOCK_RATE")
            * attribute("GLOBAL_MEMORY_BUS_WIDTH")
            / 8,
        )

    def load(self, binary: bytes, code: Code) -> Executable:
        kind = Merged if code.merges else Executable
        return aside(lambda: kind(self.context, self.handles.load_module(binary), code))

    def unload_dropped(self, is_idle: Callable[[], bool]) -> None:
        def unload() -> None:
            # They are counted first: one that is dropped later may have been launched since.
            with self._unloading, self.context.beside_capture():
                if (count := len(self.handles.dropped_modules)) and is_idle():
                    self.graphs.trim()
                    for _ in range(count):
                        handle = self.handles.dropped_modules.pop(0)
                        self.context.call(self.context.api.cuModuleUnload, handle)

        if self.handles.dropped_modules:
            aside(unload)

    def new_queue(self, handle: int | None = None) -> Queue:
        if handle == PER_THREAD_DEFAULT:
            return PerThreadQueue(self.handles, self._transfers)
        return Queue(self.handles, self._transfers, handle)

    def multiplier(self, product: interface.Product) -> interface.LibraryCall | None:
        return self._blas.multiplier(product)

    def lower(self, schedule: list[Item], control: ControlBlock) -> Replay:
        return Replay(self.graphs, schedule, control.address)

    def collect(self, controls: Sequence[ControlBlock]) -> None:
        self._controls.collect(controls)

    def new_control(self) -> ControlBlock:
        return self._controls.take()

    def recycle_control(self, control: ControlBlock) -> None:
        self._controls.idle.append(control)

    def allocate(self, size: int, pinned: bool) -> int | None:
        context, api = self.context, self.context.api
        try:
            with context.beside_capture():
                if pinned:
                    return int(context.call(api.cuMemHostAlloc, size, _PORTABLE))
                return int(context.call(api.cuMemAlloc, size))
        except OutOfMemoryError:
            return None

    def free(self, address: int, pinned: bool) -> None:
        context, api = self.context, self.context.api
        with context.beside_capture():
            context.call(api.cuMemFreeHost if pinned else api.cuMemFree, address)

    def lock_pages(self, address: int, size: int) -> bool:
        try:
            with self.context.beside_capture():
                self.context.call(self.context.api.cuMemHostRegister, address, size, _PORTABLE)
        except DeviceError:  # the copies that follow will tell if the device has failed
            return False
        return True

    def unlock_pages(self, address: int) -> None:
        with self.context.beside_capture():
            self.context.call(self.context.api.cuMemHostUnregister, address)

    def synchronize(self) -> None:
        self.context.call(self.context.api.cuCtxSynchronize)

    def free_memory(self) -> int:
        return int(self.context.call(lambda: self.context.api.cuMemGetInfo()[:2]))
