"""Sorts a call's arguments into numbers, views and compile-time values."""

import copy
import itertools
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from shoal._errors import ArgumentOverflowError, ArgumentTypeError, ArgumentValueError
from shoal._frontend.contract import Contract
from shoal._frontend.entry import Argument
from shoal._frontend.strings import Texts
from shoal._frontend.structures import leaves, opened
from shoal._ir.annotations import Annotation, Role
from shoal._ir.types import SUPPORTED_DTYPES, DType
from shoal._kernel.binding.batch import own_axes
from shoal._kernel.binding.magnitudes import bits_for
from shoal._kernel.binding.signature import Parameter
from shoal._kernel.binding.statics import compiled_key
from shoal._kernel.epochs import EPOCH_DTYPE
from shoal._kernel.lifting.variants import Lifted
from shoal._kernel.rng import RandomState, checked_seed, is_numpys_generator
from shoal._runtime.bridges import NUMPY, Given, Library, axes_of, given, library_of, view_of
from shoal._runtime.bridges.labelled import Axes, require_aligned, require_same_order
from shoal._runtime.bridges.meanings import ARITHMETIC, OPERATORS, warn_if_redefined
from shoal._runtime.threading_state import note_read_on_host
from shoal._runtime.views import View

_NUMBER, _STATIC, _RNG = Role.NUMBER, Role.STATIC, Role.RNG
_WHOLE = (Role.TABLE, Role.ACCUMULATOR)
_PLAIN_NUMBERS = (int, float, complex, bool)
_NUMBERS = (int, np.generic, numbers.Number)
_LONGEST_SHORT = 1024
_LIFTED_NUMBER = Parameter("a number from outside", Annotation(_NUMBER), False)
_LIFTED_TABLE = Parameter("an array from outside", Annotation(Role.TABLE), False)
INT64_RANGE = range(-(2**63), 2**63)


# Where an operand came from. A number has no library, and a dtype only if it is NumPy's.
Source: TypeAlias = tuple[Parameter, Library | None, DType | None]


class Arguments:
    """A call's values as `operands`, which are numbers and views, and as compile-time `statics`.

    Calls with equal keys can share a plan.
    """

    def __init__(self, parameters: tuple[Parameter, ...], values: Sequence[Any]) -> None:
        self.parameters = parameters
        self.operands: list[Any] = []
        self.sources: list[Source] = []
        self.key: list[Any] = []
        self.static_key: tuple[Any, ...] = ()
        self.statics: dict[str, Any] = {}
        self.states: dict[int, RandomState] = {}  # by the place of their epoch among the operands
        self.listed: list[int] = []  # the operands that were short lists or tuples
        self.places: list[int] = []  # for each operand, which of the values it comes from
        self.lifted: Lifted | None = None  # whose values are the last operands
        self._labelled: tuple[tuple[str, Axes, int], ...] = ()  # with how many axes are the batch's
        for place, (parameter, value) in enumerate(zip(parameters, values, strict=True)):
            role = parameter.annotation.role
            if role is _STATIC or value is None:
                self.statics[parameter.name] = value
                self.static_key += (parameter.name, compiled_key(value))
            elif role is _RNG:
                self._add_random(parameter, value)
            elif role is _NUMBER and type(value) is not np.ndarray and isinstance(value, _NUMBERS):
                self._add_number(parameter, value)
            else:
                self._add_array(parameter, value)
            self.places += [place] * (len(self.operands) - len(self.places))
        if len(labelled := self._labelled) > 1:
            require_aligned([(name, axes[:rank]) for name, axes, rank in labelled])
            require_same_order([(name, axes[rank:]) for name, axes, rank in labelled])

    def extended(self, lifted: Lifted) -> "Arguments":
        """The same, and then what has been lifted from outside the kernel."""
        new = copy.copy(self)
        new.operands, new.sources, new.key = [*self.operands], [*self.sources], [*self.key]
        new.lifted, new.static_key = lifted, (lifted.variant,)
        new.places = [
            *self.places,
            *range(len(self.parameters), len(self.parameters) + len(lifted.values)),
        ]
        for value in lifted.values:
            is_table = isinstance(value, np.ndarray)
            new.parameters += (_LIFTED_TABLE if is_table else _LIFTED_NUMBER,)
            (new._add_array if is_table else new._add_number)(new.parameters[-1], value)
        return new

    def for_trace(self) -> list[Argument]:
        return [
            Argument(name, annotation, by_keyword)
            if name not in self.statics
            else Argument(name, Annotation(_STATIC), by_keyword, self.statics[name], structure)
            for name, annotation, by_keyword, structure in self.parameters
        ]

    def replace(self, at: int, view: View) -> None:
        """Put a copy in an array's place."""
        library = self.sources[at][1]
        assert library is not None
        self.operands[at], self.key[at] = view, view_key(view, library)

    def _add(self, operand: Any, key: Any, *source: Any) -> None:
        self.operands.append(operand)
        self.key.append(key)
        self.sources.append(source)

    def _add_array(self, parameter: Parameter, value: Any) -> None:
        library = library_of(value)
        try:
            view = view_of(library, value, parameter.name)
        except ArgumentTypeError:
            if not (isinstance(value, RandomState) or is_numpys_generator(value)):
                raise
            raise ArgumentTypeError(
                f"The argument {parameter.name!r} is a random generator. Annotate its parameter "
                "as shoal.Rng."
            ) from None
        if type(value) in (list, tuple) and view.size <= _LONGEST_SHORT:
            self.listed.append(len(self.operands))
            note_read_on_host(value)
        elif library is NUMPY:
            # The kernel applies operators to such an argument, and not just to its numbers.
            if type(value) is not np.ndarray and parameter.annotation.role is not _NUMBER:
                warn_if_redefined(value, np.ndarray, OPERATORS)
        elif library.has_labels and parameter.annotation.role not in _WHOLE:
            rank = len(view.shape) - own_axes(parameter, view)
            self._labelled += ((parameter.name, axes_of(value), rank),)
        self._add(view, view_key(view, library), parameter, library, None)

    def _add_number(self, parameter: Parameter, value: Any) -> None:
        if isinstance(value, np.generic):
            if value.dtype not in SUPPORTED_DTYPES:
                self._add_array(parameter, value)  # which refuses it
            self._add(value.item(), value.dtype, parameter, None, value.dtype)
            return
        if type(value) not in _PLAIN_NUMBERS and isinstance(value, _PLAIN_NUMBERS):
            base = next(each for each in _PLAIN_NUMBERS if isinstance(value, each))
            warn_if_redefined(value, base, ARITHMETIC)
        try:
            if parameter.annotation.converts_to is float and not isinstance(value, complex):
                value = float(value)
            elif not isinstance(value, bool):
                value = _plain_number(value)
        except OverflowError:
            raise ArgumentOverflowError(f"{parameter.name!r} is too large for a float.") from None
        except (TypeError, ValueError) as error:
            raise ArgumentTypeError(f"{parameter.name!r} cannot be a float: {error}.") from None
        if type(value) is int and value not in INT64_RANGE:
            raise ArgumentOverflowError(
                f"The argument {parameter.name!r} does not fit 64 signed bits. Pass a float, or a "
                "np.uint64."
            )
        key = bits_for(value) if type(value) is int else type(value)
        self._add(value, key, parameter, None, None)

    def _add_random(self, parameter: Parameter, value: Any) -> None:
        is_state = isinstance(value, RandomState)
        seed = value.seed if is_state else checked_seed(value, f"The seed {parameter.name!r}")
        self._add(seed, _RNG, parameter, None, EPOCH_DTYPE)
        if is_state:
            self.states[len(self.operands)] = value
        self._add(0, is_state, parameter, None, EPOCH_DTYPE)


