"""Decides which values to lift, from how a call differs from the last one of the same code."""

import sys
import weakref
from collections import Counter
from contextlib import suppress
from types import CodeType
from typing import Any

import numpy as np

from shoal._errors import warn_at_caller, warnings_given
from shoal._ir.nodes import LoopKind, loops
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.binding.statics import family_of, is_shoals
from shoal._kernel.definition import Definition
from shoal._kernel.lifting.patterns import Found, Same, Widening, is_field
from shoal._kernel.lifting.types import follows_values
from shoal._kernel.lifting.variants import FUNCTION, Variant, is_worth_having
from shoal._kernel.options import Options
from shoal._kernel.recent import Recent
from shoal._kernel.tracing import TracedSource, TracedSpecialization
from shoal._runtime.bridges.library import FAULTS
from shoal._runtime.threading_state import this_thread

_MOST_VARIANTS = 32
_MOST_OPERANDS = 256  # a GPU's launch has room for 512 words
_MOST_SUSPECTS = 16  # values that are tried one by one, to find those that must be constants
_MOST_SIBLINGS = 7
_CHANGES_TO_WARN = 4
_TEXTS_TO_WARN = 12  # a few are likely to be modes, each of which is meant to have its own code
_MOST_NAMED = 3

_families: Recent["_Family"] = Recent(128)  # each keeps its latest closure alive
_texts: Recent[set[str]] = Recent(128)  # what a field of an argument has held
_sound: weakref.WeakKeyDictionary[TracedSpecialization, bool] = weakref.WeakKeyDictionary()


def with_lifted(definition: Definition, arguments: Arguments, options: Options) -> Arguments:
    """A call's arguments, and after them the values from outside that have been seen to change."""
    source = definition.source
    if not isinstance(source, TracedSource) or this_thread.recorder is not None:
        return arguments  # a graph keeps the values that it was recorded with
    folded = source.folded.get((arguments.parameters, arguments.static_key))
    if folded is not None and folded.is_current():
        return arguments
    roots, limits_steps = {FUNCTION: source.function, **arguments.statics}, options.max_steps
    source.caller = source.caller or _caller()
    key = arguments.parameters, *roots, family_of((*roots.values(),)), limits_steps is None
    key += (id(source.caller),)
    family = _families.get(key) or _families.put(key, _Family(limits_steps is not None))
    found = family.chosen(source, arguments, roots)
    _count_texts(source, arguments)
    if folded is not None and found.lifted:
        definition.forget_stale()
    return found


def _count_texts(source: TracedSource, arguments: Arguments) -> None:
    """Each text has a family of its own, so none of them sees it change."""
    due = []
    for name, text in arguments.statics.items():
        if type(text) is str and is_field(name):
            key = name, family_of(source.function), id(source.caller)
            seen = _texts.get(key) or _texts.put(key, set())
            if text not in seen and len(seen) < _TEXTS_TO_WARN:
                seen.add(text)
                due += [name] * (len(seen) == _TEXTS_TO_WARN)
    _warn(source, due)


def _warn(source: TracedSource, names: list[str]) -> None:
    if not names:
        return
    shown = " and ".join(map(repr, names[:_MOST_NAMED]))
    shown += f" (with {len(names) - _MOST_NAMED} more)" * (len(names) > _MOST_NAMED)
    warnings_given[0] += 1
    warn_at_caller(
        f"{source.name} is compiled again and again, since {shown} keeps changing, and is compiled "
        "in as a constant. Only a float or an array that no shape, integer or compile-time call "
        "needs can change for free. Pass numbers as arguments, and keep the rest fixed.",
        UserWarning,
    )


def _is_sound(source: TracedSource, arguments: Arguments) -> bool:
    """Whether the trace with lifted values means what one with constants would."""
    specialization, lifted = source.find(arguments), arguments.lifted
    assert lifted
    if lifted.variant.aliasing(lifted.values) is None:
        return False
    if (found := _sound.get(specialization)) is None:
        first = len(arguments.operands) - len(lifted.values)
        found = _sound[specialization] = not follows_values(specialization.contract, first)
    return found


def _caller() -> CodeType:
    frame = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("shoal."):
        frame = frame.f_back
    return frame.f_code


