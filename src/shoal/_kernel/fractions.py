"""Looks for fractions in the arrays of floats that an `int` hint converts.

A launch of its own does that, so it keeps its place on the stream and in a graph. It reports as a
failure would, but what explains it only warns.
"""

import functools
from typing import Any

import numpy as np

from shoal._errors import error_from
from shoal._kernel.arguments import Arguments
from shoal._kernel.definition import Definition
from shoal._kernel.launching import launch_of, warn_of_fraction
from shoal._kernel.options import Options
from shoal._kernel.plan import Plan
from shoal._passes.failures import Report
from shoal._runtime.operations import Launch


def _require_whole(x: Any) -> None:
    if abs(x - np.trunc(x)) > 0:
        raise ValueError


_CHECK, _OPTIONS = Definition(_require_whole, {}), Options()  # type: ignore[arg-type]


def fraction_checks(plan: Plan, operands: list[Any]) -> list[Launch]:
    """The operands are all on the plan's device."""
    launches = []
    for at in plan.truncated_arrays:
        arguments = Arguments(*_CHECK.signature.bind((operands[at],), {}))
        check = _CHECK.plan(arguments, [], None, _OPTIONS, Report.FIRST_FAILURE)
        launches.append(launch := launch_of(check, arguments.operands))
        launch.explain = functools.partial(_warn, plan.name, plan.names[at])
    return launches


def _warn(kernel: str, parameter: str, count: int, first: int) -> Any:
    return error_from(warn_of_fraction, kernel, parameter, f"{count:,} of its values")
