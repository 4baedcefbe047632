"""Resets, stops and jumps, against closed forms."""

import math

import numpy as np
import pytest

import shoal
from shoal.ode import Status, solve_ivp
from tests.ode.support import METHODS, TIGHT, decay, event

NAN = math.nan


def fall(t, y, bounce):
    return y[1], -10


def rebound(t, y, bounce):
    return y[0], -bounce * y[1]


def impacts(bounce, count):
    """Of a ball that is dropped from 5."""
    return 1 + 2 * np.cumsum(bounce[:, None] ** np.arange(count), 1) - 2


@pytest.mark.parametrize(
    ("method", "direction", "radius"),
    [("RK45", -1, 0), ("Vern9", 0, 6378), ("BDF", -1, 0), ("RK4", -1, 6378)],
)
def test_a_ball_bounces_until_it_chatters(device, method, direction, radius):
    ground = event(lambda t, y, _: (radius + y[0]) - radius, direction=direction, reset=rebound)
    bounce = np.linspace(0.05, 0.95, 37)
    sol = solve_ivp(
        fall, (0, 12), [5, 0], method, events=ground, max_events=4, args=(bounce,), device=device,
        **METHODS[method],
    )  # fmt: skip
    times, rest = impacts(bounce, 999), (1 + bounce) / (1 - bounce)
    np.testing.assert_allclose(sol.t_events[0], times[:, :4], 1e-6)
    np.testing.assert_allclose(sol.y_events[0][..., 1], -10 * bounce[:, None] ** np.arange(4), 1e-4)
    assert (sol.status == np.where(rest < 12, Status.CHATTER, Status.FINISHED)).all()
    np.testing.assert_allclose(sol.t_final, np.minimum(rest, 12), 1e-4)
    assert (sol.n_events[0] == (times < 12).sum(1))[rest > 12].all()
    assert (sol.y_final[:, 0] > -1e-9).all()


@pytest.mark.parametrize("real", ["f8", "f4"])
def test_no_ball_falls_through_a_ramp_or_bounces_for_ever(device, real):
    def gap(t, y, bounce, tilt):
        return y[1] - 1 - tilt * y[0]

    def rebound(t, y, bounce, tilt):
        push = (1 + bounce) * (y[3] - tilt * y[2]) / (1 + tilt**2)
        return y[0], y[1], y[2] + tilt * push, y[3] - push

    bounce, tilts = np.linspace(0, 0.9, 300, dtype=real), np.array([[0], [0.3]], real)
    sol = solve_ivp(
        lambda t, y, *_: [y[2], y[3], 0, -10], (0, 30), [0, 6, 0, 0], args=(bounce, tilts),
        events=event(gap, direction=-1, reset=rebound), max_steps=2000, device=device,
    )  # fmt: skip
    assert (sol.status == Status.CHATTER).all()
    rest = (1 + bounce) / (1 - bounce) + 0 * tilts
    np.testing.assert_allclose(sol.t_final, rest, 1e-5 if real == "f8" else 0.1)


def test_a_particle_skims_a_curved_wall(device):
    def mirrored(t, y):
        return np.concatenate([y[:2], y[2:] - 2 * (y[:2] @ y[2:]) * y[:2]])

    angles = np.array([0.003, 0.01, 0.3])
    starts = np.stack([np.cos(angles), 0 * angles, 0 * angles, 1 + 0 * angles], -1)
    sol = solve_ivp(
        lambda t, y: [y[2], y[3], 0, 0], (0, 5), starts, first_step=0.5, device=device,
        events=event(lambda t, y: y[:2] @ y[:2] - 1, reset=mirrored),
    )  # fmt: skip
    assert (sol.n_events[0] == np.round(5 / (2 * np.sin(angles)))).all()


def test_a_timer_rings_once_where_times_are_coarse(device):
    timer = event(lambda t, y, when: t - when, reset=lambda t, y, _: y + 1)
    when = np.linspace(1, 9, 200, dtype="f4")
    sol = solve_ivp(lambda t, y, _: [0], (0, 10), [0], events=timer, args=(when,), device=device)
    assert sol.success.all() and (sol.y_final == 1).all()


def test_an_event_may_have_another_use_for_the_name_reset():
    with pytest.warns(shoal.AccuracyWarning, match="-65 is unused"):
        sol = solve_ivp(rising, (0, 2), [0], events=event(lambda t, y: y[0] - 1, reset=-65))
    assert sol.y_final == pytest.approx(2)


