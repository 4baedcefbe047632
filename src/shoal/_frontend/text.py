"""Strings that show run-time numbers, as `print`, `warnings.warn` and `raise` are given them."""

import math
import operator
import re
import string
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any

import numpy as np

from shoal._frontend import arrays, compile_time, constants, flow, iteration, kinds, lengths
from shoal._frontend.objects import classes, members
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    Choice,
    Dict,
    List,
    Number,
    Raised,
    Record,
    Text,
    describe,
)
from shoal._ir import notes

_MOST_ELEMENTS = 16
_PERCENT = re.compile(r"%(?:\((\w+)\))?([-+ #0]*\d*(?:\.\d*)?[hlL]?[a-zA-Z%])")


def joined(t: Tracer, *parts: Any) -> Any:
    """Strings and `Text`s, one after another."""
    if all(isinstance(part, str) for part in parts):
        return "".join(parts)
    if any(isinstance(part, Choice) for part in parts):
        return flow.each_case(t, partial(joined, t), *parts)
    texts = [part if isinstance(part, Text) else Text(notes.literal(part)) for part in parts]
    return Text("".join(x.template for x in texts), sum((x.numbers for x in texts), ()))


def formatted(t: Tracer, value: Any, spec: Any = "", conversion: str = "") -> Any:
    """`format(value, spec)`, after `str` or `repr` for a conversion of "s" or "r"."""
    spec = constants.require_constant(t, spec, "A format")
    compile_time.require_bounded(t, format, 0, spec)
    if isinstance(value, Raised) and value.args is not None:
        value = constants.evaluate(t, value.cls, *value.args)
    elif isinstance(value, Raised):  # whose words are not Python's, so no code may test them
        return Text(notes.literal(value.site.message))
    if constants.is_constant(t, value):
        value = constants.export_value(t, value)
        if conversion:
            value = constants.evaluate(t, f"{{!{conversion}}}".format, value)
        return str(constants.evaluate(t, format, value, spec))
    if isinstance(value, Choice):
        return flow.each_case(t, lambda case: formatted(t, case, spec, conversion), value)
    if isinstance(value, (Number, *arrays.ARRAYS)):
        return _numbers(t, value, "s" * bool(conversion or not spec), spec)
    if spec:
        t.refuse(f"A kernel cannot apply the format {spec!r} to {describe(value)}.")
    return value if isinstance(value, Text) else _container(t, value, conversion)


def _numbers(t: Tracer, value: Any, conversion: str, spec: str) -> Text:
    shape = () if isinstance(value, Number) else lengths.shape_of(t, value)
    if not lengths.is_constant(shape) or math.prod(shape) > _MOST_ELEMENTS:
        return Text(notes.literal(f"<{describe(value)}>"))
    numbers = tuple(kinds.at_full_width(t, x) for x in arrays.elements_of(t, value)[0].flat)
    dtype = value.dtype if shape else numbers[0].kind.dtype
    dtype = np.dtype(np.float32) if dtype.kind == "V" else dtype
    if "{" in spec or "}" in spec:
        t.refuse("The format of a run-time number cannot hold a brace.")
    constants.evaluate(t, notes.shown, np.zeros(shape, dtype)[()], conversion, spec)
    return Text(notes.field(dtype, shape, conversion, spec), numbers)


def _container(t: Tracer, value: Any, conversion: str) -> Any:
    def listed(start: str, items: Iterable[Any], end: str) -> Any:
        return joined(t, start, *[part for item in items for part in (", ", item)][1:], end)

    shown = partial(formatted, t, conversion="r")
    if isinstance(value, Record) and is_dataclass(value.cls) and _shows_fields(value.cls):
        held = t.read(value.slot)
        names = (each.name for each in fields(value.cls) if each.repr)
        return listed(
            f"{value.cls.__qualname__}(", (joined(t, k, "=", shown(held[k])) for k in names), ")"
        )
    for name in ("__repr__",) if conversion == "r" else ("__str__", "__repr__"):
        if method := members.special(t, value, name):
            return t.call(method)
    if isinstance(value, Dict):
        items = t.read(value.slot).items()
        return listed("{", (joined(t, shown(k), ": ", shown(x)) for k, x in items), "}")
    if isinstance(value, List):
        return listed("[", map(shown, iteration.stored_items(t, value)), "]")
    if type(value) is tuple:
        return listed("(", map(shown, value), "," * (len(value) == 1) + ")")
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        pairs = zip(value._fields, iteration.stored_items(t, value), strict=True)
        return listed(
            f"{type(value).__name__}(", (joined(t, k, "=", shown(x)) for k, x in pairs), ")"
        )
    return Text(notes.literal(f"<{describe(value)}>"))


def _shows_fields(cls: type) -> bool:
    """Whether its text is the one that `dataclass` writes."""
    return hasattr(cls.__repr__, "__wrapped__") and classes.lookup(cls, "__str__")[0] is object


def by_operator(t: Tracer, op: Any, a: Any, b: Any) -> Any:
    """`a + b` or `a % b` where that makes a `Text`, and else None."""
    if op is operator.add and Text in (type(a), type(b)):
        return joined(t, a, b) if all(isinstance(x, str | Text) for x in (a, b)) else None
    if op is not operator.mod or type(a) is not str or constants.is_constant(t, b):
        return None
    given, parts = iter(b if isinstance(b, tuple) else (b,)), _PERCENT.split(a)
    for at in range(1, len(parts), 3):
        key, spec = parts[at : at + 2]
        value = (
            "%" if spec == "%" else t.call(operator.getitem, b, key) if key else next(given, ...)
        )
        if value is ...:
            t.refuse("This format has more fields than values.", TypeError)
        parts[at : at + 2] = "", value if spec == "%" else _by_percent(t, value, spec)
    return joined(t, *parts)


def _by_percent(t: Tracer, value: Any, spec: str) -> Any:
    if constants.is_constant(t, value):
        return compile_time.call(t, operator.mod, f"%{spec}", (value,))
    if isinstance(value, Number):
        return _numbers(t, value, "%", spec.replace("r", "s"))
    return formatted(t, value, "", spec[-1] if spec[-1] in "sr" else "")


def by_method(t: Tracer, template: str, /, *args: Any, **kwargs: Any) -> Any:
    """`template.format(*args, **kwargs)`."""
    parts, places = [], iter(range(len(template)))
    pieces = constants.evaluate(t, string.Formatter().parse, template)
    for start, name, spec, conversion in pieces:
        parts.append(start)
        if name is not None:
            given = {str(at): x for at, x in enumerate(args)} | kwargs
            if (key := name or str(next(places))) not in given or "{" in spec:
                t.refuse(f"A kernel cannot fill the field {{{name}}} here. Use an f-string.")
            parts.append(formatted(t, given[key], spec, conversion or ""))
    return joined(t, *parts)


def with_blanks(text: Any) -> str:
    """A string, or a `Text` with "..." for its numbers."""
    return notes.text_of(text.template, None) if isinstance(text, Text) else str(text)


def exception_of(t: Tracer, cls: type[BaseException], args: tuple[Any, ...]) -> Raised:
    known = constants.export_value(t, args) if constants.is_constant(t, args) else None
    shown = (formatted(t, describe(x) if isinstance(x, Choice) else x) for x in args)
    return t.exception(cls, ", ".join(map(with_blanks, shown)), known)
