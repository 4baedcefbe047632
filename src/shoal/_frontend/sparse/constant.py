"""What SciPy works out while a kernel is traced, on copies that nothing else can change."""

import functools
from collections.abc import Callable
from typing import Any

from shoal._frontend import constants
from shoal._frontend.quiet import quietly
from shoal._frontend.sparse.entries import entries_of, is_sparse
from shoal._frontend.staleness import fingerprint, is_settled
from shoal._frontend.tracer import Tracer


def is_own(t: Tracer, matrix: Any) -> bool:
    return t.sparse.get(id(matrix)) is matrix


def own_copy(t: Tracer, matrix: Any) -> Any:
    """What a matrix holds now, on which the trace then depends."""
    if id(matrix) not in t.sparse:
        constants.watch(t, (id(matrix), "entries"), functools.partial(entries_of, matrix))
        copy = matrix.copy()
        t.sparse[id(matrix)] = t.sparse[id(copy)] = copy
    return t.sparse[id(matrix)]


def evaluated(t: Tracer, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The result of a call that changes nothing. Raises `NotConstantError` for run-time values."""

    def replaced(x: Any, change: Callable[[Any], Any]) -> Any:
        if type(x) in (tuple, list):
            return type(x)(replaced(item, change) for item in x)
        return change(x) if is_sparse(x) else x

    given = constants.export_value(t, (args, (*kwargs.items(),)))
    if not is_settled(replaced(given, id)):
        raise constants.NotConstantError
    positional, named = given = replaced(given, functools.partial(own_copy, t))
    # The same matrix each time, so that a variable of a loop can hold it.
    key = function, fingerprint(replaced(given, lambda matrix: ("matrix", id(matrix))))
    if key in t.sparse:
        return t.sparse[key]
    try:
        result = quietly(functools.partial(function, *positional, **dict(named)))
    except Exception as error:
        t.refuse(f"SciPy raised {type(error).__name__}: {error}")
    if is_sparse(result):
        t.sparse[key] = t.sparse[id(result)] = result
    return constants.adopt(t, result, weak=False)
