"""The passes that choose roundings and routines. Each does its job, and spares a near miss."""

from dataclasses import replace

import pytest

from shoal._ir.nodes import const, values
from shoal._ir.ops import AS_POLYNOMIAL
from shoal._ir.types import F32, F64, I64
from shoal._passes.approximate import approximate
from shoal._passes.balance import balance
from shoal._passes.expand import expand
from shoal._passes.fast_math import relax
from shoal._passes.multiply_adds import place_multiply_adds
from shoal._passes.simplify import pruned
from tests.passes.small import Small, applied, ops

SOME = (0.3, 1.7, 49.0)


@pytest.fixture
def s():
    return Small()


def ops_after(run, function, count, rel=0.0):
    return ops(applied(lambda f: pruned(run(f)), function, *[SOME] * count, rel=rel))


@pytest.mark.parametrize("op", ["add", "sub"])
@pytest.mark.parametrize("side", [0, 1])
def test_fuse_takes_a_product_on_either_side(s, op, side):
    x, y, z = (s.input(F64) for _ in range(3))
    pair = [s.mul(x, y), s.add(z, 0.1)][:: 1 - 2 * side]
    found = ops_after(place_multiply_adds, s.function(getattr(s, op)(*pair)), 3, rel=1e-12)
    assert (found["fma"], found["mul"]) == (1, 0)


def test_fuse_leaves_integers_and_a_product_that_is_needed_anyway(s):
    x, y = s.input(F64), s.input(F64)
    product, n = s.mul(x, y), s.b.cast(x, I64)
    assert not ops_after(
        place_multiply_adds, s.function(s.add(product, x), product, s.add(s.mul(n, n), n)), 2
    )["fma"]


def test_fuse_keeps_the_zero_of_a_product_less_itself(s):
    product = s.mul(s.input(F64), s.input(F64))
    assert not ops_after(place_multiply_adds, s.function(s.sub(product, product)), 2)["fma"]


def test_fast_math_replaces_quotients_roots_and_powers(s):
    x, y = s.input(F64), s.input(F64)
    results = s.div(x, 3), s.div(x, s.sqrt(y)), s.pow(x, 5), s.pow(x, 11), s.pow(2, y)
    found = ops_after(relax, s.function(*results), 2, rel=1e-15)
    assert not {"div", "sqrt", "pow"} & {*found} and found["fast_div_sqrt"] == found["exp2"] == 1


@pytest.mark.parametrize(("run", "type"), [(relax, F64), (approximate, F32)])
def test_a_quotient_stays_exact_on_its_way_to_a_whole_number(s, run, type):
    x = s.input(type)
    function = s.function(s.floor(s.div(x, 49)), s.div(s.rint(x), 10))
    assert ops_after(run, function, 1)["div"] == 2


def test_fast_math_divides_where_the_reciprocal_would_overflow(s):
    assert ops_after(relax, s.function(s.div(s.mul(s.input(F64), 1e-300), 1e-310)), 1)["div"]


@pytest.mark.parametrize("type", [F32, F64])
def test_approximate_spells_out_float32_alone(s, type):
    x, y = s.input(type), s.input(type)
    results = s.exp(s.mul(x, -0.5)), s.log(x), s.div(x, y), s.pow(x, -1.5), s.hypot(x, y)
    found = ops_after(approximate, s.function(*results), 2, rel=1e-5)
    rough = {op.removeprefix("approximate_") for op in found if op.startswith("approximate_")}
    assert rough == ({"exp2", "log2", "reciprocal", "rsqrt", "sqrt"} if type is F32 else set())


@pytest.mark.parametrize(("sines", "is_shared"), [(1, False), (8, True)])
def test_balance_moves_some_sines_of_a_loop_that_is_full_of_them(s, sines, is_shared):
    def body(at, x):
        for _ in range(sines):
            x = s.approximate_sin(x)
        return [x]

    x = s.input(F32)
    outside = [s.approximate_cos(s.add(x, at)) for at in range(8)]
    after = applied(balance, s.function(*s.each(3, body, x), *outside), SOME)
    moved = [value.op for value in values(after.body) if value.attr == AS_POLYNOMIAL]
    assert bool(moved) == is_shared and len(moved) < sines and "approximate_cos" not in moved


def test_expand_inlines_routines_within_routines_and_under_the_guard(s):
    def routine(value):
        r = Small()
        if value.op == "hypot":
            x, y = r.input(F64), r.input(F64)
            return r.function(r.sqrt(r.add(r.pow(x, 2), r.pow(y, 2))))
        if value.op == "pow":
            x = r.input(F64)
            r.require(r.lt(x, 0))
            return r.function(r.mul(x, x))
        return None

    def expanded(function):
        body, results = expand(function.body, function.results, routine)
        return replace(
            function, body=body, outputs=[function.outputs[0]._replace(parts=(*results,))]
        )

    x = s.get(s.buffer(), 0, F64)
    with s.when(is_large := s.lt(1, x)):
        length = s.hypot(x, s.sin(x))
    function = s.function(s.select(is_large, length, const(F64, 7)))
    after = applied(expanded, function, [[each] for each in SOME], rel=1e-15)
    assert not {"hypot", "pow", "check"} & {*ops(after)} and ops(after)["sin"] == 1
    assert {value.guard.op for value in values(after.body) if value.op == "mul"} == {"lt"}
