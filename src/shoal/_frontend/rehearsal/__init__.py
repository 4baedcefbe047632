"""Tries a compile-time call in another process first, if it could run away.

Nothing can stop `math.factorial(10**7)` or `np.hamming(10**8)` once it has started in this one.
"""

import hashlib
import math
import operator
import os
import pickle
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

MOST_SECONDS = 4
MOST_BYTES = 2**30

# A call whose sizes and counts stay below these is taken to be cheap.
_LARGE_EXTENT = 2**8
_LARGE_PRODUCT = 2**22
_LONG_INTEGER = 2**16  # bits

# The cost of these does not grow with the value of a number, but only with its length.
_PLAIN_MODULES = ("math", "cmath", "_operator")
_PLAIN = (int, float, complex, Fraction, str, repr)
_GROWING = (math.factorial, math.comb, math.perm, operator.pow, operator.lshift)

# Digests of harmless calls, since a kernel is traced several times.
_passed: set[bytes] = set()
_MOST_PASSED = 4096
# The worker of each process id, so that a fork starts its own. Once a worker has met a limit, the
# words for that limit stand in its place.
_workers: dict[int, "subprocess.Popen[bytes] | str"] = {}


def trouble_with(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """The limit that a call would go beyond, in words, or nothing."""
    operands = (getattr(function, "__self__", None), *args, *kwargs.values())
    if not _could_run_away(function, operands):
        return ""
    try:
        call = pickle.dumps((function, args, kwargs), pickle.HIGHEST_PROTOCOL)
    except Exception:  # a lambda, say
        return ""
    if (key := hashlib.sha256(call).digest()) in _passed:
        return ""
    if not (trouble := _rehearse(call)):
        if len(_passed) >= _MOST_PASSED:
            _passed.clear()
        _passed.add(key)
    return trouble


def is_long(x: Any) -> bool:
    parts = (x.numerator, x.denominator) if isinstance(x, int | Fraction) else ()
    return any(part.bit_length() > _LONG_INTEGER for part in parts)


def _could_run_away(function: Any, operands: tuple[Any, ...]) -> bool:
    if all(isinstance(x, int | float | complex | Fraction) for x in operands[1:]):
        if _is_plain(function, operands[1:]):
            return any(map(is_long, operands))
        if isinstance(function, np.ufunc):  # SciPy's take time in proportion to an order
            return max(_extents(operands), default=0) > _LARGE_PRODUCT
    product = 1
    for extent in _extents(operands):
        product *= max(extent, 1)
        if extent > _LARGE_EXTENT or product > _LARGE_PRODUCT:
            return True
    return False


def _is_plain(function: Any, numbers: tuple[Any, ...]) -> bool:
    if function is pow:  # with a modulus, its cost is the cube of the length
        return len(numbers) > 2 and all(abs(each) < 2**1024 for each in numbers)
    if function is round:
        return len(numbers) < 2 or isinstance(numbers[0], float)
    if any(function is each for each in _GROWING):
        return False
    is_listed = any(function is each for each in _PLAIN)
    return (
        is_listed
        or getattr(function, "__module__", None) in _PLAIN_MODULES
        or (isinstance(function, np.ufunc) and getattr(np, function.__name__, None) is function)
    )


def _extents(value: Any) -> Iterator[Any]:
    """Whatever in a value could be a size or a count."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | Fraction) or (isinstance(value, float) and value.is_integer()):
        yield abs(int(value))
    elif isinstance(value, range):
        yield abs(value.stop - value.start)
    elif isinstance(value, np.ndarray):
        yield from value.shape
        if value.dtype.kind in "iu" and value.size:
            yield int(value.max())
    elif isinstance(value, str | bytes | tuple | list | frozenset):
        yield len(value)
        if isinstance(value, str):  # a width or an exponent
            yield from (int(digits[:18]) for digits in re.findall(r"(?<![\d.])\d+", value))
        for item in value if isinstance(value, tuple | list) else ():
            yield from _extents(item)
    elif type(value).__module__.partition(".")[0] in ("numpy", "scipy"):  # such as a polynomial
        parts = getattr(value, "__dict__", {}).values()
        yield from _extents([part for part in parts if isinstance(part, np.ndarray)])


def _start() -> "subprocess.Popen[bytes]":
    script = Path(__file__).with_name("worker.py")
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    return subprocess.Popen(
        [sys.executable, "-P", script, str(MOST_SECONDS), str(MOST_BYTES)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | threads | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )


def _rehearse(call: bytes) -> str:
    if (pid := os.getpid()) not in _workers:
        _workers[pid] = _start()
    if isinstance(worker := _workers[pid], str):
        return worker
    assert worker.stdin and worker.stdout
    with suppress(BrokenPipeError):
        worker.stdin.write(call)
        worker.stdin.flush()
    has_begun, has_ended = worker.stdout.read(1), worker.stdout.read(1)
    if has_ended:
        return ""
    is_late = worker.wait() == -signal.SIGPROF
    finish()
    if not has_begun:  # it needs the user's modules
        return ""
    limit = f"{MOST_SECONDS} s in all" if is_late else f"{MOST_BYTES >> 30} GB of memory"
    _workers[pid] = trouble = f"more than {limit}"
    return trouble


def finish() -> None:
    """End the other process, if there is one. It lasts no longer than a trace."""
    if not isinstance(worker := _workers.pop(os.getpid(), ""), str):
        worker.kill()
        worker.communicate()
