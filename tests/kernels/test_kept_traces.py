"""A hit in the cache skips the front end, and only if it would have read all the same."""

import itertools
import linecache
import math
import sys
import textwrap
import types
from typing import NamedTuple

import numpy as np
import pytest

import shoal
from shoal._kernel import tracing
from tests.support import assert_identical, run_python

pytestmark = pytest.mark.usefixtures("shared_records")

HEADING = """
import dataclasses, enum, functools, math, types, typing
import numpy as np, shoal
"""
_cells = itertools.count()


@pytest.fixture
def traced(monkeypatch):
    """The name of each function that the front end is given."""
    names, trace = [], tracing.trace
    monkeypatch.setattr(
        tracing, "trace", lambda f, *rest: names.append(f.__name__) or trace(f, *rest)
    )
    return names


@pytest.fixture
def cell(monkeypatch):
    """Runs a text as a notebook's cell, whose objects and file name are new each time."""

    def run(text):
        text, name = HEADING + textwrap.dedent(text), f"/notebook/{next(_cells)}.py"
        monkeypatch.setitem(linecache.cache, name, (0, None, text.splitlines(True), name))
        monkeypatch.setitem(sys.modules, "cell", module := types.ModuleType("cell"))
        exec(compile(text, name, "exec"), vars(module))
        return module

    return run


