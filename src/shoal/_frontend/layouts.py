"""The common form of the values that one name has on several paths.

A layout says which parts are the same on all paths and which must live in registers. A value is
taken apart into its register values and large arrays by `flatten`, and made anew by `assemble`.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from types import MethodType, SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

from shoal._frontend import kinds, lengths, number_layouts
from shoal._frontend.labels import (
    OfClass,
    Reader,
    class_made,
    is_tagged,
    options_of,
    parted,
    size_of,
)
from shoal._frontend.large import merging
from shoal._frontend.large.merging import Outline
from shoal._frontend.number_layouts import Twinned, is_same
from shoal._frontend.objects.classes import built_in_base
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    BASE,
    IRRELEVANT,
    NUMBERS,
    UNBOUND,
    Array,
    Choice,
    Closure,
    Container,
    Dict,
    Indexed,
    Kind,
    List,
    MaybeBound,
    Method,
    Record,
    Slot,
    Table,
    Text,
    Unusable,
    describe,
)
from shoal._frontend.views import gather, whole_view
from shoal._ir.nodes import FALSE, TRUE, Value, const
from shoal._ir.types import BOOL, I32, I64, Type


class Form(NamedTuple):
    """The container of a group's parts: a type, and whatever else must agree, such as a shape."""

    cls: type
    detail: Any = None


MOST_SIZES = 32
_MIXED_SEQUENCE = Form(List, "mixed")


@dataclass(frozen=True, eq=False)
class Same:
    """The layout of a value that is the same on all paths. `read` gives its slots' contents."""

    value: Any
    read: Reader


@dataclass(frozen=True, eq=False)
class Group:
    """The layout of a tuple, a container or a view: its form, and a layout for each part."""

    form: Form
    parts: tuple["Layout", ...]
    description: str
    outline: Outline | None = None  # if all of its values are a sample's arrays of one shape


@dataclass(frozen=True, eq=False)
class Optional:
    """The layout of a variable that is unbound on some paths."""

    bound: "Layout"


@dataclass(frozen=True, eq=False)
class Tagged:
    """The layout of a tagged union: one of some `labels` or `instances`, or else of `other`.

    A label is a value with no form at run time, such as None, a string, a function or an object
    from outside. `instances` has a layout for each class of the objects that the kernel has made,
    and for each further `size_of` a collection.
    """

    labels: tuple[Any, ...]
    other: "Layout"
    has_plain: bool = True  # false if `other` is only ever what is under an `OfClass`
    instances: dict[Hashable, "Layout"] = field(default_factory=dict)


# None stands for no value so far.
Layout: TypeAlias = Same | Kind | Twinned | Group | Outline | Optional | Tagged | Unusable | None


def _split(t: Tracer, value: Any, read: Reader) -> tuple[Form, Sequence[Any]] | Unusable | None:
    if isinstance(value, tuple):
        return Form(type(value)), tuple.__getitem__(value, slice(None))
    if isinstance(value, dict):
        return Form(dict, tuple(value)), list(value.values())
    if isinstance(value, Table):
        valid = kinds.boolean(value.valid)
        parts = value.offset, value.shape, value.strides, valid
        return merging.spoiled(value, read) or (Form(Table, value.buffer), parts)
    if not isinstance(value, Container):
        return None
    contents = read(value.slot)
    if isinstance(contents, Unusable):
        return contents
    if isinstance(contents, Choice) and isinstance(value, List):
        return Unusable("it is one of several lists, and its length depends on the path too")
    if isinstance(value, Array):
        return Form(Array, value.shape), list(gather(t, value, contents).flat)
    if isinstance(value, List):
        return _MIXED_SEQUENCE if value.mixed else Form(List), contents
    return Form(type(value), value.cls if isinstance(value, Record) else None), [contents]


def _common_form(a: Form, b: Form) -> Form | None:
    def is_sequence(form: Form) -> bool:
        return form.cls in (tuple, List) or (form.cls is Array and len(form.detail) == 1)

    return a if a == b else _MIXED_SEQUENCE if is_sequence(a) and is_sequence(b) else None


