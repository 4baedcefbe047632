"""Gives each walk along a row a window in shared memory, as far as there is room."""

from dataclasses import dataclass

from shoal._backends.cuda.expressions import stored_type
from shoal._backends.cuda.statements import Statements
from shoal._backends.cuda.tiles import ERRAND_BYTES, LINE_BYTES, QUAD_BYTES
from shoal._backends.cuda.walks import Walk
from shoal._backends.cuda.writer import BLOCK
from shoal._ir.analysis import accessed_type
from shoal._ir.nodes import TRUE, Loop, Node, Value, loops, values
from shoal._ir.ops import OPERAND_OPS
from shoal._ir.program import Param, Program

_SECTOR_BYTES = 32


@dataclass
class _Row:
    """A row's accesses, and how many windows it gets."""

    accesses: list[Value]
    ways: int = 0

    @property
    def itemsize(self) -> int:
        return accessed_type(self.accesses[0]).bits // 8

    def walk(self, access: Value) -> Walk | None:
        walk = access.args[0].attr
        return walk if isinstance(walk, Walk) and walk.way < self.ways else None

    @property
    def use(self) -> str:
        if all(access.op != "store" for access in self.accesses):
            return "READ"
        fetches = any(self.walk(access) for access in self.accesses if access.op != "store")
        return "UPDATE" if fetches else "WRITE"


class Windows:
    """A kernel's windows: for each walk, a stretch of its row that is kept in shared memory."""

    def __init__(self, program: Program, room: int) -> None:
        rows: dict[Param, _Row] = {}
        for value in values(program.body):
            if value.op in OPERAND_OPS:
                row = rows.setdefault(value.attr, _Row([]))
                row.accesses.append(value)
                if isinstance(walk := value.args[0].attr, Walk):
                    row.ways = max(row.ways, walk.way + 1)
        self._body = program.body
        self._rows, self._bytes = list(rows.values()), LINE_BYTES
        while self.size > room:
            if self._bytes > _SECTOR_BYTES:
                self._bytes //= 2
            else:
                max(self._rows, key=lambda row: row.ways).ways -= 1
        self._rows = [row for row in self._rows if row.ways]

    @property
    def size(self) -> int:
        """Bytes of shared memory."""
        tiles = sum(row.ways * self._pitch(row) for row in self._rows)
        return tiles and BLOCK * (tiles + ERRAND_BYTES)

    def open(self, out: Statements) -> None:
        walking = {access for row in self._rows for access in row.accesses if row.walk(access)}
        for loop in self._body:
            if isinstance(loop, Loop):
                out.collective.update(_collective_nodes(loop, walking))
        for row in self._rows:
            type, width = stored_type(accessed_type(row.accesses[0])), self._width(row)
            array, names = f"({type}*)launch.{row.accesses[0].attr}", _names(row)
            is_outbox = row.use == "WRITE" and not out.collective.isdisjoint(row.accesses)
            kind = (
                f"Outbox<{type}, {width}>"
                if is_outbox
                else f"Window<{type}, {width}, Use::{row.use}>"
            )
            for name in names:
                size = BLOCK * self._pitch(row)
                out.write(f"__shared__ __align__({QUAD_BYTES}) char {name}_tile[{size}];")
                out.write(f"{kind} {name}({array}, {name}_tile);")
            rivals = [] if row.use == "READ" else names
            for access in row.accesses:
                if walk := row.walk(access):
                    place = "$offset" if is_outbox else _place(out, access, walk)
                    out.accesses[access] = _through(access, place, names[walk.way], rivals)
                elif rivals:
                    given_up = "".join(f"{name}.give_up($ok, $offset), " for name in rivals)
                    place = f"({array})[$offset]"
                    out.accesses[access] = (
                        f"{given_up}$ok && ({place} = $value, true);"
                        if access.op == "store"
                        else f"({given_up}$ok ? {place} : 0)"
                    )

    def close(self, out: Statements) -> None:
        for name in (name for row in self._rows if row.use != "READ" for name in _names(row)):
            out.write(f"__syncwarp(), {name}.close(__activemask(), true);")

    def _pitch(self, row: _Row) -> int:
        return self._width(row) * row.itemsize + QUAD_BYTES

    def _width(self, row: _Row) -> int:
        return min(32, self._bytes // row.itemsize)


def _names(row: _Row) -> list[str]:
    return [f"window{row.accesses[0].attr.operand}_{way}" for way in range(row.ways)]


def _collective_nodes(loop: Loop, walking: set[Value]) -> list[Node]:
    """The loops and accesses that idle lanes go through too, to help move the windows.

    A few lanes would be slow to move theirs alone.
    """
    accesses = [value for value in values([loop]) if value in walking]
    around = [each for each in loops([loop]) if not walking.isdisjoint(values([each]))]
    is_apart = any(each.divergent for each in around) or any(a.guard is not TRUE for a in accesses)
    return [*around, *accesses] if is_apart else []


def _place(out: Statements, access: Value, walk: Walk) -> str:
    start, _, length = map(out.name, access.args[0].args)
    return f"Place{{$offset, {start}, {length}, {walk.behind}, {walk.ahead}}}"


def _through(access: Value, place: str, name: str, rivals: list[str]) -> str:
    others = "".join(f", {other}" for other in rivals if other != name)
    if access.op == "store":
        return f"{name}.store($ok, {place}, $value{others});"
    return f"{name}.load($ok, {place}{others})"
