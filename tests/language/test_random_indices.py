"""Dropping checks changes no result, no failure and no step count, and reads nothing outside.

SHOAL_TEST_KERNELS sets how many kernels are tried. A failure prints the kernel's source.
"""

import contextlib
import os
import random
import runpy

import numpy as np
import pytest

import shoal
from shoal._ir.nodes import TRUE, const
from shoal._ir.program import Control
from shoal._ir.types import I64
from shoal._passes import pipeline
from shoal._passes.failures import FailureLowering, index_and_code
from shoal._passes.pipeline import tighten
from shoal._passes.ranges.prover import Prover
from shoal._passes.ranges.survey import survey
from tests.language.evaluator import Evaluator, FailedError
from tests.language.random_indices import write_kernel
from tests.support import assert_identical

KERNELS = int(os.environ.get("SHOAL_TEST_KERNELS", "10"))
MAX_STEPS = 20
EXTREMES = (-(2**63), 1 - 2**63, 2**63 - 1, 2**63 - 2, 2**62, 2**31, -(2**31), 2**32 - 1, 255)


def make_number(rng):
    return rng.choice(EXTREMES) if rng.random() < 0.15 else rng.randint(-3, 7)


def make_arrays(rng):
    def array(*shape):
        return np.array([make_number(rng) for _ in range(np.prod(shape))], int).reshape(shape)

    length = rng.choice((0, 1, 2, 3, 5, 6))
    lengths = [rng.choice((length, length, rng.randint(0, 6))) for _ in range(3)]
    return array(lengths[0]), array(lengths[1], rng.randint(0, 3)), array(lengths[2])


def traced(seed, tmp_path, monkeypatch):
    """A random kernel, and its IR before any check is dropped."""
    source, path, functions = write_kernel(seed), tmp_path / "generated.py", []
    print(source)
    path.write_text(source)
    kernel = shoal.kernel(runpy.run_path(str(path))["sample"], max_steps=MAX_STEPS, math="exact")
    numbers = np.zeros(2, int)
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "tighten", lambda f: tighten(functions.append(f) or f))
        try:
            kernel.source(*[numbers] * 4, np.zeros((2, 2), int), np.zeros((2, 2), int))
        except shoal.CompileError:
            pytest.skip("every sample fails")
    return kernel, functions[0]


def as_written(function, numbers, arrays):
    """The result or the failure's code, the steps, and the row."""
    run = Evaluator([*numbers, *(a.copy() for a in arrays)], MAX_STEPS, enforces_steps=True)
    try:
        run.block(function.body)
        ending = "gives", run.get(function.results[0]).attr
    except FailedError as failure:
        ending = "fails", failure.args[0]
    return ending, run.steps, run.operands[-1].tolist()


@pytest.mark.parametrize("seed", range(5 * KERNELS))
def test_lowered_ir_means_the_same(seed, tmp_path, monkeypatch):
    function, rng = traced(seed, tmp_path, monkeypatch)[1], random.Random(seed)
    tightened = tighten(function)
    lowering = FailureLowering(tightened.body, limits_steps=True)
    result = lowering.function(tightened).results[0]
    steps = lowering.status_and_steps()[1].parts[0]
    lowering.report_first_failure(const(I64, 0))
    for _ in range(60):
        numbers, arrays = [make_number(rng) for _ in range(3)], make_arrays(rng)
        expected = as_written(function, numbers, arrays)
        run = Evaluator([*numbers, *arrays], MAX_STEPS, enforces_steps=False)
        run.block(lowering.b.block)
        if run.get(lowering.alive()) is TRUE:
            ending = "gives", run.get(result).attr
        else:
            ending = "fails", index_and_code(run.control[Control.FIRST_FAILURE])[1]
        assert (ending, run.get(steps).attr, arrays[-1].tolist()) == expected, numbers


class Auditor(Evaluator):
    """Holds each integer to what the prover was told of it."""

    known = None

    def keep(self, value, number):
        super().keep(value, number)
        if known := self.known.get(value):
            assert known.low <= number.attr <= known.high, value
            assert all(self.total(fact) >= 0 for fact in known.facts), value
            assert known.form is None or self.total(known.form) == number.attr, value

    def total(self, form):
        return form.constant + sum(m * self.get(value).attr for value, m in form.terms.items())


@pytest.mark.parametrize("seed", range(5 * KERNELS))
def test_every_range_holds(seed, tmp_path, monkeypatch):
    function, rng = traced(seed, tmp_path, monkeypatch)[1], random.Random(seed)
    known, define = {}, Prover.define
    monkeypatch.setattr(Prover, "define", lambda p, *pair: (known.update([pair]), define(p, *pair)))
    survey(function.body)
    for _ in range(60):
        operands = [*(make_number(rng) for _ in range(3)), *make_arrays(rng)]
        run = Auditor(operands, MAX_STEPS, enforces_steps=True)
        run.known = known
        with contextlib.suppress(FailedError):
            run.block(function.body)


@pytest.mark.parametrize("seed", range(KERNELS))
def test_compiled_code_means_the_same(device, seed, tmp_path, monkeypatch):
    (kernel, function), rng = traced(seed, tmp_path, monkeypatch), random.Random(seed)
    for schedule in ("static", "refill") * 3:
        arrays = make_arrays(rng)
        numbers = np.array([[make_number(rng) for _ in range(3)] for _ in range(37)])
        expected = [as_written(function, each.tolist(), arrays) for each in numbers]
        endings, steps, rows = zip(*expected, strict=True)
        written = np.tile(arrays[-1], (len(numbers), 1))
        configured = kernel.options(device=device, schedule=schedule)
        r = configured.run(*numbers.T.copy(), *arrays[:2], written)
        is_done = np.array([way == "gives" for way, _ in endings])
        assert_identical(r.status == shoal.Status.DONE, is_done)
        assert r.value[is_done].tolist() == [value for way, value in endings if way == "gives"]
        assert (r.steps.tolist(), written.tolist()) == (list(steps), list(rows))
