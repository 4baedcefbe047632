"""What a recording holds, and what it refuses."""

import gc
import re
import threading
import weakref
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest

import shoal
from shoal import Graph, GraphError
from tests.runtime.work import double, positive

WEIGHTS = np.array([1.0, 10.0])


def edges(graph):
    return sorted((int(a), int(b)) for a, b in re.findall(r"n(\d+) -> n(\d+);", graph.to_dot()))


def test_recording_runs_nothing_and_each_replay_runs_once(device):
    x = shoal.full(3, 1.0, device=device)
    with Graph(device) as graph:
        double(x, out=x)
        y = x + 1
    assert (x.tolist(), y.tolist()) == ([1] * 3, [0] * 3)
    graph()
    graph()
    assert (x.tolist(), y.tolist()) == ([4] * 3, [5] * 3)


def test_every_kind_of_call_can_be_recorded(device):
    def work(x):
        y = shoal.zeros((4, 2), device=device)
        y[::-1, 0], y[:, 1] = x, shoal.arange(4, device=device)
        z = shoal.scan(max, shoal.cumsum(y.T.copy().astype(np.float32), axis=1), 0, axis=1)
        return z, shoal.argmax(z), double.run(x).status

    x = shoal.asarray([3.0, -1.0, 4.0, -5.0], device)
    with Graph(device) as graph:
        recorded = work(x)
    graph()
    assert [each.tolist() for each in recorded] == [each.tolist() for each in work(x)]


def test_the_graph_keeps_alive_all_that_it_uses(device):
    result, x = shoal.zeros(1000, device=device), shoal.full(1000, 3.0, device=device)
    kernel = shoal.kernel(lambda x: x * 7)
    with Graph(device) as graph:
        kernel(x + 1, out=result)
    run = graph.launcher()
    del x, kernel, graph
    gc.collect()
    others = [shoal.full(1000, -1.0, device=device) for _ in range(10)]
    run.launch()
    assert result.tolist() == [28] * 1000
    assert all(other.tolist() == [-1] * 1000 for other in others)


def test_numbers_and_globals_are_fixed_but_an_array_is_a_parameter(device, monkeypatch):
    monkeypatch.setitem(globals(), "WEIGHTS", WEIGHTS.copy())
    weigh = shoal.kernel(lambda i, a, b: WEIGHTS[i] * a + b)
    i, b = shoal.arange(2, device=device), shoal.zeros((), device=device)
    with Graph(device) as graph:
        y = weigh(i, 2.0, b)
    weigh(i, 5.0, b, out=y)
    WEIGHTS[:], b[...] = 0, 100
    graph()
    assert y.tolist() == [102, 120]


def test_a_recorded_fill_keeps_its_value(device):
    x = shoal.zeros(1000, device=device)
    with Graph(device) as graph:
        x[...] = 1
    x[...] = 2
    graph()
    assert x.tolist() == [1] * 1000


def test_each_replay_and_pass_draws_what_an_eager_call_would(device):
    @shoal.kernel(device=device)
    def draw(total, rng: shoal.Rng):
        return total * 10 + rng.integers(10)

    recorded, eager = (shoal.zeros(50, int, device=device) for _ in range(2))
    rng = shoal.rng(3)
    with Graph(device) as graph, shoal.loop(max_iterations=3):
        draw(recorded, rng, out=recorded)
    graph()
    graph()
    twin = shoal.rng(3)
    for _ in range(6):
        draw(eager, twin, out=eager)
    assert (recorded.tolist(), rng.epoch) == (eager.tolist(), 6)
    with pytest.raises(GraphError, match=r"shoal\.rng"), Graph(device):
        draw(eager, 3)


def test_edges_come_from_bytes(device):
    x = shoal.zeros((4, 2), device=device)
    with Graph(device) as graph:
        x[:, 0] = 1
        x[:, 1] = 2
        x[0] *= 2
        a, b = x[1:, 0] + 1, x[1:, 1] + 1
        x[3, 1] = 0
    assert edges(graph) == [(0, 2), (0, 3), (1, 2), (1, 4), (4, 5)]
    graph()
    assert (a.tolist(), b.tolist(), x[0].tolist()) == ([2] * 3, [3] * 3, [2, 4])


def test_after_adds_edges_until_its_scope_ends(device):
    a, b, c, d = (shoal.zeros(1, device=device) for _ in range(4))
    with Graph(device) as graph:
        with shoal.member("first") as first:
            a += 1
        with shoal.member("second"):
            shoal.after(first)
            b += 1
        c += 1
        shoal.after(b)
        d += 1
    assert edges(graph) == [(0, 1), (1, 3)]


