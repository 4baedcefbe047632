"""Every built-in has the right slope in both modes, or refuses.

The cases are the sweep's, which a new function must join. Those that compile slowly take turns,
and the long mode has them all.
"""

import os
import re

import numpy as np
import pytest
import scipy.special

import shoal
from tests.gradients.built_in_slopes import (
    Kernels,
    faults,
    forward_slope,
    have_same_bits,
    operands,
    result_kinds,
    reverse_slope,
)
from tests.gradients.special_points import COMPLEX, CONVENTIONS, REAL, STILL, exact
from tests.numeric.expressions import cases
from tests.sweep import cases as sweep
from tests.sweep.running import names_in

pytestmark = pytest.mark.filterwarnings("error::shoal.AccuracyWarning")

IS_LONG = "SHOAL_TEST_KERNELS" in os.environ
LARGE = {"length": 130, "size": 17, "count": 6}
# Operands of two types, or constants, which take other paths.
MIXED = cases("""
    np.ldexp(x, int(y)), math.ldexp(y, int(x))
    x % 2, 7 % x, 2**x, 0.5**x, x**0, x**1, x**2, x**-1, x**5
    np.logaddexp(x, 1), np.logaddexp2(int(y), x), np.hypot(x, 0)
    scipy.special.xlogy(2, x), scipy.special.xlogy(x, 2), scipy.special.xlogy(0, x)
    x**1j, 1j**x, (x + 1j) ** y, 2 ** (1j * x), np.exp(1j * x) / y
""")
# Rows must be swapped in these.
PIVOTED = cases("""
    np.linalg.solve(m[::-1], m.T[:, :2])
    np.linalg.det(m[::-1])
    tuple(np.linalg.slogdet(m[::-1]))
""")
ARRAYS = [*sweep.ARITHMETIC, *sweep.ARRANGING, *PIVOTED, "np.linalg.cholesky(m, upper=True)"]
ARRAYS += ["np.linalg.matrix_power(m, -2)", "np.linalg.norm(v, 2 + y * y)"]
ARRAYS += ["np.interp(v, np.sort(w), w * w, y, z)"]
ARRAYS += ["np.linalg.solve(m, np.arange(len(m))), np.linalg.solve(m, 1j * m[0, ::-1])"]
NUMBERS = [*sweep.NUMBERS, *MIXED]

# These have tests of their own: differences of the first are 0, and the second is refused.
_APART = re.compile(r"float16|\.view\(")
_COMPARES = re.compile(r"where\(|order in \(0")
_NEEDS_REALS = re.compile(
    r"max|min|ptp|median|sort|clip|scipy|[<>]|less|greater|\.[lg][te]\(|digit"
)
_FACTORISES = re.compile("solve|inv\\(|det|cholesky|matrix_power")
# The same code as one of NumPy's or SciPy's.
_HAS_TWIN = re.compile(r"operator|c?math\.(a?(sin|cos|tan)h?|exp|log10|sqrt|erfc?)\(")
# Those of floats that neither NumPy nor Python takes.
_OF_INTEGERS = re.compile(
    r"comb|perm|factorial|gcd|lcm|isqrt|shift|bit|invert|index|and_|or_|xor|[&~]|<<|ldexp|setitem"
)


def suited(group, dtype=float, gives_floats=True):
    return [
        case
        for case in group
        if not (_APART.search(case) or (dtype is complex and _NEEDS_REALS.search(case)))
        and (kinds := result_kinds(case, dtype))
        and bool({*kinds} & {*"fc"} and not _COMPARES.search(case)) == gives_floats
    ]


def batches(group, size=24, turns=1):
    group = group if IS_LONG else group[::turns]
    parts = [group[at : at + size] for at in range(0, len(group), size)]
    return pytest.mark.parametrize("group", parts, ids=lambda part: part[0])


