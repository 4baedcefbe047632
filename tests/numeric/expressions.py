"""Runs many expressions on large arrays in one kernel, and compares each with NumPy's."""

import functools
import itertools
import linecache
import math
import os
import textwrap

import numpy as np
import scipy.special
import scipy.stats

import shoal
from tests.numeric.compare import normal

SAMPLES = 3
_files = itertools.count()


def function_of(source, **names):
    """The function `f` that a text defines. A kernel can read its source."""
    source, file = textwrap.dedent(source), f"<expressions {next(_files)}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    scope = {"np": np, "math": math, "scipy": scipy, "shoal": shoal, "functools": functools}
    scope |= names
    exec(compile(source, file, "exec"), scope)
    return scope["f"]


def cases(text):
    """One on each line: statements, each followed by a semicolon, and then an expression."""
    return [line.strip() for line in text.splitlines() if line.strip()]


def share(text, turn, turns):
    """Some of the cases, or all in the long mode."""
    return cases(text) if "SHOAL_TEST_KERNELS" in os.environ else cases(text)[turn::turns]


def data(*shape, dtype=np.float64, seed=0):
    """Values with many ties, whose sums are exact."""
    values = np.round(8 * normal(*shape, seed=seed, dtype=complex))
    if np.dtype(dtype).kind in "fc":
        return (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype) / 4
    return values.real > 0 if dtype is bool else np.abs(values).astype(dtype)


def _parameter(name, array, place):
    """The annotation, the argument, and the statement that gives the sample its array."""
    shape = array.shape[1:]
    own = f"shoal.{'Vec' if len(shape) == 1 else 'Mat'}[{str(shape)[1:-1].rstrip(',')}]"
    if not shape:
        return name, array, "pass"
    if place == "row":
        reshaped = f"{name} = {name}.reshape{shape}" if len(shape) > 1 else "pass"
        return f"{name}: shoal.Row", array.reshape(len(array), -1).copy(), reshaped
    if place == "table":
        return f"{name}: shoal.Table", array, f"{name} = {name}[sample]"
    if place == "global":
        return f"_{name}", 0, f"{name} = GLOBALS[{name!r}]"
    turned = "[::-1]" if len(shape) == 1 else ".T"
    preparations = {
        "argument": "pass",
        "stored": f"_ = np.zeros_like({name}); _[:] = {name}; {name} = _",
        "strided": f"_ = {name}{turned}.copy(); _[0] = _[0]; {name} = _{turned}",
    }
    return f"{name}: {own}", array, preparations[place]


def kernel_of(lines, place, arrays, names):
    """A kernel with a result for each line, and its arguments."""
    heads, args, steps = zip(*(_parameter(k, x, place) for k, x in arrays.items()), strict=True)
    source = f"def f(sample, {', '.join(heads)}):\n" + "".join(f"    {s}\n" for s in steps)
    for at, line in enumerate(lines):
        *statements, result = line.split("; ")
        source += "".join(f"    {each}\n" for each in [*statements, f"result{at} = {result}"])
    source += f"    return {''.join(f'result{at}, ' for at in range(len(lines)))}\n"
    first = {name: array[0] for name, array in arrays.items()}
    return shoal.kernel(function_of(source, GLOBALS=first, **names)), (np.arange(SAMPLES), *args)


def assert_like_numpy(device, text, place="argument", names=None, rtol=1e-12, **arrays):
    """The first axis of each array is the batch. `place` says how a sample gets its part."""
    lines = cases(text)
    kernel, args = kernel_of(lines, place, arrays, names or {})
    actual = kernel.options(device=device, math="exact")(*args)
    for sample in range(SAMPLES):
        fresh = kernel_of(lines, place, arrays, names or {})[1]
        shared = {"table": range(1, len(args)), "global": ()}.get(place, ())
        own = [
            x if np.ndim(x) == 0 or (at in shared and x.ndim > 1) else x[sample].copy()
            for at, x in enumerate(fresh)
        ]
        with np.errstate(all="ignore"):
            expected = kernel.python(*own)
        for line, found, wanted in zip(lines, actual, expected, strict=True):
            _assert_close(found, wanted, sample, rtol, line)


def _assert_close(found, wanted, sample, rtol, line):
    if isinstance(found, tuple):
        for pair in zip(found, wanted, strict=True):
            _assert_close(*pair, sample, rtol, line)
        return
    found, is_typed = found[sample], isinstance(wanted, np.ndarray | np.generic)
    assert found.shape == np.shape(wanted), (line, found.shape, np.shape(wanted))
    assert not is_typed or found.dtype == wanted.dtype, (line, found.dtype, wanted.dtype)
    if found.dtype.kind in "fc":
        scale = np.max(np.abs(wanted), initial=0, where=np.isfinite(wanted))
        np.testing.assert_allclose(found, wanted, rtol, rtol * scale, err_msg=line)
    else:
        np.testing.assert_array_equal(found, wanted, err_msg=line)
