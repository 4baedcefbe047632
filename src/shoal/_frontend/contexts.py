"""The context managers that a kernel's `with` can use. Each takes the body as a function."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._frontend import exceptions
from shoal._frontend.tracer import Tracer

Body = Callable[[], None]


def meaning_of(manager: Any) -> Callable[..., None] | None:
    return _MEANINGS.get(manager) if isinstance(manager, type) else None


def _errstate(t: Tracer, body: Body, **settings: Any) -> None:
    # Kernels never warn about floats, so silencing NumPy changes nothing.
    outer, t.raises_on_floats = (
        t.raises_on_floats,
        t.raises_on_floats or "raise" in settings.values(),
    )
    try:
        exceptions.refuse_floating_point(t)
        body()
    finally:
        t.raises_on_floats = outer


def _suppress(t: Tracer, body: Body, *classes: Any) -> None:
    clause = exceptions.Clause(exceptions.classes_in(t, classes), lambda _: None)
    exceptions.attempt(t, body, [clause], lambda: None)


def _catch_warnings(t: Tracer, body: Body, action: Any = None, **options: Any) -> None:
    if options.keys() - {"category"}:
        t.refuse("In a kernel, catch_warnings takes only action= and category=.")
    t.muted.append(t.slot(()))
    try:
        if action is not None:
            t.call(warnings.simplefilter, action, **options)
        body()
    finally:
        t.muted.pop()


_MEANINGS: dict[type, Callable[..., None]] = {
    np.errstate: _errstate,
    contextlib.suppress: _suppress,
    warnings.catch_warnings: _catch_warnings,
}
