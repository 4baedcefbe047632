"""The patterns of a `match` statement."""

import ast
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from shoal._frontend import constants, flow, iteration, layouts, operators
from shoal._frontend.tracer import Tracer
from shoal._frontend.values import IRRELEVANT, Choice, Dict, List, describe
from shoal._ir.nodes import FALSE, TRUE, Value

# In a pattern of one of these classes, the one positional part is the subject itself.
_SELF_MATCHING = (bool, dict, float, frozenset, int, list, set, str, tuple)

Outcome = tuple[Value, Any]  # whether a pattern matches, and a dict of the names that it then binds


class Matcher(NamedTuple):
    """A test of patterns. Only the samples for which `reached` holds read a subject's parts."""

    t: Tracer
    evaluate: Callable[[ast.expr], Any]
    reached: Value = TRUE

    def matches(self, pattern: ast.pattern, subject: Any) -> Outcome:
        t = self.t
        match pattern:
            case ast.MatchValue(value):
                equal = operators.binary(t, operator.eq, subject, self.evaluate(value))
                return operators.truth(t, equal), {}
            case ast.MatchSingleton(value):
                return operators.identical(t, subject, value), {}
            case ast.MatchAs(inner, name):
                matched, names = self.matches(inner, subject) if inner else (TRUE, {})
                return matched, names | ({name: subject} if name else {})
            case ast.MatchStar(name):
                return TRUE, {name: subject} if name else {}
            case ast.MatchOr(options):
                return self._first([self.matches(option, subject) for option in options])
            case _ if isinstance(subject, Choice):
                cases = enumerate(subject.options)
                return self._first(
                    [self._also(layouts.is_chosen(t, subject, at), pattern, x) for at, x in cases]
                )
            case ast.MatchSequence(parts):
                return self._of_sequence(parts, subject)
            case ast.MatchMapping():
                return self._of_mapping(pattern, subject)
        assert isinstance(pattern, ast.MatchClass)
        return self._of_class(pattern, subject)

    def _of_sequence(self, parts: list[ast.pattern], subject: Any) -> Outcome:
        t, is_text = self.t, isinstance(subject, str | bytes | bytearray)
        if is_text or not (isinstance(subject, List) or t.call(isinstance, subject, Sequence)):
            return FALSE, {}
        items = list(iteration.items_of(t, subject))
        for at, part in enumerate(parts):
            if isinstance(part, ast.MatchStar) and len(items) >= len(parts) - 1:
                span = slice(at, at + len(items) - len(parts) + 1)
                items[span] = [List(t.slot(tuple(items[span])))]
        return self._all(parts, items) if len(items) == len(parts) else (FALSE, {})

    def _of_mapping(self, pattern: ast.MatchMapping, subject: Any) -> Outcome:
        t = self.t
        if not t.call(isinstance, subject, Mapping):
            return FALSE, {}
        if not isinstance(subject, Dict):
            t.refuse(f"This pattern needs a plain dict, but the subject is {describe(subject)}.")
        rest = dict(t.read(subject.slot))
        keys = [constants.require_key(t, self.evaluate(key)) for key in pattern.keys]
        if not rest.keys() >= set(keys):
            return FALSE, {}
        matched, names = self._all(pattern.patterns, [rest.pop(key) for key in keys])
        return matched, names | ({pattern.rest: Dict(t.slot(rest))} if pattern.rest else {})

    def _of_class(self, pattern: ast.MatchClass, subject: Any) -> Outcome:
        t, cls, count = self.t, self.evaluate(pattern.cls), len(pattern.patterns)
        if not t.call(isinstance, subject, cls):
            return FALSE, {}
        fields = t.call(getattr, cls, "__match_args__", ())
        whole = [subject] if count == 1 and not fields and issubclass(cls, _SELF_MATCHING) else []
        if count > len(fields) + len(whole):
            t.refuse(f"A pattern of {cls.__name__} takes {len(fields)} parts without names.")
        names = (*fields[:count], *pattern.kwd_attrs)

        def read() -> Any:
            has_all = all(t.call(hasattr, subject, name) for name in names)
            return tuple(t.call(getattr, subject, name) for name in names) if has_all else None

        found = flow.branch(t, self.reached, read, lambda: IRRELEVANT)
        if found is None or found is IRRELEVANT:
            return FALSE, {}
        return self._all([*pattern.patterns, *pattern.kwd_patterns], [*whole, *found])

    def _also(self, holds: Value, pattern: ast.pattern, subject: Any) -> Outcome:
        emit = self.t.b.emit
        inner = self._replace(reached=emit("and", self.reached, holds))
        matched, names = inner.matches(pattern, subject)
        return emit("and", holds, matched), names

    def _all(self, patterns: Iterable[ast.pattern], subjects: Iterable[Any]) -> Outcome:
        matched, names = TRUE, dict[str, Any]()
        for pattern, subject in zip(patterns, subjects, strict=True):
            matched, more = self._also(matched, pattern, subject)
            names |= more
        return matched, names

    def _first(self, outcomes: list[Outcome]) -> Outcome:
        matched = FALSE
        for condition, _ in outcomes:
            matched = self.t.b.emit("or", matched, condition)
        names = flow.choose(self.t, *zip(*outcomes, strict=True))
        return matched, self.t.usable(names, "A name that this pattern binds")
