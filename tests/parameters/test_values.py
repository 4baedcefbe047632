"""What a call takes without an annotation, what can be a kernel, and what can come back."""

import dataclasses
import enum
import functools
import math
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest

import shoal
from shoal._kernel import tracing
from shoal.ode import solve_sde
from tests.support import to_numpy

XS, EPOCH = np.array([1.0, 2.0, 3.0]), time.gmtime(0)


class Shape(enum.Enum):
    SQUARE = "square"
    WEDGE = "wedge"


def test_values_that_can_only_be_constants(device):
    @shoal.kernel(device=device)
    def f(x, name="a", shape=Shape.SQUARE, g=math.sqrt, cls=float, tag=b"x", known=frozenset("a")):
        return cls(g(x)) * (2 if shape is Shape.SQUARE else 3) + (name in known) + (tag == b"x")

    for _ in range(3):
        np.testing.assert_allclose(f(XS), 2 * np.sqrt(XS) + 2)
        np.testing.assert_allclose(f(XS, "b", Shape.WEDGE, abs, int, b""), 3 * XS)


def test_strings_for_each_sample_are_refused():
    for names in (["a", "b"], ("a", "b"), np.array(["a", "b"])):
        with pytest.raises(shoal.Error, match="'name' cannot be used"):
            shoal.kernel(lambda x, name: x + (name == "a"))([1.0, 2.0], names)


def test_a_default_is_what_the_function_sees():
    @shoal.kernel
    def f(x, c=(1.0, 2.0), w=[3, 4], d={"k": 5.0}, a=np.ones(2), unused=()):  # noqa: B006, B008
        return c[0] + c[1] * x + np.sum(w) + d["k"] + np.sum(a)

    for _ in range(3):
        assert f(XS).tolist() == [17, 19, 21]
        assert f(XS, (0.0, 1.0), [1, 2, 3], {"k": XS}, np.ones(3)).tolist() == [11, 13, 15]
    assert f.python(1.0) == 17


def test_a_default_that_is_used_as_a_number_stays_a_batch():
    assert shoal.kernel(lambda x, k=(1.0, 2.0): x * k)(3.0).tolist() == [3, 6]
    scaled = shoal.kernel(lambda x, k=(1.0, 2.0): x * np.array(k))
    assert scaled([3.0, 4.0]).tolist() == [3, 8]
    assert scaled(XS).tolist() == [[1, 2], [2, 4], [3, 6]]


def test_a_flag_or_a_default_is_a_constant_where_it_must_be():
    @shoal.kernel
    def f(x, copies=2, full=False):
        return (x,) * copies if full else x

    assert f(XS).tolist() == XS.tolist()
    assert len(f(XS, full=True)) == 2
    assert [len(f(XS, copies, True)) for copies in (3, 4, 4, 4, 5)] == [3, 4, 4, 4, 5]


def test_a_static_value_need_not_be_hashable():
    @shoal.kernel
    def f(x, table: shoal.Static):
        return x * table["rows"][1][0] + table["weights"][1] + EPOCH.tm_year

    table = {"rows": [[1.0], [2.0]], "weights": np.array([0.0, 1.0])}
    assert [f(1.0, table) for _ in range(3)] == [1973] * 3
    table["rows"][1][0], table["weights"][1] = 3.0, 2.0
    assert f(1.0, table) == 1975
    assert f(1.0, {"rows": [[], [5]], "weights": [0, 0]}) == 1975


@dataclasses.dataclass
class Line:
    slope: float = 2.0

    def at(self, x, *, shift=0.0):
        return self.slope * x + shift

    def __call__(self, v: "shoal.Vec[3]"):
        return self.slope * v[2]


def weighted(scale, v: shoal.Vec[3], weights, power=1):
    return scale * np.dot(v, weights) ** power


def test_methods_partials_and_objects_are_kernels(device):
    line = Line()
    at, whole = shoal.kernel(line.at, device=device), shoal.kernel(line, device=device)
    assert (at.__name__, at.python(1.0), at(XS, shift=1.0).tolist()) == ("at", 2.0, [3, 5, 7])
    line.slope = 3.0
    assert whole(XS) == 9.0
    part = shoal.kernel(functools.partial(weighted, 2.0, weights=np.ones(3)), device=device)
    assert part(XS) == 12.0 and part(v=[XS, XS], power=2).tolist() == [72, 72]
    assert shoal.grad(at)(XS).tolist() == [3, 3, 3]
    for module in (pickle, cloudpickle):
        assert module.loads(module.dumps(part))(XS) == 12.0
        assert module.loads(module.dumps(at))(1.0) == 3.0


@dataclasses.dataclass(frozen=True, slots=True)
class Bounds:
    low: float
    high: float


@dataclasses.dataclass
class Report:
    bounds: Bounds
    size: float
    label: str = "fine"

    def __post_init__(self):
        self.size = 2 * self.size


class Bunch(dict):
    def __getattr__(self, name):
        return self[name]


def reported(x):
    return Report(Bounds(x - 1, x + 1), x), Bunch(x=x)


def check_report(found):
    report, bunch = found
    assert (type(report), type(report.bounds), report.label) == (Report, Bounds, "fine")
    assert to_numpy(report.size).tolist() == [2, 4, 6]
    assert to_numpy(report.bounds.high).tolist() == [2, 3, 4]
    assert type(bunch) is Bunch and to_numpy(bunch.x).tolist() == [1, 2, 3]


