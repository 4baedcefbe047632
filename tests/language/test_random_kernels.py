"""Random kernels give Python's results, on every schedule.

SHOAL_TEST_KERNELS sets how many are tried. A failure prints the kernel's source.
"""

import os
import runpy

import numpy as np
import pytest

import shoal
from tests.language.random_kernels import ROW_LENGTH, STEP, TABLE_LENGTH, write_kernel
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
