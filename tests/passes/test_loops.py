"""The passes that prune, and that lighten loops. Each does its job, and spares a near miss."""

from dataclasses import replace

import numpy as np
import pytest

from shoal._ir.analysis import is_rare, use_counts
from shoal._ir.liveness import most_live_words
from shoal._ir.nodes import FALSE, LoopKind, const, values
from shoal._ir.types import F32, F64, I8, I64, U64
from shoal._passes.exits import lighten_exits
from shoal._passes.order import depth_first
from shoal._passes.phases import settle_phases
from shoal._passes.ranges import use_ranges
from shoal._passes.reuse import reuse_across_passes
from shoal._passes.rings import shorten_rings
from shoal._passes.simplify import pruned, simplify
from shoal._passes.tabulate import tabulate
from tests.passes.small import Small, applied, loops_of, ops

FEW = (-1, 0, 1, 2, 5, 9)
EXTREMES = (-(2**63), -7, -1, 0, 1, 3, 7, 2**63 - 1)
TABLE = [np.array([3, 1, 4, 1, 5, 9, 2, 0])]


@pytest.fixture
def s():
    return Small()


def then_pruned(run):
    return lambda function: pruned(run(function))


def test_prune_drops_values_variables_and_arrays_that_nothing_reads(s):
    n = s.input()
    s.local(4, lambda at: s.xor(at, n))
    total, _ = s.each(n, lambda at, a, b: [s.add(a, at), s.mul(b, 3)], 0, 1)
    after = applied(pruned, s.function(total), FEW)
    assert not {"mul", "xor", "store_local"} & {*ops(after)}
    assert [len(loop.carried) for loop in loops_of(after)] == [2]


def test_prune_keeps_checks_stores_and_steps(s):
    n, row = s.input(), s.buffer()
    s.each(n, lambda at: None, kind=LoopKind.COUNTED)
    s.each(2, lambda at: s.put(row, at, n))
    s.require(s.ne(n, 2))
    assert len(loops_of(applied(pruned, s.function(), FEW, TABLE))) == 2


def test_simplify_hoists_what_no_pass_changes(s):
    n, table = s.input(), s.buffer()

    def body(at, total, same):
        return [s.add(total, s.add(s.mul(same, same), s.get(table, s.sub(n, 1)))), same]

    after = applied(simplify, s.function(*s.each(n, body, 0, n)), range(-2, 9), TABLE)
    (loop,) = loops_of(after)
    assert not {"mul", "load"} & {*ops(loop)} and len(loop.carried) == 2


def test_simplify_hoists_neither_a_guarded_load_nor_what_passes_write(s):
    n, table = s.input(), s.buffer()
    array = s.local(1, lambda at: n)

    def body(at, total):
        s.put(array, 0, s.add(s.get(array, 0), 1))
        with s.when(is_inside := s.lt(s.add(n, at), 8)):
            entry = s.get(table, n)
        return [s.select(is_inside, s.add(total, entry), total)]

    function = s.function(*s.each(3, body, 0), s.get(array, 0))
    assert {"load", "load_local"} <= {
        *ops(loops_of(applied(simplify, function, (0, 6, 99), TABLE))[1])
    }


def search(s, found):
    """`for at in range(n): if table[at] == 5: result = found(at, entry); break`"""
    n, table = s.input(), s.buffer()

    def step(at, result):
        following, entry = s.add(at, 1), s.get(table, at)
        is_hit = s.eq(entry, 5)
        again = s.and_(s.not_(is_hit), s.lt(following, n))
        return again, following, s.select(is_hit, found(at, entry), result)

    return s.function(s.repeat(step, 0, -1, enter=s.lt(0, n))[1])


def test_exits_works_out_after_a_loop_what_its_break_assigns(s):
    function = search(s, lambda at, entry: s.mul(at, 10))
    (loop,) = loops_of(applied(then_pruned(lighten_exits), function, range(-1, 9), TABLE))
    assert not {"select", "mul"} & {*ops(loop)}


