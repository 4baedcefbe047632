"""The QR decomposition, by Householder's reflections and with LAPACK's signs."""

from typing import Any, NamedTuple

import numpy as np

from shoal._scientific.linalg.matrices import below, conjugate, matrix, scale_of, squared
from shoal._scientific.linalg.sizes import is_small, places, workspace
from shoal._scientific.solving import require_known


class _Factors(NamedTuple):
    """The result of `qr`, with NumPy's names for its fields."""

    Q: Any
    R: Any


def qr(a: Any, mode: str = "reduced") -> Any:
    require_known(
        mode in ("reduced", "complete", "r"), "mode must be 'reduced', 'complete' or 'r'."
    )
    a = matrix(a)
    (m, n), scale = a.shape, scale_of(a)
    count = min(m, n)
    width = m if mode == "complete" else count
    is_written_out = is_small(a) and m * width <= 128
    # Each reflection's vector is kept below the diagonal, without its leading 1.
    work = workspace(a * (1 / scale), is_written_out)
    weights = workspace(np.zeros(count, a.dtype), is_written_out)
    signs = workspace(np.ones(width, scale.dtype), is_written_out)

    def reflect(target: Any, k: Any, first: Any, weight: Any) -> None:
        for j in places(work, first, target.shape[1]):
            along = target[k, j]
            for i in places(work, k + 1, m):
                along += conjugate(work[i, k]) * target[i, j]
            target[k, j] -= weight * along
            for i in places(work, k + 1, m):
                target[i, j] -= weight * along * work[i, k]

    for k in places(work, 0, count):
        top, rest = work[k, k], scale.dtype.type(0)
        for i in places(work, k + 1, m):
            rest += squared(work[i, k])
        if (total := squared(top) + rest) > 0:
            diagonal = -np.copysign(np.sqrt(total), top.real)
            weights[k], work[k, k] = (diagonal - top) / diagonal, diagonal
            for i in places(work, k + 1, m):
                work[i, k] /= top - diagonal
            reflect(work, k, k + 1, conjugate(weights[k]))
            # LAPACK leaves such a column alone. To reflect it and turn it back keeps the slopes.
            signs[k] = -1 if rest == 0 and top.imag == 0 else 1
    r = below((work[:width] * (signs * scale)[:, None]).T).T
    if mode == "r":
        return r
    q = workspace(np.eye(m, width, dtype=a.dtype), is_written_out)
    for back in places(work, 0, count):
        k = count - 1 - back
        reflect(q, k, k, weights[k])
    return _Factors(q * signs, r)
