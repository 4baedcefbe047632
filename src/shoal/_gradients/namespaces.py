"""The few array operations that derivatives need of the caller's library."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal._array.array import Array
from shoal._array.creation import asarray, zeros
from shoal._gradients.operations import Form, Operation
from shoal._ir.annotations import Role
from shoal._ir.types import DType
from shoal._kernel.kernel import kernel
from shoal._kernel.partition import Partition
from shoal._kernel.rng import RandomState, epochs_of
from shoal._primitives import named
from shoal._runtime.bridges import given, lent_memory
from shoal._runtime.channels import default_channel
from shoal._runtime.devices import CPU
from shoal._runtime.threading_state import refuse_if_recording
from shoal._runtime.views import Shape, View, dense_strides

_WRITABLE = (Role.ROW, Role.ACCUMULATOR)


class Draws(RandomState):
    """One epoch of a generator, which a derivative must draw from again."""

    def again(self) -> RandomState:
        return RandomState(self.seed, self.epoch)

    def __eq__(self, other: object) -> bool:
        return type(other) is Draws and (self.seed, self.epoch) == (other.seed, other.epoch)

    def __hash__(self) -> int:
        return hash((self.seed, self.epoch))


def with_fixed_draws(values: Sequence[Any]) -> list[Any]:
    """Each generator is replaced by its next epoch, which is then used up."""
    fixed = {}
    for state in dict.fromkeys(x for x in values if type(x) is RandomState):
        refuse_if_recording(
            "A derivative cannot repeat the draws of a shoal.rng",
            "Record shoal.grad or shoal.jacfwd of the kernel, which draw only once.",
        )
        fixed[state] = Draws(
            state.seed, epochs_of(state).take_for_elsewhere(None, Partition.whole(1))
        )
    return [fixed[x] if type(x) is RandomState else x for x in values]


def view_of_nothing(shape: Sequence[int], dtype: DType) -> View:
    shape, memory = tuple(map(int, shape)), lent_memory(default_channel(CPU))
    return View(CPU, 0, shape, dense_strides(shape), dtype, memory, None)


class Namespace:
    """The operations on NumPy's arrays, or on those of a `module` that is like it."""

    def __init__(self, module: Any = np) -> None:
        self.module = module

    def owns(self, x: Any) -> bool:
        """Whether it is an array whose memory may not be there to see."""
        return False

    def adopted(self, operation: Operation, values: Sequence[Any]) -> list[Any]:
        """The caller's values, as `apply` takes them."""
        return list(values)

    def stand_in(self, x: Any) -> Any:
        return view_of_nothing(x.shape, self.dtype(x)) if self.owns(x) else x

    def form(self, operation: Operation, values: Sequence[Any]) -> Form:
        roles = (p.annotation.role for p in operation.parameters)
        pairs = zip(roles, values, strict=True)
        return operation.form(
            [0 if r is Role.RNG and x is not None else self.stand_in(x) for r, x in pairs]
        )

    def shape(self, x: Any) -> Shape:
        return tuple(x.shape) if hasattr(x, "shape") else np.shape(x)

    def dtype(self, x: Any) -> DType:
        return given(x, "an argument").view.dtype

    def written(self, operation: Operation, values: Sequence[Any]) -> list[int]:
        """The places of the values that an operation changes."""
        pairs = zip(operation.parameters, values, strict=True)
        may_write = any(p.annotation.role in _WRITABLE and x is not None for p, x in pairs)
        return self.form(operation, values).written if may_write else []

    def apply(
        self, operation: Operation, values: Sequence[Any], written: list[int] | None = None
    ) -> list[Any]:
        """An operation's outputs. It changes no value. `written` spares it finding those out."""
        values = [x.again() if type(x) is Draws else x for x in values]
        written = self.written(operation, values) if written is None else written
        for at in written:
            values[at] = self.copy(values[at])
        return [*operation.run(values), *(values[at] for at in written)]

    def assign(self, target: Any, x: Any) -> None:
        target[...] = x

    def dense(self, x: Any, dtype: DType) -> Any:
        """An array in C order, of a type."""
        return self.module.asarray(x, dtype, order="C")

    def copy(self, x: Any) -> Any:
        return self.module.array(x, order="C")

    def zeros(self, shape: Shape, dtype: DType) -> Any:
        return self.module.zeros(shape, dtype)

    def sum(self, x: Any, axes: tuple[int, ...]) -> Any:
        return named.sum(x, axes)

    def conj(self, x: Any) -> Any:
        return self.module.conj(x)

    def sloped_where(self, condition: Any, x: Any) -> Any:
        """The same array, with a derivative only where a condition holds."""
        return x

    def stacked(self, items: Sequence[Any]) -> Any:
        """Arrays and numbers, broadcast, along a new last axis."""
        return self.module.stack(self.module.broadcast_arrays(*items), -1)


class _OwnArrays(Namespace):
    """The operations on `shoal.Array`s that are like one."""

    def __init__(self, like: Array) -> None:
        super().__init__()
        self._where: dict[str, Any] = {"stream": like.stream}

    def dense(self, x: Any, dtype: DType) -> Any:
        array = asarray(x, dtype=dtype)
        return array if given(array, "an argument").view.is_contiguous else array.copy()

    def copy(self, x: Any) -> Any:
        return asarray(x).copy()

    def zeros(self, shape: Shape, dtype: DType) -> Any:
        return zeros(shape, dtype, **self._where)

    def conj(self, x: Any) -> Any:
        return _conjugate(x)


@kernel
def _conjugate(z: Any) -> Any:
    return np.conj(z)


def eager_namespace(values: Sequence[Any]) -> Namespace:
    """That of the first array which is not NumPy's."""
    cupy = sys.modules.get("cupy")
    for x in values:
        if isinstance(x, Array):
            return _OwnArrays(x)
        if cupy is not None and isinstance(x, cupy.ndarray):
            return Namespace(cupy)
    return Namespace()
