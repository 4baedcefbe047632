"""The methods, by the names that callers give."""

from typing import Any

from shoal.ode._methods.bdf import Bdf
from shoal.ode._methods.explicit import Dop853, Vern9
from shoal.ode._methods.radau import Radau
from shoal.ode._methods.rodas import Rodas
from shoal.ode._methods.tableaus import Rk4, Rk23, Rk45, Tsit5

METHODS: dict[str, Any] = {
    "RK45": Rk45,
    "RK23": Rk23,
    "Tsit5": Tsit5,
    "DOP853": Dop853,
    "Vern9": Vern9,
    "RK4": Rk4,
    "Rodas": Rodas,
    "Radau": Radau,
    "BDF": Bdf,
    "LSODA": Radau,
}
