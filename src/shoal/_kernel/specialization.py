"""A function traced for some argument types, and the code made from it."""

import functools
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from shoal._backends.interface import Compiler
from shoal._errors import CompileError, sample_error
from shoal._frontend.entry import Operand, Trace, trace
from shoal._frontend.kinds import complex_kind
from shoal._frontend.placing import CROWDED
from shoal._frontend.values import Kind
from shoal._ir.annotations import Role
from shoal._ir.checker import check_program
from shoal._ir.liveness import most_live_words
from shoal._ir.nodes import values
from shoal._ir.program import Function, Param, Program
from shoal._ir.types import BOOLEAN, FLOAT32, FLOAT64, INT64, DType, category, register_type
from shoal._kernel.arguments import Arguments
from shoal._kernel.magnitudes import bits_for
from shoal._kernel.recent import Recent
from shoal._passes.convention import Convention
from shoal._passes.failures import decode_failure, warn_of_wrap
from shoal._passes.order import depth_first
from shoal._passes.pipeline import lower, optimize
from shoal._passes.python_ints import may_overflow
from shoal._passes.simplify import pruned
from shoal._passes.split import is_worth_refilling, split
from shoal._runtime import compiled
from shoal._runtime.devices import Device
from shoal._runtime.log import logger
from shoal._runtime.views import View

PER_SAMPLE = (Role.NUMBER, Role.ARRAY, Role.ROW)
# A schedule of the library's own, for kernels without loops.
MERGED = "merged"
_MAX_SPECIALIZATIONS = 256
# Six times a GPU thread's registers. So much spills that a solver's loops over memory are about as
# fast, and they compile in a fraction of the time. Lighter work may lose by it on a GPU.
_MOST_LIVE_WORDS = 1500


@dataclass(frozen=True)
class Compiled:
    executable: Any
    params: tuple[Param, ...]
    can_fail: bool


class Specialization:
    def __init__(self, name: str, traced: Trace) -> None:
        self.name, self.trace = name, traced
        self._compiled: dict[tuple[Any, ...], Compiled] = {}
        self._optimized = functools.cache(
            lambda math, integer_bits: optimize(traced.function, math, dict(integer_bits))
        )
        accesses = (v for v in values(traced.function.body) if v.op in ("store", "atomic_add"))
        self.written = frozenset(value.attr.operand for value in accesses)

    def integer_bits(self, arguments: Arguments) -> tuple[tuple[int, int], ...]:
        """The sizes of the Python ints that a call shares, if those can spare it some tests."""
        pairs = enumerate(zip(arguments.operands, arguments.sources, strict=True))
        sizes = [
            (at, bits_for(x)) for at, (x, source) in pairs if type(x) is int and source[2] is None
        ]
        return tuple(sizes) if sizes and self._may_overflow else ()

    @functools.cached_property
    def _may_overflow(self) -> bool:
        return may_overflow(self.trace.function)

    def program(
        self, compiler: Compiler, convention: Convention, math: str, schedule: str
    ) -> Program:
        function: Function = self._optimized(math, convention.integer_bits)
        program = compiler.prepared(lower(function, convention, compiler.routine))
        if schedule == "refill" or (schedule == "auto" and is_worth_refilling(program)):
            program = split(program)
        program.is_merged = schedule == MERGED and compiler.can_merge(program)
        check_program(program)
        return program

    def compiled(
        self, device: Device, convention: Convention, math: str, schedule: str
    ) -> Compiled:
        key = device, convention, math, schedule
        if key not in self._compiled:
            compiler, label = device._backend.compiler, f"{self.name} on {device}"
            program = self.program(compiler, convention, math, schedule)
            logger.debug("%s: schedule is %s", label, "refill" if program.step else "static")
            executable = compiled.executable(compiler.generate(program), device, label)
            can_fail = any(value.op == "atomic_max" for value in values(program.body))
            self._compiled[key] = Compiled(executable, tuple(program.params()), can_fail)
        return self._compiled[key]

    def explain(self, max_steps: int | None, count: int, first: int) -> Exception | None:
        if not count:
            return warn_of_wrap(self.name, self.trace.function.sites[first - 1])
        index, at, is_out_of_steps = decode_failure(first)
        exception, message, where = self.trace.function.sites[at]
        if is_out_of_steps:
            message = f"it needs more than max_steps={max_steps} steps"
        elif exception != "AssertionError" or not message.startswith("assert "):
            message = f"{exception}: {message}"
        others = f", as did {count - 1:,} more" if count > 1 else ""
        text = (
            f"Sample {index} of {self.name} failed{others}: {message}\n{where}\n"
            f"Use {self.name}.run(...) to get the other results, and a status for each sample."
        )
        return sample_error(exception, text, index, count)


class Specializations:
    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self._known: Recent[list[Specialization]] = Recent(_MAX_SPECIALIZATIONS)

    def find(self, arguments: Arguments) -> Specialization:
        operands, working = _describe(arguments)
        types = [(kind, len(shape), is_scalar) for kind, shape, is_scalar, _ in operands]
        key = (arguments.parameters, working, arguments.static_key, *types)
        current = [each for each in self._known.get(key, ()) if each.trace.is_current()]
        for each in current:
            pinned = each.trace.pinned_extents.items()
            has_shapes = all(operands[at].shape[axis] == extent for (at, axis), extent in pinned)
            if has_shapes and each.trace.suits(arguments.operands):
                return each
        trace_with = functools.partial(
            trace, self.function, arguments.for_trace(), operands, working
        )
        traced = trace_with()
        if traced.may_crowd and _is_crowded(traced.function):
            with suppress(CompileError):
                traced = trace_with(CROWDED)
        found = Specialization(self.function.__name__, traced)
        self._known.put(key, [found, *current][:_MAX_SPECIALIZATIONS])
        return found


def _is_crowded(function: Function) -> bool:
    return most_live_words(depth_first(pruned(function).body)) > _MOST_LIVE_WORDS


def _describe(arguments: Arguments) -> tuple[list[Operand], DType]:
    pairs = list(zip(arguments.operands, arguments.sources, strict=True))
    floats = [
        register_type(view.dtype).dtype if view.dtype.kind == "c" else view.dtype
        for view, (parameter, _, _) in pairs
        if isinstance(view, View)
        and parameter.annotation.role in PER_SAMPLE
        and category(view.dtype) in "fc"
    ]
    working = max(floats, key=lambda dtype: dtype.itemsize, default=FLOAT64)
    if working.itemsize == 2 and len(set(floats)) > 1:
        working = FLOAT32  # neither float16 nor bfloat16 holds the other
    pythons = {
        bool: Kind(BOOLEAN),
        int: Kind(INT64, weak=True),
        float: Kind(working, weak=True),
        complex: complex_kind(Kind(working, weak=True)),
    }
    operands = []
    for at, (operand, (parameter, _, dtype)) in enumerate(pairs):
        if isinstance(operand, View):
            role, shape = parameter.annotation.role, operand.shape
            share = shape[-1:] if role is Role.ROW else () if role in PER_SAMPLE else shape
            operands.append(Operand(Kind(operand.dtype), share))
        else:
            kind = pythons[type(operand)] if dtype is None else Kind(dtype)
            operands.append(Operand(kind, is_scalar=at not in arguments.states, number=operand))
    return operands, working
