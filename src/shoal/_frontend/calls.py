"""Calls: inlines Python functions, dispatches built-ins, and evaluates pure calls on constants."""

import ast
import dataclasses
import enum
import functools
import inspect
import itertools
import os
import sys
import warnings
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from shoal._errors import CompileError, suggestion
from shoal._frontend import arrays, attributes, constants, flow, sweeps
from shoal._frontend.constants import name_of
from shoal._frontend.registry import FOLDED, FUNCTIONS, meaning_of
from shoal._frontend.source import local_names, source_of
from shoal._frontend.statements import Statements
from shoal._frontend.tracer import MAX_CALL_DEPTH, MAX_UNROLLING, Frame, Join, Tracer
from shoal._frontend.values import (
    PYTHON_NUMBERS,
    TRACED,
    Builtin,
    Choice,
    Closure,
    Dict,
    Method,
    Record,
    Scope,
    describe,
    tick,
)

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_PURE_MODULES = {"math", "cmath", "operator", "_operator", "itertools", "fractions", "numpy"}
_PURE_MODULES |= {"statistics", "scipy.special", "scipy.linalg"}
_STANDARD_LIBRARY = os.path.dirname(inspect.__file__)
_LIBRARIES = {"numpy", "scipy", "pandas", "sympy", "mpmath", "torch", "cupy", "jax"}
_PURE_BUILTINS = (str, repr, format, ord, chr, bin, hex, set, frozenset, slice)
_IMPURE_NUMPY = ("load", "save", "from", "gen", "memmap", "set", "copyto", "put", "place", "fill_")


def call(t: Tracer, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if isinstance(function, Choice):
        return flow.each_case(t, lambda case: call(t, case, args, kwargs), function)
    if isinstance(function, Method):
        return call(t, function.function, (function.receiver, *args), kwargs)
    if isinstance(function, Closure):
        defaults = function.defaults, function.keyword_defaults
        return _inline(t, function.node, function.scope, defaults, args, kwargs)
    if isinstance(function, Builtin):
        return _call_builtin(t, function, function, args, kwargs)
    if (meaning := meaning_of(function)) is not None:
        if function in FOLDED and not kwargs and all(type(a) in PYTHON_NUMBERS for a in args):
            try:
                return constants.adopt(t, constants.quietly(function, *args), weak=True)
            except (ArithmeticError, ValueError, TypeError):
                pass  # the compiled form has IEEE's answer, or the error
        return _call_builtin(t, function, meaning, args, kwargs)
    if isinstance(function, np.vectorize) and not (function.signature or function.excluded):
        return _call_vectorized(t, function, args, kwargs)
    _refuse_random(t, function)
    if _is_pure(function):
        return _call_at_compile_time(t, function, args, kwargs)
    if not _is_library_code(function):
        return _call_object(t, function, args, kwargs)
    try:
        return _call_object(t, function, args, kwargs)
    except CompileError:
        # What stops the compiler deep in a library is nothing that its caller could mend.
        t.refuse(f"A kernel cannot call {_full_name(function)}. {_remedy(function)}")


def _call_builtin(t: Tracer, function: Any, meaning: Any, args: Args, kwargs: Kwargs) -> Any:
    sweeps.check_call(t, function, args)
    is_traced = not isinstance(meaning, Builtin)
    run = meaning if is_traced else meaning.run
    if problem := _mismatch(run, len(args) + (not is_traced), tuple(kwargs)):
        if _is_pure(function) and _all_constant(t, args, kwargs):
            return _call_at_compile_time(t, function, args, kwargs)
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
        return call(t, function.__func__, (function.__self__, *args), kwargs)
    if isinstance(function, functools.partial):
        bound = constants.import_value(t, function.args, "args")
        keywords = t.read(constants.import_value(t, function.keywords, "keywords").slot)
        return call(t, function.func, (*bound, *args), keywords | kwargs)
    if isinstance(function, type) and function.__module__ != "builtins":
        return _construct(t, function, args, kwargs)
    if not isinstance(function, TRACED):
        if attributes.special_method(function, "__call__"):
            constants.observe_attribute(t, type(function), "__call__")
        if hasattr(type(function), "_traced_call"):  # another kernel
            return function._traced_call(t, args, kwargs)
        if _is_own_wrapper(function):
            return call(t, attributes.special_method(function, "__call__"), args, kwargs)
        # Numba's and functools' wrappers keep the plain function.
        plain = getattr(function, "py_func", None) or getattr(function, "__wrapped__", None)
        if isinstance(plain, FunctionType):
            return _call_function(t, plain, args, kwargs)
    if method := attributes.special_method(function, "__call__"):
        return call(t, method, args, kwargs)
    if function is print:
        t.refuse("A kernel cannot print. Return the value, or run one sample with kernel.python().")
    if function is warnings.warn:
        t.refuse("A kernel cannot warn. Return a flag, or use `raise` to fail the sample.")
    if not callable(function):
        hint = " Is a * missing? To pass a function, annotate the argument as shoal.Static."
        t.refuse(f"This is {describe(function)}, which cannot be called.{hint}")
    t.refuse(f"A kernel cannot call {name_of(function)}. Call it outside, and pass the result in.")


def _is_own_wrapper(function: Any) -> bool:
    """Whether this is an instance of the user's class, whose `__call__` may do anything."""
    package = type(function).__module__.partition(".")[0]
    is_foreign = package == "numba" or package in _LIBRARIES
    return not is_foreign and attributes.special_method(function, "__call__") is not None


def _call_vectorized(t: Tracer, function: Any, args: Args, kwargs: Kwargs) -> Any:
    apply = functools.partial(t.call, function.pyfunc, **kwargs)
    result = arrays.elementwise(t, apply, *args, is_pure=False)
    types = function.otypes or ""
    return t.call(np.astype, result, types[0]) if len(types) == 1 else result


def _call_function(t: Tracer, function: FunctionType, args: Args, kwargs: Kwargs) -> Any:
    if t.frames and function.__code__.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE):
        t.refuse(f"{function.__name__} uses yield or async, which a kernel cannot. Return a list.")
    source = source_of(function)
    if not source.internal:
        constants.observe_attribute(t, function, "__code__")
        if keywords := function.__kwdefaults__:
            constants.observe(t, (id(keywords), "items"), lambda: (*keywords, *keywords.values()))
        if function.__defaults__:
            constants.observe_attribute(t, function, "__defaults__")
    outside = Scope(frozenset(), None, function, source, 0)
    return _inline(
        t,
        source.node,
        outside,
        (function.__defaults__ or (), function.__kwdefaults__ or {}),
        args,
        kwargs,
        imports=True,
    )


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
        t.refuse(
            f"Calls nest more than {MAX_CALL_DEPTH} deep. Recursion must end by conditions that "
            "are known at compile time; otherwise write it as a loop."
        )
    t.spend()
    bound = _bind(t, name, node.args, args, kwargs)
    positional = [p.arg for p in (*node.args.posonlyargs, *node.args.args)]
    fallbacks = dict(zip(reversed(positional), reversed(defaults[0]), strict=False)) | defaults[1]
    for parameter in (*positional, *(p.arg for p in node.args.kwonlyargs)):
        if parameter not in bound:
            if parameter not in fallbacks:
                t.refuse(f"The call of {name} lacks its argument {parameter!r}.")
            value = fallbacks[parameter]
            bound[parameter] = constants.import_value(t, value, parameter) if imports else value

    def body(returns: Join) -> Any:
        scope = Scope(local_names(node), parent, parent.function, parent.source, tick())
        statements = Statements(t, scope, returns)
        for parameter, value in bound.items():
            statements.assign(ast.Name(parameter), value)
        if isinstance(node, ast.Lambda):
            return statements.visit(node.body)
        return statements.run(node.body)

    with t.in_frames(*t.frames, Frame(parent.source, name, node.lineno)):
        result = flow.region(t, body)
        t.frames[-1].line = node.lineno
        return t.usable(result, f"The result of {name}")


