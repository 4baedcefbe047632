"""A bundle on disk."""

import contextlib
import json
import os
import re
import uuid
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from shoal._errors import BundleError, MissingBundleError
from shoal.plugins import _reading, _writing
from shoal.plugins._model import Entry, checksum

MANIFEST = "manifest.json"
_EXPORTED_FILE = re.compile(r"[0-9a-f]{16}\.(o|cubin|bin)")


def read_bundle(path: str | os.PathLike[str]) -> list[Entry]:
    folder = Path(path).expanduser()
    folder = folder.parent if folder.name == MANIFEST else folder
    try:
        manifest = _manifest(folder)
        return _reading.entries(manifest, lambda name, wanted: _file(folder, name, wanted))
    except BundleError as error:
        raise type(error)(f"The bundle in {folder} cannot be loaded: {error}") from None


def write_bundle(path: str | os.PathLike[str], entries: Sequence[Entry]) -> None:
    """Write a bundle in place of any that is there.

    Files are named by their content and the manifest is replaced last, so until that one step the
    old bundle is whole.
    """
    folder, files = Path(path).expanduser(), dict[str, bytes]()

    def store(data: bytes, suffix: str) -> dict[str, str]:
        files[name := f"{checksum(data)[:16]}.{suffix}"] = data
        return {"file": name, "sha256": checksum(data)}

    manifest = _writing.manifest(entries, store)
    _reading.entries(json.loads(manifest), lambda name, _: files[name])
    old = _replaced_files(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in (*files.items(), (MANIFEST, manifest.encode())):
        _replace(folder / name, data)
    for name in old - files.keys():
        with contextlib.suppress(OSError):
            (folder / name).unlink()


def _manifest(folder: Path) -> Any:
    try:
        # Given bytes, json knows UTF-8 and UTF-16, with a byte-order mark or without.
        return json.loads((folder / MANIFEST).read_bytes(), object_pairs_hook=_without_repeats)
    except (FileNotFoundError, NotADirectoryError):
        raise MissingBundleError(
            f"there is no {MANIFEST}. Name a folder that shoal.plugins.export has written."
        ) from None
    except BundleError:
        raise
    except (OSError, ValueError, RecursionError) as error:
        raise BundleError(f"{MANIFEST} cannot be read as JSON: {error}. Mend it.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise BundleError(f"{MANIFEST} has {key!r} twice in one object. Keep one.")
        found[key] = value
    return found


def _file(folder: Path, name: str, wanted: str) -> bytes:
    relative = PurePosixPath(name.replace("\\", "/"))
    try:
        path = (folder / relative).resolve()
        if relative.is_absolute() or not path.is_relative_to(folder.resolve()):
            raise BundleError(f"the path {name!r} leaves the folder. Copy the file into it.")
        if not path.is_file():
            raise BundleError(f"the file {name!r} is missing. Copy the whole folder.")
        data = path.read_bytes()
    except BundleError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise BundleError(f"the file {name!r} cannot be read: {error}.") from None
    if checksum(data) != wanted.strip().lower():
        raise BundleError(
            f"the checksum of {name!r} is wrong, so the file is damaged or has been replaced. Get "
            "the bundle again, or update its sha256 if you have rebuilt it."
        )
    return data


def _replaced_files(folder: Path) -> set[str]:
    """The files that an earlier export wrote. Another program's manifest is refused."""
    if folder.exists() and not folder.is_dir():
        raise BundleError(f"{folder} is a file. A bundle needs a folder.")
    if not (folder / MANIFEST).exists():
        return set()
    with contextlib.suppress(BundleError):
        if isinstance(old := _manifest(folder), dict) and {"format", "abi"} <= old.keys():
            return {found[0] for found in _EXPORTED_FILE.finditer(json.dumps(old))}
    raise BundleError(
        f"{folder} has a {MANIFEST} that is not a bundle's. Remove it, or use another folder."
    )


def _replace(path: Path, data: bytes) -> None:
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
