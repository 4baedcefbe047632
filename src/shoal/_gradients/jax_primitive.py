"""Kernels as one primitive of JAX, whose derivatives and maps are that primitive again."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from shoal._errors import ArgumentTypeError, ArgumentValueError, Error
from shoal._frontend.contract import Contract
from shoal._frontend.strings import Texts
from shoal._gradients import rules, xla
from shoal._gradients.bound import Bound, Handles
from shoal._gradients.namespaces import Draws, Namespace
from shoal._gradients.operations import Operation, is_inexact
from shoal._ir.annotations import Role
from shoal._ir.types import DType
from shoal._kernel.kernel import kernel
from shoal._kernel.rng import RandomState
from shoal._kernel.submission import submission_for
from shoal._runtime.bridges import given, own
from shoal._runtime.views import Shape, View

_call = Primitive("shoal")
_call.multiple_results = True
_lowered = Handles()


class _Moment:
    """What a kernel read from outside when it was called. JAX runs it later, if it is tracing."""

    def __init__(self, contract: Contract) -> None:
        self._contract: Contract | None = contract

    def require_current(self, bound: Bound) -> None:
        if self._contract and not self._contract.is_current():
            raise Error(
                f"A global or a closure's variable that {bound!r} reads has changed since the "
                "call, and JAX would run that call with the new value. Pass it as an argument, or "
                "change it afterwards."
            )

    def settle(self, bound: Bound) -> None:
        """Once JAX has finished with a call, that follows the values of each run."""
        self.require_current(bound)
        self._contract = None


class Arrays(Namespace):
    """The operations on JAX's arrays, and on what stands for them while it traces.

    JAX places new arrays itself, so unlike PyTorch's namespace it has no use for the call's.
    """

    def __init__(self, arrays: Sequence[Any] = ()) -> None:
        super().__init__(jnp)

    def owns(self, x: Any) -> bool:
        return isinstance(x, jax.Array | jax.core.ShapedArray)

    def adopted(self, operation: Operation, values: Sequence[Any]) -> list[Any]:
        is_compiling = any(type(x) is RandomState for x in values) and isinstance(
            jnp.negative(0), jax.core.Tracer
        )
        if is_compiling:
            raise ArgumentTypeError(
                "Under jax.jit, a shoal.rng would give every call the same draws. Pass an integer "
                "seed, which may be an argument of the function that JAX compiles."
            )
        pairs = zip(operation.parameters, values, strict=True)
        arrays = [x for x in values if self.owns(x) and is_inexact(x.dtype) and not x.weak_type]
        is_single = bool(arrays) and all(jnp.finfo(x.dtype).bits <= 32 for x in arrays)
        return [x if p.annotation.role is Role.STATIC else _as_jax(x, is_single) for p, x in pairs]

    def dtype(self, x: Any) -> DType:
        return np.dtype(x.dtype) if self.owns(x) else super().dtype(x)

    def apply(self, operation: Operation, values: Sequence[Any], written: Any = None) -> list[Any]:
        values = self.adopted(operation, values)
        bound = Bound(operation, values, self.owns)
        moment = _Moment(self.form(operation, values).contract)
        return list(_call.bind(*(values[at] for at in bound.places), bound=bound, moment=moment))

    def assign(self, target: Any, x: Any) -> None:
        raise ArgumentValueError(
            "This kernel writes to a shoal.Row or a shoal.Accumulator, and JAX's arrays cannot "
            "change. Make the array inside the kernel, and return it."
        )

    def dense(self, x: Any, dtype: DType) -> Any:
        return jnp.asarray(x, dtype)

    def copy(self, x: Any) -> Any:
        return x

    def zeros(self, shape: Shape, dtype: DType) -> Any:
        return jnp.zeros(shape, _narrowed(dtype))

    def sum(self, x: Any, axes: tuple[int, ...]) -> Any:
        return jnp.sum(x, axes)

    def sloped_where(self, condition: Any, x: Any) -> Any:
        return jnp.where(condition, x, jax.lax.stop_gradient(x))


_XP = Arrays()


def _as_jax(x: Any, is_single: bool) -> Any:
    """What JAX would cut to 32 bits stays NumPy's. A traced Python float follows the arrays."""
    if isinstance(x, np.ndarray) and _narrowed(x.dtype) != x.dtype:
        return x if not x.flags.writeable else np.broadcast_to(x.copy(), x.shape)
    if is_single and isinstance(x, jax.Array) and x.weak_type and is_inexact(x.dtype):
        return x.astype(np.complex64 if x.dtype.kind == "c" else np.float32)
    return jnp.asarray(x) if isinstance(x, np.ndarray | list | tuple) else x


