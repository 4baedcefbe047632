"""The IR as text, for people."""

from collections.abc import Iterator

from shoal._ir.analysis import guarded_runs
from shoal._ir.nodes import TRUE, Block, Loop, Value
from shoal._ir.program import Program
from shoal._ir.types import VOID


def format_program(program: Program) -> str:
    printer = _Printer()
    sections: dict[str, Block] = {
        "prologue": program.prologue,
        "setup" if program.step else "body": program.setup,
        "step": [program.step] if program.step else [],
        "finish": program.finish,
    }
    lines = []
    for title, block in sections.items():
        if block:
            lines += [f"{title}:", *_indented(printer.block(block))]
    return "\n".join([*lines, ""])


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)


class _Printer:
    """A formatter of blocks, which numbers values in the order that it meets them."""

    def __init__(self) -> None:
        self._numbers: dict[Value, int] = {}

    def name(self, value: Value) -> str:
        if value.op == "const":
            return repr(value.attr)
        return f"%{self._numbers.setdefault(value, len(self._numbers))}"

    def block(self, block: Block) -> Iterator[str]:
        for run in guarded_runs(block):
            if isinstance(run, Loop):
                yield from self.loop(run)
            elif run[0].guard is TRUE:
                yield from map(self.value, run)
            else:
                yield f"if {self.name(run[0].guard)}:"
                yield from _indented(map(self.value, run))

    def value(self, value: Value) -> str:
        target = "" if value.type is VOID else f"{self.name(value)}: {value.type} = "
        detail = f"{len(value.attr)} entries" if value.op == "lookup" else value.attr
        attr = "" if detail is None else f"[{detail}]"
        return f"{target}{value.op}{attr} {', '.join(map(self.name, value.args))}".rstrip()

    def loop(self, loop: Loop) -> Iterator[str]:
        starts = [f"{self.name(c.inside)} = {self.name(c.initial)}" for c in loop.carried]
        yield f"{loop.kind.value} loop if {self.name(loop.enter)} with {', '.join(starts)}:"
        yield from _indented(self.block(loop.body))
        nexts = ", ".join(self.name(c.next) for c in loop.carried)
        yield f"    again if {self.name(loop.again)} with {nexts}"
        yield f"giving {', '.join(self.name(c.result) for c in loop.carried)}"
