"""Compiles kernels into a bundle."""

import builtins
import dataclasses
import inspect
import numbers
import os
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from functools import partial
from types import FunctionType
from typing import Any, cast

import numpy as np

from shoal._errors import ArgumentTypeError, ArgumentValueError, Error, warn_of_accuracy
from shoal._ir.annotations import Role
from shoal._ir.nodes import values
from shoal._ir.program import Site, reports_failures
from shoal._ir.types import INT64
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.definition import parts_of
from shoal._kernel.epochs import EPOCH_DTYPE
from shoal._kernel.kernel import Kernel
from shoal._kernel.options import Options
from shoal._kernel.plan import Plan
from shoal._kernel.readings import read
from shoal._kernel.rng import rng
from shoal._kernel.tracing import TracedSource
from shoal._passes.convention import Access, Convention, Placement
from shoal._passes.derivatives.marks import has_op
from shoal._passes.failures import Report
from shoal._passes.python_ints import lower_python_ints
from shoal._runtime.notice import Notice
from shoal._runtime.views import View
from shoal.plugins import _abi, _returns, _targets
from shoal.plugins._binding import default_for, static_text
from shoal.plugins._folder import write_bundle
from shoal.plugins._model import DEFAULT_ROLES, Argument, Entry
from shoal.plugins._plugin import Plugin

_SHARED_ROLES = {Role.ROW: "row", Role.TABLE: "table", Role.ACCUMULATOR: "accumulator"}
_DEFAULT_TYPES = numbers.Number, np.generic, tuple, list, np.ndarray
_ACCESS = {
    "number": Access.SCALAR,
    "input": Access.DENSE,
    "result": Access.DENSE,
    "row": Access.STRIDED,
}


def export(
    path: str | os.PathLike[str],
    plugins: Mapping[str, tuple[Kernel, Any]],
    targets: Sequence[str] | str = ("cpu",),
) -> None:
    """Write a folder of compiled kernels, in place of any bundle that is there.

    `plugins` maps each name to a kernel and the arguments of an example call, as a tuple or a dict.
    They fix the types, and which arguments are arrays. `targets` are "cpu" and GPU architectures
    such as "sm_90", which need NVRTC but no GPU.
    """
    names = [targets] if isinstance(targets, str) else list(targets)
    if not isinstance(plugins, Mapping) or not plugins or not names:
        raise ArgumentValueError(
            'export needs plugins and targets, as in export(path, {"name": (kernel, (x, 0.5))}).'
        )
    for target in names:
        next(_targets.compilers(target))
    entries = [
        Notice(name).during(partial(_entry, name, given, order, list(dict.fromkeys(names))))
        for order, (name, given) in enumerate(plugins.items())
    ]
    write_bundle(path, entries)


def _entry(name: Any, given: Any, order: int, targets: list[str]) -> Entry:
    if not isinstance(name, str) or not name:
        raise ArgumentTypeError(f"A plugin's name is a string, not {name!r}.")
    match given:
        case (Kernel() as kernel, tuple() | list() | Mapping() as example) if not isinstance(
            kernel, Plugin
        ):
            args, kwargs = ((), dict(example)) if isinstance(example, Mapping) else (example, {})
        case _:
            raise ArgumentTypeError(
                f"The plugin {name!r} must be a pair: a function under @shoal.kernel, and a tuple "
                "or a dict of example arguments, as in (kernel, (x,))."
            )
    definition, options = parts_of(kernel)
    source = cast(TracedSource, definition.source)
    declared, examples = definition.signature.bind(tuple(args), kwargs)
    # A member of an IntEnum is an example of an integer, and is not compiled in.
    numbers = [
        int(x)
        if isinstance(x, Enum) and isinstance(x, int) and p.annotation.role is Role.NUMBER
        else x
        for p, x in zip(declared, examples, strict=True)
    ]
    reading = read(definition, options, declared, numbers)
    parameters, bound = reading.parameters, reading.values
    for each in (p for p in parameters if p.structure is not None):
        raise ArgumentTypeError(
            f"A plugin takes only numbers and arrays, but {each.name!r} of {name!r} is a "
            "structure. Export a kernel that takes its fields one by one."
        )
    if isinstance(options.n, tuple):
        raise ArgumentValueError(f"Give n as a shape to the plugin {name!r}, not to its export.")
    # An epoch is always in memory, so that one code serves both kinds of seed.
    pairs = zip(parameters, bound, strict=True)
    arguments = Arguments(
        parameters,
        [rng(0) if p.annotation.role is Role.RNG and x is not None else x for p, x in pairs],
    )
    plan = Plan(source, arguments, [], None, Options(n=options.n), Report.FIRST_FAILURE)
    traced = source.find(arguments)
    if has_op(traced.contract.function.body, "note"):
        warn_of_accuracy(f"The plugin {name!r} will not print or warn, as its kernel does.")
    returns = _returns.form_of(plan.contract.rebuild)
    described = (*_given(source.function, plan, arguments), *_made(plan, returns))
    convention, code = _convention(described, plan.first_output), []
    for target in targets:
        for compiler in _targets.compilers(target):
            label, words = f"{name} for {target}", _abi.words(described)
            job = traced.job(compiler, convention, options.math, options.schedule, label, words)
            code.append(_targets.binary_of(job, compiler, target))
    function = lower_python_ints(traced.contract.function, {})
    return Entry(
        name,
        described,
        tuple(code),
        returns,
        order,
        partitions=True,
        in_place=not plan.contract.streamed,
        can_fail=reports_failures(function.body)
        or any(v.op == "check" for v in values(function.body)),
        failures=tuple(map(_failure, function.sites)),
        max_steps=options.max_steps,
        n=options.n,
    )


