"""NumPy's ways to join arrays, for those that are joined in loops."""

from typing import Any

import numpy as np


def along(pieces: Any, axis: int) -> Any:
    """Arrays of one rank, end to end along an axis."""
    return np.concatenate(pieces, axis)


def concatenate(pieces: Any, axis: Any = 0) -> Any:
    if axis is None:
        return along([x if np.ndim(x) == 1 else np.ravel(x) for x in pieces], 0)
    return along(pieces, axis)


def stack(pieces: Any, axis: int = 0) -> Any:
    return along([np.expand_dims(x, axis) for x in pieces], axis)


def hstack(pieces: Any) -> Any:
    return along(
        [x if np.ndim(x) else np.atleast_1d(x) for x in pieces], int(np.ndim(pieces[0]) > 1)
    )


def vstack(pieces: Any) -> Any:
    return along([_of_rank(x, 2) for x in pieces], 0)


def column_stack(pieces: Any) -> Any:
    return along([x if np.ndim(x) > 1 else _of_rank(x, 2).T for x in pieces], 1)


def without_item(a: Any, at: Any) -> Any:
    a = np.ravel(a)
    if not -len(a) <= at < len(a):
        raise IndexError("the index of delete is out of range")
    return np.where(np.arange(len(a) - 1) < (at + len(a) if at < 0 else at), a[:-1], a[1:])


def block(blocks: Any, rank: int) -> Any:
    return _assembled(blocks, max(rank, _depth(blocks)))


def _assembled(blocks: Any, rank: int) -> Any:
    if not isinstance(blocks, list):
        return _of_rank(blocks, rank)
    return along([_assembled(each, rank) for each in blocks], -_depth(blocks))


def _depth(blocks: Any) -> int:
    return 1 + _depth(blocks[0]) if isinstance(blocks, list) else 0


def _of_rank(x: Any, rank: int) -> Any:
    x = np.asarray(x) if np.ndim(x) else np.atleast_1d(x)
    return x[(None,) * max(rank - x.ndim, 0)]