def _narrowed(dtype: DType) -> DType:
    narrow: DType = jax.dtypes.canonicalize_dtype(dtype)
    return narrow


def _output_forms(bound: Bound, arrays: Sequence[Any]) -> list[tuple[Shape, DType]]:
    forms = rules.output_forms(_XP, bound.operation, bound.filled(arrays))
    return [(shape, _narrowed(dtype)) for shape, dtype in forms]


class _Execution:
    """A bound operation for arguments of some forms. It runs on views."""

    def __init__(self, bound: Bound, arrays: Sequence[Any]) -> None:
        self._bound, self._form = bound, _XP.form(bound.operation, bound.filled(arrays))
        self.inputs = [(tuple(x.shape), np.dtype(x.dtype)) for x in arrays]
        self.outputs = _output_forms(bound, arrays)
        # The final contents of a written argument take the place of its first.
        finals = enumerate(self._form.written, len(self._form.results))
        self.aliases = {bound.places.index(place): at for at, place in finals}

    def run(self, inputs: list[View], outputs: list[View]) -> None:
        operation, results = self._bound.operation, self._form.results
        for at, final in self.aliases.items():
            if inputs[at].pointer != outputs[final].pointer:
                _copied(inputs[at], out=outputs[final])
            inputs[at] = outputs[final]
        values = [
            _seed(x) if p.annotation.role is Role.RNG else x
            for p, x in zip(operation.parameters, self._bound.filled(inputs), strict=True)
        ]
        direct = [
            view if view.dtype == dtype or is_inexact(dtype) else None
            for view, (_, dtype) in zip(outputs, self._form.contract.outputs, strict=False)
        ]
        found = operation.run(values, tuple(direct) or None)
        for view, result, (_, dtype) in zip(outputs, found, results, strict=False):
            if result is not view:
                (_copied if view.dtype == dtype else _fitted)(result, out=view)


def _seed(x: Any) -> Any:
    return x.again() if type(x) is Draws else own().result(x).item() if type(x) is View else x


@kernel
def _copied(x: Any) -> Any:
    return x


@kernel
def _fitted(n: Any) -> Any:
    narrow = np.uint32(n) if n.dtype == np.uint64 else np.int32(n)
    if narrow != n:
        raise OverflowError("a result does not fit JAX's 32 bits. Set jax_enable_x64")
    return narrow


def _at_once(*given_arrays: Any, bound: Bound, moment: _Moment) -> list[Any]:
    moment.settle(bound)
    arrays = [*map(jnp.asarray, given_arrays)]
    execution, inputs = _Execution(bound, arrays), [given(x, "an argument") for x in arrays]
    submission = submission_for(inputs)
    outputs = [submission.result(*form) for form in execution.outputs]
    execution.run([each.view for each in inputs], outputs)
    return submission.results()


def _through_xla(*arrays: Any, bound: Bound, moment: _Moment) -> Any:
    moment.settle(bound)
    execution = _Execution(bound, arrays)
    number = _lowered.number((bound, *execution.inputs, None, *execution.outputs), execution)
    results = [jax.ShapeDtypeStruct(*form) for form in execution.outputs]
    call = jax.ffi.ffi_call("shoal", results, input_output_aliases=execution.aliases)
    return call(*arrays, number=np.int64(number))


