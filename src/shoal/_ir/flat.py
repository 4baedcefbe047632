"""A function as lists of numbers and strings, which are the same in every process."""

import hashlib
import json
import operator
import struct
from typing import Any

import numpy as np

from shoal._ir import types
from shoal._ir.nodes import Block, Carried, Loop, LoopKind, Value, const
from shoal._ir.ops import Big
from shoal._ir.program import Function, Input, Local, Output, Param, Site

_FLOAT = struct.Struct("<d")


def flatten(function: Function) -> list[Any]:
    """All of a function but its sites, whose text bears on no code. Values become numbers."""
    flattener = _Flattener()
    body = flattener.block(function.body)
    outputs = [
        [dtype.name, shape, flattener.names(*parts), *others]
        for dtype, shape, parts, *others in function.outputs
    ]
    return [flattener.constants, body, outputs]


def restore(flat: list[Any], sites: list[Site]) -> Function:
    constants, body, outputs = flat
    restorer = _Restorer(constants)
    block = restorer.block(body)
    results = [
        Output(np.dtype(types.resolve_name(name)), tuple(shape), restorer.values(parts), *rest)
        for name, shape, parts, *rest in outputs
    ]
    return Function(block, results, sites)


def digest_of(function: Function) -> str:
    """Equal only for functions that compile alike."""
    text = json.dumps(flatten(function), default=operator.index)
    return hashlib.sha256(text.encode()).hexdigest()


class _Flattener:
    """One walk over a function. Values are numbered from 0 as they are defined, and constants
    from -1 downwards as they are used."""

    def __init__(self) -> None:
        self.constants: list[tuple[str, Any]] = []
        self._numbers: dict[Value, int] = {}
        self._defined = 0

    def names(self, *values: Value) -> list[int]:
        known = self._numbers
        return [known[each] if each in known else self._constant(each) for each in values]

    def block(self, block: Block) -> list[Any]:
        return [self._loop(n) if isinstance(n, Loop) else self._value(n) for n in block]

    def _define(self, value: Value) -> None:
        self._numbers[value] = self._defined
        self._defined += 1

    def _constant(self, value: Value) -> int:
        assert value.op == "const", f"{value} is used before it is defined"
        number = _FLOAT.pack(value.attr).hex() if value.type.kind == "f" else value.attr
        self._numbers[value] = ~len(self.constants)
        self.constants.append((value.type.name, number))
        return self._numbers[value]

    def _value(self, value: Value) -> list[Any]:
        attr = None if value.attr is None else self._attribute(value.attr)
        row = [value.op, value.type.name, attr, *self.names(value.guard, *value.args)]
        self._define(value)
        return row

    def _loop(self, loop: Loop) -> list[Any]:
        # Unpacked, so that a new field cannot be left out unnoticed.
        enter, kind, carried, body, again, site, divergent, counts = vars(loop).values()
        before = self.names(enter, *(c.initial for c in carried))
        for c in carried:
            self._define(c.inside)
        rows = self.block(body)
        after = self.names(again, *(c.next for c in carried))
        for c in carried:
            self._define(c.result)
        kinds = [c.inside.type.name for c in carried]
        return ["loop", kind.value, site, divergent, counts, kinds, before, rows, after]

    def _attribute(self, attr: Any) -> Any:
        if type(attr) in (int, str):
            return attr
        if type(attr) in (Input, Local, Param):
            return [type(attr).__name__, *attr]
        if type(attr) is Big:
            return ["Big", hex(attr.number), attr.site]
        assert type(attr) is tuple, f"{attr!r} has no flat form"
        return ["constants", *self.names(*attr)]


class _Restorer:
    """The values of a function that is being made from its flat form, by their numbers."""

    def __init__(self, constants: list[Any]) -> None:
        self._values: dict[int, Value] = {}
        self._defined = 0
        for at, (name, number) in enumerate(constants):
            exact = _FLOAT.unpack(bytes.fromhex(number))[0] if isinstance(number, str) else number
            self._values[~at] = const(_type(name), exact)

    def values(self, numbers: list[int]) -> tuple[Value, ...]:
        return tuple([self._values[number] for number in numbers])

    def block(self, rows: list[Any]) -> Block:
        return [self._loop(row) if row[0] == "loop" else self._value(row) for row in rows]

    def _define(self, value: Value) -> Value:
        self._values[self._defined] = value
        self._defined += 1
        return value

    def _value(self, row: list[Any]) -> Value:
        op, name, attr, guard, *args = row
        attr = self._attribute(attr) if isinstance(attr, list) else attr
        return self._define(Value(op, _type(name), self.values(args), attr, self._values[guard]))

    def _loop(self, row: list[Any]) -> Loop:
        _, kind, site, divergent, counts, names, before, rows, after = row
        enter, *initials = self.values(before)
        insides = [self._define(Value("carried", _type(name))) for name in names]
        body = self.block(rows)
        again, *nexts = self.values(after)
        results = [self._define(Value("result", _type(name))) for name in names]
        carried = list(map(Carried, initials, insides, nexts, results))
        return Loop(enter, LoopKind(kind), carried, body, again, site, divergent, counts)

    def _attribute(self, attr: list[Any]) -> Any:
        match attr:
            case ["Input", operand, element, part]:
                return Input(operand, tuple(element), part)
            case ["Local", *fields]:
                return Local(*fields)
            case ["Param", *fields]:
                return Param(*fields)
            case ["Big", digits, site]:
                return Big(int(digits, 16), site)
        return self.values(attr[1:])


def _type(name: str) -> types.Type:
    found: types.Type = getattr(types, name.upper())
    return found
