"""Finds loops whose number of passes is known when they start."""

import math
from collections.abc import Callable
from typing import NamedTuple

from shoal._ir.analysis import cost, defined_in, is_one_more, usual
from shoal._ir.nodes import TRUE, Block, Carried, Loop, Value, operands
from shoal._ir.ops import OPS

_GUESSED_PASSES = 16


class Counting(NamedTuple):
    """A loop's counter, which rises by one, and the `bound` at which `test` ends the loop.

    If `is_exact`, nothing else ends it sooner.
    """

    counter: Carried
    bound: Value
    is_exact: bool
    test: Value

    @property
    def most_passes(self) -> float:
        """Infinite, unless it is known at compile time."""
        first, bound = self.counter.initial, self.bound
        is_known = first.op == bound.op == "const" and first.attr < bound.attr
        return bound.attr - first.attr if is_known else math.inf


def counting_of(loop: Loop) -> Counting | None:
    inner = defined_in([loop])
    counters = {
        c.next: c for c in loop.carried if is_one_more(c.next, c.inside) and c.next.guard is TRUE
    }
    tests = [loop.again]
    for test in tests:
        if test.op == "and":
            tests += (arg for arg in test.args if arg not in tests)
        elif (pair := _ordered_by(test)) and pair[0] in counters and pair[1] not in inner:
            return Counting(counters[pair[0]], pair[1], test is loop.again, test)
    return None


def _ordered_by(test: Value) -> tuple[Value, ...]:
    """The lesser and the greater of two integers, if the test says that one is less."""
    if test.op == "not" and test.args[0].op == "le":
        return test.args[0].args[::-1]
    return test.args if test.op == "lt" else ()


def running_cost(block: Block, measure: Callable[[Block], float] = cost) -> float:
    """The cost of a block with all the passes of its loops, or a guess at their number."""
    total = measure([node for node in usual(block) if isinstance(node, Value)])
    for loop in (node for node in usual(block) if isinstance(node, Loop)):
        passes = counting.most_passes if (counting := counting_of(loop)) else math.inf
        total += (passes if passes < math.inf else _GUESSED_PASSES) * running_cost(
            loop.body, measure
        )
    return total


def pure_slice(block: Block, roots: list[Value]) -> Block | None:
    """The part of a block that computes some values, if running it twice would do no harm."""
    needed, kept = set(roots), list[Value | Loop]()
    for node in reversed(block):
        if isinstance(node, Loop):
            if not needed.isdisjoint(defined_in([node])):
                return None
        elif node in needed:
            if OPS[node.op].ordered:
                return None
            needed.update(operands(node))
            kept.append(node)
    return kept[::-1]
