"""Objects whose class depends on the sample, and the patterns that tell them apart."""

import numpy as np
import pytest

import shoal
from tests.language.checks import FLOATS, INTS, assert_as_python, assert_refused
from tests.language.models import LeakingSquare, Linear, Marked, Point, Square

LAWS = [Linear(k=2.0), Square(floor=1.0), LeakingSquare(leak=3.0), Linear(k=-1.0)]


def test_objects_made_on_different_paths(device):
    def f(x):
        law = Linear(k=x) if x > 0 else Square(floor=x) if x < -1 else None
        if law is None:
            law = (LeakingSquare if x else Square)(k=x)
        law.warm()
        law.k *= 2
        floor = law.floor if isinstance(law, Square) else 0.0
        return law.rate(x), law.order, floor, law.doubled().k

    assert_as_python(f, device, FLOATS)


def test_objects_from_outside(device):
    def f(n, x):
        mixed = LAWS[0] if x > 0 else Square(k=x)
        return LAWS[n % 4].rate(x), max(LAWS, key=lambda law: law.rate(x)).k, mixed.rate(x)

    assert_as_python(f, device, INTS, FLOATS)


def test_an_attribute_that_only_some_have(device):
    with pytest.raises(AttributeError, match="Linear has no attribute 'floor'") as caught:
        shoal.kernel(lambda n: LAWS[n].floor, device=device)([1, 2, 3])
    assert caught.value.index == 2
    assert_refused(lambda n: LAWS[n].flor, INTS, says="no 'flor'", line="LAWS[n].flor")


def test_a_class_that_changes_from_pass_to_pass(device):
    def f(n):
        law = Linear(k=0.5)
        for _ in range(n):
            law = Square(k=law.k + 1) if isinstance(law, Linear) else Linear(k=law.rate(0.5))
        return law.k, law.order

    assert_as_python(f, device, INTS)


def test_a_derivative_follows_the_class(device):
    def rate(x):
        return (Linear(k=x) if x > 0 else Square()).rate(x)

    slopes = shoal.kernel(shoal.grad(rate), device=device)(FLOATS)
    np.testing.assert_allclose(slopes, np.where(FLOATS > 0, 4, 6) * FLOATS)


class Ratio:
    def __init__(self, n):
        self.n = n

    @property
    def inverse(self):
        return 12 // self.n


def test_patterns(device):
    def of_class(thing):
        match thing:
            case Marked(mark=2.0) | Linear(absent=_):
                return 0.0
            case Point(x=x, y=2.0) if x > 0:
                return x
            case Point(x, y):
                return x * y
            case int(whole) | Linear(k=whole):
                return whole
        return -1.0

    def f(n, x):
        things = Point(x, n), Marked(x, mark=n), int(n), x, Linear(k=x) if x > 0 else Point(x)
        match {"a": x, "b": 2.0}, [x, 1.0, 3.0]:
            case {"c": _}, _:
                total = 0.0
            case {"a": a, **others}, [first, *rest]:
                total = a + others["b"] + first * sum(rest)
        match bool(n > 0), Ratio(n):  # whose property would fail for some of the other samples
            case True, Ratio(inverse=inverse):
                total += inverse
        return [of_class(thing) for thing in things], total

    assert_as_python(f, device, INTS, FLOATS)
