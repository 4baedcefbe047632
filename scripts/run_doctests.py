"""Runs other people's doctests through `shoal.kernel`, and reports how many give Python's result.

    python scripts/run_doctests.py [--device cuda] [--jobs 8] [--list] [fluids ht.core ...]

Each call that a function's examples make of it is repeated on a kernel of that unchanged function.
Floats become arrays of samples, lists of floats become a `Vec` or a `Mat`, and any other list or
object is `Static`, as is a list that the function needs as one. A function matches if all of its
calls do. The exit status is 1 if any kernel gives another result without saying so.
"""

import argparse
import contextlib
import copy
import dataclasses
import doctest
import functools
import importlib
import inspect
import io
import itertools
import math
import numbers
import pkgutil
import re
import signal
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

import shoal

PACKAGES = ("fluids", "ht", "chemicals")
# These wrap the others for Numba, pint or NumPy, or download data.
LEFT_OUT = re.compile(r"\.(numba\w*|units|vectorized|design_climate)$")
SAMPLES = 3
MATCHES, MISMATCH = "matches", "SILENT MISMATCH"
ROUNDED = 'It matches with math="exact", since terms cancel'
UNSTABLE = "Python's own result moves as much when the last digit of an argument does"


class TooSlow(BaseException):
    """The signal that a function has had its time."""


class Example(NamedTuple):
    """A call that a doctest has made, and Python's result."""

    arguments: inspect.BoundArguments
    result: Any


class Verdict(NamedTuple):
    """What became of a function. It `has_numbers` if a call gives it any."""

    name: str
    has_numbers: bool
    cause: str
    detail: str = ""


def doctested(name: str) -> Iterator[tuple[str, str]]:
    """The module and the name of each function with examples, in a package, a module or alone."""
    top = importlib.import_module(name.partition(".")[0])
    found = pkgutil.walk_packages(getattr(top, "__path__", []), f"{top.__name__}.")
    for module in (top.__name__, *(each.name for each in found if not LEFT_OUT.search(each.name))):
        if f"{module}.".startswith(f"{name}.") or name.startswith(f"{module}."):
            for key, member in vars(importlib.import_module(module)).items():
                is_own = inspect.isfunction(member) and member.__module__ == module
                is_named = f"{module}.{key}.".startswith(f"{name}.")
                if is_own and is_named and key == member.__name__ and ">>>" in f"{member.__doc__}":
                    yield module, key


def examples_of(function: Any) -> list[Example]:
    examples = []

    def recording(*args: Any, **kwargs: Any) -> Any:
        given = copy.deepcopy((args, kwargs))
        result = function(*args, **kwargs)
        arguments = inspect.signature(function).bind(*given[0], **given[1])
        examples.append(Example(arguments, copy.deepcopy(result)))
        return result

    package = importlib.import_module(function.__module__.partition(".")[0])
    names = {**vars(package), **function.__globals__, function.__name__: recording}
    for example in doctest.DocTestParser().get_examples(function.__doc__):
        if not example.options.get(doctest.SKIP):
            with contextlib.suppress(Exception):  # some are meant to raise
                exec(example.source, names)
    return examples


def as_argument(value: Any, lists_vary: bool) -> tuple[Any, Any]:
    """What the kernel is given for a value, and the annotation that it needs."""
    if isinstance(value, float | complex):
        return np.full(SAMPLES, value), float if isinstance(value, float) else None
    if value is None or isinstance(value, int | str):
        return value, None
    with contextlib.suppress(ValueError):
        array = np.array(value)
        if lists_vary and array.dtype == float and array.size and array.ndim in (1, 2):
            annotation = shoal.Vec[len(array)] if array.ndim == 1 else shoal.Mat[array.shape]
            return np.stack([array] * SAMPLES), annotation
    return value, shoal.Static


def run(function: Any, given: inspect.BoundArguments, lists_vary: bool, **options: Any) -> Any:
    call, annotations = given.signature.bind(*given.args, **given.kwargs), {}
    for name, value in given.arguments.items():
        if given.signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
            call.arguments[name] = [as_argument(each, lists_vary)[0] for each in value]
        elif given.signature.parameters[name].kind is not inspect.Parameter.VAR_KEYWORD:
            call.arguments[name], annotation = as_argument(value, lists_vary)
            annotations |= {name: annotation} if annotation else {}
    kernel = shoal.kernel(function, annotations=annotations, n=SAMPLES, **options)
    try:
        return kernel(*call.args, **call.kwargs)
    except shoal.Error:
        if {*annotations.values()} - {shoal.Static, float}:
            with contextlib.suppress(shoal.Error):  # an array lacks some methods of a list
                return run(function, given, False, **options)
        raise


