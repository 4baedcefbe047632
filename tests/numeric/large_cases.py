"""Expressions of vectors `v` and `w` (5,000), a matrix `m` (70 by 80) and an integer `k`."""

# ruff: noqa: E501

ELEMENTWISE = """
    v * w + k - v / (1 + w * w)
    np.sin(v) + np.hypot(v, w) + np.exp(w) ** 2
    (v > w) & ~(v == 0) | np.signbit(w)
    np.divmod(v, 0.75)
    np.modf(v) + np.frexp(w)
    np.ldexp(v, k)
    np.where(v > 0, v, k)
    np.clip(v, -1, w * w)
    v.clip(min=0)
    np.select([v > 1, v < -1], [v, w], 7)
    np.round(v / 3, 2)
    np.sinc(v) + np.angle(v + 1j * w)
    (v + 1j * w).real, (v + 1j * w).imag, v.imag, (v + 1j * w).conj()
    np.round(v / 3 + 1j * w, 1)
    np.isclose(v, w), np.allclose(v, v + 1e-12), np.array_equal(v, w), np.array_equal(v, v)
    np.array_equal(v, m)
    np.nan_to_num(v / w), np.isposinf(v / w), np.isneginf(v / w)
    v.astype(np.int32), np.float32(v), np.bool_(v), np.complex64(v), v.astype(np.float16)
    scipy.special.expit(v) + scipy.special.erf(w) + scipy.stats.norm.cdf(v, 1, 2)
    VECTORIZED(v, w)
    m + m[0] * m[:, :1]
    m[:, :, None] * np.array([1.0, 2.0, k])
    m[:, :, None] + [1, 2, 3]
    m[:, :, None] * (k, 0.5)
    out = np.empty_like(v); np.add(v, w, out=out); np.sqrt(abs(out), out=out); out
    np.shape(m), np.ndim(m), np.size(m), m.size, np.size(m, 1), m.itemsize, len(m), np.isscalar(v)
    np.polyval([1, 2, k], v), np.polyval(v, 0.5), np.polynomial.polynomial.polyval(0.5, v)
    np.polynomial.polynomial.polyval(v, [1, 2, 3])
    np.polyval(v[:200], w / 10)
"""

MAKING = """
    np.zeros(len(v)), np.ones(m.shape, np.int8), np.full(v.shape, k), np.full(m.shape, m[0])
    np.zeros_like(m), np.ones_like(v, dtype=bool), np.full_like(v, k), np.empty_like(m).shape
    np.array(v), np.asarray(m, np.float32), np.copy(m), m.copy(), m.flatten()
    np.array([v, w]), np.array([[v, w], [w, v]]), np.array((v, w), np.float32)
    np.eye(70) * k, np.identity(70, int), np.eye(80, 70, 3), np.eye(70, k=-2, dtype=np.float32)
    np.arange(5000) * k, np.arange(len(v)) + v, np.arange(0, 50, 0.01), np.arange(9000, 0, -2)
    np.arange(5000, dtype=np.float32), np.arange(3, 5000, dtype=np.int16)
    np.linspace(0, 1, 5000), np.linspace(0, k, len(v), endpoint=False), np.linspace(v[0], 9, 200)
    np.logspace(0, 1, 5000), np.logspace(0, k, 5000, base=2)
    np.linspace(v, w, 3)
    np.linspace(v[:2], w[:2], 5000)
    np.linspace(m[0], m[1], 100)
    np.linspace(0, 1j, 5000)
    tuple(np.meshgrid(m[0], m[:, 0]))
    tuple(np.meshgrid(v, [1, 2], indexing="ij"))
    tuple(np.meshgrid(v, w, sparse=True))
"""

