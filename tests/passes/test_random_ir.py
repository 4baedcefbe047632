"""Random loops of integers, often at the ends of their types, keep their meaning in the passes."""

import os
import random

import pytest

from shoal._ir.nodes import FALSE, TRUE, LoopKind, const
from shoal._ir.types import I8, I32, I64, U8, U64
from shoal._passes.pipeline import tighten
from shoal._passes.simplify import simplify
from tests.passes.small import Small, applied

_PARTS = 2
_OPERATIONS = "add add add sub sub mul and_ or_ xor shl shr quot rem neg abs not_"


class Writer:
    """Writes a function on a few variables of one type, as the front end would."""

    def __init__(self, seed):
        self.rng, self.s = random.Random(seed), Small()
        self.type = self.rng.choice((I8, U8, I32, I64, I64, I64, U64))
        top = 2 ** (self.type.bits - (self.type.kind == "i"))
        self.edges = [self.type.wrap(each) for each in (0, 1, 2, 5, -1, -3, top - 1, top - 2, top)]

    def function(self):
        state = [self.s.input(self.type), self.s.input(self.type), self.constant()]
        return self.s.function(*self.block(state, 2)[: self.rng.randint(1, 3)])

    def constant(self):
        return const(self.type, self.rng.choice([*self.edges, *range(4), *range(8)]))

    def number(self, state, depth=2):
        s, rng = self.s, self.rng
        if not depth or rng.random() < 0.4:
            return rng.choice([*state, *state, self.constant(), self.constant()])
        a, b = self.number(state, depth - 1), self.number(state, depth - 1)
        op = rng.choice([*_OPERATIONS.split(), "select", "cast"])
        if op == "select":
            return s.select(self.condition(state), a, b)
        if op == "cast":
            return s.b.cast(s.b.cast(a, rng.choice((I8, U8, I32, I64, U64))), self.type)
        if op in ("quot", "rem"):
            s.require(s.ne(b, 0), site=1)
        return getattr(s, op)(*(a, b)[: 1 if op in ("neg", "abs", "not_") else 2])

    def condition(self, state):
        test = self.rng.choice(("lt", "lt", "le", "le", "eq", "ne"))
        found = getattr(self.s, test)(self.number(state, 1), self.number(state, 1))
        if self.rng.random() < 0.2:
            return getattr(self.s, self.rng.choice(("and_", "or_")))(found, self.condition(state))
        return found

    def block(self, state, depth):
        state = list(state)
        for _ in range(self.rng.randint(1, 3)):
            match self.rng.choice(
                ("set", "set", "check", *("branch", "loop", "loop") * bool(depth))
            ):
                case "set":
                    state[self.rng.randrange(3)] = self.number(state)
                case "check":
                    self.s.require(self.s.or_(self.condition(state), self.condition(state)), site=2)
                case "branch":
                    state = self.branch(self.condition(state), state, depth)
                case "loop":
                    state = self.loop(state, depth)
        return state

    def branch(self, condition, state, depth):
        with self.s.when(condition):
            changed = self.block(state, depth - 1)
        return [self.s.select(condition, *pair) for pair in zip(changed, state, strict=True)]

    def loop(self, state, depth):
        """The counter may wrap. A second one ends the loop within six passes."""
        s, rng = self.s, self.rng
        stride, bound = rng.choice((1, 1, 1, 2, -1)), self.number(state, 1)
        test = getattr(s, rng.choice(("lt", "lt", "le", "ne")))

        def goes_on(counter):
            return test(counter, bound) if stride > 0 else test(bound, counter)

        def step(passes, counter, *state):
            following, passes = s.add(counter, stride), s.add(passes, 1)
            leaves = self.condition([counter, *state]) if rng.random() < 0.5 else FALSE
            last = self.number([counter, *state], 1)
            with s.when(stays := s.not_(leaves)):
                state = self.block([*state, counter], depth - 1)[: len(state)]
                s.require(s.lt(passes, 6) if is_open else TRUE, site=3)
                again = s.and_(goes_on(following), TRUE if is_open else s.lt(passes, 6))
            nexts = [s.select(leaves, last, each) for each in state]
            return s.b.both(stays, again), passes, following, *nexts

        start, is_open = self.number(state, 1), rng.random() < 0.5
        return s.repeat(step, 0, start, *state, enter=goes_on(start), kind=LoopKind.COUNTED)[2:]


@pytest.mark.parametrize("part", range(_PARTS))
def test_random_loops_keep_their_meaning(part):
    for seed in range(part, int(os.environ.get("SHOAL_TEST_KERNELS", 60)), _PARTS):
        writer = Writer(seed)
        choices = [writer.rng.sample(writer.edges, 4) for _ in range(2)]
        applied(lambda f: tighten(simplify(f)), writer.function(), *choices)
