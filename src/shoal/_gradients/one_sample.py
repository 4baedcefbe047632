"""Runs a derivative for one sample outside any kernel, as `kernel.python` needs.

Python's own functions carry no slopes, so it is compiled for the CPU, in exact math. Its numbers
and arrays are arguments of that code, as are the floats and arrays that a local function holds.
"""

import ast
import functools
import itertools
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import numpy as np

from shoal._errors import ArgumentTypeError
from shoal._frontend import constants
from shoal._frontend.blame import blaming
from shoal._frontend.library.random import generator
from shoal._frontend.source import source_of
from shoal._frontend.structures import is_record, opened
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import MISSING, Builtin, Closure, Dict, List, Scope, tick
from shoal._frontend.variables import cell_contents
from shoal._gradients.operations import Operation, with_parameters
from shoal._ir.annotations import Annotation, Role
from shoal._kernel.options import Options
from shoal._kernel.recent import Recent
from shoal._passes.failures import Report
from shoal._runtime.bridges import is_transformed
from shoal._runtime.devices import CPU

_OPTIONS = Options(device=CPU, math="exact")
_DEEPEST_CLOSURE = 4
_templates: Recent[FunctionType] = Recent(256)


class _Held:
    """An object that is fixed at compile time. Only a plain value equals another."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._key = (type(value), value) if type(value) in (int, bool, str) else id(value)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Held and other._key == self._key

    def __hash__(self) -> int:
        return hash(self._key)


class _Parts:
    """Python objects, taken apart into a form that is fixed and the operands that may change."""

    def __init__(self) -> None:
        self.operands: list[Any] = []
        self.changing: list[Any] = []  # the arrays and the generators, which a call may change
        self._seen: dict[int, int] = {}

    def form_of(self, x: Any, depth: int = 0) -> tuple[Any, ...]:
        """`depth` is how many closures hold it."""
        is_array = type(x) is np.ndarray and x.ndim > 0 and x.size > 0 and x.dtype.kind not in "OSU"
        if is_array or isinstance(x, generator.Generator):
            if id(x) in self._seen:
                return "again", self._seen[id(x)]
            self._seen[id(x)] = len(self.changing)
            self.changing.append(x)
            self.operands += [x] if is_array else generator.state_of(x)
            return ("array",) if is_array else ("generator", len(generator.state_of(x)))
        is_number = isinstance(x, float | complex | np.number) or (
            type(x) is np.ndarray and not x.ndim
        )
        if is_number or (type(x) is int and not depth and -(2**63) <= x < 2**63):
            self.operands.append(x[()] if type(x) is np.ndarray else x)
            return ("number",)
        if isinstance(x, tuple) or (type(x) is list and not depth):
            return "items", type(x), *(self.form_of(item, depth) for item in x)
        if type(x) is dict and not depth:
            return "dict", tuple(x), *map(self.form_of, x.values())
        if is_record(type(x)) and not depth and not callable(x) and (parts := opened(x)):
            return "record", parts[0], *map(self.form_of, parts[1])
        if depth < _DEEPEST_CLOSURE and _is_local_function(x):
            key = x.__code__, id(x.__globals__)
            held = (*map(cell_contents, x.__closure__ or ()),), x.__defaults__ or ()
            return (
                "function",
                _templates.get(key) or _templates.put(key, x),
                self.form_of(held, depth + 1),
            )
        return "held", _Held(x)


def _is_local_function(x: Any) -> bool:
    if type(x) is not FunctionType or "<" not in x.__code__.co_qualname or x.__kwdefaults__:
        return False
    is_bound = all(cell_contents(cell) is not MISSING for cell in x.__closure__ or ())
    is_pure = not any(isinstance(node, ast.Nonlocal) for node in ast.walk(source_of(x).node))
    return is_bound and is_pure and not vars(x).keys() - {"__signature__"}


def _assembled(t: Tracer, form: Any, operands: Iterator[Any], changing: list[Any]) -> Any:
    def assemble(forms: Any) -> list[Any]:
        return [_assembled(t, each, operands, changing) for each in forms]

    match form:
        case ("again", at):
            return changing[at]
        case ("array",):
            changing.append(next(operands))
            return changing[-1]
        case ("generator", count):
            changing.append(t.call(generator.Generator, 0, 0, 0))
            t.call(generator.set_state, changing[-1], tuple(itertools.islice(operands, count)))
            return changing[-1]
        case ("items", cls, *forms):
            items = assemble(forms)
            return List(t.slot(tuple(items))) if cls is list else tuple.__new__(cls, items)
        case ("dict", keys, *forms):
            return Dict(t.slot(dict(zip(keys, assemble(forms), strict=True))))
        case ("record", structure, *forms):
            return structure.traced(t, assemble(forms))
        case ("function", function, held):
            ((cells, defaults),), source = assemble([held]), source_of(function)
            slots = dict(zip(function.__code__.co_freevars, map(t.slot, cells), strict=True))
            scope = Scope(frozenset(slots), None, function, source, tick(), slots)
            return Closure(source.node, scope, defaults, {})
        case ("held", box):
            return constants.import_value(t, box.value, "an argument")
    return next(operands)


def _traced(t: Tracer, form: _Held, *operands: Any) -> Any:
    changing: list[Any] = []
    function, args, kwargs = _assembled(t, form.value, iter(operands), changing)
    result = t.call(function, *args, **t.read(kwargs.slot))
    return result, tuple(
        x if hasattr(x, "dtype") else t.call(generator.state_of, x) for x in changing
    )


@functools.lru_cache(maxsize=256)
def _operation(form: Any, shapes: tuple[tuple[int, ...], ...]) -> Operation:
    emit, held = Builtin(_traced), _Held(form)

    def derivative(*operands: Any) -> Any:
        return emit(held, *operands)  # type: ignore[operator]

    annotations = [Annotation(Role.ARRAY if shape else Role.NUMBER, shape) for shape in shapes]
    definition = with_parameters(derivative, "the derivative", annotations)
    return Operation(definition, _OPTIONS, definition.signature.parameters, Report.FIRST_FAILURE)


def run_once(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], writes: bool = True
) -> Any:
    """`function(*args, **kwargs)`. If it `writes`, arrays and generators change as they would."""
    parts = _Parts()
    form = parts.form_of((function, tuple(map(_plain, args)), kwargs))
    operation = _operation(form, tuple(map(np.shape, parts.operands)))
    with blaming(lambda: args[0]):
        results = [x[()] for x in operation.run(parts.operands)]
    result, finals = operation.rebuilt(operation.form(parts.operands), results)
    for target, final in zip(parts.changing, finals if writes else (), strict=False):
        if isinstance(target, generator.Generator):
            generator.set_state(target, tuple(x.item() for x in final))
        elif not np.array_equal(target, final, equal_nan=True):
            target[...] = final
    return result


def _plain(x: Any) -> Any:
    """Another library's array as NumPy's."""
    if type(x) in (tuple, list):
        return type(x)(map(_plain, x))
    if is_transformed(x):
        raise ArgumentTypeError(
            "PyTorch and JAX cannot see into the derivative of a plain function. Make that "
            "function a shoal.kernel, or detach the array."
        )
    return np.asarray(x) if hasattr(x, "__array__") and not isinstance(x, np.generic) else x
