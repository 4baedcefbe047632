"""Leads `scipy.stats.norm`, its methods and those of its frozen forms to `Normal`."""

import inspect
from typing import Any

from scipy import stats

from shoal._frontend import attributes
from shoal._frontend.registry import FUNCTIONS, PACKAGES
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin, Method
from shoal._scientific.stats.normal import Normal, fit

_METHODS = {name: method for name, method in vars(Normal).items() if not name.startswith("_")}
_PARAMETERS = ("loc", "scale")


def _unfrozen(name: str) -> Builtin:
    """A method with `loc` and `scale` after its own required arguments."""
    own = [*inspect.signature(_METHODS[name]).parameters.values()][1:]
    at = sum(parameter.default is parameter.empty for parameter in own)

    def run(t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
        named = {key: kwargs.pop(key) for key in _PARAMETERS if key in kwargs}
        law = t.call(Normal, *args[at : at + 2], **named)
        return t.call(_METHODS[name], law, *args[:at], *args[at + 2 :], **kwargs)

    return Builtin(run)


def _of_frozen(t: Tracer, method: Any, /, *args: Any, **kwargs: Any) -> Any:
    given, named = (attributes.get_attribute(t, method.__self__, key) for key in ("args", "kwds"))
    law = t.call(Normal, *given, **t.read(named.slot))
    return t.call(_METHODS[method.__name__], law, *args, **kwargs)


def _meaning_of(function: Any) -> Any:
    frozen = getattr(function, "__self__", None)
    is_normal = type(getattr(frozen, "dist", None)) is type(stats.norm)
    if is_normal and function.__name__ in _METHODS:
        return Method(Builtin(_of_frozen), function)
    return None


FUNCTIONS.update({getattr(stats.norm, name): _unfrozen(name) for name in _METHODS})
FUNCTIONS.update(
    dict.fromkeys(
        (stats.norm, stats.norm.freeze),
        Builtin(lambda t, /, *args, **kwargs: t.call(Normal, *args, **kwargs)),
    )
)
FUNCTIONS[stats.norm.fit] = fit
PACKAGES["scipy.stats."] = _meaning_of
