"""What a workload declares, and what measuring it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Problem:
    """Inputs on the host, and the way to judge an answer to them."""

    inputs: Mapping[str, Any]
    error: Callable[[np.ndarray], float]
    tolerance: float


@dataclass(frozen=True)
class Job:
    """One library's solution to a problem, with its data on the device. Only `run` is timed."""

    run: Callable[[], Any]
    fetch: Callable[[Any], np.ndarray]  # turns what `run` returned into an answer on the host
    reset: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Arm:
    """A library at one setting. Of the arms that share a column, the fastest is shown."""

    column: str
    library: str  # the workload's module `with_<library>` has the code
    setting: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)  # for that module's `prepare`
    env: Mapping[str, str] = field(default_factory=dict)
    threads: int = 1

    @property
    def name(self) -> str:
        return f"{self.column} ({self.setting})" if self.setting else self.column


@dataclass(frozen=True)
class Case:
    """A row of a table. Ratios are to its first arm."""

    workload: str
    detail: str
    table: str
    device: str
    n: int
    arms: tuple[Arm, ...]
    variant: tuple[Any, ...] = ()  # the workload makes the inputs with `problem(n, *variant)`
    cold: bool = False  # time the first call of a fresh process with empty caches

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.workload, self.detail, f"n = {self.n:_}")))


@dataclass(frozen=True)
class Outcome:
    """An arm's times and its error, or else the reason that there are none."""

    case: Case
    arm: Arm
    seconds: tuple[float, ...] = ()
    error: float = 0.0
    skipped: str = ""
    failure: str = ""

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))


def largest_difference(exact: np.ndarray) -> Callable[[np.ndarray], float]:
    """The `Problem.error` of a workload whose every sample has an exact answer."""

    def error(answer: np.ndarray) -> float:
        if answer.shape != exact.shape:
            raise ValueError(f"the answer has shape {answer.shape}, not {exact.shape}")
        return float(np.max(np.abs(answer - exact)))

    return error


def standard_errors(residuals: np.ndarray) -> float:
    """How far the mean of independent residuals, each expected to be zero, is from zero."""
    return float(abs(residuals.mean()) / residuals.std() * np.sqrt(len(residuals)))
