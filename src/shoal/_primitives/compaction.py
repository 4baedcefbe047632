"""Plans and runs the finding of a mask's indices, and moves by them."""

import ctypes
import math
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache, partial
from typing import Any

from shoal._errors import ArgumentTypeError, ArgumentValueError, GraphError
from shoal._ir.program import Param
from shoal._ir.types import INT64, DType, category
from shoal._kernel.dispatch import Dispatcher, dispatched
from shoal._kernel.live_samples import NOT_BATCHED
from shoal._kernel.recent import Recent
from shoal._kernel.submission import Submission, handed_over, require_paired, submission_for
from shoal._primitives.addressing import ROWS, SET, SOURCE, TARGET, Strides, walks
from shoal._primitives.selecting import CopySetBack, FindIndices, Move, MoveEntries
from shoal._primitives.sequences import LaunchSequence
from shoal._runtime.allocation import allocate, allocate_pinned
from shoal._runtime.bridges import VIEWS, Given, given
from shoal._runtime.bridges.library import Library
from shoal._runtime.channels import Channel
from shoal._runtime.devices import CPU, Device
from shoal._runtime.threading_state import refuse_if_recording, this_thread
from shoal._runtime.transcript import Origin
from shoal._runtime.views import Shape, View, dense_strides, form_of

# The copy learns its length on the device, and often has nothing to do. This only sizes its launch.
_MOST_ADOPTERS = 2**21

_plans: Recent[LaunchSequence] = Recent(1024)
_GATHERS = Dispatcher()


def compact(x: Any, mask: Any, *, out: Any = None) -> Any:
    """`x[mask]`: the entries where the mask is true, in order. It waits, to learn their number.

    The mask's shape is that of the leading axes of `x`. With `out=`, which needs room for them,
    the result is the part of `out` that was filled.
    """
    refuse_if_recording("compact cannot learn its length", "Use a shoal.ActiveSet.")
    return _GATHERS(_gathered, None, x, mask, *_indices_of(mask), out)


@dispatched
def _indices_of(mask: Any) -> tuple[View, int]:
    """The words of the set of a mask's indices, and how many those are."""
    chooser = checked_mask(mask)
    call = submission_for([chooser._replace(library=VIEWS)])
    words, count = (
        call.result((1 + chooser.view.size,), INT64),
        _COUNTS.empty((), INT64, call.channel),
    )
    call.waits = True
    find(call, chooser.view, words, count)
    return words, handed_over(count, _COUNTS)


class _Counts(Library):
    """Whole numbers that a kernel writes straight to the host's memory, which saves a copy."""

    def empty(self, shape: Shape, dtype: DType, channel: Channel) -> View:
        channel.refuse_if_capturing("asked for the length of a compaction")
        if channel.device is CPU:
            return allocate(shape, dtype, channel)
        view = allocate_pinned(shape, dtype, channel, channel.device)
        view.device = channel.device
        return view

    def view_maker(self, shape: Shape, dtype: DType, device: Device) -> Callable[[Channel], View]:
        return partial(self.empty, shape, dtype)

    def result(self, view: View) -> int:
        return ctypes.c_int64.from_address(view.pointer).value


_COUNTS = _Counts()


def _gathered(x: Any, mask: Any, words: View, count: int, out: Any, is_noted: bool) -> Any:
    source, chooser = given(x, "x"), checked_mask(mask)
    leading = chooser.view.shape
    if not leading or source.view.shape[: len(leading)] != leading:
        raise ArgumentValueError(
            f"The mask has shape {leading}, but x's shape, {source.view.shape}, does not start so."
        )
    require_paired(slice(len(leading)), x=source, mask=chooser)
    target = None if out is None else given(out, "out")
    call = submission_for([source, chooser, *([target] if target else [])])
    if target:
        if not target.view.shape or target.view.shape[0] < count:
            raise ArgumentValueError(
                f"out has shape {target.view.shape}, but the mask keeps {count:,} entries."
            )
        target = given(out[:count], "out")
    result = move(call, Move.GATHER, source.view, leading, count, target, call.input(words))
    if (transcript := this_thread.transcript) and is_noted and count and not target:
        # Its launch is the same up to the next power of two. The mask's form had a say.
        most = 1 << count.bit_length()
        transcript.lengths[transcript.results[-1].view] = Origin((3,), None, most // 2, most - 1)
        transcript.inspected.append(mask)
    return result


def checked_mask(mask: Any) -> Given:
    found = given(mask, "mask")
    if category(found.view.dtype) != "b" and found.view.size:
        raise ArgumentTypeError(
            f"A mask holds bools, not {found.view.dtype}. Pass a comparison, such as mask != 0."
        )
    return found


def find(call: Submission, mask: View, words: View, count: View | None = None) -> None:
    """Narrow the set in `words` by a mask. With `count`, write a new set and its size."""
    mask = call.input(mask)
    _finding(*form_of(mask), count is None).run(call, [mask, count, None, words])


@lru_cache(maxsize=1024)
def _finding(
    device: Device, dtype: DType, shape: Shape, strides: Shape, narrows: bool
) -> LaunchSequence:
    (walk,), sizes = walks((), shape, (), {SOURCE: Strides(dtype, (), strides)})
    plan = LaunchSequence("ActiveSet.update" if narrows else "compact", device, partial(_cut, []))
    size = math.prod(shape)
    if narrows:
        plan.reserve(2 + size)
    plan.add_scan(FindIndices(walk, narrows), 1, max(1, size), sizes)
    if narrows:
        plan.add(CopySetBack(), min(1 + size, _MOST_ADOPTERS), {})
    return plan


def move(
    call: Submission,
    how: Move,
    source: View,
    leading: Shape,
    length: int,
    out: Given | None,
    words: View,
) -> Any:
    """From the entries of `source`, whose axes are `leading`, to `length` entries of the result."""
    entry = source.shape[len(leading) :]
    target = call.output((length, *entry), source.dtype, out, is_partial=True)
    source = call.input(source, out is not None and source.overlaps(target))
    # The code stops at the set's count, so one plan serves compactions to many lengths.
    length = length and min(math.prod(leading), 1 << length.bit_length())
    key = how, leading, length, form_of(source), target.dtype, target.strides
    if (plan := _plans.get(key)) is None:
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
        plan = LaunchSequence(f"ActiveSet.{name}", call.device, partial(_cut, [TARGET]))
        plan.add(MoveEntries(reading, writing, how), length * sizes[ROWS], sizes)
        _plans.put(key, plan)
    return plan.run(call, [source, target, None, words])


def _cut(
    derived: list[int], batched: Collection[int], words: Mapping[Param, int]
) -> tuple[dict[Param, int], list[int]]:
    if SET not in batched:
        raise GraphError(NOT_BATCHED)
    return {}, derived
