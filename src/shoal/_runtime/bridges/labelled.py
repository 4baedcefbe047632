"""pandas and xarray, whose arrays are taken as their values if their labels agree.

A ufunc would align them. But results here have no labels, so nothing would tell the caller which
rows they have, or in what order.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal._errors import ArgumentTypeError, ArgumentValueError, warn_of_accuracy
from shoal._runtime.bridges.host import Sequences
from shoal._runtime.bridges.meanings import warn_of_units

_EXACT_IN_FLOAT64 = 2**53
_IN_OTHER_ORDERS = "have their labels in different orders"


class Axis(NamedTuple):
    """One axis of a labelled array. `labels` is a pandas Index, or None."""

    library: "Labelled"
    name: Any
    labels: Any


Axes = tuple[Axis, ...]


class Labelled(Sequences):
    """Arrays whose axes have labels, which must agree."""

    has_labels = True
    names_axes: bool  # whether axes are paired by name, and not by place
    remedy: str

    def axes(self, array: Any) -> Axes:
        raise NotImplementedError

    def _values(self, array: Any) -> NDArray[Any]:
        # NumPy would first ask for other protocols, which takes these libraries long to deny.
        data: NDArray[Any] = array.__array__()
        return data


class Pandas(Labelled):
    """Series and data frames."""

    names_axes = False
    remedy = "Align them first, with .align() or .reindex(), or pass .to_numpy() to pair by place."

    def axes(self, array: Any) -> Axes:
        return tuple(map(Axis, (self, self), ("index", "columns"), array.axes))

    def check(self, array: Any) -> None:
        self._values(array)

    def _values(self, array: Any) -> NDArray[Any]:
        """Integers become floats beside a missing value, or beside a column of floats."""
        data = super()._values(array)
        is_plain = array.ndim == 1 and isinstance(array.dtype, np.dtype)
        # What pandas shares, and so has not converted, it makes read-only.
        if is_plain or data.dtype != np.float64 or not data.flags.writeable:
            return data
        if (data >= _EXACT_IN_FLOAT64).any() or (data <= -_EXACT_IN_FLOAT64).any():
            for name, column in [(array.name, array)] if array.ndim == 1 else array.items():
                if _is_rounded(np.asarray(column.dropna())):
                    warn_of_accuracy(
                        f"The integers of the column {name!r} are rounded to float64, since they "
                        "stand beside floats or missing values. Pass the column on its own, after "
                        ".fillna(value)."
                    )
        return data

    def _no_numbers(self, array: Any, data: NDArray[Any]) -> Exception:
        return ArgumentTypeError(
            "its values are objects to NumPy, as are text, missing bools and columns of mixed or "
            "nullable types. Convert it, as with .to_numpy(float, na_value=np.nan), or .cat.codes "
            "for categories"
        )


class Xarray(Labelled):
    """xarray's data arrays and variables."""

    names_axes = True
    remedy = (
        "Call xarray.apply_ufunc(kernel, ...), which aligns them and labels the result, or pass "
        ".values to pair by place."
    )

    def axes(self, array: Any) -> Axes:
        indexed = getattr(array, "xindexes", ())  # a Variable has none
        return tuple(
            Axis(self, dim, array.get_index(dim) if dim in indexed else None) for dim in array.dims
        )

    def check(self, array: Any) -> None:
        warn_of_units(array.data)

    def _values(self, array: Any) -> NDArray[Any]:
        self.check(array)
        return super()._values(array)


def require_aligned(arrays: Sequence[tuple[str, Axes]]) -> None:
    """Refuse named arrays whose axes, paired from the last as in broadcasting, disagree.

    Between libraries, a ufunc pairs by place, so only another order of the same labels is refused.
    """
    for (first, ours), (second, theirs) in itertools.combinations(arrays, 2):
        for a, b in zip(reversed(ours), reversed(theirs), strict=False):
            is_alike = a.library is b.library
            if is_alike and a.library.names_axes and a.name != b.name:
                raise _disagreement(first, a, second, b, "are different dimensions")
            if _agree(a.labels, b.labels):
                continue
            if is_alike or _is_reordered(a.labels, b.labels):
                raise _disagreement(first, a, second, b, "have different labels, or another order")


def require_same_order(arrays: Sequence[tuple[str, Axes]]) -> None:
    """For the axes of vectors and matrices, whose labels may differ, as do x and vx."""
    for (first, ours), (second, theirs) in itertools.combinations(arrays, 2):
        names = [[axis.name for axis in each] for each in (ours, theirs)]
        for a, b in zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ():
            if a.library.names_axes and a.name != b.name and set(names[0]) == set(names[1]):
                raise _disagreement(first, a, second, b, "are different dimensions")
            if _is_reordered(a.labels, b.labels):
                raise _disagreement(first, a, second, b, _IN_OTHER_ORDERS)
        # A product pairs any axis with any other.
        for a, b in itertools.product(ours, theirs):
            if _is_reordered(a.labels, b.labels):
                if not (_has_match(a, theirs) or _has_match(b, ours)):
                    raise _disagreement(first, a, second, b, _IN_OTHER_ORDERS)
                warn_of_accuracy(
                    f"The axis {a.name!r} of {first!r} and the axis {b.name!r} of {second!r} "
                    f"{_IN_OTHER_ORDERS}, so a product that pairs them is wrong. Give both the "
                    "same order, or pass bare values."
                )


def _has_match(axis: Axis, others: Axes) -> bool:
    return any(each.labels is not None and _agree(axis.labels, each.labels) for each in others)


def _agree(a: Any, b: Any) -> bool:
    if a is None or b is None or a.equals(b):
        return True
    # `equals` also tells int64 from Int64, and one time zone from another. Alignment does not.
    if len(a) != len(b) or not a[:1].astype(object).equals(b[:1].astype(object)):
        return False
    try:
        return bool(np.asarray(a == b, bool).all())
    except (TypeError, ValueError):  # other categories, or a missing label
        return False


def _is_reordered(a: Any, b: Any) -> bool:
    return not _agree(a, b) and len(a) == len(b) > 1 and a[0] in b and set(a) == set(b)


def _disagreement(first: str, a: Axis, second: str, b: Axis, how: str) -> ArgumentValueError:
    remedy = a.library.remedy if a.library is b.library else "Give both the same order."
    return ArgumentValueError(
        f"The axis {a.name!r} of {first!r} would be paired with the axis {b.name!r} of "
        f"{second!r}, but they {how}. {remedy}"
    )


def _is_rounded(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "iu" and any(float(each) != each for each in values.tolist())
