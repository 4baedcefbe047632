"""The `statistics` module."""

import math
import statistics
import sys
from statistics import NormalDist, StatisticsError
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.builtins.numeric.forms import evaluate
from shoal._frontend.library.support import inexact
from shoal._frontend.registry import PACKAGES, implements, meaning_of
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Method, Record
from shoal._scientific.folding import trace_unless_constant
from shoal._scientific.solving import require_known
from shoal._scientific.special.error_functions import ndtri

_REFUSES_ZERO = sys.version_info < (3, 13)  # in a geometric mean


def _vector(data: Any, fewest: int = 1) -> Any:
    values = np.asarray(data if isinstance(data, np.ndarray) else list(data))
    require_known(
        values.ndim == 1 and np.isrealobj(values), "A sequence of real numbers is needed."
    )
    if len(values) < fewest:
        raise StatisticsError("there are too few data points")
    return values


def mean(data: Any) -> Any:
    values = inexact(_vector(data))
    return math.fsum(values) / len(values)


def fmean(data: Any, weights: Any = None) -> Any:
    if weights is None:
        return mean(data)
    values, weights = _paired(data, weights, 1)
    if (whole := math.fsum(weights)) == 0:
        raise StatisticsError("the sum of the weights must not be zero")
    return math.fsum(values * weights) / whole


def _paired(x: Any, y: Any, fewest: int) -> tuple[Any, Any]:
    x, y = inexact(_vector(x, fewest)), inexact(_vector(y, fewest))
    if len(x) != len(y):
        raise StatisticsError("the two sequences must have the same length")
    return x, y


def geometric_mean(data: Any) -> Any:
    values = _vector(data)
    if np.any(values < 0) or (_REFUSES_ZERO and np.any(values == 0)):
        raise StatisticsError("a geometric mean needs positive numbers")
    return np.exp(np.mean(np.log(values)))


def harmonic_mean(data: Any, weights: Any = None) -> Any:
    values = _vector(data)
    values, weights = _paired(values, np.ones(len(values)) if weights is None else weights, 1)
    if np.any(values < 0) or np.any(weights < 0) or np.all(weights == 0):
        raise StatisticsError("a harmonic mean takes no negative numbers, and needs some weight")
    return np.sum(weights) / np.sum(np.where(weights == 0, 0, weights / values))


def median(data: Any) -> Any:
    ordered = np.sort(_vector(data))
    low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    return high if len(ordered) % 2 else (inexact(low) + high) / 2


