"""`np.poly1d` and its functions, whose coefficients start at the highest power."""

from typing import Any

import numpy as np

from shoal._frontend.library.support import constant, require
from shoal._scientific.library_objects import held, made


def construct(c_or_r: Any, r: bool = False, variable: str | None = None) -> Any:
    c = np.array(_coefficients(c_or_r))
    if r:
        roots, c = c, np.ones(1, c.dtype) * 1.0
        for at in tuple(range(len(roots))):
            c = np.append(c, 0) - roots[at] * np.append(0, c)
    return made(np.poly1d, coeffs=c)


def evaluate(self: Any, val: Any) -> Any:
    return np.polyval(held(self, "coeffs"), val)


def order(self: Any) -> int:
    return len(self.coeffs) - 1


def coefficient(self: Any, val: int) -> Any:
    return self.coeffs[-1 - val] if 0 <= val <= order(self) else self.coeffs.dtype.type(0)


def deriv(self: Any, m: int = 1) -> Any:
    return polyder(self, m)


def integ(self: Any, m: int = 1, k: Any = 0) -> Any:
    return polyint(self, m, k)


def polyder(p: Any, m: int = 1) -> Any:
    c = _coefficients(p)
    for _ in _passes(m):
        c = c[:-1] * np.arange(len(c) - 1, 0, -1)
    return construct(c if len(c) else 0.0) if isinstance(p, np.poly1d) else c


def polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    c, starts = _coefficients(p), np.atleast_1d(0.0 if k is None else k)
    require(len(starts) == 1 or len(starts) >= m, "k must be one number, or one for each integral")
    for at in _passes(m):
        c = np.append(c / np.arange(len(c), 0, -1), starts[at % len(starts)])
    return construct(c) if isinstance(p, np.poly1d) else c


def _coefficients(p: Any) -> Any:
    c = np.atleast_1d(p.coeffs if isinstance(p, np.poly1d) else p)
    require(c.ndim == 1, "the coefficients must be a vector")
    return c


def _passes(m: Any) -> tuple[int, ...]:
    m = int(constant(m, "The order of a derivative or an integral"))
    require(m >= 0, "the order must not be negative")
    return tuple(range(m))
