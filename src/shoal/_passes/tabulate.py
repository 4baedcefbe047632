"""Works out at compile time the costly values of a short loop that depend on the pass alone.

Every sample would compute the same wave numbers, weights or coefficients. They become tables.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from shoal._ir.analysis import cost, is_one_more
from shoal._ir.constant_folding import fold
from shoal._ir.counting import pure_slice
from shoal._ir.nodes import TRUE, Carried, Loop, LoopKind, Value, const, loops, operands, walk
from shoal._ir.ops import OPS
from shoal._ir.program import Function
from shoal._ir.types import F32
from shoal._passes.conditions import Outcomes, chosen, following_from, in_a_pass
from shoal._passes.rewriter import Rewriter

_MOST_PASSES, _MOST_EVALUATIONS, _MOST_TABLES = 256, 8192, 8
# For float32 alone. In float64 their last bits would differ between the hosts of a cluster.
_LIBRARY = (
    "exp exp2 expm1 log log2 log10 log1p cbrt sqrt pow hypot sin cos tan asin acos atan atan2"
    " sinh cosh tanh asinh acosh atanh erf erfc"
)
_FUNCTIONS = {name: getattr(math, name) for name in _LIBRARY.split()}
_FUNCTIONS |= {"reciprocal": lambda x: 1 / x, "rsqrt": lambda x: 1 / math.sqrt(x)}
_ARITHMETIC = ("add", "sub", "mul", "div", "sqrt", "neg", "abs", "select", "cast", "lookup")

_Ordered = dict[Value, None]  # a set, in which operands come first


class _Table(NamedTuple):
    """A value's constant in each pass, from the pass in which `counter` has its initial value."""

    entries: tuple[Value, ...]
    counter: Carried


def tabulate(function: Function, keeps_bits: bool) -> Function:
    """Turn such values into tables. With `keeps_bits`, only correctly rounded operations are."""
    tables: dict[Value, _Table] = {}
    for loop in loops(function.body):
        if loop.kind is not LoopKind.INTERNAL:
            tables |= _tables(loop, keeps_bits)
    return _LookUp(tables).function(function) if tables else function


def _tables(loop: Loop, keeps_bits: bool) -> dict[Value, _Table]:
    nexts, repeatable = _variables(loop)
    tests = {v: holds for v, holds in following_from(loop.again, TRUE).items() if v in repeatable}
    counter = next((c for c, value in nexts.items() if is_one_more(value, c.inside)), None)
    if not tests or not counter:
        return {}
    body = _following(loop, repeatable, lambda value: _is_smooth(value, keeps_bits))
    readers = (n for n in walk([loop]) if n not in body and getattr(n, "op", "") != "aside")
    read = {v for node in readers for v in operands(node)}
    floats = [value for value in body if value in read and value.type.kind == "f"]
    costly = {v for v in floats if cost(pure_slice(loop.body, [v]) or []) >= OPS["lookup"].cost}
    # Tabulate a cheap value too, if the kernel could round it differently: it may be part of a test
    # that keeps a costly value from its pole.
    kept = [value for value in floats if value in costly or value not in repeatable]
    if not costly or len(kept) > _MOST_TABLES:
        return {}
    passes = _passes([value for value in body if value.args], nexts, tests)
    return {v: _Table(tuple(each[v] for each in passes), counter) for v in kept if passes}


def _variables(loop: Loop) -> tuple[dict[Carried, Value], _Ordered]:
    """The variables that can be followed bit for bit, with their next values; and all values that
    can be.

    The kernel still computes these, and a difference of one rounding could grow or add a pass.
    """
    going_on = in_a_pass(loop, TRUE)
    nexts = {c: chosen(c.next, going_on) for c in loop.carried if c.initial.op == "const"}
    while True:
        repeatable = _following(loop, (c.inside for c in nexts), _is_repeatable)
        followed = {c: value for c, value in nexts.items() if _are_among([value], repeatable)}
        if followed == nexts:
            return nexts, repeatable
        nexts = followed


def _following(loop: Loop, known: Iterable[Value], admits: Callable[[Value], bool]) -> _Ordered:
    """Some values, and those of a pass that can be worked out from them."""
    found = dict.fromkeys(known)
    for value in loop.body:
        if isinstance(value, Value) and _are_among(value.args, found) and admits(value):
            found[value] = None
    return found


def _are_among(args: Iterable[Value], known: _Ordered) -> bool:
    return all(arg.op == "const" or arg in known for arg in args)


def _is_repeatable(value: Value) -> bool:
    """Whether the kernel will get the same bits: fast math neither changes nor fuses it."""
    if value.type.kind != "f" or value.op == "cast":
        return _folds(value)
    is_plain = all(arg.op in ("carried", "const", "cast") for arg in value.args)
    return is_plain and value.op in ("add", "sub", "mul", "neg")


def _is_smooth(value: Value, keeps_bits: bool) -> bool:
    """Whether a value may be tabulated.

    Comparisons and roundings stay in the kernel, which must agree with its own branches.
    """
    is_function = not keeps_bits and value.type is F32 and _plain_name(value) in _FUNCTIONS
    return value.type.kind == "f" and (is_function or value.op in _ARITHMETIC)


def _folds(value: Value) -> bool:
    ones = tuple(const(arg.type, 1) for arg in value.args)
    return fold(value.op, value.type, ones, value.attr) is not None


def _passes(
    body: list[Value], nexts: dict[Carried, Value], tests: Outcomes
) -> list[dict[Value, Value]]:
    """The values in each pass up to the first that fails a test, unless that is far off."""
    passes, state = [], {c.inside: c.initial for c in nexts}
    for _ in range(min(_MOST_PASSES, _MOST_EVALUATIONS // len(body))):
        for value in body:
            found = _evaluated(value, tuple(state.get(arg, arg) for arg in value.args))
            if found is None or not math.isfinite(found.attr):  # poles are left to the kernel
                return []
            state[value] = found
        passes.append(state)
        if any(state[test] is not holds for test, holds in tests.items()):
            return passes
        state = {c.inside: state.get(value, value) for c, value in nexts.items()}
    return []


def _evaluated(value: Value, args: tuple[Value, ...]) -> Value | None:
    if found := fold(value.op, value.type, args, value.attr):
        return found
    try:
        return const(value.type, _FUNCTIONS[_plain_name(value)](*(arg.attr for arg in args)))
    except (KeyError, ValueError, ArithmeticError):
        return None


def _plain_name(value: Value) -> str:
    return value.op.removeprefix("approximate_")


class _LookUp(Rewriter):
    """The rewriter that replaces each tabulated value by a `lookup` at the pass's number."""

    def __init__(self, tables: dict[Value, _Table]) -> None:
        super().__init__()
        self._tables = tables

    def value(self, old: Value, args: list[Value]) -> Value:
        if old not in self._tables:
            return super().value(old, args)
        entries, counter = self._tables[old]
        at = self.b.emit("sub", self.new(counter.inside), counter.initial)
        return self.b.emit("lookup", at, type=old.type, attr=entries)
