"""Which shoal this is, down to an edited line in an editable install."""

import functools
import hashlib
import os
import sys
from pathlib import Path

import numpy as np

_PACKAGE = str(Path(__file__).parent.parent)


def is_as_imported() -> bool:
    """After an edit a process runs a mixture, since some modules are imported on demand."""
    return _listing() == _imported


@functools.cache
def identity() -> str | None:
    """A digest of the code that traces and optimises, or None if its files do not tell."""
    # Constants are folded by Python and by NumPy.
    digest = hashlib.sha256(f"{sys.version} {np.__version__}".encode())
    try:
        for path, size, _ in _imported:
            digest.update(os.fsencode(f"{path.removeprefix(_PACKAGE)}\0{size}\0"))
            with open(path, "rb", buffering=0) as file:
                digest.update(file.read())
    except OSError:
        return None
    has_source = any(path.endswith(".py") for path, _, _ in _imported)
    return digest.hexdigest() if has_source and is_as_imported() else None


def _listing() -> list[tuple[str, int, int]]:
    """The path, the size and the time of each source file."""
    files, folders = [], [_PACKAGE]
    try:
        while folders:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.name.endswith((".py", ".cuh")) and entry.is_file():
                        status = entry.stat()
                        files.append((entry.path, status.st_size, status.st_mtime_ns))
                    elif entry.name != "__pycache__" and entry.is_dir():
                        folders.append(entry.path)
    except OSError:  # as in a zip file
        return []
    return sorted(files)


_imported = _listing()
