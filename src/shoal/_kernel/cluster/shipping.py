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
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from shoal._frontend.entry import Trace
from shoal._ir import types
from shoal._ir.annotations import Annotation, Role
from shoal._ir.nodes import Value, const, values
from shoal._kernel.arguments import Arguments
from shoal._kernel.code import Specialization
from shoal._kernel.definition import Definition
from shoal._kernel.kernel import Kernel
from shoal._kernel.options import Options
from shoal._kernel.plan import Plan
from shoal._kernel.signature import Parameter, Signature
from shoal._kernel.tracing import TracedSource, TracedSpecialization

_packed: dict[weakref.ref[Specialization], bytes] = {}  # whose entries go with no Python run


def pack(kernel: Kernel, arguments: Arguments, plan: Plan) -> tuple[bytes, list[Parameter]]:
    """The code, and the parameters that it takes. A trace's global arrays become its last."""
    if not isinstance(getattr(kernel._definition, "function", None), FunctionType):  # a plugin
        local = kernel.options(executor=None, over=None, n=None, progress=False)
        named = [p._replace(by_keyword=True) for p in arguments.parameters]
        return zlib.compress(pickle.dumps(local), 1), named
    parameters = [
        p._replace(by_keyword=False)
        for p in arguments.parameters
        if p.name not in arguments.statics
    ]
    parameters += [Parameter("a global", Annotation(Role.TABLE), False)] * len(plan.trace.captured)
    if (key := weakref.ref(plan.specialization, _packed.pop)) not in _packed:
        trace = dataclasses.replace(
            plan.trace, rebuild=tuple, output_names=[], dependencies=[], captured=[]
        )
        # Values go first and in order, or pickle would recurse along every chain of them.
        contents = list(values(trace.function.body)), plan.name, tuple(parameters), trace
        _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(contents)
        _packed[key] = zlib.compress(file.getvalue(), 1)
    return _packed[key], parameters


@functools.lru_cache(maxsize=32)  # a kernel keeps its compiled code, for later tasks and calls
def unpack(code: bytes) -> Kernel:
    if isinstance(contents := pickle.loads(zlib.decompress(code)), Kernel):
        return contents
    _, name, parameters, trace = contents
    definition = Definition(_traced, {})  # type: ignore[arg-type]
    definition.signature = _InOrder(parameters)
    definition.specializations = _OneTrace(name, trace)
    return Kernel(definition, Options())


def _traced(*operands: Any) -> None:
    """Stands where a function would in a kernel that has only a trace."""


class _InOrder(Signature):
    is_plain = True

    def __init__(self, parameters: tuple[Parameter, ...]) -> None:
        self._plain = parameters

    def bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Parameter, ...], Sequence[Any]]:
        return self._plain, args


class _OneTrace(TracedSource):
    def __init__(self, name: str, trace: Trace) -> None:
        super().__init__(_traced, {})  # type: ignore[arg-type]
        self._only = TracedSpecialization(name, trace)

    def find(self, arguments: Arguments) -> TracedSpecialization:
        return self._only


class _Pickler(pickle.Pickler):
    """Types and constants are compared by identity, so they must arrive as the worker's own."""

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is types.Type:
            return _type_named, (obj.name,)
        if type(obj) is Value and obj.op == "const":
            return const, (obj.type, obj.attr)
        return NotImplemented


def _type_named(name: str) -> Any:
    return getattr(types, name.upper())
