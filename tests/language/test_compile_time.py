"""Tuples, lists, dicts, comprehensions and Python's built-in functions."""

import enum
import functools
import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest

import shoal
from tests.language.checks import FLOATS, INTS, assert_as_python, exact

TABLEAU = ((0.5,), (0.0, 0.5), (0.0, 0.0, 1.0))
SETTINGS = {"gain": 2.5, "terms": [1, 2, 3], "name": "cubic"}


class Phase(enum.IntEnum):
    SOLID = 1
    LIQUID = 2


class Method(enum.Enum):
    EULER = "euler"
    HEUN = "heun"


def test_a_runge_kutta_step_from_a_tableau(device):
    def f(y, n):
        for _ in range(n):
            ks = [-y]
            for row in TABLEAU:
                ks.append(-(y + 0.1 * sum(a * k for a, k in zip(row, ks, strict=True) if a)))
            y += 0.1 * sum(w * k for w, k in zip((1, 2, 2, 1), ks, strict=True)) / 6
        return y

    assert_as_python(f, device, FLOATS, INTS)


def test_unpacking_and_comprehensions(device):
    def f(x):
        first, *middle, (left, right) = x, x + 1, x + 2, (x * 2, x * 3)
        products = [a * b for a in middle for b in (left, right) if b is not None]
        by_name = {name: x * at for at, name in enumerate("abc", start=1)}
        columns = list(zip(*[(x, 1.0), (2.0, first)], strict=True))
        return (*products, by_name["c"], *columns[1], len(products), *reversed(middle))

    assert_as_python(f, device, FLOATS)


def test_list_methods(device):
    def f(x):
        items = [x] * 2 + [3.0]
        same = items
        items.append(-x)
        items.extend(x * k for k in range(2, 4))
        items.insert(1, 0.5)
        items += [items.pop(0)]
        items[1:3] = [7.0]
        del items[0]
        items.reverse()
        copy = items.copy()
        copy[0] = 9.0
        return (*same, copy[0], items.count(3.0), (1.0, x, 3.0).index(3.0), 3.0 in items)

    assert_as_python(f, device, FLOATS)


def test_dict_methods(device):
    def f(x, n):
        d = dict(a=x, b=2.0) | {"z": -x}
        d.update({"c": x * x}, b=4.0)
        d["a"] += d.pop("c") + d.get("none", 1.0) + d.setdefault("e", 0.5)
        del d["z"]
        if x > 0:
            d["b"] = x
        keyed = {1: 0.5, 4: x}.get(n, -1.0)
        return {**d, "sum": sum(d.values()), "keyed": keyed, "has": "a" in d, "size": len(d)}

    assert_as_python(f, device, FLOATS, INTS)


def test_run_time_indices_into_tuples_and_lists(device):
    def f(x, n):
        counts = [0, 0, 0]
        for i in range(n):
            counts[i * i % 3] += 1
        a, b = ((1.0, x), (x, 2.0), (0.0, 0.0))[n % 3]
        return (*counts, a, b, (0.5, 1.5, 2.5, 3.5)[n % 4 - 4], range(10, 0, -2)[n % 5])

    assert_as_python(f, device, FLOATS, INTS)


def test_reductions(device):
    def f(x, n):
        items = (x, 1.0, n * 0.5, -x)
        return (
            sum(items, 0.25),
            sum(i * i for i in range(n) if i % 2),
            min(items),
            max(x, 0.0, n - 4.0),
            min(items, key=abs),
            max(range(4), key=lambda i: items[i]),
            min(enumerate(items), key=operator.itemgetter(1))[0],
            max((i * x for i in range(n) if i != 3), default=-1.0),
            max((item for item in items if item < 1), default=5.0),
            any(item > 2 for item in items),
            all([x, n]),
            all(12 // (5 - i) < 12 for i in range(n)),
            functools.reduce(lambda a, b: a * 2 + b, items),
            next((i for i in range(n) if i > x), -1),
        )

    assert_as_python(f, device, FLOATS, INTS)


def test_the_minimum_of_nothing_fails(device):
    with pytest.raises(ValueError, match=r"min\(\) is empty") as caught:
        exact(lambda n: min(i for i in range(n)), device)([2, 0])
    assert caught.value.index == 1


def test_sorting_is_stable(device):
    def f(x, n):
        tagged = [(x, 0), (1.0, 1), (n * 0.5, 2), (-x, 3)]
        ranks = [tag for _, tag in sorted(tagged, key=lambda pair: abs(pair[0]), reverse=True)]
        tagged.sort()
        return (*ranks, *tagged[1], *sorted([3, 1, 2]))

    assert_as_python(f, device, FLOATS, INTS)


def test_iterators(device):
    def f(x, n):
        items = (x, 2.0, -x, 0.0)
        return (
            sum(map(abs, items)),
            sum(map(operator.mul, items, range(n))),
            sum(filter(lambda item: item > 0, items)),
            sum(at * item for at, item in enumerate(filter(None, items))),
            sum(a * b for a, b in zip(range(n), range(9, 0, -2), strict=False)),
            sum(b - a for a, b in itertools.pairwise(items)),
            sum(a * b for a, b in itertools.combinations(items, 2)),
            sum(i * a for i, a in itertools.product(range(3), items)),
            sum(itertools.chain(items, [1.0])),
        )

    assert_as_python(f, device, FLOATS, INTS)


def test_sequences_compare_item_by_item(device):
    def f(x, n):
        return (x, n) < (1.0, 5), [x, 1] == [0.5, 1], (x,) != (x, n), n in (1, 4), n not in {2, 3}

    assert_as_python(f, device, FLOATS, INTS)


def test_constants_of_other_sorts(device):
    def f(x, n):
        if SETTINGS["name"].startswith("cub") and Method("heun") is Method.HEUN:
            x = SETTINGS["gain"] * x + sum(SETTINGS["terms"])
        phase = Phase.LIQUID if n > 3 else Phase.SOLID
        scale = float(Fraction(1, 3) * 2) + math.factorial(5) + float("1.5") + int("7")
        return x * scale, phase == Phase.SOLID, pow(3, 4, 5), len(f"{2.5:.3f}"), 10**30 * 1.0

    assert_as_python(f, device, FLOATS, INTS)


def test_questions_about_types(device):
    def f(x, n, v: shoal.Vec[2]):
        return (
            isinstance(x, float),
            isinstance(x, int | str),
            isinstance(n, (int, np.integer)),
            isinstance(v, np.ndarray),
            isinstance([x], tuple),
            hasattr(v, "shape"),
            hasattr(x, "__len__"),
            callable(lambda: x),
            callable(x),
            getattr(math, "tau"),  # noqa: B009
            getattr(math, "nothing", 1.0),
        )

    assert_as_python(f, device, FLOATS, INTS, np.ones((len(INTS), 2)))


def test_a_zero_weight_costs_nothing():
    kernel = shoal.kernel(lambda x: sum(a * math.exp(x) for a in (0.0, 0.0) if a) + x)
    assert "exp" not in kernel.source(FLOATS, target="ir")
    assert kernel([math.inf]).tolist() == [math.inf]
