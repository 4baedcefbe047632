"""The differences from Python and NumPy that the manual lists, as the sweep must allow them."""

import cmath
import functools
import math
import re

import ml_dtypes
import numpy as np

from shoal._ir.types import common_dtype
from tests.sweep.operands import BFLOAT16, category

_REFUSALS = (
    "No integer type holds both|does not fit|A float is assigned to an array|has no neighbours"
    "|[Nn]eeds? a real number|A real number is needed|A complex number cannot become|cannot view"
    "|Complex numbers have no order|This integer has more than"
    "|(erfc?|expm1|log1p|gamma|ndtr|xlogy|m(ax|in)\\w*).. does not apply to complex"
)
_TO_INTEGER = r"\bint\(|int\d+|longlong|round\(x\)|math\.(floor|ceil|trunc)|dtype|full_like|initial"
_DIVIDING = r"reciprocal|floor_?div|remainder|mod\b|//|%"
_POWERS = r"pow|\*\*|logspace|exp2"
_SUMS = r"sum|mean|average|var|std|trap|dot|inner|@|matmul|linalg"
# Their results have the type of the floats alone, where NumPy's have float64.
_BY_THE_FLOATS = (
    r"math\.|^float|^complex|float_power|interp|scipy|linalg|polyval|linspace|logspace|arange"
    r"|bincount"
)
# In Python the type of these depends on the values, or on whether a bool is NumPy's.
_BY_THE_VALUES = r"^(min|max|sorted)\(|if x else|^x (and|or) |^sum\(\[|prod\(\[|^x\.real|^grid"
# In these NumPy takes a Python number for an int64, a float64 or a complex128.
_OF_SEQUENCES = (
    r"array\(\[|append|hstack|np\.dot|polyval|clip\(x|select|where|searchsorted|bitwise_count"
)


@functools.cache
def _has(text, pattern):
    return bool(re.search(pattern, text))


def _kind(x):
    return category(np.asarray(x).dtype) if type(x) is not int else "i"


def _kinds(sample):
    return {*map(_kind, sample)}


def _is_python(x):
    return not hasattr(x, "dtype")


def _are_finite(values):
    return all(type(each) is int or np.isfinite(each).all() for each in values)


def is_too_large(case, sample):
    """Whether Python's own integers would take all the memory."""
    if not _has(case, r"factorial|comb|perm|(?<!math\.)pow\(|lshift") or _kinds(sample) - {*"biu"}:
        return False
    return min(abs(int(x)) for x in (sample if _has(case, "comb|perm") else sample[-1:])) > 1000


def is_left_out(case, sample):
    """Where the reference is arbitrary, or no two ways of computing agree."""
    kinds = _kinds(sample)
    if "c" in kinds and _has(case, r"^math\.|stats"):
        return True  # it drops the imaginary part of NumPy's complex numbers
    if "c" in kinds and _has(case, _POWERS):
        return not all(map(_is_moderate, sample))
    is_in_order = _has(
        case, "solve|trapezoid|average|sumprod|fsum|cmath.isclose|dot|inner|@|matmul|einsum|polyval"
    )
    if is_in_order and any(_kind(x) in "fc" and _is_near_overflow(x) for x in sample):
        return True
    if _has(case, "searchsorted|digitize") and kinds == {*"iu"} and _has_long_integer(sample):
        return True  # NumPy compares them as floats
    if "trapezoid" in case and "c" in kinds and _has_long_integer(sample):
        return True  # the areas cancel
    if case == "np.ldexp(x, y)" and _kind(sample[1]) == "u" and sample[1] >= 2**31:
        return True  # ml_dtypes wraps the exponent
    if "gammaln" in case and 0 < abs(sample[0]) < 1e-308:
        return True  # SciPy's overflows
    if "c" in kinds and _has(case, "log1p|sign"):
        return not _is_moderate(sample[0])  # NumPy's overflow, and lose small numbers
    if _has(case, "stats") and kinds <= {*"iu"}:
        return _has_long_integer(sample)  # SciPy's differences wrap
    if "nan_to_num" in case and working_float(sample) == BFLOAT16:
        return not _are_finite(sample)  # NumPy does not know that it is a float
    if "digitize" in case and _has_bfloat16(sample):
        return not _are_finite(sample)  # ml_dtypes before 0.7 does not sort NaN to the end
    if case == "math.ulp(x)" and working_float(sample).itemsize < 8:
        return True  # it is float32's
    if case == "np.dot(v, y)" or case.startswith("sorted"):
        return not _are_finite(sample)  # BLAS skips a factor of zero, and NaN has no place
    if _has(case, "gammaln|power|\\*\\*") and np.any(sample[0] == -np.inf):
        return True  # C's answer, which SciPy and NumPy have in some versions
    if _has(case, r"round\(x, -1") and kinds <= {*"iu"}:
        return abs(int(sample[0])) > np.iinfo(np.asarray(sample[0]).dtype).max // 2
    if ";" in case and _kind(sample[0]) in "iu" and kinds & {*"fc"}:
        return not case.startswith("grid")  # the `Vec` becomes one of floats
    return is_too_large(case, sample)