def widen(t: Tracer, layout: Layout, value: Any, read: Reader, in_loop: bool = False) -> Layout:
    """The layout that also fits `value`: the same object if it already does."""
    if value is IRRELEVANT or isinstance(layout, Unusable):
        return layout
    if isinstance(value, Unusable):
        return value
    if isinstance(layout, Same) and is_same(layout.value, value):
        return layout
    if isinstance(layout, Optional) or value is UNBOUND or isinstance(value, MaybeBound):
        return _widen_optional(t, layout, value, read, in_loop)
    if layout is None:
        return _outline(t, value, read) if in_loop else Same(value, read)
    if reason := merging.spoiled(value, read):
        return reason
    first = layout
    if isinstance(layout, Same):
        if layout.value is UNBOUND or isinstance(layout.value, MaybeBound):
            return _widen_optional(t, layout, value, read, in_loop)
        if isinstance(layout.value, NUMBERS) and isinstance(value, NUMBERS):
            return number_layouts.common(t, layout.value, value, in_loop)
    was_tagged = isinstance(layout, Same) and is_tagged(layout.value, layout.read)
    was_tagged |= len({_class_in(layout), class_made(value, read)} - {None}) > 1
    was_tagged |= not in_loop and _differs_in_size(layout, value, read)
    if isinstance(layout, Tagged) or was_tagged or is_tagged(value, read):
        return _widen_tagged(t, layout, value, read, in_loop)
    if isinstance(layout, Same):
        layout = _opened(t, layout.value, layout.read)
    if isinstance(layout, Kind | Twinned) and isinstance(value, NUMBERS):
        common = number_layouts.common(t, number_layouts.example(layout), value, in_loop)
        return layout if is_same(common, layout) else common
    if apart := _widen_apart(t, layout, value, in_loop):
        return apart
    pieces = _split(t, value, read)
    if isinstance(layout, Unusable) or isinstance(pieces, Unusable):
        return layout if isinstance(layout, Unusable) else pieces  # type: ignore[return-value]
    if isinstance(layout, Group) and pieces:
        form = _common_form(layout.form, pieces[0])
        if form and len(pieces[1]) == len(layout.parts):
            wider = _widen_group(t, layout, form, pieces[1], read, in_loop)
            if isinstance(wider, Group) and wider.outline:
                outline = merging.widened(t, wider.outline, value)
                return wider if outline is wider.outline else replace(wider, outline=outline)
            return wider
    remedy = ""
    if (outline := merging.outline_of(t, value)) and not isinstance(layout, Group | Outline):
        remedy = f": a sum of such arrays starts as np.zeros({outline.shape})"
    elif outline and isinstance(layout, Group) and layout.form.cls is Table and not layout.outline:
        remedy = ": start from a .copy() of a Row, a Table or a global array"
    elif isinstance(value, dict | Dict):
        remedy = ": set all of its keys, or all of an object's attributes, beforehand"
    elif in_loop and isinstance(value, tuple | List | Array):
        remedy = ". What grows in a run-time loop belongs in an argument of type shoal.Row"
    return Unusable(
        f"it is {_describe(first)} on one path and {_describe(Same(value, read))} on another, and "
        "which path a sample takes is known only at run time. Give it the same form on all of "
        f"them{remedy}"
    )


def _widen_apart(t: Tracer, layout: Layout, value: Any, in_loop: bool) -> Outline | None:
    """The wider outline for arrays that are neither all in registers nor all of one buffer."""
    if isinstance(layout, Group) and layout.outline:
        detail = value.buffer if isinstance(value, Table) else getattr(value, "shape", None)
        if layout.form == Form(type(value), detail):
            return None
        layout = layout.outline
    # An array that grows with each pass has no bound.
    return merging.widened(t, layout, value, not in_loop) if isinstance(layout, Outline) else None


def _describe(layout: Layout) -> str:
    if isinstance(layout, Outline):
        return f"an array of {'at most ' * bool(layout.uneven)}shape {layout.shape}"
    if isinstance(layout, Same):
        contents = layout.read(layout.value.slot) if isinstance(layout.value, List) else None
        return (
            f"a list of {len(contents)}" if isinstance(contents, tuple) else describe(layout.value)
        )
    return layout.description if isinstance(layout, Group) else "a number"


