"""Executes statements."""

import ast
import importlib
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from shoal._errors import CompileError
from shoal._frontend import (
    arrays,
    attributes,
    constants,
    contexts,
    exceptions,
    flow,
    indexing,
    installed,
    iteration,
    kinds,
    operators,
    text,
    variables,
)
from shoal._frontend.expressions import Expressions
from shoal._frontend.loops import run_loop
from shoal._frontend.objects import members
from shoal._frontend.patterns import Matcher
from shoal._frontend.source import yields
from shoal._frontend.tracer import Join, Tracer
from shoal._frontend.values import MISSING, UNBOUND, Scope, Table, Text
from shoal._ir.annotations import Role
from shoal._ir.nodes import FALSE, TRUE, LoopKind, Value


class Statements(Expressions):
    """The executor of one call's body, with a method named for each type of node."""

    def __init__(
        self, t: Tracer, scope: Scope, returns: Join, consume: Callable[[Any], None] | None
    ) -> None:
        super().__init__(t, scope)
        self._consume = consume  # what takes a generator's items
        self._returns = [returns]
        self._breaks: list[Join] = []
        self._continues: list[Join] = []
        self._handled: list[Any] = []  # the exceptions of the open `except` clauses

    def run(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            trace = partial(self._by_cases if self.t.has_uneven else self.visit, statement)
            if self.scope.source.is_installed and self.t.in_installed_branch:
                self.t.frames[-1].line = statement.lineno
                installed.in_branch(self.t, trace)
            else:
                trace()

    def _by_cases(self, statement: ast.stmt) -> None:
        """If it is refused, trace it for each length that a list which it names can have."""
        t, scope = self.t, self.scope
        names = (node.id for node in ast.walk(statement) if isinstance(node, ast.Name))
        name = next((x for x in names if flow.is_uneven(variables.peek(scope, x))), None)
        if name is None:
            self.visit(statement)
            return

        def case(value: Any) -> None:
            variables.store(t, scope, name, value)
            outer, t.in_case = t.in_case, True
            try:
                self._by_cases(statement)
            finally:
                t.in_case = outer

        try:
            carry_on = flow.tentatively(t, partial(self.visit, statement))
        except CompileError:
            t.frames[-1].line = statement.lineno
            carry_on = partial(flow.each_case, t, case, variables.load(t, scope, name))
        carry_on()

    def _Pass(self, node: ast.stmt) -> None:
        pass

    _Global = _Nonlocal = _Pass

    def _Expr(self, node: ast.Expr) -> None:
        value = node.value
        if not (self._consume and isinstance(value, ast.Yield | ast.YieldFrom)):
            self.visit(value)
        elif isinstance(value, ast.YieldFrom):
            iteration.for_each(self.t, self.visit(value.value), self._consume, value)
        else:
            self._consume(value.value and self.visit(value.value))

    def _Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.assign(node.target, self.visit(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        t, op, target = self.t, operators.SYMBOLS[type(node.op)], node.target

        def updated(current: Any) -> Any:
            if _is_accumulator(current):
                return self._accumulate(op, current, node.value)
            return operators.in_place(t, op, current, self.visit(node.value))

        if isinstance(target, ast.Name):
            self.assign(target, updated(variables.load(t, self.scope, target.id)))
            return

        if isinstance(target, ast.Attribute):

            def update_attribute(owner: Any, name: str = target.attr) -> None:
                current = attributes.get_attribute(t, owner, name)
                attributes.set_attribute(t, owner, name, updated(current))

            self.with_owner(target.value, update_attribute)
            return

        def update_item(owner: Any, key: Any) -> None:
            indexing.set_item(t, owner, key, updated(indexing.get_item(t, owner, key)))

        def update(owner: Any, key: Any) -> None:
            if _is_accumulator(owner):
                updated(indexing.table_view(t, owner, key))
            elif indexing.is_run_time_mask(t, owner, key):
                indexing.update_where(t, owner, key, op, self.visit(node.value))
            else:
                flow.each_case(t, update_item, owner, key)

        self.with_item(target, update)

    def _accumulate(self, op: Any, target: Table, amount: ast.expr) -> Table:
        if op not in (operator.add, operator.sub):
            self.t.refuse(f"The Accumulator {target.buffer.name!r} takes only += and -=.")
        arrays.write_table(self.t, "atomic_add", target, self.visit(amount), op is operator.sub)
        return target

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.assign(target, UNBOUND)
            elif isinstance(target, ast.Subscript):
                owner, key = self.visit(target.value), self.visit(target.slice)
                if method := members.special(self.t, owner, "__delitem__"):
                    self.t.call(method, key)
                elif isinstance(key, slice):
                    indexing.set_item(self.t, owner, key, ())
                else:
                    self.t.call(
                        attributes.get_attribute(self.t, members.base_of(self.t, owner), "pop"), key
                    )
            else:
                self._unsupported(node)

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        function: Any = self.closure(node)
        for decorator in reversed(node.decorator_list):
            function = self.t.call(self.visit(decorator), function)
        variables.store(self.t, self.scope, node.name, function)

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            name = alias.name.partition(".")[0]
            module = self._module(alias.name)
            variables.store(
                self.t,
                self.scope,
                alias.asname or name,
                module if alias.asname else self._module(name),
            )

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._module("." * node.level + (node.module or ""))
        for alias in node.names:
            value = attributes.get_attribute(self.t, module, alias.name)
            variables.store(self.t, self.scope, alias.asname or alias.name, value)

    def _module(self, name: str) -> Any:
        try:
            return importlib.import_module(name, self.scope.function.__globals__.get("__package__"))
        except ImportError as error:
            self.t.refuse(f"The import failed: {error}.", type(error))

    def _With(self, node: ast.With) -> None:
        def within(items: Sequence[ast.withitem]) -> None:
            if not items:
                return self.run(node.body)
            call = items[0].context_expr
            manager = self.visit(call.func) if isinstance(call, ast.Call) else None
            if not isinstance(call, ast.Call) or not (enter := contexts.meaning_of(manager)):
                self._unsupported(node)
            if items[0].optional_vars:
                self.assign(items[0].optional_vars, None)
            args, kwargs = self.arguments(call)
            return enter(self.t, partial(within, items[1:]), *args, **kwargs)

        within(node.items)

    def _Try(self, node: ast.Try) -> None:
        def attempt() -> None:
            clauses = [*map(self._clause_of, node.handlers)]
            runs = partial(self.run, node.body), partial(self.run, node.orelse)
            exceptions.attempt(self.t, runs[0], clauses, runs[1]) if clauses else runs[0]()

        if not node.finalbody:
            return attempt()
        if self._consume and yields(node):
            self.t.refuse("A kernel cannot yield in a `try` that has a `finally`. Yield after it.")
        exits = [stack for stack in (self._returns, self._breaks, self._continues) if stack]
        return exceptions.finally_(self.t, attempt, partial(self.run, node.finalbody), exits)

    def _clause_of(self, node: ast.ExceptHandler) -> exceptions.Clause:
        def run(exception: Any) -> None:
            if node.name:
                variables.store(self.t, self.scope, node.name, exception)
            self._handled.append(exception)
            try:
                self.run(node.body)
            finally:
                self._handled.pop()
            if node.name:
                variables.store(self.t, self.scope, node.name, UNBOUND)

        given = self.visit(node.type) if node.type else BaseException
        return exceptions.Clause(exceptions.classes_in(self.t, given), run)

    def _If(self, node: ast.If) -> None:
        flow.branch(
            self.t, self.test(node.test), lambda: self.run(node.body), lambda: self.run(node.orelse)
        )

    def _Match(self, node: ast.Match) -> None:
        subject = self.visit(node.subject)

        def if_allowed(done: Join, case: ast.match_case) -> None:
            self.run(case.body)
            flow.leave(self.t, done)

        def if_matched(done: Join, case: ast.match_case, names: dict[str, Any]) -> None:
            for name, value in names.items():
                variables.store(self.t, self.scope, name, value)
            allowed = self.test(case.guard) if case.guard else TRUE
            flow.when(self.t, allowed, partial(if_allowed, done, case))

        def cases(done: Join) -> None:
            for case in node.cases:
                matches, names = Matcher(self.t, self.visit).matches(case.pattern, subject)
                flow.when(self.t, matches, partial(if_matched, done, case, names))

        flow.region(self.t, cases)

    def _While(self, node: ast.While) -> None:
        t = self.t

        def one_pass() -> Value:
            self._iteration(node)
            return self.test(node.test)

        kind = LoopKind.INTERNAL if t.in_builtin else LoopKind.COUNTED
        self._loop(node, lambda: run_loop(t, kind, self.test(node.test), one_pass))

    def _For(self, node: ast.For) -> None:
        def each(item: Any) -> None:
            self.assign(node.target, item)
            self._iteration(node)

        iterable = self.visit(node.iter)
        self._loop(node, lambda: iteration.for_each(self.t, iterable, each, node))

    def _loop(self, node: ast.While | ast.For, passes: Callable[[], Any]) -> None:
        def whole(breaks: Join) -> None:
            self._breaks.append(breaks)
            try:
                passes()
            finally:
                self._breaks.pop()
            self.run(node.orelse)

        flow.region(self.t, whole)

    def _iteration(self, node: ast.While | ast.For) -> None:
        def body(continues: Join) -> None:
            self._continues.append(continues)
            try:
                self.run(node.body)
            finally:
                self._continues.pop()

        flow.region(self.t, body)
        self.t.frames[-1].line = node.lineno

    def _Break(self, node: ast.Break) -> None:
        flow.leave(self.t, self._breaks[-1])

    def _Continue(self, node: ast.Continue) -> None:
        flow.leave(self.t, self._continues[-1])

    def _Return(self, node: ast.Return) -> None:
        value = node.value and self.visit(node.value)
        is_kernel = len(self.t.frames) == 1
        value = flow.without_none(self.t, value) if is_kernel else value
        flow.leave(self.t, self._returns[-1], value)

    def _Assert(self, node: ast.Assert) -> None:
        message = self._message(node.msg) if node.msg else f"assert {ast.unparse(node.test)}"
        holds = self.test(node.test)
        if holds is FALSE:
            self.t.fail("AssertionError", message)
        self.t.check(holds, "AssertionError", message)

    def _Raise(self, node: ast.Raise) -> None:
        t, call = self.t, node.exc
        if call is None:
            if not self._handled:
                t.refuse("A bare `raise` belongs in an `except` clause of the same function.")
            exceptions.throw(t, self._handled[-1])
        if isinstance(call, ast.Call) and exceptions.is_exception_class(
            cls := self.visit(call.func)
        ):
            known = [*map(self._known, call.args)]
            args = None if call.keywords or any(x is MISSING for x in known) else tuple(known)
            exceptions.throw(t, t.exception(cls, ", ".join(map(self._message, call.args)), args))
        exceptions.throw(t, self.visit(call))

    def _message(self, node: ast.expr) -> str:
        """The text of a message, with the source in place of what is known only at run time."""
        if isinstance(node, ast.JoinedStr):
            return "".join(map(self._message, node.values))
        if (known := self._known(node)) is not MISSING:
            return str(known)
        if isinstance(node, ast.Name) and isinstance(
            held := variables.peek(self.scope, node.id), Text
        ):
            return text.with_blanks(held)
        return f"{{{ast.unparse(node.value if isinstance(node, ast.FormattedValue) else node)}}}"

    def _known(self, node: ast.expr) -> Any:
        """The value of an expression of constants, or else MISSING."""
        names = (n for n in ast.walk(node) if isinstance(n, ast.Name))
        try:
            for name in names:
                constants.export_value(self.t, variables.peek(self.scope, name.id))
            with self.t.handled_by():
                return constants.export_value(self.t, kinds.known(self.visit(node)))
        except (constants.NotConstantError, CompileError):
            return MISSING


def _is_accumulator(value: Any) -> bool:
    return isinstance(value, Table) and value.buffer.role is Role.ACCUMULATOR