def _bind(t: Tracer, name: str, parameters: ast.arguments, args: Args, kwargs: Kwargs) -> Kwargs:
    positional = [p.arg for p in (*parameters.posonlyargs, *parameters.args)]
    by_keyword = [p.arg for p in (*parameters.args, *parameters.kwonlyargs)]
    bound, extra = dict(zip(positional, args, strict=False)), Kwargs()
    if parameters.vararg:
        bound[parameters.vararg.arg] = args[len(positional) :]
    elif len(args) > len(positional):
        t.refuse(f"{name} takes {len(positional)} positional arguments, but is given {len(args)}.")
    for key, value in kwargs.items():
        if key in by_keyword and key in bound:
            t.refuse(f"{name} is given its argument {key!r} twice.")
        if key not in by_keyword and not parameters.kwarg:
            t.refuse(f"{name} has no argument {key!r}.{suggestion(key, by_keyword)}")
        (bound if key in by_keyword else extra)[key] = value
    if parameters.kwarg:
        bound[parameters.kwarg.arg] = Dict(t.slot(extra))
    return bound


def _construct(t: Tracer, cls: type, args: Args, kwargs: Kwargs) -> Any:
    record = Record(t.slot({}), cls)
    if initialize := attributes.special_method(record, "__init__"):
        call(t, initialize, args, kwargs)
        return record
    if not issubclass(cls, tuple) and not dataclasses.is_dataclass(cls):
        t.refuse(f"A kernel cannot make a {cls.__name__}. Use a NamedTuple or a dataclass.")
    try:
        given = inspect.signature(cls).bind(*args, **kwargs).arguments
    except TypeError as error:
        t.refuse(f"{cls.__name__} does not take these arguments: {error}.")
    if issubclass(cls, tuple):
        defaults = cls._field_defaults  # type: ignore[attr-defined]
        return cls(**{k: constants.import_value(t, v, k) for k, v in defaults.items()} | given)
    for field in dataclasses.fields(cls):
        if field.name in given:
            value = given[field.name]
        elif field.default_factory is not dataclasses.MISSING:
            value = t.call(field.default_factory)
        elif field.default is not dataclasses.MISSING:
            value = constants.import_value(t, field.default, field.name)
        else:
            continue
        attributes.set_attribute(t, record, field.name, value)
    if finish := attributes.special_method(record, "__post_init__"):
        t.call(finish)
    return record


