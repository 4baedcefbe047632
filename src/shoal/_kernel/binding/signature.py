"""A kernel's parameters: their annotations, and how a call's arguments bind to them."""

import contextlib
import inspect
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from shoal._errors import ArgumentTypeError, CompileError, suggestion
from shoal._frontend.structures import Structure
from shoal._ir.annotations import Annotation
from shoal._kernel.binding import hints
from shoal._kernel.options import OPTION_NAMES
from shoal._kernel.recent import Recent
from shoal._runtime.transcript import Origin

_Kind = inspect.Parameter
_MOST_BINDINGS = 64


class Parameter(NamedTuple):
    """A parameter of a kernel, or one item of its `*args`, of its `**kwargs` or of a structure.

    One that has a `structure` has no value of its own. The parameters of its items follow it.
    """

    name: str
    annotation: Annotation
    by_keyword: bool
    structure: Structure | None = None


Parameters = tuple[Parameter, ...]


class Signature:
    """Parameters, which take their values in order unless a subclass says otherwise.

    A call with `arity` values and no keywords needs no binding, and has `parameters`.
    """

    def __init__(self, parameters: Parameters) -> None:
        self.parameters, self.arity = parameters, len(parameters)

    def bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Parameters, tuple[Any, ...]]:
        """A parameter for each value, and the values. Like calls get the very same parameters."""
        return self.parameters, args

    def converted(
        self, values: Sequence[Any], origins: Mapping[int, Origin]
    ) -> tuple[Sequence[Any], Mapping[int, Origin]]:
        """Bound values as the code needs them, and the origins of those that may change."""
        return values, origins


class FunctionSignature(Signature):
    """A function's parameters. Annotations may use its globals, and the names in `scope`."""

    def __init__(
        self, function: FunctionType, scope: dict[str, Any], given: inspect.Signature | None = None
    ) -> None:
        self._name = function.__name__
        self._python = given or inspect.signature(function, follow_wrapped=False)
        declared = self._python.parameters.values()
        if "out" in self._python.parameters:
            raise CompileError(
                f"{self._name} has a parameter named `out`, which a call reserves for where the "
                "results go. Rename it."
            )
        self._parameters = {
            p.name: Parameter(
                p.name, hints.of_parameter(function, p, scope), p.kind >= _Kind.KEYWORD_ONLY
            )
            for p in declared
        }
        super().__init__(tuple(self._parameters.values()))
        if any(p.kind > _Kind.POSITIONAL_OR_KEYWORD for p in declared):
            self.arity = -1
        self._defaults = [p.default for p in declared]
        self.defaults = {p.name: p.default for p in declared if p.default is not p.empty}
        self._bindings: Recent[tuple[Parameters, Callable[[Any], Any]]] = Recent(_MOST_BINDINGS)

    def bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Parameters, tuple[Any, ...]]:
        key = (len(args), *kwargs)
        parameters, pick = self._bindings.get(key) or self._bindings.put(key, self._binding(*key))
        return parameters, pick((*self._defaults, *args, *kwargs.values()))

    @staticmethod
    def annotated(function: FunctionType) -> inspect.Signature:
        """A function's own, with the annotations that are kept as text evaluated if they can be."""
        with contextlib.suppress(CompileError):
            return FunctionSignature(function, {}).declared()
        return inspect.signature(function, follow_wrapped=False)

    def declared(self) -> inspect.Signature:
        """Python's own, with the annotations as they were understood."""
        declared = self._python.parameters.values()
        return inspect.Signature(
            [p.replace(annotation=self._parameters[p.name].annotation) for p in declared]
        )

    def _binding(self, count: Any, *keywords: Any) -> tuple[Parameters, Callable[[Any], Any]]:
        """What picks the values from among the defaults, the arguments and the keywords' values."""
        first = len(self._defaults)
        kwargs = dict(zip(keywords, itertools.count(first + count), strict=False))
        try:
            given = self._python.bind(*range(first, first + count), **kwargs).arguments
        except TypeError as error:
            raise ArgumentTypeError(self._complaint(error, kwargs)) from None
        places: list[tuple[Parameter, int]] = []
        for default, (name, parameter) in enumerate(self._parameters.items()):
            kind = self._python.parameters[name].kind
            if kind is _Kind.VAR_POSITIONAL:
                items = enumerate(given.get(name, ()))
                places += ((parameter._replace(name=f"{name}[{n}]"), at) for n, at in items)
            elif kind is _Kind.VAR_KEYWORD:
                places += (
                    (parameter._replace(name=k), at) for k, at in given.get(name, {}).items()
                )
            else:
                places.append((parameter, given.get(name, default)))
        parameters, order = tuple(p for p, _ in places), [at for _, at in places]
        # An itemgetter gives a tuple only for several items, or for a slice.
        single = slice(order[0], order[0] + 1) if order else slice(0)
        pick = operator.itemgetter(*order) if order[1:] else operator.itemgetter(single)
        return self.parameters if parameters == self.parameters else parameters, pick

    def _complaint(self, error: TypeError, kwargs: dict[str, Any]) -> str:
        takes_any = any(p.kind is _Kind.VAR_KEYWORD for p in self._python.parameters.values())
        for name in kwargs:
            if name not in self._parameters and not takes_any:
                hint = suggestion(name, [*self._parameters, "out"])
                if name in OPTION_NAMES:
                    hint = f" Set it with {self._name}.options({name}=...)."
                return f"{self._name} has no argument {name!r}.{hint}"
        return f"{self._name}({', '.join(self._parameters)}) cannot be called so: {error}."
