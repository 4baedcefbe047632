"""A float from outside a kernel that keeps changing costs no compile, and is never stale."""

import collections
import dataclasses
import functools
import math
import random
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import shoal
from shoal._kernel import call, tracing
from shoal._kernel.lifting import families
from shoal._kernel.recent import Recent
from shoal.ode import solve_ivp
from tests.support import plugin_target

XS = np.array([1.0, 2.0, 3.0])
RATE = 1.0
SETTINGS = {"k": 1.0, "inner": [1.0, "text"]}
THETA = np.zeros(2)


@pytest.fixture(autouse=True)
def counts(monkeypatch):
    """How many traces have been made, and how many calls planned."""
    found = SimpleNamespace(traces=0, plans=0)

    def counted(name, function):
        def count(*args, **kwargs):
            is_helper = getattr(args[0], "__name__", "").startswith("_")  # a GPU's copies
            vars(found)[name] += not is_helper
            return function(*args, **kwargs)

        return count

    monkeypatch.setattr(families, "_families", Recent(512))
    monkeypatch.setattr(tracing, "trace", counted("traces", tracing.trace))
    monkeypatch.setattr(call.Call, "run", counted("plans", call.Call.run))
    return found


def settles(counts, objective, expected, is_warm=True):
    for at, k in enumerate(np.linspace(0.5, 1.5, 9).tolist()):
        np.testing.assert_allclose(objective(k), expected(k), rtol=1e-6)
        if at == 4:
            before = vars(counts).copy()
    assert counts.traces == before["traces"] <= 3
    assert counts.plans == before["plans"] or not is_warm


@dataclasses.dataclass
class Model:
    k: float

    def at(self, x):
        return self.k * x

    def slope(self, t, y):
        return -self.k * y


@dataclasses.dataclass(frozen=True)
class Frozen:
    k: float
    name: str = "a"


@dataclasses.dataclass
class Holder:
    settings: dict
    table: np.ndarray

    def at(self, x):
        return x * self.settings["k"][0] * self.table[0]


def test_variables_of_every_kind(device, counts):
    model, cell = Model(1.0), 1.0

    @shoal.kernel(device=device)
    def f(x):
        return model.at(x) + RATE + cell + SETTINGS["k"] + SETTINGS["inner"][0] + THETA[1]

    def objective(k):
        global RATE
        nonlocal cell
        model.k, RATE, cell, THETA[:] = k, np.float64(2 * k), 3 * k, 4 * k
        SETTINGS["k"], SETTINGS["inner"][0] = 5 * k, 6 * k
        return f(xs).tolist()

    xs = shoal.asarray(XS, device)
    settles(counts, objective, lambda k: k * XS + 20 * k)


def scaled(k, x):
    return k * x


@shoal.kernel
def applied(f: shoal.Static, x):
    return f(x)


@shoal.kernel
def configured(x, settings: shoal.Static):
    return x * settings.k


def closed_over(value):
    return lambda x: x * value[1]


@pytest.mark.parametrize(
    ("objective", "is_warm"),
    [
        (lambda k: shoal.kernel(lambda x: x * k)(XS), False),
        (lambda k: shoal.kernel(Model(k).at)(XS), False),
        (lambda k: shoal.grad(shoal.kernel(lambda x: x * x * k / 2))(XS), False),
        (lambda k: applied(lambda x: x * k, XS), True),
        (lambda k: applied(lambda x, k=k: x * k, XS), True),
        (lambda k: applied(functools.partial(scaled, k), XS), True),
        (lambda k: applied(Model(k).at, XS), True),
        (lambda k: applied(closed_over({1: k, 2: np.eye(2)}), XS), True),
        (lambda k: applied(closed_over(np.array([0.0, k])), XS), True),
        (lambda k: applied(closed_over(np.full(100, k)), XS), True),
        (lambda k: configured(XS, Frozen(k)), True),
        (lambda k: applied(Holder({"k": [k]}, XS).at, XS), True),
    ],
)
def test_what_is_made_anew(objective, is_warm, counts):
    settles(counts, objective, lambda k: k * XS, is_warm)


def test_a_solver_in_an_objective(device, counts):
    def objective(k):
        def halved(t, y):
            return y[0] - k / 4

        halved.terminal = True
        sol = solve_ivp(Model(k).slope, (0, 9), y0, events=halved, rtol=1e-9, atol=1e-12)
        return sol.t_final.tolist()

    y0 = shoal.asarray(XS[:, None], device)
    settles(counts, objective, lambda k: np.log(4 * XS / k) / k)


