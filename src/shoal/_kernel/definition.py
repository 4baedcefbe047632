"""A kernel's code and what has been worked out about it, shared by all its configurations."""

from collections.abc import Sequence
from types import FunctionType
from typing import Any

from shoal._errors import ArgumentOverflowError
from shoal._ir.types import register_type
from shoal._kernel.binding.arguments import Arguments, view_key
from shoal._kernel.code import CodeSource
from shoal._kernel.dispatch import Dispatcher
from shoal._kernel.options import Options
from shoal._kernel.plan import Plan
from shoal._kernel.recent import Recent
from shoal._kernel.templates import Prepared, prepared
from shoal._kernel.tracing import TracedSource
from shoal._passes.failures import Report
from shoal._runtime.bridges import VIEWS, Given
from shoal._runtime.launch import Launch
from shoal._runtime.views import View

_MOST_PLANS = 512


class Definition:
    """A source of code, with the plans and the warm calls that have been made from it.

    A function stands for its traced source. Its annotations may use the names in `scope`.
    One that is made from another has a `recipe`: the function and the arguments that make it again.
    """

    recipe: tuple[Any, ...] | None = None

    def __init__(
        self, source: CodeSource | FunctionType, scope: dict[str, Any] | None = None
    ) -> None:
        self.source = (
            source if isinstance(source, CodeSource) else TracedSource(source, scope or {})
        )
        self.signature = self.source.signature
        self._prepared: Recent[Prepared] = Recent(_MOST_PLANS)
        self._dispatchers: Recent[Dispatcher] = Recent(_MOST_PLANS)

    def dispatcher(self, options: Options, report: Report) -> Dispatcher:
        key = options.warm_key, report
        return self._dispatchers.get(key) or self._dispatchers.put(key, Dispatcher())

    def prepared(
        self,
        arguments: Arguments,
        targets: Sequence[Given | None],
        target_keys: tuple[Any, ...] | None,
        options: Options,
        report: Report = Report.FIRST_FAILURE,
    ) -> Prepared:
        key = (options.plan_key, report, arguments.static_key, *arguments.key)
        if arguments.parameters is not self.signature.parameters:
            key += (arguments.parameters,)
        if targets:
            key += (target_keys, *[t and view_key(t.view, t.library) for t in targets])
        operands, found = arguments.operands, self._prepared.get(key)
        if found is not None and not found.plan.contract.suits(operands):
            key += tuple(operands[at] for at in found.plan.contract.pinned_numbers)
            found = self._prepared.get(key)
        if found is None or not (
            found.plan.contract.is_current() and found.plan.contract.suits(operands)
        ):
            plan = Plan(self.source, arguments, targets, target_keys, options, report)
            found = self._prepared.put(key, prepared(plan, options))
        for at, dtype in found.plan.contract.narrowings:
            if not register_type(dtype).holds(operands[at]):
                raise ArgumentOverflowError(
                    f"The argument {found.plan.names[at]!r} is {operands[at]}, which does not fit "
                    f"the {dtype} that it is combined with. Pass wider arrays, or a float."
                )
        return found.limited(options.max_steps)

    def forget_stale(self) -> None:
        """Let go of the old values of globals, which no later trace will take the place of."""
        self._prepared.keep(lambda each: each.plan.contract.is_current())
        if isinstance(self.source, TracedSource):
            self.source.forget_stale()

    def launch(self, values: Sequence[Any], results: Sequence[View], options: Options) -> Launch:
        """For a small function of shoal's own, on numbers and on views of one device."""
        arguments = Arguments(*self.signature.bind(tuple(values), {}))
        targets = [Given(view, view, VIEWS) for view in results]
        template = self.prepared(arguments, targets, None, options).template
        return template.fill([*arguments.operands, *results])


class Configured:
    """A definition with options: what shoal's own modules need of a kernel."""

    def __init__(self, definition: Definition, options: Options) -> None:
        self._definition, self._options = definition, options


def definition_of(kernel: Any) -> Definition | None:
    """None for anything but a kernel."""
    return kernel._definition if isinstance(kernel, Configured) else None


def parts_of(kernel: Configured) -> tuple[Definition, Options]:
    return kernel._definition, kernel._options
