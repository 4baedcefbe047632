"""A graph as a back end sees it: blocks of items, in an order that respects their dependencies."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar


class Guard(NamedTuple):
    """It holds if some bit of `mask` is set in the `size` bytes at its address."""

    size: int
    mask: int


@dataclass(eq=False, kw_only=True)
class Item:
    """`after` has places in its own block. Only `words` and `is_enabled` ever change."""

    after: list[int]
    words: list[Any] = field(default_factory=list)
    is_enabled: bool = True
    blocks: tuple[list["Item"], ...] = ()


@dataclass(eq=False, kw_only=True)
class Kernel(Item):
    executable: Any
    control: Any


@dataclass(eq=False, kw_only=True)
class Branch(Item):
    """Its word is the guard's address. It runs its first block if that holds, else its second."""

    guard: Guard


@dataclass(eq=False, kw_only=True)
class Repeat(Item):
    """Its words are the addresses of an int64 that counts passes, and of the guard, if any.

    Its first block computes the guard, and its second is a pass.
    """

    guard: Guard | None
    limit: int


@dataclass(eq=False, kw_only=True)
class Child(Item):
    """A graph that was made elsewhere."""

    graph: Any
    can_be_disabled: bool


class _Nesting(Protocol):
    @property
    def blocks(self) -> tuple[list[Any], ...]: ...


_T = TypeVar("_T", bound=_Nesting)


def walk(block: list[_T]) -> Iterator[_T]:
    """Items, or a recording's nodes, each followed by all that it holds."""
    for item in block:
        yield item
        for inner in item.blocks:
            yield from walk(inner)
