"""A trace's dependencies, in a form in which another process can read them again."""

import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.objects.classes import can_change
from shoal._frontend.source import source_of
from shoal._frontend.sparse.entries import entries_of
from shoal._frontend.staleness import array_form, items_in, reads_shoal
from shoal._frontend.tracer import Dependency
from shoal._frontend.values import MISSING
from shoal._frontend.variables import cell_contents
from shoal._kernel.kept.portrait import Portrait, Unportrayable, is_plain


class Read(NamedTuple):
    """One look at something outside a kernel. `owner` is its number in a portrait."""

    kind: str
    owner: int
    name: Any = None


def read_of(dependency: Dependency, portrait: Portrait) -> Read | None:
    """None if it follows from what the portrait has, and can never change."""
    numbers, read = portrait.numbers, dependency.read
    spaces = {id(names): at for at, names in enumerate(portrait.namespaces)}
    match dependency.key:
        case (int(cell), "cell", str(name)) if cell in numbers:
            return Read("cell", numbers[cell], name)
        case (int(names), str(name)) if names in spaces and isinstance(read, partial):
            return Read("global", spaces[names], name)
        case (int(), str(name)) if isinstance(read, partial) and reads_shoal(read):
            # A built-in has called the function, so no name that was read leads to its module.
            return Read("shoal's", 0, f"{read.func.__self__['__name__']} {name}")  # type: ignore[attr-defined]
        case (int(owner), "form" | "items" | "data" | "entries" as kind) if owner in numbers:
            return Read(kind, numbers[owner])
        case (int(owner), "items") if _is_shoals(owner):
            return None
        case (int(owner), ".", str(name)) if owner in numbers:
            return Read("attribute", numbers[owner], name)
        case (int(), ".", str()) if isinstance(read, partial) and _is_fixed(read.args[0]):
            return None
        case (int(owner), what) if what is type and owner in numbers:
            return Read("type", numbers[owner])
        case (type() as cls, str(name)) if id(cls) in numbers:
            return Read("member" if isinstance(read, partial) else "size", numbers[id(cls)], name)
    if reads_shoal(read):
        return None
    raise Unportrayable("a call at compile time, or a read, that only a trace can repeat")


def repeated(read: Read, portrait: Portrait) -> Dependency:
    """The read, made now. Should it fail, the front end reports that."""
    try:
        look = _reader(read, portrait)
        return Dependency(look, look(), _key(read, portrait))
    except Exception as error:
        raise Unportrayable(repr(error)) from None


def _key(read: Read, portrait: Portrait) -> Any:
    """The front end's own, by which a value that keeps changing is lifted."""
    kind, at, name = read
    if kind == "global":
        return id(portrait.namespaces[at]), name
    if kind in ("attribute", "cell"):
        return id(portrait.objects[at]), "." if kind == "attribute" else kind, name
    return (id(portrait.objects[at]), kind) if kind in ("items", "data", "entries") else None


def _reader(read: Read, portrait: Portrait) -> Callable[[], Any]:
    """It gives what the front end's own would."""
    kind, at, name = read
    if kind == "global":
        return partial(portrait.namespaces[at].get, name, MISSING)
    if kind == "shoal's":
        module, name = name.split()
        return partial(vars(sys.modules[module]).get, name, MISSING)
    owner = portrait.objects[at]
    match kind:
        case "attribute":
            return partial(getattr, owner, name, MISSING)
        case "cell":
            return partial(cell_contents, owner)
        case "form":
            return partial(array_form, owner)
        case "data":
            return partial(np.ndarray.tobytes, owner)
        case "entries":
            return partial(entries_of, owner)
        case "items" if isinstance(owner, dict):
            return partial(items_in, type(owner), owner)
        case "items":
            return partial(tuple, owner)
        case "type":
            return partial(type, owner)
        case "member":
            return partial(vars(owner).get, name, MISSING)
    return partial(len, vars(owner))


def _is_shoals(identity: int) -> bool:
    """Whether it is the id of a table in a built-in's module, such as a dict of coefficients."""
    modules = (m for name, m in sys.modules.copy().items() if name.startswith("shoal._frontend."))
    return any(identity in map(id, vars(module).values()) for module in modules)


def _is_fixed(owner: Any) -> bool:
    if type(owner) is FunctionType:  # a built-in's stand-in, which no name leads to
        return owner.__closure__ is None and not source_of(owner).is_users
    is_fixed_class = isinstance(owner, type) and not can_change(owner)
    return is_fixed_class or is_plain(owner) or type(owner) in (np.finfo, np.iinfo)
