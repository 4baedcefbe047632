"""Reads a solver's `method` and `options`, and refuses what would otherwise be ignored."""

from typing import Any

from shoal._frontend.library.support import constant
from shoal._scientific.solving import require_known


def method_among(method: Any, names: Any, solver: str) -> str:
    method = constant(method, f"The method of {solver}")
    is_known = isinstance(method, str) and method.lower() in names
    require_known(is_known, f"In a kernel, the method of {solver} is one of {', '.join(names)}.")
    return method.lower()  # type: ignore[no-any-return]


def require_unset(solver: str, **given: Any) -> None:
    for name, value in given.items():
        is_unset = value is None or (isinstance(value, int | dict) and not value)
        require_known(is_unset, f"In a kernel, {solver} takes no {name}. Leave it out.")


def read_options(solver: str, given: Any, defaults: dict[str, Any]) -> dict[str, Any]:
    """The defaults, with what is given and is not None."""
    found = dict(defaults)
    for name, value in ({} if given is None else given).items():
        if name in ("disp", "return_all", "verbose"):
            require_unset(solver, **{name: value})
        else:
            known = ", ".join(defaults)
            message = f"In a kernel, {solver} has no option {name!r}. It has {known}."
            require_known(name in defaults, message)
            found[name] = defaults[name] if value is None else value
    return found


def with_arguments(function: Any, args: Any, kwargs: Any = None) -> Any:
    """A function of the unknowns alone. What is no function, such as `jac=True`, is as it was."""
    if not callable(function):
        return function
    return lambda x: function(x, *args, **({} if kwargs is None else kwargs))


def first_of(*choices: Any) -> Any:
    """The first that is not None."""
    return [choice for choice in choices if choice is not None][0]  # noqa: RUF015
