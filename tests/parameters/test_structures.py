"""A dict, a NamedTuple, a dataclass or a table of per-sample arrays is one argument."""

import dataclasses
import functools
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import NamedTuple, TypedDict

import cloudpickle
import numpy as np
import pytest

import shoal
from shoal._kernel import kernel as kernel_module
from shoal.ode import solve_ivp
from tests.support import to_numpy

CL, V = np.array([1.0, 2.0, 3.0]), np.array([2.0, 4.0, 5.0])


class Drug(NamedTuple):
    cl: float
    v: float


@dataclasses.dataclass
class Patient:
    drug: Drug
    doses: "shoal.Vec[2]"
    curve: shoal.Table
    route: str = "oral"
    lag: float | None = None

    @property
    def rate(self):
        return self.drug.cl / self.drug.v


def exposure(p):
    return p.rate * p.doses[1] + p.curve[1] + (p.route == "oral") + (p.lag or 0)


def rate(p):
    return p.cl / p.v


def frame(**more):
    return pytest.importorskip("pandas").DataFrame({"cl": CL, "v": V, **more})


def test_nested_and_annotated_fields(device, monkeypatch):
    kernel, curve = shoal.kernel(exposure, device=device), shoal.asarray([0.0, 5.0], device)
    cl, doses = shoal.asarray(CL, device), shoal.asarray([1.0, 2.0], device)
    for v in (1.0, 2.0, 4.0, 8.0):
        found = kernel(Patient(Drug(cl, v), doses, curve))
        np.testing.assert_allclose(to_numpy(found), 2 * CL / v + 6)
        if v == 2:
            monkeypatch.setattr(kernel_module, "call", None)  # the rest are warm
    monkeypatch.undo()
    other = Patient(Drug(CL, V), [1, 2], [0.0, 5.0], "iv", 1.0)
    np.testing.assert_allclose(kernel(other), 2 * CL / V + 6)
    assert kernel.python(dataclasses.replace(other, drug=Drug(1.0, 2.0))) == 7


def test_tables_by_attribute_and_by_item():
    kernel = shoal.kernel(lambda p: p.cl / p["v"])
    records = np.rec.fromarrays([CL, V, ["a", "b", "c"]], names="cl,v,who")
    for table in (frame(), frame(who=list("abc"), n=[1, 2, 3]), records, np.asarray(records)):
        assert kernel(table).tolist() == (CL / V).tolist()
    assert kernel(frame().iloc[0]) == kernel.python(frame().iloc[0]) == 0.5
    assert shoal.kernel(lambda p: (lambda cl, v: cl * v)(**p))(frame()).tolist() == [2, 8, 15]
    assert shoal.kernel(lambda p: 2 * p.T)(frame(T=V)).tolist() == [4, 8, 10]


def test_what_was_a_batch_still_is():
    double = shoal.kernel(lambda x: 2 * x)
    assert double(Drug(1.0, 2.0)).tolist() == [2, 4]
    assert double(Drug(CL, V)).shape == (2, 3) and double(frame()).shape == (3, 2)
    assert shoal.kernel(rate)(Drug(1.0, 2.0)) == 0.5
    assert shoal.kernel(lambda x, p: x * p[1])((1.0, 2.0, 3.0), (0.0, V)).tolist() == [2, 8, 15]


def test_mistakes_name_the_field():
    with pytest.raises(ValueError, match=r"p.cl has \(3,\), p.v has \(2,\)"):
        shoal.kernel(rate)(Drug(CL, np.ones(2)))
    with pytest.raises(ValueError, match=r"p\['cl'\] has \(3,\), p\['v'\] has \(2,\)"):
        solve_ivp(lambda t, y, p: y, (0, 1), [1.0], args=({"cl": CL, "v": np.ones(2)},))
    with pytest.raises(ValueError, match=r"y0 has \(2,\), decay has \(3,\)"):
        solve_ivp(lambda t, y, decay: y, (0, 1), [[1.0], [1.0]], args=(CL,))
    with pytest.raises(shoal.CompileError, match=r"p\.k is a sweep"):
        solve_ivp(lambda t, y, p: np.sum(p.k) * y, (0, 1), [1.0], args=(frame(k=CL),))
    text = {"cl": CL, "who": ["a", "b", "c"]}
    for function, value in [
        (lambda p: p.who == "a", frame(who=list("abc"))),
        (lambda p: p["who"] == "a", text),
    ]:
        with pytest.raises(TypeError, match=r"who.* does not hold a number"):
            shoal.kernel(function)(value)
    with pytest.raises(TypeError, match="'p' of 'rate' is a structure"):
        shoal.plugins.export("unused", {"rate": (shoal.kernel(rate), (Drug(CL, V),))})


def three(t, y):
    return [1.0, 2.0, 3.0]


