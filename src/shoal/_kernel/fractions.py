"""Looks for fractions in the floats that an `int` hint converts.

For an array, a launch of its own does that, so it keeps its place on the stream and in a graph. It
reports as a failure would, but what explains it only warns.
"""

import functools
from typing import Any

import numpy as np

from shoal._errors import error_from, warn_of_accuracy
from shoal._kernel.definition import Definition
from shoal._kernel.options import Options
from shoal._kernel.plan import Plan
from shoal._runtime.launch import Launch


def _require_whole(x: Any) -> None:
    if abs(x - np.trunc(x)) > 0:
        raise ValueError


_CHECK, _OPTIONS = Definition(_require_whole), Options()  # type: ignore[arg-type]


def fraction_checks(plan: Plan, operands: list[Any]) -> list[Launch]:
    """Warn of the numbers, and give launches for the arrays, which are on the plan's device."""
    for at in plan.truncated_numbers:
        if operands[at] % 1 > 0:
            warn_of_fraction(plan.name, plan.names[at], repr(operands[at]))
    launches = []
    for at in plan.truncated_arrays:
        launches.append(launch := _CHECK.launch([operands[at]], [], _OPTIONS))
        explain = functools.partial(_warn, plan.name, plan.names[at])
        launch.template = launch.template.with_words({}, explain=explain)
    return launches


def warn_of_fraction(kernel: str, parameter: str, values: str) -> None:
    warn_of_accuracy(
        f"The parameter {parameter!r} of {kernel} is hinted as int, which cuts the fraction off "
        f"{values}. Hint it as float, or round the argument first."
    )


def _warn(kernel: str, parameter: str, count: int, first: int) -> Any:
    return error_from(warn_of_fraction, kernel, parameter, f"{count:,} of its values")
