"""The sizes of the Python ints that a call shares, which settle whether their products can wrap."""


def bits_for(number: int) -> int:
    """Sizes fall into few classes, since each may have code of its own. 64 is too large."""
    size = (~number if number < 0 else number).bit_length()
    return 20 if size <= 20 else 31 if size <= 31 else 63 if size <= 63 else 64


def alike(number: int) -> tuple[int, int]:
    """The ends of the run of integers around one that `bits_for` gives the same size."""
    bits = bits_for(number)
    if bits == 20:
        return -(2**20), 2**20 - 1
    least, most = 2 ** (20 if bits == 31 else 31), 2**bits - 1
    return (least, most) if number > 0 else (~most, ~least)
