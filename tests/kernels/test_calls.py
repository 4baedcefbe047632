"""A call works like a NumPy ufunc."""

import logging
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import shoal
from tests.support import assert_identical, interpreted


@shoal.kernel(math="exact")
def affine(x, a=2.0, *, b=0.0):
    return a * x + b


@shoal.kernel(math="exact")
def length(v: shoal.Vec[6]):
    return math.sqrt(sum(x * x for x in v))


@shoal.kernel(math="exact")
def shot(speed, angle, drag, dt=1e-2):
    x = y = t = 0.0
    vx, vy = speed * (1 - angle * angle / 2), speed * angle
    while y >= 0.0:
        k = drag * math.sqrt(vx * vx + vy * vy)
        vx -= dt * k * vx
        vy -= dt * (9.81 + k * vy)
        x += dt * vx
        y += dt * vy
        t += dt
    return x, t


class Pair(NamedTuple):
    low: float
    high: float


def test_a_batch_equals_the_interpreter(device):
    speeds = np.linspace(5, 90, 101)
    actual = shot.options(device=device)(speeds, 0.7, drag=0.002)
    assert_identical(actual, interpreted(shot, speeds, 0.7, 0.002))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_min_and_max_keep_pythons_zero(device, dtype):
    k = shoal.kernel(lambda x: (min(0.0, x), max(-0.0, x), min(x, 0.0), max(x, -0.0)))
    x = np.array([0.0, -0.0, np.nan], dtype)
    assert_identical(k.options(device=device)(x), interpreted(k, x))


def test_arguments_bind_as_in_python(device):
    k, x = affine.options(device=device), np.arange(5.0)
    assert_identical(k(x), 2 * x)
    assert_identical(k(x, 3.0, b=x), 4 * x)
    assert_identical(k(b=1.0, a=x, x=2.0), 2 * x + 1)


@pytest.mark.parametrize(
    "shapes",
    [((3, 1), (4,), ()), ((2, 1, 5), (3, 1), (2, 3, 5)), ((1,), (1, 1), (7,)), ((), (), ())],
)
def test_arguments_broadcast(device, shapes):
    x, a, b = (np.random.default_rng(at).random(shape) for at, shape in enumerate(shapes))
    assert_identical(affine.options(device=device)(x, a, b=b), a * x + b)


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[::-1],
        lambda a: a[::2, 1::3],
        lambda a: a.T,
        lambda a: a[:, 3],
        lambda a: a[::-1, ::-2].T,
        lambda a: a[None, 2:5, None],
    ],
)
def test_any_strides(device, view):
    data = np.arange(70.0).reshape(10, 7)
    assert_identical(affine.options(device=device)(view(data)), 2 * view(data))
    assert_identical(affine(view(shoal.asarray(data, device))), 2 * view(data))


@pytest.mark.parametrize(
    "x",
    [
        np.arange(4),
        [0, 1, 2, 3],
        (0.0, 1, 2, 3),
        range(4),
        pd.DataFrame({"x": [0, 1, 2, 3], "y": 1.0}, index=[9, 8, 7, 6])["x"],
        np.arange(4, dtype=">f8"),
        np.arange(4, dtype=">i2"),
        np.array([(9, n) for n in range(4)], dtype="i1,f8")["f1"],
    ],
)
def test_ordinary_inputs_just_work(device, x):
    result = affine.options(device=device)(x)
    assert type(result) is np.ndarray
    assert result.tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize(
    "a", [np.ma.array([1.0, 2.0], mask=[0, 1]), ["a", "b"], "ab", [1.0, None], [[1], [2, 3]], {}]
)
def test_what_is_not_numbers_is_refused_by_name(a):
    with pytest.raises(TypeError, match="'a'") as caught:
        affine([1.0, 2.0], a)
    assert isinstance(caught.value, shoal.Error)


def test_rows_are_samples_and_a_transpose_is_suggested(device):
    k, square = length.options(device=device), np.arange(36.0).reshape(6, 6)
    np.testing.assert_allclose(k(square), np.linalg.norm(square, axis=1))
    np.testing.assert_allclose(k(square.T), np.linalg.norm(square, axis=0))
    with pytest.raises(ValueError, match=r"transpose, v\.T"):
        k(np.zeros((6, 100)))


