"""PyTorch, CuPy and JAX."""

import gc
import os
import threading
import types

import ml_dtypes
import numpy as np
import pytest

import shoal
from shoal._runtime.launch import Launch
from shoal._runtime.streams import channel_of
from tests.runtime.work import double, positive, slowly

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.mark.parametrize("dtype", ["int8", "int64", "float16", "bfloat16", "float32", "complex64"])
def test_tensors_in_and_out(device, torch, dtype):
    x = torch.arange(12, device=device).reshape(3, 4).to(getattr(torch, dtype)).T[::2]
    y = double(x)
    assert (type(y), y.dtype, y.device) == (torch.Tensor, x.dtype, x.device)
    assert torch.equal(y, 2 * x)
    assert double(x, out=x) is x
    assert torch.equal(x, y)


@pytest.mark.parametrize("dtype", [np.float64, ml_dtypes.bfloat16, bool])
def test_pytorch_and_shoal_share_memory(device, torch, dtype):
    ours = shoal.zeros(4, dtype, device=device)
    theirs = torch.from_dlpack(ours)
    theirs[1] = 1
    again = shoal.asarray(theirs)
    again[2] = 1
    assert again.dtype == ours.dtype
    assert ours.tolist() == theirs.tolist() == [0, 1, 1, 0]


def test_pytorch_never_sees_negative_strides(device, torch):
    assert torch.from_dlpack(shoal.arange(3, device=device)[::-1]).tolist() == [2, 1, 0]
    assert torch.from_dlpack(shoal.zeros((0, 3), device=device)).shape == (0, 3)


def test_an_empty_tensor_with_a_null_pointer_launches_nothing(device, torch, monkeypatch):
    x = torch.empty((0, 3), device=device)
    assert x.data_ptr() == 0
    assert shoal.sum(x).item() == 0
    with pytest.raises(ValueError, match="no elements"):
        shoal.min(x)
    monkeypatch.setattr(Launch, "run", lambda *_: pytest.fail("launched"))
    assert double(x).shape == double(x, out=x).shape == (0, 3)


def test_a_tensor_that_requires_grad_is_refused(device, torch):
    x = torch.ones(2, device=device, requires_grad=True)
    for use in (shoal.sum, shoal.asarray, lambda x: double(1.0, out=x)):
        with pytest.raises(TypeError, match="detach"):
            use(x)


def test_a_shared_tensor_sees_asynchronous_work(device, torch):
    ours = shoal.zeros(2, stream=shoal.Stream(device))
    theirs = torch.from_dlpack(ours)
    slowly(ours, out=ours)
    assert theirs.tolist() == [1, 1]
    with pytest.raises(TypeError, match="asarray"):
        theirs += ours


@pytest.mark.parametrize("wrap", [lambda x: x, shoal.asarray])
def test_autograd_notices_a_write(torch, wrap):
    weight, x = torch.ones(2, requires_grad=True), torch.ones(2)
    loss = (weight * x).sum()
    double(x, out=wrap(x))
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_lazy_conjugates_and_expanded_tensors(device, torch):
    assert double(torch.tensor([1 + 2j], device=device).conj()).tolist() == [2 - 4j]
    with pytest.raises(ValueError, match="broadcast"):
        double(1.0, out=torch.zeros(1, device=device).expand(3))


def test_mixed_libraries_give_a_shoal_array(device, torch):
    add, x = shoal.kernel(lambda a, b: a + b), torch.ones(2, device=device)
    assert type(add(x, shoal.zeros(2, device=device))) is shoal.Array
    assert type(add(x, [1.0, 2.0])) is torch.Tensor
    assert type(add(x, np.ones(2))) is (shoal.Array if device == "cpu" else torch.Tensor)


def test_a_failure_on_tensors_is_raised_by_the_call(device, torch):
    with pytest.raises(shoal.SampleError):
        positive(torch.tensor([1.0, -1.0], device=device))


def test_tensors_are_ready_after_work_on_a_shoal_stream(device, torch):
    x = torch.zeros(8, dtype=torch.float64, device=device)
    with shoal.Stream(device):
        for expected in (8, 16):
            x = slowly(x)
            assert x.sum().item() == expected


