"""Drops what nothing needs, and moves out of loops what no pass changes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from shoal._ir.analysis import defined_in, is_rare
from shoal._ir.nodes import TRUE, Block, Loop, LoopKind, Value
from shoal._ir.ops import OPS
from shoal._ir.program import Function, Local
from shoal._passes.rewriter import Rewriter


def simplify(function: Function) -> Function:
    function = pruned(_DropUnchanged().function(pruned(function)))
    return replace(function, body=_hoisted(function.body))


def pruned(function: Function) -> Function:
    return replace(function, body=prune(function.body, function.results))


def prune(block: Block, roots: Iterable[Value | Local]) -> Block:
    """Keep what `roots`, memory and failures depend on, and the loops whose passes are steps.

    The stores to a local array stay only if a load from it does, or if it is a root.
    """
    needs: dict[Any, list[Any]] = defaultdict(list)
    pending: list[Any] = list(roots)

    def note(block: Block, around: tuple[Loop, ...]) -> None:
        for node in block:
            if isinstance(node, Loop):
                needs[node] = [node.enter, node.again]
                for c in node.carried:
                    needs[c.inside] = needs[c.result] = [c.inside, c.initial, c.next, node]
                pending.extend((node, *around) if node.kind is LoopKind.COUNTED else ())
                note(node.body, (*around, node))
            elif node.op == "load_local":
                needs[node] = [node.attr]
            elif node.op == "store_local":
                needs[node.attr] += (node, *around)
            elif OPS[node.op].ordered and node.op not in ("load_written", "if_alive"):
                pending.extend((node, *around))

    note(block, ())
    live: set[Any] = set()
    while pending:
        if (each := pending.pop()) not in live:
            live.add(each)
            pending += needs.get(each, ())
            if isinstance(each, Value):
                pending += (*each.args, each.guard)
    return _keep(block, live)


def _keep(block: Block, live: set[Any]) -> Block:
    kept: Block = []
    for node in block:
        if node in live and isinstance(node, Loop):
            carried = [c for c in node.carried if c.inside in live]
            kept.append(replace(node, carried=carried, body=_keep(node.body, live)))
        elif node in live:
            kept.append(node)
    return kept


class _DropUnchanged(Rewriter):
    """The rewriter that replaces a variable which no pass changes by its initial value."""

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
