"""The text of a warm call, and its constants."""

import functools
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType
from typing import Any

from shoal._errors import Error

# What a warm call gives if its arguments are not like those that it was made for.
MISSED: Any = object()


class Unrepeatable(Exception):
    """The sign that no warm call could be sure to do what full planning would."""


class Text:
    """The text of a generated function. What comes from a call is a constant, and never text."""

    def __init__(self) -> None:
        self._checks: list[str] = []
        self._rest: list[str] = []
        self._lines, self._count = self._checks, 0
        self._constants: dict[str, Any] = {"__name__": __name__, "MISSED": MISSED}

    def constant(self, value: Any) -> str:
        self._constants[name := f"c{len(self._constants)}"] = value
        return name

    def new_name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def let(self, expression: str) -> str:
        self.add(f"{(name := self.new_name())} = {expression}")
        return name

    def add(self, statement: str) -> None:
        self._lines.append(statement)

    def require(self, condition: str) -> None:
        self.add(f"if not ({condition}): return MISSED")

    def commit(self) -> None:
        """Up to here, an error is a miss, and full planning will meet it again and explain it."""
        self._lines = self._rest

    def function(self, parameters: list[str]) -> Callable[..., Any]:
        lines = [
            f"def warm_call({', '.join(parameters)}):",
            " try:",
            *(f"  {line}" for line in self._checks),
            f" except {self.constant((Error, MemoryError))}: return MISSED",
            *(f" {line}" for line in self._rest),
        ]
        # A copy, since Python tunes a code object to one set of globals.
        return FunctionType(_compiled("\n".join(lines)).replace(), self._constants)


@functools.lru_cache(maxsize=256)
def _compiled(text: str) -> CodeType:
    # By this file name, torch.compile knows to leave it alone.
    module = compile(text, f"{__file__} (generated)", "exec")
    return next(each for each in module.co_consts if isinstance(each, CodeType))


def tuple_of(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"
