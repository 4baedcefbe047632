"""The optimizers against PyTorch's, and their stored state."""

import copy
from pathlib import Path

import numpy as np
import pytest

import shoal
from shoal import optim
from tests.support import assert_identical
from tests.tensors.compare import BFLOAT16, random

SHAPES = [(), (5, 7), (4099,)]


def arrays(device, seed, dtype=np.float32):
    return [random(device, dtype, *shape, offset=1, seed=seed)[0] for shape in SHAPES]


def snapshot(optimizer, *lists):
    return optimizer.state_dict(), [each.numpy().copy() for listed in lists for each in listed]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
        ("Adam", {"betas": (0.8, 0.99), "weight_decay": 0.1, "eps": 1e-3}),
        ("AdamW", {}),
    ],
)
def test_steps_match_pytorchs(device, name, settings):
    torch = pytest.importorskip("torch")
    params, copies = arrays(device, 0), arrays(device, 1, BFLOAT16)
    tensors = [torch.tensor(each.numpy().astype(float)) for each in params]
    ours = getattr(optim, name)(params, 0.05, copies=copies, **settings)
    theirs = getattr(torch.optim, name)(tensors, 0.05, **settings)
    for seed in range(2, 8):
        ours.step(grads := arrays(device, seed, np.float16))
        for tensor, grad in zip(tensors, grads, strict=True):
            tensor.grad = torch.tensor(grad.numpy().astype(float))
        theirs.step()
    for param, short, tensor in zip(params, copies, tensors, strict=True):
        np.testing.assert_allclose(param.numpy(), tensor.numpy(), atol=2e-6)
        assert_identical(short, param.numpy().astype(BFLOAT16))


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam])
def test_small_steps_add_up_in_a_16_bit_weight(device, kind):
    weight, grad = (shoal.full(3, 1.0, BFLOAT16, device=device) for _ in range(2))
    optimizer = kind([weight], 0.001)
    for _ in range(100):
        optimizer.step([grad])
    assert float(weight[0]) == pytest.approx(0.9, abs=0.002)
    weight[...] = 5
    optimizer.step([grad])
    assert float(weight[0]) == 5


def test_ten_replays_with_a_changing_rate_equal_ten_eager_steps(device):
    eager, recorded, grads = arrays(device, 0), arrays(device, 0), arrays(device, 1)
    first, second = optim.Adam(eager), optim.Adam(recorded)
    with shoal.Graph(device) as graph:
        second.step([each * 2 for each in grads])
    for step in range(10):
        first.lr = second.lr = 0.1 / (1 + step)
        first.step([each * 2 for each in grads])
        graph()
    assert_identical(tuple(recorded), tuple(eager))
    assert second.steps.item() == 10


def test_an_infinite_gradient_changes_nothing_but_the_scale(device):
    params, copies, grads = arrays(device, 0), arrays(device, 1, np.float16), arrays(device, 2)
    optimizer, scaler = (
        optim.AdamW(params, copies=copies),
        optim.LossScaler(8, growth_interval=2, device=device),
    )
    with shoal.Graph(device) as graph:
        optimizer.step(grads, skip=(flag := scaler.unscale(grads)))
        scaler.update(flag)
    scales = []
    for value in (1, np.inf, 1, 1, 1):
        grads[2][-1], before = value, snapshot(optimizer, params, copies)
        graph()
        scales.append(scaler.scale.item())
        if value == np.inf:
            np.testing.assert_equal(snapshot(optimizer, params, copies), before)
    assert (scales, optimizer.steps.item()) == ([8, 4, 4, 8, 8], 4)


def test_a_saved_state_goes_on_where_it_left_off(device, tmp_path):
    params, grads = (
        [*arrays(device, 0, BFLOAT16), shoal.zeros(2, device=device)],
        [*arrays(device, 1), np.ones(2)],
    )
    first = optim.Adam(params, 0.01)
    first.step(grads)
    np.savez(tmp_path / "state.npz", **first.state_dict())
    twins = [each.copy() for each in params]
    second = optim.Adam(twins)
    second.load_state_dict(np.load(tmp_path / "state.npz"))
    for optimizer in (first, second):
        optimizer.step(grads)
    np.testing.assert_equal(snapshot(second, twins), snapshot(first, params))
    assert first.steps.item() == 2


def test_a_deep_copy_updates_its_own_weights(device):
    weights = shoal.zeros(2, device=device)
    twin, optimizer = copy.deepcopy((weights, optim.SGD([weights], 1.0)))
    optimizer.step([np.ones(2)])
    assert (weights.tolist(), twin.tolist()) == ([0, 0], [-1, -1])


def test_a_tensor_whose_storage_is_replaced_is_followed(device):
    torch = pytest.importorskip("torch")
    optimizer = optim.SGD([weights := torch.zeros(2, device=device)], 1.0)
    weights.data = torch.ones(2, device=device)
    optimizer.step([torch.ones(2, device=device)])
    assert weights.tolist() == [0, 0]


def test_a_huge_finite_gradient_leaves_the_weights_finite(device):
    optimizer = optim.Adam([weights := shoal.zeros(1, "f4", device=device)])
    for size in (1e30, 1, 1):
        optimizer.step([np.float32([size])])
    assert np.isfinite(weights.item())


def test_format_1_still_loads(device):
    folder, weights = Path(__file__).parent / "format1", shoal.zeros(2, "f2", device=device)
    adam, scaler = optim.AdamW([weights]), optim.LossScaler(device=device)
    adam.load_state_dict(np.load(folder / "adamw.npz"))
    scaler.load_state_dict(np.load(folder / "scaler.npz"))
    # One step at a rate of 0.5, from weights of 0, with gradients of 1 and -2.
    state = adam.state_dict()
    assert (state["step"], state["lr"], scaler.scale.item()) == (1, 0.5, 32768)
    found = [state[f"{name}.0"] for name in ("master", "mean", "square")]
    np.testing.assert_allclose(found, [[-0.5, 0.5], [0.1, -0.2], [0.001, 0.004]], rtol=1e-6)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda o, x: o.step([x]), "1 grads for 2"),
        (lambda o, x: o.step([x, np.ones(3)]), r"grads\[1\] has shape"),
        (lambda o, x: o.step([x, x], skip=x), "one element"),
        (lambda o, x: setattr(o, "lr", np.float64(-1)), "lr"),
        (lambda o, x: o.load_state_dict({}), "state_dict"),
        (lambda o, x: o.load_state_dict(o.state_dict() | {"format": 2}), "Update shoal"),
        (lambda o, x: o.load_state_dict(o.state_dict() | {"eps": 1.0}), "eps=1.0"),
        (
            lambda o, x: o.load_state_dict(
                o.state_dict() | {"step": np.array(9), "square.1": np.ones(3)}
            ),
            "square.1",
        ),
        (lambda o, x: o.load_state_dict(optim.SGD([x]).state_dict()), "SGD"),
        (lambda o, x: optim.Adam([]), "some parameters"),
        (lambda o, x: optim.Adam([[1.0]]), "cannot be written"),
        (lambda o, x: optim.Adam([x], betas=(0.9, 1)), "beta"),
        (lambda o, x: optim.SGD([x, x]), "share memory"),
    ],
)
def test_mistakes_change_nothing(mistake, words):
    params = [shoal.zeros(2), shoal.zeros(2)]
    optimizer = optim.Adam(params)
    before = snapshot(optimizer, params)
    with pytest.raises(shoal.Error, match=words):
        mistake(optimizer, np.ones(2))
    np.testing.assert_equal(snapshot(optimizer, params), before)
