"""The caller's function, with its slopes from wherever they can be had."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend.library.support import blank, rarely, repeat, require, stopped
from shoal._scientific.optimize.vector.box import Box
from shoal._scientific.optimize.vector.options import with_arguments
from shoal._scientific.optimize.vector.probing import traits_of, with_slopes
from shoal._scientific.solving import require_known

_SCHEMES = ("2-point", "3-point", "cs")


class Function:
    """A function of a vector, whose result is a vector, or else a number.

    `jac` is as SciPy takes it. A `step` is that of differences, if they are needed.
    """

    def __init__(
        self,
        fun: Callable[[Any], Any],
        jac: Any,
        start: Any,
        box: Box | None = None,
        step: Any = None,
        is_number: bool = False,
    ) -> None:
        self.is_given = jac is True or callable(jac)
        require_known(
            self.is_given or jac is None or jac is False or jac in _SCHEMES,
            f"jac must be a function, True or one of {', '.join(_SCHEMES)}.",
        )
        self._fun, self._jac, self._box, self._step = fun, jac, box, step
        self._start, self._is_number = stopped(start), is_number
        self.shape, self.eps, self.has_slopes, self.has_kinks = traits_of(self._raw, start)

    def _raw(self, x: Any) -> Any:
        found = self._fun(x.copy())
        return self._shaped(found[0] if self._jac is True else found)

    def _shaped(self, found: Any) -> Any:
        require_known(found is not None, "The function returns None. Give it a return statement.")
        found = np.array(found).reshape(-1)
        if self._is_number:
            require(len(found) == 1, "the function to minimize must return one number")
        return found[0] if self._is_number else found

    def value(self, x: Any) -> Any:
        return self._raw(x).astype(x.dtype)

    def linearized(self, x: Any, doubts_zeros: Any = False) -> tuple[Any, Any]:
        """The value, and its slopes along a last axis.

        If it `doubts_zeros`, differences are taken by an unknown whose exact slopes are all 0.
        """
        if self.is_given:
            value, slopes = self._fun(x.copy()) if self._jac is True else self._pair(x)
            slopes, shape = np.array(slopes, x.dtype), (*self.shape, len(x))
            is_vector = slopes.size == np.prod(shape) == max(shape)
            require(is_vector or slopes.shape == shape, f"jac must return the shape {shape}")
            return self._shaped(value).astype(x.dtype), slopes.reshape(shape)
        if not self.has_slopes:
            value = self.value(x)
            return value, np.array(self._differences(x, value))
        value, slopes = with_slopes(self.value, x)
        sizes = np.abs(slopes) if self._is_number else np.sum(np.abs(slopes), axis=0)
        # So it is for sqrt(x) and abs(x) at 0, and for 1 / (1 + exp(x)) where exp overflows.
        is_unsound = ~np.isfinite(sizes) | ((sizes == 0) & doubts_zeros)
        if rarely(np.any(is_unsound)) and np.all(np.isfinite(value)):
            is_kept = np.isfinite(slopes) & (sizes != 0)
            slopes[...] = np.where(is_kept, slopes, self._differences(x, value))
        return value, slopes

    def _pair(self, x: Any) -> tuple[Any, Any]:
        return self._fun(x.copy()), self._jac(x.copy())

    def _differences(self, x: Any, value: Any) -> Any:
        """Central ones, but one-sided at a bound or where the function ends."""
        n, box = len(x), self._box
        typical = np.where(self._start == 0, 1, np.abs(self._start)) * self.eps**0.2
        steps = self.eps ** (1 / 3) * np.maximum(np.abs(x), typical)
        if self._step is not None:
            steps = self._step(x).astype(x.dtype)
        found, spans = blank((n, *self.shape), x.dtype), blank(n, x.dtype)
        found[:], spans[:] = 0, 0

        def add_side(count: Any) -> None:
            at, sign = count // 2, x.dtype.type(1 - 2 * (count % 2))
            moved = x + np.where(np.arange(n) == at, sign * steps, 0)
            moved = moved if box is None else box.clip(moved)
            change = self.value(moved) - value
            if np.all(np.isfinite(change)):
                found[at] += sign * change
                spans[at] += np.sum(np.abs(moved - x))

        repeat(2 * n, add_side)
        return found.T / np.where(spans > 0, spans, 1)


def minpack_function(
    fun: Any, jac: Any, args: Any, start: Any, is_transposed: Any, noise: Any
) -> Function:
    """With MINPACK's conventions. `noise` is the function's relative error, if it is known."""
    fun, jac = with_arguments(fun, args), with_arguments(jac, args)
    step = None if noise is None else relative_step(np.sqrt(np.maximum(noise, 2.0**-52)))
    if is_transposed and jac is True:
        return Function(lambda x: _transposing(*fun(x)), jac, start)
    if is_transposed and callable(jac):
        return Function(fun, lambda x: np.array(jac(x)).T, start)
    return Function(fun, jac, start, step=step)


def _transposing(value: Any, jacobian: Any) -> tuple[Any, Any]:
    return value, np.array(jacobian).T


def absolute_step(step: Any) -> Any:
    """A step for differences, as a function of the point."""
    return None if step is None else lambda x: np.full(len(x), step)


def relative_step(step: Any) -> Any:
    return None if step is None else lambda x: np.where(x == 0, 1, np.abs(x)) * np.array(step)