def test_a_neuron_spikes_in_float32_and_stops_at_its_count(device):
    spike = event(lambda t, v, i: v[0] - 1, terminal=300, reset=lambda t, v, i: [0])
    currents = np.linspace(1.1, 30, 500, dtype=np.float32)
    sol = solve_ivp(
        lambda t, v, i: i - v,
        (0, 20),
        [0],
        events=spike,
        args=(currents,),
        rtol=2e-5,
        device=device,
    )
    periods = -np.log1p(-1 / currents.astype(float))
    assert abs(sol.n_events[0] - np.minimum(20 / periods - 0.5, 300)).max() < 0.51
    np.testing.assert_allclose(sol.t_final, np.minimum(300 * periods, 20), 1e-4)
    np.testing.assert_allclose(sol.y_final[sol.status == Status.EVENT], 1, 1e-5)


def test_a_relay_switches_and_chatters_without_a_gap(device):
    def switch(sign):
        def level(t, y, gap):
            return y[0] - 1e3 - sign * gap

        return event(level, direction=sign, reset=lambda t, y, _: [y[0], -sign])

    sol = solve_ivp(
        lambda t, y, _: [y[1], 0], (0, 10.2), [1e3 - 1, 1], events=[switch(1), switch(-1)],
        args=([0.5, 0],), device=device,
    )  # fmt: skip
    assert sol.status.tolist() == [Status.FINISHED, Status.CHATTER]
    assert [each[0] for each in sol.n_events] == [5, 4]
    np.testing.assert_allclose(sol.t_final, [10.2, 1])
    assert "no time in between" in sol.message[1]


def test_crossings_at_once_and_those_that_a_cut_reveals(device):
    def wall(axis):
        def mirrored(t, y):
            y[axis + 2] *= -1
            return y

        return event(lambda t, y: abs(y[axis]) - 1, reset=mirrored)

    events = [
        wall(0),
        wall(1),
        lambda t, y: 3 - 3 * abs(y[0]),  # the same wall again
        lambda t, y: (y[0] - 0.5) * (y[0] - 1.2),  # which is back by the end of a long step
    ]
    sol = solve_ivp(
        lambda t, y: [y[2], y[3], 0, 0], (0, 1.25), [[0, 0, 1, 1], [0, 1, 1, -2]], events=events,
        first_step=1.25, max_events=2, device=device,
    )  # fmt: skip
    np.testing.assert_allclose(sol.y_final, [[0.75, 0.75, -1, -1], [0.75, -0.5, -1, 2]])
    expected = [[[1, NAN]] * 2] * 3 + [[[0.5, NAN]] * 2]
    np.testing.assert_allclose(sol.t_events, expected)
    assert np.array_equal(sol.n_events, np.ones((4, 2)))


def test_a_reset_that_only_counts_lets_the_solution_pass(device):
    count = event(lambda t, y: y[0], reset=lambda t, y: [0, y[1], y[2] + 1])
    sol = solve_ivp(
        lambda t, y: [y[1], -y[0], 0],
        (0, [20, -20]),
        [0, 1, 0],
        events=count,
        device=device,
        **TIGHT,
    )
    np.testing.assert_allclose(sol.y_final, [[np.sin(t), np.cos(t), 6] for t in (20, -20)], 1e-7)


@pytest.mark.parametrize(("real", "rtol"), [("f4", 1e-4), ("f4", 1e-8), ("f8", 1e-8)])
def test_a_restart_finds_the_next_crossing(device, real, rtol):
    high = event(lambda t, y, w: y[0] - 100, terminal=True)
    timer = event(lambda t, y, w: t - 0.7, terminal=True)
    w = np.linspace(1, 2, 200, dtype=real)
    t, y = np.zeros(200, real), np.tile(np.array([101, 0], real), (200, 1))
    for _ in range(4):
        sol = solve_ivp(
            lambda t, y, w: [y[1], -w * w * (y[0] - 100)], (t, 20), y, events=[high, timer],
            args=(w,), rtol=rtol, max_step=0.25, device=device,
        )  # fmt: skip
        t, y = sol.t_final, sol.y_final
    np.testing.assert_allclose(t, 2.5 * np.pi / w, 1e-4)


def test_a_restart_by_hand_misses_no_small_bounce(device):
    ground = event(lambda t, y, _: y[0], terminal=True, direction=-1)
    t, y, bounce = np.zeros(2), np.array([[5.0, 0]] * 2), np.array([0.02, 0.1])
    for wanted in impacts(bounce, 4).T:
        sol = solve_ivp(fall, (t, 9), y, events=ground, args=(0,), first_step=1, device=device)
        t, y = sol.t_final, np.transpose(rebound(t, sol.y_final.T, bounce))
        np.testing.assert_allclose(t, wanted, 1e-9)


