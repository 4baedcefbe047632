"""What `kernel.options` can set."""

import dataclasses
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal._checks import whole_number
from shoal._errors import ArgumentTypeError, ArgumentValueError, suggestion
from shoal._ir.program import MAX_SAMPLES
from shoal._kernel.live_samples import LiveSamples, capacity_of, words_of
from shoal._kernel.partition import Partition
from shoal._process.forks import cached_property
from shoal._runtime.devices import Device
from shoal._runtime.streams import Stream
from shoal._runtime.views import View

NO_STEP_LIMIT = 2**63 - 1
_CHOICES = {"math": ("fast", "exact", "approximate"), "schedule": ("auto", "static", "refill")}
_LIMITS = {"n": MAX_SAMPLES, "max_steps": NO_STEP_LIMIT}


@dataclass(frozen=True)
class Options:
    """A kernel's options. Old pickles hold its cached properties, so those keep their meanings."""

    device: Device | None = None
    stream: Stream | None = None
    n: int | tuple[int, ...] | None = None
    max_steps: int | None = None
    math: str = "fast"
    schedule: str = "auto"
    progress: bool = False
    over: LiveSamples | Partition | None = None
    executor: Any = None

    def updated(self, changes: dict[str, Any]) -> "Options":
        for name in changes:
            if name not in OPTION_NAMES:
                raise ArgumentTypeError(
                    f"There is no option {name!r}.{suggestion(name, OPTION_NAMES)} The options "
                    f"are {', '.join(OPTION_NAMES)}."
                )
        updated = dataclasses.replace(self, **{k: _checked(k, v) for k, v in changes.items()})
        if updated.executor is not None:
            updated.require_unbound("executor=")
        return updated

    def require_unbound(self, subject: str) -> None:
        """Refuse what ties a call to this process."""
        if self.stream is not None or self.live:
            tie = "An ActiveSet" if self.live else "A stream"
            remedy = "Pass live.gather(x) instead" if self.live else "Name a device= instead"
            raise ArgumentValueError(
                f"{tie} belongs to this process, so it cannot be used with {subject}. {remedy}."
            )

    @property
    def live(self) -> View | None:
        """The words of the active set that it runs over."""
        return words_of(self.over) if isinstance(self.over, LiveSamples) else None

    @cached_property
    def partition(self) -> Partition | None:
        return self.over if isinstance(self.over, Partition) else None

    @cached_property
    def plan_key(self) -> tuple[Any, ...]:
        """What a plan depends on. The stream and the number of steps are left to the launch."""
        limits_steps = self.max_steps is not None
        over = capacity_of(self.live) if self.live else self.over
        return self.target, self.n, over, limits_steps, self.math, self.schedule, self.progress

    @property
    def warm_key(self) -> tuple[Any, ...]:
        """What a warm call depends on, beside its arguments, its stream and its active set."""
        settings = self.n, self.max_steps, self.math, self.schedule, self.progress, self.partition
        return self.device, self.stream and self.stream.device, self.executor is None, *settings

    @property
    def target(self) -> Device | None:
        named = self.device or (self.stream.device if self.stream else None)
        if self.live and named not in (None, self.live.device):
            raise ArgumentValueError(
                f"The ActiveSet is on {self.live.device}, not on {named}. Use one device."
            )
        return self.live.device if self.live else named


OPTION_NAMES = [field.name for field in dataclasses.fields(Options)]


def _checked(name: str, value: Any) -> Any:
    if name in _CHOICES:
        if not isinstance(value, str) or value not in _CHOICES[name]:
            choices = " or ".join(map(repr, _CHOICES[name]))
            raise ArgumentValueError(f"{name} must be {choices}, not {value!r}.")
        return value
    if name == "progress":
        if not isinstance(value, bool | np.bool_):
            raise ArgumentTypeError(f"progress must be True or False, not {value!r}.")
        return bool(value)
    if value is None:
        return None
    if name == "n" and isinstance(value, tuple | list):
        return tuple(whole_number(extent, "Each extent of n", 0, MAX_SAMPLES) for extent in value)
    if name in _LIMITS:
        return whole_number(value, name, 0, _LIMITS[name])
    if name == "executor":
        return _checked_executor(value)
    if name == "over":
        if not isinstance(value, Partition):
            words_of(value, "a shoal.ActiveSet or a shoal.Partition")
        return value
    return Device(value) if name == "device" else Stream.adopt(value)


def _checked_executor(value: Any) -> Any:
    # Whoever has one of these has imported its module.
    if isinstance(value, getattr(sys.modules.get("concurrent.futures"), "Executor", ())):
        return value
    if not isinstance(value, getattr(sys.modules.get("distributed"), "Client", ())):
        hint = " For a Dask cluster, pass cluster.get_client()." * hasattr(value, "get_client")
        raise ArgumentTypeError(
            "executor must be a distributed.Client or a concurrent.futures.Executor, such as a "
            f"ProcessPoolExecutor, not {type(value).__name__}.{hint}"
        )
    if getattr(value, "asynchronous", False):
        raise ArgumentValueError(
            "A call waits for its results, so it cannot use an asynchronous Client. Make one "
            "without asynchronous=True."
        )
    return value
