"""Roots and minima of functions of one number."""

from scipy import optimize

from shoal._frontend.registry import FUNCTIONS
from shoal._scientific.optimize.scalar import fixed_points, minima, roots

FUNCTIONS.update(
    {
        optimize.bisect: roots.bisect,
        optimize.brenth: roots.brenth,
        optimize.brentq: roots.brentq,
        optimize.newton: roots.newton,
        optimize.ridder: roots.ridder,
        optimize.root_scalar: roots.root_scalar,
        optimize.toms748: roots.toms748,
        optimize.fixed_point: fixed_points.fixed_point,
        optimize.brent: minima.brent,
        optimize.fminbound: minima.fminbound,
        optimize.golden: minima.golden,
        optimize.minimize_scalar: minima.minimize_scalar,
    }
)
