"""Plain CUDA: the hand-written kernels of arrays.cu, launched through `shoal.cuda.Module`."""

import functools
from pathlib import Path

import shoal
from benchmarks.broad.problems import Argument, Problem, answer, sample_count
from benchmarks.broad.with_shoal import fetch
from benchmarks.model import Job

BLOCK_SIZES = (64, 128, 256)
# Where the Python leaves the algorithm open, each usual one is timed.
ALGORITHMS = {"sort": ("shell_sort", "heapsort")}


def jobs(problem: Problem, arguments: list[Argument], device: str) -> list[Job]:
    """One job for each algorithm and block size."""
    if device != "cuda" or not problem.allocates:
        raise NotImplementedError("it has only the kernels with arrays, on a GPU")
    n = sample_count(arguments)
    values = [shoal.asarray(a.value, device) if a.is_per_sample else a.value for a in arguments]

    def job(function: shoal.cuda.Function, block: int) -> Job:
        out = shoal.zeros(n, device=device)
        run = functools.partial(function, *values, out, n, grid=-(-n // block), block=block)
        return Job(run, lambda _: answer(out, arguments, values, fetch))

    settings = [job(function, block) for function in functions(problem) for block in BLOCK_SIZES]
    # The trial checks only the first against the other arms.
    first, *others = (each.fetch(each.run()) for each in settings)
    for other in others:
        if difference := problem.disagreement(other, first):
            raise ValueError(f"between its settings, {difference}")
    return settings


def functions(problem: Problem) -> list[shoal.cuda.Function]:
    module = shoal.cuda.Module(Path(__file__).with_name("arrays.cu").read_text())
    name = problem.function.__name__
    return [module[each] for each in ALGORITHMS.get(name, [name])]