class _Family:
    """The calls of one piece of code from one place, whichever kernel and closure they have."""

    def __init__(self, limits_steps: bool) -> None:
        self._limits_steps = limits_steps
        self._variants: list[Variant] = []
        self._latest: Variant | None = None
        self._source: Any = lambda: None  # a weak reference to that of the latest call
        self._siblings = 0
        self._fixed: set[str] = set()  # the names of what the code needs as constants
        self._changes: Counter[str] = Counter()

    def chosen(self, source: TracedSource, arguments: Arguments, roots: Any) -> Arguments:
        found = self._known(source, arguments, roots) or self._learnt(source, arguments, roots)
        if found is None:
            variant = Variant({key: Same(value) for key, value in roots.items()}, {})
            variant.contract = source.find(found := arguments).contract
            source.folded.put((arguments.parameters, arguments.static_key), variant.contract)
        else:
            assert found.lifted
            variant = found.lifted.variant
        self._latest, self._source = variant, weakref.ref(source)
        return found

    def _known(self, source: TracedSource, arguments: Arguments, roots: Any) -> Arguments | None:
        for variant in self._variants:
            if (lifted := variant.taken(roots)) and variant.contract.is_current():
                with suppress(*FAULTS):  # with other types, it may need a constant after all
                    if _is_sound(source, found := arguments.extended(lifted)):
                        return found
        return None

    def _learnt(self, source: TracedSource, arguments: Arguments, roots: Any) -> Arguments | None:
        if (latest := self._latest) is None or self._is_sibling(source, roots):
            return None
        latest.widened(roots, plain := Widening(self._fixed))
        # With a second change, the other floats that are made anew are likely to follow.
        eager = (np.float64, np.float32, *[float] * bool(latest.size)) if plain.opened else ()
        variant = latest.widened(roots, widening := Widening(self._fixed, eager))
        is_wanted = variant.size or (widening.is_like and self._source() is source)
        found = self._tried(source, arguments, roots, variant) if is_wanted else None
        if found is None and (suspects := set(widening.opened)):
            source.find(arguments)  # which raises what is no fault of the lifting
            free: set[str] = set()
            for name in sorted(suspects) if 1 < len(suspects) <= _MOST_SUSPECTS else ():
                others = Widening(self._fixed | (suspects - free - {name}), eager)
                if better := self._tried(source, arguments, roots, latest.widened(roots, others)):
                    found, free = better, free | {name}
            self._fixed |= suspects - free
            widening.changed += (suspects - free) & set(plain.opened)
        due = self._due(widening.changed, _CHANGES_TO_WARN)
        _warn(source, due + self._due(widening.relabelled, _TEXTS_TO_WARN))
        if found is not None and found.lifted:
            current = [each for each in self._variants if each.contract.is_current()]
            self._variants = [found.lifted.variant, *current][:_MOST_VARIANTS]
        return found

    def _is_sibling(self, source: TracedSource, roots: Any) -> bool:
        """A few kernels that are in use together, or two sets of settings, keep their constants."""
        assert self._latest
        other = self._source()
        is_other_kernel = other and other.kernel() and other.function is not source.function
        has_other_settings = any(
            not (callable(x) or is_shoals(type(x)) or self._latest.roots[key].fits(x, Found()))
            for key, x in roots.items()
        )
        is_sibling = self._siblings < (_MOST_SIBLINGS if is_other_kernel else has_other_settings)
        self._siblings += is_sibling
        return is_sibling

    def _tried(
        self, source: TracedSource, arguments: Arguments, roots: Any, variant: Variant
    ) -> Arguments | None:
        """None unless it compiles, and gives what the constants would."""
        lifted = variant.taken(roots)
        if lifted is None or variant.size > _MOST_OPERANDS or not is_worth_having(variant):
            return None
        try:
            variant.contract = source.find(found := arguments.extended(lifted)).contract
        except FAULTS:
            return None
        if not _is_sound(source, found):
            return None
        assert self._latest
        if (form := self._form(variant.contract)) == self._form(self._latest.contract):
            return found
        return found if form == self._form(source.find(arguments).contract) else None

    def _form(self, trace: Any) -> Any:
        """The results' types, the code that is left out, and the loops that a limit may stop."""
        counted = (loop.kind is LoopKind.COUNTED for loop in loops(trace.function.body))
        return trace.outputs, trace.gaps, self._limits_steps and sum(counted)

    def _due(self, names: list[str], limit: int) -> list[str]:
        """Count a change of each, and give those that have now changed so many times."""
        self._changes.update(set(names))
        return [name for name in dict.fromkeys(names) if self._changes[name] == limit]
