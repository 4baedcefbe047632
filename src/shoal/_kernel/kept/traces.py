"""Finds a trace in the cache on disk, or makes it and puts it there.

Under a portrait of the function and its arguments, one record lists what the latest traces went on
to read. Each trace is under the portrait with those values too. So a process finds a trace only if
it would have read all the same things, and it reads nothing that the front end would not have.
"""

import base64
import builtins
import itertools
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal._errors import warnings_given
from shoal._frontend.contract import OutputForm
from shoal._frontend.entry import Argument, Operand, Trace
from shoal._frontend.exclusive import run_alone
from shoal._frontend.quiet import quietly
from shoal._frontend.staleness import is_unchanged
from shoal._frontend.strings import Texts, texts_of
from shoal._frontend.structures import Structure, opened
from shoal._frontend.tracer import Dependency
from shoal._ir import flat
from shoal._ir.program import Site
from shoal._ir.types import DType
from shoal._kernel.kept.portrait import Portrait, Unportrayable
from shoal._kernel.kept.reads import Read, read_of, repeated
from shoal._runtime import cache
from shoal._runtime.log import logger

# A quicker trace is made again, which costs little more than finding it.
LEAST_SECONDS = 0.02
_MOST_INQUIRIES = 16
_CHECK_DIGITS = 8
_PLAIN: dict[Any, type] = {cls.__name__: cls for cls in (tuple, dict, SimpleNamespace)}
_LARGEST_TABLE = 4 << 20  # in bytes
# An object that is unlike its class may fail in any of these ways as it is looked into.
_REFUSALS = (Unportrayable, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


class Request(NamedTuple):
    """What the front end is given."""

    function: FunctionType
    arguments: Sequence[Argument]
    operands: Sequence[Operand]
    working: DType


class _Inquiry(NamedTuple):
    """What a trace has read beyond its request's types: extents, numbers and objects."""

    extents: dict[tuple[int, int], int]
    numbers: dict[int, int]
    reads: list[tuple[Read, str]]  # each with the start of the portrait's digest after it


def found_or_made(request: Request, make: Callable[[], Trace]) -> Trace:
    name = request.function.__name__
    with suppress(*_REFUSALS):
        found: Trace | None = run_alone(quietly, _find, request)
        if found is not None:
            logger.debug("%s: its trace is in the cache", name)
            return found
    started, warnings = time.perf_counter(), warnings_given[0]
    traced = make()
    if time.perf_counter() - started >= LEAST_SECONDS and warnings == warnings_given[0]:
        try:
            records = run_alone(quietly, _records, request, traced)
        except _REFUSALS as error:
            logger.debug("%s: its trace is not kept, because of %s", name, error)
        else:
            for key, record in records:
                cache.write_record(key, record)
    return traced


def _find(request: Request) -> Trace | None:
    # A portrait may take longer than a trace, so first ask whether any was kept.
    if not cache.read_record(_marker(request)):
        return None
    portrait, dependencies = _portrait_of(request), list[Dependency]()
    alike = [each for each in _inquiries(portrait) if _has_sizes_of(request, each)]
    while alike and (at := len(dependencies)) < len(alike[0].reads):
        read, _ = alike[0].reads[at]
        dependencies.append(repeated(read, portrait))
        portrait.add(dependencies[-1].value)
        step = read, portrait.digest[:_CHECK_DIGITS]
        alike = [each for each in alike if each.reads[at : at + 1] == [step]]
    record = cache.read_record(_key(portrait, alike[0])) if alike else None
    return record and _restored(record, portrait, alike[0], dependencies)


def _inquiries(portrait: Portrait) -> list[_Inquiry]:
    """Those of the latest traces of a request."""
    return [
        _Inquiry(
            {(at, axis): extent for (at, axis), extent in extents},
            dict(numbers),
            [(Read(*read), check) for read, check in reads],
        )
        for extents, numbers, reads in cache.read_record(("reads", portrait.digest)) or ()
    ]


def _has_sizes_of(request: Request, inquiry: _Inquiry) -> bool:
    operands = request.operands
    extents = {(at, axis): operands[at].shape[axis] for at, axis in inquiry.extents}
    numbers = {at: int(operands[at].number) for at in inquiry.numbers}
    return (extents, numbers) == inquiry[:2]


def _restored(
    record: Any, portrait: Portrait, inquiry: _Inquiry, dependencies: list[Dependency]
) -> Trace:
    sites = [Site(a, b, _renamed(where, portrait, back=True)) for a, b, where in record["sites"]]
    function, form = flat.restore(record["function"], sites), record["form"]
    classes = _PLAIN | {at: portrait.objects[at] for at in record["classes"]}
    return Trace(
        outputs=[OutputForm(output.shape, output.dtype) for output in function.outputs],
        rebuild=lambda arrays: _rebuilt(form, classes, arrays),
        output_names=record["output_names"],
        captured=[
            portrait.objects[x] if type(x) is int else _table(*x) for x in record["captured"]
        ],
        made=frozenset(at for at, x in enumerate(record["captured"]) if type(x) is not int),
        pinned_extents=inquiry.extents,
        dependencies=dependencies,
        narrowings={(at, np.dtype(name)) for at, name in record["narrowings"]},
        pinned_numbers=inquiry.numbers,
        streamed=frozenset(record["streamed"]),
        function=function,
        as_floats=frozenset(record["as_floats"]),
        may_crowd=record["may_crowd"],
    )


def _records(request: Request, traced: Trace) -> list[tuple[Sequence[str], Any]]:
    portrait = _portrait_of(request)
    first, earlier = ("reads", portrait.digest), _inquiries(portrait)
    inquiry = _Inquiry(dict(traced.pinned_extents), dict(traced.pinned_numbers), [])
    for dependency in traced.dependencies:
        if (read := read_of(dependency, portrait)) is not None:
            portrait.add(dependency.value)
            if not is_unchanged(repeated(read, portrait).value, dependency.value):
                raise Unportrayable(f"a change to {read.name or 'an object'}")
            inquiry.reads.append((read, portrait.digest[:_CHECK_DIGITS]))
    classes: list[int] = []
    record = {
        "function": flat.flatten(traced.function),
        "sites": [(a, b, _renamed(where, portrait)) for a, b, where in traced.function.sites],
        "form": _form(traced.rebuild(itertools.count()), portrait, classes),
        "classes": classes,
        "output_names": traced.output_names,
        "captured": [
            _spelt(array) if at in traced.made else _number(array, portrait)
            for at, array in enumerate(traced.captured)
        ],
        "narrowings": [(at, dtype.name) for at, dtype in traced.narrowings],
        "streamed": list(traced.streamed),
        "as_floats": list(traced.as_floats),
        "may_crowd": traced.may_crowd,
    }
    latest = [inquiry, *(each for each in earlier if each != inquiry)][:_MOST_INQUIRIES]
    listed = list(map(_listed, latest))
    return [(_key(portrait, inquiry), record), (first, listed), (_marker(request), True)]


def _portrait_of(request: Request) -> Portrait:
    function, arguments, operands, working = request
    portrait = Portrait()
    types = [(*kind, len(shape), is_scalar) for kind, shape, is_scalar, _ in operands]
    declared = [
        (name, [*vars(marks).values()], *rest, s and (*s,)) for name, marks, *rest, s in arguments
    ]
    portrait.add((function, declared, types, working, builtins))
    return portrait


def _marker(request: Request) -> Sequence[str]:
    code = request.function.__code__
    return "has traces", code.co_qualname, code.co_code.hex()


def _key(portrait: Portrait, inquiry: _Inquiry) -> Sequence[str]:
    return "trace", portrait.digest, json.dumps(_listed(inquiry), default=int)


def _listed(inquiry: _Inquiry) -> Any:
    return [*inquiry.extents.items()], [*inquiry.numbers.items()], inquiry.reads


def _number(value: Any, portrait: Portrait) -> int:
    if id(value) not in portrait.numbers:
        raise Unportrayable(f"a {type(value).__name__} that was made while compiling")
    return portrait.numbers[id(value)]


def _spelt(table: NDArray[Any]) -> tuple[str, tuple[int, ...], str]:
    if table.nbytes > _LARGEST_TABLE:
        raise Unportrayable("a large table that was made while compiling")
    return table.dtype.str, table.shape, base64.b64encode(table.tobytes()).decode()


def _table(dtype: str, shape: list[int], text: str) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(text), dtype).reshape(shape).copy()


