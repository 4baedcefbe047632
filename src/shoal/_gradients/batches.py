"""Calls, tangents and cotangents of a kernel on a whole batch, in the caller's library."""

import importlib
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shoal._errors import ArgumentTypeError, ArgumentValueError
from shoal._frontend.strings import Texts
from shoal._frontend.structures import assembled, leaves, opened
from shoal._gradients import rules
from shoal._gradients.namespaces import Namespace, eager_namespace, with_fixed_draws
from shoal._gradients.operations import Form, Operation
from shoal._ir.annotations import Role
from shoal._kernel.binding.reading import Reading
from shoal._kernel.binding.signature import Parameters
from shoal._kernel.definition import Definition, parts_of
from shoal._kernel.kernel import Kernel, Run
from shoal._kernel.options import Options
from shoal._kernel.readings import read
from shoal._kernel.rng import checked_seed, is_numpys_generator
from shoal._passes.failures import Report

# A library's class of arrays, and the module of ours that is loaded only for them.
_FRAMEWORKS = (("torch", "Tensor", "pytorch"), ("jax", "Array", "jax_primitive"))


def namespace(values: Sequence[Any]) -> Namespace:
    for library, cls, module in _FRAMEWORKS:
        if own := [x for x in values if isinstance(x, getattr(sys.modules.get(library), cls, ()))]:
            found: Namespace = importlib.import_module(f"shoal._gradients.{module}").Arrays(own)
            return found
    return eager_namespace(values)


def compiling() -> Any:
    from shoal._gradients import dynamo  # which imports PyTorch

    return dynamo


def transformed(
    definition: Definition,
    options: Options,
    parameters: Parameters,
    values: Sequence[Any],
    out: Any,
    report: Report,
) -> Any:
    """A call on arrays that PyTorch or JAX is differentiating, mapping or tracing."""
    if out is not None:
        raise ArgumentTypeError(
            "out= cannot be used with an array that requires grad or is being transformed. Use the "
            "results that the call returns, or detach the array."
        )
    call = _Call(Operation(definition, options, parameters, report), values)
    call.count_steps()
    return call.finished(call.xp.apply(call.operation, call.values, call.form.written))


