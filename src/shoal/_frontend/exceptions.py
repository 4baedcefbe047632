"""`try` and `raise`. An exception that is caught is a path that leaves for its handler's join."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

from shoal._frontend import flow, layouts
from shoal._frontend.tracer import DeadEnd, Handler, Join, Tracer
from shoal._frontend.values import IRRELEVANT, Choice, Raised, describe
from shoal._ir.nodes import FALSE, TRUE, Value


class Clause(NamedTuple):
    """An `except`: the classes that it takes, and what it does with the exception."""

    classes: tuple[type, ...]
    run: Callable[[Any], None]


def is_exception_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


def is_plain(cls: type) -> bool:
    """Whether an exception holds nothing but the arguments that it was given."""
    return not any(isinstance(getattr(cls, name), FunctionType) for name in ("__new__", "__init__"))


def classes_in(t: Tracer, given: Any) -> tuple[type, ...]:
    if isinstance(given, tuple):
        return tuple(cls for each in given for cls in classes_in(t, each))
    if not is_exception_class(given):
        t.refuse(f"`except` needs a class of exceptions, but this is {describe(given)}.")
    return (given,)


def refuse_floating_point(t: Tracer) -> None:
    if t.raises_on_floats and t.catches(FloatingPointError):
        t.refuse("In a kernel, NumPy raises no FloatingPointError. Test with np.isfinite instead.")


def throw(t: Tracer, exception: Any) -> NoReturn:
    def one(case: Any) -> None:
        case = t.exception(case, "", ()) if is_exception_class(case) else case
        if not isinstance(case, Raised):
            t.refuse("`raise` needs an exception class, as in `raise ValueError('why')`.")
        if t.in_builtin and case.cls is NotImplementedError:
            t.limit(FALSE, case.site.exception, case.site.message)
            raise DeadEnd
        t.throw(case)

    flow.each_case(t, one, exception)
    raise DeadEnd


def caught(t: Tracer, classes: tuple[type, ...] | None, body: Callable[[], Any], then: Any) -> Any:
    """The exception, where `body` raises one of `classes`. Other samples go on to `then`, which
    must leave."""

    def attempt(join: Join) -> None:
        def take(condition: Value, raised: Raised) -> None:
            flow.when(t, condition, partial(flow.leave, t, join, raised))

        with t.handled_by(Handler(classes, take), *t.handlers):
            refuse_floating_point(t)
            result = body()
        then(result)

    return flow.region(t, attempt)


def attempt(
    t: Tracer, body: Callable[[], Any], clauses: Sequence[Clause], otherwise: Callable[[], Any]
) -> None:
    """A `try` with its `except` clauses and its `else`."""

    def whole(done: Join) -> None:
        def go_on(_: Any) -> None:
            otherwise()
            flow.leave(t, done)

        def handle(clause: Clause, own: list[tuple[Value, Raised]]) -> None:
            clause.run(flow.choose(t, *zip(*own, strict=True)))
            flow.leave(t, done)

        left = _cases(t, caught(t, sum((each.classes for each in clauses), ()), body, go_on))
        for clause in clauses:
            own = [case for case in left if issubclass(case[1].cls, clause.classes)]
            left = [case for case in left if case not in own]
            is_taken = reduce(partial(t.b.emit, "or"), (holds for holds, _ in own), FALSE)
            flow.when(t, is_taken if left else TRUE, partial(handle, clause, own))

    flow.region(t, whole)


def postponed(t: Tracer, body: Callable[[], Any]) -> tuple[Any, Callable[[], None]]:
    """The result of `body`, from which no path may leave, and what raises its exception later."""
    classes, raised = sum((each.classes or () for each in t.handlers), ()), t.slot(None)

    def whole(done: Join) -> Any:
        t.write(raised, caught(t, classes, body, partial(flow.leave, t, done)))
        return IRRELEVANT

    def release() -> None:
        flow.each_case(t, lambda case: case and t.throw(case), raised.value)

    with t.handled_by():
        result = flow.region(t, whole) if classes else body()
    if result is IRRELEVANT:
        release()
    return result, release


def _cases(t: Tracer, exception: Any) -> list[tuple[Value, Raised]]:
    if not isinstance(exception, Choice):
        return [(TRUE, exception)]
    return [(layouts.is_chosen(t, exception, at), x) for at, x in enumerate(exception.options)]


def finally_(
    t: Tracer, body: Callable[[], Any], cleanup: Callable[[], Any], exits: Sequence[list[Join]]
) -> None:
    """Run `cleanup` however `body` is left. It may leave for the last join of each of `exits`."""

    def intercepting(stacks: Sequence[list[Join]], ended: Join) -> NoReturn:
        if not stacks:
            exception = caught(t, None, body, lambda _: flow.leave(t, ended))
            with_real_exits()
            throw(t, exception)

        def inner(stand_in: Join) -> None:
            stacks[0][-1] = stand_in
            intercepting(stacks[1:], ended)

        value = flow.region(t, inner)
        with_real_exits()
        flow.leave(t, real[-len(stacks)], value)

    def restore() -> None:
        for stack, join in zip(exits, real, strict=True):
            stack[-1] = join

    def with_real_exits() -> None:
        restore()
        cleanup()

    real = [stack[-1] for stack in exits]
    try:
        flow.region(t, partial(intercepting, exits))
    finally:
        restore()
    cleanup()
