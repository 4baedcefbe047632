"""The state of one trace: the IR so far, the call stack, the slots and what was assumed."""

import ast
import builtins
import itertools
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from numpy.typing import NDArray

from shoal._errors import CompileError
from shoal._frontend.placing import Placing
from shoal._frontend.source import Source
from shoal._frontend.values import Choice, Kind, Number, Raised, Slot, Table, Unusable, tick
from shoal._ir.builder import Builder
from shoal._ir.nodes import FALSE, TRUE, Value, values
from shoal._ir.program import SITE_BITS, Site
from shoal._ir.types import DType

MAX_OPERATIONS = 500_000
MAX_UNROLLING = 65_536
MAX_CALL_DEPTH = 100
MAX_SITES = 2 ** (SITE_BITS - 1) - 1
# No length of a list causes these.
_MISSPELT = (AttributeError, NameError)

ALIASED = Unusable(
    "this may be the same object as another that was changed in place, or a view of it that a "
    "kernel cannot follow. Give each name its own with .copy()"
)


class DeadEnd(Exception):
    """The signal that no sample gets past this point. It unwinds to where other paths join."""


class Dependency(NamedTuple):
    """Something outside the kernel that was read. The trace holds while it reads the same."""

    read: Callable[[], Any]
    value: Any
    key: Any = None  # what was read, as `Tracer.dependencies` names it


@dataclass
class Frame:
    """A call that is being traced, and the line that it has reached."""

    source: Source
    name: str
    line: int
    node: ast.AST | None = field(default=None, compare=False)
    guard: Value = field(default=TRUE, compare=False)  # at its start


class Arrival(NamedTuple):
    """A path that has reached a join, with its value and the `contents` of the slots it wrote.

    Any other slot has its present value on this path, if it was born before `cutoff`, and otherwise
    does not matter. The only path to a join has no `contents`: its writes stay.
    """

    path: Value
    value: Any
    contents: dict[Slot, Any]
    cutoff: int

    def read(self, slot: Slot) -> Any:
        return self.contents.get(slot, slot.value)


@dataclass(eq=False)
class Join:
    """A point where paths meet: the end of an `if`, a call, a loop or a loop's pass.

    `journal` has the earlier value of each older slot that was written since it opened. A path
    that must leave a run-time loop to get here says so in `taken` and `result`.
    """

    taken: Slot
    result: Slot
    opened: int
    entry: Value
    journal: dict[Slot, Any] = field(default_factory=dict)
    arrivals: list[Arrival] = field(default_factory=list)
    bypassed: bool = False
    is_last_path: bool = False  # whether no path to here is traced after the present one
    escapes: list["Join"] | None = None  # for a pass: the joins that paths have left it for


class Handler(NamedTuple):
    """An open `try`. `take` leads the samples that meet a condition to it, with their exception.

    A `finally` has no `classes`: it takes every exception, and raises it again.
    """

    classes: tuple[type, ...] | None
    take: Callable[[Value, Raised], None]


@dataclass(eq=False)
class Trial:
    """An attempt to keep a loop with constant bounds rolled."""

    length: int
    can_unroll: bool = False
    counter: Value = FALSE
    holds_steps: bool = False


