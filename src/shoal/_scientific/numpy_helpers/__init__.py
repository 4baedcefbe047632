"""NumPy's less basic functions, mostly as plain Python over the front end's own."""

import shoal._scientific.polynomials  # noqa: F401 (np.polyfit and np.poly1d name no other package)