VIEWS = """
    m.reshape(-1), m.reshape(m.shape[::-1]), v.reshape(2, -1, 5), m.T.reshape(10, -1)
    np.reshape(m, (10, -1), order="F"), m.ravel("F")
    np.ravel(m), m.T.ravel(), m[1:, ::2].ravel(), m[::-1].ravel()
    m.T, np.transpose(v.reshape(5, 10, -1), (1, 2, 0)), np.swapaxes(m, 0, 1)
    np.moveaxis(v.reshape(5, 10, -1), 0, -1)
    np.squeeze(m[None, :, None]), np.expand_dims(m, 1), np.atleast_1d(v), np.atleast_2d(v)
    np.flip(m), np.flip(m, 1), np.fliplr(m), np.flipud(m), np.flip(v)
    np.diagonal(m), m.diagonal(3), np.diag(m, -2), np.diagonal(m, 500)
    tuple(np.split(v, 2)), tuple(np.split(m, [3, 60], axis=1))
    tuple(np.split(v, [0, 3]))
    np.broadcast_to(v, (2, len(v))), np.broadcast_to(m[0], m.shape), np.broadcast_to(k, 5000)
    v[1:], v[::-3], v[-4200:-1:2], m[2:, ::-1], m[..., None], m[3], m[:, -1], v[7:7]
"""

JOINS = """
    np.concatenate([v, w, [k]]), np.concatenate((m, m), 1), np.concatenate((m, v), axis=None)
    np.concatenate(m), np.stack(m, 1), np.hstack(m), np.vstack(m), np.column_stack(m)
    np.stack([v, w]), np.stack((m, m), axis=-1), np.stack([v, w], 1)
    np.hstack([k, v, w[:3]]), np.hstack((m, m[:, :1])), np.vstack([m, m[0]]), np.vstack((v, w))
    np.column_stack([v, w]), np.column_stack([m, m[:, 0]])
    np.block([[m, m], [m[:2], np.zeros((2, m.shape[1]))]]), np.block([v, k, w])
    np.append(v, k), np.append(m, m, axis=0), np.append(m, [1, 2]), np.append(k, v)
    np.concatenate([v[:0], w, np.zeros(0)])
    np.roll(v, 1), np.roll(v, -7), np.roll(v, k), np.roll(v, -9999 * k), np.roll(v, 0)
    np.roll(m, 3), np.roll(m, k), np.roll(m, k, 0), np.roll(m, (1, -k), (0, 1)), np.roll(m, 2, -1)
    np.roll(m, 1, (0, 1)), np.roll(v, (1, 2)), np.roll(m, (1, 2), 1)
    np.tile(v, 2), np.tile(m, (2, 1)), np.tile(v[:3], 2000), np.tile(v, (2, 1, 1)), np.tile(k, 5000)
    np.repeat(v, 2), m.repeat(2, axis=1), np.repeat(v[:2], [3000, 2000]), np.repeat(k, 5000)
    np.delete(v, 3), np.delete(m, [0, 5], axis=1), np.delete(v, slice(0, None, 7)), np.delete(m, 0)
    np.delete(v, range(3, 5000))
    np.diag(m[0]), np.diag(m[0], -1), np.triu(m), np.tril(m, 2), np.triu(m[0])
"""

