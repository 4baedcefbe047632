"""Python's operators and truth tests, on values of every sort."""

import ast
import operator
import sys
from collections.abc import Callable
from enum import Enum, Flag
from fractions import Fraction
from functools import partial
from typing import Any, NoReturn

import numpy as np

from shoal._errors import CompileError
from shoal._frontend import (
    aliasing,
    arrays,
    compile_time,
    constants,
    flow,
    indexing,
    iteration,
    kinds,
    lengths,
    math_errors,
    numpy_scalars,
    python_numbers,
    rehearsal,
    scalars,
    text,
)
from shoal._frontend.arrays import ARRAYS
from shoal._frontend.large import merging
from shoal._frontend.objects import members, overloading, rationals, subclasses
from shoal._frontend.objects.members import base_of, is_derived, special
from shoal._frontend.registry import METHODS
from shoal._frontend.scalars import COMPARISONS, Operator
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    MADE_FUNCTIONS,
    NUMBERS,
    Array,
    Choice,
    Dict,
    DictView,
    Grid,
    Indexed,
    List,
    Number,
    Table,
    Text,
    describe,
)
from shoal._ir.nodes import FALSE, TRUE, Value, const
from shoal._ir.types import BOOL

SYMBOLS: dict[type, Operator] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
UNARY = (operator.neg, operator.pos, operator.invert)
MAX_CONSTANT_BITS = 2**22
_EQUALITIES = (operator.eq, operator.ne)
_SAME_AT_RUN_TIME = (
    "Whether these are the same object is known only at run time. Keep it in a flag."
)


def binary(t: Tracer, op: Operator, a: Any, b: Any) -> Any:
    if isinstance(a, NUMBERS) and isinstance(b, NUMBERS) and op is not operator.matmul:
        if op is operator.pow:
            _prefer_exact_power(t, a, b)
        if isinstance(a, int) and isinstance(b, int):
            if isinstance(a, Flag) or isinstance(b, Flag):
                return compile_time.call(t, op, a, b)
            _require_bounded(t, op, a, b)
        if not t.handlers:
            return python_numbers.binary(t, op, a, b)
        math_errors.before_operator(t, op, a, b)
        math_errors.after_operator(t, op, (a, b), result := python_numbers.binary(t, op, a, b))
        return result
    if flow.has_cases(a) or flow.has_cases(b):
        return flow.each_case(t, partial(binary, t, op), a, b)
    if (string := text.by_operator(t, op, a, b)) is not None:
        return string
    if isinstance(a, Grid) or isinstance(b, Grid):
        a, b = (arrays.as_array(t, x) if isinstance(x, Grid) else x for x in (a, b))
    if (result := rationals.by_operator(t, op, a, b)) is not None:
        return result
    if (result := overloading.by_own_methods(t, op, a, b)) is not NotImplemented:
        return result
    if is_derived(a) or is_derived(b):
        return overloading.on_bases(t, op, a, b)
    if op is operator.matmul:
        return t.call(np.matmul, a, b)
    if isinstance(a, ARRAYS) or isinstance(b, ARRAYS):
        if t.identities and not t.in_builtin:
            aliasing.require_all_current(t, (a, b))
        return arrays.ufunc(t, op, a, b)
    if any(isinstance(x, List) and x.mixed for x in (a, b)):
        t.refuse(
            "This is a list, a tuple or an array depending on the path that a sample takes, and "
            "the operator means something else for each. Make it an array, with np.array()."
        )
    if DictView in (type(a), type(b)):  # its operators are a set's
        sets = (t.call(frozenset, t.call(tuple, x)) if type(x) is DictView else x for x in (a, b))
        return binary(t, op, *sets)
    if isinstance(a, tuple | List) or isinstance(b, tuple | List):
        return _sequence_operator(t, op, a, b)
    if op is operator.or_ and isinstance(a, Dict) and isinstance(b, Dict):
        return Dict(t.slot(t.read(a.slot) | t.read(b.slot)))
    if op in _EQUALITIES and Number in (type(a), type(b)):
        return overloading.equals_built_in(t, op, b if isinstance(a, Number) else a)
    if op in _EQUALITIES and any(isinstance(x, MADE_FUNCTIONS) for x in (a, b)):
        other = b if isinstance(a, MADE_FUNCTIONS) else a
        if other is None or isinstance(other, (*NUMBERS, str)):
            return op is operator.ne
    if not constants.is_constant(t, a, b):
        _refuse_operands(t, op, a, b)
    if op in _EQUALITIES and all(overloading.equals_only_itself(t, x) for x in (a, b)):
        return (a is b) == (op is operator.eq)
    try:
        return compile_time.call(t, op, a, b)
    except CompileError as error:
        if not isinstance(error.__context__, TypeError):
            raise
    _refuse_operands(t, op, a, b)


