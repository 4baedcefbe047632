"""A repeated call is a warm one, which must notice all that has changed."""

import array
import gc
import operator
import weakref

import numpy as np
import pytest

import shoal
from shoal._kernel import dispatch
from shoal._kernel.submission import Submission
from tests.support import assert_identical, maker

GAIN, TABLE = 2.0, np.arange(3.0)
REBOUND = None
add = shoal.kernel(lambda x, y: x + y)


def line(x, a, b=1):
    return {"y": GAIN * a * x + b, "x": x}


def halvings(x):
    count = 0
    while x > 1:
        x, count = x / 2, count + 1
    return count


def decay(t, y, rate):
    return -rate * y


@shoal.kernel
def everything(x, a, power: shoal.Static, rng: shoal.Rng):
    return (a * x) ** power + TABLE[1] + 0 * rng.random()


@pytest.mark.parametrize("library", ["shoal", "native", "torch"])
def test_repeats_plan_nothing_and_have_results_of_their_own(device, library, monkeypatch):
    # Earlier tests may have missed so often with these shapes that learning has slowed.
    monkeypatch.setattr(dispatch, "_EAGER_MISSES", np.inf)
    make = maker(library, device)
    generator, weights, kernel = shoal.rng(0), make(np.zeros(4)), shoal.kernel(line)
    optimizer = shoal.optim.SGD([weights], 1.0)
    calls = [
        (lambda x, a: kernel(x, b=-7, a=a)["y"], lambda x, a: 2 * a * x - 7),
        (lambda x, a: kernel.run(x, np.float32(a)).value["y"], lambda x, a: 2 * a * x + 1),
        (lambda x, a: everything(x, a, 2, generator, out=x), lambda x, a: (a * x) ** 2 + 1),
        (lambda x, a: everything(x, a, 1, int(a)), lambda x, a: a * x + 1),
        (lambda x, a: shoal.sum(x), lambda x, a: x.sum()),
        (lambda x, a: shoal.compact(x, x > 2 * a), lambda x, a: x[x > 2 * a]),
        (lambda x, a: shoal.asarray(x) * a, lambda x, a: x * a),
        (lambda x, a: shoal.ops.matmul(x, x), lambda x, a: x @ x),
        (
            lambda x, a: shoal.ode.solve_ivp(decay, (0, 1 / a), x, args=(a,), rtol=1e-9).y_final,
            lambda x, a: x / np.e,
        ),
    ]
    found = []
    for a in (1.0, 1.0, 1.0, 1.5, 2.0, 1.0):
        if a == 1.5:
            monkeypatch.setattr(Submission, "__init__", None)
        x = np.arange(4.0) + a + 0.75
        found += [(ours(make(x.copy()), a), theirs(x, a)) for ours, theirs in calls]
        optimizer.step([make(x)])
    for ours, theirs in [*found, (weights, -6 * np.arange(4.0) - 12)]:
        np.testing.assert_allclose(shoal.asarray(ours).numpy(), theirs, rtol=1e-5)
    assert generator.epoch == 6


def test_other_types_shapes_and_strides(device):
    kernel, host = shoal.kernel(line), np.arange(12.0)
    forms = [
        lambda x: x[:4],
        lambda x: x[4:8],
        lambda x: x[::3],
        lambda x: x[:5],
        lambda x: x[:0],
        lambda x: x[:4, None],
        lambda x: x[:4].astype(np.float32),
    ]
    for form in forms * 2:
        for a in (3.0, 3, True, 1j, np.float32(0.5)):
            found = kernel(form(shoal.asarray(host, device)), a)["y"]
            assert_identical(found, GAIN * a * form(host) + 1)


def test_a_changed_global(device, monkeypatch):
    kernel, x = shoal.kernel(line), shoal.asarray([1.0], device)
    for gain in (2.0, 2.0, 5.0, 5.0, 2.0):
        monkeypatch.setitem(globals(), "GAIN", gain)
        assert float(kernel(x, 1.0)["y"][0]) == gain + 1


def test_integers_are_still_checked(device):
    kernel = shoal.kernel(lambda x, n: x + n)
    for dtype, too_large in ((np.int64, 2**63), (np.int8, 200)):
        x = shoal.zeros(3, dtype, device=device)
        for n in (1, 2):
            assert_identical(kernel(x, n), np.full(3, n, dtype))
        with pytest.raises(OverflowError, match="does not fit"):
            kernel(x, too_large)


def test_options_are_kept_apart(device):
    kernel, x = shoal.kernel(halvings), shoal.asarray([3.0, 100.0], device)
    stream = shoal.Stream(device)
    for _ in range(2):
        assert_identical(kernel.options(max_steps=9)(x), np.array([2, 7]))
        with pytest.raises(shoal.SampleError, match="max_steps=4"):
            kernel.options(max_steps=4)(x)
        assert kernel(x).stream.is_default
        assert kernel.options(stream=stream)(x).stream == stream
        with stream:
            assert kernel(x).stream == shoal.sum(x).stream == stream
        assert kernel(shoal.asarray([1.0, 2.0], stream=stream)).stream == stream


