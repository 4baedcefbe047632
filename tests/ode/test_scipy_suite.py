"""SciPy's own tests of `solve_ivp`, from its installed file. SHOAL_TEST_KERNELS runs them."""

import functools
import importlib
import inspect
import itertools
import os
import types

import numpy as np
import pytest

import shoal

if "SHOAL_TEST_KERNELS" not in os.environ:
    pytest.skip("set SHOAL_TEST_KERNELS", allow_module_level=True)

THEIRS = "scipy.integrate._ivp.tests.test_ivp"

_BAD_SAMPLE = "DID NOT RAISE", "A bad sample raises nothing, and has the status NOT_FINITE."
# The tests that fail, with a part of their error and the reason.
LEFT = {
    "test_integration": ("ACTUAL: .*1", "It wants no Jacobian from LSODA, which runs Radau."),
    "test_duplicate_timestamps": (
        "Not equal to tolerance",
        "It extrapolates by 1,500 steps, and the roundings of the stored states then grow to 0.2%.",
    ),
    "test_empty": ("y0 needs a last axis", "A state must have a component."),
    "test_args_single_value": ("did not match", "The TypeError has other words than SciPy's."),
    "test_initial_state_finiteness-nan": _BAD_SAMPLE,
    "test_initial_state_finiteness-inf": _BAD_SAMPLE,
}


def adapted(fun, t_span, y0, method="RK45", t_eval=None, dense_output=False, **options):
    """shoal's solve, with SciPy's forms for the arguments and the results."""
    method = getattr(method, "__name__", method)
    if method in ("RK23", "RK45", "DOP853"):
        options.pop("jac", None)
    if options.get("events") is not None:
        options["max_events"] = 100
    # Only dense output keeps the steps' ends.
    is_dense = dense_output or t_eval is None
    sol = shoal.ode.solve_ivp(fun, t_span, y0, method, t_eval, dense_output=is_dense, **options)
    t, y = (sol.sol.ts, None) if t_eval is None else (sol.t, sol.y)
    if t_eval is None:
        t = t[~np.isnan(t)]
        y = sol.sol(t)
    elif not (is_reached := ~np.isnan(y[0])).all():
        t, y = (t[is_reached], y[:, is_reached]) if is_reached.any() else ([], [])

    def ragged(padded):
        return padded and [
            np.array(list(each[:count])) for each, count in zip(padded, sol.n_events, strict=True)
        ]

    names = "status", "success", "message", "nfev", "njev", "nlu"
    return types.SimpleNamespace(
        t=t,
        y=y,
        sol=functools.partial(sol.sol, extrapolate=True) if dense_output else None,
        t_events=ragged(sol.t_events),
        y_events=ragged(sol.y_events),
        **{name: getattr(sol, name) for name in names},
    )


def cases_in(module):
    """Each test that calls `solve_ivp`, once for each of its parameters."""
    for name, test in vars(module).items():
        if not name.startswith("test_") or "solve_ivp" not in inspect.getsource(test):
            continue
        marks = [mark for mark in getattr(test, "pytestmark", ()) if mark.name == "parametrize"]
        for values in itertools.product(*(mark.args[1] for mark in marks)):
            given = {mark.args[0]: value for mark, value in zip(marks, values, strict=True)}
            if "num_parallel_threads" in inspect.signature(test).parameters:
                given["num_parallel_threads"] = 1
            yield "-".join([name, *map(str, values)]), functools.partial(test, **given)


def pytest_generate_tests(metafunc):
    for marker in ("slow", "xslow", "fail_slow", "thread_unsafe"):
        metafunc.config.addinivalue_line("markers", f"{marker}: one of SciPy's")
    if "test" in metafunc.fixturenames:
        cases = dict(cases_in(importlib.import_module(THEIRS)))
        metafunc.parametrize(("name", "test"), cases.items(), ids=list(cases))


def test_scipys(monkeypatch, name, test):
    monkeypatch.setattr(f"{THEIRS}.solve_ivp", adapted)
    if name in LEFT:
        error, reason = LEFT[name]
        with pytest.raises((AssertionError, ValueError, pytest.fail.Exception), match=error):
            test()
        pytest.xfail(reason)
    test()


def test_only_lsoda_fails_their_test_of_integration(monkeypatch):
    def without_lsoda(*choices):
        return [each for each in itertools.product(*choices) if "LSODA" not in each]

    monkeypatch.setattr(f"{THEIRS}.solve_ivp", adapted)
    monkeypatch.setattr(f"{THEIRS}.product", without_lsoda)
    importlib.import_module(THEIRS).test_integration()
