"""Families of classes, and what the standard library derives from them."""

import copy
import dataclasses
import enum
import functools
import numbers
import operator
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Generic, Protocol, TypeVar, runtime_checkable

import numpy as np

import shoal
from tests.language.checks import FLOATS, INTS, assert_as_python, assert_refused
from tests.language.models import Law, LeakingSquare, Linear, Marked, Point, Square


def test_bases_and_mixins(device):
    def f(x):
        law = LeakingSquare(leak=x, floor=1.0, k=2.0)
        return (
            (law.rate(x), law.order, law.doubled().k, Square.of_half_life(x + 50).k),
            Law.by_tag["linear"](k=x).rate(x),
            (issubclass(type(law), Law), issubclass(Linear, (Square, Point)), x.__class__ is int),
            operator.methodcaller("rate", x)(law),
        )

    assert_as_python(f, device, FLOATS)


def test_dataclasses(device):
    def f(x):
        a, b = Point(x), Marked(x, mark=x)
        nested = dataclasses.asdict(Point(x, x) if x > 0 else a), dataclasses.astuple(b)
        return (
            (a < Point(1.0), a >= Point(0.5, x), max(a, Point(1.0)).x, a == Point(1.0)),
            (a == b, a != b, b == Marked(x), a == SimpleNamespace, vars(b)["total"]),
            sum(getattr(b, field.name) for field in dataclasses.fields(b)),
            (*nested, dataclasses.is_dataclass(b), dataclasses.is_dataclass(x)),
        )

    assert_as_python(f, device, FLOATS)


def test_a_deep_copy_shares_only_what_the_original_shares(device):
    def f(x):
        shared = np.array([x, 1.0])
        old = SimpleNamespace(laws=[Linear(k=x)], a=shared, b={"again": shared})
        new = copy.deepcopy(old)
        new.laws[0].warm()
        new.a[0] = 7.0
        return old.laws[0].k, new.laws[0].k, old.a, new.b["again"]

    assert_as_python(f, device, FLOATS)


def test_what_cannot_be_copied_deeply():
    law = Linear()
    assert_refused(lambda x: copy.deepcopy(law).warm(), says="did not make", line="self.k += 1")


@runtime_checkable
class HasConstant(Protocol):
    k: float


class Box(Generic[TypeVar("T")]):
    __slots__ = ("content",)

    def __init__(self, content):
        self.content = content


class Triple(Sequence):
    def __init__(self, *items):
        self.items = items

    def __len__(self):
        return 3

    def __getitem__(self, at):
        return self.items[at]


class Planet(enum.Enum):
    SMALL = 1.0, 2.0
    LARGE = 3.0, 4.0

    def weight(self, mass):
        return mass * self.value[0] / self.value[1]


def test_protocols_generics_sequences_and_enums(device):
    def f(x):
        return (
            [isinstance(each, HasConstant) for each in (Linear(), Point(x), x)],
            [isinstance(x, each) for each in (numbers.Real, numbers.Integral, numbers.Complex)],
            Box[float](x).content,
            [*Triple(x, 1.0, 2.0), *reversed(Triple(x, 1.0, 2.0))],
            sum(planet.weight(x) for planet in Planet) / len(Planet) + Planet["LARGE"].weight(x),
        )

    assert_as_python(f, device, FLOATS)


class Scorer:
    @functools.singledispatchmethod
    def score(self, thing):
        return -1.0

    @score.register
    def _(self, thing: Law):
        return thing.k


def test_single_dispatch(device):
    @functools.singledispatch
    def size(thing):
        return 0.0

    size.register(Square, lambda law: law.floor)
    size.register(float, abs)

    def f(x):
        things = x, Linear(), LeakingSquare(floor=x), [x]
        return [size(each) for each in things], [Scorer().score(each) for each in things]

    assert_as_python(f, device, FLOATS)
    kernel = shoal.kernel(lambda n: size(n), device=device)
    assert not kernel(INTS).any()
    size.register(int, operator.neg)
    assert kernel(INTS).tolist() == (-INTS).tolist()


def test_the_class_of_an_exception_and_of_a_text(device):
    def f(n):
        try:
            return [1, 2][int(n)] + 10 // int(n) + isinstance(f"{n}", str)
        except (IndexError, ZeroDivisionError) as error:
            return 100 * isinstance(error, LookupError) + (type(error) is ZeroDivisionError)

    assert_as_python(f, device, INTS)
