"""What is dropped is freed, and never before its last use."""

import gc
import os
import threading
import weakref
from collections import deque

import numpy as np
import pytest

import shoal
from shoal._backends.cpu import compiler
from shoal._runtime import compiled, timeline
from shoal._runtime.devices import backend_of
from tests.runtime.work import double, held, positive, slowly
from tests.support import run_python


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


@pytest.fixture
def no_spare_code(monkeypatch):
    monkeypatch.setattr(compiled, "_latest", deque(maxlen=0))


def scaling(gain):
    return shoal.kernel(lambda x: slowly(x, 300_000) * gain)


def free_dropped_code(device):
    gc.collect()
    compiled.unload_dropped(shoal.Device(device))


def executable_maps():
    with open("/proc/self/maps") as maps:
        return sum(" r-xp 00000000 00:00 " in line for line in maps)


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs Linux")
def test_the_code_of_dropped_kernels_is_unmapped(no_spare_code):
    free_dropped_code("cpu")
    before = executable_maps()
    kernels = [scaling(at + 0.0625) for at in range(6)]
    assert [kernel(0.0) for kernel in kernels] == [at + 0.0625 for at in range(6)]
    assert executable_maps() > before
    del kernels
    free_dropped_code("cpu")
    assert executable_maps() <= before


def test_code_lasts_while_a_stream_or_a_graph_can_run_it(device, no_spare_code):
    x, stream = shoal.zeros(4, device=device), shoal.Stream(device)
    with shoal.Graph(device) as graph:
        recorded = scaling(3.125)(x)
    run = graph.launcher()
    del graph
    with held(stream), stream:
        waiting = scaling(4.125)(x)
        free_dropped_code(device)
    with shoal.Stream(device):
        running = scaling(5.125)(x)
    free_dropped_code(device)
    assert scaling(6.125)(x)[0].item() == 6.125
    run.launch()
    assert [each[0].item() for each in (recorded, waiting, running)] == [3.125, 4.125, 5.125]


def test_the_modules_of_dropped_kernels_are_unloaded(gpu, no_spare_code):
    x, backend = shoal.zeros(4, device=gpu), backend_of(shoal.Device(gpu))
    (kernel := scaling(7.125))(x)
    shoal.cuda.Module("__global__ void f(double* x) { *x = 7.125; }").f(x, n=1)
    del kernel
    gc.collect()
    assert len(backend.handles.dropped_modules) >= 2
    shoal.cuda.empty_cache()
    assert not backend.handles.dropped_modules
    assert x[0].item() == 7.125


def test_code_that_pytorch_has_captured_stays(gpu, no_spare_code):
    torch = pytest.importorskip("torch")
    x, graph = torch.zeros(4, dtype=torch.float64, device="cuda"), torch.cuda.CUDAGraph()
    scaling(8.125)(x)
    gc.collect()
    with torch.cuda.graph(graph):
        y = scaling(9.125)(x)
    gc.collect()
    shoal.cuda.empty_cache()
    graph.replay()
    assert y.tolist() == [9.125] * 4


def test_unloading_spoils_no_capture_of_another_thread(gpu, tmp_path):
    """In a new process shoal has not met the captured stream, and no other library has garbage."""
    pytest.importorskip("torch")
    script = """
    import threading, torch, shoal
    from shoal._runtime import compiled
    from shoal._runtime.devices import backend_of
    from tests.runtime.test_lifetimes import free_dropped_code, scaling

    x, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
    assert scaling(10.125)(shoal.zeros(4, device="cuda"))[0].item() == 10.125
    compiled._latest.clear()
    assert (dropped := backend_of(shoal.Device("cuda")).handles.dropped_modules)
    with torch.cuda.graph(graph):
        y = x + 1
        (thread := threading.Thread(target=free_dropped_code, args=["cuda"])).start()
        thread.join()
        assert not dropped
        y = y * 2
    graph.replay()
    print(y.tolist())
    """
    assert run_python(tmp_path, script).endswith("[4.0, 4.0, 4.0, 4.0]\n")


def test_a_process_without_memory_maps_gets_an_error(monkeypatch):
    def refuse(*_):
        raise OSError("Cannot allocate memory")

    monkeypatch.setattr(compiler.mmap, "mmap", refuse)
    with pytest.raises(MemoryError, match="max_map_count"):
        scaling(11.125)(0.0)


@pytest.mark.parametrize("closes", [True, False])
def test_streams_are_freed_although_an_array_that_they_read_lives_on(device, closes):
    table, streams, before = shoal.full(3, 1.0, device=device), [], len(timeline.timelines)
    with shoal.Graph(device) as graph:
        double(table)
    for _ in range(100):
        with (stream := shoal.Stream(device)):
            graph()
            assert positive(table).tolist() == [1] * 3
        double(table)
        if closes:
            stream.close()
        streams.append(weakref.ref(stream))
    assert sum(each() is not None for each in streams) < 20
    assert len(timeline.timelines) < before + 20


