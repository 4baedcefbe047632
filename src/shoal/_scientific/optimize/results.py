"""What the routines of `scipy.optimize` share: their result.

A result is SciPy's own class, made as `optimize.OptimizeResult(x=x, message=message_for(...))`.
"""

from typing import Any

from scipy import optimize

from shoal._frontend.objects.members import base_of
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Record


@implements(optimize.OptimizeResult.__getattr__)
def _field(t: Tracer, result: Record, name: str, /) -> Any:
    fields = t.read(base_of(t, result).slot)
    if name not in fields:
        t.refuse_name(f"In a kernel, this result has no {name!r}. It has {', '.join(fields)}.")
    return fields[name]


def message_for(status: Any, messages: dict[int, str]) -> Any:
    """The text of a status, which may be known only at run time. It can be compared and printed."""
    return messages[status]
