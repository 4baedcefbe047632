"""What a bundle says of its plugins."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from shoal._ir.annotations import Annotation, Role
from shoal._ir.types import DType

# Format 2 adds `scratch`. A bundle that needs none is still written as format 1.
FORMAT_VERSION = 2

# The roles that a caller gives values for, and how a kernel would have annotated each.
GIVEN_ROLES = {
    "number": Role.NUMBER,
    "input": Role.ARRAY,
    "row": Role.ROW,
    "table": Role.TABLE,
    "accumulator": Role.ACCUMULATOR,
    "rng": Role.RNG,
    "static": Role.STATIC,
}
ROLES = (*GIVEN_ROLES, "constant", "result")
DEFAULT_ROLES = ("number", "input", "table", "rng")


@dataclass(frozen=True)
class Argument:
    """An argument, a constant or a result of a plugin, as its manifest describes it.

    `shape` is one sample's share, with None for an extent that each call may choose.
    """

    name: str
    role: str
    dtype: DType
    shape: tuple[int | None, ...] = ()
    is_written: bool = False
    default: Any = None
    limits: tuple[int, int] | None = None  # an integer's range, if its code needs one
    value: str | None = None  # a static's repr, if that tells it from all others
    data: bytes = b""  # a constant's contents

    @property
    def annotation(self) -> Annotation:
        if self.role != "input":
            return Annotation(GIVEN_ROLES[self.role])
        return Annotation(Role.ARRAY if self.shape else Role.NUMBER, self.fixed_shape)

    @property
    def fixed_shape(self) -> tuple[int, ...]:
        return tuple(extent for extent in self.shape if extent is not None)


@dataclass(frozen=True)
class Binary:
    """A plugin's machine code for one target.

    `platform`, `features` and `lanes` are for a CPU, and `schedule` is for a GPU. `scratch` is the
    bytes that each CPU thread or GPU block needs for its samples' arrays, and `resident` the most
    such blocks that should share a multiprocessor.
    """

    target: str
    data: bytes
    platform: str = ""
    features: tuple[str, ...] = ()
    lanes: int = 8
    schedule: str = "strided"
    scratch: int = 0
    resident: int = 0


@dataclass(frozen=True)
class Entry:
    """One plugin, as its manifest describes it.

    `failures` has an exception's name and a message for each place that can fail.
    """

    name: str
    arguments: tuple[Argument, ...]
    code: tuple[Binary, ...]
    returns: Any
    order: int = 0
    is_enabled: bool = True
    partitions: bool = False
    in_place: bool = False
    can_fail: bool = True
    failures: tuple[tuple[str, str], ...] = ()
    max_steps: int | None = None
    n: int | None = None

    def with_role(self, *roles: str) -> list[Argument]:
        return [argument for argument in self.arguments if argument.role in roles]

    def interface_checksum(self) -> str:
        """A checksum of what the code has built in. Names, defaults and switches may change."""
        arguments = [
            (a.role, a.dtype.name, a.shape, a.is_written, a.limits, a.value) for a in self.arguments
        ]
        code = [
            (checksum(c.data), c.platform, c.features, c.lanes, c.schedule, c.target)
            + (c.scratch,) * bool(c.scratch)
            for c in self.code
        ]
        return checksum(json.dumps([arguments, code, self.can_fail]).encode())


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
