"""A long compile says so, where somebody is there to read it."""

import io
import os
import sys
import threading

import pytest

import shoal
from shoal._backends.cpu.compiler import CpuCompiler
from shoal._kernel import tracing
from shoal._process import threads
from shoal._runtime import notice
from tests.support import run_python


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.was_flushed = threading.Event()

    def isatty(self):
        return True

    def flush(self):
        self.was_flushed.set()


class Cell(Terminal):
    __module__ = "ipykernel.iostream"

    def isatty(self):
        return False


@pytest.fixture
def waiters(monkeypatch):
    """The clocks that were started, which a test runs itself."""
    started, start = [], threads.start

    def note(function, stack=None):
        return started.append(function) if stack == 0 else start(function)

    monkeypatch.setattr(threads, "start", note)
    return started


@pytest.mark.parametrize("kind", [Terminal, Cell])
@pytest.mark.parametrize(
    "stage", [(tracing, "trace"), (tracing, "lower"), (CpuCompiler, "compile")]
)
def test_it_speaks_once_and_while_the_compile_runs(monkeypatch, tmp_path, kind, stage):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(notice, "SECONDS_UNSEEN", 0)
    monkeypatch.setattr(sys, "stderr", stream := kind())
    run, heard, number = getattr(*stage), [], float(len(kind.__name__ + stage[1]) + 900)
    monkeypatch.setattr(*stage, lambda *a: heard.append(stream.was_flushed.wait(60)) or run(*a))

    def slow(x):
        return x + number

    assert shoal.kernel(slow, device="cpu")(1.0) == number + 1
    assert (heard, stream.getvalue()) == ([True], "shoal: still compiling slow ...\n")


def test_a_quick_compile_is_silent(monkeypatch):
    monkeypatch.setattr(notice, "SECONDS_UNSEEN", 600)
    monkeypatch.setattr(sys, "stderr", stream := Terminal())
    assert shoal.kernel(lambda x: x + 0.6875)(1.0) == 1.6875
    assert stream.getvalue() == ""


def closed():
    (stream := io.StringIO()).close()
    return stream


@pytest.mark.parametrize("stream", [io.StringIO(), closed(), None])
def test_a_pipe_or_a_log_gets_not_even_a_clock(monkeypatch, waiters, stream):
    monkeypatch.setattr(sys, "stderr", stream)
    assert shoal.kernel(lambda x: x + 0.5625)(1.0) == 1.5625
    assert waiters == []


def test_the_stretches_of_a_compile_add_up(monkeypatch, waiters):
    monkeypatch.setattr(sys, "stderr", stream := Terminal())
    monkeypatch.setattr(notice, "SECONDS_UNSEEN", 600)
    clock = notice.Notice("k")
    with monkeypatch.context() as patch:
        patch.setattr(notice.time, "monotonic", iter([0, 600]).__next__)
        clock.during(lambda: None)
    clock.during(lambda: waiters[-1]())
    assert stream.getvalue() == "shoal: still compiling k ...\n"


def test_an_interrupted_compile_says_nothing_later(monkeypatch, waiters):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(sys, "stderr", stream := Terminal())
    monkeypatch.setattr(notice, "SECONDS_UNSEEN", 0)
    monkeypatch.setattr(tracing, "trace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        shoal.kernel(lambda x: x)(1.0)
    (wait,) = waiters
    wait()
    assert stream.getvalue() == ""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_was_forked_during_the_line_can_compile(tmp_path):
    script = """
        import io, os, sys, threading, time, warnings, shoal
        from shoal._runtime import notice

        warnings.simplefilter("ignore")
        is_writing = threading.Event()
        class Slow(io.StringIO):
            isatty = lambda self: True
            def flush(self):
                is_writing.set()
                time.sleep(0.2)
        sys.stderr, notice.SECONDS_UNSEEN = Slow(), 0
        pid = notice.Notice("k").during(lambda: is_writing.wait() and os.fork())
        if not pid:
            print(shoal.kernel(lambda x: x + 1, device="cpu")(1.0), flush=True)
            os._exit(0)
        print(os.waitpid(pid, 0)[1])
    """
    assert run_python(tmp_path, script) == "2.0\n0\n"
