"""A kernel's syntax tree, for the peers that cannot take its text as it is."""

import ast
import inspect
import itertools
import linecache
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

from benchmarks.broad.problems import Argument

_serial = itertools.count()


def parse(function: Callable, arguments: list[Argument]) -> ast.FunctionDef:
    """The function without decorators or annotations, and with vectors as tuples."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    tree.decorator_list = []
    for parameter in tree.args.args:
        parameter.annotation = None
    return _Tuples({a.name: a.value.shape[1:] for a in arguments if a.role == "array"}).visit(tree)


def define(text: str, names: Mapping[str, Any]) -> Callable:
    """The function that `text` defines, with its source where `inspect` finds it."""
    file, scope = f"<adapted kernel {next(_serial)}>", dict(names)
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), scope)
    return scope[ast.parse(text).body[0].name]


def expression(template: str, *parts: ast.AST) -> ast.expr:
    return ast.parse(_filled(template, parts), mode="eval").body


def statements(template: str, *parts: ast.AST) -> list[ast.stmt]:
    return ast.parse(_filled(template, parts)).body


def _filled(template: str, parts: tuple[ast.AST, ...]) -> str:
    return template.format(*(f"({ast.unparse(part)})" for part in parts))


class _Tuples(ast.NodeTransformer):
    """Turns lists into tuples, and writes out the product of a Mat parameter and a vector."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.shapes = shapes

    def visit_List(self, node: ast.List) -> ast.expr:
        return ast.Tuple([self.visit(item) for item in node.elts], node.ctx)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.op, ast.MatMult):
            return node
        rows, columns = self.shapes[node.left.id]
        sums = (
            " + ".join(f"{{0}}[{i}][{j}] * {{1}}[{j}]" for j in range(columns)) for i in range(rows)
        )
        return expression(f"({', '.join(sums)},)", node.left, node.right)
