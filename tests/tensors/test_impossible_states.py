"""States that no steps lead to are refused, and all others load."""

import numpy as np
import pytest

import shoal
from shoal.optim import SGD, Adam, LossScaler


def stepped(kind, device="cpu", gradient=1.0, **settings):
    optimizer = kind([shoal.full(2, 1, np.float32, device=device)], **settings)
    optimizer.step([np.full(2, gradient, np.float32)])
    return optimizer


def assert_refused(owner, fresh, changes):
    before = owner.state_dict()
    with pytest.raises(ValueError, match=next(iter(changes))):
        owner.load_state_dict(fresh.state_dict() | changes)
    np.testing.assert_equal(owner.state_dict(), before)


@pytest.mark.parametrize(
    "changes",
    [
        {"step": -1},
        {"step": 2**63 - 1},
        {"lr": np.nan},
        {"lr": np.inf},
        {"lr": -0.1},
        {"square.0": np.float32([1, -1e-30])},
        {"square.0": np.float32([1, -np.inf])},
        {"square.0": np.float32([1, np.nan]), "step": 0},
        {"mean.0": np.float32([1, np.nan])},
        {"mean.0": np.ma.array(np.float32([1, 1]), mask=[0, 1])},
        {"mean.0": [[1.0], [1.0, 2.0]]},
        {"eps": None},
    ],
)
def test_an_impossible_optimizer_state_changes_nothing(device, changes):
    assert_refused(stepped(Adam, device), stepped(Adam, device, 5.0, lr=0.5), changes)


@pytest.mark.parametrize(
    "changes",
    [{"scale": np.float32(x)} for x in (0, -1, np.inf, np.nan, 1e-40)]
    + [{"good_steps": -1}, {"good_steps": 2000}],
)
def test_an_impossible_scaler_state_changes_nothing(changes):
    assert_refused(LossScaler(), LossScaler(4), changes)


@pytest.mark.parametrize("gradient", [0, 1e-45, -3e38, np.inf, np.nan])
@pytest.mark.parametrize(
    ("kind", "settings"), [(Adam, {}), (Adam, {"betas": (0, 0), "lr": 0}), (SGD, {"momentum": 0.9})]
)
def test_whatever_steps_lead_to_loads(device, kind, settings, gradient):
    optimizer, other = stepped(kind, device, gradient, **settings), stepped(kind, **settings)
    for following in (-gradient, 1, 1):
        other.load_state_dict(state := optimizer.state_dict())
        np.testing.assert_equal(other.state_dict(), state)
        optimizer.step([np.full(2, following, np.float32)])


@pytest.mark.parametrize(("start", "flag"), [(2.0**127 * (1 - 1e-12), False), (2.0**-125, True)])
def test_a_scaler_at_its_limit_loads(start, flag):
    scaler, other = LossScaler(start, growth_interval=2), LossScaler(growth_interval=2)
    for _ in range(4):
        scaler.update(flag)
        other.load_state_dict(scaler.state_dict())
        assert other.scale.item() == scaler.scale.item()


def test_nothing_is_loaded_if_the_copies_cannot_follow():
    copy = np.zeros(2, np.float16)
    optimizer = SGD([np.ones(2, np.float32)], copies=[copy])
    copy.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        optimizer.load_state_dict(optimizer.state_dict() | {"step": 5})
    assert optimizer.steps.item() == 0


@pytest.mark.parametrize("rate", [10**400, np.array(-1.0), [np.nan], "1"])
def test_an_impossible_rate_is_refused(rate):
    optimizer = stepped(SGD, lr=0.5)
    with pytest.raises(ValueError, match="lr must be"):
        optimizer.lr = rate
    assert optimizer.lr.item() == 0.5
