"""Kernels as one autograd function of PyTorch, whose derivatives and maps are that one again."""

import copy
import functools
import secrets
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch._C._functorch import is_legacy_batchedtensor
from torch.utils._pytree import register_pytree_node
from torch.utils.module_tracker import ModuleTracker

from shoal._array.creation import asarray
from shoal._errors import ArgumentTypeError, Error
from shoal._frontend.strings import Texts
from shoal._gradients import rules
from shoal._gradients.bound import Bound, Handles
from shoal._gradients.namespaces import Namespace, view_of_nothing
from shoal._gradients.operations import Form, Operation
from shoal._ir.annotations import Role
from shoal._ir.types import DType, resolve_name
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.rng import RandomState
from shoal._passes.failures import Report
from shoal._runtime.bridges import is_transformed
from shoal._runtime.bridges.pytorch import Torch
from shoal._runtime.views import Shape

_bridge = Torch()
register_pytree_node(
    Texts, lambda x: ([x.codes], x.options), lambda xs, options: Texts(next(iter(xs)), options)
)


class Arrays(Namespace):
    """The operations on tensors, which make new ones on a GPU if one of `tensors` is there.

    In a graph's backward pass, `stamp` is the one that its forward pass gave.
    """

    def __init__(self, tensors: Sequence[Any], stamp: Any = None) -> None:
        super().__init__(torch)
        self._device = next((x.device for x in tensors if x.is_cuda), tensors[0].device)
        self._stamp = stamp

    def owns(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor)

    def adopted(self, operation: Operation, values: Sequence[Any]) -> list[Any]:
        if any(type(x) is RandomState for x in values) and _is_recomputing():
            raise ArgumentTypeError(
                "torch.utils.checkpoint is repeating a call with a shoal.rng, which would draw "
                "other numbers this time. Pass an integer seed."
            )
        # Autograd sees no change that is made to another library's array before `backward`.
        return [
            x if self.owns(x) or p.annotation.role in (Role.STATIC, Role.RNG) else _snapshot(x)
            for p, x in zip(operation.parameters, values, strict=True)
        ]

    def stand_in(self, x: Any) -> Any:
        if not self.owns(x):
            return x
        # `int` would tie a graph to a symbolic size. `form` does so for those that matter.
        hints = [n.node.hint if isinstance(n, torch.SymInt) else n for n in x.shape]
        return view_of_nothing(x.shape if None in hints else hints, self.dtype(x))

    def form(self, operation: Operation, values: Sequence[Any]) -> Form:
        form = super().form(operation, values)
        if any(isinstance(n, torch.SymInt) for x in values if self.owns(x) for n in x.shape):
            for extent in self._fixed_extents(operation, form, values):
                int(extent)
        return form

    def _fixed_extents(self, operation: Operation, form: Form, values: Sequence[Any]) -> list[Any]:
        """Those of vectors and matrices, and those that the kernel's trace has looked at."""
        extents, own_shapes, stand_ins = list[Any](), [], []
        for at, (p, x) in enumerate(zip(operation.parameters, values, strict=True)):
            shape, rank = tuple(x.shape) if self.owns(x) else (), operation.own_rank(at)
            own_shapes.append(shape if rank is None else shape[len(shape) - rank :])
            extents += own_shapes[at] if p.annotation.shape else ()
            is_seed = p.annotation.role is Role.RNG and x is not None
            stand_ins.append(0 if is_seed else self.stand_in(x))
        places = Arguments(operation.parameters, stand_ins).places
        for operand, axis in form.contract.pinned_extents:
            extents += own_shapes[places[operand]][axis : axis + 1]
        return extents

    def dtype(self, x: Any) -> DType:
        if not self.owns(x):
            return super().dtype(x)
        name: str = resolve_name(str(x.dtype).removeprefix("torch."))
        return np.dtype(name)

    def apply(self, operation: Operation, values: Sequence[Any], written: Any = None) -> list[Any]:
        if not any(is_transformed(x) for x in values if self.owns(x)):
            return self.run(operation, values, written)
        bound = Bound(operation, values, self.owns)
        return list(_Call.apply(bound, self._stamp, *(values[at] for at in bound.places))[:-1])

    def run(self, operation: Operation, values: Sequence[Any], written: Any = None) -> list[Any]:
        """`apply`, for tensors that have memory and need no gradient."""
        return [self._tensor(x) for x in super().apply(operation, values, written)]

    def assign(self, target: Any, x: Any) -> None:
        if self.owns(target):
            target.copy_(x)
        elif _is_inexact(x) and is_transformed(x):
            raise ArgumentTypeError(
                "The kernel writes floats to a shoal.Row or a shoal.Accumulator that is not a "
                "tensor, so PyTorch would lose track of them. Pass a tensor for it, or make the "
                "call under torch.no_grad()."
            )
        else:
            own = asarray(target)
            own[...] = asarray(x.detach(), own.device)

    def dense(self, x: Any, dtype: DType) -> Any:
        return self._tensor(x).to(_theirs(dtype)).contiguous()

    def copy(self, x: Any) -> Any:
        return self._tensor(x).clone(memory_format=torch.contiguous_format)

    def zeros(self, shape: Shape, dtype: DType) -> Any:
        return torch.zeros(shape, dtype=_theirs(dtype), device=self._device)

    def sum(self, x: Any, axes: tuple[int, ...]) -> Any:
        return x.sum(axes)

    def conj(self, x: Any) -> Any:
        return x.conj() if self.owns(x) else np.conj(x)

    def sloped_where(self, condition: Any, x: Any) -> Any:
        return torch.where(condition, x, x.detach())

    def stacked(self, items: Sequence[Any]) -> Any:
        """Tensors and numbers, broadcast, along a new last axis."""
        dtype = functools.reduce(torch.promote_types, (x.dtype for x in items if self.owns(x)))
        for x in items:  # a float beside integers keeps its fraction
            if not self.owns(x):
                dtype = torch.result_type(torch.empty(0, dtype=dtype), np.asarray(x).flat[0].item())
        tensors = [
            x.to(self._device, dtype)
            if self.owns(x)
            else torch.tensor(x, dtype=dtype, device=self._device)
            for x in items
        ]
        return torch.stack(torch.broadcast_tensors(*tensors), -1)

    def _tensor(self, x: Any) -> Any:
        return x if self.owns(x) else torch.from_dlpack(asarray(x).copy()).to(self._device)


