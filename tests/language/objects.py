"""Kernels that use class machinery and subclasses. Each has one float, and Python's answer."""

import abc
import collections
import copy
import dataclasses
import datetime
import enum
import functools
import itertools
import math
import numbers
import operator
import statistics
import types
import typing
from dataclasses import KW_ONLY, InitVar, dataclass, field

import numpy as np

# Subclasses of the built-in numbers and containers.


class OneBased(list):
    def __getitem__(self, i):
        return list.__getitem__(self, i - 1)


class Backwards(list):
    def __iter__(self):
        return iter(self[::-1])


class Yielding(list):
    def __iter__(self):
        yield from (2 * item for item in list.__iter__(self))


class Summing(list):
    def __add__(self, other):
        return [a + b for a, b in zip(self, other, strict=True)]

    def __rmul__(self, factor):
        return [factor * item for item in self]

    def __len__(self):
        return 7

    def __contains__(self, item):
        return item > 100

    def count(self, item):
        return -1


class Named(list):
    label = 3.0

    def total(self):
        return sum(self)

    def __repr__(self):
        return "named"


class Kilo(dict):
    def __getitem__(self, key):
        return 1000 * super().__getitem__(key)


class Lenient(dict):
    def __missing__(self, key):
        return -key

    def get(self, key, default=None):
        return 42.0


class Hiding(dict):
    def __iter__(self):
        return iter(self.keys())

    def keys(self):
        return ["a"]


class Dotted(dict):
    __getattr__ = dict.__getitem__


class Everything(set):
    def __contains__(self, item):
        return True


class Degrees(float):
    def __add__(self, other):
        return Degrees((float(self) + float(other)) % 360)

    __radd__ = __add__

    def __neg__(self):
        return Degrees(360 - float(self))

    def __round__(self, digits=None):
        return 90


class Metres(float):
    def __new__(cls, value, scale=1.0):
        made = super().__new__(cls, value * scale)
        made.scale = scale
        return made

    def __mul__(self, other):
        return Metres(float.__mul__(self, other))


class Unit(float):
    __array_priority__ = 1

    def __mul__(self, other):
        return Unit(float(self) * other)

    def __rmul__(self, other):
        return 100.0


class Labelled(float):
    size = 5.0

    def __repr__(self):
        return "labelled"


class Mod7(int):
    def __mul__(self, other):
        return Mod7(int(self) * int(other) % 7)

    def __bool__(self):
        return False

    def __lt__(self, other):
        return True


class Doubling(np.float64):
    def __mul__(self, other):
        return 2 * float(self) * other


class Shifted(np.ndarray):
    def __getitem__(self, i):
        return super().__getitem__(i - 1)


class Adding(np.ndarray):
    def __mul__(self, other):
        return self + other

    def sum(self, *args, **kwargs):
        return -1.0


