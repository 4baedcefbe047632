"""Calls: inlines Python functions, dispatches built-ins, and evaluates pure calls on constants."""

import ast
import functools
import inspect
import math
import operator
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from shoal._errors import CompileError, suggestion
from shoal._frontend import (
    aliasing,
    arrays,
    compile_time,
    constants,
    costly,
    exceptions,
    flow,
    foreign,
    installed,
    math_errors,
    recursion,
    swept_arguments,
    text,
)
from shoal._frontend.constants import name_of
from shoal._frontend.objects import classes, instances, members, subclasses
from shoal._frontend.quiet import quietly
from shoal._frontend.registry import FOLDED, PACKAGES, long_form_of, meaning_of
from shoal._frontend.source import local_names, source_of, yields
from shoal._frontend.staleness import fingerprint
from shoal._frontend.statements import Statements
from shoal._frontend.tracer import MAX_CALL_DEPTH, Frame, Join, Tracer
from shoal._frontend.values import (
    NUMBERS,
    PYTHON_NUMBERS,
    TRACED,
    Builtin,
    Choice,
    Closure,
    Container,
    Dict,
    Generator,
    Method,
    Number,
    Scope,
    Table,
    describe,
    tick,
)

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

# The functions that first look for a special method of their argument's class.
_PROTOCOLS: dict[Any, str] = {
    each: f"__{each.__name__}__"
    for each in (
        *(int, float, complex, round, divmod, len, reversed),
        *(operator.index, math.floor, math.ceil, math.trunc),
    )
}
_NUMERIC_PACKAGES = ("numpy", "math", "cmath", "scipy", "ml_dtypes")
# Wrappers that compute just what their plain function does.
_FAITHFUL_PACKAGES = ("numba", "jax", "jaxlib")


