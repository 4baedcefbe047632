"""What NumPy's helpers share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend import constants
from shoal._frontend.builtins.numeric import arranging
from shoal._frontend.builtins.numeric.creation import fixed
from shoal._frontend.library.support import constant
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._scientific.folding import trace_unless_constant


def means(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a routine for calls on run-time values. A None is a function that NumPy lacks."""

    def register(routine: Callable[..., Any]) -> Callable[..., Any]:
        trace_unless_constant(dict.fromkeys(filter(None, functions), routine))
        return routine

    return register


def fixed_shape(a: Any) -> Any:
    return constant(np.shape(a), "The shape of this array")


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    """One axis or several, or all for None, counted from the start."""
    raise NotImplementedError


@implements(axes_of)
def _axes_of(t: Tracer, axis: Any, rank: int) -> tuple[int, ...]:
    return tuple(range(rank)) if axis is None else arranging.checked_axes(t, axis, rank)


def rearranged(function: Any, a: Any, *options: Any) -> Any:
    """`function(a, *options)`, which copies elements and zeros to places that constants decide."""
    return function(a, *options)


@implements(rearranged)
def _rearranged(t: Tracer, function: Any, a: Any, *options: Any) -> Any:
    options = fixed(t, options, f"Each option of {constants.name_of(function)}")
    return arranging.copied(t, a, lambda x: constants.evaluate(t, function, x, *options))


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """The index that applies a key to one axis."""
    return (*[slice(None)] * axis, key)


def with_rank(a: Any, rank: int) -> Any:
    """An array with axes of length 1 before its own."""
    if np.ndim(a) >= rank:
        return np.asarray(a)
    return np.atleast_1d(a)[(None,) * (rank - max(np.ndim(a), 1))]


def gathered_last(a: Any, axis: Any) -> Any:
    """An array with some axes, or all for None, made into one at its end."""
    a = np.atleast_1d(a)
    chosen = axes_of(axis, a.ndim)
    kept = [each for each in tuple(range(a.ndim)) if each not in chosen]
    a = np.transpose(a, (*kept, *chosen))
    return a if len(chosen) == 1 else np.reshape(a, (*a.shape[: len(kept)], -1))


def with_axes_kept(result: Any, rank: int, axis: Any) -> Any:
    """A reduction's result with `keepdims`. Any axes that it has gained stay in front."""
    return np.expand_dims(result, tuple([each - rank for each in axes_of(axis, rank)]))
