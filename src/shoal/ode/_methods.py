"""The one-step methods. All of this is compiled as a part of a kernel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shoal._frontend.library.factors import solver
from shoal._frontend.library.support import (
    blank,
    order,
    repeat,
    slope_error,
    stopped,
    varies,
    with_slope_of,
)
from shoal._gradients.transforms import jacfwd
from shoal.ode import _dop853_coefficients as dop853

Weights = Sequence[float]

# A dense output's weights are larger than a step's, and must not overflow where those did not.
_HEADROOM = 32
# Where stiffness spoils DOP853's interpolant, its error is 0.0012 of its last term's coefficient.
# Elsewhere that overstates the error, so it may be 100 tolerances.
_DOP853_LAST_TERM = 0.0012 / 100


class System(NamedTuple):
    """One sample's equations and tolerances. `jacobian` may be None.

    If `f` then `is_smooth`, it is differentiated. If the solve is, `judges_slopes` says whether the
    errors of the state's tangents count too.

    With an `atol` near 0, `floor` is the rounding error of a state that underflows, and `ignored`
    marks the components whose error does not count. Otherwise they are None.
    """

    f: Callable[[Any, Any], Any]
    jacobian: Any
    rtol: Any
    atol: Any
    epsilon: float
    floor: Any
    is_smooth: bool
    ignored: Any = None
    judges_slopes: Any = False

    def tolerance(self, size: Any) -> Any:
        """The error that is allowed in each component of a state of this `size`."""
        tolerance = self.atol + self.rtol * size
        return tolerance if self.floor is None else np.maximum(tolerance, self.floor)

    def error(
        self, estimate: Callable[[Any], Any], y: Any, following: Any, blur: Any = None
    ) -> Any:
        """The square of a step's error, from an `estimate` that takes the function for a norm."""
        size = _size(y, following) if blur is None else _size(y, following) + blur
        found = estimate(lambda error: self.norm(error, size))
        if not order():
            return found

        def norm_of_slopes(error: Any) -> Any:
            parts = (np.real, np.imag) if np.iscomplexobj(y) else (np.real,)
            squares = [
                slope_error(part(error), part(y), part(following), self.atol, self.rtol)
                for part in parts
            ]
            return np.sum(sum(squares)) / len(y)

        # Slopes that overflow must not stop the solve.
        of_slopes = estimate(norm_of_slopes)
        return stopped(of_slopes if self.judges_slopes & (found < of_slopes < math.inf) else found)

    def norm(self, error: Any, size: Any) -> Any:
        """The square of an error's norm, in the tolerances of a state of this `size`."""
        tolerance = self.tolerance(size)
        if self.ignored is not None:
            tolerance = np.where(self.ignored, math.inf, tolerance)
        # A reciprocal does not wait for the error, but would overflow near the floor.
        ratios = error * (1 / tolerance) if self.floor is None else error / tolerance
        return np.sum((ratios * np.conj(ratios)).real) / len(ratios)


class TimeStep(NamedTuple):
    """A step from `t` to `target`, of the length `h`."""

    t: Any
    target: Any
    h: Any

    def time_at(self, theta: Any) -> Any:
        """The time at a fraction of the step. At 1 it is the target, which `t + h` may pass."""
        time = self.target if theta == 1 else self.t + theta * self.h
        return with_slope_of(time, self.t + theta * self.h) if order() and varies(theta) else time


class Trial(NamedTuple):
    """An attempted step. `error` is the square of the error norm, and good if it is below 1.

    `solve` has the factorised matrix of an implicit method.
    """

    y: Any
    slope: Any
    error: Any
    stages: list[Any]
    solve: Any = None


class Interpolant(NamedTuple):
    """A step's dense output: `at` gives the state at a fraction of the step.

    `error` is as in `Trial`, or None if the step's own error covers the interpolant too.
    """

    at: Callable[[Any], Any]
    error: Any


def combine(weights: Weights, stages: Sequence[Any]) -> Any:
    terms = [weight * stage for weight, stage in zip(weights, stages, strict=False) if weight]
    return sum(terms[1:], terms[0]) if terms else 0 * stages[0]


def _shrunken_terms(rows: Sequence[Weights], stages: Sequence[Any]) -> list[Any]:
    return [combine([weight / _HEADROOM for weight in row], stages) for row in rows]


def _size(y: Any, following: Any) -> Any:
    return np.maximum(np.abs(y), np.abs(following))