REDUCTIONS = """
    v.sum(), np.prod(1 + v / 64), v.min(), v.max(), np.ptp(v), v.mean(), v.var(), v.std(ddof=1)
    v.argmin(), v.argmax(), np.any(v > 7), (v > -7).all(), np.count_nonzero(v), np.median(v)
    m.sum(), m.max(), m.argmax(), m.T.argmin(), np.median(m), m.var()
    m.sum(0), m.sum(1), m.max(axis=0, keepdims=True), m.mean(-1, keepdims=True), m.argmin(0)
    m.sum((0, 1), keepdims=True), m.std(1), np.median(m[:6], axis=0), np.any(m > 4, 1), np.ptp(m, 0)
    c = v.reshape(5, 10, -1); c.sum((0, 2)), c.min(1, keepdims=True), np.median(c, (0, 2))
    c = v.reshape(2, -1); c.sum(0), c.sum(1), np.median(c, 0), np.median(c, 1), c.sum(())
    n = np.where(m > 1, np.nan, m); np.nansum(n), np.nanmean(n, 0), np.nanmin(n, 1), np.nanmax(n)
    n = np.where(m > 5, np.nan, m); n.max(0), n.argmax(1), np.median(n), np.sort(n, None), np.argsort(n, None, "stable")
    v.sum(dtype=np.float32), v.max(initial=99), m.sum(0, initial=k), v.mean(dtype=np.float32)
    np.average(v), np.average(v, weights=w * w), np.average(m, 1, m[0] ** 2), np.average(m, 0)
    np.trapezoid(v), np.trapezoid(v, w), np.trapezoid(v, dx=k)
    np.linalg.norm(v), np.linalg.norm(v, 1), np.linalg.norm(v, np.inf), np.linalg.norm(v, 3)
    np.linalg.norm(m), np.linalg.norm(m, 1), np.linalg.norm(m, -np.inf), np.linalg.norm(m, axis=1)
    v.cumsum(), np.cumsum(m), m.cumsum(0), np.cumsum(m, 1, np.float32), np.cumprod(1 + m / 64, 1)
    np.maximum.accumulate(v), np.minimum.accumulate(m, 1), np.add.accumulate(m)
    np.diff(v), np.diff(m, 2, 0), np.diff(v > 0), np.diff(v, 0)
    np.sort(v), np.argsort(v, kind="stable"), np.sort(v.reshape(200, -1), 0), v.reshape(10, -1).argsort(stable=True)
    c = v.reshape(10, -1).copy(); c.sort(); c[:, 0].sort(); c
    c = v.reshape(-1, 2); np.sort(c), np.cumsum(c, 1), np.argsort(c, 0, kind="stable")
    sum(v), min(v), max(v), any(v > 7), all(v > -9), sum(m), max(v, key=abs), 0.25 in v, 99 in v
    0.25 in m, 99 in m
    sum(x * y for x, y in zip(v, w)), sum(i * x for i, x in enumerate(v)), any(x > 7 for x in v)
    sum(x for x in reversed(v) if x > 0), next((i for i, x in enumerate(v) if x > 5), -1)
    math.fsum(v), math.prod(1 + v / 64), math.dist(v, w), functools.reduce(max, v)
    sum(map(abs, v)), max(row.sum() for row in m), sum(filter(None, v))
"""

PRODUCTS = """
    v @ w, np.dot(v, w), np.vdot(v, w), np.inner(v, w), v.dot(2.0), np.vdot(m, m)
    m @ m[0], m[:, 0] @ m, m @ m.T, m.T.dot(m), np.inner(m, m), np.inner(m, m[0])
    v.reshape(-1, 2) @ [1.0, k], v.reshape(-1, 2) @ np.array([[1, 2], [3, k]]), (1, k) @ v.reshape(2, -1)
    v.reshape(2, -1) @ w.reshape(-1, 2)
    np.outer(m[0], m[:, 0]), np.outer(v, [1, k]), np.subtract.outer(m[0], m[1]), np.maximum.outer(m, [0, 1])
    np.kron(m, [[1, 2], [3, k]]), np.kron(np.eye(2), m), np.kron(m[0], m[1]), np.kron(m[:9, :9], m[:9, :9])
    np.cross(v[:4500].reshape(-1, 3), w[:4500].reshape(-1, 3)), np.cross(v[:4500].reshape(-1, 3), [1, 2, k])
    np.trace(m), m.trace(2), np.trace(v.reshape(10, 10, -1))
    np.einsum("ij,kj->ik", m, m), np.einsum("i,i", v, w), np.einsum("ij->j", m), np.einsum("ij->ji", m)
    np.einsum("ii", m[:70, :70]), np.einsum("ii->i", m[:70, :70]), np.einsum("i,ij,j", m[:, 0], m, m[0])
    np.einsum(",i->i", k, v), np.einsum("ij,j", v.reshape(-1, 2), [1, k])
    np.einsum("i,j,k,l->", m[0, :20], m[1, :20], m[2, :20], m[3, :20])
    np.einsum("ij,jk,kl->il", m[:11, :11], m[:11, :11], m[:11, :11])
    c = m.copy(); np.fill_diagonal(c, k); c
    c = m.copy(); np.fill_diagonal(c, v); np.fill_diagonal(c[1:], [1, 2]); c
    s = np.sort(w); np.interp(v, s + np.arange(len(w)), w), np.interp(k, s + np.arange(len(w)), v, 1, 2)
    s = np.sort(w); np.searchsorted(s, v), s.searchsorted(m, "right"), np.digitize(v, s), np.digitize(k, s[::-1])
    np.interp(v, [0, 1, 2], [k, 3, 1]), np.searchsorted((0, 1, k + 1), v), np.digitize(m, np.arange(4))
    np.interp(v, np.linspace(-3, 3, 5000), w)
"""