class Halving(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return getattr(ufunc, method)(*map(np.asarray, inputs), **kwargs) / 2


class Tagged(np.ndarray):
    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", 4.0)


class Reversing(tuple):
    def __iter__(self):
        return iter(self[::-1])


class Ranged(tuple):
    def __contains__(self, x):
        return self[0] <= x <= self[1]


class Access(enum.IntFlag):
    READ, WRITE, RUN = 1, 2, 4


class Level(enum.IntEnum):
    LOW, HIGH = 1, 2

    def __mul__(self, other):
        return 10 ** int(self) * other


ONE, BACK, YIELDING = OneBased([1.0, 2.0, 4.0]), Backwards([1.0, 2.0]), Yielding([1.0, 2.0])
SUMMING, NAMED = Summing([1.0, 2.0]), Named([1.0, 2.0])
KILO, LENIENT, HIDING, DOTTED = Kilo(a=1.0), Lenient({1: 5}), Hiding(a=1.0, b=2.0), Dotted(a=3.0)
COUNTS, ORDERED = collections.Counter(a=2, b=1), collections.OrderedDict(a=1.0, b=2.0)
ORDERED.move_to_end("a")
SAME_ITEMS, DEFAULTS = collections.OrderedDict(a=1.0, b=2.0), collections.defaultdict(float, a=2.0)
EVERYTHING, ANGLE, LENGTH, LABELLED = Everything(), Degrees(359), Metres(2, 3.0), Labelled(2)
FIVE, DOUBLING, DOUBLE = Mod7(5), Doubling(3), Unit(2)
V = np.array([1.0, 2.0, 4.0])
SHIFTED, ADDING, HALVING, TAGGED = (V.view(cls) for cls in (Shifted, Adding, Halving, Tagged))
A = np.array([[1.0, 2.0], [3.0, 5.0]])
M = A.view(np.matrix)
REVERSING, RANGED = Reversing((1.0, 2.0)), Ranged((0.0, 1.0))


def keywords(a=0.0, b=0.0):
    return a + 10 * b


def _turning(x):
    angle = ANGLE
    for _ in range(int(x) + 2):
        angle += x
    return angle


def _either_sort(x):
    return (ANGLE if x > 1 else 359.0) + 5


def _doubling(x):
    y = x
    while y < 100:
        y = DOUBLE * y
    return y


def _powers(x):
    v = np.ones((2, 1)) * x
    for _ in range(int(x)):
        v = M @ v
    out = np.zeros(2)
    out[:] = M @ np.array([x, 1.0])
    return (v * v.T)[0, 1] + out


def _matching(x):
    match ONE:
        case [a, _, c]:
            return a * x + c
    return -1.0


def _own_matrix(x):
    m = M.copy()
    m[0, 0] = x
    m *= M
    m += 1
    return m[0, 1]


def _own_list(x):
    items = OneBased([x, 2.0])
    items.append(3.0)
    return items[1] + items[3]


SUBCLASSES = {
    "list item": lambda x: x * ONE[1],
    "list item at run time": lambda x: ONE[int(x) % 3 + 1],
    "list left alone": lambda x: (sum(ONE) + len(ONE) + np.dot(ONE, V) + max(*ONE, x), x in ONE),
    "list matched": _matching,
    "list iteration": lambda x: sum(x**i * item for i, item in enumerate(BACK)),
    "list as an array": lambda x: np.array(BACK) * x,
    "list beside an array": lambda x: np.array([x, 1.0]) * BACK,
    "list reversed": lambda x: x * next(reversed(BACK)) + BACK[0],
    "list that yields": lambda x: x * sum(YIELDING),
    "list operators": lambda x: (*SUMMING + [x, x], *x * SUMMING, *[x] + SUMMING),  # noqa: RUF005
    "list protocols": lambda x: (len(SUMMING), x in SUMMING, 2.0 in SUMMING, SUMMING.count(x)),
    "list's extras": lambda x: x * NAMED.total() + NAMED.label + NAMED[1] + len(str(NAMED)),
    "list's class": lambda x: (
        isinstance(NAMED, Named),
        type(ONE) is list,
        hasattr(NAMED, "label"),
    ),
    "list made inside": _own_list,
    "dict item": lambda x: x * KILO["a"],
    "dict left alone": lambda x: x * KILO.get("a") + sum(KILO.values()) + keywords(**KILO),
    "dict key missing": lambda x: LENIENT[1] + LENIENT[3] + LENIENT[int(x)] + LENIENT.get(1),
    "dict keys": lambda x: x * len(dict(HIDING)) + keywords(**HIDING) + ("b" in HIDING),
    "dict attribute": lambda x: x * DOTTED.a + DOTTED["a"],
    "Counter": lambda x: x * COUNTS["a"] + COUNTS["z"] + (COUNTS + COUNTS)["b"],
    "OrderedDict": lambda x: (x * next(iter(ORDERED.values())), ORDERED == SAME_ITEMS),
    "defaultdict": lambda x: x * DEFAULTS["a"],
    "set": lambda x: x in EVERYTHING,
    "float operators": lambda x: (ANGLE + x, x + ANGLE, -ANGLE, round(ANGLE), ANGLE + x + 358),
    "float left alone": lambda x: (
        ANGLE * x,
        x - ANGLE,
        math.sqrt(ANGLE * x),
        x < ANGLE,
        int(ANGLE),
    ),
    "float in functions": lambda x: math.hypot(ANGLE, x) + np.array([ANGLE, x]).sum() + abs(ANGLE),
    "float beside an array": lambda x: V * x + ANGLE,
    "float in a sum": lambda x: sum([x, ANGLE, 2.0]),
    "float in a loop": _turning,
    "float on some paths": _either_sort,
    "float made in a loop": _doubling,
    "float made on some paths": lambda x: 3 * (DOUBLE * x if x > 1 else 1.0),
    "float that outranks an array": lambda x: (V * x) * DOUBLE,
    "int as a bound": lambda x: (sum((V * x)[: Level.HIGH]), round(x / 3, Level.HIGH)),
    "matrix on some passes": _powers,
    "float picked": lambda x: max(ANGLE, 200 * x) + 10,
    "float made inside": lambda x: (LENGTH * x * x + 1, Metres(x, 2.0).scale, LENGTH.scale),
    "float's extras": lambda x: x * LABELLED + LABELLED.size + LABELLED.real,
    "int operators": lambda x: (FIVE * 3 * int(x), bool(FIVE), FIVE < 1, x * FIVE, 3 * FIVE),
    "int as an index": lambda x: sum(x * i for i in range(FIVE)) + (1, 2, 3, 4, 5, 6)[FIVE],
    "NumPy number": lambda x: (DOUBLING * x, DOUBLING + x),
    "array item": lambda x: (SHIFTED[1], SHIFTED[int(x) % 3]),
    "array operator": lambda x: (ADDING * x, (ADDING - x) * 2, ADDING.sum(), (ADDING + x).max()),
    "array's ufuncs on constants": lambda x: x * (HALVING + 1)[0] + HALVING[int(x)],
    "array's extras": lambda x: (TAGGED * x).sum() + TAGGED.tag + TAGGED[int(x) % 3],
    "matrix product": lambda x: x * (M * M)[0, 1] + (M**2)[1, 0] + M.I[0, 0],
    "matrix at run time": lambda x: ((M * x * M)[0, 1], ((M + x) ** 2)[1, 1], (x * M).sum()),
    "matrix beside an array": lambda x: ((A * x) * M)[0, 1] + (M * (A + x))[1, 0],
    "matrix stays flat": lambda x: (M[0].shape[1], M[:, 0].shape[1], (M * x).sum(axis=1)[1, 0]),
    "matrix item": lambda x: M[int(x) % 2, 1] + M.T[0, 1] + len(M) + M.shape[0],
    "matrix and a vector": lambda x: (M @ np.array([x, 1.0]))[0, 1] + np.asarray(M)[0][1],
    "matrix solved": lambda x: np.linalg.solve(M, np.array([x, 1.0]))[0] + np.linalg.det(M * x),
    "matrix changed": _own_matrix,
    "masked constants": lambda x: x * np.ma.masked_greater(V, 3).sum(),
    "tuple iteration": lambda x: (*REVERSING, sum(x**i * item for i, item in enumerate(REVERSING))),
    "tuple membership": lambda x: x in RANGED,
    "flags": lambda x: (int(x) + 8) & ~Access.READ,
    "enum with an operator": lambda x: (Level.HIGH * x, Level.LOW + x, Level(2) is Level.HIGH),
}

# Class machinery.


class AtLeastOne:
    def __set_name__(self, owner, name):
        self.name = name

    def __get__(self, instance, owner):
        return 1.0 if instance is None else instance.__dict__[self.name]

    def __set__(self, instance, value):
        instance.__dict__[self.name] = max(value, 1.0)


class Twice:
    def __get__(self, instance, owner):
        return 2 * instance.mass


class Squared(property):
    def __get__(self, instance, owner):
        return self.fget(instance) ** 2


class Body:
    mass, double = AtLeastOne(), Twice()

    def __init__(self, mass):
        self.mass = mass

    @Squared
    def more(self):
        return self.mass + 1

    def scaled(self, factor):
        return self.mass * factor

    tripled = functools.partialmethod(scaled, 3)

    @classmethod
    def unit(cls):
        return cls(2.0)

    @staticmethod
    def gravity():
        return 9.0


class Cached:
    def __init__(self, x):
        self.x = x

    @functools.cache  # noqa: B019
    def plus(self, y):
        return self.x + y


class Replaced:
    def __new__(cls, x):
        return x + 1

    def __init__(self, x):
        self.x = x


class Prepared:
    scale = 1.0

    def __new__(cls, x):
        made = super().__new__(cls)
        made.scale = 5.0
        return made

    def __init__(self, x):
        self.x = x


class DoublesArguments(type):
    def __call__(cls, x):
        return super().__call__(2 * x)


class WithMetaclass(metaclass=DoublesArguments):
    def __init__(self, x):
        self.x = x


class Positives(type):
    def __instancecheck__(cls, x):
        return x > 0


class Positive(metaclass=Positives):
    pass


class Intercepting:
    def __init__(self, x):
        self.x = x

    def __getattribute__(self, name):
        found = object.__getattribute__(self, name)
        return found + 1 if name == "x" else found


class Forwarding:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)