def test_a_call_follows_pytorchs_current_stream(gpu, torch):
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            x = torch.zeros(8, dtype=torch.float64, device=gpu)
            for expected in (16, 32):
                torch.cuda._sleep(20_000_000)
                x += 1
                x = slowly(x)
                assert x.sum().item() == expected


def test_an_export_makes_the_consumers_stream_wait(gpu, torch):
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            for _ in range(2):
                ours = slowly(shoal.zeros(8, stream=shoal.Stream(gpu)))
                assert torch.from_dlpack(ours).sum().item() == 8


def test_memory_is_not_reused_while_the_consumer_reads_it(gpu, torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(2):
            theirs = torch.from_dlpack(shoal.full(4321, 1.0, device=gpu))
            torch.cuda._sleep(50_000_000)
            total = theirs.sum()
            del theirs
            for _ in range(12):
                shoal.full(4321, -1.0, device=gpu)
            assert total.item() == 4321


def test_a_shared_array_stays_ordered_with_pytorch(gpu, torch):
    theirs, stream = torch.zeros(8, dtype=torch.float64, device=gpu), shoal.Stream(gpu)
    ours = shoal.zeros(8, stream=stream)
    for tensor, array in ((theirs, shoal.asarray(theirs)), (torch.from_dlpack(ours), ours)):
        for expected in (16, 32):
            torch.cuda._sleep(20_000_000)
            tensor += 1
            slowly.options(stream=stream)(array, out=array)
            assert tensor.sum().item() == expected


def test_a_consumers_stream_may_be_destroyed(gpu, cupy):
    for _ in range(3):
        handle = cupy.cuda.runtime.streamCreate()
        loan = slowly(shoal.zeros(77, device=gpu)).__dlpack__(stream=handle)
        cupy.cuda.runtime.streamDestroy(handle)
        del loan
        assert double(shoal.full(77, 1.0, device=gpu)).tolist() == [2] * 77


def test_adopting_streams(gpu, torch, cupy):
    theirs, cupys = torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
    protocol = types.SimpleNamespace(__cuda_stream__=lambda: (0, theirs.cuda_stream))
    adopted = shoal.Stream.adopt(theirs)
    assert adopted == shoal.Stream.adopt(theirs.cuda_stream) == shoal.Stream.adopt(protocol)
    assert shoal.Stream.adopt(cupys).handle == cupys.ptr
    assert slowly(shoal.zeros(2, stream=cupys)).tolist() == [1, 1]
    adopted.close()
    with torch.cuda.stream(theirs):
        assert double(torch.ones(2, device=gpu)).tolist() == [2, 2]
    with pytest.raises(ValueError, match="null"):
        shoal.Stream.adopt(torch.cuda.default_stream())


def test_pytorchs_capture_records_a_first_call(gpu, torch):
    @shoal.kernel
    def halvings(x):
        assert x >= 0
        count = 0.0
        while x > 1.0625:
            x, count = x / 2, count + 1
        return count

    x, graph = torch.zeros(3, device=gpu), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = halvings(x + 1) * 10
    for values, expected in (([0, 3, 7], [0, 20, 30]), ([15, 1, 0], [40, 10, 0])):
        x.copy_(torch.tensor(values))
        graph.replay()
        assert y.tolist() == expected
    x.fill_(-5)
    graph.replay()
    torch.cuda.synchronize()
    with pytest.raises(shoal.SampleError):
        shoal.Stream.default(gpu).synchronize()


@pytest.mark.parametrize("non_blocking", [False, True])
def test_cupys_capture_records_a_first_call(cupy, non_blocking):
    x, y, stream = cupy.ones(3), cupy.zeros(3), cupy.cuda.Stream(non_blocking=non_blocking)
    double(x)
    legacy = shoal.Stream.adopt(1)
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        assert channel_of(legacy).timeline.is_capturing() != non_blocking
        shoal.kernel(lambda x: x + 0.28125 + non_blocking)(x, out=y)
        graph = stream.end_capture()
        x.fill(2)
        graph.launch()
        assert y.tolist() == [2.28125 + non_blocking] * 3


def test_a_capture_survives_releases_allocations_and_refused_reads(gpu, torch):
    x, graph = torch.ones(3, device=gpu), torch.cuda.CUDAGraph()
    gc.collect()  # PyTorch's own dead graphs would spoil the capture
    module = shoal.cuda.Module("__global__ void nothing() {}")
    module.nothing(n=1)
    stream = shoal.Stream(gpu)
    garbage = [shoal.zeros(999, stream=stream), stream, stream.record(), module]
    garbage.append(garbage)
    del stream, module
    with torch.cuda.graph(graph):
        del garbage
        gc.collect()
        other = threading.Thread(target=lambda: shoal.empty(7_654_321, pinned=True))
        other.start()
        other.join()
        ours = shoal.asarray(x)
        y = ours + 1
        for read in (y.numpy, y.stream.synchronize, lambda: ours + np.ones(3)):
            with pytest.raises(shoal.Error, match="captured"):
                read()
    x.fill_(4)
    graph.replay()
    torch.cuda.synchronize()
    assert y.tolist() == [5, 5, 5]


def test_cupy_in_and_out_on_its_current_stream(cupy):
    for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)):
        with stream:
            x = cupy.arange(6.0)[::-2]
            for _ in range(2):
                y = slowly(x)
                assert type(y) is cupy.ndarray
                assert (y + 1).tolist() == [7, 5, 3]