def targets_of(out: Any) -> tuple[list[Given | None], tuple[Any, ...] | None]:
    """The arrays of `out=`, and their keys if it is a dict, or a record with nothing nested."""
    arrays, keys = _taken_apart(out)
    return [None if array is None else _target(array) for array in arrays], keys


def require_same_texts(out: Any, contract_of: Callable[[], Contract]) -> None:
    """Refuse strings in `out=` for which the new codes would mean something else."""
    arrays, keys = _taken_apart(out)
    if not any(type(x) is Texts for x in arrays):
        return
    contract = contract_of()
    results = [x for x in leaves(contract.rebuild(itertools.count())) if not _is_fixed(x)]
    by_key = dict(enumerate(results) if keys is None else zip(contract.output_names, results))  # noqa: B905
    for key, x in zip(keys or itertools.count(), arrays):  # noqa: B905
        if type(x) is Texts and getattr(by_key.get(key), "options", None) != x.options:
            raise ArgumentValueError(
                f"out has a result that is one of {list(x.options)}, where the kernel returns "
                "something else. Pass an earlier result of this kernel there, or None."
            )


def _target(array: Any) -> Given:
    if isinstance(array, np.ndarray) and array.dtype.kind in "SUT":
        raise ArgumentTypeError(
            "out cannot be an array of strings, since a kernel writes numbers. Pass an earlier "
            "result of this kernel, an array of integers for its codes, or None."
        )
    return given(array.codes if type(array) is Texts else array, "out")


def _taken_apart(out: Any) -> tuple[list[Any], tuple[Any, ...] | None]:
    if out is None:
        return [], None
    arrays, keys = leaves(out), tuple(out) if isinstance(out, dict) else None
    if not isinstance(out, tuple | dict) and (parts := opened(out)):
        held = {k: x for k, x in zip(parts[0].keys, parts[1], strict=True) if not _is_fixed(x)}
        arrays = [x for x in arrays if not _is_fixed(x)]
        keys = None if any(map(opened, held.values())) else tuple(held)
    return arrays, keys


def _is_fixed(item: Any) -> bool:
    return item is None or isinstance(item, str)


def view_key(view: View, library: Library) -> tuple[Any, ...]:
    return library, view.device, view.dtype, view.shape, view.strides, view.is_writable


def _plain_number(value: Any) -> int | float | complex:
    if isinstance(value, numbers.Integral):
        return int(value)
    is_complex = isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real)
    return complex(value) if is_complex else float(value)