def check(group, dtype=float, narrow=None, lift=None, points=None, **options):
    kernels = Kernels(group, lift, **options)
    found = faults(
        kernels, *operands(kernels.names, dtype, **points or {}), narrow, same_bits=not lift
    )
    assert not found, "\n".join(found)


def test_no_function_of_floats_escapes():
    everything = [*NUMBERS, *ARRAYS]
    tested = {*suited(everything), *suited(everything, gives_floats=False)}
    tested |= {*suited(everything, complex)}
    left = [case for case in everything if case not in tested and not _APART.search(case)]
    assert [case for case in left if not _OF_INTEGERS.search(case)] == []


@batches(suited(NUMBERS), 50)
def test_functions_of_real_numbers(group):
    check(group)


@batches([case for case in suited(NUMBERS, complex) if IS_LONG or not _HAS_TWIN.match(case)], 50)
def test_functions_of_complex_numbers(group):
    check(group, complex)


@batches(suited(NUMBERS), turns=12)
def test_float32(device, group):
    check(group, narrow=np.float32, device=device)


@batches(suited(NUMBERS, complex), turns=16)
def test_complex64(group):
    check(group, complex, np.complex64)


@batches(suited(NUMBERS)[1:], turns=16)
def test_exact_math(group):
    check(group, math="exact")


@pytest.mark.parametrize("lift", [reverse_slope, *[forward_slope] * IS_LONG])
@batches([case for case in suited(NUMBERS) if IS_LONG or not _HAS_TWIN.match(case)], 60, 3)
def test_second_derivatives(lift, group):
    check(group, lift=lift)


@batches(suited(ARRAYS), 40)
def test_arrays_in_registers(group):
    check(group)


@batches(suited(ARRAYS, complex), turns=30)
def test_complex_arrays(group):
    check(group, complex)


@batches([case for case in suited(ARRAYS) if not _FACTORISES.search(case)], 8, turns=20)
def test_arrays_in_loops(group):
    check(group, points=LARGE | {"is_positive": True})


@batches([case for case in suited(ARRAYS) if _FACTORISES.search(case)], 1, turns=100)
def test_large_factorisations(group):
    check(group, points=LARGE)


def test_small_factorisations_in_float32(device):
    check([*PIVOTED, "np.linalg.cholesky(m)"], narrow=np.float32, device=device)


@pytest.mark.parametrize("lift", [reverse_slope, *[forward_slope] * IS_LONG])
def test_second_derivatives_of_factorisations(lift):
    check(
        [*PIVOTED, "np.linalg.cholesky(m)", "np.linalg.norm(m)", "np.std(m)"],
        lift=lift,
        points={"size": 2},
    )


@batches(suited([*NUMBERS, *ARRAYS], gives_floats=False), 60, turns=3)
def test_tests_and_counts(group):
    check(group, points={"is_positive": True}, compares=True)


def _batch(rows, names, dtype):
    """The points of some rows, each of which is a case and its points, as one batch."""
    points = [np.atleast_1d(point) for _, points in rows for point in points]
    return {
        name: np.array([point[at] if at < len(point) else 1 for point in points], dtype)
        for at, name in enumerate(names)
    }


def _partials(rows, dtype, lift=None, **options):
    """For each case and point, the partials by both modes. A tangent of 1 is beside zeros."""
    kernels = Kernels([case for case, _ in rows], lift, **options)
    names, points = kernels.names, _batch(rows, kernels.names, dtype)
    count = len(points["x"])
    repeated = {name: np.tile(x, len(names)) for name, x in points.items()}
    units = np.repeat(np.eye(len(names), dtype=dtype), count, axis=1)
    results, at = kernels.slopes(repeated, dict(zip(names, units, strict=True))), 0
    plain = [None] * len(rows) if lift else kernels.plain(repeated)
    for (case, own), found, values in zip(rows, results, plain, strict=True):
        assert lift or have_same_bits(found.value[0], values[0]), case
        weight = 1 + 0.5j if found.value[0].dtype.kind == "c" else 1
        for point in own:
            used = range(len(names_in(case)))
            with np.errstate(all="ignore"):
                forward = [found.tangent[0][at + count * k] for k in used]
                yield case, point, forward, [found.gradient[k][at] / weight for k in used]
            at += 1


