"""Works out which words of which nodes follow the length of the batch."""

from typing import NamedTuple

from shoal._errors import GraphError
from shoal._graph.dependencies import RegionIndex
from shoal._graph.nodes import ForeignWork, HostCall, LaunchNode, Node, Region


class Resizable(NamedTuple):
    """A plan for resizing a graph.

    `factors` has each node's words that are the batch's length times a factor. `entries` has the
    highest entry of a batched array that a node uses singly, as in `x[5]`.
    """

    factors: dict[Node, list[tuple[int, int]]]
    entries: dict[Node, int]

    def refuse_if_too_short(self, length: int) -> None:
        for node, entry in self.entries.items():
            # With no length at all, a node that is cut does not run.
            if length <= entry and (length or node not in self.factors):
                raise GraphError(
                    f"The graph cannot be resized to {length:,}, since {node.name} at {node.line} "
                    f"uses entry {entry:,} of a batched array. Use a reduction instead."
                )


def plan_resizing(nodes: list[Node], batched: list[Region], sets: list[Region]) -> Resizable:
    """Find the words that follow the batch's length, or raise why the graph cannot be resized.

    `sets` are the whole memory of the batched active sets, whose indices are among `batched`.
    """
    analysis = _Analysis(batched, sets)
    while True:
        known, factors = analysis.count, {}
        for node in nodes:
            try:
                if found := analysis.factors(node):
                    factors[node] = found
            except GraphError as reason:
                raise GraphError(
                    f"The graph cannot be resized, because of {node.name} at {node.line}: {reason}."
                ) from None
        # A result that turns out to be batched may have been used earlier, too.
        if analysis.count == known:
            return Resizable(factors, analysis.entries)


class _Analysis:
    """A search for the batched regions: those that the user named, and results made from them."""

    def __init__(self, batched: list[Region], sets: list[Region]) -> None:
        self._length, self._roots, self._sets = batched[0].view.shape[0], RegionIndex(), set(sets)
        self.count = 0
        self.entries: dict[Node, int] = {}
        for region in batched:
            self._roots.add(region)

    def factors(self, node: Node) -> list[tuple[int, int]]:
        regions = (*node.reads, *node.writes) if isinstance(node, ForeignWork) else ()
        if any(any(self._roots.overlapping(region)) for region in regions):
            raise GraphError("foreign work has the length of its arrays built in")
        if not isinstance(node, LaunchNode):
            for guard in () if isinstance(node, HostCall) else node.reads:
                self._is_cut(guard, node)
            return []
        batched = [at for at, region in node.operands.items() if self._is_cut(region, node)]
        if not batched:
            return []
        factors, derived = node.template.resizing(batched, self._length)
        for at in derived:
            if at not in batched:
                self._roots.add(node.operands[at])
                self.count += 1
        return factors

    def _is_cut(self, region: Region, node: Node) -> bool:
        if region in self._sets:
            return True
        roots = list(self._roots.overlapping(region))
        if any(self._shares_first_axis(region, root) for root in roots):
            return True
        for root in roots:
            self.entries[node] = max(self.entries.get(node, 0), _only_entry(region, root))
        return False

    def _shares_first_axis(self, region: Region, root: Region) -> bool:
        view, whole = region.view, root.view
        if view.shape[:1] != (self._length,):
            return False
        same_step = view.strides[0] * view.dtype.itemsize == whole.strides[0] * whole.dtype.itemsize
        return self._length == 1 or (
            same_step and _entries(region, 0, 1).overlaps(_entries(root, 0, 1))
        )


def _entries(region: Region, start: int, stop: int | None) -> Region:
    return Region(region.view.indexed(slice(start, stop)), region.buffer)


def _only_entry(region: Region, root: Region) -> int:
    low, high = 0, root.view.shape[0]
    while high - low > 1:
        middle = (low + high) // 2
        below, above = (
            region.overlaps(_entries(root, *ends)) for ends in ((low, middle), (middle, high))
        )
        if below and above:
            raise GraphError(
                "it uses a batched array through a view with another first axis. Keep that whole, "
                "as x[:, 0] does"
            )
        low, high = (low, middle) if below else (middle, high)
    return low
