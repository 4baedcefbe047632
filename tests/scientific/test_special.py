"""`scipy.special` in kernels: errors against mpmath, SciPy's edges, slopes and forms of call."""

import functools
import itertools
from math import inf, nan

import mpmath as mp
import numpy as np
import pytest
from scipy import special

import shoal
from benchmarks.special_accuracy import CASES, DTYPES, evaluate, worst_error
from tests.scientific.back_ends import IS_LONG, either, on_back_ends
from tests.support import interpreted, run_python

EDGES = [-inf, -7, -2.5, -2, -1, -0.5, -0.0, 0, 1e-9, 0.3, 0.5, 1, 2, 3, 7.5, 40, inf, nan]
# The others share their code with these, and wait for the long mode.
USUAL = """ndtri erfinv erfcinv erfcx log_ndtr exprel digamma j0 j1 y0 y1 i0 i1 i0e i1e k0 k1 k0e
    k1e jv iv lambertw(x) gammaincc betainc polygamma expi ellipe"""
ROWS = [row for row in CASES if IS_LONG or row.split(", ")[0] in USUAL.split()]


@pytest.mark.parametrize("row", ROWS)
@on_back_ends
def test_errors_are_within_their_bounds(device, row):
    run = functools.partial(evaluate, CASES[row].compute, device=device)
    is_fitted = [*CASES].index(row) < [*CASES].index("jv")
    for dtype in DTYPES if IS_LONG or is_fitted else DTYPES[:1]:
        error, arguments = worst_error(row, dtype, 60 if IS_LONG else 4, run)
        assert error <= (CASES[row].bound if is_fitted or dtype == np.float64 else 1), arguments


def _any_infinite(*arguments):
    return np.isinf(arguments).any(axis=0)


# Where SciPy's value is an accident of its method.
UNLIKE = {
    **dict.fromkeys(("jv", "iv", "kv", "kn"), lambda v, x: ~np.isfinite(v)),
    **dict.fromkeys(("yv", "yn", "ive", "kve"), lambda v, x: ~np.isfinite(v) | (x == 0) & (v < 0)),
    **dict.fromkeys(("gammaincinv", "gammainccinv"), lambda a, p: a == 0),
    **dict.fromkeys(("betaincinv", "betainccinv"), lambda a, b, p: ~(abs(np.log(a * b)) < 30)),
    **dict.fromkeys(("poch", "perm", "zeta", "kl_div", "powm1"), _any_infinite),
    **dict.fromkeys(("beta", "betaln"), lambda a, b: _any_infinite(a, b) | (np.fmax(a, b) <= 0)),
    **dict.fromkeys(("ellipkinc", "ellipeinc"), lambda phi, m: _any_infinite(m, 1 / (1 - m))),
    "polygamma": lambda n, x: (n % 1 != 0) | (n < 0) | (n > 9),
    "binom": lambda n, k: _any_infinite(n, k),
    "comb": lambda n, k: _any_infinite(n, k),
}
AT_EDGES = either(
    [*USUAL.replace("(x)", "").split(), "xlog1py", "log_expit", "entr", "rel_entr", "boxcox"],
    """yv yn ive kv kve kn gammainc betaincc gammainccinv betaincinv betainccinv beta betaln poch
    gammaincinv binom
    rgamma gammasgn factorial comb perm zeta exp1 ellipk ellipkm1 ellipkinc ellipeinc kl_div cosm1
    exp10 powm1 softplus boxcox1p""".split(),  # noqa: SIM905
)


@pytest.mark.parametrize("name", AT_EDGES)
@on_back_ends
def test_edges_are_scipys(device, name):
    function = getattr(special, name)
    count = getattr(function, "nin", 1 + (name in ("polygamma", "comb", "perm", "zeta")))
    arguments = np.array([*itertools.product(EDGES, repeat=count)]).T
    with np.errstate(all="ignore"):
        if name in UNLIKE:
            arguments = arguments[:, ~UNLIKE[name](*arguments)]
        expected = function(*arguments)
    found = evaluate(function, *arguments, device=device)
    wrong = ~np.isclose(found, expected, 1e-9, 1e-300, equal_nan=True)
    assert not wrong.any(), (arguments.T[wrong], found[wrong], expected[wrong])


