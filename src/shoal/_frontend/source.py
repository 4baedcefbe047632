"""Finds the syntax tree of a function as it was when Python compiled it."""

import ast
import contextlib
import dis
import functools
import gc
import inspect
import linecache
import re
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

from shoal._errors import CompileError
from shoal._frontend.quiet import quietly

_INTERNAL_PACKAGES = ("shoal._frontend.", "shoal._mathlib.", "shoal._scientific.")
LIBRARIES = {"numpy", "scipy", "pandas", "sympy", "mpmath", "torch", "cupy", "jax"}
_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]")
_LONGEST_SHOWN = 240  # of a line, which generated code may make as long as a book
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

# By function, since equal code objects can come from different files.
# A WeakKeyDictionary would run Python as a function dies, and swallow a Ctrl-C there.
_remembered: dict[weakref.ref[FunctionType], tuple[CodeType, list[str]]] = {}

# A file's name and lines, by code, since cloudpickle drops the name.
Texts = dict[CodeType, tuple[str, list[str]]]
_received: Texts = {}  # from other processes, the oldest first
_MOST_RECEIVED = 4096


@dataclass(frozen=True, eq=False)
class Source:
    """A function's syntax tree, with the name and the lines of its file.

    An `internal` function is part of a built-in: errors point at its caller.
    """

    node: ast.FunctionDef | ast.Lambda
    filename: str
    lines: list[str]
    internal: bool
    is_users: bool  # false for all of shoal, whose solvers are not built-ins
    is_installed: bool  # of another package, which the user cannot mend

    def show(self, line: int, function: str) -> str:
        text = self.lines[line - 1][:_LONGEST_SHOWN].strip()
        text += " ..." * (len(self.lines[line - 1].rstrip()) > _LONGEST_SHOWN)
        return f'  File "{self.filename}", line {line}, in {function}\n    {text}'


def remember(function: FunctionType) -> None:
    """Keep the text of a function and of the helpers it names, in case their files are edited."""
    pending = [function]
    while pending:
        function = pending.pop()
        is_ours = str(function.__globals__.get("__name__")).startswith("shoal._")
        if weakref.ref(function) not in _remembered and not is_ours:  # which would slow the import
            _lines(function)
            pending += (found for found in _named_by(function) if isinstance(found, FunctionType))


def texts_for(function: FunctionType) -> Texts:
    """What another process needs to compile a function and the helpers that it cannot import."""
    texts: Texts = {}
    seen: dict[int, Any] = {}
    pending: list[Any] = [function]
    while pending:
        if id(each := pending.pop()) in seen or isinstance(each, ModuleType):
            continue
        seen[id(each)] = each
        is_ours = not isinstance(each, FunctionType | type) or (
            each.__module__ in ("__main__", function.__module__) or "<" in each.__qualname__
        )
        if not is_ours:
            continue
        if isinstance(each, FunctionType):
            if lines := _lines(each):
                texts |= dict.fromkeys(_nested(each.__code__), (_filename(each.__code__), lines))
            pending += (*_named_by(each), each.__defaults__, each.__kwdefaults__)
        elif hasattr(type(each), "_traced_call"):  # a kernel, whose caches are of no interest
            pending.append(getattr(each, "__wrapped__", None))
        else:
            pending += filter(gc.is_tracked, gc.get_referents(each))
    return texts


def receive(texts: Texts) -> None:
    for code in [code for code in list(_received)[:-_MOST_RECEIVED] if code not in texts]:
        _received.pop(code, None)
    _received.update(texts)


def _filename(code: CodeType) -> str:
    return _received.get(code, (code.co_filename,))[0]


def source_of(function: FunctionType) -> Source:
    code, lines = function.__code__, _lines(function)
    if not lines:
        raise CompileError(
            f"The source of {function.__name__} cannot be found, and shoal compiles from source. "
            "Define it in a file, a notebook, IPython or the prompt of Python 3.13 or newer, "
            "not through exec() or an older prompt. A worker has only the source of its modules, "
            "and of the kernels that are sent to it with their helpers."
        )
    node = _find(code, "".join(lines))
    if node is None:
        raise CompileError(
            f"{code.co_filename} has changed since {function.__name__} was imported, so the source "
            "of the imported definition is gone. Reload the module or restart Python."
        )
    module = str(function.__globals__.get("__name__"))  # `functools.wraps` changes `__module__`
    internal, is_users = module.startswith(_INTERNAL_PACKAGES), not module.startswith("shoal.")
    is_installed = is_users and _INSTALLED.search(code.co_filename) is not None
    is_installed &= module.partition(".")[0] not in LIBRARIES
    return Source(node, _filename(code), lines, internal, is_users, is_installed)


