"""Guesses how an index moves from pass to pass. A wrong guess may cost time, and nothing else."""

from collections import Counter
from typing import NamedTuple

from shoal._ir.analysis import defined_in
from shoal._ir.nodes import Carried, Loop, Value, loops

_SEARCH_DEPTH = 12


class Sum(NamedTuple):
    """An index as multiples of other values, and a constant."""

    terms: frozenset[tuple[Value, int]]
    constant: int


def step_of(terms: frozenset[tuple[Value, int]], loop: Loop) -> int | None:
    """About how far an index moves in a pass, or None if it may jump."""
    carried, changing = {c.inside: c for c in loop.carried}, defined_in([loop])
    total = 0
    for value, factor in terms:
        if value in changing:
            step = _variable_step(carried[value], loop) if value in carried else None
            if step is None:
                return None
            total += abs(step * factor)
    return total


def _variable_step(variable: Carried, loop: Loop) -> int | None:
    terms, constant = as_sum(variable.next)
    if terms == {(variable.inside, 1)}:
        return constant
    moved = (c for inner in loops(loop.body) for c in inner.carried if terms == {(c.result, 1)})
    return next((1 for c in moved if c.initial is variable.inside), None)


def as_sum(value: Value, depth: int = _SEARCH_DEPTH) -> Sum:
    if value.op == "const":
        return Sum(frozenset(), value.attr)
    itself = Sum(frozenset({(value, 1)}), 0)
    if not depth or not value.type.is_integer:
        return itself
    if value.op in ("rem", "and", "cast"):  # an index that wraps round still moves in steps
        return as_sum(value.args[0], depth - 1) if value.args[0].type.is_integer else itself
    if value.op not in ("add", "sub", "mul", "select"):
        return itself
    a, b = (as_sum(arg, depth - 1) for arg in value.args[-2:])
    if value.op == "select":
        if a.terms == b.terms:
            return max(a, b, key=lambda each: abs(each.constant))
        # A negative index is wrapped, or an index is kept within the row.
        moving = [x for x in (b, a) if any(v.op in ("carried", "result") for v, _ in x.terms)]
        is_wrap = len(moving) == 1 or b.terms < a.terms
        return (moving or [b])[0] if is_wrap else itself
    if value.op == "mul":
        a, b = (a, b) if a.terms else (b, a)
        return itself if b.terms else _combined(b._replace(constant=0), a, b.constant)
    return _combined(a, b, 1 if value.op == "add" else -1)


def _combined(a: Sum, b: Sum, factor: int) -> Sum:
    terms = Counter(dict(a.terms))
    terms.update({value: factor * each for value, each in b.terms})
    return Sum(
        frozenset(item for item in terms.items() if item[1]), a.constant + factor * b.constant
    )
