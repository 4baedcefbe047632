"""Sum, maximum, running sum, the indices of a half-full mask, and compaction by it."""

import numpy as np

from benchmarks import rows
from benchmarks.model import Arm, Case, Problem

EXACT = {
    "sum": lambda x, mask: x.sum(),
    "max": lambda x, mask: x.max(),
    "cumsum": lambda x, mask: x.cumsum(),
    "indices": lambda x, mask: np.flatnonzero(mask),
    "compact": lambda x, mask: x[mask],
}


def problem(n: int, operation: str) -> Problem:
    # Whole numbers, so that every order of addition gives the exact answer.
    draws = np.random.default_rng(0).integers(-128, 128, n, np.int8)
    x, mask = draws.astype(float), draws >= 0
    exact = EXACT[operation](x, mask)
    inputs = {"operation": operation, "x": x, "mask": mask}
    return Problem(inputs, lambda answer: float(not np.array_equal(answer, exact)), tolerance=0.0)


def cases(device: str) -> list[Case]:
    table = f"{rows.PLACES[device]}: primitives"
    if device == "cpu":
        arms, sizes = (rows.SHOAL, Arm("NumPy", "numpy")), (10**5, 10**6, 10**7)
    else:
        arms, sizes = (rows.SHOAL, Arm("CuPy", "cupy"), Arm("PyTorch", "torch")), (10**4, 2**27)
    found = [
        Case("primitives", operation, table, device, n, arms, (operation,))
        for operation in EXACT
        for n in sizes
        if operation != "max" or n < 2**27
    ]
    if device == "cpu":
        found += (rows.scaling("primitives", name, 2**25, (name,)) for name in ("sum", "cumsum"))
    return found
