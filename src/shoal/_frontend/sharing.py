"""Makes a result share memory with its operand just where NumPy's would.

The built-ins give a view or a copy, whichever is cheaper. Where that could show, NumPy is asked.
"""

import copy
import functools
import operator
import typing
from typing import Any

import numpy as np

from shoal._errors import warn_of_accuracy
from shoal._frontend import aliasing, arrays, buffers, constants, foreign, numpy_scalars, stand_ins
from shoal._frontend.objects import subclasses
from shoal._frontend.registry import meaning_of
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, TRACED, Array, Grid, Method, Number, Table

_MAY_SHARE = """array array_split asanyarray asarray asarray_chkfinite ascontiguousarray astype
    atleast_1d atleast_2d atleast_3d broadcast_to conj conjugate diag diagonal diff dsplit einsum
    expand_dims flip fliplr flipud hsplit matrix_power matrix_transpose moveaxis ravel real
    real_if_close reshape rollaxis rot90 sliding_window_view split squeeze swapaxes transpose
    unstack vsplit"""
_MAKING = "copy empty full ones zeros empty_like full_like ones_like zeros_like where select"
_VIEWS, _MAKERS = frozenset(_MAY_SHARE.split()), frozenset(f"{_MAY_SHARE} {_MAKING}".split())
_PASSING_ON = (min, max, next, getattr, operator.getitem, copy.copy, typing.cast, functools.reduce)
# Their results are always in C order, and NumPy would take long to compute them.
_PRODUCTS = frozenset(("matmul", "dot", "inner", "kron", "solve", "inv", "cholesky"))


def call(t: Tracer, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make a call that is written in the source. Its result shares memory as NumPy's would."""
    result = t.call(function, *args, **kwargs)
    if t.in_builtin:
        return result
    if isinstance(function, Method):
        native, args = getattr(np.ndarray, function.name, None), (function.receiver, *args)
        if function.name in ("item", "tolist"):
            return numpy_scalars.as_pythons(t, aliasing.as_scalar(t, result))
        if not native or not _is_array(t, function.receiver):
            return numpy_scalars.inherited(t, result, args[:1])
        result = _as_in_numpy(t, native, function.name, args, kwargs, result)
        return numpy_scalars.note(t, result, args)
    if isinstance(function, TRACED) or meaning_of(function) is None:
        return result
    if not foreign.module_of(function).startswith("numpy"):
        result = result if function in _PASSING_ON else aliasing.as_scalar(t, result)
        return numpy_scalars.of_call(t, function, args, result)
    result = _as_in_numpy(t, function, function.__name__, args, kwargs, result)
    is_cast = isinstance(function, type) and issubclass(function, np.generic)
    is_scalar = type(result) is Number and not aliasing.has_no_axes(t, result)
    if is_scalar and (is_cast or all(result is not x for x in args)):
        result = copy.copy(result)  # a variable that has the same number is still Python's
    return numpy_scalars.note(t, result, args)


def of_operator(t: Tracer, op: Any, operands: tuple[Any, ...], result: Any) -> Any:
    if type(result) is Number:
        result = aliasing.as_scalar(t, result) if t.identities else result
        if op is operator.matmul:
            return numpy_scalars.note(t, result)
        return numpy_scalars.inherited(t, result, operands)
    if t.in_builtin or not all(isinstance(x, (*NUMBERS, Array, Table)) for x in operands):
        return result
    return _as_in_numpy(t, op, op.__name__, operands, {}, result)


def warn_of_other_layout(t: Tracer, a: Any) -> None:
    """For order="K" or "A", which follow the kernel's memory. That has C order, but for views."""
    if not isinstance(a, Array | Table) or len(a.shape) < 2:
        return
    outside = (x for x, _ in t.imported.values() if isinstance(x, np.ndarray))
    slot = aliasing.identity(t, a)
    if (slot and slot.numpy_form) or any(_is_transposed(x.shape, x.strides) for x in outside):
        warn_of_accuracy(
            "order='K' or 'A' may give another order than in NumPy, as a kernel keeps in C order "
            f"what comes from a transposed array. Pass order='C' or 'F'.\n{t.where()}"
        )


def _as_in_numpy(
    t: Tracer, native: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
) -> Any:
    """The kernel's `result` for `native(*args, **kwargs)`, as a view or a copy as NumPy's is."""
    if t.has_subclasses and subclasses.holds_derived(t, args):
        return result
    result = aliasing.as_scalar(t, result)
    sources = [x for x in args if _is_array(t, x)]
    may_share = len(sources) == 1 and (name in _VIEWS or isinstance(native, type))
    may_have_no_axes = name in _MAKERS and isinstance(result, Number)
    if not (may_share or may_have_no_axes or _may_keep_order(t, name, sources, result)):
        return result
    try:
        like, given = stand_ins.result_of(t, native, args, kwargs)
    except stand_ins.NoAnswerError:
        return result  # it fails only for these lengths or elements
    pairs = [(x, own) for x, own in zip(args, given, strict=True) if any(x is s for s in sources)]
    options = [x for x in (*args, *kwargs.values()) if all(x is not s for s in sources)]
    for source, own in pairs:
        if like is own and _is_same_form(source, result) and constants.is_constant(t, *options):
            return source
    if isinstance(like, list) or name == "unstack":
        for piece, piece_like in zip(t.call(tuple, result), like, strict=True):
            _like(t, piece, piece_like, pairs)
        return result
    return _like(t, result, like, pairs)


def _is_array(t: Tracer, value: Any) -> bool:
    return isinstance(value, Array | Table | Grid) or aliasing.has_no_axes(t, value)


def _may_keep_order(t: Tracer, name: str, sources: list[Any], result: Any) -> bool:
    """Whether NumPy may lay a new array out as a transposed operand is."""
    if name in _PRODUCTS or not isinstance(result, Array | Table) or len(result.shape) < 2:
        return False
    matrices = (x for x in sources if isinstance(x, Array | Table) and len(x.shape) > 1)
    return any(_is_transposed(*stand_ins.form_of(t, x)) for x in matrices)


def _is_transposed(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    steps = [
        abs(stride) for extent, stride in zip(shape, strides, strict=True) if extent > 1 and stride
    ]
    return steps != sorted(steps, reverse=True)


def _like(t: Tracer, result: Any, like: Any, sources: list[tuple[Any, Any]]) -> Any:
    if not isinstance(like, np.ndarray) or not isinstance(result, Number | Array | Table):
        return result
    if isinstance(result, Number):
        result = aliasing.without_axes(t, result)
    for source, given in sources:
        is_view = aliasing.identity(t, result) is aliasing.identity(t, source)
        if np.may_share_memory(like, given):
            if not is_view:
                aliasing.link(t, result, source)
            return result
        if is_view and like.size:
            return arrays.copy_of(t, result) if buffers.can_change(source) else result
    slot = aliasing.identity(t, result)
    if slot and not like.flags.c_contiguous and like.shape == getattr(result, "shape", None):
        slot.numpy_form = like.shape, tuple(stride // like.itemsize for stride in like.strides)
    return result


def _is_same_form(source: Any, result: Any) -> bool:
    if isinstance(source, Grid) or isinstance(source, Number) != isinstance(result, Number):
        return False
    dtype = source.kind.dtype if isinstance(source, Number) else source.dtype
    # Converting to a float of 16 bits rounds what was computed in 32.
    return bool(dtype.itemsize != 2 or dtype.kind in "iu")
