"""Finds the 64-bit divisors that a thread meets again and again, and keeps their inverses."""

from shoal._backends.cuda.expressions import C_TYPES
from shoal._backends.cuda.writer import Writer
from shoal._ir.analysis import defined_in
from shoal._ir.nodes import Value, loops
from shoal._ir.program import Program

_MOST_INVERSES = 4  # each takes four registers


def keep_inverses(out: Writer, program: Program) -> None:
    names: dict[Value, str] = {}
    scopes = [(program.body, defined_in(program.body))]
    scopes += [(loop.body, defined_in([loop])) for loop in loops(program.body)]
    for block, changing in reversed(scopes):
        for value in block:
            if isinstance(value, Value) and value.op in ("quot", "rem") and value.type.bits == 64:
                divisor = value.args[1]
                if divisor.op == "const" or divisor in changing:
                    continue
                if divisor not in names and len(names) < _MOST_INVERSES:
                    names[divisor] = f"divisor{len(names)}"
                    out.write(f"Divisor<{C_TYPES[value.type]}> {names[divisor]};")
                if divisor in names:
                    arguments = ", ".join(map(out.name, value.args))
                    out.expressions[value] = f"{names[divisor]}({arguments}).{value.op}"
