"""Places every fused multiply-add, so that no schedule or back end has a choice to make."""

from shoal._ir.analysis import use_counts
from shoal._ir.nodes import Block, Loop, Value, values
from shoal._ir.program import Function
from shoal._passes.cancelling import cancelling_sums
from shoal._passes.edges import near_edges
from shoal._passes.rewriter import Rewriter


def place_multiply_adds(function: Function) -> Function:
    chosen: dict[Value, int] = {}
    unfused = near_edges(function.body) | cancelling_sums(function)
    uses = use_counts(function.body, function.results)
    uses.subtract(value.args[0] for value in values(function.body) if value.op == "aside")
    _choose(function.body, dict(uses), unfused, chosen)
    return _Fuse(chosen).function(function)


def _choose(
    block: Block, uses: dict[Value, int], unfused: set[Value], chosen: dict[Value, int]
) -> None:
    """Note, for each sum, which operand is a product that fusing makes unnecessary."""
    sums = [
        node
        for node in block
        if isinstance(node, Value) and node.op in ("add", "sub") and node.type.kind == "f"
        if node not in unfused
    ]
    in_sums = use_counts(list(sums))
    place = {node: at for at, node in enumerate(block)}
    # Of shared products the earlier is taken, so that a - b and b - a stay each other's negatives.
    for node in sums:
        products = [
            (uses[arg], place[arg] if uses[arg] > 1 else 0, side)
            for side, arg in enumerate(node.args)
            if arg.op == "mul" and arg in place and in_sums[arg] == uses[arg]
        ]
        if products and node.args[0] is not node.args[1]:
            chosen[node] = min(products, key=lambda product: (*product[:2], -product[2]))[2]
    for loop in block:
        if isinstance(loop, Loop):
            _choose(loop.body, uses, unfused, chosen)


class _Fuse(Rewriter):
    """The rewriter that turns each chosen sum and its product into an `fma`."""

    def __init__(self, chosen: dict[Value, int]) -> None:
        super().__init__()
        self._chosen = chosen

    def value(self, old: Value, args: list[Value]) -> Value:
        side = self._chosen.get(old)
        if side is None:
            return super().value(old, args)
        (x, y), addend = self.all_new(old.args[side].args), args[1 - side]
        if old.op == "sub" and side == 0:
            addend = self.b.emit("neg", addend)
        elif old.op == "sub":
            x, y = (y, x) if y.op == "const" else (x, y)
            x = self.b.emit("neg", x)
        return self.b.emit("fma", x, y, addend)
