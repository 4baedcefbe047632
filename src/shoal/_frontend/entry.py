"""The front end's door: traces a function for given argument types."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import shoal._frontend.builtins  # noqa: F401 (fills the registry)
from shoal._errors import CompileError
from shoal._frontend import arrays, buffers, calls, constants, flow, kinds
from shoal._frontend.library.random import Generator
from shoal._frontend.source import source_of
from shoal._frontend.tracer import DeadEnd, Dependency, Frame, Tracer
from shoal._frontend.values import NUMBERS, Array, Choice, Dict, Kind, List, Number, Table, describe
from shoal._frontend.views import boxed
from shoal._ir.annotations import Annotation, Role
from shoal._ir.program import Function, Input, Output
from shoal._ir.storage import part_count
from shoal._ir.types import I64, DType, Type, category, register_type

# Each level of the user's code takes a dozen of ours.
_RECURSION_LIMIT = 20_000
_tracing = threading.RLock()


class Operand(NamedTuple):
    """What a trace may know of an array or a number. `shape` is that of one sample's share."""

    kind: Kind
    shape: tuple[int, ...] = ()
    is_scalar: bool = False


class Argument(NamedTuple):
    """A parameter's value: fixed if static, or else the next operand (two for a generator)."""

    name: str
    annotation: Annotation
    by_keyword: bool = False
    value: Any = None


Rebuild = Callable[[Iterator[Any]], Any]


@dataclass
class Trace:
    function: Function
    rebuild: Rebuild  # gives the return value's structure to one object for each output
    output_names: list[Any]  # the keys if a dict of single results is returned
    dependencies: list[Dependency]
    captured: list[NDArray[Any]]  # global arrays, which follow the operands
    pinned_extents: dict[tuple[int, int], int]
    narrowings: set[tuple[int, DType]]  # Python integers that must fit a narrower type
    as_floats: frozenset[str]  # integer arrays that the kernel puts floats into

    def is_current(self) -> bool:
        for read, before in self.dependencies:
            if (now := read()) is not before and not constants.is_unchanged(now, before):
                return False
        return True


def trace(
    function: FunctionType,
    arguments: Sequence[Argument],
    operands: Sequence[Operand],
    working: DType,
) -> Trace:
    vectors = [a.name for a in arguments if a.annotation.role is Role.ARRAY]
    errors = []
    for as_floats in ([], *([name] for name in vectors), vectors):
        try:
            with _room_to_recurse():
                return _Entry(function, operands, working).trace(arguments, frozenset(as_floats))
        except arrays.TruncationError as error:
            errors.append(str(error))
    raise CompileError(errors[0])


def trace_routine(function: Any, types: Sequence[Type]) -> Function:
    """Trace a function of numbers that stands for one operation."""
    floats = [type.dtype for type in types if type.kind == "f"]
    arguments = [Argument("", Annotation(Role.NUMBER))] * len(types)
    operands = [Operand(Kind(type.dtype)) for type in types]
    return trace(
        function, arguments, operands, floats[0] if floats else np.dtype(np.float32)
    ).function


def converted(t: Tracer, annotation: Annotation, value: Any) -> Any:
    """A value as a parameter with this annotation sees it."""
    if annotation.role is Role.ARRAY:
        elements = arrays.elements_of(t, value)[0]
        if elements.shape != annotation.shape:
            t.refuse(f"A {annotation} is needed here, but this has shape {elements.shape}.")
        return arrays.new_array(t, elements)
    if annotation.converts_to is None:
        return value
    keeps_type = annotation.converts_to is float and kinds.kind_of(t, value).category == "f"
    return value if keeps_type else t.call(annotation.converts_to, value)


@contextmanager
def _room_to_recurse() -> Iterator[None]:
    with _tracing:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        try:
            yield
        except RecursionError:
            raise CompileError(
                "The kernel nests too deeply to compile. Split its longest expression in several."
            ) from None
        finally:
            sys.setrecursionlimit(limit)


