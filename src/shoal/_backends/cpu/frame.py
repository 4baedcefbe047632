"""What all parts of a compiled function share: the launch's words, the work queue and the fuel.

The function is `run(words, poll, fuel)`, and every thread calls it. Work burns fuel. When that is
gone the thread calls `poll`, if it has one, for more, and returns if the launch was cancelled.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from shoal._backends.cpu import arithmetic
from shoal._backends.cpu.assembler import Assembler, Reg, element_of, index
from shoal._backends.cpu.maps import Map
from shoal._backends.cpu.memory import Memory
from shoal._backends.cpu.sums import Sums
from shoal._backends.cpu.target import Target
from shoal._ir import program as header
from shoal._ir.nodes import Loop, Value
from shoal._ir.program import HEADER, Control, Param, Scratch
from shoal._ir.types import F64, I64, Type

ENTRY = "run"

_HEADING = f"define void @{ENTRY}(ptr noalias readonly %words, ptr %poll, i64 %fuel) #0"
_REST = """
define internal i64 @refuel(ptr %poll, i64 %usual) noinline cold nounwind {saving} {{
  %alone = icmp eq ptr %poll, null
  br i1 %alone, label %same, label %ask
same:
  ret i64 %usual
ask:
  {clearing}
  %granted = call i64 %poll()
  ret i64 %granted
}}

; Tuned for one CPU, LLVM undoes more of the interleaving. Unless the stack is aligned afresh, three
; callers in four make every spilled vector straddle two cache lines. Unless it is probed, a large
; frame could reach past the page that guards it.
attributes #0 = {{
  nounwind "stackrealign" "probe-stack"="inline-asm"
  "tune-cpu"="generic" "min-legal-vector-width"="512" "prefer-vector-width"="512"
}}
"""


def _rest(target: Target) -> str:
    """The text after the function: `refuel`, and the attributes.

    A call that may overwrite registers makes LLVM spill in the loop around it, however rare the
    call. So `refuel` saves them all. Left to itself, LLVM would clear their upper halves on return.
    """
    if not target.triple.startswith("x86"):
        return _REST.format(saving="", clearing="")
    features = ",".join(filter(None, (target.features, "-vzeroupper")))
    return _REST.format(
        saving=f'"no_caller_saved_registers" "target-features"="{features}"',
        clearing="call void @llvm.x86.avx.vzeroupper()" * (target.vector_bits > 128),
    )


class ThreadScratch(NamedTuple):
    """A thread's part of the launch's scratch: `size` bytes, for the arrays of so many `lanes`."""

    start: Reg  # the first address in it that is aligned to a cache line
    size: int
    layout: Scratch
    lanes: int


class Frame:
    """The state that all emitters of one function share, from its assembler to its fuel."""

    def __init__(
        self, target: Target, params: Iterable[Param], uses: Counter[Value], varying: set[Value]
    ) -> None:
        self.target, self.uses, self.varying = target, uses, varying
        self.asm = asm = Assembler(target.vector_bits)
        self.memory = Memory(asm, target)
        self.computed: dict[Param, Reg] = {}  # words that do not come from the launch
        self._places = {param: at for at, param in enumerate((*HEADER, *params))}
        self._fuel = asm.variable(Reg("i64", 0, "%fuel"))
        self._next, self._end = asm.variable(index(0)), asm.variable(index(0))
        self.maps: dict[Loop, Map] = {}
        self.sums: dict[Param, Sums] = {}
        self.scratch: ThreadScratch | None = None
        asm.return_if(self._is_cancelled())

    def text(self) -> str:
        self.asm.last_part()
        for sums in self.sums.values():
            sums.merge()
        return self.asm.text(_HEADING) + _rest(self.target)

    def word(self, param: Param, type: Type = I64) -> Reg:
        if param in self.computed:
            return self.computed[param]
        wide = F64 if type.kind == "f" else I64
        return arithmetic.cast(self.asm, self._word(param, element_of(wide)), wide, type)

    def pointer(self, param: Param) -> Reg:
        return self._word(param, "ptr")

    def take(self, size: int, count: Reg) -> tuple[Reg, Reg]:
        """The first of this thread's next samples, and their number: up to `size`, 0 at the end."""
        asm, end = self.asm, self._end.get()
        is_spent = asm.compare("sge", self._next.get(), end)
        with asm.when(asm.binary("and", is_spent, asm.compare("slt", end, count))):
            chunk, queue = self.word(header.CHUNK), self.control(Control.QUEUE)
            start = asm.op("i64", 0, f"atomicrmw add {queue}, {chunk} monotonic")
            self._next.set(asm.intrinsic("smin", start, start, count))
            self._end.set(asm.intrinsic("smin", start, asm.binary("add", start, chunk), count))
        first = self._next.get()
        taken = asm.intrinsic("smin", first, asm.binary("sub", self._end.get(), first), index(size))
        self._next.set(asm.binary("add", first, taken))
        return first, taken

    def spend(self, amount: Reg | int) -> None:
        asm = self.asm
        self._fuel.set(left := asm.binary("sub", self._fuel.get(), amount))
        with asm.when(asm.compare("slt", left, 0), rare=True):
            self._fuel.set(asm.op("i64", 0, "call i64 @refuel(ptr %poll, i64 %fuel)"))
            asm.leave_if(self._is_cancelled())

    def _is_cancelled(self) -> Reg:
        asm, flag = self.asm, self.control(Control.CANCEL)
        cancelled = asm.op("i64", 0, f"load atomic i64, {flag} monotonic, align 8")
        return asm.compare("ne", cancelled, 0)

    def control(self, word: Control) -> Reg:
        return self.asm.address(self.pointer(header.CONTROL), "i64", index(word))

    def _word(self, param: Param, element: str) -> Reg:
        words = Reg("ptr", 0, "%words")
        return self.asm.load(self.asm.address(words, "i64", index(self._places[param])), element)
