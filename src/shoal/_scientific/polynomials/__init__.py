"""NumPy's polynomial series, and `poly1d` with its functions."""

import functools
import sys
from typing import Any

import numpy as np

from shoal._frontend.registry import PACKAGES
from shoal._scientific.folding import trace_unless_constant
from shoal._scientific.library_objects import hold_properties, method_of
from shoal._scientific.polynomials import descending, families, fitting, series

_FUNCTIONS: dict[str, Any] = {
    "val": families.value,
    "val2d": families.value_2d,
    "val3d": families.value_3d,
    "vander": families.vandermonde,
    "der": families.derivative,
    "int": families.integral,
    "fit": fitting.fit,
}
for _family in families.FAMILIES:
    _module = sys.modules[_family.cls.__module__]
    trace_unless_constant(
        {
            getattr(_module, _family.prefix + name): functools.partial(routine, _family)
            for name, routine in _FUNCTIONS.items()
            if _family.prefix + name != "polyval"  # which is among the front end's own
        }
        | {_family.cls: functools.partial(series.construct, _family.cls)}
    )

_SERIES = np.polynomial.Polynomial  # whose methods all families share
trace_unless_constant(
    {
        _SERIES.__call__: series.evaluate,
        _SERIES.deriv: series.deriv,
        _SERIES.integ: series.integ,
        _SERIES.degree: series.degree,
        _SERIES.convert: series.convert,
        vars(_SERIES.__base__)["fit"].__func__: series.fit,
        np.poly1d: descending.construct,
        np.poly1d.__call__: descending.evaluate,
        np.poly1d.__getitem__: descending.coefficient,
        vars(np.poly1d)["order"].fget: descending.order,
        np.poly1d.deriv: descending.deriv,
        np.poly1d.integ: descending.integ,
        np.polyder: descending.polyder,
        np.polyint: descending.polyint,
        np.polyfit: fitting.polyfit,
    }
)
hold_properties(np.poly1d, "coeffs")
PACKAGES["numpy"] = method_of
