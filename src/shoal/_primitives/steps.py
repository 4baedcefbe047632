"""A primitive's launches, laid out for arrays of some shapes and strides."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from shoal._errors import sample_error
from shoal._ir.fold import CARRIES, Tiling
from shoal._ir.nodes import values
from shoal._ir.program import COUNT, HEADER, Param, Site
from shoal._kernel.recent import Recent
from shoal._kernel.shortcuts import Shortcut
from shoal._passes.failures import decode_failure, warn_of_wrap
from shoal._primitives.addressing import INIT, SCRATCH, TARGET
from shoal._primitives.selecting import ClearScratch
from shoal._primitives.stages import SEGMENTS, SPAN, CooperativeCode, LaunchCode
from shoal._runtime import compiled
from shoal._runtime.devices import Device, backend_of
from shoal._runtime.libraries import Library
from shoal._runtime.operations import Launch, Resizing
from shoal._runtime.views import View


class _Code(NamedTuple):
    executable: Any
    params: tuple[Param, ...]
    reads: frozenset[int]
    writes: frozenset[int]
    can_fail: bool


_codes: Recent[_Code] = Recent(1024)

# For batched operands: each word's value for one entry of their leading axis, and the operands
# that are then batched too.
Cut = Callable[[Collection[int], Mapping[Param, int]], tuple[dict[Param, int], list[int]]]


class Step:
    """One launch. `carries` is the operand that serves as a scan's work space."""

    alignment = 1

    def __init__(
        self,
        plan: "Steps",
        work: LaunchCode,
        given: Mapping[Param, int],
        carries: int | None = None,
    ) -> None:
        self.name, self._cut, self._given = plan.name, plan.cut, given
        code = _code(work, plan.device, plan.name)
        self.executable, self._params = code.executable, (*HEADER, *code.params)
        self._words: list[Any] = [given.get(param, 0) for param in self._params]
        self.pointers = [
            (at, p.operand) for at, p in enumerate(self._params) if p.role == "pointer"
        ]
        self._numbers = [(at, p.axis) for at, p in enumerate(self._params) if p.role == "scalar"]
        self._reads, self._writes = sorted(code.reads), sorted(code.writes)
        if work.skips_some:
            self._reads.append(TARGET)
        if carries is not None:
            self.pointers.append((self._params.index(CARRIES), carries))
            self._writes.append(carries)
        self._sites: Sequence[Site] = work.sites
        self.can_fail = code.can_fail

    def launch(self, operands: list[Any]) -> Launch:
        words, pick = self._words.copy(), operands.__getitem__
        for at, operand in self.pointers:
            words[at] = operands[operand].pointer
        for at, part in self._numbers:
            words[at] = operands[INIT][part]
        reads, writes = [*map(pick, self._reads)], [*map(pick, self._writes)]
        return Launch(
            self, operands, words, reads, writes, self._explain if self.can_fail else None
        )

    def resizing(self, batched: Collection[int], length: int) -> Resizing:
        factors, derived = self._cut(batched, self._given)
        scaled = [(at, factors[param]) for at, param in enumerate(self._params) if param in factors]
        return Resizing(scaled, derived)

    def _explain(self, count: int, first: int) -> Exception | None:
        if not count:
            return warn_of_wrap(f"shoal.{self.name}", self._sites[first - 1])
        exception, message, where = self._sites[decode_failure(first)[1]]
        text = f"shoal.{self.name} failed: {exception}: {message}\n{where}".rstrip()
        return sample_error(exception, text, 0, 1)


class Steps:
    """`scratch` has the size in 8-byte words of each operand from `SCRATCH` on."""

    def __init__(self, name: str, device: Device, cut: Cut) -> None:
        self.name, self.device, self.cut = name, device, cut
        self.steps: list[Step] = []
        self.scratch: list[int] = []

    def reserve(self, words: int) -> int:
        self.scratch.append(words)
        return SCRATCH + len(self.scratch) - 1

    def add(
        self, work: LaunchCode, count: int, words: Mapping[Param, int], carries: int | None = None
    ) -> None:
        if count:
            self.steps.append(Step(self, work, {**words, COUNT: count}, carries))

    def shortcut(self, library: Library, result: View | None = None) -> Shortcut:
        """It makes a new array like `result` for each call."""
        launchers = [step.launch for step in self.steps]
        can_fail = any(step.can_fail for step in self.steps)
        results = [(TARGET, result.shape, result.strides, result.dtype)] if result else []
        return Shortcut(self.device, library, launchers, can_fail, results, self.scratch)

    def tiling(self, work: CooperativeCode, rows: int, length: int) -> Tiling:
        return backend_of(self.device).compiler.tiling(work.kind, work.types, rows, length)

    def add_scan(
        self, work: CooperativeCode, rows: int, length: int, words: Mapping[Param, int]
    ) -> None:
        span, size, must_clear = self.tiling(work, rows, length)
        segments = -(-length // span)
        carries = self.reserve(size) if segments > 1 else None
        if carries is not None and must_clear:
            self.add(ClearScratch(carries), size, {})
        self.add(work, rows * segments, {**words, SPAN: span, SEGMENTS: segments}, carries)


def _code(work: LaunchCode, device: Device, name: str) -> _Code:
    if (found := _codes.get((work, device))) is None:
        compiler = backend_of(device).compiler
        lowered = work.lowered(compiler.routine)
        executable = compiled.executable(compiler.generate(lowered), device, f"{name} on {device}")
        accesses = [v for v in values(lowered.everything) if isinstance(v.attr, Param)]
        reads, writes = (
            frozenset(v.attr.operand for v in accesses if v.op == op and v.attr.role == "pointer")
            for op in ("load", "store")
        )
        can_fail = any(value.op == "atomic_max" for value in accesses)
        found = _Code(executable, tuple(lowered.params()), reads, writes, can_fail)
        _codes.put((work, device), found)
    return found
