"""A kernel is pickled as a function would be: by name, or by value where cloudpickle does that."""

import copyreg
import importlib
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, cast

from shoal._errors import MissingNameError
from shoal._frontend.source import Texts, receive, texts_for
from shoal._kernel.definition import Definition, definition_of
from shoal._kernel.tracing import TracedSource


def teach_cloudpickle() -> None:
    """`__reduce__` is not told which pickler calls it, but cloudpickle has a table of its own."""
    if cloudpickle := sys.modules.get("cloudpickle"):
        cloudpickle.Pickler.dispatch_table[Definition] = _by_value


def _by_name(definition: Definition) -> tuple[Any, ...]:
    # Where the decorator has taken the function's name, pickle cannot find it by that name.
    function = _source(definition).function
    if definition_of(_lookup(*(name := _name(function)))) is definition:
        return _imported, name
    return definition.recipe or (Definition, (function, {}))


def _by_value(definition: Definition) -> tuple[Any, ...]:
    function = _source(definition).function
    module, found = function.__module__, _lookup(*_name(function))
    unimportable = "__main__", *sys.modules["cloudpickle"].list_registry_pickle_by_value()
    is_named = found is function or definition_of(found) is definition
    if is_named and not any(f"{module}.".startswith(f"{each}.") for each in unimportable):
        return _by_name(definition)
    if definition.recipe:
        return _remade, (
            texts_for(vars(function).get("stands_for") or function),
            *definition.recipe,
        )
    # Annotations that are kept as text may use names that the body does not, which stay behind.
    signature = _source(definition).signature.declared()
    return _received, (function, signature, texts_for(function))


def _imported(module: str, qualified_name: str) -> Any:
    importlib.import_module(module)
    if (found := definition_of(_lookup(module, qualified_name))) is None:
        raise MissingNameError(
            f"The kernel {qualified_name} was pickled by name, but {module} has none such in this "
            "process. Define it at the top level of a module, or use options(executor=...)."
        )
    return found


def _received(function: FunctionType, signature: inspect.Signature, texts: Texts) -> Definition:
    receive(texts)
    function.__signature__ = signature  # type: ignore[attr-defined]
    return Definition(function, {})


def _remade(texts: Texts, make: Callable[..., Definition], args: tuple[Any, ...]) -> Definition:
    receive(texts)
    return make(*args)


def _source(definition: Definition) -> TracedSource:
    return cast(TracedSource, definition.source)  # a plugin is pickled as its entry


def _name(function: FunctionType) -> tuple[str, str]:
    return function.__module__, function.__qualname__


def _lookup(module: str, qualified_name: str) -> Any:
    found: Any = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, name, None)
    return found


# Now, since multiprocessing copies the table before it pickles.
copyreg.pickle(Definition, _by_name)
