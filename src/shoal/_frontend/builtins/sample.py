"""The sample's own index."""

from contextvars import ContextVar

from shoal._frontend.kinds import WEAK_INT
from shoal._frontend.registry import implements
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import Number
from shoal._ir.types import I64

interpreted_index: ContextVar[int] = ContextVar("interpreted_index", default=0)


def sample_index() -> int:
    """The sample's flat index in the whole batch, whatever the partition or the schedule.

    Under `kernel.python` it is the `i` of a `shoal.rng(seed).sample(i)` argument, or else 0.
    """
    return interpreted_index.get()


@implements(sample_index)
def _traced_index(t: Tracer) -> Number:
    return Number((t.b.emit("sample_index", type=I64),), WEAK_INT)
