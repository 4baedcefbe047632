"""Runs many cases in one kernel, and gives each one's outcome for each sample."""

import cmath
import functools
import operator
import re
import warnings
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import shoal
from tests.numeric.expressions import function_of
from tests.sweep import operands
from tests.sweep.differences import is_too_large
from tests.sweep.operands import edges, is_python

_MOST_NUMBERS, _ARRAYS = 300, 40
_MOST_CALLS = 16
_EXTENTS = {False: (5, 3), True: (130, 17)}  # of a vector and of a matrix
_MODULES = {"cmath": cmath, "operator": operator, "ml_dtypes": ml_dtypes}


class Setting(NamedTuple):
    """The two types, and how the operands reach a kernel."""

    first: Any
    second: Any = None
    is_long: bool = False  # whether arrays are worked on in loops
    is_constant: bool = False  # whether Python's numbers are known when compiling
    math: str = "fast"

    def type_of(self, name):
        return self.first if name in "xvm" else self.second

    def suits(self, case):
        names = names_in(case)
        has_both = bool({*names} & {*"yzw"})
        has_arrays = not any(is_python(self.type_of(name)) for name in names if name in "vmw")
        return has_both == (self.second is not None) and has_arrays

    def __str__(self):
        words = [operands.name_of(each) for each in self[:2] if each is not None]
        words += ["long"] * self.is_long + ["constant"] * self.is_constant
        return "-".join(words + [self.math] * (self.math != "fast")).replace(" ", "_")


def names_in(case):
    return "".join(name for name in "xvmyzw" if re.search(rf"(?<![\w.]){name}\b", case))


@functools.cache
def as_function(case):
    *statements, result = case.split("; ")
    body = "".join(f"    {line}\n" for line in (*statements, f"return {result}"))
    return function_of(f"def f({', '.join(names_in(case))}):\n{body}", **_MODULES)


def calls(setting, names):
    """The arguments of some calls. Python's numbers are shared, so each value takes a call."""
    rng = np.random.default_rng(0)
    length, size = _EXTENTS[setting.is_long]
    shared = [name for name in names if is_python(setting.type_of(name))]
    numbers = [name for name in names if name in "xyz" and name not in shared]
    count = _ARRAYS if {*names} & {*"vmw"} else _MOST_NUMBERS
    picks = _combinations(setting, numbers, count, rng)
    if {*names} & {*"vmw"}:
        picks = [picks[at] for at in rng.integers(len(picks), size=count)]
    batch = {
        name: np.array(each) for name, each in zip(numbers, zip(*picks, strict=True), strict=True)
    }
    for name in (name for name in names if name in "vmw"):
        make, extent = (operands.matrices, size) if name == "m" else (operands.vectors, length)
        batch[name] = make(setting.type_of(name), count, extent, rng)
    most = _MOST_CALLS * (1 if batch else 4) // (3 if setting.is_constant else 1)
    for values in _combinations(setting, shared, most, rng):
        given = batch | dict(zip(shared, values, strict=True))
        yield [given[name] for name in names]


def _combinations(setting, names, most, rng):
    choices = [edges(setting.type_of(name)) for name in names]
    shape = tuple(map(len, choices))
    total = int(np.prod(shape))
    chosen = np.sort(rng.permutation(total)[:most])
    return [tuple(map(operator.getitem, choices, np.unravel_index(at, shape))) for at in chosen]


def samples_of(args):
    count = max((len(each) for each in args if isinstance(each, np.ndarray)), default=1)
    return [[a[at] if isinstance(a, np.ndarray) else a for a in args] for at in range(count)]


def outcomes(device, setting, cases):
    """For cases of the same operands: each case and call's arguments, with what came of them.

    That is an error, or the flattened results and which samples have failed.
    """
    kernels, alone = _Kernels(device, setting, names_in(cases[0])), None
    for args in calls(setting, names_in(cases[0])):
        # With constants, it is the compiler that would take all the memory.
        sample = samples_of(args)[0]
        tried = [case for case in cases if not (setting.is_constant and is_too_large(case, sample))]
        is_new = alone is None or setting.is_constant
        found = None if is_new else kernels.together(tried, alone, args)
        if found is None:
            alone = {*(alone or ()), *(case for case in tried if kernels.stands_alone(case, args))}
            found = kernels.together(tried, alone, args) or {}
        for case in tried:
            yield case, args, found.get(case) or kernels.run([case], args)[0]


class _Kernels:
    """The kernels of some cases that take the same operands."""

    def __init__(self, device, setting, names):
        self._options = {"device": device, "math": setting.math}
        heads = ", ".join(name + _annotation(setting, name) for name in names)
        self._source = f"def f({heads}):\n    return tuple(g({', '.join(names)}) for g in CASES)"
        self._of = functools.cache(self._kernel)

    def _kernel(self, *cases):
        function = function_of(self._source, CASES=tuple(map(as_function, cases)))
        return shoal.kernel(function, **self._options)

    def stands_alone(self, case, args):
        """A case that is refused, or can fail its sample, would take the others with it. One
        that assigns may turn the kernel's integers into floats."""
        try:
            return ";" in case or "atomic_max" in self._of(case).source(*args)
        except shoal.Error:
            return True

    def together(self, cases, alone, args):
        """The outcomes of those that do not stand alone, or None if one of them has failed."""
        group = [case for case in cases if case not in alone]
        found = self.run(group, args) if group else []
        if found and (isinstance(found[0], shoal.Error) or found[0][1].any()):
            return None
        return dict(zip(group, found, strict=True))

    def run(self, cases, args):
        try:
            with warnings.catch_warnings(record=True, action="always") as heard:
                found = self._of(*cases).run(*args)
        except shoal.Error as error:
            return [error]
        failed = np.atleast_1d(found.status != shoal.Status.DONE)
        if len(failed) == 1:  # a warning does not say which sample has wrapped
            failed |= any("has wrapped" in str(each.message) for each in heard)
        batch = () if np.ndim(found.status) else None
        return [([np.asarray(a)[batch] for a in leaves(each)], failed) for each in found.value]


def _annotation(setting, name):
    if name in "vmw":
        length, size = _EXTENTS[setting.is_long]
        return f": shoal.Mat[{size}, {size}]" if name == "m" else f": shoal.Vec[{length}]"
    return ": shoal.Static" if setting.is_constant and is_python(setting.type_of(name)) else ""


def leaves(result):
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in leaves(item)]
    return [result]
