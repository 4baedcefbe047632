"""Finds the sums of two products that may be equal and opposite, such as a * d - b * c.

Fusing one of the products would leave its rounding error where zero belongs.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from shoal._ir.nodes import Block, Loop, Value, operands, values, walk
from shoal._ir.program import Function

_ARITHMETIC = frozenset({"add", "sub", "mul", "neg", "div", "fast_div"})


def cancelling_sums(function: Function) -> set[Value]:
    """The sums that must not become fused multiply-adds.

    Two sorts are left out, since they are common and no more exact in Python: the start of a longer
    sum of products, and a term of a recurrence, which rounds anew in every pass.
    """
    sums = {value for value in values(function.body) if _may_cancel(value)}
    errors = {value for value in values(function.body) if _takes_back_a_product(value)}
    if not sums:
        return errors
    uses: dict[Value, set[str]] = defaultdict(set, {v: {"result"} for v in function.results})
    for node in walk(function.body):
        for operand in sums.intersection(operands(node)):
            uses[operand].add(node.op if isinstance(node, Value) else "carried")
    for kinds in uses.values():
        kinds.discard("aside")
    sums -= {v for v in sums if uses[v] == {"add"} and not _shows_a_minus(v)}
    terms = {v for v in sums if uses[v] <= _ARITHMETIC}
    return errors | sums - (terms and terms & _on_cycles(_sources(function.body)))


def _may_cancel(value: Value) -> bool:
    if value.op not in ("add", "sub") or value.type.kind != "f":
        return False
    a, b = (arg.args[0] if arg.op == "neg" else arg for arg in value.args)
    if a.op != "mul" or b.op != "mul":
        return False
    if not _shows_a_minus(value) and all(len({*product.args}) == 1 for product in (a, b)):
        return False
    # Products with different constants are equal only by chance.
    weights = [{abs(x.attr) for x in product.args if x.op == "const"} for product in (a, b)]
    return not all(weights) or weights[0] == weights[1]


def _takes_back_a_product(value: Value) -> bool:
    """Whether it is like p - (p - a), by which a compensated sum finds a rounding error."""
    if value.op != "sub" or value.type.kind != "f":
        return False
    pairs = (value.args, value.args[::-1])
    return any(product.op == "mul" and _has_term(other, product) for product, other in pairs)


def _has_term(value: Value, term: Value, depth: int = 3) -> bool:
    is_sum = depth > 0 and value.op in ("add", "sub")
    return value is term or (is_sum and any(_has_term(x, term, depth - 1) for x in value.args))


def _shows_a_minus(value: Value) -> bool:
    parts = (part for term in value.args for part in (term, *term.args))
    return value.op == "sub" or any(part.op == "neg" for part in parts)


def _sources(block: Block) -> dict[Any, list[Any]]:
    """What each float, and each local array, is computed from."""
    sources: dict[Any, list[Any]] = defaultdict(list)
    for node in walk(block):
        if isinstance(node, Loop):
            for c in node.carried:
                sources[c.inside] = sources[c.result] = [c.initial, c.next]
        elif node.op == "store_local":
            sources[node.attr].append(node.args[2])
        elif node.type.kind == "f":
            sources[node] = [node.attr] if node.op == "load_local" else [*node.args]
    return sources


def _on_cycles(sources: Mapping[Hashable, Iterable[Hashable]]) -> set[Any]:
    """The members of the strongly connected components, by Kosaraju's two searches."""
    users: dict[Hashable, list[Hashable]] = defaultdict(list)
    finished, seen = list[Hashable](), set[Hashable]()
    path: list[tuple[Hashable, Iterator[Hashable]]] = [(None, iter(sources))]
    while path:
        node, rest = path[-1]
        if (source := next(rest, None)) is None:
            finished.append(path.pop()[0])
            continue
        users[source] += [node] * (node is not None)
        if source not in seen:
            seen.add(source)
            path.append((source, iter(sources.get(source, ()))))
    found: set[Hashable] = set()
    for root in reversed(finished):
        component = [root] if root in seen else []
        seen.discard(root)
        for member in component:
            component += (fresh := seen.intersection(users[member]))
            seen -= fresh
        found.update(component if len(component) > 1 else ())
    return found
