"""Random sequences of calls give the same through the dispatcher as through full planning.

Each call is made a few times, and then one thing about it changes. So whatever a warm call fails to
check shows as a difference. SHOAL_TEST_CALLS sets the number of sequences.
"""

import contextlib
import dataclasses
import math
import operator
import os
import random
import warnings

import numpy as np
import pytest

import shoal
from shoal._kernel import submission
from shoal._kernel.dispatch import Dispatcher
from shoal._kernel.warm.text import MISSED
from tests.support import maker, target_of

SEQUENCES = int(os.environ.get("SHOAL_TEST_CALLS", 3))
GAIN, TABLE = 2.0, np.arange(4.0)
NUMBERS = [0.5, -0.0, 0.0, 3, 1, True, 300, 2**21, 2**40, 2**63, 1e300, math.nan, 2j]
NUMBERS += [np.float32(0.1), np.float32(3), np.int8(-3), np.int8(5), np.float64(7), np.True_]
SLICES = [np.s_[:4], np.s_[4:8], np.s_[2:6], np.s_[:8:2], np.s_[1:8:2], np.s_[8:], np.s_[:3]]


@dataclasses.dataclass(frozen=True)
class Law:
    power: float


@shoal.kernel
def line(x, a, b=1):
    return {"y": GAIN * a * x + b, "x": x}


@shoal.kernel
def mix(x, y):
    return x - 2 * y


@shoal.kernel
def bounded(x, most):
    count = 0
    while x > 1:
        x, count = x / 2, count + 1
    assert count <= most
    return count * most


@shoal.kernel
def shaped(x, law: shoal.Static):
    return x * (law.power if isinstance(law, Law) else law[0] if isinstance(law, tuple) else law)


@shoal.kernel
def noisy(x, rng: shoal.Rng):
    return x + rng.random()


@shoal.kernel
def looked_up(x, times: int):
    return TABLE[int(abs(x)) % 4] * times


@shoal.kernel
def tallied(x, total: shoal.Accumulator, weights: shoal.Table):
    if shoal.sample_index() == 1:
        total[0] += weights[2]


@shoal.kernel
def filled(x, length):
    return np.full(length, x).sum()


def decay(t, y, rate):
    return -rate * y


def halfway(t, y, rate):
    return y[0] - 0.5


def larger(a, b):
    return max(a, b) + 0 * GAIN


class World:
    """The arrays, generators and streams that a sequence works on."""

    def __init__(self, device, wrap, plugin):
        self.wrap, self.plugin, self.device = wrap, plugin, device
        values = np.arange(1.0, 13.0)
        types = [np.float64, np.float64, np.float32, np.int8]
        self.bases = [wrap(values.astype(each)) for each in types]
        self.generators = [shoal.rng(1), shoal.rng(2)]
        self.stream, self.host = shoal.Stream(device), np.array([1.0, 2.0, 3.0, 4.0])
        self.sets = [shoal.ActiveSet(4, each, device=device) for each in ([0, 2], [1])]
        self.weights = [wrap(np.ones(4)), wrap(np.ones(4))]
        self.optimizer = shoal.optim.AdamW(self.weights, 0.1)

    def array(self, choice):
        return choice if choice is None else self.bases[choice[0]][choice[1]]

    def solve(self, y0, rate, end, times, is_terminal):
        halfway.terminal = is_terminal
        times = {"list": [0.1, 0.2], "host": self.host / 8}.get(times)
        y0 = [1.0] if y0 is None else self.array(y0)[:, None]
        return shoal.ode.solve_ivp(decay, (0, end), y0, t_eval=times, events=halfway, args=(rate,))

    def step(self, first, second):
        self.optimizer.step([self.array(first), self.array(second)])
        return self.weights


