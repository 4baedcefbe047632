"""The front end's entry point, which traces a function for given argument types."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

import shoal._frontend.builtins  # noqa: F401 (fills the registry)
from shoal._errors import CompileError
from shoal._frontend import (
    aliasing,
    arrays,
    buffers,
    calls,
    constants,
    installed,
    kinds,
    lengths,
    placing,
    python_numbers,
    results,
    structures,
)
from shoal._frontend.blame import blaming, heading_of
from shoal._frontend.contract import Contract, OutputForm
from shoal._frontend.exclusive import run_alone
from shoal._frontend.large import making
from shoal._frontend.large.holders import Stored
from shoal._frontend.library.random import Generator
from shoal._frontend.source import source_of
from shoal._frontend.tracer import DeadEnd, Frame, Tracer
from shoal._frontend.values import (
    NUMBERS,
    Buffer,
    Kind,
    Number,
    Table,
)
from shoal._frontend.views import boxed
from shoal._ir.annotations import Annotation, Role
from shoal._ir.nodes import TRUE, values
from shoal._ir.program import Function, Input, Output
from shoal._ir.storage import part_count
from shoal._ir.types import I64, DType, Type, category, register_type
from shoal._passes.derivatives.marks import unmark

# After this many traces of a kernel, every array that could be deferred is stored instead.
_MOST_FUSING_TRACES = 24


class Operand(NamedTuple):
    """An array or a number, as far as a trace may know it. `shape` is one sample's share."""

    kind: Kind
    shape: tuple[int, ...] = ()
    is_scalar: bool = False
    number: Any = None  # a scalar's value, in case a size comes from it


class Argument(NamedTuple):
    """An argument of the traced function.

    A static one has a `value`. Any other takes the next operand, or the next two for a generator.
    """

    name: str
    annotation: Annotation
    by_keyword: bool = False
    value: Any = None
    structure: structures.Structure | None = None  # whose items are the next arguments


# Puts a launch's last operands into what a trace reads from outside, given what reads a number from
# an operand. It gives the function and the arguments to go on with.
Prepare = Callable[
    [Tracer, Sequence[Argument], Callable[[int], Any]], tuple[FunctionType, Sequence[Argument]]
]


@dataclass(kw_only=True)
class Trace(Contract):
    """A function as IR, for some types of arguments."""

    function: Function
    made: frozenset[int]  # the places in `captured` of the tables that the compiler has made
    as_floats: frozenset[str]  # integer arrays that the kernel puts floats into
    may_crowd: bool  # whether registers hold an array too long for `placing.CROWDED`

    @property
    def gaps(self) -> int:
        """At how many places a sample fails for want of code, as in an installed package."""
        return sum(site.message.startswith(installed.GAP) for site in self.function.sites)


def trace(
    function: FunctionType,
    arguments: Sequence[Argument],
    operands: Sequence[Operand],
    working: DType,
    limits: placing.Limits | None = None,
    prepare: Prepare | None = None,
) -> Trace:
    vectors = [a.name for a in arguments if a.annotation.role is Role.ARRAY]
    errors = []
    for as_floats in ([], *([name] for name in vectors), vectors):
        entry = functools.partial(
            _Entry, function, arguments, operands, working, frozenset(as_floats), prepare
        )
        try:
            with blaming(lambda: function):
                return run_alone(_placed, entry, limits or placing.USUAL)
        except arrays.TruncationError as error:
            errors.append(str(error))
    raise CompileError(errors[0])


def _placed(entry: Callable[[placing.Placing], "_Entry"], limits: placing.Limits) -> Trace:
    """Trace until each array is in a place that suits all its uses."""
    stored: frozenset[Hashable] = frozenset()
    for attempt in count():
        places = placing.Placing(limits, stored, fuses=attempt < _MOST_FUSING_TRACES)
        try:
            traced = entry(places).trace()
            if places.to_store() <= stored:
                return traced
        except placing.NeedsStoring as need:
            places.ask_to_store(*need.args)
        except CompileError:
            if places.to_store() <= stored:
                # In registers more is known at compile time, such as what an element holds.
                if places.has_left_registers and limits not in (placing.UNROLLED, placing.CROWDED):
                    with suppress(CompileError):
                        return _placed(entry, placing.UNROLLED)
                raise
        stored |= places.to_store()
    raise AssertionError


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
        value = arrays.as_array(t, value)
        shape = () if isinstance(value, NUMBERS) else lengths.constant_shape(t, value)
        if shape != annotation.shape:
            t.refuse(f"A {annotation} is needed here, but this has shape {shape}.")
        return arrays.copy_of(t, value)
    if annotation.converts_to is None:
        return value
    keeps_type = annotation.converts_to is float and kinds.kind_of(t, value).category == "f"
    return value if keeps_type else t.call(annotation.converts_to, value)


