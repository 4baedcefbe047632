"""Turns a fold's stages into IR, for threads that cooperate or for a plain kernel over rows."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from shoal._ir import program
from shoal._ir.builder import Builder
from shoal._ir.fold import Fold, FoldKind, Stage
from shoal._ir.nodes import TRUE, Block, Carried, Loop, LoopKind, Value, const
from shoal._ir.program import Param, Program, Site
from shoal._ir.types import I64, Type
from shoal._passes.expand import Routines, expand
from shoal._passes.failures import FailureLowering
from shoal._passes.pipeline import program_of
from shoal._passes.simplify import prune
from shoal._primitives.addressing import KnowingCount, set_count, word

State = list[Value]

SPAN, SEGMENTS = Param("span"), Param("segments")
# Adding this many in pairs first makes a row's sum as accurate as NumPy's.
_GROUP = 32


class LaunchCode(ABC):
    """A description of one launch's code. It is a cache key, so subclasses are frozen."""

    @abstractmethod
    def lowered(self, routines: Routines) -> Program | Fold: ...

    @property
    def sites(self) -> Sequence[Site]:
        return ()

    @property
    def skips_some(self) -> bool:
        """Whether it leaves some entries of its target as they were."""
        return False


class CooperativeCode(LaunchCode):
    """Code whose threads combine states of some `types`, in a way that the back end supplies."""

    kind: FoldKind

    @property
    @abstractmethod
    def types(self) -> tuple[Type, ...]: ...


class FoldCode(CooperativeCode):
    """The code of a fold, given as methods that emit its stages.

    With `by_rows`, each row is one sample of an ordinary kernel, and no threads cooperate.
    """

    by_rows: bool
    is_over_set: bool

    @property
    @abstractmethod
    def commutes(self) -> bool: ...

    @abstractmethod
    def length(self, b: Builder) -> Value: ...

    @abstractmethod
    def read(self, b: Builder, row: Value, position: Value) -> State: ...

    @abstractmethod
    def combine(self, b: Builder, first: State, second: State) -> State: ...

    @abstractmethod
    def write(self, b: Builder, row: Value, position: Value, state: State) -> None: ...

    @abstractmethod
    def start(self, b: Builder) -> State: ...

    def lowered(self, routines: Routines) -> Program | Fold:
        if self.by_rows:
            return one_per_sample(self._row, routines)
        types, half = self.types, len(self.types)

        stage = functools.partial(stage_of, routines, KnowingCount)
        return Fold(
            self.kind,
            types,
            self.commutes,
            sizes=stage_of(routines, Builder, (), self._sizes),
            read=stage((I64, I64), self.read),
            combine=stage(types * 2, lambda b, *x: self.combine(b, [*x[:half]], [*x[half:]])),
            write=stage((I64, I64, *types), lambda b, row, at, *x: self.write(b, row, at, [*x])),
            start=stage((), self._initial),
        )

    def _sizes(self, b: Builder) -> State:
        count = set_count(b) if self.is_over_set else const(I64, 0)
        return [self.length(b), word(b, SPAN), word(b, SEGMENTS), count]

    def _initial(self, b: Builder) -> State:
        is_scan = self.kind is not FoldKind.REDUCE
        return self.start(b) if is_scan else [const(type, 0) for type in self.types]

    def _row(self, b: Builder, row: Value) -> Value:
        length, zero = self.length(b), const(I64, 0)
        loop = Loop(b.emit("lt", zero, length), LoopKind.INTERNAL)
        at, *carried = loop.carried = [Carried.starting_at(v) for v in (zero, *self._initial(b))]
        before, size = [c.inside for c in carried], 1
        with b.inside(loop):
            if self.kind is FoldKind.REDUCE:
                size = _GROUP if self.commutes and {t.kind for t in self.types} == {"f"} else 1
                group = self._group(b, row, at.inside, size, length)
                after = self._chosen(
                    b, b.emit("lt", zero, at.inside), lambda: self.combine(b, before, group), group
                )
            else:
                after = self.combine(b, before, self.read(b, row, at.inside))
                self.write(b, row, at.inside, after if self.kind is FoldKind.INCLUSIVE else before)
            at.next = b.emit("add", at.inside, const(I64, size))
            loop.again = b.emit("lt", at.next, length)
        for c, value in zip(carried, after, strict=True):
            c.next = value
        b.add(loop)
        if self.kind is FoldKind.REDUCE:
            self.write(b, row, zero, [c.result for c in carried])
        return word(b, program.COUNT)

    def _group(self, b: Builder, row: Value, first: Value, size: int, length: Value) -> State:
        if size == 1:
            return self.read(b, row, first)
        head = self._group(b, row, first, size // 2, length)
        middle = b.emit("add", first, const(I64, size // 2))

        def with_tail() -> State:
            return self.combine(b, head, self._group(b, row, middle, size // 2, length))

        return self._chosen(b, b.emit("lt", middle, length), with_tail, head)

    def _chosen(
        self, b: Builder, condition: Value, make: Callable[[], State], otherwise: State
    ) -> State:
        with b.under(b.both(b.guard, condition)):
            state = make()
        return [b.emit("select", condition, *pair) for pair in zip(state, otherwise, strict=True)]


def stage_of(
    routines: Routines,
    builder: type[Builder],
    arguments: Sequence[Type],
    build: Callable[..., State | None],
) -> Stage:
    b, given = builder(), [Value("argument", type) for type in arguments]
    results = build(b, *given) or []
    body, results = expand(*_with_failures(b.block, results), routines)
    return Stage(given, prune(body, results), results)


def one_per_sample(build: Callable[[Builder, Value], Value], routines: Routines) -> Program:
    """The program whose samples run `build(b, position)`, which returns how many there are."""
    b = Builder()
    count = build(b, b.emit("position", type=I64))
    body, (count,) = _with_failures(b.block, [count])
    return program_of(body, count, routines)


def _with_failures(block: Block, results: State) -> tuple[Block, State]:
    lowering = FailureLowering(block, limits_steps=False)
    lowering.block(block)
    lowering.b.guard = TRUE
    lowering.report_first_failure(const(I64, 0))
    return lowering.b.block, lowering.all_new(results)