ARRAY = [(base, part) for base in (0, 0, 0, 1, 2, 3) for part in SLICES]
FLOATS = [(base, part) for base in (0, 1) for part in SLICES]
OUT = [None] * 20 + ARRAY
OPERATORS = [operator.add, operator.lt, operator.imul]
# A call, and the choices for each of its arguments.
CALLS = [
    (lambda w, x, a, b: line(w.array(x), a, b=b), ARRAY, NUMBERS, [1, 1, 2.5]),
    (lambda w, x, y, out: mix(w.array(x), w.array(y), out=w.array(out)), FLOATS, FLOATS, OUT),
    (lambda w, x: mix(same := w.array(x), same, out=same), FLOATS),
    (lambda w, x: mix(w.array(x), w.host), FLOATS),
    (lambda w, x, a: mix(w.array(x), [a, 1, 2, 3]), FLOATS, NUMBERS),
    (lambda w, x, most: bounded(w.array(x), most), FLOATS, [1, 3, 9, 2**31, 2**62]),
    (lambda w, x, n: bounded.options(max_steps=n).run(w.array(x), 2), FLOATS, [1, 2, 9]),
    (lambda w, x, law: shaped(w.array(x), law), FLOATS, [1, 1.0, 0.0, -0.0, (2,), Law(2), Law(3)]),
    (lambda w, x, at: noisy(w.array(x), [*w.generators, 5, 6, -1][at]), FLOATS, range(5)),
    (lambda w, x, times: looked_up(w.array(x), times), FLOATS, [1, 2, 2.0, 2.5]),
    (lambda w, *arrays: tallied(*map(w.array, arrays)), FLOATS, FLOATS, FLOATS),
    (lambda w, x, length: filled(w.array(x), length), FLOATS, [1, 2, 3]),
    (lambda w, x, a: w.plugin(w.array(x), a), ARRAY, NUMBERS),
    (lambda w, x, op, a: op(shoal.asarray(w.array(x)), a), ARRAY, OPERATORS, NUMBERS),
    (
        lambda w, x, at, out: mix.options(over=w.sets[at])(w.array(x), 1.0, out=w.array(out)),
        *(FLOATS, [0, 1], FLOATS),
    ),
    (lambda w, x, at: shoal.sum(w.array(x), over=[*w.sets, None][at]), ARRAY, range(3)),
    (lambda w, x, out: shoal.cumsum(w.array(x), out=w.array(out)), FLOATS, OUT),
    (
        lambda w, x, at: shoal.reduce(larger, w.array(x), [0, 9.0, w.host[:1].reshape(())][at]),
        FLOATS,
        range(3),
    ),
    (lambda w, x, least: shoal.compact(w.array(x), w.array(x) > least), FLOATS, range(9)),
    (lambda w, x, y: shoal.ops.matmul(w.array(x)[None], w.array(y)), FLOATS, FLOATS),
    (World.step, FLOATS, FLOATS),
    (
        World.solve,
        *(
            [None, (0, np.s_[:4]), (1, np.s_[:4]), (2, np.s_[:4])],
            [1.0, 2.0, 1e-50],
            [1.0, 2.0, 0.15],
        ),
        *([None, None, "list", "host"], [False, True]),
    ),
]


def script(seed):
    """Each entry is a call, its arguments, whether it is in a stream, and a change before it."""
    draw = random.Random(seed)
    for call, *choices in draw.sample(CALLS, len(CALLS)):
        arguments, is_in_stream = [draw.choice(each) for each in choices], False
        for _ in range(10):
            change = draw.choice([None] * 8 + ["gain", "table", "host"])
            if change is None and draw.random() < 0.15:
                is_in_stream = not is_in_stream
            elif change is None:
                at = draw.randrange(len(choices))
                arguments[at] = draw.choice(choices[at])
            for repeat in range(4):
                yield call, tuple(arguments), is_in_stream, None if repeat else change


def described(value):
    """With types and bits."""
    if isinstance(value, dict | tuple | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return type(value), [(key, described(item)) for key, item in items]
    if value is None:
        return None
    array = np.asarray(value) if isinstance(value, np.generic) else shoal.asarray(value).numpy()
    return type(value), array.dtype, array.shape, array.tobytes()


def play(seed, world, monkeypatch):
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    TABLE[:] = np.arange(4.0)
    log = []
    for call, arguments, is_in_stream, change in script(seed):
        if change == "gain":
            monkeypatch.setitem(globals(), "GAIN", 5.0 - GAIN)
        elif change:
            (TABLE if change == "table" else world.host)[:] *= 0.5
        with warnings.catch_warnings(record=True) as heard, np.errstate(all="ignore"):
            warnings.simplefilter("always", shoal.AccuracyWarning)
            try:
                with world.stream if is_in_stream else contextlib.nullcontext():
                    result = call(world, *arguments)
                world.stream.synchronize()
                found = described(result)
            except shoal.Error as error:
                found = type(error), str(error)
        told = [str(each.message) for each in heard if each.category is shoal.AccuracyWarning]
        log.append((arguments, found, told, described(world.bases)))
    return [*log, [each.epoch for each in world.generators]]


@pytest.mark.parametrize("library", ["shoal", "native", "torch"])
@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_a_sequence(device, library, seed, monkeypatch, tmp_path):
    wrap, target = maker(library, device), target_of(device)
    shoal.plugins.export(tmp_path, {"mix": (mix, (np.ones(4), np.float32(1)))}, target)
    plugin, planned = shoal.plugins.Registry.load(tmp_path)["mix"], []
    begin = submission.Submission.__init__
    monkeypatch.setattr(
        submission.Submission, "__init__", lambda *a: planned.append(1) or begin(*a)
    )
    warm = play(seed, World(device, wrap, plugin), monkeypatch)
    with_dispatcher = len(planned)
    never = property(lambda _: lambda *_: MISSED, lambda *_: None)
    monkeypatch.setattr(Dispatcher, "latest", never, raising=False)
    monkeypatch.setattr(Dispatcher, "run", lambda _, planned, *rest: planned(False))
    full = play(seed, World(device, wrap, plugin), monkeypatch)
    for number, pair in enumerate(zip(warm, full, strict=True)):
        assert pair[0] == pair[1], f"call {number}"
    assert with_dispatcher < 0.7 * (len(planned) - with_dispatcher)
