"""The order of the passes."""

from collections.abc import Mapping

from shoal._ir.analysis import is_rare, varying_values
from shoal._ir.nodes import TRUE, Block, Value, values
from shoal._ir.ops import LOCAL_OPS, OPS
from shoal._ir.program import Function, Program
from shoal._passes.approximate import approximate
from shoal._passes.balance import balance
from shoal._passes.clocks import rebase_clocks
from shoal._passes.convention import Convention, accumulator_spans, bind
from shoal._passes.derivatives.marks import choose_device, join_asides
from shoal._passes.exits import lighten_exits
from shoal._passes.expand import Routines, expand
from shoal._passes.fast_math import relax
from shoal._passes.forward import forward_elements
from shoal._passes.join_loops import join_loops
from shoal._passes.multiply_adds import place_multiply_adds
from shoal._passes.order import depth_first
from shoal._passes.phases import settle_phases
from shoal._passes.python_ints import lower_python_ints
from shoal._passes.ranges import use_ranges
from shoal._passes.recompute import recompute_elements
from shoal._passes.reuse import reuse_across_passes
from shoal._passes.rings import shorten_rings
from shoal._passes.scratch import lay_out
from shoal._passes.set_clocks import compare_set_clocks
from shoal._passes.simplify import prune, pruned, simplify
from shoal._passes.slide import slide_elements
from shoal._passes.tabulate import tabulate


def optimize(
    function: Function,
    math: str,
    integer_bits: Mapping[int, int] | None = None,
    is_gpu: bool = False,
) -> Function:
    """The passes that every convention and schedule shares."""
    return tighten(settle_arithmetic(function, math, integer_bits, is_gpu))


def settle_arithmetic(
    function: Function,
    math: str,
    integer_bits: Mapping[int, int] | None = None,
    is_gpu: bool = False,
) -> Function:
    """Fix every rounding. Nothing later changes a result, whatever the batch or the schedule."""
    function = choose_device(lower_python_ints(function, integer_bits or {}), is_gpu)
    function = simplify(rebase_clocks(compare_set_clocks(function)))
    if math == "exact":
        return join_asides(pruned(tabulate(function, keeps_bits=True)))
    if math == "fast":
        return join_asides(_fast(function))
    return join_asides(balance(_fast(simplify(approximate(function)))))


def _fast(function: Function) -> Function:
    return pruned(place_multiply_adds(pruned(relax(tabulate(function, keeps_bits=False)))))


def tighten(function: Function) -> Function:
    """Remove what a hand-written loop would not have. Results, failures and steps stay the same."""
    function = pruned(shorten_rings(use_ranges(reuse_across_passes(lighten_exits(function)))))
    if any(value.op in LOCAL_OPS for value in values(function.body)):
        joined = forward_elements(join_loops(recompute_elements(function)))
        function = pruned(forward_elements(slide_elements(joined)))
    return function


def lower(function: Function, convention: Convention, routines: Routines) -> Program:
    """The program that runs one sample per lane. `split` makes the refilling one from it."""
    program = program_of(*settle_phases(*bind(function, convention)), routines)
    spans, program.sums = accumulator_spans(program.body, convention)
    program.prologue += spans
    program.scratch = lay_out(program.body)
    return program


def program_of(body: Block, count: Value, routines: Routines) -> Program:
    body, (count,) = expand(body, [count], routines)
    body = prune(body, [count])
    staying = varying_values(body)
    prologue: Block = []
    per_sample: Block = []
    for node in body:
        if isinstance(node, Value) and not OPS[node.op].ordered:
            keeps_guard = node.op == "load" or is_rare(node.guard)
            if staying.isdisjoint((node, *node.args, node.guard if keeps_guard else TRUE)):
                node.guard = node.guard if keeps_guard else TRUE
                prologue.append(node)
                continue
            staying.add(node)
        per_sample.append(node)
    return Program(prologue, count, depth_first(per_sample))
