"""The classes of `np.polynomial`, which map a domain to a window."""

from typing import Any

import numpy as np

from shoal._frontend.library.support import require
from shoal._scientific.library_objects import held, made
from shoal._scientific.polynomials import families, fitting
from shoal._scientific.polynomials.families import FAMILIES, POWER, Family
from shoal._scientific.solving import require_known


def construct(
    cls: Any, coef: Any, domain: Any = None, window: Any = None, symbol: str = "x"
) -> Any:
    coef = np.array(families.coefficients(coef))
    require(coef.ndim == 1, "the coefficients must be a vector")
    domain, window = _interval(domain, cls.domain), _interval(window, cls.window)
    return made(cls, coef=coef, domain=domain, window=window)


def evaluate(self: Any, arg: Any) -> Any:
    x = _mapped(
        np.asarray(arg) if np.ndim(arg) else arg, held(self, "domain"), held(self, "window")
    )
    return families.value(_family(type(self)), x, held(self, "coef"))


def degree(self: Any) -> int:
    return len(self.coef) - 1


def deriv(self: Any, m: int = 1) -> Any:
    scale = _line(self.domain, self.window)[1]
    return _like(self, families.derivative(_family(type(self)), self.coef, m, scale))


def integ(self: Any, m: int = 1, k: Any = (), lbnd: Any = None) -> Any:
    start = 0 if lbnd is None else _mapped(lbnd, self.domain, self.window)
    scale = 1 / _line(self.domain, self.window)[1]
    return _like(self, families.integral(_family(type(self)), self.coef, m, k, start, scale))


def convert(self: Any, domain: Any = None, kind: Any = None, window: Any = None) -> Any:
    is_plain = domain is None and window is None and (kind or type(self)) is POWER.cls
    require_known(is_plain, "A run-time series takes only convert(kind=np.polynomial.Polynomial).")
    (offset, scale), c = _line(self.domain, self.window), self.coef
    one = np.eye(len(c), dtype=np.result_type(c, scale))[0]

    def times_x(a: Any, powers: Any) -> Any:
        return a * (offset * powers + scale * np.roll(powers, 1))

    coef = families.clenshaw(
        _family(type(self)), lambda k: c[k] * one, len(c), times_x, c[-1] * one
    )
    return construct(POWER.cls, coef)


def fit(
    cls: Any,
    x: Any,
    y: Any,
    deg: Any,
    domain: Any = None,
    rcond: Any = None,
    full: bool = False,
    w: Any = None,
    window: Any = None,
    symbol: str = "x",
) -> Any:
    x = np.asarray(x)
    if domain is None:
        margin = np.min(x) == np.max(x)
        domain = np.min(x) - margin, np.max(x) + margin
    domain = _interval(domain if len(domain) else None, cls.domain)
    window = _interval(window, cls.window)
    found = fitting.fit(_family(cls), _mapped(x, domain, window), y, deg, rcond, full, w)
    series = construct(cls, found[0] if full else found, domain, window)
    return (series, found[1]) if full else series


def _family(cls: type) -> Family:
    found = [family for family in FAMILIES if family.cls is cls]
    require_known(len(found) > 0, "A kernel knows only NumPy's own kinds of series.")
    return found[0]


def _interval(given: Any, usual: Any) -> Any:
    # As Python's floats, the usual ends leave the type to the coefficients.
    ends = families.coefficients([float(end) for end in usual] if given is None else given)
    require(ends.shape == (2,), "a domain or a window must have two ends")
    return np.array(ends)


def _line(domain: Any, window: Any) -> tuple[Any, Any]:
    """The offset and the scale that take one to the other."""
    width = domain[1] - domain[0]
    return (domain[1] * window[0] - domain[0] * window[1]) / width, (window[1] - window[0]) / width


def _mapped(x: Any, domain: Any, window: Any) -> Any:
    offset, scale = _line(domain, window)
    return offset + scale * x


def _like(self: Any, coef: Any) -> Any:
    return construct(type(self), coef, self.domain, self.window)
