"""Random kernels give Python's results, wherever their arrays live.

SHOAL_TEST_KERNELS sets how many are tried. A failure prints the kernel's source.
"""

import runpy

import numpy as np
import pytest

import shoal
from shoal._frontend import placing
from tests.language.random_arrays import LENGTH, MATRIX, write_kernel
from tests.language.test_random_kernels import (
    KERNELS,
    SAMPLES,
    make_arguments,
    run_compiled,
    run_in_python,
)
from tests.support import assert_identical

ALL_IN_MEMORY, MIXED = placing.Limits(2, 1), (placing.Limits(5, 3), placing.Limits(LENGTH, 5))
USUAL, UNROLLED = placing.USUAL, placing.UNROLLED
BLANK = (np.nan, 0, np.full(LENGTH, np.nan), np.full(MATRIX, np.nan))
SCHEDULES = ("static", "refill")
# Each compilation takes a second or two, so the default mode tries fewer of them.
IS_LONG = KERNELS > 10


@pytest.fixture
def run(device, tmp_path, monkeypatch):
    """Runs a random kernel under some limits. Gives None if it is refused for its aliases."""

    def run_under(seed, limits, schedule):
        # With no other limits to fall back on, a refusal cannot pass unseen.
        monkeypatch.setattr(placing, "USUAL", limits)
        monkeypatch.setattr(placing, "UNROLLED", limits)
        path = tmp_path / f"generated{seed}.py"
        path.write_text(write_kernel(seed))
        options = {"math": "exact", "schedule": schedule, "max_steps": max_steps_for(seed)}
        kernel = shoal.kernel(runpy.run_path(str(path))["sample"], device=device, **options)
        try:
            return run_compiled(kernel, make_arguments(seed, LENGTH, LENGTH))
        except shoal.CompileError as error:
            if "may be the same object" not in str(error):
                raise
            print(limits, error)
            return None

    return run_under


def max_steps_for(seed):
    return 12 if seed % 3 == 0 else None


# Seed 30 reads a row in two branches at one offset.
@pytest.mark.parametrize("seed", sorted({*range(KERNELS if IS_LONG else 4), 30}))
def test_random_kernel_with_arrays(run, seed):
    print(source := write_kernel(seed))
    arguments = make_arguments(seed, LENGTH, LENGTH)
    expected = run_in_python(source, arguments, max_steps_for(seed), BLANK)
    first, second = SCHEDULES[seed % 2], SCHEDULES[1 - seed % 2]
    trials = [(ALL_IN_MEMORY, first), (MIXED[seed // 2 % 2], second)]
    trials += [(USUAL, first)] * (IS_LONG or seed % 3 == 1) + [(ALL_IN_MEMORY, second)] * IS_LONG
    for limits, schedule in trials:
        print(limits, schedule)
        if (actual := run(seed, limits, schedule)) is None:
            assert run(seed, UNROLLED, schedule) is None, "it compiles only in registers"
            assert seed >= 12, "the first ones are known to compile"
            pytest.skip("its aliases cannot be followed, as those of a few in a hundred")
        if not isinstance(actual["value"], tuple):
            # No path reaches a `return`, so the result has no form but one NaN.
            assert shoal.Status.DONE not in expected["status"]
            expected["value"] = np.full(SAMPLES, np.nan)
        assert_identical(actual, expected)
