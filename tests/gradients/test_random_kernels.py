"""Both modes give random kernels the slopes that dual numbers do, and leave all else as it was.

SHOAL_TEST_KERNELS sets how many are tried. A failure prints the kernel's source.
"""

import os
import random
import runpy
import types

import numpy as np
import pytest

import shoal
from shoal._frontend.derivatives import jacobians, transforms
from shoal._passes.derivatives import tapes
from tests.gradients import duals
from tests.gradients.random_kernels import (
    ARGUMENTS,
    PARAMETERS,
    ROW_LENGTH,
    SUMS,
    TABLE_LENGTH,
    draw_of,
    write_kernel,
)

pytestmark = pytest.mark.filterwarnings("ignore:A result depends on .* through comparisons")

SEEDS = range(int(os.environ.get("SHOAL_TEST_KERNELS", "6")))
SAMPLES, MOST_DRAWS = 13, 6000
# Where the slopes by each of a, b, v, table and row are among a dual number's.
ENDS = np.cumsum([1, 1, 3, TABLE_LENGTH, ROW_LENGTH])
PLACES = [0, 1, *map(slice, ENDS[1:], ENDS[2:])]
WEIGHTS = np.array([1.0, 0.5, -2.0])  # of the three numbers in a result

_WRAPPERS = f"""
def weighted({PARAMETERS}):
    x, w = sample({ARGUMENTS})
    return x + 0.5 * w[0] - 2.0 * w[1], (x, w)
def by_value_and_grad({PARAMETERS}):
    (_, value), slopes = shoal.value_and_grad(weighted, (0, 1, 2), has_aux=True)({ARGUMENTS})
    return value, slopes
def by_inner_vjp({PARAMETERS}):
    f = lambda a, b, v, table, row: sample({ARGUMENTS})
    value, pullback = shoal.vjp(f, a, b, v, table, row)
    return value, pullback((1.0, np.array([0.5, -2.0])))
def by_grad({PARAMETERS}):
    return shoal.grad(lambda a, b, v: weighted({ARGUMENTS})[0], (0, 1, 2))(a, b, v)
def forward(f):
    return lambda x: shoal.jvp(f, (x,), (1.0,))[1]
def reverse(f):
    return lambda x: shoal.vjp(f, x)[1](1.0)[0]
def twice(outer, inner):
    def second_derivative({PARAMETERS}):
        return outer(inner(lambda a: weighted({ARGUMENTS})[0]))(a)
    return second_derivative
forward_forward, forward_reverse = twice(forward, forward), twice(forward, reverse)
reverse_forward = twice(reverse, forward)
"""


class Case:
    """One random kernel, with its options and its arguments."""

    def __init__(self, seed, folder):
        self.seed, self.source, self._random = seed, write_kernel(seed), random.Random(-1 - seed)
        self.dtype, self.tolerance = ((np.float64, 1e-8), (np.float32, 1e-3))[seed % 3 == 1]
        self.shares_b = self.pick(True, False)
        print(self.source)
        path = folder / f"generated{seed}.py"
        path.write_text(f"import numpy as np\nimport shoal\n{self.source}{_WRAPPERS}")
        self.functions = runpy.run_path(str(path))
        self.options = {
            "math": self.pick("fast", "fast", "exact"),
            "schedule": self.pick("static", "refill"),
            "max_steps": self.pick(25, None, None, None),
        }
        self.arguments = self.fresh_arguments()
        self.plain = self.kernel("sample").run(*self.arguments)
        self.done = self.plain.status == shoal.Status.DONE

    def pick(self, *choices):
        return self._random.choice(choices)

    def kernel(self, name):
        return shoal.kernel(self.functions[name], **self.options)

    def floats(self, salt):
        rng = np.random.default_rng([self.seed, salt])
        shapes = SAMPLES, SAMPLES, (SAMPLES, 3), TABLE_LENGTH, (SAMPLES, ROW_LENGTH)
        a, b, *arrays = (rng.uniform(-1, 1, shape).astype(self.dtype) for shape in shapes)
        return [a, float(b[0]) if self.shares_b else b, *arrays]

    def by_sample(self, floats):
        a, b, v, table, row = floats
        columns = a, np.broadcast_to(b, SAMPLES), v, np.tile(table, (SAMPLES, 1)), row
        return np.column_stack(columns).astype(float)

    def fresh_arguments(self):
        return [*self.floats(0), np.arange(SAMPLES), np.zeros(SUMS, self.dtype), self.seed]

    def check_all_but_slopes(self, run, value, arguments):
        np.testing.assert_array_equal(run.status, self.plain.status)
        np.testing.assert_array_equal(run.steps, self.plain.steps)
        for actual, expected in zip(value, self.plain.value, strict=False):
            assert actual[self.done].tobytes() == expected[self.done].tobytes()
        # A row that is differentiated by is changed in a copy, which a failure leaves behind.
        np.testing.assert_array_equal(arguments[4][self.done], self.arguments[4][self.done])
        np.testing.assert_allclose(arguments[6], self.arguments[6], rtol=1e-6, atol=1e-6)

    def reference(self):
        """The slopes of each sample's results, and of its row's final contents."""
        names = {"shoal": shoal, **duals.NAMES}
        exec(self.source, names)
        draws, units = np.zeros((SAMPLES, MOST_DRAWS), self.dtype), np.eye(ENDS[-1])
        _draw(draws, draw_of(self.seed), self.seed)
        found = np.zeros((SAMPLES, 3 + ROW_LENGTH, ENDS[-1]))
        numbers = self.by_sample(self.floats(0))
        for at in np.flatnonzero(self.done):
            inputs = np.array(list(map(duals.Dual, numbers[at], units)))
            rng = types.SimpleNamespace(**{draw_of(self.seed): iter(draws[at].tolist()).__next__})
            with np.errstate(all="ignore"):
                x, w = names["sample"](*(inputs[p] for p in PLACES), at, [0.0] * SUMS, rng)
            self.check_close(self.plain.value[0][at], duals.value_of(x))
            for to, number in zip(found[at], (x, *w, *inputs[PLACES[4]]), strict=True):
                to[:] = duals.slopes_of(number)
        return found

    def check_slopes(self, actual, expected):
        self.check_close(actual[self.done], expected[self.done])

    def check_close(self, actual, expected):
        assert np.isfinite(expected).all()
        size = np.max(np.abs(expected), initial=1)
        np.testing.assert_allclose(actual, expected, atol=self.tolerance * size)


