"""A kernel as bytes.

What travels is the caller's trace, not the function. So a worker needs neither the source nor the
modules that it uses, and cannot see other values of the globals, or another working float.
"""

import dataclasses
import functools
import io
import pickle
import weakref
import zlib
from typing import Any

from shoal._frontend.entry import Trace
from shoal._ir import types
from shoal._ir.annotations import Annotation, Role
from shoal._ir.nodes import Value, const, values
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.binding.signature import Parameter, Parameters, Signature
from shoal._kernel.code import CodeSource, Specialization
from shoal._kernel.definition import Definition
from shoal._kernel.plan import Plan
from shoal._kernel.tracing import TracedSpecialization

_packed: dict[weakref.ref[Specialization], bytes] = {}  # whose entries go with no Python run


class ShippedSource(CodeSource):
    """The one trace that a worker has been sent. Its global arrays are its last parameters."""

    def __init__(self, name: str, parameters: Parameters, trace: Trace) -> None:
        self.name, self.signature = name, Signature(parameters)
        self._only = TracedSpecialization(name, trace)

    def find(self, arguments: Arguments) -> Specialization:
        return self._only


def pack(source: CodeSource, arguments: Arguments, plan: Plan) -> tuple[bytes, Parameters]:
    """A source that a worker can use, and the parameters that it takes."""
    if not isinstance(specialization := plan.specialization, TracedSpecialization):
        return zlib.compress(pickle.dumps(source), 1), arguments.parameters
    parameters = (
        *(p for p in arguments.parameters if p.name not in arguments.statics),
        *[Parameter("a global", Annotation(Role.TABLE), False)] * len(plan.contract.captured),
    )
    if (key := weakref.ref(plan.specialization, _packed.pop)) not in _packed:
        trace = dataclasses.replace(
            specialization.contract, rebuild=tuple, output_names=[], dependencies=[], captured=[]
        )
        # Values go first and in order, or pickle would recurse along every chain of them.
        contents = list(values(trace.function.body)), plan.name, parameters, trace
        _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(contents)
        _packed[key] = zlib.compress(file.getvalue(), 1)
    return _packed[key], parameters


@functools.lru_cache(maxsize=32)  # a definition keeps its compiled code, for later tasks and calls
def unpack(code: bytes) -> Definition:
    contents = pickle.loads(zlib.decompress(code))
    return Definition(
        contents if isinstance(contents, CodeSource) else ShippedSource(*contents[1:])
    )


class _Pickler(pickle.Pickler):
    """A pickler whose types and constants arrive as the worker's own, to compare by identity."""

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is types.Type:
            return _type_named, (obj.name,)
        if type(obj) is Value and obj.op == "const":
            return const, (obj.type, obj.attr)
        return NotImplemented


def _type_named(name: str) -> Any:
    return getattr(types, name.upper())