PICKING = """
    i = np.abs(4 * w).astype(int); v[i], v[-i], m[i], m[i, i[::-1]], m[i, k], m[k][i]
    i = np.abs(4 * w).astype(int); v[:40].copy()[i], np.array([1, 2, k])[i % 3]
    i = np.abs(4 * w[:70]).astype(int); m[:, i]
    i = np.abs(4 * w[:70]).astype(int); m[..., i], m[1:, i], m[i, 1:], m[i, ::-1], m[i, None]
    i = np.abs(4 * w[:70]).astype(int); m[i[:, None], i], m[i], v[i.reshape(7, 10)]
    v[[1, -1, 7]], v[[k, 2 * k]], m[[0, 2]], m[:, [0, 2]], m[[0, 2], [1, 3]], m[[0, k]], m[:, [0, k]]
    v[THIRDS], m[np.arange(len(m)) % 2 == 0], m[:, np.arange(m.shape[1]) > 3]
    v[np.argsort(w, kind="stable")], v[np.arange(len(v))[::-1]], v[range(0, 5000, 1)]
    c = v.reshape(10, 20, -1); c[[0, k], :, [k, 1]], c[k, :, [1, 2, k]], c[:, [1, k], k], c[..., None, [k]]
    c = m[:3, :4].copy(); c[:, [k % 4, 1]] = c[:, [0, k % 3]]; c, c[[[k % 2], [1]], [0, k % 3]]
    m[np.triu_indices(70)], m[np.ix_([1, 2], [3, 4])], m[np.eye(*m.shape, dtype=bool)]
    c = v.copy(); c[c < 0] = 0; c[w > 1] *= -1; c
    c = m.copy(); c[m[:, 0] < 0] = k; c[m > 1] += 1; c
    c = v.copy(); i = np.abs(4 * w).astype(int); c[i] = w; c
    c = v.copy(); i = np.abs(4 * w).astype(int); c[i] += 1; c
    c = v.copy(); c[np.argsort(w, kind="stable")] = c; c[[1, k + 2]] = 5, 6; c[[0]] = k; c
    c = m.copy(); c[[0, k + 1]] = c[[k + 1, 0]]; c[:, [0, 1]] = c[:, [1, 0]]; c
    c = m.copy(); c[:, [0, k + 1]] = 3; c[1:, [k, 9]] *= 2; c
    c = v.copy(); c[THIRDS] = 1; c[THIRDS] += w[::3]; c
    c = np.zeros(40); c[np.abs(4 * w).astype(int)] = v; c
    c = np.zeros(8); c[np.abs(4 * w).astype(int) % 8] = v; c
    c = v.copy(); c[1:] = c[:-1]; c[:-2] += c[2:]; c[::-1] = c; c
    c = m.copy(); c[:70, :70] = c[:70, :70].T; c[:] = c[0]; c.fill(k) if k > 3 else None; c
    c = v.copy(); c[:] = [k]; c[:3] = 1, 2, k; c[...] *= 2; c
"""

