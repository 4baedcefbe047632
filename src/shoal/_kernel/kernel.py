"""The public face of a kernel."""

import functools
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, overload

from shoal._errors import ArgumentTypeError, ArgumentValueError, CompileError, ExchangeError
from shoal._frontend.constants import import_value
from shoal._frontend.entry import converted
from shoal._frontend.kinds import known
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Number
from shoal._ir.printer import format_program
from shoal._kernel import hooks
from shoal._kernel.binding import hints
from shoal._kernel.binding.arguments import Arguments, require_same_texts, targets_of
from shoal._kernel.binding.reading import Reading
from shoal._kernel.binding.signature import Parameters
from shoal._kernel.call import Call
from shoal._kernel.callables import annotated, definition_for
from shoal._kernel.cluster.pickling import teach_cloudpickle
from shoal._kernel.definition import Configured, Definition
from shoal._kernel.dispatch import Dispatcher
from shoal._kernel.fractions import warn_of_fraction
from shoal._kernel.hooks import is_compiling
from shoal._kernel.interpreter import interpret, is_interpreting
from shoal._kernel.kept import portrait
from shoal._kernel.lifting.families import with_lifted
from shoal._kernel.options import Options
from shoal._kernel.plan import Plan
from shoal._kernel.readings import explained, read
from shoal._kernel.tracing import TracedSource
from shoal._kernel.warm.text import MISSED
from shoal._passes.failures import Report
from shoal._runtime.bridges import LazyArrayError, is_transformed
from shoal._runtime.devices import CPU, backend_of, cuda_compiler
from shoal._runtime.threading_state import refuse_if_recording, unrepeatable
from shoal._runtime.transcript import Origin

_DEFAULTS = Options()


class Run(NamedTuple):
    """What `kernel.run` gives: the results, and each sample's `Status` and number of steps."""

    value: Any
    status: Any
    steps: Any