@functools.lru_cache(maxsize=4096)
def local_names(node: ast.AST) -> frozenset[str]:
    """The names that a function or a comprehension binds for itself."""
    if isinstance(node, _COMPREHENSIONS):
        targets = (n for clause in node.generators for n in ast.walk(clause.target))
        return frozenset(n.id for n in targets if isinstance(n, ast.Name))
    assert isinstance(node, ast.FunctionDef | ast.Lambda)
    a = node.args
    bound = {p.arg for p in (*a.posonlyargs, *a.args, *a.kwonlyargs, a.vararg, a.kwarg) if p}
    outer: set[str] = set()
    pending: list[ast.AST] = [*node.body] if isinstance(node.body, list) else [node.body]
    while pending:
        match each := pending.pop():
            case ast.Name(name, ast.Store() | ast.Del()) | ast.MatchAs(name=str(name)):
                bound.add(name)
            case ast.MatchStar(str(name)) | ast.MatchMapping(rest=str(name)):
                bound.add(name)
            case ast.ExceptHandler(name=str(name)):
                bound.add(name)
            case ast.alias(name, alias):
                bound.add(alias or name.partition(".")[0])
            case ast.Global(names) | ast.Nonlocal(names):
                outer.update(names)
        if isinstance(each, ast.FunctionDef):
            bound.add(each.name)
        elif isinstance(each, ast.comprehension):
            pending += (each.iter, *each.ifs)
        elif not isinstance(each, ast.Lambda):
            pending += ast.iter_child_nodes(each)
    return frozenset(bound - outer)


@functools.lru_cache(maxsize=4096)
def yields(node: ast.AST) -> bool:
    """Whether a function is a generator."""
    pending = [*ast.iter_child_nodes(node)]
    while pending:
        if isinstance(each := pending.pop(), ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(each, ast.FunctionDef | ast.Lambda):
            pending += ast.iter_child_nodes(each)
    return False


def _lines(function: FunctionType) -> list[str]:
    code, key = function.__code__, weakref.ref(function, _remembered.pop)
    if key not in _remembered or _remembered[key][0] is not code:
        lines = linecache.getlines(code.co_filename, function.__globals__)
        # The cache may be older than a reloaded module, or the file newer than the import.
        with contextlib.suppress(OSError, IndexError):
            fresh = inspect.findsource(code)[0]
            if fresh != lines and (not lines or _find(code, "".join(lines)) is None):
                lines = fresh
        if sent := _received.get(code):
            lines = sent[1]
        _remembered[key] = code, lines
    return _remembered[key][1]


def _named_by(function: FunctionType) -> Iterator[Any]:
    names = {name for code in _nested(function.__code__) for name in code.co_names}
    for found in map(function.__globals__.get, names):
        yield found
        if isinstance(found, ModuleType):
            yield from (
                member
                for member in map(vars(found).get, names)
                if not str(getattr(member, "__module__", "")).startswith(("numpy", "shoal"))
            )
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):
            yield cell.cell_contents


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> tuple[list[ast.FunctionDef | ast.Lambda], list[CodeType]]:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        tree = quietly(ast.parse, text)
        codes = list(_nested(quietly(compile, text, "", "exec", flags, dont_inherit=True)))
    except (SyntaxError, ValueError):
        return [], []
    nodes = list(ast.walk(tree))
    for node in reversed(nodes):  # the innermost class first
        if isinstance(node, ast.ClassDef):
            _mangle(node)
    return [n for n in nodes if isinstance(n, ast.FunctionDef | ast.Lambda)], codes


def _mangle(cls: ast.ClassDef) -> None:
    """Give private attributes the names that Python gives them, which differ between classes."""
    for node in ast.walk(cls) if cls.name.strip("_") else ():
        if isinstance(node, ast.Attribute) and node.attr[:2] == "__" != node.attr[-2:]:
            node.attr = f"_{cls.name.lstrip('_')}{node.attr}"


@functools.lru_cache(maxsize=1024)
def _find(code: CodeType, text: str) -> ast.FunctionDef | ast.Lambda | None:
    nodes, codes = _parsed(text)
    twins = (c for c in codes if c.co_firstlineno == code.co_firstlineno)
    # pytest rewrites assertions, so such code equals no text.
    rewritten = any("@pytest_ar" in each.co_names for each in _nested(code))
    if not rewritten and not any(c == code or _meaning(c) == _meaning(code) for c in twins):
        return None
    matches = [node for node in nodes if _could_be(node, code)]
    # Of lambdas within each other, the innermost one that spans the code is the one.
    return matches[-1] if matches else None


def _could_be(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
        return node.name == code.co_name and first == code.co_firstlineno
    if code.co_name != "<lambda>" or node.lineno != code.co_firstlineno:
        return False
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    spans = [
        ((line, column), (last_line, last_column))
        for line, last_line, column, last_column in code.co_positions()
        if line and last_line and column is not None and last_column
    ]
    if not spans:  # Python 3.12 gives no place for a constant that is returned
        alone = quietly(compile, ast.Expression(node), "", "eval")
        return any(_meaning(each) == _meaning(code) for each in _nested(alone))
    whole = (node.lineno, node.col_offset)
    return all((start <= a or a == whole) and b <= end for a, b in spans)


def _meaning(code: CodeType) -> list[Any]:
    """The instructions, less what depends on how the rest of the file was compiled."""
    return [code.co_varnames] + [
        (
            each.opname.replace("LOAD_METHOD", "LOAD_ATTR"),
            _meaning(each.argval) if isinstance(each.argval, CodeType) else repr(each.argval),
        )
        for each in dis.get_instructions(code)
        if each.opcode not in dis.hasjrel and each.opname not in ("PUSH_NULL", "EXTENDED_ARG")
    ]