SLICES = """
    v[k:].sum(), v[:k].sum(), v[k:-k].sum(), v[k::-1].sum(), v[k::3].sum(), m[k:, :k].sum()
    (v[k:] * w[k:]).sum(), v[:k] @ w[:k], np.dot(v[k:], w[k:]), np.linalg.norm(v[:k] - w[:k])
    v[k:].max(), v[k:].argmin(), v[k:].mean(), v[k:].std(), np.median(v[k:]), np.median(v[: k + 1])
    np.sort(v[k:])[3], np.argsort(v[k:], kind="stable")[9], np.cumsum(v[k:])[-1], np.sort(v[:k]).sum()
    np.diff(v[k:]).sum(), np.trapezoid(v[:k]), np.diff(v[:k]).sum()
    np.concatenate([v[k:], v[:k]])[:5000].sum(), len(np.append(v[:k], 1)), np.roll(v[k:], 2)[0]
    c = v.copy(); c[:] = np.concatenate([v[k:], v[:k]]); c
    c = v.copy(); c[k:] = w[k:]; c[:k] *= 2; c[k:-1] += c[k + 1 :]; c
    c = v.copy(); c[:k].sort(); c[k:].fill(1); c
    c = v.copy(); c[k:] = np.where(v[k:] > 0, w[k:], 1); c[:k] = np.flip(w[:k]); c
    c = v.copy(); s = c[k:]; s[s < 0] = 0; c
    m[k:].sum(0), m[:, :k].sum(1), m[k:].sum(1).max(), m[:k].T @ m[:k], m[:, :k] @ v[:k]
    np.zeros_like(v[k:]).size, np.ones(len(v[:k])).sum(), v[k:].copy().sum(), v[k:].astype(int).sum()
    np.outer(v[:k], m[0]).sum(), np.vdot(v[:k], w[:k]), np.inner(v[:k], w[:k])
    np.ravel(v[k:]).sum(), v[k:].flatten().sum(), np.flip(v[k:])[0], np.atleast_1d(v[k:]).sum()
    np.expand_dims(v[k:], 0).sum(), np.swapaxes(m[k:], 0, 1).sum(1), np.fliplr(m[k:])[0], np.atleast_2d(v[k:]).sum()
    np.stack([v[k:], w[k:]]).sum(1), np.vstack([v[k:], w[k:]]).sum(1), np.array([v[k:], w[k:]]).sum(1)
    np.average(v[k:], weights=w[k:] ** 2), np.allclose(v[k:], w[k:]), np.array_equal(v[k:], v[k:])
    np.clip(v[k:], 0, 1).sum(), np.polyval(v[:k], 0.5), np.round(v[k:]).sum()
    np.interp(v[k:], [0, 1], [2, 3]).sum(), np.searchsorted(np.sort(v[k:]), 0.1)
    np.cumsum(m[k:], 0)[-1], np.sort(m[k:], 0)[0], np.cumsum(m[:k], 1).sum()
    v[k : k + 4500], v[np.abs(4 * w[k:]).astype(int)].sum(), v[k:][[0, 1]], v[k:][np.abs(4 * w).astype(int)]
    (v[k:] * np.arange(len(v[k:]))).sum()
    sum(v[:k]), max(v[:k], default=0.0), 0.25 in v[:k], all(v[:k] > 0)
"""