@dataclass(frozen=True, eq=False)
class RungeKutta:
    """An explicit method whose last stage is the slope at the end of the step.

    Row i of `dense` has the stages' weights in the coefficient of theta ** (i + 2). With no
    `errors` the step is fixed.
    """

    nodes: Weights
    stages: Sequence[Weights]
    errors: Weights
    dense: Sequence[Weights]
    error_order: int
    dense_evaluations: int = 0
    outruns_solution = is_implicit = False

    def evaluations(self, system: System, y: Any) -> int:
        return len(self.stages)

    def attempt(self, system: System, step: TimeStep, y: Any, slope: Any) -> Trial:
        stages, h = [slope], step.h
        for node, row in zip(self.nodes, self.stages, strict=True):
            following = y + h * combine(row, stages)
            stages.append(system.f(step.time_at(node), following))
        return Trial(following, stages[-1], self.error(system, y, following, stages, h), stages)

    def error(self, system: System, y: Any, following: Any, stages: list[Any], h: Any) -> Any:
        if not self.errors:
            return 0.0
        return system.error(lambda norm: norm(h * combine(self.errors, stages)), y, following)

    def interpolant(self, system: System, step: TimeStep, y: Any, trial: Trial) -> Interpolant:
        """The dense output, of the same order as the solution whose error the step measures.

        So its error is like the step's, and needs no test of its own.
        """
        terms = _shrunken_terms(self.dense, trial.stages)

        def at(theta: Any) -> Any:
            total = terms[-1]
            for term in terms[-2::-1]:
                total = term + theta * total
            return y + (step.h * theta) * (trial.stages[0] + (_HEADROOM * theta) * total)

        return Interpolant(at, None)


class Dop853(RungeKutta):
    """Dormand and Prince's method of order 8, with its own error estimate and dense output."""

    def error(self, system: System, y: Any, following: Any, stages: list[Any], h: Any) -> Any:
        def estimate(norm: Any) -> Any:
            fifth = norm(h * combine(dop853.FIFTH_ORDER_ERROR, stages))
            third = norm(h * combine(dop853.THIRD_ORDER_ERROR, stages))
            is_scaled = fifth > 0 and third < math.inf
            return fifth * (fifth / (fifth + 0.01 * third)) if is_scaled else fifth

        return system.error(estimate, y, following)

    def interpolant(self, system: System, step: TimeStep, y: Any, trial: Trial) -> Interpolant:
        stages, h = list(trial.stages), step.h
        for node, row in zip(dop853.NODES[12:], dop853.STAGES[12:], strict=True):
            stages.append(system.f(step.time_at(node), y + h * combine(row, stages)))
        rise = trial.y - y
        terms = [rise, h * stages[0] - rise, 2 * rise - h * (trial.slope + stages[0])]
        terms += [(_HEADROOM * h) * term for term in _shrunken_terms(dop853.DENSE, stages)]
        error = system.error(lambda norm: norm(terms[-1] * _DOP853_LAST_TERM), y, trial.y)
        # An interpolant that passes does not affect the next step's size, which is then SciPy's.
        return Interpolant(_alternating(y, terms), 0.0 if error < 1 else error)


def _alternating(y: Any, terms: list[Any]) -> Any:
    """y + theta (a + (1 - theta) (b + theta (c + ...)))."""

    def at(theta: Any) -> Any:
        total = terms[-1]
        for level in range(len(terms) - 2, -1, -1):
            total = terms[level] + (theta if level % 2 else 1 - theta) * total
        return y + theta * total

    return at


# Hairer and Wanner's RODAS: order 4, stiffly accurate and L-stable.
_GAMMA = 0.25
# Written out, the evaluations for a Jacobian share the terms that a component does not change.
_MOST_COLUMNS_WRITTEN_OUT = 24
_RODAS_NODES = (0.386, 0.21, 0.63, 1.0, 1.0)
_RODAS_TIME_WEIGHTS = (0.25, -0.1043, 0.1035, -0.0362, 0, 0)
_FIFTH_STAGE = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895)
_RODAS_STAGES = (
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _FIFTH_STAGE,
    (*_FIFTH_STAGE, 1),
)
# fmt: off
_RODAS_COUPLINGS = (
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616),
    (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136,
     -6.058818238834054),
)
_RODAS_DENSE = (
    (10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823,
     1.025137723295662),
    (-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386,
     -6.594389125716872),
)
# fmt: on


# Where an interpolant is tested, and by how many tolerances it may be off there.
_RODAS_PROBES, _RODAS_ALLOWANCE = (0.27, 0.71), 2


