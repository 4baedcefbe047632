"""Where a capsule lands, when its drag and the wind are uncertain. It needs matplotlib."""

import numpy as np
from matplotlib.figure import Figure

import shoal

COUNT = 100_000
GRAVITY, GROUND_DENSITY, SCALE_HEIGHT, START_HEIGHT = 9.81, 1.225, 8500, 15_000
HEIGHTS = np.linspace(0, 20_000, 41)
DENSITIES = GROUND_DENSITY * np.exp(-HEIGHTS / SCALE_HEIGHT)


def fall(t, state, drag, wind: shoal.Vec[2]):
    position, velocity = state[:3], state[3:]
    through_air = velocity - np.array([wind[0], wind[1], 0.0])
    braking = drag * np.interp(position[2], HEIGHTS, DENSITIES) * np.linalg.norm(through_air)
    return np.concatenate([velocity, np.array([0.0, 0.0, -GRAVITY]) - braking * through_air])


def ground(t, state, drag, wind):
    return state[2]


ground.terminal = True


def impact_speed(drag):
    """Of a capsule that is dropped in still air. Its speed squared obeys a linear equation."""
    heights = np.linspace(0, START_HEIGHT, 10_001)
    air_below = GROUND_DENSITY * SCALE_HEIGHT * (1 - np.exp(-heights / SCALE_HEIGHT))
    return np.sqrt(2 * GRAVITY * np.trapezoid(np.exp(-2 * np.outer(drag, air_below)), heights))


def main(device):
    random = np.random.default_rng(0)
    drag, wind = random.lognormal(np.log(1e-3), 0.3, COUNT), random.normal(2, 3, (COUNT, 2))
    start, times = [0, 0, START_HEIGHT, 400, 0, -50], np.linspace(0, 200, 101)
    common = {"events": ground, "rtol": 1e-6, "device": device}
    sol = shoal.ode.solve_ivp(fall, (0, np.inf), start, args=(drag, wind), **common)
    few = shoal.ode.solve_ivp(
        fall, (0, 200), start, t_eval=times, args=(drag[:60], wind[:60]), **common
    )
    assert (sol.status == shoal.ode.Status.EVENT).all()
    east, north = sol.y_final[:, :2].T / 1000
    print(f"lands {east.mean():.2f} ± {east.std():.2f} km east, after {sol.t_final.mean():.0f} s")

    dropped = shoal.ode.solve_ivp(
        fall, (0, np.inf), [0, 0, START_HEIGHT, 0, 0, 0], args=(drag[:60], 0 * wind[:60]), **common
    )
    error = np.abs(-dropped.y_final[:, 5] / impact_speed(drag[:60]) - 1).max()
    print(f"in still air, impact speeds are within {error:.2%} of the exact ones")
    assert error < 5e-4  # the table's straight lines overstate the density

    figure = Figure(figsize=(8, 3), layout="constrained")
    paths, footprint = figure.subplots(1, 2)
    paths.plot(few.y[:, 0].T / 1000, few.y[:, 2].T / 1000, color="C0", linewidth=0.5)
    paths.set(xlabel="east (km)", ylabel="height (km)", title="60 descents")
    footprint.hist2d(east, north, bins=80, cmin=1)
    footprint.set(xlabel="east (km)", ylabel="north (km)", title=f"{COUNT:,} landings")
    figure.savefig("landing.png", dpi=90)
    print("wrote landing.png")


if __name__ == "__main__":
    main(shoal.devices()[-1])