def _opened(t: Tracer, value: Any, read: Reader) -> Layout:
    pieces = _split(t, value, read)
    if pieces is None or isinstance(pieces, Unusable):
        return pieces or Same(value, read)
    parts = tuple(Same(part, read) for part in pieces[1])
    return Group(pieces[0], parts, _describe(Same(value, read)), merging.outline_of(t, value))


def _outline(t: Tracer, value: Any, read: Reader) -> Layout:
    """A layout that keeps nothing of this trace of a loop's body."""
    if isinstance(value, NUMBERS):
        return number_layouts.common(t, value, value, in_loop=True)
    if isinstance(value, Choice | Record) and is_tagged(value, read):
        return _widen_tagged(t, None, value, read, in_loop=True)
    if merging.is_from_this_pass(t, value):
        outline = merging.outline_of(t, value) or Unusable(merging.UNBOUNDED)
        return merging.spoiled(value, read) or outline
    layout = _opened(t, value, read)
    if not isinstance(layout, Group):
        return layout
    parts = [_outline(t, part.value, read) for part in layout.parts if isinstance(part, Same)]
    return _group(layout, layout.form, parts)


def _widen_optional(t: Tracer, layout: Layout, value: Any, read: Reader, in_loop: bool) -> Layout:
    if layout is None and not in_loop:
        return Same(value, read)
    bound = layout.bound if isinstance(layout, Optional) else layout
    if isinstance(layout, Same):
        bound = None if layout.value is UNBOUND else Same(_if_bound(layout.value), layout.read)
    wider = widen(t, bound, _if_bound(value), read, in_loop)
    if isinstance(wider, Unusable):
        return wider
    return layout if isinstance(layout, Optional) and wider is bound else Optional(wider)


def _if_bound(value: Any) -> Any:
    return (
        IRRELEVANT if value is UNBOUND else value.value if isinstance(value, MaybeBound) else value
    )


def _class_in(layout: Layout) -> type | None:
    """The same, of the values that have a layout."""
    if isinstance(layout, Same):
        return class_made(layout.value, layout.read)
    cls = layout.form.detail if isinstance(layout, Group) and layout.form.cls is Record else None
    return cls if cls and built_in_base(cls) in (object, SimpleNamespace) else None


def _differs_in_size(layout: Layout, value: Any, read: Reader) -> bool:
    own, size = None, size_of(value, read)
    if size is not None and isinstance(layout, Same):
        own = size_of(layout.value, layout.read)
    elif isinstance(layout, Group) and layout.form.cls in (tuple, List, dict):
        own = layout.form.detail if layout.form.cls is dict else len(layout.parts)
    return None not in (own, size) and own != size


def _widen_tagged(t: Tracer, layout: Layout, value: Any, read: Reader, in_loop: bool) -> Layout:
    if isinstance(layout, Same):
        layout = _widen_tagged(t, None, layout.value, layout.read, in_loop=False)
    if cls := _class_in(layout):
        layout = Tagged((), None, False, {cls: layout})
    tagged = layout if isinstance(layout, Tagged) else Tagged((), layout, layout is not None)
    instances = dict(tagged.instances)
    labels, other, has_plain = list(tagged.labels), tagged.other, tagged.has_plain
    for option in options_of(value):
        if cls := class_made(option, read):
            instances[cls] = widen(t, instances.get(cls), option, read, in_loop)
            continue
        size = size_of(option, read)
        is_new = (
            not in_loop and len(instances) < MOST_SIZES and _differs_in_size(other, option, read)
        )
        if is_new or size in instances:
            t.has_uneven = True
            instances[size] = widen(t, instances.get(size), option, read, in_loop)
            continue
        if _differs_in_size(other, option, read) and not in_loop:
            return Unusable(
                f"it has more than {MOST_SIZES} lengths, by the path taken. Keep its items in an "
                "array, and count them"
            )
        label, formed = parted(option, read)
        other = widen(t, other, formed, read, in_loop)
        has_plain |= label is IRRELEVANT
        if label is not IRRELEVANT and not any(is_same(label, each) for each in labels):
            if in_loop and isinstance(label, Closure | Method | MethodType):
                return Unusable(
                    "it is a function made by an earlier pass. Define it before the loop"
                )
            if in_loop and isinstance(label, Text | Indexed):
                return Unusable("it is a string or an iterator that an earlier pass has made")
            labels.append(label)
    for each in (other, *instances.values()):
        if isinstance(each, Unusable):
            return each
    is_unchanged = other is tagged.other and len(labels) == len(tagged.labels)
    is_unchanged &= has_plain == tagged.has_plain
    is_unchanged &= all(each is tagged.instances.get(cls) for cls, each in instances.items())
    return tagged if is_unchanged else Tagged(tuple(labels), other, has_plain, instances)


