"""Linear algebra of a sample's matrices."""

import numpy as np

from shoal._scientific.linalg import eigen, least_squares, orthogonal, singular, sizes

sizes.register(
    {
        np.linalg.eigh: eigen.eigh,
        np.linalg.eigvalsh: eigen.eigvalsh,
        np.linalg.qr: orthogonal.qr,
        np.linalg.svd: singular.svd,
        np.linalg.svdvals: singular.svdvals,
        np.linalg.matrix_rank: singular.matrix_rank,
        np.linalg.cond: singular.cond,
        np.linalg.pinv: least_squares.pinv,
        np.linalg.lstsq: least_squares.lstsq,
    }
)
