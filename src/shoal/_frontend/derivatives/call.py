"""One call of a function that is being differentiated."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from shoal._errors import warn_of_accuracy
from shoal._frontend import arrays, exceptions, lengths
from shoal._frontend.derivatives.leaves import NUMERIC, Leaf, is_inexact, mapped
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Array, Closure, Table, tick
from shoal._ir.annotations import Role
from shoal._ir.program import Local, Param
from shoal._ir.storage import part_count
from shoal._passes.derivatives.dependence import NoSlopeError
from shoal._passes.derivatives.jumps import only_compared, switching
from shoal._passes.derivatives.memories import Memories, Memory, Row, loaded, written
from shoal._passes.derivatives.regions import Region

_ONLY_COMPARED = (
    "A result depends on {} through comparisons alone, as that of a bisection or a count of steps "
    "does, so its slope misses that. End with a step of Newton's method or an interpolation, or "
    "give a rule with shoal.custom_jvp. If the slope is meant to be 0, apply shoal.stop_gradient "
    "to what is compared."
)
_SWITCHED = (
    "A solver's function compares something that depends on {}. If it jumps there, the slopes miss "
    "how that moment moves: give it in tstops, or switch by an event's reset. If it is continuous, "
    "use min or max, or apply shoal.stop_gradient to what is compared."
)
# The trace in which a call is running. Its `levels` do not tell, since a rule runs outside its own.
_running: ContextVar[Tracer | None] = ContextVar("running", default=None)


class Call:
    """A function's trace, which is cut out of the kernel's until its region is put back.

    `inputs` has each argument's leaves, and `outputs` those of the result. `arguments` and `result`
    have the leaves in the place of the numbers and arrays, and None in that of anything else.
    """

    def __init__(self, t: Tracer, function: Any, args: Sequence[Any]) -> None:
        self.t, self.function, self.memories = t, function, memories_of(t)
        self._args = list(args)
        self.inputs: list[list[Leaf]] = [[] for _ in args]
        self.arguments: list[Any] = [None] * len(args)
        self.operands: dict[int, Param] = {}  # arguments that are differentiated where they lie
        self.outputs: list[Leaf] = []
        self.aux: Any = None
        self._floats: list[Leaf] = []  # the outputs that were no integers
        self._sources: dict[Leaf, Any] = {}

    def vary(self, at: int, wanted: Callable[..., bool], *others: Any) -> None:
        """Differentiate by those numbers and arrays of an argument that are `wanted`."""
        t = self.t

        def leaf_for(x: Any, *beside: Any) -> Leaf | None:
            if not wanted(x, *beside):
                return None
            self.inputs[at].append(leaf := Leaf.of_argument(t, x))
            self._sources[leaf] = x
            return leaf

        self.arguments[at] = mapped(t, leaf_for, self._args[at], *others)

    def vary_in_place(self, at: int) -> None:
        self.operands[at] = Param("pointer", self._args[at].buffer.operand)

    def run(self, kwargs: dict[str, Any], has_aux: bool = False) -> None:
        t, level, mark = self.t, tick(), self.t.b.mark()
        first_local, guard, outer = next(t.local_numbers), t.b.guard, t.levels
        t.levels, token = (*outer, level), _running.set(t)
        try:
            args = [*map(self._argument, range(len(self._args)))]
            start, before = t.b.mark(), {leaf: _contents(leaf.value) for leaf in self._sources}
            call = functools.partial(t.call, self.function, *args, **kwargs)
            result, self._raise = exceptions.postponed(t, call)
            if has_aux and not (isinstance(result, tuple) and len(result) == 2):
                t.refuse("With has_aux=True, the function must return a pair (result, aux).")
            result, self.aux = result if has_aux else (result, None)
            self.result = mapped(t, self._output, result)
        finally:
            t.levels = outer
            _running.reset(token)
        self.value = mapped(t, self._value, result, self.result)
        changed, loaded_by_call = written(t.b.since(start)), loaded(t.b.since(start))
        self.region = Region(t.b.cut(mark), guard, level, first_local)
        self._changed = [
            leaf
            for leaf, source in self._sources.items()
            if isinstance(source, Array | Table)
            and (_local_of(leaf.value) in changed or _contents(leaf.value) is not before[leaf])
        ]
        self._refuse_aliases(args, loaded_by_call)

    def _refuse_aliases(self, args: list[Any], read: Collection[Memory]) -> None:
        """The function has changed a copy, which another name for the array would not show."""
        names = [*self._sources.values(), *(x for x in args if isinstance(x, Array | Table))]
        for source in map(self._sources.__getitem__, self._changed):
            same = [x for x in names if _storage(x) == _storage(source)]
            if len(same) > 1 or _local_of(source) in read:
                self.t.refuse(
                    "This function changes an array that it is differentiated by, and that it also "
                    "has by another name. Pass it a copy."
                )

    def finish(self) -> None:
        """What the function has changed in its copies, it has changed in the arguments. What it
        has raised, for a `try` outside, is raised now."""
        for leaf in self._changed:
            arrays.assign(self.t, self._sources[leaf], leaf.value)
        self._raise()

    @property
    def leaves(self) -> list[Leaf]:
        return [leaf for leaves in self.inputs for leaf in leaves]

    @property
    def roots(self) -> list[Any]:
        return [node for leaf in self.outputs for node in leaf.nodes]

    @property
    def seeds(self) -> list[Any]:
        return [*(node for leaf in self.leaves for node in leaf.nodes), *self.operands.values()]

    @contextmanager
    def copying(self, gives_value: bool) -> Iterator[tuple[dict[Memory, Local], bool]]:
        """Put it back beside copies that are made within. Gives snapshots, and whether they lead.

        A copy that leads takes over the checks and the steps, so that the call may be dropped.
        """
        snapshots, leads = self.snapshots(), not (gives_value or self.region.has_effects)
        if not leads:
            self.region.put_back(self.t.b)
        yield snapshots, leads
        if leads:
            self.region.relieved().put_back(self.t.b)

    def warn_of_jumps(
        self, names: Sequence[str] = (), results: Sequence[Leaf] | None = None
    ) -> None:
        region = self.region
        if any(isinstance(each, Local) and each.number < 0 for each in loaded(region.nodes)):
            return  # it stands in for an array that the next trace will store
        if results is None:
            results = self._floats or self.outputs
        arguments = [[node for leaf in leaves for node in leaf.nodes] for leaves in self.inputs]
        for at, operand in self.operands.items():
            arguments[at].append(operand)
        found = only_compared(region.nodes, region.level, arguments, [x.nodes for x in results])
        warnings = dict.fromkeys(found, _ONLY_COMPARED)
        if tests := self.t.switches.get(region.level):
            roots = [node for leaf in results for node in leaf.nodes]
            found = switching(region.nodes, region.level, arguments, roots, tests)
            warnings |= dict.fromkeys(found, _SWITCHED)
        names = names or _parameters(self.function)
        for at, text in warnings.items():
            name = repr(names[at]) if at < len(names) else f"argument {at}"
            where = self.t.where() if any(frame.source.is_users for frame in self.t.frames) else ""
            warn_of_accuracy(f"{text.format(name)}\n{where}".strip())

    @contextmanager
    def refusing(self) -> Iterator[None]:
        try:
            yield
        except NoSlopeError as error:
            self.t.refuse(str(error))

    def snapshots(self, of_all: bool = False) -> dict[Memory, Local]:
        return self.region.snapshots(self.memories, of_all)

    def _argument(self, at: int) -> Any:
        t, given = self.t, self._args[at]
        if not self.inputs[at]:
            return given
        return mapped(
            t, lambda x, leaf: leaf.as_argument(t) if leaf else x, given, self.arguments[at]
        )

    def _value(self, x: Any, leaf: Leaf) -> Any:
        if not is_inexact(self.t, x):
            return x
        self._floats.append(leaf)
        return leaf.value

    def _output(self, x: Any) -> Leaf | None:
        if not isinstance(x, NUMERIC):
            return None
        self.outputs.append(Leaf.of_result(self.t, x))
        return self.outputs[-1]


def is_differentiated(t: Tracer) -> bool:
    """Whether a derivative is going to be taken of what is traced now."""
    return _running.get() is t


def _local_of(value: Any) -> Local | None:
    return getattr(value.buffer, "local", None) if isinstance(value, Table) else None


def _storage(value: Any) -> Any:
    return value.slot if isinstance(value, Array) else _local_of(value) or id(value)


def _contents(value: Any) -> Any:
    return value.slot.value if isinstance(value, Array) else None


def memories_of(t: Tracer) -> Memories:
    def length(row: Table) -> int:
        return lengths.constant_shape(t, row)[0] * part_count(row.dtype)

    given = {Param("pointer", table.buffer.operand or 0): table for table in t.tables}
    rows = {
        key: Row(row.offset.value, row.strides[0].value, row.dtype, functools.partial(length, row))
        for key, row in given.items()
        if row.buffer.role is Role.ROW
    }
    sums = {key for key, table in given.items() if table.buffer.role is Role.ACCUMULATOR}
    return Memories(t.b, rows, sums, t.local_numbers)


def _parameters(function: Any) -> list[str]:
    if isinstance(function, Closure):
        return [each.arg for each in (*function.node.args.posonlyargs, *function.node.args.args)]
    if not callable(function):  # such as a method of a traced object, whose `repr` is vast
        return []
    with suppress(TypeError, ValueError):
        declared = inspect.signature(function).parameters.values()
        return [each.name for each in declared if each.kind < inspect.Parameter.VAR_POSITIONAL]
    return []
