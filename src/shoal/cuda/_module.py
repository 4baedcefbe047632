"""Hand-written CUDA C++, launched by the same path as every other operation."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from shoal._backends.cuda import handwritten
from shoal._backends.cuda.compiler import CudaCompiler
from shoal._backends.cuda.handwritten import Description, Geometry
from shoal._checks import whole_number
from shoal._errors import (
    ArgumentTypeError,
    ArgumentValueError,
    CompileError,
    MissingNameError,
    SampleError,
    suggestion,
)
from shoal._kernel.transfer import copying
from shoal._passes.failures import index_and_code
from shoal._runtime import compiled
from shoal._runtime.allocation import allocate
from shoal._runtime.devices import CPU, Device, usual_capability
from shoal._runtime.operations import Launch, Operation
from shoal._runtime.streams import Stream, named_stream, stream_of
from shoal._runtime.views import View
from shoal.cuda._arguments import Bound
from shoal.cuda._devices import MAX_BLOCK, backend_of, launch_shape

_NAME = re.compile(r"[A-Za-z_][\w:]*(<[\w:<>,*\- ]*>)?", re.ASCII)
_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (MAX_BLOCK, MAX_BLOCK, 64)


class Module:
    """Compiled CUDA C++. `module.name` or `module["name"]` is one of its `__global__` functions.

    `options` go to NVRTC. The source may `#include <shoal.cuh>`.
    """

    def __init__(self, source: str, *, options: Sequence[str] = ()) -> None:
        if not isinstance(source, str) or "\0" in source:
            raise ArgumentTypeError(
                "A Module takes CUDA C++ as text. Read a file with read_text()."
            )
        if isinstance(options, str) or not all(isinstance(each, str) for each in options):
            raise ArgumentTypeError('options must be a list of strings, such as ["-DSIZE=8"].')
        self._source, self._options = source, tuple(options)
        self._functions: dict[str, Function] = {}
        self._loaded: dict[Device, Any] = {}
        self._binary(usual_capability())

    def __getitem__(self, name: str) -> "Function":
        if name not in self._functions:
            self._functions[name] = Function(self, name, self._described(name))
        return self._functions[name]

    def __getattr__(self, name: str) -> "Function":
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Module, options=self._options), (self._source,)

    def _binary(self, capability: tuple[int, int]) -> bytes:
        compiler = CudaCompiler(capability, self._options)
        return compiled.binary(self._source, compiler, "a cuda.Module")

    def _on(self, device: Device) -> Any:
        if device not in self._loaded:
            backend = backend_of(device)
            self._loaded.setdefault(device, backend.load_module(self._binary(backend.capability)))
        return self._loaded[device]

    def _described(self, name: str) -> Description:
        reason = "it is not a C++ name"
        if isinstance(name, str) and _NAME.fullmatch(name):
            describer = handwritten.Describer(usual_capability(), self._options, name)
            try:
                found = handwritten.description(compiled.binary(self._source, describer, name))
            except CompileError as error:
                reason = str(error)
            else:
                if found.symbol.encode() + b"\0" in self._binary(usual_capability()):
                    return found
                reason = f"it is never instantiated. Add `template __global__ void {name}(...);`"
        known = re.findall(
            r"__global__[^;{]*?(\w+)\s*\((?:[^()]|\([^()]*\))*\)\s*[;{]", self._source
        )
        if str(name).partition("<")[0].rpartition(":")[2] in known:
            raise MissingNameError(f"The module's function {name!r} cannot be used: {reason}")
        raise MissingNameError(
            f"The module has no __global__ function {name!r}.{suggestion(str(name), known)}"
        )


class Function:
    """A `__global__` function of a `Module`. Calling it launches it."""

    def __init__(self, module: Module, name: str, description: Description) -> None:
        self._module, self._name, self._description = module, name, description
        self._executables: dict[Device, handwritten.Executable] = {}

    def __call__(
        self,
        *args: Any,
        n: int | None = None,
        max_block: int | None = None,
        grid: int | Sequence[int] | None = None,
        block: int | Sequence[int] | None = None,
        shared: int = 0,
        reads: Iterable[Any] = (),
        writes: Iterable[Any] = (),
        stream: Stream | None = None,
    ) -> None:
        """Launch on at least `n` threads, or on a `grid` of blocks of shape `block`.

        An array passed as `const T*` counts as read, and as `T*` as written, unless `reads` or
        `writes` lists it. They may also list arrays that the code reaches in other ways. `shared`
        is the dynamic shared memory of a block, in bytes.
        """
        bound = Bound(self._name, self._description.parameters, args, reads, writes)
        device = bound.device(None if stream is None else Stream.adopt(stream).device)
        executable = self._executable(device)
        geometry = _geometry(executable, device, n, max_block, grid, block, shared)
        if 0 in geometry.grid:
            return
        chosen = named_stream(stream, device)
        carrier = chosen or stream_of(device, [use.view for use in bound.uses])
        before: list[Operation] = []
        after: list[Operation] = []
        here: dict[tuple[int, int], View] = {}
        for use in bound.uses:
            if use.is_written:
                use.library.note_write(use.array)
            if (view := use.view).device is CPU:
                if (place := (view.pointer, view.nbytes)) not in here:
                    here[place] = allocate(view.shape, view.dtype, carrier)
                    before += copying(here[place], view, carrier)
                use.view = here[place]
                after += copying(view, use.view, carrier) if use.is_written else []
        launch = Launch(
            executable,
            [geometry, *bound.values()],
            [use.view for use in bound.uses if not use.is_written],
            [use.view for use in bound.uses if use.is_written],
            self._explain if self._description.can_fail else None,
        )
        is_unwatched = self._description.can_fail and not chosen and carrier._is_foreign
        carrier._run([*before, launch, *after], wait=bool(after) or is_unwatched)

    def __repr__(self) -> str:
        return f"<shoal.cuda.Function {self._name}>"

    def _executable(self, device: Device) -> handwritten.Executable:
        if device not in self._executables:
            context, module = backend_of(device).context, self._module._on(device)
            self._executables[device] = handwritten.Executable(context, module, self._description)
        return self._executables[device]

    def _explain(self, count: int, first: int) -> SampleError:
        index, line = index_and_code(first)
        text = "".join(self._module._source.split("\n")[line - 1 : line]).strip()
        others = f", as did {count - 1:,} more" if count > 1 else ""
        message = f"Sample {index} of {self._name} failed{others}, at line {line}:\n    {text}"
        return SampleError(message, index, count)


def _geometry(
    executable: handwritten.Executable,
    device: Device,
    n: int | None,
    max_block: int | None,
    grid: Any,
    block: Any,
    shared: int,
) -> Geometry:
    shared = whole_number(shared, "shared", 0, executable.max_shared)
    if n is not None and grid is None and block is None:
        most = whole_number(256 if max_block is None else max_block, "max_block", 32, MAX_BLOCK)
        grid, block = launch_shape(n, min(most, executable.max_block), device=device)
    elif n is not None or max_block is not None or grid is None or block is None:
        raise ArgumentTypeError("Give either n= (and max_block= if you wish), or grid= and block=.")
    x, y, z = block = _three(block, "block", 1, _MAX_BLOCK)
    if x * y * z > executable.max_block:
        raise ArgumentValueError(
            f"A block of this function holds at most {executable.max_block} threads, not "
            f"{x * y * z}. Use smaller blocks."
        )
    return Geometry(_three(grid, "grid", 0, _MAX_GRID), block, shared)


def _three(sizes: Any, name: str, least: int, limits: tuple[int, ...]) -> tuple[int, ...]:
    given = list(sizes) if isinstance(sizes, Sequence) else [sizes]
    if not 1 <= len(given) <= 3:
        raise ArgumentValueError(f"{name} takes one, two or three sizes, not {sizes!r}.")
    rows = zip([*given, 1, 1], "xyz", limits, strict=False)
    return tuple(whole_number(size, f"{name}.{axis}", least, most) for size, axis, most in rows)
