"""The named reductions. They follow NumPy, and `over=` limits them to an active set's samples."""

from typing import Any

from shoal._ir.fold import FoldKind
from shoal._kernel.dispatch import dispatched
from shoal._primitives import algebra
from shoal._primitives.active_set import ActiveSet
from shoal._primitives.folds import fold
from shoal._runtime.bridges import given

Axes = int | tuple[int, ...] | None


@dispatched
def sum(x: Any, axis: Axes = None, *, out: Any = None, over: ActiveSet | None = None) -> Any:
    """The sum, added in pairs, with the same bits on every run."""
    return _named("sum", x, axis, out, over)


@dispatched
def mean(x: Any, axis: Axes = None, *, out: Any = None, over: ActiveSet | None = None) -> Any:
    """The mean, which is NaN for no elements."""
    return _named("mean", x, axis, out, over)


@dispatched
def min(x: Any, axis: Axes = None, *, out: Any = None, over: ActiveSet | None = None) -> Any:
    """The least element, or NaN if there is one."""
    return _named("min", x, axis, out, over)


@dispatched
def max(x: Any, axis: Axes = None, *, out: Any = None, over: ActiveSet | None = None) -> Any:
    """The greatest element, or NaN if there is one."""
    return _named("max", x, axis, out, over)


@dispatched
def any(x: Any, axis: Axes = None, *, out: Any = None, over: ActiveSet | None = None) -> Any:
    """Whether some element is not zero."""
    return _named("any", x, axis, out, over)


@dispatched
def all(x: Any, axis: Axes = None, *, out: Any = None, over: ActiveSet | None = None) -> Any:
    """Whether no element is zero."""
    return _named("all", x, axis, out, over)


@dispatched
def argmin(
    x: Any, axis: int | None = None, *, out: Any = None, over: ActiveSet | None = None
) -> Any:
    """The index of the first least element, or of the first NaN."""
    return _named("argmin", x, axis, out, over)


@dispatched
def argmax(
    x: Any, axis: int | None = None, *, out: Any = None, over: ActiveSet | None = None
) -> Any:
    """The index of the first greatest element, or of the first NaN."""
    return _named("argmax", x, axis, out, over)


@dispatched
def cumsum(
    x: Any, axis: int | None = None, *, out: Any = None, over: ActiveSet | None = None
) -> Any:
    """The running sums, with the same bits on every run."""
    return _named("cumsum", x, axis, out, over, FoldKind.INCLUSIVE)


def _named(
    name: str, x: Any, axis: Axes, out: Any, over: Any, kind: FoldKind = FoldKind.REDUCE
) -> Any:
    source = given(x, "x")
    found, identity = algebra.named(name, source.view.dtype), algebra.NAMED[name].identity
    init = None if identity is None else [identity] * len(found.types)
    return fold(found, kind, source, init, axis, out, over)
