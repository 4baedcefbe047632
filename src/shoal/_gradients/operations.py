"""A kernel's call as a pure function of its values, whose derivatives are such functions too."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._frontend.contract import Contract, OutputForm
from shoal._frontend.derivatives import whole
from shoal._frontend.values import Builtin
from shoal._gradients.ordering import LEAST_ORDERED, Order
from shoal._ir.annotations import PER_SAMPLE, Annotation, Role
from shoal._ir.nodes import LoopKind, loops
from shoal._ir.types import INT64, DType
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.binding.signature import Parameter, Parameters
from shoal._kernel.definition import Definition
from shoal._kernel.dispatch import Dispatcher
from shoal._kernel.kernel import Run, flat_call
from shoal._kernel.lifting.families import with_lifted
from shoal._kernel.options import Options
from shoal._kernel.submission import submission_for
from shoal._kernel.tracing import TracedSource, TracedSpecialization
from shoal._passes.derivatives.marks import has_op
from shoal._passes.failures import Report
from shoal._passes.simplify import pruned
from shoal._runtime.bridges import given
from shoal._runtime.threading_state import this_thread
from shoal._runtime.transcript import Origin

_REPORTS = {
    Report.PER_SAMPLE: [OutputForm((), np.dtype(np.int8)), OutputForm((), INT64)],
    Report.WITH_STEPS: [OutputForm((), np.dtype(np.int32))],
}
_STEPS = Parameter("the steps", Annotation(Role.NUMBER), False)
_builtin = functools.cache(Builtin)
_SHADOW_ROLES = {Role.ROW: Role.ROW, Role.ACCUMULATOR: Role.TABLE}


class Form(NamedTuple):
    """What a call gives: one sample's `results`, and the places of the values that it changes."""

    results: list[OutputForm]
    written: list[int]
    contract: Contract
    follows_index: bool = True  # whether a sample's place in the batch has a say
    takes_steps: bool = False
    replays: bool = False  # whether it goes through a loop of steps again, and so cannot refill


@dataclass(frozen=True)
class Operation:
    """A kernel with its options and parameters. Its outputs are its results, and then the final
    contents of the arguments that it writes.

    One that gives tangents has the operation that they are of as its `base`. The last value of a
    derivative is each sample's number of steps, or None. It only helps to order the samples.
    """

    definition: Definition
    options: Options
    parameters: Parameters
    report: Report
    base: "Operation | None" = None
    is_backward: bool = False

    def form(self, stand_ins: Sequence[Any]) -> Form:
        """For values in which any array may be a view of no memory."""
        values, _ = self.definition.signature.converted(stand_ins, {})
        arguments = with_lifted(self.definition, Arguments(self.parameters, values), self.options)
        contract = (found := self.definition.source.find(arguments)).contract
        if arguments.lifted:
            dependencies = [*contract.watched, arguments.lifted.as_dependency()]
            contract = dataclasses.replace(contract, dependencies=dependencies)
        results = found.contract.outputs + _REPORTS.get(self.report, [])
        written = sorted(arguments.places[at] for at in found.written)
        traits = _traits(found) if isinstance(found, TracedSpecialization) else ()
        return Form(results, written, contract, *traits)

    def counting(self, form: Form) -> tuple["Operation", Form]:
        """The same, with the steps as its last result if a backward launch could use them."""
        is_plain = self.report is Report.FIRST_FAILURE and self.options.executor is None
        if not (is_plain and form.takes_steps):
            return self, form
        results = form.results + _REPORTS[Report.WITH_STEPS]
        return dataclasses.replace(self, report=Report.WITH_STEPS), form._replace(results=results)

    def steps_in(self, form: Form, outputs: Sequence[Any]) -> Any:
        return outputs[len(form.results) - 1] if self.report in _REPORTS else None

    def own_rank(self, at: int) -> int | None:
        """How many of a value's last axes are one sample's, or None if all samples share it."""
        annotation = self.parameters[at].annotation
        if annotation.role not in PER_SAMPLE:
            return None
        return 1 if annotation.role is Role.ROW else len(annotation.shape)

    def batch(self, shapes: Sequence[Any], broadcast: Callable[..., Any]) -> tuple[Any, ...]:
        """The batch's shape, from those of the values."""
        ranks = ((shape, self.own_rank(at)) for at, shape in enumerate(shapes))
        batches = [tuple(shape[: len(shape) - own]) for shape, own in ranks if own is not None]
        n = self.options.n
        try:
            shape = tuple(broadcast(n if isinstance(n, tuple) else (), *batches))
        except (ValueError, RuntimeError):
            raise ArgumentValueError(
                f"The arguments' batch shapes do not broadcast: {[*filter(None, batches)]}. Make "
                "them agree, or annotate an array that is not one number per sample as "
                "shoal.Vec[n] or shoal.Table."
            ) from None
        return (n,) if isinstance(n, int) and shape in ((), (1,)) else shape

    def run(self, values: Sequence[Any], out: Any = None) -> list[Any]:
        """The results for arrays that have memory. It writes its arguments in place."""
        planned, stream = self._planned, self.options.stream
        return list(_dispatcher(self)(planned, stream, tuple(values), out))

    def _planned(self, values: Sequence[Any], out: Any, is_noted: bool) -> Any:
        definition, options, parameters = self.definition, self.options, self.parameters
        origins = {at: Origin((0, at)) for at in range(len(values))} if is_noted else {}
        if (form := self._form_if_ordered(values)) is None:
            return (
                *flat_call(definition, options, parameters, values, out, self.report, origins)[1],
            )
        steps = given(values[-1], _STEPS.name)
        submission = submission_for([steps], (), options.target, options.stream)
        options = dataclasses.replace(options, over=Order(steps.view, submission.device))
        forms = [] if out else [(steps.view.shape + shape, dtype) for shape, dtype in form.results]
        targets = out or tuple(submission.result(*each) for each in forms)
        flat_call(definition, options, parameters, values, targets or None, self.report, origins)
        if submission.waits:
            submission.run()
        return out or tuple(submission.results())

    def _form_if_ordered(self, values: Sequence[Any]) -> Form | None:
        """None unless it is a backward launch that gains by running its samples in order."""
        is_here = self.options.executor is None and this_thread.recorder is None
        if not (is_here and self.is_backward and values[-1] is not None):
            return None
        steps = given(values[-1], _STEPS.name).view
        batch = self.batch([getattr(x, "shape", ()) for x in values], np.broadcast_shapes)
        if steps.size < LEAST_ORDERED or not steps.is_contiguous or steps.shape != batch:
            return None
        return form if (form := self.form(values)).replays else None

    def rebuilt(self, form: Form, results: Sequence[Any]) -> Any:
        """Results in the form in which the kernel returns them."""
        value = form.contract.rebuild(iter(results))
        return Run(value, *results[-2:]) if self.report is Report.PER_SAMPLE else value

    def tangents(self, gives_value: bool = False) -> "Operation":
        """The operation of the values, and then a tangent or None for each."""
        extra = tuple(
            _unweighted(f"{p.name}'s tangent", p.annotation.role, p.annotation.shape)
            for p in self.parameters
        )
        derived = self._derived(whole.tangents, gives_value, extra)
        return dataclasses.replace(
            derived, base=self, report=self.report if gives_value else derived.report
        )

    def cotangents(self, form: Form, wanted: tuple[int, ...], summed: Sequence[int]) -> "Operation":
        """The operation of the values, a shadow or None for each, and the results' cotangents.

        The shadows of the `summed` arguments are accumulators.
        """
        shadows = (
            _unweighted(
                f"{p.name}'s gradient",
                Role.ACCUMULATOR
                if at in summed
                else _SHADOW_ROLES.get(p.annotation.role, Role.NUMBER),
            )
            for at, p in enumerate(self.parameters)
        )
        given = (
            _unweighted(f"cotangent {at}", Role.ARRAY if shape else Role.NUMBER, shape)
            for at, (shape, _) in enumerate(form.contract.outputs)
        )
        derived = self._derived(whole.cotangents, wanted, (*shadows, *given))
        return dataclasses.replace(derived, is_backward=True)

    def _derived(self, body: Any, setting: Any, extra: Parameters) -> "Operation":
        extra = (*extra, _STEPS)
        definition = _definition(self.definition, self.parameters, body, setting, extra)
        # The call itself has reported the failures that it gives a status.
        is_quiet = self.report in (Report.PER_SAMPLE, Report.NOTHING)
        report, options = Report.NOTHING if is_quiet else Report.FIRST_FAILURE, self.options
        if options.progress:
            options = dataclasses.replace(options, progress=False)
        return Operation(definition, options, _parameters(self.parameters, extra), report)


