"""The compile cache on disk. Whatever goes wrong with it, the cost is only a compilation.

An entry is named for the hash of its key. It holds the SHA-256 of its name and payload, then the
payload, and appears by a rename, so that readers never see half of one.

A *record* is an entry in JSON, of something that shoal's own code has worked out. So its key
includes all of that code, and no other version of shoal ever reads it.
"""

import contextlib
import hashlib
import json
import operator
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import platformdirs

from shoal._errors import ArgumentValueError
from shoal._runtime import own_source
from shoal._runtime.log import logger

_DEFAULT_MEGABYTES = 512
_DIGEST_SIZE = hashlib.sha256().digest_size
# Nothing else in the directory is ever deleted.
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.(kernel|\w+\.partial)")
# A full directory takes long to scan, so each scan makes room for this process's next entries.
_SCANS_PER_FILL = 256
_room: dict[tuple[Path, int], int] = {}


def directory() -> Path:
    chosen = os.environ.get("SHOAL_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("shoal")


def size_limit() -> int:
    setting = os.environ.get("SHOAL_CACHE_MB", "").strip() or str(_DEFAULT_MEGABYTES)
    if not re.fullmatch(r"\d+(\.\d*)?", setting):
        raise ArgumentValueError(
            f"SHOAL_CACHE_MB is {setting!r}. Set it to a number of megabytes, or 0 for no cache."
        )
    return int(float(setting) * 1e6)


def name_of(*key: str) -> str:
    return hashlib.sha256("\0".join(key).encode()).hexdigest()


def read(name: str) -> bytes | None:
    if not size_limit():
        return None
    path = directory() / f"{name}.kernel"
    try:
        data = path.read_bytes()
    except OSError:
        return None
    payload = data[_DIGEST_SIZE:]
    if data[:_DIGEST_SIZE] != _digest(name, payload):
        logger.warning("%s is damaged and will be rebuilt", path)
        return None
    with contextlib.suppress(OSError):
        path.touch()  # the least recently used go first
    return payload


def write(name: str, payload: bytes) -> None:
    folder, limit = directory(), size_limit()
    if len(payload) > limit:
        return
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, partial = tempfile.mkstemp(".partial", f"{name}.", folder)
        try:
            with open(handle, "wb") as file:
                file.write(_digest(name, payload) + payload)
            os.replace(partial, folder / f"{name}.kernel")
        finally:
            Path(partial).unlink(missing_ok=True)
        _room[folder, limit] = _room.get((folder, limit), 0) - len(payload) - _DIGEST_SIZE
        if _room[folder, limit] < 0:
            _room[folder, limit] = spare = limit // _SCANS_PER_FILL
            trim(limit - spare)
    except OSError as error:
        logger.warning("compiled code is kept in memory only: %s", error)


def read_record(key: Sequence[str]) -> Any:
    """What was written under a key, with lists for its tuples, or None."""
    identity = own_source.identity()
    payload = None if identity is None else read(name_of(identity, *key))
    return None if payload is None else json.loads(payload)


def write_record(key: Sequence[str], record: Any) -> None:
    if (identity := own_source.identity()) is not None and own_source.is_as_imported():
        text = json.dumps(record, separators=(",", ":"), default=operator.index)
        write(name_of(identity, *key), text.encode())


def entries() -> list[tuple[float, int, str]]:
    """The time of last use, the size and the path of each file, the oldest first."""
    found = []
    with contextlib.suppress(OSError), os.scandir(directory()) as listing:
        for entry in listing:
            if _OWN_FILE.fullmatch(entry.name):
                with contextlib.suppress(FileNotFoundError):  # another process has trimmed it
                    status = entry.stat()
                    found.append((status.st_mtime, status.st_size, entry.path))
    return sorted(found)


def trim(limit: int) -> None:
    files = entries()
    excess = sum(size for _, size, _ in files) - limit
    for _, size, path in files:
        if excess <= 0 < limit:
            break
        Path(path).unlink(missing_ok=True)
        excess -= size


def _digest(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()
