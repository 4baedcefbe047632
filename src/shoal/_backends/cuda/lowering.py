"""Builds a CUDA graph from a schedule, out of kernel, conditional and child nodes.

A conditional's handle is 0 at the start of each launch. So disabling the kernel that decides it
disables it, although the driver cannot toggle a conditional itself.
"""

import ctypes
import enum
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from shoal._backends.cuda.driver import Context
from shoal._backends.interface import LibraryCall
from shoal._backends.schedule import Branch, Child, Item, Kernel, Repeat

_ASSIGN_DEFAULT = 1
_DECISION = struct.Struct("=9Q")


class Mode(enum.IntEnum):
    """The kind of a decision: an `if` with one arm or two, or a loop's first or next pass."""

    ONLY = 0
    EITHER = 1
    ENTER = 2
    AGAIN = 3


class Decision(NamedTuple):
    """A deciding kernel's job: its mode, and the handles of the conditionals that it sets."""

    mode: Mode
    handle: int
    other: int = 0


class Slot(NamedTuple):
    """A kernel node: the item's own, or one that makes a decision for it."""

    node: Any
    decision: Decision | None


class Parameters:
    """The buffers for a kernel node's parameters. The driver copies them, so one set does."""

    def __init__(self, context: Context, decide: Any, control: int) -> None:
        self.context, self._decide, self._control = context, decide, control
        self._parameters = context.api.CUDA_KERNEL_NODE_PARAMS()

    def of(self, item: Item, decision: Decision | None) -> Any:
        p = self._parameters
        if decision is None:
            assert isinstance(item, Kernel)
            sizes = item.executable.layout(words := item.words.copy())
            self._arguments = item.executable.arguments(words, item.control.address)
            p.func = item.executable.function
        else:
            sizes, p.func = (1, 1, 1, 1, 1, 1, 0), self._decide()
            self._arguments = (ctypes.c_char_p * 1)(self._packed(item, decision))
        p.gridDimX = sizes[0] or 1  # a node with nothing to do is disabled
        p.gridDimY, p.gridDimZ, p.blockDimX, p.blockDimY, p.blockDimZ, p.sharedMemBytes = sizes[1:]
        p.kernelParams = ctypes.addressof(self._arguments)
        return p

    def _packed(self, item: Item, decision: Decision) -> bytes:
        guard = getattr(item, "guard", None)
        test = (item.words[-1], *guard) if guard else (0, 0, 0)
        count = (item.words[0], item.limit) if isinstance(item, Repeat) else (0, 0)
        return _DECISION.pack(*decision, *test, *count, self._control)


def is_library_call(item: Item) -> bool:
    """Whether an item calls a library. Its kernels are captured, so a change needs a new graph."""
    return isinstance(item, Kernel) and isinstance(item.executable, LibraryCall)


class Lowering:
    """The CUDA graph of a schedule, with the kernel nodes that each item has become.

    With `omits_disabled`, disabled items are left out, and the graph cannot be updated.
    """

    def __init__(
        self,
        parameters: Parameters,
        schedule: list[Item],
        capture: Callable[[Any], Any],
        omits_disabled: bool,
    ) -> None:
        self._capture = capture
        self._parameters, self._omits_disabled = parameters, omits_disabled
        self._context, self._api = parameters.context, parameters.context.api
        self.slots: dict[Item, list[Slot]] = {}
        self.graph = self._context.call(self._api.cuGraphCreate, 0)
        try:
            self._block(self.graph, schedule, [])
        except BaseException:
            self._context.call(self._api.cuGraphDestroy, self.graph)
            raise

    def _block(self, graph: Any, block: list[Item], before: list[Any]) -> list[Any]:
        """Add a block's nodes after `before`, and return the nodes that end it."""
        ends: list[list[Any]] = []
        for item in block:
            after = [node for at in item.after for node in ends[at]] or before
            ends.append(self._item(graph, item, after))
        followed = {at for item in block for at in item.after}
        return [node for at, end in enumerate(ends) if at not in followed for node in end] or before

    def _item(self, graph: Any, item: Item, after: list[Any]) -> list[Any]:
        context, api = self._context, self._api
        if (self._omits_disabled or is_library_call(item)) and not item.is_enabled:
            return [context.call(api.cuGraphAddEmptyNode, graph, after, len(after))]
        if isinstance(item, Branch):
            blocks = item.blocks if item.blocks[1] else item.blocks[:1]
            handles = [self._handle(graph) for _ in blocks]
            decided = self._kernel(
                graph, item, after, Decision(Mode(len(blocks) - 1), *map(int, handles))
            )
            for handle, block in zip(handles, blocks, strict=True):
                decided, body = self._conditional(graph, decided, handle, "IF")
                self._block(body, block, [])
            return decided
        if isinstance(item, Repeat):
            (condition, each_pass), handle = item.blocks, self._handle(graph)
            ready = self._block(graph, condition, after)
            decided = self._kernel(graph, item, ready, Decision(Mode.ENTER, int(handle)))
            nodes, body = self._conditional(graph, decided, handle, "WHILE")
            ready = self._block(body, condition, self._block(body, each_pass, []))
            self._kernel(body, item, ready, Decision(Mode.AGAIN, int(handle)))
            return nodes
        if isinstance(item, Child):
            return self._child(graph, item, after)
        if is_library_call(item):
            captured = self._capture(item)
            return [
                context.call(
                    api.cuGraphAddChildGraphNode, graph, after, len(after), captured.handle
                )
            ]
        return self._kernel(graph, item, after, None)

    def _child(self, graph: Any, item: Child, after: list[Any]) -> list[Any]:
        add = self._api.cuGraphAddChildGraphNode
        if self._omits_disabled or not item.can_be_disabled:
            return [self._context.call(add, graph, after, len(after), item.graph.handle)]
        handle = self._handle(graph)
        decided = self._kernel(graph, item, after, Decision(Mode.ONLY, int(handle)))
        nodes, body = self._conditional(graph, decided, handle, "IF")
        self._context.call(add, body, [], 0, item.graph.handle)
        return nodes

    def _kernel(
        self, graph: Any, item: Item, after: list[Any], decision: Decision | None
    ) -> list[Any]:
        parameters = self._parameters.of(item, decision)
        node = self._context.call(
            self._api.cuGraphAddKernelNode, graph, after, len(after), parameters
        )
        self.slots.setdefault(item, []).append(Slot(node, decision))
        return [node]

    def _handle(self, graph: Any) -> Any:
        create = self._api.cuGraphConditionalHandleCreate
        return self._context.call(create, graph, self._context.handle, 0, _ASSIGN_DEFAULT)

    def _conditional(
        self, graph: Any, after: list[Any], handle: Any, kind: str
    ) -> tuple[list[Any], Any]:
        api = self._api
        parameters = api.CUgraphNodeParams()
        parameters.type = api.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
        conditional = parameters.conditional
        conditional.handle, conditional.size, conditional.ctx = handle, 1, self._context.handle
        conditional.type = getattr(api.CUgraphConditionalNodeType, f"CU_GRAPH_COND_TYPE_{kind}")
        add = getattr(api, "cuGraphAddNode_v2", api.cuGraphAddNode)  # CUDA 12 has both
        node = self._context.call(add, graph, after, None, len(after), parameters)
        return [node], api.CUgraph(int(conditional.phGraph_out[0]))
