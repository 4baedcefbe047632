"""The memory for local arrays: how much there is, where it comes from, and who can use it."""

import dataclasses
import json

import numpy as np
import pytest

import shoal
from shoal._backends.cuda import emitter
from shoal._errors import OutOfMemoryError
from shoal._kernel import scratch
from shoal._runtime import allocation
from shoal._runtime.devices import backend_of
from shoal._runtime.pools import pools
from tests.support import assert_identical, interpreted, plugin_target, run_python, to_numpy


@shoal.kernel(math="exact")
def settle(start: shoal.Vec[300], kick, limit):
    """Samples stop at different passes, and some fail."""
    u, passes = start.copy(), 0
    u[kick] += 5.0
    while u.max() - u.min() > limit:
        u = 0.5 * u + 0.25 * (np.roll(u, 1) + np.roll(u, -1))
        passes += 1
    return u[::-1], passes


@shoal.kernel
def tally(x, size):
    bins = np.zeros(size)
    for i in range(20):
        bins[(7 * i + int(x)) % size] += x
    return bins.max() + len(bins)


def settling(n):
    r = np.random.default_rng(n)
    return r.random((n, 300)), r.integers(-300, 300, n), r.uniform(0.9, 3, n)


@pytest.fixture
def leases(monkeypatch):
    """The bytes of scratch that each call gets."""
    sizes = []

    def allocate(shape, dtype, *rest):
        view = allocation.allocate(shape, dtype, *rest)
        sizes.append(view.nbytes)
        return view

    monkeypatch.setattr(scratch, "allocate", allocate)
    return sizes


@pytest.mark.parametrize("schedule", ["static", "refill", "auto"])
def test_samples_keep_their_arrays_on_every_schedule(device, schedule, monkeypatch):
    monkeypatch.setenv("SHOAL_NUM_THREADS", "3")
    arguments = settling(1500)
    kernel = settle.options(device=device, schedule=schedule)
    expected = interpreted(settle, *arguments)
    assert len(set(expected[1])) > 10
    for _ in range(2):  # the second call takes the short way
        assert_identical(kernel(*arguments), expected)


def test_a_result_may_replace_its_input(device):
    start, *rest = settling(70)
    expected, u = interpreted(settle, start, *rest), shoal.asarray(start.copy(), device)
    assert_identical(settle(u, *rest, out=(u, None)), expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128])
def test_a_strided_result_of_another_type(device, dtype):
    start, kicks, limits = settling(40)
    kicks[3] = 300
    out = shoal.asarray(np.ones((600, 40), dtype), device).T[:, ::2]
    found = settle.run(np.asfortranarray(start), kicks, limits, out=(out, None))
    assert np.flatnonzero(to_numpy(found.status)).tolist() == [3]
    kicks[3] = 0
    expected = interpreted(settle, start, kicks, limits)[0].astype(dtype)
    expected[3] = np.nan
    np.testing.assert_array_equal(to_numpy(out), expected)


def test_scratch_follows_the_lanes_and_not_the_batch(device, leases):
    for n in (1, 10**6, 4 * 10**6):
        tally(shoal.asarray(np.ones(n), device), 200)
    one, many, more = leases
    assert one <= 129 * 200 * 8
    assert one <= many <= 1.1 * more <= 1.3 * many


def test_scratch_returns_to_the_pool(gpu):
    x = shoal.asarray(np.ones(10**5), gpu)
    tally(x, 400).numpy()
    free = backend_of(x.device).free_memory()
    for _ in range(20):
        tally(x, 400).numpy()
    pool = pools[x.device, "device"]
    assert max(size for size, idle in pool._idle.items() if idle) >= 400 * 8 * 128
    assert free - backend_of(x.device).free_memory() < 2**30  # other processes may share the GPU


def test_fewer_lanes_run_where_there_is_little_room(device, leases, monkeypatch):
    x, allocate, refused = np.arange(3000.0), scratch.allocate, []
    monkeypatch.setenv("SHOAL_NUM_THREADS", "8")

    def in_little_room(shape, *rest):
        if len(refused) < 2:
            refused.append(shape[0] * 8)
            raise OutOfMemoryError("no room")
        return allocate(shape, *rest)

    monkeypatch.setattr(scratch, "allocate", in_little_room)
    assert_identical(tally.options(device=device)(x, 301), interpreted(tally, x, 301))
    assert leases[0] <= refused[0] / 4


