"""A range of a batch's samples."""

from dataclasses import dataclass
from typing import Self

from shoal._checks import whole_number
from shoal._errors import ArgumentValueError
from shoal._ir.program import MAX_SAMPLES

_MOST_PARTS = 10**6


@dataclass(frozen=True)
class Partition:
    """A range of a batch: `count` samples from the flat index `offset` on, of `total`.

    `kernel.options(over=partition)` runs just those, with their true indices and random streams.
    """

    offset: int
    count: int
    total: int

    def __post_init__(self) -> None:
        for name in ("total", "offset", "count"):
            number = whole_number(getattr(self, name), f"A partition's {name}", 0, MAX_SAMPLES)
            object.__setattr__(self, name, number)
        if self.offset + self.count > self.total:
            raise ArgumentValueError(
                f"{self} ends past its batch. Its offset and count may add up to {self.total:,}."
            )

    @classmethod
    def whole(cls, n: int) -> Self:
        """All of `n` samples."""
        return cls(0, n, n)

    @classmethod
    def split(cls, n: int, parts: int) -> list[Self]:
        """`n` samples in order, in `parts` partitions whose counts differ by at most 1."""
        total, parts = cls.whole(n).total, whole_number(parts, "parts", 1, _MOST_PARTS)
        size, longer = divmod(total, parts)
        return [
            cls(at * size + min(at, longer), size + (at < longer), total) for at in range(parts)
        ]

    @property
    def slice(self) -> slice:
        """What selects its samples from a flat array."""
        return slice(self.offset, self.offset + self.count)
