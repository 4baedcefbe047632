"""Numba: the function inlined in a loop over the samples, or in one CUDA thread for each."""

import ast
import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from benchmarks.broad import source
from benchmarks.broad.problems import Argument, Problem, answer, sample_count
from benchmarks.model import Job

BLOCK_SIZES = (64, 256)
LOOP = "for i in range(len(out)):"
THREAD = "i = cuda.grid(1)\n    if i < len(out):"


def jobs(
    problem: Problem, arguments: list[Argument], device: str, fastmath=False, by_loops=False
) -> list[Job]:
    """One job for each setting. They share their arrays."""
    if by_loops:
        if not problem.by_loops:
            raise NotImplementedError("the kernel has no second version")
        problem = dataclasses.replace(problem, function=problem.by_loops)
    n, one = sample_count(arguments), problem.interpret(1)[0]
    batch = compiled(problem, arguments, device, fastmath)
    shape, shared_float = (n, *one.shape[1:]), np.float32 if problem.is_float32 else float
    if device == "cpu":
        out, fetch = np.empty(shape, one.dtype), np.array
        values = [a.value.copy() if a.is_writable else a.value for a in arguments]
        launches = [batch]
    else:
        cuda = _cuda()
        out, fetch = cuda.device_array(shape, one.dtype), lambda array: array.copy_to_host()
        values = [a.value if a.role == "shared" else cuda.to_device(a.value) for a in arguments]
        launches = [batch[-(-n // size), size] for size in BLOCK_SIZES]
    values = [shared_float(value) if type(value) is float else value for value in values]
    return [
        Job(
            functools.partial(launch, out, *values), lambda _: answer(out, arguments, values, fetch)
        )
        for launch in launches
    ]


def compiled(problem: Problem, arguments: list[Argument], device: str, fastmath: bool) -> Any:
    """Numba's function of the result's array and the arguments, for the whole batch."""
    if device == "cpu":
        # Where nothing allocates, reference counts would only slow the views of rows.
        options = {"error_model": "numpy", "fastmath": fastmath, "_nrt": problem.allocates}
        jit = functools.partial(numba.njit, **options)
        inline, names = jit(forceinline=True), {}
    else:
        names = {"cuda": _cuda()}
        jit = functools.partial(names["cuda"].jit, fastmath=fastmath)
        inline = jit(device=True)
    names["interp"] = inline(interp)
    names["sample"] = inline(adapted(problem, arguments, device, names))

    one = problem.interpret(1)[0]
    stores = [f"out[i, {k}] = result[{k}]" for k in range(one.size)]
    lines = [f"result = sample({', '.join(map(_loaded, arguments))})"]
    lines += stores if one.ndim > 1 else ["out[i] = result"]
    header = f"def batch(out, {', '.join(f'{argument.name}_' for argument in arguments)}):"
    opening = f"{header}\n    {LOOP if device == 'cpu' else THREAD}"
    return jit()(source.define("\n        ".join([opening, *lines]), names))


def adapted(problem: Problem, arguments: list[Argument], device: str, names: dict) -> Callable:
    atomic = {a.name for a in arguments if a.role == "Accumulator" and device == "cuda"}
    tree = _Adapter(atomic, problem.is_float32).visit(source.parse(problem.function, arguments))
    return source.define(ast.unparse(tree), {**problem.function.__globals__, **names})


def interp(x, xs, ys):
    """`np.interp` of one number. Numba's own allocates on the CPU, and is missing on CUDA."""
    low, high = 0, len(xs) - 1
    if x <= xs[low]:
        return ys[low]
    if x >= xs[high]:
        return ys[high]
    while high - low > 1:
        middle = (low + high) >> 1
        if xs[middle] <= x:
            low = middle
        else:
            high = middle
    return ys[low] + (x - xs[low]) * (ys[high] - ys[low]) / (xs[high] - xs[low])


def _loaded(argument: Argument) -> str:
    """The text of one sample's value. A Vec or a Mat becomes tuples, which stay in registers."""

    def nested(index: str, shape: tuple[int, ...]) -> str:
        if not shape:
            return f"{argument.name}_[{index}]"
        return f"({', '.join(nested(f'{index}, {k}', shape[1:]) for k in range(shape[0]))},)"

    if not argument.is_per_sample:
        return f"{argument.name}_"
    return nested("i", argument.value.shape[1:] if argument.role == "array" else ())


@functools.cache
def _cuda() -> Any:
    if not hasattr(np, "row_stack"):  # numba-cuda still imports what NumPy 2.5 removed
        np.row_stack = np.vstack
    from numba import cuda

    warnings.filterwarnings("ignore", "Grid size")
    return cuda


class _Adapter(ast.NodeTransformer):
    """Makes the changes that a user would: atomic sums, a scalar interp and float32 constants."""

    def __init__(self, atomic: set[str], is_float32: bool) -> None:
        self.atomic, self.is_float32 = atomic, is_float32

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        target = self.generic_visit(node).target
        if not isinstance(target, ast.Subscript) or ast.unparse(target.value) not in self.atomic:
            return node
        template = f"cuda.atomic.add({{}}, {{}}, {'-' if isinstance(node.op, ast.Sub) else ''}{{}})"
        return source.statements(template, target.value, target.slice, node.value)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return self._narrowed(node) if isinstance(node.value, float) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        name = ast.unparse(node)
        if name == "np.interp":
            return source.expression("interp")
        return self._narrowed(node) if name in ("math.pi", "math.tau", "math.e") else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return source.expression("np.float32") if self.is_float32 and node.id == "float" else node

    def _narrowed(self, node: ast.expr) -> ast.expr:
        return source.expression("np.float32({})", node) if self.is_float32 else node
