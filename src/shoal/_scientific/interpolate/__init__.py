"""SciPy's interpolants."""

from typing import Any

from scipy import interpolate

from shoal._frontend import compile_time
from shoal._frontend.registry import FUNCTIONS, PACKAGES
from shoal._frontend.values import Builtin, Method
from shoal._scientific.folding import trace_unless_constant
from shoal._scientific.interpolate import bsplines, cubics, grids, kinds, piecewise
from shoal._scientific.library_objects import hold_properties, method_of

# The starts of the names of the methods that change their object.
_CHANGING = ("extend", "set_", "add_", "__init__")


def _meaning_of(called: Any) -> Any:
    """Whatever has no routine is left to Python, which needs constants."""
    if getattr(called, "__name__", "").startswith(_CHANGING):
        return None
    return method_of(called) or Method(Builtin(compile_time.call), called)


PACKAGES["scipy.interpolate."] = _meaning_of
FUNCTIONS.update(
    {
        interpolate.PPoly.__call__: piecewise.evaluate,
        interpolate.BPoly.__call__: piecewise.evaluate,
        interpolate.PPoly.integrate: piecewise.integrate,
        interpolate.interp1d.__call__: kinds.evaluate,
        interpolate.RegularGridInterpolator: grids.construct,
        interpolate.RegularGridInterpolator.__call__: grids.evaluate,
        interpolate.interpn: grids.interpn,
        interpolate.BSpline.__call__: bsplines.evaluate,
        interpolate.splev: bsplines.splev,
        interpolate.bisplev: bsplines.bisplev,
        interpolate.UnivariateSpline.__call__: bsplines.univariate,
        interpolate.BivariateSpline.__call__: bsplines.bivariate,
        interpolate.BivariateSpline.ev: bsplines.bivariate_at_points,
    }
)
trace_unless_constant(
    {
        interpolate.PPoly: piecewise.construct,
        interpolate.PPoly.derivative: piecewise.derivative,
        interpolate.PPoly.antiderivative: piecewise.antiderivative,
        interpolate.CubicHermiteSpline: cubics.hermite,
        interpolate.CubicSpline: cubics.spline,
        interpolate.PchipInterpolator: cubics.pchip,
        interpolate.pchip_interpolate: cubics.pchip_interpolate,
        interpolate.interp1d: kinds.construct,
        interpolate.BSpline: bsplines.construct,
        interpolate.BSpline.integrate: bsplines.integrate,
        interpolate.UnivariateSpline.integral: bsplines.univariate_integral,
    }
)
for _class in (interpolate.PPoly, interpolate.BPoly, interpolate.BSpline):
    hold_properties(_class, "x", "t", "c", "k", "axis", "extrapolate")
hold_properties(interpolate.RegularGridInterpolator, "grid", "values")