@on_back_ends
def test_orthogonal_polynomials(device):
    @shoal.kernel(device=device)
    def families(n, x):
        names = "legendre", "chebyt", "chebyu", "hermite", "hermitenorm", "laguerre"
        return [
            *(getattr(special, f"eval_{name}")(n, x) for name in names),
            special.eval_gegenbauer(n, 0.7, x),
            special.eval_genlaguerre(n, 2, x),
            special.eval_jacobi(abs(n), 0.5, 2, x),
            special.eval_legendre(4, x),
            special.lpmv(2, n, x),
            special.lpmv(-3, abs(n) + 3, x),
        ]

    n, x = np.array([*itertools.product((-3, -1, 0, 1, 2, 11), (-0.9, 0.3, 1))]).T
    args = n.astype(int), x
    np.testing.assert_allclose(families(*args), interpreted(families, *args), 1e-11, 1e-14)


@pytest.mark.parametrize("name", either([], [*(f"spherical_{kind}n" for kind in "jyik"), "airy"]))
@on_back_ends
def test_the_kin_of_bessel_functions(device, name):
    @shoal.kernel(device=device)
    def with_slopes(n, x):
        function = getattr(special, name)
        return list(function(x)) if name == "airy" else [function(n, x), function(n, x, True)]

    n, x = np.array([*itertools.product((-1, 0, 1, 6), (-7, -0.3, 1e-3, 0.5, 12, nan))]).T
    args = n.astype(int), abs(x) if name == "spherical_kn" else x
    np.testing.assert_allclose(with_slopes(*args), interpreted(with_slopes, *args), 1e-9)


@on_back_ends
def test_constant_orders_take_the_fitted_forms(device):
    @shoal.kernel(device=device)
    def both(x):
        general = special.jn(0, x), special.yn(1, x), special.ive(1.0, x), special.kn(0, x)
        return general, (special.j0(x), special.y1(x), special.i1e(x), special.k0(x))

    np.testing.assert_array_equal(*both(np.float32([0.1, 3, 25])))


def test_numpys_i0_needs_no_scipy(tmp_path):
    source = """
        import sys
        sys.modules["scipy"] = None
        import numpy as np, shoal
        x = np.linspace(-20, 20, 9)
        print(np.allclose(shoal.kernel(lambda x: np.i0(x))(x), np.i0(x), 1e-14))
    """
    assert run_python(tmp_path, source) == "True\n"


def _lower_gamma(a, x):
    return CASES["gammainc, small shapes"].exact(a, x)


def _lower_beta(a, b, x):
    return CASES["betainc, small shapes"].exact(a, b, x)


def _row(name, *points):
    return getattr(special, name), CASES[name].exact, points


def _inverse(tail, start):
    def root(*x):
        guess = start(*map(float, x))
        return mp.findroot(
            lambda y: tail(*x[:-1], y) - x[-1], (guess, guess * (1 + 1e-9)), tol=1e-90
        )

    return root


