"""Subclasses and class machinery give Python's answer, or are refused."""

import dataclasses
import warnings

import numpy as np
import pytest

import shoal
from tests.language import objects
from tests.language.checks import exact

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass", "ignore:The kernel calls __")

X = [0.5, 1.0, 2.25]
CASES = objects.SUBCLASSES | objects.MACHINERY


def flat(results):
    parts = results if isinstance(results, tuple) else (results,)
    return np.concatenate([np.ravel(np.asarray(part, float)) for part in parts])


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_pythons(name, device):
    found = exact(CASES[name], device)(X)
    for at, x in enumerate(X):
        own = tuple(part[at] for part in found) if isinstance(found, tuple) else found[at]
        np.testing.assert_allclose(flat(own), flat(CASES[name](x)), rtol=1e-14, strict=True)


@pytest.mark.parametrize("name", objects.REFUSED)
def test_what_is_not_modelled_is_refused(name):
    function, phrase = objects.REFUSED[name]
    with pytest.raises(shoal.CompileError, match=phrase):
        shoal.kernel(function)(X)
    assert objects.ONE == [1.0, 2.0, 4.0] and len(objects.QUEUE) == 1
    assert objects.COUNTING.hits == 0


def test_a_matrix_times_a_vector_is_returned_as_a_vector():
    def f(v: shoal.Vec[2]):
        return 2 * (objects.M @ v)

    assert shoal.kernel(f)(np.eye(2)).tolist() == (2 * objects.A.T).tolist()


def test_a_subclass_can_be_a_static_argument():
    def f(x, angle: shoal.Static):
        return angle + x

    kernel = shoal.kernel(f)
    assert [kernel([5.0], cls(359.0))[0] for cls in (float, objects.Degrees)] == [364.0, 4.0]


def test_a_reflection_that_numpys_numbers_pass_over_warns():
    class Deferred(objects.Degrees):
        __array_ufunc__ = None

    angle, deferred = objects.Degrees(359.0), Deferred(359.0)
    assert (5.0 + angle, np.float64(5) + angle, np.float64(5) + deferred) == (4, 364, 4)
    with pytest.warns(shoal.AccuracyWarning, match="__radd__"):
        assert shoal.kernel(lambda x: x + angle)([5.0]) == 4
    with warnings.catch_warnings(action="error"):
        for f in (lambda x: float(x) + angle, lambda x: angle + x, lambda x: x + deferred):
            assert shoal.kernel(f)([5.0]) == 4


@pytest.mark.filterwarnings("error")
def test_reflections_on_which_numpy_and_python_agree():
    class Own(np.float64):
        def __radd__(self, other):
            return -5.0

    class Declining(float):
        def __radd__(self, other):
            return NotImplemented

    own, declining = Own(2.0), Declining(2.0)

    def f(v: shoal.Vec[2]):
        return v[0] + own, v[0] + declining, (v + own)[1]

    v = np.float32([5, 6])
    assert shoal.kernel(f)(v) == f(v) == (-5, 7, 8)


def test_assigning_to_a_frozen_dataclass_warns():
    @dataclasses.dataclass(frozen=True)
    class Fixed:
        x: float

    def f(x):
        fixed = Fixed(x)
        fixed.x = 2 * x
        return fixed.x

    with pytest.warns(shoal.AccuracyWarning, match="frozen Fixed"):
        assert shoal.kernel(f)([1.0]).tolist() == [2.0]
