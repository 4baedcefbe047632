"""Every listed function against Python and NumPy, for value and type, over all types.

Each setting takes a seeded share of the cases. The long mode has all cases, and all pairs of types.
"""

import itertools
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest

from shoal._frontend import registry
from shoal._frontend.values import Array, Number
from tests.scientific.numpy_cases import GROUPS
from tests.sweep.cases import ARITHMETIC, ARRANGING, NUMBERS
from tests.sweep.judging import faults
from tests.sweep.operands import DTYPES, PYTHON_TYPES, TYPES
from tests.sweep.running import Setting

IS_LONG = "SHOAL_TEST_KERNELS" in os.environ
ARRAYS = [*ARITHMETIC, *ARRANGING]
PAIRS = list(itertools.product(TYPES, repeat=2))


def some(items, count, seed=""):
    return items if IS_LONG else random.Random(str(seed)).sample(items, min(count, len(items)))


def settings(group):
    return pytest.mark.parametrize("setting", group, ids=str)


def check(device, setting, cases, count):
    found = faults(device, setting, some([*filter(setting.suits, cases)], count, setting))
    assert not found, "\n".join(" ".join(fault) for fault in found)


@settings([Setting(type) for type in TYPES])
def test_functions_of_a_number(device, setting):
    check(device, setting, NUMBERS, 12)


@settings(some([Setting(*pair) for pair in PAIRS], 12))
def test_functions_of_two_numbers(device, setting):
    check(device, setting, NUMBERS, 10)


@settings(
    some([Setting(type, other, math="exact") for type in DTYPES for other in (None, type)], 3)
)
def test_exact_math(device, setting):
    check(device, setting, NUMBERS, 10)


_BESIDE = [None, *PYTHON_TYPES, *map(np.dtype, ("?", "u1", "i8", "f4", "f8", "c16"))]
_WITH_CONSTANTS = {pair for a in PYTHON_TYPES for b in _BESIDE for pair in ((a, b), (b or a, a))}


@settings(some(sorted((Setting(*pair, is_constant=True) for pair in _WITH_CONSTANTS), key=str), 4))
def test_constants(device, setting):
    check(device, setting, NUMBERS, 6)


@settings(some([Setting(a, b) for a in DTYPES for b in (None, *TYPES)], 10))
def test_arrays_in_registers(device, setting):
    check(device, setting, ARRAYS, 6)


@settings(some([Setting(a, b, is_long=True) for a in DTYPES for b in (None, a, int, float)], 4))
def test_arrays_in_loops(device, setting):
    check(device, setting, ARRAYS, 4)


def test_an_or_of_bools_that_nvrtc_13_0_would_get_wrong(device):
    """It drops the first term of `trapezoid`, but only in a kernel with all of these."""
    cases = [f"np.{name}.outer(v[:2], w)" for name in ("add", "subtract", "power")]
    cases += [f"v {sign} w" for sign in "+-*/"]
    cases += ["math.dist(v, w)", "np.sum(v, dtype=w.dtype)", "np.trapezoid(v, w)"]
    assert not faults(device, Setting(np.dtype(bool), np.dtype(bool), is_long=True), cases)


def _names_in_cases():
    return {*re.findall(r"\w+", " ".join([*NUMBERS, *ARRAYS]))}


def _module_of(function):
    return getattr(function, "__module__", None) or ""


def test_no_function_escapes(core_functions):
    """A new one needs a line in `cases.py`."""
    numeric = ("numpy", "math", "cmath")
    wanted = {
        name
        for owner, name in (*registry.METHODS, *registry.ATTRIBUTES)
        if owner in (Array, Number)
    }
    for function in core_functions:
        ufunc = getattr(function, "__self__", None)
        if isinstance(ufunc, np.ufunc):
            assert any(f"np.{ufunc.__name__}.{function.__name__}(" in case for case in ARRAYS)
        elif isinstance(function, np.ufunc) or _module_of(function).startswith(numeric):
            wanted.add(function.__name__)
    assert wanted <= _names_in_cases()


def test_no_name_in_the_manual_escapes():
    page = (Path(__file__).parents[2] / "docs" / "functions.md").read_text()
    rows = [
        line.split("|")[2] for line in page.split("### Grids")[0].splitlines() if line[:2] == "| "
    ]
    listed = {
        name
        for row in rows
        for text in re.findall("`(.*?)`", row)
        for name in re.findall(r"\b[a-z]\w+", text)
    }
    helpers = re.findall(r"\w+", " ".join(GROUPS.values()))
    assert listed - _names_in_cases() - set(helpers) <= {"fma", "sumprod"}
