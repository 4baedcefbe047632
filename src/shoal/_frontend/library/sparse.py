"""Sparse matrices that are known only at run time. `sparse.operations` has the compiled forms."""

from typing import Any

import numpy as np

from shoal._frontend.library.support import blank, constant, is_large, item, require


def densified(value: Any) -> Any:
    """A sparse matrix as an array, and anything else as it is."""
    return value.toarray() if hasattr(value, "toarray") else value


def terms_of(value: Any) -> Any:
    """Those of a sparse matrix as a `Combination`, and none for anything else."""
    raise NotImplementedError


def times(matrix: Any, x: Any) -> Any:
    """A constant sparse matrix, or an array, times a vector."""
    return matrix @ x


def class_after(method: str, *classes: Any) -> Any:
    """The class of what a method gives for matrices of these classes."""
    return type(getattr(classes[0], method)(*(cls((1, 1)) for cls in classes)))


def is_matrix(cls: type) -> bool:
    """Whether `*` is the matrix product."""
    return cls.__name__.endswith("matrix")


class Combination:
    """A sum of matrices, each with a factor or None, that stands for an instance of `cls`.

    A matrix is a sparse constant or an array.
    """

    __array_ufunc__ = __imul__ = __itruediv__ = None

    def __init__(self, terms: Any, cls: type) -> None:
        self.terms, self.cls = terms, cls

    @property
    def shape(self) -> Any:
        return self.terms[0][1].shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Any:
        terms = [(factor, matrix.T) for factor, matrix in self.terms]
        return Combination(tuple(terms), class_after("transpose", self.cls))

    def transpose(self) -> Any:
        return self.T

    def tocsr(self) -> Any:
        return Combination(self.terms, class_after("tocsr", self.cls))

    def tocsc(self) -> Any:
        return Combination(self.terms, class_after("tocsc", self.cls))

    def toarray(self) -> Any:
        return _total([_scaled(factor, np.array(densified(x))) for factor, x in self.terms])

    def dot(self, other: Any) -> Any:
        return self * other if _is_number(other) else self @ other

    def __getitem__(self, key: Any) -> Any:
        is_entry = isinstance(key, tuple) and len(key) == 2 and all(map(_is_number, key))
        require(is_entry, "this sparse matrix takes only two integers as an index. Use .toarray()")
        (row, column), (height, width) = key, self.shape
        if not (-height <= row < height and -width <= column < width):
            raise IndexError("an index is out of range for the sparse matrix")
        return self.toarray()[row + height * (row < 0), column + width * (column < 0)]

    def __matmul__(self, other: Any) -> Any:
        if others := terms_of(other):
            terms = [(_scaled(f, g), _wide(a) @ _wide(b)) for f, a in self.terms for g, b in others]
            return Combination(tuple(terms), class_after("__matmul__", self.cls, type(other)))
        x = np.asarray(other)
        return _total([_scaled(factor, _product(matrix, x)) for factor, matrix in self.terms])

    def __rmatmul__(self, other: Any) -> Any:
        return (self.T @ np.transpose(other)).T

    def __mul__(self, other: Any) -> Any:
        if _is_number(other):
            return Combination(tuple([(_scaled(f, other), x) for f, x in self.terms]), self.cls)
        require(is_matrix(self.cls), _BY_ELEMENTS)
        return self @ other

    def __rmul__(self, other: Any) -> Any:
        return other @ self if is_matrix(self.cls) and not _is_number(other) else self * other

    def __truediv__(self, other: Any) -> Any:
        require(_is_number(other), "a sparse matrix can be divided only by a number")
        return self * (1 / other)

    def __neg__(self) -> Any:
        return self * -1

    def __add__(self, other: Any) -> Any:
        require(self.shape == getattr(other, "shape", ()), "the matrices differ in shape")
        if others := terms_of(other):
            return Combination(self.terms + others, class_after("__add__", self.cls, type(other)))
        require(not is_matrix(self.cls), "this sum would be an np.matrix. Add to its .toarray()")
        return self.toarray() + other

    def __radd__(self, other: Any) -> Any:
        return self + other

    def __sub__(self, other: Any) -> Any:
        if others := terms_of(other):
            other = Combination(tuple([(f, _wide(x)) for f, x in others]), type(other))
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other


_BY_ELEMENTS = (
    "a kernel cannot multiply a sparse array element by element. Use @ for the matrix product, or "
    "else .toarray()"
)


def of_array(dense: Any, cls: type, shape: Any, dtype: Any) -> Combination:
    matrix = np.array(dense, dtype)
    matrix = np.atleast_2d(matrix) if is_matrix(cls) else matrix
    require(matrix.ndim == 2, "a sparse array must have two axes here")
    require(shape is None or tuple(shape) == matrix.shape, "the array does not have this shape")
    return Combination(((None, matrix),), cls)


def of_triplets(cls: type, triplets: Any, shape: Any = None, dtype: Any = None) -> Combination:
    data, places = np.asarray(triplets[0], dtype), np.asarray(triplets[1])
    require(places.shape == (2, len(data)), "each entry needs one row and one column")
    shape = places.max(1) + 1 if shape is None else shape
    require(np.all((places.T >= 0) & (shape > places.T)), "an entry lies outside the matrix")
    dense = np.zeros(shape, data.dtype)
    np.add.at(dense, (places[0], places[1]), data)
    return of_array(dense, cls, None, None)


def entry(keys: Any, weights: Any, start: Any, steps: Any, key: Any) -> Any:
    """The weight of a key, or zero. The `steps` of a bisection go through one row's keys."""
    for step in steps:
        start = start + step if item(keys, start + step) <= key else start
    return item(weights, start) if item(keys, start) == key else weights.dtype.type(0)


def _is_number(x: Any) -> bool:
    return not terms_of(x) and not isinstance(x, slice) and np.ndim(x) == 0


def _wide(matrix: Any) -> Any:
    """SciPy would have applied the factors first, and so not have wrapped a narrow integer."""
    return matrix.astype(np.int64) if matrix.dtype.kind in "biu" else matrix


def _scaled(factor: Any, x: Any) -> Any:
    return x if factor is None else factor if x is None else factor * x


def _total(terms: Any) -> Any:
    return sum(terms[1:], terms[0])


def _product(matrix: Any, x: Any) -> Any:
    if x.ndim != 2:
        return times(matrix, x)
    first, count = times(matrix, x[:, 0]), constant(x.shape[1], "The number of columns")
    if count == 1:
        return first[:, None]
    if not is_large(x):
        return np.stack([first, *[times(matrix, column) for column in x.T[1:]]], 1)
    out = blank((len(first), count), first.dtype)
    out[:, 0] = first
    for column in range(1, count):
        out[:, column] = times(matrix, x[:, column])
    return out
