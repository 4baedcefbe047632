"""Puts a call into the graph of `torch.compile` whole, so that it need not read shoal's Python.

It reads `call`, which notes all that is fixed under a number, and passes on the rest.
"""

from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch._dynamo import graph_break
from torch._dynamo.eval_frame import skip_code
from torch._dynamo.guards import GuardBuilder, _get_closure_vars, install_guard
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.variables import ConstantVariable
from torch._subclasses.fake_tensor import is_fake
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils import _pytree as pytree

from shoal._errors import Error
from shoal._frontend.strings import Texts
from shoal._frontend.structures import is_record
from shoal._gradients.bound import Handles, key_of
from shoal._kernel.definition import Configured, parts_of
from shoal._kernel.rng import RandomState
from shoal._runtime.bridges.pytorch import Torch

Torch().hide_from_compiler()

_EVENT_ATTRIBUTES = "terminal", "direction", "reset"  # which a solver reads before its kernel runs
_ONE_OF = "one of"  # heads the form of a `Texts`, in the place of keys
_calls, _objects = Handles(), Handles()
_forms: dict[int, Any] = {}
_kernels = SimpleNamespace()  # where compiled code finds those that it gave options


def call(target: Any, method: str, args: Any, kwargs: Any) -> Any:
    """`getattr(target, method)(*args, **kwargs)`."""
    if not torch.compiler.is_dynamo_compiling():
        return outside(target, method, args, kwargs)
    leaves, form = pytree.tree_flatten((args, kwargs))
    varies = [isinstance(x, (torch.Tensor, np.ndarray)) for x in leaves]
    if not _fits_graph(leaves, kwargs):
        return outside(target, method, args, kwargs)
    others = [x for x, is_so in zip(leaves, varies, strict=True) if not is_so]
    fixed = [_pinned(x) for x in (target, *others)]
    number = _numbered(method, pytree.tree_unflatten(varies, form), *fixed)
    results = _whole(number, *[x for x, is_so in zip(leaves, varies, strict=True) if is_so])
    return _restored(results, _form(number))


def configured(kernel: Any, options: dict[str, Any]) -> Any:
    """`kernel.options(**options)`."""
    if torch.compiler.is_dynamo_compiling() and not ("stream" in options or "over" in options):
        pinned = [_pinned(x) for x in (kernel, *options.values())]
        if name := _configured(tuple(options), *pinned):
            return getattr(_kernels, name)
    return outside(kernel, "options", (), options)


# After a graph break they run as they are, and are not compiled on their own.
skip_code(call.__code__)
skip_code(configured.__code__)


def _fits_graph(leaves: list[Any], kwargs: dict[str, Any]) -> bool:
    tensors = [x for x in leaves if isinstance(x, torch.Tensor)]
    is_tied = any(kwargs.get(name) is not None for name in ("stream", "over", "out"))
    if is_tied or not tensors or any(map(_has_state, leaves)):
        return False
    # A graph would keep NumPy's own memory for its backward pass, and see no change to it.
    has_backward = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
    return not _is_better_outside(has_backward and any(isinstance(x, np.ndarray) for x in leaves))


@torch.compiler.assume_constant_result
def _is_better_outside(keeps_numpy: bool) -> bool:
    """Whether a graph may break here, and would differ from Python in a way that could matter."""
    root: Any = InstructionTranslator.current_tx()
    if root.one_graph or root.error_on_graph_break:
        return False
    # Assignments wait for the graph's end, so a kernel would read the old values.
    effects = root.output.side_effects
    outer = [x for x in effects.id_to_variable.values() if x.source and not x.is_tensor()]
    assigns = any(map(effects.is_modified, outer))
    return keeps_numpy or assigns or any(map(_is_in_try, _frames()))


def _frames() -> Iterator[Any]:
    """Those that are being read, from the innermost."""
    frame: Any = InstructionTranslator.current_tx().output.current_tx
    while frame is not None:
        yield frame
        frame = frame.parent


def _is_in_try(frame: Any) -> bool:
    """Its handler would not see a failure that the graph raises."""
    at, seen = frame.current_instruction, set()
    while at.exn_tab_entry and id(at := at.exn_tab_entry.target) not in seen:
        seen.add(id(at))
        is_with = frame.instructions[frame.indexof[at] + 1].opname == "WITH_EXCEPT_START"
        if at.opname == "PUSH_EXC_INFO" and not is_with:
            return True
    return False


def _restored(value: Any, form: Any) -> Any:
    """A result with its dicts and strings, which a node of the graph cannot give."""
    if not isinstance(form, tuple):
        return value if form is None else form
    keys, *forms = form
    if keys == _ONE_OF:
        return Texts(value, tuple(forms))
    items = [_restored(value[at], each) for at, each in enumerate(forms)]
    if keys is not None:
        return dict(zip(keys, items, strict=True))
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)


def _has_state(x: Any) -> bool:
    """Whether it is a generator, a record or a foreign array, which may change unseen."""
    if (
        isinstance(x, (torch.Tensor, np.ndarray, np.generic, int, float, str, FunctionType))
        or x is None
    ):
        return False
    if hasattr(x, "__dataclass_fields__") and not isinstance(x, type):
        fields = pytree.tree_leaves([getattr(x, name) for name in x.__dataclass_fields__])
        has_arrays = any(isinstance(each, (torch.Tensor, np.ndarray)) for each in fields)
        return has_arrays or type(x).__hash__ is None or any(map(_has_state, fields))
    stateful = RandomState, SimpleNamespace, np.random.Generator, np.random.RandomState
    return isinstance(x, (*stateful, np.random.BitGenerator)) or hasattr(type(x), "shape")