def test_exits_does_not_repeat_a_load_of_what_has_been_written_since(s):
    n, array = s.input(), s.local(8, lambda at: at)

    def step(at, result):
        entry = s.get(array, at)
        s.put(array, at, 77)
        return s.not_(is_hit := s.le(n, entry)), s.add(at, 1), s.select(is_hit, entry, result)

    after = applied(then_pruned(lighten_exits), s.function(s.repeat(step, 0, -1)[1]), range(8))
    assert ops(after)["load_local"] == 1


@pytest.mark.parametrize(("tested", "squares"), [("new", 1), ("other", 2)])
def test_reuse_hands_on_the_square_that_the_test_has_taken(s, tested, squares):
    c = s.input(F64)

    def step(x):
        new = s.add(s.mul(x, x), c)
        probe = new if tested == "new" else s.sub(new, 0.25)
        return s.lt(s.mul(probe, probe), 4), new

    function = s.function(*s.repeat(step, c))
    (loop,) = loops_of(applied(then_pruned(reuse_across_passes), function, (0.3, 0.5, 3.0)))
    assert ops(loop)["mul"] == squares


def test_reuse_loads_nothing_for_a_sample_that_stays_out(s):
    start, table = s.input(), s.buffer()

    def step(at, total):
        following = s.add(at, 1)
        return s.ne(s.get(table, following), 0), following, s.add(total, s.get(table, at))

    function = s.function(*s.repeat(step, start, 0, enter=s.lt(start, 7)))
    (loop,) = loops_of(applied(then_pruned(reuse_across_passes), function, (0, 6, 7, 99), TABLE))
    assert ops(loop)["load"] == 1


@pytest.mark.parametrize(("ahead", "checks"), [(0, 0), (1, 1), (-1, 1)])
def test_ranges_drops_only_the_checks_that_must_pass(s, ahead, checks):
    n = s.input()

    def body(at, total):
        index = s.add(at, ahead)
        s.require(s.and_(s.le(0, index), s.lt(index, n)))
        return [s.add(total, index)]

    function = s.function(*s.each(n, body, 0, kind=LoopKind.COUNTED))
    assert ops(applied(use_ranges, function, FEW))["check"] == checks


@pytest.mark.parametrize("type", [I8, I64, U64])
def test_ranges_knows_that_a_sum_may_wrap(s, type):
    n = s.input(type)
    function = s.function(s.lt(n, s.add(n, 1)), s.le(s.sub(n, 1), n), s.le(0, s.abs(n)))
    applied(use_ranges, function, (*EXTREMES, 127, -128))


def test_ranges_narrows_a_division_of_small_numbers_alone(s):
    a, b = s.input(), s.input()
    divisor = s.add(s.and_(b, 255), 1)
    function = s.function(s.quot(s.and_(a, 0xFFFF), divisor), s.quot(a, divisor))
    after = applied(use_ranges, function, EXTREMES, EXTREMES)
    small, large = (value.type.bits for value in values(after.body) if value.op == "quot")
    assert small < large == 64


@pytest.mark.parametrize(("stride", "is_shortened"), [(1, True), (-1, True), (1000, False)])
def test_rings_divides_rarely_and_is_right_wherever_the_index_starts(s, stride, is_shortened):
    start, n = s.input(), s.input()
    function = s.function(*s.each(9, lambda at, i: [s.rem(s.add(i, stride), n)], start))
    after = applied(shorten_rings, function, EXTREMES, [each for each in EXTREMES if each])
    (division,) = (value for value in values(after.body) if value.op == "rem")
    assert is_rare(division.guard) == is_shortened


def series(s, count, term, type=F64):
    x = s.input(type)

    def body(at, total):
        return [s.add(total, s.mul(x, term(s.b.cast(at, type), x)))]

    return s.function(*s.each(count, body, const(type, 0), start=1, kind=LoopKind.FIXED))