def _misses(partials, wanted, rtol, atol=0.0):
    return [
        f"{case} at {point}: {mode} mode gives {found}, not {right}"
        for case, point, *modes in partials
        for right in [wanted(case, point)]
        for mode, found in zip(("forward", "reverse"), modes, strict=True)
        if not all(
            b is None or a == b or abs(a - b) <= atol + rtol * abs(b)
            for a, b in zip(found, right, strict=True)
        )
    ]


@pytest.mark.parametrize(("table", "dtype"), [(REAL, float), (COMPLEX, complex)], ids=["f", "c"])
def test_special_points(table, dtype):
    rows = [(case, points) for case, (_, points) in table.items()]
    misses = _misses(_partials(rows, dtype), lambda c, p: exact(table[c][0], p), 1e-12, 1e-320)
    assert not misses, "\n".join(misses)


@pytest.mark.parametrize(("table", "dtype"), [(REAL, float), *[(COMPLEX, complex)] * IS_LONG])
def test_second_derivatives_at_special_points(table, dtype):
    def is_moderate(point):
        return all(x == 0 or 1e-30 < abs(x) < 1e30 for x in np.atleast_1d(point))

    def by_x(g, names):
        return lambda *args: shoal.jvp(g, args, (1.0, *[None] * (len(args) - 1)))[1]

    rows = [(case, [*filter(is_moderate, points)]) for case, (_, points) in table.items()]
    partials = _partials(rows, dtype, by_x)
    misses = _misses(partials, lambda c, p: exact(table[c][0], p, 1), 1e-9, 1e-14)
    assert not misses, "\n".join(misses)


@pytest.mark.parametrize("dtype", [np.float64, *[np.float32] * IS_LONG])
def test_conventions_where_there_is_no_derivative(dtype):
    rows = [(case, [*points]) for case, points in CONVENTIONS.items()]
    misses = _misses(_partials(rows, dtype), lambda case, point: CONVENTIONS[case][point], 1e-6)
    assert not misses, "\n".join(misses)


def test_a_zero_tangent_beside_an_infinite_slope():
    rows = [(case, [(point, 2.0)]) for case, point in STILL.items()]
    for case, _, forward, reverse in _partials([(f"{c} + 3 * y", p) for c, p in rows], float):
        assert forward[1] == reverse[1] == 3, case
        assert np.isinf(forward[0]) and np.isinf(reverse[0]), case


def _gradients(case, a, **options):
    """The gradients of a function of `v` or of `m` at several arrays, by each mode."""
    kernels, size = Kernels([case], **options), a[0].size
    units = np.tile(np.eye(size, dtype=a.dtype), (len(a), 1)).reshape(-1, *a.shape[1:])
    [found] = kernels.slopes({kernels.names: np.repeat(a, size, axis=0)}, {kernels.names: units})
    weight = 1 + 0.5j if a.dtype.kind == "c" else 1
    return found.tangent[0].reshape(a.shape), found.gradient[0][::size] / weight


@pytest.mark.parametrize("length", [3, *[130] * IS_LONG])
def test_lengths_have_no_slope_at_zero(length):
    norms = ", ".join(f"np.linalg.norm(v, {order})" for order in ("None", 1, 3, "np.inf"))
    case = f"sum([{norms}, np.std(v), np.std(v, ddof=1), math.dist(v, 0 * v)])"
    assert not np.any(_gradients(case, np.zeros((1, length))))


