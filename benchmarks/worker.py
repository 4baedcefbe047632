"""A process to measure in, so that a crash, a hang or a broken CUDA context costs one arm."""

import faulthandler
import multiprocessing
import os
import traceback
from collections.abc import Mapping

from benchmarks.measure import measure
from benchmarks.model import Arm, Case, Outcome

TIMEOUT_SECONDS = 60


class Worker:
    def __init__(self, env: Mapping[str, str]) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, dict(env)), daemon=True)
        self._process.start()
        theirs.close()

    def measure(self, case: Case, arm: Arm, quick: bool) -> Outcome:
        try:
            self._pipe.send((case, arm, quick))
            if self._pipe.poll(TIMEOUT_SECONDS):
                return self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            status = self._process.exitcode
            return Outcome(case, arm, failure=f"The process died with status {status}; see stderr.")
        self._process.kill()
        return Outcome(case, arm, failure=f"No answer in {TIMEOUT_SECONDS} s.")

    def close(self) -> None:
        self._pipe.close()
        # Waiting keeps a compiler that eagle left running out of the next measurement.
        self._process.join(TIMEOUT_SECONDS)
        self._process.kill()


def _serve(pipe, env: dict[str, str]) -> None:
    os.environ.update(env)
    faulthandler.enable()
    while True:
        try:
            case, arm, quick = pipe.recv()
        except EOFError:
            return
        faulthandler.dump_traceback_later(TIMEOUT_SECONDS - 5)  # shows where a hang is
        try:
            outcome = measure(case, arm, quick)
        except Exception:
            outcome = Outcome(case, arm, failure=traceback.format_exc())
        faulthandler.cancel_dump_traceback_later()
        pipe.send(outcome)
