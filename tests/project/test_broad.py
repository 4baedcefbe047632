"""The broad benchmark's kernels are right, and its harness reports what goes wrong."""

import functools
import json
import os

import numpy as np
import pytest

from benchmarks import parallel, publish
from benchmarks.broad import arrays, report, set_aside, tuning, with_cuda, with_shoal

PROBLEMS = tuning.PROBLEMS | set_aside.PROBLEMS
SAMPLES = 20


def test_a_third_is_set_aside_and_few_have_rows_or_accumulators():
    assert 3 * len(set_aside.PROBLEMS) >= len(PROBLEMS)
    assert len(PROBLEMS) == len(tuning.PROBLEMS) + len(set_aside.PROBLEMS)
    assert 4 * sum(each.has_rows_or_accumulators for each in PROBLEMS.values()) < len(PROBLEMS)


@pytest.mark.parametrize("name", PROBLEMS | arrays.PROBLEMS)
def test_shoal_gives_the_interpreters_answer(name, device):
    problem = (PROBLEMS | arrays.PROBLEMS)[name]
    (job,) = with_shoal.jobs(problem, problem.arguments(SAMPLES), device)
    assert not problem.disagreement(job.fetch(job.run()), problem.interpret(SAMPLES))


@pytest.mark.parametrize("name", arrays.PROBLEMS)
def test_plain_cuda_compiles_and_gives_the_interpreters_answer(name, device):
    problem = arrays.PROBLEMS[name]
    assert with_cuda.functions(problem)
    if device == "cuda":
        job, *_ = with_cuda.jobs(problem, problem.arguments(SAMPLES), device)
        assert not problem.disagreement(job.fetch(job.run()), problem.interpret(SAMPLES))


def test_lorenz96_is_the_same_by_loops():
    assert arrays.lorenz96_by_loops(8.0, 3) == pytest.approx(arrays.lorenz96(8.0, 3), rel=1e-12)


@pytest.mark.parametrize("name", [name for name, each in PROBLEMS.items() if each.is_float32])
def test_numba_computes_float32_kernels_in_float32(name):
    numba = pytest.importorskip("numba")
    from benchmarks.broad import with_numba

    arguments = PROBLEMS[name].arguments(1)
    function = numba.njit(with_numba.adapted(PROBLEMS[name], arguments, "cpu", {}))
    function(*(a.value[0] if a.is_per_sample else a.value for a in arguments))
    (compiled,) = function.overloads.values()
    operations = compiled.type_annotation.calltypes.values()
    assert numba.float64 not in {signature.return_type for signature in operations}


def test_a_wrong_answer_is_noticed():
    problem, right = PROBLEMS["tally"], [np.ones(4), np.array([7])]
    assert not problem.disagreement(right, right)
    for wrong in ([1, 1, 1, 1.001], [1, 1, 1, np.nan], [1, 1, 1]):
        assert problem.disagreement([np.array(wrong), right[1]], right)
    assert problem.disagreement([right[0], np.array([8])], right)


def test_a_task_that_dies_or_raises_costs_no_other():
    tasks = {
        "dies": functools.partial(os._exit, 1),
        "raises": functools.partial(functools.partial, int, "x"),
        "works": functools.partial(functools.partial, int, "7"),
    }
    results = parallel.run(tasks, processes=2)
    assert results["works"] == 7
    assert "died" in str(results["dies"]) and "ValueError" in str(results["raises"])


def test_the_better_numba_is_chosen_kernel_by_kernel():
    def row(name, loops):
        cells = {"shoal": {"seconds": 1.0}, "numba": {"seconds": 8.0}, "loops": loops}
        facts = {"group": "arrays", "n": 1, "has_rows_or_accumulators": False}
        return {"name": name, "cells": cells, **facts}

    rows = [row("a", {"seconds": 2.0}), row("b", {"absent": "there is none"})]
    text = report.render({"facts": {}, "arms": ["shoal", "numba", "loops"], "rows": rows})
    summary = f"2 of 2 | {report.times(4)} | {report.times(2)} (a)"
    assert f"| the better Numba over shoal | those with arrays | {summary} |" in text


def test_stored_figures_are_published_and_wrong_answers_do_not_count(tmp_path, monkeypatch):
    def row(name, numba):
        cells = {"shoal": {"seconds": 1.0}, "numba": numba}
        facts = {"group": "tuning", "n": 1, "has_rows_or_accumulators": False}
        return {"name": name, "cells": cells, **facts}

    rows = [row("a", {"seconds": 2.0}), row("b", {"seconds": 8.0})]
    rows += [row("c", {"seconds": 0.1, "wrong": "it differs"}), row("d", {"failed": "it broke"})]
    figures = {"section": "cpu-broad", "facts": {}, "arms": ["shoal", "numba"], "rows": rows}
    (stored := tmp_path / "figures.json").write_text(json.dumps(figures))
    monkeypatch.setattr(publish, "PAGE", tmp_path / "page.md")
    publish.PAGE.write_text("<!-- cpu-broad -->\n<!-- end -->\n")
    publish.publish_stored(stored)
    page = publish.PAGE.read_text()
    assert f"| 2 of 4 | {report.times(4)} | {report.times(2)} (a) |" in page
    assert "Numba on c: it differs" in page and "Numba on d: it broke" in page
