"""A reduction or a scan: the parts that differ, for a back end to fit its own cooperation around.

The data is rows of elements. Each row is cut into segments, and the launch's count is the number
of segments in all rows.
"""

import enum
from dataclasses import dataclass
from typing import NamedTuple

from shoal._ir.nodes import Block, Value
from shoal._ir.program import Param, params_of
from shoal._ir.types import I64, Type

# A scan's work space, as 8-byte words.
CARRIES = Param("carries")
# A word that the host leaves empty, and `sizes` fills in for the other stages.
KNOWN = Param("known")


class FoldKind(enum.Enum):
    """What a fold computes: a reduction, either kind of scan, or a `Pick`."""

    REDUCE = "reduce"  # writes one state for each segment with elements, and always the first's
    INCLUSIVE = "inclusive"
    EXCLUSIVE = "exclusive"
    PICK = "pick"


class Stage(NamedTuple):
    """One of a fold's small functions, as IR."""

    arguments: list[Value]
    body: Block
    results: list[Value]


@dataclass
class Fold:
    """A reduction or a scan, as the stages that a back end calls.

    A state is a list of values. `combine` must never be given padding, and must be given states in
    their order unless it `commutes`.

    sizes:   () -> a row's length, a segment's length, the segments in a row, `KNOWN`
    read:    (row, position) -> state
    combine: (state, state) -> state
    write:   (row, position or for a reduction the segment, state) -> ()
    start:   () -> the state before a scan's first element
    """

    kind: FoldKind
    types: tuple[Type, ...]
    commutes: bool
    sizes: Stage
    read: Stage
    combine: Stage
    write: Stage
    start: Stage

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.sizes, self.read, self.combine, self.write, self.start

    @property
    def everything(self) -> Block:
        return [node for stage in self.stages for node in stage.body]

    def params(self) -> dict[Param, Type | None]:
        return {CARRIES: None, KNOWN: I64} | params_of(self.everything)


@dataclass
class Pick(Fold):
    """A scan of one row that counts the elements for which `read` is true, and writes those.

    write:  (row, position, how many were picked before it) -> ()
    finish: (how many were picked) -> ()

    `otherwise` is a `read` and a `write` that take the place of the first two when `KNOWN` is 0.
    """

    finish: Stage
    otherwise: tuple[Stage, ...]

    @property
    def stages(self) -> tuple[Stage, ...]:
        return *super().stages, self.finish, *self.otherwise


class Tiling(NamedTuple):
    """A back end's way of cutting rows into segments.

    `span` is a segment's length, `carries` how many words `CARRIES` needs, and `must_clear` whether
    they must be zero before the launch.
    """

    span: int
    carries: int = 0
    must_clear: bool = False
