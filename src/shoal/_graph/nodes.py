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
    """Memory that was allocated while recording. It is `kept` if the program still holds it at the
    end. Otherwise it lives in each launcher's arena, and `start` only anchors its regions."""

    __slots__ = ("kept", "owner", "size", "start")

    def __init__(self, start: int, size: int, owner: Callable[[], Any]) -> None:
        self.start, self.size, self.owner = start, size, owner
        self.kept: View | None = None

    @classmethod
    def of(cls, view: View) -> "Buffer":
        return cls(view.pointer, view.nbytes, weakref.ref(view.owner))


class Region:
    """An array as a graph knows it. In a `buffer`, its view keeps nothing alive.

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
    file: str
    number: int

    def __str__(self) -> str:
        return f'"{self.file}", line {self.number}'


_NOWHERE = Line("", 0)

# The forks that a node is in, from the outermost, and its branch of each.
Path = tuple[tuple[object, int], ...]


@dataclass(eq=False, kw_only=True)
class Node:
    """`after` has places in its own block. `reads` and `writes` leave out its `blocks`'.

    `addresses` says which of its `words` is that of which region.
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
    template: LaunchTemplate
    operands: dict[int, Region]
    explain: Explain | None


@dataclass(eq=False, kw_only=True)
class When(Node):
    guard: Guard


@dataclass(eq=False, kw_only=True)
class Loop(Node):
    guard: Guard | None
    limit: int


@dataclass(eq=False, kw_only=True)
class HostCall(Node):
    function: Callable[[], object]


@dataclass(eq=False, kw_only=True)
class ForeignWork(Node):
    graph: Any
    kept: Any
