"""Turns `note` operations into writes to the control block, as `_ir/notes.py` lays them out."""

from shoal._ir import notes
from shoal._ir.nodes import FALSE, TRUE, Carried, Loop, Value, const, values
from shoal._ir.program import CONTROL, CONTROL_BYTES, Control, Function
from shoal._ir.types import I32, I64
from shoal._passes.rewriter import Rewriter

_FIRST_WORD = CONTROL_BYTES // 8


def lower_notes(function: Function, are_wanted: bool) -> Function:
    if not any(value.op == "note" for value in values(function.body)):
        return function
    return _NoteLowering(notes.logs_of(function.sites) if are_wanted else {}).function(function)


def _int(number: int) -> Value:
    return const(I64, number)


class _NoteLowering(Rewriter):
    """A rewriter that gives each sample a cursor for each log: the words that it has written."""

    def __init__(self, logs: dict[int, notes.Log]) -> None:
        super().__init__()
        self._logs = logs
        self._cursors = dict.fromkeys(logs.values(), _int(0))

    def value(self, old: Value, args: list[Value]) -> Value:
        if old.op != "note":
            return super().value(old, args)
        if log := self._logs.get(old.attr):
            self._write(log, args[0])
        return old

    def loop(self, old: Loop) -> None:
        sites = (value.attr for value in values(old.body) if value.op == "note")
        logs = (self._logs[site] for site in sites if site in self._logs)
        carried = {log: Carried.starting_at(self._cursors[log]) for log in logs}
        loop = self.open_loop(old)
        self._cursors |= {log: each.inside for log, each in carried.items()}
        with self.b.inside(loop):
            self.block(old.body)
        loop.again = self.new(old.again)
        for log, each in carried.items():
            each.next = self._cursors[log]
            self._cursors[log] = each.initial if loop.enter is FALSE else each.result
        loop.carried += carried.values()
        self.close_loop(old, loop)

    def _write(self, log: notes.Log, number: Value) -> None:
        b, before = self.b, self._cursors[log]
        index = b.emit("sample_index", type=I64)
        rank = b.emit("sub", _int(notes.TOP_RANK), b.emit("quot", index, _int(log.pages)))
        rank = b.emit("shl", b.emit("select", b.emit("lt", rank, _int(0)), _int(0), rank), _int(32))
        page = b.emit("mul", b.emit("rem", index, _int(log.pages)), _int(log.room))
        page, cursor = b.emit("add", page, _int(_FIRST_WORD + log.start)), before
        if number.type is I32:  # a site's number, which starts a note
            pieces, cursor = [b.cast(number, I64)], self._start(log, page, rank)
        else:
            bits = number if number.type is I64 else b.emit("bitcast", number, type=I64)
            pieces = [bits, b.emit("shr", bits, _int(32))]
        for piece in pieces:
            with b.under(b.both(b.guard, b.emit("rarely", b.emit("lt", cursor, _int(log.room))))):
                word = b.emit("or", rank, b.emit("and", piece, _int(2**32 - 1)))
                b.emit("atomic_max", b.emit("add", page, cursor), TRUE, word, attr=CONTROL)
            cursor = b.emit("add", cursor, _int(1))
        guard = b.guard
        with b.under(TRUE):
            self._cursors[log] = b.emit("select", guard, cursor, before)

    def _start(self, log: notes.Log, page: Value, rank: Value) -> Value:
        """Count a sample at its first note, and give its cursor. Only a few make atomic writes.

        A sample gives up a page that a lower one has, or that it has from an earlier launch.
        """
        b, cursor, count = self.b, self._cursors[log], _int(_FIRST_WORD + log.number)
        is_first = b.emit("eq", cursor, _int(0))
        with b.under(b.both(b.guard, is_first)):
            seen, taken = (
                b.emit("load_written", x, TRUE, type=I64, attr=CONTROL) for x in (count, page)
            )
            counts = b.emit("rarely", b.emit("le", seen, _int(notes.MOST_COUNTED)))
            with b.under(b.both(b.guard, counts)):
                b.emit("atomic_add", count, TRUE, _int(1), attr=CONTROL)
                b.emit("atomic_max", _int(Control.NOTED), TRUE, _int(1), attr=CONTROL)
            first = b.emit("select", b.emit("lt", taken, rank), _int(0), _int(log.room))
        return b.emit("select", is_first, first, cursor)
