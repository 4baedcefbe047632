"""Kernels as one autograd function of PyTorch, whose derivatives and maps are that one again."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from shoal._array.creation import asarray
from shoal._gradients import rules
from shoal._gradients.bound import Bound, Handles
from shoal._gradients.namespaces import Namespace
from shoal._gradients.operations import Operation
from shoal._ir.types import DType, resolve_name
from shoal._runtime.bridges import is_transformed, library_of
from shoal._runtime.views import Shape

_traced = Handles()


class Arrays(Namespace):
    """The operations on tensors, which make new ones on a GPU if one of `tensors` is there."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        super().__init__(torch)
        self._device = next((x.device for x in tensors if x.is_cuda), tensors[0].device)

    def owns(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor)

    def dtype(self, x: Any) -> DType:
        if not self.owns(x):
            return super().dtype(x)
        name: str = resolve_name(str(x.dtype).removeprefix("torch."))
        return np.dtype(name)

    def apply(self, operation: Operation, values: Sequence[Any], written: Any = None) -> list[Any]:
        if not any(is_transformed(x) for x in values if self.owns(x)):
            return self.run(operation, values, written)
        bound = Bound(operation, values, self.owns)
        return list(_Call.apply(bound, *(values[at] for at in bound.places)))

    def run(self, operation: Operation, values: Sequence[Any], written: Any = None) -> list[Any]:
        """`apply`, for tensors that have memory and need no gradient."""
        return [self._tensor(x) for x in super().apply(operation, values, written)]

    def assign(self, target: Any, x: Any) -> None:
        if self.owns(target):
            target.copy_(x)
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

    def _tensor(self, x: Any) -> Any:
        return x if self.owns(x) else torch.from_dlpack(asarray(x).copy()).to(self._device)


def _theirs(dtype: DType) -> Any:
    return getattr(torch, dtype.name)


@torch.library.custom_op("shoal::call", mutates_args=())
def _in_graph(number: int, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    bound: Bound = _traced[number]
    return Arrays(tensors).run(bound.operation, bound.filled([x.detach() for x in tensors]))


@_in_graph.register_fake
def _outputs_in_graph(number: int, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    bound, xp = _traced[number], Arrays(tensors)
    return [
        xp.zeros(*form) for form in rules.output_forms(xp, bound.operation, bound.filled(tensors))
    ]


class _Call(torch.autograd.Function):
    """A bound operation, applied to its tensors."""

    @staticmethod
    def forward(bound: Bound, *tensors: Any) -> tuple[Any, ...]:
        library: Any = library_of(tensors[0])
        if any(map(library.is_abstract, tensors)):
            return tuple(_in_graph(_traced.number(bound, bound), list(tensors)))
        return tuple(Arrays(tensors).run(bound.operation, bound.filled(tensors)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.bound, *tensors = inputs
        ctx.form = Arrays(tensors).form(ctx.bound.operation, ctx.bound.filled(tensors))
        ctx.is_inexact = [x.is_floating_point() or x.is_complex() for x in output]
        ctx.save_for_backward(ctx.bound.operation.steps_in(ctx.form, output), *tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(
            *(x for x, is_so in zip(output, ctx.is_inexact, strict=True) if not is_so)
        )

    @staticmethod
    def backward(ctx: Any, *given: Any) -> tuple[Any, ...]:
        bound, (steps, *tensors) = ctx.bound, ctx.saved_tensors
        xp, values = Arrays(tensors), bound.filled(tensors)
        needed = _moving(xp, bound, values, [is_so or None for is_so in ctx.needs_input_grad[1:]])
        wanted, found = [at for at, x in enumerate(needed) if x], dict[int, Any]()
        if wanted and any(x is not None for x in given):
            found = rules.cotangents(xp, bound.operation, ctx.form, values, given, wanted, steps)
        return None, *(
            found[at].to(values[at].device) if at in found else None for at in bound.places
        )

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        bound, tensors = ctx.bound, ctx.saved_tensors
        xp, values = Arrays(tensors), bound.filled(tensors)
        moving = _moving(xp, bound, values, tangents)
        found = rules.tangents(xp, bound.operation, ctx.form, values, moving)[1]
        return tuple(x if is_so else None for x, is_so in zip(found, ctx.is_inexact, strict=True))

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], bound: Bound, *tensors: Any) -> Any:
        def one_by_one(function: Any, stacks: list[Any]) -> list[Any]:
            rows = [function(*items) for items in zip(*stacks, strict=True)]
            return [torch.stack(column) for column in zip(*rows, strict=True)]

        values = bound.filled(tensors)
        outputs = rules.mapped(
            Arrays(tensors), bound.operation, values, bound.spread(axes[1:]), one_by_one
        )
        return tuple(outputs), (0,) * len(outputs)


def _moving(xp: Arrays, bound: Bound, values: Sequence[Any], items: Sequence[Any]) -> list[Any]:
    """Something for each tensor, at the places of those that can have a derivative."""
    spread = enumerate(bound.spread(items))
    return [
        x if x is not None and rules.has_floats(xp, bound.operation, at, values[at]) else None
        for at, x in spread
    ]