def test_branches_that_race_are_refused_with_both_lines(device):
    x = shoal.zeros(4, device=device)
    with pytest.raises(GraphError) as caught, Graph(device), shoal.fork() as fork:
        with fork.branch():
            x[:2] += 1
        with fork.branch():
            x[2:] += 1
            with shoal.when(x[3]):
                double(x[1:])
    lines = [
        int(number) for number in re.findall(r'test_recording.py", line (\d+)', str(caught.value))
    ]
    assert lines[1] - lines[0] == 4
    assert "shape (3,)" in str(caught.value)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: x.numpy(), "no value can be read"),
        (lambda x: bool(x[0] > 0), "no value can be read"),
        (lambda x: x.stream.synchronize(), "synchronized"),
        (lambda x: x.stream.call(print), "Python function"),
        (lambda x: x.__dlpack__(), "shoal.foreign"),
        (lambda x: x + [1.0, 2.0], "shoal.asarray"),  # noqa: RUF005
        (lambda x: shoal.compact(x, x > 0), "ActiveSet"),
        (lambda x: 1 / 0, "division"),
    ],
)
@pytest.mark.usefixtures("small_heap")
def test_after_a_failed_recording_the_next_works_and_nothing_leaks(device, mistake, words):
    x = shoal.full(2, 1.0, device=device)
    failed, owner = Graph(device), weakref.ref(x._view.owner)
    with pytest.raises(Exception, match=words), failed, shoal.loop(max_iterations=2):
        x += 1
        mistake(x)
    with pytest.raises(GraphError, match="failed"):
        failed()
    assert double(x).tolist() == [2, 2]
    with Graph(device) as graph:
        x += 5
    graph()
    assert x.tolist() == [6, 6]
    del x, graph
    gc.collect()
    assert owner() is None


def test_a_scope_left_open_is_an_error(device):
    with pytest.raises(GraphError, match="still open"), Graph(device):
        (scope := shoal.fork()).__enter__()
    del scope
    with pytest.raises(GraphError, match="needs a recording"), shoal.fork():
        pass


def test_a_host_array_is_refused_by_a_gpu_graph(gpu):
    with pytest.raises(GraphError, match="asarray"), Graph(gpu):
        double(np.ones(2))


def test_a_copy_to_pageable_memory_in_a_loop_is_refused(gpu):
    x, host = shoal.zeros(3, device=gpu), shoal.zeros(3)
    with Graph(gpu) as graph, shoal.loop(max_iterations=2):
        x += 1
        with pytest.raises(GraphError, match="pinned=True"):
            host[...] = x
    graph()
    assert (x.tolist(), host.tolist()) == ([2] * 3, [0] * 3)


def test_numpy_arrays_are_held_by_reference_on_the_cpu():
    x = np.ones(2)
    with Graph() as graph:
        double(x, out=x)
        total = shoal.sum(x)
    x[0] = 5
    graph.launcher().launch()
    assert (x.tolist(), total.item()) == ([10, 2], 12)


def test_other_threads_record_and_run_meanwhile(device):
    x, y, seen = shoal.full(2, 1.0, device=device), shoal.full(2, 1.0, device=device), []

    def other():
        with Graph(device) as theirs:
            double(y, out=y)
        theirs()
        seen.append(double(y).tolist())

    with Graph(device) as graph:
        x += 1
        (thread := threading.Thread(target=other)).start()
        thread.join()
    graph()
    assert (seen, x.tolist(), y.tolist()) == ([[4, 4]], [2, 2], [2, 2])


def test_a_nested_graph_is_a_part_of_the_outer_one(device):
    x = shoal.zeros(1, device=device)
    with Graph(device) as outer:
        with Graph() as inner:
            x += 1
        x *= 5
    outer()
    assert x.item() == 5
    with pytest.raises(GraphError, match="part of"):
        inner()


def test_a_failure_is_raised_by_the_next_synchronize_or_read(device):
    x = shoal.asarray([1.0, -1.0], device)
    with Graph(device) as graph:
        y = positive(x) + 1
    run = graph.launcher()
    for wait in (run.synchronize, y.numpy, graph):
        run.launch() if wait is not graph else None
        with pytest.raises(shoal.SampleError, match="Sample 1"):
            wait()
    x[1] = 2
    run.launch()
    assert y.tolist() == [2, 3]


def test_the_outline_and_the_drawings_keep_names_as_text(device):
    name, x = 'a "<b>" \\ &amp;\n', shoal.zeros(1, device=device)
    with Graph(device) as graph, shoal.member(name):
        with shoal.loop(lambda: x < 3, max_iterations=9):
            double(x + 1, out=x)
        with shoal.when(x) as choice:
            double(x, out=x)
        with choice.otherwise():
            x += 1
    outline = str(graph).splitlines()
    assert outline[1].startswith("  0 loop, at most 9 passes [a")
    assert re.fullmatch(r" +3 double .*\(after 2; test_recording.py:\d+\)", outline[6])
    assert graph.members == {name: list(range(7))}
    assert r'"3 double [a \"<b>\" \\ &amp;amp;\\n]"' in graph.to_dot()
    texts = [each.text for each in ElementTree.fromstring(graph._repr_svg_()).iter() if each.text]
    assert '3 double [a "<b>" \\ &amp;\\n]' in texts
