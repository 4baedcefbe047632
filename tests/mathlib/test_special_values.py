"""Zeros, infinities, NaN, poles and the ends of the range give what C99 prescribes."""

import math

import mpmath as mp
import numpy as np
import pytest
import scipy.special

from benchmarks.accuracy import CASES, DTYPES, FUNCTIONS, evaluate

pytestmark = pytest.mark.parametrize("dtype", DTYPES)


def python_or(function, otherwise):
    """Python's answer, or `otherwise`'s where Python raises."""

    def reference(*arguments):
        try:
            return function(*arguments)
        except (ValueError, OverflowError):
            return otherwise(*arguments)

    return np.vectorize(reference, otypes=[float])


def log_gamma(x):
    """Python's own loses digits beside the zeros."""
    rough = math.lgamma(x)
    with mp.workprec(160):
        return float(mp.loggamma(x).real) if math.isfinite(rough) else rough


REFERENCES = {
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
    "gamma": python_or(math.gamma, scipy.special.gamma),
    "lgamma": python_or(log_gamma, lambda x: math.inf),
    "remainder": python_or(math.remainder, lambda x, y: math.nan),
    "pow": python_or(math.pow, np.power),
}


def awkward(dtype):
    info = np.finfo(dtype)
    ends = [info.smallest_subnormal, info.smallest_normal, info.max, np.inf, np.nan]
    whole = [1, 2, 3, 1000, 2**info.nmant + 1, 2 ** (info.nmant + 1) - 1, 2 ** (info.nmant + 1)]
    sizes = np.array([0, 0.5, 1.5, 2.5, 200.5, 1 - info.epsneg, *whole, *ends], dtype)
    return np.concatenate([sizes, -sizes])


def grid(values):
    return [axis.ravel() for axis in np.meshgrid(values, values)]


def assert_agrees(result, expected, arguments):
    """Zeros, infinities and NaN must be the same, with their signs, and the rest close."""
    info = np.finfo(result.dtype)
    expected = expected.astype(result.dtype)
    close = np.isclose(result, expected, 8 * info.eps, 2 * info.smallest_subnormal)
    close &= (np.signbit(result) == np.signbit(expected)) & ((expected != 0) | (result == 0))
    wrong = ~(close | (np.isnan(result) & np.isnan(expected)))
    assert np.stack([*arguments, result, expected], axis=1)[wrong].tolist() == []


@pytest.mark.parametrize("name", FUNCTIONS)
@np.errstate(all="ignore")
def test_functions(device, name, dtype):
    takes_two = name in ("pow", "hypot", "atan2", "fmod", "remainder")
    arguments = grid(awkward(dtype)) if takes_two else [awkward(dtype)]
    reference = REFERENCES.get(name) or getattr(np, name)
    result = evaluate(CASES[name].compute, *arguments, device=device)
    assert_agrees(result, reference(*(x.astype(float) for x in arguments)), arguments)


@pytest.mark.parametrize(
    ("name", "reference"),
    [("a / x", np.divide), ("a / sqrt(x)", lambda a, x: a / np.sqrt(x))],
)
@np.errstate(all="ignore")
def test_fast_quotients(device, name, reference, dtype):
    arguments = grid(awkward(dtype))
    # The greatest float over the float below 1 overflows by less than the error that is allowed.
    is_clear = (abs(arguments[0]) != np.finfo(dtype).max) | (abs(abs(arguments[1]) - 1) > 1e-3)
    arguments = [each[is_clear] for each in arguments]
    result = evaluate(CASES[name].compute, *arguments, device=device, math="fast")
    assert_agrees(result, reference(*arguments), arguments)


@pytest.mark.parametrize("name", ["a / (x * sqrt(x))", "a / sqrt(x)**3"])
@np.errstate(all="ignore")
def test_fast_quotients_of_cubed_roots(device, name, dtype):
    x = np.array([0, -0.0, 4, -4, np.inf, -np.inf, np.nan], dtype)
    a, x = grid(x)
    result = evaluate(CASES[name].compute, a, x, device=device, math="fast")
    assert_agrees(result, a / (x * np.sqrt(x) if "x *" in name else np.sqrt(x) ** 3), [a, x])


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("x**")])
@np.errstate(all="ignore")
def test_fast_powers(device, name, dtype):
    x = awkward(dtype)
    result = evaluate(CASES[name].compute, x, device=device, math="fast")
    assert_agrees(result, REFERENCES["pow"](x.astype(float), float(name[3:])), [x])


def roots(x):
    return math.sqrt(x), 1 / math.sqrt(x), math.isnan(1 / math.sqrt(x)), math.isnan(x / x)


@np.errstate(all="ignore")
def test_fast_roots_and_isnan(device, dtype):
    x = awkward(dtype)
    root, reciprocal, no_root, no_quotient = evaluate(roots, x, device=device, math="fast")
    assert_agrees(root, np.sqrt(x), [x])
    assert_agrees(reciprocal, 1 / np.sqrt(x), [x])
    assert no_root.tolist() == np.isnan(np.sqrt(x)).tolist()
    assert no_quotient.tolist() == np.isnan(x / x).tolist()
