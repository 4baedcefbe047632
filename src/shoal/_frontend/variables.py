"""Looks up and binds names."""

import builtins
from functools import partial
from types import CellType
from typing import Any

from shoal._errors import suggestion
from shoal._frontend import constants
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import MISSING, UNBOUND, MaybeBound, Scope, Slot

_UNASSIGNED = "the variable {!r} is read before it is assigned"


def _slot(scope: Scope | None, name: str) -> Slot | None:
    while scope is not None and name not in scope.names:
        scope = scope.parent
    if scope is None:
        return None
    if name not in scope.slots:
        scope.slots[name] = Slot(UNBOUND, scope.born)
    return scope.slots[name]


def load(t: Tracer, scope: Scope, name: str) -> Any:
    slot = _slot(scope, name)
    if slot is None:
        return constants.import_value(t, _outer_value(t, scope, name), name)
    value = slot.value
    if value is UNBOUND:
        t.fail_or_refuse("UnboundLocalError", _UNASSIGNED.format(name))
    if isinstance(value, MaybeBound):
        t.check(value.bound, "UnboundLocalError", _UNASSIGNED.format(name))
        value = value.value
    return t.usable(value, repr(name))


def peek(scope: Scope, name: str) -> Any:
    """A local variable's value, with no check that it has one; None for any other name."""
    slot = _slot(scope, name)
    value = slot.value if slot else None
    return value.value if isinstance(value, MaybeBound) else value


def store(t: Tracer, scope: Scope, name: str, value: Any) -> None:
    slot = _slot(scope, name)
    if slot is None:
        t.refuse(
            f"A kernel cannot assign to {name!r}, which all samples share. Return the value, or "
            "add it to a shoal.Accumulator."
        )
    t.write(slot, value)


def _outer_value(t: Tracer, scope: Scope, name: str) -> Any:
    function = scope.function
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if name == "__class__" and name in cells and not scope.source.is_users:
        return cells[name].cell_contents  # shoal's own class, which no program changes
    if name in cells:
        value = constants.observe(
            t, (id(cells[name]), "cell", name), partial(cell_contents, cells[name])
        )
    else:
        names = function.__globals__
        value = constants.observe(t, (id(names), name), partial(names.get, name, MISSING))
        if value is MISSING:
            value = constants.observe_attribute(t, builtins, name)
    if value is MISSING:
        known = [*scope.names, *function.__globals__, *dir(builtins)]
        t.refuse_name(f"The name {name!r} is not defined.{suggestion(name, known)}", NameError)
    return value


def cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING
