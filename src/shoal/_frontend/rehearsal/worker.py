"""A script that makes pickled calls, writing a byte before and after each. It dies at a limit."""

import os
import pickle
import resource
import signal
import sys
from contextlib import suppress
from typing import Any


class _Calls(pickle.Unpickler):
    """A reader that imports none of the user's modules, which might do anything."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] not in {*sys.stdlib_module_names, "numpy", "scipy"}:
            sys.exit()
        return super().find_class(module, name)


def serve(seconds: float, room: int) -> None:
    answers = os.dup(1)
    os.dup2(2, 1)  # what a call prints is no answer
    _, ceiling = resource.getrlimit(resource.RLIMIT_AS)
    while True:  # until the input ends
        function, args, kwargs = _Calls(sys.stdin.buffer).load()
        os.write(answers, b".")
        with open("/proc/self/statm") as sizes:
            limit = int(sizes.read().split()[0]) * resource.getpagesize() + room
        with suppress(ValueError):  # the ceiling is lower still
            resource.setrlimit(resource.RLIMIT_AS, (limit, ceiling))
        # Time on the processor, so that a busy machine refuses no more than an idle one.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            function(*args, **kwargs)
        except MemoryError:
            return
        except Exception:
            pass  # the real call will report it
        seconds = max(signal.setitimer(signal.ITIMER_PROF, 0)[0], 0.001)  # what is left
        os.write(answers, b".")


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
