"""The scopes of a recording: forks, members, branches and loops, and explicit order."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from shoal._array.array import Array
from shoal._array.creation import empty
from shoal._backends.schedule import Guard, walk
from shoal._checks import whole_number
from shoal._errors import ArgumentTypeError, ArgumentValueError, GraphError
from shoal._graph.nodes import HostCall, Loop, Node, Region, When
from shoal._graph.recording import Block, Recording, calling_line, current
from shoal._ir.types import category
from shoal._runtime.views import view_in


class Part:
    """The work that a scope has recorded. `shoal.after` takes one."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._block = recording, recording.block
        self._first = len(self._block.nodes)
        self._end: int | None = None

    @contextmanager
    def _open(self, **changes: Any) -> Iterator[Any]:
        with self._recording.scope(**changes):
            yield self
        self._end = len(self._block.nodes)


class Fork(Part):
    """The work of a `fork`."""

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._path, self._token, self._branches = recording.path, object(), 0

    @contextmanager
    def branch(self) -> Iterator[Part]:
        """Work that may overlap with the fork's other branches, and must not race with them."""
        recording = current("fork")
        if self._end is not None or (recording.block, recording.path) != (self._block, self._path):
            raise GraphError("A branch must stand directly inside its own fork.")
        self._branches += 1
        with Part(recording)._open(path=(*self._path, (self._token, self._branches))) as part:
            yield part


class Choice(Part):
    """The work of a `when`."""

    _node: When

    @contextmanager
    def otherwise(self) -> Iterator[Part]:
        """What runs if the guard did not hold. It must directly follow its `when`."""
        recording, nodes = current("when"), self._block.nodes
        if self._end != len(nodes) or recording.block is not self._block or self._node.blocks[1]:
            raise GraphError("otherwise() must come once, directly after its `with shoal.when`.")
        with recording.scope(block=(body := Block())):
            yield self
        _refuse_empty(body, "otherwise")
        only = Node(name="", path=self._node.path, blocks=(body.nodes,))
        earlier = self._block.dependencies.place(only, self._first)
        self._node.after = self._block.dependencies.nearest(
            self._first, earlier.union(self._node.after)
        )
        self._node.blocks = self._node.blocks[0], body.nodes


class Passes(Part):
    """The work of a `loop`, and its counter.

    `index` is 0 in the first pass. After the loop, `count` is how many passes ran.
    """

    index: Array
    count: Array


@contextmanager
def fork() -> Iterator[Fork]:
    """Sibling branches, from `.branch()`. All have ended before anything uses their results."""
    scope = Fork(current("fork"))
    with scope._open():
        yield scope


@contextmanager
def member(name: str) -> Iterator[Part]:
    """Work that `launcher.enable(name, on)` can switch between replays."""
    recording = current("member")
    if not isinstance(name, str) or not name:
        raise ArgumentTypeError(f"A member's name is a string, not {name!r}.")
    recording.member_names[name] = None
    with Part(recording)._open(members=(*recording.members, name)) as part:
        yield part


@contextmanager
def when(guard: Any) -> Iterator[Choice]:
    """Work that runs if a one-element array, or the one that a function makes, is not zero."""
    recording, line = current("when"), calling_line()
    test, region = _guard(recording, guard)
    scope = Choice(recording)
    with scope._open():
        with recording.scope(block=(body := Block())):
            yield scope
        _refuse_empty(body, "when")
        scope._node = When(name="when", line=line, guard=test, blocks=(body.nodes, []))
        recording.place(_using(scope._node, reads=[region]))


@contextmanager
def loop(guard: Any = None, *, max_iterations: int) -> Iterator[Passes]:
    """Work that repeats while the guard holds, at most `max_iterations` times.

    The guard is as for `when`, and a function is evaluated before every pass. With no guard, the
    loop makes exactly `max_iterations` passes. State goes from one pass to the next through `out=`.
    """
    recording, line = current("loop"), calling_line()
    limit = whole_number(max_iterations, "max_iterations", 1, 2**63 - 1)
    scope, condition, body = Passes(recording), Block(), Block()
    scope.index = scope.count = empty((), np.int64)
    view_in(scope.index).is_writable = False
    counter = recording.region(view_in(scope.index))
    with scope._open():
        with recording.scope(block=condition):
            found = None if guard is None else _guard(recording, guard)
        with recording.scope(block=body):
            yield scope
        _refuse_empty(body, "loop")
        if found:
            _refuse_fixed_guard(found.region, condition.nodes, body.nodes)
        test, blocks = found.test if found else None, (condition.nodes, body.nodes)
        node = Loop(name="loop", line=line, guard=test, limit=limit, blocks=blocks)
        recording.place(_using(node, writes=[counter], reads=[found.region] if found else []))