class Rodas:
    """A Rosenbrock method for stiff equations, which solves with one Jacobian for each step."""

    errors = is_implicit = True
    error_order = 3
    dense_evaluations = len(_RODAS_PROBES)
    # A stiff component is right at the end of a step of any length, whatever it does in between.
    outruns_solution = True

    def evaluations(self, system: System, y: Any) -> int:
        return 7 + (len(_real_parts(y)) if system.jacobian is None and not system.is_smooth else 0)

    def attempt(self, system: System, step: TimeStep, y: Any, slope: Any) -> Trial:
        t, h = step.t, step.h
        solve = _implicit_solver(system, t, y, slope, h)
        later = step.time_at(stopped(min(1.0, math.sqrt(system.epsilon * (1 + abs(t / h))))))
        drift = (system.f(later, y) - slope) * (h / (later - t))
        stages = [solve(slope + _RODAS_TIME_WEIGHTS[0] * drift)]
        rows = zip(
            _RODAS_NODES, _RODAS_STAGES, _RODAS_COUPLINGS, _RODAS_TIME_WEIGHTS[1:], strict=True
        )
        for node, row, coupling, time_weight in rows:
            point = y + combine(row, stages)
            side = system.f(step.time_at(node), point) + combine(coupling, stages) * (1 / h)
            stages.append(solve(side + time_weight * drift if time_weight else side))
        following = point + stages[-1]
        error = system.error(lambda norm: norm(stages[-1]), y, following)
        return Trial(following, system.f(step.target, following), error, stages, solve)

    def interpolant(self, system: System, step: TimeStep, y: Any, trial: Trial) -> Interpolant:
        """The dense output, whose error is what an implicit step would add to obey the ODE."""
        rise, (bend, twist) = trial.y - y, [combine(row, trial.stages) for row in _RODAS_DENSE]
        at, errors = _alternating(y, [rise, bend, twist]), []
        # No step is short enough to remove what the rounding of time does to f. A share
        # of the rise beyond 1% would hide a jump.
        blur = min(system.epsilon * abs(step.t / step.h), 0.01) * np.abs(rise) / system.rtol
        for theta in _RODAS_PROBES:
            slope = (rise + (1 - 2 * theta) * bend + theta * (2 - 3 * theta) * twist) * (1 / step.h)
            defect = system.f(step.time_at(theta), at(theta)) - slope
            errors.append(trial.solve(defect))
        error = system.error(lambda norm: sum([norm(each) for each in errors]), y, trial.y, blur)
        return Interpolant(at, error / (len(errors) * _RODAS_ALLOWANCE**2))


def _implicit_solver(system: System, t: Any, y: Any, slope: Any, h: Any) -> Callable[[Any], Any]:
    def solver_for(jacobian: Any) -> Callable[[Any], Any]:
        # A zero pivot fails no sample: the step is then not finite, and shrinks.
        return solver(np.eye(len(jacobian)) / (_GAMMA * h) - jacobian, lambda pivot: None)

    def jacobian_of(f: Callable[[Any], Any], parts: Callable[[Any], Any]) -> Any:
        def by_differences(is_written_out: bool) -> Any:
            shifts = stopped(_shifts(system, y, slope, h))
            shifts = np.tile(shifts, 2) if np.iscomplexobj(y) else shifts
            return _differences(f, parts(y), parts(slope), shifts, is_written_out)

        if not system.is_smooth:
            return by_differences(len(parts(y)) <= _MOST_COLUMNS_WRITTEN_OUT)
        exact = jacfwd(f)(parts(y))
        # So it is for sqrt(y) at 0, and for 1 / (1 + exp(y)) where exp overflows.
        if stopped(not np.all(np.isfinite(exact))):
            exact = np.where(np.isfinite(exact), exact, by_differences(False))
        return exact

    if system.jacobian is not None:
        return solver_for(system.jacobian(t, y))
    if not np.iscomplexobj(y):
        return solver_for(jacobian_of(lambda v: system.f(t, v), lambda v: v))

    # A function such as abs(y) has no complex derivative, so the parts are taken separately.
    def joined(v: Any) -> Any:
        return v[: len(y)] + 1j * v[len(y) :]

    def f(v: Any) -> Any:
        return _real_parts(system.f(t, joined(v)))

    solve = solver_for(jacobian_of(f, _real_parts))
    return lambda side: joined(solve(_real_parts(side)))


def _real_parts(v: Any) -> Any:
    return np.concatenate([v.real, v.imag]) if np.iscomplexobj(v) else v