def test_empty_cache_hands_dropped_memory_back(gpu):
    backend, size = backend_of(shoal.Device(gpu)), 2**30
    kept = shoal.full(1000, 3.0, device=gpu)
    x = shoal.zeros(size // 8, stream=shoal.Stream(gpu))
    y, address = slowly(x[:4]), x._view.pointer
    del x
    assert shoal.cuda.from_pointer(address, 4, float).size == 4
    shoal.cuda.empty_cache()
    assert backend.context.api.cuMemGetAddressRange(address)[0], "the driver still knows it"
    assert (y.tolist(), kept[-1].item()) == ([1] * 4, 3)


def test_empty_cache_needs_no_gpu_and_is_refused_in_a_recording():
    assert shoal.cuda.empty_cache() is None
    with pytest.raises(shoal.GraphError, match="after the recording"), shoal.Graph():
        shoal.cuda.empty_cache()


def test_raw_exec_lasts_until_close(gpu):
    api = backend_of(shoal.Device(gpu)).context.api
    a, b = (shoal.full(shape, 1.0, np.float32, device=gpu) for shape in ((64, 32), (32, 16)))
    with shoal.Graph(gpu, batched=a) as graph:
        product = shoal.ops.matmul(a, b)
    run = graph.launcher()
    first, stream = run.raw_exec, run.stream
    for length in range(40, 20, -1):
        run.resize(length)
        run.launch()
    last, run = run.raw_exec, weakref.ref(run)
    gc.collect()
    shoal.cuda.empty_cache()
    for handle, rows in ((last, 21), (first, 64)):
        product[...] = 0
        stream.synchronize()
        assert not api.cuGraphLaunch(handle, stream.handle)[0]
        stream.synchronize()
        assert product.numpy().sum() == rows * 16 * 32
    run().close()


def in_thread(function, *args):
    results = []
    (thread := threading.Thread(target=lambda: results.append(function(*args)))).start()
    thread.join()
    return results[0]


@pytest.fixture
def cupy(gpu):
    cupy = pytest.importorskip("cupy")
    double(slowly(cupy.zeros(4), 1))
    double(slowly(shoal.zeros(4, device=gpu), 1))
    (cupy.zeros(4) + 1).get()
    return cupy


LONG = 30_000_000


def test_an_adopted_per_thread_stream_keeps_its_order_on_other_threads(cupy):
    stream, x = shoal.Stream.adopt(cupy.cuda.Stream.ptds, "cuda"), shoal.zeros(4, device="cuda")
    call = slowly.options(stream=stream)
    y = in_thread(call, x, LONG)
    assert not stream.is_idle
    assert in_thread(double, call(y, LONG)).tolist() == [4] * 4


def test_work_on_another_threads_default_stream_is_waited_for(cupy):
    def start():
        with cupy.cuda.Stream.ptds:
            y = slowly(shoal.asarray(cupy.zeros(4)), LONG)
        return y

    y = in_thread(start)
    assert not y.stream.is_idle
    assert double.options(stream=shoal.Stream("cuda"))(y).tolist() == [2] * 4
    assert in_thread(start).tolist() == [1] * 4


def test_a_threads_default_stream_waits_for_a_write_by_another_thread(cupy):
    with cupy.cuda.Stream.ptds:
        x = shoal.asarray(theirs := cupy.zeros(4))
        in_thread(lambda: slowly.options(stream=shoal.Stream("cuda"))(x, LONG, out=x))
        assert (theirs + 1).get().tolist() == [2] * 4


def test_dlpack_orders_each_threads_default_stream(cupy):
    x = slowly(shoal.zeros(4, stream=shoal.Stream("cuda")), LONG)

    def read():
        with cupy.cuda.Stream.ptds:
            return (cupy.from_dlpack(x) + 1).get().tolist()

    capsule = x.__dlpack__(stream=2)
    assert in_thread(read) == [2] * 4
    del capsule


def scaled(x, k):
    return shoal.kernel(lambda x: k * x)(x)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, k: shoal.asarray(x) * k,
        lambda x, k, kernel=shoal.kernel(lambda x: x + 1): kernel(x),  # noqa: B008
        lambda x, k, kernel=shoal.kernel(lambda p: p["x"] + 1): kernel({"x": x}),  # noqa: B008
        scaled,
    ],
)
def test_no_call_leaves_its_argument_to_the_collector(call):
    """The second call of a kind writes a warm call, and a changing closure is lifted."""
    gc.disable()
    try:
        for k in (1.5, 2.5, 3.5, 4.5):
            call(x := np.ones(5), k)
            gone = weakref.ref(x)
            del x
            assert gone() is None
    finally:
        gc.enable()