def _has_long_integer(sample):
    return any(abs(n) > 2**53 for x in sample if _kind(x) in "iu" for n in np.ravel(x).tolist())


def _has_bfloat16(sample):
    return any(x.dtype == BFLOAT16 for x in sample if not _is_python(x))


def _is_moderate(x):
    size = np.abs(np.asarray(x, complex))
    return np.all((size == 0) | ((size > 0.01) & (size < 20)))


def _is_near_overflow(x):
    size = np.abs(np.asarray([x], complex).view(float))
    return np.any((size > ml_dtypes.finfo(np.asarray(x).dtype).max / 256) & (size < np.inf))


def may_refuse(case, sample, error):
    return _has(str(error), _REFUSALS)


def may_fail(case, sample, expected):
    kinds = _kinds(sample)
    if any(type(each) is int and not -(2**63) <= each < 2**63 for each in expected):
        return True
    if _has(case, _TO_INTEGER) and "f" in kinds:
        return True
    if not kinds <= {*"biu"}:
        return False
    if _has(case, _DIVIDING) and not np.all(sample[-1]):
        return True
    if _has(case, r"shift|<<|pow|\*\*") and np.any(np.less(sample[-1], 0)):
        return True
    is_large = any(type(x) is int and abs(x) > 62 for x in sample)
    if is_large and "b" in kinds and _has(case, r"operator\.(add|sub|lshift)|^sum"):
        return True  # a bool and an int give a Python int, which does not wrap
    if _has(case, "comb|perm") and sample[0] >= 2**63:
        return True
    return _has(case, r"math\.lcm\(x, y, z|initial") or not _do_python_ints_fit(sample)


def _do_python_ints_fit(sample):
    ranges = [np.iinfo(x.dtype) for x in sample if not _is_python(x) and _kind(x) in "iu"]
    return all(form.min <= x <= form.max for x in sample if type(x) is int for form in ranges)


def may_answer(case, sample, error, actual):
    """A kernel takes some types that Python does not, and gives IEEE's answer where it raises."""
    if isinstance(error, OverflowError):
        if _has(case, r"^np\.u?(int|long)|pow|full_like|initial|ldexp|stats"):
            return True
        if ";" in case and not any(map(_is_python, sample)):
            return True  # one of NumPy's integers is assigned as `astype` would convert it
    if _has(case, r"pow|\*\*") and type(sample[-1]) is int and sample[-1] < 0:
        return True  # a constant negative exponent gives a float
    is_at_zero = _has(case, r"log\(x, y|pow") and not all(map(np.all, sample))
    return isinstance(error, TypeError | AttributeError) or is_at_zero or not _are_finite(actual)


def working_float(sample):
    floats = {x.real.dtype for x in sample if not _is_python(x) and _kind(x) in "fc"}
    return functools.reduce(common_dtype, floats) if floats else np.dtype(float)


def has_listed_type(case, sample, ours, expected):
    """By the table of result types in docs/functions.md."""
    theirs = np.dtype(type(expected)) if _is_python(expected) else expected.dtype
    if ours == theirs or theirs.kind == "O" or _has(case, _BY_THE_VALUES):
        return True
    if category(ours) in "biu":
        return _is_listed_integer(case, sample, ours, theirs) or (
            _is_python(expected) and ours == np.uint64
        )
    if category(ours) != category(theirs):
        return "pow(" in case and "c" not in _kinds(sample)  # a root of a negative float
    return _is_listed_float(case, sample, ours, _is_python(expected))


