"""The Jacobians of implicit methods, and their linear systems. This is compiled."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.derivatives.smoothness import is_smooth
from shoal._frontend.library.factors import _factored, _substituted
from shoal._frontend.library.support import blank, repeat, stopped
from shoal._gradients.transforms import jacfwd
from shoal.ode._linear.matrices import ConstantMatrix, dense
from shoal.ode._system import System, larger

# Written out, the evaluations for a Jacobian share the terms that a component does not change.
_MOST_COLUMNS_WRITTEN_OUT = 24


class Factors(NamedTuple):
    """A factorised matrix, as arrays that a loop can carry.

    `error` is as a step's, and 1 or more if a bad pivot may have spoiled them.
    """

    parts: Any
    error: Any


def times_mass(system: System, v: Any) -> Any:
    return v if system.mass is None else dense(system.mass, v.dtype) @ v


class Linearisation:
    """The compile-time plan for one system's Jacobian and its factors.

    A Jacobian takes so many `evaluations` of the function, and may be one that `is_constant`.
    """

    def __init__(self, system: System, t: Any, y: Any) -> None:
        self.is_constant = isinstance(system.jacobian, ConstantMatrix)
        self._is_smooth = system.jacobian is None and is_smooth(lambda y: system.f(t, y), y)
        self._is_split = system.jacobian is None and np.iscomplexobj(y)
        is_differenced = system.jacobian is None and not self._is_smooth
        self.evaluations = len(_real_parts(y)) if is_differenced else 0

    def jacobian(self, system: System, t: Any, y: Any, slope: Any, h: Any) -> Any:
        """Its entries, as an array that a loop can carry. `slope` is f at (t, y)."""

        def jacobian_of(f: Callable[[Any], Any], parts: Callable[[Any], Any]) -> Any:
            def by_differences(is_written_out: bool) -> Any:
                shifts = stopped(_shifts(system, y, slope, h))
                shifts = np.tile(shifts, 2) if np.iscomplexobj(y) else shifts
                return _differences(f, parts(y), parts(slope), shifts, is_written_out)

            if not self._is_smooth:
                return by_differences(len(parts(y)) <= _MOST_COLUMNS_WRITTEN_OUT)
            exact = jacfwd(f)(parts(y))
            # So it is for sqrt(y) at 0, and for 1 / (1 + exp(y)) where exp overflows.
            if stopped(not np.all(np.isfinite(exact))):
                exact = np.where(np.isfinite(exact), exact, by_differences(False))
            return exact

        if self.is_constant:
            return dense(system.jacobian, y.dtype)
        if system.jacobian is not None:
            return system.jacobian(t, y)
        if not self._is_split:
            return jacobian_of(lambda v: system.f(t, v), lambda v: v)
        # A function such as abs(y) has no complex derivative, so the parts are taken separately.
        return jacobian_of(lambda v: _real_parts(system.f(t, _joined(v))), _real_parts)

    def factored(self, system: System, jacobian: Any, shift: Any, y: Any) -> Factors:
        """The factors of `shift * mass - jacobian`. For a real state, `shift` may be complex."""
        like = jacobian.dtype
        mass = (
            np.eye(len(jacobian), dtype=like) if system.mass is None else dense(system.mass, like)
        )
        return Factors(_factored(shift * mass - jacobian)[:2], 0.0)

    def solve(self, factors: Factors, side: Any) -> Any:
        if self._is_split:
            return _joined(_substituted(*factors.parts, _real_parts(side)))
        return _substituted(*factors.parts, side)


def _joined(v: Any) -> Any:
    return v[: len(v) // 2] + 1j * v[len(v) // 2 :]


def _real_parts(v: Any) -> Any:
    return np.concatenate([v.real, v.imag]) if np.iscomplexobj(v) else v


def _shifts(system: System, y: Any, slope: Any, h: Any) -> Any:
    """How far to move each component for a Jacobian by finite differences.

    A component near 0 is still moved enough to show above the rounding of f.
    """
    size, root = larger(y, h * slope), math.sqrt(system.epsilon)
    if system.floor is not None:  # nothing else says how large a component that is 0 may be
        size = np.where(size > 0, size, np.max(size))
    scale = system.tolerance(size)
    least = 1000 * system.epsilon * len(y) * np.max(np.abs(h * slope) / scale)
    # A huge atol says that a component's error is of no interest, and nothing about its size.
    scale = np.minimum(scale, np.maximum(size, 1))
    shifts = np.maximum(root * np.abs(y), max(least, root) * scale)
    return np.maximum(shifts, float(np.finfo(size.dtype).tiny))


def _differences(
    f: Callable[[Any], Any], y: Any, slope: Any, shifts: Any, is_written_out: bool
) -> Any:
    shifted = y + shifts
    inverses = 1 / (shifted - y)

    def column(i: Any) -> Any:
        return (f(np.where(np.arange(len(y)) == i, shifted, y)) - slope) * inverses[i]

    if is_written_out:
        return np.array([column(i) for i in tuple(range(len(y)))]).T
    jacobian = blank((len(y), len(y)), y.dtype)

    def fill(i: Any) -> None:
        jacobian[:, i] = column(i)

    repeat(len(y), fill)
    return jacobian
