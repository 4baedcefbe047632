"""What subscripts of all sorts share: the forms of a key, and the places that an index means."""

from typing import Any

import numpy as np

from shoal._frontend import arrays, constants, kinds
from shoal._frontend.kinds import WEAK_INT
from shoal._frontend.tracer import NeedsUnrolling, Tracer
from shoal._frontend.values import NUMBERS, Kind, Number
from shoal._ir.nodes import TRUE, Value, const
from shoal._ir.types import I64, U64

MASK_REMEDY = "Use np.where(mask, a, b), or a loop with an `if`."

_LONGEST_NEST = 1500  # passes in all


def position(t: Tracer, index: Any, length: Any, subject: str) -> tuple[Any, Value]:
    """An index counted from the start, and whether it is in range. Samples fail if it is not."""
    index = kinds.as_integer(t, index, "An index")
    if isinstance(index, int) and isinstance(length, int):
        if not -length <= index < length:
            message = f"index {index} is out of range for {subject}, of length {length}"
            t.fail_or_refuse("IndexError", message)
        return index % length, TRUE
    b = t.b
    at, end = kinds.coerce(t, index, WEAK_INT).value, kinds.coerce(t, length, WEAK_INT).value
    if not t.in_builtin or isinstance(index, int):
        at = b.emit("select", b.emit("lt", at, const(I64, 0)), b.emit("add", at, end), at)
    ok = b.emit("lt", b.cast(at, U64), b.cast(end, U64))
    if not t.in_builtin:
        t.check(ok, "IndexError", f"an index is out of range for {subject}")
    return kinds.number(at, WEAK_INT), ok


def prefer_unrolled(t: Tracer, index: Number, size: int = 0, can_store: bool = False) -> None:
    """Unroll the loop whose counter `index` comes from, if it is short or no longer than `size`.

    An array that `can_store` is not worth unrolling a long nest for.
    """
    passes = t.unrolling
    for trial in reversed(t.trials):
        passes *= trial.length
        is_small = trial.length <= max(size, 64) and trial.can_unroll
        if can_store and passes > _LONGEST_NEST:
            return
        if is_small and not trial.holds_steps and _depends_on(index.value, trial.counter):
            raise NeedsUnrolling(trial)


def _depends_on(value: Value, source: Value) -> bool:
    pending, seen = [value], set[Value]()
    while pending and len(seen) < 64:
        value = pending.pop()
        if value is source:
            return True
        if value not in seen and value.type.kind != "f":
            seen.add(value)
            pending += value.args
    return False


def conditions(
    t: Tracer, index: Number, length: int, size: int, can_store: bool = False
) -> list[Value]:
    """For each place of an axis, whether the index points at it."""
    prefer_unrolled(t, index, size, can_store)
    if length == 0:
        t.fail_or_refuse("IndexError", "an empty sequence has no items")
    t.spend()
    return [t.b.emit("eq", index.value, const(I64, at)) for at in range(length)]


def lookup(t: Tracer, items: Any, index: Number) -> Number | None:
    """An item of a constant table of numbers, if the items are such."""
    if not items or not all(
        isinstance(x, NUMBERS) and type(kinds.known(x)) is not Number for x in items
    ):
        return None
    kind: Kind = kinds.common_kind(t, *items)
    if kind.category == "b":
        return None
    columns = zip(*(kinds.coerce(t, item, kind).parts for item in items), strict=True)
    parts = (t.b.emit("lookup", index.value, type=c[0].type, attr=c) for c in columns)
    return Number(tuple(parts), kind)


def constant_slice(t: Tracer, key: slice) -> slice:
    bounds = (key.start, key.stop, key.step)
    known = [x if x is None else kinds.as_integer(t, x, "The bound of a slice") for x in bounds]
    if any(isinstance(x, Number) for x in known):
        t.refuse(
            "The bounds of this slice must be known at compile time, since they set its length. "
            "Loop over the indices, or slice a NumPy array."
        )
    if known[2] == 0:
        t.refuse("The step of a slice cannot be zero.")
    return slice(*known)


def parts_of(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def is_advanced(key: Any) -> bool:
    return any(isinstance(each, arrays.ARRAY_LIKES) for each in parts_of(key))


def axis_keys(t: Tracer, key: Any, rank: int) -> list[Any]:
    keys = list(parts_of(key))
    used = sum(each is not None and each is not Ellipsis for each in keys)
    if used > rank:
        t.refuse(f"There are {used} indices here for an array with {rank} axes.")
    at = next((at for at, each in enumerate(keys) if each is Ellipsis), len(keys))
    keys[at : at + 1] = [slice(None)] * (rank - used)
    return keys


def known_indices(t: Tracer, indices: Any) -> Any:
    """A list or an array as NumPy's, or None if it is not constant."""
    try:
        return constants.evaluate(t, np.asarray, constants.export_value(t, indices))
    except constants.NotConstantError:
        return None


def constant_indices(t: Tracer, indices: Any) -> Any:
    if (known := known_indices(t, indices)) is None:
        t.refuse(f"A mask or a list of indices must be known at compile time here. {MASK_REMEDY}")
    return known
