"""The cost of a fit: half the sum of the squared residuals, or of a loss of those."""

from typing import Any

import numpy as np

from shoal._frontend.library.support import require
from shoal._scientific.optimize.vector.algebra import EPS, wide, zeros
from shoal._scientific.optimize.vector.function import Function
from shoal._scientific.solving import require_known

# A residual's weight in the model is at least this part of the loss's slope, to keep it convex.
_LEAST_WEIGHT = 0.1


def _soft_l1(z: Any) -> tuple[Any, Any, Any]:
    root = np.sqrt(1 + z)
    return 2 * z / (root + 1), 1 / root, -0.5 / (root * (1 + z))


def _huber(z: Any) -> tuple[Any, Any, Any]:
    root = np.sqrt(np.maximum(z, 1))
    return np.where(z > 1, 2 * root - 1, z), 1 / root, np.where(z > 1, -0.5 / root**3, 0)


def _cauchy(z: Any) -> tuple[Any, Any, Any]:
    return np.log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2


def _arctan(z: Any) -> tuple[Any, Any, Any]:
    return np.arctan(z), 1 / (1 + z * z), -2 * z / (1 + z * z) ** 2


# Each gives its value and two derivatives.
_LOSSES = {
    "linear": None,
    "soft_l1": _soft_l1,
    "huber": _huber,
    "cauchy": _cauchy,
    "arctan": _arctan,
}


class Cost:
    """The cost of some residuals, and its quadratic model."""

    def __init__(self, residuals: Function, loss: Any = "linear", f_scale: Any = 1.0) -> None:
        is_known = callable(loss) or loss in _LOSSES
        require_known(is_known, f"loss must be a function, or one of {', '.join(_LOSSES)}.")
        self.residuals, self.count = residuals, residuals.shape[0]
        # With the caller's own slopes, a search that fails more likely shows them to be wrong.
        self.may_end_on_kink = not residuals.is_given
        self._loss: Any = loss if callable(loss) else _LOSSES[loss]
        self._unit = np.float64(f_scale) ** 2

    def _losses(self, residuals: Any) -> tuple[Any, Any, Any]:
        """Each residual's loss, and the weights of its slope and of its curvature."""
        z = residuals.astype(np.float64) ** 2 / self._unit
        found = self._loss(z)
        require(len(found) == 3, "a loss must return its value and two derivatives")
        return self._unit * found[0], found[1], found[1] + 2 * z * found[2]

    def value(self, x: Any) -> Any:
        residuals = self.residuals.value(x)
        terms = (
            residuals.astype(np.float64) ** 2 if self._loss is None else self._losses(residuals)[0]
        )
        return np.sum(terms) / 2

    def model(self, x: Any) -> tuple[Any, Any, Any]:
        """The cost, its gradient, and Gauss and Newton's estimate of its Hessian."""
        cost, gradient, curvature = self._model(*self.residuals.unchecked(x))
        if self.residuals.doubts(cost, np.diagonal(curvature), doubts_zeros=True):
            _, gradient[:], curvature[:] = self._model(*self.residuals.differenced(x))
        return cost, gradient, curvature

    def _model(self, residuals: Any, jacobian: Any) -> tuple[Any, Any, Any]:
        if self._loss is None:
            return _summed(jacobian, residuals, None)
        losses, slopes, bends = self._losses(residuals)
        weights = np.maximum(bends, _LEAST_WEIGHT * slopes)
        return np.sum(losses) / 2, *_summed(jacobian, slopes * residuals, weights)[1:]

    def linearized(self, x: Any) -> tuple[Any, Any]:
        """The residuals, and the Jacobian J for which JᵀJ estimates the Hessian."""
        residuals, jacobian = self.residuals.linearized(x)
        if self._loss is None:
            return residuals, jacobian
        roots = np.sqrt(np.maximum(self._losses(residuals)[2], EPS))
        return residuals, jacobian * roots.astype(x.dtype)[:, None]

    def curvature(self, x: Any) -> Any:
        """That JᵀJ."""
        residuals, jacobian = self.linearized(x)
        return _summed(jacobian, residuals, None)[2]

    @property
    def is_linear(self) -> bool:
        return self._loss is None


def _summed(jacobian: Any, residuals: Any, weights: Any) -> tuple[Any, Any, Any]:
    """r·r / 2, Jᵀr and JᵀWJ, in one pass."""
    n = jacobian.shape[1]
    squares, gradient = np.float64(0), zeros(n)
    curvature = zeros(n, n)
    for at in range(len(residuals)):
        row, residual = wide(jacobian[at]), np.float64(residuals[at])
        squares += residual * residual
        gradient += residual * row
        curvature += np.outer(row if weights is None else weights[at] * row, row)
    return squares / 2, gradient, np.where(np.tri(n, dtype=bool), curvature, curvature.T)
