"""Differentiates many of the sweep's expressions in one kernel, in both modes."""

import functools
import warnings
from typing import Any, NamedTuple

import numpy as np

import shoal
from tests.numeric.expressions import function_of
from tests.sweep.running import as_function, leaves, names_in

NAMES = "xvmyzw"
STEP = 2.0**-14
_STENCIL = np.arange(-2, 3)
_ASLANT = dict(zip(NAMES, (1.0, 1.0, 1.0, -0.75, 0.5, 0.25), strict=True))

_FLAT = """
def f({names}):
    result = case({used})
    return result if isinstance(result, tuple) else (result,)
"""
_PLAIN = """
def f({heads}):
    return tuple(g({names},) for g in CASES)
"""
_BOTH = """
def f({heads}, {tangents}):
    return tuple(both_modes(g, ({names},), ({moves},)) for g in CASES)
"""


def cotangents_of(values):
    return tuple([_cotangent(value, at) for at, value in enumerate(values)])


def _cotangent(value, at):
    dtype = np.result_type(value)
    if dtype.kind in "biu":
        return None
    if np.ndim(value) == 0:
        return 1 + at + (0.5j if dtype.kind == "c" else 0.0)
    weights = np.cos(np.arange(np.size(value)) + at).reshape(np.shape(value))
    return (weights * (1 + 0.5j if dtype.kind == "c" else 1)).astype(dtype)


def both_modes(g, primals, tangents):
    value, tangent = shoal.jvp(g, primals, tangents)
    again, pullback = shoal.vjp(g, *primals)
    return value, again, tangent, pullback(cotangents_of(value))


def forward_slope(g, names):
    """The slope of `g` in a fixed direction, as a function of the same arguments."""
    direction = tuple(_ASLANT[name] for name in names)

    def slope(*args):
        moves = tuple([np.ones_like(x) * d for x, d in zip(args, direction, strict=True)])
        return shoal.jvp(g, args, moves)[1]

    return slope


def reverse_slope(g, names):
    def slope(*args):
        value, pullback = shoal.vjp(g, *args)
        return pullback(cotangents_of(value))

    return slope


class Found(NamedTuple):
    """One case's results. All but the last have an array for each part of its value."""

    value: Any
    reverse_value: Any
    tangent: Any
    gradient: Any  # an array for each argument


class Kernels:
    """The kernels of some cases. A `lift` turns each into its own derivative first.

    A warning about comparisons is an error, unless the cases are meant to compare. The slope of
    `abs` or `max` is a step, so lifted ones are.
    """

    def __init__(self, cases, lift=None, compares=False, **options):
        self._warnings = "ignore" if compares or lift else "error"
        self.cases, self._options = cases, options
        self.names = names_in(" ".join(cases))
        self._functions = [self._flat(case) for case in cases]
        if lift:
            self._functions = [lift(g, self.names) for g in self._functions]

    def _flat(self, case):
        source = _FLAT.format(names=", ".join(self.names), used=", ".join(names_in(case)))
        return function_of(source, case=as_function(case))

    def _run(self, template, points, *more):
        def heads(prefix):
            return ", ".join(prefix + name + _annotation(points[name]) for name in self.names)

        source = template.format(
            heads=heads(""),
            tangents=heads("d"),
            names=", ".join(self.names),
            moves=", ".join(f"d{name}" for name in self.names),
        )
        f = function_of(source, CASES=tuple(self._functions), both_modes=both_modes)
        args = [given[name] for given in (points, *more) for name in self.names]
        with warnings.catch_warnings(action=self._warnings, category=shoal.AccuracyWarning):
            return shoal.kernel(f, **self._options)(*args)

    def plain(self, points):
        return [_arrays(each) for each in self._run(_PLAIN, points)]

    def slopes(self, points, tangents):
        return [Found(*map(_arrays, each)) for each in self._run(_BOTH, points, tangents)]


def _annotation(batch):
    shape = batch.shape[1:]
    return f": shoal.{'Vec' if len(shape) == 1 else 'Mat'}{list(shape)}" if shape else ""


def _arrays(result):
    return [np.asarray(leaf) for leaf in leaves(result)]


