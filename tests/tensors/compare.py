"""Inputs in any float type, and their comparison with a float64 reference."""

import ml_dtypes
import numpy as np

import shoal

BFLOAT16 = ml_dtypes.bfloat16
DTYPES = [np.float32, np.float16, BFLOAT16]


def random(device, dtype, *shape, offset=0, seed=0):
    """An array that starts `offset` elements into its allocation, and its values as float64."""
    size = int(np.prod(shape))
    values = np.random.default_rng([seed, size]).normal(size=size + offset).astype(dtype)
    array = shoal.asarray(values.copy(), device)[offset:].reshape(shape)
    return array, values[offset:].reshape(shape).astype(float)


def assert_rounded_once(actual, exact, dtype, scale=None):
    """Within half a unit of its own type, plus float32's error on numbers of size `scale`."""
    assert (actual.dtype, actual.shape) == (dtype, np.shape(exact))
    own, working = (
        ml_dtypes.finfo(t) for t in (dtype, dtype if dtype == np.float64 else np.float32)
    )
    size = np.abs(exact) if scale is None else scale
    allowed = (
        float(own.eps) / 2 * np.abs(exact)
        + 8 * float(working.eps) * size
        + float(own.smallest_subnormal)
    )
    assert np.all(np.abs(actual.numpy().astype(float) - exact) <= allowed)
