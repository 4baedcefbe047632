"""The passes on a lane's own arrays. Each does its job, and spares a near miss."""

import os
import random

import pytest

from shoal._ir.nodes import LoopKind, values
from shoal._ir.program import Local
from shoal._ir.types import F64, I64
from shoal._passes.forward import forward_elements
from shoal._passes.join_loops import join_loops
from shoal._passes.pipeline import tighten
from shoal._passes.recompute import recompute_elements
from shoal._passes.rotate import rotate_arrays
from shoal._passes.scratch import lay_out
from shoal._passes.simplify import pruned
from shoal._passes.slide import slide_elements
from tests.passes.small import Small, applied, loops_of, ops

N = 8
PLACES = (0, 1, 3)


@pytest.fixture
def s():
    return Small()


def squares(s, x):
    return s.local(N, lambda at: s.add(s.mul(at, at), x))


def test_forward_spares_a_load_at_hand_and_a_store_that_is_overwritten(s):
    i = s.input()
    a = squares(s, i)
    s.put(a, i, 5)
    s.put(a, s.add(i, 1), 6)
    s.put(a, i, s.add(s.get(a, i), 1))
    function = s.function(s.digest(a))
    before, after = ops(function), ops(applied(forward_elements, function, PLACES))
    assert (before - after).keys() >= {"load_local", "store_local"}


@pytest.mark.parametrize(
    "between",
    [
        lambda s, a, i, j: s.put(a, j, 6),
        lambda s, a, i, j: s.put(a, 1, 6),
        lambda s, a, i, j: s.each(j, lambda at: s.put(a, at, 6)),
        lambda s, a, i, j: guarded_put(s, s.lt(j, 2), a, i, 6),
    ],
    ids=["another index", "a constant one", "a loop", "a branch"],
)
def test_forward_loads_again_after_a_store_that_may_have_met_it(s, between):
    i, j = s.input(), s.input()
    a = squares(s, i)
    s.put(a, i, 5)
    between(s, a, i, j)
    assert ops(applied(forward_elements, s.function(s.get(a, i)), PLACES, PLACES))["load_local"]


def guarded_put(s, condition, *access):
    with s.when(condition):
        s.put(*access)


@pytest.mark.parametrize(
    "read", [lambda s, a, j: s.get(a, j), lambda s, a, j: s.digest(a)], ids=["a load", "a loop"]
)
def test_forward_keeps_a_store_that_may_be_read(s, read):
    i, j = s.input(), s.input()
    a = squares(s, i)
    s.put(a, i, 50)
    seen = read(s, a, j)
    s.put(a, i, 60)
    assert ops(applied(forward_elements, s.function(seen), PLACES, PLACES))["store_local"] == 3


@pytest.mark.parametrize(("ahead", "count"), [(0, 1), (-1, 1), (1, 2)])
def test_loops_join_unless_the_second_reads_ahead(s, ahead, count):
    x = s.input()
    a = squares(s, x)
    s.put(a, 0, 9)
    s.each(N - 1, lambda at: s.put(a, at, s.mul(at, x)), start=1)
    total = s.each(
        N - 1, lambda at, t: [s.add(s.mul(t, 3), s.get(a, s.add(at, ahead)))], 0, start=1
    )
    assert len(loops_of(applied(join_loops, s.function(*total), PLACES))) == 1 + count


@pytest.mark.parametrize("obstacle", ["the first's result", "another length", "a store", "a check"])
def test_loops_stay_apart(s, obstacle):
    x, a = s.input(), Local(0, N)
    (last,) = s.each(N, lambda at, t: [s.put(a, at, s.add(at, x)) or s.add(t, at)], x)
    if obstacle == "a store":
        s.put(a, 2, 40)

    def second(at, total):
        if obstacle == "a check":
            s.require(s.ne(at, x))
        return [s.add(s.mul(total, last if "result" in obstacle else 3), s.get(a, at))]

    function = s.function(*s.each(N - ("length" in obstacle), second, 0))
    assert len(loops_of(applied(join_loops, function, (*PLACES, 20)))) == 2


def stencil(s, change=lambda a, at, j: None):
    n, j = s.input(), s.input()
    a = squares(s, j)

    def body(at, total):
        left, middle, right = (s.get(a, s.add(at, offset)) for offset in (-1, 0, 1))
        change(a, at, j)
        return [s.add(s.mul(total, left), s.sub(middle, right))]

    function = s.function(*s.each(n, body, 1, start=1))
    after = applied(lambda f: pruned(slide_elements(f)), function, (0, 1, 2, N - 1), PLACES)
    return ops(loops_of(after)[1])["load_local"]


def test_slide_loads_each_element_of_a_stencil_once(s):
    assert stencil(s) == 1


