"""eagle: a kernel takes one step, and updates the state arrays in place until each sample stops."""

import functools
import importlib
import threading

import eagle
import numpy as np

from benchmarks.model import Job


def job(kernel, device: str, state, inputs, answer, call="bound", **settings) -> Job:
    """Run `kernel` from the host arrays in `state`. `answer` names those that hold the answer.

    `call` says what is done before the clock starts: building and binding ("bound"), building
    only ("plan") or nothing ("kernel"). `settings` are options of `eagle.simulate`.
    """
    xp = importlib.import_module("numpy" if device == "cpu" else "cupy")
    start = {name: xp.asarray(np.ascontiguousarray(array)) for name, array in state.items()}
    live = {name: array.copy() for name, array in start.items()}
    inputs = {k: xp.array(v) if isinstance(v, np.ndarray) else v for k, v in inputs.items()}
    arguments = {**live, **inputs, **settings}

    precision = state[answer[0]].dtype.name
    if call == "kernel":
        model, arguments["scalar_type"] = kernel, precision
    else:
        target = "host" if device == "cpu" else "cuda"
        model = eagle.deploy(kernel, targets=(target,), scalar_type=precision)
    bound = eagle.simulation(model, **arguments) if call == "bound" else None

    def reset():
        _wait_for_host_builds()
        if bound is not None:
            bound.reset()
        for name, array in start.items():
            live[name][...] = array

    def fetch(result):
        if not result.done:
            raise RuntimeError(f"eagle stopped with status {result.status!r}")
        columns = [result[name] if device == "cpu" else result[name].get() for name in answer]
        return np.stack(columns, axis=1)

    run = functools.partial(eagle.simulate, model, **arguments) if bound is None else bound.run
    return Job(run, fetch, reset)


def _wait_for_host_builds() -> None:
    # Given a kernel and a GPU, eagle also builds for the CPU, on a thread that outlives the call.
    for thread in threading.enumerate():
        if thread.name == "eagle-host-build":
            thread.join()
