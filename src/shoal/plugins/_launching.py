"""A plugin's stand-ins for a kernel's specialization, plan and call."""

import dataclasses
import math
from typing import Any

import numpy as np

from shoal._backends.interface import format_of
from shoal._errors import (
    ArgumentValueError,
    BundleError,
    sample_error,
)
from shoal._frontend.contract import Contract, OutputForm
from shoal._frontend.kinds import TOO_LARGE
from shoal._ir.program import (
    HEADER,
    PROGRESS,
    SCRATCH_WORDS,
    SIZE,
    STATUS,
    STEPS,
    Param,
    Site,
)
from shoal._kernel.arguments import Arguments
from shoal._kernel.batch import Layout
from shoal._kernel.call import Call
from shoal._kernel.code import Compiled, Specialization
from shoal._kernel.options import Options
from shoal._kernel.partition import Partition
from shoal._kernel.plan import Plan
from shoal._kernel.transfer import copy_by_kernel
from shoal._passes.convention import Access, Convention, Placement
from shoal._passes.failures import Report, decode_failure
from shoal._runtime import compiled
from shoal._runtime.allocation import allocate
from shoal._runtime.devices import CPU, Device
from shoal._runtime.views import View, dense_strides
from shoal.plugins import _abi, _returns, _targets
from shoal.plugins._binding import check_array
from shoal.plugins._model import Entry, checksum

_PER_SAMPLE = ("input", "row", "result")
_OBJECT_FILE = "an object file from `cc -c -fPIC`, call nothing outside the C library"


class Imported(Specialization):
    """The one specialization that a plugin has, and also what finds it."""

    def __init__(self, entry: Entry) -> None:
        results, where = entry.with_role("result"), f"  in the plugin {entry.name!r}"
        outputs = [OutputForm(each.fixed_shape, each.dtype) for each in results]
        sites = [Site(exception, message, where) for exception, message in entry.failures]
        constants = [
            np.frombuffer(each.data, each.dtype).reshape(each.fixed_shape)
            for each in entry.with_role("constant")
        ]
        self.entry, self.function = entry, self
        self.operands = dict(_abi.operands(entry.arguments))
        pinned = {
            (at, axis): extent
            for at, each in self.operands.items()
            for axis, extent in enumerate(each.shape)
            if extent is not None
        }
        pairs = entry.returns.get("dict", ()) if type(entry.returns) is dict else ()
        keys = [key for key, _ in pairs] if all(type(item) is int for _, item in pairs) else []
        contract = Contract(
            outputs=outputs,
            rebuild=_returns.rebuilder(entry.returns),
            output_names=keys,
            captured=constants,
            pinned_extents=pinned,
        )
        written = frozenset(
            at for at, each in self.operands.items() if each.is_written and each.role != "result"
        )
        super().__init__(entry.name, contract, sites, written)

    def find(self, arguments: Arguments) -> Specialization:
        for at, operand in enumerate(arguments.operands):
            if isinstance(operand, View):
                check_array(self.operands[at], operand)
        return self

    def compiled(self, device: Device, convention: Convention, *_: str) -> Compiled:
        binary, words = _targets.best_binary(self.entry, device), _abi.words(self.entry.arguments)
        words |= dict.fromkeys(SCRATCH_WORDS if binary.scratch else ())
        code = _targets.code_of(binary, checksum(binary.data), format_of(words.values()))
        try:
            executable = compiled.imported(binary.data, code, device)
        except RuntimeError as error:
            form = _OBJECT_FILE if device is CPU else "a cubin"
            raise BundleError(
                f"The code of the plugin {self.name!r} cannot be loaded on {device}. It must be "
                f"{form}, and define `run`. {error}"
            ) from error
        params = list(words)
        if convention.report is Report.PER_SAMPLE:
            for back, word in enumerate((STEPS, STATUS), 1):
                params[params.index(word)] = Param("pointer", len(convention.placements) - back)
        may_fail = self.entry.can_fail or convention.limits_steps
        is_raised = may_fail and convention.report is Report.FIRST_FAILURE
        may_wrap = may_fail and ("OverflowError", TOO_LARGE) in self.entry.failures
        return Compiled(executable, tuple(params), is_raised or may_wrap)

    def explain(self, max_steps: int | None, count: int, first: int) -> Exception | None:
        index, site, _ = decode_failure(first)
        site = site if count else first - 1
        if 0 <= site < len(self.entry.failures):
            return super().explain(max_steps, count, first)
        reason = f"it reported failure {site}, for which its manifest has no message"
        if site == _abi.WRONG_SIZE:
            reason = "its struct does not match the arguments in its manifest. Make them agree"
        text = f"Sample {index} of the plugin {self.name!r} failed: {reason}."
        return sample_error("RuntimeError", text, index, count)