def _shifts(system: System, y: Any, slope: Any, h: Any) -> Any:
    """How far to move each component for a Jacobian by finite differences.

    A component near 0 is still moved enough to show above the rounding of f.
    """
    size, root = _size(y, h * slope), math.sqrt(system.epsilon)
    if system.floor is not None:  # nothing else says how large a component that is 0 may be
        size = np.where(size > 0, size, np.max(size))
    scale = system.tolerance(size)
    least = 1000 * system.epsilon * len(y) * np.max(np.abs(h * slope) / scale)
    # A huge atol says that a component's error is of no interest, and nothing about its size.
    scale = np.minimum(scale, np.maximum(size, 1))
    shifts = np.maximum(root * np.abs(y), max(least, root) * scale)
    return np.maximum(shifts, float(np.finfo(size.dtype).tiny))


def _differences(
    f: Callable[[Any], Any], y: Any, slope: Any, shifts: Any, is_written_out: bool
) -> Any:
    shifted = y + shifts
    inverses = 1 / (shifted - y)

    def column(i: Any) -> Any:
        return (f(np.where(np.arange(len(y)) == i, shifted, y)) - slope) * inverses[i]

    if is_written_out:
        return np.array([column(i) for i in tuple(range(len(y)))]).T
    jacobian = blank((len(y), len(y)), y.dtype)

    def fill(i: Any) -> None:
        jacobian[:, i] = column(i)

    repeat(len(y), fill)
    return jacobian


# fmt: off
METHODS: dict[str, Any] = {
    # Dormand and Prince, with Shampine's dense output.
    "RK45": RungeKutta(
        nodes=(1/5, 3/10, 4/5, 8/9, 1, 1),
        stages=(
            (1/5,),
            (3/40, 9/40),
            (44/45, -56/15, 32/9),
            (19372/6561, -25360/2187, 64448/6561, -212/729),
            (9017/3168, -355/33, 46732/5247, 49/176, -5103/18656),
            (35/384, 0, 500/1113, 125/192, -2187/6784, 11/84),
        ),
        errors=(-71/57600, 0, 71/16695, -71/1920, 17253/339200, -22/525, 1/40),
        dense=(
            (-8048581381/2820520608, 0, 131558114200/32700410799, -1754552775/470086768,
             127303824393/49829197408, -282668133/205662961, 40617522/29380423),
            (8663915743/2820520608, 0, -68118460800/10900136933, 14199869525/1410260304,
             -318862633887/49829197408, 2019193451/616988883, -110615467/29380423),
            (-12715105075/11282082432, 0, 87487479700/32700410799, -10690763975/1880347072,
             701980252875/199316789632, -1453857185/822651844, 69997945/29380423),
        ),
        error_order=4,
    ),
    # Tsitouras.
    "Tsit5": RungeKutta(
        nodes=(0.161, 0.327, 0.9, 0.9800255409045097, 1, 1),
        stages=(
            (0.161,),
            (-0.008480655492356989, 0.335480655492357),
            (2.8971530571054935, -6.359448489975075, 4.3622954328695815),
            (5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525),
            (5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401,
             -0.028269050394068383),
            (0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081,
             2.324710524099774),
        ),
        errors=(-0.001780011052225777, -0.0008164344596567469, 0.007880878010261995,
                -0.1447110071732629, 0.5823571654525552, -0.45808210592918697, 1/66),
        dense=(
            (-2.763706197274826, 0.1317, 3.9302962368947516, -12.411077166933676,
             37.50931341651104, -27.896526289197286, 1.5),
            (2.9132554618219126, -0.2234, -5.941033872131505, 30.33818863028232,
             -88.1789048947664, 65.09189467479366, -4),
            (-1.0530884977290216, 0.1017, 2.490627285651253, -16.548102889244902,
             47.37952196281928, -34.87065786149661, 2.5),
        ),
        error_order=4,
    ),
    "DOP853": Dop853(
        dop853.NODES[:12], dop853.STAGES[:12], dop853.FIFTH_ORDER_ERROR, dense=(), error_order=7,
        dense_evaluations=3,
    ),
    # The classical method, with the cubic through both ends' values and slopes.
    "RK4": RungeKutta(
        nodes=(1/2, 1/2, 1, 1),
        stages=((1/2,), (0, 1/2), (0, 0, 1), (1/6, 1/3, 1/3, 1/6)),
        errors=(),
        dense=((-3/2, 1, 1, 1/2, -1), (2/3, -2/3, -2/3, -1/3, 1)),
        error_order=4,
    ),
    "Rodas": Rodas(),
}
# fmt: on
