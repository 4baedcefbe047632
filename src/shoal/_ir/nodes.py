"""Values and loops.

A block is a list of nodes that run in order. There is no branch node: every value has a boolean
`guard`, and is computed for the samples whose guard holds. For the others it is unspecified, but
harmless to compute with, so the two arms of an `if` meet in a plain `select`.
"""

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from shoal._ir.types import BOOL, F32, Type
from shoal._process.lifetimes import WeakValues


class Value:
    """One operation and its result. `attr` holds what is fixed at compile time."""

    __slots__ = ("__weakref__", "args", "attr", "guard", "op", "type")

    def __init__(
        self,
        op: str,
        type: Type,
        args: tuple["Value", ...] = (),
        attr: Any = None,
        guard: "Value | None" = None,
    ) -> None:
        self.op = op
        self.type = type
        self.args = args
        self.attr = attr
        self.guard: Value = TRUE if guard is None else guard

    def __repr__(self) -> str:
        return f"<{self.op} {self.type}{'' if self.attr is None else f' {self.attr}'}>"


TRUE = Value.__new__(Value)
Value.__init__(TRUE, "const", BOOL, attr=True, guard=TRUE)
FALSE = Value("const", BOOL, attr=False)

_constants: WeakValues[Value] = WeakValues()


def const(type: Type, number: Any) -> Value:
    """The constant of `type` nearest to `number`. Constants stand in no block."""
    if type is BOOL:
        return TRUE if number else FALSE
    if type.is_integer:
        key = number = type.wrap(int(number))
    else:
        if type is F32:
            with np.errstate(over="ignore"):
                number = np.float32(number)
        number = float(number)
        key = number.hex()  # tells -0.0 from 0.0, and makes NaN equal to itself
    found = _constants.get((type, key))
    if found is None:
        found = _constants.put((type, key), Value("const", type, attr=number))
    return found


class LoopKind(enum.Enum):
    """The origin of a loop, which decides whether its passes count as steps."""

    COUNTED = "counted"  # each pass is a step of the sample
    FIXED = "fixed"  # the number of passes is known at compile time
    INTERNAL = "internal"  # part of a built-in
    SOLVING = "solving"  # a built-in solver's iteration, which takes no steps but may be refilled
    REPLAYED = "replayed"  # a derivative goes through passes that have been counted already
    REPEATED = "repeated"  # each pass takes the same steps again, for other derivatives


@dataclass(eq=False)
class Carried:
    """A variable of a loop: `inside` is its value at the top of a pass, `result` after the loop."""

    initial: Value
    inside: Value
    next: Value
    result: Value

    @classmethod
    def starting_at(cls, initial: Value) -> "Carried":
        inside = Value("carried", initial.type)
        return cls(initial, inside, inside, Value("result", initial.type))


@dataclass(eq=False)
class Loop:
    """A loop that runs `body` once if `enter` holds, and again for as long as `again` does.

    Guards in the body are relative to the pass. Values of the body leave it only through `carried`.
    """

    enter: Value
    kind: LoopKind
    carried: list[Carried] = field(default_factory=list)
    body: "Block" = field(default_factory=list)
    again: Value = FALSE
    site: int = 0  # the site to report if a sample runs out of steps here
    divergent: bool = True  # whether samples can differ in their number of passes
    counts: bool = False  # whether nothing but its counter, or a failure, ends it


Node: TypeAlias = Value | Loop
Block: TypeAlias = list[Node]


def walk(block: Block) -> Iterator[Node]:
    """Every node of a block and of its loops, a loop before its body."""
    for node in block:
        yield node
        if isinstance(node, Loop):
            yield from walk(node.body)


def values(block: Block) -> Iterator[Value]:
    return (node for node in walk(block) if isinstance(node, Value))


def loops(block: Block) -> Iterator[Loop]:
    return (node for node in walk(block) if isinstance(node, Loop))


def guard_of(node: Node) -> Value:
    return node.enter if isinstance(node, Loop) else node.guard


def operands(node: Node) -> tuple[Value, ...]:
    """What a node reads itself, leaving out the nodes of its body."""
    if isinstance(node, Value):
        return (*node.args, node.guard)
    return (node.enter, node.again, *(v for c in node.carried for v in (c.initial, c.next)))


def definitions(node: Node) -> tuple[Value, ...]:
    """What a node defines itself, leaving out the nodes of its body."""
    if isinstance(node, Value):
        return (node,)
    return tuple(v for c in node.carried for v in (c.inside, c.result))