@pytest.mark.parametrize(
    "call",
    [
        lambda: solve_ivp(three, (0, 1), [1.0]),
        lambda: solve_ivp(lambda t, y: y, (0, 1), [1.0], events=three),
        lambda: solve_ivp(functools.partial(three), (0, 1), [1.0]),
        lambda: shoal.grad(shoal.kernel(three))(1.0, 1.0),
        lambda: shoal.grad(three)(1.0, 1.0),
    ],
)
def test_mistakes_show_the_users_own_line(call):
    with pytest.raises(shoal.CompileError) as caught:
        call()
    assert str(caught.value).count(".py") == 1 and "def three(t, y):" in str(caught.value)


def test_solvers_take_them(device):
    def decay(t, y, p, scale):
        return -rate(p) * y * scale[0]

    for v in (2.0, 3.0, 4.0, 5.0):
        given = Drug(CL, v), (v, 0.0)
        sol = solve_ivp(decay, (0, 1), [1.0], args=given, rtol=1e-8, device=device)
        np.testing.assert_allclose(sol.y_final[:, 0], np.exp(-CL), rtol=1e-4)
    sol = solve_ivp(decay, (0, 1), [1.0], args=(frame(who=list("abc")), (1.0,)), rtol=1e-8)
    np.testing.assert_allclose(sol.y_final[:, 0], np.exp(-CL / V), rtol=1e-4)


def test_graphs_and_clusters_take_them(device):
    kernel, cl = shoal.kernel(rate, device=device), shoal.asarray(CL.copy(), device)
    with shoal.Graph(device) as graph:
        found = kernel(Drug(cl, 2.0))
    cl *= 2
    with graph.launcher() as run:
        run.launch()
        assert found.tolist() == CL.tolist()
    with ThreadPoolExecutor(1) as pool:
        assert kernel.options(executor=pool)(frame()).tolist() == (CL / V).tolist()
    lazy = pytest.importorskip("dask.array").from_array(CL, 2)
    assert kernel(Drug(lazy, V)).compute(scheduler="sync").tolist() == (CL / V).tolist()


def test_a_gradient_has_the_same_structure():
    kernel = shoal.kernel(rate)
    np.testing.assert_allclose(shoal.grad(kernel)(Drug(CL, V)).v, -CL / V**2)
    np.testing.assert_allclose(shoal.grad(kernel)(frame(who=list("abc")))["cl"], 1 / V)
    patient = Patient(Drug(CL, 2.0), np.ones(2), np.zeros(2))
    (found,) = shoal.vjp(shoal.kernel(exposure), patient)[1](1.0)
    assert (found.drug.v, found.curve.tolist(), found.route) == (-1.5, [0, 3], None)
    np.testing.assert_allclose(shoal.jvp(kernel, (frame(),), ({"cl": 1.0},))[1], 1 / V)
    one = Patient(Drug(1.0, 2.0), np.ones(2), np.zeros(2))
    assert shoal.grad(exposure)(one).drug.cl == 0.5
    with pytest.raises(ValueError, match="tangent of 'p' must have its structure"):
        shoal.jvp(kernel, (Drug(CL, V),), (1.0,))


def test_pytorch_sees_the_fields():
    torch = pytest.importorskip("torch")
    cl = torch.tensor(CL, requires_grad=True)
    shoal.kernel(rate)(Drug(cl, torch.tensor(V))).sum().backward()
    np.testing.assert_allclose(cl.grad, 1 / V)


def test_jax_sees_the_fields():
    jax = pytest.importorskip("jax")
    kernel, given = shoal.kernel(rate), Drug(*map(jax.numpy.asarray, (CL, V)))
    found = jax.jit(jax.grad(lambda p: kernel(p).sum()))(given)
    np.testing.assert_allclose(found.v, -CL / V**2, rtol=1e-6)


def mixed(zs, p):
    return sum(zs) * p["w"][1]


MARKS = {"zs": shoal.Vec[3], "p": {"w": shoal.Vec[2]}}


@shoal.kernel(annotations={"zs": shoal.Vec[3]})
def total(zs):
    return sum(zs)


class Weights(TypedDict):
    w: shoal.Vec[2]


def test_annotations_from_outside():
    plain, given = shoal.kernel(mixed), ([CL, V], {"w": np.array([0.0, 2.0])})
    by_class = plain.options(annotations=MARKS | {"p": Weights})
    for kernel in (shoal.kernel(mixed, annotations=MARKS), by_class):
        for each in (kernel, *(x.loads(x.dumps(kernel)) for x in (pickle, cloudpickle))):
            assert each(*given).tolist() == [12, 22]
    assert pickle.loads(pickle.dumps(total))(CL) == total.python(CL) == 6
    assert shoal.grad(total)(CL).tolist() == [1, 1, 1]
    fun = shoal.kernel(lambda t, y, zs: np.sum(zs), annotations={"zs": shoal.Vec[3]})
    assert solve_ivp(fun, (0, 1), [0.0], args=(CL,)).y_final == pytest.approx(6)
    for marks, words in [({"z": float}, "Did you mean 'zs'"), ({"zs": 3}, "is 3"), (3, "dict")]:
        with pytest.raises(TypeError, match=words):
            plain.options(annotations=marks)


