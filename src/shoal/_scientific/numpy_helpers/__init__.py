"""NumPy's less basic functions, mostly as plain Python over the front end's own."""

import shoal._scientific.polynomials
import shoal._scientific.special.numpy_entries  # noqa: F401 (np.i0)
