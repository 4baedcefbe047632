"""What the solvers' tests share."""

import numpy as np

TIGHT = {"rtol": 1e-10, "atol": 1e-12}
_ADAPTIVE = "RK45", "RK23", "Tsit5", "DOP853", "Vern9", "Rodas", "Radau", "BDF"
METHODS = dict.fromkeys(_ADAPTIVE, TIGHT) | {"RK4": {"max_step": 1e-2}}


def decay(t, y, rate):
    return -rate * y


def front(t):
    return 2 + np.tanh(5 * (t - 5)) + 0.1 * np.cos(t)


def event(function, **attributes):
    vars(function).update(attributes)
    return function
