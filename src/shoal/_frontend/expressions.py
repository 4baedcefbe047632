"""Evaluates expressions, and assigns to targets."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, TypeAlias

from shoal._frontend import (
    aliasing,
    attributes,
    constants,
    costly,
    flow,
    indexing,
    iteration,
    kinds,
    operators,
    sharing,
    text,
    variables,
)
from shoal._frontend.objects import alternatives, subclasses
from shoal._frontend.operators import SYMBOLS
from shoal._frontend.source import local_names
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import (
    UNBOUND,
    Closure,
    Dict,
    Generator,
    Indexed,
    List,
    MaybeBound,
    Scope,
    Super,
    Unusable,
    describe,
    tick,
)
from shoal._ir.nodes import Value

Comprehension: TypeAlias = ast.GeneratorExp | ast.ListComp | ast.DictComp

_REMEDIES = {
    "Try": "Use a plain `except`.",
    "Yield": "A generator is for a helper, and its `yield` is a statement of its own.",
    "With": "Do that outside the kernel.",
    "ClassDef": "Define the class outside the kernel.",
    "SetComp": "Use a list.",
}


class Expressions:
    """The evaluator of one scope's expressions, with a method named for each type of node."""

    def __init__(self, t: Tracer, scope: Scope) -> None:
        self.t, self.scope = t, scope

    def visit(self, node: ast.expr | ast.stmt) -> Any:
        frame = self.t.frames[-1]
        outer, frame.line, frame.node = (frame.line, frame.node), node.lineno, node
        result = self._current(getattr(self, f"_{type(node).__name__}", self._unsupported)(node))
        frame.line, frame.node = outer
        return result

    def _current(self, value: Any) -> Any:
        """Also for an operand that a later one may have changed in place."""
        t = self.t
        return aliasing.current(t, value) if t.identities and not t.in_builtin else value

    def test(self, node: ast.expr) -> Value:
        """The truth of an expression, whose own value need have no common form."""
        if isinstance(node, ast.BoolOp):
            as_bool = lambda operand: kinds.boolean(self.test(operand))  # noqa: E731
            return operators.truth(self.t, self._short_circuit(node.op, node.values, as_bool))
        return operators.truth(self.t, self.visit(node))

    def assign(self, target: ast.expr, value: Any) -> None:
        t = self.t
        if isinstance(target, ast.Name):
            variables.store(t, self.scope, target.id, value)
        elif isinstance(target, ast.Subscript):
            store = partial(flow.each_case, t, partial(indexing.set_item, t))
            self.with_item(target, lambda owner, key: store(owner, key, value))
        elif isinstance(target, ast.Attribute):
            name = target.attr
            self.with_owner(target.value, lambda x: attributes.set_attribute(t, x, name, value))
        else:
            assert isinstance(target, ast.Tuple | ast.List)
            self._unpack(target.elts, list(iteration.items_of(t, value)))

    def with_item(self, target: ast.Subscript, change: Callable[[Any, Any], None]) -> None:
        """Pass `change` the owner and the key. An array with no axes is a number, so is rebound."""
        t, name = self.t, target.value

        def reach(owner: Any) -> None:
            key, is_local = self.visit(target.slice), getattr(name, "id", "") in self.scope.names
            if is_local and aliasing.has_no_axes(t, owner):
                return self.assign(name, indexing.changed_without_axes(t, owner, key, change))
            return change(owner, key)

        self.with_owner(name, reach)

    def with_owner(self, node: ast.expr, change: Callable[[Any], None]) -> None:
        """Pass `change` the object that an assignment reaches into, as in `grid[i][j] = x`."""
        t = self.t
        change = partial(alternatives.change_each, t, change)
        if isinstance(node, ast.Subscript):
            self.with_owner(
                node.value, lambda x: indexing.with_item(t, x, self.visit(node.slice), change)
            )
        elif isinstance(node, ast.Attribute):
            self.with_owner(node.value, lambda x: change(alternatives.attribute(t, x, node.attr)))
        else:
            change(self.visit(node))

    def closure(self, node: ast.FunctionDef | ast.Lambda) -> Closure:
        defaults = tuple(map(self.visit, node.args.defaults))
        pairs = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        return Closure(node, self.scope, defaults, {a.arg: self.visit(d) for a, d in pairs if d})

    def _unpack(self, targets: Sequence[ast.expr], items: list[Any]) -> None:
        count = len(items)
        for at, target in enumerate(targets):
            if isinstance(target, ast.Starred) and count >= len(targets) - 1:
                span = slice(at, at + count - len(targets) + 1)
                items[span] = [List(self.t.slot(tuple(items[span])))]
        if len(items) != len(targets):
            self.t.refuse(
                f"{count} values cannot be unpacked into {len(targets)} names.", ValueError
            )
        for target, item in zip(targets, items, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item)

    def _unsupported(self, node: ast.AST) -> NoReturn:
        name = type(node).__name__
        remedy = _REMEDIES.get(name.removesuffix("From").removesuffix("Star"), "")
        text = ast.unparse(node).partition("\n")[0]
        self.t.refuse(f"A kernel cannot use `{text}`. {remedy or 'Do that outside the kernel.'}")

    def _items(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += iteration.items_of(self.t, self.visit(node.value))
            else:
                items.append(self.visit(node))
        return tuple(items)

    def _mapping(self, node: ast.expr) -> dict[Any, Any]:
        mapping = subclasses.as_mapping(self.t, self.visit(node))
        if not isinstance(mapping, Dict):
            self.t.refuse(f"** needs a dict, but this is {describe(mapping)}.")
        return dict(self.t.read(mapping.slot))

    def _key(self, node: ast.expr) -> Any:
        return constants.require_key(self.t, self.visit(node))

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        return variables.load(self.t, self.scope, node.id)

    def _Attribute(self, node: ast.Attribute) -> Any:
        return alternatives.attribute(self.t, self.visit(node.value), node.attr)

    def _Subscript(self, node: ast.Subscript) -> Any:
        read = partial(indexing.get_item, self.t)
        return flow.each_case(self.t, read, self.visit(node.value), self.visit(node.slice))

    def _Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def _Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return self._items(node.elts)

    def _List(self, node: ast.List) -> List:
        return List(self.t.slot(self._items(node.elts)))

    def _Set(self, node: ast.Set) -> frozenset[Any]:
        return frozenset(map(self._key, node.elts))

    def _Dict(self, node: ast.Dict) -> Dict:
        contents: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            contents |= self._mapping(value) if key is None else {self._key(key): self.visit(value)}
        return Dict(self.t.slot(contents))

    def _JoinedStr(self, node: ast.JoinedStr) -> Any:
        return text.joined(self.t, *map(self.visit, node.values))

    def _FormattedValue(self, node: ast.FormattedValue) -> Any:
        value, conversion = (
            self.visit(node.value),
            chr(node.conversion) if node.conversion > 0 else "",
        )
        spec = self.visit(node.format_spec) if node.format_spec else ""
        return text.formatted(self.t, value, spec, conversion)

    def _BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.visit(node.left), self.visit(node.right)
        op, left = SYMBOLS[type(node.op)], self._current(left)
        return sharing.of_operator(
            self.t, op, (left, right), operators.binary(self.t, op, left, right)
        )

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return kinds.boolean(self.t.b.emit("not", self.test(node.operand)))
        op, x = SYMBOLS[type(node.op)], self.visit(node.operand)
        return sharing.of_operator(self.t, op, (x,), operators.unary(self.t, op, x))

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        return self.t.usable(self._short_circuit(node.op, node.values, self.visit), "The result")

    def _short_circuit(
        self, op: ast.boolop, operands: Sequence[ast.expr], evaluate: Callable[[ast.expr], Any]
    ) -> Any:
        first = evaluate(operands[0])
        if len(operands) == 1:
            return first
        goes_on = operators.truth(self.t, first)
        if isinstance(op, ast.Or):
            goes_on = self.t.b.emit("not", goes_on)
        # Where a bool decides, its value is known.
        is_bool = getattr(first, "kind", None) == kinds.BOOL_KIND
        decided = isinstance(op, ast.Or) if is_bool else first
        rest = operands[1:]
        return flow.branch(
            self.t, goes_on, lambda: self._short_circuit(op, rest, evaluate), lambda: decided
        )

    def _Compare(self, node: ast.Compare) -> Any:
        def chain(left: Any, at: int) -> Any:
            right = self.visit(node.comparators[at])
            result = self._compare(node.ops[at], self._current(left), right)
            if at + 1 == len(node.ops):
                return result
            holds = operators.truth(self.t, result)
            return flow.branch(self.t, holds, lambda: chain(right, at + 1), lambda: False)

        return self.t.usable(chain(self.visit(node.left), 0), "The comparison")

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        if type(op) in SYMBOLS:
            with self.t.noting_switches():
                return operators.binary(self.t, SYMBOLS[type(op)], left, right)
        if isinstance(op, ast.In | ast.NotIn):
            holds = operators.contains(self.t, right, left)
        else:
            holds = operators.identical(self.t, left, right)
        return kinds.boolean(
            self.t.b.emit("not", holds) if isinstance(op, ast.NotIn | ast.IsNot) else holds
        )

    def _IfExp(self, node: ast.IfExp) -> Any:
        arms = (lambda: self.visit(node.body), lambda: self.visit(node.orelse))
        return self.t.usable(flow.branch(self.t, self.test(node.test), *arms), "The result")

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.visit(node.value)
        self.assign(node.target, value)
        return value

    def _Lambda(self, node: ast.Lambda) -> Closure:
        return self.closure(node)

    def _Call(self, node: ast.Call) -> Any:
        function, (args, kwargs) = self.visit(node.func), self.arguments(node)
        if function is locals and not args:
            return Dict(self.t.slot(self._locals()))
        if function is super:
            own = ("__class__", *self.scope.function.__code__.co_varnames[:1])
            return Super(*args or (variables.load(self.t, self.scope, name) for name in own))
        return sharing.call(self.t, function, args, kwargs)

    def _locals(self) -> dict[str, Any]:
        """A variable that only some paths assign is refused if it is read."""
        held = {name: slot.value for name, slot in self.scope.slots.items()}
        unsure = Unusable("only some paths assign it")
        return {
            k: unsure if type(x) is MaybeBound else x for k, x in held.items() if x is not UNBOUND
        }

    def arguments(self, node: ast.Call) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args, kwargs = self._items(node.args), dict[str, Any]()
        for keyword in node.keywords:
            kwargs |= (
                {keyword.arg: self.visit(keyword.value)}
                if keyword.arg
                else self._mapping(keyword.value)
            )
        return tuple(map(self._current, args)), {k: self._current(x) for k, x in kwargs.items()}

    def _GeneratorExp(self, node: Comprehension) -> Generator:
        return self._generator(node, self.visit(node.generators[0].iter))

    def _kept_iterable(self, node: Comprehension) -> Any:
        """That of a comprehension whose items are kept, and so must be counted when compiling."""
        found = self.visit(node.generators[0].iter)
        return iteration.with_fixed_length(self.t, found) if isinstance(found, Indexed) else found

    def _generator(self, node: Comprehension, outermost: Any) -> Generator:
        t, frame = self.t, replace(self.t.frames[-1])

        def run(consume: Callable[[Any], None]) -> None:
            # The consumer may be in another function, with another source.
            callers = t.frames[:-1] if t.frames[-1].source is frame.source else t.frames
            hand_over = t.as_here(consume)
            names = local_names(node)
            scope = replace(self.scope, names=names, parent=self.scope, born=tick(), slots={})
            with t.in_frames(*callers, frame):
                Expressions(t, scope)._clause(node, 0, outermost, hand_over)

        return Generator(run, t.slot(False))

    def _clause(
        self, node: Comprehension, at: int, iterable: Any, consume: Callable[[Any], None]
    ) -> None:
        clause = node.generators[at]

        def filtered(tests: Sequence[ast.expr]) -> None:
            if tests:
                flow.when(self.t, self.test(tests[0]), lambda: filtered(tests[1:]))
            elif at + 1 < len(node.generators):
                self._clause(node, at + 1, self.visit(node.generators[at + 1].iter), consume)
            elif isinstance(node, ast.DictComp):
                consume((self._key(node.key), self.visit(node.value)))
            else:
                consume(self.visit(node.elt))

        def each(item: Any) -> None:
            self.assign(clause.target, item)
            filtered(clause.ifs)

        iteration.for_each(self.t, iterable, each, clause)

    def _ListComp(self, node: ast.ListComp) -> List:
        if any(clause.ifs for clause in node.generators):
            return iteration.gathered(self.t, self._GeneratorExp(node))
        t, outermost = self.t, self._kept_iterable(node)

        def items(iterable: Any) -> tuple[Any, ...]:
            return iteration.items_of(t, self._generator(node, iterable))

        def loop(source: Any) -> tuple[Any, ...]:
            return iteration.mapped_in_loop(t, source, lambda item: items((item,))[0])

        if len(node.generators) > 1 or t.in_builtin or not costly.is_listed(t, outermost):
            return List(t.slot(items(outermost)))
        looped = partial(costly.from_memory, t, outermost, loop)
        return List(t.slot(costly.looped_if_it_solves(t, node, partial(items, outermost), looped)))

    def _DictComp(self, node: ast.DictComp) -> Dict:
        t, pairs = self.t, self._generator(node, self._kept_iterable(node))
        if not any(clause.ifs for clause in node.generators):
            return Dict(t.slot(dict(iteration.items_of(t, pairs))))
        kept, store = Dict(t.slot({})), partial(indexing.set_item, t)
        iteration.gather(t, pairs, lambda pair: flow.each_case(t, store, kept, *pair))
        return kept