class _Entry:
    """One trace of a function."""

    def __init__(
        self,
        function: FunctionType,
        arguments: Sequence[Argument],
        operands: Sequence[Operand],
        working: DType,
        as_floats: frozenset[str],
        prepare: Prepare | None,
        places: placing.Placing,
    ) -> None:
        self._function, self._arguments, self._operands = function, arguments, operands
        self._as_floats, self._prepare = as_floats, prepare
        self._t = t = Tracer(working, functools.partial(python_numbers.call, calls.call), places)
        t.operand_shapes = [operand.shape for operand in operands]
        t.scalar_operands = {at: each.number for at, each in enumerate(operands) if each.is_scalar}
        self._next_operand = count()
        self._outputs: list[Output] = []

    def trace(self) -> Trace:
        t, as_floats, source = self._t, self._as_floats, source_of(self._function)
        own = Frame(source, self._function.__name__, source.node.lineno)
        heading = own if source.is_users else heading_of(self._function) or own
        with t.in_frames(heading):
            function, arguments = self._function, self._arguments
            if self._prepare:
                function, arguments = self._prepare(t, arguments, lambda at: self._input(at, ()))
            given = [self._argument(a, a.name in as_floats) for a in arguments]
            args, kwargs = structures.call_with(t, arguments, given)
        try:
            result = calls.call(t, function, args, kwargs)
        except DeadEnd:
            result = float("nan")  # no sample returns
        with t.in_frames(heading):
            aliasing.require_all_current(t, result)
            rebuild = results.flattened(t, result, self._result)
        loaded = {v.attr.operand for v in values(t.b.block) if v.op == "load"}
        return Trace(
            outputs=[OutputForm(output.shape, output.dtype) for output in self._outputs],
            rebuild=rebuild,
            output_names=results.names_in(rebuild),
            captured=t.captured,
            pinned_extents=t.pinned_extents,
            dependencies=[each._replace(key=key) for key, each in t.dependencies.items()],
            narrowings=t.narrowings,
            pinned_numbers=t.pinned_numbers,
            streamed=frozenset(t.shares.keys() & loaded),
            function=unmark(Function(t.b.block, self._outputs, list(t.sites))),
            made=frozenset(at for at, x in enumerate(t.captured) if making.is_made(t, x)),
            as_floats=as_floats,
            may_crowd=t.placing.may_crowd,
        )

    def _argument(self, argument: Argument, as_float: bool) -> Any:
        t, (name, annotation, _, value, _) = self._t, argument
        if annotation.role is Role.STATIC:
            return constants.import_value(t, value, name)
        at = next(self._next_operand)
        if annotation.role is Role.NUMBER:
            if annotation.fields is not None:
                t.doubtful[at] = annotation.fields
            return converted(t, annotation, self._input(at, ()))
        if annotation.role is Role.RNG:
            index = Number((t.b.emit("sample_index", type=I64),), kinds.WEAK_INT)
            return t.call(
                Generator, self._input(at, ()), self._input(next(self._next_operand), ()), index
            )
        dtype = self._operands[at].kind.dtype
        if annotation.role is not Role.ARRAY:
            table = buffers.argument_table(t, name, annotation.role, at, dtype)
            t.tables.append(table)
            return (
                table
                if table.shape or annotation.role is not Role.TABLE
                else buffers.element(t, table, ())
            )
        if as_float and category(dtype) in "biu":
            dtype = kinds.default_dtype(t.weak_float)
        given = Buffer(name, Role.ARRAY, self._operands[at].kind.dtype, at)
        t.shares[at] = share = buffers.samples_share(t, given, annotation.shape)
        if not lengths.fits_registers(t, annotation.shape):
            return t.call(np.array, share, None if dtype == given.dtype else dtype)
        numbers = [self._input(at, element) for element in np.ndindex(*annotation.shape)]
        return arrays.new_array(t, boxed(numbers, annotation.shape), dtype)

    def _input(self, at: int, element: tuple[int, ...]) -> Number:
        kind = self._operands[at].kind
        if kind.weak and kind.category in "fc":  # a launch holds all the digits of a Python float
            kind = kinds.widest(kind)
        parts = (
            self._t.b.emit("input", type=register_type(kind.dtype), attr=Input(at, element, part))
            for part in range(part_count(kind.dtype))
        )
        number: Number = python_numbers.narrowed(self._t, Number(tuple(parts), kind))
        return number

    def _result(self, value: Any, if_failed: int | None) -> None:
        t = self._t
        if isinstance(value, Table) and self._is_streamed(value):
            return self._stream_out(value, if_failed)
        elements, dtype = arrays.elements_of(t, value)
        kind = kinds.kind_of(t, value) if dtype is None else Kind(dtype)
        parts = [part for x in elements.flat for part in kinds.coerce(t, x, kind).parts]
        return self._outputs.append(
            Output(kind.dtype, elements.shape, tuple(parts), False, if_failed)
        )

    def _is_streamed(self, array: Table) -> bool:
        """Whether a loop should copy a result out, instead of its passing through registers.

        That is so if it does not fit them, or is large and in the lane's memory already.
        """
        shape = lengths.constant_shape(self._t, array)
        if isinstance(array.buffer, Stored) and math.prod(shape) > self._t.placing.limits.indexed:
            return True
        return not lengths.fits_registers(self._t, shape)

    def _stream_out(self, array: Table, if_failed: int | None) -> None:
        t, number = self._t, len(self._outputs)
        shape = lengths.constant_shape(t, array)
        lengths.check_size(t, shape)
        result = buffers.samples_share(t, Buffer("", Role.ARRAY, array.dtype, ~number), shape)

        def store(index: tuple[Any, ...]) -> None:
            real, *imaginary = buffers.element(t, array, index).parts
            place = buffers.place_of(t, result, index)
            t.b.emit("store_result", place, TRUE, real, *imaginary or [real], attr=number)

        making.for_each_index(t, shape, store)
        self._outputs.append(Output(array.dtype, shape, (), True, if_failed))
