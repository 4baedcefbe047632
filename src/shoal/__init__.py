"""Run one plain Python function on millions of samples, on a GPU or on the CPU's SIMD lanes."""

import importlib as _importlib
import typing as _typing

from shoal._array.array import Array
from shoal._array.creation import arange, asarray, empty, full, zeros
from shoal._errors import AccuracyWarning, CompileError, DeviceError, Error, GraphError, SampleError
from shoal._frontend.builtins.sample import sample_index
from shoal._gradients.stopping import stop_gradient
from shoal._gradients.transforms import (
    custom_jvp,
    grad,
    jacfwd,
    jvp,
    value_and_grad,
    vjp,
)
from shoal._ir.annotations import Accumulator, Mat, Rng, Row, Static, Table, Vec
from shoal._ir.program import Status
from shoal._kernel.kernel import Kernel, kernel
from shoal._kernel.partition import Partition
from shoal._kernel.rng import rng
from shoal._primitives.active_set import ActiveSet
from shoal._primitives.compaction import compact
from shoal._primitives.general import reduce, scan
from shoal._primitives.named import all, any, argmax, argmin, cumsum, max, mean, min, sum
from shoal._runtime.devices import Device, devices
from shoal._runtime.streams import Event, Stream

_ON_DEMAND = ("cuda", "ode", "ops", "optim", "plugins")
# Graphs bring all of the CUDA back end with them. These are their names, by module.
_OF_GRAPHS = {
    "Node": "custom",
    "foreign": "foreign",
    "Graph": "graph",
    "Launcher": "launcher",
    **dict.fromkeys(("after", "fork", "host_call", "loop", "member", "when"), "scopes"),
}

if _typing.TYPE_CHECKING:
    from shoal import cuda, ode, ops, optim, plugins
    from shoal._graph.custom import Node
    from shoal._graph.foreign import foreign
    from shoal._graph.graph import Graph
    from shoal._graph.launcher import Launcher
    from shoal._graph.scopes import after, fork, host_call, loop, member, when
else:

    def __getattr__(name):
        if name in _OF_GRAPHS:
            module = _importlib.import_module(f"shoal._graph.{_OF_GRAPHS[name]}")
            return globals().setdefault(name, getattr(module, name))
        if name not in _ON_DEMAND:
            raise AttributeError(f"module 'shoal' has no attribute {name!r}")
        return _importlib.import_module(f"shoal.{name}")

    def __dir__():
        return sorted({*globals(), *_ON_DEMAND, *_OF_GRAPHS})


__version__ = "0.1.0"

__all__ = [
    "Accumulator",
    "AccuracyWarning",
    "ActiveSet",
    "Array",
    "CompileError",
    "Device",
    "DeviceError",
    "Error",
    "Event",
    "Graph",
    "GraphError",
    "Kernel",
    "Launcher",
    "Mat",
    "Node",
    "Partition",
    "Rng",
    "Row",
    "SampleError",
    "Static",
    "Status",
    "Stream",
    "Table",
    "Vec",
    "after",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "asarray",
    "compact",
    "cuda",
    "cumsum",
    "custom_jvp",
    "devices",
    "empty",
    "foreign",
    "fork",
    "full",
    "grad",
    "host_call",
    "jacfwd",
    "jvp",
    "kernel",
    "loop",
    "max",
    "mean",
    "member",
    "min",
    "ode",
    "ops",
    "optim",
    "plugins",
    "reduce",
    "rng",
    "sample_index",
    "scan",
    "stop_gradient",
    "sum",
    "value_and_grad",
    "vjp",
    "when",
    "zeros",
]