def test_reductions_at_ties_and_zeros():
    v = np.array([[2.0, 0.0, 2.0, 0.0, np.nan]])
    for case, wanted in {
        "np.max(v[:4]) + 2 * np.min(v[:4])": [0, 0, 1, 2, 0],
        "max(v[:4]) + 2 * min(v[:4])": [1, 2, 0, 0, 0],
        "np.prod(v[:3]) + np.prod(v[:4]) + np.cumprod(v)[2]": [0, 8, 0, 0, 0],
        "np.nansum(v) + 4 * np.nanmean(v) + np.nanmax(v)": [2, 2, 3, 2, 0],
    }.items():
        np.testing.assert_array_equal(_gradients(case, v), [[wanted]] * 2, case)


def _singular(size, dtype=float):
    rng = np.random.default_rng(size)
    made = rng.integers(-2, 3, (6, size, size)).astype(dtype)
    made += 1j * rng.integers(-2, 3, made.shape) if dtype is complex else 0
    made[0] = 0
    made[1, :, 0] = 0
    made[2, :, 1] = made[2, :, 0]
    made[3, :2], made[3, 2:, :2] = np.eye(size)[:2], 0
    made[3, :2, :2] = [[1, -1], [1, -1]]  # a shift of the diagonal leaves it singular
    made[4] = np.diag([0, 2.0**-40, 2.0**40, *[1] * size][:size])
    made[5, :, :2] = 0
    return made


def _cofactors(a):
    def minor(i, j):
        return (-1) ** (i + j) * np.linalg.det(np.delete(np.delete(a, i, -2), j, -1))

    rows = range(a.shape[-1])
    return np.moveaxis([[minor(i, j) for j in rows] for i in rows], -1, 0)


@pytest.mark.parametrize(
    ("size", "dtype"),
    [(2, float), (3, complex), (5, float), (9, float), *[(17, complex)] * IS_LONG],
)
def test_determinants_of_singular_matrices(size, dtype):
    a = _singular(size, dtype)
    wanted = _cofactors(a)
    noise = 1e-12 * np.prod(np.maximum(np.linalg.norm(a, axis=1), 1), axis=1)
    noise[4] = 0
    for found in _gradients("np.linalg.det(m)", a):
        assert np.all(abs(found - wanted) <= 1e-9 * abs(wanted) + noise[:, None, None])


@pytest.mark.parametrize("size", [4, *[9] * IS_LONG])
def test_second_derivatives_of_singular_determinants(size):
    a = np.delete(_singular(size), 4, axis=0)
    u, w = np.random.default_rng(0).normal(size=(2, *a.shape))

    @shoal.kernel
    def curvature(a: shoal.Mat[size, size], u: shoal.Mat[size, size], w: shoal.Mat[size, size]):
        return shoal.jvp(lambda a: shoal.jvp(np.linalg.det, (a,), (u,))[1], (a,), (w,))[1]

    step = 1e-5
    wanted = np.sum((_cofactors(a + step * w) - _cofactors(a - step * w)) * u, (1, 2)) / (2 * step)
    np.testing.assert_allclose(curvature(a, u, w), wanted, 1e-6, 1e-6)


@pytest.mark.parametrize(
    "knots", [np.array([0, 1, 3, 4.0]), np.arange(200.0), np.arange(200.0) ** 2]
)
def test_interp_at_its_knots_and_outside(knots):
    heights = np.cos(knots)

    @shoal.kernel
    def slopes(x):
        def f(x, lift):
            return np.interp(x, knots, heights * lift)

        return shoal.jacfwd(f, (0, 1))(x, 1.0), shoal.vjp(f, x, 1.0)[1](1.0)

    x = np.array([-np.inf, -1, *knots, knots[-1] + 1, np.inf])
    cells = np.diff(heights) / np.diff(knots)
    for by_x, by_lift in slopes(x):
        np.testing.assert_allclose(by_x, [0, 0, *cells, cells[-1], 0, 0], 1e-12)
        np.testing.assert_allclose(by_lift, np.interp(x, knots, heights), 1e-12)