def tabulated(function, keeps_bits=True, rel=0.0):
    return ops(applied(lambda f: pruned(tabulate(f, keeps_bits)), function, (0.5, -3.0), rel=rel))


def test_tabulate_looks_up_what_depends_on_the_pass_alone(s):
    found = tabulated(series(s, 20, lambda k, x: s.div(1, s.sqrt(k))))
    assert (found["lookup"], found["div"], found["sqrt"]) == (1, 0, 0)


@pytest.mark.parametrize(
    ("count", "term"),
    [
        (20, lambda s, k, x: s.div(x, k)),
        (300, lambda s, k, x: s.div(1, k)),
        (20, lambda s, k, x: s.div(1, s.sub(k, 19))),
        (20, lambda s, k, x: s.sin(k)),
    ],
    ids=["the sample's", "long", "a pole", "not rounded correctly"],
)
def test_tabulate_leaves_the_rest_to_the_kernel(s, count, term):
    assert not tabulated(series(s, count, lambda k, x: term(s, k, x)))["lookup"]


@pytest.mark.parametrize(("type", "tables"), [(F32, 1), (F64, 0)])
def test_tabulate_works_out_functions_in_float32_alone(s, type, tables):
    function = series(s, 20, lambda k, x: s.sin(k), type)
    assert tabulated(function, keeps_bits=False, rel=1e-5)["lookup"] == tables


def settled(function):
    body, result = settle_phases(function.body, *function.results)
    return pruned(
        replace(function, body=body, outputs=[function.outputs[0]._replace(parts=(result,))])
    )


@pytest.mark.parametrize(
    ("turn", "variables"),
    [
        (lambda s, flag, total: s.not_(flag), 2),
        (lambda s, flag, total: FALSE, 2),
        (lambda s, flag, total: s.lt(total, 20), 3),
    ],
    ids=["turned over", "restored", "by the data"],
)
def test_phases_removes_a_flag_with_a_period(s, turn, variables):
    def body(at, flag, total):
        return [turn(s, flag, total), s.select(flag, s.mul(total, 3), s.add(total, at))]

    function = s.function(s.each(s.input(), body, FALSE, 1)[1])
    (loop,) = loops_of(applied(settled, function, range(-1, 10)))
    assert len(loop.carried) == variables


def reordered(function):
    return replace(
        function, body=depth_first(function.body, use_counts(function.body, function.results))
    )


def sum_of_squares(s, x, count):
    terms = [s.add(x, at + 1) for at in range(count)]
    total = x
    for square in [s.mul(term, term) for term in terms]:
        total = s.add(total, square)
    return total


def test_order_shortens_lives_where_that_gains_much(s):
    function = s.function(sum_of_squares(s, s.input(), 100))
    assert most_live_words(applied(reordered, function, FEW).body) * 10 < most_live_words(
        function.body
    )


def test_order_leaves_what_fits_the_registers(s):
    function = s.function(sum_of_squares(s, s.input(), 20))
    assert applied(reordered, function, FEW).body == function.body


def test_order_keeps_checks_and_accesses_in_turn(s):
    x, row = s.input(), s.buffer()
    first = s.get(row, 0)
    s.put(row, 0, x)
    s.require(s.ne(x, 2))
    s.put(row, 1, x)
    function = s.function(s.add(sum_of_squares(s, x, 100), first))
    assert applied(reordered, function, FEW, TABLE).body != function.body


def test_order_frees_values_early_in_a_run_that_spills(s):
    """Two sums share their terms, and the second is written after all of the first."""
    x = s.input()
    terms, first, second = [], x, x
    for at in range(200):
        terms.append(s.add(x, at + 1))
        first = s.add(first, terms[-1])
    for term in terms:
        second = s.sub(second, term)
    function = s.function(first, second)
    assert most_live_words(function.body, function.results) > 400
    assert most_live_words(applied(reordered, function, FEW).body, function.results) < 20
