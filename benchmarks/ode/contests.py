"""What is compared with what, and the targets."""

from dataclasses import dataclass

import numpy as np

from benchmarks.ode import problems

CHECKED = 32


@dataclass(frozen=True)
class Contest:
    """A problem that shoal and a peer both solve. `target` is for the peer's time over shoal's.

    The peer runs with its fastest settings whose error is within `goal`.
    """

    title: str
    problem: problems.Problem
    count: int
    goal: float
    peer: str
    target: float | None = None
    dtype: str = "float64"
    device: str = "cpu"

    def samples(self):
        return self.problem.samples(self.count, self.dtype)

    def checked(self, *arrays):
        """The rows of the samples that are checked, which span the sweep."""
        places = np.linspace(0, self.count - 1, CHECKED).round().astype(int)
        return [array[places] for array in arrays]

    def checked_samples(self):
        """The first state and the arguments of each sample that is checked."""
        starts, args = self.problem.samples(self.count)
        return list(zip(*self.checked(starts, *args), strict=True))

    def error(self, ends, reference):
        """The largest error in any component of a checked sample. Every sample must be finite."""
        if not np.isfinite(ends).all():
            return np.inf
        (ends,) = self.checked(ends) if len(ends) == self.count else (ends,)
        sizes = np.maximum(np.abs(reference), self.problem.floor)
        return float(np.max(np.abs(ends - reference) / sizes))


def on_gpu(*fields, **named):
    return Contest(*fields, **named, device="cuda")


CONTESTS = {
    "cuda": {
        "lorenz": on_gpu("Lorenz", problems.LORENZ, 10**6, 1e-6, "CuBIE", 2),
        "lorenz32": on_gpu("Lorenz, float32", problems.LORENZ, 10**6, 1e-3, "CuBIE", 1, "float32"),
        "robertson": on_gpu("Robertson", problems.ROBERTSON, 10**6, 1e-5, "CuBIE", 1),
        "pollu": on_gpu("POLLU", problems.POLLU, 10**5, 1e-5, "CuBIE", 2),
        "diffrax": on_gpu("Lorenz", problems.LORENZ, 10**6, 1e-6, "diffrax"),
    },
    "cpu": {
        "kepler": Contest("Kepler", problems.KEPLER, 2048, 2e-11, "heyoka", 1),
        "kepler-loose": Contest("Kepler", problems.KEPLER, 2048, 2e-6, "heyoka"),
        "bodies": Contest("six bodies", problems.SIX_BODIES, 512, 1e-9, "heyoka", 1),
        "robertson": Contest("Robertson", problems.ROBERTSON, 2048, 1e-5, "CVODE"),
        "hires": Contest("HIRES", problems.HIRES, 1024, 1e-5, "CVODE"),
        "pollu": Contest("POLLU", problems.POLLU, 1024, 1e-5, "CVODE", 30),
        "brusselator": Contest("Brusselator", problems.BRUSSELATOR, 64, 1e-5, "CVODE", 3),
        "scipy": Contest("Lorenz", problems.LORENZ, 20_000, 1e-6, "SciPy"),
    },
}
# The most seconds that a first call may take.
FIRST_CALLS = {"POLLU": (problems.POLLU, 4), "Brusselator": (problems.BRUSSELATOR, 15)}
SMALLEST_KEPLER_ERROR = 1e-12