def _flatten_tagged(t: Tracer, layout: Tagged, value: Any, read: Reader, flat: "Flat") -> None:
    index, other = None, IRRELEVANT
    instances = dict.fromkeys(layout.instances, IRRELEVANT)
    for at, option in enumerate(() if value is IRRELEVANT else options_of(value)):
        own, formed = parted(option, read)
        places = (n for n, label in enumerate(layout.labels) if is_same(label, own))
        if (sort := class_made(option, read) or size_of(option, read)) in instances:
            instances[sort], formed = option, IRRELEVANT
        place = const(I32, next(places, len(layout.labels) + [*instances, sort].index(sort)))
        index = t.b.emit("select", is_chosen(t, value, at), place, index) if index else place
        other = other if formed is IRRELEVANT else formed
    flat.values.append(index)
    flatten(t, layout.other, other, read, flat)
    for cls, instance in instances.items():
        flatten(t, layout.instances[cls], instance, read, flat)


def _assemble_tagged(t: Tracer, layout: Tagged, supply: "Supply") -> Any:
    index, other = supply.value(I32), assemble(t, layout.other, supply)
    options = [
        Record(t.slot({**dict(x.attributes), BASE: other}), x.cls) if isinstance(x, OfClass) else x
        for x in layout.labels
    ]
    options += [assemble(t, each, supply) for each in layout.instances.values()]
    options += [other] * layout.has_plain
    if index.op == "const" or (len(options) == 1 and isinstance(options[0], Record)):
        return options[index.attr if index.op == "const" else 0]
    return Choice(index, tuple(options))


def is_chosen(t: Tracer, choice: Choice, at: int) -> Value:
    return t.b.emit("eq", choice.index, const(I32, at))


def _widen_group(
    t: Tracer, layout: Group, form: Form, values: Sequence[Any], read: Reader, in_loop: bool
) -> Layout:
    parts = [widen(t, part, v, read, in_loop) for part, v in zip(layout.parts, values, strict=True)]
    if form == layout.form and all(a is b for a, b in zip(parts, layout.parts, strict=True)):
        return layout
    if in_loop and len(parts) > 8 and form.cls is not dict:
        # Otherwise a change that spreads by one element a pass would take a trace for each.
        parts = [
            _outline(t, p.value, read)
            if isinstance(p, Same) and isinstance(p.value, NUMBERS)
            else p
            for p in parts
        ]
    return _group(layout, form, parts)


def _group(layout: Group, form: Form, parts: list[Layout]) -> Layout:
    conflict = next((part for part in parts if isinstance(part, Unusable)), None)
    return conflict or replace(layout, form=form, parts=tuple(parts))


@dataclass
class Flat:
    """A value taken apart into register values and large arrays, with None where any will do.

    `slots` has, for each container and view in the value, the slots that it stands for.
    """

    values: list[Value | None] = field(default_factory=list)
    arrays: list[Table | None] = field(default_factory=list)
    slots: list[tuple[Slot, ...]] = field(default_factory=list)
    views: list[int] = field(default_factory=list)  # their places in `slots`


class Supply(NamedTuple):
    """The source of `assemble`'s parts. The slots of the containers that it makes join `slots`."""

    value: Callable[[Type], Value]
    array: Callable[[Outline], Table]
    slots: list[Slot]


