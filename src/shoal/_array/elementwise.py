"""NumPy's operators on whole arrays, as kernels."""

import functools
from typing import Any

import numpy as np

from shoal._errors import ArgumentOverflowError, ArgumentTypeError
from shoal._ir.annotations import Static
from shoal._ir.types import DType, bfloat16, is_bfloat16
from shoal._kernel.definition import parts_of
from shoal._kernel.dispatch import Dispatcher
from shoal._kernel.kernel import call, kernel
from shoal._kernel.submission import handed_over
from shoal._kernel.warm.text import MISSED
from shoal._runtime.bridges import given
from shoal._runtime.bridges.library import own
from shoal._runtime.transcript import Origin
from shoal._runtime.views import View

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


@kernel(math="exact")
def _apply(op: Static, types: Static, *operands: Any) -> Any:
    converted = [x if to is None else to(x) for x, to in zip(operands, types, strict=False)]
    return types[-1](op(*converted))


class Operator:
    """One of NumPy's ufuncs as a kernel on whole arrays, with a cache of its warm calls."""

    def __init__(self, op: np.ufunc) -> None:
        self._op, self._dispatcher = op, Dispatcher()

    def apply(self, operands: tuple[Any, ...], out: Any = None) -> Any:
        """Apply the ufunc, and return `out`, or else a new Array."""
        result = self._dispatcher.latest(None, None, operands, out)
        if result is MISSED:
            planned = functools.partial(self._planned, operands, out)
            return self._dispatcher.run(planned, None, None, operands, out)
        return result

    def _planned(self, operands: tuple[Any, ...], out: Any, is_noted: bool) -> Any:
        """Plan and run a call in full.

        NumPy chooses the types, so Python numbers yield to the arrays' types. `is_noted` says that
        a transcript is being taken, which must know where each converted number came from.
        """
        op, target = self._op, None if out is None else given(out, "out").view
        values = [x if _is_number(x) else given(x, "operand").view for x in operands]
        kinds = [
            np.dtype(bool) if type(x) is bool else getattr(x, "dtype", type(x)) for x in values
        ]
        types, origins = _resolved(op, kinds), {}
        # Integers compare by value, in whatever types.
        is_by_value = op in _COMPARISONS and all(np.dtype(each).kind in "iu" for each in kinds)
        for at, number in enumerate(values):
            if isinstance(number, View):
                continue
            origin = Origin((0, at))
            if not is_by_value:
                values[at], origin = _converted(number, types[at]), origin.as_type(types[at])
            elif type(number) is int and number >> 63 == 1:
                values[at], origin = np.uint64(number), origin.within(2**63, 2**64 - 1)
            origins[2 + at] = origin
        statics = (None, None, np.bool_) if is_by_value else tuple(each.type for each in types)
        definition, options = parts_of(_apply)
        bound = definition.signature.bind((op, statics, *values), {})
        view = call(definition, options, *bound, target, origins=origins if is_noted else {})
        return handed_over(view, own()) if out is None else out


OPERATORS = {
    op: Operator(op)
    for op in (
        *_COMPARISONS,
        *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.power),
        *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.left_shift, np.right_shift),
        *(np.negative, np.positive, np.absolute, np.invert),
    )
}


def _converted(number: Any, dtype: DType) -> Any:
    try:
        return dtype.type(number)
    except OverflowError as error:
        raise ArgumentOverflowError(f"{error}. Convert the array with astype.") from None


def _is_number(operand: Any) -> bool:
    return type(operand) in (bool, int, float, complex) or isinstance(operand, np.number | np.bool_)


def _resolved(op: np.ufunc, kinds: list[Any]) -> tuple[DType, ...]:
    # NumPy would not let a Python float yield to bfloat16, so float16 stands in for that type.
    has_bfloat16 = any(isinstance(each, np.dtype) and is_bfloat16(each) for each in kinds)
    stands_in = has_bfloat16 and np.float16 not in kinds
    asked = [np.dtype(np.float16) if stands_in and each == bfloat16() else each for each in kinds]
    try:
        types = op.resolve_dtypes((*asked, None))
    except TypeError:
        names = " and ".join(getattr(each, "__name__", str(each)) for each in kinds)
        raise ArgumentTypeError(
            f"NumPy's {op.__name__} does not apply to {names}. Convert with astype first."
        ) from None
    return tuple(bfloat16() if stands_in and each == np.float16 else each for each in types)
