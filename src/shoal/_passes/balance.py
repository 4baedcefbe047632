"""Shares a loop's approximations between a GPU's special-function unit and its multipliers.

That unit takes one operation for each eight that the multipliers take, so a loop of sines and
exponentials would leave them idle. Some are marked to be computed as polynomials, as on the CPU.
The choice rests on the function alone, so it is the same for every batch and schedule.
"""

from shoal._ir.analysis import usual
from shoal._ir.nodes import Value, loops
from shoal._ir.ops import AS_POLYNOMIAL, OPS
from shoal._ir.program import Function
from shoal._passes.derivatives.marks import read_aside

_UNIT_CYCLES = 8
# For each approximation, how often it needs the unit, and how many instructions it is.
_NEEDS = {
    f"approximate_{name}": needs
    for names, needs in {
        "reciprocal rsqrt sqrt exp2 log2 tanh": (1, 1),
        "sin cos": (1, 2),
        "asin acos atan atan2": (1, 16),
        "cosh cbrt": (2, 4),
        "sinh erfc": (2, 14),
        "pow": (2, 20),
        "tan": (3, 5),
        "lgamma": (3, 18),
    }.items()
    for name in names.split()
}
# How many instructions each takes as a polynomial.
_LENGTHS = {"approximate_sin": 9, "approximate_cos": 9, "approximate_exp2": 12}
_FREE = ("neg", "abs")
# With both kinds of unit busy, a pass takes about a sixth longer than its instructions alone.
_WORTH_MOVING = 0.85


def balance(function: Function) -> Function:
    """Marks values in place, so the function must be one that a pass has just built."""
    derivatives = read_aside(function.body)
    for loop in loops(function.body):
        _balance([v for v in usual(loop.body) if isinstance(v, Value) and v not in derivatives])
    return function


def _balance(body: list[Value]) -> None:
    needs = [_needs(value) for value in body]
    waiting = _UNIT_CYCLES * sum(uses for uses, _ in needs)
    issued = sum(instructions for _, instructions in needs)
    for value in sorted((v for v in body if v.op in _LENGTHS), key=lambda v: _LENGTHS[v.op]):
        issued += _LENGTHS[value.op] - _NEEDS[value.op][1]
        if issued > _WORTH_MOVING * waiting:
            return
        waiting -= _UNIT_CYCLES
        value.attr = AS_POLYNOMIAL


def _needs(value: Value) -> tuple[int, int]:
    return _NEEDS.get(value.op) or (0, 0 if value.op in _FREE else OPS[value.op].cost)
