"""Differential equations for whole ensembles, with SciPy's habits."""

from shoal.ode import _in_kernel  # noqa: F401 (tells the compiler of the solvers)
from shoal.ode._dense import DenseOutput
from shoal.ode._ivp import solve_ivp
from shoal.ode._sde import solve_sde
from shoal.ode._solution import Solution, Status

__all__ = ["DenseOutput", "Solution", "Status", "solve_ivp", "solve_sde"]
