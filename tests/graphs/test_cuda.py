"""Raw handles, foreign work and hand-written CUDA in graphs."""

import gc
import threading
import weakref

import pytest

import shoal
from shoal import Graph, GraphError
from tests.runtime.work import double, slowly
from tests.support import run_python


@pytest.fixture
def driver(gpu):
    from cuda.bindings import driver

    return driver


def test_an_executable_of_the_same_shape_is_reused(gpu):
    handles = []
    for count, is_on in ((3, False), (5, True), (2, True)):
        x = shoal.full(count, 1.0, device=gpu)
        with Graph(gpu) as graph, shoal.member("m"), shoal.loop(max_iterations=count):
            double(x, out=x)
        with graph.launcher() as run:
            run.enable("m", is_on)
            run.launch()
            handles.append(run.raw_exec)
        assert x.tolist() == [2**count if is_on else 1] * count
    assert len(set(handles)) == 1


def test_raw_handles_can_be_launched_by_other_code(gpu, driver):
    x = shoal.zeros(4, device=gpu)
    with Graph(batched=x) as graph:
        with shoal.loop(max_iterations=2):
            double(x, out=x)
        with shoal.member("off"):
            x += 100
    run = graph.launcher()
    run.enable("off", False)
    run.resize(3)
    slowly.options(stream=shoal.Stream(gpu))(x, out=x)
    status, theirs = driver.cuGraphInstantiate(driver.CUgraph(run.raw_graph), 0)
    for executable in (theirs, driver.CUgraphExec(run.raw_exec)):
        assert (status, *driver.cuGraphLaunch(executable, run.stream.handle)) == (0, 0)
    run.synchronize()
    driver.cuGraphExecDestroy(theirs)
    assert x.tolist() == [16, 16, 16, 1]
    with pytest.raises(GraphError, match="conditional"), Graph(gpu):
        shoal.cuda.embed(run.raw_graph, writes=x)


def test_a_graph_from_elsewhere_is_embedded(gpu):
    x = shoal.full(2, 1.0, device=gpu)
    with Graph(gpu) as theirs:
        double(x, out=x)
    with theirs.launcher() as source:
        handle = source.raw_graph
        with Graph(gpu) as graph, shoal.loop(max_iterations=2):
            x += 1
            shoal.cuda.embed(handle, writes=x)
    graph()
    assert x.tolist() == [10, 10]


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_foreign_work_in_a_loop_and_a_member(gpu, name):
    library, x = pytest.importorskip(name), shoal.full(1000, 1.0, device=gpu)
    theirs = library.from_dlpack(x)
    with Graph(batched=x) as graph, shoal.loop(max_iterations=2):
        x += 1
        with shoal.member("theirs"), shoal.foreign(writes=x):
            theirs[...] = (theirs * 3) + (theirs * 7)
    gc.collect()
    others = [theirs * -1 for _ in range(20)]
    run = graph.launcher()
    for is_on, expected in ((True, 210), (False, 212)):
        run.enable("theirs", is_on)
        run.launch()
        assert x.tolist() == [expected] * 1000
    assert all(other.tolist() == [-1] * 1000 for other in others)
    for change in (lambda: run.resize(5), lambda: run.rebind(x, x.copy())):
        with pytest.raises(GraphError, match="foreign"):
            change()


def test_foreign_work_may_wrap_a_result_and_call_shoal(gpu):
    torch, x = pytest.importorskip("torch"), shoal.full(3, 1.0, device=gpu)
    with Graph(gpu) as graph:
        y = x + 1
        with shoal.foreign(writes=y):
            wrapped = torch.from_dlpack(y)
            wrapped += double(wrapped)
        z = y * 10
    graph()
    assert z.tolist() == [60] * 3