# In each, `f(1.0)` is the number that stands for `@@`.
KEPT = {
    "literal": "def f(x): return @@ * x",
    "global": "A = @@\ndef f(x): return A * x",
    "closure": "f = (lambda a: lambda x: a * x)(@@)",
    "helper": "def g(x): return @@ * x\ndef f(x): return g(x)",
    "default": "A = @@\ndef g(x, a=A): return a * x\ndef f(x): return g(x)",
    "keyword": "A = @@\ndef g(x, *, a=A): return a * x\ndef f(x): return g(x)",
    "list": "A = [1, [@@]]\ndef f(x): return A[1][0] * x",
    "dict": "A = {'a': @@}\ndef f(x): return A['a'] * x",
    "array": "A = np.array([0, @@])\ndef f(x): return A[1] * x",
    "folded array": "A = np.array([0.0, @@])\ndef f(x): return np.trapezoid(A) * 2 * x",
    "length": "A = np.ones(@@)\ndef f(x): return len(A) * x",
    "scalar": "A = np.float32(@@)\ndef f(x): return A * x",
    "module": "import cell\nA = @@\ndef f(x): return cell.A * x",
    "built-in": "abs = lambda x: @@ * x\ndef f(x): return abs(x)",
    "namespace": "A = types.SimpleNamespace(a=@@)\ndef f(x): return A.a * x",
    "partial": "g = functools.partial(lambda a, x: a * x, @@)\ndef f(x): return g(x)",
    "cached": "@functools.cache\ndef g(): return @@\ndef f(x): return g() * x",
    "enum": "class E(enum.Enum):\n a = @@\ndef f(x): return E.a.value * x",
    "class": "class C:\n a = @@\nclass D(C): pass\ndef f(x): return D().a * x",
    "slots": "class C:\n __slots__ = 'a',\nc = C()\nc.a = @@\ndef f(x): return c.a * x",
    "method": "class C:\n def g(self, x): return @@ * x\ng = C().g\ndef f(x): return g(x)",
    "property": "A = @@\nclass C:\n a = property(lambda _: A)\nc = C()\ndef f(x): return c.a * x",
    "getattr": "A = @@\nclass C:\n def __getattr__(s, n): return A\nc = C()\nf = lambda x: c.a * x",
    "named tuple": "class P(typing.NamedTuple):\n a: int = @@\ndef f(x): return P().a * x",
    "dataclass": "@dataclasses.dataclass\nclass P:\n a: int = @@\ndef f(x): return P().a * x",
    "base": "class A: pass\nclass B((A, object)[@@ - 2]): pass\n"
    "def f(x): return (3 - isinstance(B(), A)) * x",
    "identity": "A = [1]\nB = (A, [1])[@@ - 2]\ndef f(x): return (3 - (A is B)) * x",
    "ufunc": "g = (np.floor, np.ceil)[@@ - 2]\ndef f(x): return g(2.5 * x)",
    "sign of zero": "A = (-0.0, 0.0)[@@ - 2]\ndef f(x): return 2.5 + math.copysign(x / 2, A)",
    "annotation": "@shoal.kernel\ndef g(x: (int, float)[@@ - 2]): return x\n"
    "def f(x): return g(2) * (1 + isinstance(g(2), float) / 2) * x",
    "cached property": "class C:\n a = functools.cached_property(lambda _: @@)\nc = C()\n"
    "def f(x): return c.a * x",
    "sparse": "import scipy.sparse\nA = scipy.sparse.csr_array([[0, @@]])\n"
    "def f(x): return (A.T @ [x])[1]",
    "long table": "import scipy.sparse\nA = @@ * scipy.sparse.eye(5000)\n"
    "def f(x): return (A @ np.full(5000, x))[7]",
    "solver": "A = @@\ndef g(t, y): return A + 0 * y\n"
    "def f(x): return round(shoal.ode.solve_ivp(g, (0, x), [0.0]).y_final[0])",
    "event": "def e(t, y): return t - 2\ne.terminal = @@ == 2\ndef g(t, y): return -y\n"
    "def f(x): return round(shoal.ode.solve_ivp(g, (0, 3), [x], events=e).t_final)",
    "kernel": "A = @@\ng = shoal.kernel(lambda x, a=A: a * x)\ndef f(x): return g(x)",
}
NOT_KEPT = {
    "call": "p = np.poly1d([@@, 0])\ndef f(x): return p(1.0) * x",
    "subclass": "class L(list): pass\nA = L([@@])\ndef f(x): return A[0] * x",
    "impostor": "A = @@\ndef g(): return A\ng.__module__ = 'numpy'\ndef f(x): return g() * x",
    "today": "def f(x): return np.busday_count('today', 'today') + @@ * x",
    "enum's text": "A = @@\nclass M:\n def __str__(s): return str(A)\n"
    "class E(M, enum.Enum):\n a = 1\ndef f(x): return int(f'{E.a}') * x",
    "tuple's property": "A = @@\nclass P(typing.NamedTuple):\n b: int\n a = property(lambda _: A)\n"
    "p = P(1)\ndef f(x): return int('{0.a}'.format(p)) * x",
    "array's text": "A = np.array([@@])\ndef f(x): return int(str(A)[1]) * x",
}


@pytest.mark.parametrize("name", KEPT)
def test_a_trace_serves_only_what_would_read_the_same(cell, traced, name):
    for number in (2, 3, 2, 3):
        assert shoal.kernel(cell(KEPT[name].replace("@@", str(number))).f)(1.0) == number
    assert len(traced) == 2


@pytest.mark.parametrize("name", NOT_KEPT)
def test_what_cannot_be_compared_is_traced_again(cell, traced, name):
    for number in (2, 3, 2):
        assert shoal.kernel(cell(NOT_KEPT[name].replace("@@", str(number))).f)(1.0) == number
    assert len(traced) == 3


def test_a_lookup_reads_nothing_that_the_front_end_would_not(cell):
    text = """
        class Reader:
            rows = [1.0, 2.0]
            def __getitem__(self, i):
                return 7.0
            def __iter__(self):
                while self.rows:
                    yield self.rows.pop()
        DATA = {}
        def f(x):
            return x * DATA[0]
    """
    assert shoal.kernel(cell(text.format("[5.0]")).f)(1.0) == 5
    assert shoal.kernel((module := cell(text.format("Reader()"))).f)(1.0) == 7
    assert module.Reader.rows == [1, 2]


