"""Ways to interrupt a function, and everyday work to interrupt."""

import _thread
import contextlib
import itertools
import queue
import signal

import numpy as np

import shoal
from tests.runtime.work import double, positive, slowly

# A prompt keeps the last error, and with it all the frames that it came through.
_last = [None]


class Alarm(Exception):
    """What a handler that is not Ctrl-C's might raise."""


class _Signal:
    # Unlike a call, indexing makes a signal pending without handling it at once.
    __getitem__ = staticmethod(_thread.interrupt_main)


def interrupt_at(steps, function, kind=KeyboardInterrupt):
    """Raise at these places, counting all where Python looks for signals. Tells if it did.

    The handler makes its own signal pending again, so it runs at each of them.
    """
    counter, last, send, raised = itertools.count(), max(steps), _Signal(), []

    def handle(number, frame):
        if frame.f_code is interrupt_at.__code__ or is_over:
            is_over or send[number]
            return
        if (step := next(counter)) in steps:
            raised.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
            error = kind()
            step < last and send[number]
            raise error
        send[number]

    is_over, before = False, signal.signal(signal.SIGUSR1, handle)
    try:
        send[signal.SIGUSR1]
        function()
    except (kind, shoal.Error) as error:
        is_over, _last[0] = True, error
        _require_cause(error, kind)
        return True
    finally:
        is_over = True
        signal.signal(signal.SIGUSR1, before if callable(before) else lambda *_: None)
    assert not raised, f"the interrupt at {raised} was swallowed"
    return False


def interrupt_after(seconds, function, kind=KeyboardInterrupt, again=0.0):
    """Call a function over and over until a real signal ends that. More may follow the first."""
    raised, is_over = [], False

    def handle(number, frame):
        if frame.f_code is not interrupt_after.__code__ and not is_over:
            raised.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
            raise kind

    def repeat():
        while not raised:
            function()

    before = signal.signal(signal.SIGALRM, handle)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds, again or 1.0)
        repeat()
    except (kind, shoal.Error) as error:
        is_over, _last[0] = True, error
        _require_cause(error, kind)
        return
    finally:
        is_over = True
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before if callable(before) else lambda *_: None)
    raise AssertionError(f"the interrupt at {raised} was swallowed")


def _require_cause(error, kind):
    """An error from inside another library's code is raised as one of shoal's."""
    cause = error
    while not isinstance(cause, kind):
        if (cause := cause.__context__) is None:
            raise error


def elsewhere(function):
    """Call it on another thread, which would hang on any lock that this one has left taken."""
    outcome = queue.SimpleQueue()

    def run():
        try:
            outcome.put(function())
        except BaseException as error:
            outcome.put(error)

    _thread.start_new_thread(run, ())  # Python runs when a Thread is dropped
    if isinstance(error := outcome.get(timeout=60), BaseException):
        raise error


# Each of these gives work that checks its own results, whatever became of its last run.

VALUES = np.arange(1.0, 301.0)


def equal(array, expected):
    assert array.tolist() == np.asarray(expected).tolist()


def plain_call(device):
    call = positive.options(device=device)
    return lambda: equal(call(VALUES), VALUES)


def long_call(device):
    call = slowly.options(device=device)
    return lambda: equal(call(VALUES, 20_000), VALUES + 1)


def created_stream(device):
    stream = shoal.Stream(device)
    x = shoal.asarray(VALUES, device)
    earlier = [x]

    def work():
        equal(earlier[0], VALUES)
        with stream:
            earlier[0] = positive(x)
            equal(double(earlier[0]), 2 * VALUES)
        assert double(x).stream.is_default

    return work


def two_streams(device):
    x, first = shoal.asarray(VALUES, device), shoal.Stream(device)

    def work():
        second, seen = shoal.Stream(device), []
        y = double.options(stream=first)(x)
        second.wait_for(first.record())
        second.call(lambda: seen.append(y.numpy()))
        double.options(stream=second)(y, out=y)
        second.record().synchronize()
        second.close()
        equal(y, 4 * VALUES)
        assert len(seen) == 1

    return work


def failures(device):
    stream, bad = shoal.Stream(device), shoal.asarray(-VALUES, device)

    def work():
        failed = double(positive.options(stream=stream)(bad))
        try:
            failed.numpy()
        except shoal.SampleError as error:
            assert error.count == len(VALUES)
        else:
            raise AssertionError("the failure was lost")

    def again():
        with contextlib.suppress(shoal.SampleError):  # that of an interrupted run
            stream.synchronize()
        work()

    return again


def reductions(device):
    x = shoal.asarray(VALUES, stream=shoal.Stream(device))

    def work():
        assert shoal.sum(x).item() == VALUES.sum()
        equal(shoal.cumsum(x), VALUES.cumsum())
        equal(shoal.compact(x, x > 298), [299, 300])

    return work


def generator(device):
    draw, rng = shoal.kernel(_draw, device=device, progress=True), shoal.rng(5)

    def work():
        epoch = rng.epoch
        expected = draw.options(math="exact").python(1.0, rng.sample(0))
        assert draw.options(math="exact")(np.ones(3), rng)[0] == expected
        assert rng.epoch == epoch + 1

    return work


def _draw(x, rng: shoal.Rng):
    return x + rng.random()


def launcher(device):
    x = shoal.asarray(VALUES, device)
    with shoal.Graph(device, batched=x) as graph:
        y = positive(x)
        with shoal.member("twice"), shoal.loop(max_iterations=2):
            double(y, out=y)
        total = shoal.sum(y)
    run, turns = graph.launcher(), itertools.count()

    def work():
        turn = next(turns)
        run.enable("twice", turn % 2 == 0)
        run.resize(length := 300 - turn % 3)
        run.launch()
        run.launch()
        run.synchronize()
        assert total.item() == VALUES[:length].sum() * (1 if turn % 2 else 4)
        graph()
        assert total.item() == 4 * VALUES.sum()

    return work


def recording(device):
    x = shoal.asarray(VALUES, device)

    def work():
        equal(double(x), 2 * VALUES)
        with shoal.Graph(device) as graph, shoal.when(x[:1]):
            y = double(x)
        with graph.launcher() as run:
            run.launch()
        equal(y, 2 * VALUES)

    return work


def compiling(device):
    gains = itertools.count(2)

    def work():
        gain = float(next(gains))
        equal(shoal.kernel(lambda x: gain * x, device=device)(VALUES), gain * VALUES)

    return work


WORK = [
    plain_call,
    long_call,
    created_stream,
    two_streams,
    failures,
    reductions,
    generator,
    launcher,
    recording,
    compiling,
]
