"""`solve_ivp` and `solve_sde` as a kernel calls them, for its one sample."""

import math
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
from shoal._frontend.values import NUMBERS, Array, Builtin, Kind, List, Record, describe
from shoal._ir.types import FLOAT32, FLOAT64
from shoal._kernel.options import NO_STEP_LIMIT
from shoal.ode import _ivp as ivp
from shoal.ode import _precision as precision
from shoal.ode import _sde as sde
from shoal.ode._ensemble import require_within
from shoal.ode._methods import METHODS
from shoal.ode._outputs import Setup
from shoal.ode._sample import solved_with_states
from shoal.ode._solution import Solution
from shoal.ode._stepping import Problem, integrate


@implements(ivp.solve_ivp)
def _solve_ivp(
    t: Tracer,
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    *,
    events: Any = None,
    args: Any = None,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    first_step: Any = None,
    max_step: Any = math.inf,
    jac: Any = None,
    **options: Any,
) -> Solution:
    with _refusing(t):
        ivp.require_method(method, jac, options)
        least = [
            float(ivp.tolerance(_known(t, x, 0.0), name).min())
            for x, name in ((rtol, "rtol"), (atol, "atol"))
        ]
        longest = ivp.positive(_known(t, max_step, math.inf), "max_step")
        if first_step is not None:
            ivp.positive(_known(t, first_step, 1.0), "first_step")
        if method == "RK4":
            first_step = max_step if first_step is None else first_step
            if _known(t, first_step, 1.0) == math.inf:
                raise ArgumentValueError(ivp.NO_FIXED_STEP)
        listed = None if events is None else tuple(_events(t, events))
    if isinstance(jac, (*arrays.ARRAYS, tuple, List)):
        jac = Builtin(lambda t, *_, matrix=jac: matrix)
    solve = _Solve(
        t,
        t_span,
        y0,
        t_eval,
        precision.Accuracy(least[0], least[1], longest, METHODS[method].is_implicit),
    )
    is_relative = least[1] < math.sqrt(np.finfo(solve.real).tiny)
    floor = ivp.rtol_floor(float(np.min(_known(t, rtol, 1.0))), solve.real)
    rtol = t.call(np.maximum, solve.widened(rtol), floor)
    problem = Problem(METHODS[method], fun, jac, listed or (), is_relative)
    settings = rtol, *map(solve.widened, (atol, first_step, max_step))
    return solve.run(integrate, problem, settings, args, options, listed is not None)


@implements(sde.solve_sde)
def _solve_sde(
    t: Tracer,
    drift: Any,
    diffusion: Any,
    t_span: Any,
    y0: Any,
    method: Any = "Euler",
    t_eval: Any = None,
    *,
    dt: Any,
    seed: Any,
    args: Any = None,
    **options: Any,
) -> Solution:
    with _refusing(t):
        sde.require_method(method)
        ivp.positive(_known(t, dt, 1.0), "dt")
    if not (isinstance(seed, Record) and seed.cls is Generator):
        t.refuse(f"In a kernel, seed is the kernel's own shoal.Rng, but this is {describe(seed)}.")
    solve = _Solve(t, t_span, y0, t_eval, sde.ACCURACY)
    if solve.is_complex:
        t.refuse("solve_sde needs a real y0. Split it into its two parts.")
    problem = sde.noisy_problem(drift, diffusion, method, solve.real, 0)
    return solve.run(sde.integrate_noisy, problem, (solve.widened(dt), seed), args, options, False)


class _Solve:
    """One sample's span, first state and times. It computes in `real`."""

    def __init__(self, t: Tracer, t_span: Any, y0: Any, t_eval: Any, accuracy: precision.Accuracy):
        self._t, self._y0 = t, arrays.as_array(t, y0)
        self._ends = () if isinstance(t_span, NUMBERS) else t.call(tuple, t_span)
        self._times = None if t_eval is None else arrays.as_array(t, t_eval)
        if len(self._ends) != 2 or not all(isinstance(end, NUMBERS) for end in self._ends):
            t.refuse("t_span is a pair of numbers (t0, t1).")
        if isinstance(self._y0, NUMBERS) or len(lengths.constant_shape(t, self._y0)) != 1:
            t.refuse("In a kernel, y0 is one sample's state: a vector, as in [1.0].")
        if self._times is not None and len(arrays.shape_of(t, self._times)) != 1:
            t.refuse("t_eval is one list of times.")
        floats = (kind_of(t, x) for x in (self._y0, *self._ends) if is_inexact(t, x))
        kind = kinds.promote_all(t, (t.weak_float, *floats))
        self.is_complex = kind.category == "c"
        self.real = self._result = FLOAT64 if kinds.real_kind(kind).dtype == FLOAT64 else FLOAT32
        known = [_known(t, x, None) for x in (*self._ends, self._times)]
        if known[2] is not None:
            with _refusing(t):
                require_within(known[:2], np.asarray(known[2], float), self._result)
        extent = precision.extent_of(*(None if x is None else np.asarray(x, float) for x in known))
        if not precision.float32_meets(accuracy, extent, flushes_subnormals=True):
            self.real = FLOAT64

    def widened(self, x: Any) -> Any:
        if isinstance(x, tuple | List):
            x = arrays.as_array(self._t, x)
        return None if x is None else self._t.call(self.real.type, x)

    def run(
        self, integrate: Any, problem: Any, settings: Any, args: Any, options: Any, has_events: bool
    ) -> Solution:
        t, max_steps = self._t, options.pop("max_steps", None)
        if options:
            t.refuse(
                f"A solve inside a kernel takes no {next(iter(options))}=. Set it on the kernel."
            )
        if not isinstance(args, tuple | List | None):
            t.refuse("args is a tuple with an entry for each parameter, as in (rho,).")
        state = np.result_type(self.real, np.complex64) if self.is_complex else self.real
        setup = Setup(self.real.type, state.type, self._result.type, self._result.type, ())
        limit = NO_STEP_LIMIT if max_steps is None else max_steps
        rest = limit, *settings, *map(self._argument, t.call(tuple, args or ()))
        outer, t.weak_float = t.weak_float, Kind(self.real, weak=True)
        try:
            given = *self._ends, self._y0, self._times
            end, y, status, steps, evaluations, *found, states = t.call(
                solved_with_states, integrate, problem, setup, *given, *rest
            )
        finally:
            t.weak_float = outer
        crossings: Any = [
            List(t.slot(tuple(found[at::2]))) if has_events else None for at in (0, 1)
        ]
        success = t.call(np.greater_equal, status, 0)
        return Solution(
            self._times, states, end, y, status, success, steps, evaluations, *crossings
        )

    def _argument(self, x: Any) -> Any:
        """No arithmetic on it alone may be less exact than the solve."""
        is_real = isinstance(x, (*NUMBERS, Array)) and kind_of(self._t, x).category == "f"
        is_narrow = is_real and kind_of(self._t, x).dtype.itemsize < self.real.itemsize
        return self.widened(x) if is_narrow and not isinstance(x, float) else x


def _events(t: Tracer, events: Any) -> Iterator[Any]:
    for event in t.call(tuple, events) if isinstance(events, tuple | List) else (events,):
        settings = (t.call(getattr, event, name, 0) for name in ("terminal", "direction"))
        yield ivp.event_of(event, *map(kinds.known, settings))


def _known(t: Tracer, x: Any, otherwise: Any) -> Any:
    return constants.export_value(t, x) if constants.is_constant(t, x) else otherwise


@contextmanager
def _refusing(t: Tracer) -> Iterator[None]:
    try:
        yield
    except ArgumentValueError as error:
        t.refuse(str(error))