def test_records_come_back(device):
    kernel = shoal.kernel(reported, device=device)
    for _ in range(3):
        check_report(kernel(XS))
    check_report(kernel.run(XS).value)
    with ThreadPoolExecutor(1) as pool:
        check_report(kernel.options(executor=pool)(XS))
    xs = shoal.asarray(XS, device)
    with shoal.Graph(device) as graph:
        found = kernel(xs)
    with graph.launcher() as run:
        run.launch()
        check_report(found)


def test_records_come_back_through_the_cache(shared_records, monkeypatch):
    shoal.kernel(reported)(XS)
    monkeypatch.setattr(tracing, "trace", None)
    check_report(shoal.kernel(reported)(XS))


def test_a_plugin_gives_a_record_as_a_named_tuple_and_does_not_print(tmp_path):
    @shoal.kernel
    def noisy(x, unit="m"):
        print(x, unit)
        return Bounds(x, 2 * x)

    with pytest.warns(shoal.AccuracyWarning, match="will not print"):
        shoal.plugins.export(tmp_path, {"noisy": (noisy, (XS,))})
    assert shoal.plugins.Registry.load(tmp_path)["noisy"](XS).high.tolist() == [2, 4, 6]


def test_a_record_or_a_dict_is_out():
    kernel, out = shoal.kernel(lambda x: Bounds(x, 2 * x)), Bounds(np.zeros(3), np.zeros(3))
    for scale in (1, 2, 3):
        assert kernel(scale * XS, out=out).high is out.high and out.high[0] == 2 * scale
    assert kernel(XS, out={"high": out.low}).high is out.low
    nested = Report(out, np.zeros(3))
    shoal.kernel(lambda x: reported(x)[0])(XS, out=nested)
    assert nested.size.tolist() == [2, 4, 6] and out.low.tolist() == [0, 1, 2]


def test_a_result_of_scipys_comes_back_with_its_messages(device):
    optimize = pytest.importorskip("scipy.optimize")

    @shoal.kernel(device=device)
    def root(c):
        return optimize.root_scalar(lambda x: x * x - c, bracket=(0, 2))

    for _ in range(3):
        found = root(XS)
        assert isinstance(found, optimize.OptimizeResult) and (found.flag == "converged").all()
        np.testing.assert_allclose(found.root, np.sqrt(XS))
    assert root.run([1.0, 9.0]).value.flag.tolist() == ["converged", ""]


def test_a_namespace_goes_in_and_out():
    kernel = shoal.kernel(lambda p: SimpleNamespace(total=p.a + p.b))
    for b in (1.0, 2.0, 3.0, 4.0):
        found = kernel(SimpleNamespace(a=XS, b=b))
        assert type(found) is SimpleNamespace and found.total.tolist() == (XS + b).tolist()


@shoal.kernel(n=4)
def draw(rng: shoal.Rng):
    return rng.random()


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, np.random.PCG64])
def test_numpys_generators_are_seeds(make):
    ours, twin = make(1), make(1)
    draws = [draw(ours).tolist() for _ in range(4)]
    assert len(set(map(tuple, draws))) == 4
    assert [draw(shoal.rng(twin)).tolist() for _ in draws] == draws


def test_a_seed_sequence_and_a_solver():
    assert draw(np.random.SeedSequence(1)).tolist() == draw(np.random.SeedSequence(1)).tolist()
    generator, still, noise = np.random.default_rng(0), lambda t, y: 0 * y, lambda t, y: 1.0
    ends = [solve_sde(still, noise, (0, 1), [0.0], dt=0.5, seed=generator, n=(2, 3)) for _ in "abc"]
    assert len({x for sol in ends for x in sol.y_final.flat}) == 18


def test_n_may_be_a_shape(device):
    index = shoal.kernel(lambda x: x + shoal.sample_index(), device=device)
    assert index.options(n=(2, 3))([[0], [10]]).tolist() == [[0, 1, 2], [13, 14, 15]]
    assert index.options(n=[3])([[0], [10]]).shape == (2, 3)
    assert shoal.vjp(index.options(n=(2, 3)), XS)[1](1.0)[0].tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match=r"x has \(3,\), n has \(2,\)"):
        index.options(n=(2,))(XS)


def test_what_takes_a_defaults_place_is_a_batch_if_it_can_be():
    kernel = shoal.kernel(lambda x, w=(1.0, 2.0): (x * np.ones(2) * w).sum())
    for _ in range(3):
        assert kernel(XS, XS).tolist() == [2, 8, 18]
        assert kernel(XS, XS[:2]).tolist() == kernel(XS).tolist() == [3, 6, 9]
        assert kernel(XS, [0.0, 1.0, 2.0]).tolist() == [0, 4, 12]


class Order(enum.IntEnum):
    FIRST = 1
    SECOND = 2


def test_a_member_of_an_int_enum_is_itself(tmp_path):
    named = shoal.kernel(lambda x, m: x * m.value * isinstance(m, Order) + (m.name == "FIRST"))
    power = shoal.kernel(lambda x, m: (x**m, m))
    for m in [*Order] * 3:
        assert named(XS, m).tolist() == (XS * m + (m == 1)).tolist()
        for ours, plain in zip(power(XS, m), power(XS, int(m)), strict=True):
            np.testing.assert_array_equal(ours, plain, strict=True)
    shoal.plugins.export(tmp_path, {"power": (power, (XS, Order.FIRST))})
    assert shoal.plugins.Registry.load(tmp_path)["power"](XS, 2)[0].tolist() == [1, 4, 9]
