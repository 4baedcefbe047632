"""Two ways round what a kernel refuses in an installed package, whose code its user cannot mend."""

from collections.abc import Callable
from typing import Any

from shoal._errors import CompileError
from shoal._frontend import compile_time, constants, flow, foreign, placing
from shoal._frontend.tracer import DeadEnd, Tracer
from shoal._ir.nodes import FALSE

GAP = "it has come to code that cannot be compiled."


def in_branch(t: Tracer, statement: Callable[[], Any]) -> None:
    """Trace a statement of a branch. If it is refused, only the samples that get to it fail."""
    try:
        carry_on = flow.tentatively(t, statement)
    except CompileError as error:
        places = t.placing
        may_move = places.has_left_registers and places.limits == placing.USUAL
        if t.trials or may_move or not places.to_store() <= places.stored:
            raise  # another trace may succeed
        reason = str(error).partition("\n  File ")[0].rstrip(".")
        t.limit(FALSE, "NotImplementedError", f"{GAP} {reason}")
        raise DeadEnd from None
    carry_on()


def call(t: Tracer, inline: Callable[[], Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Trace a call. If it is refused, and all its arguments are constants, Python makes it."""
    if not constants.is_constant(t, *args, *kwargs.values()):
        return inline()
    t.in_constant_call = True  # so that Python makes the whole call, and not its parts
    try:
        carry_on = flow.tentatively(t, inline)
    except foreign.SharedDrawError:
        raise
    except CompileError:
        return compile_time.call(t, function, *args, **kwargs)
    finally:
        t.in_constant_call = False
    return carry_on()
