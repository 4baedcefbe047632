"""Python's operators and truth tests, on values of every sort."""

import ast
import operator
import sys
from collections.abc import Callable, Sized
from dataclasses import fields, is_dataclass
from enum import Enum
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from shoal._frontend import (
    arrays,
    constants,
    flow,
    indexing,
    iteration,
    kinds,
    python_numbers,
    scalars,
)
from shoal._frontend.arrays import ARRAYS
from shoal._frontend.attributes import special_method
from shoal._frontend.large import merging
from shoal._frontend.scalars import COMPARISONS, Operator
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    NUMBERS,
    TRACED,
    Array,
    Choice,
    Dict,
    Grid,
    Indexed,
    List,
    Number,
    Table,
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
_SAME_AT_RUN_TIME = (
    "Whether these are the same object is known only at run time. Keep it in a flag."
)
_REFLECTED_COMPARISONS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def binary(t: Tracer, op: Operator, a: Any, b: Any) -> Any:
    if isinstance(a, NUMBERS) and isinstance(b, NUMBERS) and op is not operator.matmul:
        if op is operator.pow:
            _prefer_exact_power(t, a, b)
        return python_numbers.binary(t, op, a, b)
    if isinstance(a, Choice) or isinstance(b, Choice):
        return flow.each_case(t, partial(binary, t, op), a, b)
    if isinstance(a, Grid) or isinstance(b, Grid):
        a, b = (arrays.as_array(t, x) if isinstance(x, Grid) else x for x in (a, b))
    if Fraction in (type(a), type(b)) and Number in (type(a), type(b)):
        return binary(t, op, *(float(x) if isinstance(x, Fraction) else x for x in (a, b)))
    name = op.__name__.rstrip("_")
    if method := special_method(a, f"__{name}__"):
        return t.call(method, b)
    if method := special_method(b, f"__{_REFLECTED_COMPARISONS.get(name, 'r' + name)}__"):
        return t.call(method, a)
    if op is operator.ne and (special_method(a, "__eq__") or special_method(b, "__eq__")):
        return kinds.boolean(t.b.emit("not", truth(t, binary(t, operator.eq, a, b))))
    if op is operator.matmul:
        return t.call(np.matmul, a, b)
    if isinstance(a, ARRAYS) or isinstance(b, ARRAYS):
        return arrays.ufunc(t, op, a, b)
    if any(isinstance(x, List) and x.mixed for x in (a, b)):
        t.refuse(
            "This is a list, a tuple or an array depending on the path that a sample takes, and "
            "the operator means something else for each. Make it an array, with np.array()."
        )
    if isinstance(a, tuple | List) or isinstance(b, tuple | List):
        return _sequence_operator(t, op, a, b)
    if op is operator.or_ and isinstance(a, Dict) and isinstance(b, Dict):
        return Dict(t.slot(t.read(a.slot) | t.read(b.slot)))
    if op in (operator.eq, operator.ne) and Number in (type(a), type(b)):
        return op is operator.ne
    if op in COMPARISONS and all(is_dataclass(x) and not isinstance(x, TRACED) for x in (a, b)):
        for each in (a, b):  # their fields may change between calls
            for field in fields(each):
                constants.observe_attribute(t, each, field.name)
    try:
        return constants.adopt(
            t, op(constants.export_value(t, a), constants.export_value(t, b)), True
        )
    except (constants.NotConstantError, TypeError, ValueError, ArithmeticError):
        t.refuse(f"This operator does not apply to {describe(a)} and {describe(b)}.")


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
            _compare_items(t, op, iteration.items_of(t, a), iteration.items_of(t, b))
        )
    if op in (operator.eq, operator.ne):
        return op is operator.ne
    if op is operator.add and alike:
        items = iteration.items_of(t, a) + iteration.items_of(t, b)
    elif op is operator.mul and isinstance(count := kinds.known(b), int):
        arrays.check_unrolled(t, (count,))
        items = iteration.items_of(t, a) * count
    else:
        t.refuse(
            f"This operator does not apply to {describe(a)} and {describe(b)}. For arithmetic on "
            "each item, make an array with np.array(). A count of repeats must be a constant."
        )
    return List(t.slot(items)) if isinstance(a, List) else items


def _compare_items(t: Tracer, op: Operator, a: tuple[Any, ...], b: tuple[Any, ...]) -> Value:
    result = const(BOOL, op(len(a), len(b)))
    for x, y in reversed(list(zip(a, b, strict=False))):
        equal = truth(t, binary(t, operator.eq, x, y))
        decided = FALSE if equal is TRUE else truth(t, binary(t, op, x, y))
        result = t.b.emit("select", equal, result, decided)
    return result


def in_place(t: Tracer, op: Operator, target: Any, operand: Any) -> Any:
    """The value that an augmented assignment binds, after any change that it makes in place."""
    if isinstance(target, Choice):
        return flow.each_case(t, partial(in_place, t, op), target, operand)
    if method := special_method(target, f"__i{op.__name__.rstrip('_')}__"):
        return t.call(method, operand)
    if isinstance(target, List) and op is operator.add and not target.mixed:
        t.mutate(target.slot, t.read(target.slot) + iteration.items_of(t, operand))
        return target
    if isinstance(target, List) and target.mixed:
        binary(t, op, target, 0)
    result = binary(t, op, target, operand)
    if isinstance(target, Array | Table):
        arrays.assign(t, target, result)
    elif isinstance(target, List | Dict):
        t.mutate(target.slot, t.read(result.slot))
    else:
        return result
    return target


def unary(t: Tracer, op: Operator, x: Any) -> Any:
    if isinstance(x, Choice):
        return flow.each_case(t, partial(unary, t, op), x)
    if isinstance(x, Fraction):
        return op(x)
    if method := special_method(x, f"__{op.__name__}__"):
        return t.call(method)
    if isinstance(x, (*ARRAYS, Grid)):
        return arrays.elementwise(t, lambda item: scalars.unary(t, op, item), x)
    return python_numbers.unary(t, op, x)


def truth(t: Tracer, x: Any) -> Value:
    if isinstance(x, NUMBERS):
        return kinds.is_nonzero(t, x)
    if isinstance(x, Choice):
        return _test_cases(t, truth, x)
    if isinstance(x, (*ARRAYS, Grid)):
        elements = None if arrays.is_large(t, x) else arrays.elements_of(t, x)[0]
        if elements is None or elements.size != 1:
            t.refuse(
                "The truth of an array of several elements is ambiguous. Use np.any or np.all."
            )
        return kinds.is_nonzero(t, elements.flat[0])
    if isinstance(x, List | Dict):
        return const(BOOL, t.read(x.slot))
    if method := special_method(x, "__bool__") or special_method(x, "__len__"):
        return truth(t, t.call(method))
    if isinstance(x, Indexed) and x.is_range:
        return kinds.is_nonzero(t, x.length)
    if isinstance(x, TRACED):
        return TRUE
    if isinstance(x, tuple) or not isinstance(x, Sized):
        return const(BOOL, x)
    return const(BOOL, constants.observe(t, (id(x), "truth"), partial(bool, x)))


def _test_cases(t: Tracer, test: Callable[..., Value], *operands: Any) -> Value:
    holds = flow.each_case(t, lambda *cases: kinds.boolean(test(t, *cases)), *operands)
    return kinds.is_nonzero(t, holds)


def contains(t: Tracer, container: Any, item: Any) -> Value:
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
