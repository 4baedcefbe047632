"""Plans and runs the finding of a mask's indices, and moves by them."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from shoal._array import moving
from shoal._errors import ArgumentTypeError, ArgumentValueError, GraphError
from shoal._ir.program import Param
from shoal._ir.types import INT64, category
from shoal._kernel.plan import Target
from shoal._kernel.recent import Recent
from shoal._kernel.selection import NOT_BATCHED
from shoal._kernel.task import Task, given
from shoal._primitives.addressing import ROWS, SET, SOURCE, TARGET, Strides, walks
from shoal._primitives.folds import run
from shoal._primitives.selecting import Adopting, Finding, Move, Moving
from shoal._primitives.steps import Steps
from shoal._runtime.allocation import allocate
from shoal._runtime.threading_state import refuse_if_recording
from shoal._runtime.views import Shape, View, dense_strides

_plans: Recent[Steps] = Recent(1024)


def compact(x: Any, mask: Any, *, out: Any = None) -> Any:
    """`x[mask]`: the entries where the mask is true, in order. It waits, to learn their number.

    The mask's shape is that of the leading axes of `x`. With `out=`, which needs room for them,
    the result is the part of `out` that was filled.
    """
    refuse_if_recording("compact cannot learn its length", "Use a shoal.ActiveSet.")
    source, chooser = given(x, "x"), checked_mask(mask)
    leading = chooser.view.shape
    if not leading or source.view.shape[: len(leading)] != leading:
        raise ArgumentValueError(
            f"The mask has shape {leading}, but x's shape, {source.view.shape}, does not start so."
        )
    target = None if out is None else given(out, "out")
    task = Task([source, chooser, *([target] if target else [])])
    words = allocate((1 + chooser.view.size,), INT64, task.stream)
    find(Task([], [chooser], task.device, task.stream), chooser.view, words, narrows=False)
    count = int(moving.to_numpy(words.like(words.as_numpy()[:1]))[0])
    if target:
        if not target.view.shape or target.view.shape[0] < count:
            raise ArgumentValueError(
                f"out has shape {target.view.shape}, but the mask keeps {count:,} entries."
            )
        target = given(out[:count], "out")
    return move(task, Move.GATHER, source.view, leading, count, target, words)


def checked_mask(mask: Any) -> Target:
    found = given(mask, "mask")
    if category(found.view.dtype) != "b" and found.view.size:
        raise ArgumentTypeError(
            f"A mask holds bools, not {found.view.dtype}. Pass a comparison, such as mask != 0."
        )
    return found


def find(task: Task, mask: View, words: View, narrows: bool) -> None:
    mask = task.input(mask)
    key = task.device, mask.dtype, mask.shape, mask.strides, narrows
    if (plan := _plans.get(key)) is None:
        (walk,), sizes = walks((), mask.shape, (), {SOURCE: Strides(mask.dtype, (), mask.strides)})
        plan = Steps("ActiveSet.update" if narrows else "compact", task.device, partial(_cut, []))
        if narrows:
            plan.reserve(2 + mask.size)
        plan.add_scan(Finding(walk, narrows), 1, max(1, mask.size), sizes)
        if narrows:
            plan.add(Adopting(), 1 + mask.size, {})
        _plans.put(key, plan)
    run(plan, task, [mask, None, None, words])


def move(
    task: Task,
    how: Move,
    source: View,
    leading: Shape,
    length: int,
    out: Target | None,
    words: View,
) -> Any:
    """From the entries of `source`, whose axes are `leading`, to `length` entries of the result."""
    entry = source.shape[len(leading) :]
    target = task.output((length, *entry), source.dtype, out, is_partial=True)
    source = task.input(source, source.overlaps(target))
    layouts = [(view.dtype, view.shape, view.strides) for view in (source, target)]
    if (plan := _plans.get(key := (task.device, how, leading, *layouts))) is None:
        flat = tuple(target.strides[0] * step for step in dense_strides(leading))
        arrays = {
            SOURCE: Strides(
                source.dtype, source.strides[len(leading) :], source.strides[: len(leading)]
            ),
            TARGET: Strides(target.dtype, target.strides[1:], flat),
        }
        # A scatter's source may be shorter than its target, but then has one axis.
        (reading, writing), sizes = walks(entry, leading if leading[1:] else (2,), (), arrays)
        name = "scatter" if how is Move.SCATTER else "gather"
        plan = Steps(f"ActiveSet.{name}", task.device, partial(_cut, [TARGET]))
        plan.add(Moving(reading, writing, how), length * sizes[ROWS], sizes)
        _plans.put(key, plan)
    return run(plan, task, [source, target, None, words])


def _cut(
    derived: list[int], batched: Collection[int], words: Mapping[Param, int]
) -> tuple[dict[Param, int], list[int]]:
    if SET not in batched:
        raise GraphError(NOT_BATCHED)
    return {}, derived
