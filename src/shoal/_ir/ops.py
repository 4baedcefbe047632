"""The table of operations: what each takes, what it gives and roughly what it costs."""

from typing import NamedTuple

from shoal._ir.nodes import Value


class Op(NamedTuple):
    """An operation's signature, its cost, and whether it must keep its place.

    `operands` has a letter for each operand: T for a type shared with the other Ts, B for a
    boolean, I for an int64, and ? for any type. `result` is T, B, I, V for none, or ? if it is
    given when the operation is emitted. `kinds` has NumPy's letters for the kinds that T may be.

    `cost` is in additions. An `ordered` operation is never moved, merged or dropped.
    """

    operands: str
    result: str
    kinds: str = "biuf"
    cost: int = 1
    ordered: bool = False


class Big(NamedTuple):
    """A Python int beyond int64, and the site to blame where it must fit."""

    number: int
    site: int


def _each(names: str, op: Op) -> dict[str, Op]:
    return dict.fromkeys(names.split(), op)


OPS: dict[str, Op] = {
    # What a launch supplies. `position` counts the launch's samples from 0.
    **_each("param position", Op("", "?", cost=0)),
    # What the front end asks for; the convention pass turns these into the above and loads.
    **_each("input row_start sample_index", Op("", "?", cost=0)),
    **_each("add sub mul", Op("TT", "T", "iuf")),
    **_each("neg abs", Op("T", "T", "iuf")),
    # For Python's ints until they are lowered: a constant beyond int64, whose `attr` is a `Big`;
    # and a power, whose operands are its low 64 bits, its base and its exponent.
    "big": Op("", "I", cost=0),
    "power": Op("III", "I", cost=0),
    # To keep one in memory: a float estimate of its size, and the int again from that and its low
    # word. The last operand is one whose interval and whose needs it shares.
    "size_of": Op("II", "?", cost=0),
    "rejoined": Op("?II", "I", cost=0),
    # Python's // and %, which wrap on overflow; unspecified, and harmless, for a divisor of 0.
    **_each("quot rem", Op("TT", "T", "iu", cost=40)),
    **_each("and or xor", Op("TT", "T", "biu")),
    "not": Op("T", "T", "biu"),
    # The count is taken modulo the width.
    **_each("shl shr", Op("TT", "T", "iu")),
    **_each("lt le", Op("TT", "B", "iuf")),
    **_each("eq ne", Op("TT", "B")),
    "select": Op("BTT", "T"),
    # Its operand, with a promise that it seldom holds.
    "rarely": Op("B", "B", cost=0),
    # A float that does not fit an integer type gives an unspecified value.
    "cast": Op("?", "?"),
    "bitcast": Op("?", "?", cost=0),
    # Between float32 and the uint16 that holds a 16-bit float.
    **_each("from_float16 to_float16 from_bfloat16 to_bfloat16", Op("?", "?", cost=8)),
    "div": Op("TT", "T", "f", cost=10),
    "sqrt": Op("T", "T", "f", cost=12),
    "fma": Op("TTT", "T", "f"),
    "copysign": Op("TT", "T", "f"),
    **_each("floor ceil trunc rint", Op("T", "T", "f")),
    # Good to 4 ulp: a / b, sqrt(x), a / sqrt(x), a / sqrt(x)**3, and the last for a = 1.
    **_each("fast_div fast_div_sqrt fast_div_sqrt3", Op("TT", "T", "f", cost=8)),
    **_each("fast_sqrt fast_rsqrt3", Op("T", "T", "f", cost=8)),
    # a / x to 2 ulp, and sqrt(x), for an x that is far from zero and from overflow.
    "normal_div": Op("TT", "T", "f", cost=6),
    "normal_sqrt": Op("T", "T", "f", cost=6),
    # Fast math's forms for a float32 angle of which a kernel takes only one of the two.
    **_each("lone_sin lone_cos", Op("T", "T", "f", cost=20)),
    **_each(
        "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan asin acos atan"
        " sinh cosh tanh asinh acosh atanh erf erfc gamma lgamma",
        Op("T", "T", "f", cost=30),
    ),
    **_each("pow atan2 hypot fmod remainder", Op("TT", "T", "f", cost=50)),
    # Approximate math's forms, for float32. A GPU has an instruction for each of the first eight.
    **_each(
        "approximate_reciprocal approximate_rsqrt approximate_sqrt approximate_exp2"
        " approximate_log2 approximate_sin approximate_cos approximate_tanh",
        Op("T", "T", "f", cost=6),
    ),
    **_each(
        "approximate_tan approximate_asin approximate_acos approximate_atan approximate_sinh"
        " approximate_cosh approximate_cbrt approximate_erfc approximate_lgamma",
        Op("T", "T", "f", cost=15),
    ),
    **_each("approximate_pow approximate_atan2", Op("TT", "T", "f", cost=20)),
    # An entry of the constant tuple in `attr`; harmless at any index.
    "lookup": Op("I", "?", cost=6),
    # The offset of an element of a row whose elements are adjacent. The operands are the row's
    # offset, the element's place in it, and the row's length.
    "in_row": Op("III", "I"),
    # Memory: `attr` names the buffer; the operands are an element offset, whether to go ahead,
    # and the value. `load` is for memory that no sample writes and then reads.
    "load": Op("IB", "?", cost=4),
    "load_written": Op("IB", "?", cost=4, ordered=True),
    "store": Op("IB?", "V", cost=4, ordered=True),
    **_each("atomic_add atomic_max", Op("IB?", "V", cost=20, ordered=True)),
    # Loads and stores of the lane's own memory, where `attr` is a `Local`.
    "load_local": Op("IB", "?", cost=4, ordered=True),
    "store_local": Op("IB?", "V", cost=4, ordered=True),
    # An element of the result that `attr` numbers: its offset, whether to go ahead, and its real
    # and imaginary parts. The convention pass makes stores of it.
    "store_result": Op("IB??", "V", cost=4, ordered=True),
    # Ends the sample unless the operand holds; `attr` numbers the site.
    "check": Op("B", "V", ordered=True),
    # Adds its operand to what the sample prints or warns at the site in `attr` (`notes.py`).
    "note": Op("?", "V", ordered=True),
    # The operand, or false for a sample that has failed by now.
    "if_alive": Op("B", "B", ordered=True),
    # Marks for differentiation, which end with the trace. Each has its first operand's value. A
    # `seed` is a fresh name for an argument. `stopped` has no slope, and `plus_slope` adds that of
    # its second operand, in the differentiation that `attr` numbers, or in all if it is None.
    # `no_slope` refuses to have one, for the reason in `attr`.
    **_each("seed stopped no_slope", Op("T", "T", cost=0)),
    "plus_slope": Op("TT", "T", "f", cost=0),
    # Of an error, two states, an `atol` and an `rtol`: the greatest square of the error's tangent,
    # in the tolerances of the states' tangents. It is 0 where there are no tangents.
    "slope_error": Op("TTTTT", "T", "f", cost=0),
    # Its operand, as a derivative reads it. This use has no say in how the operand is rounded.
    "aside": Op("T", "T", "f", cost=0),
    # A use that keeps its operand, and all that it comes from, until the roundings are fixed.
    "kept": Op("T", "V", "f", cost=0, ordered=True),
    "on_gpu": Op("", "B", cost=0),
}

COMPARISONS = ("lt", "le", "eq", "ne")
OPERAND_OPS = frozenset({"load", "load_written", "store", "atomic_add", "atomic_max"})
LOCAL_OPS = frozenset({"load_local", "store_local"})
MEMORY_OPS = OPERAND_OPS | LOCAL_OPS
# The `attr` of an approximation that is not to use the hardware's instruction.
AS_POLYNOMIAL = "as_polynomial"
# The `attr` of a cast that must not just keep the low bits: a Python int must first fit int64.
OF_WHOLE_VALUE = "of_whole_value"
# The `attr` of a cast to float32 of a shared Python float, which has yet to meet NumPy's numbers.
OF_SHARED_FLOAT = "of_shared_float"
_UNBOUNDED = frozenset(
    ["big", "add", "sub", "mul", "neg", "abs", "quot", "rem", "shl", "shr", "power"]
)


def is_pythons(value: Value) -> bool:
    """Whether a value is an operation on Python's ints, which do not wrap.

    Its `attr` then holds the site to blame for an overflow.
    """
    return value.attr is not None and value.op in _UNBOUNDED
