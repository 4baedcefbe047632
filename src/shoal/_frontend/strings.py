"""A result that is one of a few strings. Launches and derivatives see only its integer codes."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal._errors import ArgumentTypeError, Error, ExchangeError


@dataclasses.dataclass(eq=False, repr=False)
class Texts:
    """One of a few strings for each sample. NumPy makes an array of it."""

    codes: Any  # in the caller's library, and on its device
    options: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.codes.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.array(self.options).dtype

    def tolist(self) -> Any:
        return np.asarray(self).tolist()

    def item(self) -> Any:
        return np.asarray(self).item()

    def compute(self, **options: Any) -> Any:
        """As for the call's other results, if those are Dask arrays."""
        return texts_of(self.codes.compute(**options), self.options)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        codes = self.codes
        if not (isinstance(codes, np.ndarray) or self._is_lazy):
            try:
                codes = np.reshape(codes.tolist(), self.shape)  # from any device
            except Error:
                raise
            except (RuntimeError, TypeError) as error:
                raise ExchangeError(
                    "A kernel's strings cannot be read while JAX or PyTorch traces or maps the "
                    "call. Compare them with ==, use their .codes, or return them and read them "
                    "outside."
                ) from error
        return np.asarray(np.array(self.options)[np.asarray(codes, int)], dtype)

    def __getitem__(self, index: Any) -> Any:
        part = Texts(self.codes[index], self.options)
        if not (part.ndim or part._is_lazy):
            with suppress(ExchangeError):
                return np.asarray(part)[()]
        return part

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def __len__(self) -> int:
        return len(self.codes)

    def __contains__(self, text: object) -> bool:
        return text in (np.asarray(self) if self.ndim else self.item())

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str):
            return self.codes == self._code(other)
        return np.asarray(self) == other

    def __ne__(self, other: object) -> Any:
        if isinstance(other, str):
            return self.codes != self._code(other)
        return np.asarray(self) != other

    def __bool__(self) -> bool:
        return bool(self._only("A truth value"))

    def __hash__(self) -> int:
        return hash(self._only("A key"))

    def __format__(self, spec: str) -> str:
        return format(self._only("A format") if spec else str(self), spec)

    def __repr__(self) -> str:
        # JAX also puts tangents and bare shapes in the place of the codes.
        with suppress(AttributeError, ExchangeError, ValueError):
            if not self._is_lazy:
                return str(np.asarray(self))
        return f"<one of {list(self.options)} by {self.codes!r}>"

    @property
    def _is_lazy(self) -> bool:
        return hasattr(self.codes, "__dask_graph__")

    def _code(self, text: str) -> int:
        return self.options.index(text) if text in self.options else len(self.options)

    def _only(self, subject: str) -> Any:
        if self.ndim:
            raise ArgumentTypeError(
                f"{subject} needs one string, but this result has shape {self.shape}. Index it, "
                "compare it with ==, or call .tolist()."
            )
        return self.item()


def texts_of(codes: Any, options: Sequence[str]) -> Any:
    """Where a number would be a scalar of NumPy's, so is a string."""
    # Not a plain str, which a warm call would take for a constant.
    if isinstance(codes, np.generic):
        return np.str_(options[int(codes)])
    return Texts(codes, tuple(options))
