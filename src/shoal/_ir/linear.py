"""Integers as sums of multiples of other values, exactly."""

from shoal._ir.nodes import Value

_MOST_STEPS = 64

# The factor of each value, and a constant.
Form = tuple[dict[Value, int], int]


def linear_form(*multiples: tuple[Value, int]) -> Form:
    """The sum of some values, each with a factor."""
    terms: dict[Value, int] = {}
    pending, constant, steps = list(multiples), 0, 0
    while pending:
        (value, factor), steps = pending.pop(), steps + 1
        is_open = steps < _MOST_STEPS
        if value.op == "const":
            constant += factor * value.attr
        elif is_open and value.op in ("add", "sub"):
            signs = (factor, factor if value.op == "add" else -factor)
            pending += zip(value.args, signs, strict=True)
        elif is_open and value.op == "mul" and any(arg.op == "const" for arg in value.args):
            scale, rest = sorted(value.args, key=lambda arg: arg.op != "const")
            pending.append((rest, factor * scale.attr))
        else:
            terms[value] = terms.get(value, 0) + factor
    return {value: factor for value, factor in terms.items() if factor}, constant


def difference(a: Value, b: Value) -> Form:
    return linear_form((a, 1), (b, -1))
