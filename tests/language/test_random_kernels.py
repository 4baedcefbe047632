"""Random kernels give Python's results, on every schedule.

SHOAL_TEST_KERNELS sets how many are tried. A failure prints the kernel's source.
"""

import ast
import os
import random
import runpy
import warnings

import numpy as np
import pytest

import shoal
from tests.language.random_kernels import ROW_LENGTH, STEP, TABLE_LENGTH, write_kernel
from tests.language.random_numbers import LargeIntegers, NarrowPaths, SharedFloats
from tests.support import assert_identical

KERNELS = int(os.environ.get("SHOAL_TEST_KERNELS", "10"))
# More than a vector or a warp, and a multiple of neither.
SAMPLES = 203
FAILURES = (AssertionError, IndexError, NameError, ValueError, ZeroDivisionError)


class OutOfStepsError(Exception):
    pass


class StepCounter:
    def __init__(self, limit):
        self.limit, self.count = limit, 0

    def __call__(self):
        if self.count == self.limit:
            raise OutOfStepsError
        self.count += 1


def make_arguments(seed, vector_length=3, row_length=ROW_LENGTH):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, SAMPLES))
    x[:6] = 0.0, -0.0, np.inf, np.nan, 5e-324, 2.5
    n, k = rng.integers(0, 100, SAMPLES), rng.integers(-9, 10, SAMPLES)
    v, row = rng.normal(size=(SAMPLES, vector_length)), rng.normal(size=(SAMPLES, row_length))
    return x, y, n, k, v, rng.normal(size=TABLE_LENGTH), row


def run_in_python(source, arguments, max_steps, blank=(np.nan, np.nan, 0, False, (np.nan,) * 3)):
    """The values, statuses, steps and rows that the interpreter gives. A failure gives `blank`."""
    names = {}
    exec(source.replace(STEP, "step()"), names)
    *numbers, vectors, table, rows = arguments
    values, statuses, steps = [], [], []
    for at in range(SAMPLES):
        names["step"] = counter = StepCounter(max_steps)
        value, status = blank, shoal.Status.DONE
        try:
            with np.errstate(all="ignore"):
                value = names["sample"](
                    *(each[at].item() for each in numbers), vectors[at], table, rows[at]
                )
        except OutOfStepsError:
            status = shoal.Status.MAX_STEPS
        except FAILURES:
            status = shoal.Status.FAILED
        values.append(value)
        statuses.append(status)
        steps.append(counter.count)
    columns = tuple(np.array(column) for column in zip(*values, strict=True))
    return {"status": np.int8(statuses), "steps": np.int64(steps), "value": columns, "row": rows}


def run_compiled(kernel, arguments):
    r = kernel.run(*arguments)
    return {"status": r.status, "steps": r.steps, "value": r.value, "row": arguments[-1]}


@pytest.mark.parametrize("seed", range(KERNELS))
def test_random_kernel(device, seed, tmp_path):
    source, path = write_kernel(seed), tmp_path / "generated.py"
    print(source)
    path.write_text(source)
    max_steps = 12 if seed % 3 == 0 else None
    kernel = shoal.kernel(runpy.run_path(str(path))["sample"], device=device, max_steps=max_steps)

    def run(math, schedule):
        return run_compiled(kernel.options(math=math, schedule=schedule), make_arguments(seed))

    expected = run_in_python(source, make_arguments(seed), max_steps)
    static = run("exact", "static")
    if not isinstance(static["value"], tuple):
        # No path reaches a `return`, so the result has no form but one NaN.
        assert shoal.Status.DONE not in expected["status"]
        expected["value"] = np.full(SAMPLES, np.nan)
    assert_identical(static, expected)
    assert_identical(run("exact", "refill"), expected)
    assert_identical(run("fast", "refill"), run("fast", "static"))


def written(writer, seed, tmp_path, **options):
    source, path = writer(seed).module(), tmp_path / "generated.py"
    print(source)
    path.write_text(source)
    return source, shoal.kernel(runpy.run_path(str(path))["sample"], **options)


