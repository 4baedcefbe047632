"""Calls of NumPy's helpers, on vectors `v` and `w`, a matrix `m`, and floats `x` and `y`.

`k` is an integer, `n` a vector of integers, `z` a complex one, and `h` one with NaNs.
"""

BUILDING = """
    np.r_[v, x, 1, w[:2]], np.r_[0:3, n], np.r_[x:y:4j, [1.5, x]], np.r_[m, m], np.r_[x]
    np.r_[:len(v)]
    np.c_[v, w], np.c_[m, m[:, 0]], np.c_[x, y, 1]
    v[np.s_[1:3]], m[np.s_[::2, 1]], v[np.index_exp[1:]], m[np.ix_([0, 1], [2, 0])]
    m[np.ix_(n[:2] % 2, [True] * m.shape[1])]
    np.mgrid[0:x:3j, -1:1:0.5], np.mgrid[:2, 1:4] * k, np.mgrid[x:y:3j], *np.ogrid[0:2, x:y:3j]
    np.indices(m.shape), *np.indices(m.shape, sparse=True), np.tri(len(m), k=-1), np.hanning(len(v))
    m[np.triu_indices(len(m), 1)], m[np.tril_indices_from(m)], m[np.diag_indices(len(m))]
    np.fromiter((x * i for i in range(4)), float), np.fromiter(iter(v), np.float32, 2)
    np.fromfunction(lambda i, j: x * i + j, (2, 3))
    np.fromfunction(lambda i: i + k, (3,), dtype=int)
    np.vander(v[:3]), np.vander(n, 2, increasing=True), np.vander(z, 3), np.diagflat(m[:2, :2], 1)
    np.resize(v, (2, 7)), np.resize(x, 3), np.resize(m, 2)
    np.geomspace(1 + x * x, 100, 4), np.geomspace(-1, -2 - y * y, 3, endpoint=False)
    np.asarray_chkfinite(v), np.array(x, ndmin=1), np.array(v, ndmin=3), np.array([x, 1], order="C")
    *np.linspace(x, y, 5, retstep=True), np.linspace(0, k, 4, dtype=int)
    np.linspace(v, w, 3, axis=1)
    np.hamming(len(v)), np.blackman(len(v)), np.bartlett(len(v)), m[np.tril_indices(len(m))]
"""

SHAPING = """
    *np.broadcast_arrays(v, m[:, :1], x), np.zeros(np.broadcast_shapes(v.shape, (2, 1)))
    b = np.broadcast(v[:2], m[:, :1]); b.shape[0], b.ndim, b.size, sum(p * q for p, q in b)
    *np.atleast_1d(x, v), *np.atleast_2d(x, v), *np.atleast_3d(x, v, m), np.atleast_3d(v)
    np.dstack([v, w]), np.dstack((m, m)), np.array_equiv(v, [v, v]), np.array_equiv(v, v[:2])
    *np.array_split(v, 3), *np.array_split(m, [1], axis=1), *np.hsplit(v, [2]), *np.vsplit(m, [1])
    *np.dsplit(np.dstack([v, w]), 2), *np.unstack(m[:, :2], axis=1), *np.unstack(v[:2])
    np.rot90(m), np.rot90(m, 2), np.rot90(m, -1), np.rot90(m, 4), np.rot90(m, axes=(1, 0))
    np.rollaxis(m[None], 2), np.rollaxis(m[None], 0, 3), np.matrix_transpose(m[None]), m.mT
    np.insert(v, 0, x), np.insert(v, k % 3 - 1, 2), np.insert(v, 1, w), np.insert(v, [0, 2], [x, y])
    np.insert(m, 1, x, axis=1), np.insert(m, 0, m[1], axis=0), np.insert(m, 2, 0)
    np.insert(n, len(n), k)
    np.pad(v, 1), np.pad(v, (2, 0), constant_values=x)
    np.pad(m, ((1, 0), (2, 1)), constant_values=(x, 1))
    np.pad(v, 2, "edge"), np.pad(m, 1, mode="wrap"), np.pad(v, 7, "reflect")
    np.pad(n, (0, 2), "symmetric")
    a = m.copy(); np.rot90(a)[0, 0] = 7; np.atleast_3d(a)[1, 1] = 8; np.hsplit(a, [1])[0][0] = 9; a
    a = m.copy(); np.unstack(a)[1][0] = 7; np.broadcast_arrays(a, x)[0][0, 0] = 8; a.mT[2, 0] = 9; a
    a = v.copy(); np.pad(a, 0)[0] = np.resize(a, len(a))[1] = a.take([2])[0] = np.r_[a][3] = 9; a
    np.lib.stride_tricks.sliding_window_view(v, 3), np.delete(v, k % 3 - 1), m.flatten("F")
"""

