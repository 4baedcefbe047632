"""The attributes of an object whose class depends on the path that a sample has taken."""

from collections.abc import Callable
from typing import Any

from shoal._frontend import attributes, constants, flow
from shoal._frontend.objects import classes, members
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import MISSING, TRACED, Choice, Record


def attribute(t: Tracer, owner: Any, name: str) -> Any:
    """Read an attribute. If only some of the classes have it, the others' samples fail.

    Most likely an `isinstance` has ruled those out, but only the samples can tell.
    """
    if not isinstance(owner, Choice):
        return attributes.get_attribute(t, owner, name)
    is_known = not all(x is None or _lacks(t, x, name) for x in owner.options)

    def read(case: Any) -> Any:
        if is_known and _lacks(t, case, name):
            cls = members.class_of(case) or object
            t.fail("AttributeError", f"a {cls.__name__} has no attribute {name!r}")
        return attributes.get_attribute(t, case, name)

    return flow.each_case(t, read, owner)


def _lacks(t: Tracer, owner: Any, name: str) -> bool:
    cls = members.class_of(owner)
    if cls is None or not classes.can_change(cls) or members.defines(t, cls, name):
        return False
    if not isinstance(owner, TRACED):
        return constants.observe_attribute(t, owner, name) is MISSING
    is_asked = any(members.special(t, owner, hook) for hook in ("__getattr__", "__getattribute__"))
    return isinstance(owner, Record) and not is_asked and name not in t.read(owner.slot)


def change_each(t: Tracer, change: Callable[[Any], None], owner: Any) -> None:
    """Change an object. Of several that it may be, each is changed on its own path."""
    if isinstance(owner, Choice) and any(isinstance(x, Record) for x in owner.options):
        flow.each_case(t, change, owner)
    else:
        change(owner)