def _pinned(x: Any) -> tuple[str, Any]:
    """What `_unpinned` makes a value from. The graph is then for that value alone."""
    if type(x) in (int, float):
        return "constant", guard_scalar(x)  # and no longer a symbol
    if x is None or isinstance(x, (str, int, float, complex, type)):
        return "constant", x
    if isinstance(x, MethodType):
        return "method", (_pinned(x.__func__), _pinned(x.__self__))
    if (number := _held("x")) < 0:
        graph_break(msg="A shoal call is given an object that the function makes.")
    if isinstance(x, FunctionType):
        for name in _EVENT_ATTRIBUTES:
            if hasattr(x, name):
                _note(_pinned(getattr(x, name)))
    return "object", number


def _unpinned(pinned: tuple[str, Any]) -> Any:
    kind, x = pinned
    if kind == "method":
        return MethodType(*map(_unpinned, x))
    return _objects[x] if kind == "object" else x


@torch.compiler.assume_constant_result
def _held(name: str) -> int:
    """The number of the object in one of the caller's variables, or -1 if it does not exist yet."""
    frame = next(_frames())
    output, variable = frame.output, frame.symbolic_locals[name].realize()
    if variable.source is not None:
        scope = {"G": output.global_scope, "L": output.local_scope, **_get_closure_vars()}
        _guard(variable.source, x := variable.source.get_value(scope, {}, {}))
    elif _can_be_made(variable) and not output.side_effects.has_pending_mutation(variable):
        x = variable.as_python_constant()
    else:
        return -1
    return _objects.number(id(x), x)


def _can_be_made(variable: Any) -> bool:
    """Whether it is a constant, or a function that is nothing but its code."""
    if variable.python_type() is not FunctionType:
        return isinstance(variable, ConstantVariable)
    parts = "closure", "defaults", "kwdefaults", "annotations"
    return all(getattr(variable, part, None) is None for part in parts)


def _guard(source: Any, x: Any) -> None:
    """Tie the graph to an object. Bare functions with the same code may share it."""
    is_bare = type(x) is FunctionType and not (x.__closure__ or x.__defaults__ or x.__kwdefaults__)
    guards: list[Any] = [GuardBuilder.CLOSURE_MATCH if is_bare else GuardBuilder.ID_MATCH]
    if type(x) is FunctionType:
        absent = (name for name in _EVENT_ATTRIBUTES if not hasattr(x, name))
        guards += [partial(GuardBuilder.NOT_PRESENT_IN_GENERIC_DICT, attr=name) for name in absent]
    install_guard(*map(source.make_guard, guards))


@torch.compiler.assume_constant_result
def _note(constant: Any) -> None:
    """Passing a value here ties the graph to it."""


def _made(target: Any, method: str, args: Any, kwargs: Any) -> Any:
    return getattr(target, method)(*args, **kwargs)


outside = torch.compiler.disable(_made)


@torch.compiler.assume_constant_result
def _configured(names: tuple[str, ...], *pinned: Any) -> str:
    """The name of the new kernel among `_kernels`, or "" if the options are wrong."""
    kernel, *values = map(_unpinned, pinned)
    try:
        made = kernel.options(**dict(zip(names, values, strict=True)))
    except Error:
        return ""
    setattr(_kernels, name := f"at_{id(made)}", made)
    return name


@torch.compiler.assume_constant_result
def _numbered(method: str, skeleton: Any, *pinned: Any) -> int:
    parts = method, skeleton, *map(_unpinned, pinned)
    return _calls.number(key_of(parts), parts)


@torch.compiler.allow_in_graph
def _whole(number: int, *varying: Any) -> Any:
    method, skeleton, target, *fixed = _calls[number]
    supplies = iter(fixed), iter(varying)
    args, kwargs = pytree.tree_map(lambda varies: next(supplies[varies]), skeleton)
    is_tried = any(map(is_fake, varying))
    if is_tried and isinstance(target, Configured) and parts_of(target)[1].stream is not None:
        raise NotImplementedError("The kernel has a stream of its own.")
    try:
        result, _forms[number] = _stripped(_made(target, method, args, kwargs))
    except Error as error:
        if not is_tried:
            raise
        # This one breaks the graph, and the real call then works or raises for itself.
        raise NotImplementedError(str(error)) from error
    return result


@torch.compiler.assume_constant_result
def _form(number: int) -> Any:
    """That of the call which has just been tried on tensors without memory."""
    return _forms[number]


def _stripped(value: Any) -> tuple[Any, Any]:
    """A result as tuples, lists and tensors, and the form that `_restored` takes."""
    if isinstance(value, np.ndarray):
        return torch.tensor(value.tolist(), dtype=getattr(torch, value.dtype.name)), None
    if type(value) is Texts:
        return _stripped(value.codes)[0], (_ONE_OF, *value.options)
    if is_record(type(value)):
        raise NotImplementedError("A graph cannot give a dataclass or a SimpleNamespace.")
    if not isinstance(value, tuple | list | dict):
        return (None, value) if isinstance(value, str) else (value, None)
    pairs = [_stripped(x) for x in (value.values() if isinstance(value, dict) else value)]
    items, forms = [item for item, _ in pairs], [form for _, form in pairs]
    if isinstance(value, dict):
        return tuple(items), (tuple(value), *forms)
    return (items if isinstance(value, list) else tuple.__new__(type(value), items)), (None, *forms)
