"""What an expression evaluates to while a kernel is traced.

Anything known at compile time is the Python object itself, and tuples may hold any of these.
"""

import ast
import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shoal._frontend.source import Source
from shoal._ir.annotations import MAX_ARRAY_SIZE, Role
from shoal._ir.nodes import TRUE, Value
from shoal._ir.program import Site
from shoal._ir.types import DType, category

Positions: TypeAlias = NDArray[np.intp]
Elements: TypeAlias = NDArray[np.object_]

tick = itertools.count(1).__next__  # a clock that only orders events, so all traces share it


class Kind(NamedTuple):
    """A number's type. A weak one is a Python number, which yields to the other operand's."""

    dtype: DType
    weak: bool = False

    @property
    def category(self) -> str:
        return category(self.dtype)


class Twin(NamedTuple):
    """The Python number that a `Number` of a narrower type stands for, where `holds` does."""

    number: Any
    holds: Value = TRUE


@dataclass(slots=True, eq=False)
class Number:
    """A number in registers: one value, or two if it is complex."""

    parts: tuple[Value, ...]
    kind: Kind
    twin: Twin | None = None

    @property
    def value(self) -> Value:
        return self.parts[0]


PYTHON_NUMBERS = (bool, int, float, complex)
NUMBERS = (Number, *PYTHON_NUMBERS)


@dataclass(slots=True, eq=False)
class Slot:
    """A place that can change: a variable, or the contents of a container.

    Contents are replaced, never edited, so an old state can be kept by reference. `aliases` are
    the slots that are this one for some samples.
    """

    value: Any
    born: int
    read_only: str = ""
    holds_numbers: bool = False  # and so leads to no other slot
    is_view: bool = False  # a read-only one, which goes stale when its source changes
    aliases: set["Slot"] = field(default_factory=set)
    is_large_array: bool = False  # whose elements are elsewhere
    cases: tuple["Slot", ...] = ()  # of the large arrays that this one is, by the path taken
    origin: Hashable = None  # of a small array that could be stored instead
    # The shape and strides of an array that NumPy would not have made in C order.
    numpy_form: tuple[tuple[int, ...], tuple[int, ...]] | None = None

    def mirror(self, source: "Slot") -> None:
        """Make this copy stand for a view: a change to either makes the other unusable."""
        for each in (source, *source.aliases):
            self.aliases.add(each)
            each.aliases.add(self)


@dataclass(frozen=True)
class Marker:
    """A named sentinel."""

    name: str


MISSING: Any = Marker("missing")
UNBOUND = Marker("unbound")
IRRELEVANT = Marker("irrelevant")  # on a path where nothing will read it


@dataclass(frozen=True)
class Unusable:
    """A placeholder for a value that has no form at run time. It is an error only if it is read."""

    reason: str


@dataclass(frozen=True)
class MaybeBound:
    """The value of a variable that is assigned on some paths only: where `bound` holds."""

    value: Any
    bound: Value


@dataclass(eq=False)
class Choice:
    """One of several values with no common form, such as None or a number, by the path taken."""

    index: Value
    options: tuple[Any, ...]


@dataclass(frozen=True)
class Raised:
    """An exception, with the site at which it fails a sample that does not catch it.

    It has `args` if the kernel's own code has made it of constants.
    """

    cls: type[BaseException]
    site: Site
    args: tuple[Any, ...] | None = field(default=None, compare=False)


@dataclass(eq=False)
class Text:
    """A string that shows run-time numbers. Its `template` is as `_ir/notes.py` describes."""

    template: str
    numbers: tuple[Number, ...] = ()


@dataclass(eq=False)
class Container:
    """A mutable object, whose contents are in a slot."""

    slot: Slot


@dataclass(eq=False)
class List(Container):
    """A list, whose slot holds a tuple. A `mixed` one is a list, a tuple or an array by path."""

    mixed: bool = False


class Dict(Container):
    """A dict with constant keys, which its slot holds."""


class DictView(tuple[Any, ...]):
    """A dict's keys, values or items when they were asked for. `now` gives them as they are now."""

    now: Callable[[], tuple[Any, ...]] | None = None


@dataclass(eq=False)
class Record(Container):
    """An instance made inside the kernel. The slot holds its attributes."""

    cls: type


# The key, among a Record's attributes, of the number or container that it also is.
BASE = Marker("base")


@dataclass(eq=False)
class Derived:
    """An object from outside whose class overrides what a number or a container does.

    Only code that follows the overrides takes it for its `base`. All other code refuses it.
    """

    original: Any
    base: Any


class Formula(NamedTuple):
    """A way to compute a vector's element from its index, while its slot holds `contents`."""

    contents: tuple[Number, ...]
    element: Callable[[Any], Any]


@dataclass(eq=False)
class Array(Container):
    """A view of a small array in registers. The slot holds a tuple of `Number`s.

    A view taken at a run-time index has several `choices` of positions, of which one holds.
    """

    dtype: DType
    choices: tuple[tuple[Value, Positions], ...]
    formula: Formula | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.choices[0][1].shape


