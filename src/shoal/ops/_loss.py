"""`mse_grad`: a sum that writes the gradient as it reads its elements."""

import dataclasses
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from shoal._errors import ArgumentValueError
from shoal._ir.builder import Builder
from shoal._ir.fold import FoldKind
from shoal._ir.nodes import Value, const
from shoal._ir.program import Param
from shoal._ir.types import common_dtype
from shoal._kernel.dispatch import dispatched
from shoal._kernel.recent import Recent
from shoal._kernel.submission import require_paired, submission_for
from shoal._primitives import algebra
from shoal._primitives.addressing import INIT, LENGTH, SET, SOURCE, TARGET, Strides, Walk, walks
from shoal._primitives.folds import add_levels
from shoal._primitives.reducing import ReduceOrScan
from shoal._primitives.sequences import LaunchSequence
from shoal._primitives.stages import State
from shoal._runtime.bridges import given
from shoal.ops._common import computed_in, floats

# These take the places of operands that a plain sum does not use.
_WANTED, _GRADIENT = INIT, SET
_plans: Recent[LaunchSequence] = Recent(256)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _SquaredError(ReduceOrScan):
    """A sum whose first level reads two arrays, and writes the gradient."""

    wanted: Walk
    gradient: Walk

    def read(self, b: Builder, row: Value, position: Value) -> State:
        if self.level:
            return super().read(b, row, position)
        (type,) = self.types
        y, wanted = (
            b.cast(each.load(b, row, position)[0], type) for each in (self.source, self.wanted)
        )
        error = b.emit("sub", y, wanted)
        self.gradient.store(b, row, position, [b.emit("add", error, error)])
        return [b.emit("mul", error, error)]

    def start(self, b: Builder) -> State:
        return [const(self.types[0], 0)]


@dispatched
def mse_grad(y: Any, target: Any, *, out: Any = None) -> Any:
    """`2 * (y - target)` and the sum of the squared differences, in one pass.

    The sum is float32, unless an input is float64.
    """
    arrays = [floats(y, "y"), floats(target, "target")]
    shape, dtypes = arrays[0].view.shape, [each.view.dtype for each in arrays]
    if arrays[1].view.shape != shape:
        raise ArgumentValueError(f"y has shape {shape}, but target has {arrays[1].view.shape}.")
    require_paired(y=arrays[0], target=arrays[1])
    if out is not None and not (isinstance(out, tuple) and len(out) == 2):
        raise ArgumentValueError("out is a pair, for the gradient and the sum. Either may be None.")
    outs = [None if each is None else given(each, "out") for each in out or (None, None)]
    call = submission_for([*arrays, *filter(None, outs)])
    gradient = call.output(shape, common_dtype(*dtypes), outs[0])
    total = call.output((), computed_in(*dtypes), outs[1])
    if gradient.overlaps(total) or "c" in (gradient.dtype.kind, total.dtype.kind):
        raise ArgumentValueError("out needs two separate arrays of real numbers.")
    a, b = (
        call.input(view, view.overlaps(gradient) and not view.is_same(gradient))
        for view in (each.view for each in arrays)
    )
    key = call.device, shape, *((view.dtype, view.strides) for view in (a, b, gradient, total))
    if (plan := _plans.get(key)) is None:
        views = {SOURCE: a, _WANTED: b, _GRADIENT: gradient}
        strides = {at: Strides(view.dtype, (), view.strides) for at, view in views.items()}
        strides[TARGET] = Strides(total.dtype, (), (0,) * len(shape))
        (reading, wanted, writing, summed), words = walks((), shape, (), strides)
        adding = algebra.named("sum", computed_in(*dtypes))
        code = _SquaredError(
            adding,
            reading,
            summed,
            True,
            False,
            FoldKind.REDUCE,
            False,
            wanted=wanted,
            gradient=writing,
        )
        plan = LaunchSequence("ops.mse_grad", call.device, partial(_cut, shape))
        add_levels(plan, code, 1, words[LENGTH], words)
        _plans.put(key, plan)
    return plan.run(call, [a, total, b, gradient])


def _cut(shape: tuple[int, ...], batched: Collection[int], words: Mapping[Param, int]) -> Any:
    return {LENGTH: words[LENGTH] // shape[0]}, [_GRADIENT]
