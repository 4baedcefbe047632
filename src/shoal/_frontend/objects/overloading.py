"""The operators that a class defines for itself, asked in Python's order."""

import operator
from functools import partial
from typing import Any

import numpy as np

from shoal._errors import warn_of_accuracy
from shoal._frontend import arrays, kinds
from shoal._frontend.arrays import ARRAYS
from shoal._frontend.objects import classes, members, subclasses
from shoal._frontend.objects.members import base_of, class_of, is_derived, special
from shoal._frontend.scalars import COMPARISONS, Operator
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, List, describe

_REFLECTED_COMPARISONS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def by_own_methods(t: Tracer, op: Operator, a: Any, b: Any) -> Any:
    """The result, or `NotImplemented` if neither operand's class gives one."""
    for owner, name, other in _turns(t, op, a, b):
        if method := special(t, owner, name):
            result = t.call(method, other)
            if owner is b and _is_broadcast(a, b) and isinstance(result, (*NUMBERS, *ARRAYS)):
                result = arrays.elementwise(t, partial(t.call, method), a, is_pure=False)
            elif owner is b and result is not NotImplemented and _may_be_passed_over(t, a, b):
                warn_of_accuracy(
                    f"The kernel calls {name} of a number's subclass, as Python's numbers do. "
                    "NumPy's would not. Convert one operand with float() to say which you mean."
                    f"\n{t.where()}"
                )
        elif name == "__ne__" and (method := _eq_to_invert(t, owner)):
            result = t.call(method, other)
            result = result if result is NotImplemented else t.call(operator.not_, result)
        else:
            continue
        if result is not NotImplemented:
            return result
    return NotImplemented


def _turns(t: Tracer, op: Operator, a: Any, b: Any) -> list[tuple[Any, str, Any]]:
    stem = op.__name__.rstrip("_")
    reflected = f"__{_REFLECTED_COMPARISONS.get(stem, 'r' + stem)}__"
    first, second = (a, f"__{stem}__", b), (b, reflected, a)
    left, right = class_of(a), class_of(b)
    if left and right and left is not right and issubclass(right, left):
        is_inherited = classes.lookup(left, reflected)[0] is classes.lookup(right, reflected)[0]
        return [first, second] if is_inherited and op not in COMPARISONS else [second, first]
    if left is right and (op not in COMPARISONS or is_derived(a)):
        return [first]
    return [first] if _takes(t, op, a, b) else [first, second]


def _takes(t: Tracer, op: Operator, a: Any, b: Any) -> bool:
    """Whether the left operand's built-in operator answers before the right's class is asked."""
    left, right = base_of(t, a), base_of(t, b)
    if isinstance(left, NUMBERS) and isinstance(right, NUMBERS):
        ranks = [kinds.RANK[kinds.kind_of(t, x).category] for x in (left, right)]
        return ranks[0] > ranks[1]
    if op in COMPARISONS and isinstance(left, tuple) and isinstance(right, tuple):
        return True
    return _is_broadcast(left, b) and isinstance(right, (*NUMBERS, tuple, List))


def _is_broadcast(array: Any, other: Any) -> bool:
    """Whether NumPy takes an object as an operand, and does not leave the operator to it."""
    return isinstance(array, ARRAYS) and _is_operand(class_of(other))


def _may_be_passed_over(t: Tracer, number: Any, other: Any) -> bool:
    """Whether a number that may be NumPy's would not ask another's class, as Python's would."""
    if not isinstance(number, NUMBERS) or not isinstance(base_of(t, other), NUMBERS):
        return False
    cls, kind = class_of(other) or object, kinds.kind_of(t, number)
    is_numpys = not kind.weak and kind.category != "b"  # Python's bools have no kind of their own
    return is_numpys and not issubclass(cls, np.generic) and _is_operand(cls)


def _is_operand(cls: type | None) -> bool:
    if cls is None or issubclass(cls, np.ndarray):
        return False
    if hasattr(cls, "__array_ufunc__"):
        return cls.__array_ufunc__ is not None
    priority = getattr(cls, "__array_priority__", 0)
    return priority is np.generic.__array_priority__ or bool(priority <= 0)


def _eq_to_invert(t: Tracer, owner: Any) -> Any:
    is_default = members.find(t, class_of(owner) or object, "__ne__")[0] is object
    return special(t, owner, "__eq__") if is_default else None


def on_bases(t: Tracer, op: Operator, *operands: Any) -> Any:
    """An operator that derived operands leave to their built-in classes."""
    bases = [base_of(t, x) for x in operands]
    is_of_array = any(issubclass(class_of(x) or object, np.ndarray) for x in operands)
    if is_of_array or any(isinstance(x, ARRAYS) for x in bases):
        return subclasses.apply(t, op, *operands)
    return t.call(op, *bases)


def equals_only_itself(t: Tracer, x: Any) -> bool:
    cls = class_of(x)
    definers = (members.find(t, cls, name)[0] for name in ("__eq__", "__ne__")) if cls else ()
    return {*definers} == {object}


def equals_built_in(t: Tracer, op: Operator, other: Any) -> bool:
    """Compare a number or a sequence with another sort of object, which must be sure to differ."""
    definer, method = members.find(t, class_of(other) or object, "__eq__")
    is_plain = definer.__module__ in ("builtins", "types") or members.is_users(method)
    if not (is_plain or classes.is_written_by_dataclass(definer, method)):
        t.refuse(f"A kernel cannot compare this with {describe(other)}. Convert that outside.")
    return op is operator.ne
