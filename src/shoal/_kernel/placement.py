"""Where a call runs, and where and in whose type its results come."""

import functools
from typing import NamedTuple

from shoal._errors import ArgumentValueError
from shoal._runtime import bridges
from shoal._runtime.bridges import Library
from shoal._runtime.devices import CPU, Device


class Resident(NamedTuple):
    """What one of a call's arrays says about where the call belongs."""

    device: Device
    library: Library
    is_per_sample: bool


class Destination(NamedTuple):
    """The device that a call runs on, the one that its results go to, and their library."""

    device: Device
    home: Device
    library: Library


@functools.lru_cache(maxsize=256)
def place(given: tuple[tuple[Device, Library, bool], ...], asked: Device | None) -> Destination:
    """`given` has the fields of a `Resident` for each array."""
    arrays = list(map(Resident._make, given))
    gpus = list(dict.fromkeys(array.device for array in arrays if array.device is not CPU))
    if len(gpus) > 1 and asked is None:
        raise ArgumentValueError(
            f"The arrays are on {' and '.join(map(str, gpus))}. Move them to one, or choose with "
            "options(device=...)."
        )
    home = CPU if not gpus else asked if asked is not None and asked in gpus else gpus[0]
    # Host arrays beside device arrays, lists and shared tables yield to the others' type.
    named = [array for array in arrays if array.device is home and array.library.names_results]
    types = {array.library for array in [a for a in named if a.is_per_sample] or named}
    library = bridges.own() if len(types) > 1 else next(iter(types), bridges.NUMPY)
    return Destination(asked or home, home, library)
