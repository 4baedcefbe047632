"""Ranges and slices whose bounds are known only at run time."""

from typing import Any

from shoal._frontend.library.support import require


def range_length(start: Any, stop: Any, step: Any) -> Any:
    low, high = (start, stop) if step > 0 else (stop, start)
    span = max(high, low) - low
    # The stride is negated, because the most negative step has no absolute value.
    return span if abs(step) == 1 else -(span // (-step if step > 0 else step))


def require_countable(start: Any, stop: Any, step: Any) -> None:
    low, high = (start, stop) if step > 0 else (stop, start)
    require(low >= 0 or max(high, low) - low >= 0, "a range spans more than 2**63 - 1")


def fill(view: Any, value: Any) -> None:
    for at in range(len(view)):
        view[at] = value


def window_fits(start: Any, length: int, extent: Any) -> Any:
    """Whether the slice from `start` to `start + length` has `length` items."""
    return start <= extent - length if start >= 0 else -extent <= start < -length


def resolve(start: Any, stop: Any, step: Any, extent: Any) -> tuple[Any, Any]:
    """The first index of a slice, and its number of items."""
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def clamped(bound: Any) -> Any:
        return max(bound + extent, low) if bound < 0 else min(bound, high)

    first = (low if step > 0 else high) if start is None else clamped(start)
    end = (high if step > 0 else low) if stop is None else clamped(stop)
    return first, range_length(first, end, step)


def first_items(items: Any, count: Any) -> Any:
    require(count >= 0, "the count of islice is negative")
    if count:
        for item in items:
            yield item
            count -= 1
            if not count:
                return
