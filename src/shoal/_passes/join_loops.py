"""Fuses neighbouring loops that go through a local array together, so that it is read once."""

import itertools
from dataclasses import replace

from shoal._ir.analysis import cost, defined_in
from shoal._ir.counting import counting_of
from shoal._ir.linear import linear_form
from shoal._ir.nodes import Block, Loop, LoopKind, Value, loops, operands, values, walk
from shoal._ir.ops import LOCAL_OPS, OPS
from shoal._ir.program import Function
from shoal._passes.rewriter import Rewriter

# A costlier pass hardly notices its loads, and would need more registers.
_COSTLIEST_PASS = 400


def join_loops(function: Function) -> Function:
    return _Join().function(function)


class _Join(Rewriter):
    """The rewriter that fuses each run of compatible loops, at the place of its last."""

    def __init__(self) -> None:
        super().__init__()
        self._members: dict[Loop, list[Loop]] = {}  # each run of loops, keyed by its last

    def block(self, block: Block) -> None:
        kept: Block = []
        latest: Loop | None = None
        for node in block:
            if isinstance(node, Loop):
                earlier = self._members[latest] if latest else []
                between = kept[kept.index(latest) + 1 :] if latest else []
                if latest and _can_join(earlier, between, node):
                    kept.remove(latest)
                    self._members[node] = [*earlier, node]
                else:
                    self._members[node] = [node]
                latest = node
            kept.append(node)
        super().block(kept)

    def loop(self, old: Loop) -> None:
        members = self._members[old]
        kind = next((m.kind for m in members if m.kind is not LoopKind.INTERNAL), old.kind)
        whole = replace(old, kind=kind, carried=[c for member in members for c in member.carried])
        loop = self.open_loop(whole)
        if len(members) > 1:
            shared = self.new(_counter(old))
            self.copies.update((_counter(member), shared) for member in members)
        with self.b.inside(loop):
            for member in members:
                self.block(member.body)
        loop.again = self.new(old.again)
        self.close_loop(whole, loop)


def _counter(loop: Loop) -> Value:
    counting = counting_of(loop)
    assert counting is not None
    return counting.counter.inside


def _passes(loop: Loop) -> tuple[Value, ...] | None:
    """The guard, start and bound of a counting loop that can be fused, or else None."""
    counting = counting_of(loop)
    if (
        loop.kind is LoopKind.COUNTED
        or any(loops(loop.body))
        or not (counting and counting.is_exact)
    ):
        return None
    if any(value.op in ("check", "note") for value in values(loop.body)):
        return None
    return loop.enter, counting.counter.initial, counting.bound


def _can_join(earlier: list[Loop], between: Block, loop: Loop) -> bool:
    """Whether some loops can wait until after the values `between`, and run with the next."""
    if _passes(loop) is None or _passes(loop) != _passes(earlier[0]):
        return False
    theirs = defined_in([*earlier])
    if any(not theirs.isdisjoint(operands(node)) for node in walk([*between, loop])):
        return False
    if any(OPS[value.op].ordered for value in values(between)):
        return False
    pairs = [
        (member, a, b)
        for member in earlier
        for a, b in itertools.product(_accesses(member), _accesses(loop))
        if a.attr == b.attr
    ]
    is_useful = (
        any(a.op in LOCAL_OPS for _, a, _ in pairs) and cost([*earlier, loop]) <= _COSTLIEST_PASS
    )
    return is_useful and all(_keeps_order(member, a, loop, b) for member, a, b in pairs)


def _accesses(loop: Loop) -> list[Value]:
    return [value for value in values(loop.body) if OPS[value.op].ordered and len(value.args) > 1]


def _keeps_order(first: Loop, a: Value, second: Loop, b: Value) -> bool:
    """Whether `b` never gets to a place in an earlier pass than `a` does, or both only read."""
    if a.op.startswith("load") and b.op.startswith("load"):
        return True
    (terms, start), (others, other_start) = (linear_form((x.args[0], 1)) for x in (a, b))
    step = terms.pop(_counter(first), 0)
    if not step or step != others.pop(_counter(second), 0) or terms != others:
        return False
    if not defined_in([first]).isdisjoint(terms):
        return False
    passes_ahead, rest = divmod(other_start - start, step)
    return bool(rest) or passes_ahead <= 0
