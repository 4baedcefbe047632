"""The words of a plugin's launch. `include/shoal_plugin.h` says the same in C."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from shoal._ir.program import PLUGIN_HEADER, Param
from shoal._ir.storage import part_count
from shoal._ir.types import U64, Type, register_type
from shoal.plugins._model import Argument

ABI_VERSION = 1
# The failure that the header's entry point reports if its struct is not as long as the launch.
WRONG_SIZE = 32_766


def get_include() -> str:
    """The folder that holds `shoal_plugin.h`, for a C or CUDA compiler's `-I`."""
    return str(Path(__file__).parent / "include")


def operands(arguments: Sequence[Argument]) -> Iterator[tuple[int, Argument]]:
    """Each argument that a launch has words for, with the place of its first operand."""
    at = 0
    for argument in arguments:
        if argument.role != "static":
            yield at, argument
            at += 2 if argument.role == "rng" else 1


def words(arguments: Sequence[Argument]) -> dict[Param, Type | None]:
    """The words after a kernel's usual header, each with its type or None for a pointer."""
    found: dict[Param, Type | None] = dict.fromkeys(PLUGIN_HEADER)
    for at, argument in operands(arguments):
        if argument.role == "number":
            for part in range(part_count(argument.dtype)):
                found[Param("scalar", at, part)] = register_type(argument.dtype)
        elif argument.role == "rng":
            found |= {Param("scalar", at): U64, Param("pointer", at + 1): None}
        else:
            found[Param("pointer", at)] = None
        if argument.role in ("row", "table", "accumulator"):
            found |= {Param("extent", at, axis): U64 for axis in range(len(argument.shape))}
    return found
