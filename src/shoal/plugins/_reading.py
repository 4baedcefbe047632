"""Reads plugins from a manifest, and checks every field."""

import builtins
import dataclasses
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Any, NoReturn

import numpy as np

from shoal._errors import BundleError, Error, suggestion
from shoal._ir.annotations import MAX_ARRAY_SIZE
from shoal._ir.program import MAX_SAMPLES
from shoal._ir.types import INT64, NUMPY_DTYPES, resolve_name
from shoal._kernel.epochs import EPOCH_DTYPE
from shoal.plugins import _abi, _returns, _targets
from shoal.plugins._binding import default_for
from shoal.plugins._model import (
    DEFAULT_ROLES,
    FORMAT_VERSION,
    GIVEN_ROLES,
    ROLES,
    Argument,
    Binary,
    Entry,
)

# Gives the bytes of a file, from its name and its checksum.
Fetch = Callable[[str, str], bytes]

_TYPE_NAMES = sorted(["bfloat16", *(dtype.name for dtype in NUMPY_DTYPES)])
_EXCEPTIONS = [
    name
    for name, each in vars(builtins).items()
    if isinstance(each, type) and issubclass(each, Exception)
]
# Sections of ELF and Mach-O that the loader would leave unset.
_NEEDS_SETUP = re.compile(rb"\.(init_array|ctors|tdata|tbss)[.\0]|__(mod_init_func|thread_vars)\0")
_WORDS = {str: "a string", int: "a whole number", bool: "true or false", list: "a list"}
_REQUIRED: Any = object()
_MOST_AXES, _MOST_LANES, _MOST_WORDS = 32, 4096, 500


class _Fields:
    """A reader of one JSON object. It refuses any key that was not asked for, except "comment"."""

    def __init__(self, fields: Any, where: str) -> None:
        self._fields, self.where, self._asked = fields, where, {"comment"}
        if not isinstance(fields, dict):
            self.refuse("must be a JSON object")

    def get(self, key: str, kind: type, default: Any = _REQUIRED) -> Any:
        self._asked.add(key)
        if (value := self._fields.get(key)) is None:
            if default is _REQUIRED:
                self.refuse(f"lacks {key!r}")
            return default
        if kind is not object and type(value) is not kind:
            self.refuse(f"needs {_WORDS[kind]} for {key!r}, not {value!r}")
        return value

    def choice(self, key: str, known: Collection[str], default: Any = _REQUIRED) -> str:
        if (value := self.get(key, str, default)) not in known:
            listed = f", which must be one of {', '.join(known)}" if len(known) < 20 else ""
            self.refuse(f"has the unknown {key} {value!r}{listed}", suggestion(value, known))
        return str(value)

    def within(self, key: str, least: int, most: int, default: Any) -> Any:
        if (value := self.get(key, int, default)) is not None and not least <= value <= most:
            self.refuse(f"needs {key!r} to be from {least:,} to {most:,}")
        return value

    def each(self, key: str, default: Any = _REQUIRED) -> list["_Fields"]:
        items = enumerate(self.get(key, list, default))
        return [_Fields(item, f"{key}[{at}] of {self.where}") for at, item in items]

    def finish(self) -> None:
        for key in self._fields.keys() - self._asked:
            self.refuse(f"has the unknown key {key!r}", suggestion(key, self._asked))

    def refuse_repeats(self, what: str, names: Iterable[str]) -> None:
        for name, count in Counter(names).items():
            if count > 1:
                self.refuse(f"has two {what} named {name!r}")

    def refuse(self, reason: str, hint: str = "") -> NoReturn:
        raise BundleError(f"{self.where} {reason}.{hint or ' Mend it, or export again.'}")


def entries(manifest: Any, fetch: Fetch) -> list[Entry]:
    fields = _Fields(manifest, "the manifest")
    for key, newest in (("format", FORMAT_VERSION), ("abi", _abi.ABI_VERSION)):
        if (version := fields.within(key, 1, 2**63, _REQUIRED)) > newest:
            fields.refuse(
                f"has {key} {version}, which is newer than the {newest} that this release knows",
                " Upgrade shoal.",
            )
    found = [_entry(each, at, fetch) for at, each in enumerate(fields.each("plugins"))]
    fields.refuse_repeats("plugins", (entry.name for entry in found))
    fields.finish()
    return found


def _entry(fields: _Fields, at: int, fetch: Fetch) -> Entry:
    if not (name := fields.get("name", str)):
        fields.refuse("has an empty name")
    fields.where = f"the plugin {name!r}"
    arguments = tuple(_argument(each, fetch) for each in fields.each("arguments"))
    results = sum(each.role == "result" for each in arguments)
    entry = Entry(
        name,
        arguments,
        tuple(_binary(each, fetch) for each in fields.each("code")),
        fields.get("returns", object, _returns.plain_form(results)),
        fields.get("order", int, at),
        fields.get("enabled", bool, True),
        fields.get("partitions", bool, False),
        fields.get("in_place", bool, False),
        fields.get("can_fail", bool, True),
        tuple(map(_failure, fields.each("failures", []))),
        fields.within("max_steps", 0, 2**63 - 1, None),
        fields.within("n", 0, MAX_SAMPLES, None),
    )
    _check_arguments(fields, entry)
    if not entry.code:
        fields.refuse("has no code for any target")
    if (wanted := fields.get("interface_sha256", str, None)) is None:
        # With no checksum, `can_fail` may be wrong, and a failure that nobody collects would be
        # blamed on the next kernel.
        entry = dataclasses.replace(entry, can_fail=True)
    elif wanted != entry.interface_checksum():
        fields.refuse(
            "has arguments or code that do not match its interface checksum",
            " Undo the edit, or export it again.",
        )
    fields.finish()
    return entry


