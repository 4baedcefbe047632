"""Tensor operations. 16-bit values are computed in float32 and rounded once."""

from shoal.ops._elementwise import (
    add,
    add_bias,
    axpy,
    divide,
    exp,
    gelu,
    log,
    multiply,
    power,
    relu,
    relu_grad,
    scale,
    sqrt,
    subtract,
)
from shoal.ops._images import avg_pool2d, max_pool2d, upsample_nearest2d
from shoal.ops._loss import mse_grad
from shoal.ops._many import cast_many, unscale_many
from shoal.ops._matmul import matmul
from shoal.ops._rows import gemv, rmsnorm

__all__ = [
    "add",
    "add_bias",
    "avg_pool2d",
    "axpy",
    "cast_many",
    "divide",
    "exp",
    "gelu",
    "gemv",
    "log",
    "matmul",
    "max_pool2d",
    "mse_grad",
    "multiply",
    "power",
    "relu",
    "relu_grad",
    "rmsnorm",
    "scale",
    "sqrt",
    "subtract",
    "unscale_many",
    "upsample_nearest2d",
]