def call(t: Tracer, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if isinstance(function, Choice):
        return flow.each_case(t, lambda case: call(t, case, args, kwargs), function)
    if isinstance(function, Method):
        return call(t, function.function, (function.receiver, *args), kwargs)
    if isinstance(function, Closure):
        defaults = function.defaults, function.keyword_defaults
        inline = functools.partial(
            _inline, t, function.node, function.scope, defaults, args, kwargs
        )
        return inline() if t.in_builtin else recursion.call(t, function.node, None, inline)
    if isinstance(function, Builtin):
        return _call_builtin(t, function, function, args, kwargs)
    if (meaning := meaning_of(function)) is not None:
        return _call_known(t, function, meaning, args, kwargs)
    if type(function) is np.vectorize and not (function.signature or function.excluded):
        return _call_vectorized(t, function, args, kwargs)
    if exceptions.is_exception_class(function):
        return text.exception_of(t, function, args)
    if instances.is_new(function) and args:
        return instances.allocate(t, function, *args, **kwargs)
    if isinstance(function, members.SLOT_METHODS) and args:
        return instances.call_slot(t, function, *args, **kwargs)
    for package, meaning_in in PACKAGES.items():
        if foreign.module_of(function).startswith(package) and (meaning := meaning_in(function)):
            return call(t, meaning, args, kwargs)
    foreign.refuse_random(t, function)
    if compile_time.is_pure(function):
        return compile_time.call(t, function, *args, **kwargs)
    if not foreign.is_library_code(function):
        return _call_object(t, function, args, kwargs)
    try:
        return _call_object(t, function, args, kwargs)
    except CompileError:
        # What stops the compiler deep in a library is nothing that its caller could mend.
        name = foreign.full_name(function)
        t.refuse(f"A kernel cannot call {name}. {foreign.remedy_for(function)}")


def _call_known(t: Tracer, function: Any, meaning: Any, args: Args, kwargs: Kwargs) -> Any:
    if function in FOLDED and not kwargs and all(type(a) in PYTHON_NUMBERS for a in args):
        compile_time.require_bounded(t, function, *args)
        try:
            return constants.adopt(t, quietly(function, *args), weak=True)
        except (ArithmeticError, ValueError, TypeError):
            pass  # the compiled form has IEEE's answer, or the error
    if function in _PROTOCOLS and any(type(x) is not Number for x in args):
        if isinstance(args[0], Choice):
            return flow.each_case(t, lambda x: t.call(function, x, *args[1:], **kwargs), args[0])
        if method := members.special(t, args[0], _PROTOCOLS[function]):
            return t.call(method, *args[1:], **kwargs)
        if any(map(members.is_derived, args)):
            return t.call(function, *(members.base_of(t, x) for x in args), **kwargs)
    if t.frames and t.in_builtin:
        return _call_builtin(t, function, meaning, args, kwargs)
    if t.identities:
        aliasing.require_all_current(t, args)
    may_be_derived = t.has_subclasses and _is_numeric(function)
    if may_be_derived and subclasses.holds_derived(t, (*args, *kwargs.values())):
        return subclasses.apply(t, function, *args, **kwargs)
    if not t.handlers:
        return _call_builtin(t, function, meaning, args, kwargs)
    if any(isinstance(x, Choice) for x in args):
        return flow.each_case(t, lambda *cases: t.call(function, *cases, **kwargs), *args)
    math_errors.before_call(t, function, args)
    result = _call_builtin(t, function, meaning, args, kwargs)
    math_errors.after_call(t, function, args, result)
    return result


@functools.cache
def _is_numeric(function: Any) -> bool:
    """Whether a built-in takes numbers and arrays, where others take any objects."""
    is_numeric = foreign.module_of(function).partition(".")[0] in _NUMERIC_PACKAGES
    return function is range or (is_numeric and function is not math.prod)


def _call_builtin(t: Tracer, function: Any, meaning: Any, args: Args, kwargs: Kwargs) -> Any:
    swept_arguments.check_call(t, function, args)
    is_traced = not isinstance(meaning, Builtin)
    run = meaning if is_traced else meaning.run
    if problem := _mismatch(run, len(args) + (not is_traced), tuple(kwargs)):
        if compile_time.is_pure(function) and constants.is_constant(t, *args, *kwargs.values()):
            return compile_time.call(t, function, *args, **kwargs)
        if (longer := long_form_of(function)) not in (None, meaning):
            return _call_builtin(t, function, longer, args, kwargs)
        name = "this method" if function is meaning else name_of(function)
        t.refuse(f"In a kernel, {name} does not take these arguments: {problem}.")
    if is_traced:
        return call(t, run, args, kwargs)
    return flow.each_case(t, functools.partial(run, t, **kwargs), *args)


@functools.lru_cache(maxsize=4096)
def _mismatch(function: Any, positional: int, keywords: tuple[str, ...]) -> str:
    """Why a function cannot take such arguments, or nothing if it can."""
    try:
        inspect.signature(function).bind(*range(positional), **dict.fromkeys(keywords))
    except TypeError as error:
        return str(error)
    return ""


def _call_object(t: Tracer, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if isinstance(function, FunctionType):
        return _call_function(t, function, args, kwargs)
    if isinstance(function, MethodType):
        receiver = constants.import_value(t, function.__self__, "self")
        return call(t, function.__func__, (receiver, *args), kwargs)
    if isinstance(function, type) and function.__module__ != "builtins":
        return instances.construct(t, function, *args, **kwargs)
    if not isinstance(function, TRACED):
        if hasattr(type(function), "_traced_call"):  # another kernel
            return function._traced_call(t, args, kwargs)
        if members.find(t, type(function), "__call__")[0] is functools.partial:
            bound = constants.import_value(t, function.args, "args")
            keywords = t.read(constants.import_value(t, function.keywords, "keywords").slot)
            return call(t, function.func, (*bound, *args), keywords | kwargs)
        if (plain := _plain_function(function)) is not None:
            result = call(t, plain, args, kwargs)
            is_kept = type(function) is members.CACHED_FUNCTION and isinstance(
                result, Container | Table
            )
            if is_kept and constants.is_constant(t, *args, *kwargs.values()):
                key = fingerprint(constants.export_value(t, (args, *kwargs.items())))
                return aliasing.cached(t, (function, key), result)
            return result
    if method := members.special(t, function, "__call__"):
        return call(t, method, args, kwargs)
    if not callable(function):
        raises = TypeError if function is None or isinstance(function, NUMBERS) else None
        hint = " Is a * missing? To pass a function, annotate the argument as shoal.Static."
        t.refuse(f"This is {describe(function)}, which cannot be called.{hint}", raises)
    t.refuse(f"A kernel cannot call {name_of(function)}. Call it outside, and pass the result in.")


def _plain_function(wrapper: Any) -> Any:
    """The function inside a wrapper that is known to add nothing to what it computes."""
    definer = classes.lookup(type(wrapper), "__call__")[0]
    is_faithful = definer.__module__.partition(".")[0] in _FAITHFUL_PACKAGES
    if is_faithful or definer in (staticmethod, members.CACHED_FUNCTION):
        return getattr(wrapper, "py_func", None) or getattr(wrapper, "__wrapped__", None)
    return None


def _call_vectorized(t: Tracer, function: Any, args: Args, kwargs: Kwargs) -> Any:
    plain, types = (constants.observe_attribute(t, function, name) for name in ("pyfunc", "otypes"))
    apply = functools.partial(t.call, plain, **kwargs)
    result = costly.looped_if_it_solves(
        t,
        (function, t.frames[-1].node),
        functools.partial(arrays.elementwise, t, apply, *args, is_pure=False),
        functools.partial(costly.elementwise, t, apply, *args, is_pure=False),
    )
    return t.call(np.astype, result, types[0]) if len(types or "") == 1 else result


def _call_function(t: Tracer, function: FunctionType, args: Args, kwargs: Kwargs) -> Any:
    if function.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        t.refuse(f"{function.__name__} is async, which a kernel cannot be. Use a plain function.")
    source = source_of(function)
    if not source.internal:
        constants.observe_attribute(t, function, "__code__")
        if keywords := function.__kwdefaults__:
            constants.observe_attribute(t, function, "__kwdefaults__")
            constants.watch(t, (id(keywords), "items"), lambda: (*keywords, *keywords.values()))
        if function.__defaults__:
            constants.observe_attribute(t, function, "__defaults__")
    outside = Scope(frozenset(), None, function, source, 0)
    defaults = function.__defaults__ or (), function.__kwdefaults__ or {}
    inline = functools.partial(_inline, t, source.node, outside, defaults, args, kwargs, True)
    if source.internal:
        return inline()
    if source.is_installed and not t.in_constant_call:
        inline = functools.partial(installed.call, t, inline, function, *args, **kwargs)
    return recursion.call(t, source.node, (function, args, (*kwargs.items(),)), inline)


def _inline(
    t: Tracer,
    node: ast.FunctionDef | ast.Lambda,
    parent: Scope,
    defaults: tuple[Args, Kwargs],
    args: Args,
    kwargs: Kwargs,
    imports: bool = False,
) -> Any:
    name = getattr(node, "name", "<lambda>")
    if len(t.frames) >= MAX_CALL_DEPTH:
        recursion.refuse_depth(t)
    t.spend()
    # A stand-in for a library's function may lack what that has.
    raises = TypeError if parent.source.is_users else None
    bound = _bind(t, name, node.args, (args, kwargs), raises)
    positional = [p.arg for p in (*node.args.posonlyargs, *node.args.args)]
    fallbacks = dict(zip(reversed(positional), reversed(defaults[0]), strict=False)) | defaults[1]
    for parameter in (*positional, *(p.arg for p in node.args.kwonlyargs)):
        if parameter not in bound:
            if parameter not in fallbacks:
                t.refuse(f"The call of {name} lacks its argument {parameter!r}.", raises)
            value = fallbacks[parameter]
            bound[parameter] = constants.import_value(t, value, parameter) if imports else value

    def body(consume: Callable[[Any], None] | None, returns: Join) -> Any:
        scope = Scope(local_names(node), parent, parent.function, parent.source, tick())
        statements = Statements(t, scope, returns, consume)
        for parameter, value in bound.items():
            statements.assign(ast.Name(parameter), value)
        if isinstance(node, ast.Lambda):
            return statements.visit(node.body)
        return statements.run(node.body)

    def run(consume: Callable[[Any], None] | None = None) -> Any:
        with t.in_frames(*t.frames, Frame(parent.source, name, node.lineno, guard=t.b.guard)):
            result = flow.region(t, functools.partial(body, consume))
            t.frames[-1].line = node.lineno
            if len(t.frames) == 1:
                result = flow.without_none(t, result)
            return t.usable(result, f"The result of {name}")

    def generate(consume: Callable[[Any], None]) -> None:
        items = functools.partial(run, t.as_here(consume))
        items() if parent.source.internal else recursion.call(t, (node, "items"), None, items)

    if t.frames and yields(node):
        return Generator(generate, t.slot(False))
    return run()


def _bind(
    t: Tracer,
    name: str,
    parameters: ast.arguments,
    given: tuple[Args, Kwargs],
    raises: type[Exception] | None,
) -> Kwargs:
    args, kwargs = given
    positional = [p.arg for p in (*parameters.posonlyargs, *parameters.args)]
    by_keyword = [p.arg for p in (*parameters.args, *parameters.kwonlyargs)]
    bound, extra = dict(zip(positional, args, strict=False)), Kwargs()
    if parameters.vararg:
        bound[parameters.vararg.arg] = args[len(positional) :]
    elif len(args) > len(positional):
        count = f"but is given {len(args)}"
        t.refuse(f"{name} takes {len(positional)} positional arguments, {count}.", raises)
    for key, value in kwargs.items():
        if key in by_keyword and key in bound:
            t.refuse(f"{name} is given its argument {key!r} twice.", raises)
        if key not in by_keyword and not parameters.kwarg:
            t.refuse(f"{name} has no argument {key!r}.{suggestion(key, by_keyword)}", raises)
        (bound if key in by_keyword else extra)[key] = value
    if parameters.kwarg:
        bound[parameters.kwarg.arg] = Dict(t.slot(extra))
    return bound
