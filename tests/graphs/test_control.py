"""Branches, loops, members and composition."""

import ml_dtypes
import numpy as np
import pytest

import shoal
from shoal import Graph, GraphError
from tests.runtime.work import double, slowly
from tests.support import interrupt_once_running, start_python


@pytest.mark.parametrize(
    ("dtype", "false", "true"),
    [
        (bool, False, True),
        ("i2", 0, 256),
        ("u8", 0, 2**63),
        (ml_dtypes.bfloat16, -0.0, 0.5),
        ("f8", -0.0, np.nan),
    ],
)
def test_a_guard_is_read_at_each_replay(device, dtype, false, true):
    flag, x = shoal.zeros(1, dtype, device=device), shoal.zeros(2, device=device)
    with Graph(device) as graph:
        with shoal.when(flag) as choice:
            x[0] += 1
            flag[...] = False
        with choice.otherwise():
            x[1] += 1
    for value in (true, false, true, true):
        flag[...] = value
        graph()
    assert x.tolist() == [3, 1]


def test_a_loop_starts_afresh_and_may_run_no_passes(device):
    x, indices = shoal.zeros((), device=device), shoal.zeros((), int, device=device)
    with Graph(device) as graph, shoal.loop(lambda: x > 1, max_iterations=5) as passes:
        x /= 2
        indices[...] = indices * 10 + passes.index + 1
    for start, count in ((8, 3), (1, 0), (1e9, 5), (2, 1)):
        x[...], indices[...] = start, 0
        graph()
        assert (passes.count.item(), x.item()) == (count, start / 2**count)
        assert indices.item() == int("012345"[: count + 1])


def test_an_inner_loop_starts_afresh_at_each_entry(device):
    total = shoal.zeros((), int, device=device)
    with Graph(device) as graph, shoal.loop(max_iterations=6) as outer:
        left = outer.index + 0
        with shoal.when(lambda: outer.index % 2), shoal.loop(left, max_iterations=4) as inner:
            left -= 1
            total += 10 * outer.index + inner.index
    graph()
    assert total.item() == sum(10 * i + j for i in (1, 3, 5) for j in range(min(i, 4)))


def test_a_skipped_result_starts_at_zero_and_keeps_its_last_value(device):
    flag, x = shoal.zeros((), bool, device=device), shoal.full(300, 1.0, device=device)

    def work():
        with shoal.when(flag):
            seen = x + 1
        with shoal.member("m"):
            switched = x + 10
        return (x * 3 * 3 * 3 - 27 * x) + seen + switched

    with Graph(device) as graph:
        y = work()
    run, results = graph.launcher(), []
    for on in (False, True, False):
        flag[...] = on
        run.enable("m", on)
        run.launch()
        x += 1
        results.append(y[-1].item())
    assert results == [0, 15, 15]


def test_scans_reductions_and_sets_work_in_a_loop(device):
    x, live = shoal.full(50_000, 1, device=device), shoal.ActiveSet(50_000, device=device)
    total = shoal.zeros((), int, device=device)
    with Graph(device) as graph, shoal.loop(live.count, max_iterations=99) as passes:
        total += shoal.sum(x, over=live)
        live.update(shoal.cumsum(x) > 20_000 * (passes.index + 1))
    graph()
    assert (passes.count.item(), total.item()) == (3, 50_000 + 30_000 + 10_000)


def test_members_switch_conditionals_embedded_graphs_and_primitives(device):
    x = shoal.zeros(1, device=device)
    with Graph(device) as inner, shoal.member("inner"), shoal.loop(max_iterations=2):
        x += 100
    with Graph(device) as graph:
        with shoal.member("outer"):
            with shoal.when(lambda: x < 0) as choice:
                x -= 1
            with choice.otherwise():
                x += shoal.sum(shoal.full(70_000, 1.0)) / 70_000
            inner()
        inner()
    run, results = graph.launcher(), []
    for outer_is_on, inner_is_on in (
        (True, True),
        (False, True),
        (True, False),
        (False, False),
        (True, True),
    ):
        x[...] = 0
        run.enable("outer", outer_is_on)
        run.enable("inner", inner_is_on)
        run.launch()
        results.append(x.item())
    assert results == [401, 200, 1, 0, 401]
    with pytest.raises(GraphError, match="Did you mean 'outer'"):
        run.enable("outre", False)


