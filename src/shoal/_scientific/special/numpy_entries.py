"""Enters the one special function that NumPy has too, which must work without SciPy."""

import numpy as np

from shoal._scientific.special import bessel
from shoal._scientific.special.forms import bound, enter, of_reals

enter(np.i0, of_reals("i0", bound(bessel.i, False, 0)))
