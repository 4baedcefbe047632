"""Functions that were not written for a kernel: whose they are, and what to use instead."""

import inspect
import os
import sys
from types import ModuleType
from typing import Any

import numpy as np

from shoal._errors import CompileError
from shoal._frontend.constants import name_of
from shoal._frontend.registry import FUNCTIONS
from shoal._frontend.source import LIBRARIES
from shoal._frontend.staleness import home_of
from shoal._frontend.tracer import Tracer

_STANDARD_LIBRARY = os.path.dirname(inspect.__file__)
_RANDOM = ("random.", "_random.", "numpy.random.", "secrets.", "numpy.matlib.rand")


def module_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(function, np.ufunc) or isinstance(owner, np.ufunc):
        return "numpy"
    if owner is not None and not inspect.ismodule(owner):
        return type(owner).__module__
    return home_of(function)


def is_library_code(function: Any) -> bool:
    """Whether this is Python code that was not written to be compiled, though some of it can be."""
    package = module_of(function).partition(".")[0]
    # Wrappers and made-up classes carry a library's name, but run the user's code.
    if package in ("builtins", "functools", "abc", "types") or inspect.isbuiltin(function):
        return False
    if is_standard_library(package):
        return hasattr(sys.modules[package], "__file__")
    return package in LIBRARIES


def is_standard_library(package: str) -> bool:
    """Whether an imported package is Python's, and not, say, the user's own wave.py."""
    if package not in sys.stdlib_module_names or package not in sys.modules:
        return False
    path = getattr(sys.modules[package], "__file__", None) or _STANDARD_LIBRARY
    return path.startswith(_STANDARD_LIBRARY)


def full_name(function: Any) -> str:
    public = [part for part in module_of(function).split(".") if not part.startswith("_")]
    owner = getattr(function, "__self__", None)
    if isinstance(function, np.ufunc):
        public = [] if getattr(np, function.__name__, None) is not function else public
    elif owner is not None and not inspect.ismodule(owner):
        public.append(getattr(owner, "__name__", type(owner).__name__))
    return ".".join([*public, name_of(function)])


_REMEDIES = {
    "pandas.": "Take the column out first, with .to_numpy(), and read that array in the kernel.",
    **dict.fromkeys(
        ("scipy.integrate.odeint", "scipy.integrate.solve_ivp"),
        "Call shoal.ode.solve_ivp, which works inside a kernel too.",
    ),
    "scipy.interpolate.": (
        "Build the interpolant outside the kernel, or tabulate it there for a CubicSpline or a "
        "RegularGridInterpolator."
    ),
}


def remedy_for(function: Any) -> str:
    for prefix, remedy in _REMEDIES.items():
        if full_name(function).startswith(prefix):
            return remedy
    name = name_of(function)
    twins = (full_name(f) for f in FUNCTIONS if name_of(f) == name and not _is_method(f))
    twins = (each for each in twins if not each.startswith("shoal.") and "__" not in each)
    twin = None if _is_method(function) else next(twins, None)
    return f"Write it out in a helper{f', or see if {twin} will do' if twin else ''}."


def _is_method(function: Any) -> bool:
    return not isinstance(getattr(function, "__self__", None), ModuleType | None)


class SharedDrawError(CompileError):
    """The refusal of a random number that does not come from the sample's own stream."""


def refuse_random(t: Tracer, function: Any) -> None:
    if f"{module_of(function)}.{name_of(function)}".startswith(_RANDOM):
        raise SharedDrawError(
            f"A kernel cannot call {name_of(function)}: each sample needs a random stream of its "
            "own. Add a parameter `rng: shoal.Rng`, draw from that, and pass shoal.rng(seed).\n"
            f"{t.where()}"
        )