def after(*earlier: Any) -> None:
    """Make all that is recorded from here to the end of the scope follow some earlier work.

    Name that work by its scopes (from `with ... as scope`), or by the arrays that it uses.
    """
    recording = current("after")
    block = recording.block
    for each in earlier:
        if not isinstance(each, Part):
            (region,) = recording.regions_of([each], "after")
            block.awaited |= block.dependencies.users(region)
        elif each._block is block and each._end is not None:
            block.awaited |= set(range(each._first, each._end))
        else:
            raise GraphError("after takes scopes that have ended, in the same `when` or `loop`.")


def host_call(function: Callable[[], object], *, reads: Any = (), writes: Any = ()) -> None:
    """Record a call of `function()`, after all the work so far and before any later work."""
    recording = current("host_call")
    if not callable(function):
        raise ArgumentTypeError(f"host_call needs a function, not {type(function).__name__}.")
    node = HostCall(name=getattr(function, "__name__", "host call"), function=function)
    node.reads = recording.regions_of(reads, "reads")
    node.writes = recording.regions_of(writes, "writes", is_written=True)
    refuse_on_device(recording, [node])
    recording.place(node)


def refuse_on_device(recording: Recording, nodes: list[Node]) -> None:
    if recording.block is not recording.root and any(isinstance(n, HostCall) for n in nodes):
        raise GraphError(
            "A host_call cannot be inside `when` or `loop`, which the device decides. Move it out."
        )


class _Guard(NamedTuple):
    """The test of a `when` or a `loop`, and the one-element array that it reads."""

    test: Guard
    region: Region


def _guard(recording: Recording, guard: Any) -> _Guard:
    array = guard() if callable(guard) else guard
    if isinstance(array, bool | int | float | np.generic | None):
        raise ArgumentTypeError(
            f"A guard is a one-element array that is read at each replay, not {array!r}. For a "
            "choice that is fixed, use Python's `if`."
        )
    (region,) = recording.regions_of([array], "guard")
    size, kind = region.view.dtype.itemsize, category(region.view.dtype)
    if region.view.size != 1 or kind == "c":
        raise ArgumentValueError(
            f"A guard is one real number, not {region}. Reduce it, with shoal.any or shoal.max."
        )
    # The mask leaves out a float's sign bit, so that -0.0 is zero.
    return _Guard(Guard(size, (1 << 8 * size - (kind == "f")) - 1), region)


def _using(node: Node, reads: list[Region], writes: list[Region] | None = None) -> Node:
    node.reads, node.writes = reads, writes or []
    node.addresses = list(enumerate([*node.writes, *node.reads]))
    node.words = [region.view.pointer for _, region in node.addresses]
    return node


def _refuse_empty(body: Block, name: str) -> None:
    if not body.nodes:
        raise GraphError(f"The body of `{name}` records nothing. Give it some work, or remove it.")


def _refuse_fixed_guard(guard: Region, condition: list[Node], body: list[Node]) -> None:
    inputs = {guard, *(region for node in walk(condition) for region in node.reads)}
    changed = {region for node in walk(body) for region in node.writes}
    # A condition may advance its own state, as a random generator does.
    changed.update(r for n in walk(condition) for r in n.writes if r in n.reads and not r.buffer)
    if not any(a.overlaps(b) for a in inputs for b in changed):
        raise GraphError(
            "The loop's body changes nothing that its guard reads. State passes between passes "
            "through out=, as in step(x, out=x); `x = step(x)` only rebinds a name. A guard that "
            "is computed must be a function, as in `lambda: shoal.max(x) > 1`."
        )