def jvp(kernel: Kernel, report: Report, primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
    reading = _read(kernel, primals)
    flat = [_item_at(tangents, path) for path in reading.paths]
    for p, tangent, at in zip(reading.parameters, flat, itertools.count()):
        if p.structure is not None:
            _require_like(p.name, p.structure.keys, tangent)
            flat[at] = None
    call = _bound(kernel, report, reading, flat)
    given = [call.checked_tangent(at, tangent) for at, tangent in enumerate(flat)]
    operation, form = call.operation, call.form
    outputs, found = rules.tangents(call.xp, operation, form, call.values, given, gives_value=True)
    for at, final in zip(form.written, found[len(form.results) :], strict=True):
        if given[at] is not None:
            call.xp.assign(given[at], final)
    return call.finished(outputs), _without_strings(form.contract.rebuild(iter(found)))


def vjp(kernel: Kernel, report: Report, primals: Sequence[Any]) -> tuple[Any, Callable[[Any], Any]]:
    call = _bound(kernel, report, reading := _read(kernel, primals), ())
    call.count_steps()
    xp, operation, form, values = call.xp, call.operation, call.form, call.values
    passed = [
        x for x, path in zip(reading.values, reading.paths, strict=True) if path[0] < len(primals)
    ]
    wanted = [at for at, x in enumerate(passed) if rules.has_floats(xp, operation, at, x)]
    outputs = xp.apply(operation, values, form.written)
    shapes, steps = [xp.shape(x) for x in outputs], operation.steps_in(form, outputs)

    def conjugated(x: Any) -> Any:
        return xp.conj(x) if x is not None and xp.dtype(x).kind == "c" else x

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        tree = cotangent.value if isinstance(cotangent, Run) else cotangent
        given = list(map(conjugated, _matched(form.contract.rebuild(itertools.count()), tree)))
        for at, x in enumerate(given):
            _require_fit(f"Cotangent {at}", () if x is None else xp.shape(x), shapes[at])
            if x is not None and form.results[at].shape and not xp.shape(x):
                given[at] = xp.zeros(form.results[at].shape, form.results[at].dtype) + x
        given += [None] * (len(outputs) - len(given))
        found = (
            rules.cotangents(xp, operation, form, values, given, wanted, steps) if wanted else {}
        )
        adjoints = [_as_given(conjugated(found.get(at)), x) for at, x in enumerate(passed)]
        return (*assembled(None, [p.structure for p in reading.parameters], adjoints).values(),)

    return call.finished(outputs), pullback


class _Call:
    """An operation with its values, which stay as they are when the caller's are written."""

    def __init__(self, operation: Operation, values: Sequence[Any], others: Sequence[Any] = ()):
        if operation.options.over is not None:
            raise ArgumentValueError(
                "A call with over= cannot be differentiated or transformed. Pass just those "
                "samples, or use shoal.grad or shoal.jacfwd of the kernel."
            )
        self.operation, self.xp, self._given = operation, namespace([*values, *others]), values
        # A derivative draws the same again, so NumPy's generator gives its seed only once.
        values = [checked_seed(x) if is_numpys_generator(x) else x for x in values]
        self.values = self.xp.adopted(operation, values)
        self.form: Form = self.xp.form(operation, self.values)
        self.values = with_fixed_draws(self.values)
        for at in self.form.written:
            self.values[at] = self.xp.copy(self.values[at])

    def count_steps(self) -> None:
        self.operation, self.form = self.operation.counting(self.form)

    def finished(self, outputs: Sequence[Any]) -> Any:
        """Write the caller's rows and accumulators, and give the results."""
        count = len(self.form.results)
        for at, final in zip(self.form.written, outputs[count:], strict=True):
            self.xp.assign(self._given[at], final)
        return self.operation.rebuilt(self.form, outputs[:count])

    def checked_tangent(self, at: int, tangent: Any) -> Any:
        (name, annotation, *_), value, xp = self.operation.parameters[at], self.values[at], self.xp
        if tangent is None or (isinstance(tangent, int | float) and tangent == 0):
            return None
        is_fixed = annotation.role in (Role.STATIC, Role.RNG) or annotation.converts_to is int
        if is_fixed or value is None:
            raise ArgumentTypeError(
                f"The argument {name!r} cannot have a tangent. Pass None for it."
            )
        if not rules.has_floats(xp, self.operation, at, value) and _is_zero(tangent):
            return None
        return tangent


def _read(kernel: Kernel, primals: Sequence[Any]) -> Reading:
    definition, options = parts_of(kernel)
    return read(definition, options, *definition.signature.bind(tuple(primals), {}))


def _bound(kernel: Kernel, report: Report, reading: Reading, tangents: Sequence[Any]) -> _Call:
    operation = Operation(*parts_of(kernel), reading.parameters, report)
    return _Call(operation, reading.values, tangents)


def _entries(tree: Any) -> dict[Any, Any] | None:
    """What a structure of tangents or cotangents has for each key."""
    if isinstance(tree, list):
        return dict(enumerate(tree))
    if parts := opened(tree):
        return dict(zip(parts[0].keys, parts[1], strict=True))
    return {key: tree[key] for key in tree.keys()} if hasattr(tree, "keys") else None  # noqa: SIM118


def _item_at(tree: Any, path: Sequence[Any]) -> Any:
    """None where a tangent has nothing."""
    for key in path:
        tree = (_entries(tree) or {}).get(key)
    return tree


def _require_like(name: str, keys: tuple[Any, ...], tangent: Any) -> None:
    if tangent is not None and ((found := _entries(tangent)) is None or found.keys() - set(keys)):
        raise ArgumentValueError(
            f"The tangent of {name!r} must have its structure, with an array, a number or None for "
            "each field."
        )


def _without_strings(tangent: Any) -> Any:
    if not any(isinstance(x, str | Texts) for x in leaves(tangent)):
        return tangent
    parts = opened(tangent)
    return parts and parts[0].made(map(_without_strings, parts[1]))


def _is_zero(x: Any) -> bool:
    return isinstance(x, np.ndarray | np.generic | list) and not np.any(x)


def _matched(form: Any, tree: Any) -> list[Any]:
    """What a cotangent has for each result, where `form` has a number for each."""
    count = sum(x is not None and not isinstance(x, str) for x in leaves(form))
    if tree is None or type(form) is Texts:
        return [None] * count
    if (wanted := _entries(form)) is not None and (given := _entries(tree)) is not None:
        is_sequence = isinstance(form, tuple)
        if given.keys() == wanted.keys() or (not is_sequence and given.keys() <= wanted.keys()):
            return [x for key, item in wanted.items() for x in _matched(item, given.get(key))]
    if wanted is not None or isinstance(tree, dict):
        raise ArgumentValueError(
            "The cotangent must have the form of the kernel's result, with an array, a number or "
            "None for each of its arrays."
        )
    return [tree] * count


def _require_fit(subject: str, shape: tuple[int, ...], whole: tuple[int, ...]) -> None:
    pairs = zip(shape[::-1], whole[::-1], strict=False)
    if len(shape) > len(whole) or any(extent not in (1, other) for extent, other in pairs):
        raise ArgumentValueError(f"{subject} has shape {shape}, but its result has shape {whole}.")


def _as_given(adjoint: Any, primal: Any) -> Any:
    is_number = isinstance(adjoint, np.ndarray) and not isinstance(primal, np.ndarray)
    return adjoint[()] if is_number else adjoint
