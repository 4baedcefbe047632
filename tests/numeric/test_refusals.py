"""What cannot be compiled is refused, at the user's line, and never ignored."""

import math

import numpy as np
import pytest

import shoal


def write_to_a_part(v, n):
    (v * 1j).real[0] = 1


def assign_through_too_short_a_mask(v, n):
    v[v[:2] > 0] = 0


CASES = [
    (lambda v, n: np.sin(v, where=v > 0), "where"),
    (lambda v, n: np.sin(v, v, v), "wrong number of operands"),
    (lambda v, n: math.atan2(v[0]), "missing"),
    (lambda v, n: np.sum(v, out=v), "takes only axis="),
    (lambda v, n: np.concatenate([v, v], dtype=int), "takes only"),
    (lambda v, n: np.interp(v[0], v, v, side=1), "side"),
    (lambda v, n: v.sum(axis=1), "axis=1 does not fit"),
    (lambda v, n: np.zeros(n), "known at compile time"),
    (lambda v, n: np.zeros(-1), "non-negative"),
    (lambda v, n: np.zeros((10**4, 10**4)), "has 100,000,000 elements"),
    (lambda v, n: np.eye(10**4), "at most 16,777,216"),
    (lambda v, n: np.full(5000, v[0]).tolist(), "at most 4,096"),
    (lambda v, n: np.zeros(2, dtype=str), "no type"),
    (lambda v, n: np.linspace(0, 1, n) * v[0], "all samples share"),
    (lambda v, n: v[:n], "must be a constant here"),
    (lambda v, n: v.reshape(2, 2), "cannot reshape"),
    (lambda v, n: np.vstack([v, v[:2]]), "must match"),
    (lambda v, n: math.sqrt(v), "NumPy's functions take arrays"),
    (lambda v, n: math.sqrt(1j * n), "cmath"),
    (lambda v, n: math.gcd(v[0], n), "must be an integer"),
    (lambda v, n: np.gcd(v, n), "does not apply to float64"),
    (lambda v, n: np.maximum(1j * v, 0), "does not apply to complex128"),
    (lambda v, n: np.spacing(np.float16(n)), "computed in float32"),
    (lambda v, n: np.where(v > 0, v), "too many"),
    (lambda v, n: np.where(v > 0, v, None), "None"),
    (lambda v, n: np.linalg.inv(v), "square matrix"),
    (lambda v, n: np.linalg.solve(np.eye(2), v), "do not fit"),
    (lambda v, n: np.linalg.norm(np.diag(v), 3), "ord must be"),
    (lambda v, n: np.cross(v, v[:2]), "vectors of 3"),
    (lambda v, n: np.searchsorted(v, n, side="middle"), "'left' or 'right'"),
    (lambda v, n: np.linalg.eigvals(np.diag(v)), "known at compile time"),
    (lambda v, n: v.summ(), "Did you mean 'sum'"),
    (write_to_a_part, "cannot be changed"),
    (lambda v, n: np.arange(n) == n, "can only be looped over"),
    (lambda v, n: 1 if np.arange(n) else 0, "can only be looped over"),
    (lambda v, n: np.sin(np.arange(10**8)), "at most 16,777,216"),
    (lambda v, n: np.einsum("...->", v), "needs a '...' too"),
    (lambda v, n: np.einsum("ij,i", v, v), "do not fit the shapes"),
    (lambda v, n: np.einsum("i,i", v, v[:2]), "each letter one length"),
    (lambda v, n: np.einsum("i->ii", v), "appear once"),
    (lambda v, n: v[v > 0], "differs between samples"),
    (assign_through_too_short_a_mask, "mask of shape (2,)"),
]


@shoal.kernel
def call(function: shoal.Static, v: shoal.Vec[3], n):
    return function(v, n)


@pytest.mark.parametrize(("function", "message"), CASES, ids=[message for _, message in CASES])
def test_refusal(function, message):
    with pytest.raises(shoal.CompileError) as caught:
        call(function, np.ones((2, 3)), np.arange(2))
    cause, _, where = str(caught.value).partition("  File ")
    assert message in cause
    assert __file__ in where and "_frontend" not in where
