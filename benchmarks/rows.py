"""The kinds of row that workloads share, each with the arms that it compares."""

from benchmarks import machine
from benchmarks.model import Arm, Case

SHOAL = Arm("shoal", "shoal")
EAGLE = Arm("eagle", "eagle")
FLOORS = {"cpu": Arm("Numba", "numba"), "cuda": Arm("CUDA", "cuda")}
PLACES = {"cpu": "One CPU thread", "cuda": "GPU, data on the device"}


def throughput(workload, detail, device, n, variant=(), eagle=(EAGLE,)) -> Case:
    """A warm call by every library. `eagle` lists the settings that may be its best."""
    arms = [SHOAL, *eagle, FLOORS[device]]
    if device == "cpu":
        arms.append(Arm("Numba tiled", "numba", options={"tiled": True}))
    return Case(workload, detail, PLACES[device], device, n, tuple(arms), variant)


def against_the_floor(workload, detail, device, n) -> Case:
    """A warm call beside Numba or hand-written CUDA alone."""
    return Case(workload, detail, PLACES[device], device, n, (SHOAL, FLOORS[device]))


def monte_carlo(workload, device, n) -> Case:
    """A warm call that draws random numbers. Its error is in standard errors."""
    peers = [FLOORS[device]]
    if device == "cpu":
        peers = [Arm("Numba", "numba", bits, {"bits": bits}) for bits in ("PCG64", "SFC64")]
        peers.append(Arm("Numba np.random", "numba", options={"bits": None}))
    return Case(workload, "", PLACES[device], device, n, (SHOAL, *peers))


def whole_call(workload, detail, device, n, variant=(), **eagle_options) -> Case:
    """A warm call with nothing bound beforehand, which is all that shoal's calls ever are."""
    arms = (
        SHOAL,
        Arm("eagle.simulate(kernel)", "eagle", options={"call": "kernel", **eagle_options}),
        Arm("eagle.simulate(plan)", "eagle", options={"call": "plan", **eagle_options}),
    )
    table = f"{PLACES[device]}: the whole call"
    return Case(workload, f"{detail}, whole call", table, device, n, arms, variant)


def first_call(workload, device, n, variant=()) -> Case:
    """The wait for a first answer, most of which is compilation."""
    whole = {"call": "kernel"}
    arms = [SHOAL, Arm("eagle", "eagle", options=whole)]
    if device == "cuda":
        # eagle prefers nvcc where there is one, but NVRTC is quicker.
        arms.append(Arm("eagle NVRTC", "eagle", "", whole, {"HAWK_DEVICE_COMPILER": "nvrtc"}))
    table = f"{PLACES[device]}: first call, empty cache"
    return Case(workload, "first call", table, device, n, tuple(arms), variant, cold=True)


def scaling(workload, detail, n, variant=()) -> Case:
    """shoal on every CPU against shoal on one, so that the ratio is the speed-up."""
    counts = sorted({machine.logical_cpus(), machine.physical_cores(), 1}, reverse=True)
    arms = tuple(Arm(f"shoal on {count}", "shoal", threads=count) for count in counts)
    detail = f"{detail}, threads" if detail else "threads"
    return Case(workload, detail, "CPU threads", "cpu", n, arms, variant)
