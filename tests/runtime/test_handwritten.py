"""`shoal.cuda.Module`."""

import functools
import pickle

import numpy as np
import pytest

import shoal
from shoal._kernel.submission import Submission
from shoal.cuda import Module, launch_shape
from tests.runtime.work import double, slowly

SOURCE = """
#include <shoal.cuh>

__global__ void axpy(float a, const float* x, float* y, long long n) {
    if (shoal::index() < n) y[shoal::index()] += a * x[shoal::index()];
}

extern "C" __global__ void roots(double* x, shoal::Failures failures, int n) {
    long long i = shoal::index();
    if (i >= n) return;
    if (x[i] < 0) failures.report(i);  // a negative number has no root
    else x[i] = sqrt(x[i]);
}

__global__ void reverse(double* x) {
    extern __shared__ double copy[];
    for (int i = threadIdx.x; i < SIZE; i += blockDim.x) copy[i] = x[i];
    __syncthreads();
    for (int i = threadIdx.x; i < SIZE; i += blockDim.x) x[i] = copy[SIZE - 1 - i];
}

struct Odd { char a, b, c; };
struct Wide { double x; int y; };

__global__ void lanes(int* result, Wide offset) {
    int lane = shoal::lane(), *mine = result + 6 * shoal::thread_in_block();
    Odd odd = {0, 0, (char)lane};
    Wide wide = {lane + offset.x, lane + offset.y};
    mine[0] = shoal::shuffle(odd, 7).c;
    mine[1] = shoal::shuffle_up(wide, 1).x;
    mine[2] = shoal::shuffle_down(wide, 2).y;
    mine[3] = shoal::shuffle_xor(odd, 1).c;
    mine[4] = shoal::is_warp_leader();
    mine[5] = shoal::is_block_leader();
}

__device__ int stored;
namespace state {
template <class T> __global__ void put(T value) { stored = value; }
template __global__ void put<short>(short);
__global__ void get(int* result) { *result = stored; }
}
"""


@functools.cache
def module():
    return Module(SOURCE, options=["-DSIZE=8192"])


def test_a_failure_to_compile_shows_the_log():
    with pytest.raises(shoal.CompileError, match=r'(?s)\(2\).*"nonsense" is undefined'):
        Module("__global__ void f() {\n nonsense(); }")


@pytest.mark.parametrize(
    ("name", "words"),
    [("axyp", "Did you mean 'axpy'"), ("state::put<int>", "instantiated"), ("f(); g", "has no")],
)
def test_a_missing_function_is_named(name, words):
    with pytest.raises(AttributeError, match=words):
        module()[name]


X = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("args", "builtin", "words"),
    [
        ((1.0, X, X), TypeError, "takes 4 arguments"),
        ((1.0, np.ones(4), X, 4), TypeError, "#2 is a pointer to float32.*holds float64"),
        ((1.0, 1234, X, 4), TypeError, "from_pointer"),
        ((X, X, X, 4), TypeError, "needs a number"),
        ((1.0, X, X, 4.5), TypeError, "int64"),
        ((1.0, X, X, 2**63), OverflowError, "does not fit"),
        ((1.0, X[::2], X, 2), ValueError, "contiguous"),
        ((1.0, X, [1.0], 1), ValueError, "cannot be written"),
        ((1.0, X[:3], X[1:], 3), ValueError, "overlap"),
    ],
)
def test_arguments_are_checked_against_the_parameters(args, builtin, words):
    with pytest.raises(builtin, match=words):
        module().axpy(*args, n=4)
    assert X.tolist() == [1] * 4


def test_a_launch_on_device_and_host_arrays(gpu):
    x, y = shoal.arange(1000, dtype="f4", device=gpu), np.ones(1000, "f4")
    module().axpy(2, x, y, 1000, n=1000)
    np.testing.assert_array_equal(y, 1 + 2 * np.arange(1000))
    pickle.loads(pickle.dumps(module())).axpy(0.5, [2, 4], x, 2, grid=1, block=32)
    assert x[:3].tolist() == [1, 3, 2]
    module().axpy(1, x, x, 0, n=0)


def test_launches_are_ordered_with_other_streams(gpu):
    first, second = shoal.Stream(gpu), shoal.Stream(gpu)
    for _ in range(2):
        x = slowly(shoal.full(4, 8.0, stream=first))
        module().roots(x, 4, n=4, writes=[x], stream=second)
        assert double.options(stream=first)(x).tolist() == [6] * 4


def test_a_reported_failure_is_a_sample_error(gpu):
    x = shoal.asarray([4.0, 9.0, -1.0, -4.0], gpu)
    with pytest.raises(shoal.SampleError, match="a negative number has no root") as caught:
        module().roots(x, 4, n=4)
    assert (caught.value.index, caught.value.count) == (2, 2)
    assert x.tolist() == [2, 3, -1, -4]


def test_more_than_48_kilobytes_of_shared_memory(gpu):
    x = shoal.arange(8192.0, device=gpu)
    module().reverse(x, grid=1, block=256, shared=8 * 8192)
    np.testing.assert_array_equal(x.numpy(), np.arange(8192.0)[::-1])


def test_shuffles_leaders_and_structs(gpu):
    result, offset = np.zeros((64, 6), "i4"), np.array((100, 200), np.dtype("f8,i4", align=True))
    module().lanes(result, offset, grid=(1, 1), block=(16, 4))
    thread = np.arange(64)
    lane = thread % 32
    up, down = np.maximum(lane - 1, 0), np.where(lane < 30, lane + 2, lane)
    columns = [np.full(64, 7), 100 + up, 200 + down, lane ^ 1, lane == 0, thread == 0]
    np.testing.assert_array_equal(result.T, columns)


def test_functions_share_the_modules_globals(gpu):
    module()["state::put<short>"](-12, n=1)
    module()["state::get"](result := np.zeros(1, "i4"), n=1)
    assert result.tolist() == [-12]


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"grid": 1},
        {"n": 4, "block": 32},
        {"grid": 1, "block": (64, 64)},
        {"grid": (1, 10**6), "block": 1},
        {"n": -1},
        {"n": 4, "shared": 10**7},
    ],
)
def test_a_bad_launch_shape_is_refused(gpu, shape):
    with pytest.raises(shoal.Error, match=r"n=|must be from|at most"):
        module().axpy(1, X, X, 4, **shape)


@pytest.mark.parametrize("n", [0, 1, 1000, 50_000, 10**9])
def test_launch_shape_fills_the_gpu_in_whole_warps(gpu, n):
    grid, block = launch_shape(n, max_block=200)
    assert block in range(32, 193, 32)
    assert 0 <= grid * block - n < block
    assert block == 32 or grid >= 4 * shoal.Device(gpu).properties.processors
    assert block == 192 or n < 10**9


def test_a_repeated_launch_takes_new_numbers_and_arrays(gpu, monkeypatch):
    source = "__global__ void put(double* x, float a, short b, bool c) { x[0] = c ? a + b : 0; }"
    put, arrays = shoal.cuda.Module(source).put, [shoal.zeros(1, device=gpu) for _ in range(5)]
    with monkeypatch.context() as patch:
        for at, x in enumerate(arrays):
            put(x, at + 0.1, -at, True, n=1)
            if at == 1:
                patch.setattr(Submission, "__init__", None)
    assert [x.item() for x in arrays] == [np.float32(at + 0.1) - np.float32(at) for at in range(5)]
    with pytest.raises(OverflowError):
        put(arrays[0], 0.1, 2**15, True, n=1)
