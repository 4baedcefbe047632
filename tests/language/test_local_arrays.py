"""Arrays that are too large for registers keep NumPy's meaning, and cost no more than they must."""

import numpy as np
import pytest

import shoal
from shoal._frontend import placing
from shoal._ir.nodes import values
from shoal._kernel.tracing import TracedSpecialization
from tests.language.checks import assert_as_python, exact
from tests.support import assert_identical, interpreted

N = 200
COUNTS = np.arange(11)


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch):
    """A refusal must show, and not end in a kernel that keeps everything in registers."""
    monkeypatch.setattr(placing, "UNROLLED", placing.USUAL)


@pytest.fixture
def programs(monkeypatch):
    """Each program that is made."""
    made, make = [], TracedSpecialization.program

    def keep(*arguments):
        made.append(make(*arguments))
        return made[-1]

    monkeypatch.setattr(TracedSpecialization, "program", keep)
    return made


def vectors(length=N, seed=0):
    return np.random.default_rng(seed).normal(size=(len(COUNTS), length))


def assert_keeps_meaning(function, device):
    """For a function of a vector and a count, which may change the vector."""
    expected = interpreted(exact(function, device), vectors(), COUNTS)
    for schedule in ("static", "refill"):
        assert_identical(exact(function, device, schedule=schedule)(vectors(), COUNTS), expected)


def views_of_views(v: shoal.Vec[N], n):
    back, odd, window = v[::-1], v[1::2], v[n : n + 150]
    back[n] = 7.0
    odd[::-1][:50] *= 2.0
    window += back[:150]
    return v, odd[n], window[-1]


def overlapping_assignments(v: shoal.Vec[N], n):
    v[1:] = v[:-1] + 1
    v[:-3] = v[3:] * v[:-3]
    v += v[::-1]
    v[n:] = v[: N - n]
    v[:] = np.roll(v, n)
    return v


def rows_of_a_matrix(v: shoal.Vec[N], n):
    m = np.outer(v[:5], v)
    m[n % 5] -= m[2] * m[n % 5, 7]
    m[1:] = m[:-1]
    m[:, :5] += m[:, :5].T
    for line in m:
        line[n] = line[0]
    m.reshape(-1)[::7] = 0.5
    return m


def temporaries_outlive_their_sources(v: shoal.Vec[N], n):
    before, total = v * 2, 0.0
    for i in range(n):
        total += before[i]
        during = v + 1
        v[i + 1] = total
        total += during[i + 1]
    return before + v, total


def rotated_in_a_loop(v: shoal.Vec[N], n):
    old, now, new = v, v * 0.5, np.zeros(N)
    for i in range(n):
        new[1:-1] = 2 * now[1:-1] - old[1:-1] + now[2:]
        if i == 7:
            break
        old, now, new = now, new, old
    return old, now, new


def relax(u, times):
    for i in range(times):
        if u[i] > 1.0:
            return u * -1.0
        u[i] = u[i + 1]
    return u


def returned_by_a_helper(v: shoal.Vec[N], n):
    result = relax(v, n)
    result[0] = 5.0
    return result, v


def written_by_the_path_taken(v: shoal.Vec[N], n):
    other = np.zeros(N)
    either = v if n % 2 else other[::-1]
    either[n:] += 1.0
    return v, other


def swapped_in_some_passes(v: shoal.Vec[N], n):
    a, b = v, v * 2
    for i in range(n):
        if a[i] > 0:
            a, b = b, a
        a[i + 1] += b[i]
    return a, b


def swapped_on_some_paths_before_a_loop(v: shoal.Vec[N], n):
    a, b = v, v * 2
    if n % 2:
        a, b = b, a
    for i in range(n):
        a[i] += 1.0
        a, b = b, a
    return a, b


def rebound_where_its_alias_changed(v: shoal.Vec[N], n):
    a = b = v
    for _ in range(n):
        b = b + 1.0
    if n % 3:
        b[0] = 1.0
        a = np.ones(N)
    return a * 2, b


def alias_is_changed_and_not_used_again(v: shoal.Vec[N], n):
    a, last = v * 2, v
    for i in range(n):
        last = a
        a[i] = last[i + 1]
        a = a + 1.0
    return a


def shorter_with_each_pass(v: shoal.Vec[N], n):
    for _ in range(N - 20):
        v = 0.25 * v[1:] + 0.75 * v[:-1]
    while len(v) > n + 1:
        v = np.maximum(v[1:], v[:-1])[::-1]
    return v[0], v[-1], len(v)