class _Entry:
    def __init__(self, function: FunctionType, operands: Sequence[Operand], working: DType) -> None:
        self._function, self._operands = function, operands
        self._t = t = Tracer(working, calls.call)
        t.operand_shapes = [operand.shape for operand in operands]
        t.scalar_operands = {at for at, operand in enumerate(operands) if operand.is_scalar}
        self._next_operand = count()
        self._outputs: list[Output] = []

    def trace(self, arguments: Sequence[Argument], as_floats: frozenset[str]) -> Trace:
        t, source = self._t, source_of(self._function)
        heading = Frame(source, self._function.__name__, source.node.lineno)
        with t.in_frames(heading):
            values = [(a, self._argument(a, a.name in as_floats)) for a in arguments]
        args = tuple(value for a, value in values if not a.by_keyword)
        try:
            result = calls.call(
                t, self._function, args, {a.name: v for a, v in values if a.by_keyword}
            )
        except DeadEnd:
            result = float("nan")  # no sample returns
        with t.in_frames(heading):
            rebuild = self._result(result)
        # Keys can stand for results only if each has exactly one.
        form = rebuild(count())
        is_flat = isinstance(form, dict) and all(type(at) is int for at in form.values())
        names = list(form) if is_flat else []
        return Trace(
            Function(t.b.block, self._outputs, list(t.sites)),
            rebuild,
            names,
            list(t.dependencies.values()),
            t.captured,
            t.pinned_extents,
            t.narrowings,
            as_floats,
        )

    def _argument(self, argument: Argument, as_float: bool) -> Any:
        t, (name, annotation, _, value) = self._t, argument
        if annotation.role is Role.STATIC:
            return constants.import_value(t, value, name)
        at = next(self._next_operand)
        if annotation.role is Role.NUMBER:
            return converted(t, annotation, self._input(at, ()))
        if annotation.role is Role.RNG:
            index = Number((t.b.emit("sample_index", type=I64),), kinds.WEAK_INT)
            return t.call(
                Generator, self._input(at, ()), self._input(next(self._next_operand), ()), index
            )
        dtype = self._operands[at].kind.dtype
        if annotation.role is not Role.ARRAY:
            table = buffers.argument_table(t, name, annotation.role, at, dtype)
            return (
                table
                if table.shape or annotation.role is not Role.TABLE
                else buffers.element(t, table, ())
            )
        if as_float and category(dtype) in "biu":
            dtype = arrays.default_dtype(t.weak_float)
        numbers = [self._input(at, element) for element in np.ndindex(*annotation.shape)]
        return arrays.new_array(t, boxed(numbers, annotation.shape), dtype)

    def _input(self, at: int, element: tuple[int, ...]) -> Number:
        kind = self._operands[at].kind
        parts = (
            self._t.b.emit("input", type=register_type(kind.dtype), attr=Input(at, element, part))
            for part in range(part_count(kind.dtype))
        )
        return Number(tuple(parts), kind)

    def _result(self, value: Any) -> Rebuild:
        t = self._t
        if isinstance(value, Choice):
            t.refuse(
                f"The kernel returns {describe(value)}. Return the same form on all paths; "
                "math.nan can stand for a missing number, and an integer for a name."
            )
        if isinstance(value, (*NUMBERS, Array, Table)) or self._is_array_like(value):
            elements, dtype = arrays.elements_of(t, value)
            kind = kinds.kind_of(t, value) if dtype is None else Kind(dtype)
            parts = [part for x in elements.flat for part in kinds.coerce(t, x, kind).parts]
            self._outputs.append(Output(kind.dtype, elements.shape, tuple(parts)))
            return next
        if isinstance(value, Dict):
            entries = {
                key: self._result(flow.without_none(t, item))
                for key, item in t.read(value.slot).items()
            }
            return lambda arrays: {key: entry(arrays) for key, entry in entries.items()}
        if isinstance(value, tuple | List):
            cls = type(value) if isinstance(value, tuple) else tuple
            items = [self._result(flow.without_none(t, item)) for item in t.call(tuple, value)]
            return lambda arrays: tuple.__new__(cls, [item(arrays) for item in items])
        if value is not None and not isinstance(value, str):
            t.refuse(
                f"A kernel cannot return {describe(value)}. Return numbers or small arrays, alone "
                "or in a tuple, a NamedTuple or a dict."
            )
        return lambda arrays: value

    def _is_array_like(self, value: Any) -> bool:
        """Whether a list is a vector or a matrix, as opposed to a collection of results."""
        try:
            return isinstance(value, List) and arrays.elements_of(self._t, value)[0].size > 0
        except CompileError:
            return False
