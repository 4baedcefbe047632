"""A kernel follows every change to what it read while it was compiled."""

import collections
import ctypes
import dataclasses
import decimal
import functools
import operator
import statistics
import threading
import types
import warnings

import numpy as np
import pandas as pd
import pytest

import shoal
from tests.language import objects

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")


def series():
    losses = pd.Series([1.0, 2.0, 3.0])
    return lambda x: x * np.percentile(losses, 90), lambda: operator.setitem(losses, 2, 13.0)


def polynomial():
    fit = np.polynomial.Polynomial([1.0, 2.0])
    return lambda x: x * fit(2.0), lambda: operator.setitem(fit.coef, 0, 9.0)


def made_of_a_polynomial():
    fit = np.polynomial.Polynomial([1.0, 2.0, 3.0])
    return lambda x: x * (fit * 2).deriv().coef[0], lambda: operator.setitem(fit.coef, 1, 9.0)


def getter():
    config = types.SimpleNamespace(inner=types.SimpleNamespace(gain=1.0))
    gain = operator.attrgetter("inner.gain")
    return lambda x: x * gain(config), lambda: setattr(config.inner, "gain", 5.0)


def queue():
    recent = collections.deque([1.0, 2.0])
    return lambda x: x * statistics.mean(recent), lambda: recent.append(6.0)


def what_a_callback_reads():
    scale = [1.0]
    scaled = functools.partial(lambda row: row.sum() * scale[0])
    return (
        lambda x: x * np.apply_along_axis(scaled, 0, objects.A)[0],
        lambda: operator.setitem(scale, 0, 3.0),
    )


def ufunc_of_a_function():
    scale = [1.0]
    scaled = np.frompyfunc(lambda v: v * scale[0], 1, 1)
    return lambda x: x * scaled(2.0), lambda: operator.setitem(scale, 0, 3.0)


def text():
    config = types.SimpleNamespace(gain=1.0)
    return lambda x: x * len(f"{config!r}{config}"), lambda: setattr(config, "gain", 1.25)


def truth():
    flag = ctypes.c_int(0)
    return lambda x: x if flag else -x, lambda: setattr(flag, "value", 1)


def comparison():
    a, b = (types.SimpleNamespace(sizes=[1]) for _ in range(2))
    return lambda x: x if a == b else -x, lambda: a.sizes.append(2)


def decimal_context():
    one, three = decimal.Decimal(1), decimal.Decimal(3)
    return lambda x: x * float(one / three), lambda: setattr(decimal.getcontext(), "prec", 2)


def operator_replaced():
    class Length:
        def __init__(self, x):
            self.x = x

        def __neg__(self):
            return self.x

    return lambda x: -Length(x), lambda: setattr(Length, "__neg__", lambda self: 2 * self.x)


def method_added():
    class Base:
        def __bool__(self):
            return True

    class Derived(Base):
        pass

    return lambda x: x if Derived() else -x, lambda: setattr(Derived, "__bool__", lambda _: False)


def override_added():
    class Weights(list):
        pass

    weights = Weights([1.0])
    return lambda x: x * weights[0], lambda: setattr(Weights, "__getitem__", lambda _, i: 7.0)


def subclass_changed():
    weights = objects.OneBased([1.0, 2.0])
    return lambda x: x * weights[1] + weights[int(x)], lambda: weights.insert(0, 5.0)


def matrix_changed():
    m = objects.M.copy()
    return lambda x: x * (m * m)[0, 1] + (m * x)[0, 0], lambda: operator.setitem(m, (0, 0), 9.0)


def equal_number_with_other_attributes():
    class Count(int):
        pass

    config = types.SimpleNamespace(n=Count(1))
    config.n.weight, (other := Count(1)).weight = 1.0, 2.0
    return lambda x: x * config.n.weight, lambda: setattr(config, "n", other)


def equal_range():
    config = types.SimpleNamespace(steps=range(0, 1, 5))
    return lambda x: x * config.steps.step, lambda: setattr(config, "steps", range(0, 1, 7))


def keyword_default():
    def scaled(x, *, by=1.0):
        return x * by

    return lambda x: scaled(x), lambda: setattr(scaled, "__kwdefaults__", {"by": 2.0})


def class_assigned():
    class Other(objects.Parent):
        value = property(lambda self: 7.0)

    instance = objects.Parent(1.0)
    return lambda x: x * instance.value, lambda: setattr(instance, "__class__", Other)


def field_default():
    pair = collections.namedtuple("pair", "a b", defaults=[1.0])
    return lambda x: x * pair(x).b, lambda: setattr(pair.__new__, "__defaults__", (2.0,))


CHANGES = [
    *(class_assigned, field_default),
    *(series, polynomial, made_of_a_polynomial, getter, queue, what_a_callback_reads),
    *(ufunc_of_a_function, text, truth, comparison, decimal_context, operator_replaced),
    *(method_added, override_added, subclass_changed, matrix_changed, equal_range),
    *(equal_number_with_other_attributes, keyword_default),
]


