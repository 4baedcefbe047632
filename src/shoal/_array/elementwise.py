"""NumPy's operators on whole arrays, as kernels."""

from typing import Any

import numpy as np

from shoal._errors import ArgumentOverflowError, ArgumentTypeError
from shoal._ir.annotations import Static
from shoal._ir.types import DType, bfloat16, is_bfloat16
from shoal._kernel.kernel import kernel
from shoal._runtime.libraries import library_of, view_of
from shoal._runtime.views import View

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
OPERATORS = {
    *_COMPARISONS,
    *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.power),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.left_shift, np.right_shift),
    *(np.negative, np.positive, np.absolute, np.invert),
}


@kernel(math="exact")
def _apply(op: Static, types: Static, *operands: Any) -> Any:
    converted = [x if to is None else to(x) for x, to in zip(operands, types, strict=False)]
    return types[-1](op(*converted))


def apply(op: np.ufunc, *operands: Any, out: View | None = None) -> View:
    """The types are NumPy's own choice. Python numbers yield to the arrays' types."""
    values = [x if _is_number(x) else view_of(library_of(x), x, "operand") for x in operands]
    given = [np.dtype(bool) if type(x) is bool else getattr(x, "dtype", type(x)) for x in values]
    types = _resolved(op, given)
    if op in _COMPARISONS and all(np.dtype(each).kind in "iu" for each in given):
        values = [np.uint64(x) if type(x) is int and x >> 63 == 1 else x for x in values]
        return _run(op, (None, None, np.bool_), values, out)  # integers compare by value
    for at, number in enumerate(values):
        if not isinstance(number, View):
            try:
                values[at] = types[at].type(number)
            except OverflowError as error:
                raise ArgumentOverflowError(f"{error}. Convert the array with astype.") from None
    return _run(op, tuple(each.type for each in types), values, out)


def _run(op: np.ufunc, types: tuple[Any, ...], values: list[Any], out: View | None) -> View:
    result: View = _apply(op, types, *values, out=out)
    return result


def _is_number(operand: Any) -> bool:
    return type(operand) in (bool, int, float, complex) or isinstance(operand, np.number | np.bool_)


def _resolved(op: np.ufunc, given: list[Any]) -> tuple[DType, ...]:
    # NumPy knows no weak floats for bfloat16, so float16 stands in for it.
    has_bfloat16 = any(isinstance(each, np.dtype) and is_bfloat16(each) for each in given)
    stands_in = has_bfloat16 and np.float16 not in given
    asked = [np.dtype(np.float16) if stands_in and each == bfloat16() else each for each in given]
    try:
        types = op.resolve_dtypes((*asked, None))
    except TypeError:
        names = " and ".join(getattr(each, "__name__", str(each)) for each in given)
        raise ArgumentTypeError(
            f"NumPy's {op.__name__} does not apply to {names}. Convert with astype first."
        ) from None
    return tuple(bfloat16() if stands_in and each == np.float16 else each for each in types)
