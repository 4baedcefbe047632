import types

import numpy as np
import pytest
from scipy import interpolate
from scipy.interpolate import CubicSpline, RegularGridInterpolator, interp1d, interpn, splev

import shoal
from shoal._backends.cpu.compiler import CpuCompiler
from tests.scientific.agreement import IS_LONG, assert_agrees, assert_slopes

RANDOM = np.random.default_rng(0)
X = np.array([0, 0.1, 0.25, 0.3, 0.5, 0.6, 0.8, 0.95, 1])
Y, BLOCK, CUBE = np.sin(5 * X), RANDOM.normal(size=(2, 9, 3)), RANDOM.normal(size=(9, 5, 4))
CYCLE, AXES = np.append(Y[:-1], Y[0]), (X, np.linspace(1, 0, 5), [0, 0.2, 0.5, 1])
INSIDE = np.array([0.3, 0.61, 0, 1, 0.375, 0.55])
FINITE = np.append(INSIDE, [-0.4, 1.7])
POINTS = np.append(FINITE, np.nan)
SPLINE, VECTORS = CubicSpline(X, Y), CubicSpline(X, BLOCK, axis=1)
PERIODIC = CubicSpline(X, CYCLE, bc_type="periodic")
BOUNDED = interpolate.PchipInterpolator(X, Y, extrapolate=False)
DESCENDING = interpolate.PPoly(RANDOM.normal(size=(3, 8)), X[::-1])
KINDS = ["linear", "nearest", "nearest-up", "previous", "next", "zero", "slinear", "cubic"]


def test_piecewise_polynomials(device):
    akima, bernstein = interpolate.Akima1DInterpolator(X, Y), interpolate.BPoly(CUBE.T[0, :, :8], X)

    def values(x):
        plain = SPLINE(x), SPLINE(x, 1), SPLINE(x, nu=3), SPLINE(x, 4), SPLINE(x, 0, False)
        others = PERIODIC(x), BOUNDED(x), akima(x), DESCENDING(x), bernstein(x), bernstein(x, 2)
        made = SPLINE.derivative()(x), SPLINE.antiderivative(2)(x), CubicSpline(X, Y * Y)(x)
        return plain, others, made, VECTORS(x), VECTORS([x, x / 2]), SPLINE(x * np.arange(200))

    assert_agrees(values, POINTS, device=device)


def test_integrals_between_run_time_ends():
    smooth = interpolate.UnivariateSpline(X, Y, s=0.01)
    cyclic = interpolate.make_interp_spline(X, CYCLE, bc_type="periodic")

    def areas(x):
        pieces = [each.integrate(x, 0.4) for each in (SPLINE, BOUNDED, DESCENDING)]
        turns = PERIODIC.integrate(x, 3.3), cyclic.integrate(2.4, x)
        return pieces, turns, VECTORS.integrate(0, x), smooth.integral(0.1, x)

    assert_agrees(areas, FINITE)


def test_every_kind_of_interp1d():
    lines = [interp1d(X, Y, kind, fill_value="extrapolate") for kind in [*KINDS, "quadratic"]]
    lines += [interp1d(X[::-1], Y, kind, bounds_error=False, fill_value=(1, 2)) for kind in KINDS]
    block = interp1d(X, BLOCK, axis=1, bounds_error=False)
    assert_agrees(lambda x: ([f(x) for f in lines], block([x, 0.5])), POINTS)


@pytest.mark.parametrize("method", ["linear", "nearest", "cubic"])
def test_grids(method, device):
    cube = RegularGridInterpolator(AXES, CUBE, method, bounds_error=False, fill_value=None)
    vectors = RegularGridInterpolator(AXES[:2], CUBE, method, bounds_error=False, fill_value=7.0)

    def values(x):
        direct = interpn(AXES[:2], CUBE[..., 0], (x, 0.375), method, bounds_error=False)
        return cube([x, x, x * x]), vectors((x, [0.1, x])), direct

    assert_agrees(values, POINTS, device=device)


def test_b_splines():
    block, tck = interpolate.make_interp_spline(X, BLOCK, 5, axis=1), interpolate.splrep(X, Y)
    smooth, curve = interpolate.UnivariateSpline(X, Y, s=0.01), interpolate.splprep([X, Y], s=0)[0]
    surface = interpolate.RectBivariateSpline(X, X[:5], CUBE[..., 0])
    listed = [*map(np.ndarray.tolist, surface.tck), *surface.degrees]

    def values(x):
        lines = [splev(x, tck), splev(x, tck, 1, 1), smooth(x, 2), smooth(x, ext="const")]
        surfaces = surface(x, 0.2), surface.ev(x, x, dx=1), interpolate.bisplev(x, 0.3, listed)
        return block(x), block(x, 2, False), lines, splev(x, curve), surfaces

    assert_agrees(values, FINITE)