class Clamped:
    def __init__(self, x):
        self.x = x

    def __setattr__(self, name, value):
        super().__setattr__(name, min(value, 1.0))


class Parent:
    def __init__(self, x):
        self.__value = x

    @property
    def value(self):
        return self.__value


class Child(Parent):
    def __init__(self, x):
        super().__init__(x)
        self.__value = 100.0

    @property
    def value(self):
        return super().value + self.__value


class Slotted:
    __slots__ = ("x", "y")

    def __init__(self, x):
        self.x = x


@functools.total_ordering
class Rank:
    def __init__(self, x):
        self.x = x

    def __eq__(self, other):
        return self.x == other.x if isinstance(other, Rank) else NotImplemented

    def __lt__(self, other):
        return self.x < other.x

    def __add__(self, other):
        return 1.0 if isinstance(other, Rank) else NotImplemented

    def __iadd__(self, other):
        return NotImplemented

    def __copy__(self):
        return Rank(-self.x)


class HigherRank(Rank):
    def __radd__(self, other):
        return 2.0


class Span:
    def __init__(self, low, high):
        self.low, self.high = low, high

    def __contains__(self, x):
        return self.low <= x < self.high

    def __iter__(self):
        return iter((self.low, self.high))

    def __radd__(self, other):
        return 3.0

    def __floor__(self):
        return self.low

    def _is_open(self, least):
        return self.high - self.low > least

    __bool__ = functools.partialmethod(_is_open, 1.0)


