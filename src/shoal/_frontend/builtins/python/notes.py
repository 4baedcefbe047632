"""`print`, `warnings.warn`, logging, and the functions that make their strings."""

import logging
import operator
import sys
import warnings
from functools import partial
from typing import Any

import numpy as np

from shoal._frontend import compile_time, constants, flow, iteration, kinds, text
from shoal._frontend.registry import METHODS, implements, member
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Choice, Dict, Kind, Raised, Text, describe
from shoal._ir import notes
from shoal._ir.nodes import const
from shoal._ir.program import Site
from shoal._ir.types import I32


@implements(print)
def _print(
    t: Tracer, *values: Any, sep: Any = None, end: Any = None, file: Any = None, flush: Any = False
) -> None:
    if file is not None and file is not sys.stdout and file is not sys.stderr:
        t.refuse("A kernel can print only to sys.stdout or sys.stderr.")
    between, shown = " " if sep is None else sep, tuple(text.formatted(t, x) for x in values)
    line = text.joined(t, _join(t, between, shown), "\n" if end is None else end)
    flow.each_case(t, partial(_note, t, "print:" + "stderr" * (file is sys.stderr)), line)


@implements(warnings.warn)
def _warn(
    t: Tracer, message: Any, category: Any = None, stacklevel: Any = 1, source: Any = None
) -> None:
    cls = message.cls if isinstance(message, Raised) else category or UserWarning
    if not (isinstance(cls, type) and issubclass(cls, Warning)):
        t.refuse(f"A warning's category is a subclass of Warning, but this is {describe(cls)}.")
    if not any(issubclass(cls, t.read(slot)) for slot in t.muted):
        destination = f"warn:{cls.__module__}:{cls.__qualname__}"
        flow.each_case(t, partial(_note, t, destination), text.formatted(t, message))


def _log(level: int, t: Tracer, logger: Any, message: Any, /, *args: Any, **options: Any) -> None:
    """What is not enabled costs nothing. The options ask for tracebacks, which a sample has not."""
    if constants.watch(t, (id(logger), "level", level), partial(logger.isEnabledFor, level)):
        values = (
            args[0] if len(args) == 1 and isinstance(args[0], Dict) and "%(" in message else args
        )
        shown = text.formatted(t, t.call(operator.mod, message, values) if args else message)
        flow.each_case(t, partial(_note, t, f"log:{level}:{logger.name}"), shown)


def _register_level(name: str) -> None:
    log = partial(_log, getattr(logging, name.replace("exception", "error").upper()))
    implements(getattr(logging.Logger, name))(log)
    implements(getattr(logging, name))(lambda t, *args, **_: log(t, logging.getLogger(), *args))


for _name in ("debug", "info", "warning", "error", "exception", "critical"):
    _register_level(_name)


def _note(t: Tracer, destination: str, shown: Any) -> None:
    if not isinstance(shown, Text):
        shown = Text(notes.literal(shown))
    # One log serves a line, however often it is inlined.
    where = "\n".join(t.where().splitlines()[-2:])
    site = t.number_of(Site(destination, shown.template, where))
    log = notes.logs_of(list(t.sites))[site]
    if (
        log.number >= notes.MOST_LOGS
        or log.end > notes.WORDS
        or notes.words_in(list(t.sites)[site]) > log.room
    ):
        t.refuse(
            "This kernel prints or warns more than it has room for. Show fewer numbers at a time, "
            "or share some messages."
        )
    t.b.emit("note", const(I32, site), attr=site)
    for number in shown.numbers:
        wide = {"f": float, "c": complex}.get(number.kind.category, np.int64)
        for part in kinds.cast(t, number, Kind(np.dtype(wide))).parts:
            t.b.emit("note", part, attr=site)


@implements(warnings.simplefilter)
def _simplefilter(t: Tracer, action: Any, category: Any = Warning) -> None:
    if not t.muted or action != "ignore":
        t.refuse(
            "A kernel can only ignore warnings, within `with warnings.catch_warnings():`. Set "
            "other filters outside the kernel."
        )
    t.write(t.muted[-1], (*t.read(t.muted[-1]), category))


@implements(warnings.filterwarnings)
def _filterwarnings(t: Tracer, action: Any, *, category: Any = Warning) -> None:
    _simplefilter(t, action, category)


@implements(str)
def _str(t: Tracer, value: Any = "", /) -> Any:
    return text.formatted(t, value, "", "s")


@implements(repr)
def _repr(t: Tracer, value: Any, /) -> Any:
    return text.formatted(t, value, "", "r")


@implements(format)
def _format(t: Tracer, value: Any, spec: Any = "", /) -> Any:
    return text.formatted(t, value, spec)


@member(METHODS, "format", str)
def _format_method(t: Tracer, template: str, /, *args: Any, **kwargs: Any) -> Any:
    if constants.is_constant(t, *args, *kwargs.values()):
        return compile_time.call(t, template.format, *args, **kwargs)
    return text.by_method(t, template, *args, **kwargs)


@member(METHODS, "join", str)
def _join(t: Tracer, between: str, parts: Any, /) -> Any:
    items = iteration.items_of(t, parts)
    if not all(isinstance(item, str | Text | Choice) for item in items):
        t.refuse("join() needs strings. Convert each item with str().", TypeError)
    return text.joined(t, *[part for item in items for part in (between, item)][1:])


@implements(sys.exit)
def _exit(t: Tracer, status: Any = None, /) -> None:
    t.throw(text.exception_of(t, SystemExit, (status,)))
