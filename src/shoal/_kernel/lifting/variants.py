"""A trace for which some values from outside are parameters of the launch."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.constants import MET, contents_key
from shoal._frontend.contract import Contract
from shoal._frontend.entry import Argument
from shoal._frontend.staleness import is_unchanged
from shoal._frontend.tracer import Dependency, Tracer
from shoal._kernel.lifting.patterns import Found, Node, Pattern, Same, Widening
from shoal._kernel.recent import Recent

FUNCTION = ""  # the key of the kernel's own function among a call's roots
_MOST_TRACES = 64


class Variable(NamedTuple):
    """A global, a closure's cell, an attribute or a container's contents, with what fits it."""

    name: str
    read: Callable[[], Any]
    pattern: Pattern


class Variant:
    """Patterns for the `roots` of a call, which are its function and its compile-time arguments,
    and for the `variables` that the trace comes to read, by their keys there."""

    contract: Contract  # of its latest trace

    def __init__(self, roots: dict[str, Pattern], variables: dict[Any, Variable]) -> None:
        self.roots, self.variables = roots, variables
        self.size = sum(p.size for p in (*roots.values(), *(v.pattern for v in variables.values())))
        self.known: Recent[Any] = Recent(_MOST_TRACES)
        self._aliasing: list[int] | None = None  # that of its first call
        self.met: dict[int, Any] = {}  # the objects that its traces see as themselves

    def aliasing(self, *found: Found) -> list[int] | None:
        """Which of the objects are one and the same. None if a trace has met one by another way."""
        first: dict[int, int] = {}
        places = [first.setdefault(x, len(first)) for each in found for x in each.objects]
        return places if self.met.keys().isdisjoint(first) else None

    def taken(self, roots: Mapping[str, Any]) -> "Lifted | None":
        """What is in its holes now, or None if something else has changed."""
        found = Found()
        fits = all(pattern.fits(roots[name], found) for name, pattern in self.roots.items())
        fits = fits and all(v.pattern.fits(v.read(), found) for v in self.variables.values())
        if not fits or (aliasing := self.aliasing(found)) is None:
            return None
        if self._aliasing is None:
            self._aliasing = aliasing
        return Lifted(self, roots, found) if aliasing == self._aliasing else None

    def widened(self, roots: Mapping[str, Any], widening: Widening) -> "Variant":
        patterns = {key: widening.widened(self.roots[key], x, None) for key, x in roots.items()}
        variables = {}
        for key, (name, read, old) in (*self.variables.items(), *self._candidates(widening)):
            new = widening.widened(old, value := read(), name)
            if new.size or not (
                isinstance(new, Same) or (isinstance(old, Same) and _fits(old, value))
            ):
                variables[key] = Variable(name, read, new)
        return Variant(patterns, variables)

    def _candidates(self, widening: Widening) -> Iterator[tuple[Any, Variable]]:
        """What the trace has read, and is another object by now."""
        names: dict[int, str] = {}
        for dependency in self.contract.watched:
            read, before, key = dependency
            name, now = _name_of(dependency, names), read()
            names.setdefault(id(before), name)
            if now is before or (not widening.eager and is_unchanged(now, before)):
                continue
            if _is_variable(dependency):
                yield key, Variable(name, read, Same(before))
            elif (contents := _contents(dependency, now)) is not None:
                owner = _owner(dependency)
                yield contents_key(owner), Variable(name, lambda x=owner: x, Same(contents))  # type: ignore[misc]
            elif not is_unchanged(now, before):
                widening.is_like = False
                widening.changed += [name] * bool(name)


class Lifted:
    """A variant in one call. `values` are in its holes, and are the call's last operands."""

    def __init__(self, variant: Variant, roots: Mapping[str, Any], values: Found) -> None:
        self.variant, self.roots, self.values = variant, roots, values

    def prepare(
        self, t: Tracer, arguments: Sequence[Argument], number_at: Callable[[int], Any]
    ) -> tuple[FunctionType, list[Argument]]:
        """The function and the arguments that a trace is to go on with."""
        count, variant = len(t.operand_shapes), self.variant
        t.lifted[MET] = variant.met
        supply = iter(range(count - variant.size, count)), number_at
        roots = {key: p.filled(t, self.roots[key], supply) for key, p in variant.roots.items()}
        for key, (_, read, pattern) in variant.variables.items():
            t.lifted[key] = pattern.filled(t, read(), supply)
        for edited in [x for x in variant.met.values() if contents_key(x) in t.lifted]:
            del variant.met[id(edited)]  # every way to it leads to its copy
        own = arguments[: len(arguments) - variant.size]
        return roots[FUNCTION], [a._replace(value=roots.get(a.name)) for a in own]

    def as_dependency(self) -> Dependency:
        """What tells if the numbers or the arrays have changed since the call."""

        def numbers(lifted: Lifted | None) -> Any:
            return lifted and tuple(
                hashlib.sha256(x.view(np.uint8).data).digest() if isinstance(x, np.ndarray) else x
                for x in lifted.values
            )

        return Dependency(lambda: numbers(self.variant.taken(self.roots)), numbers(self))

    def places(self) -> Iterator[tuple[Pattern, Any, Callable[[], Any] | None, int]]:
        """Each pattern, with its value, what reads that if no argument holds it, and where its
        holes start."""
        start = 0
        for key, pattern in self.variant.roots.items():
            value = self.roots[key]
            yield pattern, value, (lambda x=value: x) if key == FUNCTION else None, start  # type: ignore[misc]
            start += pattern.size
        for _, read, pattern in self.variant.variables.values():
            yield pattern, read(), read, start
            start += pattern.size


