"""Inputs and comparisons that the numeric tests share."""

import itertools

import numpy as np

import shoal
from tests.support import interpreted

SPECIAL = (0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.5, -3.5, np.inf, -np.inf, np.nan)


def normal(*shape, seed=0, dtype=np.float64):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.normal(size=shape)
    return values.astype(dtype)


def floats(dtype=np.float64, seed=0):
    """Ordinary values, the special ones, and the ends of the type's range."""
    form = np.finfo(dtype)
    ends = [form.max, form.smallest_normal, form.smallest_subnormal, 5 * form.smallest_subnormal]
    parts = [
        normal(40, seed=seed),
        10 * normal(20, seed=seed + 1),
        SPECIAL,
        ends,
        np.negative(ends),
    ]
    return np.concatenate(parts).astype(dtype)


def pairs(values):
    return tuple(np.array(list(itertools.product(values, repeat=2)), values.dtype).T)


@shoal.kernel
def each_of_one(functions: shoal.Static, x):
    return tuple(function(x) for function in functions)


@shoal.kernel
def each_of_two(functions: shoal.Static, x, y):
    return tuple(function(x, y) for function in functions)


def applied(device, functions, *args, math="exact"):
    """Each function's result in one kernel, by name."""
    kernel = each_of_one if len(args) == 1 else each_of_two
    results = kernel.options(device=device, math=math)(tuple(functions), *args)
    return dict(zip([function.__name__ for function in functions], results, strict=True))


def assert_close(actual, expected, ulps=0, floor=0.0, name="result"):
    """Same structure, types and shapes. Values agree to `ulps` of themselves or of `floor`."""
    if isinstance(expected, dict | tuple):
        assert len(actual) == len(expected), name
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_close(actual[key], expected[key], ulps, floor, f"{name}[{key!r}]")
        return
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind not in "fc" or not ulps:
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    form = np.finfo(expected.dtype)
    slack = ulps * (floor * float(form.eps) + float(form.smallest_subnormal))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(actual, expected, ulps * float(form.eps), slack, err_msg=name)


def assert_like_numpy(device, functions, *args, ulps=0, math="exact"):
    with np.errstate(all="ignore"):
        expected = {function.__name__: function(*args) for function in functions}
    assert_close(applied(device, functions, *args, math=math), expected, ulps)


def assert_like_interpreter(device, kernel, *args, ulps=0, floor=0.0, math="exact"):
    with np.errstate(all="ignore"):
        expected = interpreted(kernel, *args)
    assert_close(kernel.options(device=device, math=math)(*args), expected, ulps, floor)
