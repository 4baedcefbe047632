"""What follows for other booleans from the outcome of one."""

from shoal._ir.nodes import FALSE, TRUE, Loop, Value, values
from shoal._ir.types import BOOL

# What some booleans are known to be: `TRUE` or `FALSE`.
Outcomes = dict[Value, Value]


def opposite(outcome: Value) -> Value:
    return FALSE if outcome is TRUE else TRUE


def required(value: Value, outcome: Value) -> list[tuple[Value, Value]]:
    """What its operands must be for a boolean to have this outcome."""
    if value.op == "not":
        return [(value.args[0], opposite(outcome))]
    if value.op in ("and" if outcome is TRUE else "or", "rarely"):
        return [(arg, outcome) for arg in value.args]
    if value.op == "select" and opposite(outcome) in value.args[1:]:
        condition, a, b = value.args
        is_second = a is opposite(outcome)
        return [(condition, FALSE if is_second else TRUE), (b if is_second else a, outcome)]
    return []


def outcome_of(op: str, *args: Value | None) -> Value | None:
    """A boolean's outcome, if those of its operands that are known settle it."""
    if op == "not":
        return args[0] and opposite(args[0])
    if op in ("and", "or"):
        decisive = FALSE if op == "and" else TRUE
        return decisive if decisive in args else None if None in args else args[0]
    if op == "select":
        condition, a, b = args
        return a if condition is TRUE or a is b else b if condition is FALSE else None
    return None


def following_from(condition: Value, outcome: Value) -> Outcomes:
    """The outcomes that the operands of a condition, and theirs, must have for it to have this."""
    found, pending = {TRUE: TRUE, FALSE: FALSE}, [(condition, outcome)]
    while pending:
        value, outcome = pending.pop()
        if value not in found:
            found[value] = outcome
            pending += required(value, outcome)
    return found


def in_a_pass(loop: Loop, again: Value, flags: Outcomes | None = None) -> Outcomes:
    """The booleans known in a pass that starts with `flags`, and whose `again` has this outcome."""
    found = following_from(loop.again, again) | (flags or {})
    for value in values(loop.body):
        if value.type is BOOL and (outcome := outcome_of(value.op, *map(found.get, value.args))):
            found.setdefault(value, outcome)
    return found


def chosen(value: Value, outcomes: Outcomes) -> Value:
    """The value without the selects whose conditions are known."""
    while value.op == "select" and value.args[0] in outcomes:
        value = value.args[1 if outcomes[value.args[0]] is TRUE else 2]
    return outcomes.get(value, value)