def test_a_row_iterates_over_its_values():
    def area(p):
        width, height = p
        return width * height + max(p) + len(p) + next(reversed(p))

    table, expected = frame(), (CL * V + 2 * V + 2).tolist()
    records = table.to_records(index=False)
    for each in (table, table.set_axis([0, 1], axis=1), records):
        assert shoal.kernel(area)(each).tolist() == expected
    assert shoal.grad(shoal.kernel(area))(table)["cl"].tolist() == V.tolist()
    assert shoal.kernel(lambda p: p.cl * ("v" in p))(table).tolist() == CL.tolist()
    assert shoal.kernel(lambda p: p[-1] * (2.0 in p) + p["cl"])(records).tolist() == [3, 6, 3]
    with pytest.raises(shoal.CompileError, match="neither true nor false"):
        shoal.kernel(lambda p: p.cl if p else 0.0)(table)


class Gas(NamedTuple):
    T: float
    size: float


def test_a_name_that_arrays_have_too_counts_only_if_it_is_read():
    gas, table = Gas(1.0, 3.0), frame(T=V)
    assert shoal.kernel(lambda a, b: a + b)(gas, gas).tolist() == [2, 6]
    assert shoal.kernel(lambda p: 1.0)(table).shape == (3, 3)
    assert shoal.kernel(lambda p: p.T * p.size)(gas) == 3
    for fun, shape in [(lambda t, y, k: -y * k, (2, 2)), (lambda t, y, k: -y * k.T, (2,))]:
        assert solve_ivp(fun, (0, 1), [1.0, 1.0], args=(gas,)).y_final.shape == shape


def ratio(p):
    try:
        return p["a"] / p["b"]
    except (ValueError, TypeError):
        return np.nan


def spread(p):
    try:
        a, b = p
    except TypeError:
        return 0.0
    return b - a + len(p)


def by_default(p):
    return getattr(p, "a", 0.0) + getattr(p, "T", 298.0) + hasattr(p, "c")


@pytest.mark.parametrize("function", [ratio, spread, by_default])
def test_a_fallback_does_not_hide_a_structure(function):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"a": [1.0, 2.0], "b": [4.0, 5.0]})
    frame = frame.assign(T=[300.0, 350.0]) if function is by_default else frame
    expected = [
        function(SimpleNamespace(**row) if "T" in row else row) for _, row in frame.iterrows()
    ]
    kernel = shoal.kernel(function)
    assert kernel(frame).tolist() == expected
    assert kernel(frame.iloc[1]) == expected[1]


def test_a_fallback_does_not_hide_a_solvers_structure():
    class Rates(NamedTuple):
        k: float

    def decay(t, y, p):
        try:
            return -p.k * y
        except Exception:
            return 0 * y

    found = solve_ivp(decay, (0, 1), [1.0], args=(Rates(np.array([1.0, 2.0])),)).y_final
    np.testing.assert_allclose(found[:, 0], np.exp([-1, -2]), 1e-2)


def test_a_table_that_is_only_asked_for_what_it_lacks_is_a_batch():
    pandas = pytest.importorskip("pandas")
    kernel = shoal.kernel(lambda x: getattr(x, "magnitude", x).real * 2)
    assert kernel(pandas.DataFrame({"a": [1.0], "b": [2.0]})).tolist() == [[2, 4]]
    assert kernel(pandas.DataFrame({"magnitude": [3.0], "b": [2.0]})).tolist() == [6]


def test_a_field_that_is_read_only_later():
    pandas = pytest.importorskip("pandas")
    frame, is_heated = pandas.DataFrame({"T": [300.0, 350.0], "P": [1.0, 2.0]}), False
    kernel = shoal.kernel(lambda p: 2 * p.T if is_heated else 1.0)
    assert np.all(kernel(frame) == 1)
    is_heated = True
    assert kernel(frame).tolist() == [600, 700]


def test_a_decorator_hides_the_parameters():
    wrapper = functools.wraps(ratio)(lambda *args: ratio(*args))
    with pytest.raises(TypeError, match="It is decorated"):
        shoal.kernel(wrapper, annotations={"p": float})


class Moles(NamedTuple):
    n: float
    T: float

    @property
    def size(self):
        return self.n * self.T

    def doubled(self):
        return 2 * self.n


def swapped(x, g, h):
    while x > 0:
        g, h, x = h, g, x - 1
    return g.T


def doubled(g):
    try:
        return g.doubled()
    except AttributeError:
        return -1.0


def test_a_named_tuple_is_seen_through_slopes_loops_and_members():
    gas = Moles(2.0, 300.0)
    assert shoal.grad(shoal.kernel(lambda g: g.T**2))(gas) == Moles(0, 600)
    assert shoal.kernel(swapped)(1.0, gas, Moles(3.0, 400.0)) == 400
    assert shoal.kernel(lambda g: g.size)(gas) == 600
    assert shoal.kernel(doubled)(gas) == 4