def test_a_library_call_that_draws_is_refused():
    linalg = pytest.importorskip("scipy.linalg")
    table = np.sqrt(np.arange(120.0)).reshape(60, 2)
    with pytest.raises(shoal.CompileError, match="another result each time"):
        shoal.kernel(lambda x: x * linalg.clarkson_woodruff_transform(table, 1)[0, 1])(1.0)


def test_a_patch_of_numpy_does_not_reach_the_built_ins(monkeypatch):
    monkeypatch.setattr(np, "sqrt", np.cbrt)
    assert shoal.kernel(lambda x: np.linalg.norm(np.array([3 * x, 4 * x])))(1.0) == 5


def test_a_wrapper_of_shoals_function_is_the_users_code(cell):
    module = cell("""
        import cell
        A = 2
        @functools.wraps(shoal.sample_index)
        def index():
            return shoal.sample_index() + cell.A
        k = shoal.kernel(lambda x: index())
    """)
    assert module.k([0, 0]).tolist() == [2, 3]
    module.A = 10
    assert module.k([0, 0]).tolist() == [10, 11]


def test_a_limit_of_nothing_reads_no_cache(cell, traced, monkeypatch):
    for limit in ("512", "512", "0"):
        monkeypatch.setenv("SHOAL_CACHE_MB", limit)
        assert shoal.kernel(cell("def f(x): return 2 * x").f)(1.0) == 2
    assert len(traced) == 2


def test_a_found_trace_follows_later_changes(cell, traced):
    text = """
        A, B, C = 1.0, [10.0], np.array([100.0])
        class D:
            d = 1000.0
        def f(x):
            return x * (A + B[0] + C[0] + D().d)
    """
    shoal.kernel(cell(text).f)(1.0)
    k = shoal.kernel((module := cell(text)).f)
    assert (k(1.0), len(traced)) == (1111, 1)
    module.A = 2.0
    assert k(1.0) == 1112
    module.B[0] = 20.0
    assert k(1.0) == 1122
    module.C[0] = 200.0
    assert k(1.0) == 1222
    module.D.d = 2000.0
    assert k(1.0) == 2222


def test_a_found_trace_reads_this_processs_tables(cell, traced):
    text = "A, B = np.arange(9.0) * {}, np.ones(9)\ndef f(i): return B[i] - A[i]"
    found = [shoal.kernel(cell(text.format(scale)).f)([1, 4]).tolist() for scale in (2, 3)]
    assert (found, len(traced)) == ([[-1, -7], [-2, -11]], 1)


def test_a_found_trace_fails_in_this_processs_file(cell, traced):
    for _ in range(2):
        f = cell("def f(x):\n    assert x > 0\n    return x").f
        with pytest.raises(AssertionError, match=f'"{f.__code__.co_filename}", line 5, in f'):
            shoal.kernel(f)(-1.0)
    assert len(traced) == 1


def test_sizes_types_and_static_values_tell_traces_apart(traced):
    def f(x, n, table: shoal.Table, scale: shoal.Static):
        return np.full(n, x * scale) + np.ones(len(table)).sum()

    for _ in range(2):
        assert shoal.kernel(f)(1.0, 2, np.ones(3), 1).tolist() == [4, 4]
        assert shoal.kernel(f)(1.0, 1, np.ones(3), 1).tolist() == [4]
        assert shoal.kernel(f)(1.0, 2, np.ones(4), 1).tolist() == [5, 5]
        assert shoal.kernel(f)(1.0, 2, np.ones(3), 2).tolist() == [5, 5]
        assert shoal.kernel(f)(1j, 2, np.ones(3), 1).tolist() == [3 + 1j] * 2
    assert len(traced) == 5


def test_a_found_trace_still_refuses_an_int_that_does_not_fit(traced):
    def f(x, k):
        return x + k

    assert shoal.kernel(f)(np.int8([1]), 2).tolist() == [3]
    with pytest.raises(OverflowError, match="does not fit the int8"):
        shoal.kernel(f)(np.int8([1]), 300)
    assert len(traced) == 1


