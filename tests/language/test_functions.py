"""Helpers, lambdas, closures, classes and other kernels, called from a kernel."""

import copy
import dataclasses
import functools
from typing import NamedTuple

import numpy as np
import pytest

import shoal
from tests.language.checks import FLOATS, INTS, assert_as_python, exact


class Point(NamedTuple):
    x: float
    y: float = 1.5

    @property
    def size(self):
        return abs(self.x) + abs(self.y)

    def scaled(self, factor):
        return Point(self.x * factor, self.y * factor)


@dataclasses.dataclass(frozen=True)
class Spring:
    stiffness: float
    rest: float = 1.0

    def force(self, x):
        return -self.stiffness * (x - self.rest)

    def __call__(self, x):
        return 2 * self.force(x)


@dataclasses.dataclass
class Body:
    position: float
    speed: float = 0.0
    kicks: list = dataclasses.field(default_factory=list)

    def advance(self, force):
        self.speed += 0.1 * force
        self.position += 0.1 * self.speed


class Dual:
    def __init__(self, value, slope=0.0):
        self.value, self.slope = value, slope

    @classmethod
    def variable(cls, value):
        return cls(value, 1.0)

    def __add__(self, other):
        other = other if isinstance(other, Dual) else Dual(other)
        return type(self)(self.value + other.value, self.slope + other.slope)

    __radd__ = __add__

    def __mul__(self, other):
        return Dual(self.value * other.value, self.slope * other.value + self.value * other.slope)


class Scaled(Dual):
    def __init__(self, value, factor):
        super().__init__(value * factor, factor)


SPRING = Spring(3.0)


def weigh(a, b=2.0, /, *rest, scale=1.0, **named):
    return scale * (a + b + sum(rest) + sum(named.values()))


def bisect(function, low, high):
    while True:
        middle = (low + high) / 2
        if high - low < 1e-3:
            return middle
        low, high = (low, middle) if function(middle) > 0 else (middle, high)


def horner(x, coefficients):
    return coefficients[0] + x * horner(x, coefficients[1:]) if coefficients else 0.0


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args):
        return 2 * function(*args)

    return wrapper


@doubled
@functools.cache
def shifted(x):
    return x + 1


HALF = functools.partial(weigh, scale=0.5)


def test_arguments_bind_as_in_python(device):
    def f(x):
        more = {"scale": x, "extra": 4.0}
        return weigh(x), weigh(1.0, x, x, 3.0), weigh(*(x, x), **more), HALF(x), shifted(x)

    assert_as_python(f, device, FLOATS)


def test_functions_as_values(device):
    def f(x, n):
        def adder(amount):
            return lambda y: y + amount

        late = [lambda: k for k in (1.0, x)]  # noqa: B023
        early = [lambda k=k: k for k in (1.0, x)]
        root = bisect(lambda y: y * y * y - x, -5.0, 5.0 + n * n)
        bound = functools.partial(weigh, x, scale=2.0)
        return adder(x)(2.0), late[0](), early[0](), root, bound(1.0), horner(x, (1.0, 2.0, 3.0))

    assert_as_python(f, device, FLOATS, INTS)


def test_a_function_chosen_at_run_time(device):
    def f(x, n):
        chosen = abs if n % 2 else (lambda y: y * x)
        return chosen(x), (shifted, HALF, abs)[n % 3](x)

    assert_as_python(f, device, FLOATS, INTS)


def test_helpers_change_what_they_are_given(device):
    def bump(v, items, amount):
        if amount > 1:
            v[0] += amount
            return
        items[1] = amount

    def f(x, n):
        v, items = np.zeros(2), [0.0, 0.0]
        for i in range(n):
            bump(v, items, x + i)
        return v, tuple(items)

    assert_as_python(f, device, FLOATS, INTS)


def test_named_tuples(device):
    def f(x, n):
        p = Point(x)
        for _ in range(n):
            p = p.scaled(0.5) if p.size > 2 else p._replace(y=p.y + 1)
        return Point(y=p.size, x=p._asdict()["x"])

    assert_as_python(f, device, FLOATS, INTS)
    assert type(exact(f, device)(FLOATS, INTS)) is Point


def test_dataclasses(device):
    def f(x, n):
        body, stiff = Body(x), dataclasses.replace(SPRING, rest=x)
        start = copy.copy(body)
        body.kicks.append(1.0)
        for _ in range(n):
            body.advance(SPRING(body.position) + stiff.force(body.position))
        return body.position, body.speed, start.position, len(body.kicks)

    assert_as_python(f, device, FLOATS, INTS)


def test_classes_with_operators(device):
    def f(x, n):
        y = z = Dual.variable(x)
        for _ in range(n):
            y = 1.0 + y * z
        total = sum([y, z, Dual(1.0)])
        return total.value, total.slope, Scaled(x, 3.0).value

    assert_as_python(f, device, FLOATS, INTS)


def test_a_kernel_calls_another(device):
    @shoal.kernel
    def inner(v: shoal.Vec[2], count: int, scale=2.0):
        for _ in range(count):
            v[0] += scale * v[1]
        return v[0]

    def f(x):
        return inner([1.0, x], x), inner(np.array([x, x]), 2, scale=x)

    with pytest.warns(shoal.AccuracyWarning):
        first, second = exact(f, device)([2.5, 0.5])
    assert (first.tolist(), second.tolist()) == ([11.0, 1.0], [15.0, 1.0])


def test_static_arguments(device):
    def f(x, function: shoal.Static, terms: shoal.Static, mode: shoal.Static = "add"):
        items = [function(x + k) for k in range(terms)]
        return sum(items) if mode == "add" else max(items)

    kernel = exact(f, device)
    assert kernel([1.0], abs, 3).tolist() == [6.0]
    assert kernel([1.0], SPRING, 2, "max").tolist() == [0.0]
    assert kernel([1.0], lambda y: y * y, 3).tolist() == [14.0]


def test_imports_inside_a_kernel(device):
    def f(x):
        import math
        from math import sqrt as root

        with np.errstate(all="ignore"):
            return root(abs(x)) + math.pi

    assert_as_python(f, device, FLOATS)


def test_lambdas_of_constants_on_one_line_are_told_apart():
    functions = lambda x: 1.0, lambda x: (2.0, 3.0)[0], lambda x: -x, lambda x: 4.0
    assert [shoal.kernel(f)([7.0]).item() for f in functions] == [1, 2, -7, 4]