def test_an_empty_batch_gives_empty_results(device):
    assert affine.options(device=device)(np.zeros((0, 3))).shape == (0, 3)
    assert length(shoal.empty((0, 6), device=device)).numpy().shape == (0,)
    assert shot.options(device=device).run([], 0.7, 0.0).status.shape == (0,)


def test_numbers_alone_give_a_number(device):
    result = affine.options(device=device)(1.5)
    assert type(result) is np.float64
    assert result == 3.0


def test_n_gives_the_batch_size(device):
    squares = shoal.kernel(lambda: shoal.sample_index() ** 2, device=device)
    assert squares.options(n=5)().tolist() == [0, 1, 4, 9, 16]
    with pytest.raises(ValueError, match="n is 5"):
        affine.options(n=5)(np.zeros(4))


def test_results_mirror_the_return(device):
    @shoal.kernel(device=device)
    def shapes(x):
        return {"pair": Pair(x - 1, x + 1), "vector": np.array([x, -x]), "flag": x > 1}

    result = shapes([1.0, 2.0])
    assert list(result) == ["pair", "vector", "flag"]
    assert type(result["pair"]) is Pair
    assert result["pair"].high.tolist() == [2, 3]
    assert result["vector"].tolist() == [[1, -1], [2, -2]]
    assert result["flag"].tolist() == [False, True]


def test_a_new_number_or_size_never_recompiles(device, caplog):
    k = shoal.kernel(lambda x, a, n: a * x + n, device=device)
    k(np.ones(3), 1.0, 1)
    with caplog.at_level(logging.DEBUG, "shoal"):
        assert k(np.ones(5), -2.5, 7).tolist() == [4.5] * 5
    assert not caplog.records


def test_results_come_back_to_where_the_arrays_are(device):
    on_host, on_device = np.arange(3.0), shoal.arange(3.0, device=device)
    assert type(affine.options(device=device)(on_host)) is np.ndarray
    for result in (affine(on_device, on_host), affine.options(device="cpu")(on_device, on_host)):
        assert result.device is shoal.Device(device)
        assert result.tolist() == [0, 1, 4]


@pytest.mark.parametrize(
    ("call", "builtin", "words"),
    [
        (lambda: affine(), TypeError, "missing a required argument: 'x'"),
        (lambda: affine(1.0, 2.0, 3.0), TypeError, "too many"),
        (lambda: shot(1.0, 0.7, darg=0.1), TypeError, "Did you mean 'drag'"),
        (lambda: affine(1.0, device="cpu"), TypeError, r"options\(device="),
        (lambda: affine(np.ones(3), np.ones(4)), ValueError, r"x has \(3,\), a has \(4,\)"),
        (lambda: affine(1.0, shoal.rng(1)), TypeError, "'a' is a random generator.*shoal.Rng"),
        (lambda: affine(1.0, np.random.default_rng(1)), TypeError, "shoal.Rng"),
        (lambda: shoal.kernel(lambda rng: rng.normal())(1), TypeError, "shoal.Rng"),
        (lambda: shoal.kernel(lambda p: p.lo)(Pair(1.0, 2.0)), TypeError, "Did you mean 'low'"),
        (lambda: affine(2**70), OverflowError, "'x'"),
        (lambda: affine.options(max_step=3), TypeError, "Did you mean 'max_steps'"),
        (lambda: affine.options(max_steps=-1), ValueError, "max_steps"),
        (lambda: affine.options(n=2.5), TypeError, "whole number"),
        (lambda: affine.options(math="quick"), ValueError, "'exact' or 'approximate'"),
        (lambda: affine.options(device="gpu"), ValueError, '"cuda"'),
        (lambda: affine.options(device="cuda:99")(1.0), RuntimeError, "driver|GPU"),
        (lambda: shoal.kernel(math.sin), TypeError, "def or lambda"),
        (lambda: shoal.kernel(lambda out: out), TypeError, "Rename"),
    ],
)
def test_mistakes_are_explained(call, builtin, words):
    with pytest.raises(builtin, match=words) as caught:
        call()
    assert isinstance(caught.value, shoal.Error)


def test_source_shows_what_runs():
    args = np.ones(3), 0.7, 0.0
    assert "step:" in shot.source(*args)
    assert "step:" not in shot.options(schedule="static").source(*args)
    assert "__global__" in shot.source(*args, target="cuda")
    assert " x double>" in shot.source(*args, target="llvm")
    with pytest.raises(ValueError, match="ptx"):
        shot.source(*args, target="ptx")
