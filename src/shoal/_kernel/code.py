"""Where a kernel's code comes from: a function, a trace that was sent here, or a bundle."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from shoal._errors import failure_heading, sample_error
from shoal._frontend.contract import Contract
from shoal._ir.program import Param, Site
from shoal._ir.types import DType
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.binding.signature import Signature
from shoal._kernel.global_tables import GlobalTable
from shoal._kernel.notes import tell
from shoal._kernel.partition import Partition
from shoal._passes.convention import Convention
from shoal._passes.failures import decode_failure, warn_of_wrap
from shoal._runtime.devices import Device


class Compiled(NamedTuple):
    """Loaded code. `params` are the words that follow its header."""

    executable: Any
    params: tuple[Param, ...]
    can_fail: bool
    constants: Mapping[Param, int] = {}  # words that only the code's source knows


class Specialization(ABC):
    """A kernel for some types of arguments. `written` has the operands that it changes.

    If it has `fixed_types`, those operands must be whole arrays in C order, of those types.
    """

    fixed_types: Mapping[int, DType] = {}
    runs_partitions = True

    def __init__(
        self, name: str, contract: Contract, sites: Sequence[Site], written: frozenset[int]
    ) -> None:
        self.name, self.contract, self.sites, self.written = name, contract, sites, written
        self.tables = [GlobalTable(data) for data in contract.captured]

    @abstractmethod
    def compiled(
        self, device: Device, convention: Convention, math: str, schedule: str
    ) -> Compiled: ...

    def require_runnable(self, device: Device, partition: Partition) -> None:  # noqa: B027
        """Raise before anything runs, if it has no code for this."""

    def integer_bits(self, arguments: Arguments) -> tuple[tuple[int, int], ...]:
        """The sizes of the Python ints that a call shares, if its code depends on them."""
        return ()

    def report(
        self, max_steps: int | None, count: int, first: int, notes: bytes | None = None
    ) -> Exception | None:
        """Show what a launch's samples have printed and warned, and give its error."""
        warning = None if notes is None else tell(self.name, self.sites, notes)
        return (self.explain(max_steps, count, first) if first else None) or warning

    def explain(self, max_steps: int | None, count: int, first: int) -> Exception | None:
        """The error for a launch's two failure words, or None if they only call for a warning."""
        if not count:
            return warn_of_wrap(self.name, self.sites[first - 1])
        index, at, is_out_of_steps = decode_failure(first)
        exception, message, where = self.sites[at]
        if is_out_of_steps:
            message = f"it needs more than max_steps={max_steps} steps"
        elif exception != "AssertionError" or not message.startswith("assert "):
            message = f"{exception}: {message}"
        text = (
            f"{failure_heading(index, self.name, count)}: {message}\n{where}\n"
            f"Use {self.name}.run(...) to get the other results, and a status for each sample."
        )
        return sample_error(exception, text, index, count)


class CodeSource(ABC):
    """What gives a kernel its parameters, and its code for the arguments of a call."""

    name: str
    signature: Signature

    @abstractmethod
    def find(self, arguments: Arguments) -> Specialization:
        """Raises if it has no code for such arguments."""
