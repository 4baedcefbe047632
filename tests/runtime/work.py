"""Kernels that tests of ordering share."""

import contextlib
import threading

import shoal


@shoal.kernel(math="exact")
def slowly(x, passes=3_000_000):
    """`x + 1`, after long enough that work which fails to wait for it sees the old values."""
    level = 0.5
    for _ in range(passes):
        level = 0.999 * level + 0.001  # a loop that NVRTC cannot work out
    return x + (1.0 if level > 0 else 2.0)


@shoal.kernel
def double(x):
    return 2 * x


@shoal.kernel
def positive(x):
    assert x > 0
    return x


@contextlib.contextmanager
def held(stream):
    """No work that is given to the stream inside the block starts before the block ends."""
    gate = threading.Event()
    stream.call(lambda: gate.wait(120))
    try:
        yield
    finally:
        gate.set()
