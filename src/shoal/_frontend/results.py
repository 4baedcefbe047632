"""Takes what a kernel returns apart into numbers and arrays."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from shoal._errors import CompileError
from shoal._frontend import arrays, attributes, flow, structures
from shoal._frontend.contract import Rebuild
from shoal._frontend.objects import subclasses
from shoal._frontend.strings import Texts, texts_of
from shoal._frontend.structures import Structure
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    BASE,
    NUMBERS,
    TRACED,
    Array,
    Choice,
    Dict,
    Grid,
    List,
    Record,
    Table,
    describe,
)


class OrIfFailed(NamedTuple):
    """A result of one of shoal's own kernels, with the constant that a failed sample gets."""

    value: Any
    code: int


def flattened(
    t: Tracer, value: Any, take: Callable[[Any, int | None], None], code: int | None = None
) -> Rebuild:
    """Give each number or array to `take`, with the code of its `OrIfFailed` if it has one."""
    if type(value) is OrIfFailed:
        return flattened(t, value.value, take, value.code)
    if isinstance(value, Choice) and all(type(each) is str for each in value.options):
        return _as_texts(t, value, take)
    given = value
    if isinstance(value := subclasses.as_result(t, value), Choice):
        t.refuse(
            f"The kernel returns {describe(value)}. Return the same form on all paths; "
            "math.nan can stand for a missing number."
        )
    if flow.has_cases(value):
        t.refuse(
            f"The kernel returns {describe(value)} whose length or keys depend on the path that a "
            "sample takes. Return the same form on all paths, padded with math.nan."
        )
    if isinstance(value := _as_array(t, value), (*NUMBERS, Array, Table)):
        take(value, code)
        return next
    if parts := _opened(t, value, given):
        structure, held = parts
        items = [flattened(t, flow.without_none(t, t.usable(x, "A result")), take) for x in held]
        return lambda arrays: structure.made([item(arrays) for item in items])
    if value is not None and not isinstance(value, str):
        t.refuse(
            f"A kernel cannot return {describe(value)}. Return numbers or arrays, alone "
            "or in a tuple, a NamedTuple, a dataclass or a dict."
        )
    return lambda arrays: value


def _as_texts(t: Tracer, choice: Choice, take: Callable[[Any, int | None], None]) -> Rebuild:
    """One of several strings, such as a solver's message. A failed sample's is empty."""
    options = tuple(dict.fromkeys((*choice.options, "")))
    take(flow.each_case(t, options.index, choice), options.index(""))
    return lambda arrays: texts_of(next(arrays), options)


def names_in(rebuild: Rebuild) -> list[Any]:
    """The keys of a dict or a record, if each has at most one result."""
    parts = structures.opened(form := rebuild(itertools.count()))
    if parts is None or isinstance(form, tuple) or any(map(structures.opened, parts[1])):
        return []
    return [key for key, x in zip(parts[0].keys, parts[1], strict=True) if type(x) in (int, Texts)]


def _opened(t: Tracer, value: Any, given: Any) -> tuple[Structure, list[Any]] | None:
    """`given` is the value before it lost its subclass."""
    cls: type
    held: dict[Any, Any]
    if isinstance(value, tuple | List):
        cls = type(value) if isinstance(value, tuple) else tuple
        held = dict(enumerate(t.call(tuple, value)))
    elif isinstance(value, Dict):
        is_only_dict = isinstance(given, Record) and t.read(given.slot).keys() == {BASE}
        cls, held = given.cls if is_only_dict else dict, t.read(value.slot)
    elif isinstance(value, Record) and structures.is_record(cls := value.cls):
        held = structures.in_order(cls, t.read(value.slot))
    elif not isinstance(value, TRACED) and structures.is_record(cls := type(value)):
        held = {x: attributes.get_attribute(t, value, x) for x in structures.attributes_of(value)}
    else:
        return None
    return Structure(cls, tuple(held)), list(held.values())


def _as_array(t: Tracer, value: Any) -> Any:
    """A list is an array if it is a vector or a matrix, and else a collection of results."""
    if isinstance(value, List) and t.read(value.slot):
        with suppress(CompileError):
            array = arrays.as_array(t, value)
            return array if 0 not in array.shape else value
    return arrays.as_array(t, value) if isinstance(value, Grid) else value