def test_arrays_beyond_the_device_are_refused_with_the_sizes(device, monkeypatch):
    backend = backend_of(shoal.Device(device))
    small = dataclasses.replace(backend.properties, memory=10**7)
    monkeypatch.setattr(type(backend), "properties", property(lambda _: small))
    with pytest.raises(MemoryError, match=r"of tally need [\d,]+ MB .* it has 10 MB"):
        tally.options(device=device)([1.0], 2 * 10**6)


def test_a_million_elements(device):
    x = np.array([1.0, 2.0, 3.0])
    assert tally.options(device=device)(x, 10**6).tolist() == (x + 10**6).tolist()


def test_each_shared_size_gets_its_own_code(device):
    x, kernel = np.arange(1.0, 9.0), tally.options(device=device)
    for size in (3, 200, 3, 17, 200, np.int32(5), 17):
        assert_identical(kernel(x, size), interpreted(tally, x, size))


def test_a_graph_keeps_scratch_in_its_arena(device, leases):
    start, kicks, limits = (shoal.asarray(each, device) for each in settling(50))
    other = shoal.asarray(start.numpy() * 0.5, device)
    with shoal.Graph(device, batched=[start, other, kicks, limits]) as graph:
        first, second = (settle(each, kicks, limits)[0] for each in (start, other))
        both = first + second
    del first, second
    expected = sum(to_numpy(settle(each, kicks, limits)[0]) for each in (start, other))
    with graph.launcher() as run:
        assert run.scratch_bytes > sum(leases[:2]) > 0
        run.launch()
        assert_identical(both, expected)
        both[...] = 0
        run.resize(20)
        run.launch()
        assert_identical(both, expected * (np.arange(50) < 20)[:, None])


def test_an_active_set_and_a_partition(device):
    arguments = [shoal.asarray(each, device) for each in settling(90)]
    expected = to_numpy(settle(*arguments)[0])
    out = shoal.zeros((90, 300), device=device), shoal.zeros(90, np.int64, device=device)
    (live := shoal.ActiveSet(90, device=device)).update(shoal.asarray(np.arange(90) < 30, device))
    settle.options(over=live)(*arguments, out=out)
    settle.options(over=shoal.Partition(60, 30, 90))(*arguments, out=out)
    expected[30:60] = 0
    assert_identical(out[0], expected)


def test_a_plugin_gets_scratch_and_keeps_its_size(device, tmp_path):
    x = np.arange(1.0, 700.0)
    plugins = {"settle": (settle, settling(2)), "tally": (tally, (x, 200))}
    shoal.plugins.export(tmp_path / "bundle", plugins, plugin_target(device))
    assert json.loads((tmp_path / "bundle" / "manifest.json").read_text())["format"] == 2
    registry = shoal.plugins.Registry.load(tmp_path / "bundle")
    start, *rest = settling(300)
    expected, u = settle(start, *rest), shoal.asarray(start.copy(), device)
    assert_identical(registry["settle"](u, *rest, out=(u, None)), expected)
    assert_identical(registry["tally"].options(device=device)(x, 200), tally(x, 200))
    with pytest.raises(ValueError, match="sized for size=200"):
        registry["tally"](x, 201)


def test_no_kernel_needs_a_large_stack(tmp_path):
    source = """
        import threading
        import numpy as np
        import shoal

        def in_an_array(v: shoal.Vec[1500], n):
            for _ in range(n):
                v = v + np.roll(v, 1)
            return v.sum()

        def in_a_list(x, n):
            v = [x] * 1500
            for _ in range(n):
                v = [a + b for a, b in zip(v, v[1:] + v[:1])]
            return sum(v)

        def run():
            for kernel, arguments in calls:
                print((kernel(*arguments) == 1500 * 2.0 ** arguments[1]).all())

        steps = np.arange(200) % 5
        calls = [
            (shoal.kernel(in_an_array), (np.ones((200, 1500)), steps)),
            (shoal.kernel(in_a_list), (np.ones(200), steps)),
        ]
        run()
        threading.stack_size(256 * 1024)
        (thread := threading.Thread(target=run)).start()
        thread.join()
        """
    assert run_python(tmp_path, source).split() == ["True"] * 4


def test_checkpoints_do_not_keep_blocks_off_a_multiprocessor(monkeypatch):
    def spiral(x, y):
        while x * x + y * y < 4:
            x, y = x - 0.01 * x * y, y + 0.01 * x * x
        return x

    chosen, choose = [], emitter.most_resident
    monkeypatch.setattr(emitter, "most_resident", lambda p: chosen.append(choose(p)) or chosen[-1])
    shoal.kernel(lambda x, y: shoal.vjp(spiral, x, y)[1](1.0)).source(1.0, 1.0, target="cuda")
    assert chosen and all(blocks == 0 or blocks >= 4 for blocks in chosen)
