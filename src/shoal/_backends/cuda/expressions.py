"""The operations that touch no memory, as C++ expressions."""

import math

from shoal._backends.cuda.high_words import on_high_words
from shoal._ir.nodes import Value
from shoal._ir.types import BOOL, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Type

C_TYPES = {
    BOOL: "bool",
    I8: "signed char",
    I16: "short",
    I32: "int",
    I64: "long long",
    U8: "unsigned char",
    U16: "unsigned short",
    U32: "unsigned",
    U64: "unsigned long long",
    F32: "float",
    F64: "double",
}

_WRAPPING = {"add": "+", "sub": "-", "mul": "*"}
_INFIX = {"div": "/", "and": "&", "or": "|", "xor": "^"}
_INFIX |= {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_BITCASTS = {
    (True, 32): "__float_as_int",
    (True, 64): "__double_as_longlong",
    (False, 32): "__int_as_float",
    (False, 64): "__longlong_as_double",
}


def stored_type(type: Type) -> str:
    return "unsigned char" if type is BOOL else C_TYPES[type]


def literal(value: Value) -> str:
    number, type = value.attr, value.type
    if type is BOOL:
        return "true" if number else "false"
    if type.is_integer:
        return f"({C_TYPES[type]}){number % 2**64:#x}ull" if number else f"({C_TYPES[type]})0"
    if math.isfinite(number):
        return f"({number.hex()}{'f' if type is F32 else ''})"
    bits = "0x7fc00000" if math.isnan(number) else "0x7f800000" if number > 0 else "0xff800000"
    return f"({C_TYPES[type]})__int_as_float({bits})"


def expression(value: Value, *args: str) -> str:
    """The C++ for a value, given its operands' names. The caller converts it to its type."""
    op, type, (a, b) = value.op, value.args[-1].type, (args[0], args[-1])
    if shorter := on_high_words(value, a, b):
        return shorter
    # Signed overflow is undefined in C++, and small types are promoted to a signed one.
    wraps = f"({C_TYPES[U64 if type.bits == 64 else U32]})" if type.is_integer else ""
    if op in _WRAPPING:
        return f"{wraps}{a} {_WRAPPING[op]} {wraps}{b}"
    if op == "or" and type is BOOL:
        # `|` would promote them, and NVRTC before 13.4 can turn `a & (b | c)` of integers that are
        # 0 or 1 into `a & ~(b & c)`.
        return f"{a} || {b}"
    if op in _INFIX:
        return f"{a} {_INFIX[op]} {b}"
    if op in ("quot", "rem"):
        types, divisor = f"{C_TYPES[type]}, {wraps[1:-1]}", value.args[1]
        if divisor.op == "const" and divisor.attr > 0:
            return f"divide_by<{types}, {b}>({a}).{op}"
        return f"divide<{types}>({a}, {b}).{op}"
    if op == "in_row":
        return f"{wraps}{a} + {wraps}{args[1]}"
    if op in ("shl", "shr"):
        count = f"({b} & {type.bits - 1})"
        return f"{wraps}{a} << {count}" if op == "shl" else f"{a} >> {count}"
    if op == "select":
        if type.kind == "f" and any(arm.op == "const" and not arm.attr for arm in value.args[1:]):
            return f"select({', '.join(args)})"
        return f"{a} ? {args[1]} : {b}"
    if op in ("neg", "not"):
        return f"{'-' if op == 'neg' else '!' if type is BOOL else '~'}{wraps}{a}"
    if op == "abs" and type.is_integer:
        return f"{a} < 0 ? -{wraps}{a} : {wraps}{a}" if type.kind == "i" else a
    if op == "bitcast" and "f" in (type.kind, value.type.kind):
        return f"{_BITCASTS[type.kind == 'f', type.bits]}({a})"
    if op == "cast" and type.kind == "f" and value.type.is_integer:
        # Unlike a C++ cast, these are defined for every input.
        whole = "ull" if value.type is U64 else "ll" if value.type.bits == 64 else "int"
        return f"__{C_TYPES[type]}2{'uint' if value.type is U32 else whole}_rz({a})"
    if op in ("cast", "bitcast", "rarely"):
        return a
    name = {"abs": "fabs", "exp2": "power_of_two"}.get(op, op)
    suffix = "f" if type is F32 and not op.startswith(("fast_", "to_")) else ""
    return f"{name}{suffix}({', '.join(args)})"
