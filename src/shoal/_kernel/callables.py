"""Definitions of what is no plain function, and of functions that are annotated from outside."""

import functools
import inspect
from types import FunctionType, MethodType
from typing import Any, cast

from shoal._errors import ArgumentTypeError, suggestion
from shoal._kernel.binding import hints
from shoal._kernel.binding.hints import Hints
from shoal._kernel.definition import Definition, definition_of
from shoal._kernel.tracing import TracedSource

_UNWRAP = " It is decorated, so call it from a function that has the parameters to annotate."


def definition_for(target: Any, scope: dict[str, Any] | None = None) -> Definition:
    """Pickles of a method's kernel name this function."""
    plain = getattr(target, "py_func", target)  # Numba keeps it there
    if isinstance(plain, FunctionType):
        return Definition(plain, scope)
    inner, signature = _inner_function(target), signature_of(target, scope or {})
    if inner is None and not isinstance(target, functools.partial):
        raise ArgumentTypeError(
            "shoal.kernel needs a function written with def or lambda, or a method, a partial or "
            f"a callable object, not {target!r}. Call that from one, as in `lambda x: f(x)`; "
            "options go by keyword."
        )

    def call(*args: Any, **kwargs: Any) -> Any:
        return target(*args, **kwargs)

    call.__name__ = call.__qualname__ = _name_of(target)
    call.__doc__ = (inner or target).__doc__
    vars(call).update(__signature__=signature, stands_for=inner)
    definition = Definition(cast(FunctionType, call))
    definition.recipe = definition_for, (target,)
    return definition


@functools.lru_cache(maxsize=256)
def annotated(base: Definition, given: Hints) -> Definition:
    """Pickles of a kernel with `annotations=` name this function."""
    if not isinstance(source := base.source, TracedSource):
        raise ArgumentTypeError(
            f"The plugin {source.name!r} is compiled, so it takes no annotations."
        )
    declared, marks = source.signature.declared().parameters, dict(given)
    # Only a decorator knows what it passes on, and in which place.
    remedy = _UNWRAP * hasattr(source.function, "__wrapped__")
    for name in marks.keys() - declared.keys():
        raise ArgumentTypeError(
            f"annotations names {name!r}, but {source.name} has no such parameter."
            f"{suggestion(str(name), declared)} Its parameters are {', '.join(declared)}.{remedy}"
        )
    changed = [p.replace(annotation=marks.get(name, p.annotation)) for name, p in declared.items()]
    definition = Definition(TracedSource(source.function, {}, inspect.Signature(changed)))
    definition.recipe = annotated, (base, given)
    return definition


def signature_of(target: Any, scope: dict[str, Any]) -> inspect.Signature | None:
    """The parameters that are left to a caller, with their annotations understood."""
    if (definition := definition_of(target)) and isinstance(definition.source, TracedSource):
        return definition.source.signature.declared()
    if isinstance(target, FunctionType):
        found = inspect.signature(target, follow_wrapped=False).parameters.values()
        marked = [p.replace(annotation=hints.of_parameter(target, p, scope)) for p in found]
        return inspect.Signature(marked)
    if (within := _within(target)) is None:
        try:
            return inspect.signature(target)
        except (TypeError, ValueError):
            return None
    if (signature := signature_of(within, scope)) is None:
        return None

    def stand_in(*_: Any) -> None: ...

    vars(stand_in)["__signature__"] = signature
    try:
        if isinstance(target, functools.partial):
            return inspect.signature(functools.partial(stand_in, *target.args, **target.keywords))
        is_bound = isinstance(target, MethodType)
        return inspect.signature(functools.partial(stand_in, None) if is_bound else stand_in)
    except ValueError:
        raise ArgumentTypeError(
            f"{_name_of(within)} does not take the arguments that are bound to it."
        ) from None


def _within(target: Any) -> Any:
    """What a call of a method, a partial, a wrapper or an object is handed on to."""
    if isinstance(target, functools.partial):
        return target.func
    if isinstance(target, MethodType):
        return target.__func__
    if isinstance(target, type):
        return None
    if isinstance(wrapped := getattr(target, "__wrapped__", None), FunctionType | MethodType):
        return wrapped
    return target.__call__ if callable(target) and inspect.ismethod(target.__call__) else None


def _inner_function(target: Any) -> FunctionType | None:
    while not isinstance(target, FunctionType | None):
        target = _within(target)
    return target


def _name_of(target: Any) -> str:
    if isinstance(target, functools.partial):
        return _name_of(target.func)
    return str(getattr(target, "__name__", type(target).__name__))