class Kernel(Configured):
    """A function of one sample, made by `@shoal.kernel`. Calling it runs a whole batch.

    Arguments bind as in Python and broadcast as for a NumPy ufunc. `out=` takes an array, or a
    tuple of them, for the results. If samples fail, a call raises `SampleError`.
    """

    __name__: str
    __qualname__: str

    def __init__(self, definition: Definition, options: Options) -> None:
        super().__init__(definition, options)
        self._signature, self._stream, self._live = (
            definition.signature,
            options.stream,
            options.live,
        )
        self._calls = definition.dispatcher(options, Report.FIRST_FAILURE)
        self._runs: Dispatcher | None = None
        if isinstance(source := definition.source, TracedSource):
            functools.update_wrapper(self, source.function, updated=())
            source.kernel = source.kernel if source.kernel() else weakref.ref(self)
        else:
            self.__name__ = self.__qualname__ = source.name

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """Run every sample, and return the results in the form of the function's `return`."""
        if is_compiling():
            return hooks.compiling().call(self, "__call__", args, {**kwargs, "out": out})
        if is_interpreting() and out is None:
            return self.python(*args, **kwargs)
        signature = self._signature
        if kwargs or len(args) != signature.arity:
            parameters, args = signature.bind(args, kwargs)
        else:
            parameters = signature.parameters
        value = self._calls.latest(parameters, self._stream, args, out, self._live)
        if value is MISSED:
            return self._dispatched(self._calls, Report.FIRST_FAILURE, parameters, args, out)
        return value

    def run(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Run:
        """Like a call, but a sample that fails gets a status, and NaN (or 0) as its value."""
        if is_compiling():
            return hooks.compiling().call(self, "run", args, {**kwargs, "out": out})  # type: ignore[no-any-return]
        signature, runs = self._signature, self._runs
        if kwargs or len(args) != signature.arity:
            parameters, args = signature.bind(args, kwargs)
        else:
            parameters = signature.parameters
        if runs is None:
            runs = self._runs = self._definition.dispatcher(self._options, Report.PER_SAMPLE)
        value: Run = runs.latest(parameters, self._stream, args, out, self._live)
        if value is MISSED:
            value = self._dispatched(runs, Report.PER_SAMPLE, parameters, args, out)
        return value

    def python(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run one sample in the interpreter, where `print` and a debugger work."""
        return interpret(self._traced(), args, kwargs)

    def options(self, **options: Any) -> "Kernel":
        """This kernel with other options. The two share their compiled code.

        device: where to run, moving the data there and the results back.
        stream: the stream to run on.
        n: the number of samples, when no argument gives one, or a shape that they broadcast with.
        max_steps: how many passes of its loops a sample may take.
        math: "fast" (to 4 ulp), "exact" (rounds as Python does) or "approximate" (in float32).
        schedule: "auto", "static" (one sample a lane) or "refill" (an idle lane takes the next).
        progress: whether a long run shows a bar.
        over: an ActiveSet (which needs `out=`) or a Partition, whose samples alone are run.
        executor: a Dask `Client` or a `concurrent.futures.Executor`, whose workers share the batch.
        annotations: a dict by parameter, which overrides the function's. Such a kernel has code
            of its own.
        """
        if is_compiling():
            return hooks.compiling().configured(self, options)  # type: ignore[no-any-return]
        definition = _with_annotations(self._definition, options.pop("annotations", None))
        return type(self)(definition, self._options.updated(options))

    def source(self, /, *args: Any, target: str = "ir", out: Any = None, **kwargs: Any) -> str:
        """The code that this call would run, as "ir", "cuda" or "llvm". It needs no GPU."""
        if target not in ("ir", "cuda", "llvm"):
            raise ArgumentValueError(f'target must be "ir", "cuda" or "llvm", not {target!r}.')
        source, options = self._traced(), self._options
        reading = read(self._definition, options, *source.signature.bind(args, kwargs))
        arguments = Arguments(reading.parameters, reading.values)
        plan = Plan(source, arguments, *targets_of(out), options, Report.FIRST_FAILURE)
        is_cuda = target == "cuda" or (target == "ir" and plan.device is not CPU)
        compiler = cuda_compiler() if is_cuda else backend_of(CPU).compiler
        program = source.find(arguments).program(
            compiler, plan.convention, options.math, options.schedule
        )
        return format_program(program) if target == "ir" else compiler.generate(program).source

    def _traced(self) -> TracedSource:
        if not isinstance(source := self._definition.source, TracedSource):
            raise ArgumentTypeError(
                f"The plugin {self.__name__!r} has no source, so it can only be called on its own."
            )
        return source

    def _dispatched(
        self, dispatcher: Dispatcher, report: Report, parameters: Parameters, values: Any, out: Any
    ) -> Any:
        definition, options = self._definition, self._options
        readings: list[Reading] = []

        def run(found: Reading, is_noted: bool) -> Any:
            readings[:] = [found]
            origins = {at: Origin((0, *x)) for at, x in enumerate(found.paths)} if is_noted else {}
            return call(definition, options, found.parameters, found.values, out, report, origins)

        def plan_and_run(is_noted: bool) -> Any:
            found = read(definition, options, parameters, values, is_hasty=True)
            try:
                return run(found, is_noted)
            except CompileError:
                if not found.doubts:
                    raise
            # What a function looks into may change with the globals that it reads.
            return run(read(definition, options, parameters, values), is_noted)

        try:
            return dispatcher.run(plan_and_run, parameters, self._stream, values, out, self._live)
        except CompileError as error:
            raise explained(error, parameters, values) from error.__cause__
        except (ArgumentTypeError, ExchangeError):
            if not any(is_transformed(x) for each in readings for x in each.values):
                raise
        (found,) = readings
        return hooks.transformed(definition, options, found.parameters, found.values, out, report)

    def _traced_call(self, t: Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Inside another kernel it is a helper, whose annotations still convert."""
        source = self._traced()
        try:
            parameters, values = source.signature.bind(args, kwargs)
        except ArgumentTypeError as error:
            t.refuse(str(error))
        given = {id(value) for value in (*args, *kwargs.values())}
        pairs = []
        for p, value in zip(parameters, values, strict=True):
            value = value if id(value) in given else import_value(t, value, p.name)
            if p.annotation.converts_to is int and _may_have_fraction(value):
                warn_of_fraction(self.__name__, p.name, "what another kernel passes it")
            pairs.append((p, value if value is None else converted(t, p.annotation, value)))
        positional = [value for p, value in pairs if not p.by_keyword]
        keywords = {p.name: value for p, value in pairs if p.by_keyword}
        return t.call(source.function, *positional, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        teach_cloudpickle()
        return Kernel, (self._definition, self._options)

    def __repr__(self) -> str:
        return f"<shoal.kernel {self.__qualname__}>"


def call(
    definition: Definition,
    options: Options,
    parameters: Parameters,
    values: Sequence[Any],
    out: Any = None,
    report: Report = Report.FIRST_FAILURE,
    origins: Mapping[int, Origin] = {},
) -> Any:
    """`flat_call`, with the results in the form of the function's `return`."""
    plan, results = flat_call(definition, options, parameters, values, out, report, origins)
    value = plan.contract.rebuild(iter(results))
    return Run(value, *results[-2:]) if report is Report.PER_SAMPLE else value


def flat_call(
    definition: Definition,
    options: Options,
    parameters: Parameters,
    values: Sequence[Any],
    out: Any,
    report: Report,
    origins: Mapping[int, Origin],
) -> tuple[Plan, Sequence[Any]]:
    """Plan a call in full and make it: here, on an executor, or lazily if it has Dask arrays."""
    values, origins = definition.signature.converted(values, origins)
    try:
        arguments = Arguments(parameters, values)
    except LazyArrayError:
        _require_unbound(options, "a Dask array")
        from shoal._kernel.cluster.lazy import defer  # which imports Dask

        plan, results = defer(definition, options, parameters, values, out, report)
    else:
        arguments = with_lifted(definition, arguments, options)
        require_same_texts(out, lambda: definition.source.find(arguments).contract)
        if options.executor is None:
            local = Call(definition, options, arguments, out, report, origins)
            plan, results = local.plan, local.run()
        else:
            _require_unbound(options, "executor=")
            from shoal._kernel.cluster.spreading import spread  # which few programs need

            plan, results = spread(definition, options, arguments, out, report)
    return plan, results


def _require_unbound(options: Options, subject: str) -> None:
    refuse_if_recording(f"{subject} cannot be used", "Make the call outside the recording.")
    options.require_unbound(subject)
    unrepeatable()


# All that `_traced_call` uses, so that a kernel which calls another can keep its trace.
portrait.PARTS[Kernel] = lambda kernel: (
    kernel.__name__,
    kernel._traced().function,
    kernel._traced().signature.declared(),
)


def _with_annotations(definition: Definition, marks: Any) -> Definition:
    return definition if marks is None else annotated(definition, hints.from_outside(marks))


def _may_have_fraction(value: Any) -> bool:
    if isinstance(value := known(value), Number):
        is_rounded = value.value.op in ("floor", "ceil", "trunc", "rint")
        return value.kind.category == "f" and not is_rounded
    return isinstance(value, float) and value % 1 > 0


@overload
def kernel(function: Callable[..., Any], /, **options: Any) -> Kernel: ...
@overload
def kernel(**options: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a function of one sample run on whole batches. It takes `Kernel.options`' keywords.

    The function may be a bound method, a `functools.partial` or a callable object.
    """
    marks = options.pop("annotations", None)
    chosen = _DEFAULTS.updated(options)
    # Annotations that are kept as text may name the locals of whoever defines the kernel.
    scope = sys._getframe(1).f_locals

    def decorate(function: Callable[..., Any]) -> Kernel:
        if isinstance(function, Kernel):
            return function.options(annotations=marks, **options)
        return Kernel(_with_annotations(definition_for(function, scope), marks), chosen)

    return decorate if function is None else decorate(function)
