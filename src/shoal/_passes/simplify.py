"""Drops what nothing needs, and moves out of loops what no pass changes."""

from collections.abc import Iterable
from dataclasses import replace

from shoal._ir.analysis import defined_in, is_rare
from shoal._ir.nodes import TRUE, Block, Carried, Loop, LoopKind, Value, loops, walk
from shoal._ir.ops import OPS
from shoal._ir.program import Function
from shoal._passes.rewriter import Rewriter


def simplify(function: Function) -> Function:
    function = pruned(_DropUnchanged().function(pruned(function)))
    return replace(function, body=_hoisted(function.body))


def pruned(function: Function) -> Function:
    return replace(function, body=prune(function.body, function.results))


def prune(block: Block, roots: Iterable[Value]) -> Block:
    """Keep what `roots`, memory and failures depend on, and the loops whose passes are steps."""
    owners: dict[Value, tuple[Loop, Carried]] = {
        value: (loop, c)
        for loop in loops(block)
        for c in loop.carried
        for value in (c.inside, c.result)
    }
    pending = list(roots)
    for node in walk(block):
        if isinstance(node, Loop) and any(map(_has_effect, walk([node]))):
            pending += (node.enter, node.again)
        elif isinstance(node, Value) and _has_effect(node):
            pending.append(node)
    live: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in live:
            live.add(value)
            pending += (*value.args, value.guard)
            if value in owners:
                loop, c = owners[value]
                pending += (c.inside, c.initial, c.next, loop.enter, loop.again)
    return _keep(block, live)


def _has_effect(node: Value | Loop) -> bool:
    if isinstance(node, Loop):
        return node.kind is LoopKind.COUNTED
    return OPS[node.op].ordered and node.op not in ("load_written", "if_alive")


def _keep(block: Block, live: set[Value]) -> Block:
    kept: Block = []
    for node in block:
        if isinstance(node, Loop):
            carried = [c for c in node.carried if c.inside in live]
            if carried or any(map(_has_effect, walk([node]))):
                kept.append(replace(node, carried=carried, body=_keep(node.body, live)))
        elif node in live:
            kept.append(node)
    return kept


class _DropUnchanged(Rewriter):
    def loop(self, old: Loop) -> None:
        changing = []
        for c in old.carried:
            if c.next is c.inside or c.next is c.initial:
                self.copies[c.inside] = self.copies[c.result] = self.new(c.initial)
            else:
                changing.append(c)
        super().loop(replace(old, carried=changing))


def _hoisted(block: Block) -> Block:
    result: Block = []
    for node in block:
        if isinstance(node, Loop):
            node = replace(node, body=_hoisted(node.body))
            inner = defined_in([node])
            body: Block = []
            for each in node.body:
                if isinstance(each, Value) and _can_leave(each, inner):
                    # Every value here was built by this pass, so it can be changed in place.
                    each.guard = TRUE if each.op != "load" else node.enter
                    inner.remove(each)
                    result.append(each)
                else:
                    body.append(each)
            node.body = body
        result.append(node)
    return result


def _can_leave(value: Value, inner: set[Value]) -> bool:
    if OPS[value.op].ordered or (value.op == "load" and value.guard is not TRUE):
        return False
    return inner.isdisjoint(value.args) and not is_rare(value.guard)
