"""The lowering of Python's ints, against Python's own arithmetic."""

import itertools

import pytest

from shoal._ir.nodes import const, values
from shoal._ir.ops import is_pythons
from shoal._ir.program import Control
from shoal._ir.types import F64, I64
from shoal._passes.python_ints import lower_python_ints, may_overflow
from shoal._passes.simplify import pruned
from tests.passes.small import Runner, Small, loops_of, ops, outcome

SOME = (0, -1, 7, 3_037_000_500, -(2**40) - 1, 2**63 - 1, -(2**63))
SITE = 0


@pytest.fixture
def s():
    return Small()


def lowered(function, integer_bits=None):
    after = pruned(lower_python_ints(function, integer_bits or {}))
    assert not any(map(is_pythons, values(after.body)))
    return after


def warns(function, *operands):
    runner = Runner(operands)
    runner.block(function.body)
    return runner.control == {Control.FIRST_FAILURE: SITE + 1}


def test_a_mask_needs_no_test(s):
    after = lowered(s.function(s.and_(s.mul(s.input(), s.input(), attr=SITE), 0xFFFF)))
    assert set(ops(after)) == {"input", "mul", "and"}
    for x, y in itertools.product(SOME, SOME):
        assert outcome(after, x, y)[0] == [x * y & 0xFFFF]


def test_small_arguments_need_no_test(s):
    function = s.function(s.mul(s.input(), s.input(), attr=SITE))
    assert may_overflow(function)
    assert set(ops(lowered(function, {0: 31, 1: 31}))) == {"input", "mul"}


def test_numpys_ints_are_left_alone(s):
    function = s.function(s.mul(s.input(), s.input()))
    assert not may_overflow(function)
    assert lower_python_ints(function, {}) is function


def test_a_float_a_comparison_and_a_remainder_see_the_whole_product(s):
    product, modulus = s.mul(s.input(), s.input(), attr=SITE), 2**61 - 1
    uses = s.b.cast(product, F64), s.lt(product, 5), s.rem(product, modulus, attr=SITE)
    after = lowered(s.function(*uses))
    for x, y in itertools.product(SOME[:-1], SOME[:-1]):
        assert outcome(after, x, y)[0] == [pytest.approx(float(x * y)), x * y < 5, x * y % modulus]
        assert not warns(after, x, y)


@pytest.mark.parametrize("op", ["add", "sub", "mul"])
def test_a_result_is_reported_if_and_only_if_it_wraps(s, op):
    after = lowered(s.function(getattr(s, op)(s.input(), s.input(), attr=SITE)))
    for x, y in itertools.product(SOME, SOME):
        exact = getattr(x, f"__{op}__")(y)
        assert outcome(after, x, y)[0] == [const(I64, exact).attr]
        assert warns(after, x, y) != I64.holds(exact)


def test_a_long_formula_tests_only_its_terms(s):
    x, y, total = s.input(), s.input(), 2**55
    for factor in range(2, 9):
        total = s.add(total, s.sub(s.mul(x, factor, attr=SITE), y, attr=SITE), attr=SITE)
    after = lowered(s.function(total))
    assert "xor" not in ops(after)
    edges = (
        *SOME,
        *(sign * 2**bits + at for sign in (1, -1) for bits in (48, 56, 58) for at in (-1, 0)),
    )
    for x, y in itertools.product(edges, edges):
        exact = 2**55 + 35 * x - 7 * y
        assert outcome(after, x, y)[0] == [const(I64, exact).attr]
        assert warns(after, x, y) != I64.holds(exact)


def test_a_running_product_fails_where_it_is_too_large(s):
    after = lowered(s.function(*s.each(s.input(), lambda _, p: [s.mul(p, 3, attr=SITE)], 1)))
    for n in (0, 1, 39, 40, 200):
        assert outcome(after, n)[0] == ([3**n] if I64.holds(3**n) else "failure 1")


def test_a_light_loop_has_a_copy_without_tests(s):
    n, step = s.input(), s.input()
    after = lowered(s.function(*s.each(n, lambda _, total: [s.add(total, step, attr=SITE)], 0)))
    calm, tested = loops_of(after)
    assert set(ops(calm)) == {"add", "lt"} < set(ops(tested))
    for operands in itertools.product((0, 1, 5), SOME):
        exact = operands[0] * operands[1]
        assert outcome(after, *operands)[0] == [const(I64, exact).attr]
        assert warns(after, *operands) != I64.holds(exact)
