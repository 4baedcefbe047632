"""The numbers and arrays within a differentiated function's arguments and results."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from shoal._frontend import arrays, buffers, kinds, lengths, python_numbers, structures
from shoal._frontend.large import making
from shoal._frontend.large.holders import Stored
from shoal._frontend.objects.members import base_of
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    BASE,
    NUMBERS,
    Array,
    Dict,
    Grid,
    Kind,
    List,
    Number,
    Record,
    Table,
    describe,
    tick,
)
from shoal._frontend.views import boxed, whole_view
from shoal._ir.nodes import TRUE, Value, const
from shoal._ir.program import Local
from shoal._ir.storage import part_count
from shoal._ir.types import Type, register_type

NUMERIC = (*NUMBERS, Array, Table, Grid)


def mapped(t: Tracer, change: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply a function to all that tuples, lists, dicts and dataclasses hold.

    It also gets what `others` have in the same place, where None stands for None in each.
    """
    if isinstance(tree, tuple | List):
        items = t.call(tuple, tree)
        columns = [_items(t, other, len(items)) for other in others]
        new = [mapped(t, change, *row) for row in zip(items, *columns, strict=True)]
        if isinstance(tree, List):
            return List(t.slot(tuple(new)))
        return tuple.__new__(type(tree), new)
    if isinstance(tree, Record) and issubclass(tree.cls, structures.Columns):
        columns = mapped(t, change, *(base_of(t, each) for each in (tree, *others)))
        return replace(tree, slot=t.slot({BASE: columns}))
    if isinstance(tree, Dict) or (isinstance(tree, Record) and structures.is_record(tree.cls)):
        entries = t.read(tree.slot)
        rows = [_entries(t, other, entries) for other in others]
        made = {k: mapped(t, change, x, *(row[k] for row in rows)) for k, x in entries.items()}
        return replace(tree, slot=t.slot(made))
    return change(tree, *others)


def _items(t: Tracer, other: Any, count: int) -> tuple[Any, ...]:
    if other is None:
        return (None,) * count
    if isinstance(other, NUMBERS) or len(items := t.call(tuple, other)) != count:
        t.refuse(
            f"A tangent or a cotangent of {count} items is needed here, not {describe(other)}."
        )
    return tuple(items)


def _entries(t: Tracer, other: Any, like: dict[Any, Any]) -> Any:
    if other is None:
        return dict.fromkeys(like)
    if not isinstance(other, Dict | Record) or t.read(other.slot).keys() != like.keys():
        t.refuse(f"A tangent or a cotangent with the keys {list(like)} is needed here.")
    return t.read(other.slot)


def kind_of(t: Tracer, x: Any) -> Kind:
    return kinds.kind_of(t, x) if isinstance(x, NUMBERS) else Kind(arrays.as_array(t, x).dtype)


def is_inexact(t: Tracer, x: Any) -> bool:
    return isinstance(x, NUMERIC) and kind_of(t, x).category in "fc"


def as_floats(t: Tracer, x: Any) -> Any:
    if isinstance(x, Grid):
        x = arrays.as_array(t, x)
    if is_inexact(t, x):
        return x
    return arrays.elementwise(t, lambda number: kinds.coerce(t, number, t.weak_float), x)


def marked(t: Tracer, op: str, attr: Any, x: Any, *others: Any) -> Any:
    """A number with a mark on each part that is no constant. `others` are the further operands."""
    if not others and not isinstance(kinds.known(x), Number):
        return x
    if isinstance(x, Number) and x.twin and x.twin.holds is TRUE and x.kind.category in "fc":
        return python_numbers.narrowed(t, marked(t, op, attr, x.twin.number, *others))
    kind = kinds.kind_of(t, x)
    operands = (kinds.coerce(t, kinds.alone(each), kind).parts for each in (x, *others))
    return Number(tuple(t.b.emit(op, *row, attr=attr) for row in zip(*operands, strict=True)), kind)


