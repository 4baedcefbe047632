"""Products, linear algebra and look-ups in sorted tables."""

from typing import Any

import numpy as np

from shoal._frontend.builtins.numeric.reducing import refuse_single_numbers
from shoal._frontend.library import factors, linalg, searching
from shoal._frontend.registry import FUNCTIONS, implements
from shoal._frontend.tracer import Tracer

FUNCTIONS.update(
    {
        np.vdot: linalg.vdot,
        np.inner: linalg.inner,
        np.outer: linalg.outer,
        np.kron: linalg.kron,
        np.fill_diagonal: linalg.fill_diagonal,
        np.cross: linalg.cross,
        np.linalg.cross: linalg.cross,
        np.trace: linalg.trace,
        np.polyval: linalg.polyval,
        np.polynomial.polynomial.polyval: linalg.ascending_polyval,
        np.linalg.solve: factors.solve,
        np.linalg.inv: factors.inv,
        np.linalg.det: factors.det,
        np.linalg.slogdet: factors.slogdet,
        np.linalg.cholesky: factors.cholesky,
        np.linalg.matrix_power: linalg.matrix_power,
        np.interp: searching.interp,
        np.searchsorted: searching.searchsorted,
        np.digitize: searching.digitize,
    }
)


@implements(np.dot)
def _dot(t: Tracer, a: Any, b: Any) -> Any:
    refuse_single_numbers(t, np.dot, a, b)
    return t.call(linalg.dot, a, b)


def _register_outer(ufunc: np.ufunc) -> None:
    implements(ufunc.outer)(lambda t, a, b, /: t.call(linalg.ufunc_outer, ufunc, a, b))


for _ufunc in (np.add, np.subtract, np.multiply, np.divide, np.minimum, np.maximum, np.power):
    _register_outer(_ufunc)