def flatten(t: Tracer, layout: Layout, value: Any, read: Reader, flat: Flat) -> None:
    absent = value is IRRELEVANT
    if isinstance(layout, Kind | Twinned):
        flat.values += number_layouts.flatten(t, layout, value)
    elif isinstance(layout, Optional):
        bound = (
            value.bound if isinstance(value, MaybeBound) else FALSE if value is UNBOUND else TRUE
        )
        flat.values.append(None if absent else bound)
        flatten(t, layout.bound, _if_bound(value), read, flat)
    elif isinstance(layout, Tagged):
        _flatten_tagged(t, layout, value, read, flat)
    elif isinstance(layout, Outline):
        array = None if absent else merging.fitted(t, layout, value, read)
        for axis in layout.uneven:
            flatten(t, kinds.WEAK_INT, array.shape[axis] if array else IRRELEVANT, read, flat)
        flat.arrays.append(array)
        flat.slots.append(merging.slots_of(array))
    elif isinstance(layout, Group):
        pieces = _split(t, value, read)
        values = pieces[1] if isinstance(pieces, tuple) else [IRRELEVANT] * len(layout.parts)
        for part, each in zip(layout.parts, values, strict=True):
            flatten(t, part, each, read, flat)
        if issubclass(layout.form.cls, Container):
            flat.slots.append(merging.slots_of(value))
        elif layout.form.cls is Table:
            flat.views.append(len(flat.slots))
            flat.slots.append(() if absent else (value.identity,))


def assemble(t: Tracer, layout: Layout, supply: Supply) -> Any:
    """Make a value from parts that come in `flatten`'s order."""
    take = supply.value
    if layout is None or isinstance(layout, Unusable):
        return layout or IRRELEVANT
    if isinstance(layout, Same):
        return layout.value
    if isinstance(layout, Kind | Twinned):
        return number_layouts.assemble(t, layout, take)
    if isinstance(layout, Outline):
        array = merging.cut(t, supply.array(layout), {axis: take(I64) for axis in layout.uneven})
        supply.slots.extend(merging.slots_of(array))
        return array
    if isinstance(layout, Optional):
        bound, value = take(BOOL), assemble(t, layout.bound, supply)
        return value if bound is TRUE else UNBOUND if bound is FALSE else MaybeBound(value, bound)
    if isinstance(layout, Tagged):
        return _assemble_tagged(t, layout, supply)
    value = _joined(t, layout.form, tuple(assemble(t, p, supply) for p in layout.parts))
    if isinstance(value, Container):
        value.slot.origin = layout.outline and layout.outline.origin
        t.placing.note_use(value.slot, elements=len(layout.parts))
        supply.slots.append(value.slot)
    elif isinstance(value, Table):
        supply.slots.append(value.identity)
        if layout.outline:
            for extent, most in zip(value.shape, layout.outline.shape, strict=True):
                lengths.note_bound(t, extent, most)
    return value


def _joined(t: Tracer, form: Form, parts: tuple[Any, ...]) -> Any:
    cls, detail = form
    if issubclass(cls, tuple):
        return tuple.__new__(cls, parts)
    if cls is dict:
        return dict(zip(detail, parts, strict=True))
    if cls is Table:
        return Table(detail, parts[0], parts[1], parts[2], kinds.is_nonzero(t, parts[3]))
    if cls is Array:
        kind = Kind(kinds.common_kind(t, *parts or [0.0]).dtype)
        return whole_view([kinds.coerce(t, part, kind) for part in parts], detail, kind.dtype)
    if cls is List:
        return List(t.slot(parts), mixed=form is _MIXED_SEQUENCE)
    return Record(t.slot(parts[0]), detail) if cls is Record else Dict(t.slot(parts[0]))


Link: TypeAlias = tuple[int, int | Slot]


def links(sources: Sequence[tuple[Slot, ...]]) -> Iterator[Link]:
    """What the containers made from `sources` may be the same as: each other, or older ones."""
    seen: dict[Slot, list[int]] = {}
    for index, own in enumerate(sources):
        for slot in (slot for source in own for slot in (source, *source.aliases)):
            yield index, slot
            yield from ((index, other) for other in seen.get(slot, ()))
        for source in own:
            seen.setdefault(source, []).append(index)


def pooled(found: set[Link], indices: Sequence[int]) -> set[Link]:
    """Links by which each container at `indices` may alias the others, and all that they may."""
    targets = {target for index, target in found if index in indices}.union(indices)
    return {(index, target) for index in indices for target in targets if target != index}


def connect(slots: Sequence[Slot], found: set[Link]) -> None:
    for index, target in found:
        slot, other = slots[index], slots[target] if isinstance(target, int) else target
        slot.aliases.add(other)
        other.aliases.add(slot)