@dataclass(eq=False)
class Leaf:
    """A number or an array of floats. Its `parts` are in registers, unless it has a `local`."""

    value: Any
    kind: Kind
    shape: tuple[Any, ...]
    parts: list[Value]
    local: Local | None = None

    @classmethod
    def of_argument(cls, t: Tracer, x: Any) -> "Leaf":
        """A copy that nothing else refers to."""
        if isinstance(x := as_floats(t, x), Table) and x.shape:
            return cls._in_memory(t, x)
        if isinstance(x, Number) and x.twin and x.twin.holds is TRUE:
            wide = _seeded(t, kinds.coerce(t, x.twin.number, kinds.widest(x.kind)))
            return cls(wide, x.kind, (), list(wide.parts))
        elements, kind = arrays.elements_of(t, x)[0], kind_of(t, x)
        numbers = [_seeded(t, kinds.coerce(t, kinds.alone(each), kind)) for each in elements.flat]
        shape, parts = elements.shape, [part for each in numbers for part in each.parts]
        value = whole_view(numbers, shape, kind.dtype) if shape else numbers[0]
        return cls(value, kind, shape, parts)

    @classmethod
    def of_result(cls, t: Tracer, x: Any) -> "Leaf":
        """One whose elements have all been computed by now."""
        if arrays.is_large(t, x := as_floats(t, x)):
            return cls._in_memory(t, x)
        elements, dtype = arrays.elements_of(t, x)
        kind = kind_of(t, x)
        parts = [part for each in elements.flat for part in kinds.coerce(t, each, kind).parts]
        value = x if dtype is None else arrays.new_array(t, elements, dtype)
        return cls(value, kind, elements.shape, parts)

    @classmethod
    def _in_memory(cls, t: Tracer, x: Table) -> "Leaf":
        copy = making.built(t, x.shape, x.dtype, lambda index: buffers.element(t, x, index))
        assert isinstance(copy.buffer, Stored)
        return cls(copy, Kind(x.dtype), x.shape, [], copy.buffer.local)

    def as_argument(self, t: Tracer) -> Any:
        """It is rounded or stored only now, so that the call has that step and its slope."""
        if isinstance(self.value, Array):
            self.value = arrays.copy_of(t, self.value)
        is_wide = isinstance(self.value, Number) and self.value.kind != self.kind
        return python_numbers.narrowed(t, self.value) if is_wide else self.value

    @property
    def nodes(self) -> list[Any]:
        return [self.local] if self.local else self.parts

    @property
    def type(self) -> Type:
        return self.parts[0].type if self.parts else register_type(self.kind.dtype)

    def fixed_shape(self, t: Tracer) -> tuple[int, ...]:
        return lengths.constant_shape(t, self.value) if self.local else self.shape

    def size(self, t: Tracer) -> int:
        """In real numbers."""
        return math.prod(self.fixed_shape(t)) * part_count(self.kind.dtype)

    def made_of(self, t: Tracer, parts: Iterable[Value | None]) -> Any:
        """Another like it, in registers. None stands for zero."""
        type, width = register_type(self.kind.dtype), part_count(self.kind.dtype)
        flat = [t.b.cast(part or const(type, 0), type) for part in parts]
        numbers = [
            Number(tuple(flat[at : at + width]), self.kind) for at in range(0, len(flat), width)
        ]
        if not self.shape:
            return numbers[0]
        return arrays.new_array(t, boxed(numbers, self.shape), self.kind.dtype)

    def held_in(self, t: Tracer, local: Any) -> Table:
        """Another like it, in a local array."""
        fields = making.common(t, self.value.buffer.extents, self.kind.dtype)
        table: Table = self.value
        return replace(table, buffer=Stored(**fields, local=local))

    def fitted(self, t: Tracer, given: Any, subject: str) -> list[Any]:
        """What stands for each of its nodes in a tangent or a cotangent, which may broadcast."""
        if not isinstance(given, (*NUMERIC, tuple, List)):
            t.refuse(f"{subject} must be a number or an array, but this is {describe(given)}.")
        given = as_floats(t, arrays.as_array(t, given))
        if kind_of(t, given).category == "c" and self.kind.category != "c":
            t.refuse(f"{subject} is complex, but it belongs to a real number. Pass its real part.")
        shape, wanted = arrays.shape_of(t, given), arrays.shape_of(t, self.value)
        if shape and lengths.is_constant((*shape, *wanted)) and shape != wanted:
            t.refuse(f"{subject} must have the shape {wanted}, but it has {shape}.")
        if self.local is None:
            numbers = arrays.stored_form(t, given, self.shape, _computed(self.kind))
            return [t.b.cast(part, self.type) for each in numbers for part in each.parts]
        local = Local(next(t.local_numbers), self.local.length)
        target = self.held_in(t, local)
        arrays.write_table(t, "store", target, given)
        return [local]


def _computed(kind: Kind) -> Any:
    return kind.dtype if kind.category == "c" else register_type(kind.dtype).dtype


def _seeded(t: Tracer, x: Number) -> Number:
    return Number(tuple(t.b.emit("seed", part, attr=tick()) for part in x.parts), x.kind)