def test_steps_have_no_slope_and_give_no_warning():
    names = "np.floor np.ceil np.trunc np.rint np.sign np.round np.spacing math.floor math.ceil"
    steps = [f"{name}(x)" for name in f"{names} math.trunc math.ulp round int".split()]
    steps += ["round(x, 2)", "round(x, -1)", "np.round(x, 2)", "x // y", "divmod(x, y)[0]"]
    steps += ["math.modf(x)[1]", "math.frexp(x)[1]", "np.heaviside(x, 0.5)", "math.copysign(1, x)"]
    points = [(x, 0.5) for x in (0.0, -0.0, 0.5, 1.0, -2.5, 2.675, 0.125, 15.0, 1e17)]
    for case, point, *modes in _partials([(f"1.0 * {case}", points) for case in steps], float):
        assert not np.any(modes), (case, point)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_to_16_bits_keeps_the_slope(dtype):
    group = ["np.float16(x)", "ml_dtypes.bfloat16(x)", "np.array([x, x]).astype(np.float16)[1]"]
    rows = [(f"3 * np.float32({case})", [0.0, 0.1, -300.7, 1e-7]) for case in group]
    assert not _misses(_partials(rows, dtype), lambda *_: [3], 0)


def test_floats_of_16_bits():
    x = np.array([0.5, 1.25, 2.0], np.float16)
    found = shoal.grad(shoal.kernel(lambda x: np.logaddexp(x, np.sinc(x)) + np.sin(x)))
    np.testing.assert_allclose(found(x), found(np.float64(x)), 2e-3)


@pytest.mark.parametrize("case", ["x.view(np.int64)", "(x.view(np.int64) >> 1).view(np.float64)"])
@pytest.mark.parametrize("lift", [forward_slope, reverse_slope])
def test_the_bits_of_a_float_are_refused(case, lift):
    with pytest.raises(shoal.CompileError, match="bits of a float"):
        Kernels([f"x + {case}"], lift).plain({"x": np.ones(2)})


def _draws(draw, *parameters, dtype=np.float64, count=1000):
    """Draws, and their slopes by both parameters, on which the modes agree."""

    @shoal.kernel
    def forward(a, b, rng: shoal.Rng):
        def f(a, b):
            return (value := draw(rng, a, b)), value

        return shoal.jacfwd(f, (0, 1), has_aux=True)(a, b)

    @shoal.kernel
    def reverse(a, b, rng: shoal.Rng):
        value, pullback = shoal.vjp(lambda a, b: draw(rng, a, b), a, b)
        return pullback(1.0), value

    @shoal.kernel
    def plain(a, b, rng: shoal.Rng):
        return draw(rng, a, b)

    args = [np.repeat(np.array(x, dtype), count) for x in np.broadcast_arrays(*parameters)]
    (slopes, value), (pulled, again) = forward(*args, 7), reverse(*args, 7)
    assert have_same_bits(value, plain(*args, 7)) and have_same_bits(value, again)
    np.testing.assert_allclose(pulled, slopes, 1e3 * np.finfo(dtype).eps, np.finfo(dtype).tiny)
    return value, *slopes


@pytest.mark.parametrize(
    ("draw", "wanted"),
    [
        (lambda rng, a, b: rng.normal(a, b), lambda x: (1, (x - 0.5) / 2)),
        (lambda rng, a, b: rng.lognormal(a, b), lambda x: (x, x * (np.log(x) - 0.5) / 2)),
        (lambda rng, a, b: rng.uniform(a, b), lambda x: ((2 - x) / 1.5, (x - 0.5) / 1.5)),
        (lambda rng, a, b: rng.exponential(b, 2).sum(), lambda x: (0, x / 2)),
        (
            lambda rng, a, b: (
                b * (rng.random() + rng.standard_normal() + rng.standard_exponential())
            ),
            lambda x: (0, x / 2),
        ),
    ],
)
def test_draws_move_with_their_parameters(draw, wanted):
    value, *slopes = _draws(draw, 0.5, 2.0)
    for found, right in zip(slopes, wanted(value), strict=True):
        np.testing.assert_allclose(found, right, 1e-9, 1e-12)