SLOPES = {
    "gammainc": (
        special.gammainc,
        _lower_gamma,
        [(2, 0.5), (3, 9), (1, 4), (0.01, 0.2), (40, 38), (150, 150), (300, 280), (5e3, 5.1e3)],
    ),
    "j1": _row("j1", 0, 0.5, -1.5, 30),
    "i1e": _row("i1e", 0.01, -3, 30),
    "k1": _row("k1", 0.01, 3),
    "log_ndtr": _row("log_ndtr", -1e4, -2, 0, 8),
    "erfcx": _row("erfcx", -3, 0, 5, 17, 100),
    "exprel": _row("exprel", 1e-9, -0.3, 5),
    "ndtri": _row("ndtri", 0.5, 0.01, 0.99),
}
MORE_SLOPES = {
    **{name: _row(name, 0.2, 2.5, 14) for name in "j0 y0 y1 i0 i1 i0e k0 k0e k1e exp1".split()},  # noqa: SIM905
    **{
        name: _row(name, (2, 0.4), (0.5, 7), (-1.3, 3), (20, 15))
        for name in ("jv", "yv", "iv", "kv")
    },
    **{name: _row(name, 0, -3, 0.9) for name in ("ellipk", "ellipe", "rgamma")},
    **{name: _row(name, (0.4, 0), (5, 0.7), (0, 0.3)) for name in ("ellipkinc", "ellipeinc")},
    **{name: _row(name, (2, 3), (1e9, 0.5), (-1.5, 0.2)) for name in ("beta", "betaln", "poch")},
    "ive": (special.ive, lambda v, x: mp.besseli(v, x) * mp.exp(-x), [(2.5, 3), (3, 50)]),
    "kve": (special.kve, lambda v, x: mp.besselk(v, x) * mp.exp(x), [(2.5, 3), (0, 50)]),
    "binom": _row("binom", (5, 2), (2, 5), (0.5, 3), (80, 35.5)),
    "expn": (lambda x: special.expn(1, x), mp.e1, [0.3, 4]),
    "sici": (lambda x: sum(special.sici(x)), lambda x: mp.si(x) + mp.ci(x), [0.01, 9]),
    "fresnel": (lambda x: special.fresnel(x)[0], mp.fresnels, [0, -1, 9]),
    "airy": (lambda x: special.airy(x)[1], lambda x: mp.airyai(x, 1), [0, -3, 2]),
    "spherical_jn": (lambda x: special.spherical_jn(0, x), mp.sinc, [0, 1e-5, -4]),
    "lpmv": (lambda x: special.lpmv(2, 3, x), lambda x: 15 * x * (1 - x * x), [0, 0.3, 1]),
    "digamma": _row("digamma", -2.5, 0.1, 50),
    "zeta": _row("zeta", -3.5, -2, 0, 0.5, 3),
    "erfinv": _row("erfinv", 0, -0.9),
    "lambertw": (
        lambda x: special.lambertw(x).real,
        lambda x: mp.lambertw(x).real,
        [0, -0.3, -2, 9],
    ),
    "boxcox": (
        special.boxcox,
        lambda x, p: mp.log(x) * mp.hyp1f1(1, 2, p * mp.log(x)),
        [(3, 0), (3, 2)],
    ),
    "xlog1py": (special.xlog1py, lambda x, y: x * mp.log1p(y), [(0, 2), (2, 0)]),
    "rel_entr": (special.rel_entr, lambda x, y: x * mp.log(x / y), [(1, 1), (0.2, 3)]),
    "log_expit": (special.log_expit, lambda x: -mp.log1p(mp.exp(-x)), [0, -50, 50]),
    "gammaincc": (special.gammaincc, lambda a, x: 1 - _lower_gamma(a, x), [(0.01, 1), (2, 9)]),
    "betainc": (
        special.betainc,
        _lower_beta,
        [(2, 3, 0.2), (2, 3, 0.9), (1, 1, 0.5), (2, 0.1, 0.9), (200, 300, 0.41), (900, 2, 0.995)],
    ),
    "gammaincinv": (special.gammaincinv, _inverse(_lower_gamma, special.gammaincinv), [(3, 0.7)]),
    "betaincinv": (
        lambda a, p: special.betaincinv(a, 2, p),
        _inverse(lambda a, x: _lower_beta(a, 2, x), lambda a, p: special.betaincinv(a, 2, p)),
        [(3, 0.2)],
    ),
}


@pytest.mark.parametrize("name", either([*SLOPES], MORE_SLOPES))
@on_back_ends
def test_slopes(device, name):
    function, exact, points = (SLOPES | MORE_SLOPES)[name]
    points = np.array(points, float).reshape(len(points), -1)
    units = np.eye(points.shape[1], dtype=int)

    def of_vector(v):
        return function(*v)

    # Second slopes by a beta function's shapes take a minute to compile.
    has_second = IS_LONG and not name.startswith("betainc")

    def slopes(*x):
        v = np.array(x)
        first = shoal.jacfwd(of_vector)(v), shoal.vjp(of_vector, v)[1](1.0)[0]
        return *first, shoal.jacfwd(shoal.grad(of_vector))(v)[-1] if has_second else 0

    def derived(orders):
        with mp.workprec(200):
            return [[float(mp.diff(exact, x, n, h=1e-12)) for n in orders] for x in points.tolist()]

    forward, reverse, second = evaluate(slopes, *points.T, device=device)
    np.testing.assert_allclose([forward, reverse], [derived(units)] * 2, 1e-11, 1e-20)
    if has_second:
        np.testing.assert_allclose(second, derived(units + units[-1]), 1e-8, 1e-13)