PICKING = """
    np.take(v, k % 3 - 1), np.take(v, n % 4 - 2), m.take([[0, -1]], axis=1), np.take(m, 1, 0)
    np.take(v, n - 5, mode="wrap"), np.take(m, n * 9 - 20, mode="clip"), np.take([1.5, 2.5], k % 2)
    np.take_along_axis(m, np.argsort(m, 1), 1), np.take_along_axis(v, np.argsort(w, stable=True), 0)
    np.take_along_axis(m, np.argmax(m, 0, keepdims=True), axis=0)
    np.choose(n % 3, [v, w, x]), np.choose(k % 2, [x, 1]), np.choose(n, (v, w), mode="clip")
    *np.unravel_index(np.argmax(m), m.shape), *np.unravel_index(n % 6, (2, 3), order="F")
    np.ravel_multi_index((n % 2, k % 3), (2, 3)), np.ravel_multi_index((k, -k), (2, 3), "wrap", "F")
    np.partition(v, 2)[2], v[np.argpartition(v, -1)[-1]]
    np.isin(n, [1, 5, k]), np.isin(x, v), np.isin(m, w, invert=True)
    m.flat[k % 5], m.T.flat[-2], m.T.flat[1::2], m.flat[[0, 4]], sum(m.T.flat), len(m.flat)
    a = m.copy(); a.T.flat[::4] = [x, y]; a.flat[k % 3] += 1; a.flat[:2][0] = 9; a
    sum(i * j * e for (i, j), e in np.ndenumerate(m))
    sum(m[at] for at in np.ndindex(m[:2, :3].shape))
    a = m.copy(); np.put(a, [0, -1, 2], [x, y]); a.T.put(k, 7, mode="wrap"); a
    a = m.copy(); np.put_along_axis(a, np.argmin(a, 1)[:, None], x, 1); a
    a = v.copy(); np.putmask(a, w > 0, w[:2]); b = v.copy(); np.copyto(b, k, where=w < 0); a, b
    a = np.zeros_like(m); np.copyto(a, m[0]); a
"""

SELECTING = """
    v[v > 0].sum(), len(m[m < x]), np.mean(w[v >= v.max()]), m[m[:, 0] >= m[0, 0]].sum(0)
    a = v.copy(); a[v > 0] = w[v > 0] ** 2; a[w < 0] += v[w < 0]; a
    a = m.copy(); hit = m > 0; a[hit] = np.sqrt(m[hit]); a
    np.where(v == v.max())[0][0], np.nonzero(m >= m.max())[1][-1], np.flatnonzero(n).sum()
    np.argwhere(m == m.min())[0], np.extract(v > 0, w).sum(), np.compress(v > 0, w).sum()
    len(np.unique(n)), np.unique(v).sum(), len(np.unique(h)), sum(v[i] for i in np.where(w > 0)[0])
    np.piecewise(x, [x < 0, x > 1], [lambda u: -u, 2.0, np.exp]), np.piecewise(k, [k > 3], [1.5, 7])
    np.piecewise(v, [v < 0, v > 1], [lambda u, c: c * u - u.mean(), y], 3.0)
    np.piecewise(v, v < 0, [np.sin, lambda u: u * x])
"""

APPLYING = """
    np.vectorize(lambda a, b: a if a > b else math.exp(b))(v, x), np.vectorize(lambda a: a * y)(x)
    np.vectorize(lambda a, b=0: a + b + x, otypes=[np.float32])(v, b=w), np.vectorize(math.sin)(v)
    np.apply_along_axis(np.sum, 0, m[:3, :3])
    np.apply_along_axis(lambda r, c: r[:2] * c, 0, m[:3, :3], x)
    np.add.reduce(m), np.multiply.reduce(v[:3]), np.maximum.reduce([v, w])
    np.minimum.reduce(m, None)
    np.add.reduce(m, 1, keepdims=True, initial=x), np.logical_or.reduce(m > 0, 1, keepdims=True)
    np.hypot.reduce(n), np.logaddexp.reduce(m, 1), np.subtract.reduce(v), np.gcd.reduce(n)
    np.fmax.reduce(h)
    np.bitwise_or.reduce(n, keepdims=True), np.logaddexp.accumulate(v)
    np.logical_or.accumulate(m > 1, 1)
    np.hypot.outer(v[:2], w), np.greater.outer(v, w[:2]), np.equal.outer(n[:2], n)
    a = v.copy(); np.maximum.at(a, n % 3, w); np.multiply.at(a, [0, 0], x); a
"""

