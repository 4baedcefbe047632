"""What a recording keeps."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shoal._backends.schedule import Guard
from shoal._runtime.launch import LaunchTemplate
from shoal._runtime.views import View
from shoal._runtime.watch import Explain


class Buffer:
    """Memory that was allocated while recording.

    It is `kept` if the program still holds it when the recording ends. Otherwise it lives in each
    launcher's arena, and `start` serves only to find its regions' offsets.
    """

    __slots__ = ("kept", "owner", "size", "start")

    def __init__(self, start: int, size: int, owner: Callable[[], Any]) -> None:
        self.start, self.size, self.owner = start, size, owner
        self.kept: View | None = None

    @classmethod
    def of(cls, view: View) -> "Buffer":
        return cls(view.pointer, view.nbytes, weakref.ref(view.owner))


class Region:
    """An array as a graph knows it. If it lies in a `buffer`, its view keeps no memory alive.

    A recording makes one for each address, type, shape and strides.
    """

    __slots__ = ("buffer", "end", "start", "view")

    def __init__(self, view: View, buffer: Buffer | None) -> None:
        self.view, self.buffer = view, buffer
        self.start, self.end = view.span()

    def overlaps(self, other: "Region") -> bool:
        if self.buffer is not other.buffer or self.end <= other.start or other.end <= self.start:
            return False
        return self is other or self.view.overlaps(other.view)

    def __str__(self) -> str:
        return f"an array of {self.view.dtype} with shape {self.view.shape}"


class Line(NamedTuple):
    """The line of the user's source that recorded a node."""

    file: str
    number: int

    def __str__(self) -> str:
        return f'"{self.file}", line {self.number}'


_NOWHERE = Line("", 0)

# The forks that a node is in, from the outermost, and its branch of each.
Path = tuple[tuple[object, int], ...]


@dataclass(eq=False, kw_only=True)
class Node:
    """One step of a graph. A block is a list of nodes, and a node's place is its index there.

    `after` has the places of the nodes that it follows. `reads` and `writes` leave out those of the
    nodes in its `blocks`. Each of `addresses` is an index into `words`, and the region that the
    word points into.
    """

    name: str
    line: Line = _NOWHERE
    members: tuple[str, ...] = ()
    path: Path = ()
    after: list[int] = field(default_factory=list)
    reads: list[Region] = field(default_factory=list)
    writes: list[Region] = field(default_factory=list)
    words: list[Any] = field(default_factory=list)
    addresses: list[tuple[int, Region]] = field(default_factory=list)
    blocks: tuple[list["Node"], ...] = ()


@dataclass(eq=False, kw_only=True)
class LaunchNode(Node):
    """A recorded launch. `operands` has the region of each operand that is an array."""

    template: LaunchTemplate
    operands: dict[int, Region]
    explain: Explain | None


@dataclass(eq=False, kw_only=True)
class When(Node):
    """A branch that the device decides. Its blocks are the body and the `otherwise`."""

    guard: Guard


@dataclass(eq=False, kw_only=True)
class Loop(Node):
    """A loop of at most `limit` passes. Its blocks are the guard's computation and the body."""

    guard: Guard | None
    limit: int


@dataclass(eq=False, kw_only=True)
class HostCall(Node):
    """A call of a Python function, at which the graph is cut into segments."""

    function: Callable[[], object]


@dataclass(eq=False, kw_only=True)
class ForeignWork(Node):
    """A CUDA graph that another library made. `kept` holds the memory that it uses."""

    graph: Any
    kept: Any
