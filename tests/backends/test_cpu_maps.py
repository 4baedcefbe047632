"""Loops that the CPU runs along each row, and some that it must not, against plain Python."""

import math

import numpy as np
import pytest

import shoal
from shoal import Row
from shoal._backends.cpu.along import Along
from shoal._backends.cpu.compiler import CpuCompiler
from shoal._backends.cpu.target import common_targets, host_target
from shoal._runtime.devices import CPU, backend_of
from tests.backends.test_cpu_targets import NEON, fenced
from tests.support import assert_identical, interpreted

LENGTHS = [1, 2, 7, 16, 31, 32, 63, 150]
WEIGHTS = np.arange(150, dtype=np.int8) % 7


def stencil(k, p: Row, q: Row):
    for j in range(1, len(p) - 1):
        q[j] = p[j - 1] + p[j + 1] - p[0]
    return k


def two_updates(k, p: Row, q: Row):
    last = p[0]
    for j in range(len(p)):
        q[j] -= p[j]
        p[j] += q[j]
        last = p[j]
    return last


def some_samples_and_some_elements(k, p: Row, q: Row):
    if k % 3:
        for j in range(len(p)):
            if p[j] > k:
                q[j] = p[j] + WEIGHTS[j]
    return k


def dearer(k, p: Row, q: Row):
    j = -1
    for j in range(len(p)):
        q[j] = int(math.sqrt(p[j] * p[j])) + j % 4
    return j


def ragged(k, p: Row, q: Row):
    for j in range(k * len(p) // 40):
        q[j] = p[j]
    return k


def leading_part(k, p: Row, q: Row):
    for j in range(len(p)):
        if j < k:
            q[j] = p[j]
    return k


def read_after_a_rare_write(k, p: Row, q: Row):
    for j in range(len(p)):
        if p[j] < k:
            q[j] = k
        p[j] = q[j]
    return k


def search(k, p: Row, q: Row):
    j = 0
    while j < len(p) and p[j] != k:
        j += 1
    return j


def copy_until(k, p: Row, q: Row):
    for j in range(len(p)):
        if p[j] == k:
            return j
        q[j] = p[j]
    return -1


def between_tiles(k, p: Row, q: Row):
    for _ in range(k % 3):
        for j in range(1, len(p)):
            p[j] = max(p[j - 1], q[j]) - 1
        for j in range(len(p)):
            q[j] = p[j] - q[j]
    return q[-1]


def smear(k, p: Row, q: Row):
    for j in range(1, len(p)):
        p[j] = p[j - 1]
    for j in range(len(q)):
        q[j] -= q[0]
    return k


def stop_at_what_was_written(k, p: Row, q: Row):
    for j in range(len(p)):
        p[j] += 1
        if p[j] == k:
            return j
    return -1


MAPS = [
    stencil,
    two_updates,
    some_samples_and_some_elements,
    dearer,
    ragged,
    leading_part,
    read_after_a_rare_write,
    search,
    copy_until,
    between_tiles,
]
FUNCTIONS = [*MAPS, smear, stop_at_what_was_written]


def check(kernel, length, dtype):
    rng = np.random.default_rng(length)
    k, rows = rng.integers(0, 41, 70), rng.integers(0, 40, (2, 70, length)).astype(dtype)
    given = tuple(fenced(each, is_at_the_end=length % 2) for each in rows)
    assert_identical(kernel(k, *given), interpreted(kernel, k, *rows))
    assert_identical(given, tuple(rows))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_rows_of_many_lengths(function, dtype):
    kernel = shoal.kernel(function, schedule="refill" if dtype == "f4" else "auto")
    for length in LENGTHS:
        check(kernel, length, dtype)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_which_loops_run_along_the_row(monkeypatch, function):
    emitted, emit = [], Along.emit
    monkeypatch.setattr(Along, "emit", lambda *args: emitted.append(emit(*args)))
    shoal.kernel(function).source(np.arange(3), *np.ones((2, 3, 5)), target="llvm")
    assert bool(emitted) == (function in MAPS)


@pytest.mark.parametrize("function", [search, copy_until])
@pytest.mark.parametrize("length", [33, 63, 65])
def test_a_search_does_not_look_past_the_last_row(function, length):
    p, q = (fenced(np.zeros((3, length)), is_at_the_end=True) for _ in range(2))
    kernel, k = shoal.kernel(function), np.ones(3, int)
    assert_identical(kernel(k, p, q), interpreted(kernel, k, p, q))


@pytest.mark.parametrize("target", common_targets(), ids=lambda target: str(target.vector_bits))
@pytest.mark.parametrize("function", [some_samples_and_some_elements, dearer, copy_until])
def test_every_instruction_set(monkeypatch, function, target):
    if not set(target.enabled) <= set(host_target().enabled):
        pytest.skip("this CPU cannot run the code")
    monkeypatch.setattr(backend_of(CPU), "compiler", CpuCompiler(target))
    check(kernel := shoal.kernel(function), 63, "f4")
    monkeypatch.setattr(backend_of(CPU), "compiler", compiler := CpuCompiler(NEON))
    assert compiler.compile(kernel.source(np.arange(3), *np.ones((2, 3, 5)), target="llvm"))


@pytest.mark.parametrize("function", [two_updates, some_samples_and_some_elements, copy_until])
@pytest.mark.parametrize("short", [1, 20, 62])
def test_a_row_that_is_too_short_fails_where_python_does(function, short):
    rng = np.random.default_rng(short)
    k, (p, q) = rng.integers(0, 41, 70), rng.integers(0, 40, (2, 70, 63)).astype(float)
    given, failed = (p.copy(), q.copy()), []
    run = shoal.kernel(function).run(k, given[0], given[1][:, :short])
    for sample in zip(k, p, q[:, :short], strict=True):
        try:
            function(*sample)
            failed.append(False)
        except IndexError:
            failed.append(True)
    assert_identical((run.status == shoal.Status.FAILED, *given), (np.array(failed), p, q))


@pytest.mark.parametrize("limit", [1, 19, 32, 100])
def test_steps_and_their_limit(limit):
    p, q = np.tile(np.arange(63.0), (70, 1)), np.full((70, 63), -1.0)
    run = shoal.kernel(copy_until, max_steps=limit).run(k := np.arange(70), p, q)
    assert_identical(run.steps, np.minimum(k + 1, min(limit, 63)))
    assert_identical(q, np.where(p < np.minimum(k, limit)[:, None], p, -1))
    run = shoal.kernel(stencil, max_steps=limit).run(k, p, q := np.zeros_like(p))
    assert_identical(run.steps, np.full(70, min(limit, 61)))
    assert_identical(q, np.where(p <= min(limit, 61), 2 * p, 0))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_an_element_has_the_same_bits_in_a_vector_of_any_width(dtype):
    @shoal.kernel
    def inverse_roots(p: Row):
        for j in range(len(p)):
            p[j] = 1 / math.sqrt(p[j])
        return 0

    p = np.random.default_rng(0).random((40, 63)).astype(dtype)
    wanted = shoal.kernel(lambda x: 1 / math.sqrt(x))(p)
    inverse_roots(p)
    assert_identical(p, wanted)
