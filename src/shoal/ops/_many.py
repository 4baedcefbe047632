"""Operations on many tensors in a few launches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from shoal._array import moving
from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._ir.annotations import Accumulator
from shoal._ir.types import BOOLEAN, INT64, category
from shoal._kernel.dispatch import dispatched
from shoal._kernel.kernel import kernel
from shoal._kernel.merging import merged
from shoal._kernel.submission import submission_for
from shoal._runtime.allocation import allocate
from shoal._runtime.bridges import Given, given
from shoal._runtime.submitting import submit
from shoal._runtime.threading_state import note_read_on_host
from shoal.ops._common import first, optional


@kernel
def _cast(x: Any) -> Any:
    return x


@kernel(math="exact")
def _unscale(x: Any, scale: Any, count: Accumulator, target: Any) -> Any:
    y = target.dtype.type(x / scale)
    if not np.isfinite(y):
        count[()] += 1
    return y


@kernel
def _is_set(count: Any, before: Any) -> Any:
    return count != 0 if before is None else (count != 0) | (before != 0)


def tensors_of(arrays: Any, name: str) -> list[Given]:
    if not isinstance(arrays, list | tuple):
        raise ArgumentTypeError(f"{name} must be a list of arrays, not a {type(arrays).__name__}.")
    found = [given(array, f"{name}[{at}]") for at, array in enumerate(arrays)]
    for at, each in enumerate(found):
        if category(each.view.dtype) != "f":
            raise ArgumentTypeError(f"{name}[{at}] holds {each.view.dtype}. Convert it to floats.")
    return found


@dispatched
def cast_many(
    tensors: Sequence[Any], dtype: DTypeLike | None = None, *, out: Any = None
) -> list[Any]:
    """A list of the tensors in another float type: `dtype`, or the types of the arrays in `out`."""
    sources = tensors_of(tensors, "tensors")
    if (dtype is None) == (out is None) or (
        dtype is not None and category(moving.checked_dtype(dtype)) != "f"
    ):
        raise ArgumentTypeError("cast_many needs either a float dtype, or out.")
    targets = None if out is None else _matching(out, sources)
    call = submission_for([*sources, *(targets or ())])
    rows = []
    for at, (_, view, _) in enumerate(sources):
        wanted = view.dtype if dtype is None else moving.checked_dtype(dtype)
        rows.append(
            (
                [call.input(view)],
                [call.output(view.shape, wanted, targets[at] if targets else None)],
            )
        )
    results = call.submit(merged(_cast, rows))
    return [results] if len(sources) == 1 else list(results)


@dispatched
def unscale_many(tensors: Sequence[Any], scale: Any, flag: Any = None, *, out: Any = None) -> Any:
    """Divides each tensor by `scale`, in place or into `out`, and returns a flag on the device.

    The flag is true if a quotient is infinite or NaN. If a `flag` is given, it is set in that case,
    and never cleared. `scale` is a number, or an array without axes.
    """
    sources, divisor = tensors_of(tensors, "tensors"), given(scale, "scale")
    targets, flags = sources if out is None else _matching(out, sources), optional(flag)
    if (
        divisor.view.shape
        or divisor.view.dtype.kind == "c"
        or any(each.view.size != 1 for each in flags)
    ):
        raise ArgumentValueError("scale must be one real number, and flag an array of one element.")
    is_number = not divisor.library.names_results
    note_read_on_host(scale if is_number else None)
    call = submission_for([*sources, *targets, *flags], [] if is_number else [divisor])
    found = call.output(
        flags[0].view.shape if flags else (), BOOLEAN, first(flags), is_partial=True
    )
    by, count = (
        float(scale) if is_number else call.input(divisor.view),
        allocate((), INT64, call.channel),
    )
    inputs = [call.input(each.view) for each in sources]
    results = [call.changed(each.view, is_partial=False) for each in targets]
    rows = [([x, by, count, y], [y]) for x, y in zip(inputs, results, strict=True)]
    launches = merged(_unscale, rows)
    call.begin()
    moving.assign(count, 0, call.channel)
    submit(call.channel, launches)
    _is_set.options(stream=call.channel)(count, found if flags else None, out=found)
    return call.submit()


def _matching(out: Any, sources: list[Given]) -> list[Given]:
    targets = tensors_of(out, "out")
    if [each.view.shape for each in targets] != [each.view.shape for each in sources]:
        raise ArgumentValueError("out needs an array of the same shape for each of the tensors.")
    return targets