def test_an_optimiser_that_moves_one_number_at_a_time(counts):
    optimize = pytest.importorskip("scipy.optimize")

    def loss(p):
        a, b, c = p
        return np.sum(shoal.kernel(lambda x: (a + b * x + c * x * x - x**2) ** 2)(XS))

    np.testing.assert_allclose(optimize.minimize(loss, [1, 1, 0]).x, [0, 0, 1], atol=1e-3)
    assert counts.traces == 2


def test_kernels_that_are_alive_together_keep_their_constants():
    kernels = [shoal.kernel(closed_over((0, k))) for k in (1.0, 2.0, 3.0)]
    assert [kernel(1.0) for kernel in kernels] == [1, 2, 3]
    assert not any(family._variants for family in families._families._newer.values())


def test_a_constant_stays_folded():
    def objective(k, power=2.0):
        return applied(lambda x: k * x**power, XS)

    assert [objective(k)[1] for k in (1.0, 2.0, 3.0)] == [4, 8, 12]
    (family,) = families._families._newer.values()
    assert [variant.size for variant in family._variants] == [1]


@pytest.mark.parametrize("name", ["size", "digits"])
def test_what_must_be_a_constant_warns_once(name):
    def objective(k, size=2, digits=2.0):
        return applied(lambda x: k * np.ones(size).sum() + round(x / 7, int(digits)), 1.0)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for n in range(2, 9):
            given = {"size": 2, "digits": 2.0} | {name: n if name == "size" else float(n)}
            expected = n / 2 * given["size"] + round(1 / 7, int(given["digits"]))
            assert objective(n / 2, **given) == pytest.approx(expected, rel=1e-14)
    (warning,) = caught
    assert f"since '{name}' keeps changing" in str(warning.message)
    assert warning.filename == __file__


def test_lifting_changes_no_type_and_takes_no_steps():
    k = 1.0
    typed = shoal.kernel(lambda x: int(x) if k > 0 else x)
    limited = shoal.kernel(lambda x: sum(math.sin(x * i) for i in range(int(k))), max_steps=5)
    for k in (1.0, 20.0, 30.0):  # noqa: B007
        assert typed(XS).dtype == np.int64 and limited(0.0) == 0


def test_graphs_plugins_and_workers_have_the_value_of_their_moment(device, tmp_path):
    k, xs = 1.0, shoal.asarray(XS, device)
    kernel = shoal.kernel(lambda x: k * x)
    for k in (1.0, 2.0, 3.0):
        assert kernel(xs).tolist() == (k * XS).tolist()
    with shoal.Graph(device) as graph:
        recorded = kernel(xs)
    shoal.plugins.export(tmp_path, {"f": (kernel, (XS,))}, plugin_target(device))
    with ThreadPoolExecutor(1) as pool:
        for k in (4.0, 5.0):
            assert kernel.options(executor=pool)(XS).tolist() == (k * XS).tolist()
    with graph.launcher() as run:
        run.launch()
        assert (
            recorded.tolist()
            == shoal.plugins.Registry.load(tmp_path)["f"](xs).tolist()
            == [3, 6, 9]
        )


def test_a_pullback_is_never_that_of_another_value():
    kernel = shoal.kernel(lambda x: k * x)
    for k in (1.0, 2.0, 3.0, 4.0):
        pullback = shoal.vjp(kernel, XS)[1]
        assert pullback(1.0)[0].tolist() == [k] * 3
    k = 5.0
    with pytest.raises(shoal.Error, match="has changed since the call"):
        pullback(1.0)


def test_a_trace_from_the_disk_is_lifted_too(shared_records, counts, monkeypatch):
    def f(x):
        return x * k

    k = 1.0
    shoal.kernel(f)(XS)
    monkeypatch.setattr(families, "_families", Recent(512))
    kernel = shoal.kernel(f)
    for k in (1.0, 2.0, 3.0, 4.0):
        assert kernel(1.0) == k and kernel(XS)[0] == k
    assert counts.traces == 4  # for an array and for a number, folded and lifted


