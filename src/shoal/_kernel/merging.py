"""One small kernel on many sets of arrays, in as few launches as the device allows."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from shoal._errors import ArgumentValueError, GraphError
from shoal._ir.program import COUNT, HEADER
from shoal._kernel.arguments import Arguments
from shoal._kernel.kernel import Kernel
from shoal._kernel.launching import launch_of
from shoal._kernel.options import Options
from shoal._kernel.plan import Given
from shoal._kernel.recent import Recent
from shoal._kernel.tracing import MERGED
from shoal._passes.failures import Report
from shoal._runtime.devices import Device
from shoal._runtime.libraries import VIEWS
from shoal._runtime.operations import Launch, Resizing
from shoal._runtime.views import View

_OPTIONS = Options(schedule=MERGED)

# A call's arguments, and the views for its results.
Row = tuple[Sequence[Any], Sequence[View]]


class _Recipe(NamedTuple):
    """`reads` and `writes` are places among all the rows' arguments and results."""

    name: str
    executable: Any
    pointers: list[tuple[int, int]]
    words: list[Any]
    reads: list[int]
    writes: list[int]
    alignment: int = 1

    def resizing(self, batched: Collection[int], length: int) -> Resizing:
        raise GraphError("it works on many arrays at once. Use it on none that is batched")


_known: Recent[list[_Recipe]] = Recent(64)


def merged(kernel: Kernel, rows: Sequence[Row], device: Device) -> list[Launch]:
    """The kernel has no loop and cannot fail. A result may be one of its row's arguments."""
    operands = [each for args, results in rows for each in (*args, *results)]
    forms = (
        (x.pointer, x.dtype, x.shape, x.strides, x.is_writable) if type(x) is View else x
        for x in operands
    )
    if (recipes := _known.get(key := (kernel, device, *forms))) is None:
        refuse_overlap(rows)
        _known.put(key, recipes := _recipes(kernel, rows))
    launches = []
    for recipe in recipes:
        used = sorted({*recipe.reads, *recipe.writes})
        first, last = used[0], used[-1] + 1
        reads, writes = (
            [operands[at] for at in places] for places in (recipe.reads, recipe.writes)
        )
        mine = recipe._replace(pointers=[(word, at - first) for word, at in recipe.pointers])
        launches.append(Launch(mine, operands[first:last], recipe.words.copy(), reads, writes))
    return launches


def _recipes(kernel: Kernel, rows: Sequence[Row]) -> list[_Recipe]:
    definition, start = kernel._definition, 0
    recipes: list[_Recipe] = []
    open_ones: dict[Any, tuple[_Recipe, int]] = {}
    for args, results in rows:
        arguments = Arguments(*definition.signature.bind(tuple(args), {}))
        targets = [Given(view, view, VIEWS) for view in results]
        plan = definition.plan(arguments, targets, None, _OPTIONS, Report.FIRST_FAILURE)
        assert not plan.can_fail
        places = [start + at for at, each in enumerate((*args, *results)) if each is not None]
        start += len(args) + len(results)
        if not plan.count:
            continue
        launch = launch_of(plan, [*arguments.operands, *results])
        most = plan.executable.most_merged
        recipe, count = open_ones.get(plan.executable, (None, most))
        if recipe is None or count == most:
            header = [int(word == COUNT) for word in HEADER] if most > 1 else []
            recipes.append(recipe := _Recipe(plan.name, plan.executable, [], header, [], []))
            count = 0
        open_ones[plan.executable] = recipe, count + 1
        recipe.pointers.extend((len(recipe.words) + at, places[each]) for at, each in plan.pointers)
        recipe.words.extend(launch.words)
        recipe.reads.extend(
            places[at] for at, x in enumerate(arguments.operands) if type(x) is View
        )
        recipe.writes.extend([*places[plan.first_output :], *(places[at] for at in plan.written)])
    return recipes


def refuse_overlap(rows: Sequence[Row]) -> None:
    written = {id(view): at for at, (_, results) in enumerate(rows) for view in results}
    uses = [
        (x, at)
        for at, row in enumerate(rows)
        for x in itertools.chain(*row)
        if type(x) is View and x.size
    ]
    reaching: list[tuple[View, int]] = []
    for view, row in sorted(uses, key=lambda use: use[0].span()):
        reaching = [use for use in reaching if use[0].span()[1] > view.span()[0]]
        for other, other_row in reaching:
            is_written = id(view) in written or id(other) in written
            if (
                is_written
                and not (row == other_row and view.is_same(other))
                and view.overlaps(other)
            ):
                raise ArgumentValueError(
                    "Two of the arrays share memory, and one is written. List each array once."
                )
        if id(view) in written or not any(other is view for other, _ in reaching):
            reaching.append((view, row))
