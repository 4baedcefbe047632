"""Code for instruction sets other than this machine's."""

import ctypes
import math
import mmap
import re

import numpy as np
import pytest

import shoal
from shoal._backends.cpu import assembler
from shoal._backends.cpu.compiler import CpuCompiler
from shoal._backends.cpu.target import Target, common_targets, host_target
from shoal._demo.kepler import initial_states, orbit
from shoal._runtime.devices import CPU, backend_of
from tests.support import assert_identical, interpreted

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
AVX2 = Target(X86, "haswell", "+avx,+avx2,+fma")
AVX512 = Target(X86, "skylake-avx512", "+avx,+avx2,+fma,+avx512f")
NEON = Target(ARM, "neoverse-n1", "+neon")


def mixture(x, n):
    total = 0.0
    for i in range(n):
        total += math.exp(-x * i) * math.log(x + i) + x**total + math.sin(x)
    return total


def roots(x, y, a):
    return x / math.sqrt(y), 1 / math.sqrt(x) ** 3, x * x * x * x / (a * math.sqrt(a))


def arguments():
    return np.linspace(0.1, 0.9, 77), np.arange(77) % 9


@pytest.mark.parametrize("schedule", ["static", "refill"])
@pytest.mark.parametrize(
    ("target", "fused"),
    [(AVX512, r"vfn?madd\d+pd.*zmm"), (AVX2, r"vfn?madd\d+pd.*ymm"), (NEON, r"fmla\s+v\d+\.2d")],
)
def test_the_code_is_vectors_and_calls_no_library(monkeypatch, target, fused, schedule):
    monkeypatch.setattr(backend_of(CPU), "compiler", compiler := CpuCompiler(target))
    for kernel, args in (
        (orbit, (initial_states(2), 1.0, 1e-9)),
        (shoal.kernel(mixture), arguments()),
    ):
        text = compiler.assembly(kernel.options(schedule=schedule).source(*args, target="llvm"))
        assert len(re.findall(fused, text)) > 20
        assert not re.search(r"\b(exp|log|pow|sin|fma|sqrt|floor)(@PLT|@GOT|$)", text, re.M)


@pytest.mark.parametrize("target", [AVX512, NEON])
def test_cut_blocks_compile(monkeypatch, target):
    monkeypatch.setattr(assembler, "_LONGEST_BLOCK", 20)
    monkeypatch.setattr(backend_of(CPU), "compiler", compiler := CpuCompiler(target))
    source = shoal.kernel(mixture).source(*arguments(), target="llvm")
    assert "callbr" in source
    assert compiler.compile(source).startswith(b"\x7fELF")


@pytest.mark.parametrize("dtypes", [("f4", "f4"), ("f8", "f4"), ("f4", "f8"), ("f8", "f8")])
def test_roots_of_mixed_widths_and_of_shared_numbers(monkeypatch, dtypes):
    x, y = (np.linspace(0.5, 90, 77, dtype=dtype) for dtype in dtypes)
    expected = x / np.sqrt(y), 1 / np.sqrt(x) ** 3, x**4 / 8
    kernel = shoal.kernel(roots)
    np.testing.assert_allclose(kernel(x, y, 4.0), expected, rtol=1e-6)
    monkeypatch.setattr(backend_of(CPU), "compiler", compiler := CpuCompiler(AVX512))
    assert "vrsqrt14" in compiler.assembly(kernel.source(x, y, 4.0, target="llvm"))


@pytest.mark.parametrize("target", [AVX2, Target(X86, "nehalem", "+sse4.2")])
@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_narrower_vectors_give_the_same_bits(monkeypatch, target, schedule):
    if "+avx2" not in host_target().features.split(","):
        pytest.skip("needs a CPU that can run AVX2")
    expected = shoal.kernel(mixture)(*arguments())
    monkeypatch.setattr(backend_of(CPU), "compiler", CpuCompiler(target))
    assert_identical(shoal.kernel(mixture, schedule=schedule)(*arguments()), expected)


WEIGHTS = np.arange(9000) % 13


def wander(x, n, trail: shoal.Row, v: shoal.Vec[3], bins: shoal.Accumulator):
    for j in range(len(trail)):
        trail[j] += x * v[0]
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        x, v = 3.7 * x * (1 - x), v[::-1] + x
        bins[n % 5] += WEIGHTS[n % 9000]
    return v


@pytest.mark.parametrize("target", common_targets(), ids=lambda target: str(target.vector_bits))
@pytest.mark.parametrize("schedule", ["static", "refill"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_memory_and_long_loops_on_every_instruction_set(monkeypatch, target, schedule, dtype):
    """The launch is long enough to ask for fuel, which must leave the registers as they were."""
    if not set(target.enabled) <= set(host_target().enabled):
        pytest.skip("this CPU cannot run the code")
    monkeypatch.setattr(backend_of(CPU), "compiler", CpuCompiler(target))
    kernel, rng = shoal.kernel(wander, schedule=schedule, math="exact"), np.random.default_rng(0)
    x, trail, v = (rng.random((701, *shape)).astype(dtype) for shape in ((), (21,), (3,)))
    mine, pythons = ((trail.copy(), v, np.zeros(5, int)) for _ in range(2))
    expected = interpreted(kernel, x, np.arange(701), *pythons)
    assert_identical((kernel(x, np.arange(701), *mine), *mine), (expected, *pythons))
    monkeypatch.setattr(backend_of(CPU), "compiler", compiler := CpuCompiler(NEON))
    assert compiler.compile(kernel.source(x, np.arange(701), *mine, target="llvm"))


def fenced(array, is_at_the_end):
    """A copy that lies right beside a page that nothing may touch."""
    page, size = mmap.PAGESIZE, -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    whole = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for fence in (whole[:page], whole[-page:]):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), page, 0)
    start = page + (size - array.nbytes) * is_at_the_end
    copy = whole[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize("target", common_targets(), ids=lambda target: str(target.vector_bits))
def test_nothing_outside_the_arrays_is_touched(monkeypatch, target):
    if not set(target.enabled) <= set(host_target().enabled):
        pytest.skip("this CPU cannot run the code")
    monkeypatch.setattr(backend_of(CPU), "compiler", CpuCompiler(target))

    @shoal.kernel
    def touch(n, short: shoal.Vec[3], long: shoal.Vec[11], row: shoal.Row):
        for j in range(n):
            row[j] += row[-1]
        return short + 1, long[::-1]

    rng = np.random.default_rng(0)
    for count, length, is_at_the_end in (
        (1, 1, True),
        (37, 5, True),
        (70, 19, True),
        (37, 5, False),
    ):
        n = rng.integers(0, length + 1, count)
        args = n, *(rng.random((count, size)) for size in (3, 11, length))
        given, out = (tuple(fenced(x, is_at_the_end) for x in xs) for xs in (args, args[1:3]))
        assert_identical(touch(*given, out=out), interpreted(touch, *args))
        assert_identical(given[-1], args[-1])


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
@pytest.mark.parametrize("length", [3, 16, 17, 32, 33])
def test_constant_tables_that_fit_registers_and_that_do_not(dtype, length):
    numbers = tuple(np.arange(length, dtype=dtype) ** 2 - 5)
    kernel = shoal.kernel(lambda at, x: numbers[at] + x)
    at, x = np.arange(-length, length), np.ones(2 * length, dtype)
    assert_identical(kernel(at, x), np.array(numbers)[at] + x)
