"""Lets arrays change places by their offsets, where each pass of a loop would copy them.

All samples must leave the loop together, or their offsets would differ.
"""

from collections import Counter

from shoal._ir.analysis import accessed_type, varying_values
from shoal._ir.counting import counting_of
from shoal._ir.linear import linear_form
from shoal._ir.nodes import TRUE, Block, Carried, Loop, LoopKind, Value, const, loops, values
from shoal._ir.ops import LOCAL_OPS, OPS
from shoal._ir.program import Local
from shoal._ir.types import I64


def rotate_arrays(body: Block) -> None:
    """Changes the block in place, so it must be one that a pass has just built."""
    if not _accesses(body):
        return
    varying = varying_values(body, pins_loops=False)
    # Inner loops go first, since an array changes places in one loop at most.
    for block in reversed([body, *(loop.body for loop in loops(body))]):
        for loop in [node for node in block if isinstance(node, Loop)]:
            if varying.isdisjoint((loop.enter, loop.again)):
                for copy in [node for node in loop.body if isinstance(node, Loop)]:
                    _rotate(body, block, loop, copy)


def _accesses(block: Block) -> Counter[Local]:
    return Counter(value.attr for value in values(block) if value.op in LOCAL_OPS)


def _rotate(body: Block, block: Block, loop: Loop, copy: Loop) -> None:
    """Replace the loop `copy` in the body of `loop` by a swap of offsets, if that is safe.

    An array that only one block touches starts afresh each time that the block runs.
    """
    if not (sources := _sources(copy)):
        return
    arrays = list(dict.fromkeys([*sources, *sources.values()]))
    spent = [each for each in arrays if each not in sources]
    total, near, inside = map(_accesses, (body, block, loop.body))
    later = _accesses(loop.body[loop.body.index(copy) + 1 :])
    if any(later[each] or near[each] < total[each] for each in arrays):
        return
    if any(inside[each] < total[each] for each in spent):
        return
    freed = [each for each in arrays if each not in sources.values()]
    length = arrays[0].length
    starts = {each: Carried.starting_at(const(I64, at * length)) for at, each in enumerate(arrays)}
    for target, source in (*sources.items(), *zip(spent, freed, strict=True)):
        starts[target].next = starts[source].inside
    loop.body.remove(copy)
    loop.carried += starts.values()
    at, whole = block.index(loop), arrays[0]._replace(length=length * len(arrays))
    block[:] = [
        *_moved(block[:at], {each: c.initial for each, c in starts.items()}, whole),
        *_moved([loop], {each: c.inside for each, c in starts.items()}, whole),
        *_moved(block[at + 1 :], {each: c.result for each, c in starts.items()}, whole),
    ]


def _sources(copy: Loop) -> dict[Local, Local]:
    """If a nest of loops only copies whole arrays, the source of each array that it fills."""
    strides, nest, size = dict[Value, int](), list(loops([copy])), 1
    for loop in reversed(nest):
        counting = counting_of(loop) if loop.kind is LoopKind.INTERNAL else None
        if not (counting and counting.is_exact and loop.enter is TRUE and len(loop.carried) == 1):
            return {}
        if counting.counter.initial is not const(I64, 0) or counting.bound.op != "const":
            return {}
        strides[counting.counter.inside], size = size, size * counting.bound.attr
    accesses = [value for value in values([copy]) if OPS[value.op].ordered]
    sources: dict[Local, Local] = {}
    for access in accesses:
        if access.op not in LOCAL_OPS or access.attr in sources or access.attr.length != size:
            return {}
        is_plain = access.guard is access.args[1] is TRUE
        if not is_plain or linear_form((access.args[0], 1)) != (strides, 0):
            return {}
        if access.op == "store_local":
            if access.args[2] not in accesses:
                return {}
            sources[access.attr] = access.args[2].attr
    is_one_to_one = len({*sources.values()}) == len(sources)
    return sources if is_one_to_one and len({*map(accessed_type, accesses)}) == 1 else {}


def _moved(block: Block, starts: dict[Local, Value], whole: Local) -> Block:
    moved: Block = []
    for node in block:
        if isinstance(node, Loop):
            node.body[:] = _moved(node.body, starts, whole)
        elif node.op in LOCAL_OPS and node.attr in starts:
            offset = Value("add", I64, (node.args[0], starts[node.attr]), None, node.guard)
            node.args, node.attr = (offset, *node.args[1:]), whole
            moved.append(offset)
        moved.append(node)
    return moved
