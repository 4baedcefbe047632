"""The types that values have in registers, and the array types that they are stored as."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]

FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
INT64: DType = np.dtype(np.int64)
BOOLEAN: DType = np.dtype(np.bool_)


@functools.cache
def bfloat16() -> DType:
    import ml_dtypes  # takes several times as long as all of shoal, so only on demand

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16" and dtype == bfloat16()


def is_short_float(dtype: DType) -> bool:
    return dtype == FLOAT16 or is_bfloat16(dtype)


def resolve_name(given: Any) -> Any:
    """For `np.dtype`, which knows the name "bfloat16" only once ml_dtypes has been imported."""
    return bfloat16() if isinstance(given, str) and given == "bfloat16" else given


@dataclass(frozen=True, eq=False)
class Type:
    """A register type. `kind` is NumPy's letter: b, i, u or f."""

    name: str
    kind: str
    bits: int

    @property
    def dtype(self) -> DType:
        return np.dtype(f"{self.kind}{self.bits // 8}")

    @property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    def holds(self, number: int) -> bool:
        return self.wrap(number) == number

    def wrap(self, number: int) -> int:
        half = 1 << (self.bits - 1) if self.kind == "i" else 0
        return (number + half) % (1 << self.bits) - half

    def __repr__(self) -> str:
        return self.name


VOID = Type("void", "v", 0)
BOOL = Type("bool", "b", 8)
I8, I16, I32, I64 = (Type(f"i{bits}", "i", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (Type(f"u{bits}", "u", bits) for bits in (8, 16, 32, 64))
F32, F64 = (Type(f"f{bits}", "f", bits) for bits in (32, 64))

_REGISTER_TYPES = {t.dtype: t for t in (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64)} | {
    FLOAT16: F32,
    np.dtype(np.complex64): F32,
    np.dtype(np.complex128): F64,
}
NUMPY_DTYPES = frozenset(_REGISTER_TYPES)


class _SupportedDTypes(Collection[DType]):
    """The set of NumPy's types and bfloat16. Iterating imports ml_dtypes, and `in` does not."""

    def __contains__(self, dtype: Any) -> bool:
        return dtype in NUMPY_DTYPES or (isinstance(dtype, np.dtype) and is_bfloat16(dtype))

    def __iter__(self) -> Iterator[DType]:
        return iter((*NUMPY_DTYPES, bfloat16()))

    def __len__(self) -> int:
        return len(NUMPY_DTYPES) + 1


SUPPORTED_DTYPES = _SupportedDTypes()


def register_type(dtype: DType) -> Type:
    """The type that an array's elements are computed in; for complex, that of each part."""
    return F32 if is_bfloat16(dtype) else _REGISTER_TYPES[dtype]


def category(dtype: DType) -> str:
    """NumPy's kind letter, with bfloat16 counted as a float."""
    return "f" if dtype.kind == "V" and is_bfloat16(dtype) else dtype.kind


def can_cast_same_kind(source: DType, target: DType) -> bool:
    return "buifc".index(category(source)) <= "buifc".index(category(target))


def common_dtype(a: DType, b: DType) -> DType:
    """NumPy's promotion, extended to bfloat16."""
    if a != b and (is_bfloat16(a) or is_bfloat16(b)):
        other = b if is_bfloat16(a) else a
        return bfloat16() if other.itemsize == 1 else np.promote_types(FLOAT32, other)
    return np.promote_types(a, b)
