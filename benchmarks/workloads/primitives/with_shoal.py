import numpy as np

import shoal
from benchmarks.model import Job


def prepare(problem, device):
    operation, x, mask = problem.inputs.values()
    # Like its peers on a GPU, it returns at once, and the timer then waits for the device.
    stream = None if device == "cpu" else shoal.Stream(device)
    if stream:
        x, mask = (shoal.asarray(array, stream=stream) for array in (x, mask))
    if operation == "indices":
        live = shoal.ActiveSet(len(x), stream=stream)
        return Job(
            run=lambda: live.update(mask),
            fetch=lambda _: live.indices[: int(live.count)].numpy(),
            reset=live.reset,
        )
    args = (x, mask) if operation == "compact" else (x,)
    function = getattr(shoal, operation)
    return Job(run=lambda: function(*args), fetch=np.asarray)
