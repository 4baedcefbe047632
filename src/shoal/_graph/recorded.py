"""A finished recording, which its graph and all its launchers share."""

from shoal._backends.schedule import walk
from shoal._errors import GraphError
from shoal._graph.arena import Arena, plan_arena
from shoal._graph.nodes import LaunchNode, Node, Region
from shoal._graph.recording import Recording
from shoal._graph.resizing import Resizable, plan_resizing
from shoal._process.forks import cached_property


class Recorded:
    """A finished recording: its nodes, and the plans that are made from them at first need."""

    def __init__(self, recording: Recording) -> None:
        self.device, self.root = recording.device, recording.root.nodes
        self.batched, self.sets = recording.batched, recording.sets
        self.nodes = list(walk(self.root))
        self.members: dict[str, list[Node]] = {name: [] for name in recording.member_names}
        # The regions outside the arena, and whether each is written.
        self.shared: dict[Region, bool] = {}
        for node in self.nodes:
            for name in dict.fromkeys(node.members):
                self.members[name].append(node)
            for region in (*node.reads, *node.writes):
                if region.buffer is None or region.buffer.kept:
                    self.shared[region] = self.shared.get(region) or region in node.writes

    @cached_property
    def overwritten(self) -> set[Region]:
        """The regions that every launch writes before anything uses them."""
        is_written: dict[Region, bool] = {}
        for node in self.root:
            is_sure = isinstance(node, LaunchNode) and not node.members
            for inner in walk([node]):
                for region in (*inner.reads, *inner.writes):
                    is_written.setdefault(region, is_sure and region not in inner.reads)
        return {region for region, is_first in is_written.items() if is_first}

    @cached_property
    def numbers(self) -> dict[Node, int]:
        """Each node's number, as `print(graph)` shows it."""
        return {node: at for at, node in enumerate(self.nodes)}

    @cached_property
    def arena(self) -> Arena:
        return plan_arena(self.root)

    @property
    def length(self) -> int:
        if not self.batched:
            raise GraphError("Nothing can be resized. Name the arrays in Graph(batched=...).")
        return self.batched[0].view.shape[0]

    @cached_property
    def resizable(self) -> Resizable:
        return plan_resizing(self.nodes, self.batched, self.sets)
