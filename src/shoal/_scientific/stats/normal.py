"""The normal distribution, as a frozen one of SciPy's behaves."""

import math
from typing import Any

import numpy as np
from scipy import special

from shoal._frontend.library.random import Generator
from shoal._frontend.library.random.intrinsics import each
from shoal._frontend.library.support import constant, inexact, is_python_int, require
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Record

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Normal:
    """A normal distribution. What it is asked is NaN where its scale is not positive."""

    def __init__(self, loc: Any = 0, scale: Any = 1) -> None:
        self._loc, self._scale = _numeric(loc), _numeric(scale)

    def pdf(self, x: Any) -> Any:
        return np.exp(-np.square(self._standard(x)) / 2) / math.sqrt(2 * math.pi) / self._scale

    def logpdf(self, x: Any) -> Any:
        z = self._standard(x)
        return -np.square(z) / 2 - _LOG_ROOT_TWO_PI - np.log(self._scale * np.ones_like(z))

    def cdf(self, x: Any) -> Any:
        return special.ndtr(self._standard(x))

    def logcdf(self, x: Any) -> Any:
        return special.log_ndtr(self._standard(x))

    def sf(self, x: Any) -> Any:
        return special.ndtr(-self._standard(x))

    def logsf(self, x: Any) -> Any:
        return special.log_ndtr(-self._standard(x))

    def ppf(self, q: Any) -> Any:
        return self._placed(special.ndtri(q))

    def isf(self, q: Any) -> Any:
        return self._placed(0 - special.ndtri(q))

    def interval(self, confidence: Any) -> tuple[Any, Any]:
        confidence = _numeric(confidence)
        is_outside = np.less(confidence, 0) | np.greater(confidence, 1)
        require(not np.any(is_outside), "the confidence of an interval must be from 0 to 1")
        reach = math.sqrt(2) * special.erfinv(confidence)
        return self._placed(-reach), self._placed(reach)

    def support(self) -> tuple[Any, Any]:
        return self._valid(-math.inf), self._valid(math.inf)

    def mean(self) -> Any:
        return self._valid(inexact(self._loc))

    def median(self) -> Any:
        return self.mean()

    def std(self) -> Any:
        return self._valid(inexact(self._scale))

    def var(self) -> Any:
        return np.square(self.std())

    def entropy(self) -> Any:
        return np.log(self.std()) + (_LOG_ROOT_TWO_PI + 0.5)

    def moment(self, order: Any) -> Any:
        require(order >= 0 and order % 1 == 0, "the order of a moment must be a whole number")
        mean, var = self.mean(), self.var()
        lower, moment = self._valid(0.0), self._valid(1.0)
        for n in range(int(order)):
            lower, moment = moment, mean * moment + n * var * lower
        return moment

    def stats(self, moments: str = "mv") -> Any:
        found = {"m": self.mean(), "v": self.var(), "s": self._valid(0.0), "k": self._valid(0.0)}
        wanted = tuple(found[name] for name in found if name in constant(moments, "moments"))
        return wanted[0] if len(wanted) == 1 else wanted

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        rng = _own_stream(random_state)
        if np.all(np.equal(self._scale, 0)):  # SciPy then draws nothing
            return each(lambda loc, _: float(loc), size, self._loc, self._scale)
        return rng.normal(self._loc, self._scale, size)

    def _valid(self, value: Any) -> Any:
        is_valid = np.greater(self._scale, 0) & np.equal(self._loc, self._loc)
        return np.where(is_valid, value, math.nan)

    def _placed(self, z: Any) -> Any:
        return self._valid(z * self._scale + self._loc)

    def _standard(self, x: Any) -> Any:
        x, loc, scale = _numeric(x), self._loc, self._scale
        if np.result_type(x, loc).kind not in "biu" or (is_python_int(x) and is_python_int(loc)):
            quotient = np.subtract(x, loc) / scale
        else:
            dtype = inexact(np.result_type(x, loc, scale).type(0)).dtype
            quotient = (_unwrapped_difference(x, loc) / scale).astype(dtype)
        return np.where(np.greater(scale, 0), quotient, math.nan)


def fit(data: Any, *, floc: Any = None, fscale: Any = None, method: str = "mle") -> tuple[Any, Any]:
    """The likeliest location and scale, which the method of moments gives too."""
    require(method.lower() in ("mle", "mm"), "the method of a fit is 'MLE' or 'MM'")
    require(floc is None or fscale is None, "with floc and fscale, nothing is left to fit")
    data = inexact(np.asarray(data))
    require(np.all(np.isfinite(data)), "the data of a fit must be finite")
    loc = np.mean(data) if floc is None else floc
    return loc, np.sqrt(np.mean(np.square(data - loc))) if fscale is None else fscale


def _numeric(x: Any) -> Any:
    return np.array(x) if isinstance(x, list | tuple) else x


def _unwrapped_difference(a: Any, b: Any) -> Any:
    """The difference of two integers, as a float64, even where int64 would wrap."""
    rough = np.float64(a) - np.float64(b)
    return np.where(np.abs(rough) < 2.0**62, np.int64(a) - np.int64(b), rough)


def _own_stream(random_state: Any) -> Any:
    return random_state


@implements(_own_stream)
def _require_own_stream(t: Tracer, random_state: Any) -> Any:
    if not (isinstance(random_state, Record) and random_state.cls is Generator):
        t.refuse(
            "In a kernel, rvs needs the sample's own random stream. Add a parameter "
            "`rng: shoal.Rng`, and pass random_state=rng."
        )
    return random_state
