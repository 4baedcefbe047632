"""Products, linear algebra and look-ups in sorted tables."""

from typing import Any

import numpy as np

from shoal._frontend import arrays
from shoal._frontend.builtins.numeric.reducing import refuse_single_numbers
from shoal._frontend.library import linalg, searching
from shoal._frontend.registry import FUNCTIONS, implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Table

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
        np.linalg.solve: linalg.solve,
        np.linalg.inv: linalg.inv,
        np.linalg.det: linalg.det,
        np.linalg.slogdet: linalg.slogdet,
        np.linalg.cholesky: linalg.cholesky,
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


@implements(np.matmul, np.linalg.matmul)
def _matmul(t: Tracer, a: Any, b: Any, /) -> Any:
    if all(isinstance(x, Table) and len(x.shape) == 1 for x in (a, b)):
        return t.call(linalg.long_dot, a, b)
    return arrays.matmul(t, a, b)
