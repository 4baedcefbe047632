"""Builds small IR by hand, and runs it before and after a pass."""

import itertools
import math
from collections import Counter
from contextlib import contextmanager
from fractions import Fraction

import numpy as np

from shoal._ir.builder import Builder
from shoal._ir.nodes import TRUE, Carried, Loop, LoopKind, Value, const, loops, values
from shoal._ir.ops import LOCAL_OPS
from shoal._ir.program import Function, Input, Local, Output, Param
from shoal._ir.types import BOOL, I64
from tests.language.evaluator import Evaluator, FailedError

_MOST_STEPS = 500
# What the evaluator cannot fold, by the name without "fast_", "lone_" or "approximate_".
_MEANINGS = {
    **{
        name: getattr(np, name)
        for name in ("sqrt", "exp", "exp2", "log", "log2", "sin", "cos", "hypot")
    },
    "pow": np.power,
    "div": np.divide,
    "reciprocal": np.reciprocal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "div_sqrt": lambda a, x: a / np.sqrt(x),
    "fma": lambda a, b, c: float(Fraction(a) * Fraction(b) + Fraction(c)),
}


class Small:
    """A function under construction. Any operation is a method, and takes plain numbers too."""

    def __init__(self):
        self.b, self._operands, self._locals = Builder(), itertools.count(), itertools.count()

    def __getattr__(self, op):
        def emit(*args, **options):
            typed = args[1:] if op == "select" else args
            type = next((arg.type for arg in typed if isinstance(arg, Value)), I64)
            return self.b.emit(op.rstrip("_"), *(_value(arg, type) for arg in args), **options)

        return emit

    def input(self, type=I64):
        return self.b.emit("input", type=type, attr=Input(next(self._operands), (), 0))

    def buffer(self):
        return Param("pointer", next(self._operands))

    def local(self, length, element, type=I64):
        """An array that a loop fills with `element(at)`."""
        array = Local(next(self._locals), length)
        self.each(length, lambda at: self.put(array, at, _value(element(at), type)))
        return array

    def get(self, array, at, type=I64, ok=TRUE):
        op = "load_local" if isinstance(array, Local) else "load"
        return self.b.emit(op, _value(at), ok, type=type, attr=array)

    def put(self, array, at, value):
        op = "store_local" if isinstance(array, Local) else "store"
        self.b.emit(op, _value(at), TRUE, _value(value), attr=array)

    def require(self, condition, site=0):
        self.b.emit("check", condition, attr=site)

    @contextmanager
    def when(self, condition):
        with self.b.under(self.b.both(self.b.guard, condition)):
            yield

    def repeat(self, step, *state, enter=TRUE, kind=LoopKind.COUNTED):
        """`step` gives whether to go on, and the next state. Returns the last state."""
        carried = [Carried.starting_at(_value(each)) for each in state]
        loop = Loop(self.b.both(self.b.guard, enter), kind, carried)
        with self.b.inside(loop):
            loop.again, *nexts = step(*(c.inside for c in carried))
        for c, value in zip(carried, nexts, strict=True):
            c.next = _value(value, c.inside.type)
        self.b.add(loop)
        return [c.result for c in carried]

    def each(self, stop, body, *state, start=0, kind=LoopKind.INTERNAL):
        """A counting loop. `body` takes the counter and the state, and gives the next state."""

        def step(at, *state):
            following = self.add(at, 1)
            nexts = body(at, *state) or ()
            return self.lt(following, stop), following, *nexts

        return self.repeat(step, start, *state, enter=self.lt(start, stop), kind=kind)[1:]

    def digest(self, array, type=I64):
        """A number that depends on every element and its place."""

        def mix(at, total):
            return [self.add(self.mul(total, 3), self.get(array, at, type))]

        return self.each(array.length, mix, const(type, 0), kind=LoopKind.COUNTED)[0]

    def function(self, *results):
        return Function(self.b.block, [Output(each.type.dtype, (), (each,)) for each in results])


def _value(x, type=I64):
    return x if isinstance(x, Value) else const(BOOL if isinstance(x, bool) else type, x)


class Runner(Evaluator):
    """The evaluator, with floats and local arrays. An element is nonsense until it is written."""

    def __init__(self, operands, max_steps=_MOST_STEPS, enforces_steps=True):
        copies = [np.copy(each) if np.ndim(each) else each for each in operands]
        super().__init__(copies, max_steps, enforces_steps)
        self._elements = {}

    def _value(self, value, *args):
        name = value.op.removeprefix("fast_").removeprefix("lone_").removeprefix("approximate_")
        if name in _MEANINGS:
            with np.errstate(all="ignore"):
                return const(value.type, _MEANINGS[name](*(arg.attr for arg in args)))
        if value.op == "if_alive":
            return args[0]
        if value.op not in LOCAL_OPS:
            return super()._value(value, *args)
        place = value.attr.number, args[0].attr
        if args[1] is TRUE:
            assert 0 <= args[0].attr < value.attr.length, "an access is out of bounds"
            if value.op == "load_local" and place in self._elements:
                return self._elements[place]
            self._elements.update(dict.fromkeys([place] * len(args[2:]), args[-1]))
        return self._nonsense(value.type) if value.op == "load_local" else None


def outcome(function, *operands):
    """The results or the failure, with the steps and the memory."""
    runner = Runner(operands)
    try:
        runner.block(function.body)
        results = [runner.get(each).attr for each in function.results]
    except FailedError as failure:
        results = f"failure {failure}"
    return results, runner.steps, [each.tolist() for each in runner.operands if np.ndim(each)]


def applied(run, function, *choices, rel=0.0):
    """A pass's result, which must mean the same for all combinations of the operands' choices."""
    cases = list(itertools.product(*choices))
    expected = [outcome(function, *operands) for operands in cases]
    after = run(function)
    for operands, before in zip(cases, expected, strict=True):
        found = outcome(after, *operands)
        if rel:
            assert all(math.isclose(*p, rel_tol=rel) for p in zip(found[0], before[0], strict=True))
        else:
            assert found == before, operands
    return after


def ops(ir):
    """How often each operation stands in a function, a loop's body or a block."""
    return Counter(value.op for value in values(getattr(ir, "body", ir)))


def loops_of(ir):
    return list(loops(getattr(ir, "body", ir)))