@pytest.mark.parametrize("n", [2, 3, 4, 9] if IS_LONG else [4])
def test_cubics_of_run_time_values(n):
    def values(x):
        knots, heights = X[:n], np.sin(9 * X[:n] + x)
        given = CubicSpline(knots + x, Y[:n], bc_type=((1, x), (2, 0.5)))
        mixed = CubicSpline(knots, BLOCK[0, :n].T * x, 1, ("natural", "not-a-knot"))
        pchip = interpolate.PchipInterpolator(knots, heights)
        steps = interpolate.PPoly([heights[1:]], knots).antiderivative(2)
        return CubicSpline(knots, heights)(x), given.derivative()(x), mixed(x), pchip.c, steps(x)

    assert_agrees(values, INSIDE, tolerance=1e-9)


@pytest.mark.parametrize("kind", KINDS if IS_LONG else ["linear"])
def test_interp1d_of_run_time_values_in_any_order(kind):
    def values(x):
        line = interp1d(np.sin(9 * X[:5] + x), Y[:5], kind, bounds_error=False, fill_value=(1, 2))
        return line(x), interp1d(X, Y * x, kind, fill_value="extrapolate")(x)

    assert_agrees(values, FINITE, tolerance=1e-9)


def test_tables_and_rows_as_data_and_as_points():
    def values(x, knots: shoal.Table, y: shoal.Row):
        return CubicSpline(knots, y)(x), interpn((knots,), y, [x]), BOUNDED(y)

    assert_agrees(values, INSIDE, np.linspace(0, 1, 300) ** 2, RANDOM.uniform(size=(6, 300)))


def test_a_point_out_of_bounds_fails_its_sample():
    line, grid = interp1d(X, Y), RegularGridInterpolator((X, X), np.outer(Y, Y))
    kernel = shoal.kernel(lambda x, y: line(x) + grid((0.5, y)))
    x, y = [0.5, 1.1, 0.5, 0.5, np.nan], [1, 0.5, -0.1, np.nan, 0]
    assert (kernel.run(x, y).status == shoal.Status.FAILED).tolist() == [0, 1, 1, 1, 0]
    with pytest.raises(ValueError, match="outside the interpolation range"):
        kernel(x, y)


def test_slopes_by_the_point_and_by_the_data():
    line, grid = interp1d(X, Y), RegularGridInterpolator(AXES, CUBE)
    spline = interpolate.make_interp_spline(X, Y)

    def values(x):
        built = CubicSpline(X[:4], np.sin(X[:4] * x))(0.2)
        return np.array([SPLINE(x), line(x), grid((x, x, x)), spline(x), built])

    assert_slopes(values, 0.43)
    np.testing.assert_allclose(shoal.grad(shoal.kernel(lambda x: SPLINE(x)))(X), SPLINE(X, 1))


def test_a_changed_interpolant_takes_effect_and_compiles_nothing(shared_records, monkeypatch):
    model, compiles = types.SimpleNamespace(laws={"drag": CubicSpline(X, Y)}), []

    def drag(x):
        return model.laws["drag"](x)

    kernel, compile = shoal.kernel(drag), CpuCompiler.compile

    def check():
        # The later calls are warm, and a new kernel looks in the cache on disk.
        for each in [kernel] * 4 + [shoal.kernel(drag)]:
            np.testing.assert_allclose(each(FINITE), drag(FINITE), atol=1e-13)

    check()
    monkeypatch.setattr(CpuCompiler, "compile", lambda *args: compiles.append(1) or compile(*args))
    model.laws["drag"].c[:] *= 2
    model.laws["drag"].x[:] += 0.1
    check()
    model.laws["drag"] = CubicSpline(X**2, CYCLE)
    check()
    assert not compiles
    model.laws["drag"].extrapolate = False
    check()
    assert compiles
    model.laws["drag"].extend(np.ones((4, 1)), [2.0])
    check()


def test_a_static_interpolant_of_a_million_entries():
    knots = np.linspace(0, 1, 10**6) ** 2
    line = interp1d(knots, np.sin(knots), assume_sorted=True)

    @shoal.kernel
    def look_up(f: shoal.Static, x):
        return f(x)

    np.testing.assert_allclose(look_up(line, INSIDE), line(INSIDE), 1e-14)
    assert len(look_up.source(line, INSIDE).splitlines()) < 200


SCATTERED = interpolate.RBFInterpolator(X[:, None], Y)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: SCATTERED([[x]]), "RegularGridInterpolator"),
        (lambda x: interpolate.Akima1DInterpolator(X, x * Y)(x), "outside the kernel"),
        (lambda x: CubicSpline(X, x * Y, bc_type="periodic")(x), "outside the kernel"),
        (lambda x: interpn(AXES, CUBE, (x, x, x), "pchip"), "no method 'pchip'"),
        (lambda x: interpn(AXES, CUBE, (x, x)), "2 axes, but the grid has 3"),
        (lambda x: SPLINE(x, int(x)), "known at compile time"),
        (lambda x: SPLINE.extend(np.ones((4, 1)), [2.0]), "cannot call"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(shoal.CompileError, match=message):
        shoal.kernel(function)(INSIDE)