def _called_by_xla(number: int, buffers: xla.Buffers) -> None:
    execution: _Execution = _lowered[number]
    views, count = buffers.views([*execution.inputs, *execution.outputs]), len(execution.inputs)
    execution.run(views[:count], views[count:])


def _tangents(
    primals: Sequence[Any], tangents: Sequence[Any], *, bound: Bound, moment: _Moment
) -> Any:
    moment.require_current(bound)
    operation, values = bound.operation, bound.filled(primals)
    outputs = _call.bind(*primals, bound=bound, moment=moment)
    moving = [
        None if type(x) is ad.Zero or not rules.has_floats(_XP, operation, at, values[at]) else x
        for at, x in zip(bound.places, tangents, strict=True)
    ]
    found = [None] * len(outputs)
    if any(x is not None for x in moving):
        steps = operation.steps_in(form := _XP.form(operation, values), outputs)
        found = rules.tangents(_XP, operation, form, values, bound.spread(moving), steps)[1]
    return outputs, [
        ad.Zero(jax.typeof(y).to_tangent_aval()) if x is None or not is_inexact(y.dtype) else x
        for x, y in zip(found, outputs, strict=True)
    ]


def _transposed(
    cotangents: Sequence[Any], *arrays: Any, bound: Bound, moment: _Moment
) -> list[Any]:
    """An operation that gives tangents is linear in those that it is given."""
    moment.settle(bound)
    operation, base = bound.operation, bound.operation.base
    unknown = [at for at, x in zip(bound.places, arrays, strict=True) if ad.is_undefined_primal(x)]
    if base is None or min(unknown) < (count := len(base.parameters)):
        raise ArgumentTypeError("A kernel cannot be transposed. Use jax.vjp.")
    values = bound.filled([x.aval if ad.is_undefined_primal(x) else x for x in arrays])
    form, size = _XP.form(base, values[:count]), len(cotangents)
    known = [None if type(x) is ad.Zero else jnp.conj(x) for x in cotangents]
    written = _XP.form(operation, values).written
    finals = dict(zip(written, known[size - len(written) :], strict=True))
    outputs = known[: size - len(written)] + [None] * (
        len(form.results) - len(form.contract.outputs)
    )
    outputs += [finals.get(count + at) for at in form.written]
    found = rules.cotangents(
        _XP, base, form, values[:count], outputs, [at - count for at in unknown], values[-1]
    )
    return [
        jnp.conj(found[at - count]).astype(values[at].dtype) if at in unknown else None
        for at in bound.places
    ]


def _mapped(
    arrays: Sequence[Any], axes: Sequence[int | None], *, bound: Bound, moment: _Moment
) -> Any:
    moment.require_current(bound)

    def one_by_one(function: Any, stacks: list[Any]) -> Any:
        return jax.lax.map(lambda items: function(*items), stacks)

    outputs = rules.mapped(
        _XP, bound.operation, bound.filled(arrays), bound.spread(axes), one_by_one
    )
    return outputs, [0] * len(outputs)


jax.tree_util.register_dataclass(Texts, ["codes"], ["options"])
_call.def_impl(_at_once)
_call.def_abstract_eval(
    lambda *avals, bound, moment: [
        jax.core.ShapedArray(*form) for form in _output_forms(bound, avals)
    ]
)
mlir.register_lowering(_call, mlir.lower_fun(_through_xla, multiple_results=True))
ad.primitive_jvps[_call] = _tangents
ad.primitive_transposes[_call] = _transposed
batching.primitive_batchers[_call] = _mapped
_HANDLERS = {name: xla.handler(_called_by_xla, name == "CUDA") for name in ("cpu", "CUDA")}
for _platform, _handler in _HANDLERS.items():
    jax.ffi.register_ffi_target("shoal", jax.ffi.pycapsule(_handler), platform=_platform)
