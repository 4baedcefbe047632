"""Linear forms over integer values, in exact arithmetic."""

import math
from collections.abc import Callable
from typing import NamedTuple

from shoal._ir.nodes import Value


class Linear(NamedTuple):
    """A constant plus multiples of values. As a fact or a claim, it says that the sum is >= 0."""

    terms: dict[Value, int]
    constant: int = 0

    @classmethod
    def of(cls, value: Value) -> "Linear":
        return cls({}, value.attr) if value.op == "const" else cls({value: 1})

    def plus(self, other: "Linear | int", factor: int = 1) -> "Linear":
        """This form plus `factor` times the other."""
        if isinstance(other, int):
            return Linear(self.terms, self.constant + factor * other)
        terms = self.terms.copy()
        for value, multiple in other.terms.items():
            if total := terms.pop(value, 0) + factor * multiple:
                terms[value] = total
        return Linear(terms, self.constant + factor * other.constant)

    def minus(self, other: "Linear | int") -> "Linear":
        return self.plus(other, -1)

    def times(self, factor: int) -> "Linear":
        return self if factor == 1 else ZERO.plus(self, factor)

    def replacing(self, value: Value, form: "Linear | int") -> "Linear":
        terms = self.terms.copy()
        multiple = terms.pop(value)
        return Linear(terms, self.constant).plus(form, multiple)

    def mapped(self, form_of: Callable[[Value], "Linear"]) -> "Linear":
        total = Linear({}, self.constant)
        for value, multiple in self.terms.items():
            total = total.plus(form_of(value), multiple)
        return total

    def cancelling(self, value: Value, fact: "Linear") -> "Linear":
        """A positive multiple of this form, plus the multiple of a fact that removes a value."""
        own, other = self.terms[value], fact.terms[value]
        return self.times(abs(other)).plus(fact, -own if other > 0 else own).reduced()

    def reduced(self) -> "Linear":
        """The same claim with no common factor. Over the integers, the constant rounds down."""
        common = math.gcd(*self.terms.values())
        if common <= 1:
            return self
        return Linear({v: m // common for v, m in self.terms.items()}, self.constant // common)


ZERO = Linear({})
