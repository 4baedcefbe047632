"""A module for each array library: how to view its arrays, and how to give results in its type.

None of them is imported here. A library is met only through an array that the caller passed.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._errors import ArgumentTypeError
from shoal._runtime.bridges.cupy_arrays import CuPy
from shoal._runtime.bridges.host import NUMPY, Sequences
from shoal._runtime.bridges.jax_arrays import Jax
from shoal._runtime.bridges.labelled import Axes, Labelled, Pandas, Xarray
from shoal._runtime.bridges.library import (
    FAULTS,
    Library,
    lent_memory,
    own,
    owned,
    require_bare,
    view_of,
)
from shoal._runtime.bridges.protocols import CudaArrayInterface, DLPack
from shoal._runtime.bridges.pytorch import Torch
from shoal._runtime.views import MAX_AXES, View

__all__ = [
    "NUMPY",
    "VIEWS",
    "Given",
    "LazyArrayError",
    "Library",
    "axes_of",
    "given",
    "is_transformed",
    "lent_memory",
    "library_of",
    "own",
    "register_own",
    "require_bare",
    "view_of",
]


class LazyArrayError(ArgumentTypeError):
    """A Dask collection was passed. A kernel's call catches this, and becomes lazy itself."""


class Given(NamedTuple):
    """An array that the caller gave, with its view and its bridge."""

    array: Any
    view: View
    library: Library


class _Dask(Library):
    """Dask's collections, which have no view."""

    def view(self, array: Any) -> View:
        raise LazyArrayError(
            "it is a lazy Dask collection, and only a kernel's per-sample arguments may be Dask "
            "arrays. Call .compute() on it, or for a column .to_dask_array(lengths=True)"
        )


class _Lists(Sequences):
    """Lists and tuples, whose items may be arrays that NumPy would take as bare numbers."""

    def check(self, array: Any) -> None:
        if array and type(array[0]) is float:
            return
        first = array
        for _ in range(MAX_AXES):  # a list may hold itself
            if not isinstance(first, (list, tuple)) or not first:
                break
            first = first[0]
        if not isinstance(first, (float, int, list, tuple, np.generic)):
            for item in array:
                library_of(item).check(item)


class _Views(Library):
    """Views themselves, which shoal's own functions pass to kernels."""

    def view(self, array: View) -> View:
        return array

    def result(self, view: View) -> View:
        return view


VIEWS = _Views()
_OTHERS, _DLPACK, _INTERFACE = Sequences(), DLPack(), CudaArrayInterface()
# A module, a class of it, and the bridge for that class and its subclasses.
_BRIDGES: list[tuple[str, str, Callable[[], Library]]] = [
    ("numpy", "ndarray", lambda: NUMPY),
    (View.__module__, "View", lambda: VIEWS),
    ("builtins", "list", _Lists),
    ("builtins", "tuple", _Lists),
    ("torch", "Tensor", Torch),
    ("torch.fx", "Proxy", Torch),
    ("cupy", "ndarray", CuPy),
    ("jax", "Array", Jax),
    ("pandas", "Series", Pandas),
    ("pandas", "DataFrame", Pandas),
    ("xarray", "DataArray", Xarray),
    ("xarray", "Variable", Xarray),
    ("dask.base", "DaskMethodsMixin", _Dask),
]
# None for a class whose objects are known only by the protocols that each of them offers.
_by_type: dict[type, Library | None] = {}
_MOST_CLASSES = 1024


def register_own(cls: type, library: Library) -> None:
    """Make known `shoal.Array`, which is built on the layers above this one."""
    _BRIDGES.append((cls.__module__, cls.__name__, lambda: library))
    owned.append(library)


def library_of(array: Any) -> Library:
    try:
        library = _by_type[type(array)]
    except KeyError:
        if len(_by_type) >= _MOST_CLASSES:
            _by_type.clear()
        library = _by_type[type(array)] = _bridge_for(array)
    return library or _by_protocol(array)


def given(array: Any, name: str) -> Given:
    library = library_of(array)
    return Given(array, view_of(library, array, name), library)


def is_transformed(array: Any) -> bool:
    return library_of(array).is_transformed(array)


def axes_of(array: Any) -> Axes:
    """Those of a labelled array, and none for any other."""
    library = library_of(array)
    return library.axes(array) if isinstance(library, Labelled) else ()


def _bridge_for(array: Any) -> Library | None:
    for module, name, make in _BRIDGES:
        if isinstance(array, getattr(sys.modules.get(module), name, ())):
            return _only(make)
    return None


@functools.cache
def _only(make: Callable[[], Library]) -> Library:
    return make()


def _by_protocol(array: Any) -> Library:
    try:
        if hasattr(array, "__dlpack_device__"):
            return _DLPACK
        return _INTERFACE if hasattr(array, "__cuda_array_interface__") else _OTHERS
    except FAULTS:
        return _INTERFACE  # which meets the error again, and reports it
