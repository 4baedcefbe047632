"""The caller's function, with its slopes from wherever they can be had."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend.derivatives.smoothness import attempted
from shoal._frontend.library.support import blank, rarely, repeat, require, stopped
from shoal._scientific.optimize.infinities import past_infinities
from shoal._scientific.optimize.vector.algebra import newton_step, wide, writable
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
        # A search is faster without the tests for infinities, and falls back on differences.
        self.is_solved = False
        traits = traits_of(self._raw, start)
        self.shape, self.eps, self.has_slopes, self.has_pieces, self.has_kinks = traits[:5]
        self.may_jump, self.may_break = traits.may_jump, traits.may_break
        self._may_pass_infinity = traits.may_pass_infinity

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
        if not (self.is_solved and self._may_pass_infinity):
            return self._raw(x).astype(x.dtype)
        return past_infinities(lambda x: self._stored(self._raw(x), x.dtype), x)

    def _stored(self, found: Any, dtype: Any) -> Any:
        """A long array is otherwise computed only where it is used."""
        return found.astype(dtype) if self._is_number else writable(found, dtype)

    def unchecked(self, x: Any) -> tuple[Any, Any]:
        """The value, and its slopes along a last axis, which `doubts` may find wanting."""
        if not self.is_given:
            return with_slopes(self.value, x) if self.has_slopes else self.differenced(x)
        if self._jac is True:
            value, slopes = self._fun(x.copy())
        else:
            value, slopes = self._fun(x.copy()), self._jac(x.copy())
        slopes, shape = np.array(slopes, x.dtype), (*self.shape, len(x))
        is_vector = slopes.size == np.prod(shape) == max(shape)
        require(is_vector or slopes.shape == shape, f"jac must return the shape {shape}")
        return self._shaped(value).astype(x.dtype), slopes.reshape(shape)

    def doubts(self, value: Any, sizes: Any, doubts_zeros: Any) -> Any:
        """Whether differences would say more than exact slopes, which have these sizes.

        So it is for sqrt(x) and abs(x) at 0, and for 1 / (1 + exp(x)) where exp overflows.
        """
        if self.is_given or not self.has_slopes:
            return False
        is_hidden = self.has_kinks and doubts_zeros and np.any(sizes == 0)
        return rarely(math.isfinite(value) and (is_hidden or not math.isfinite(np.sum(sizes))))

    def linearized(self, x: Any, doubts_zeros: Any = False) -> tuple[Any, Any]:
        value, slopes = self.unchecked(x)
        if self.doubts(np.sum(value), slopes, doubts_zeros):
            slopes[...] = self.differenced(x)[1]
        return value, slopes

    def is_noise(self, x: Any, value: Any, slopes: Any) -> Any:
        """Whether Newton's step is within the rounding of terms of size 1, as exp(x) - 1 has at 0.

        The slopes must hold along it, or else the unknowns may just be in small units.
        """
        if self.is_given or self.may_jump:
            return False
        step = newton_step(wide(slopes), wide(value))[0]
        moves = np.abs(step)
        is_enough = np.all(np.abs(value) <= 2 * (np.abs(slopes) @ moves))
        if not (is_enough and np.all(moves <= self.eps * (16 + np.abs(x)))):
            return False
        beyond, has_returned = attempted(lambda x: self.unchecked(x)[1], (x + step).astype(x.dtype))
        allowed = np.abs(slopes) @ (math.sqrt(self.eps) * moves + self.eps * np.abs(x))
        return has_returned and bool(np.all(np.abs(beyond - slopes) @ moves <= allowed))

    def differenced(self, x: Any) -> tuple[Any, Any]:
        """With central differences, but one-sided ones at a bound or where the function ends."""
        n, box = len(x), self._box
        typical = np.where(self._start == 0, 1, np.abs(self._start)) * self.eps**0.2
        steps = self.eps ** (1 / 3) * np.maximum(np.abs(x), typical)
        if self._step is not None:
            steps = self._step(x).astype(x.dtype)
        # The first row is the value, and each other a change along one unknown.
        rows, spans = blank((n + 1, *self.shape), x.dtype), blank(n + 1, x.dtype)

        def clear(at: Any) -> None:
            rows[at], spans[at] = 0, 0

        def add_side(count: Any) -> None:
            at, sign = (count + 1) // 2, x.dtype.type(1 - 2 * (count % 2))
            moved = x + np.where(np.arange(1, n + 1) == at, sign * steps, 0)
            moved = moved if box is None else box.clip(moved)
            change = blank(self.shape or 1, x.dtype)
            change[:] = self.value(moved) - rows[0]
            if at == 0 or math.isfinite(np.sum(change)):
                rows[at] += sign * change.reshape(self.shape)
                spans[at] += np.sum(np.abs(moved - x))

        repeat(n + 1, clear)
        repeat(2 * n + 1, add_side)
        return rows[0].copy(), rows[1:].T / np.where(spans[1:] > 0, spans[1:], 1)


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
