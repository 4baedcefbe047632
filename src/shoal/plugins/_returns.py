"""The form of a return value, as JSON.

A result is its number. The rest are null, {"text": ...}, {"texts": [number, ...]},
{"tuple": [...]}, {"dict": [[key, ...]]} and {"namedtuple": [[field, ...]], "name": ...}.
"""

import collections
import itertools
from collections.abc import Iterator
from typing import Any

from shoal._errors import ArgumentTypeError
from shoal._frontend.contract import Rebuild
from shoal._frontend.strings import Texts, texts_of
from shoal._frontend.structures import attributes_of, is_record


def form_of(rebuild: Rebuild) -> Any:
    return _form(rebuild(itertools.count()))


def plain_form(count: int) -> Any:
    return {"tuple": list(range(count))} if count > 1 else 0 if count else None


def results(form: Any, path: str = "") -> Iterator[tuple[str, int]]:
    """The name and the number of each result in a form."""
    if isinstance(form, int):
        yield path or "out", form
    elif form is not None:
        for number in form.get("texts", ())[:1]:
            yield from results(number, path)
        for at, item in enumerate(form.get("tuple", ())):
            yield from results(item, f"{path}.{at}" if path else f"out{at}")
        for key, item in form.get("dict") or form.get("namedtuple", ()):
            yield from results(item, f"{path}.{key}" if path else str(key))


def rebuilder(form: Any) -> Rebuild:
    """The function that builds a return value. An invalid form raises TypeError or ValueError."""
    if isinstance(form, dict) and len(form.keys() - {"comment"}) != 1 + ("namedtuple" in form):
        raise ValueError(form)
    match form:
        case int():
            return next
        case None | {"text": str()}:
            return lambda _: form and form["text"]
        case {"texts": [int(), *options]} if options and all(type(x) is str for x in options):
            return lambda arrays: texts_of(next(arrays), options)
        case {"tuple": list(items)}:
            parts = [rebuilder(item) for item in items]
            return lambda arrays: tuple(part(arrays) for part in parts)
        case {"dict": list(pairs)}:
            entries = {key: rebuilder(item) for key, item in pairs}
            return lambda arrays: {key: entry(arrays) for key, entry in entries.items()}
        case {"namedtuple": list(pairs), "name": str(name)}:
            cls: Any = collections.namedtuple(name, [key for key, _ in pairs])  # type: ignore[misc]
            whole = rebuilder({"tuple": [item for _, item in pairs]})
            return lambda arrays: cls._make(whole(arrays))
    raise ValueError(form)


def _form(value: Any) -> Any:
    if type(value) is Texts:
        return {"texts": [value.codes, *value.options]}
    if isinstance(value, dict):
        if not all(isinstance(key, str | int) for key in value):
            raise ArgumentTypeError("A plugin's dict of results needs strings or integers as keys.")
        return {"dict": [[key, _form(item)] for key, item in value.items()]}
    if hasattr(value, "_fields"):
        return {"namedtuple": _form(value._asdict())["dict"], "name": type(value).__name__}
    if is_record(type(value)):
        pairs = _form(attributes := attributes_of(value))
        is_named = not any(name.startswith("_") for name in attributes)
        return {"namedtuple": pairs["dict"], "name": type(value).__name__} if is_named else pairs
    if isinstance(value, tuple):
        return {"tuple": [_form(item) for item in value]}
    return {"text": value} if isinstance(value, str) else value
