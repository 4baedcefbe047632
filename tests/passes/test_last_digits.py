"""The passes that keep a clock's steps, and find where a last digit matters."""

import pytest

from shoal._ir.nodes import const, values
from shoal._ir.ops import OF_SHARED_FLOAT
from shoal._ir.types import F32, F64, I64
from shoal._passes.cancelling import cancelling_sums
from shoal._passes.clocks import rebase_clocks
from shoal._passes.edges import is_whole, near_edges
from shoal._passes.set_clocks import compare_set_clocks
from shoal._passes.simplify import pruned
from tests.passes.small import Small, applied, loops_of, outcome


@pytest.fixture
def s():
    return Small()


def shared(s):
    return s.b.emit("cast", s.input(F64), type=F32, attr=OF_SHARED_FLOAT)


@pytest.mark.parametrize("start", [0.0, -3.0, 1.7e9])
def test_a_clock_keeps_its_steps_with_no_float64_in_the_loop(s, start):
    t0, t1, dt = shared(s), shared(s), shared(s)

    def step(t, count):
        following = s.add(t, dt)
        return s.lt(following, t1), following, s.add(count, 1)

    end, count = s.repeat(step, t0, 0)
    after = pruned(rebase_clocks(s.function(s.sub(end, t0), count)))
    assert outcome(after, start, start + 30, 0.25)[0] == [30, 120]
    (loop,) = loops_of(after)
    moving = {c.inside for c in loop.carried}
    for value in values(loop.body):
        moving |= {value} if moving.intersection(value.args) else set()
    assert F64 not in {value.type for value in moving}


def test_an_offset_from_a_shared_start_comes_back_whole(s):
    t0, since = shared(s), s.input(F32)
    after = rebase_clocks(s.function(s.sub(s.add(t0, since), t0)))
    assert outcome(after, 1.7e9, 0.5)[0] == [0.5]


def test_a_clock_that_is_set_on_some_passes_keeps_its_time(s):
    t0, dt, last = shared(s), shared(s), s.input()

    def step(i, t):
        return [s.select(s.le(i, last), s.add(t0, s.mul(s.b.cast(i, F32), dt)), t)]

    (end,) = s.each(9, step, t0)
    after = pruned(compare_set_clocks(s.function(s.sub(end, t0), s.lt(end, 0.0))))
    for start, count in ((1.7e9, 6), (-3.0, 6), (-3.0, 8), (0.0, 4), (1.7e9, -1)):
        since = 0.375 * max(count, 0)
        assert outcome(after, start, 0.375, count)[0] == [since, start + since < 0]


def test_a_variable_that_is_scaled_is_no_clock(s):
    t0 = shared(s)
    (end,) = s.each(5, lambda _, t: [s.mul(t, 1.1)], t0)
    after = applied(rebase_clocks, s.function(s.sub(end, t0)), (0.3, 1.7e9))
    assert len(loops_of(after)[0].carried) == 2


@pytest.mark.parametrize(
    ("use", "is_edge"),
    [
        (lambda s, x: s.floor(x), True),
        (lambda s, x: s.b.cast(x, I64), True),
        (lambda s, x: s.acos(x), True),
        (lambda s, x: s.eq(x, 1.0), True),
        (lambda s, x: s.sqrt(s.sub(1.0, x)), True),
        (lambda s, x: s.sqrt(x), False),
        (lambda s, x: s.floor(s.sin(x)), False),
        (lambda s, x: s.ne(x, x), False),
    ],
)
def test_what_ends_at_an_edge(s, use, is_edge):
    total = s.add(s.mul(s.input(F64), s.input(F64)), s.input(F64))
    assert (total in near_edges(s.function(use(s, total)).body)) == is_edge


def test_a_compared_quotient_is_near_an_edge_if_its_divisor_is_a_constant(s):
    x, y = s.input(F64), s.input(F64)
    scaled, free, clipped = s.div(x, 49.0), s.div(x, y), s.div(x, 7.0)
    function = s.function(
        s.lt(scaled, 1.0), s.lt(free, 1.0), s.select(s.lt(clipped, y), clipped, y)
    )
    assert near_edges(function.body) == {scaled}


def test_an_edge_does_not_reach_far_back(s):
    chain = [s.input(F64)]
    for _ in range(40):
        chain.append(s.add(s.mul(chain[-1], 0.3), 0.1))
    found = near_edges(s.function(s.floor(chain[-1])).body)
    assert chain[-5] in found and chain[5] not in found


def test_whole_numbers(s):
    count, x = s.b.cast(s.input(), F64), s.input(F64)
    assert all(map(is_whole, (count, s.rint(x), s.add(s.mul(count, 2.0), 1.0))))
    assert not any(map(is_whole, (x, s.add(count, 0.5), s.mul(count, x))))


@pytest.mark.parametrize(
    ("build", "may_cancel"),
    [
        (lambda s, a, b: s.sub(s.mul(a, a), s.mul(b, b)), True),
        (lambda s, a, b: s.add(s.mul(a, b), s.mul(b, b)), True),
        (lambda s, a, b: s.sub(s.mul(a, 3.0), s.mul(b, 3.0)), True),
        (lambda s, a, b: s.sub(p := s.mul(a, 4097.0), s.sub(p, a)), True),
        (lambda s, a, b: s.add(s.mul(a, a), s.mul(b, b)), False),
        (lambda s, a, b: s.sub(s.mul(a, 3.0), s.mul(b, 5.0)), False),
        (lambda s, a, b: s.sub(s.mul(a, a), b), False),
    ],
)
def test_which_sums_may_cancel(s, build, may_cancel):
    total = build(s, s.input(F64), s.input(F64))
    assert (total in cancelling_sums(s.function(total))) == may_cancel


def test_the_start_of_a_longer_sum_does_not_count(s):
    a, b, c = (s.input(F64) for _ in range(3))
    assert not cancelling_sums(s.function(s.add(s.add(s.mul(a, b), s.mul(b, c)), s.mul(a, c))))


@pytest.mark.parametrize("feeds_back", [False, True])
def test_a_term_of_a_recurrence_does_not_count(s, feeds_back):
    a, b = s.input(F64), s.input(F64)

    def step(at, state):
        x = state if feeds_back else s.add(a, s.b.cast(at, F64))
        return [s.add(s.sub(s.mul(x, x), s.mul(b, b)), a if feeds_back else state)]

    function = s.function(*s.each(9, step, const(F64, 0.5)))
    assert len(cancelling_sums(function)) == (not feeds_back)
