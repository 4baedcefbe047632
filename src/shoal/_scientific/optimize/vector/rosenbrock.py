"""SciPy's test function for minimizers, and its derivatives."""

from typing import Any

import numpy as np
from scipy import optimize

from shoal._frontend.registry import FUNCTIONS
from shoal._scientific.optimize.vector.probing import with_slopes
from shoal._scientific.solving import require_known


def _rosen(x: Any) -> Any:
    x = np.asarray(x)
    return np.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2, axis=0)


def _rosen_der(x: Any) -> Any:
    require_known(np.ndim(x) == 1, "In a kernel, the derivatives of rosen take one vector.")
    return with_slopes(_rosen, np.asarray(x))[1]


def _rosen_hess(x: Any) -> Any:
    return with_slopes(_rosen_der, np.asarray(x))[1]


FUNCTIONS.update(
    {optimize.rosen: _rosen, optimize.rosen_der: _rosen_der, optimize.rosen_hess: _rosen_hess}
)
