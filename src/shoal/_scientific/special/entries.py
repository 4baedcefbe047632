"""Enters SciPy's names in the registry, with the signatures of those that are not ufuncs."""

import math
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from shoal._frontend import costly, kinds
from shoal._frontend.builtins.numeric.forms import evaluate
from shoal._frontend.library import reals
from shoal._frontend.library.support import constant, each, require
from shoal._frontend.registry import FUNCTIONS
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin, Kind
from shoal._ir.types import FLOAT64
from shoal._scientific.special import (
    bessel,
    bessel_kin,
    bessel_orders,
    elementary,
    elliptic,
    error_functions,
    gammas,
    incomplete_beta,
    incomplete_gamma,
    integrals,
    lambert,
    orthogonal,
    softmax,
    zetas,
)
from shoal._scientific.special.forms import bound, enter, of_reals


def _named(module: Any, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


# These are compiled for constants too, and so have a kernel's types.
_ALWAYS_COMPILED = {
    **{name: name for name in ("erf", "erfc", "gamma", "cbrt", "exp2", "expm1", "log1p")},
    **_named(elementary, "logit xlogy"),
    "gammaln": "lgamma",
    "expit": reals.expit,
    "ndtr": error_functions.ndtr,
}
_IN_OWN_WIDTH = {
    **_named(elementary, "log_expit xlog1py entr rel_entr kl_div exprel cosm1 exp10 powm1"),
    **{name: form for name, form in vars(orthogonal).items() if name.startswith("eval_")},
    **_named(error_functions, "erfcx log_ndtr erfinv erfcinv ndtri"),
    "digamma": zetas.digamma,
    "gammasgn": gammas.gammasgn,
    **{f"{name}{n}": bound(getattr(bessel, name), n) for name in "jy" for n in (0, 1)},
    **{
        f"{name}{n}{'e' * is_scaled}": bound(getattr(bessel, name), is_scaled, n)
        for name in "ik"
        for n in (0, 1)
        for is_scaled in (False, True)
    },
}
_IN_FLOAT64 = {
    **_named(elementary, "boxcox boxcox1p"),
    **_named(gammas, "rgamma poch beta betaln binom"),
    **_named(integrals, "exp1 expi expn"),
    "lpmv": orthogonal.lpmv,
    "gammainc": bound(incomplete_gamma.tail, False),
    "gammaincc": bound(incomplete_gamma.tail, True),
    "gammaincinv": bound(incomplete_gamma.quantile, False),
    "gammainccinv": bound(incomplete_gamma.quantile, True),
    "betainc": bound(incomplete_beta.tail, False),
    "betaincc": bound(incomplete_beta.tail, True),
    "betaincinv": bound(incomplete_beta.quantile, False),
    "betainccinv": bound(incomplete_beta.quantile, True),
    "ellipk": lambda m: elliptic.complete(False, 1 - m),
    "ellipkm1": bound(elliptic.complete, False),
    "ellipe": lambda m: elliptic.complete(True, 1 - m),
    "ellipkinc": bound(elliptic.incomplete, False),
    "ellipeinc": bound(elliptic.incomplete, True),
}
# For any order, and the name of the faster form for a constant 0 or 1.
_OF_AN_ORDER = {
    "jv": (bound(bessel_orders.wave, False), "j{}"),
    "yv": (bound(bessel_orders.wave, True), "y{}"),
    "yn": (lambda n, x: bessel_orders.wave(True, np.trunc(orthogonal.unvaried(n)), x), "y{}"),
    "iv": (bound(bessel_orders.i, False), "i{}"),
    "ive": (bound(bessel_orders.i, True), "i{}e"),
    "kv": (bound(bessel_orders.k, False), "k{}"),
    "kve": (bound(bessel_orders.k, True), "k{}e"),
    "kn": (lambda n, x: bessel_orders.k(False, np.trunc(orthogonal.unvaried(n)), x), "k{}"),
}


def _by_order(name: str, form: Any, pattern: str) -> Builtin:
    def run(t: Tracer, order: Any, x: Any, /, *, out: Any = None) -> Any:
        n = kinds.known(order)
        if not (isinstance(n, int | float) and n in (0, 1)):
            return t.call(of_reals(name, form, 2, is_wide=True), order, x, out=out)
        fast = _IN_OWN_WIDTH[pattern.format(int(n))]
        of_both = Builtin(lambda t, _, x: t.call(fast, x))
        return t.call(of_reals(name, of_both, 2), order, x, out=out)

    return Builtin(run)


def _with_several_results(name: str, form: Any, *settings: tuple[bool, ...]) -> Builtin:
    """Each result has the form's first arguments to itself, so an unused one costs nothing."""
    parts = [of_reals(name, bound(form, *first), is_wide=True) for first in settings]
    return Builtin(lambda t, x, /: tuple(t.call(part, x) for part in parts))


def _spherical(kind: str) -> Builtin:
    def run(t: Tracer, n: Any, z: Any, derivative: Any = False) -> Any:
        form = bound(bessel_kin.spherical, kind, bool(t.call(constant, derivative, "derivative")))
        return t.call(of_reals(f"spherical_{kind}n", form, 2, is_wide=True), n, z)

    return Builtin(run)


def _lambertw(t: Tracer, z: Any, k: Any = 0, tol: Any = 1e-8) -> Any:
    """Any tolerance is met, since the iteration goes on to the last digit."""

    def on_numbers(z: Any, k: Any) -> Any:
        kind = kinds.complex_kind(kinds.inexact_kind(t, kinds.kind_of(t, z)))
        branch = kinds.as_integer(t, k, "The branch of lambertw")
        wide = kinds.complex_kind(Kind(FLOAT64))
        return kinds.coerce(t, evaluate(t, lambert.lambertw, wide, z, k=branch), kind)

    return costly.elementwise(t, on_numbers, z, k)


_factorial = of_reals("factorial", gammas.factorial, is_wide=True)
_polygamma = of_reals("polygamma", zetas.polygamma, 2, is_wide=True)
_riemann = of_reals("zeta", zetas.riemann_zeta, is_wide=True)
_hurwitz = of_reals("zeta", zetas.hurwitz_zeta, 2, is_wide=True)
_comb = of_reals("comb", lambda n, k: gammas.binom(n, k) if 0 <= k <= n else 0.0, 2, True)
_perm = of_reals("perm", lambda n, k: gammas.poch(n - k + 1, k) if 0 <= k <= n else 0.0, 2, True)


def factorial(n: Any, exact: bool = False, extend: str = "zero") -> Any:
    require(extend == "zero", "a kernel's factorial takes only extend='zero'. Use gamma(n + 1)")
    if constant(exact, "exact"):
        return each(lambda n: math.factorial(n) if n >= 0 else 0, n)
    return _factorial(n)


def comb(N: Any, k: Any, *, exact: bool = False, repetition: bool = False) -> Any:
    if constant(repetition, "repetition"):
        return np.where(np.equal(k, 0) & (N >= 0), 1, comb(N + k - 1, k, exact=exact))
    if constant(exact, "exact"):
        return math.comb(N, k) if 0 <= k <= N else 0
    return _comb(N, k)


def perm(N: Any, k: Any, exact: bool = False) -> Any:
    if constant(exact, "exact"):
        return math.perm(N, k) if 0 <= k <= N else 0
    return _perm(N, k)


def polygamma(n: Any, x: Any) -> Any:
    return _polygamma(each(orthogonal.unvaried, n), x)


def zeta(x: Any, q: Any = None, out: Any = None) -> Any:
    return _riemann(x, out=out) if q is None else _hurwitz(x, q, out=out)


for _name, _form in _ALWAYS_COMPILED.items():
    FUNCTIONS[getattr(special, _name)] = of_reals(_name, _form, getattr(special, _name).nin)
# An older SciPy lacks some of the names.
for _name, _form in (_IN_OWN_WIDTH | _IN_FLOAT64).items():
    if _ufunc := getattr(special, _name, None):
        enter(_ufunc, of_reals(_name, _form, _ufunc.nin, is_wide=_name in _IN_FLOAT64))
for _name, _meaning in {
    **{name: _by_order(name, *forms) for name, forms in _OF_AN_ORDER.items()},
    **_named(softmax, "logsumexp softmax log_softmax"),
    **{form.__name__: form for form in (factorial, comb, perm, polygamma, zeta)},
    **{f"spherical_{kind}n": _spherical(kind) for kind in "jyik"},
    "sici": _with_several_results("sici", integrals.sici, (False,), (True,)),
    "fresnel": _with_several_results("fresnel", integrals.fresnel, (False,), (True,)),
    "airy": _with_several_results("airy", bessel_kin.airy, *product((False, True), repeat=2)),
    "softplus": of_reals("softplus", elementary.softplus),
    "lambertw": Builtin(_lambertw),
}.items():
    if hasattr(special, _name):
        enter(getattr(special, _name), _meaning)
