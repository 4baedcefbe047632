"""CVODE's BDF method, with the slope and its exact Jacobian in C, and no Python in the loop.

The compiler must find SUNDIALS 7 and KLU, as through CPATH, LIBRARY_PATH and LD_LIBRARY_PATH.
"""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import sympy

from benchmarks.ode.arms import on_one_thread

try:
    _version = ctypes.create_string_buffer(32)
    ctypes.CDLL("libsundials_core.so.7").SUNDIALSGetVersion(_version, len(_version))
except OSError as error:
    raise ImportError(error) from None
VERSION = _version.value.decode()
LIBRARIES = "-lsundials_cvode", "-lsundials_core", "-lsundials_sunlinsolklu"


def settings(contest):
    return ("band" if len(contest.problem.start) > 50 else "dense"), "KLU"


def c_function(name, expressions, state, args):
    shared, results = sympy.cse(expressions)
    lines = [f"const double {each} = y[{i}];" for i, each in enumerate(state)]
    lines += [f"const double {each} = p[{i}];" for i, each in enumerate(args)]
    lines += [f"const double {each} = {sympy.ccode(value)};" for each, value in shared]
    lines += [f"out[{i}] = {sympy.ccode(value)};" for i, value in enumerate(results)]
    head = f"static void {name}(const double *y, const double *p, double *restrict out) {{"
    return "\n".join([head, *lines, "}"])


def c_model(problem):
    """What cvode.c needs to know. The Jacobian's entries are listed column by column."""
    state, args, slopes = problem.in_symbols()
    used = [slope.free_symbols for slope in slopes]
    indices = range(len(state))
    places = [(i, j) for j in indices for i in indices if i == j or state[j] in used[i]]
    rows, columns = np.transpose(places)
    tables = {"ROWS": rows, "STARTS": np.searchsorted(columns, range(len(state) + 1))}
    sizes = {"SIZE": len(state), "ARGS": len(args), "ENTRIES": len(rows)}
    sizes["BAND"] = np.abs(rows - columns).max()
    lines = [f"#define {name} {size}" for name, size in sizes.items()]
    for name, table in tables.items():
        lines.append(f"static const int {name}[] = {{{', '.join(map(str, table))}}};")
    entries = [slopes[i].diff(state[j]) for i, j in places]
    lines += c_function("slope", slopes, state, args), c_function("entries", entries, state, args)
    return "\n".join(lines)


@functools.cache
def compiled(problem, setting):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.h").write_text(c_model(problem))
        source, library = Path(__file__).with_name("cvode.c"), f"{folder}/solve.so"
        flags = (
            "-O3",
            "-march=native",
            "-shared",
            "-fPIC",
            f"-I{folder}",
            f"-DUSE_{setting.upper()}",
        )
        subprocess.run(["cc", *flags, source, "-o", library, *LIBRARIES], check=True)
        solve = ctypes.CDLL(library).solve
    array = np.ctypeslib.ndpointer(float, flags="C")
    solve.argtypes = ctypes.c_int, array, array, *[ctypes.c_double] * 3
    return solve


def prepare(contest, setting, rtol):
    problem, (starts, args) = contest.problem, contest.samples()
    solve_in_place, args = compiled(problem, setting), np.column_stack(args)

    def solve():
        states = starts.copy()
        failed = solve_in_place(len(states), states, args, problem.end, rtol, rtol * problem.floor)
        return np.full_like(states, np.nan) if failed else states

    return on_one_thread(solve)
