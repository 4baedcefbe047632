"""What the sweep computes: one expression a line, which Python and NumPy can evaluate too.

`x` is a number, `v` a vector and `m` a square matrix of the first type. `y` and `z` are numbers and
`w` a vector of the second. The functions of numbers come from the registry, and `test_sweep.py`
checks that every other entry, and every name in the manual, is used here.
"""

import cmath
import math
import operator

import numpy as np

from shoal._frontend import builtins, registry  # noqa: F401
from tests.numeric.expressions import cases

_OF_TWO = """atan2 copysign fmod remainder pow nextafter comb perm isclose hypot ldexp gcd lcm rect
    add sub mul truediv floordiv mod lshift rshift and_ or_ xor lt le gt ge eq ne"""
_NOT_OF_NUMBERS = """dist fsum prod sumprod fma matmul matvec vecdot vecmat getitem contains
    itemgetter attrgetter methodcaller"""
_SPECIAL = "erf erfc gamma gammaln expit logit ndtr cbrt exp2 expm1 log1p"


def _of_numbers():
    for module in (math, cmath, operator, np):
        for name, function in vars(module).items():
            is_own = (
                name == getattr(function, "__name__", None) and name not in _NOT_OF_NUMBERS.split()
            )
            is_ufunc = isinstance(function, np.ufunc)
            if is_own and (is_ufunc or module is not np) and registry.meaning_of(function):
                count = function.nin if is_ufunc else 1 + (name in _OF_TWO.split())
                prefix = "np" if is_ufunc else module.__name__
                yield f"{prefix}.{name}({', '.join('xy'[:count])})"
    yield from (f"scipy.special.{name}(x)" for name in _SPECIAL.split())
    yield from ("scipy.special.xlogy(x, y)", "ml_dtypes.bfloat16(x)")


_TYPES = """bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 longlong ulonglong float16
    float32 float64 complex64 complex128"""

NUMBERS = [
    *_of_numbers(),
    *(f"np.{name}(x)" for name in _TYPES.split()),
    *(["math.fma(x, y, z)"] if hasattr(math, "fma") else []),
    *cases("""
    abs(x)
    bool(x)
    int(x)
    float(x)
    complex(x)
    complex(x, y)
    round(x)
    round(x, -1)
    divmod(x, y)
    pow(x, y)
    min(x, y)
    max(x, y)
    sum([x, y])
    x if x else y
    x and y
    x or y
    x < y <= z
    sorted([x, y])[1]
    x.real, x.imag, x.conjugate()
    x.item()
    x.bit_count()
    x.bit_length()
    x.is_integer()
    x.view(f"u{x.itemsize}")
    math.log(x, y)
    cmath.log(x, y)
    math.perm(x)
    math.hypot(x)
    math.hypot(x, y, z)
    math.gcd(x, y, z)
    math.lcm(x, y, z)
    math.isclose(x, y, rel_tol=0.25, abs_tol=0.75)
    math.dist([x], [y])
    math.fsum([x, y, z])
    math.prod([x, y])
    np.where(x, y, z)
    np.where(z, x, y)
    np.clip(x, y, z)
    np.clip(x, None, y)
    np.select([x != 0], [x], y)
    np.round(x)
    np.round(x, 2)
    np.around(x, -1)
    np.sinc(x)
    np.angle(x)
    np.angle(x, deg=True)
    np.real(x), np.imag(x)
    np.isclose(x, y)
    np.isclose(x, y, 0.25, 0.75, True)
    np.nan_to_num(x)
    np.nan_to_num(x, nan=1, posinf=2, neginf=-3)
    np.isposinf(x), np.isneginf(x)
    np.array([x, y])
    np.full(2, x)
    np.linspace(x, y, 3)
    grid = np.arange(min(max(x, 0), 9), 20, 3); len(grid), grid[-1]
    np.isscalar(x), np.iscomplexobj(x), np.isrealobj(x)
    np.zeros(1, np.result_type(x, y))
    scipy.stats.norm.pdf(x, y, 2)
    scipy.stats.norm.cdf(x, y, 2)
    scipy.stats.norm.sf(x, 1, y)
    """),
]

_REDUCTIONS = """sum prod min max amin amax ptp mean var std median argmin argmax any all
    count_nonzero nansum nanmean nanmin nanmax average cumsum cumprod sort diff"""
_METHODS = """all any argmax argmin cumprod cumsum max mean min prod round std sum var conj
    conjugate"""
_SYMBOLS = "+ - * / // % ** < == & <<"

