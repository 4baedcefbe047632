"""`shoal demo`: run many orbits on one device, and check them against the exact answer."""

import time

import numpy as np

import shoal
from shoal._demo.kepler import exact_states, initial_states, orbit

_MOST_ORBITS = 1_000_000
_TRIAL_ORBITS = 4096
_SECONDS_WANTED = 5.0
_END_TIME, _TOLERANCE, _ALLOWED_ERROR = 64.0, 1e-10, 1e-6


def run(device: shoal.Device, count: int | None) -> bool:
    """Print what ran and how it went, and return whether the answers were right."""
    print(f"device   {device}: {device.properties.name}")
    trial = shoal.asarray(initial_states(_TRIAL_ORBITS), device)
    print(f"compile  {_timed(trial[:2])[1]:.2f} s")
    if count is None:
        affordable = _TRIAL_ORBITS * _SECONDS_WANTED / _timed(trial)[1]
        count = min(_MOST_ORBITS, max(1000, int(round(affordable, -3))))

    start = initial_states(count)
    end, seconds = _timed(shoal.asarray(start, device))
    error = float(np.max(np.abs(end.numpy() - exact_states(start, _END_TIME))))
    print(f"orbits   {count:,} to t = {_END_TIME:g}, by adaptive Runge-Kutta 7(8)")
    print(f"time     {1e3 * seconds:,.1f} ms, {count / seconds:,.0f} orbits a second")
    is_right = error < _ALLOWED_ERROR
    print(
        f"error    {error:.1e} at most, against Kepler's equation: {'ok' if is_right else 'WRONG'}"
    )
    return is_right


def _timed(start: shoal.Array) -> tuple[shoal.Array, float]:
    began = time.perf_counter()
    end = orbit(start, _END_TIME, _TOLERANCE)
    return end, time.perf_counter() - began