def test_each_embedding_has_its_own_temporaries(device):
    x, out = shoal.full(4, 1.0, device=device), shoal.zeros(4, device=device)
    with Graph(device) as inner:
        out += double(double(x))
    with Graph(device) as graph, shoal.loop(max_iterations=2):
        inner()
        x += 1
        inner()
    del inner
    graph()
    assert out.tolist() == [4 * (1 + 2 + 2 + 3)] * 4


def test_host_calls_run_between_the_parts(device):
    x, seen = shoal.zeros(2, device=device), []

    def look():
        seen.append(x.tolist())
        x[0] = 0

    with Graph(device) as graph:
        slowly(x, out=x)
        with shoal.member("look"):
            shoal.host_call(look, writes=x)
        x += 10
    run = graph.launcher()
    run.launch()
    run.launch()
    run.enable("look", False)
    run.launch()
    assert (x.tolist(), seen) == ([21, 33], [[1, 1], [11, 12]])
    with pytest.raises(GraphError, match=r"host_call|CPU"):
        _ = run.raw_graph
    with pytest.raises(GraphError, match="Move it out"), Graph(device), shoal.when(x[0]):
        graph()


def test_a_copy_to_pinned_memory_in_a_loop(gpu):
    x, host = shoal.zeros(3, device=gpu), shoal.empty(3, pinned=True)
    with Graph(gpu) as graph, shoal.loop(max_iterations=3):
        slowly(x, out=x)
        host[...] = x
    graph.launcher().launch()
    assert host.tolist() == [3] * 3


def _rebinds_a_name(x):
    with shoal.loop(lambda: shoal.max(x) > 1, max_iterations=9):
        x = double(x)


def _computes_its_guard_once(x):
    with shoal.loop(shoal.max(x) > 1, max_iterations=9):
        double(x, out=x)


def _late_otherwise(x):
    with shoal.when(x[0]) as choice:
        x += 1
    x += 1
    with choice.otherwise():
        x += 1


def _in(scope, body=lambda: None):
    with scope:
        body()


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (_rebinds_a_name, "only rebinds"),
        (_computes_its_guard_once, "must be a function"),
        (_late_otherwise, "directly after"),
        (lambda x: _in(shoal.when(x[0])), "records nothing"),
        (lambda x: _in(shoal.loop(max_iterations=1)), "records nothing"),
        (lambda x: _in(shoal.loop(max_iterations=0)), "from 1"),
        (lambda x: _in(shoal.when(True)), "Python's `if`"),
        (lambda x: _in(shoal.when(x)), "shoal.any"),
        (lambda x: _in(shoal.when(x[0]), lambda: shoal.host_call(print)), "Move it out"),
        (lambda x: _in(shoal.member(3)), "string"),
    ],
)
def test_mistakes(device, mistake, words):
    x = shoal.zeros(2, device=device)
    with pytest.raises(shoal.Error, match=words), Graph(device):
        mistake(x)


def test_ctrl_c_stops_an_endless_loop(device, tmp_path):
    script = """
        import signal, sys, shoal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x, limit = (shoal.full((), n, device=sys.argv[1]) for n in (0, 1))
        with shoal.Graph(x.device) as graph, shoal.loop(lambda: x != limit, max_iterations=2**62):
            x += 1
        run = graph.launcher()
        run.launch()
        run.synchronize()
        limit[...] = -1
        try:
            print("running", flush=True)
            run.launch()
            run.synchronize()
        except KeyboardInterrupt:
            x[...], limit[...] = 0, 7
            run.launch()
            print(x.item())
    """
    process = start_python(tmp_path, script, device)
    try:
        interrupt_once_running(process)
        assert process.communicate(timeout=60)[0] == "7\n"
    finally:
        process.kill()
