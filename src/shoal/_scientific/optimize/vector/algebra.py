"""The solvers' linear algebra. It is in float64, and never fails on a singular matrix."""

from typing import Any

import numpy as np

from shoal._frontend.library.support import blank, is_large

EPS, TINY = 2.0**-52, 1e-290


def writable(x: Any, dtype: Any) -> Any:
    """A copy. A large one is stored at once, which spares tracing the kernel again."""
    if not is_large(x):
        return np.array(x, dtype)
    copy = blank(x.shape, dtype)
    copy[...] = x
    return copy


def wide(x: Any) -> Any:
    return writable(x, np.float64)


def zeros(*shape: int) -> Any:
    return wide(np.zeros(shape, np.float64))


def length(v: Any) -> Any:
    return np.sqrt(v @ v)


def largest(v: Any) -> Any:
    return np.max(np.abs(v))


def places(a: Any, *bounds: Any) -> Any:
    """A range of indices into an array, whose loop is written out if the array is small."""
    return range(*bounds) if is_large(a) else tuple(range(*bounds))


class Symmetric:
    """The factors L D Lᵀ of a positive matrix, with `shifts` added to its diagonal.

    The rows and columns that are `held` are left out, and their unknowns are 0. A negative pivot
    is taken as positive.
    """

    def __init__(self, a: Any, shifts: Any, held: Any) -> None:
        n = len(a)
        lower, inverses, is_singular = wide(a), zeros(n), False
        for k in places(a, n):
            pivot = lower[k, k] + shifts[k]
            least = n * EPS * abs(pivot) + TINY
            # Above the diagonal is the transpose of L D.
            for j in places(a, k):
                pivot -= lower[k, j] * lower[j, k]
            is_singular |= not (held[k] or pivot > 4 * least)
            inverses[k] = 0.0 if held[k] else 1 / max(abs(pivot), least)
            for i in places(a, k + 1, n):
                entry = lower[i, k]
                for j in places(a, k):
                    entry -= lower[i, j] * lower[j, k]
                lower[k, i], lower[i, k] = entry, entry * inverses[k]
        self._lower, self._inverses, self.is_singular = lower, inverses, is_singular

    def _eliminated(self, b: Any) -> Any:
        lower, y = self._lower, wide(b)
        for k in places(lower, len(y)):
            for j in places(lower, k):
                y[k] -= lower[k, j] * y[j]
        return y

    def solve(self, b: Any) -> Any:
        lower, x = self._lower, self._eliminated(b) * self._inverses
        for k in places(lower, len(x) - 1, -1, -1):
            for j in places(lower, k + 1, len(x)):
                x[k] -= lower[j, k] * x[j]
        return x

    def inverse_form(self, b: Any) -> Any:
        """`b @ solve(b)`."""
        y = self._eliminated(b)
        return y @ (y * self._inverses)

    def inverse(self) -> Any:
        n = len(self._lower)
        found = zeros(n, n)
        for k in places(found, n):
            found[k] = self.solve(np.arange(n) == k)
        return found


def orthogonalize(rows: Any, count: int) -> Any:
    """Make the first rows orthonormal, and take them out of the others, by Gram and Schmidt.

    Gives the triangular factor R of `rows.T = Q R`. A row that depends on earlier ones becomes 0.
    """
    upper = zeros(count, len(rows))
    for k in places(upper, count):
        size = upper[k, k] = length(rows[k])
        rows[k] *= 1 / size if size > 0 else 0.0
        for j in places(upper, k + 1, len(rows)):
            share = upper[k, j] = rows[k] @ rows[j]
            rows[j] -= share * rows[k]
    return upper


def newton_step(jacobian: Any, value: Any) -> tuple[Any, Any]:
    """The step that zeroes a linear model, and whether there is one.

    If there is none, it is a long one in a direction of which the model says nothing.
    """
    n = len(value)
    rows = zeros(n + 1, n)
    for i in places(rows, n):
        # Equations in different units would drown one another.
        size = np.sum(np.abs(jacobian[i]))
        weight = 1 / size if size > TINY else 1.0
        rows[:n, i], rows[n, i] = weight * jacobian[i], -weight * value[i]
    upper = orthogonalize(rows, n)
    step, missed, exists = wide(upper[:, n]), length(rows[n]), True
    is_met = missed <= 1e-8 * length(step)
    for k in places(upper, n - 1, -1, -1):
        total = step[k]
        for j in places(upper, k + 1, n):
            total -= upper[k, j] * step[j]
        step[k] = total / upper[k, k] if upper[k, k] > 0 else 0.0 if is_met else missed / EPS
        exists &= upper[k, k] > 0 or is_met
    return step, exists
