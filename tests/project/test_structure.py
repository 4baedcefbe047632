"""The shape of the source: what imports what, who reads whose insides, and what classes say."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import shoal

ROOT = Path(shoal.__file__).parent
TREES = {path.relative_to(ROOT): ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}
# Other libraries' members, those of named tuples, and the hook by which a kernel is traced.
NOT_OURS = re.compile(
    r"_(replace|make|fields|field_defaults|asdict|getframe|meta|lock|dispose|is_owned"
    r"|at_fork_reinit|C|python_dispatch|is_tracing|is_fwd_grad_enabled|current_level"
    r"|are_functorch_transforms_active|cuda_getCurrentRawStream|traced_call)"
)


def test_no_modules_import_one_another_in_a_circle():
    """Imports inside functions and for type checking count too."""
    graph = pytest.importorskip("grimp").build_graph("shoal", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(TREES)


def foreign_members(tree):
    """The private members that a module reads of other objects, and does not itself define."""
    nodes = list(ast.walk(tree))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    defined |= {node.id for node in nodes if isinstance(node, ast.Name)}
    defined |= {n.attr for n in attributes if ast.unparse(n.value) in ("self", "cls", "super()")}
    used = {node.attr for node in attributes if re.fullmatch(r"_[A-Za-z]\w*", node.attr)}
    imported = (
        a.name
        for n in nodes
        if isinstance(n, ast.ImportFrom) and f"{n.module}".startswith("shoal")
        for a in n.names
    )
    return {name for name in used - defined if not NOT_OURS.fullmatch(name)}, set(imported)


def test_no_module_reads_anothers_private_members():
    found = {}
    for path, tree in TREES.items():
        members, imported = foreign_members(tree)
        is_module = {name for name in imported if name[0] == "_" and any(ROOT.rglob(f"{name}*"))}
        if names := members | {name for name in imported - is_module if name.startswith("_")}:
            found[str(path)] = names
    assert not found


def test_every_class_has_a_docstring_that_does_not_open_with_a_field():
    unexplained = [
        f"{path}: {node.name}"
        for path, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef)
        and re.match(r"$|`(?!shoal\.)", ast.get_docstring(node) or "")
    ]
    assert not unexplained
