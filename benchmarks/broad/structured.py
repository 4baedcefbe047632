"""Rewrites a kernel with only `while` and `if`, which is all that `drjit.syntax` can trace.

`break` and `return` become flags. The text calls helpers that `with_drjit` supplies.
"""

import ast
import itertools
from typing import Any

from benchmarks.broad.source import expression, statements

MOST_UNROLLED = 16


def rewrite(function: ast.FunctionDef) -> str:
    function = _Expressions().visit(function)
    flow = _ControlFlow()
    *rest, last = function.body
    if any(_leaves(statement, ast.Return) for statement in rest) or not isinstance(
        last, ast.Return
    ):
        body = flow.block(function.body, "running")
        start = statements("returned = lift(blank)\nrunning = lift(True)")
        function.body = [*start, *body, *statements("return returned")]
    else:
        function.body = [*flow.block(rest, "running"), last]
    return ast.unparse(ast.fix_missing_locations(function))


def _leaves(node: ast.AST, *exits: type) -> bool:
    """Whether the statement has one of these ways out. A loop keeps its own `break`."""
    if isinstance(node, ast.For | ast.While):
        exits = tuple(kind for kind in exits if kind is not ast.Break)
    return isinstance(node, exits) or any(_leaves(n, *exits) for n in ast.iter_child_nodes(node))


class _ControlFlow:
    def __init__(self) -> None:
        self.serial, self.flags = itertools.count(), ["running"]

    def block(self, body: list[ast.stmt], flag: str) -> list[ast.stmt]:
        """`flag` is true while the innermost loop, or else the function, has not been left."""
        if not body:
            return []
        first, *rest = body
        if isinstance(first, ast.If) and isinstance(first.body[-1], ast.Return | ast.Break):
            return self.statement(ast.If(first.test, first.body, first.orelse + rest), flag)
        done, later = self.statement(first, flag), self.block(rest, flag)
        if later and _leaves(first, ast.Return, ast.Break):
            later = [ast.If(expression(flag), later, [])]
        return done + later

    def statement(self, node: ast.stmt, flag: str) -> list[ast.stmt]:
        match node:
            case ast.Return():
                cleared = "".join(f"\n{each} = lift(False)" for each in self.flags)
                return statements("returned = lift({})" + cleared, node.value)
            case ast.Break():
                return statements(f"{flag} = lift(False)")
            case ast.If():
                return [
                    ast.If(node.test, self.block(node.body, flag), self.block(node.orelse, flag))
                ]
            case ast.While(orelse=[]):
                return self.loop(node, node.test, node.body)
            case ast.For(orelse=[]):
                return self.counted(node, flag)
            case ast.Continue() | ast.For() | ast.While():
                raise NotImplementedError("`continue` and a loop's `else` are not translated")
        return [node]

    def counted(self, node: ast.For, flag: str) -> list[ast.stmt]:
        counter, items = f"counter{next(self.serial)}", node.iter
        if isinstance(items, ast.Call) and ast.unparse(items.func) == "range":
            bounds, item = items.args, expression(counter)
        else:
            bounds, item = [expression("len({})", items)], expression(f"{{}}[{counter}]", items)
        start, stop = [ast.Constant(0), *bounds] if len(bounds) == 1 else bounds
        is_short = isinstance(stop, ast.Constant) and stop.value <= MOST_UNROLLED
        if is_short and not _leaves(ast.Module(node.body, []), ast.Return, ast.Break):
            return [ast.For(node.target, items, self.block(node.body, flag), [])]
        step = f"{ast.unparse(node.target)} = lift({{}})\n{counter} = {counter} + 1"
        test, body = expression(f"{counter} < {{}}", stop), statements(step, item) + node.body
        return statements(f"{counter} = lift({{}})", start) + self.loop(node, test, body)

    def loop(self, node: ast.stmt, test: ast.expr, body: list[ast.stmt]) -> list[ast.stmt]:
        flag = f"going{next(self.serial)}"
        can_leave = _leaves(ast.Module(node.body, []), ast.Return, ast.Break)
        self.flags.append(flag)
        body = self.block(body, flag)
        self.flags.pop()
        if not can_leave:
            return [ast.While(test, body, [])]
        guarded = ast.While(expression(f"{flag} & {{}}", test), body, [])
        return [*statements(f"{flag} = lift(True)"), guarded]


class _Expressions(ast.NodeTransformer):
    """Spells logic, division and stores as Dr.Jit does, and gives constants a type."""

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return expression("float({})", node) if isinstance(node.value, float) else node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        joint = " & " if isinstance(node.op, ast.And) else " | "
        return expression(joint.join("{}" for _ in node.values), *map(self.visit, node.values))

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return expression("select({}, {}, {})", node.test, node.body, node.orelse)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        helper = {ast.Mod: "modulo", ast.FloorDiv: "floor_divide"}.get(type(node.op))
        return expression(f"{helper}({{}}, {{}})", node.left, node.right) if helper else node

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        if isinstance(target := node.targets[0], ast.Subscript):
            return statements("{}.store({}, {})", target.value, target.slice, node.value)
        return ast.Assign(node.targets, expression("lift({})", node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if isinstance(target := node.target, ast.Subscript) and isinstance(node.op, ast.Add):
            self.generic_visit(node)
            return statements("{}.add({}, {})", target.value, target.slice, node.value)
        # In place, it would change the caller's array and every other name for it.
        value = ast.BinOp(expression("{}", target), node.op, node.value)
        return self.visit(ast.Assign([target], value))
