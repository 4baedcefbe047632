"""A kernel is pickled as a function would be: by name, or by value where cloudpickle does that."""

import copyreg
import importlib
import inspect
import sys
from types import FunctionType
from typing import Any

from shoal._errors import MissingNameError
from shoal._frontend.source import Texts, receive, texts_for
from shoal._kernel.definition import Definition


def teach_cloudpickle() -> None:
    """`__reduce__` is not told which pickler calls it, but cloudpickle has a table of its own."""
    if cloudpickle := sys.modules.get("cloudpickle"):
        cloudpickle.Pickler.dispatch_table[Definition] = _by_value


def _by_name(definition: Definition) -> tuple[Any, ...]:
    # Where the decorator has taken the function's name, pickle cannot find it by that name.
    function = definition.function
    if getattr(_lookup(*(name := _name(function))), "_definition", None) is definition:
        return _imported, name
    return Definition, (function, {})


def _by_value(definition: Definition) -> tuple[Any, ...]:
    function = definition.function
    module, found = function.__module__, _lookup(*_name(function))
    unimportable = "__main__", *sys.modules["cloudpickle"].list_registry_pickle_by_value()
    is_named = found is function or getattr(found, "_definition", None) is definition
    if is_named and not any(f"{module}.".startswith(f"{each}.") for each in unimportable):
        return _by_name(definition)
    # Annotations that are kept as text may use names that the body does not, which stay behind.
    signature, known = definition.signature._python, definition.signature._parameters
    declared = [
        p.replace(annotation=known[p.name].annotation) for p in signature.parameters.values()
    ]
    return _received, (function, inspect.Signature(declared), texts_for(function))


def _imported(module: str, qualified_name: str) -> Any:
    importlib.import_module(module)
    if not hasattr(found := _lookup(module, qualified_name), "_definition"):
        raise MissingNameError(
            f"The kernel {qualified_name} was pickled by name, but {module} has none such in this "
            "process. Define it at the top level of a module, or use options(executor=...)."
        )
    return found._definition


def _received(function: FunctionType, signature: inspect.Signature, texts: Texts) -> Definition:
    receive(texts)
    function.__signature__ = signature  # type: ignore[attr-defined]
    return Definition(function, {})


def _name(function: FunctionType) -> tuple[str, str]:
    return function.__module__, function.__qualname__


def _lookup(module: str, qualified_name: str) -> Any:
    found: Any = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, name, None)
    return found


copyreg.pickle(
    Definition, _by_name
)  # now, since multiprocessing copies the table before it pickles