def _module(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(function, np.ufunc) or isinstance(owner, np.ufunc):
        return "numpy"
    if owner is not None and not inspect.ismodule(owner):
        return type(owner).__module__
    return str(getattr(function, "__module__", None) or "")


def _is_library_code(function: Any) -> bool:
    """Whether this is Python code that was not written to be compiled, though some of it can be."""
    package = _module(function).partition(".")[0]
    # Wrappers and made-up classes carry a library's name, but run the user's code.
    if package in ("builtins", "functools", "abc", "types") or inspect.isbuiltin(function):
        return False
    if package in sys.stdlib_module_names:  # unless it is the user's own wave.py
        return str(getattr(sys.modules.get(package), "__file__", "")).startswith(_STANDARD_LIBRARY)
    return package in _LIBRARIES


def _full_name(function: Any) -> str:
    public = [part for part in _module(function).split(".") if not part.startswith("_")]
    owner = getattr(function, "__self__", None)
    if isinstance(function, np.ufunc):
        public = [] if getattr(np, function.__name__, None) is not function else public
    elif owner is not None and not inspect.ismodule(owner):
        public.append(getattr(owner, "__name__", type(owner).__name__))
    return ".".join([*public, name_of(function)])


_REMEDIES = {
    "pandas.": "Take the column out first, with .to_numpy(), and read that array in the kernel.",
    "scipy.interpolate.": "Tabulate it outside the kernel, and use np.interp.",
    "numpy.poly1d": "Keep its coefficients in an array, and use np.polyval.",
    "numpy.polynomial.polynomial.Polynomial": (
        "Keep p.convert().coef in an array, and use np.polynomial.polynomial.polyval."
    ),
}


def _remedy(function: Any) -> str:
    for prefix, remedy in _REMEDIES.items():
        if _full_name(function).startswith(prefix):
            return remedy
    name = name_of(function)
    twins = (_full_name(f) for f in FUNCTIONS if name_of(f) == name and not _is_method(f))
    twin = None if _is_method(function) else next(twins, None)
    return f"Write it out in a helper{f', or see if {twin} will do' if twin else ''}."


def _is_method(function: Any) -> bool:
    return not isinstance(getattr(function, "__self__", None), ModuleType | None)


def _refuse_random(t: Tracer, function: Any) -> None:
    if f"{_module(function)}.".startswith(("random.", "_random.", "numpy.random.", "secrets.")):
        t.refuse(
            f"A kernel cannot call {name_of(function)}: each sample needs a random stream of its "
            "own. Add a parameter `rng: shoal.Rng`, draw from that, and pass shoal.rng(seed)."
        )


def _is_pure(function: Any) -> bool:
    module = _module(function)
    if module.startswith("numpy") and getattr(function, "__name__", "").startswith(_IMPURE_NUMPY):
        return False
    if isinstance(getattr(function, "__self__", None), str | tuple | int | float | range):
        return not isinstance(function, MethodType)
    if function in _PURE_BUILTINS or isinstance(function, enum.EnumType):
        return True
    return any(f"{module}.".startswith(f"{pure}.") for pure in _PURE_MODULES)


def _all_constant(t: Tracer, args: Args, kwargs: Kwargs) -> bool:
    try:
        constants.export_value(t, (*args, *kwargs.values()))
    except constants.NotConstantError:
        return False
    return True


def _call_at_compile_time(t: Tracer, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if "out" in kwargs or not _all_constant(
        t, (getattr(function, "__self__", None), *args), kwargs
    ):
        limit = "without out=" if "out" in kwargs else "on values known at compile time"
        t.refuse(f"A kernel can call {_full_name(function)} only {limit}. {_remedy(function)}")
    given = (*args, *kwargs.values())
    args = constants.export_value(t, args)
    kwargs = {key: constants.export_value(t, value) for key, value in kwargs.items()}
    copies = (*args, *kwargs.values())
    result = constants.evaluate(t, function, *args, **kwargs)
    if not all(map(constants.is_intact, copies, constants.export_value(t, given))):
        t.refuse(
            f"In a kernel, {_full_name(function)} cannot change its argument in place. Assign "
            "the new value, as in `a[i] += v` or `a[:] = f(a)`."
        )
    if isinstance(result, Iterator):
        result = constants.evaluate(t, tuple, itertools.islice(result, MAX_UNROLLING + 1))
    if isinstance(result, tuple) and len(result) > MAX_UNROLLING:
        t.refuse(
            f"{name_of(function)} gives more than {MAX_UNROLLING:,} items. Use a `while` loop."
        )
    typed = (np.generic, np.ndarray, np.dtype, type)
    adopted = constants.adopt(t, result, weak=not any(isinstance(a, typed) for a in copies))
    constants.link_shared(t, (given, copies), (adopted, result))
    return adopted
