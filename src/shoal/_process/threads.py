"""Other threads, where no interrupt lands and the stack is as large as the work needs."""

import _thread
import atexit
import contextlib
import contextvars
import ctypes
import functools
import math
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from shoal._process.forks import new_lock, on_fork

_T = TypeVar("_T")

# Enough for LLVM, and for a user's function.
_USUAL_STACK = 4 << 20
_STACK_IF_UNKNOWN = 512 << 10
_MEBIBYTE = 1 << 20
# A signal that another thread has received does not end a wait, so the wait is cut into these.
_SECONDS_DEAF = 0.05
_SECONDS_FOR_LAST_CALLS = 3.0

_sizing = new_lock()
_running_aside: set["Latch"] = set()


class Latch:
    """A flag that is set once, and that any number of threads may wait for."""

    __slots__ = ("_gate", "is_set")

    def __init__(self) -> None:
        self.is_set, self._gate = False, threading.Lock()
        self._gate.acquire()

    def set(self) -> None:
        self.is_set = True
        self._gate.release()

    def wait(self, seconds: float = math.inf, meanwhile: Callable[[], None] | None = None) -> bool:
        """Whether it was set in time. `meanwhile` is called now and then."""
        deadline = time.monotonic() + seconds
        while not self.is_set and (left := deadline - time.monotonic()) > 0:
            if self._gate.acquire(timeout=min(left, _SECONDS_DEAF)):
                self._gate.release()  # if this is skipped, the others still see the flag
            elif meanwhile:
                meanwhile()
        return self.is_set


class _Stack(threading.local):
    """The size of the present thread's stack."""

    def __init__(self) -> None:
        self.size = _stack_size()


def _stack_size() -> int:
    if (library := _pthreads()) is None:
        return _STACK_IF_UNKNOWN
    attributes, size = (ctypes.c_int64 * 16)(), ctypes.c_size_t()
    if library.pthread_getattr_np(ctypes.c_size_t(threading.get_ident()), attributes):
        return _STACK_IF_UNKNOWN
    library.pthread_attr_getstacksize(attributes, ctypes.byref(size))
    library.pthread_attr_destroy(attributes)
    return size.value


@functools.cache
def _pthreads() -> Any:
    try:
        library = ctypes.PyDLL(None)
    except (OSError, TypeError):
        return None
    return library if hasattr(library, "pthread_getattr_np") else None


this_stack = _Stack()


def start(function: Callable[[], object], stack: int = _USUAL_STACK) -> None:
    """Run a function on a new thread. One call into C starts it, so it runs or it does not."""
    _thread.start_new_thread(_with_stack, (function, stack))


def _with_stack(function: Callable[[], object], stack: int) -> None:
    if this_stack.size < stack:
        with contextlib.suppress(RuntimeError):  # there is no room for another thread
            return start_with_stack(lambda: _thread.start_new_thread(function, ()), stack)
    function()


def start_with_stack(starter: Callable[[], object], stack: int = _USUAL_STACK) -> None:
    """Call `starter`, giving the threads that it starts a stack of at least this size.

    `threading.stack_size` is a setting of the whole process, which the program may have cut.
    """
    with _sizing:
        before = threading.stack_size(_MEBIBYTE * (4 + stack // _MEBIBYTE))
        try:
            starter()
        finally:
            threading.stack_size(before)


def aside(function: Callable[[], _T]) -> _T:
    """Call a function on a thread where no interrupt can cut it short, and wait for its result.

    An interrupt ends the wait, and not the work.
    """
    if threading.get_ident() != threading.main_thread().ident and this_stack.size >= _USUAL_STACK:
        return function()
    done = Latch()
    results: list[_T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            _running_aside.add(done)
            results.append(function())
        except BaseException as error:
            errors.append(error)
        finally:
            _running_aside.discard(done)
            done.set()

    try:
        start(run)
    except RuntimeError as error:
        if not str(error).startswith("can't"):  # as Python says at exit, or with no room
            raise
        run()
    done.wait()
    if errors:
        raise errors.pop()
    return results.pop()


def with_room(function: Callable[[], _T]) -> _T:
    """Call a function that recurses deeply. It runs aside if this thread's stack is small."""
    if this_stack.size >= _USUAL_STACK:
        return function()
    return aside(functools.partial(contextvars.copy_context().run, function))


class _CallingBack:
    """The native code on other threads that calls Python now and then.

    A call after the interpreter has gone would crash, so the exit waits for the last of each.
    """

    def __init__(self) -> None:
        self._callers: set[object] = set()
        self._is_exiting = False
        on_fork(after_in_child=self._callers.clear)

    def may_go_on(self, caller: object) -> bool:
        """Whether it may call again. If so it must, or else `forget` itself."""
        if threading.get_ident() == threading.main_thread().ident:
            return True
        self._callers.add(caller)
        if self._is_exiting:
            self.forget(caller)
        return caller in self._callers

    def forget(self, caller: object) -> None:
        self._callers.discard(caller)

    def end(self) -> None:
        self._is_exiting, deadline = True, time.monotonic() + _SECONDS_FOR_LAST_CALLS
        while self._callers and time.monotonic() < deadline:
            time.sleep(0.001)


calling_back = _CallingBack()


@atexit.register
def _finish() -> None:
    """Wait for work that runs aside. LLVM would crash if its globals were destroyed first."""
    for done in _running_aside.copy():
        done.wait()
    calling_back.end()


on_fork(after_in_child=_running_aside.clear)
