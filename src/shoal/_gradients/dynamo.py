"""Puts a call into the graph of `torch.compile` whole, so that it need not read shoal's Python.

It reads `call`, which notes all that is fixed under a number, and passes on the rest.
"""

import ctypes
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils import _pytree as pytree

from shoal._gradients.bound import Handles, key_of
from shoal._kernel.rng import RandomState

_calls = Handles()
_forms: dict[int, Any] = {}


class Configured:
    """A kernel with the options that the compiled function itself has given it."""

    def __init__(self, kernel: Any, options: dict[str, Any]) -> None:
        self._kernel, self._options = kernel, options

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(self._kernel, "__call__", args, kwargs, self._options)

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(self._kernel, "run", args, kwargs, self._options)

    def options(self, **options: Any) -> "Configured":
        return Configured(self._kernel, {**self._options, **options})


def call(target: Any, method: str, args: Any, kwargs: Any, options: Any = None) -> Any:
    """`getattr(target.options(**options), method)(*args, **kwargs)`."""
    leaves, form = pytree.tree_flatten((args, kwargs))
    settings = options or {}
    is_tied = any(name in given for name in ("stream", "over") for given in (kwargs, settings))
    has_tensors = any(isinstance(x, torch.Tensor) for x in leaves)
    if is_tied or not has_tensors or kwargs.get("out") is not None or any(map(_has_state, leaves)):
        return _outside(target, method, args, kwargs, settings)
    varies = [isinstance(x, (torch.Tensor, np.ndarray)) for x in leaves]
    others = [x for x, is_so in zip(leaves, varies, strict=True) if not is_so]
    fixed = [_pinned(x) for x in (target, *settings.values(), *others)]
    skeleton = pytree.tree_unflatten(varies, form)
    number = _numbered(method, skeleton, tuple(settings), *fixed)
    results = _whole(number, *[x for x, is_so in zip(leaves, varies, strict=True) if is_so])
    return _restored(results, _form(number))


def _restored(value: Any, form: Any) -> Any:
    """A result with its dicts and strings, which a node of the graph cannot give."""
    if not isinstance(form, tuple):
        return value if form is None else form
    keys, *forms = form
    items = [_restored(value[at], each) for at, each in enumerate(forms)]
    if keys is not None:
        return dict(zip(keys, items, strict=True))
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)


def _has_state(x: Any) -> bool:
    """Whether it is a generator or another library's array, whose changes a graph cannot see."""
    if (
        isinstance(x, (torch.Tensor, np.ndarray, np.generic, int, float, str, FunctionType))
        or x is None
    ):
        return False
    return isinstance(x, RandomState) or hasattr(type(x), "shape")


def _pinned(x: Any) -> tuple[bool, Any]:
    """A constant, or else an object's address, which ties the graph to that very object."""
    if isinstance(x, FunctionType) and x.__code__.co_freevars:
        # Otherwise the graph would serve all the closures of one `def`. One that the compiled
        # function has made itself has no address, and breaks the graph.
        _note(id(x))
        for held in [cell.cell_contents for cell in x.__closure__ or ()]:
            _note(_pinned(held) if isinstance(held, (int, float, str)) else id(held))
    if type(x) in (int, float):
        x = guard_scalar(x)  # and no longer a symbol
    is_constant = x is None or isinstance(x, (FunctionType, str, int, float, complex, type))
    return (False, x) if is_constant else (True, id(x))


@torch.compiler.assume_constant_result
def _note(constant: Any) -> None:
    """Passing a value here ties the graph to it."""


def _made(target: Any, method: str, args: Any, kwargs: Any, options: Any) -> Any:
    return getattr(target.options(**options) if options else target, method)(*args, **kwargs)


_outside = torch.compiler.disable(_made)


@torch.compiler.assume_constant_result
def _numbered(method: str, skeleton: Any, names: tuple[str, ...], *pinned: Any) -> int:
    fixed = (ctypes.cast(x, ctypes.py_object).value if is_id else x for is_id, x in pinned)
    parts = method, skeleton, names, *fixed
    return _calls.number(key_of(parts), parts)


@torch.compiler.allow_in_graph
def _whole(number: int, *varying: Any) -> Any:
    method, skeleton, names, target, *fixed = _calls[number]
    options = dict(zip(names, fixed, strict=False))
    supplies = iter(fixed[len(names) :]), iter(varying)
    args, kwargs = pytree.tree_map(lambda varies: next(supplies[varies]), skeleton)
    result = _made(target, method, args, kwargs, options)
    result, _forms[number] = _stripped(result)
    return result


@torch.compiler.assume_constant_result
def _form(number: int) -> Any:
    """That of the call which has just been tried on tensors without memory."""
    return _forms[number]


def _stripped(value: Any) -> tuple[Any, Any]:
    """A result as tuples, lists and tensors, and the form that `_restored` takes."""
    if isinstance(value, np.ndarray):
        return torch.tensor(value.tolist(), dtype=getattr(torch, value.dtype.name)), None
    if not isinstance(value, tuple | list | dict):
        return (None, value) if isinstance(value, str) else (value, None)
    pairs = [_stripped(x) for x in (value.values() if isinstance(value, dict) else value)]
    items, forms = [item for item, _ in pairs], [form for _, form in pairs]
    if isinstance(value, dict):
        return tuple(items), (tuple(value), *forms)
    return (items if isinstance(value, list) else tuple.__new__(type(value), items)), (None, *forms)