@dataclass
class Orbit:
    radius: float
    scale: InitVar[float] = 2.0
    _: KW_ONLY
    phase: float = 0.5
    area: float = field(init=False)
    moons: list = field(default_factory=list)
    kind: typing.ClassVar[float] = 7.0
    fixed: float = field(default=3.0, init=False)

    def __post_init__(self, scale):
        self.area = scale * self.radius


@dataclass(frozen=True, slots=True)
class Frozen:
    x: float
    y: float = field(init=False, default=2.0)

    def __post_init__(self):
        object.__setattr__(self, "x", abs(self.x - 1))


@dataclass
class Plain:
    x: float
    y: float = 1.0


class LaterHook(Plain):
    def __post_init__(self):
        self.x = 100.0


class Extended(Plain):
    def __init__(self, x):
        super().__init__(x, 2 * x)


@dataclass(init=False)
class Uninitialized(Plain):
    y: float = 50.0
    z: float = 9.0


@dataclass
class Guarded:
    mass: float = AtLeastOne()


class Point(typing.NamedTuple):
    x: float
    y: float = 2.0

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)

    def count(self):
        return 9.0


class Arrival(typing.NamedTuple):
    id: float
    time: float

    def __lt__(self, other):
        return self.time < other.time

    def __radd__(self, other):
        return [self.time]


def _ordering_arrivals(x):
    a, b, items = Arrival(1.0, x), Arrival(2.0, 1.0), [0.0]
    items += a
    ordered = a < b, a > b, a >= b, max(a, b).id, min(a, b).id
    return *ordered, Point(1.5, x) > a, *items


class Sorted(collections.namedtuple("Sorted", "low high")):
    def __new__(cls, a, b):
        return super().__new__(cls, a, b) if a < b else super().__new__(cls, b, a)


class Rounded(Point):
    @property
    def x(self):
        return 0.0 if self[0] < 1 else 1.0


class Pair(tuple):
    def __new__(cls, a, b):
        return super().__new__(cls, (b, a))


class Scaling(functools.partial):
    def __call__(self, x):
        return 10 * self.func(*self.args, x)


@typing.runtime_checkable
class Scalable(typing.Protocol):
    def scaled(self, factor): ...


