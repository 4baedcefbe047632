"""// and % of integers, against Python's own."""

import itertools

import numpy as np
import pytest

import shoal
from shoal._backends.cpu.compiler import CpuCompiler
from shoal._backends.cpu.target import common_targets, host_target
from shoal._runtime.devices import CPU, backend_of
from tests.support import assert_identical

DTYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def divided(a, b):
    return a // b, a % b


def wrapped(numbers, dtype):
    return np.array([n % 2**64 for n in numbers], np.uint64).astype(dtype)


def edges(dtype):
    powers = [0, 1, 2, 7, 8, 14, 15, 16, 24, 31, 32, 48, 49, 50, 51, 52, 53, 54, 62, 63]
    near = [sign * 2**n + step for n in powers for step in (-1, 0, 1) for sign in (1, -1)]
    return np.unique(wrapped([*near, 10, -10, 1_000_000_007], dtype))


def of_any_size(rng, count, dtype):
    bits = 8 * np.dtype(dtype).itemsize
    whole = rng.integers(0, 2**64, count, np.uint64).astype(dtype)
    return whole >> rng.integers(0, bits, count).astype(dtype)


def pairs(dtype):
    """Edges, numbers of every size, and those within one of a multiple."""
    rng = np.random.default_rng(0)
    a, b = np.array(list(itertools.product(edges(dtype), repeat=2)), dtype).T
    x, y, z = (of_any_size(rng, 20_000, dtype) for _ in range(3))
    z[z == 0] = 3
    with np.errstate(over="ignore"):
        close = x // z * z + rng.integers(-1, 2, len(x)).astype(dtype)
    a, b = np.concatenate([a, x, close]), np.concatenate([b, y, z])
    if a.itemsize == 8:  # a stretch in which all are small, many of them only just
        divisors = np.maximum(
            1, (2**32 - 1 - rng.integers(0, 3, 9000)) >> rng.integers(0, 32, 9000)
        )
        multiples = (2**49 - 2 >> rng.choice([0, 0, 9, 30], 9000)) // divisors * divisors
        near = np.maximum(0, multiples + rng.integers(-1, 2, 9000))
        a, b = np.concatenate([a, near.astype(dtype)]), np.concatenate([b, divisors.astype(dtype)])
    return a[b != 0], b[b != 0]


def expected(a, b):
    both = [
        divmod(x, y) for x, y in zip(a.tolist(), np.broadcast_to(b, a.shape).tolist(), strict=True)
    ]
    return tuple(wrapped(part, a.dtype) for part in zip(*both, strict=True))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_divisor_for_each_sample(device, dtype):
    a, b = pairs(dtype)
    kernel = shoal.kernel(divided, device=device)
    assert_identical(kernel(a, b), expected(a, b))
    # Neighbours that are alike take the short paths.
    order = np.argsort(np.maximum(np.abs(a / b), np.abs(a / 2**20)))
    assert_identical(kernel(a[order], b[order]), expected(a[order], b[order]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_shared_divisor_or_dividend(device, dtype):
    some = np.concatenate([edges(dtype), of_any_size(np.random.default_rng(1), 300, dtype)])
    some = some[some != 0]
    kernel = shoal.kernel(divided, device=device)
    for number in some[:150]:
        assert_identical(kernel(some, number), expected(some, number))
        assert_identical(kernel(number, some), expected(np.full_like(some, number), some))
        for other in (some[0], some[-1]):
            assert_identical(
                kernel(other, number), tuple(x[0] for x in expected(other[None], number))
            )


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8", "u2", "u4", "u8"])
def test_constant_divisors(device, dtype):
    limits = np.iinfo(dtype)
    wanted = [1, -1, 2, -2, 3, -7, 10, 64, 2**15 - 1, 2**15 + 1, 2**31 - 1, 2**61 - 1, 2**63]
    numbers = [n for n in (*wanted, limits.min, limits.max) if n and limits.min <= n <= limits.max]
    divisors = tuple(map(np.dtype(dtype).type, numbers))

    @shoal.kernel(device=device)
    def by_constants(a):
        return [a // b for b in divisors], [a % b for b in divisors]

    a = np.concatenate([edges(dtype), of_any_size(np.random.default_rng(2), 3000, dtype)])
    quotients, remainders = by_constants(a)
    for at, b in enumerate(divisors):
        assert_identical((quotients[:, at], remainders[:, at]), expected(a, b))


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_small_dividends_next_to_multiples_of_a_shared_divisor(device, dtype):
    kernel, rng = shoal.kernel(divided, device=device), np.random.default_rng(5)
    for b in (1, 3, 7, 10, 49, 2**31 - 1, 2**32 - 1, 2**32, *rng.integers(1, 2**32, 20).tolist()):
        for top in (2**49 - 2, 2**50, 10 * b):
            multiples = np.maximum(top // b - rng.integers(0, 9999, 300), 0) * b
            a = np.maximum(multiples + rng.integers(-1, 2, 300), 0).astype(dtype)
            assert_identical(kernel(a, a.dtype.type(b)), expected(a, b))


@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_in_loops_and_branches(device, schedule):
    @shoal.kernel(device=device, schedule=schedule)
    def euclid(a, b):
        quotients = 0
        while b:
            if a % 3:
                quotients ^= a // b
            a, b = b, a % b
        return a, quotients

    a, b = (of_any_size(np.random.default_rng(seed), 500, "i8") >> 1 for seed in (3, 4))
    wanted = [euclid.python(*pair) for pair in zip(a.tolist(), b.tolist(), strict=True)]
    assert_identical(euclid(a, b), tuple(np.array(wanted).T))


@pytest.mark.parametrize("target", common_targets(), ids=lambda target: str(target.vector_bits))
@pytest.mark.parametrize("dtype", ["i2", "i4", "u4", "i8", "u8"])
def test_every_instruction_set_divides_vectors_exactly(monkeypatch, target, dtype):
    if not set(target.enabled) <= set(host_target().enabled):
        pytest.skip("this CPU cannot run the code")
    monkeypatch.setattr(backend_of(CPU), "compiler", CpuCompiler(target))
    a, b = pairs(dtype)
    kernel = shoal.kernel(divided)
    assert_identical(kernel(a, b), expected(a, b))
    assert not {"sdiv", "udiv"} & set(kernel.source(a, b, target="llvm").split())
