"""What each library needs installed. The modules here turn a library's kernel into a `Job`."""

from importlib.util import find_spec

# Modules that a library would otherwise import during its first call are listed too, so that
# "first call" times no library's imports.
_EAGLE = ("eagle", "eagle.diff", "eagle.registry", "hawk", "hawk.artifact", "hawk.compile")
_MODULES = {
    ("shoal", "cpu"): ("shoal", "shoal._backends.cpu.backend"),
    ("shoal", "cuda"): ("shoal", "cuda.bindings.driver", "cuda.bindings.nvrtc", "cuda.pathfinder"),
    ("eagle", "cpu"): _EAGLE,
    ("eagle", "cuda"): (*_EAGLE, "aether", "cupy", "cuda.bindings.nvrtc"),
    ("numba", "cpu"): ("numba",),
    ("cuda", "cuda"): ("cupy",),
    ("cupy", "cuda"): ("cupy",),
    ("torch", "cuda"): ("torch",),
    ("numpy", "cpu"): ("numpy",),
}


def modules(library: str, device: str) -> tuple[str, ...]:
    return _MODULES[library, device]


def missing(library: str, device: str) -> str:
    """The first package that the library needs and that is not installed, or nothing."""
    packages = (module.partition(".")[0] for module in modules(library, device))
    return next((package for package in packages if find_spec(package) is None), "")
