"""The matrix exponential: a Taylor series of the halved matrix, squared back.

A slow rate beside a fast one leaves the diagonal so near 1 that squaring would lose it. So the
diagonal is also kept less 1, and each squaring goes on from the form that has more digits.
"""

import math
from typing import Any

import numpy as np

from shoal._frontend.library.factors import square
from shoal._frontend.library.support import stopped
from shoal._scientific.linalg.matrices import floats
from shoal._scientific.linalg.sizes import is_small, places, product, workspace

# By a float's bytes: the groups of four terms, and the norm up to which they are exact to rounding.
_SERIES = {4: (2, 0.5), 8: (4, 0.75)}
_COEFFICIENTS = tuple(1 / math.factorial(k) for k in range(1, 17))


def expm(A: Any) -> Any:
    a = floats(square(np.atleast_2d(A)))
    if len(a) == 1:
        return np.exp(a)
    norm = stopped(np.max(np.sum(np.abs(a), axis=0)))
    groups, reach = _SERIES[norm.dtype.itemsize]
    halvings = max(np.frexp(norm / reach)[1], 0) if norm < math.inf else 0
    x = workspace(_expm1(a * np.ldexp(norm.dtype.type(1), -halvings), groups), is_small(a))
    # From here on, x has zeros in place of its diagonal.
    less_one = workspace(np.diagonal(x), is_small(a))
    diagonal = workspace(less_one + 1, is_small(a))
    for i in places(x, 0, len(x)):
        x[i, i] = 0
    for _ in range(halvings):
        x[:] = product(x, x) + x * (diagonal[:, None] + diagonal)
        for i in places(x, 0, len(x)):
            near, far = less_one[i] * (less_one[i] + 2) + x[i, i], diagonal[i] ** 2 + x[i, i]
            is_near = abs(near.real) + abs(near.imag) < 0.5
            less_one[i], diagonal[i] = (near, near + 1) if is_near else (far - 1, far)
            x[i, i] = 0
    for i in places(x, 0, len(x)):
        x[i, i] = diagonal[i]
    return x


def _expm1(a: Any, groups: int) -> Any:
    """The series without its first term, by Paterson and Stockmeyer's grouping."""
    second = product(a, a)
    powers = a, second, product(second, a), product(second, second)
    coefficients = np.array(_COEFFICIENTS[: 4 * groups], a.real.dtype).reshape(groups, 4)

    def group(at: Any) -> Any:
        terms = [coefficients[at, k] * power for k, power in enumerate(powers)]
        return terms[3] + terms[2] + terms[1] + terms[0]

    total = group(groups - 1)
    for at in range(groups - 2, -1, -1):
        total = product(powers[3], total) + group(at)
    return total