@pytest.mark.parametrize("convert", ["from_dlpack", "asarray"])
def test_cupy_shares_an_array(cupy, convert):
    ours = slowly(shoal.zeros((2, 2), stream=shoal.Stream("cuda")))
    theirs = getattr(cupy, convert)(ours[:, 1])
    slowly(cupy.zeros(1))
    theirs *= 3
    assert ours.tolist() == [[1, 3], [1, 3]]


def test_the_cuda_array_interface_alone_is_enough(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        theirs = slowly(cupy.zeros(3))
        bare = types.SimpleNamespace(__cuda_array_interface__=theirs.__cuda_array_interface__)
    assert double(bare).tolist() == [2, 2, 2]


def test_from_pointer(cupy):
    theirs = cupy.arange(6.0)
    cupy.cuda.get_current_stream().synchronize()
    ours = shoal.cuda.from_pointer(theirs.data.ptr + 8, 3, float, strides=(16,), owner=theirs)
    ours *= 10
    assert theirs.tolist() == [0, 10, 2, 30, 4, 50]
    host = np.zeros(3)
    for pointer, size in ((host.ctypes.data, 3), (0, 3), (theirs.data.ptr, 10**10)):
        with pytest.raises(ValueError, match="allocation"):
            shoal.cuda.from_pointer(pointer, size, float)
    assert double(shoal.cuda.from_pointer(0, (0, 3), float)).shape == (0, 3)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
def test_jax_in_and_out(device, jax, dtype):
    x = jax.device_put(jax.numpy.arange(4, dtype=dtype), jax.devices(device)[0])
    y = double(x)
    assert isinstance(y, jax.Array)
    assert (y.dtype, y.devices(), y.tolist()) == (x.dtype, x.devices(), [0, 2, 4, 6])
    with pytest.raises(ValueError, match="JAX"):
        double(x, out=x)


def test_jax_tracers_are_refused(jax):
    with pytest.raises(TypeError, match="jit"):
        jax.jit(lambda x: shoal.sum(x))(1.0)


def test_a_generator_that_was_used_before_a_capture_draws_afresh_at_each_replay(gpu):
    torch = pytest.importorskip("torch")

    @shoal.kernel
    def draw(x, rng: shoal.Rng):
        return x + rng.random()

    x, rng, graph = torch.zeros(4, device=gpu), shoal.rng(1), torch.cuda.CUDAGraph()
    found = [draw(x, rng).tolist() for _ in range(3)]
    with torch.cuda.graph(graph):
        y = draw(x, rng)
    for _ in range(2):
        graph.replay()
        found.append(y.tolist())
    found.append(draw(x, rng).tolist())
    alone = shoal.rng(1)
    assert found == [draw(x, alone).tolist() for _ in range(6)]
