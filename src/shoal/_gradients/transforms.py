"""`grad`, `value_and_grad`, `jacfwd`, `jvp`, `vjp` and `custom_jvp`."""

import contextlib
import copy
import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from types import CellType, FunctionType
from typing import Any

from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._frontend import constants
from shoal._frontend.derivatives import rules, transforms
from shoal._frontend.registry import FUNCTIONS, implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import MISSING, Builtin
from shoal._frontend.variables import cell_contents
from shoal._gradients import batches
from shoal._gradients.one_sample import run_once
from shoal._gradients.operations import function_of
from shoal._gradients.stopping import stop_gradient
from shoal._kernel import hooks
from shoal._kernel.binding.signature import FunctionSignature
from shoal._kernel.definition import Definition, parts_of
from shoal._kernel.interpreter import is_interpreting
from shoal._kernel.kernel import Kernel
from shoal._passes.failures import Report

Argnums = int | Sequence[int]


def grad(f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Any:
    """The gradient of a real result by the arguments at `argnums`, for one sample.

    Of a kernel it is a kernel with the same parameters and options, and of a plain function a
    function that kernels can call. With `has_aux`, `f` returns a pair, whose second is passed on.
    """
    return _transformed("grad", f, argnums, has_aux)


def value_and_grad(f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Any:
    """As `grad`, but it gives `(value, gradient)`, or `((value, aux), gradient)`."""
    return _transformed("value_and_grad", f, argnums, has_aux)


def jacfwd(f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Any:
    """As `grad`, for any results. A Jacobian has its result's axes, and then its argument's."""
    return _transformed("jacfwd", f, argnums, has_aux)


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*primals)`, and its slope along `tangents`, in which None stands for zero.

    A kernel, or its `run`, takes a whole batch. A plain function takes one sample.
    """
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise ArgumentTypeError("jvp takes its primals and its tangents as tuples, as in (x,).")
    if len(primals) != len(tangents):
        raise ArgumentValueError(
            f"jvp has {len(primals)} primals, but {len(tangents)} tangents. None stands for 0."
        )
    if batched := _batched(_checked(f, "jvp")):
        return batches.jvp(*batched, primals, tangents)  # type: ignore[no-any-return]
    # A number is an operand there, and an integer must still be seen to have no tangent.
    tangents = [None if isinstance(x, int | float) and x == 0 else x for x in tangents]
    return run_once(jvp, (f, tuple(primals), tuple(tangents)), {})  # type: ignore[no-any-return]


def vjp(f: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*primals)`, and a function from a cotangent of that to one for each argument.

    Each has its argument's shape, so it is summed over the samples that share the argument. It is
    None for an argument that holds no floats. `f` is as for `jvp`.
    """
    if batched := _batched(_checked(f, "vjp")):
        return batches.vjp(*batched, primals)
    before = _as_it_is_now(f), copy.deepcopy(primals)
    return f(*primals), lambda cotangent: run_once(_pulled, (*before, cotangent), {}, writes=False)


def custom_jvp(fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> Any:
    """`fun`, with a derivative that the decorator `defjvp` of the result gives.

    The rule takes the arguments at `nondiff_argnums`, a tuple of the others and one of their
    tangents. It returns the value and its tangent, which must be linear in those tangents.
    """
    fixed, rule = tuple(map(operator.index, nondiff_argnums)), None
    plain = _checked(fun, "custom_jvp")

    def with_rule(*args: Any, **kwargs: Any) -> Any:
        return _call_with_rule(plain, rule, fixed, *args, **kwargs)

    def defjvp(given: Any) -> Any:
        nonlocal rule
        rule = _checked(given, "defjvp")
        return given

    made = _like(fun, with_rule)
    made.defjvp = defjvp
    return made


@implements(custom_jvp)
def _defined_inside(t: Tracer, fun: Any, nondiff_argnums: Any = ()) -> Any:
    t.refuse("Define a custom_jvp function outside the kernel, and pass it what it needs.")


def _call_with_rule(
    fun: Any, rule: Any, fixed: tuple[int, ...], /, *args: Any, **kwargs: Any
) -> Any:
    return fun(*args, **kwargs)


@implements(_call_with_rule)
def _traced_with_rule(
    t: Tracer, fun: Any, rule: Any, fixed: Any, /, *args: Any, **kwargs: Any
) -> Any:
    args, kwargs = _in_order(t, fun, args, kwargs)
    function = Builtin(lambda t, *args: t.call(fun, *args, **kwargs))
    if kwargs and t.levels:
        t.refuse(f"A custom_jvp rule takes no keyword-only arguments, such as {min(kwargs)!r}.")
    return rules.with_custom_rule(t, function, rule, fixed, args)


def _as_it_is_now(f: Any) -> Any:
    """A function whose closure does not follow its variables any more."""
    if type(f) is not FunctionType or not f.__closure__:
        return f
    cells = (x if cell_contents(x) is MISSING else CellType(x.cell_contents) for x in f.__closure__)
    frozen = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, tuple(cells))
    frozen.__kwdefaults__, frozen.__dict__ = f.__kwdefaults__, vars(f)
    return frozen


def _pulled(f: Any, primals: tuple[Any, ...], cotangent: Any) -> Any:
    return vjp(f, *primals)[1](cotangent)


def _transformed(name: str, f: Any, argnums: Any, has_aux: Any) -> Any:
    try:
        several = isinstance(argnums, tuple | list)
        argnums = tuple(map(operator.index, argnums)) if several else operator.index(argnums)
    except TypeError:
        raise ArgumentTypeError(
            f"argnums is an integer or a tuple of them, not {argnums!r}."
        ) from None
    if isinstance(_checked(f, name), Kernel):
        definition, options = parts_of(f)
        return Kernel(derived_definition(name, definition, argnums, bool(has_aux)), options)
    return _like(f, _derivative(name, f, argnums, bool(has_aux)), f"{name}_")


@functools.lru_cache(maxsize=256)
def derived_definition(name: str, base: Definition, argnums: Any, has_aux: bool) -> Definition:
    """Pickles of a derivative's kernel name this function."""
    function = function_of(base)
    made = _derivative(name, function, argnums, has_aux)
    made.__signature__ = base.signature.declared()  # type: ignore[attr-defined]
    made.__name__ = made.__qualname__ = f"{name}_{function.__name__}"
    made.stands_for = function
    definition = Definition(made)
    definition.recipe = derived_definition, (name, base, argnums, has_aux)
    return definition


def _derivative(name: str, f: Any, argnums: Any, has_aux: bool) -> Any:
    def derivative(*args: Any, **kwargs: Any) -> Any:
        return _differentiate(name, f, argnums, has_aux, *args, **kwargs)

    return derivative


def _differentiate(
    name: str, f: Any, argnums: Any, has_aux: bool, /, *args: Any, **kwargs: Any
) -> Any:
    return run_once(_fixed_derivative(name, argnums, has_aux), (f, *args), kwargs)


@functools.cache
def _fixed_derivative(name: str, argnums: Any, has_aux: bool) -> Any:
    return Builtin(
        lambda t, f, /, *args, **kwargs: _traced(t, name, f, argnums, has_aux, *args, **kwargs)
    )


@implements(_differentiate)
def _traced(
    t: Tracer, name: str, f: Any, argnums: Any, has_aux: bool, /, *args: Any, **kwargs: Any
) -> Any:
    return transforms.derivative(t, name, f, argnums, has_aux, *_in_order(t, f, args, kwargs))


def _in_order(t: Tracer, f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """A call's arguments by position wherever they can be, with their defaults."""
    if isinstance(f, FunctionType | Kernel):
        with contextlib.suppress(TypeError):  # the call itself says what is wrong
            bound = inspect.signature(f, follow_wrapped=isinstance(f, Kernel)).bind(*args, **kwargs)
            for name, p in bound.signature.parameters.items():
                if (
                    name not in bound.arguments
                    and p.default is not p.empty
                    and p.kind < p.KEYWORD_ONLY
                ):
                    constants.observe_attribute(t, getattr(f, "__wrapped__", f), "__defaults__")
                    bound.arguments[name] = constants.import_value(t, p.default, name)
            return bound.args, bound.kwargs
    return args, kwargs


def _like(f: Any, function: Any, prefix: str = "") -> Any:
    """Give a function of `*args` another's name and parameters, and its options if it has any."""
    if isinstance(f, Kernel):
        definition, options = parts_of(f)
        plain = function_of(definition)
        _like(plain, function).__signature__ = definition.signature.declared()  # type: ignore[attr-defined]
        return Kernel(Definition(function), options)
    if isinstance(f, FunctionType):
        function.__name__, function.__qualname__ = prefix + f.__name__, prefix + f.__qualname__
        function.__doc__, function.__module__ = f.__doc__, f.__module__
        function.__signature__ = FunctionSignature.annotated(f)
    return function


def _checked(f: Any, name: str) -> Any:
    if not callable(f):
        raise ArgumentTypeError(f"{name} takes a function or a kernel, not {f!r}.")
    return f


def _batched(f: Any) -> tuple[Kernel, Report] | None:
    if isinstance(f, Kernel):
        return None if is_interpreting() else (f, Report.FIRST_FAILURE)
    return (f.__self__, Report.PER_SAMPLE) if getattr(f, "__func__", None) is Kernel.run else None


FUNCTIONS.update(
    {
        grad: lambda f, argnums=0, has_aux=False: _derivative("grad", f, argnums, has_aux),
        jacfwd: lambda f, argnums=0, has_aux=False: _derivative("jacfwd", f, argnums, has_aux),
        value_and_grad: (
            lambda f, argnums=0, has_aux=False: _derivative("value_and_grad", f, argnums, has_aux)
        ),
        jvp: Builtin(transforms.jvp),
        vjp: Builtin(transforms.vjp),
        stop_gradient: Builtin(rules.stop_gradient),
    }
)
hooks.transformed, hooks.compiling = batches.transformed, batches.compiling
