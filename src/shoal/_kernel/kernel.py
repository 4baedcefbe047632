"""The public face of a kernel."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple, overload

from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._frontend.constants import import_value
from shoal._frontend.entry import converted
from shoal._frontend.kinds import known
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Number
from shoal._ir.printer import format_program
from shoal._kernel.arguments import Arguments
from shoal._kernel.call import Call, targets_of
from shoal._kernel.cluster.pickling import teach_cloudpickle
from shoal._kernel.definition import Definition
from shoal._kernel.interpreter import interpret, is_interpreting
from shoal._kernel.kept import portrait
from shoal._kernel.launching import warn_of_fraction
from shoal._kernel.options import Options
from shoal._passes.failures import Report
from shoal._runtime.devices import CPU, backend_of, cuda_compiler
from shoal._runtime.libraries import LazyArrayError
from shoal._runtime.threading_state import refuse_if_recording

_DEFAULTS = Options()


class Run(NamedTuple):
    """What `kernel.run` gives: the results, and each sample's `Status` and number of steps."""

    value: Any
    status: Any
    steps: Any


class Kernel:
    """A function of one sample, made by `@shoal.kernel`. Calling it runs a whole batch.

    Arguments bind as in Python and broadcast as for a NumPy ufunc. `out=` takes an array, or a
    tuple of them, for the results. If samples fail, a call raises `SampleError`.
    """

    __name__: str
    __qualname__: str
    _call_type = Call

    def __init__(self, definition: Definition, options: Options) -> None:
        self._definition, self._options = definition, options
        functools.update_wrapper(self, definition.function, updated=())

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """Run every sample, and return the results in the form of the function's `return`."""
        definition, options = self._definition, self._options
        if is_interpreting.get() and out is None:
            return interpret(definition, args, kwargs)
        parameters, values = definition.signature.bind(args, kwargs)
        shortcuts = definition.shortcuts if out is None and options.executor is None else None
        if shortcuts and (value := shortcuts.take(options, values)) is not NotImplemented:
            return value
        try:
            arguments = Arguments(parameters, values)
        except LazyArrayError:
            arguments = None
        if arguments is None or options.executor is not None:
            return self._in_parts(arguments, args, kwargs, out, Report.FIRST_FAILURE)
        call = self._call_type(options, arguments)
        results = call.run(definition, out, Report.FIRST_FAILURE)
        if shortcuts:
            shortcuts.learn(options, values, arguments, call.plan)
        return call.plan.trace.rebuild(iter(results))

    def run(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Run:
        """Like a call, but a sample that fails gets a status, and NaN (or 0) as its value."""
        try:
            arguments = Arguments(*self._definition.signature.bind(args, kwargs))
        except LazyArrayError:
            arguments = None
        if arguments is None or self._options.executor is not None:
            return Run(*self._in_parts(arguments, args, kwargs, out, Report.PER_SAMPLE))
        call = self._call_type(self._options, arguments)
        *results, status, steps = call.run(self._definition, out, Report.PER_SAMPLE)
        return Run(call.plan.trace.rebuild(iter(results)), status, steps)

    def python(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run one sample in the interpreter, where `print` and a debugger work."""
        return interpret(self._definition, args, kwargs)

    def options(self, **options: Any) -> "Kernel":
        """This kernel with other options. The two share their compiled code.

        device: where to run, moving the data there and the results back.
        stream: the stream to run on.
        n: the number of samples, when no argument gives one.
        max_steps: how many passes of its loops a sample may take.
        math: "fast" (to 4 ulp), "exact" (rounds as Python does) or "approximate" (in float32).
        schedule: "auto", "static" (one sample a lane) or "refill" (an idle lane takes the next).
        progress: whether a long run shows a bar.
        over: an ActiveSet (which needs `out=`) or a Partition, whose samples alone are run.
        executor: a Dask `Client` or a `concurrent.futures.Executor`, whose workers share the batch.
        """
        return type(self)(self._definition, self._options.updated(options))

    def source(self, /, *args: Any, target: str = "ir", out: Any = None, **kwargs: Any) -> str:
        """The code that this call would run, as "ir", "cuda" or "llvm". It needs no GPU."""
        if target not in ("ir", "cuda", "llvm"):
            raise ArgumentValueError(f'target must be "ir", "cuda" or "llvm", not {target!r}.')
        definition, options = self._definition, self._options
        arguments = Arguments(*definition.signature.bind(args, kwargs))
        targets, keys = targets_of(out)
        plan = definition.new_plan(arguments, targets, keys, options, Report.FIRST_FAILURE)
        is_cuda = target == "cuda" or (target == "ir" and plan.device is not CPU)
        compiler = cuda_compiler() if is_cuda else backend_of(CPU).compiler
        program = plan.specialization.program(
            compiler, plan.convention, options.math, options.schedule
        )
        return format_program(program) if target == "ir" else compiler.generate(program).source

    def _in_parts(
        self,
        arguments: Arguments | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        out: Any,
        report: Report,
    ) -> Any:
        """A call on an executor, or else, with no `arguments`, on Dask arrays."""
        subject = "a Dask array" if arguments is None else "executor="
        refuse_if_recording(f"{subject} cannot be used", "Make the call outside the recording.")
        self._options.require_unbound(subject)
        if arguments is None:
            from shoal._kernel.cluster.lazy import defer

            plan, results = defer(self, *self._definition.signature.bind(args, kwargs), out, report)
        else:
            from shoal._kernel.cluster.spreading import spread

            plan, results = spread(self, arguments, out, report)
        value = plan.trace.rebuild(iter(results))
        return (value, *results[-2:]) if report is Report.PER_SAMPLE else value

    def _traced_call(self, t: Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Inside another kernel it is a helper, whose annotations still convert."""
        try:
            parameters, values = self._definition.signature.bind(args, kwargs)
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
        return t.call(self._definition.function, *positional, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        teach_cloudpickle()
        return Kernel, (self._definition, self._options)

    def __repr__(self) -> str:
        return f"<shoal.kernel {self.__qualname__}>"


# All that `_traced_call` uses, so that a kernel which calls another can keep its trace.
portrait.PARTS[Kernel] = lambda k: (k.__name__, k._definition.function, k._definition.signature)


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
    """Make a function of one sample run on whole batches. It takes `Kernel.options`' keywords."""
    chosen = _DEFAULTS.updated(options)
    # Annotations that are kept as text may name the locals of whoever defines the kernel.
    scope = sys._getframe(1).f_locals

    def decorate(function: Callable[..., Any]) -> Kernel:
        if isinstance(function, Kernel):
            return function.options(**options)
        plain = getattr(function, "py_func", function)  # Numba keeps it there
        if not isinstance(plain, FunctionType):
            raise ArgumentTypeError(
                f"shoal.kernel needs a function written with def or lambda, not {function!r}. "
                "Call that from one, as in `lambda x: f(x)`; options go by keyword."
            )
        return Kernel(Definition(plain, scope), chosen)

    return decorate if function is None else decorate(function)
