"""`solve_ivp` and `solve_sde` as a kernel calls them, for its one sample."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from shoal._errors import ArgumentValueError
from shoal._frontend import arrays, constants, kinds, lengths
from shoal._frontend.derivatives.leaves import is_inexact, kind_of
from shoal._frontend.library.random import Generator
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import NUMBERS, Array, Builtin, List, Record, describe
from shoal._ir.types import FLOAT32, FLOAT64
from shoal._kernel.options import NO_STEP_LIMIT
from shoal.ode import _ivp as ivp
from shoal.ode import _sde as sde
from shoal.ode._host import precision
from shoal.ode._host.requests import callbacks_of, checked_dtype, positive, require_within
from shoal.ode._sample.calling import working_in
from shoal.ode._sample.noisy import integrate_noisy
from shoal.ode._sample.setup import Setup, in_width
from shoal.ode._sample.stepping import integrate
from shoal.ode._sample.whole import Sample
from shoal.ode._solution import Results

_LARGEST = sys.float_info.max


@implements(ivp.solve_ivp)
def _solve_ivp(t: Tracer, /, *given: Any, **named: Any) -> Results:
    request, options = _bound(t, ivp.solve_ivp, ivp.Request, given, named)
    rtol, atol, first_step = request.rtol, request.atol, request.first_step
    max_step = request.max_step
    with _refusing(t):
        method = ivp.method_of(request)
        if request.dense_output:
            t.refuse("A solve inside a kernel has no dense_output. Give its times as t_eval.")
        # A tolerance that is not known may be as tight as any.
        least = [
            float(ivp.tolerance(_known(t, x, 0.0), name).min())
            for x, name in ((rtol, "rtol"), (atol, "atol"))
        ]
        # Sizes that are not known are checked as if they were the largest.
        _, longest = ivp.step_sizes(
            method, *(_known(t, x, _LARGEST) for x in (first_step, max_step))
        )
        first_step = max_step if first_step is None and not method.is_adaptive else first_step
        accuracy = precision.Accuracy(least[0], least[1], longest, method.is_implicit)
        solve, (request, is_jac_called) = _Solve(t, request, accuracy), _with_matrices(t, request)
        problem = ivp.problem_of(request, is_jac_called, accuracy, solve.size, solve.state)
    floor = ivp.rtol_floor(accuracy._replace(rtol=float(np.min(_known(t, rtol, 1.0)))), solve.real)
    rtol = t.call(np.maximum, solve.converted(rtol), floor)
    settings = rtol, *map(solve.converted, (atol, first_step, max_step))
    return solve.run(integrate, problem, settings, options)


@implements(sde.solve_sde)
def _solve_sde(t: Tracer, /, *given: Any, **named: Any) -> Results:
    request, options = _bound(t, sde.solve_sde, sde.Request, given, named)
    with _refusing(t):
        sde.require_method(request.method)
        positive(_known(t, request.dt, 1.0), "dt")
        solve, seed = _Solve(t, request, sde.ACCURACY), request.seed
    if not (isinstance(seed, Record) and seed.cls is Generator):
        t.refuse(f"In a kernel, seed is the kernel's own shoal.Rng, but this is {describe(seed)}.")
    if solve.is_complex:
        t.refuse(sde.REAL_ONLY)
    problem = sde.noisy_problem((request.drift, request.diffusion), request.method, solve.real, 0)
    return solve.run(integrate_noisy, problem, (solve.converted(request.dt), seed), options)


def _bound(t: Tracer, solver: Any, request: Any, given: Any, named: Any) -> tuple[Any, Any]:
    """A call's request, and its options."""
    try:
        bound = inspect.signature(solver).bind(*given, **named)
    except TypeError as error:
        t.refuse(f"{solver.__name__} does not take these arguments: {error}.")
    bound.apply_defaults()
    options = bound.arguments.pop("options")
    return request(**bound.arguments), options


def _with_matrices(t: Tracer, request: ivp.Request) -> tuple[ivp.Request, bool]:
    """With its constant matrices as NumPy has them, and whether its `jac` is then a function."""
    changes = {name: _known(t, getattr(request, name), ...) for name in ("mass", "jac_sparsity")}
    for name in (name for name, value in changes.items() if value is ...):
        t.refuse(f"{name} must be a constant matrix. Divide by what varies in the function.")
    jac = request.jac
    if isinstance(jac, (*arrays.ARRAYS, tuple, List)):
        jac = _known(t, jac, Builtin(lambda t, *_, matrix=jac: matrix))
    is_called = jac is not None and not hasattr(jac, "shape") and not isinstance(jac, list | tuple)
    return request._replace(jac=jac, **changes), is_called