class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...


class Square(Shape):
    def __init__(self, side):
        self.side = side

    def area(self):
        return self.side**2


BODY, INTERCEPTING, FORWARDING = Body(0.5), Intercepting(1.0), Forwarding(Plain(3.0))
CHILD, SCALING, CACHED = Child(1.0), Scaling(operator.add, 1.0), Cached(1.0)
SETTINGS = types.SimpleNamespace(gain=2.0)


def _in_place(x):
    rank = Rank(x)
    rank += Rank(x)
    return rank


def _live_keys(x):
    d = {"a": x}
    keys = d.keys()
    d["b"] = x
    return len(keys)


def _list_plus_array(x):
    position = [0.0, 0.0]
    for _ in range(3):
        position += x * V[:2]
    return position


def _lazily(x):
    items, sums = [x], np.array([x, 1.0, 2.0, 3.0])
    items.extend(2 * items[-1] for _ in range(3))
    for at, (a, b) in enumerate(itertools.pairwise(sums)):
        sums[min(at + 2, 3)] += a * b
    for at, item in enumerate(itertools.chain(items, items)):
        items[(at + 1) % 4] += item
    for at, twice in zip(range(1, 4), (2 * item for item in items), strict=False):
        if twice > 40:
            break
        if twice < 10:
            continue
        items[at] += twice
    return *items, sums, *dict(zip("ab", (item for item in sums), strict=False)).values()


def _one_element(x):
    y = np.array([x, 2.0])
    first, second = y[..., 0], y[..., 1]
    first *= 2
    y[..., 1] += first
    kept = 1 * second
    y[1] = 0.0
    return y, second, kept


class Scratch:
    @functools.cached_property
    def work(self):
        return np.zeros(2)

    def __rmul__(self, number):
        return np.sum(number)


def _writing_to_a_cache(x):
    scratch = Scratch()
    scratch.work[0] += x
    return scratch.work[0]


def _iterating_twice(x):
    places = np.ndindex(2, 2)
    return x * len([*places, *places])


MACHINERY = {
    "list plus array": _list_plus_array,
    "lazy iterators": _lazily,
    "a view of one element": _one_element,
    "keys as a set": lambda x: (KILO.keys() == {"a"}, {"b": x}.keys() <= {"a", "c"}),
    "array times an object": lambda x: (V * x) * Scratch() + Scratch().work[0],
    "a long range": lambda x: 10**11 in range(10**12),
    "iterators of constants": lambda x: x * statistics.mean(itertools.accumulate(V)),
    "descriptors": lambda x: (Body(x).mass, Body(x).double, Body(x).more, Body.mass),
    "descriptors outside": lambda x: (x * BODY.mass, BODY.double, BODY.more, BODY.scaled(x)),
    "kinds of method": lambda x: (Body(x).tripled(), Body(x).unit().mass, Body(x).gravity()),
    "cached method": lambda x: Cached(x).plus(1.0) + CACHED.plus(x),
    "__new__ of another sort": lambda x: Replaced(x),
    "__new__ before __init__": lambda x: Prepared(x).scale * Prepared(x).x,
    "metaclass call": lambda x: WithMetaclass(x).x,
    "metaclass test": lambda x: (isinstance(1.0, Positive), isinstance(-1.0, (int, Positive))),
    "__getattribute__": lambda x: (Intercepting(x).x, INTERCEPTING.x),
    "__getattr__": lambda x: (Forwarding(Plain(x)).x, FORWARDING.x),
    "__setattr__": lambda x: Clamped(x).x,
    "private names": lambda x: (Child(x).value, CHILD.value),
    "slots": lambda x: (Slotted(x).x, hasattr(Slotted(x), "y"), getattr(Slotted(x), "y", 4.0)),
    "NotImplemented": lambda x: (Rank(x) == x, Rank(x) != x, Rank(x) + Span(0, 1), x in [Rank(x)]),
    "reflection first": lambda x: (Rank(x) + HigherRank(x), HigherRank(x) + Rank(x)),
    "in place declined": _in_place,
    "total_ordering": lambda x: (Rank(x) >= Rank(1.0), Rank(x) > Rank(1.0), Rank(x) != Rank(1.0)),
    "__copy__": lambda x: copy.copy(Rank(x)).x,
    "protocols": lambda x: (1 in Span(0, x), bool(Span(0, x)), *Span(x, 3), math.floor(Span(x, 3))),
    "InitVar": lambda x: (Orbit(x).area, Orbit(x, 3.0, phase=x).area, Orbit(x).fixed),
    "fields": lambda x: (Orbit(x).phase, len(Orbit(x).moons), Orbit(x).kind, Orbit(x).scale),
    "frozen": lambda x: (Frozen(x).x, Frozen(x).y, dataclasses.replace(Frozen(x)).x),
    "hook added later": lambda x: LaterHook(x).x,
    "inherited __init__": lambda x: (Extended(x).y, Uninitialized(x).y, Uninitialized(x).z),
    "descriptor as a field": lambda x: (Guarded(x).mass, Guarded().mass),
    "NamedTuple": lambda x: (*Point(x) + Point(1.0, x), Point(x).count(), Point(y=x, x=1.0).x),
    "NamedTuple with one comparison": _ordering_arrivals,
    "namedtuple's __new__": lambda x: (*Sorted(x, 1.0), *Sorted(x, 1.0)._replace(low=9.0)),
    "field overridden": lambda x: Rounded(x).x,
    "tuple's __new__": lambda x: Pair(x, 1.0)[0],
    "partial's subclass": lambda x: SCALING(x),
    "abstract classes": lambda x: (Square(x).area(), isinstance(Square(x), Shape)),
    "virtual classes": lambda x: (isinstance(x, numbers.Real), isinstance(Body(x), Scalable)),
    "equal to no number": lambda x: (x == "a", x != None, x == BODY, x == SETTINGS),  # noqa: E711
    "a dict's keys": _live_keys,
}

