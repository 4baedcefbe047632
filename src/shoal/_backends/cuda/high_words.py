"""64-bit integer operations that need only the high words, as those on a float64's exponent do.

NVRTC spends an instruction or two on each low word even where it is known to be zero.
"""

from shoal._ir.nodes import Value


def on_high_words(value: Value, a: str, b: str) -> str | None:
    """A sum, a difference or a comparison whose second operand has a low word of zero."""
    last = value.args[-1]
    if value.op not in ("add", "sub", "lt") or not _has_no_low_word(last):
        return None
    if value.op == "lt":
        word = "(int)" if last.type.kind == "i" else ""
        return f"{word}high_word_of({a}) < {word}high_word_of({b})"
    sign = "+" if value.op == "add" else "-"
    return f"with_high_word({a}, high_word_of({a}) {sign} high_word_of({b}))"


def _has_no_low_word(value: Value) -> bool:
    if not value.type.is_integer or value.type.bits < 64:
        return False
    if value.op == "const":
        # Smaller numbers are counts and bounds, which the compiler must be able to reason about.
        return bool(abs(value.attr) >= 2**52 and value.attr % 2**32 == 0)
    if value.op == "shl":
        return value.args[1].op == "const" and value.args[1].attr % 64 >= 32
    return value.op == "and" and any(v.op == "const" and _has_no_low_word(v) for v in value.args)