def is_inexact(dtype: DType) -> bool:
    return dtype.kind in "fcV"


def function_of(definition: Definition) -> Any:
    if not isinstance(source := definition.source, TracedSource):
        raise ArgumentTypeError(
            f"The plugin {source.name!r} has no source, so it cannot be differentiated. Export "
            "shoal.grad or shoal.jacfwd of its kernel too."
        )
    return source.function


def with_parameters(function: Any, name: str, annotations: Sequence[Annotation]) -> Definition:
    """The definition of a function of `*values`, as if each had one of these annotations."""
    kind = inspect.Parameter.POSITIONAL_ONLY
    declared = [inspect.Parameter(f"x{at}", kind, annotation=x) for at, x in enumerate(annotations)]
    function.__signature__, function.__name__ = inspect.Signature(declared), name
    return Definition(function)


def _unweighted(name: str, role: Role, shape: tuple[int, ...] = ()) -> Parameter:
    return Parameter(name, Annotation(role, shape, sets_precision=False), False)


@functools.lru_cache(maxsize=512)
def _parameters(primals: Parameters, extra: Parameters) -> Parameters:
    """Their names must differ, though a derivative's own derivative would repeat some."""
    found: dict[str, Parameter] = {}
    for p in (*primals, *extra):
        name = p.name
        while name in found:
            name += "'"
        found[name] = Parameter(name, p.annotation, False)
    return tuple(found.values())


@functools.lru_cache(maxsize=512)
def _definition(
    base: Definition, parameters: Parameters, body: Any, setting: Any, extra: Parameters
) -> Definition:
    function, emit = function_of(base), _builtin(body)

    def derivative(*values: Any) -> Any:
        return emit(function, parameters, setting, *values[:-1])  # type: ignore[operator]

    vars(derivative)["stands_for"] = function
    annotations = [p.annotation for p in (*parameters, *extra)]
    return with_parameters(derivative, base.source.name, annotations)


@functools.lru_cache(maxsize=512)
def _dispatcher(operation: Operation) -> Dispatcher:
    return Dispatcher()


@functools.lru_cache(maxsize=512)
def _traits(specialization: TracedSpecialization) -> tuple[bool, bool, bool]:
    """The last three fields of its `Form`."""
    body = specialization.contract.function.body
    takes_steps = any(loop.kind is LoopKind.COUNTED for loop in loops(body))
    replays = any(
        loop.kind is LoopKind.REPLAYED
        for loop in loops(pruned(specialization.contract.function).body)
    )
    return has_op(body, "sample_index"), takes_steps, replays