class Watched(ast.NodeTransformer):
    """Passes the result of each operator through `watch`."""

    def visit_BinOp(self, node):
        return ast.Call(ast.Name("watch", ast.Load()), [self.generic_visit(node)], [])

    visit_UnaryOp = visit_Call = visit_BinOp

    def visit_AugAssign(self, node):
        value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
        return ast.Assign([node.target], self.visit(value))


def watching(source, limits):
    """A function that gives Python's results or None, and whether all ints kept within limits."""
    seen = []
    names = {"watch": lambda x: seen.append(x) or x}
    exec(compile(ast.fix_missing_locations(Watched().visit(ast.parse(source))), "", "exec"), names)

    def run(*args):
        seen.clear()
        try:
            with np.errstate(all="ignore"):
                results = names["sample"](*args)
        except ArithmeticError:
            results = None
        return results, all(limits.min <= x <= limits.max for x in seen if type(x) is int)

    return run


def assert_right_or_failed(run, expected):
    """A sample may fail only where Python does, or where an integer went beyond the limits."""
    for at, (results, is_within) in enumerate(expected):
        if run.status[at] != shoal.Status.DONE:
            assert results is None or not is_within, at
        elif results is not None:
            for column, wanted in zip(run.value, results, strict=True):
                close = pytest.approx(wanted, rel=1e-9) if isinstance(wanted, float) else wanted
                assert column[at].item() == close, at


@pytest.mark.parametrize("seed", range(2 * KERNELS))
def test_python_ints_never_wrap_in_silence(device, seed, tmp_path):
    source, kernel = written(LargeIntegers, seed, tmp_path, device=device)
    rng, in_python = random.Random(seed), watching(source, np.iinfo(np.int64))

    def draw():
        size = rng.choice([3, 3, 12, 20, 31, 32, 33, 52, 62, 63])
        return rng.choice([2**size - 1, -(2**size), rng.getrandbits(size), -rng.getrandbits(size)])

    samples = [(draw(), draw(), rng.randrange(24)) for _ in range(SAMPLES)]
    shared = draw()
    expected = [in_python(*sample, shared) for sample in samples]
    kernel = kernel.options(schedule=("static", "refill")[seed % 2])
    for sample, wanted in zip(samples, expected, strict=True):
        # A warning does not name its sample, so each has a call of its own.
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                run = kernel.run(*np.array([sample]).T, shared)
            except shoal.CompileError:
                assert not any(results and is_within for results, is_within in expected)
                return
        if caught:
            assert not wanted[1], sample
        else:
            assert_right_or_failed(run, [wanted])


@pytest.mark.parametrize("seed", range(KERNELS))
def test_a_narrow_type_on_one_path_leaves_the_others_alone(device, seed, tmp_path):
    source, kernel = written(NarrowPaths, seed, tmp_path, device=device)
    narrow = np.random.default_rng(seed).integers(0, 9, 40).astype((np.int8, np.uint8)[seed % 2])
    in_python, passes = watching(source, np.iinfo(np.int64)), np.arange(40)
    try:
        run = kernel.run(narrow, passes)
    except shoal.CompileError as error:
        assert "does not fit" in str(error)
        return
    # The samples that stay on Python's paths. On the others a type that is wider may not wrap.
    stay = [k for k in range(40) if f"k == {k}:" not in source]
    run = run._replace(value=[column[stay] for column in run.value], status=run.status[stay])
    assert_right_or_failed(run, [in_python(narrow[k], k) for k in stay])


@pytest.mark.parametrize("seed", range(KERNELS))
def test_shared_floats_keep_their_digits_beside_float32(device, seed, tmp_path):
    source, kernel = written(SharedFloats, seed, tmp_path, device=device, math="exact")
    x, in_python = np.float32([1.5, -0.25]), watching(source, np.iinfo(np.int64))
    for shared in ((1.7e9, 1.7e9 + 30.5, 1e-50, 2), (-1e45, 0.1, 3e-8, 12)):
        expected = np.array([in_python(each, *shared)[0] for each in x]).T
        np.testing.assert_allclose(kernel(x, *shared), expected, rtol=1e-6)
