"""The raw bits, and the numbers that extreme bits become."""

import math

import mpmath
import numpy as np
import pytest

import shoal
from shoal._frontend.library.random import philox, stream

# From Random123's kat_vectors: the counter, the key and the result.
KNOWN_ANSWERS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]
EXTREME_WORDS = np.array([0, 1, 2, 3, 2**11, 2**63 - 1, 2**63, 2**64 - 2**39, 2**64 - 1], np.uint64)


def reference_philox(counter, key):
    """Philox4x32-10 on arrays whose last axis holds 32-bit words."""
    counter, key = np.array(counter, np.uint32), np.array(key, np.uint32)
    for _ in range(10):
        products = counter[..., [2, 0]] * np.array([0xCD9E8D57, 0xD2511F53], np.uint64)
        high, low = np.divmod(products, 2**32)
        counter[..., ::2] = high ^ counter[..., 1::2] ^ key
        counter[..., 1::2] = low
        key = key + np.array([0x9E3779B9, 0xBB67AE85], np.uint32)
    return counter


def reference_words(seed, epoch, indices, blocks):
    counters = np.array([[(block, i) for block in range(blocks)] for i in indices], np.uint64)
    key = np.array([(seed + epoch * 0x4D82B446159F360F) % 2**64], np.uint64)
    result = reference_philox(counters.view(np.uint32), key.view(np.uint32))
    return result.view(np.uint64).reshape(len(indices), -1)


@shoal.kernel
def six_words(rng: shoal.Rng):
    return rng.integers(2**64, size=6, dtype=np.uint64)


def test_known_answers(device):
    rows = np.array([[int(word, 16) for word in row.split()] for row in KNOWN_ANSWERS], np.uint32)
    assert np.array_equal(reference_philox(rows[:, :4], rows[:, 4:6]), rows[:, 6:])

    low, high, key, *expected = rows.view(np.uint64).T
    block = shoal.kernel(lambda key, low, high: philox.block(key, low, high), device=device)
    assert np.array_equal(block(key, low, high), expected)
    for row in rows.view(np.uint64).tolist():
        assert list(philox.block(row[2], row[0], row[1])) == row[3:]


@pytest.mark.parametrize("seed", [0, 12345, 2**63, 2**64 - 1])
def test_words_are_philox_of_seed_epoch_and_index(device, seed):
    kernel, rng = six_words.options(device=device, n=37), shoal.rng(seed)
    assert np.array_equal(kernel(seed), reference_words(seed, 0, range(37), 3))
    for epoch in range(3):
        assert np.array_equal(kernel(rng), reference_words(seed, epoch, range(37), 3))


@pytest.mark.parametrize("index", [0, 5, 2**32 + 5, 2**62])
def test_interpreter_has_the_same_words(index):
    words = six_words.python(shoal.rng(2**64 - 3).sample(index))
    assert np.array_equal(words, reference_words(2**64 - 3, 0, [index], 3)[0])


def test_no_two_small_seeds_and_epochs_share_a_key():
    # The multiples of a number that come nearest to a whole turn are its convergents' denominators.
    gap, next_gap, epochs, next_epochs = 2**64, philox.EPOCH_STRIDE, 0, 1
    while next_epochs < 2**30:
        quotient, rest = divmod(gap, next_gap)
        gap, next_gap = next_gap, rest
        epochs, next_epochs = next_epochs, epochs + quotient * next_epochs
    assert gap in (philox.key_of(0, epochs), 2**64 - philox.key_of(0, epochs))
    assert gap >= 2**32


@pytest.mark.parametrize(("dtype", "digits"), [(np.float32, 24), (np.float64, 53)])
def test_uniform_is_the_top_bits(device, dtype, digits):
    @shoal.kernel(device=device)
    def draws(x, rng: shoal.Rng):
        return rng.random(), rng.random(dtype=np.float32), rng.random(dtype=np.float64)

    working, single, double = draws(np.zeros(50, dtype), 3)
    words = reference_words(3, 0, range(50), 2)
    assert (working.dtype, single.dtype, double.dtype) == (dtype, np.float32, np.float64)
    assert np.array_equal(working, (words[:, 0] >> 64 - digits) / 2**digits)
    assert np.array_equal(single, (words[:, 1] >> 40) / 2**24)
    assert np.array_equal(double, (words[:, 2] >> 11) / 2**53)


@shoal.kernel
def from_words(x, first, second):
    return stream.unit(first), stream.exponential(first), stream.normal_pair(first, second)


@pytest.mark.parametrize("math_mode", ["fast", "exact"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extreme_bits(device, dtype, math_mode):
    kernel = from_words.options(device=device, math=math_mode)
    u, e, pair = kernel(np.zeros((1, 1), dtype), EXTREME_WORDS[:, None], EXTREME_WORDS)
    assert u.dtype == e.dtype == pair[0].dtype == dtype
    assert (u.min(), u.max()) == (0, np.nextafter(dtype(1), dtype(0)))
    assert e.min() > 0
    assert e.max() == pytest.approx(53 * math.log(2))
    assert np.hypot(*pair) == pytest.approx(np.sqrt(2 * e))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normals_are_box_and_mullers_to_rounding(device, dtype):
    first, second = np.random.default_rng(0).integers(2**64, size=(2, 300), dtype=np.uint64)
    first >>= (np.arange(300) % 52 + 1).astype(np.uint64)
    _, _, pair = from_words.options(device=device)(np.zeros(300, dtype), first, second)
    with mpmath.workprec(100):
        for a, b, *found in zip(first.tolist(), second.tolist(), *pair, strict=True):
            radius = mpmath.sqrt(-2 * mpmath.log(mpmath.mpf(a >> 11 | 1) / 2**53))
            point = radius * mpmath.expjpi(mpmath.mpf(b >> 11 | 1) / 2**54 - 0.25)
            exact = [float(point.real) * (-1) ** (b & 1), float(point.imag)]
            expected = exact[::-1] if b & 2 else exact
            np.testing.assert_allclose(found, expected, rtol=4 * np.finfo(dtype).eps)
