"""Chooses how to take values that could mean two things, by the function's use of them."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from shoal._errors import ArgumentTypeError, ArgumentValueError, CompileError, Error
from shoal._frontend.entry import Trace
from shoal._frontend.quiet import quietly
from shoal._frontend.values import describe
from shoal._ir.annotations import Role
from shoal._kernel.binding import batch
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.binding.reading import LABELS, Reading
from shoal._kernel.binding.signature import Parameters
from shoal._kernel.binding.statics import family_of
from shoal._kernel.definition import Definition
from shoal._kernel.lifting.families import with_lifted
from shoal._kernel.options import Options
from shoal._kernel.recent import Recent
from shoal._kernel.tracing import TracedSource
from shoal._runtime.bridges import is_transformed
from shoal._runtime.threading_state import unrepeatable
from shoal._runtime.views import View

_T = TypeVar("_T")
Flips = frozenset[str]

_MOST_TRIES = 24
_MISREADINGS = (CompileError, ArgumentTypeError, ArgumentValueError)
_chosen: Recent[Flips] = Recent(1024)
_elementwise: Recent[bool] = Recent(1024)


def read(
    definition: Definition,
    options: Options,
    parameters: Parameters,
    values: Sequence[Any],
    is_hasty: bool = False,
) -> Reading:
    """How a kernel takes a call's values.

    If it `is_hasty`, a first reading that worked before is not traced, and so may be refused.
    """
    if not isinstance(source := definition.source, TracedSource):
        return Reading(parameters, values, None)
    reading = functools.partial(Reading, parameters, values, source.signature.defaults)
    if not (first := reading()).doubts:
        return first

    def traced(each: Reading) -> Trace:
        _layouts(arguments := _outlined(each))
        return source.find(with_lifted(definition, arguments, options)).contract

    key = _key(source.function, first)
    if (flips := _chosen.get(key)) is None or flips or not is_hasty:
        flips = first_that_works(source.function, first, reading, traced, lambda x: not x.gaps)[0]
    chosen = reading(flips) if flips else first
    if (passed := sorted(chosen.sequences - flips)) and not _broadcasts(chosen):
        # What takes a default's place is seen whole if it does not fit the others.
        for more in itertools.islice(_subsets(passed), _MOST_TRIES):
            with suppress(*_MISREADINGS):
                if _broadcasts(other := reading(flips | more)):
                    traced(other)
                    return other
    if not chosen.wholes - flips:
        return chosen
    # A sequence that only adds an axis to the results is a batch, if it fits the others.
    spread = reading(flips | chosen.wholes)
    if _elementwise.get(key) is None:
        _elementwise.put(key, False)
        with suppress(*_MISREADINGS):
            pairs = zip(traced(chosen).outputs, traced(spread).outputs, strict=False)
            _elementwise.put(key, any(len(a.shape) > len(b.shape) for a, b in pairs))
    return spread if _elementwise.get(key) and _broadcasts(spread) else chosen


def first_that_works(
    functions: Any,
    first: Reading,
    reading: Callable[[Flips], Reading],
    use: Callable[[Reading], _T],
    is_whole: Callable[[_T], bool] = lambda _: True,
) -> tuple[Flips, _T]:
    """Try readings, from the one that last worked for such functions to ever less likely ones.

    One that works only in part is taken if none is whole.
    """
    if not first.doubts:
        return frozenset(), use(first)
    key, errors, partial = _key(functions, first), dict[Flips, Error](), dict[Flips, _T]()
    for flips in itertools.islice(_candidates(key, first, reading), _MOST_TRIES):
        if flips not in errors and flips not in partial:
            try:
                partial[flips] = found = use(reading(flips) if flips else first)
            except _MISREADINGS as error:
                errors[flips] = error
                unrepeatable()
                continue
            if is_whole(found) or flips == _chosen.get(key):
                return _chosen.put(key, flips), found
    for flips, found in partial.items():
        return _chosen.put(key, flips), found
    raise _most_telling(errors, first, reading)


def _candidates(key: Any, first: Reading, reading: Callable[[Flips], Reading]) -> Iterator[Flips]:
    yield _chosen.get(key) or frozenset()
    doubts = dict(first.doubts)
    labels = doubts.keys() & {LABELS}
    yield from map(frozenset, ((), labels, first.wholes, first.sequences, first.named))
    doubts |= reading(frozenset(doubts)).doubts  # a structure's fields may raise more
    yield from _subsets([*doubts])


def _subsets(names: Sequence[str]) -> Iterator[Flips]:
    """The smaller come first, but for the whole."""
    for count in range(1, len(names) + 1):
        yield from map(frozenset, itertools.combinations(names, count))
        yield frozenset(names)


def _most_telling(
    errors: dict[Flips, Error], first: Reading, reading: Callable[[Flips], Reading]
) -> Error:
    """What has names is most likely meant to be read by them."""
    error = errors.get(frozenset({LABELS}), errors[frozenset()])
    as_batches = {p.name for p in first.parameters if p.structure is None} & first.named
    if (other := errors.get(frozenset(as_batches), error)) is error or str(other) == str(error):
        return error
    if isinstance(error, CompileError):
        return other
    names = " and ".join(sorted(as_batches))
    return type(error)(f"{error}\nNor can {names} be read by name: {other}")


def explained(error: CompileError, parameters: Parameters, values: Sequence[Any]) -> CompileError:
    """An error that speaks of a string or a dict also says which argument that is."""
    first_line, *rest = str(error).splitlines()
    for p, value in zip(parameters, values, strict=True):
        is_suspect = p.annotation.role is Role.NUMBER and isinstance(value, str | dict)
        if is_suspect and f" {describe(value)}" in first_line and "apply" in first_line:
            hint = f"The argument {p.name!r} is {describe(value)}, and no number."
            error.args = ("\n".join([f"{first_line} {hint}", *rest]),)
    return error


def _key(functions: Any, reading: Reading) -> Any:
    pairs = zip(reading.parameters, reading.values, strict=True)
    statics = tuple(x for p, x in pairs if p.annotation.role is Role.STATIC)
    return (
        reading.parameters,
        *reading.doubts,
        *map(type, reading.values),
        family_of((functions, *statics)),
    )


def _outlined(reading: Reading) -> Arguments:
    """Arguments that compile alike. They use up no seed, and need no array's memory."""

    def outline(role: Role, x: Any) -> Any:
        if role is Role.STATIC or x is None:
            return x
        if role is Role.RNG:
            return 0
        if is_transformed(x) or isinstance(x, getattr(sys.modules.get("dask.array"), "Array", ())):
            dtype = np.dtype(str(x.dtype).removeprefix("torch.").replace("bfloat16", "float32"))
            return np.broadcast_to(np.zeros((), dtype), tuple(x.shape))
        return x

    roles = (p.annotation.role for p in reading.parameters)
    values = list(map(outline, roles, reading.values))
    found: Arguments = quietly(Arguments, reading.parameters, values)  # the call itself warns
    return found


def _layouts(arguments: Arguments) -> list[batch.Layout]:
    """Raises if an array does not fit its annotation."""
    return [
        batch.Layout(p.name, x.shape, x.strides, batch.own_axes(p, x))
        for x, (p, _, _) in zip(arguments.operands, arguments.sources, strict=True)
        if isinstance(x, View)
    ]


def _broadcasts(reading: Reading) -> bool:
    with suppress(*_MISREADINGS):
        batch.batch_shape(_layouts(_outlined(reading)), None)
        return True
    return False