@pytest.mark.parametrize("make", CHANGES)
def test_a_change_takes_effect_and_nothing_else_compiles_anew(make, device, monkeypatch):
    function, change = make()
    kernel, x = shoal.kernel(function, device=device), np.ones(1)
    with decimal.localcontext():
        before = function(1.0)
        assert kernel(x)[0] == pytest.approx(before)
        with monkeypatch.context() as patch:
            patch.setattr("shoal._kernel.tracing.trace", None)
            assert kernel(x)[0] == pytest.approx(before)
        change()
        assert kernel(x)[0] == pytest.approx(function(1.0)) != before


@pytest.mark.parametrize(
    "function",
    [
        lambda x, normal=statistics.NormalDist(): x * normal.samples(1)[0],  # noqa: B008
        lambda x, items=iter(range(99)): x * operator.call(items.__next__),  # noqa: B008
    ],
)
def test_a_call_that_gives_another_result_each_time_is_refused(function):
    with pytest.raises(shoal.CompileError, match="another result each time"):
        shoal.kernel(lambda x: function(x))([1.0])


def test_a_file_is_read_again(tmp_path):
    path = str(tmp_path / "gains.txt")
    kernel = shoal.kernel(lambda x: x * np.loadtxt(path)[0])
    for gain in (1.0, 5.0):
        np.savetxt(path, [gain, 0])
        assert kernel([2.0]) == 2 * gain


def test_a_compile_time_call_cannot_change_an_object():
    recent = collections.deque([1.0])
    with pytest.raises(shoal.CompileError, match="in place"):
        shoal.kernel(lambda x: operator.iadd(recent, [2.0]) and x)([1.0])
    assert len(recent) == 1


class Material:
    def __init__(self, name, k):
        self.name, self.k = name, k

    def __eq__(self, other):
        return self.name == other.name

    def __hash__(self):
        return hash(self.name)

    def stiffness(self):
        return self.k


@dataclasses.dataclass(frozen=True, slots=True)
class Spring:
    name: str
    k: float = dataclasses.field(compare=False)


class Name(str):
    def with_k(self, k):
        self.k = k
        return self


@shoal.kernel
def force(x, read: shoal.Static, m: shoal.Static):
    return (k := np.ravel(read(m))[0]) * x + np.signbit(k)


STATICS = {
    "object": (lambda k: Material("steel", k), lambda m: m.k),
    "dataclass": (lambda k: Spring("steel", k), lambda m: m.k),
    "in a tuple": (lambda k: (1, Material("steel", k)), lambda m: m[1].k),
    "list within": (lambda k: Material("steel", [k]), lambda m: m.k[0]),
    "array within": (lambda k: Material("steel", np.array([k])), lambda m: m.k),
    "object within": (lambda k: Material("a", Material("b", k)), lambda m: m.k.k),
    "string": (lambda k: Name("steel").with_k(k), lambda m: m.k),
    "method": (lambda k: Material("steel", k).stiffness, lambda m: m()),
    "Decimal": (lambda k: decimal.Decimal(k), lambda m: float(m)),
}


@pytest.mark.parametrize("name", STATICS)
def test_static_objects_that_compare_equal_have_their_own_code(name):
    make, read = STATICS[name]
    found = [force([1.0], read, make(k))[0] for k in (1.0, 2.0, 0.0, -0.0)]
    assert found == [1.0, 2.0, 0.0, 1.0]


def test_static_objects_that_hold_the_same_share_their_code(monkeypatch):
    make, read = STATICS["list within"]
    force([1.0], read, make(3.0))
    monkeypatch.setattr("shoal._kernel.tracing.trace", None)
    assert force([1.0], read, make(3.0))[0] == 3.0


def test_a_static_object_may_hold_anything():
    cells = [Material("cell", []) for _ in range(1000)]
    for at, cell in enumerate(cells):
        cell.k += cells[at - 3 : at + 3]
    for held in (pd.DataFrame({"a": [1.0]}), cells[9], [0.0] * 10**5):
        assert force([1.0], lambda m: m.name, Material(2.0, held))[0] == 2.0
        assert force([1.0], lambda m: m.__self__.name, Material(3.0, held).stiffness)[0] == 3.0


def test_a_static_object_is_not_spoilt_by_a_change_to_its_twin():
    @shoal.kernel
    def item(i, m: shoal.Static):
        return m.k[i]

    first, second = (Material("steel", np.array([1.0, 2.0])) for _ in range(2))
    first.itself = first
    second.itself = second
    item([0], first)
    first.k[:] = 9.0
    assert item([0, 1], second).tolist() == [1.0, 2.0]


def test_compile_time_work_hides_its_own_warnings_and_no_other_threads():
    def warn_elsewhere(row):
        warnings.warn("own", stacklevel=1)
        thread = threading.Thread(target=warnings.warn, args=("other",))
        thread.start()
        thread.join()
        return row

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        shoal.kernel(lambda x: x * np.apply_along_axis(warn_elsewhere, 0, objects.V)[0])([1.0])
        warnings.warn("later", stacklevel=1)
    assert {str(each.message) for each in caught} == {"other", "later"}
