"""Hands parts to an executor, a few at a time. The executor decides where each one runs."""

import concurrent.futures
import contextlib
import math
import os
import queue
import time
import uuid
import warnings
from collections.abc import Generator, Iterator
from itertools import count, islice
from typing import Any

from shoal._kernel.cluster.job import Job, Part, PartResult
from shoal._kernel.recent import Recent

# A smaller job costs less to send with every task than a worker's asking for it would.
_SMALL_JOB = 2**16
_SECONDS_BETWEEN_COUNTS = 1.0

_kept: Recent[Job] = Recent(2)


class Feeder:
    """What hands a job's parts to a `concurrent.futures.Executor`, which cannot address a worker.

    Workers keep a large job. Later tasks only name it, and are sent again if that is not enough.
    """

    def __init__(self, executor: Any, job: Job, client: Any) -> None:
        self._executor, self._job, self._key = executor, job, uuid.uuid4().hex
        self._numbers, self._client, self._counted = count(), client, -math.inf

    def slots(self) -> int:
        """How many tasks can run at once."""
        if self._client is None:
            return getattr(self._executor, "_max_workers", None) or os.cpu_count() or 1
        if time.monotonic() - self._counted >= _SECONDS_BETWEEN_COUNTS:  # workers come and go
            self._slots: int = sum(self._client.nthreads().values()) or 1
            self._counted = time.monotonic()
        return self._slots

    def results_of(self, parts: Iterator[Part]) -> Generator[tuple[Part, PartResult], None, None]:
        """Each part's result once, as they finish. Closing it cancels the rest."""
        pending: dict[Any, Part] = {}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def submit(part: Part, is_repeat: bool) -> None:
            pending[future := self._submit(part, is_repeat)] = part
            future.add_done_callback(finished.put)

        try:
            while True:
                # A second task waits for each slot, so that none idles while results travel.
                for part in islice(parts, max(0, 2 * self.slots() + 1 - len(pending))):
                    submit(part, is_repeat=False)
                if not pending:
                    return
                result = (future := finished.get()).result()
                if result is None:
                    submit(pending.pop(future), is_repeat=True)
                else:
                    yield pending.pop(future), result
        finally:
            self._cancel(list(pending))

    def _submit(self, part: Part, is_repeat: bool) -> Any:
        is_here = isinstance(self._executor, concurrent.futures.ThreadPoolExecutor)
        if is_here or self._job.__sizeof__() <= _SMALL_JOB:
            return self._executor.submit(_run, self._job, part)
        is_needed = is_repeat or next(self._numbers) < self.slots()
        return self._executor.submit(_run_kept, self._key, self._job if is_needed else None, part)

    def _cancel(self, futures: list[Any]) -> None:
        for future in futures:
            future.cancel()


class _DaskFeeder(Feeder):
    """A feeder for a Dask client.

    The job is a task's result. Unlike scattered data, that outlives all workers that hold it.
    """

    _shared: Any = None

    def _submit(self, part: Part, is_repeat: bool) -> Any:
        if self._shared is None:
            self._share()
        key = f"{self._job.name}-{self._key}", next(self._numbers)
        return self._executor.submit(_run, self._shared, part, key=key)

    def _share(self) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._shared = self._executor.submit(_itself, self._job, key=f"shared-{self._key}")
        self._shared.exception()  # which waits for it, but does not fetch it
        # Or the first tasks would all go to the one worker that has it. If a worker dies meanwhile
        # this fails, and the others fetch the job when they need it.
        with contextlib.suppress(Exception):
            self._executor.replicate(self._shared)
        self._counted = -math.inf

    def _cancel(self, futures: list[Any]) -> None:
        if self._shared is not None and self._executor.status == "running":
            self._executor.cancel([*futures, self._shared])


def feeder(executor: Any, job: Job) -> Feeder:
    if not isinstance(executor, concurrent.futures.Executor):
        return _DaskFeeder(executor, job, executor)
    is_dasks = type(executor).__module__.startswith("distributed.")  # from client.get_executor()
    return Feeder(executor, job, getattr(executor, "_client", None) if is_dasks else None)


def _itself(job: Job) -> Job:
    return job


def _run(job: Job, part: Part) -> PartResult:
    return job.run(part)


def _run_kept(key: str, job: Job | None, part: Part) -> PartResult | None:
    if job is not None and _kept.get(key) is None:
        _kept.put(key, job)
    job = job or _kept.get(key)
    return job.run(part) if job else None