def test_a_spoilt_capture_is_an_error_and_the_next_works(gpu, driver):
    x = shoal.full(1, 1.0, device=gpu)
    for spoil in (lambda stream: driver.cuStreamSynchronize(stream.handle), lambda _: 1 / 0):
        with (
            pytest.raises((GraphError, ZeroDivisionError)),
            Graph(gpu),
            shoal.when(x),
            shoal.foreign(writes=x) as stream,
        ):
            spoil(stream)
    with Graph(gpu) as graph, shoal.foreign(writes=x):
        double(x, out=x)
    graph()
    assert x.item() == 2


def test_dead_graphs_and_launchers_do_not_spoil_a_capture(gpu):
    x = shoal.full(1, 1.0, device=gpu)
    with Graph(gpu) as old, shoal.foreign(writes=x):
        double(x, out=x)
    (run := old.launcher()).launch()
    garbage = [old, run]
    garbage.append(garbage)
    del old, run
    with Graph(gpu) as graph, shoal.foreign(writes=x):
        del garbage
        gc.collect()
        double(x, out=x)
    graph()
    assert x.item() == 4


def test_another_thread_may_collect_garbage_during_a_capture(gpu):
    x, module = shoal.full(1, 1.0, device=gpu), shoal.cuda.Module("__global__ void nothing() {}")
    module.nothing(n=1)
    with Graph(gpu) as old, shoal.foreign(writes=x):
        double(x, out=x)
    old()
    garbage = [old, module, shoal.zeros(999, device=gpu), shoal.empty(999, pinned=True)]
    reference = weakref.ref(old)
    del old, module
    gc.collect()  # PyTorch's own dead graphs would spoil the capture

    def collect():
        garbage.clear()
        gc.collect()

    with Graph(gpu) as graph, shoal.foreign(writes=x):
        (thread := threading.Thread(target=collect)).start()
        thread.join()
        assert reference() is None
        double(x, out=x)
    graph()
    assert x.item() == 4


def test_the_first_product_and_kernel_of_a_process_can_be_captured(gpu, tmp_path):
    script = """
        import numpy as np, shoal
        x, y = (shoal.asarray(np.ones((8, 8), np.float32), "cuda") for _ in range(2))
        with shoal.Graph("cuda") as graph, shoal.foreign(reads=x, writes=y):
            shoal.ops.matmul(x, x, out=y)
            y += 1
        graph()
        print(y.numpy().min(), y.numpy().max())
    """
    assert run_python(tmp_path, script, SHOAL_CACHE_DIR=str(tmp_path)).endswith("9.0 9.0\n")


def test_foreign_work_that_allocates_is_refused_in_a_loop(gpu, driver):
    x = shoal.full(1, 1.0, device=gpu)
    with (
        pytest.raises(GraphError, match="Move it out"),
        Graph(gpu),
        shoal.loop(max_iterations=2),
        shoal.foreign(writes=x) as stream,
    ):
        status, address = driver.cuMemAllocAsync(512, stream.handle)
        assert (status, *driver.cuMemFreeAsync(address, stream.handle)) == (0, 0)
    assert double(x).item() == 2


def test_foreign_work_on_the_cpu_points_to_host_call():
    with pytest.raises(GraphError, match="host_call"), Graph("cpu"), shoal.foreign():
        pass


def test_a_hand_written_launch_is_resized_through_its_count(gpu):
    module = shoal.cuda.Module("""
        #include <shoal.cuh>
        __global__ void mark(long long* x, shoal::Count n) {
            if (shoal::index() < n) x[shoal::index()] = gridDim.x;
        }
        __global__ void fixed(long long* x, int n) {}
    """)
    x, other = (shoal.zeros(5000, int, device=gpu) for _ in range(2))
    with Graph(batched=x) as graph:
        module.mark(x, n=5000)
    run = graph.launcher()
    run.rebind(x, other)
    for m in (1000, 0, 5000):
        other[...] = 0
        run.resize(m)
        run.launch()
        assert other.tolist() == [shoal.cuda.launch_shape(m).grid] * m + [0] * (5000 - m)
    with Graph(batched=x) as graph:
        module.fixed(x, 5000, n=5000)
    with pytest.raises(GraphError, match="shoal::Count"):
        graph.launcher().resize(10)
