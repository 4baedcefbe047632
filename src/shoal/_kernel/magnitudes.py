"""The sizes of the Python ints that a call shares, which settle whether their products can wrap."""


def bits_for(number: int) -> int:
    """Sizes fall into few classes, since each may have code of its own. 64 is too large."""
    size = (~number if number < 0 else number).bit_length()
    return 20 if size <= 20 else 31 if size <= 31 else 63 if size <= 63 else 64