def operands(names, dtype=np.float64, length=5, size=3, count=48, seed=0, is_positive=False):
    """Points and directions with so few digits that float32 holds each step of a difference."""
    rng = np.random.default_rng(seed)

    def numbers(shape, most, unit):
        def part():
            signs = 1 if is_positive else rng.choice([-1, 1], (count, *shape))
            return signs * rng.integers(most // 32, most, (count, *shape)) * unit

        return (part() + 1j * part() if np.dtype(dtype).kind == "c" else part()).astype(dtype)

    shapes = {"v": (length,), "w": (length,), "m": (size, size)}
    points = {name: numbers(shapes.get(name, ()), 3 * 2**10, 2.0**-10) for name in names}
    for name, values in points.items():
        values[::2] /= 4  # into the domains of the inverse functions
        if name == "m":
            heavy = 2 ** np.ceil(np.log2(8 * np.sqrt(size)))
            values[:] = values / heavy + np.eye(size)
    return points, {name: numbers(shapes.get(name, ()), 9, 1 / 8) for name in names}


def _widened(a):
    return a.astype(complex if a.dtype.kind == "c" else float)


def _differences(values):
    """A slope from five values in a row, and whether they show no kink, jump or pole."""
    a, b, c, d, e = _widened(values).reshape(5, -1, *values.shape[1:])
    slope = (8 * (d - b) - (e - a)) / (12 * STEP)
    roughness = abs(e - 2 * d + 2 * b - a) + abs(a - 4 * b + 6 * c - 4 * d + e)
    scale = abs(slope) + abs(c) + 1e-3
    return slope, scale, roughness < 1e-6 * STEP * scale


def _by_sample(a):
    return a.reshape(len(a), -1)


def faults(kernels, points, tangents, dtype=None, same_bits=True):
    """What is wrong with the slopes, by the differences of a plain kernel in double precision.

    The slopes are computed in `dtype`, if that is given.
    """
    row = {
        name: np.concatenate([x + k * STEP * tangents[name] for k in _STENCIL])
        for name, x in points.items()
    }
    count, tolerance = len(points[kernels.names[0]]), 2e-4 if dtype else 1e-7
    along = kernels.plain(row)
    plain = [[a[2 * count : 3 * count] for a in values] for values in along]
    given = [points, tangents]
    if dtype:
        given = [{name: x.astype(dtype) for name, x in each.items()} for each in given]
        plain = kernels.plain(given[0])
    moves = [tangents[name] for name in kernels.names]
    results = zip(kernels.cases, kernels.slopes(*given), along, plain, strict=True)
    with np.errstate(all="ignore"):
        return [
            f"{case}: {fault}"
            for case, found, values, bits in results
            for fault in _judged(found, values, bits if same_bits else None, moves, tolerance)
        ]


def _judged(found, along, plain, moves, tolerance):
    for values in (found.value, found.reverse_value) if plain else ():
        if not all(map(have_same_bits, values, plain)):
            yield "the value is not the plain kernel's"
    for tangent, values in zip(found.tangent, along, strict=True):
        if values.dtype.kind in "biu":
            yield from ["an integer has a slope"] * bool(np.any(tangent))
            continue
        slope, scale, is_smooth = _differences(values)
        is_wrong = is_smooth & ~(abs(tangent - slope) <= tolerance * scale)
        if is_wrong.any():
            yield f"forward mode gives {tangent[is_wrong][:3]}, not {slope[is_wrong][:3]}"
        if is_smooth.size and is_smooth.mean() < 0.04:
            yield "too few points are smooth"
    # Both modes must give the cotangents times the Jacobian times the tangents.
    pushed = _products(_weights(found.value), found.tangent)
    pulled = _products(found.gradient, moves)
    size = abs(pushed).sum(axis=1) + np.nan_to_num(abs(pulled).sum(axis=1), posinf=0) + 1e-3
    pushed, pulled = pushed.real.sum(axis=1), pulled.real.sum(axis=1)
    is_defined = np.isfinite(pushed + _products(_weights(found.value), found.value).sum(axis=1))
    is_wrong = is_defined & ~(abs(pulled - pushed) <= tolerance * size)
    if is_wrong.any():
        yield f"reverse mode gives {pulled[is_wrong][:3]}, not {pushed[is_wrong][:3]}"
    if not is_defined.any():
        yield "no point is in the domain"


def _weights(values):
    return [0 if each is None else each for each in cotangents_of([a[0] for a in values])]


def _products(these, those):
    return np.hstack([_by_sample(a * b) for a, b in zip(these, those, strict=True)])


def have_same_bits(a, b):
    """NaN's own bits do not count."""
    is_number = a == a
    is_alike = a.dtype == b.dtype and np.array_equal(is_number, b == b)
    return is_alike and a[is_number].tobytes() == b[is_number].tobytes()


@functools.cache
def result_kinds(case, dtype):
    """The kinds of NumPy's results, or none if the case does not apply to that type."""
    points, _ = operands(names_in(case), dtype, count=2, is_positive=True)
    found = ""
    for scale in (1, 8):  # one or the other is in each function's domain
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                warnings.simplefilter("error", np.exceptions.ComplexWarning)
                result = as_function(case)(*(x[0] * scale for x in points.values()))
            found = "".join(np.asarray(leaf).dtype.kind for leaf in leaves(result))
        except (TypeError, AttributeError, IndexError, np.exceptions.ComplexWarning):
            return ""
        except ValueError:
            continue
    assert found, case
    return found
