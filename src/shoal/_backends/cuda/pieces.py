"""Emits a very large kernel as many small functions, which share their values through memory.

NVRTC's time grows with the square of the values that one function keeps alive. Such a kernel would
not fit the registers anyway.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from shoal._backends.cuda.expressions import C_TYPES
from shoal._backends.cuda.statements import Statements
from shoal._ir.analysis import escaping
from shoal._ir.nodes import Block, Value, loops, values

_T = TypeVar("_T")

_MOST_CARRIED = 160
_MOST_VALUES = 30_000
_PIECE = 500
MARK = "    // shoal has cut this kernel into pieces."


def is_too_large(body: Block) -> bool:
    is_wide = any(len(loop.carried) > _MOST_CARRIED for loop in loops(body))
    return is_wide or sum(1 for _ in values(body)) > _MOST_VALUES


class InPieces(Statements):
    def __init__(self, uses: Counter[Value]) -> None:
        super().__init__(uses)
        self._members: list[str] = []

    def text(self) -> list[str]:
        return [MARK, "    struct Frame {", *self._members, "    } frame;", *super().text()]

    def declare(self, value: Value) -> None:
        if value not in self._declared:
            self._members.append(f"        {C_TYPES[value.type]} {self.name(value)};")
            self._names[value] = f"frame.{self.name(value)}"
            self._declared.add(value)

    def assign(self, pairs: Sequence[tuple[Value, Value]]) -> None:
        for piece in _pieces(pairs, _PIECE // 8):
            for target, _ in piece:
                self.declare(target)
            with self._function():
                super().assign(piece)

    def _run(self, run: list[Value], within: Value, needed: Sequence[str]) -> None:
        for piece in _pieces(run, _PIECE):
            for value in escaping(piece, self._uses):
                self.declare(value)
            with self._function():
                super()._run(piece, within, needed)

    def _function(self) -> AbstractContextManager[None]:
        parameters = "Frame& __restrict__ frame, const Launch& __restrict__ launch"
        return self.braces(f"[=]({parameters}) __attribute__((noinline))", "(frame, launch);")


def _pieces(items: Sequence[_T], size: int) -> Iterator[list[_T]]:
    return (list(items[at : at + size]) for at in range(0, len(items), size))
