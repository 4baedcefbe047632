"""A bundle's entry as a source of code."""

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
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.code import CodeSource, Compiled, Specialization
from shoal._kernel.partition import Partition
from shoal._passes.convention import Convention
from shoal._passes.failures import Report, decode_failure
from shoal._runtime import compiled
from shoal._runtime.devices import CPU, Device
from shoal._runtime.views import View
from shoal.plugins import _abi, _returns, _targets
from shoal.plugins._binding import PluginSignature, check_array
from shoal.plugins._model import Entry, checksum

_OBJECT_FILE = "an object file from `cc -c -fPIC`, call nothing outside the C library"


class _Bundled(Specialization):
    """A plugin's compiled code, and what its manifest says of it."""

    def __init__(self, entry: Entry) -> None:
        results, where = entry.with_role("result"), f"  in the plugin {entry.name!r}"
        outputs = [OutputForm(each.fixed_shape, each.dtype) for each in results]
        sites = [Site(exception, message, where) for exception, message in entry.failures]
        constants = [
            np.frombuffer(each.data, each.dtype).reshape(each.fixed_shape)
            for each in entry.with_role("constant")
        ]
        self.entry, self.runs_partitions = entry, entry.partitions
        self.operands = dict(_abi.operands(entry.arguments))
        pinned = {
            (at, axis): extent
            for at, each in self.operands.items()
            for axis, extent in enumerate(each.shape)
            if extent is not None
        }
        pairs = entry.returns.get("dict", ()) if type(entry.returns) is dict else ()
        are_single = all(type(item) is int or "texts" in (item or ()) for _, item in pairs)
        keys = [key for key, _ in pairs] if are_single else []
        contract = Contract(
            outputs=outputs,
            rebuild=_returns.rebuilder(entry.returns),
            output_names=keys,
            captured=constants,
            pinned_extents=pinned,
            streamed=frozenset(() if entry.in_place else self.operands),
        )
        written = frozenset(
            at for at, each in self.operands.items() if each.is_written and each.role != "result"
        )
        super().__init__(entry.name, contract, sites, written)
        self.fixed_types = {
            at + (each.role == "rng"): each.dtype  # a generator's second operand is its epoch
            for at, each in self.operands.items()
            if each.role not in ("number", "constant")
        }

    def require_runnable(self, device: Device, partition: Partition) -> None:
        _targets.best_binary(self.entry, device)
        if partition.count < partition.total and not self.runs_partitions:
            raise ArgumentValueError(
                f"The plugin {self.name!r} does not support partitions, so it cannot run "
                f"{partition}. Run the whole batch."
            )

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
        constants = {SIZE: 8 * (len(HEADER) + len(params)), PROGRESS: convention.shows_progress}
        return Compiled(executable, tuple(params), is_raised or may_wrap, constants)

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


class BundledSource(CodeSource):
    """A plugin as a source of code. Its one specialization refuses arrays of other types."""

    def __init__(self, entry: Entry) -> None:
        self.entry, self.name, self.signature = entry, entry.name, PluginSignature(entry)
        self._only = _Bundled(entry)

    def find(self, arguments: Arguments) -> Specialization:
        for at, operand in enumerate(arguments.operands):
            if isinstance(operand, View):
                check_array(self._only.operands[at], operand)
        return self._only

    def __reduce__(self) -> tuple[Any, ...]:
        return BundledSource, (self.entry,)
