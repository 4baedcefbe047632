"""Hand-written CUDA C++, launched by the same path as every other operation."""

import functools
import math
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from shoal._backends.cuda import handwritten
from shoal._backends.cuda.compiler import CudaCompiler
from shoal._backends.cuda.handwritten import Description, Geometry
from shoal._backends.interface import COUNT_WORD
from shoal._checks import whole_number
from shoal._errors import (
    ArgumentTypeError,
    ArgumentValueError,
    CompileError,
    GraphError,
    MissingNameError,
    SampleError,
    failure_heading,
    suggestion,
)
from shoal._kernel.dispatch import Dispatcher
from shoal._kernel.submission import submission_for
from shoal._passes.failures import index_and_code
from shoal._runtime import compiled
from shoal._runtime.bridges import Given
from shoal._runtime.devices import Device, usual_capability
from shoal._runtime.launch import LaunchTemplate, Resizing
from shoal._runtime.streams import Stream, channel_of
from shoal._runtime.threading_state import this_thread
from shoal._runtime.transcript import Origin
from shoal._runtime.views import Shape, View
from shoal.cuda._arguments import Bound
from shoal.cuda._devices import MAX_BLOCK, cuda_backend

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
        if not isinstance(options, list | tuple) or not all(
            isinstance(each, str) for each in options
        ):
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
            backend = cuda_backend(device)
            binary = self._binary(backend.capability)
            compiled.prepare_to_load(device)
            self._loaded.setdefault(device, backend.handles.load_module(binary))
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
        self._dispatcher = Dispatcher()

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
        sizes, planned = (
            (n, max_block, grid, block, shared),
            functools.partial(self._launch, stream),
        )
        self._dispatcher(planned, stream, args, sizes, reads, writes)

    def _launch(
        self,
        stream: Any,
        args: Any,
        sizes: tuple[Any, ...],
        reads: Any,
        writes: Any,
        is_noted: bool,
    ) -> None:
        bound = Bound(self._name, self._description.parameters, args, reads, writes)
        chosen = None if stream is None else channel_of(stream)
        device = bound.device(chosen.device if chosen else None)
        executable, takes_count = self._executable(device), self._description.takes_count
        geometry, count = _geometry(executable, *sizes)
        if takes_count and sizes[0] is None:
            raise ArgumentTypeError(f"{self._name} has a shoal::Count, so launch it with n=.")
        if not count:
            return
        call = submission_for(
            [], [Given(use.array, use.view, use.library) for use in bound.uses], device, chosen
        )
        copies: dict[tuple[int, int], View] = {}
        for use in sorted(bound.uses, key=lambda use: not use.is_written):
            if use.view.device is device or use.view.span() not in copies:
                here = call.changed(use.view) if use.is_written else call.input(use.view)
                copies[use.view.span()] = here
            use.view = here if use.view.device is device else copies[use.view.span()]
        pointers = [(2 + at, operand) for at, operand in bound.pointers()]
        alignment = max((p.alignment for p in self._description.parameters), default=1)
        written = {at: use.view.shape for at, use in enumerate(bound.uses) if use.is_written}
        template = LaunchTemplate(
            self._name,
            executable,
            [geometry, count, *bound.words()],
            pointers,
            range(len(bound.uses)),  # all count as read, since a write may be partial
            list(written),
            functools.partial(_resizing, written, takes_count and count),
            [(2 + at, len(bound.uses) + n, 0) for n, (at, _, _) in enumerate(bound.numbers)],
            explain=functools.partial(_explain, self._name, self._module._source)
            if self._description.can_fail
            else None,
            alignment=alignment,
        )
        launch = template.fill(
            [*(use.view for use in bound.uses), *(x for _, _, x in bound.numbers)]
        )
        if is_noted and (transcript := this_thread.transcript) is not None:
            for operand, (at, dtype, _) in enumerate(bound.numbers, len(bound.uses)):
                transcript.origins[launch, operand] = Origin((0, at)).as_type(dtype)
        call.run([launch])

    def __repr__(self) -> str:
        return f"<shoal.cuda.Function {self._name}>"

    def _executable(self, device: Device) -> handwritten.Executable:
        if device not in self._executables:
            context, module = cuda_backend(device).context, self._module._on(device)
            self._executables[device] = handwritten.Executable(context, module, self._description)
        return self._executables[device]


def _explain(name: str, source: str, count: int, first: int) -> SampleError:
    index, line = index_and_code(first)
    text = "".join(source.split("\n")[line - 1 : line]).strip()
    return SampleError(
        f"{failure_heading(index, name, count)}, at line {line}:\n    {text}", index, count
    )


def _resizing(
    written: dict[int, Shape], bound: int, batched: Collection[int], length: int
) -> Resizing:
    """How a graph resizes a launch.

    `written` has the shape of each written operand. `bound` is the value of the function's
    `shoal::Count`, or 0 if it has none.
    """
    if not bound or bound % length:
        raise GraphError(
            "its bound cannot change. Give it a parameter of type shoal::Count, and launch it "
            f"with an n= that is a multiple of {length:,}"
        )
    derived = [at for at, shape in written.items() if shape[:1] == (length,)]
    return Resizing([(COUNT_WORD, bound // length)], derived)


def _geometry(
    executable: handwritten.Executable, n: Any, max_block: Any, grid: Any, block: Any, shared: Any
) -> tuple[Geometry, int]:
    """A launch's geometry and its count, which is 0 if there is nothing to launch."""
    shared = whole_number(shared, "shared", 0, executable.max_shared)
    if n is not None and grid is None and block is None:
        most = whole_number(256 if max_block is None else max_block, "max_block", 32, MAX_BLOCK)
        most = min(most, executable.max_block)
        return Geometry((), (most,), shared), whole_number(n, "n", 0, _MAX_GRID[0] * 32)
    if n is not None or max_block is not None or grid is None or block is None:
        raise ArgumentTypeError("Give either n= (and max_block= if you wish), or grid= and block=.")
    grid, block = _three(grid, "grid", 0, _MAX_GRID), _three(block, "block", 1, _MAX_BLOCK)
    if math.prod(block) > executable.max_block:
        raise ArgumentValueError(
            f"A block of this function holds at most {executable.max_block} threads, not "
            f"{math.prod(block)}. Use smaller blocks."
        )
    return Geometry(grid, block, shared), math.prod(grid)


def _three(sizes: Any, name: str, least: int, limits: tuple[int, ...]) -> tuple[int, ...]:
    given = list(sizes) if isinstance(sizes, Sequence) else [sizes]
    if not 1 <= len(given) <= 3:
        raise ArgumentValueError(f"{name} takes one, two or three sizes, not {sizes!r}.")
    rows = zip([*given, 1, 1], "xyz", limits, strict=False)
    return tuple(whole_number(size, f"{name}.{axis}", least, most) for size, axis, most in rows)