def _refuse_operands(t: Tracer, op: Operator, a: Any, b: Any) -> NoReturn:
    # A string can be repeated, and a class that is not built in may have any operator.
    is_plain = all(x is None or isinstance(x, (*NUMBERS, str)) for x in (a, b))
    repeats = op is operator.mul and str in (type(a), type(b))
    message = f"This operator does not apply to {describe(a)} and {describe(b)}."
    t.refuse(message, TypeError if is_plain and not repeats else None)


def _require_bounded(t: Tracer, op: Operator, a: int, b: int) -> None:
    if rehearsal.is_long(a) or rehearsal.is_long(b):
        if op is operator.mul and a.bit_length() + b.bit_length() > MAX_CONSTANT_BITS:
            t.refuse(f"This integer has more than {MAX_CONSTANT_BITS:,} bits. Use floats.")
        if op in (operator.floordiv, operator.mod):
            compile_time.require_bounded(t, op, a, b)


def _prefer_exact_power(t: Tracer, base: Any, exponent: Any) -> None:
    """`x / 2**k` and `2**-k` in a series need Python's own integers, so a constant `k`."""
    is_counted = isinstance(exponent, Number) and exponent.kind == kinds.WEAK_INT
    if is_counted and type(base) is int and abs(base) > 1:
        indexing.prefer_unrolled(t, exponent, sys.float_info.max_exp)


def _sequence_operator(t: Tracer, op: Operator, a: Any, b: Any) -> Any:
    if op is operator.mul and not isinstance(a, tuple | List):
        a, b = b, a
    alike = isinstance(a, List) == isinstance(b, List) and isinstance(a, tuple) == isinstance(
        b, tuple
    )
    if op in COMPARISONS and alike:
        return kinds.boolean(
            _compare_items(t, op, iteration.stored_items(t, a), iteration.stored_items(t, b))
        )
    if op in _EQUALITIES:
        other = b if isinstance(a, tuple | List) else a
        return (
            op is operator.ne
            if isinstance(other, tuple)
            else overloading.equals_built_in(t, op, other)
        )
    if op is operator.add and alike:
        items = iteration.joined(t, iteration.stored_items(t, a), iteration.stored_items(t, b))
    elif op is operator.mul and isinstance(count := _count(t, b), int):
        arrays.check_unrolled(t, (count,))
        iteration.check_length(t, len(items := iteration.stored_items(t, a)) * count)
        items *= count
    else:
        t.refuse(
            f"This operator does not apply to {describe(a)} and {describe(b)}. For arithmetic on "
            "each item, make an array with np.array(). A count of repeats must be a constant."
        )
    return List(t.slot(items)) if isinstance(a, List) else items


def _count(t: Tracer, x: Any) -> Any:
    is_integer = isinstance(x, Number) and x.kind.category in "iu"
    return lengths.constant_length(t, x, fixes_numbers=True) if is_integer else x


def _compare_items(t: Tracer, op: Operator, a: tuple[Any, ...], b: tuple[Any, ...]) -> Value:
    result = const(BOOL, op(len(a), len(b)))
    for x, y in reversed(list(zip(a, b, strict=False))):
        equal = truth(t, binary(t, operator.eq, x, y))
        decided = FALSE if equal is TRUE else truth(t, binary(t, op, x, y))
        result = t.b.emit("select", equal, result, decided)
    return result


def in_place(t: Tracer, op: Operator, target: Any, operand: Any) -> Any:
    """The value that an augmented assignment binds, after any change that it makes in place."""
    if flow.has_cases(target):
        return flow.each_case(t, partial(in_place, t, op), target, operand)
    name = f"__i{op.__name__.rstrip('_')}__"
    method = special(t, target, name)
    if method and (result := t.call(method, operand)) is not NotImplemented:
        return result
    cls = members.class_of(target)
    if cls and not method and members.defines(t, cls, name):
        if not is_derived(target):
            t.refuse(f"A kernel cannot change {describe(target)} in place. Write `a = a + b`.")
        if issubclass(cls, np.ndarray):
            arrays.assign(t, base_of(t, target), base_of(t, binary(t, op, target, operand)))
        else:
            in_place(t, op, base_of(t, target), operand)
        return target
    if isinstance(target, ARRAYS):
        operand = subclasses.as_plain(t, operand)
    if isinstance(target, List) and isinstance(operand, (*ARRAYS, Grid)) and not target.mixed:
        return binary(t, op, target, operand)  # NumPy's operator comes before the list's
    if isinstance(target, List) and op is operator.add and not target.mixed:
        reflected = special(t, operand, "__radd__")
        if reflected and (result := t.call(reflected, target)) is not NotImplemented:
            return result
        t.call(METHODS[List, "extend"], target, operand)
        return target
    if isinstance(target, List) and target.mixed:
        binary(t, op, target, 0)
    result = numpy_scalars.inherited(t, binary(t, op, target, operand), (target, operand))
    if isinstance(target, Array | Table):
        arrays.assign(t, target, result)
    elif isinstance(target, List | Dict):
        t.mutate(target.slot, t.read(result.slot))
    elif isinstance(target, Number | Grid) and not t.in_builtin:
        return aliasing.changed(t, target, result)
    else:
        return result
    return target


