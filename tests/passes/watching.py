"""Checks the IR after every pass, while the tests run.

No list names the passes. A pass is any public function in `shoal._passes` that takes or returns a
function, a block or a program, and so is every `Rewriter`.
"""

import functools
import importlib
import inspect
import pkgutil
import sys
import threading
import typing

import shoal
import shoal._passes
from shoal._ir.analysis import free_values
from shoal._ir.checker import check_block, check_program
from shoal._ir.nodes import TRUE, Block, Loop, Value, guard_of
from shoal._ir.program import Function, Program
from shoal._passes.conditions import following_from
from shoal._passes.rewriter import Rewriter

_IR = (Function, Block, Program)
_running = threading.local()


class BrokenIR(BaseException):
    """Not an `Exception`, so that neither shoal nor a test can take it for a refusal."""


def modules():
    found = pkgutil.walk_packages(shoal._passes.__path__, "shoal._passes.")
    return [importlib.import_module(each.name) for each in found]


def passes():
    return [
        function
        for module in modules()
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__ and name[0] != "_" and is_pass(function)
    ]


def is_pass(function):
    hints = typing.get_type_hints(function)
    result = hints.pop("return")
    fields = typing.get_type_hints(result).values() if hasattr(result, "_fields") else ()
    given = hints.values() if result is type(None) else ()
    return any(each in _IR for each in (result, *typing.get_args(result), *fields, *given))


def watch_passes():
    """Replaces each pass, wherever shoal has imported it. Later imports get the replacement."""
    watchers = {id(each): watched(each) for each in passes()}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "shoal":
            for attribute, value in list(vars(module).items()):
                if id(value) in watchers:
                    setattr(module, attribute, watchers[id(value)])
    Rewriter.function = watched(Rewriter.function)


def watched(run):
    @functools.wraps(run)
    def run_and_check(*args, **options):
        name = type(args[0]).__name__ if isinstance(args[0], Rewriter) else run.__name__
        outer = getattr(_running, "names", ())
        if name in outer:  # it has called itself, for the body of a loop
            return run(*args, **options)
        before = next((ir for ir in (*args, *options.values()) if _is_ir(ir)), [])
        given = free_values(before) if isinstance(before, list) else []
        if not outer:
            _check(before, given, f"What was given to {name}")
        _running.names, _running.checked = (*outer, name), None
        try:
            result = run(*args, **options)
        finally:
            _running.names = outer
        if result is None or result is not _running.checked:
            _check(before if result is None else result, given, f"The pass {name}")
        _running.checked = result
        return result

    return run_and_check


def _is_ir(x):
    is_block = isinstance(x, list) and all(isinstance(node, Value | Loop) for node in x[:1])
    return is_block or isinstance(x, Function | Program)


def _check(ir, given, blamed):
    try:
        if isinstance(ir, Program):
            check_program(ir)
            check_guards(ir.everything)
            if ir.nest:
                check_block([*ir.prologue, *ir.nest])
            return
        block, roots = (ir.body, ir.results) if isinstance(ir, Function) else (ir, [])
        if isinstance(ir, tuple):
            block, roots = ir[0], ir[1] if isinstance(ir[1], list) else []
            given = [*given, *(root for root in roots if root.op == "argument")]
        check_block(block, roots, given)
        check_guards(block)
    except (shoal.Error, AssertionError) as error:
        raise BrokenIR(f"{blamed} broke the IR: {error}") from error


def check_guards(block, holding=()):
    """What says who runs must be right for every sample that gets there without failing.

    `holding` has conditions with the outcome that all of those give them.
    Returns them for the end of the block.
    """
    holding = set(holding)
    for node in block:
        _require_specified(guard_of(node), holding)
        if isinstance(node, Loop):
            inside = check_guards(node.body, holding | {*following_from(node.enter, TRUE).items()})
            _require_specified(node.again, inside)
        elif node.op == "check" and _holds(node.guard, holding):
            holding.update(following_from(node.args[0], TRUE).items())
            holding.add((node.guard, TRUE))
    return holding


def _holds(condition, holding):
    pending = [condition]
    while pending:
        if ((each := pending.pop()), TRUE) not in holding and each is not TRUE:
            if each.op != "and":
                return False
            pending += each.args
    return True


def _require_specified(condition, holding):
    assert _holds(condition.guard, holding), f"the condition {condition} has a guard of its own"
