"""Injection: plugins run in order on a host's named arrays."""

import threading

import numpy as np
import pytest

import shoal
from shoal import Partition
from tests.plugins.kernels import wander, wandering
from tests.support import assert_identical


@pytest.fixture
def physics(registry):
    registry.enable("fall", False)
    registry.enable("wander", False)
    return registry


def state(device, n=100):
    arrays = {"x": np.zeros(n), "v": np.ones(n), "force": np.arange(n * 1.0), "energy": np.zeros(n)}
    return {name: shoal.asarray(x, device) for name, x in arrays.items()} | {"dt": 0.5}


SPEED = 1 + np.arange(100) / 2


def test_it_is_a_mapping_in_the_manifests_order(physics):
    assert list(physics) == ["fall", "wander", "push", "move"]
    assert physics.enabled == ("push", "move")
    assert "push" in physics and physics.get("pull") is None
    for misuse in (lambda: physics["psuh"], lambda: physics.enable("psuh", True)):
        with pytest.raises(KeyError, match="Did you mean 'push'"):
            misuse()


def test_enabled_plugins_run_in_order(physics, device):
    physics.inject(arrays := state(device))
    assert_identical((arrays["x"], arrays["energy"]), (SPEED / 2, SPEED**2 / 2))


def test_only_runs_one(physics, device):
    physics.enable("move", False)
    physics.inject(arrays := state(device), only="move")
    assert_identical((arrays["x"], arrays["v"]), (np.full(100, 0.5), np.ones(100)))


def test_the_manifest_may_reorder_rename_and_disable(edited):
    def change(manifest):
        fall, wander, push, _ = manifest["plugins"]
        fall["enabled"] = wander["enabled"] = False
        push["order"], push["arguments"][1]["name"] = 9, "thrust"

    arrays = state("cpu")
    arrays["thrust"] = arrays.pop("force")
    edited(change).inject(arrays)
    assert_identical((arrays["x"], arrays["v"]), (np.full(100, 0.5), SPEED))


def test_the_parts_equal_the_whole(registry, device):
    _, grid, path, tally = wandering(100)
    arrays = {
        "rng": shoal.rng(7),
        "grid": grid,
        "path": shoal.asarray(path, device),
        "tally": tally,
    }
    for part in Partition.split(100, 3)[::-1]:
        registry.inject(arrays, part, only="wander")
    wander(*(expected := wandering(100)))
    assert_identical((arrays["path"], tally), expected[2:])


def test_a_plugin_without_partitions_runs_only_the_whole(edited):
    registry = edited(lambda manifest: manifest["plugins"][3].update(partitions=False))
    for name in ("fall", "wander"):
        registry.enable(name, False)
    with pytest.raises(ValueError, match="'move' does not support partitions"):
        registry.inject(arrays := state("cpu"), Partition(0, 99, 100))
    registry.inject(arrays, Partition.whole(100))
    assert_identical(arrays["v"], SPEED)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda a: a.update(enrgy=a.pop("energy")), "its result 'energy'.*Did you mean 'enrgy'"),
        (lambda a: a.update(x=np.zeros(100, "f4")), "holds float32"),
        (lambda a: a.update(energy=np.zeros(99)), "do not broadcast"),
        (lambda a: a.update(energy=a["x"]), "share memory"),
    ],
)
def test_nothing_runs_if_a_later_plugin_cannot(physics, change, complaint):
    change(arrays := state("cpu"))
    with pytest.raises(shoal.Error, match=complaint):
        physics.inject(arrays)
    assert_identical(arrays["v"], np.ones(100))


def test_it_follows_the_current_stream(physics, device):
    arrays, gate = state(device), threading.Event()
    with shoal.Stream(device) as stream:
        stream.call(gate.wait)
        physics.inject(arrays)
        assert not stream.is_idle
        gate.set()
    assert_identical(arrays["x"], SPEED / 2)


def test_each_plugin_is_a_member_of_a_graph(physics, device):
    arrays = state(device)
    batched = [arrays[name] for name in ("x", "v", "force", "energy")]
    with shoal.Graph(device=device, batched=batched) as graph, shoal.loop(max_iterations=2):
        physics.inject(arrays)
    assert list(graph.members) == ["push", "move"]
    with graph.launcher() as run:
        run.enable("push", False)
        run.launch()
        run.enable("push", True)
        run.enable("move", False)
        run.resize(10)
        run.launch()
    speed = np.where(np.arange(100) < 10, 2 * SPEED - 1, 1)
    assert_identical((arrays["x"], arrays["v"]), (np.ones(100), speed))


def test_a_recording_takes_constants_numbers_and_generators(registry, device):
    _, grid, path, tally = (shoal.asarray(x, device) for x in wandering(20))
    velocity = shoal.zeros((3, 2), device=device)
    with shoal.Graph(device=device) as graph:
        registry["wander"](shoal.rng(7), grid, path, tally)
        steps = registry["fall"](20, velocity).steps
    graph()
    graph()
    reference, expected = shoal.rng(7), wandering(20)[1:]
    wander(reference, *expected)
    wander(reference, *expected)
    assert_identical((path, steps), (expected[1], registry["fall"]([20] * 3, [0, 0]).steps))
