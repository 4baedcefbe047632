"""Compares a kernel's outcomes with Python's and NumPy's, allowing what the manual lists."""

import itertools
import math
import warnings
from typing import NamedTuple

import ml_dtypes
import numpy as np

import shoal
from tests.sweep import differences
from tests.sweep.operands import category
from tests.sweep.running import as_function, leaves, names_in, outcomes, samples_of

_ULPS, _LOOSE_ULPS = 16, 256


class Fault(NamedTuple):
    case: str
    problem: str
    example: str


def faults(device, setting, cases):
    """At most one of each sort for a case."""
    found = {}
    suited = sorted(filter(setting.suits, cases), key=names_in)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _, group in itertools.groupby(suited, names_in):
            for case, args, outcome in outcomes(device, setting, list(group)):
                for problem, example in _problems(setting, case, args, outcome):
                    found.setdefault((case, problem), Fault(case, problem, example))
    return list(found.values())


def _reference(case, sample):
    try:
        return leaves(as_function(case)(*sample))
    except Exception as error:
        return error


def _problems(setting, case, args, outcome):
    for at, sample in enumerate(samples_of(args)):
        if differences.is_left_out(case, sample):
            continue
        expected = _reference(case, sample)
        has_answer = not isinstance(expected, Exception)
        if isinstance(outcome, shoal.Error):
            if has_answer and not differences.may_refuse(case, sample, outcome):
                yield "is refused", f"{sample}: {outcome}"
            continue
        results, failed = outcome
        if failed[at]:
            if has_answer and not differences.may_fail(case, sample, expected):
                yield "fails", f"{sample} should give {expected}"
            continue
        actual = [each[at] for each in results]
        if not has_answer:
            if not differences.may_answer(case, sample, expected, actual):
                yield "should fail", f"{sample} gives {actual}, not {expected!r}"
            continue
        if [np.shape(each) for each in actual] != [np.shape(each) for each in expected]:
            yield "has another shape", f"{actual}, not {expected}"
            continue
        for ours, theirs in zip(actual, expected, strict=True):
            if not differences.has_listed_type(case, sample, ours.dtype, theirs):
                theirs = getattr(theirs, "dtype", type(theirs).__name__)
                yield "has another type", f"{ours.dtype}, not {theirs}"
        if not _is_right(case, sample, actual, expected):
            yield "is wrong", f"{sample} gives {actual}, not {expected}"


def _is_right(case, sample, actual, expected):
    """Each result is NumPy's, or else what NumPy gives with more digits."""
    pending = [
        at
        for at, pair in enumerate(zip(actual, expected, strict=True))
        if not _agree(case, sample, *pair)
    ]
    for other in differences.other_references(case, sample) if pending else ():
        others = _reference(*other)
        if not isinstance(others, Exception) and len(others) == len(actual):
            pending = [at for at in pending if not _agree(case, sample, actual[at], others[at])]
    return not pending


def _agree(case, sample, actual, expected):
    ours, theirs = (np.ravel(each).tolist() for each in (actual, expected))
    if category(actual.dtype) in "biu":
        return ours == theirs
    form = ml_dtypes.finfo(differences.computed_type(case, sample, actual.dtype))
    is_loose = any(map(np.ndim, sample)) or (actual.dtype.kind == "c" and "pow" in case)
    ulps = _LOOSE_ULPS if is_loose else _ULPS
    if form.bits == 16:
        ulps = 8 if "logspace" in case else 1  # its exponents are rounded too
    share, least, most = (float(each) for each in (form.eps, form.smallest_subnormal, form.max))
    has_signed_zeros = actual.dtype.kind != "c" and differences.keeps_sign_of_zero(case)
    floor = differences.scale_of_error(case, sample)
    for a, b in zip(ours, theirs, strict=True):
        if isinstance(b, int):
            b = float(b) if b.bit_length() < 1024 else math.inf
        size = max((abs(part) for part in (b.real, b.imag) if math.isfinite(part)), default=0)
        slack = ulps * (share * max(size, floor) + least)
        if not all(_is_near(*pair, slack, most) for pair in ((a.real, b.real), (a.imag, b.imag))):
            if not (isinstance(a, complex) and differences.may_be_nan(case, sample, a, b)):
                return False
        elif a == b == 0 and has_signed_zeros and np.signbit(a) != np.signbit(b.real):
            return False
    return True


def _is_near(a, b, slack, most):
    if math.isinf(a):
        return a == b or (a * b > 0 and abs(b) + slack > most)
    return abs(a - b) <= slack or (a != a and b != b)