def shorter_with_each_of_few_passes(v: shoal.Vec[N], n):
    for _ in range(3):
        v = v[1:] - v[:-1]
    return v


def as_long_as_the_path_says(v: shoal.Vec[N], n):
    a = v[: n + 1] * 2 if n % 2 else np.ones(N + 1)
    a[-1] = 3.0
    for _ in range(n // 2):
        a = a[1:]
    return np.sort(a)[0], a[-1], len(a)


@pytest.mark.parametrize(
    "function",
    [
        shorter_with_each_pass,
        shorter_with_each_of_few_passes,
        as_long_as_the_path_says,
        views_of_views,
        overlapping_assignments,
        rows_of_a_matrix,
        temporaries_outlive_their_sources,
        rotated_in_a_loop,
        returned_by_a_helper,
        written_by_the_path_taken,
        swapped_in_some_passes,
        swapped_on_some_paths_before_a_loop,
        rebound_where_its_alias_changed,
        alias_is_changed_and_not_used_again,
    ],
)
def test_views_and_aliases(device, function):
    assert_keeps_meaning(function, device)


def alias_changed_in_an_earlier_pass(v: shoal.Vec[N], n):
    a = b = v
    total = 0.0
    for i in range(n):
        total += a[0]
        b[0] += 1.0
        if i == 5:
            a, b = np.zeros(N), np.ones(N)
    return total


def changed_on_the_way_out(v, n):
    a = b = v * 2
    for _ in range(n):
        a, b = a + 1.0, b + 2.0
    if n < 5:
        b[0] = 1.0
        return a
    return b


def alias_changed_before_an_early_return(v: shoal.Vec[N], n):
    return changed_on_the_way_out(v, n)[0]


@pytest.mark.parametrize(
    "function", [alias_changed_in_an_earlier_pass, alias_changed_before_an_early_return]
)
def test_a_copy_that_has_missed_a_change_is_refused(function):
    with pytest.raises(shoal.CompileError, match="may be the same object"):
        shoal.kernel(function)(vectors(), COUNTS)


def itself_or_a_view(v: shoal.Vec[N], n):
    return (v if n > 3 else v[::-1]) is v


def itself_or_another(v: shoal.Vec[N], n):
    return (v if n > 3 else v + 1) is v


def reversed_in_each_pass(v: shoal.Vec[N], n):
    view = v
    for _ in range(n):
        view = view[::-1]
    return view is v


def small_or_large(v: shoal.Vec[N], n):
    small = np.zeros(3)
    return small is (small if n > 3 else v[:n])


def row_or_a_view(v: shoal.Row, n):
    return (v if n > 3 else v[::-1]) is v


def row_taken_up_in_a_loop(v: shoal.Row, n):
    view, later = v[1:], v[2:]
    for _ in range(n):
        view, later = later, v
    return view is v


def one_view_under_two_names(v: shoal.Row, n):
    a, b = v[1:], v[2:]
    for i in range(n):
        a = b = v[i:]
    return a is b


@pytest.mark.parametrize(
    "function",
    [
        itself_or_a_view,
        itself_or_another,
        reversed_in_each_pass,
        small_or_large,
        row_or_a_view,
        row_taken_up_in_a_loop,
        one_view_under_two_names,
    ],
)
def test_identity_that_depends_on_the_path_is_refused(function):
    with pytest.raises(shoal.CompileError, match="same object is known only at run time"):
        shoal.kernel(function)(vectors(), COUNTS)


def test_identity_that_does_not_depend_on_the_path(device):
    def compare(v: shoal.Vec[N], n):
        other = v
        for _ in range(n):
            other += 1
        return other is v, np.asarray(v) is v, v[:] is v, v[n:] is v, v.ravel() is v

    assert_keeps_meaning(compare, device)


def test_views_of_a_row_that_are_never_the_row(device):
    def compare(v: shoal.Row, n):
        chosen, rest = v[1:] if n > 3 else v[2:], v[1:]
        for _ in range(n):
            rest = rest[1:]
        return chosen is v, rest is v, rest is chosen, rest is not v

    results = shoal.kernel(compare, device=device)(vectors(), COUNTS)
    assert [set(each.tolist()) for each in results] == [{False}, {False}, {False}, {True}]


def test_many_views_may_go_round_in_a_loop(device):
    def rotate(v: shoal.Row, n, asks: shoal.Static):
        first = v[0:]
        views = [first] + [v[at:] for at in range(1, 120)]
        for _ in range(n):
            views = [*views[1:], views[0]]
        return views[1] is first if asks else views[0][0]

    kernel = shoal.kernel(rotate, device=device)
    assert_identical(kernel(vectors(), COUNTS, False), vectors().diagonal())
    with pytest.raises(shoal.CompileError, match="same object is known only at run time"):
        kernel(vectors(), COUNTS, True)


def test_an_array_that_grows_with_each_pass_is_refused():
    def grow(v: shoal.Vec[N], n):
        for i in range(n):
            v = np.concatenate((v, [i]))
        return v[-1]

    with pytest.raises(shoal.CompileError, match=r"shape \(200,\) on one path and .* \(201,\)"):
        shoal.kernel(grow)(vectors(), COUNTS)


@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_a_bad_index_fails_its_sample_and_blanks_its_results(device, schedule):
    def poke(v: shoal.Vec[1000], read, written, start):
        a = v * 2
        a[written] = a[read]
        a[start : start + 300] += 1.0
        return a, (a > 0).astype(np.int32)

    far = 2**40
    read = np.array([0, 999, 1000, -1000, -1001, far, 5, 5, 5, 5, 5])
    written = np.array([1, -1, 0, 999, 0, 0, 1000, -far, 7, 7, 7])
    start = np.array([0, 700, 0, 3, 0, 0, 0, 0, 701, far, 699])
    is_good = np.isin(COUNTS, (0, 1, 3, 10))
    kernel, arguments = exact(poke, device, schedule=schedule), (read, written, start)
    result = kernel.run(vectors(1000), *arguments)
    assert_identical(result.status, np.where(is_good, shoal.Status.DONE, shoal.Status.FAILED))
    floats, ints = np.full((11, 1000), np.nan), np.zeros((11, 1000), np.int32)
    good = (each[is_good] for each in (vectors(1000), *arguments))
    floats[is_good], ints[is_good] = interpreted(kernel, *good)
    assert_identical(result.value, (floats, ints))


def program_for(programs, function, *arguments):
    shoal.kernel(function, device="cpu", schedule="static")(*arguments)
    return programs[-1]


def sum_of_squares(a: shoal.Row, b: shoal.Row):
    return np.sum((a * b + 1) ** 2)


def doubled(v: shoal.Vec[1000], w: shoal.Vec[1000]):
    return v * 2


def differences(a: shoal.Row, b: shoal.Row):
    b[1:] = np.where(a[1:] > 0, a[1:] - a[:-1], 0.0)


def never_read(a: shoal.Row, b: shoal.Row):
    unread, carried = np.zeros(1000), a * 2
    for i in range(int(a[0] * 9)):
        unread[i] = b[i]
        carried = carried + 1
    return a[1]


@pytest.mark.parametrize("function", [sum_of_squares, doubled, differences, never_read])
def test_fused_and_dead_arrays_take_no_memory(programs, function):
    assert not program_for(programs, function, vectors(1000), vectors(1000, 1)).scratch.size


def tallied(x, n):
    bins = np.zeros(1000)
    for i in range(n):
        bins[i * i % 1000] += x
    return bins[n]


def test_arrays_that_live_one_after_another_share_memory(programs):
    def thrice(x, n):
        return tallied(tallied(tallied(x, n), n + 1), n + 2)

    sizes = [
        program_for(programs, f, vectors()[:, 0], COUNTS).scratch.size for f in (tallied, thrice)
    ]
    assert sizes == [8000, 8000]


def test_code_does_not_grow_with_the_arrays(programs):
    def size_for(length):
        def diffuse(x, n):
            u = np.arange(length) * x
            for i in range(n):
                u = u + 0.1 * (np.roll(u, 1) - 2 * u + np.roll(u, -1))
                u[i] = u[:-1].max()
            return np.sort(u)

        return len(list(values(program_for(programs, diffuse, 0.5, COUNTS).body)))

    assert size_for(30_000) < 1.2 * size_for(300)


def test_code_grows_slowly_with_the_swaps_on_some_paths(programs):
    def size_for(swaps):
        def shuffle(a: shoal.Vec[N], b: shoal.Vec[N], n):
            for bit in tuple(range(swaps)):
                if n >> bit & 1:
                    a, b = b[::-1], a
            return a

        assert_as_python(shuffle, "cpu", vectors(), vectors(seed=1), COUNTS)
        return len(list(values(programs[-1].body)))

    assert size_for(12) < 3 * size_for(6)


def test_a_long_formula_is_not_spelled_out_for_each_element_that_is_read(programs):
    def tree(v: shoal.Vec[160], n):
        for _ in tuple(range(32)):
            v = v[1:] + v[:-1]
        return v  # short enough for registers

    assert_as_python(tree, "cpu", vectors(160), COUNTS)
    assert len(list(values(programs[-1].body))) < 10_000


def test_an_array_stays_in_registers_if_loops_use_it_more_as_a_whole(device):
    def drifting(x, n):
        y = x + np.arange(40)
        for step in range(n):
            y = y * 0.5 + np.roll(y, 1) + y[step % 40]
        return y[n % 40]

    def counting(x, n):
        counts = np.zeros(40)
        for step in range(n):
            counts[(step * step) % 40] += x
        return counts.max()

    x, n = np.linspace(0, 1, 9), np.arange(9) * 7
    for function, is_stored in ((drifting, False), (counting, True)):
        kernel = shoal.kernel(function, device=device, math="exact")
        assert ("store_local" in kernel.source(x, n, target="ir")) == is_stored
        assert_identical(kernel(x, n), interpreted(kernel, x, n))


def test_sums_and_sorts_of_constants_stay_constants(device):
    def f(x):
        ends = np.cumsum(np.sort(np.arange(200)[::-1] % 3))
        for _ in range(ends[-1] - np.sum(ends[:140]) // 100):
            x = x + 1
        return x

    kernel = shoal.kernel(f, device=device)
    found = kernel.run(np.zeros(2))
    assert found.value.tolist() == [f(0.0)] * 2
    assert found.steps.tolist() == [0, 0]


def test_a_short_argument_goes_to_memory_in_a_loop(device):
    def f(v: shoal.Vec[100], n):
        for i in range(n):
            v[(i * 7) % 100] += v[i % 100]
        return v

    v, n = np.random.default_rng(0).random((9, 100)), np.arange(9) * 30
    kernel = shoal.kernel(f, device=device, math="exact")
    assert len(kernel.source(v, n, target="ir").splitlines()) < 100
    expected, v = interpreted(kernel, v.copy(), n), shoal.asarray(v, device)
    assert_identical(kernel(v, n, out=v), expected)


def waving(x, n, stop):
    u, old, new = np.zeros(200), np.zeros(200), np.zeros(200)
    u[100] = x
    for step in range(n):
        new[1:-1] = u[2:] + u[:-2] - 0.5 * old[1:-1]
        old, u, new = u, new, old
        assert step != stop
    return u + 2 * old + 4 * new


def spreading(x, n, stop):
    plate = np.outer(np.arange(18), np.arange(10)) * x
    for _ in range(2):
        for step in range(n):
            plate = np.roll(plate, 1, 0) - 0.5 * np.roll(plate, -1, 1)
            assert step != stop
        plate[0] += 1
    return plate.ravel()[:200]


@pytest.mark.parametrize(("function", "together"), [(waving, 600), (spreading, 360)])
@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_arrays_change_places_without_a_copy(device, function, together, schedule):
    kernel = shoal.kernel(function, device=device, math="exact", schedule=schedule)
    x, stop = np.linspace(1, 2, 45), np.where(np.arange(45) == 7, 3, -1)
    assert f"length={together}" in kernel.source(x, 5, stop, target="ir")
    for n in (0, 1, 5, 6):
        found, is_done = kernel.run(x, n, stop), (stop < 0) | (stop >= n)
        assert (found.status == shoal.Status.DONE).tolist() == is_done.tolist()
        assert_identical(found.value[is_done], interpreted(kernel, x[is_done], n, -1))


def test_a_slice_may_have_a_run_time_step(device):
    def sieve(n):
        is_prime = np.ones(300, bool)
        is_prime[:2] = False
        for i in range(2, n):
            is_prime[i * i :: i] = False
        return np.sum(is_prime)

    def halving(n):
        a, h = np.arange(64.0) * n, 1
        while h < 64:
            a[:: 2 * h] += a[h :: 2 * h]
            h *= 2
        return a[0] + np.sum(a[::-n])

    for function in (sieve, halving):
        assert_as_python(function, device, np.arange(1, 20))
    assert shoal.kernel(halving, device=device).run([0, 1]).status.tolist() == [2, 0]


def common_length(x):
    a, b, above = (np.arange(100) * x).astype(int) % 5, np.arange(100) % 4, np.zeros(101, int)
    for i in range(100):
        row = np.zeros(101, int)
        for j in range(100):
            row[j + 1] = above[j] + 1 if a[i] == b[j] else max(row[j], above[j + 1])
        above = row
    return above[-1]


def one_of_a_stencil(x):
    u = np.arange(1000.0) * x
    for _ in (1,) * 30:
        u = u * 0.5 + np.roll(u, 1) * np.roll(u, 2) * 1e-4
    return u[3]


@pytest.mark.parametrize("function", [common_length, one_of_a_stencil])
def test_code_does_not_grow_with_the_square_of_a_size(device, function):
    x = np.linspace(0.5, 2, 5)
    assert len(shoal.kernel(function).source(x, target="ir").splitlines()) < 1500
    assert_as_python(function, device, x)


def test_arrays_leave_registers_where_far_more_is_alive_than_they_hold(device):
    def with_stages(count):
        def extrapolate(v: shoal.Vec[100], n):
            for _ in range(n):
                stages = [v]
                for _ in tuple(range(count)):
                    stages.append(np.roll(stages[-1], 1) * 0.5 + stages[-1].max())
                v = sum(stage * stages[-1].min() for stage in stages) % 1.0
            return v

        return exact(extrapolate, device)

    for count, is_stored in ((2, False), (9, True)):
        kernel = with_stages(count)
        assert ("store_local" in kernel.source(vectors(100), COUNTS, target="ir")) == is_stored
        assert_identical(kernel(vectors(100), COUNTS), interpreted(kernel, vectors(100), COUNTS))


def bend(u):
    return np.roll(u, 1) - 2 * u + np.roll(u, -1)


def midpoint(v: shoal.Vec[N], n):
    u = v + 1
    u[n] = 0
    return bend(u + 0.1 * u) * n


def source_changed_before_the_reads(v: shoal.Vec[N], n):
    u = v + 1
    stage = u * 3
    u[n] = 0
    return bend(stage) + u


def source_changed_with_the_reads(v: shoal.Vec[N], n):
    u = v + 1
    for _ in range(n):
        u += 0.1 * bend(u * 3)
    return u


def stage_changed(v: shoal.Vec[N], n):
    u = v + 1
    u[n] = 0
    stage = u * 3
    stage[n + 1] = 7
    return bend(stage)


def stage_partly_from_an_earlier_pass(v: shoal.Vec[N], n):
    u, stage, total = v + 1, np.empty_like(v), 0.0
    for step in range(n):
        length = 10 if step else N
        stage[:length] = u[:length] * 0.5
        total += stage.max()
        u += 1
    return total


def stage_of_a_stage(v: shoal.Vec[N], n):
    u = v + 1
    u[n] = 0
    first = u * 3
    first_bent = bend(first)
    return bend(first - 0.5 * first_bent) if n > 4 else bend(u - first_bent)


@pytest.mark.parametrize(
    "function",
    [
        midpoint,
        source_changed_before_the_reads,
        source_changed_with_the_reads,
        stage_changed,
        stage_partly_from_an_earlier_pass,
        stage_of_a_stage,
    ],
)
def test_a_cheap_array_that_a_stencil_reads(device, function):
    assert_keeps_meaning(function, device)


def test_a_cheap_array_is_computed_again_and_not_stored(programs):
    assert program_for(programs, midpoint, vectors(), COUNTS).scratch.size == 8 * N


def test_code_that_names_each_element_loads_and_stores_it_once(programs):
    reactions = tuple(map(tuple, np.random.default_rng(0).integers(-N, N, (300, 3)).tolist()))

    def react(v: shoal.Vec[N], n):
        y = v + 1
        for step in range(n):
            for a, b, c in reactions:
                y[c] += 0.01 * y[a] * y[b]
            y[step] = 0
            y[1] -= y[2]
        return y

    assert_keeps_meaning(react, "cpu")
    accesses = [value.op for value in values(programs[0].body)]
    assert max(accesses.count("load_local"), accesses.count("store_local")) < N + 10
