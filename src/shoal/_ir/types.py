"""The types that values have in registers, and the array types that they are stored as."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]

BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
INT64: DType = np.dtype(np.int64)
BOOLEAN: DType = np.dtype(np.bool_)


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
    BFLOAT16: F32,
    np.dtype(np.complex64): F32,
    np.dtype(np.complex128): F64,
}
SUPPORTED_DTYPES = frozenset(_REGISTER_TYPES)


def register_type(dtype: DType) -> Type:
    """The type that an array's elements are computed in; for complex, that of each part."""
    return _REGISTER_TYPES[dtype]


def category(dtype: DType) -> str:
    """NumPy's kind letter, with bfloat16 counted as a float."""
    return "f" if dtype == BFLOAT16 else dtype.kind


def can_cast_same_kind(source: DType, target: DType) -> bool:
    return "buifc".index(category(source)) <= "buifc".index(category(target))


def common_dtype(a: DType, b: DType) -> DType:
    """NumPy's promotion, extended to bfloat16."""
    if a != b and BFLOAT16 in (a, b):
        other = b if a == BFLOAT16 else a
        return BFLOAT16 if other.itemsize == 1 else np.promote_types(FLOAT32, other)
    return np.promote_types(a, b)