def has_numbers(value: Any) -> bool:
    if isinstance(value, dict):
        return has_numbers([*value.values()])
    if isinstance(value, list | tuple | np.ndarray):
        return any(map(has_numbers, value.flat if isinstance(value, np.ndarray) else value))
    return isinstance(value, numbers.Number) and not isinstance(value, bool)


def agrees(found: Any, expected: Any) -> bool:
    """Whether each sample has Python's result, to nine digits of the largest number beside it."""
    if dataclasses.is_dataclass(expected):
        return agrees(vars(found), vars(expected))
    if isinstance(expected, dict):
        return list(found) == list(expected) and all(agrees(found[k], expected[k]) for k in found)
    if isinstance(found, tuple | list):
        return len(found) == len(expected) and all(map(agrees, found, expected))
    if not isinstance(found, np.ndarray | float):
        return bool(np.all(found == expected))
    wanted = np.array(expected, complex)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    return np.shape(found)[1:] == wanted.shape and np.allclose(
        found, wanted, rtol=0, atol=1e-9 * scale, equal_nan=True
    )


def is_unstable(function: Any, given: inspect.BoundArguments, expected: Any) -> bool:
    floats = [name for name, value in given.arguments.items() if isinstance(value, float)]
    for name, toward in itertools.product(floats, (-math.inf, math.inf)):
        moved = copy.deepcopy(given)
        moved.arguments[name] = math.nextafter(given.arguments[name], toward)
        if not agrees(function(*moved.args, **moved.kwargs), expected):
            return True
    return False


def cause_of(error: Exception) -> str:
    """An error's first sentence, without what is particular to one function."""
    sentence = re.sub(r"^Sample \d+ of \w+ failed[^:]*", "A sample fails", str(error))
    sentence = re.split(r"\. |\n", sentence)[0]
    return re.sub(r"\d+", "N", re.sub(r"'[^']*'|`[^`]*`", "...", sentence))[:110]


def give_up(*_: Any) -> None:
    raise TooSlow


def judged_in_time(device: str, seconds: int, place: tuple[str, str]) -> Verdict | None:
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        return judged(device, place)
    except TooSlow:
        return Verdict(".".join(place), True, f"It takes more than {seconds} s to compile")
    finally:
        signal.alarm(0)


def judged(device: str, place: tuple[str, str]) -> Verdict | None:
    function, name = getattr(importlib.import_module(place[0]), place[1]), ".".join(place)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        if not (examples := examples_of(function)):
            return None
        verdict = functools.partial(
            Verdict, name, any(has_numbers(each.arguments.arguments) for each in examples)
        )
        for given, expected in examples:
            try:
                found = run(function, given, True, device=device)
                is_right = agrees(found, expected)
            except Exception as error:
                crash = f"CRASH, {type(error).__name__}: " * (not isinstance(error, shoal.Error))
                return verdict(crash + cause_of(error), str(error))
            if not is_right:
                cause = UNSTABLE if is_unstable(function, given, expected) else MISMATCH
                if agrees(run(function, given, True, device=device, math="exact"), expected):
                    cause = ROUNDED
                return verdict(cause, f"{found} is not {expected}")
    return verdict(MATCHES)


def report(verdicts: list[Verdict], lists: bool) -> None:
    groups = {name: [] for name in (*(each.name.split(".")[0] for each in verdicts), "all")}
    for each in verdicts:
        groups[each.name.split(".")[0]].append(each)
        groups["all"].append(each)
    for name, group in groups.items():
        numeric = [each for each in group if each.has_numbers]
        shares = (
            f"{(count := sum(x.cause == MATCHES for x in some))} of {len(some)} "
            f"({count / max(len(some), 1):.1%})"
            for some in (group, numeric)
        )
        print("{}: {} functions match, and {} of those that take numbers".format(name, *shares))
    for cause, count in Counter(x.cause for x in verdicts if x.cause != MATCHES).most_common():
        print(f"{count:5}  {cause}")
        for each in verdicts:
            if each.cause == cause and (lists or cause == MISMATCH):
                print(f"         {each.name}: " + each.detail.replace("\n", "\n           "))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", default=PACKAGES, help="packages, modules or functions")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    parser.add_argument("--list", action="store_true", help="show each function that fails")
    parser.add_argument("--seconds", type=int, default=60, help="the most for each function")
    options = parser.parse_args()
    places = [place for name in options.names for place in doctested(name)]
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        judge = functools.partial(judged_in_time, options.device, options.seconds)
        verdicts = [*filter(None, tqdm(pool.map(judge, places), total=len(places)))]
    report(verdicts, options.list)
    sys.exit(any(each.cause == MISMATCH for each in verdicts))


if __name__ == "__main__":
    main()
