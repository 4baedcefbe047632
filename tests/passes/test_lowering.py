"""The passes from a function to a program: failures, the convention, and the split for refill."""

import itertools

import numpy as np
import pytest

from shoal._ir.nodes import LoopKind, const
from shoal._ir.program import COUNT, OFFSET, Status
from shoal._ir.types import I64, INT64, U64
from shoal._passes.convention import Access, Convention, Placement
from shoal._passes.failures import FailureLowering, Report
from shoal._passes.pipeline import lower
from shoal._passes.split import is_worth_refilling, split
from tests.language.evaluator import FailedError
from tests.passes.small import Runner, Small, loops_of, ops


@pytest.fixture
def s():
    return Small()


def walk(s, stride):
    """Stores at `start + stride * at` in a row of 8, which is checked, for `n` passes."""
    n, start, row = s.input(), s.input(), s.buffer()

    def body(at):
        index = s.add(start, s.mul(at, stride))
        s.require(s.lt(s.b.cast(index, U64), 8), site=3)
        s.put(row, index, s.add(at, 1))

    s.each(n, body, kind=LoopKind.COUNTED)
    s.put(row, 0, -1)
    return s.function()


@pytest.mark.parametrize(("stride", "is_foreseen"), [(1, True), (-1, True), (2, False)])
def test_a_failure_becomes_a_value_and_stops_the_stores(s, stride, is_foreseen):
    function = walk(s, stride)
    lowering = FailureLowering(function.body, limits_steps=True)
    after = lowering.function(function)
    reports = [output.parts[0] for output in lowering.status_and_steps()]
    (loop,) = loops_of(after)
    assert "check" not in ops(after) and (loop.again.op == "lt") == is_foreseen
    for n, start, limit in itertools.product((0, 1, 4, 20), (-1, 0, 5, 7, 8), (0, 1, 3, 4, 99)):
        operands = n, start, np.zeros(8, int)
        first, second, status = Runner(operands, limit), Runner(operands, limit, False), Status.DONE
        try:
            first.block(function.body)
        except FailedError as failure:
            status = Status.FAILED if failure.args[0] % 2 else Status.MAX_STEPS
        second.block(after.body)
        assert [second.get(each).attr for each in reports] == [status, first.steps]
        assert second.operands[2].tolist() == first.operands[2].tolist()


class Sample(Runner):
    """Runs the sample at one position of a launch, on the caller's own arrays."""

    def __init__(self, operands, position, words):
        super().__init__((), max_steps=10**6)
        self.operands, self._position, self._words = operands, position, words

    def _value(self, value, *args):
        return (
            const(I64, self._position) if value.op == "position" else super()._value(value, *args)
        )

    def _word(self, param):
        return self.operands[param.operand] if param.role == "scalar" else self._words[param]


def program_of(function, *accesses):
    """The operands are these inputs, then the result, the status and the steps."""
    inputs = [Placement(access, INT64) for access in accesses]
    outputs = [Placement(Access.DENSE, np.dtype(name)) for name in ("i8", "i1", "i8")]
    convention = Convention((*inputs, *outputs), len(inputs), report=Report.PER_SAMPLE)
    return lower(function, convention, lambda value: None)


def launched(program, *inputs, offset=0):
    count = len(inputs[0])
    outputs = [np.full(count, -9) for _ in range(3)]
    for position in range(count - offset):
        words = {OFFSET: offset, COUNT: count - offset}
        Sample([*inputs, *outputs], position, words).block(program.everything)
    return [each.tolist() for each in outputs]


def test_inputs_become_loads_and_shared_work_goes_to_the_prologue(s):
    x, shared = s.input(), s.input()
    s.require(s.ne(x, 3))
    program = program_of(s.function(s.xor(x, s.quot(shared, 7))), Access.DENSE, Access.SCALAR)
    assert ops(program.prologue)["quot"] == ops(program)["xor"] == ops(program)["load"] == 1
    results, status, _ = launched(program, np.arange(1, 5), 70, offset=1)
    assert results == [-9, 2 ^ 10, 0, 4 ^ 10]
    assert status == [-9, Status.DONE, Status.FAILED, Status.DONE]


def collatz(s, n):
    def step(n, peak):
        n = s.select(s.eq(s.and_(n, 1), 0), s.shr(n, 1), s.add(s.mul(n, 3), 1))
        s.require(s.ne(n, 52))
        return s.lt(1, n), n, s.select(s.lt(peak, n), n, peak)

    return s.repeat(step, n, n, enter=s.lt(1, n))[1]


@pytest.mark.parametrize(("padding", "depth"), [(0, 1), (100, 2)])
def test_split_merges_nested_loops_unless_the_rest_of_the_outer_is_dear(s, padding, depth):
    n = s.input()

    def outer(at, total):
        held = s.mul(at, n)
        for salt in range(padding):
            total = s.xor(s.add(total, salt), at)
        return [s.add(s.mul(total, 3), s.add(held, collatz(s, s.add(at, n))))]

    (total,) = s.each(s.and_(n, 3), outer, 1, kind=LoopKind.COUNTED)
    program = program_of(s.function(s.add(total, n)), Access.DENSE)
    expected, cut = launched(program, np.arange(12)), split(program)
    assert is_worth_refilling(program) and {*expected[1]} == {Status.DONE, Status.FAILED}
    assert len(loops_of([cut.step])) == depth and not loops_of(cut.setup + cut.finish)
    assert launched(cut, np.arange(12)) == expected


def test_a_loop_that_all_samples_leave_together_is_not_worth_refilling(s):
    x, n = s.input(), s.input()
    function = s.function(*s.each(n, lambda at, y: [s.mul(y, y)], x, kind=LoopKind.COUNTED))
    assert not is_worth_refilling(program_of(function, Access.DENSE, Access.SCALAR))
    assert is_worth_refilling(program_of(function, Access.DENSE, Access.DENSE))
