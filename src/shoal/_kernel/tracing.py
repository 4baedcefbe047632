"""Code that comes from a Python function: its traces, and what is compiled from them."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

import shoal._scientific  # noqa: F401 (tells the registry where its routines are)
from shoal._backends.interface import Compiler
from shoal._errors import CompileError
from shoal._frontend.contract import Contract
from shoal._frontend.entry import Operand, Prepare, Trace, trace
from shoal._frontend.kinds import complex_kind
from shoal._frontend.placing import CROWDED
from shoal._frontend.source import remember
from shoal._frontend.values import Kind
from shoal._ir.annotations import PER_SAMPLE, Role
from shoal._ir.checker import check_program
from shoal._ir.flat import digest_of
from shoal._ir.liveness import most_live_words
from shoal._ir.nodes import values
from shoal._ir.program import Function, Param, Program
from shoal._ir.types import BOOLEAN, FLOAT32, FLOAT64, INT64, DType, Type, category, register_type
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.binding.magnitudes import bits_for
from shoal._kernel.binding.signature import FunctionSignature
from shoal._kernel.code import CodeSource, Compiled, Specialization
from shoal._kernel.kept.traces import Request, found_or_made
from shoal._kernel.recent import Recent
from shoal._passes.convention import Convention
from shoal._passes.derivatives.marks import has_op
from shoal._passes.order import depth_first
from shoal._passes.pipeline import lower, optimize
from shoal._passes.python_ints import may_overflow
from shoal._passes.simplify import pruned
from shoal._passes.split import is_worth_refilling, split
from shoal._process.forks import cached_property
from shoal._runtime.compiled import Generated, Job, executable_for
from shoal._runtime.devices import Device, backend_of
from shoal._runtime.log import logger
from shoal._runtime.notice import Notice
from shoal._runtime.views import View

# A schedule of the library's own, for kernels without loops.
MERGED = "merged"


_MAX_SPECIALIZATIONS = 256
# Six times a GPU thread's registers. So much spills that a solver's loops over memory are about as
# fast, and they compile in a fraction of the time. Lighter work may lose by it on a GPU.
_MOST_LIVE_WORDS = 1500


class TracedSpecialization(Specialization):
    """A trace, and its code for each device and convention that it has been called with."""

    contract: Trace

    def __init__(self, name: str, traced: Trace, notice: Notice | None = None) -> None:
        accesses = (v for v in values(traced.function.body) if v.op in ("store", "atomic_add"))
        written = frozenset(value.attr.operand for value in accesses)
        super().__init__(name, traced, traced.function.sites, written)
        self._compiled: dict[tuple[Any, ...], Compiled] = {}
        self._notice = notice or Notice(name)  # the first compile goes on with the trace's clock
        self._optimized = functools.cache(
            lambda math, bits, is_gpu: optimize(traced.function, math, dict(bits), is_gpu)
        )

    def integer_bits(self, arguments: Arguments) -> tuple[tuple[int, int], ...]:
        """The sizes of the Python ints that a call shares, if those can spare it some tests."""
        pairs = enumerate(zip(arguments.operands, arguments.sources, strict=True))
        sizes = [
            (at, bits_for(x)) for at, (x, source) in pairs if type(x) is int and source[2] is None
        ]
        return tuple(sizes) if sizes and self._may_overflow else ()

    @cached_property
    def _may_overflow(self) -> bool:
        return may_overflow(self.contract.function)

    def program(
        self, compiler: Compiler, convention: Convention, math: str, schedule: str
    ) -> Program:
        is_gpu = compiler.is_gpu and has_op(self.contract.function.body, "on_gpu")
        function: Function = self._optimized(math, convention.integer_bits, is_gpu)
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
            notice, self._notice = self._notice, Notice(self.name)
            self._compiled[key] = notice.during(lambda: self._load(*key))
        return self._compiled[key]

    def job(
        self,
        compiler: Compiler,
        convention: Convention,
        math: str,
        schedule: str,
        label: str,
        fixed_params: dict[Param, Type | None] | None = None,
    ) -> Job:
        """The work of the passes and the emitter, in a form that the cache can spare."""

        def generate() -> Generated:
            program = self.program(compiler, convention, math, schedule)
            program.fixed_params = fixed_params
            code, params = compiler.generate(program), tuple(program.params())
            return Generated(code, params, program.can_fail, program.step is not None)

        key = self._digest, repr(convention), math, schedule, repr(fixed_params)
        return Job(key, generate, label)

    @cached_property
    def _digest(self) -> str:
        return digest_of(self.contract.function)

    def _load(self, device: Device, convention: Convention, math: str, schedule: str) -> Compiled:
        label = f"{self.name} on {device}"
        job = self.job(backend_of(device).compiler, convention, math, schedule, label)
        executable, generated = executable_for(job, device)
        logger.debug("%s: schedule is %s", label, "refill" if generated.is_split else "static")
        return Compiled(executable, generated.params, generated.can_fail)


class TracedSource(CodeSource):
    """A Python function, which is traced for each set of argument types."""

    signature: FunctionSignature
    # A weak reference to a kernel of it, and the code that first called that.
    kernel: Callable[[], Any] = type(None)
    caller: CodeType | None = None

    def __init__(
        self, function: FunctionType, scope: dict[str, Any], given: inspect.Signature | None = None
    ) -> None:
        """A signature that is `given` takes the place of the function's own."""
        remember(function)
        self.function, self.name = function, function.__name__
        self.signature = FunctionSignature(function, scope, given)
        self._known: Recent[list[TracedSpecialization]] = Recent(_MAX_SPECIALIZATIONS)
        # By parameters and compile-time values, a trace in which nothing has had to be lifted.
        self.folded: Recent[Contract] = Recent(_MAX_SPECIALIZATIONS)

    def forget_stale(self) -> None:
        self.folded.keep(Contract.is_current)
        self._known.keep(lambda found: any(each.contract.is_current() for each in found))

    def find(self, arguments: Arguments) -> TracedSpecialization:
        operands, working = _describe(arguments)
        types = [(kind, len(shape), is_scalar) for kind, shape, is_scalar, _ in operands]
        key = (arguments.parameters, working, arguments.static_key, *types)
        known = lifted.variant.known if (lifted := arguments.lifted) else self._known
        current: list[TracedSpecialization] = [
            each for each in known.get(key) or () if each.contract.is_current()
        ]
        for each in current:
            pinned = each.contract.pinned_extents.items()
            has_shapes = all(operands[at].shape[axis] == extent for (at, axis), extent in pinned)
            if has_shapes and each.contract.suits(arguments.operands):
                return each
        request = Request(self.function, arguments.for_trace(), operands, working)
        notice = Notice(self.name)
        make = functools.partial(_traced, request, lifted.prepare if lifted else None)
        traced = notice.during(make if lifted else lambda: found_or_made(request, make))
        found = TracedSpecialization(self.name, traced, notice)
        known.put(key, [found, *current][:_MAX_SPECIALIZATIONS])
        return found


def _traced(request: Request, prepare: Prepare | None) -> Trace:
    traced = trace(*request, None, prepare)
    if traced.may_crowd and _is_crowded(traced.function):
        with suppress(CompileError):
            return trace(*request, CROWDED, prepare)
    return traced


def _is_crowded(function: Function) -> bool:
    return most_live_words(depth_first(pruned(function).body)) > _MOST_LIVE_WORDS


def _describe(arguments: Arguments) -> tuple[list[Operand], DType]:
    pairs = list(zip(arguments.operands, arguments.sources, strict=True))
    floats = [
        register_type(view.dtype).dtype if view.dtype.kind == "c" else view.dtype
        for view, (parameter, _, _) in pairs
        if isinstance(view, View)
        and parameter.annotation.role in PER_SAMPLE
        and parameter.annotation.sets_precision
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