@shoal.kernel
def _draw(draws: shoal.Row, name: shoal.Static, rng: shoal.Rng):
    for at in range(len(draws)):
        draws[at] = getattr(rng, name)()


def shrink_limits(case, monkeypatch):
    """Lets short loops fill the tape, the ring and the stack, and few inputs go in groups."""
    if slots := case.pick((2, 2, 3), (1, 2, 8), (4, 2, 2), None):
        monkeypatch.setattr(tapes, "_USUAL", tapes._Slots(*slots))
        monkeypatch.setattr(tapes, "_FOR_ARRAYS", tapes._Slots(*slots))
        monkeypatch.setattr(tapes, "_LONGEST_LOG", 4)
    if case.pick(True, False):
        monkeypatch.setattr(jacobians, "_MOST_AT_ONCE", 2)
    if case.pick(True, False):
        monkeypatch.setattr(transforms, "MOST_FORWARD", 0)


def by_jvp(case):
    arguments, tangents = case.fresh_arguments(), case.floats(1)
    run, (x, w) = shoal.jvp(case.kernel("sample").run, arguments, [*tangents, None, None, None])
    case.check_all_but_slopes(run, run.value, arguments)
    return np.column_stack([x, w, tangents[4]])


def by_wrapper(case, name):
    run = case.kernel(name).run(*(arguments := case.fresh_arguments()))
    value, slopes = ((), run.value) if name == "by_grad" else run.value
    case.check_all_but_slopes(run, value, arguments)
    return slopes


@pytest.mark.parametrize("seed", SEEDS)
def test_slopes_are_those_of_dual_numbers(seed, tmp_path, monkeypatch):
    case = Case(seed, tmp_path)
    shrink_limits(case, monkeypatch)
    jacobian = case.reference()
    direction = case.by_sample(case.floats(1))
    case.check_slopes(by_jvp(case), np.einsum("sij,sj->si", jacobian, direction))

    gradient = WEIGHTS @ jacobian[:, :3]
    name = case.pick("by_inner_vjp", "by_value_and_grad", "by_grad")
    for actual, place in zip(by_wrapper(case, name), PLACES, strict=False):
        case.check_slopes(actual, gradient[:, place])

    run, pullback = shoal.vjp(case.kernel("sample").run, *(arguments := case.fresh_arguments()))
    adjoints = pullback((1.0, WEIGHTS[1:].astype(case.dtype)))
    case.check_all_but_slopes(run, run.value, arguments)
    for actual, given, place in zip(adjoints, arguments, PLACES, strict=False):
        if np.shape(given)[:1] == (SAMPLES,):
            case.check_slopes(actual, gradient[:, place])
        else:
            case.check_close(actual, gradient[:, place].sum(axis=0))


@pytest.mark.parametrize("seed", [1000 + seed for seed in SEEDS[: len(SEEDS) // 3]])
def test_second_derivatives_agree(seed, tmp_path, monkeypatch):
    case = Case(seed, tmp_path)
    shrink_limits(case, monkeypatch)
    found = []
    for name in ("forward_forward", case.pick(*["forward_reverse"] * 2, "reverse_forward")):
        run = case.kernel(name).run(*(arguments := case.fresh_arguments()))
        case.check_all_but_slopes(run, (), arguments)
        found.append(run.value)
    case.check_slopes(*found[::-1])
