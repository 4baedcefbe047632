"""Points an error at the user's function, where only shoal's own wrappers are on the stack."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from shoal._errors import CompileError
from shoal._frontend.objects.classes import has_source, lookup
from shoal._frontend.source import source_of
from shoal._frontend.tracer import Frame
from shoal._frontend.values import Closure, Record

_PLACE = '\n  File "'
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
# What leads from a wrapper, a method or a partial to the function within.
_INNER = ("stands_for", "__func__", "func", "function", "__wrapped__")
_DEEPEST = 16


def heading_of(function: Any) -> Frame | None:
    """The first line of the user's function behind anything that can be called."""
    for _ in range(_DEEPEST):
        if isinstance(function, Closure):
            name = getattr(function.node, "name", "<lambda>")
            return Frame(function.scope.source, name, function.node.lineno)
        is_plain = isinstance(function, FunctionType) and has_source(function)
        if is_plain and (source := source_of(function)).is_users:
            return Frame(source, function.__name__, source.node.lineno)
        cls = function.cls if isinstance(function, Record) else type(function)
        inner = (getattr(function, name, None) for name in _INNER)
        function = next((x for x in inner if x is not None), lookup(cls, "__call__")[1])
    return None


@contextmanager
def blaming(function: Callable[[], Any]) -> Iterator[None]:
    """An error that shows none of the user's lines gets the heading of what `function` gives."""
    try:
        yield
    except CompileError as error:
        message, *places = str(error).split(_PLACE)
        if all(x.startswith(_OUR_FOLDER) for x in places) and (frame := heading_of(function())):
            # No line of it is running, so this is no traceback.
            text = frame.source.show(frame.line, frame.name).splitlines()[-1]
            place = f"{frame.source.filename}, line {frame.line}"
            error.args = (f"{message}\n  This is about {frame.name}, in {place}:\n{text}",)
        raise
