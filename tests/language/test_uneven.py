"""Lists, tuples and dicts whose size depends on the path, and the code of installed packages."""

import importlib
import sys
import textwrap

import numpy as np
import pytest

import shoal
from tests.language.checks import FLOATS, assert_as_python, assert_refused

LOW, HIGH = [1.0, 2.0], [3.0, 4.0, 5.0, 6.0]
EXPONENTS = {(True, 0): (0.25, 2), (False, 0): (1.0,), (True, 1): (3, 4, 5), (False, 1): (2, 2)}


def horner(coefficients, x):
    total = 0.0
    for c in reversed(coefficients):
        total = total * x + c
    return total


def piecewise(x):
    coefficients = LOW if x < 1 else HIGH if x < 3 else (x, 1.0, 2.0)
    return horner(coefficients, x), len(coefficients), coefficients[-1], 4.0 in coefficients


def appended(x):
    methods, seen = [], {"x": x}
    alias = methods
    for name, limit in (("creeping", 1), ("laminar", 3), ("any", 99)):
        if x < limit:
            methods.append(name)
            seen[name] = limit
    if not methods:
        return -1.0, 0, 0
    first = {"creeping": 24.0, "laminar": 64.0, "any": 0.4}[alias[0]]
    return first + seen.get("laminar", 0.5), len(methods), len(seen) + ("any" in seen)


def filtered(x):
    kept = [k * x for k in range(-2, 5) if k * x > 1]
    return sum(kept), max(kept, default=0.0), len(LOW + kept), sorted(kept)[0] if kept else 0.0


def by_statements(x):
    kept = [z for z in (x, x - 2) if z > 0]
    total = np.array([1.0, *kept]).sum() + max(*kept, 0.0, -1.0)
    total += sum([kept[i] * w for i, w in zip(range(len(kept)), LOW, strict=False)])
    if kept:
        head, *_ = kept
        total += head
    match kept:
        case [first, *_]:
            return total * first
    return total


def keyed(x):
    return sum(EXPONENTS[x > 1, int(x < 0)]), locals()["x"][()], x[..., None][0]


def by_name(x):
    kept = {name: z for name, z in (("a", x), ("b", x - 2)) if z > 0}
    try:
        return np.max([*kept.values()]) + kept.get("b", 0.5), len(kept)
    except ValueError:
        return -7.0, 0


@pytest.mark.parametrize("function", [piecewise, appended, filtered, by_statements, keyed, by_name])
def test_as_python(function, device):
    assert_as_python(function, device, FLOATS)


def test_a_shared_integer_sets_the_length_of_a_list():
    def f(x, n):
        return sum([x**k for k in range(n)] + [1.0] * n)

    assert [shoal.kernel(f)([2.0], n).item() for n in (2, 4, 2)] == [5, 19, 5]


def test_a_kernel_returns_one_of_several_strings(device):
    def regime(x):
        assert x != 0
        return "laminar" if x < 2 else "turbulent"

    result = shoal.kernel(regime, device=device).run([1.0, 0.0, 3.0])
    assert list(result.value) == ["laminar", "", "turbulent"]


def test_a_case_hides_no_mistake():
    def scaled(x, c):
        kept = [z for z in (x, x - 1) if z > 0]
        return sum(kept) * c[0] + c[1]

    def misspelt(x):
        kept = [z for z in (x, x - 1) if z > 0]
        return np.sqr(len(kept))

    assert shoal.kernel(scaled)(1.5, (1.0, 3.0)) == 5
    assert_refused(misspelt, says="no 'sqr'", line="return")


def test_limits():
    def many(x):
        return len([k for k in range(40) if k > x])

    def growing(x):
        items = []
        while x > 1:
            x /= 2
            items.append(x)
        return len(items)

    assert_refused(many, says="more than 32 lengths", line="return")
    assert_refused(growing, says="shoal.Row", line="items")


PACKAGE = """
    import json, random

    TABLE = '{"water": 647.1}'

    def critical(name):
        return json.loads(TABLE)[name]

    def noise():
        return random.randrange(1)

    def reduced(t, name="water", fallback=None):
        if t < 0:
            return fallback * t
        if t > 1000:
            t = float(open("table.txt").read()) + t
        return t / critical(name)

    def always(t):
        return open(t)
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "correlations.py").write_text(textwrap.dedent(PACKAGE))
    monkeypatch.syspath_prepend(folder)
    yield importlib.import_module("correlations")
    del sys.modules["correlations"]


def test_a_packages_refused_branch_fails_only_its_samples(package, device):
    kernel = shoal.kernel(package.reduced, device=device)
    result = kernel.run([647.1, -1.0, 2000.0])
    assert result.value[0] == 1 and result.status.tolist() == [0, 2, 2]
    with pytest.raises(NotImplementedError, match=r"(?s)cannot call open.*table.txt"):
        kernel([1.0, 2000.0])
    with pytest.raises(TypeError, match="None"):
        kernel([-1.0])
    with pytest.raises(shoal.CompileError, match="open"):
        shoal.kernel(lambda x: package.always(x) if x else 0.0)([1.0])


def test_python_makes_a_packages_calls_on_constants(package):
    kernel = shoal.kernel(lambda t: t / package.critical("water"))
    np.testing.assert_allclose(kernel([647.1]), 1)
    package.TABLE = '{"water": 2}'
    assert kernel([4.0]).item() == 2
    with pytest.raises(shoal.CompileError, match="random stream"):
        shoal.kernel(lambda t: t + package.noise())([1.0])