class NeedsUnrolling(Exception):
    """The signal to unroll a trial's loop, which is far cheaper or more exact that way."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial


class Tracer:
    """The state of one trace, which every part of the front end takes as `t`."""

    def __init__(self, working: DType, call: Callable[..., Any], placing: Placing) -> None:
        self.b = Builder()
        self.placing = placing
        self.weak_float = Kind(working, weak=True)
        self.frames: list[Frame] = []
        self.joins: list[Join] = []
        self.handlers: tuple[Handler, ...] = ()  # the innermost first
        self.raises_on_floats = False  # whether within an `np.errstate` that says "raise"
        self.numpy_scalars: set[Number] = set()
        self.in_case = False  # whether a statement is traced for one length of a list
        self.has_uneven = False  # whether the size of a collection has depended on the path
        self.muted: list[Slot] = []  # the warnings that each catch_warnings ignores
        self.trials: list[Trial] = []
        self.unrolls: set[tuple[ast.AST | None, int]] = set()  # loops whose trial has failed
        self.unrolling = 1
        self.written_out: list[Hashable] = []  # the open loops that a solver would roll up
        self.with_solvers: set[Hashable] = set()  # and those that one has
        self.sites: dict[Site, int] = {}
        self.dependencies: dict[Any, Dependency] = {}
        self.imported: dict[int, tuple[Any, Any]] = {}
        self.lifted: dict[Any, Any] = {}  # what stands for changing values, by key or by its own id
        self.sparse: dict[Hashable, Any] = {}  # its own matrices, by their ids and their sources
        self.captured: list[NDArray[Any]] = []
        self.doubtful: dict[int, tuple[str, ...]] = {}  # the `Annotation.fields` of operands
        self.operand_shapes: list[tuple[int, ...]] = []
        self.pinned_extents: dict[tuple[int, int], int] = {}
        self.scalar_operands: dict[int, Any] = {}
        self.shares: dict[int, Table] = {}  # the sample's part of each Vec or Mat, in memory
        self.pinned_numbers: dict[int, int] = {}
        self.narrowings: set[tuple[int, DType]] = set()
        self.integer_sites: dict[tuple[str, tuple[Value, ...]], int] = {}
        self.shared: dict[Value, bool] = {}  # whether each is the same for all samples
        self.cached_from: set[tuple[type, str]] = set()  # what a cached_property has read
        self.has_subclasses = False  # whether a number or container with overrides has been met
        self.recursions: dict[Hashable, Any] = {}  # by the functions that are being traced
        self.identities: dict[Any, Slot] = {}  # of arrays that have no slot of their own
        self.local_numbers = itertools.count()
        self.levels: tuple[int, ...] = ()  # the differentiations under way, the innermost last
        self.ruled: tuple[int, ...] = ()  # those of them for which a custom rule is being traced
        self.integrated: tuple[int, ...] = ()  # and those of the solver whose function is traced
        self.switches: dict[int, set[Value]] = {}  # the comparisons in such functions, by level
        self.in_constant_call = False  # of an installed function, which Python could make instead
        self.assumes_finite = False  # whether code that only passes on a NaN may be left out
        self.tables: list[Table] = []  # the arguments that are in the caller's memory
        self._call = call
        self._evaluations = 0

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(self, function, args, kwargs)

    def slot(self, value: Any) -> Slot:
        return Slot(value, tick())

    def origin(self, *details: Hashable) -> Hashable:
        """Names an array that is made here, in the same way in each trace."""
        place = (*details, *(frame.node for frame in self.frames))
        return place, self.placing.count(place)

    def read(self, slot: Slot) -> Any:
        if type(slot.value) is Choice and {*map(type, slot.value.options)} <= {tuple, dict}:
            self.refuse(
                "The length of this list, or the keys of this dict or object, depend on the path "
                "that a sample takes. Here they must be the same on all paths."
            )
        return self.usable(slot.value, "This value")

    def usable(self, value: Any, subject: str) -> Any:
        if isinstance(value, Unusable):
            self.refuse(f"{subject} cannot be used here: {value.reason}.")
        return value

    def write(self, slot: Slot, value: Any) -> None:
        if self.joins and slot.born < self.joins[-1].opened:
            self.joins[-1].journal.setdefault(slot, slot.value)
        slot.value = value

    def mutate(self, slot: Slot, contents: Any) -> None:
        """Change a container in place."""
        for each in (slot, *slot.aliases):
            if each.read_only and (each is slot or not each.is_view):
                self.refuse(f"{each.read_only} cannot be changed by a kernel. Work on a copy.")
            self.write(each, contents if each is slot else ALIASED)

    @contextmanager
    def noting_switches(self) -> Iterator[None]:
        """Keep the comparisons that a solver's function makes here, if it is differentiated."""
        mark = self.b.mark()
        yield
        for level in self.integrated if self.in_users_code else ():
            tests = (value for value in values(self.b.since(mark)) if value.op in ("lt", "le"))
            self.switches.setdefault(level, set()).update(tests)

    @contextmanager
    def in_frames(self, *frames: Frame) -> Iterator[None]:
        """Run code with this call stack."""
        outer, self.frames = self.frames, list(frames)
        try:
            yield
        finally:
            self.frames = outer

    @contextmanager
    def handled_by(self, *handlers: Handler) -> Iterator[None]:
        """Run code within these handlers alone. With none, no path leaves it by an exception."""
        outer, self.handlers = self.handlers, handlers
        try:
            yield
        finally:
            self.handlers = outer

    @contextmanager
    def under(self, guard: Value) -> Iterator[None]:
        """Emit for fewer samples, with no join that a path could leave."""
        with self.handled_by(), self.b.under(guard):
            yield

    def as_here(self, consume: Callable[[Any], None]) -> Callable[[Any], None]:
        """The same function, to be run from a generator with the present calls and handlers."""
        frames, handlers = self.frames, self.handlers

        def hand_over(item: Any) -> None:
            with self.in_frames(*frames), self.handled_by(*handlers):
                consume(item)

        return hand_over

    def catches(self, *classes: type) -> bool:
        """Whether an `except` here would take one of these."""
        return any(issubclass(cls, each.classes or ()) for each in self.handlers for cls in classes)

    @property
    def in_builtin(self) -> bool:
        return self.frames[-1].source.internal

    @property
    def in_users_code(self) -> bool:
        return not self.frames or self.frames[-1].source.is_users

    @property
    def in_installed_branch(self) -> bool:
        """Whether this is another package's code, on a path that not all of its calls take."""
        if not (self.frames and self.frames[-1].source.is_installed):
            return False
        entry = next(frame.guard for frame in self.frames if frame.source.is_installed)
        return self.b.guard not in (entry, TRUE)

    def where(self) -> str:
        shown = [frame for frame in self.frames if not frame.source.internal] or self.frames
        shown = [frame for frame in shown if frame.source.is_users] or shown
        shown = [frame for frame, _ in itertools.groupby(shown)]  # recursion repeats one line
        if len(shown) > 6:
            shown = shown[:2] + shown[-4:]
        return "\n".join(frame.source.show(frame.line, frame.name) for frame in shown)

    def refuse(self, message: str, raises: type[Exception] | None = None) -> NoReturn:
        """`raises` is what Python is sure to raise here. So does a kernel that catches it, or that
        would otherwise be refused for a branch which its user can neither reach nor mend."""
        is_for_some = (self.in_case and raises not in _MISSPELT) or self.in_installed_branch
        if raises and self.in_users_code and (is_for_some or self.catches(raises)):
            self.throw(self.exception(raises, message))
        raise CompileError(f"{message}\n{self.where()}")

    def refuse_name(self, message: str, raises: type[Exception] | None = None) -> NoReturn:
        """Refuse a name that does not exist. No other placing of the arrays is then tried."""
        self.placing.has_left_registers &= bool(raises and self.catches(raises))
        self.refuse(message, raises)

    def site(self, exception: str, message: str) -> int:
        return self.number_of(Site(exception, message, self.where()))

    def number_of(self, site: Site) -> int:
        if len(self.sites) >= MAX_SITES:
            self.refuse(f"A kernel can fail in at most {MAX_SITES} ways. Share some messages.")
        return self.sites.setdefault(site, len(self.sites))

    def exception(self, cls: type[BaseException], message: str, args: Any = None) -> Raised:
        """One that is made here. A sample's error is of the nearest built-in class."""
        standard = next(c for c in cls.__mro__ if getattr(builtins, c.__name__, None) is c)
        standard = standard if issubclass(standard, Exception) else RuntimeError
        text = ": ".join(filter(None, (cls.__name__ * (standard is not cls), message)))
        return Raised(cls, Site(standard.__name__, text or "raised", self.where()), args)

    def check(self, ok: Value, exception: str, message: str) -> None:
        """Raise a built-in exception in the samples for which `ok` does not hold."""
        if ok is not TRUE:
            self.raise_unless(ok, self.exception(getattr(builtins, exception), message))

    def limit(self, ok: Value, exception: str, message: str) -> None:
        """Fail the samples that a kernel cannot serve. Python would go on, so no `try` does."""
        with self.handled_by():
            self.check(ok, exception, message)

    def raise_unless(self, ok: Value, raised: Raised) -> None:
        for classes, take in self.handlers:
            if classes is None or issubclass(raised.cls, classes):
                return take(self.b.emit("not", ok), raised)
        self.b.emit("check", ok, attr=self.number_of(raised.site))
        return None

    def throw(self, raised: Raised) -> NoReturn:
        self.raise_unless(FALSE, raised)
        raise DeadEnd

    def fail(self, exception: str, message: str) -> NoReturn:
        """Raise a built-in exception in every sample that gets here."""
        self.check(FALSE, exception, message)
        raise DeadEnd

    def fail_or_refuse(self, exception: str, message: str) -> NoReturn:
        """Report a certain mistake now if all samples get here, or else for those that do."""
        if self.b.is_unconditional and not self.catches(getattr(builtins, exception)):
            self.refuse(f"{message[0].upper()}{message[1:]}.")
        self.fail(exception, message)

    def spend(self) -> None:
        """Count a call or an unrolled iteration against the size of a kernel."""
        self._evaluations += 1
        if max(self.b.emitted, self._evaluations) > MAX_OPERATIONS:
            self.refuse(
                f"The kernel unrolls to more than {MAX_OPERATIONS:,} operations or calls. Keep "
                "long sequences in NumPy arrays, whose loops are not unrolled."
            )