def test_a_whole_shape_has_a_density_at_zero():
    assert shoal.grad(shoal.kernel(lambda x: special.gammainc(1, x)))([0.0, inf]).tolist() == [1, 0]


@on_back_ends
def test_sums_of_exponentials(device):
    @shoal.kernel(device=device)
    def sums(m: shoal.Mat[2, 3]):
        return (
            special.logsumexp(m),
            special.logsumexp([m[0, 0], m[0, 1]]),
            special.logsumexp(m, axis=1, keepdims=True),
            *special.logsumexp(m, 0, b=[1, -2, 0], return_sign=True),
            special.softmax(m, axis=-1),
            special.log_softmax(m[0]),
            special.softmax(m[0, 0]),
        )

    m = np.array([[[1, 2, 3], [0, 0, 0]], [[0, -50, -inf], [900, 901, -900]]])
    for found, expected in zip(sums(m), interpreted(sums, m), strict=True):
        np.testing.assert_allclose(found, expected, 1e-14, 1e-20)


@on_back_ends
def test_the_slope_of_logsumexp_is_softmax_at_ties_and_in_long_rows(device):
    @shoal.kernel(device=device)
    def slope(v: shoal.Vec[200]):
        return shoal.grad(special.logsumexp)(v)

    v = np.random.default_rng(0).integers(0, 3, (2, 200)) * 1.0
    np.testing.assert_allclose(slope(v), special.softmax(v, axis=1), 1e-13)


@on_back_ends
def test_arrays_integers_and_types(device):
    @shoal.kernel(device=device)
    def forms(x, n):
        filled = np.zeros(2)
        special.erfcx([x, 2 * x], out=filled)
        exact = special.comb(n, 2, exact=True), special.factorial(n, True)
        return filled, special.factorial(n), special.rgamma(x), special.exprel(n), *exact

    x, n = np.float32([0.5, 2]), np.array([5, -1])
    found = forms(x, n)
    assert [each.dtype for each in found] == ["f4"] * 4 + ["i8"] * 2
    for actual, expected in zip(found, interpreted(forms, x, n), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-6)


def test_constants_are_left_to_scipy():
    def constants(x):
        return x * special.j0(40.0), x * special.erfcx(1j), x * special.logsumexp([1, 2.5])

    assert shoal.kernel(constants)(1.0) == constants(1.0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: special.erfcx(1j * x), "erfcx.. does not apply to complex128"),
        (lambda x: special.lambertw(x, x), "branch of lambertw must be an integer"),
        (lambda x: special.factorial(x, extend="complex"), "only extend='zero'"),
        (lambda x: special.eval_legendre(0.5, x), "must be whole"),
        (lambda x: special.gammainc(x), "does not take these arguments"),
        (lambda x: special.j0(x, where=True), "does not take these arguments"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(shoal.CompileError, match=message):
        shoal.kernel(function)(1.0)


@pytest.mark.parametrize("function", [special.kn, special.polygamma, special.eval_hermite])
@pytest.mark.filterwarnings("ignore::shoal.AccuracyWarning")
def test_a_slope_by_a_whole_order_is_refused(function):
    with pytest.raises(shoal.CompileError, match="has no slope"):
        shoal.grad(shoal.kernel(lambda n: function(n, 1.0)))(2.0)


def test_too_high_an_order_fails_its_sample():
    with pytest.raises(ValueError, match="order is beyond"):
        evaluate(special.iv, np.array([2, 1e9]), np.ones(2))