def _quantile_slope(shape, x):
    step = 1e-4 * np.minimum(shape, np.sqrt(shape)) / (1 + abs(np.log(x)))
    below, above = scipy.special.gammainc(shape, x), scipy.special.gammaincc(shape, x)

    def quantile(a):
        low, high = scipy.special.gammaincinv(a, below), scipy.special.gammainccinv(a, above)
        return np.where(below < 0.5, low, high)

    return (quantile(shape + step) - quantile(shape - step)) / (2 * step)


@pytest.mark.parametrize("dtype", [np.float32, *[np.float64] * IS_LONG])
def test_a_gamma_draw_keeps_its_probability(dtype):
    shapes, count = np.array([0.25, 0.75, 1.0, 2.5, 40.0, 3e4, 2e7]), 4000
    found = _draws(lambda rng, a, b: rng.gamma(a, b), shapes, 2.0, dtype=dtype, count=count)
    value, by_shape, by_scale = np.float64(found).reshape(3, len(shapes), count)
    wanted = 2 * _quantile_slope(shapes[:, None], value[:, :200] / 2)
    np.testing.assert_allclose(by_shape[:, :200], wanted, 1e-5)
    np.testing.assert_allclose(by_scale, value / 2, 1e-6)
    # The mean is the shape times the scale.
    assert np.all(abs(by_shape.mean(axis=1) - 2) < 4 * by_shape.std(axis=1) / np.sqrt(count) + 1e-6)


def test_gamma_draws_at_and_near_a_shape_of_zero():
    value, by_shape, _ = _draws(lambda rng, a, b: rng.standard_gamma(a), [0.0, 1e-3], 1.0)
    assert np.all(np.isfinite(by_shape)) and not np.any(by_shape[value == 0])


def test_the_second_derivative_of_a_gamma_draw():
    @shoal.kernel
    def curvature(a, rng: shoal.Rng):
        def slope(a):
            value, tangent = shoal.jvp(rng.standard_gamma, (a,), (1.0,))
            return tangent, value

        return shoal.grad(slope, has_aux=True)(a)

    shapes = np.repeat([0.5, 4.0], 20)
    found, x = curvature(shapes, 3)
    below, step = scipy.special.gammainc(shapes, x), 1e-4
    low, high = (scipy.special.gammaincinv(shapes + each, below) for each in (-step, step))
    np.testing.assert_allclose(found, (high - 2 * x + low) / step**2, 1e-4, 1e-5)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, a: rng.poisson(a),
        lambda rng, a: rng.poisson(a * np.ones(2)).sum(),
        lambda rng, a: rng.binomial(9, a),
        lambda rng, a: rng.binomial(20 * a, 0.5),
    ],
)
def test_counts_refuse_a_slope_by_their_mean(draw):
    def forward(a, rng: shoal.Rng):
        return shoal.jvp(lambda a: a * draw(rng, a), (a,), (1.0,))

    def reverse(a, rng: shoal.Rng):
        return shoal.vjp(lambda a: a * draw(rng, a), a)[1](1.0)

    for f in (forward, reverse):
        with pytest.raises(shoal.CompileError, match="no slope by its mean"):
            shoal.kernel(f)(np.full(2, 0.5), 1)


def test_a_count_of_a_stopped_mean_is_a_constant():
    def draw(rng, a, b):
        return b * (rng.poisson(shoal.stop_gradient(b)) + rng.integers(9))

    value, _, slope = _draws(draw, 0.5, 2.0)
    np.testing.assert_array_equal(slope, value / 2)
