"""`scipy.integrate`."""

from scipy import integrate

from shoal._frontend.registry import FUNCTIONS
from shoal._scientific.integrate import quadrature, sampled

FUNCTIONS.update(
    {
        integrate.dblquad: quadrature.dblquad,
        integrate.nquad: quadrature.nquad,
        integrate.quad: quadrature.quad,
        integrate.tplquad: quadrature.tplquad,
        integrate.cumulative_trapezoid: sampled.cumulative_trapezoid,
        integrate.fixed_quad: sampled.fixed_quad,
        integrate.simpson: sampled.simpson,
        integrate.trapezoid: sampled.trapezoid,
    }
)
