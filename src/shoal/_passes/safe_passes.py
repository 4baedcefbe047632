"""Works out before a counting loop in which pass its checks will first fail.

Each check must be the same in every pass, or compare an index that follows the counter with a
length. The loop can then end at that pass by its bound, and need not test for failure in each.
"""

from shoal._ir.analysis import defined_in
from shoal._ir.nodes import Carried, Loop, Value, const, values
from shoal._ir.types import U64
from shoal._passes.rewriter import Rewriter

_NONE, _ONE, _ALL = (const(U64, count) for count in (0, 1, -1))


def safe_passes(rewriter: Rewriter, loop: Loop, counter: Carried) -> list[Value] | None:
    """For each check, how many passes get through it. None if that cannot be told for all.

    `rewriter` must have copied what comes before the loop. The counts are emitted into its builder.
    """
    b, inner = rewriter.b, defined_in([loop])

    def slope(value: Value, depth: int = 6) -> int | None:
        """What each pass adds to a 64-bit integer."""
        if value not in inner or value is counter.inside:
            return int(value is counter.inside)
        is_wide = all(v.type.is_integer and v.type.bits == 64 for v in (value, *value.args))
        if not (depth and is_wide and value.op in ("add", "sub", "mul", "cast")):
            return None
        x, y = slope(value.args[0], depth - 1), slope(value.args[-1], depth - 1)
        if x is None or y is None or value.op == "cast":
            return x if y is not None else None
        if value.op == "mul":
            return x * value.args[1].attr if value.args[1].op == "const" else None
        return x + y if value.op == "add" else x - y

    def at_first(value: Value) -> Value:
        if value not in inner or value is counter.inside:
            return rewriter.new(counter.initial if value is counter.inside else value)
        return b.emit(value.op, *map(at_first, value.args), type=value.type)

    counts = []
    for check in (value for value in values(loop.body) if value.op == "check"):
        test = check.args[0]
        if check.guard in inner or check not in loop.body:
            return None
        count = _ALL
        if test in inner:
            is_bounds_test = test.op == "lt" and test.args[1].type is U64
            step = slope(test.args[0]) if is_bounds_test and test.args[1] not in inner else None
            if step not in (1, -1):
                return None
            index, length = map(at_first, test.args)
            count = b.emit("sub", length, index) if step == 1 else b.emit("add", index, _ONE)
        count = b.emit("select", at_first(test), count, _NONE)
        counts.append(b.emit("select", rewriter.new(check.guard), count, _ALL))
    return counts