def test_slide_hands_on_what_the_pass_has_stored(s):
    assert stencil(s, lambda a, at, j: s.put(a, at, s.mul(at, j))) == 1


def test_slide_loads_again_what_may_have_been_stored(s):
    assert stencil(s, lambda a, at, j: s.put(a, j, 99)) == 3
    s = Small()
    assert stencil(s, lambda a, at, j: guarded_put(s, s.lt(at, j), a, at, 99)) == 2


@pytest.mark.parametrize("source_changes", ["never", "before", "meanwhile"])
def test_recompute_needs_the_sources_to_last(s, source_changes):
    h = s.input(F64)
    y = s.local(N, lambda at: s.b.cast(at, F64))
    cheap = s.local(N, lambda at: s.mul(h, s.get(y, at, F64)))
    if source_changes == "before":
        s.put(y, 3, h)

    def body(at, total):
        if source_changes == "meanwhile":
            s.put(y, at, total)
        return [s.add(total, s.mul(s.get(cheap, at, F64), s.get(cheap, s.sub(at, 1), F64)))]

    after = applied(recompute_elements, s.function(*s.each(N, body, h, start=1)), (0.5, -3.0))
    is_stored = any(value.attr == cheap for value in values(after.body))
    assert is_stored == (source_changes != "never")


def rotated(function):
    rotate_arrays(function.body)
    return function


@pytest.mark.parametrize("obstacle", [None, "samples leave apart", "read after", "a part"])
def test_rotate_replaces_a_copy_of_the_whole_by_offsets(s, obstacle):
    n = s.input()
    state = squares(s, n)

    def one_pass(_):
        new = s.local(N, lambda at: s.add(s.get(state, at), s.get(state, s.sub(N - 1, at))))
        s.each(N - (obstacle == "a part"), lambda at: s.put(state, at, s.get(new, at)))
        if obstacle == "read after":
            s.put(state, 0, s.get(new, 1))

    passes = s.and_(s.get(state, 0), 3) if obstacle == "samples leave apart" else n
    s.each(passes, one_pass, kind=LoopKind.COUNTED)
    after = applied(rotated, s.function(s.digest(state)), range(5))
    assert len(loops_of(after)) == (5 if obstacle else 4)


def test_arrays_share_scratch_once_one_is_done_with(s):
    first = squares(s, s.input())
    total = s.digest(first)
    second, floats = squares(s, total), s.local(N, lambda at: 1.0, F64)
    starts, size = lay_out(s.function(s.digest(second), s.digest(floats, F64)).body)
    assert starts[first] == starts[second] != starts[floats] and size == 2 * 8 * N


def test_an_array_that_each_pass_reads_keeps_its_scratch(s):
    lasting, made = squares(s, s.input()), []

    def one_pass(at, total):
        made.append(squares(s, s.add(total, s.digest(lasting))))
        return [s.digest(made[0])]

    starts, _ = lay_out(s.function(*s.each(3, one_pass, 0)).body)
    assert abs(starts[lasting] - starts[made[0]]) >= N * I64.bits // 8


def random_accesses(s, rng):
    """Loops and straight code that load and store near one another, some of it in branches."""
    j = s.input()
    arrays = [s.local(N + 4, lambda at, k=k: s.add(s.mul(at, k), j)) for k in (3, 5)]

    def statements(places, total):
        for _ in range(rng.randint(1, 4)):
            array, place = rng.choice(arrays), rng.choice(places)()
            condition = s.lt(s.and_(total, 3), j) if rng.random() < 0.2 else s.le(0, 0)
            with s.when(condition):
                if rng.random() < 0.4:
                    s.put(array, place, s.add(total, 1))
                    continue
                loaded = s.add(s.mul(total, 3), s.get(array, place))
            total = s.select(condition, loaded, total)
        return total

    def in_a_pass(at, total):
        near = [lambda: s.add(at, rng.randint(0, 3))] * 8 + [
            lambda: s.sub(N + rng.randint(0, 2), at)
        ]
        return [statements([*near, *fixed], total)]

    fixed, totals = [lambda: rng.randint(0, 3), lambda: s.add(j, rng.randint(0, 2))], []
    for _ in range(rng.randint(2, 4)):
        is_loop = rng.random() < 0.8
        totals += s.each(N, in_a_pass, j) if is_loop else [statements(fixed, j)]
    return s.function(*totals, *map(s.digest, arrays[: rng.randint(0, 2)]))


@pytest.mark.parametrize("part", range(2))
def test_random_accesses_keep_their_meaning(part):
    for seed in range(part, int(os.environ.get("SHOAL_TEST_KERNELS", 60)), 2):
        applied(tighten, random_accesses(Small(), random.Random(seed)), PLACES)