def dosed(i, t, y, rate, doses: shoal.Row):
    return y + doses[i]


def clearance(t, y, rate, doses):
    return -rate * y


@pytest.mark.parametrize("method", ["RK23", "Radau", "RK4"])
def test_each_patient_has_their_own_doses_and_samples(device, method):
    stops = np.array([[0, 1, 2, NAN], [2.5, NAN, 0.5, 0.5], [9, 4, -1, 3], [NAN] * 4])
    times = np.array([[0, 1, 1.5], [3, 0.5, NAN], [NAN, 4, 5], [4, 2, 0]])
    rates, doses = np.array([0.5, 1, 2, 1]), 1 + np.arange(16.0).reshape(4, 4)
    sol = solve_ivp(
        clearance, (0, 4), [1], method, times, tstops=stops, jump=dosed, args=(rates, doses),
        observe=lambda t, y, *_: [y[0] / 2, t], device=device, **METHODS[method],
    )  # fmt: skip

    def exact(t):
        since = t[..., None] - stops[:, None]
        given = doses[:, None] * np.exp(-rates[:, None, None] * since)
        return np.exp(-rates[:, None] * t) + given.sum(
            -1, where=(since > 0) & (stops[:, None] >= 0)
        )

    reached = np.where(times <= 4, times, NAN)
    np.testing.assert_allclose(sol.y, np.stack([exact(reached) / 2, reached], 1), 1e-6)
    np.testing.assert_allclose(sol.y_final, exact(np.full((4, 1), 4)), 1e-6)
    assert sol.t is times


@pytest.mark.parametrize(("method", "real"), [("DOP853", "f8"), ("Rodas", "f4"), ("Tsit5", "f4")])
def test_a_function_is_seen_between_its_jumps(device, method, real):
    def infused(t, y, start):
        return [(0 < t - start <= 0.1) + 2 * (start <= t < start + 0.1)]

    starts = np.linspace(0.3, 40, 99, dtype=real)
    stops = np.stack([starts, starts + 0.1], -1)
    sol = solve_ivp(infused, (0, 48), [0], method, tstops=stops, args=(starts,), device=device)
    np.testing.assert_allclose(sol.y_final[:, 0], 3 * np.diff(stops)[:, 0], 1e-5)
    assert sol.n_steps.max() < 25


@pytest.mark.parametrize("times", [np.float32([0.1, 0.7, 1.1]), 0.1 * np.array([1, 7, 11])])
def test_a_time_that_rounds_to_a_stop_is_before_its_jump(times):
    sol = solve_ivp(
        rising, (0, 2), [0], t_eval=times, tstops=[0.1, 0.7, 1.1], jump=lifted, dense_output=True
    )
    np.testing.assert_allclose([sol.y[0], sol.sol(times)[0]], [[0.1, 0.8, 1.3]] * 2, 1e-6)


def test_shared_stops_backwards_ragged_lists_and_a_jump_over_an_event(device):
    sol = solve_ivp(
        decay, (3, 0), [1], t_eval=[[2.5], [0, 1.5]], tstops=range(5), args=(0,), device=device,
        jump=lambda i, t, y, _: 10 * y + i, events=lambda t, y, _: y[0] - 100,
    )  # fmt: skip
    np.testing.assert_allclose(sol.y[:, 0], [[13, NAN], [1321, 132]])
    assert not sol.n_events[0].any()


def test_without_t_eval_the_end_is_observed(device):
    sol = solve_ivp(
        decay, (0, 1), [3, 4], args=([0, 1],), observe=lambda t, y, _: np.hypot(*y), device=device
    )
    np.testing.assert_allclose(sol.y, [[[5]], [[5 / math.e]]], 1e-3)


def test_a_repeated_call_follows_its_stops_and_its_reset():
    spike, stops = event(lambda t, y: y[0] - 1), np.array([0.5])
    for level, stops[0] in [(0, 0.5)] * 4 + [(0, 9), (0.5, 9)]:
        spike.reset = (lambda t, y: [0.5]) if level else zeroed
        sol = solve_ivp(rising, (0, 1.2), [0], events=spike, tstops=stops, jump=lifted)
        assert sol.y_final[0] == pytest.approx(0.2 + level + 0.1 * (stops[0] < 1))
        assert sol.n_events[0] == 1


def rising(t, y):
    return [1]


def zeroed(t, y):
    return [0]


def lifted(i, t, y):
    return y + 0.1