# What is not modelled, with a phrase of its refusal.


class Ticking:
    count = 0

    def __getattr__(self, name):
        self.count += 1
        return self.count


class Wrapping:
    """Like a wrapper from an extension module, it has no `__call__` with source."""

    __call__ = eval("lambda self, x: 2 * x")
    __wrapped__ = staticmethod(keywords)


class Unreadable:
    __bool__ = eval("lambda self: False")


class ReadOnly(Parent):
    def __init__(self, x):
        self.value = x


TICKING, WRAPPING, LABEL, QUEUE = (
    Ticking(),
    Wrapping(),
    datetime.timedelta(1),
    collections.deque([1]),
)


def _matching_a_deque(x):
    match QUEUE:
        case [a]:
            return a
    return x


def _growing_a_global(x):
    queue = QUEUE
    queue += QUEUE
    return x


class Counting(dict):
    hits = 0

    def __getitem__(self, key):
        self.hits += 1
        return super().__getitem__(key)


COUNTING = Counting(a=1.0)

REFUSED = {
    "override that changes its object": (lambda x: x * COUNTING["a"], "cannot assign"),
    "cached array changed": (_writing_to_a_cache, "changed in place"),
    "iterator used twice": (_iterating_twice, "used up"),
    "array's ufuncs": (lambda x: HALVING * x, "__array_ufunc__ of Halving"),
    "array's ufuncs in a function": (lambda x: np.hypot(HALVING, x), "__array_ufunc__ of Halving"),
    "array's method in a function": (lambda x: np.sum(ADDING + x), "sum of Adding"),
    "masked at run time": (lambda x: (np.ma.masked_greater(V, 3) * x).sum(), "at compile time"),
    "subclass changed": (lambda x: ONE.append(x), "cannot be changed"),
    "test of a run-time value": (lambda x: isinstance(x, Positive), "known at compile time"),
    "attribute that changes": (lambda x: x * TICKING.now, "another result each time"),
    "unknown wrapper": (lambda x: WRAPPING(x), "cannot call"),
    "method without source": (lambda x: 1.0 if Unreadable() else x, "source"),
    "property without a setter": (lambda x: ReadOnly(x).value, "cannot be assigned"),
    "abstract class": (lambda x: Shape() and x, "abstract"),
    "another library's ==": (lambda x: x == LABEL, "cannot compare"),
    "unknown sequence": (_matching_a_deque, "cannot iterate"),
    "global changed in place": (_growing_a_global, "in place"),
}