def median_low(data: Any) -> Any:
    ordered = np.sort(_vector(data))
    return ordered[(len(ordered) - 1) // 2]


def median_high(data: Any) -> Any:
    ordered = np.sort(_vector(data))
    return ordered[len(ordered) // 2]


def _mean_square(data: Any, centre: Any, spent: int) -> Any:
    values = inexact(_vector(data, 1 + spent))
    gaps = values - (mean(values) if centre is None else centre)
    return math.fsum(gaps * gaps) / (len(values) - spent)


def variance(data: Any, xbar: Any = None) -> Any:
    return _mean_square(data, xbar, 1)


def pvariance(data: Any, mu: Any = None) -> Any:
    return _mean_square(data, mu, 0)


def stdev(data: Any, xbar: Any = None) -> Any:
    return np.sqrt(variance(data, xbar))


def pstdev(data: Any, mu: Any = None) -> Any:
    return np.sqrt(pvariance(data, mu))


def covariance(x: Any, y: Any, /) -> Any:
    x, y = _paired(x, y, 2)
    return math.fsum((x - mean(x)) * (y - mean(y))) / (len(x) - 1)


def correlation(x: Any, y: Any, /) -> Any:
    x, y = _paired(x, y, 2)
    if (spread := stdev(x) * stdev(y)) == 0:
        raise StatisticsError("at least one of the inputs is constant")
    return covariance(x, y) / spread


def linear_regression(x: Any, y: Any, /, *, proportional: bool = False) -> Any:
    x, y = _paired(x, y, 2)
    centre_x, centre_y = (0.0, 0.0) if proportional else (mean(x), mean(y))
    if (squares := math.fsum((x - centre_x) ** 2)) == 0:
        raise StatisticsError("x is constant")
    slope = math.fsum((x - centre_x) * (y - centre_y)) / squares
    return _Line(slope, centre_y - slope * centre_x)


class _Line(NamedTuple):
    """The result of `linear_regression`."""

    slope: Any
    intercept: Any


def _normal(mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    if sigma < 0:
        raise StatisticsError("sigma must not be negative")
    return _made(float(mu), float(sigma))


def _made(mu: Any, sigma: Any) -> Any:
    return NormalDist(mu, sigma)


implements(_made)(lambda t, mu, sigma: Record(t.slot({"_mu": mu, "_sigma": sigma}), NormalDist))


def _register_field(name: str, slot: str) -> None:
    implements(vars(NormalDist)[name].fget)(lambda t, self: t.call(getattr, self, slot))


for _name in ("mean", "median", "mode"):
    _register_field(_name, "_mu")
_register_field("stdev", "_sigma")


def _zscore(self: Any, x: Any) -> Any:
    if self.stdev == 0:
        raise StatisticsError("this is not defined when sigma is zero")
    return (x - self.mean) / self.stdev


def _pdf(self: Any, x: Any) -> Any:
    return math.exp(-(_zscore(self, x) ** 2) / 2) / (math.sqrt(math.tau) * self.stdev)


def _cdf(self: Any, x: Any) -> Any:
    return math.erfc(-_zscore(self, x) / math.sqrt(2)) / 2


def _inv_cdf(self: Any, p: Any) -> Any:
    if p <= 0 or p >= 1:
        raise StatisticsError("p must lie between 0 and 1")
    return self.mean + self.stdev * _standard_quantile(float(p))


def _standard_quantile(p: Any) -> Any:
    return ndtri(p)


@implements(_standard_quantile)
def _in_own_precision(t: Tracer, p: Any) -> Any:
    return evaluate(t, ndtri, t.weak_float, p)


def _sum(a: Any, b: Any) -> Any:
    if isinstance(b, NormalDist):
        return NormalDist(a.mean + b.mean, math.hypot(a.stdev, b.stdev))
    return NormalDist(a.mean + b, a.stdev)


def _product(a: Any, factor: Any) -> Any:
    return NormalDist(a.mean * factor, a.stdev * math.fabs(factor))


_OF_NORMAL: dict[str, Any] = {
    "pdf": _pdf,
    "cdf": _cdf,
    "inv_cdf": _inv_cdf,
    "zscore": _zscore,
    "__add__": _sum,
    "__sub__": lambda a, b: _sum(a, -1 * b),
    "__rsub__": lambda a, b: _sum(-1 * a, b),
    "__mul__": _product,
    "__truediv__": lambda a, b: NormalDist(a.mean / b, a.stdev / math.fabs(b)),
    "__neg__": lambda a: _product(a, -1),
}
_SUMMARIES = """mean fmean geometric_mean harmonic_mean median median_low median_high variance
    pvariance stdev pstdev covariance correlation linear_regression"""

trace_unless_constant(
    {
        **{getattr(statistics, name): globals()[name] for name in _SUMMARIES.split()},
        **{vars(NormalDist)[name]: routine for name, routine in _OF_NORMAL.items()},
        NormalDist: _normal,
        vars(NormalDist)["variance"].fget: lambda self: self.stdev * self.stdev,
        NormalDist.from_samples: lambda data: _from_samples(_vector(data, 2)),
    }
)


def _from_samples(values: Any) -> Any:
    return NormalDist(mean(values), stdev(values))


def _unbound(function: Any) -> Method | None:
    is_known = isinstance(function, MethodType) and meaning_of(function.__func__)
    return Method(function.__func__, function.__self__) if is_known else None


PACKAGES["statistics"] = _unbound
