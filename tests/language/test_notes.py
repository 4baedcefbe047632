"""`print` and `warnings.warn`, which are reported for a few samples."""

import logging
import sys
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import shoal
from shoal._ir import notes
from tests.language.checks import assert_refused


class Pair(NamedTuple):
    a: float
    b: int


@dataclass
class Box:
    side: float


def talk(x, n):
    name = "big" if x > 1 else "small"
    print("x is", x, n, x > 1, name, sep="|")
    print(f"{x:8.3f} {n=} {{}}", "%d%% of %.1e, %s" % (n, x, name), end="")  # noqa: UP031
    print(f" {x!s} and {n:+}", np.array([x, 2]), (float(x), "s"), 1j * x)
    print([int(n)], {"k": Pair(float(x), 2)}, file=sys.stderr)
    print(Box(float(x)), ", ".join(f"{k * x:.1f}" for k in (1, 2)), "%lf" % x)  # noqa: UP031
    return x


def test_lines_are_pythons(device, capsys):
    x, n = np.array([0.1, 2.5]), np.array([-3, 2**40])
    for row in zip(x.tolist(), n.tolist(), strict=True):
        talk(*row)
    expected = capsys.readouterr()
    shoal.kernel(talk, device=device)(x, n)
    for found, lines in zip(capsys.readouterr(), expected, strict=True):
        each = lines.count("\n") // 2
        assert found.splitlines() == [
            f"[sample {at // each}] {line}" for at, line in enumerate(lines.splitlines())
        ]


@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_printing_is_bounded_and_the_same_in_each_run(device, schedule, capsys):
    def countdown(n):
        while n > 0:
            n -= 1
            print(n)
        return n

    kernel, n = shoal.kernel(countdown, device=device, schedule=schedule), np.arange(100_000) % 7
    n[2] = 500
    for _ in range(4):
        kernel(n)
        lines = capsys.readouterr().out.splitlines()
        assert lines[:2] == ["[sample 1] 0", "[sample 2] 499"] and len(lines) < 70
        assert lines[-9:] == [
            "[sample 2] ...",
            *(f"[sample {at}] {k}" for at in (3, 4) for k in reversed(range(at))),
            "[at least 996 more samples of countdown have printed]",
        ]


class OutOfRange(RuntimeWarning):
    pass


def friction(re):
    for _ in range(int(re) % 3 + 1):
        if re > 100:
            warnings.warn(f"Re = {re:.1f} is too high", OutOfRange, stacklevel=2)
        re += 0.5
    if re < 0:
        warnings.warn(DeprecationWarning("negative"), stacklevel=2)
    assert re != 8.5
    return 64 / re


def test_each_warning_is_given_once_for_its_lowest_sample(device):
    kernel = shoal.kernel(friction, device=device)
    with warnings.catch_warnings(action="error"):
        kernel([1.0, 2.0])
        with pytest.raises(OutOfRange):
            kernel([1.0, 200.0])
    for run in (kernel, kernel.run):
        with pytest.warns() as caught:
            run([1.0, 200.0, -5.0, 300.0, 400.0])
        high, negative = caught
        assert high.category is OutOfRange and negative.category is DeprecationWarning
        assert high.filename == __file__
        assert str(high.message).startswith(
            "Re = 200.0 is too high\nSample 1 of friction warned, as did 2 more:"
        )
    with pytest.warns(OutOfRange), pytest.raises(AssertionError):
        kernel([7.5, 200.0])


def test_a_graph_reports_its_first_replay(device):
    x, kernel = shoal.asarray([1.0, 255.0], device), shoal.kernel(friction)
    with shoal.Graph(device) as graph:
        kernel(x, out=shoal.empty(2, device=device))
        shoal.kernel(lambda x: x + 1.25)(x, out=x)
    with graph.launcher() as run, pytest.warns(OutOfRange, match="Re = 255.0"):
        run.launch()
        run.launch()
        x.numpy()


def test_solvers_and_derivatives_warn(device):
    def rate(t, y):
        if y[0] < 0.5:
            warnings.warn("low", stacklevel=1)
        return -y

    with pytest.warns(UserWarning, match="low"):
        shoal.ode.solve_ivp(rate, (0, 1), [[9.0], [1.0]], method="Rodas", device=device)
    with pytest.warns(OutOfRange) as caught:
        slope = shoal.grad(shoal.kernel(friction, device=device))([300.0])
    assert len(caught) == 1 and np.isclose(slope, -64 / 300.5**2)


def test_a_kernel_can_ignore_warnings():
    def quiet(x):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            return friction(x)

    with pytest.warns() as caught:
        shoal.kernel(quiet)([200.0, -5.0])
    assert [each.category for each in caught] == [DeprecationWarning]


def test_a_logger_hears_what_it_is_enabled_for(caplog):
    log = logging.getLogger("model")

    def f(x):
        log.debug("at %(x).1f", {"x": x}, exc_info=True)
        if x > 1:
            logging.warning(f"{x} is large")
        return x

    kernel = shoal.kernel(f)
    kernel([0.5, 2.0])
    with caplog.at_level(logging.DEBUG, "model"):
        kernel([0.5])
    assert caplog.record_tuples == [
        ("root", logging.WARNING, "2.0 is large (Sample 1 of f)"),
        ("model", logging.DEBUG, "at 0.5 (Sample 0 of f)"),
    ]


def test_the_parts_of_a_batch_merge():
    a, b = np.zeros((2, notes.WORDS), np.int64)
    a[0], a[-1], b[0], b[-1] = 2, 7, 3, 9
    merged = np.frombuffer(notes.merged(a.tobytes(), b.tobytes()), np.int64)
    assert (merged[0], merged[-1]) == (5, 9)


def test_refusals():
    def flood(x):
        print(*[x] * 100)

    def compared(x):
        return f"{x}" == "1.0"

    assert_refused(flood, says="Show fewer numbers", line="print(")
    assert_refused(compared, says="only for print, warn and raise", line="return")
    assert_refused(lambda x: print(f"{x:d}"), says="Unknown format code", line="print(")
    with pytest.raises(shoal.CompileError, match="cannot print or warn"):
        shoal.reduce(lambda a, b: print(a) or a, np.ones(3), 0.0)
