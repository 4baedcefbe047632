"""Finds the values whose last digit decides something, so that fast math leaves them as written.

One ulp would turn int(49 / 49) into 0, x / 49 >= 1 into False, and acos(z / r) into NaN.
"""

import math
from collections.abc import Iterable, Iterator

from shoal._ir.nodes import Block, Value, loops, values

_ROUNDINGS = ("floor", "ceil", "trunc", "rint")
_ARITHMETIC = ("add", "sub", "mul", "div", "neg", "abs", "select")
_SIGNS = ("neg", "abs", "select")
# Functions that end, or jump, at arguments that exact arithmetic often meets.
_ENDING = ("asin", "acos", "acosh", "atanh", "fmod", "remainder", "eq", "ne")
_ENDING_AT_ZERO = ("sqrt", "fast_sqrt", "log", "log2", "log10", "pow")
_DEPTH = 6
# Further back a rounding is one among many, and a solver's whole step would lose its fusing.
_MOST_STEPS = 20


def rounded_values(block: Block) -> set[Value]:
    """The values from which arithmetic leads to a rounding to a whole number."""
    return _sources((v.args[0] for v in values(block) if _rounds(v)), _ARITHMETIC)


def near_edges(block: Block) -> set[Value]:
    """The last operations before a rounding, a comparison, or a function whose domain ends."""
    ending, compared = list[Value](), list[Value]()
    # The last digit is all that a maximum or a minimum loses by a wrong choice.
    extremes = {v.args[0] for v in values(block) if v.op == "select" and _is_extreme(*v.args)}
    for value in values(block):
        if _rounds(value):
            ending += (arg for arg in value.args if arg.type.kind == "f")
        elif value.op in _ENDING and value.args[0].type.kind == "f":
            ending += () if _tests_finiteness(value) else value.args
        elif value.op in _ENDING_AT_ZERO and not _is_whole_power(value):
            ending += _differences(value.args[0])
        elif value.op in ("lt", "le") and value not in extremes:
            compared += value.args
    found = {step for value in set(ending) for step in _last_steps(value)}
    # For a loop's variable, take only the last operation that sets it. Taking all that it comes
    # from would leave too little to fast math.
    edges = found.union(_sources(compared, _SIGNS))
    for c in (c for loop in loops(block) for c in loop.carried):
        compared += (c.initial, c.next) if c.inside in edges or c.result in edges else ()
    # Fast math's other quotients are right wherever they can be exact.
    return found.union(filter(_is_scaled, _sources(compared, _SIGNS)))


def is_whole(value: Value, depth: int = _DEPTH) -> bool:
    """Whether a float is made of whole numbers, so that dividing it must round correctly.

    People expect i / 10 and round(x * 10) / 10 to equal the decimal that they would type.
    """
    if value.op == "cast":
        return value.args[0].type.is_integer
    if depth and value.op == "select":
        return any(is_whole(arm, depth - 1) for arm in value.args[1:])
    if depth and value.op in ("add", "sub", "mul", "neg", "abs"):
        varying = [arg for arg in value.args if arg.op != "const" or arg.attr % 1]
        return all(is_whole(arg, depth - 1) for arg in varying)
    return value.op in _ROUNDINGS


def _rounds(value: Value) -> bool:
    return value.op in _ROUNDINGS or (value.op == "cast" and value.type.is_integer)


def _last_steps(value: Value) -> list[Value]:
    steps = [value]
    for step in steps:
        if len(steps) < _MOST_STEPS and step.op in (*_ARITHMETIC, "sqrt", "cast"):
            floats = (arg for arg in step.args if arg.type.kind == "f" and arg.op != "const")
            steps += dict.fromkeys(arg for arg in floats if arg not in steps and arg.op != "input")
    return steps


def _sources(roots: Iterable[Value], through: tuple[str, ...]) -> set[Value]:
    found, pending = set[Value](), list(roots)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            if value.op in through or (value.op == "cast" and value.args[0].type.kind == "f"):
                pending += value.args
    return found


def _is_extreme(condition: Value, a: Value, b: Value) -> bool:
    return {a, b} == {*condition.args}


def _tests_finiteness(value: Value) -> bool:
    a, b = value.args[0], value.args[-1]
    return value.op in ("eq", "ne") and (a is b or (b.op == "const" and math.isinf(b.attr)))


def _is_whole_power(value: Value) -> bool:
    return value.op == "pow" and value.args[1].op == "const" and value.args[1].attr % 1 == 0


def _differences(value: Value, depth: int = _DEPTH) -> Iterator[Value]:
    """The differences that could make a value negative."""
    if value.op == "sub":
        yield value
    elif depth and value.op in ("add", "mul", "div", "select") and len({*value.args}) > 1:
        for arg in value.args:
            yield from _differences(arg, depth - 1)


def _is_scaled(value: Value) -> bool:
    return value.op == "div" and value.args[1].op in ("const", "sqrt")
