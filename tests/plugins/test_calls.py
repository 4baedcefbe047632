"""A plugin is called like the kernel that it was made from."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import shoal
from shoal import Partition
from shoal.plugins import Registry, export
from tests.plugins.kernels import fall, falling, wander, wandering
from tests.support import assert_identical, interpreted


@pytest.fixture
def plugin_of(tmp_path, targets):
    def make(function, *example):
        export(tmp_path, {"it": (shoal.kernel(function), example)}, targets)
        return Registry.load(tmp_path)["it"]

    return make


def test_it_gives_the_kernels_bits(registry, device):
    found = registry["fall"].options(device=device)(*falling(999))
    assert_identical(found, fall.options(device=device)(*falling(999)))
    assert found._fields == ("place", "steps")
    heights, velocities = falling(999)
    np.testing.assert_allclose(found.place[:5], interpreted(fall, heights[:5], velocities[:5])[0])


def test_rows_tables_accumulators_and_seeds(registry, device):
    for seed in (lambda: 7, lambda: shoal.rng(7)):
        ours, theirs = ((seed(), *wandering(300, rows=9)[1:]) for _ in range(2))
        for _ in range(2):
            assert registry["wander"].options(device=device)(*ours) is None
            wander(*theirs)
        assert_identical(ours[2:], theirs[2:])


@pytest.mark.parametrize(
    "args",
    [
        ([3, 20], [1, 2]),
        (np.arange(6)[:, None], np.ones((2, 4))[:, ::-1].T),
        (7.0, np.ones((0, 2))),
        (np.arange(20.0)[::-3], (1.0, 0.0), 1, 2, np.float32(0.125)),
        (5, [1, 0]),
    ],
)
def test_ordinary_inputs_are_converted(registry, device, args):
    as_floats = [np.asarray(x, float) for x in args[:2]] + [*args[2:4], *map(float, args[4:])]
    expected = fall.options(device=device)(*as_floats)
    assert_identical(registry["fall"].options(device=device)(*args), expected)


def test_strided_arrays_are_written(registry, device):
    seed, grid, path, tally = wandering(40)
    wide = shoal.asarray(np.ones((6, 40)), device), shoal.zeros((2, 5), np.int64, device=device)
    registry["wander"](seed, np.asfortranarray(grid), wide[0].T, wide[1].T)
    wander(seed, grid, path, tally)
    assert_identical(wide, (path.T, tally.T))


def test_out_may_be_an_input_or_of_another_type(registry, device):
    x, energy = shoal.arange(9.0, device=device), shoal.zeros(18, np.float32, device=device)
    found = registry["move"](x, x[::-1], 2, out={"x": x, "energy": energy[::2]})
    assert found["x"] is x
    assert_identical((x, energy[::2]), (16 - np.arange(9.0), np.arange(9.0)[::-1] ** 2 / 2))


def test_a_key_of_out_must_name_one_result(plugin_of):
    plugin = plugin_of(lambda x: {"a": (x, x), "b": x + 1, "c": None}, np.zeros(1))
    with pytest.raises(ValueError, match="out has the keys"):
        plugin([0.0], out={"b": np.zeros(1)})


def test_failures_and_steps(registry, device):
    plugin, heights = registry["fall"].options(device=device), np.array([1, -1, 50, -2.0])
    with pytest.raises(AssertionError, match="it starts underground") as caught:
        plugin(heights, [0, 0])
    assert (caught.value.index, caught.value.count) == (1, 2)
    with pytest.raises(shoal.SampleError, match="max_steps=40"):
        plugin.options(max_steps=40)(heights[::2], [0, 0])
    found = plugin.options(max_steps=40, progress=True).run(heights, [0, 0])
    assert_identical(found, fall.options(max_steps=40).run(heights, [0.0, 0.0]))
    assert list(found.status) == [0, 2, 1, 2]
    assert plugin(heights[:1], [0, 0]).steps == found.steps[0]
    assert shoal.kernel(lambda k: 6 // k, device=device)([2]) == 3  # no failure is left behind


@pytest.mark.parametrize("is_sliced", [False, True])
def test_the_parts_equal_the_whole(registry, device, is_sliced):
    plugin, heights = registry["fall"].options(device=device), np.arange(200)[::2]
    parts = [
        plugin.options(over=part).run(heights[part.slice] if is_sliced else heights, [1, 2])
        for part in Partition.split(100, 7)
    ]
    whole = plugin.run(heights, [1, 2])
    assert_identical(np.concatenate([part.value.place for part in parts]), whole.value.place)
    assert_identical(np.concatenate([part.steps for part in parts]), whole.steps)


def test_a_partition_keeps_the_rest_of_a_strided_result(registry, device):
    plugin = registry["push"].options(device=device, over=Partition(1, 2, 4))
    out = shoal.full(8, 9.0, device=device)
    plugin(1, np.arange(4.0), 2, out=out[::2])
    assert_identical(out, np.array([9, 9, 3, 9, 5, 9, 9, 9.0]))
    narrow = np.full((2, 2), 9, np.float32)
    plugin(1, np.arange(4).reshape(2, 2), 2, out=narrow.T)
    assert narrow.T.tolist() == [[9, 3], [5, 9]]


def test_parts_copy_their_own_rows_and_vectors(registry, device):
    seed, grid, path, tally = wandering(40)
    wide, (heights, velocities) = shoal.asarray(np.ones((6, 40)), device), falling(40)
    place, counts = np.zeros((40, 2)), tally.copy()
    for part in Partition.split(40, 3):
        registry["wander"].options(over=part)(seed, grid, wide.T, counts)
        plugin = registry["fall"].options(over=part, device=device)
        plugin(heights, np.asfortranarray(velocities), out=(place[:, 0], None))
    wander(seed, grid, path, tally)
    expected = fall.options(device=device)(heights, velocities).place
    assert_identical((wide.T, counts, place[:, 0]), (path, tally, expected))


def test_parts_on_threads_may_share_a_strided_result(registry):
    state = np.zeros((n := 2_000_000, 2))

    def push(part):
        registry.inject({"v": state[:, 0], "force": 1.0, "dt": 1.0}, part, only="push")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(push, Partition.split(n, 8)))
    assert (state == [1, 0]).all()


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "u8", "f2", ml_dtypes.bfloat16, "f4", "c16"])
def test_every_type_travels(plugin_of, device, dtype):
    x, y = np.array([0, 1, 3]).astype(dtype), np.array(1).astype(dtype)[()]
    plugin = plugin_of(lambda x, y: (x if y else y, [[x, y]], None, "unit"), x, y).options(
        device=device
    )
    found = plugin(x, y)
    assert_identical(found[:2], (x, np.stack([x, np.ones_like(x)], -1)[:, None]))
    assert (found[0].dtype, *found[2:]) == (x.dtype, None, "unit")


def test_defaults_that_json_lacks(plugin_of):
    plugin = plugin_of(lambda x, top=math.inf, z=1 + 2j: min(x, top) * z, np.zeros(1))
    assert_identical(plugin([2.0]), np.array([2 + 4j]))


def test_vectors_and_tables_keep_their_defaults(plugin_of):
    def pull(x, g: shoal.Vec[2] = (0.5, -math.inf), k: shoal.Table = ((1, 2), (3, 4))):
        return x * g + k[1, 0]

    plugin = plugin_of(pull, np.zeros(1))
    assert plugin([2.0]).tolist() == [[4, -math.inf]]
    assert plugin([2.0], k=[[0], [7]]).tolist() == [[8, -math.inf]]


def test_the_batch_size_of_the_kernel_travels(plugin_of):
    @shoal.kernel(n=1000)
    def count(tally: shoal.Accumulator):
        tally[0] += 1

    plugin = plugin_of(count, tally := np.zeros(1, np.int64))
    plugin(tally)
    plugin.options(n=5)(tally)
    assert tally[0] == 1005


def test_a_recording_does_not_freeze_an_array_as_a_number(registry):
    v = shoal.zeros(3)
    assert registry["push"]([1], [1], np.array(2.0))["v"] == 3
    with pytest.raises(shoal.GraphError, match="a number for 'dt'"), shoal.Graph():
        registry["push"](v, v, np.array(2.0))


def test_an_integer_that_meets_a_narrow_type_must_fit(plugin_of):
    plugin = plugin_of(lambda x, k: x + k, np.zeros(1, np.int8), 1)
    assert list(plugin([1, 2], 100)) == [101, 102]
    for args in (([1], 128), ([128], 1), (200, 1)):
        with pytest.raises(OverflowError, match="from -128 to 127"):
            plugin(*args)


def test_a_length_that_is_compiled_in_is_checked(plugin_of):
    def weigh(x, weights: shoal.Table):
        return x * np.array([*weights])

    plugin = plugin_of(weigh, np.zeros(1), np.zeros(3))
    assert plugin([2.0], [1, 2, 3]).tolist() == [[2, 4, 6]]
    with pytest.raises(ValueError, match=r"'weights' to have shape \(3\)"):
        plugin([2.0], [1, 2])


def test_results_come_in_the_callers_type(registry):
    torch = pytest.importorskip("torch")
    found = registry["push"](torch.ones(2, dtype=torch.float64), [1, 2], 2)["v"]
    assert isinstance(found, torch.Tensor) and found.tolist() == [3, 5]


def test_it_can_be_pickled(registry):
    twin = pickle.loads(pickle.dumps(registry["fall"].options(max_steps=3)))
    assert_identical(twin.run(*falling(9)), fall.options(max_steps=3).run(*falling(9)))


@pytest.mark.parametrize(
    ("args", "kwargs", "complaint"),
    [
        ((np.ones(2, "f4"), [0, 0]), {}, "'height' to hold float64, but it holds float32"),
        (([1j], [0, 0]), {}, "'height' to be float64, but it is complex128"),
        ((["a"], [0, 0]), {}, "'height' cannot be used"),
        (([1], [0, 0, 0]), {}, r"must end in \(2,\)"),
        (([1], [0, 0], [0.1, 0.2]), {}, "one number for 'drag'"),
        (([1], [0, 0], 0.1, 3), {}, "'order' compiled in, as 2"),
        (([1], [0, 0], 10**400), {}, "'drag' is too large"),
        (([1],), {}, "needs a value for 'velocity'"),
        (([1], [0, 0]), {"darg": 1}, "Did you mean 'drag'"),
        (([1], [0, 0]), {"height": 1}, "twice"),
    ],
)
def test_a_mismatch_is_refused_before_code_is_loaded(
    registry, monkeypatch, args, kwargs, complaint
):
    monkeypatch.delattr(shoal._runtime.compiled, "imported")
    with pytest.raises(shoal.Error, match=complaint):
        registry["fall"](*args, **kwargs)


def test_what_needs_the_source_is_refused(registry):
    plugin = registry["push"]
    for misuse in (
        lambda: plugin.python(1.0, 1.0, 1.0),
        lambda: plugin.source([1.0], [1.0], 1.0),
        lambda: shoal.kernel(lambda x: plugin(x, x, 1.0))([1.0]),
        lambda: plugin.options(math="exact"),
        lambda: plugin.options(over=shoal.ActiveSet(1)),
    ):
        with pytest.raises(shoal.Error, match="The plugin 'push' has"):
            misuse()