class Pair(NamedTuple):
    low: float
    high: float


def test_a_found_trace_returns_the_same_form(traced):
    def f(x):
        return {"pair": Pair(x, x + 1), 3: (None, "name", {"x": [x, x]})}

    first, second = (shoal.kernel(f)([1.0]) for _ in range(2))
    assert repr(second) == repr(first) and type(second["pair"]) is Pair
    assert second["pair"].high.tolist() == [2] and len(traced) == 1


def test_a_trace_that_warns_warns_each_time(cell):
    text = """
        @dataclasses.dataclass(frozen=True)
        class P:
            a: float
        def f(x):
            p = P(x)
            p.a = 2 * x
            return p.a
    """
    for _ in range(2):
        with pytest.warns(shoal.AccuracyWarning, match="frozen"):
            assert shoal.kernel(cell(text).f)(1.0) == 2


def test_random_numbers_are_kept_too(traced):
    def f(rng: shoal.Rng):
        return rng.normal() + rng.poisson(3.0)

    assert_identical(*(shoal.kernel(f, n=4)(shoal.rng(1)) for _ in range(2)))
    assert traced.count("f") == 1


SOLVING = """
    import sys, numpy as np, shoal
    from shoal._kernel import tracing
    shoal._kernel.kept.traces.LEAST_SECONDS = 0
    if sys.argv[2] == "warm":
        tracing.trace = tracing.optimize = tracing.lower = None
    RATES = {"decay": 2.0}
    product = shoal.kernel(lambda rate, amount, sign=-1: sign * rate * amount)
    def f(t, y):
        return product(RATES["decay"], y) if "a" in {"a", "b", "c"} else y
    def half(t, y):
        return y[0] - 0.5
    half.terminal = True
    found = shoal.ode.solve_ivp(
        f, (0, 1), [1.0], "Rodas", [0.1], events=half, rtol=1e-8, atol=1e-9, device=sys.argv[1]
    )
    print(float(found.t_final))
"""


def test_another_process_solves_with_no_trace_whatever_its_hash_seed(device, tmp_path):
    cold = run_python(tmp_path, SOLVING, device, "cold", PYTHONHASHSEED="1")
    assert float(cold) == pytest.approx(math.log(2) / 2)
    assert run_python(tmp_path, SOLVING, device, "warm", PYTHONHASHSEED="2") == cold


DIFFERENTIATING = """
    import math, sys, numpy as np, shoal
    from shoal._kernel import tracing
    shoal._kernel.kept.traces.LEAST_SECONDS = 0
    if sys.argv[1] == "warm":
        tracing.trace = tracing.optimize = tracing.lower = None
    @shoal.custom_jvp
    def double(x):
        return 2 * x
    @double.defjvp
    def rule(primals, tangents):
        return double(*primals), 2 * tangents[0]
    def power(x, table: shoal.Table):
        return double(x) * table[0] + shoal.grad(lambda x: x**3)(x)
    kernel, table = shoal.kernel(power), np.array([5.0])
    print(shoal.grad(kernel)(1.0, table), shoal.jvp(kernel, (1.0, table), (1.0, None))[1])
    print(*shoal.vjp(kernel, 1.0, table)[1](1.0))
"""


def test_another_process_differentiates_with_no_trace(tmp_path):
    cold = run_python(tmp_path, DIFFERENTIATING, "cold")
    assert cold.split() == ["16.0", "16.0", "16.0", "[2.]"]
    assert run_python(tmp_path, DIFFERENTIATING, "warm") == cold
    with_new_rule = DIFFERENTIATING.replace("2 * tangents", "3 * tangents")
    assert run_python(tmp_path, with_new_rule, "cold").split()[:3] == ["21.0"] * 3
