"""A graph as a back end sees it: blocks of items, in an order that respects their dependencies."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar


class Guard(NamedTuple):
    """A condition in device memory: it holds if its `size` bytes have a bit of `mask` set."""

    size: int
    mask: int


@dataclass(eq=False, kw_only=True)
class Item:
    """A node of a schedule, which runs `after` the items at these places in its own block.

    Only `words` and `is_enabled` ever change.
    """

    after: list[int]
    words: list[Any] = field(default_factory=list)
    is_enabled: bool = True
    blocks: tuple[list["Item"], ...] = ()


@dataclass(eq=False, kw_only=True)
class Kernel(Item):
    """A launch of an executable, with its words and its control block."""

    executable: Any
    control: Any


@dataclass(eq=False, kw_only=True)
class Branch(Item):
    """An `if`, which runs its first block if the guard holds, and otherwise its second.

    Its one word is the guard's address.
    """

    guard: Guard


@dataclass(eq=False, kw_only=True)
class Repeat(Item):
    """A loop of at most `limit` passes. Its first block computes the guard, and its second is a
    pass.

    Its words are the addresses of an int64 that counts passes, and of the guard, if any.
    """

    guard: Guard | None
    limit: int


@dataclass(eq=False, kw_only=True)
class Child(Item):
    """A graph that was made elsewhere."""

    graph: Any
    can_be_disabled: bool


class _Nesting(Protocol):
    """Anything that holds blocks of its own kind, as an item or a recording's node does."""

    @property
    def blocks(self) -> tuple[list[Any], ...]: ...


_T = TypeVar("_T", bound=_Nesting)


def walk(block: list[_T]) -> Iterator[_T]:
    """Items, or a recording's nodes, each followed by all that it holds."""
    for item in block:
        yield item
        for inner in item.blocks:
            yield from walk(inner)