class PluginPlan(Plan):
    """`forms` has the shape and type that the code needs each array to have, in C order."""

    specialization: Imported

    def is_elementwise(self, read: int, written: int) -> bool:
        return self.specialization.entry.in_place and super().is_elementwise(read, written)

    def elements_of(self, at: int, size: int) -> Partition | None:
        """Those of an array that are the partition's. Another thread may be writing the rest."""
        argument, part = self.specialization.operands.get(at), self.partition
        is_per_sample = argument is not None and argument.role in _PER_SAMPLE
        if not (self.is_partial and is_per_sample) or at in self.slices:
            return None
        share = size // part.total
        return Partition(part.offset * share, part.count * share, size)

    def _layout(self, name: str, view: View, own: int) -> Layout:
        return Layout(name, view.shape, dense_strides(view.shape), own)

    def _find_batch(self, options: Options) -> None:
        super()._find_batch(options)
        entry = self.specialization.entry
        _targets.best_binary(entry, self.device)
        if self.count < self.partition.total and not entry.partitions:
            raise ArgumentValueError(
                f"The plugin {entry.name!r} does not support partitions, so it cannot run "
                f"{self.partition}. Run the whole batch."
            )

    def _convention(self, arguments: Arguments) -> Convention:
        self.forms: dict[int, tuple[tuple[int, ...], np.dtype[Any]]] = {}
        for at, each in self.specialization.operands.items():
            layout = self._layouts.get(at)
            own = layout.own_shape if layout else ()
            if each.role == "rng":
                self.forms[at + 1] = (), each.dtype
            elif each.role in ("table", "accumulator"):
                self.forms[at] = own, each.dtype
            elif each.role in _PER_SAMPLE:
                is_shared = layout is None or math.prod(layout.batch) == 1
                if is_shared and self.count < self.partition.total:
                    self.slices[at] = self.partition.offset * math.prod(own)
                batch = (self.count,) if at in self.slices else self.shape
                self.forms[at] = batch + own, each.dtype
        usual = super()._convention(arguments)
        placements = list(usual.placements)
        for at, (_, dtype) in self.forms.items():
            placements[at] = Placement(Access.DENSE, dtype)
        return dataclasses.replace(usual, placements=tuple(placements))

    def _constant_word(self, param: Param) -> int:
        if param == SIZE:
            scratch = len(SCRATCH_WORDS) * bool(self.executable.scratch)
            return 8 * (
                len(HEADER) + len(_abi.words(self.specialization.entry.arguments)) + scratch
            )
        return self._options.progress if param == PROGRESS else super()._constant_word(param)


class PluginCall(Call):
    """Stands copies in for arrays that are broadcast, strided or of another type."""

    __slots__ = ()
    plan: PluginPlan

    def _submit(self, wait: bool) -> None:
        plan, operands = self.plan, self._arguments.operands
        for at, (shape, dtype) in plan.forms.items():
            given = operands[at]
            if at in self._arguments.states or _has_form(given, shape, dtype):
                continue
            operands[at] = copy = allocate(shape, dtype, self._stream)
            if not copy.size:
                continue
            if not isinstance(given, View):
                given = dtype.type(given)
            elif (spare := len(given.shape) - len(shape)) > 0:
                given = given.indexed((0,) * spare + (...,))
            options = Options(over=plan.elements_of(at, copy.size))
            if at < plan.first_output:
                self._before.append(copy_by_kernel(copy, given, options))
            if at >= plan.first_output or at in plan.written:
                self._after.insert(0, copy_by_kernel(given, copy, options))
        super()._submit(wait)


def _has_form(view: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    is_alike = isinstance(view, View) and view.dtype == dtype and view.size == math.prod(shape)
    return is_alike and view.is_contiguous
