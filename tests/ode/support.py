"""What the solvers' tests share."""

TIGHT = {"rtol": 1e-10, "atol": 1e-12}
_ADAPTIVE = "RK45", "RK23", "Tsit5", "DOP853", "Vern9", "Rodas", "Radau", "BDF"
METHODS = dict.fromkeys(_ADAPTIVE, TIGHT) | {"RK4": {"max_step": 1e-2}}


def decay(t, y, rate):
    return -rate * y


def event(function, **attributes):
    vars(function).update(attributes)
    return function
