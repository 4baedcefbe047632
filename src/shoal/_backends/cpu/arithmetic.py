"""The operations that touch no memory, on scalars or on one vector."""

from shoal._backends.cpu.assembler import Assembler, Reg, constant, element_of
from shoal._backends.cpu.roots import from_estimate
from shoal._backends.cpu.target import Target
from shoal._ir.nodes import Value
from shoal._ir.types import BOOL, F64, I64, Type

# By the kind of the operands: floats, signed integers, and the rest.
_OPCODES = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "", ""),
    "fast_div": ("fdiv", "", ""),
    "normal_div": ("fdiv", "", ""),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
}
_PREDICATES = {
    "lt": ("olt", "slt", "ult"),
    "le": ("ole", "sle", "ule"),
    "eq": ("oeq", "eq", "eq"),
    "ne": ("une", "ne", "ne"),
}
_INTRINSICS = {name: name for name in ("sqrt", "fma", "copysign", "floor", "ceil", "trunc")} | {
    "rint": "roundeven",
    "fast_sqrt": "sqrt",
    "normal_sqrt": "sqrt",
}


def compute(asm: Assembler, target: Target, value: Value, *args: Reg) -> Reg:
    op, type, (a, b) = value.op, value.args[-1].type, (args[0], args[-1])
    column = {"f": 0, "i": 1}.get(type.kind, 2)
    if op in _OPCODES:
        if op in ("shl", "shr"):
            b = asm.binary("and", b, type.bits - 1)
        return asm.binary(_OPCODES[op][column], a, b)
    if op in _PREDICATES:
        return asm.compare(_PREDICATES[op][column], a, b)
    if op in _INTRINSICS:
        return asm.intrinsic(_INTRINSICS[op], a, *args)
    match op, type.kind:
        case "select", _:
            return asm.select(*args)
        case "in_row", _:
            return asm.binary("add", a, args[1])
        case "rarely", _:
            return a
        case "not", _:
            return asm.binary("xor", a, -1)
        case "neg", "f":
            return asm.op(a.element, a.width, f"fneg {a}")
        case "neg", _:
            return asm.binary("sub", constant(a.element, 0, a.width), a)
        case "abs", "f":
            return asm.intrinsic("fabs", a, a)
        case "abs", kind:
            return asm.intrinsic("abs", a, a, "i1 false") if kind == "i" else a
        case "bitcast", _:
            return asm.convert("bitcast", a, element_of(value.type))
        case "cast", _:
            return convert(asm, target, a, type, value.type)
    return from_estimate(asm, target, op, args)


def convert(asm: Assembler, target: Target, a: Reg, source: Type, type: Type) -> Reg:
    if (source, type) == (I64, F64) and a.width and not target.converts_int64:
        return _double_by_halves(asm, a)
    return cast(asm, a, source, type)


def cast(asm: Assembler, a: Reg, source: Type, target: Type) -> Reg:
    element = element_of(target)
    if target is BOOL:
        return asm.compare("une" if source.kind == "f" else "ne", a, 0)
    if source.kind == target.kind == "f":
        return asm.convert("fpext" if source.bits < target.bits else "fptrunc", a, element)
    if source.kind == "f":
        # Out of range the result is poison, which would spread to the masks.
        whole = asm.convert("fptosi" if target.kind == "i" else "fptoui", a, element)
        return asm.op(element, a.width, f"freeze {whole}")
    if target.kind == "f":
        return asm.convert("sitofp" if source.kind == "i" else "uitofp", a, element)
    widening = "sext" if source.kind == "i" else "zext"
    return asm.convert("trunc" if target.bits < source.bits else widening, a, element)


def _double_by_halves(asm: Assembler, a: Reg) -> Reg:
    """An int64 as a float64, for machines that would convert it one lane at a time.

    Each half becomes the low bits of a float, so that only the last addition rounds.
    """
    low = asm.binary("or", asm.binary("and", a, 2**32 - 1), (1023 + 52) << 52)
    high = asm.binary("xor", asm.binary("lshr", a, 32), (1023 + 84) << 52 | 2**31)
    low, high = (asm.convert("bitcast", half, "double") for half in (low, high))
    return asm.binary("fadd", asm.binary("fsub", high, 2**84 + 2**63 + 2**52), low)
