"""Elementwise operations. They broadcast, and their types follow a kernel's rules."""

import math
from typing import Any

import numpy as np

from shoal._errors import ArgumentValueError
from shoal._ir.annotations import Static
from shoal._kernel.dispatch import dispatched
from shoal._kernel.kernel import kernel
from shoal._kernel.submission import require_paired, submission_for
from shoal.ops._common import first, floats, optional

_GELU_SCALE = -2 * math.sqrt(2 / math.pi)


def _relu(x: Any) -> Any:
    return np.maximum(x, 0)


def _gelu(x: Any) -> Any:
    # (1 + tanh u) / 2 is 1 / (1 + exp(-2 u)), which loses no digits for negative x.
    return x / (1 + np.exp(x * (_GELU_SCALE + _GELU_SCALE * 0.044715 * x * x)))


ACTIVATIONS = {None: lambda x: x, "relu": _relu, "gelu": _gelu}


@kernel
def activated(activation: Static, x: Any, bias: Any) -> Any:
    return ACTIVATIONS[activation](x if bias is None else x + bias)


_add = kernel(lambda a, b: a + b)
_subtract = kernel(lambda a, b: a - b)
_multiply = kernel(lambda a, b: a * b)
_divide = kernel(lambda a, b: a / b)
_power = kernel(lambda a, b: a**b)
_scale = kernel(lambda x, factor: x * factor)
_axpy = kernel(lambda a, x, y: a * x + y)
_exp = kernel(lambda x: np.exp(x))
_log = kernel(lambda x: np.log(x))
_sqrt = kernel(lambda x: np.sqrt(x))
_relu_grad = kernel(lambda grad, x: np.where(x > 0, grad, 0))


def add(a: Any, b: Any, *, out: Any = None) -> Any:
    """`a + b`."""
    return _add(a, b, out=out)


def subtract(a: Any, b: Any, *, out: Any = None) -> Any:
    """`a - b`."""
    return _subtract(a, b, out=out)


def multiply(a: Any, b: Any, *, out: Any = None) -> Any:
    """`a * b`."""
    return _multiply(a, b, out=out)


def divide(a: Any, b: Any, *, out: Any = None) -> Any:
    """`a / b`."""
    return _divide(a, b, out=out)


def power(a: Any, b: Any, *, out: Any = None) -> Any:
    """`a ** b`."""
    return _power(a, b, out=out)


def scale(x: Any, factor: Any, *, out: Any = None) -> Any:
    """`x * factor`."""
    return _scale(x, factor, out=out)


def axpy(a: Any, x: Any, y: Any, *, out: Any = None) -> Any:
    """`a * x + y`."""
    return _axpy(a, x, y, out=out)


def exp(x: Any, *, out: Any = None) -> Any:
    """The exponential of each element."""
    return _exp(x, out=out)


def log(x: Any, *, out: Any = None) -> Any:
    """The natural logarithm of each element."""
    return _log(x, out=out)


def sqrt(x: Any, *, out: Any = None) -> Any:
    """The square root of each element."""
    return _sqrt(x, out=out)


def relu_grad(grad: Any, x: Any, *, out: Any = None) -> Any:
    """`grad` where `x`, the ReLU's input or its output, is positive, and else 0."""
    return _relu_grad(grad, x, out=out)


def relu(x: Any, *, out: Any = None) -> Any:
    """`maximum(x, 0)`."""
    return activated("relu", x, None, out=out)


def gelu(x: Any, *, out: Any = None) -> Any:
    """The Gaussian error linear unit, in its form with tanh."""
    return activated("gelu", x, None, out=out)


@dispatched
def add_bias(x: Any, bias: Any, relu: bool = False, *, out: Any = None) -> Any:
    """Adds a bias for each channel of an NCHW array, or else for each entry of the last axis."""
    source, vector, target = floats(x, "x"), floats(bias, "bias"), optional(out)
    shape, is_image = source.view.shape, len(source.view.shape) == 4
    wanted = shape[1:2] if is_image else shape[-1:]
    if vector.view.shape != wanted:
        raise ArgumentValueError(
            f"bias has shape {vector.view.shape}, but for x of shape {shape} it needs {wanted}."
        )
    require_paired(np.s_[:2] if is_image else np.s_[:], x=source, bias=vector)
    call = submission_for([source, *target], [vector])
    result = call.output(shape, source.view.dtype, first(target))
    aligned = vector.view.indexed(np.s_[:, None, None]) if is_image else vector.view
    activated.options(stream=call.channel)(
        "relu" if relu else None, source.view, aligned, out=result
    )
    return call.submit()
