"""A plugin as a kernel."""

from typing import Any, cast

from shoal._errors import ArgumentValueError
from shoal._kernel.binding.arguments import Arguments, targets_of, view_key
from shoal._kernel.definition import Definition, parts_of
from shoal._kernel.kernel import Kernel
from shoal._kernel.options import Options
from shoal._kernel.plan import Plan
from shoal._kernel.recent import Recent
from shoal._passes.failures import Report
from shoal.plugins._model import Entry
from shoal.plugins._source import BundledSource

_MOST_CHECKED = 512


class Plugin(Kernel):
    """A compiled kernel from a bundle. It is called like any kernel, but its types are fixed."""

    def __init__(self, definition: Definition, options: Options) -> None:
        super().__init__(definition, options)
        if options.live is not None or (options.math, options.schedule) != ("fast", "auto"):
            raise ArgumentValueError(
                f"The plugin {self.__name__!r} has its math and its schedule compiled in, and "
                "takes no ActiveSet. Set those two before the export, and use gather and scatter."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return plugin_of, (entry_of(self), self._options)

    def __repr__(self) -> str:
        return f"<shoal plugin {self.__name__!r}>"


def plugin_of(entry: Entry, options: Options | None = None) -> Plugin:
    options = options or Options(max_steps=entry.max_steps, n=entry.n)
    return Plugin(Definition(BundledSource(entry)), options)


def entry_of(plugin: Kernel) -> Entry:
    return cast(BundledSource, parts_of(plugin)[0].source).entry


class Checker:
    """A dry run of plugins' calls, which raises their arguments' errors but loads no code."""

    def __init__(self) -> None:
        self._plans: Recent[Plan] = Recent(_MOST_CHECKED)

    def __reduce__(self) -> tuple[Any, ...]:
        return Checker, ()

    def check(self, plugin: Kernel, kwargs: dict[str, Any], out: Any) -> None:
        definition, options = parts_of(plugin)
        parameters, values = definition.signature.bind((), kwargs)
        arguments = Arguments(parameters, definition.signature.converted(values, {})[0])
        targets, _ = targets_of(out)
        forms = [target and view_key(target.view, target.library) for target in targets]
        key = definition, options.plan_key, *arguments.key, *forms
        if (plan := self._plans.get(key)) is None:
            plan = Plan(definition.source, arguments, targets, None, options, Report.FIRST_FAILURE)
            self._plans.put(key, plan)
        plan.written_views(arguments.operands, targets)
