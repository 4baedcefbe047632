"""A primitive's launches, laid out for arrays of some shapes and strides."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from shoal._errors import sample_error
from shoal._ir.fold import CARRIES, Tiling
from shoal._ir.nodes import values
from shoal._ir.program import COUNT, HEADER, Param, Site, reports_failures
from shoal._ir.types import INT64
from shoal._kernel.recent import Recent
from shoal._kernel.submission import Submission
from shoal._passes.failures import decode_failure, warn_of_wrap
from shoal._primitives.addressing import SCRATCH, TARGET
from shoal._primitives.selecting import ClearScratch
from shoal._primitives.stages import SEGMENTS, SPAN, CooperativeCode, LaunchCode
from shoal._runtime import compiled
from shoal._runtime.allocation import allocate
from shoal._runtime.devices import Device, backend_of
from shoal._runtime.launch import LaunchTemplate, Resizing


class _Compiled(NamedTuple):
    """A launch's loaded code, and the operands that it reads and writes."""

    executable: Any
    params: tuple[Param, ...]
    reads: frozenset[int]
    writes: frozenset[int]
    can_fail: bool


_compiled: Recent[_Compiled] = Recent(1024)

# How a graph resizes a launch. Given the batched operands and the words, it returns each changing
# word's value for a batch of one, and the operands that become batched too.
Cut = Callable[[Collection[int], Mapping[Param, int]], tuple[dict[Param, int], list[int]]]


class LaunchSequence:
    """The launches of one primitive.

    Its operands are those that `addressing` numbers, then the work space, and last the numbers of a
    fold's initial state.
    """

    def __init__(self, name: str, device: Device, cut: Cut) -> None:
        self._name, self._device, self._cut = name, device, cut
        self._templates: list[LaunchTemplate] = []
        self._scratch: list[int] = []  # the sizes, in 8-byte words

    def run(self, call: Submission, operands: list[Any], start: Sequence[Any] = ()) -> Any:
        operands += [allocate((size,), INT64, call.channel) for size in self._scratch]
        operands += start
        return call.submit([template.fill(operands) for template in self._templates])

    def reserve(self, words: int) -> int:
        self._scratch.append(words)
        return SCRATCH + len(self._scratch) - 1

    def add(
        self, code: LaunchCode, count: int, words: Mapping[Param, int], carries: int | None = None
    ) -> None:
        """Append a launch. `carries` is the operand that serves as a scan's work space."""
        if not count:
            return
        given, found = {**words, COUNT: count}, _compile(code, self._device, self._name)
        params = (*HEADER, *found.params)
        pointers = [(at, p.operand) for at, p in enumerate(params) if p.role == "pointer"]
        reads, writes = [*found.reads, *[TARGET] * code.skips_some], [*found.writes]
        if carries is not None:
            pointers.append((params.index(CARRIES), carries))
            writes.append(carries)
        parts = len(code.types) if isinstance(code, CooperativeCode) else 0
        template = LaunchTemplate(
            self._name,
            found.executable,
            [given.get(param, 0) for param in params],
            pointers,
            reads,
            writes,
            functools.partial(_resizing, self._cut, params, given),
            [(at, p.axis - parts, 0) for at, p in enumerate(params) if p.role == "scalar"],
            functools.partial(_explain, self._name, code.sites) if found.can_fail else None,
        )
        self._templates.append(template)

    def tiling(self, code: CooperativeCode, rows: int, length: int) -> Tiling:
        return backend_of(self._device).compiler.tiling(code.kind, code.types, rows, length)

    def add_scan(
        self, code: CooperativeCode, rows: int, length: int, words: Mapping[Param, int]
    ) -> None:
        span, size, must_clear = self.tiling(code, rows, length)
        segments = -(-length // span)
        carries = self.reserve(size) if segments > 1 else None
        if carries is not None and must_clear:
            self.add(ClearScratch(carries), size, {})
        self.add(code, rows * segments, {**words, SPAN: span, SEGMENTS: segments}, carries)


def _resizing(
    cut: Cut, params: Sequence[Param], words: Mapping[Param, int], batched: Collection[int], _: int
) -> Resizing:
    factors, derived = cut(batched, words)
    return Resizing([(at, factors[p]) for at, p in enumerate(params) if p in factors], derived)


def _explain(name: str, sites: Sequence[Site], count: int, first: int) -> Exception | None:
    if not count:
        return warn_of_wrap(f"shoal.{name}", sites[first - 1])
    exception, message, where = sites[decode_failure(first)[1]]
    text = f"shoal.{name} failed: {exception}: {message}\n{where}".rstrip()
    return sample_error(exception, text, 0, 1)


def _compile(code: LaunchCode, device: Device, name: str) -> _Compiled:
    if (found := _compiled.get((code, device))) is None:
        compiler = backend_of(device).compiler
        lowered = code.lowered(compiler.routine)
        executable = compiled.executable(compiler.generate(lowered), device, f"{name} on {device}")
        accesses = [v for v in values(lowered.everything) if isinstance(v.attr, Param)]
        reads, writes = (
            frozenset(v.attr.operand for v in accesses if v.op == op and v.attr.role == "pointer")
            for op in ("load", "store")
        )
        can_fail = reports_failures(lowered.everything)
        found = _Compiled(executable, tuple(lowered.params()), reads, writes, can_fail)
        _compiled.put((code, device), found)
    return found
