"""Replaces the division in `(i + 1) % n` by a comparison, where `i` seems to lie in `range(n)`.

That is a guess. A dividend that lies further out is divided in a rare branch.
"""

from shoal._ir.counting import counting_of
from shoal._ir.nodes import Block, Value, const, loops, values
from shoal._ir.program import Function
from shoal._passes.rewriter import Rewriter

_LONGEST_STEP, _SEARCH_DEPTH = 16, 8
_SLIGHTLY = 2.0**-8  # a step, as a share of the divisor


def shorten_rings(function: Function) -> Function:
    reach = _Reach(function.body)
    may_be_negative = {}
    for value in values(function.body):
        if value.op == "rem" and value.args[1].op != "const":
            low, high = reach.of(value.args[0], _bare(value.args[1])) or (-2, 2)
            if low >= -1 and high < (1.5 if low < 0 else 2.5):
                may_be_negative[value] = low < 0
    return _Shorten(may_be_negative).function(function) if may_be_negative else function


class _Reach:
    """An estimator of the multiples of a divisor between which an integer lies."""

    def __init__(self, block: Block) -> None:
        self._nexts = {c.inside: c.next for loop in loops(block) for c in loop.carried}
        countings = filter(None, map(counting_of, loops(block)))
        self._bounds = {each.counter.inside: each.bound for each in countings}

    def of(
        self, value: Value, divisor: Value, depth: int = _SEARCH_DEPTH
    ) -> tuple[float, float] | None:
        value = _bare(value)
        if value is divisor:
            return 1, 1
        if value.op == "const" and abs(value.attr) <= _LONGEST_STEP:
            return value.attr * _SLIGHTLY, value.attr * _SLIGHTLY
        if _is_rest(self._nexts.get(value, value), divisor):
            return 0, 1
        if value in self._bounds and depth:
            bound = self.of(self._bounds[value], divisor, depth - 1)
            return bound and (0, bound[1])
        if value.op not in ("add", "sub", "select") or not depth:
            return None
        a, b = (self.of(arg, divisor, depth - 1) for arg in value.args[-2:])
        if not a or not b:
            return None
        if value.op == "select":
            return min(a[0], b[0]), max(a[1], b[1])
        return (a[0] + b[0], a[1] + b[1]) if value.op == "add" else (a[0] - b[1], a[1] - b[0])


def _is_rest(value: Value, divisor: Value, depth: int = _SEARCH_DEPTH) -> bool:
    """Whether it is a remainder of the divisor, at least on one way through the branches."""
    value = _bare(value)
    if value.op == "select" and depth:
        return any(_is_rest(arm, divisor, depth - 1) for arm in value.args[1:])
    return value.op == "rem" and _bare(value.args[1]) is divisor


def _bare(value: Value) -> Value:
    """A value without the casts that `ranges` adds to narrow a division."""
    while value.op == "cast" and value.args[0].type.is_integer:
        value = value.args[0]
    return value


class _Shorten(Rewriter):
    """The rewriter that replaces the chosen remainders by one addition or subtraction."""

    def __init__(self, may_be_negative: dict[Value, bool]) -> None:
        super().__init__()
        self._may_be_negative = may_be_negative

    def value(self, old: Value, args: list[Value]) -> Value:
        if old not in self._may_be_negative:
            return super().value(old, args)
        b, (a, divisor), zero = self.b, args, const(old.type, 0)
        if self._may_be_negative[old]:
            near = b.emit("select", b.emit("lt", a, zero), b.emit("add", a, divisor), a)
        else:
            near = b.emit("select", b.emit("le", divisor, a), b.emit("sub", a, divisor), a)
        # Only a positive divisor passes this, and with one nothing above has wrapped.
        fits = b.emit("and", b.emit("le", zero, near), b.emit("lt", near, divisor))
        return b.unless_rarely(near, b.emit("not", fits), "rem", a, divisor)
