"""Arrays and numbers whose class gives them a meaning that their bare numbers lack."""

import functools
from typing import Any

import numpy as np

from shoal._errors import warn_of_accuracy

_BINARY = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow")
UFUNCS = ("__array_ufunc__",)
ARITHMETIC = (
    *(f"__{side}{name}__" for name in _BINARY for side in ("", "r")),
    *("__neg__", "__abs__"),
)
_COMPUTING = (*UFUNCS, *ARITHMETIC)
OPERATORS = (*ARITHMETIC, "__getitem__", "__iter__")


@functools.lru_cache(maxsize=256)
def redefined(cls: Any, base: type, methods: tuple[str, ...]) -> list[str]:
    """Those of the methods that the class has in a version other than the base's."""
    # These index as any array does, and differ only in the class of the part.
    base = next((each for each in (np.memmap, np.recarray) if issubclass(cls, each)), base)
    return [name for name in methods if getattr(cls, name, None) is not getattr(base, name, None)]


def warn_if_redefined(value: Any, base: type, methods: tuple[str, ...]) -> None:
    cls: Any = type(value)
    if names := redefined(cls, base, methods):
        plain = "np.asarray" if base is np.ndarray else base.__name__
        warn_of_accuracy(
            f"A {cls.__name__} is passed as a plain {base.__name__}, without its own "
            f"{', '.join(names)}. If that is what you mean, pass {plain}(x)."
        )


def warn_of_units(array: Any) -> bool:
    """Returns whether it warned. A quantity is known by a unit that its arithmetic can follow."""
    base = np.ndarray if isinstance(array, np.ndarray) else object
    cls: Any = type(array)
    if not redefined(cls, base, _COMPUTING):
        return False
    unit = getattr(array, "unit", getattr(array, "units", None))
    if unit is None or str(unit) in ("", "dimensionless"):
        return False
    warn_of_accuracy(
        f"A quantity in {unit} loses its unit, since shoal computes without units. "
        "Pass its numbers in the unit that you mean, as .to_value(unit) or .m_as(unit) gives them."
    )
    return True