def _check_arguments(fields: _Fields, entry: Entry) -> None:
    given, results = entry.with_role(*GIVEN_ROLES), entry.with_role("result")
    if entry.arguments != (*given, *entry.with_role("constant"), *results):
        fields.refuse("must list its constants, and then its results, after the other arguments")
    fields.refuse_repeats("arguments", (each.name for each in given))
    fields.refuse_repeats("results", (each.name for each in results))
    if any(each.name == "out" for each in given):
        fields.refuse("has an argument named 'out', which only a result may be")
    if len(_abi.words(entry.arguments)) > _MOST_WORDS:
        fields.refuse(f"needs more than the {_MOST_WORDS} words that a launch may have")
    try:
        _returns.rebuilder(entry.returns)(used := itertools.count())
    except (TypeError, ValueError, RecursionError):
        fields.refuse("has a 'returns' that is not the form of a return value")
    numbers = [number for _, number in _returns.results(entry.returns)]
    if next(used) != len(results) or numbers != list(range(len(results))):
        fields.refuse("has a 'returns' that does not match its results, numbered in order from 0")


def _argument(fields: _Fields, fetch: Fetch) -> Argument:
    name, role = fields.get("name", str), fields.choice("role", ROLES)
    if role == "static":
        found = Argument(name, role, INT64, value=fields.get("value", str, None))
    else:
        types = [EPOCH_DTYPE.name] if role == "rng" else _TYPE_NAMES
        type_name = fields.choice("type", types, *[EPOCH_DTYPE.name] * (role == "rng"))
        dtype = np.dtype(resolve_name(type_name))
        is_written = role in ("accumulator", "result")
        is_written |= role == "row" and fields.get("written", bool, True)
        found = Argument(name, role, dtype, _shape(fields, role), is_written)
    if role == "constant":
        data = fetch(fields.get("file", str), fields.get("sha256", str))
        if len(data) != math.prod(found.fixed_shape) * found.dtype.itemsize:
            fields.refuse("has a file that does not match its type and shape")
        found = dataclasses.replace(found, data=data)
    elif role in DEFAULT_ROLES:
        found = _with_number_fields(fields, found)
    fields.finish()
    return found


def _with_number_fields(fields: _Fields, found: Argument) -> Argument:
    limits, default = fields.get("limits", list, None), fields.get("default", object, None)
    if limits is not None and [type(each) for each in limits] != [int, int]:
        fields.refuse("needs two whole numbers for 'limits'")
    found = dataclasses.replace(found, limits=limits and tuple(limits))
    if default is None:
        return found
    try:
        default = default_for(
            found, _parsed(default, complex if found.dtype.kind == "c" else float)
        )
    except (Error, ValueError, RecursionError):
        fields.refuse(f"has a default that is no {found.dtype} of its shape")
    return dataclasses.replace(found, default=default)


def _parsed(value: Any, parse: type) -> Any:
    if isinstance(value, list):
        return [_parsed(item, parse) for item in value]
    return parse(value) if isinstance(value, str) else value


def _shape(fields: _Fields, role: str) -> tuple[int | None, ...]:
    shape = tuple(fields.get("shape", list, [None] if role == "row" else []))
    is_free, is_small = role in ("row", "table", "accumulator"), role in ("input", "result")
    ranks = {"number": [0], "rng": [0], "row": [1]}.get(role, range(_MOST_AXES))
    is_valid = all((type(n) is int and n >= 0) or (is_free and n is None) for n in shape)
    if not is_valid or len(shape) not in ranks or (is_small and math.prod(shape) > MAX_ARRAY_SIZE):
        fields.refuse(f"has the shape {list(shape)}, which the role {role!r} cannot have")
    return shape


def _binary(fields: _Fields, fetch: Fetch) -> Binary:
    if not _targets.TARGET.fullmatch(target := fields.get("target", str)):
        fields.refuse(f'has the target {target!r}, which is neither "cpu" nor like "sm_90"')
    data = fetch(fields.get("file", str), fields.get("sha256", str))
    if target == "cpu":
        platform, features = fields.get("platform", str), fields.get("features", list, [])
        if not all(isinstance(each, str) for each in features):
            fields.refuse("needs strings for 'features'")
        if _NEEDS_SETUP.search(data):
            fields.refuse(
                "has static constructors or thread-local variables, which nothing would set up",
                " It must be an object file without them, and not a shared library.",
            )
        lanes = fields.within("lanes", 1, _MOST_LANES, Binary.lanes)
        found = Binary(target, data, platform, tuple(features), lanes)
    else:
        schedule = fields.choice("schedule", _targets.SCHEDULES, Binary.schedule)
        resident = fields.within("resident", 0, _MOST_LANES, 0)
        found = Binary(target, data, schedule=schedule, resident=resident)
    found = dataclasses.replace(found, scratch=fields.within("scratch", 0, 2**62, 0))
    if found.scratch and found.schedule == "static":
        fields.refuse('has scratch, which limits its blocks, so its schedule cannot be "static"')
    fields.finish()
    return found


def _failure(fields: _Fields) -> tuple[str, str]:
    found = fields.choice("exception", _EXCEPTIONS, "RuntimeError"), fields.get("message", str)
    fields.finish()
    return found