def is_worth_having(variant: Variant) -> bool:
    """Whether it serves any call that a plain trace would not."""
    given = (pattern for key, pattern in variant.roots.items() if key != FUNCTION)
    return bool(variant.size or variant.variables) or any(isinstance(p, Node) for p in given)


def _fits(pattern: Pattern, value: Any) -> bool:
    """Whether nothing has changed, though the pattern may be of a copy of a container."""
    held = pattern.value  # type: ignore[attr-defined]
    if type(value) is type(held) and type(value) in (list, dict):
        return is_unchanged(
            *((*x, *(x.values() if type(x) is dict else ())) for x in (value, held))
        )
    return pattern.taken(value) is not None


def _is_global(read: Any) -> bool:
    return isinstance(read, partial) and getattr(read.func, "__name__", "") == "get"


def _is_variable(dependency: Dependency) -> bool:
    match dependency.key:
        case (int(), "." | "cell", str(name)):
            return not name.startswith("__")
        case (int(), str()):
            return _is_global(dependency.read)
    return False


def _owner(dependency: Dependency) -> Any:
    read = dependency.read
    return read.args[-1] if isinstance(read, partial) else getattr(read, "__self__", None)


def _contents(dependency: Dependency, now: Any) -> Any:
    """A copy of a list, a dict or an array as it was read. None for any other dependency."""
    _, before, key = dependency
    match key, _owner(dependency) if isinstance(key, tuple) and len(key) == 2 else None:
        case (int(), "items"), owner if type(owner) is list:
            return list(before)
        case (int(), "items"), owner if type(owner) is dict:
            return dict(zip(before[: len(before) // 2], before[len(before) // 2 :], strict=True))
        case (int(), "data"), owner if type(owner) is np.ndarray and now != before:
            if len(before) == owner.nbytes:
                return np.frombuffer(before, owner.dtype).reshape(owner.shape)
    return None


def _name_of(dependency: Dependency, names: Mapping[int, str]) -> str:
    """`names` has those of the objects that were read before it, by their ids."""
    read, before, key = dependency
    match key:
        case (int(), "cell", str(name)):
            return name
        case (int(), str(name)) if _is_global(read):
            return name
        case (int(owner), ".", str(name)) if isinstance(read, partial):
            return f"{names.get(owner) or type(read.args[0]).__name__}.{name}"
        case (int(owner), "items" | "data" | "entries"):
            return names.get(owner) or f"the {type(_owner(dependency)).__name__}"
        case (type() as cls, str(name)) if isinstance(before, int | float):
            return f"{cls.__name__}.{name}" if isinstance(read, partial) else ""
    return "the result of a call at compile time" if isinstance(before, bytes) else ""
