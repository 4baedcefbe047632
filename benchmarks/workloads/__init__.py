"""The workloads. Each is a folder here, found by its name, that holds:

- `__init__.py`, with `problem(n, *variant)` and `cases(device)`, the rows that it adds;
- `with_<library>.py` for each library in those rows, with `prepare(problem, device, **options)`,
  which returns a `Job`.
"""

import importlib
import pkgutil
from dataclasses import replace
from types import ModuleType

from benchmarks.model import Case

QUICK_SAMPLES = 100


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def load(workload: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{workload}")


def code(workload: str, library: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{workload}.with_{library}")


def cases(device: str, quick: bool) -> list[Case]:
    found = [case for name in names() for case in load(name).cases(device)]
    if not quick:
        return found
    shrunk = (replace(case, n=min(case.n, QUICK_SAMPLES)) for case in found)
    # Rows that differed only in size are now the same row.
    return list({case.name: case for case in shrunk}.values())