def _is_listed_integer(case, sample, ours, theirs):
    if "b" in _kinds(sample) and ours in (bool, np.int64):
        return theirs in (bool, np.int8, np.uint8, np.int64, np.float16)
    return any(map(_is_python, sample)) and _has(case, _OF_SEQUENCES)


def _is_listed_float(case, sample, ours, is_pythons):
    types, working = [x.dtype for x in sample if not _is_python(x)], working_float(sample)
    floats = [each for each in types if category(each) in "fc"]
    if _has_bfloat16(sample):
        return True
    if "weights" in case and _kind(sample[-1]) in "biu":
        return ours in (np.float64, np.complex128)
    if types and _has(case, _BY_THE_FLOATS) and ours == functools.reduce(common_dtype, types):
        return True
    if working.itemsize == 2 and "b" in _kinds(sample) and _has(case, "weights|polyval"):
        return ours in (np.float16, np.float32)
    if working.itemsize == 2 and (ours.kind == "c" or case.startswith("cmath")):
        working = np.dtype(np.float32)
    if np.finfo(ours).dtype != working:
        return False
    yields = len(floats) < len(sample) and _has(case, _OF_SEQUENCES + "|weights|ldexp")
    return is_pythons or not floats or yields or _has(case, _BY_THE_FLOATS)


def computed_type(case, sample, dtype):
    """The type whose rounding errors a result of `dtype` may have."""
    is_narrow = any(working_float([x]).itemsize < 8 for x in sample)
    is_single = is_narrow and dtype.itemsize > 2
    return np.float32 if is_single and _has(case, "weights|stats|trapezoid|interp|space") else dtype


def other_references(case, sample):
    """The same with more digits, with Python's own numbers, and with integers in float32."""

    def converted(kinds, real=float):
        return [
            np.asarray(x)[()].astype(complex if _kind(x) == "c" else real)
            if _kind(x) in kinds
            else x
            for x in sample
        ]

    yield case, converted("fc")
    yield case, [np.bool_(x) if type(x) is bool else x for x in sample]
    yield case, converted("biufc")
    yield case, converted("biufc")[:1] + sample[1:]
    yield case, [x.item() if isinstance(x, np.generic) else x for x in sample]
    yield case, [x.item() if isinstance(x, np.bool_) else x for x in sample]
    if case == "np.linalg.matrix_power(m, 3)":  # a product of bfloat16 is stored as bfloat16
        yield "(m @ m).astype(m.dtype) @ m", sample
    if "np.isclose" in case and _has_bfloat16(sample) and working_float(sample).itemsize < 8:
        yield case, converted("f", np.float32)  # ml_dtypes before 0.7 compares in float64
    if _has(case, _OF_SEQUENCES) and _do_python_ints_fit(sample):
        types = [x.dtype.type for x in sample if not _is_python(x)]
        yield case, [types[0](x) if types and type(x) is int else x for x in sample]
    if working_float(sample).itemsize < 8 and _has(case, _BY_THE_FLOATS):
        yield case, converted("iu", np.float32)
        yield case.replace("math.nextafter", "np.nextafter"), converted("biuf", np.float32)


def scale_of_error(case, sample):
    """Below this size, a result's error is absolute."""
    if any(np.size(x) > 9 for x in sample) and _has(case, _SUMS):  # NumPy adds in another order
        sizes = [np.abs(np.asarray(x, complex)) for x in sample]
        return math.prod(float(np.max(each, initial=1, where=each < np.inf)) for each in sizes)
    return int(any(map(np.ndim, sample)) or _has(case, "lgamma|gammaln|sinc|stats|ndtr"))


def may_be_nan(case, sample, ours, theirs):
    """Of complex results."""
    if not _are_finite(sample):
        return cmath.isnan(ours) or cmath.isnan(theirs)
    return cmath.isnan(theirs) or not (cmath.isfinite(ours) or cmath.isfinite(theirs))


def keeps_sign_of_zero(case):
    return not _has(
        case, r"\.\w*(max|min)|clip|sort|median|ptp|dot|inner|@|matmul|einsum|trap|power|\*\*"
    )
