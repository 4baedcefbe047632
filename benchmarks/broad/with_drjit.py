"""Dr.Jit: the function traced with symbolic loops, on arrays in the caller's C order.

It traces again at each call. Only its kernels are timed, by its own history of launches.
"""

import functools
import importlib
import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import drjit as dr
import numpy as np

from benchmarks.broad import source, structured
from benchmarks.broad.problems import Argument, Problem, answer, sample_count
from benchmarks.model import Job


@dataclass(frozen=True)
class Launched:
    result: Any
    kernel_seconds: float


def jobs(problem: Problem, arguments: list[Argument], device: str) -> list[Job]:
    if not dr.has_backend(dr.JitBackend.CUDA if device == "cuda" else dr.JitBackend.LLVM):
        raise NotImplementedError("its back end did not load; see benchmarks/requirements.txt")
    dr.set_thread_count(1)
    dr.set_flag(dr.JitFlag.KernelHistory, True)
    n, one = sample_count(arguments), problem.interpret(1)[0]
    types = _Types(problem, arguments, device)
    text = structured.rewrite(source.parse(problem.function, arguments))
    function = dr.syntax(source.define(text, types.names(one)))
    values = [a.value if a.role == "shared" else types.flat(a) for a in arguments]
    views = [_View(v, np.shape(a.value)) for a, v in zip(arguments, values, strict=True)]
    out = dr.empty(types.of(one), n * one.size) if one.ndim > 1 else None

    def run() -> Launched:
        dr.kernel_history_clear()
        index = dr.arange(types.module.UInt32, n)
        result = function(*map(functools.partial(types.loaded, index), arguments, values))
        if out is not None:
            dr.scatter(out, types.Packet(*result), index)
            result = out
        dr.schedule(result)
        dr.eval()  # with the scatters, even if the result is an input
        dr.sync_thread()
        milliseconds = sum(launch["execution_time"] for launch in dr.kernel_history())
        return Launched(result, milliseconds / 1e3)

    def fetch(launched: Launched) -> list[np.ndarray]:
        return answer(_View(launched.result, (n, *one.shape[1:])), arguments, views, _View.numpy)

    return [Job(run, fetch)]


class _Types:
    """A back end's types for one problem. Integers have 32 bits unless an input has 64."""

    def __init__(self, problem: Problem, arguments: list[Argument], device: str) -> None:
        self.module = importlib.import_module("drjit.cuda" if device == "cuda" else "drjit.llvm")
        self.Float = self.module.Float32 if problem.is_float32 else self.module.Float64
        self.Packet = self.module.ArrayXf if problem.is_float32 else self.module.ArrayXf64
        is_long = any(a.is_per_sample and a.value.dtype.kind == "i" for a in arguments)
        self.Int = self.module.Int64 if is_long else self.module.Int32
        self.everywhere = dr.full(self.module.Bool, True, sample_count(arguments))

    def of(self, array: np.ndarray) -> type:
        return getattr(self.module, array.dtype.name.capitalize())

    def flat(self, argument: Argument) -> Any:
        array = argument.value.flatten() if argument.is_writable else argument.value.ravel()
        flat = self.of(array)(array)
        dr.make_opaque(flat)
        return flat

    def loaded(self, index: Any, argument: Argument, value: Any) -> Any:
        """What the traced function sees of an argument."""
        if argument.role in ("shared", "number"):
            return self.Float(value) if isinstance(value, float) else value
        shape = argument.value.shape
        if argument.role == "Row":
            return _Buffer(value, shape[1], self.module.UInt32, index * shape[1])
        if argument.role != "array":
            return _Buffer(value, shape[0], self.module.UInt32)
        items = tuple(dr.gather(self.Packet, value, index, shape=(math.prod(shape[1:]), shape[0])))
        if len(shape) == 2:
            return items
        return tuple(items[start : start + shape[2]] for start in range(0, len(items), shape[2]))

    def lift(self, value: Any) -> Any:
        """A variable of a symbolic loop must be a Dr.Jit array, as wide as the batch."""
        if isinstance(value, tuple):
            return tuple(map(self.lift, value))
        kinds = {bool: self.module.Bool, int: self.Int, float: self.Float}
        value = kinds.get(type(value), type(value))(value)
        return dr.select(self.everywhere, value, value)

    def names(self, one: np.ndarray) -> dict[str, Any]:
        """The globals of the rewritten function."""
        same = "sin cos tan asin acos atan atan2 tanh exp log log2 sqrt hypot erf lgamma"
        library = SimpleNamespace(
            **{name: getattr(dr, name) for name in same.split()},
            pi=self.Float(math.pi),
            tau=self.Float(math.tau),
            pow=dr.power,
            erfc=lambda x: 1 - dr.erf(x),
            log10=lambda x: dr.log2(x) * math.log10(2),
        )
        blank = 0.0 if one.dtype.kind == "f" else 0
        return {
            "__name__": __name__,
            "math": library,
            "np": SimpleNamespace(interp=_interp),
            "min": dr.minimum,
            "max": dr.maximum,
            "int": self.Int,
            "float": self.Float,
            "select": dr.select,
            "lift": self.lift,
            "modulo": _modulo,
            "floor_divide": lambda a, b: a // _divisor(b),
            "blank": (blank,) * one.size if one.ndim > 1 else blank,
        }


class _Buffer:
    """A Table, an Accumulator, or each sample's Row, inside a flat array."""

    def __init__(self, flat: Any, length: int, index_type: type, start: Any = 0) -> None:
        self.flat, self.length, self.index_type, self.start = flat, length, index_type, start

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        return dr.gather(type(self.flat), self.flat, self.start + self.index_type(index))

    def store(self, index: Any, value: Any) -> None:
        dr.scatter(self.flat, value, self.start + self.index_type(index))

    def add(self, index: Any, amount: Any) -> None:
        dr.scatter_add(self.flat, amount, self.index_type(index))


class _View:
    """A flat array as `answer` reads it: by slices of its first axis."""

    def __init__(self, flat: Any, shape: tuple[int, ...]) -> None:
        self.flat, self.shape = flat, shape

    def __getitem__(self, window: slice) -> "_View":
        size = math.prod(self.shape[1:])
        return _View(self.flat[window.start * size : window.stop * size], (-1, *self.shape[1:]))

    def numpy(self) -> np.ndarray:
        return np.array(self.flat.numpy()).reshape(self.shape)


def _modulo(a: Any, b: Any) -> Any:
    return a - b * dr.floor(a / b) if dr.is_float_v(a) else a % _divisor(b)


def _divisor(b: Any) -> Any:
    """On the CPU the lanes that have finished divide too, and a zero there ends the process."""
    return dr.select(b == 0, 1, b) if dr.backend_v(b) == dr.JitBackend.LLVM else b


def _interp(x: Any, xs: _Buffer, ys: _Buffer) -> Any:
    high = dr.binary_search(1, len(xs) - 1, lambda index: xs[index] <= x)
    left, start = xs[high - 1], ys[high - 1]
    return start + dr.clip((x - left) / (xs[high] - left), 0, 1) * (ys[high] - start)
