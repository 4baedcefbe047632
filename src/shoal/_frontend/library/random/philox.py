"""Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers" (2011).

Words are Python ints in the interpreter and uint64 in a kernel, so each wrap is written as a mask.
"""

LOW_32 = 2**32 - 1
LOW_64 = 2**64 - 1

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = tuple((round * 0x9E3779B9, round * 0xBB67AE85) for round in range(10))
# 2**64 times the continued fraction [0; 3, 3, 3, ...], made odd. Its multiples keep far apart, so
# a change of epoch cannot be undone by a small change of seed.
EPOCH_STRIDE = 0x4D82B446159F360F


def key_of(seed: int, epoch: int) -> int:
    return (seed + epoch * EPOCH_STRIDE) & LOW_64


def block(key: int, low: int, high: int) -> tuple[int, int]:
    """The 128 random bits for a 128-bit counter, as two halves. Low words come first throughout."""
    a, b, c, d = low, low >> 32, high, high >> 32
    for first, second in _KEY_STEPS:
        p, q = (a & LOW_32) * _MULTIPLIERS[0], (c & LOW_32) * _MULTIPLIERS[1]
        # The products come last, since everything else is ready before them.
        a, b, c, d = b ^ key + first ^ q >> 32, q, d ^ (key >> 32) + second ^ p >> 32, p
    return _joined(a, b), _joined(c, d)


def _joined(low: int, high: int) -> int:
    return (low & LOW_32) | (high & LOW_32) << 32