def test_a_failure_in_a_repeat(device):
    @shoal.kernel
    def positive(x):
        assert x > 0
        return x

    positive(shoal.asarray([1.0, 2.0], device))
    with pytest.raises(shoal.SampleError, match="Sample 1 "):
        positive(shoal.asarray([1.0, -2.0], device))


def test_a_repeat_is_recorded(device):
    kernel, x = shoal.kernel(line), shoal.asarray([1.0, 2.0], device)
    total = shoal.zeros((), device=device)
    shoal.sum(kernel(x, 1.0)["y"])
    with shoal.Graph(device) as graph:
        total[...] = shoal.sum(kernel(x, 1.0)["y"])
    x[...] = 10.0
    graph.launcher().launch()
    assert float(total) == 42


def test_arrays_that_were_fine_in_form_are_still_looked_at():
    kernel, x = shoal.kernel(lambda x: x + 1), np.arange(4.0)
    unaligned = np.zeros(33, np.uint8)[1:].view(float)
    unaligned[:] = x
    for each in (x, unaligned, x.astype(">f8"), x):
        assert_identical(kernel(each), x + 1)
    torch = pytest.importorskip("torch")
    assert kernel(torch.ones(4)).tolist() == kernel(torch.ones(4)).tolist() == [2] * 4
    assert kernel(torch.ones(4, requires_grad=True)).requires_grad


def test_folds_with_other_starts_and_axes(device):
    host = np.arange(6.0).reshape(2, 3)
    x = shoal.asarray(host, device)
    for start in (0.0, 1.0, 5.0):
        assert float(shoal.reduce(operator.add, x[0], start)) == 3 + start
        for axis in (None, 0, 1, -1, (0, 1)):
            assert_identical(np.asarray(shoal.sum(x, axis)), np.asarray(host.sum(axis)))
    with pytest.raises(TypeError, match="axis must be"):
        shoal.sum(x, 1.0)


def test_compactions_to_every_length(device):
    host = np.arange(70.0)
    x = shoal.asarray(host, device)
    for count in (*range(71), 0):
        mask = np.random.default_rng(count).permutation(70) < count
        assert_identical(shoal.compact(x, shoal.asarray(mask, device)), host[mask])


def test_objects_that_give_other_numbers_or_data_each_time():
    class Counter:
        count = -1

        def __index__(self):
            self.count += 1
            return self.count

    @shoal.kernel(n=1)
    def draw(rng: shoal.Rng):
        return rng.random()

    seed = Counter()
    assert [draw(seed)[0] for _ in range(5)] == [draw(each)[0] for each in range(5)]
    data, total = array.array("d", [1, 2]), np.zeros(2)
    for step in range(5):
        data[0] = step
        add(total, memoryview(data), out=total)
    assert total.tolist() == [10, 10]


def test_columns_and_short_lists_are_warm_and_current(device, monkeypatch):
    host = np.arange(12.0).reshape(3, 4)
    matrix, listed = shoal.asarray(host, device), [1.0, 2.0, 3.0]
    columns = [matrix[:, at] for at in range(4)]
    for _ in range(2):
        add(columns[0], columns[1]), add(columns[0], listed)
    with monkeypatch.context() as patch:
        patch.setattr(Submission, "__init__", None)
        assert_identical(add(columns[3], columns[1]), host[:, 3] + host[:, 1])
        assert_identical(add(columns[2], listed), host[:, 2] + listed)
    listed[1] = -2.0
    assert_identical(add(columns[2], listed), host[:, 2] + listed)


def test_only_a_written_tensor_gets_a_new_version():
    torch, both = pytest.importorskip("torch"), np.ones((4, 2))
    read, written = map(torch.from_numpy, both.T)
    for _ in range(5):
        add(read, 1.0, out=written)
    assert (read._version, written._version) == (0, 5)


def test_an_old_global_table_is_let_go():
    kernel, tables = shoal.kernel(lambda at: REBOUND[at]), []
    for value in range(6):
        globals()["REBOUND"] = np.full(3, value)
        tables.append(weakref.ref(REBOUND))
        assert [kernel(1) for _ in range(3)] == [value] * 3
    gc.collect()
    assert [each() is None for each in tables[:-1]] == [True] * 5


@pytest.mark.parametrize(
    "overflow", [lambda x: x * 1e300, lambda x: shoal.reduce(operator.add, x, 1e300)]
)
def test_numpys_warning_comes_every_time(overflow):
    x = shoal.zeros(2, np.float32)
    for _ in range(4):
        with pytest.warns(RuntimeWarning, match="overflow"):
            overflow(x)