@pytest.mark.filterwarnings("ignore:.*again and again")
def test_random_changes_are_never_stale():
    chance = random.Random(20)
    shared, items = Model(1.0), [1.0, np.ones(2)]

    def made(a, model, table):
        return lambda x: a * x + model.k + table[0] + table[1][1] + shared.k

    def number():
        return chance.choice([1.0, 2, np.float64(0.5), *[chance.random()] * 9])

    functions = [made(1.0, shared, items)]
    for _ in range(150):
        match chance.randrange(8):
            case 0:
                shared.k = number()
            case 1:
                items[0] = number()
            case 2:
                items[1][1] = number()
            case 3:
                chance.choice(functions).__closure__[0].cell_contents = chance.random()
            case 4:
                table = chance.choice([items, [number(), items[1]], [1.0, items[1].copy()]])
                functions.append(made(number(), chance.choice([shared, Model(number())]), table))
        function = chance.choice(functions[-3:])
        np.testing.assert_allclose(applied(function, XS), function(XS), rtol=1e-14)


class Body:
    def __init__(self, mass, name="a"):
        self.mass, self.name = mass, name

    def slope(self, t, y):
        return -self.mass * y


@pytest.mark.parametrize("make", [Body, collections.namedtuple("Point", "mass")])
def test_is_keeps_its_meaning(make, counts):
    @shoal.kernel
    def pull(x):
        return sum(x * b.mass for b in bodies if b is not sun) / sun.mass

    for at, mass in enumerate(np.linspace(1, 2, 12).tolist()):
        bodies = [make(mass), make(10 * mass * mass), make(1 / mass)]
        sun = bodies[0] if at < 7 else bodies[1] if at % 2 else make(mass)
        assert pull(1.0) == pytest.approx(pull.python(1.0))
        assert at != 6 or (counts.traces <= 3 and counts.plans <= 5)


@pytest.mark.filterwarnings("ignore:.*again and again")
@pytest.mark.parametrize("strangers", [0, 5])
def test_an_object_that_is_also_met_as_itself(strangers):
    bodies = [Body(1.0), Body(2.0), Body(4.0)]
    others = shoal.kernel(lambda x: x * sun.mass * sum(b.mass for b in bodies if b is not sun))
    for sun in [*(Body(k + 0.5) for k in range(strangers)), *bodies]:  # noqa: B007
        assert others(1.0) == others.python(1.0)


def test_a_pullback_is_never_that_of_another_array():
    kernel = shoal.kernel(lambda x: table[1] * x)
    for k in (1.0, 2.0, 3.0):
        table = np.full(100, k)
        pullback = shoal.vjp(kernel, XS)[1]
        assert pullback(1.0)[0].tolist() == [k] * 3
    table[1] = 5.0
    with pytest.raises(shoal.Error, match="has changed since the call"):
        pullback(1.0)
    table = np.full(100, 6.0)
    with pytest.raises(shoal.Error, match="has changed since the call"):
        pullback(1.0)


def test_jax_never_runs_a_call_with_a_later_value():
    jax = pytest.importorskip("jax")
    kernel, k, x = shoal.kernel(lambda x: k * x), 0.0, jax.numpy.ones(1)

    def total(x):
        nonlocal k
        found = 0
        for k in (1.0, 2.0):  # noqa: B007
            found += kernel(x)[0]
        return found

    for transform in (jax.jit, jax.grad):
        with pytest.raises(shoal.Error, match="has changed since the call"):
            transform(total)(x)
    once = jax.jit(lambda x: kernel(x)[0])
    for k in (3.0, 4.0):
        assert once(x) == jax.grad(once)(x)[0] == k


@pytest.mark.parametrize(
    "body",
    [
        lambda x, k: x * 10 ** math.floor(k),
        lambda x, k: x * 2 ** (1 if k > 0 else -1),
        lambda x, k: x * math.factorial(int(k * k)),
        lambda x, k: x if k > 0 else x > 1,
    ],
)
def test_types_do_not_depend_on_earlier_calls(body):
    kernel = shoal.kernel(lambda x: body(x, k))
    for k in (2.0, 3.0, -5.0):
        found, expected = kernel(2.0), body(2.0, k)
        assert found == pytest.approx(expected) and found.dtype == type(expected)


FIRST = shoal.kernel(lambda p: p["a"])


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda k: applied(shoal.kernel(lambda x: k * x), 1.0), "the kernel <lambda>"),
        (lambda k: applied(functools.partial(Body(k, f"{k}").slope, 0), -1.0), "self.name"),
        (lambda k: FIRST({"a": k, "label": f"{k}"}), "p['label']"),
        (lambda k: applied(closed_over([k] + [k + 0.0 for _ in range(300)]), 1.0), "more"),
    ],
)
def test_what_keeps_compiling_warns_once(call, name):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for k in range(1, 15):
            assert call(k / 2) == k / 2
    (warning,) = caught
    assert name in str(warning.message) and len(str(warning.message)) < 400
