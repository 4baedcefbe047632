"""What is combined, and how: a traced function of two states."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shoal._errors import ArgumentTypeError, ArgumentValueError, CompileError
from shoal._frontend.entry import Argument, Operand, Trace, trace
from shoal._frontend.placing import UNROLLED
from shoal._frontend.values import Kind
from shoal._ir.annotations import Annotation, Role
from shoal._ir.builder import Builder
from shoal._ir.nodes import Value, const, values
from shoal._ir.ops import LOCAL_OPS
from shoal._ir.program import Function
from shoal._ir.storage import part_count
from shoal._ir.types import (
    BOOL,
    BOOLEAN,
    FLOAT64,
    I64,
    INT64,
    DType,
    Type,
    category,
    common_dtype,
    register_type,
)
from shoal._kernel.binding.statics import static_key
from shoal._kernel.recent import Recent
from shoal._passes.pipeline import settle_arithmetic
from shoal._passes.rewriter import Rewriter
from shoal._process.forks import cached_property
from shoal._runtime.views import Shape

MAX_STATE = 64


@dataclass(frozen=True, eq=False)
class Algebra:
    """The function that a fold combines states with, and the form of those states.

    A state is an element of `shape` and `dtype`, and then its index if `finds_index`.
    """

    name: str
    dtype: DType
    shape: Shape
    result: DType
    traced: Trace
    function: Function
    commutes: bool
    finds_index: bool = False
    averages: bool = False

    @cached_property
    def types(self) -> tuple[Type, ...]:
        parts = math.prod(self.shape) * part_count(self.dtype)
        return (register_type(self.dtype),) * parts + (I64,) * self.finds_index

    def combine(self, b: Builder, first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
        given = [first, second]
        if self.finds_index:
            given = [first[:-1], first[-1:], second[:-1], second[-1:]]
        inliner = _Inliner(b, given, self)
        inliner.block(self.function.body)
        state: list[Value] = []
        for output, dtype in zip(self.function.outputs, (self.dtype, INT64), strict=False):
            state += converted(b, inliner.all_new(output.parts), output.dtype, dtype)
        return state


class _Inliner(Rewriter):
    """A rewriter that copies an algebra's function into a stage, with given states as inputs."""

    def __init__(self, b: Builder, given: list[Sequence[Value]], algebra: Algebra) -> None:
        super().__init__(b)
        self._given, self._algebra = given, algebra

    def value(self, old: Value, args: list[Value]) -> Value:
        if old.op == "sample_index":
            raise CompileError("The function of a reduction or a scan has no sample_index().")
        if old.op == "note":
            raise CompileError("The function of a reduction or a scan cannot print or warn.")
        if old.op != "input":
            return super().value(old, args)
        (operand, element, part), algebra = old.attr, self._algebra
        flat = int(np.ravel_multi_index(element, algebra.shape)) if element else 0
        found: Value = self._given[operand][flat * part_count(algebra.dtype) + part]
        return found


def converted(b: Builder, parts: Sequence[Value], source: DType, target: DType) -> list[Value]:
    type, width = register_type(target), part_count(source)
    result = []
    for at in range(0, len(parts), width):
        element = [b.cast(part, type) for part in parts[at : at + width]]
        if type is BOOL and width == 2:
            element = [b.emit("or", *element)]
        result += [*element, const(type, 0)][: part_count(target)]
    return result


def _earlier_least(a: Any, i: Any, b: Any, j: Any) -> Any:
    is_tie = (a == b) | ((a != a) & (b != b))
    return (a, i) if (i < j if is_tie else (a < b) | (a != a)) else (b, j)


def _earlier_greatest(a: Any, i: Any, b: Any, j: Any) -> Any:
    is_tie = (a == b) | ((a != a) & (b != b))
    return (a, i) if (i < j if is_tie else (a > b) | (a != a)) else (b, j)


