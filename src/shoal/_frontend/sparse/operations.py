"""The operators, methods and makers of sparse matrices in a kernel."""

import functools
import math
import operator
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from shoal._frontend import arrays, compile_time, constants, foreign, kinds
from shoal._frontend.builtins.numeric import matmul
from shoal._frontend.large import making
from shoal._frontend.library import products, sparse
from shoal._frontend.library.sparse import Combination
from shoal._frontend.registry import ATTRIBUTES, METHODS, PACKAGES, implements, member
from shoal._frontend.sparse.constant import evaluated, is_own, own_copy
from shoal._frontend.sparse.entries import Sparse, is_sparse, is_sparse_class
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Builtin, Kind, Record
from shoal._ir.types import INT64, SUPPORTED_DTYPES

_OPERATORS = "add radd sub rsub mul rmul truediv matmul rmatmul neg pow getitem"
_METHODS = """astype conj conjugate copy diagonal dot multiply power sum tocoo tocsc tocsr todense
    transpose"""
_MAKERS = """block_array block_diag bmat diags diags_array eye eye_array hstack identity kron
    kronsum spdiags tril triu vstack"""
# Up to so many elements, a table of all is worth its memory.
_LARGEST_TABLE = 1 << 18


def _is_combination(value: Any) -> bool:
    return isinstance(value, Record) and value.cls is Combination


def _register(name: str) -> None:
    def by_scipy(matrix: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(matrix, name)(*args, **kwargs)

    @member(METHODS, name, Sparse)
    def run(t: Tracer, matrix: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A global array may change without a new trace, and its product be too long to keep.
        if not name.endswith(("mul__", "dot")) or not any(arrays.is_large(t, x) for x in args):
            with suppress(constants.NotConstantError):
                return evaluated(t, by_scipy, matrix, *args, **kwargs)
        if name not in vars(Combination):
            t.refuse(f"A sparse matrix's {name} takes only constants. Use its .toarray().")
        whole = t.call(Combination, _terms_of(t, matrix), type(matrix))
        return t.call(vars(Combination)[name], whole, *args, **kwargs)


for _name in (*_METHODS.split(), *(f"__{name}__" for name in _OPERATORS.split())):
    _register(_name)
ATTRIBUTES[Sparse, "T"] = METHODS[Sparse, "transpose"]


@member(ATTRIBUTES, "shape", Sparse)
def _shape(t: Tracer, matrix: Any) -> Any:
    return matrix.shape if is_own(t, matrix) else constants.observe_attribute(t, matrix, "shape")


@implements(sparse.terms_of)
def _terms_of(t: Tracer, value: Any) -> Any:
    if _is_combination(value):
        return t.read(value.slot)["terms"]
    return ((None, value),) if is_sparse(value) else ()


implements(sparse.class_after)(lambda t, method, *classes: sparse.class_after(method, *classes))
implements(sparse.is_matrix)(lambda t, cls: sparse.is_matrix(cls))


def _in_rows(t: Tracer, matrix: Any) -> Any:
    """In compressed rows, with each place once and in order."""
    if matrix.ndim != 2 or matrix.dtype not in SUPPORTED_DTYPES:
        t.refuse(
            f"A sparse array of {matrix.dtype} with shape {matrix.shape} cannot be used in a "
            "kernel. Give it two axes, and a type such as float64."
        )
    rows = own_copy(t, matrix).tocsr(copy=True)
    rows.sum_duplicates()
    return rows


@implements(sparse.times)
def _times(t: Tracer, matrix: Any, x: Any) -> Any:
    if not is_sparse(matrix):
        return t.call(np.matmul, matrix, x)
    rows = _in_rows(t, matrix)
    matmul.check_shapes(t, rows.shape, arrays.shape_of(t, x))
    kind = kinds.promote(t, Kind(rows.dtype), Kind(x.dtype))
    if kind.category == "b":
        t.refuse("A kernel has no product of sparse bools with bools. Convert one with .astype().")
    parts = rows.indptr, rows.indices, rows.data
    return matmul.by_rows(t, products.sparse, *parts, x, kind.dtype)


@implements(sparse.densified)
def densified(t: Tracer, value: Any) -> Any:
    if _is_combination(value):
        return t.call(Combination.toarray, value)
    return _toarray(t, value) if is_sparse(value) else value


@member(METHODS, "toarray", Sparse)
def _toarray(t: Tracer, matrix: Any) -> Any:
    rows = _in_rows(t, matrix)
    if math.prod(rows.shape) <= _LARGEST_TABLE:
        return arrays.from_numpy(t, rows.toarray(), weak=False)
    width, counts = rows.shape[1], np.diff(rows.indptr)
    steps = tuple(1 << at for at in reversed(range(int(counts.max() - 1).bit_length())))
    places = np.repeat(np.arange(len(counts)) * width, counts) + rows.indices
    padding = 0, 1 + sum(steps)
    keys = making.constant(t, np.pad(places, padding, constant_values=2**62), INT64)
    weights = making.constant(t, np.pad(rows.data, padding), rows.dtype)
    start = making.reader(t, making.constant(t, rows.indptr, INT64), rows.indptr.shape)

    def entry(index: tuple[Any, ...]) -> Any:
        key = t.call(operator.add, t.call(operator.mul, index[0], width), index[1])
        return t.call(sparse.entry, keys, weights, start(index[:1]), steps, key)

    return making.deferred(t, rows.shape, rows.dtype, entry, is_free=True)


def _make(function: Any, t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
    with suppress(constants.NotConstantError):
        given, named = constants.export_value(t, (args, (*kwargs.items(),)))
        compile_time.require_bounded(t, function, *given, **dict(named))
        return evaluated(t, function, *args, **kwargs)
    if is_sparse_class(function) and args and _are_triplets(t, args[0]):
        return t.call(sparse.of_triplets, function, *args, **kwargs)
    if not is_sparse_class(function) or not args or isinstance(args[0], tuple):
        t.refuse(
            f"A kernel can call {foreign.full_name(function)} so only on values known at compile "
            "time. Add up multiples of constant sparse matrices, or fill a NumPy array."
        )
    return _converted(t, function, *args, **kwargs)


def _are_triplets(t: Tracer, source: Any) -> bool:
    """Whether it is `(data, (rows, columns))`, with constant places."""
    is_pair = isinstance(source, tuple) and len(source) == 2
    return is_pair and isinstance(source[1], tuple) and constants.is_constant(t, source[1])


def _converted(
    t: Tracer, cls: type, source: Any, shape: Any = None, dtype: Any = None, **_: Any
) -> Any:
    if _is_combination(source) and shape is None and dtype is None:
        return t.call(Combination, _terms_of(t, source), cls)
    return t.call(sparse.of_array, densified(t, source), cls, shape, dtype)


def _meaning_of(function: Callable[..., Any]) -> Builtin | None:
    module, name = sys.modules["scipy.sparse"], getattr(function, "__name__", "")
    is_maker = name in _MAKERS.split() and getattr(module, name, None) is function
    if is_maker or is_sparse_class(function):
        return Builtin(functools.partial(_make, function))
    return None


PACKAGES["scipy.sparse."] = _meaning_of