def unary(t: Tracer, op: Operator, x: Any) -> Any:
    if isinstance(x, Choice):
        return flow.each_case(t, partial(unary, t, op), x)
    if method := special(t, x, f"__{op.__name__}__"):
        return t.call(method)
    if isinstance(x, Fraction | Flag):
        return op(x)
    if is_derived(x):
        return overloading.on_bases(t, op, x)
    if isinstance(x, (*ARRAYS, Grid)):
        return arrays.elementwise(t, lambda item: scalars.unary(t, op, item), x)
    return python_numbers.unary(t, op, x)


def truth(t: Tracer, x: Any) -> Value:
    if isinstance(x, NUMBERS):
        return kinds.is_nonzero(t, x)
    if flow.has_cases(x):
        return _test_cases(t, truth, x)
    if isinstance(x, Text):
        return const(BOOL, x.template)
    if isinstance(x, (*ARRAYS, Grid)):
        elements = None if arrays.is_large(t, x) else arrays.elements_of(t, x)[0]
        if elements is None or elements.size != 1:
            t.refuse(
                "The truth of an array of several elements is ambiguous. Use np.any or np.all.",
                ValueError,
            )
        return kinds.is_nonzero(t, elements.flat[0])
    if isinstance(x, List | Dict):
        return const(BOOL, t.read(x.slot))
    if isinstance(x, Indexed) and x.is_range:
        return kinds.is_nonzero(t, x.length)
    cls = members.class_of(x)
    asked = (name for name in ("__bool__", "__len__") if cls and members.defines(t, cls, name))
    if (name := next(asked, None)) is None:
        return TRUE
    if method := special(t, x, name):
        return truth(t, t.call(method))
    if is_derived(x):
        return truth(t, base_of(t, x))
    if isinstance(x, tuple):
        return const(BOOL, iteration.stored_items(t, x))
    return const(BOOL, constants.evaluate(t, bool, constants.require_constant(t, x, "This test")))


def _test_cases(t: Tracer, test: Callable[..., Value], *operands: Any) -> Value:
    holds = flow.each_case(t, lambda *cases: kinds.boolean(test(t, *cases)), *operands)
    return kinds.is_nonzero(t, holds)


def contains(t: Tracer, container: Any, item: Any) -> Value:
    if flow.has_cases(container):
        return _test_cases(t, contains, container, item)
    if method := special(t, container, "__contains__"):
        return truth(t, t.call(method, item))
    container = base_of(t, container)
    if isinstance(container, tuple) and type(container) is not DictView:
        container = iteration.stored_items(t, container)
    if isinstance(container, Dict | frozenset):
        item = base_of(t, item)
    if isinstance(container, range) and type(item) is int:
        return const(BOOL, item in container)
    if isinstance(container, str):
        part = constants.require_constant(t, item, "A string")
        return const(BOOL, constants.evaluate(t, operator.contains, container, part))
    if isinstance(container, ARRAYS) and len(container.shape) > 1:
        return truth(t, t.call(np.any, binary(t, operator.eq, container, item)))
    found = t.slot(False)

    def compare(candidate: Any) -> None:
        equal = truth(t, binary(t, operator.eq, item, candidate))
        t.write(found, kinds.boolean(t.b.emit("or", kinds.is_nonzero(t, found.value), equal)))

    iteration.for_each(t, container, compare)
    return kinds.is_nonzero(t, found.value)


def identical(t: Tracer, a: Any, b: Any) -> Value:
    if isinstance(a, Choice) or isinstance(b, Choice):
        return _test_cases(t, identical, a, b)
    if isinstance(a, bool):
        a, b = b, a
    if isinstance(a, Number) and isinstance(b, bool) and a.kind == kinds.BOOL_KIND:
        return scalars.compare(t, operator.eq, a, b)
    if isinstance(a, NUMBERS) and isinstance(b, NUMBERS) and Number in (type(a), type(b)):
        if isinstance(a, Enum) or isinstance(b, Enum):  # members of an IntEnum are their numbers
            return scalars.compare(t, operator.eq, a, b)
        t.refuse("`is` does not compare numbers. Use ==.")
    if a is not b and _may_be_one(a, b):
        t.refuse(_SAME_AT_RUN_TIME)
    return const(BOOL, a is b)


def _may_be_one(a: Any, b: Any) -> bool:
    if isinstance(a, Table) and isinstance(b, Table) and a.buffer is b.buffer:
        return a.identity in b.identity.aliases
    return any(own in other.aliases for own in merging.slots_of(a) for other in merging.slots_of(b))
