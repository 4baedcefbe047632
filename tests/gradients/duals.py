"""Dual numbers in plain Python, as a reference that shares no code with shoal."""

import operator
import types

import numpy as np


def value_of(x):
    return x.value if isinstance(x, Dual) else x


def slopes_of(x):
    return x.slopes if isinstance(x, Dual) else 0.0


def _binary(function, by_first, by_second):
    def apply(x, y):
        if isinstance(x, np.ndarray) or isinstance(y, np.ndarray):
            return np.frompyfunc(apply, 2, 1)(_boxed(x), _boxed(y))
        p, q = value_of(x), value_of(y)
        return Dual(function(p, q), by_first(p, q) * slopes_of(x) + by_second(p, q) * slopes_of(y))

    return apply, lambda y, x: apply(x, y)


def _boxed(x):
    return np.array(x, dtype=object)


def _compared(function):
    return lambda x, y: bool(function(x.value, value_of(y)))


class Dual:
    """A real or complex number, with its slopes by all the real inputs."""

    __array_priority__ = 1
    __hash__ = None

    def __init__(self, value, slopes):
        self.value, self.slopes = np.asarray(value)[()], slopes

    __add__, __radd__ = _binary(np.add, lambda p, q: 1, lambda p, q: 1)
    __sub__, __rsub__ = _binary(np.subtract, lambda p, q: 1, lambda p, q: -1)
    __mul__, __rmul__ = _binary(np.multiply, lambda p, q: q, lambda p, q: p)
    __truediv__, __rtruediv__ = _binary(
        np.divide, lambda p, q: np.divide(1, q), lambda p, q: -np.divide(p, q * q)
    )
    __lt__, __gt__, __eq__ = map(_compared, (operator.lt, operator.gt, operator.eq))

    def __neg__(self):
        return self * -1

    def __pow__(self, exponent):
        return Dual(self.value**exponent, exponent * self.value ** (exponent - 1) * self.slopes)

    def __abs__(self):
        return NUMPY.sqrt((self * self.conjugate()).real)

    def __int__(self):
        return int(self.value)

    def conjugate(self):
        return Dual(np.conj(self.value), np.conj(self.slopes))

    @property
    def real(self):
        return Dual(np.real(self.value), np.real(self.slopes))

    @property
    def imag(self):
        return Dual(np.imag(self.value), np.imag(self.slopes))


def _function(function, slope):
    def apply(x):
        if isinstance(x, np.ndarray):
            return np.frompyfunc(apply, 1, 1)(x)
        return Dual(function(value_of(x)), slope(np.asarray(value_of(x))[()]) * slopes_of(x))

    return apply


NUMPY = types.SimpleNamespace(
    sin=_function(np.sin, np.cos),
    cos=_function(np.cos, lambda x: -np.sin(x)),
    tanh=_function(np.tanh, lambda x: np.cosh(x) ** -2),
    arctan=_function(np.arctan, lambda x: 1 / (1 + x * x)),
    exp=_function(np.exp, np.exp),
    log=_function(np.log, lambda x: 1 / x),
    log1p=_function(np.log1p, lambda x: 1 / (1 + x)),
    sqrt=_function(np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    where=lambda condition, x, y: x if condition else y,
    array=_boxed,
    zeros=lambda shape: _boxed(np.zeros(shape)),
    arange=np.arange,
    sum=np.sum,
)
NAMES = {"np": NUMPY, "complex": lambda real, imag: real + 1j * imag}