ALIASING = """
    c = m.copy(); r = c.reshape(-1); r[k] = 9; c.reshape(10, -1)[1] = 7; c
    c = m.copy(); c.ravel()[::7] = k; c.T.ravel()[:] = 0; c.flatten()[:] = 0; c
    c = m.copy(); c.T[k] = 1; np.swapaxes(c, 0, 1)[9] = 2; np.moveaxis(c, 0, 1)[11, :k] = 3; c
    c = m.copy(); np.flip(c)[0, :3] = 1; np.fliplr(c)[k] += c[9]; np.flipud(c[k:])[0] = 2; c
    c = m.copy(); d, e = np.diagonal(c), np.diag(c, 1); c += k; d, e
    c = v.copy(); a, b = np.split(c, 2); a[:] = b; b *= 2; c
    c = v.copy(); b = np.broadcast_to(c, (2, len(c))); c[k] = 99; b
    c = m.copy(); c[:, ::2].reshape(-1)[:] = k; c
    c = m.copy(); c[:, 1:].reshape(-1)[:] = 0; c[::2].ravel()[:] = 0; c[1:3].ravel()[:] = 1; c
    c = m.copy(); c[:, :60].reshape(70, 6, 10)[:, 0] = k; c.T.reshape(8, 10, -1)[1] = 5; c
    c = v.copy(); c[::2].reshape(50, -1)[k] = 1; c[::-1].reshape(2, -1)[0] += 1; c
    c = v.reshape(10, 20, -1).copy(); c[k:, :, :5][:4].sum(); c[:, :, :5].reshape(-1, 5)[k] = 1; c.T.ravel("F")[9] = 2; c
    c = v.reshape(10, 20, -1) * 2; c[k].ravel(), c[:, :, :5].reshape(-1, 5), c[::-1, ::-1].reshape(200, -1)
    c = v.copy(); c[::2].ravel()[:] = 0; c
    c = v.copy(); np.squeeze(c[None])[0] = 1; np.atleast_2d(c)[0, 1] = 2; np.asarray(c)[2] = 3; c
    c = v.copy(); a = np.roll(c, 1), np.array(c), c + 0, c.astype(c.dtype), np.tile(c, 1); c[:] = 0; a
    c = v.copy(); a = np.concatenate([c]), c[np.arange(5000)], np.diff(c, 0).copy(), np.sort(c); c[:] = 0; a
    c = m.copy(); d = np.diag(c[0]); e = np.triu(c); d[0] = e[0] = 1; c
    c = np.eye(70); c[k] = 2; d = c.T; d[0, 1] = 3; c
    c = np.zeros(5000); d = c[1:]; c[k + 1] = 2; d
    c = np.arange(5000); d = c.reshape(50, -1); d[k] *= 2; c
    c = m.copy(); np.einsum("ij->ji", c)[0, 0]; np.real(c)[k] = 1; c
"""

WRITTEN = """
    m.T[k] = 1; np.flip(m)[0, :3] = 2; m.copy()
    v[1:] = v[:-1]; v[::-1] += v; np.flip(v)[k] = 0; v.copy()
    m.ravel()[::7] = k; m.copy()
    m.reshape(10, -1)[1] = 7; m.T.ravel()[:] = 0; m.copy()
    a, b = np.split(v, 2); a[:] = b; b *= 2; v.copy()
    d = np.diagonal(m); m[0, 0] += 1; d.copy()
    v.sort(); v[v < 0] = 0; np.fill_diagonal(m, k); np.add(v, w, out=w); v.copy(), w.copy(), m.copy()
    v[np.abs(4 * w).astype(int)] = w; m[:, [k, 9]] = m[:, [9, k]]; v.copy(), m.copy()
    a = v * 2; v[:] = w; w[:] = a; v.copy(), w.copy()
"""

TYPED = """
    v + w, v * w, v == w, np.where(v != w, v, 0), v * 2, v.astype(np.complex128), np.abs(v)
    v.sum(), m.sum(0), np.any(m, 1), np.count_nonzero(v), m[:, :3].prod(1), v[:9].cumsum(), m.cumsum(0)
    m.mean(1), m.var(0), np.linalg.norm(m, axis=0), np.diff(v), np.trace(m)
    np.roll(v, k), np.concatenate([v, w[:3]]), np.triu(m), np.diag(m[0]), np.tile(m, 2), m.T.ravel()
    v @ w, m @ m[0], m[:, 0] @ m, np.einsum("ij,ij->i", m, m), np.vdot(v, w), np.outer(m[0], m[1])
    np.eye(80, dtype=m.dtype) @ m[0], m @ np.eye(80, dtype=m.dtype), np.ones_like(m), np.full_like(v, v[k])
    c = v.copy(); c[k:] = w[k:]; c[[k, 9]] = c[0]; c[v == w] = 0; c, np.array([v, w]), v[THIRDS]
    np.concatenate([v, [1]]), np.append(v, np.float32(2)), np.stack([v, np.zeros(5000, bool)])
"""

ORDERED = """
    v.max(), m.min(0), m.argmax(1), np.sort(v), np.argsort(v, kind="stable"), np.maximum.accumulate(v)
    np.median(v), np.searchsorted(np.sort(v), w), np.clip(v, w[0], w)
"""