def _renamed(where: str, portrait: Portrait, back: bool = False) -> str:
    """A site's place, with the portrait's numbers for the names of files, or the other way."""
    for at, name in enumerate(portrait.files):
        named, numbered = f'  File "{name}", line ', f"\0{at}\0"
        where = where.replace(numbered, named) if back else where.replace(named, numbered)
    return where


def _form(value: Any, portrait: Portrait, classes: list[int]) -> Any:
    """A return value that has numbers for its arrays, as JSON. Notes its classes in `classes`."""
    if value is None or type(value) in (int, str):
        return value
    if type(value) is Texts:
        return {"options": value.options}
    if not (parts := opened(value)) or not all(type(key) in (int, str) for key in parts[0].keys):
        raise Unportrayable(f"the {type(value).__name__} that it returns")
    (cls, keys), items = parts
    if cls not in _PLAIN.values():
        classes.append(_number(cls, portrait))
    head = cls.__name__ if cls in _PLAIN.values() else classes[-1]
    return [head, keys, *(_form(x, portrait, classes) for x in items)]


def _rebuilt(form: Any, classes: dict[Any, Any], arrays: Iterator[Any]) -> Any:
    if isinstance(form, dict):
        return texts_of(next(arrays), form["options"])
    if not isinstance(form, list):
        return next(arrays) if isinstance(form, int) else form
    head, keys, *items = form
    return Structure(classes[head], keys).made([_rebuilt(x, classes, arrays) for x in items])