class Named(NamedTuple):
    """A named reduction's function, and its value for no elements if it has one."""

    op: Any
    identity: Any = None


NAMED = {
    "sum": Named(operator.add, 0),
    "cumsum": Named(operator.add, 0),
    "mean": Named(operator.add, 0),
    "any": Named(operator.or_, False),
    "all": Named(operator.and_, True),
    "min": Named(np.minimum),
    "max": Named(np.maximum),
    "argmin": Named(_earlier_least),
    "argmax": Named(_earlier_greatest),
}


@functools.cache
def named(name: str, source: DType) -> Algebra:
    """The algebra of a named reduction, with NumPy's result type."""
    op, kind, finds_index = NAMED[name].op, category(source), name.startswith("arg")
    if NAMED[name].identity is None and kind == "c":
        raise ArgumentTypeError(f"Complex numbers have no order for {name}. Take abs() first.")
    dtype = BOOLEAN if name in ("any", "all") else source
    if op is operator.add and kind in "biu":
        dtype = FLOAT64 if name == "mean" else np.dtype(np.uint64) if kind == "u" else INT64
    state = _computed_in(dtype)
    traced = _traced(op, [((), each) for each in (state, INT64)[: 1 + finds_index] * 2])
    function, result = settle_arithmetic(traced.function, "exact"), INT64 if finds_index else dtype
    return Algebra(name, state, (), result, traced, function, True, finds_index, name == "mean")


_known: Recent[Algebra] = Recent(256)


def of_function(name: str, op: Any, shape: Shape, dtype: DType) -> Algebra:
    """The algebra of a user's function. The state's type widens until the result fits it."""
    if not callable(op):
        raise ArgumentTypeError(f"{name} takes a function of two arguments first, not {op!r}.")
    key = name, static_key(op, "op"), shape, dtype
    if (found := _known.get(key)) and found.traced.is_current():
        return found
    if math.prod(shape) > MAX_STATE:
        raise ArgumentValueError(
            f"An element of {name} holds at most {MAX_STATE} numbers, but init has shape {shape}. "
            "For a function that works number by number, pass one number as init."
        )
    while True:
        state = _computed_in(dtype)
        traced = _traced(op, [(shape, state)] * 2)
        outputs = traced.function.outputs
        if [output.shape for output in outputs] != [shape]:
            raise ArgumentTypeError(
                f"The function of {name} must return one value of init's shape, {shape}, but it "
                f"returns {[output.shape for output in outputs]}. Build a vector with np.array."
            )
        if common_dtype(state, outputs[0].dtype) == state:
            break
        dtype = common_dtype(state, outputs[0].dtype)
    if traced.captured:
        raise CompileError(f"The function of {name} cannot read a global array. Make it a tuple.")
    function = settle_arithmetic(traced.function, "exact")
    if any(value.op in LOCAL_OPS for value in values(function.body)):
        raise CompileError(
            f"The function of {name} keeps its arrays in registers, so each has at most "
            f"{UNROLLED.whole:,} elements, and slices with constant bounds. Use a kernel."
        )
    _known.put(key, found := Algebra(name, state, shape, dtype, traced, function, False))
    return found


def _computed_in(dtype: DType) -> DType:
    return dtype if dtype.kind == "c" else register_type(dtype).dtype


def _apply(op: Any, *operands: Any) -> Any:
    return op(*operands)


def _traced(op: Any, fields: list[tuple[Shape, DType]]) -> Trace:
    arguments = [Argument("op", Annotation(Role.STATIC), value=op)]
    for at, (shape, _) in enumerate(fields):
        arguments.append(
            Argument(f"x{at}", Annotation(Role.ARRAY if shape else Role.NUMBER, shape))
        )
    first = fields[0][1]
    working = register_type(first).dtype if category(first) in "fc" else FLOAT64
    operands = [Operand(Kind(dtype)) for _, dtype in fields]
    return trace(_apply, arguments, operands, working, UNROLLED)  # type: ignore[arg-type]