PRODUCTS = """
    np.tensordot(m, m), np.tensordot(m, m.T, 1), np.tensordot(v[:2], m, 0)
    np.tensordot(m, m, ([0], [0]))
    t = np.stack([m, -m]); np.tensordot(t, t, ([2, 1], [2, 1])), np.tensordot(t, v[:2], (0, 0))
    np.vecdot(z, z), np.vecdot(m, m, axis=0), np.linalg.vecdot(n, n), np.linalg.outer(v, w[:2])
    np.matvec(m, m[0]), np.matvec(m[None], m), np.vecmat(m[:, 0] * 1j, m)
    t = np.stack([m, -m]); t @ m.T, m @ t.mT, t @ m[0], m[:, 0] @ t, np.einsum("...j,j", t, m[0])
    np.einsum("...i,...i->...", m, m[0]), np.einsum("i...,i", m, m[:, 0]), np.einsum("...i,i", v, w)
    np.linalg.multi_dot([m, m.T, m[:, 0]]), np.linalg.multi_dot([m[:, 0], m, m.T])
    np.linalg.vector_norm(m), np.linalg.vector_norm(m, axis=0, ord=1, keepdims=True)
    np.linalg.matrix_norm(m)
    np.linalg.trace(m[None]), np.linalg.diagonal(m, offset=1), np.trace(m[None], axis1=1, axis2=2)
    np.convolve(v, w), np.convolve(v, [0.5, x], "same"), np.convolve(n[:2], n, "valid")
    np.convolve(v[:4], w, "same")
    np.correlate(v, w), np.correlate(z, z[:2], "full"), np.correlate(v, w[:4], "same")
    np.correlate(z[:2], z, "same")
    np.cross(m[:3, :2], m[:3, 1:3], axis=0)
    np.polyadd(v, [x, 1]), np.polysub(n[:2], w)
    np.fft.fft(v), np.fft.ifft(z, 4, norm="ortho"), np.fft.rfft(m, axis=0), np.fft.irfft(z)
    np.fft.fftshift(m), np.fft.ifftshift(v), np.fft.fftfreq(len(v), x), np.fft.rfftfreq(len(v))
"""

DIFFERENCES = """
    np.gradient(v), np.gradient(n, x, edge_order=2), *np.gradient(m, 2.0, y), np.gradient(m, axis=1)
    s = np.cumsum(1 + w * w); np.gradient(v, s), np.gradient(z, s, edge_order=2)
    np.ediff1d(m), np.ediff1d(v, to_begin=0, to_end=w[:2]), np.diff(v, prepend=0)
    np.diff(m, 2, 0, append=m)
    np.unwrap(4 * v), np.unwrap(m, axis=0, period=1.5), np.unwrap(n, period=4)
    np.unwrap(4 * v, 5.0)
    np.cumulative_sum(v, include_initial=True)
    np.cumulative_prod(m[:3], axis=0, include_initial=True)
    np.trapezoid(m), np.trapezoid(m, m[:, 0], axis=0), np.trapezoid(m, m)
    np.trapezoid(m, dx=x, axis=0)
    np.interp(v, [0.5, 2.0, -1.0], w[:3], period=2.25)
"""

SUMMARIES = """
    np.percentile(v, 30), np.percentile(n, [0, 25, 100]), np.quantile(m, 1 / (1 + x * x))
    np.quantile(h, 0.1)
    np.quantile(m, [0.2, 0.7], axis=0), np.percentile(m, 80, 1, keepdims=True)
    np.quantile(m, [0.5], keepdims=True)
    tuple(np.quantile(n, [0.3, 0.625], method=way) for way in ("lower", "higher", "nearest"))
    tuple(np.quantile(n, [0.3, 0.625], method=way) for way in ("midpoint", "inverted_cdf"))
    tuple(np.quantile(v, [0.01, 0.4], method=by) for by in ("hazen", "weibull", "median_unbiased"))
    np.nanmedian(h), np.nanmedian(n), np.nanpercentile(h, [10, 90])
    np.nanquantile([h, h * np.nan, v], 0.3, 1)
    np.nanvar(h), np.nanstd([h, v], 0, ddof=1), np.nanstd(n), np.nanprod(h[:5]), np.nancumsum(h)
    np.nancumprod(h[:5])
    np.nanargmax(h), np.nanargmin([h, v], axis=0)
    np.cov(v), np.cov(v, w), np.cov(m, rowvar=False, ddof=0), np.cov(z, n, bias=True)
    np.corrcoef(v, w), np.corrcoef(m)
    *np.histogram(v, 4), *np.histogram(m, [-1, 0, 0.5, 2], weights=m)
    *np.histogram(v, 2, (-4, 4), True),
    np.sum(v, where=w > 0), m.mean(0, where=m >= m[0]), np.max(n, where=v > 0, initial=-1)
    np.all(v > 0, where=w > 0)
    *np.average(m, 1, returned=True), *np.average(v, weights=n + 1, returned=True, keepdims=True)
"""

KEYWORDS = """
    np.divide(v, w, out=np.zeros_like(v), where=w != 0)
    np.floor_divide(k, n, np.ones_like(n), where=n > 0)
    np.divide(x, y, out=np.zeros_like(x), where=y > 0), np.add(n, k, dtype=float)
    np.exp(v, dtype=np.float32) > 1
    a = v.copy(); np.multiply(a, 2, a); np.clip(a, -1, 1, out=a); np.cumsum(a, out=a); a
    a = m[:, 0].copy(); np.dot(m, m[0], out=a); b = a.copy(); np.matmul(m, m[1], out=b); a, b
    np.isreal(z), np.iscomplex(z), np.isreal(x), np.real_if_close(v), np.fix(v), np.emath.sqrt(z)
    np.finfo(x).eps, np.finfo(v.dtype).max, np.iinfo(k).max, np.issubdtype(type(x), np.floating)
    np.iterable(v), np.iterable(x), np.iterable([x]), np.i0(v)
"""

GROUPS = {name.lower(): text for name, text in list(globals().items()) if name.isupper()}
