"""Changes that are seen through another name, and patterns and classes that hide some work."""

import functools
import itertools
import operator
from collections import deque
from dataclasses import dataclass

import numpy as np
import pytest

import shoal
from tests.language.checks import FLOATS, assert_as_python, assert_refused, exact
from tests.support import assert_identical, interpreted


def broadcast_view(x):
    a = np.zeros(2)
    wide = np.broadcast_to(a, (2, 2))
    a[0] = x
    return wide


def diagonal_view(x):
    a = np.zeros((2, 2))
    diagonal = np.diag(a)
    a[1, 1] = x
    return diagonal


def dict_views(x):
    state, total = {"a": x, "b": 1.0}, 0.0
    values = state.values()
    for _, value in state.items():
        state["b"] = 7.0
        total += value
    return total, sum(values), len(values)


def nested_lists(x):
    grid = [[0.0, 0.0], [0.0, 0.0], [0.0, 0.0]]
    for k in range(int(abs(x)) % 7):
        grid[k % 3][int(x > 0)] += x
        grid[-1 - k % 2][0] = grid[k % 3][1] - 1
    return grid


@dataclass
class Body:
    mass: float
    place: list


def list_of_records(x):
    bodies = [Body(1.0, [0.0]), Body(2.0, [0.0])]
    bodies[int(x > 0)].mass += x
    bodies[int(x > 1)].place[0] = x
    return [[body.mass, body.place[0]] for body in bodies]


def alternatives(x):
    match (x, 0.5):
        case (y, 0.5) | (0.5, y):
            return y
    return 9.0


def optional_pair(x):
    match (x, 1.0) if x > 0 else None:
        case (a, b):
            return a + b
        case _:
            return -1.0


def failed_pattern(x):
    a = 4.0
    match (x, x):
        case (a, 3.0):
            pass
    return a


class Doubled:
    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __call__(self, x):
        return 2 * self.__wrapped__(x)


@Doubled
def successor(x):
    return x + 1


def class_as_decorator(x):
    return successor(x)


class Length:
    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return self.value == other

    @functools.cached_property
    def area(self):
        return self.value * self.value


def inequality(x):
    return Length(x) != 0.5


@pytest.mark.parametrize(
    "function",
    [
        broadcast_view,
        diagonal_view,
        dict_views,
        nested_lists,
        list_of_records,
        alternatives,
        optional_pair,
        failed_pattern,
        class_as_decorator,
        inequality,
    ],
)
def test_as_python(device, function):
    assert_as_python(function, device, FLOATS)


def test_a_new_axis_keeps_a_row_in_memory(device):
    def fill(x, row: shoal.Row):
        row[None][0, 1] = x
        row[2:, None][0] = -x

    rows = np.zeros((len(FLOATS), 3))
    exact(fill, device)(FLOATS, rows)
    np.testing.assert_array_equal(rows, np.outer(FLOATS, [0, 1, -1]))


@pytest.mark.parametrize(
    "change",
    [
        lambda a: np.divide.at(a, [0, 0], 2.0),
        lambda a: np.multiply(a, 2.0, a),
        lambda a: np.clip(a, 2.0, 3.0, a),
        lambda a: operator.iadd(a, 5.0),
    ],
)
def test_a_compile_time_call_cannot_change_its_argument(change):
    def kernel(x):
        a = np.ones(3)
        change(a)
        return a * x

    assert_refused(kernel, says="cannot change its argument in place", line="lambda a:")


@pytest.mark.parametrize(
    "view",
    [lambda a: np.array_split(a, 2)[0], lambda a: next(iter_once(a)), lambda a: a.real],
)
def test_a_copy_that_stands_for_a_view_is_not_read_stale(view):
    def kernel(x):
        a = np.zeros(4, complex)
        part = view(a)
        a[0] = x
        return part[0]

    assert_refused(kernel, says="changed in place", line="part[0]")


def iter_once(a):
    return (each for each in itertools.dropwhile(callable, [a]))


def grows_in_last_pass(x):
    pending = [1]
    for n in pending:
        pending.append(n + 1)
    return x


def stale_cache(x):
    side = Length(x)
    before = side.area
    side.value = 9.0
    return side.area - before


@pytest.mark.parametrize(
    ("function", "says", "line"),
    [
        (grows_in_last_pass, "changed its length", "for n in pending"),
        (stale_cache, "cached_property", "side.value = 9.0"),
        (lambda x: {[1]: x}, "unhashable", "[1]"),
        (lambda x: 1 in "abc", "requires string", "abc"),
        (lambda x: f"{1.0:q}", "format code", "1.0:q"),
    ],
)
def test_refusals(function, says, line):
    assert_refused(function, says=says, line=line)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint64, np.bool_])
@pytest.mark.parametrize("total_dtype", [np.int64, np.uint32, np.float64])
def test_subtracting_from_an_accumulator_does_not_wrap_the_amount(device, dtype, total_dtype):
    def withdraw(amount, total: shoal.Accumulator):
        total[0] -= amount

    amounts, total = np.array([1, 2, 128]).astype(dtype), np.full(1, 1000, total_dtype)
    exact(withdraw, device)(amounts, total)
    assert total[0] == 1000 - sum(amounts.tolist())


def test_changes_to_outside_objects_take_effect(device):
    @dataclass
    class Model:
        rate: float = 1.0
        scale = property(lambda self: 1.0)

        def __call__(self, x):
            return x

    def shifted(x, *, by=1.0):
        return x + by

    model, standard, queue = Model(), Model(), deque()

    def function(x):
        return model(x), x * model.scale, shifted(x), model == standard, 1 if queue else 0

    kernel = exact(function, device)
    for change in [
        lambda: None,
        lambda: setattr(Model, "__call__", lambda self, x: 2 * x),
        lambda: setattr(Model, "scale", property(lambda self: 3.0)),
        lambda: shifted.__kwdefaults__.update(by=5.0),
        lambda: setattr(model, "rate", 2.0),
        lambda: queue.append(1),
    ]:
        change()
        assert_identical(kernel(FLOATS), interpreted(kernel, FLOATS))


PLAIN = np.arange(6.0).reshape(3, 2)
TRANSPOSED = PLAIN.T


def test_an_order_that_follows_memory_is_numpys_or_warns():
    assert shoal.kernel(lambda x: (x * PLAIN).T.ravel("K")[1])(1.0) == PLAIN.T.ravel("K")[1]
    for f in (lambda x: x * TRANSPOSED.ravel("K"), lambda x: (x * PLAIN.T).flatten(order="A")):
        with pytest.warns(shoal.AccuracyWarning, match="Pass order='C' or 'F'"):
            shoal.kernel(f)(1.0)
