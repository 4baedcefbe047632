"""A kernel with its inputs, and the way to compare two answers to it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import shoal

Inputs = Callable[[np.random.Generator, int], tuple[Any, ...]]
# The result and each Row at the checked samples, then each Accumulator whole.
Answer = list[np.ndarray]

WINDOWS, WINDOW = 8, 1024


@dataclass(frozen=True, eq=False)
class Argument:
    """A value on the host, with the parameter that takes it."""

    name: str
    role: str  # shared, number, array (a Vec or a Mat), Table, Row or Accumulator
    value: Any

    @property
    def is_per_sample(self) -> bool:
        return self.role in ("number", "array", "Row")

    @property
    def is_writable(self) -> bool:
        return self.role in ("Row", "Accumulator")


@dataclass(frozen=True)
class Problem:
    """A function of one sample, its inputs, and the number of samples on each device."""

    function: Callable[..., Any]
    inputs: Inputs
    sizes: Mapping[str, int]
    tolerance: float | None = None  # relative; by default it follows the working float
    outliers: float = 0.0  # the share of samples that rounding may take across a threshold
    allocates: bool = False  # a sample makes arrays of its own
    by_loops: Callable[..., Any] | None = None  # the function, rewritten to suit Numba

    def arguments(self, n: int) -> list[Argument]:
        parameters = inspect.signature(self.function).parameters.values()
        values = self.inputs(np.random.default_rng(0), n)
        return [
            Argument(parameter.name, _role(parameter.annotation, value), value)
            for parameter, value in zip(parameters, values, strict=True)
        ]

    @property
    def is_float32(self) -> bool:
        return any(a.is_per_sample and a.value.dtype == np.float32 for a in self.arguments(1))

    @property
    def has_rows_or_accumulators(self) -> bool:
        return any(argument.is_writable for argument in self.arguments(1))

    def interpret(self, n: int) -> Answer:
        """Python's answer."""
        arguments = self.arguments(n)
        results = np.array(
            [
                self.function(*(a.value[i] if a.is_per_sample else a.value for a in arguments))
                for i in range(n)
            ]
        )
        if results.dtype.kind == "f":
            results = results.astype(np.float32 if self.is_float32 else np.float64)
        return answer(results, arguments, [a.value for a in arguments], np.array)

    def disagreement(self, found: Answer, expected: Answer) -> str:
        """How two answers differ, or nothing if they agree."""
        tolerance = self.tolerance or (1e-3 if self.is_float32 else 1e-9)
        for ours, theirs in zip(found, expected, strict=True):
            if ours.shape != theirs.shape:
                return f"shape {ours.shape}, not {theirs.shape}"
            if theirs.dtype.kind == "f":
                size = np.abs(theirs, dtype=np.float64)
                agrees = np.abs(ours - theirs) <= tolerance * (size + size.mean())
            else:
                agrees = ours == theirs
            if (share := 1 - agrees.mean()) > self.outliers:
                return f"{100 * share:.3g}% of the values differ"
        return ""


class Collection(dict[str, Problem]):
    """Problems by name."""

    def add(self, inputs: Inputs, *, cuda: float, cpu: float, **details: Any) -> Callable:
        """A decorator. `inputs(generator, n)` gives the arguments of `n` samples."""

        def register(function: Callable) -> Callable:
            sizes = {"cuda": int(cuda), "cpu": int(cpu)}
            self[function.__name__] = Problem(function, inputs, sizes, **details)
            return function

        return register


def float32(*arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(array.astype(np.float32) for array in arrays)


def sample_count(arguments: list[Argument]) -> int:
    return next(len(argument.value) for argument in arguments if argument.is_per_sample)


def answer(result: Any, arguments: list[Argument], values: list[Any], fetch: Callable) -> Answer:
    """Reads an answer from a library's arrays. Windows spare the download of gigabytes."""
    n = sample_count(arguments)
    starts = np.linspace(0, n - WINDOW, WINDOWS).astype(int) if n > WINDOWS * WINDOW else None
    windows = [slice(0, n)] if starts is None else [slice(s, s + WINDOW) for s in starts.tolist()]

    def sampled(array: Any) -> np.ndarray:
        return np.concatenate([fetch(array[window]) for window in windows])

    pairs = list(zip(arguments, values, strict=True))
    rows = [sampled(value) for argument, value in pairs if argument.role == "Row"]
    sums = [fetch(value) for argument, value in pairs if argument.role == "Accumulator"]
    return [sampled(result), *rows, *sums]


def _role(annotation: Any, value: Any) -> str:
    if annotation in (shoal.Table, shoal.Row, shoal.Accumulator):
        return annotation.__name__
    return ("shared", "number", "array", "array")[np.ndim(value)]