def _failure(site: Site) -> tuple[str, str]:
    """The site of a `print` or a warning is never reported, but keeps its number."""
    is_raised = hasattr(builtins, site.exception)
    return (site.exception, site.message) if is_raised else ("RuntimeError", "unused")


def _given(function: FunctionType, plan: Plan, arguments: Arguments) -> Iterator[Argument]:
    declared = inspect.signature(function, follow_wrapped=False).parameters
    for name, annotation, *_ in arguments.parameters:
        if name in arguments.statics:
            yield Argument(name, "static", INT64, value=static_text(arguments.statics[name]))
            continue
        at = plan.names.index(name)
        operand = arguments.operands[at]
        if annotation.role is Role.RNG:
            found = Argument(name, "rng", EPOCH_DTYPE)
        elif not isinstance(operand, View):
            dtype = arguments.sources[at][2] or np.dtype(type(operand))
            found = Argument(name, "number", dtype, limits=_limits(plan, at))
        elif annotation.role in _SHARED_ROLES:
            rank = 1 if annotation.role is Role.ROW else len(operand.shape)
            shape = tuple(plan.contract.pinned_extents.get((at, axis)) for axis in range(rank))
            is_written = at in plan.written or annotation.role is Role.ACCUMULATOR
            found = Argument(name, _SHARED_ROLES[annotation.role], operand.dtype, shape, is_written)
        else:
            found = Argument(name, "input", operand.dtype, annotation.shape)
        yield _with_default(found, declared[name].default) if name in declared else found


def _with_default(argument: Argument, default: Any) -> Argument:
    if argument.role not in DEFAULT_ROLES or not isinstance(default, _DEFAULT_TYPES):
        return argument
    try:
        return dataclasses.replace(argument, default=default_for(argument, default))
    except Error:
        return argument  # it is not of the example's type or shape


def _limits(plan: Plan, at: int) -> tuple[int, int] | None:
    if (size := plan.contract.pinned_numbers.get(at)) is not None:
        return size, size
    ranges = [np.iinfo(dtype) for operand, dtype in plan.contract.narrowings if operand == at]
    return (max(r.min for r in ranges), min(r.max for r in ranges)) if ranges else None


def _made(plan: Plan, returns: Any) -> Iterator[Argument]:
    for at, array in enumerate(plan.contract.captured):
        dtype = array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype
        data = array.astype(dtype).tobytes()
        yield Argument(f"constant{at}", "constant", dtype, array.shape, data=data)
    outputs = plan.contract.outputs
    for (name, _), output in zip(_returns.results(returns), outputs, strict=True):
        yield Argument(name, "result", output.dtype, output.shape, is_written=True)


def _convention(arguments: Sequence[Argument], first_output: int) -> Convention:
    placements = []
    for _, each in _abi.operands(arguments):
        if each.role == "rng":
            placements.append(Placement(Access.SCALAR, each.dtype))
        shape = tuple(extent or 0 for extent in each.shape)
        access = _ACCESS.get(each.role, Access.SHARED)
        placements.append(Placement(access, each.dtype, shape, is_adjacent=True))
    return Convention(
        tuple(placements), first_output, limits_steps=True, shows_progress=True, is_plugin=True
    )
