"""The checker finds each kind of fault, and the tests run it after every pass."""

from dataclasses import replace

import pytest

import shoal
from shoal._ir.checker import check_block
from shoal._ir.nodes import TRUE, Carried, Loop, LoopKind, Value, const
from shoal._ir.program import Function, Input, Param
from shoal._ir.types import BOOL, F32, F64, I32, I64, VOID
from shoal._passes import pipeline
from shoal._passes.rewriter import Rewriter
from tests.passes import watching

X = Value("input", I64, attr=Input(0, (), 0))
ONE = const(I64, 1)
STORE = Value("store", VOID, (X, TRUE, X), Param("pointer"))


def counting():
    counter = Carried.starting_at(X)
    counter.next = Value("add", I64, (counter.inside, ONE))
    again = Value("lt", BOOL, (counter.next, ONE))
    return Loop(TRUE, LoopKind.COUNTED, [counter], [counter.next, again], again), counter


def negated(value):
    return Value("neg", value.type, (value,))


@pytest.mark.parametrize(
    ("problem", "fault"),
    [
        ("out of scope", lambda loop, c: [negated(c.result), loop]),
        ("out of scope", lambda loop, c: [loop, negated(c.inside)]),
        ("out of scope", lambda loop, c: [loop, negated(c.next)]),
        ("out of scope", lambda loop, c: [loop, Value("neg", I64, (X,), guard=loop.again)]),
        ("out of scope", lambda loop, c: [replace(loop, body=[negated(c.result), *loop.body])]),
        ("out of scope", lambda loop, c: [replace(loop, body=loop.body[::-1])]),
        ("out of scope", lambda loop, c: [replace(loop, carried=[replace(c, initial=c.next)])]),
        ("defined twice", lambda loop, c: [X]),
        ("defined twice", lambda loop, c: [loop, loop]),
        ("defined twice", lambda loop, c: [replace(loop, carried=[c, c])]),
        ("defined twice", lambda loop, c: [replace(loop, body=[STORE, *loop.body]), STORE]),
        ("changes type", lambda loop, c: [replace(loop, carried=[replace(c, next=loop.again)])]),
        (
            "changes type",
            lambda loop, c: [replace(loop, carried=[replace(c, result=Value("result", F64))])],
        ),
        ("not a variable", lambda loop, c: [replace(loop, carried=[replace(c, result=ONE)])]),
        ("not a condition", lambda loop, c: [replace(loop, again=c.next)]),
        ("not a condition", lambda loop, c: [Value("neg", I64, (X,), guard=X)]),
        ("not an operation", lambda loop, c: [ONE]),
        ("has no result", lambda loop, c: [STORE, Value("cast", I64, (STORE,))]),
        ("number of operands", lambda loop, c: [Value("add", I64, (X,))]),
        ("wrong type", lambda loop, c: [Value("add", I64, (X, const(I32, 1)))]),
        ("wrong type", lambda loop, c: [Value("sqrt", I64, (X,))]),
        ("wrong type", lambda loop, c: [Value("bitcast", F32, (X,))]),
        ("wrong type", lambda loop, c: [Value("from_float16", F32, (X,))]),
        ("wrong type", lambda loop, c: [Value("lookup", F64, (X,), (const(F32, 1),))]),
        ("wrong type", lambda loop, c: [Value("load_local", F64, (X, TRUE), Param("pointer"))]),
    ],
)
def test_each_fault_is_found(problem, fault):
    loop, counter = counting()
    check_block([X, loop, STORE], [counter.result])
    with pytest.raises(shoal.Error, match=problem):
        check_block([X, *fault(loop, counter)])


def test_a_guard_may_not_have_a_guard():
    outer = Value("lt", BOOL, (X, ONE))
    inner = Value("lt", BOOL, (ONE, X), guard=outer)
    both = Value("and", BOOL, (outer, inner))
    watching.check_guards([X, outer, inner, both, Value("neg", I64, (X,), guard=both)])
    with pytest.raises(AssertionError, match="guard of its own"):
        watching.check_guards([X, outer, inner, Value("neg", I64, (X,), guard=inner)])


def test_a_broken_pass_is_named(monkeypatch):
    def lose_a_value(function: Function) -> Function:
        return replace(function, body=function.body[1:])

    assert watching.is_pass(lose_a_value)
    monkeypatch.setattr(pipeline, "shorten_rings", watching.watched(lose_a_value))
    with pytest.raises(watching.BrokenIR, match="The pass lose_a_value broke"):
        shoal.kernel(lambda x: x + 1)([1.0])


def test_a_broken_rewriter_is_named():
    class Narrow(Rewriter):
        def value(self, old, args):
            return super().value(old, [self.b.cast(arg, I32) for arg in args])

    with pytest.raises(watching.BrokenIR, match="The pass Narrow broke"):
        Narrow().function(Function([X, negated(X)], []))


def test_the_pipeline_calls_nothing_that_changes_ir_unwatched():
    functions = [each for each in vars(pipeline).values() if type(each) is type(negated)]
    theirs = [each for each in functions if each.__module__.startswith("shoal._passes")]
    unwatched = {each.__name__ for each in theirs if not hasattr(each, "__wrapped__")}
    assert {name for name in unwatched if name[0] != "_"} == {"lay_out"}