class _Solve:
    """One sample's span, first state, times and callbacks. It computes in `real`."""

    def __init__(self, t: Tracer, request: Any, accuracy: precision.Accuracy) -> None:
        self._t, self._y0, self._args = t, arrays.as_array(t, request.y0), request.args
        self._ends = () if isinstance(request.t_span, NUMBERS) else t.call(tuple, request.t_span)
        if len(self._ends) != 2 or not all(isinstance(end, NUMBERS) for end in self._ends):
            t.refuse("t_span is a pair of numbers (t0, t1).")
        if isinstance(self._y0, NUMBERS) or len(shape := lengths.constant_shape(t, self._y0)) != 1:
            t.refuse("In a kernel, y0 is one sample's state: a vector, as in [1.0].")
        self._times, self._stops = (self._listed(request, name) for name in ("t_eval", "tstops"))
        events = (
            t.call(tuple, request.events) if isinstance(request.events, List) else request.events
        )
        most = _known(t, request.max_events, describe(request.max_events))
        self._callbacks = callbacks_of(
            request._replace(events=events, max_events=most), self._attribute, lambda x, *_: x
        )
        floats = (kind_of(t, x) for x in (self._y0, *self._ends) if is_inexact(t, x))
        kind = kinds.promote_all(t, (t.weak_float, *floats))
        self.size, self.is_complex = shape[0], kind.category == "c"
        self._forced = checked_dtype(request.dtype)
        own = FLOAT64 if kinds.real_kind(kind).dtype == FLOAT64 else FLOAT32
        self.real = self._result = own if self._forced is None else self._forced
        known = [_known(t, x, None) for x in (*self._ends, self._times)]
        if known[2] is not None:
            require_within(known[:2], np.asarray(known[2], float), self._result)
        extent = precision.extent_of(*(None if x is None else np.asarray(x, float) for x in known))
        is_enough = precision.float32_meets(accuracy, extent, flushes_subnormals=True)
        if self._forced is None and not is_enough:
            self.real = FLOAT64
        self.state = in_width(self.real, self.is_complex)

    def converted(self, x: Any) -> Any:
        if isinstance(x, tuple | List):
            x = arrays.as_array(self._t, x)
        return None if x is None else self._t.call(self.real.type, x)

    def run(self, integrate: Any, problem: Any, settings: Any, options: Any) -> Results:
        t, max_steps = self._t, options.pop("max_steps", None)
        if options:
            t.refuse(
                f"A solve inside a kernel takes no {next(iter(options))}=. Set it on the kernel."
            )
        if not isinstance(self._args, tuple | List | None):
            t.refuse("args is a tuple with an entry for each parameter, as in (rho,).")
        types = self.real.type, self.state.type, self._result.type, self._result.type
        listed = (x if x is None else kind_of(t, x).dtype for x in (self._stops, self._times))
        setup = Setup(*types, (), self._callbacks, False, *precision.slacks(self.real, *listed))
        settings = NO_STEP_LIMIT if max_steps is None else max_steps, *settings
        args = tuple(map(self._argument, t.call(tuple, self._args or ())))
        sample = Sample(integrate, problem, setup, self._ends, self._y0, settings, args)
        outcome, values = t.call(
            working_in, self.real.type, Sample.solved_with_values, sample, self._times, self._stops
        )
        end, y, status, steps, (nfev, njev, nlu), crossings = outcome
        has_events = self._callbacks.events is not None
        events = (List(t.slot(each)) if has_events else None for each in crossings)
        success = t.call(np.greater_equal, status, 0)
        return Results(
            self._times, values, end, y, status, success, steps, nfev, *events, njev, nlu
        )  # type: ignore[call-arg]

    def _listed(self, request: Any, name: str) -> Any:
        t, given = self._t, getattr(request, name)
        times = None if given is None else arrays.as_array(t, given)
        if times is not None and len(arrays.shape_of(t, times)) != 1:
            t.refuse(f"In a kernel, {name} is one list of times.")
        return times

    def _attribute(self, event: Any, name: str) -> Any:
        if name == "reset":
            return self._t.call(getattr, event, name, None)
        return kinds.known(self._t.call(getattr, event, name, 0))

    def _argument(self, x: Any) -> Any:
        """No arithmetic on it alone may be less exact than the solve, or wider than is asked."""
        is_real = isinstance(x, (*NUMBERS, Array)) and kind_of(self._t, x).category == "f"
        if not is_real or isinstance(x, float):
            return x
        is_narrow = kind_of(self._t, x).dtype.itemsize < self.real.itemsize
        return self.converted(x) if is_narrow or self._forced is not None else x


def _known(t: Tracer, x: Any, otherwise: Any) -> Any:
    return constants.export_value(t, x) if constants.is_constant(t, x) else otherwise


@contextmanager
def _refusing(t: Tracer) -> Iterator[None]:
    try:
        yield
    except ArgumentValueError as error:
        t.refuse(str(error))