@dataclass(eq=False)
class Buffer:
    """An array in memory. One that a global holds has `data`, and is an operand only if indexed.

    Its `readers` are the deferred arrays that a write to it would make stale.
    """

    name: str
    role: Role
    dtype: DType
    operand: int | None = None
    data: NDArray[Any] | None = None
    readers: list[Any] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Own(Buffer):
    """An array that the sample made, under `guard`, and that is not in registers.

    Its slot holds no elements, but becomes unusable as a small array's would.
    """

    extents: tuple[Any, ...]
    slot: Slot
    guard: Value

    def read(self, t: Any, place: Any, valid: Value) -> Number:
        raise NotImplementedError

    def write(self, t: Any, place: Any, valid: Value, number: Number) -> None:
        raise NotImplementedError

    def parts(self) -> list[Buffer]:
        """The buffers that hold its elements: itself, unless it is a view of others."""
        return [self]

    def identity(self) -> Slot:
        """The slot that knows its aliases, and whether it is usable."""
        return self.slot


@dataclass(eq=False)
class Table:
    """A view of a buffer. The offset, extents and strides are ints or `Number`s.

    If the buffer has no memory of its own, the offset and each stride are tuples of those: one for
    each of its axes. `valid` is false for samples that failed in taking the view, which must not
    touch memory.
    """

    buffer: Buffer
    offset: Any
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    valid: Value = TRUE
    # Its aliases are the identities of the views that may be this very object.
    identity: Slot = field(default_factory=lambda: Slot(None, tick()), init=False)

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype


@dataclass(eq=False)
class Scope:
    """The variables of one call or comprehension."""

    names: frozenset[str]
    parent: "Scope | None"
    function: FunctionType  # where globals and outer closures are found
    source: Source
    born: int
    slots: dict[str, Slot] = field(default_factory=dict)


@dataclass(eq=False)
class Closure:
    """A function or lambda defined inside the kernel."""

    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    defaults: tuple[Any, ...]
    keyword_defaults: dict[str, Any]


@dataclass(eq=False)
class Method:
    """A function with its first argument bound."""

    function: Any
    receiver: Any
    name: str = ""  # of a number's or an array's method


@dataclass(eq=False)
class Super:
    """What `super()` gives: `receiver`, with the classes up to `cls` passed over."""

    cls: type
    receiver: Any


@dataclass(eq=False)
class Builtin:
    """A built-in's implementation, which takes the tracer as its first argument."""

    run: Callable[..., Any]


@dataclass(eq=False)
class Indexed:
    """An iterable with a length, which may be a `Number`, and a function for the item at an index.

    If it `rolls`, that function takes run-time indices, so a loop over it need not be unrolled.
    Otherwise it has at most `limit` items. An iterator has a slot, `used`, that says whether it has
    been used up.
    """

    length: Any
    item: Callable[[Any], Any]
    rolls: bool
    is_range: bool = False
    used: Slot | None = None
    limit: int | None = None
    constants: tuple[Any, ...] | None = None  # the items, if a compile-time call has given them


class Grid(Indexed):
    """An `arange` or `linspace` of a length known only at run time. It computes each point."""


@dataclass(eq=False)
class Generator:
    """A generator expression: `run` passes each item to a function. `used` says if it has run."""

    run: Callable[[Callable[[Any], None]], None]
    used: Slot


MADE_FUNCTIONS = (Closure, Method, Builtin)
TRACED = (
    *(Number, Choice, Container, Table, Derived, Super, Indexed, Generator, Raised, Text),
    *MADE_FUNCTIONS,
)


ARRAY_HINT = " Annotate the argument as shoal.Vec[n] or shoal.Table to pass an array."


def describe(value: Any) -> str:
    """What a value is, for a message."""
    if isinstance(value, Number):
        names = {"b": "a bool", "i": "an integer", "u": "an integer", "f": "a float"}
        return names.get(value.kind.category, "a complex number")
    if isinstance(value, Choice):
        return " or ".join(dict.fromkeys(map(describe, value.options))) + ", by the path taken"
    if isinstance(value, Array):
        return f"an array of shape {value.shape}"
    if isinstance(value, Table) and isinstance(value.buffer, Own):
        is_fixed = not any(isinstance(extent, Number) for extent in value.shape)
        return f"an array of shape {value.shape}" if is_fixed else "an array of run-time length"
    if isinstance(value, Table):
        return f"the {value.buffer.role.value} {value.buffer.name!r}"
    if isinstance(value, Record):
        return f"a {value.cls.__name__}"
    if isinstance(value, Raised):
        return f"the exception {value.cls.__name__}"
    if isinstance(value, Text):
        return "a string that is known only at run time, and is only for print, warn and raise"
    if isinstance(value, Derived):
        return f"a {type(value.original).__name__}, whose class has operators of its own"
    if isinstance(value, tuple):
        return f"a sequence of {len(value)}"
    if isinstance(value, (*MADE_FUNCTIONS, FunctionType)):
        return "a function"
    if isinstance(value, Grid):
        return (
            "an arange or linspace that can only be looped over and indexed (an array needs a "
            f"length that all samples share, of at most {MAX_ARRAY_SIZE:,})"
        )
    if isinstance(value, Indexed):
        return "an iterator"
    if value is None or isinstance(value, str | Enum):
        return repr(value)
    name = type(value).__name__.lower() if isinstance(value, TRACED) else type(value).__name__
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"
