"""Launchers: order, resizing, rebinding, arenas and lifetimes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shoal
from shoal import Graph, GraphError
from shoal._runtime import allocation
from tests.runtime.work import double, held, positive, slowly
from tests.support import assert_identical


def test_a_launch_is_ordered_with_other_streams(device):
    x, other = shoal.zeros(4, device=device), shoal.Stream(device)
    with Graph(device) as graph:
        slowly(x, out=x)
    run = graph.launcher()
    for expected in (8, 16):
        slowly.options(stream=other)(x, out=x)
        run.launch()
        run.synchronize()
        run.launch()
        run.launch()
        assert double.options(stream=other)(x).tolist() == [expected] * 4


def test_launchers_are_independent_and_changes_keep_their_place_in_the_stream(device):
    x = shoal.zeros(3, device=device)
    with Graph(batched=x) as graph, shoal.member("add"):
        slowly(x, 1000, out=x)
    first, second = graph.launcher(stream := shoal.Stream(device)), graph.launcher()
    assert first.stream is stream is not second.stream
    with held(stream):
        first.launch()
        first.resize(1)
        first.launch()
        second.launch()
        first.enable("add", False)
        first.launch()
    assert x.tolist() == [3, 2, 2]


def test_resizing_changes_grids_bounds_and_reductions(device):
    @shoal.kernel
    def count(x, histogram: shoal.Accumulator, everyone: shoal.Table):
        histogram[-1 - int(x)] += 1
        while x > 2:
            x /= 2
        return len(everyone)

    x, histogram = shoal.arange(50_000.0, device=device), shoal.zeros(50_000, int, device=device)
    with Graph(batched=x) as graph:
        histogram[...] = 0
        lengths = count(x, histogram, x)
        pairs = x[:, None] * shoal.arange(1.0, 3.0)
        totals, sums, rows = shoal.sum(pairs, axis=0), shoal.cumsum(x), shoal.sum(pairs, axis=1)
        mean = shoal.mean(x + x[0])
    run = graph.launcher()
    for m in (1000, 0, 50_000, 1):
        for array in (lengths, sums, rows):
            array[...] = -1
        run.resize(m)
        run.launch()
        kept, values = np.arange(50_000) < m, np.arange(50_000.0)
        assert_identical(lengths, np.where(kept, m, -1))
        assert_identical(histogram, kept[::-1])
        assert_identical(sums, np.where(kept, values.cumsum(), -1))
        assert_identical(rows, np.where(kept, 3 * values, -1))
        assert totals.tolist() == [values[:m].sum(), 2 * values[:m].sum()]
        assert_identical(mean, (m - 1) / 2 if m else np.nan)
    with pytest.raises(ValueError, match="0 to 50,000"):
        run.resize(50_001)


def test_rows_that_a_kernel_writes_are_cut_too(device):
    @shoal.kernel
    def spread(x, row: shoal.Row):
        row[0], row[1] = x, 2 * x

    x = shoal.arange(1.0, 9.0, device=device)
    with Graph(batched=x) as graph:
        spread(x, rows := shoal.empty((8, 2)))
        mean = shoal.mean(rows)
    run = graph.launcher()
    run.resize(4)
    run.launch()
    assert mean.item() == 3.75


def test_threads_may_call_one_graph_at_once(device):
    x, totals = shoal.full(50_000, 1.0, device=device), shoal.zeros(1, device=device)
    with Graph(device) as graph:
        totals += shoal.mean(((x + 1) * 2 + 3) * 4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: graph(), range(100)))
    assert totals.item() == 2800


def test_a_change_outlasts_a_launch_that_fails_to_start(device, monkeypatch):
    x = shoal.zeros(1, device=device)
    with Graph(device) as graph, shoal.member("add"):
        x += 1
    (run := graph.launcher()).launch()
    run.enable("add", False)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("shoal._runtime.submitting.run_in_order", lambda *_: 1 / 0)
        run.launch()
    run.launch()
    assert x.item() == 1


def test_a_failure_stops_no_later_part(device):
    x = shoal.zeros(1, device=device)
    with Graph(device) as graph:
        positive(x)
        shoal.host_call(lambda: 1 / 0)
        x += 1
    with pytest.raises(shoal.SampleError):
        graph()
    assert x.item() == 1


def test_the_greatest_of_nothing_is_a_failure(device):
    x = shoal.arange(5, device=device)
    with Graph(batched=x) as graph:
        top = shoal.max(x)
    run = graph.launcher()
    run.resize(0)
    run.launch()
    with pytest.raises(ValueError, match="no elements"):
        top.item()


def test_an_active_set_follows_a_resize(device):
    x, live = shoal.arange(9000, device=device), shoal.ActiveSet(9000, device=device)
    with Graph(batched=(x, live)) as graph:
        with shoal.member("reset"):
            live.reset()
        live.update(x % 2 == 0)
        total = shoal.sum(live.gather(x))
        doubled = shoal.sum(double.options(over=live)(x, out=shoal.zeros(9000, int)), over=live)
    run = graph.launcher()
    for m, resets, limit in (
        (9000, True, 9000),
        (101, False, 101),
        (5000, False, 101),
        (0, True, 0),
        (5000, True, 5000),
    ):
        run.resize(m)
        run.enable("reset", resets)
        run.launch()
        expected = range(0, limit, 2)
        assert (live.count.item(), total.item(), doubled.item()) == (
            len(expected),
            sum(expected),
            2 * sum(expected),
        )


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (lambda x, live: x[1:] - x[:-1], "another first axis"),
        (lambda x, live: shoal.cumsum(x, 0)[-1] + 1, "entry 3"),
        (lambda x, live: x.T + 1, "another first axis"),
        (lambda x, live: x + shoal.zeros((5, 1, 1)), "first of its batch"),
        (lambda x, live: shoal.cumsum(x), "flattens"),
        (lambda x, live: live.update(x[:, 0] > 0), "ActiveSet"),
    ],
)
def test_what_cannot_be_resized_is_refused_with_its_line(device, work, words):
    x, live = shoal.zeros((4, 4), device=device), shoal.ActiveSet(4, device=device)
    with Graph(batched=x) as graph:
        work(x, live)
    with pytest.raises(GraphError, match=rf"test_launchers.py.*{words}"):
        graph.launcher().resize(2)


def test_rebinding_follows_views_and_can_swap(device):
    a, b, c = (shoal.full((2, 2), n, device=device) for n in (1.0, 2.0, 3.0))
    with Graph(device) as graph:
        double(a[::-1, 1], out=b[0])
    run = graph.launcher()
    run.rebind(a, c)
    run.launch()
    assert b.tolist() == [[6, 6], [2, 2]]
    run.rebind(c, b)
    with pytest.raises(GraphError, match="shares memory"):
        run.launch()
    run.rebind(b, a)
    run.launch()
    assert a.tolist() == [[4, 12], [1, 1]]
    graph()
    assert b.tolist() == [[2, 24], [2, 2]]


def test_a_bad_rebind_changes_nothing(device):
    x, y = shoal.full(4, 1.0, device=device), shoal.zeros(8, device=device)
    with Graph(device) as graph:
        x += 1
    run = graph.launcher()
    for old, new, words in (
        (x, y, "shape"),
        (x, y[::2], "strides"),
        (y, y, "does not use"),
        (x[:2], y[:2], "around"),
    ):
        with pytest.raises(shoal.Error, match=words):
            run.rebind(old, new)
    run.launch()
    assert x.tolist() == [2] * 4


def test_temporaries_share_an_arena_only_where_edges_keep_them_apart(device, monkeypatch):
    x = shoal.full(1024, 1.0, device=device)

    def chain(length):
        y = x
        for _ in range(length):
            y = y + 1
        return y

    with Graph(device) as serial:
        out = chain(50)
    with Graph(device) as parallel:
        total = chain(10) + chain(20)
    runs = serial.launcher(), parallel.launcher()
    assert [run.scratch_bytes // x.nbytes for run in runs] == [2, 4]
    for _ in range(2):
        for run in runs:
            run.launch()
        monkeypatch.setattr(allocation, "View", None)  # so that allocating would fail
    assert (out.tolist(), total.tolist()) == ([51] * 1024, [32] * 1024)


def test_a_node_reserves_scratch_and_records_itself(device):
    class Reversed(shoal.Node):
        def reserve(self, scratch, x):
            return scratch(x.shape, x.dtype)

        def record(self, copy, x):
            copy[...] = x
            x[...] = copy[::-1]

    x = shoal.arange(64, device=device)
    with Graph(device) as graph:
        Reversed()(x)
    (run := graph.launcher()).launch()
    assert (x.tolist(), run.scratch_bytes) == (list(range(64))[::-1], x.nbytes)
    Reversed()(x)
    assert x.tolist() == list(range(64))


def test_close_waits_and_later_use_is_an_error(device):
    x = shoal.zeros(1, device=device)
    with Graph(batched=x) as graph:
        slowly(x, out=x)
    with graph.launcher() as run:
        run.launch()
        run.launch()
        assert run.valid
    assert run.stream.is_idle
    assert not run.valid
    for use in (run.launch, run.synchronize, lambda: run.resize(1)):
        with pytest.raises(GraphError, match="closed"):
            use()
    assert x.item() == 2


def test_an_empty_graph_does_nothing(device):
    with Graph(device) as graph:
        pass
    with graph.launcher() as run:
        run.launch()
    assert str(graph) == f"graph on {shoal.Device(device)}"