def _theirs(dtype: DType) -> Any:
    return getattr(torch, dtype.name)


def _is_inexact(x: Any) -> bool:
    return bool(x.is_floating_point() or x.is_complex())


def _snapshot(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return copy.deepcopy(x)
    return x.copy() if hasattr(x, "copy") else x


def _is_recomputing() -> bool:
    """Whether a backward pass is running the function of a checkpoint again."""
    names = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return bool(ModuleTracker().is_bw) and "torch.utils.checkpoint" in names


class _Node:
    """A call in a graph. Its last output is a stamp: the number of the contract that it ran by."""

    def __init__(self, bound: Bound, form: Form) -> None:
        # Graphs outlive their process, in caches and files, where a count would mean another call.
        self.name = f"{bound!r} {secrets.token_hex(12)}"
        self.bound, self.form = bound, form
        self._stamp = _contracts.number(id(form.contract), form.contract)

    def run(self, tensors: list[Any], stamp: Any) -> list[Any]:
        xp, operation, values = Arrays(tensors), self.bound.operation, self.bound.filled(tensors)
        if stamp is not None and not _contracts[int(stamp)].is_current():
            raise Error(
                f"A global that {self.bound!r} reads has changed since the call, so its gradient "
                "would be that of another function. Change it afterwards."
            )
        if not self.form.contract.is_current():
            if _outline(form := xp.form(operation, values)) != _outline(self.form):
                raise Error(
                    f"A global that {self.bound!r} reads has changed the types or the shapes of "
                    "its results since PyTorch compiled it. Call torch.compiler.reset()."
                )
            self.form, self._stamp = form, _contracts.number(id(form.contract), form.contract)
        outputs = xp.run(operation, values, self.form.written)
        return [*outputs, torch.full((), self._stamp, device="cpu")]


_contracts, _numbered = Handles(), Handles()
_nodes: dict[str, _Node] = {}


def _outline(form: Form) -> tuple[Any, ...]:
    return tuple(form.results), tuple(form.written)


def _node(name: str) -> _Node:
    if name not in _nodes:
        raise Error(
            f"This graph calls the kernel {name.rpartition(' ')[0]} of another process, and does "
            "not hold its code. Export or compile the model again in this one."
        )
    return _nodes[name]


def _run(name: str, tensors: list[torch.Tensor], stamp: torch.Tensor | None) -> list[torch.Tensor]:
    return _node(name).run([x.detach() if x.requires_grad else x for x in tensors], stamp)


def _fake(name: str, tensors: list[torch.Tensor], stamp: Any) -> list[torch.Tensor]:
    bound, xp = _node(name).bound, Arrays(tensors)
    forms = rules.output_forms(xp, bound.operation, bound.filled(tensors))
    return [*(xp.zeros(*form) for form in forms), torch.full((), 0, device="cpu")]


def _operator(name: str) -> Any:
    # A CUDA graph would repeat the launch without the host's checks.
    made = torch.library.custom_op(name, _run, mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
    made.register_fake(_fake)
    return made


_pure, _checking = _operator("shoal::call"), _operator("shoal::checked_call")
# It stays even if no result is used. An ordered effect would not work in `cond` or `checkpoint`.
torch.fx.node.has_side_effect(torch.ops.shoal.checked_call.default)


def _in_graph(bound: Bound, stamp: Any, tensors: Sequence[Any]) -> Any:
    operation = bound.operation
    form = Arrays(tensors).form(operation, bound.filled(tensors))
    node = _numbered[_numbered.number((bound, id(form.contract)), _Node(bound, form))]
    _nodes[node.name] = node
    is_derivative = operation.is_backward or operation.base is not None
    raises = operation.report in (Report.FIRST_FAILURE, Report.WITH_STEPS) and not is_derivative
    return (_checking if raises else _pure)(node.name, list(tensors), stamp)


class _Call(torch.autograd.Function):
    """A bound operation, applied to its tensors. Its last output is a graph's stamp, or None."""

    @staticmethod
    def forward(bound: Bound, stamp: Any, *tensors: Any) -> tuple[Any, ...]:
        if any(map(_bridge.is_abstract, tensors)):
            return tuple(_in_graph(bound, stamp, tensors))
        return *Arrays(tensors).run(bound.operation, bound.filled(tensors)), None

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        (ctx.bound, _, *tensors), (*outputs, stamp) = inputs, output
        ctx.form = Arrays(tensors).form(ctx.bound.operation, ctx.bound.filled(tensors))
        ctx.is_inexact = list(map(_is_inexact, outputs))
        ctx.save_for_backward(stamp, ctx.bound.operation.steps_in(ctx.form, outputs), *tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*(x for x in outputs if not _is_inexact(x)))

    @staticmethod
    def backward(ctx: Any, *given: Any) -> tuple[Any, ...]:
        bound, (stamp, steps, *tensors), given = ctx.bound, ctx.saved_tensors, given[:-1]
        _refuse_old_vmap(given)
        xp, values = Arrays(tensors, stamp), bound.filled(tensors)
        needed = _moving(xp, bound, values, [is_so or None for is_so in ctx.needs_input_grad[2:]])
        wanted, found = [at for at, x in enumerate(needed) if x], dict[int, Any]()
        if wanted and any(x is not None for x in given):
            found = rules.cotangents(xp, bound.operation, ctx.form, values, given, wanted, steps)
        adjoints = (found[at].to(values[at].device) if at in found else None for at in bound.places)
        return None, None, *adjoints

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[Any, ...]:
        _refuse_old_vmap(tangents)
        bound, tensors = ctx.bound, ctx.saved_tensors
        xp, values = Arrays(tensors), bound.filled(tensors)
        moving = _moving(xp, bound, values, tangents[2:])
        found = rules.tangents(xp, bound.operation, ctx.form, values, moving)[1]
        return *(x if is_so else None for x, is_so in zip(found, ctx.is_inexact, strict=True)), None

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], bound: Bound, stamp: Any, *tensors: Any) -> Any:
        xp, values, spread = Arrays(tensors, stamp), bound.filled(tensors), bound.spread(axes[2:])

        def one_by_one(function: Any, stacks: list[Any]) -> list[Any]:
            if rows := [function(*items) for items in zip(*stacks, strict=True)]:
                return [torch.stack(column) for column in zip(*rows, strict=True)]
            single = [
                x if axis is None else x.new_empty(x.shape[:axis] + x.shape[axis + 1 :])
                for x, axis in zip(values, spread, strict=True)
            ]
            forms = rules.output_forms(xp, bound.operation, single)
            return [xp.zeros((0, *shape), dtype) for shape, dtype in forms]

        outputs = rules.mapped(xp, bound.operation, values, spread, one_by_one)
        return (*outputs, None), (*[0] * len(outputs), None)


def _refuse_old_vmap(tensors: Sequence[Any]) -> None:
    if any(x is not None and is_legacy_batchedtensor(x) for x in tensors):
        raise ArgumentTypeError(
            "vectorize=True and is_grads_batched=True use an old vmap, which no library can "
            "extend. Use torch.func.jacrev, jacfwd, hessian or vmap, or leave the option out."
        )


def _moving(xp: Arrays, bound: Bound, values: Sequence[Any], items: Sequence[Any]) -> list[Any]:
    """Something for each tensor, at the places of those that can have a derivative."""
    spread = enumerate(bound.spread(items))
    return [
        x if x is not None and rules.has_floats(xp, bound.operation, at, values[at]) else None
        for at, x in spread
    ]
