"""Writes the manifest of some plugins."""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from shoal.plugins._abi import ABI_VERSION
from shoal.plugins._model import FORMAT_VERSION, Argument, Binary, Entry

# Stores some bytes in a file with a given suffix, and returns the manifest's fields for that file.
Store = Callable[[bytes, str], dict[str, str]]


def manifest(entries: Sequence[Entry], store: Store) -> str:
    plugins = [_plugin(entry, store) for entry in entries]
    has_scratch = any(binary.scratch for entry in entries for binary in entry.code)
    whole = {"format": FORMAT_VERSION if has_scratch else 1, "abi": ABI_VERSION, "plugins": plugins}
    text = json.dumps(whole, indent=2, allow_nan=False)
    # A list of plain values goes on one line. No string holds a raw line break.
    return re.sub(r"\[\n[^][{}]*\n *\]", lambda m: json.dumps(json.loads(m[0])), text) + "\n"


def _plugin(entry: Entry, store: Store) -> dict[str, Any]:
    return {
        "name": entry.name,
        "order": entry.order,
        "enabled": entry.is_enabled,
        "partitions": entry.partitions,
        "in_place": entry.in_place,
        "max_steps": entry.max_steps,
        "n": entry.n,
        "arguments": [_argument(each, store) for each in entry.arguments],
        "returns": entry.returns,
        "can_fail": entry.can_fail,
        "failures": [{"exception": name, "message": text} for name, text in entry.failures],
        "code": [_binary(each, store) for each in entry.code],
        "interface_sha256": entry.interface_checksum(),
    }


def _argument(argument: Argument, store: Store) -> dict[str, Any]:
    fields: dict[str, Any] = {"name": argument.name, "role": argument.role}
    if argument.role == "static":
        return fields | {"value": argument.value}
    fields |= {"type": argument.dtype.name, "shape": argument.shape}
    if argument.role == "row":
        fields["written"] = argument.is_written
    if argument.default is not None:
        fields["default"] = _as_json(argument.default)
    if argument.limits:
        fields["limits"] = argument.limits
    return fields | (store(argument.data, "bin") if argument.role == "constant" else {})


def _as_json(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_json, value))
    return value if not isinstance(value, complex) and math.isfinite(value) else repr(value)


def _binary(binary: Binary, store: Store) -> dict[str, Any]:
    scratch = {"scratch": binary.scratch} if binary.scratch else {}
    if binary.target != "cpu":
        fields = {"target": binary.target, "schedule": binary.schedule}
        scratch |= {"resident": binary.resident} if binary.resident else {}
        return fields | scratch | store(binary.data, "cubin")
    needs = {"platform": binary.platform, "features": binary.features, "lanes": binary.lanes}
    return {"target": "cpu", **needs, **scratch, **store(binary.data, "o")}