ARITHMETIC = [
    *(f"np.{name}(v)" for name in _REDUCTIONS.split()),
    *(f"np.{name}(m, axis=0)" for name in _REDUCTIONS.split()),
    *(f"v.{name}()" for name in _METHODS.split()),
    *(f"np.logical_{name}.reduce(m)" for name in ("and", "or", "xor")),
    *(f"np.{name}.accumulate(v)" for name in ("add", "multiply", "maximum", "minimum")),
    *(f"np.{name}.outer(v[:2], w)" for name in ("add", "subtract", "multiply", "divide")),
    *(f"np.{name}.outer(v[:2], w)" for name in ("power", "minimum", "maximum")),
    *(f"v {symbol} {other}" for symbol in _SYMBOLS.split() for other in "wy"),
    *(f"v.copy().astype(np.{name})" for name in ("bool_", "uint8", "int64", "float16")),
    *(["math.sumprod(v, w)"] if hasattr(math, "sumprod") else []),
    *cases("""
    -v
    ~v
    abs(v)
    sum(v)
    min(v), max(v)
    any(v), all(v)
    math.fsum(v)
    math.prod(v)
    math.dist(v, w)
    math.hypot(*v)
    y in v
    np.argsort(v, kind="stable"), v.argsort(kind="stable")
    np.sum(v, dtype=w.dtype)
    np.prod(v, dtype=w.dtype)
    np.mean(v, dtype=w.dtype)
    np.cumsum(v, dtype=w.dtype)
    np.sum(v, initial=y)
    np.max(v, initial=y)
    np.var(v, ddof=1)
    np.diff(v, 2)
    np.average(v, weights=w)
    np.trapezoid(v)
    np.trapezoid(v, w)
    np.trapezoid(v, dx=y)
    np.allclose(v, w), np.array_equal(v, w), np.array_equal(v, v, equal_nan=True)
    np.clip(v, y, z), v.clip(y)
    np.where(v, w, y)
    np.dot(v, w), v.dot(w)
    np.dot(v, y)
    np.vdot(v, w)
    np.inner(v, w)
    np.outer(v[:2], w)
    np.kron(v[:2], w)
    np.cross(v[:3], w[:3]), np.linalg.cross(v[:3], w[:3])
    v @ w, operator.matmul(v, w)
    np.matmul(m, w[: len(m)]), np.linalg.matmul(w[: len(m)], m)
    m @ m
    np.trace(m), m.trace(1)
    np.einsum("i,i", v, w)
    np.einsum("ij->i", m)
    np.einsum("ii", m)
    np.polyval(v[:3], y)
    np.polyval(v[:3], w)
    np.polynomial.polynomial.polyval(y, v[:3])
    np.linalg.solve(m, w[: len(m)])
    np.linalg.inv(m)
    np.linalg.det(m)
    tuple(np.linalg.slogdet(m))
    np.linalg.cholesky(m)
    np.linalg.matrix_power(m, 3)
    np.linalg.matrix_power(m, 0)
    np.linalg.norm(v)
    *[np.linalg.norm(v, order) for order in (0, 1, 3, -1, np.inf, -np.inf)],
    *[np.linalg.norm(m, order) for order in ("fro", 1, -1, np.inf)],
    np.searchsorted(np.sort(v), y), np.sort(v).searchsorted(y, side="right")
    np.searchsorted(np.sort(v), w)
    np.digitize(y, np.sort(v))
    np.interp(y, np.sort(v), w)
    np.interp(y, np.arange(len(v)), v)
    np.logspace(v[0], 2, 3)
    """),
]

ARRANGING = cases("""
    np.array(v), np.asarray(v), np.asanyarray(v), np.ascontiguousarray(v), np.copy(v), v.copy()
    np.array(v, w.dtype), np.astype(v, w.dtype)
    np.zeros_like(v), np.ones_like(v), np.empty_like(v).shape
    np.full_like(v, y)
    np.zeros(2, v.dtype), np.ones(2, v.dtype), np.empty(2, v.dtype).size
    np.eye(2, dtype=v.dtype), np.identity(2, v.dtype), np.arange(2, dtype=v.dtype)
    *np.meshgrid(v[:2], w),
    np.reshape(m, -1), np.ravel(m), m.reshape(-1), m.ravel(), m.flatten()
    np.transpose(m), m.transpose(), m.T
    np.swapaxes(m, 0, 1), m.swapaxes(0, 1), np.moveaxis(m, 0, 1)
    np.squeeze(m[:1]), m[:1].squeeze(), np.expand_dims(v, 0), np.atleast_1d(v[0]), np.atleast_2d(v)
    np.flip(v), np.fliplr(m), np.flipud(m), np.diagonal(m), m.diagonal(1), np.diag(m)
    *np.split(v, [1]), np.broadcast_to(v, (2, len(v)))
    np.concatenate([v, w]), np.stack([v, w]), np.hstack([v, w]), np.vstack([v, w])
    np.column_stack([v, w]), np.block([v, w])
    np.append(v, y), np.hstack([v, y])
    np.roll(v, 1), np.tile(v, 2), np.repeat(v, 2), v.repeat(2), np.delete(v, 1)
    np.diag(v[:2]), np.triu(m), np.tril(m)
    np.shape(m), np.ndim(m), np.size(m), m.shape, m.ndim, m.size, m.itemsize
    m.__class__ is np.ndarray, m.mT, m.flat[1], v.take([1, 0]), v.nonzero()[0].size
    np.int64(v[:2] != 0).choose([v[0], v[1]]), v[v.argpartition(1)[1]]
    a = v.copy(); a.put([1], v[0]); a
    v.real, v.imag
    *v[:2].tolist(),
    a = m.copy(); np.fill_diagonal(a, y); a
    a = v.copy(); a.fill(y); a
    a = v.copy(); np.add.at(a, [0, 1, 0], v[1]); a
    a = v + 1; np.subtract.at(a, [0, 1, 0], v[1]); a
    np.bincount([0, 2, 0], v[:3])
    a = v.copy(); a[0] = y; a
    a = v.copy(); a[:] = w; a
    a = v.copy(); a += w; a
    a = v.copy(); a *= y; a
    a = v.copy(); np.add(w, w, out=a); a
    a = v.copy(); a.sort(); a
""")
