"""A warp's scratch: the local arrays of its lanes, with the lanes of an element side by side."""

from collections.abc import Iterator
from contextlib import contextmanager

from shoal._backends.cuda.expressions import stored_type
from shoal._backends.cuda.writer import BLOCK, WARP, Writer
from shoal._ir.analysis import accessed_type
from shoal._ir.nodes import values
from shoal._ir.ops import LOCAL_OPS
from shoal._ir.program import SCRATCH, Program


@contextmanager
def local_arrays(out: Writer, program: Program) -> Iterator[None]:
    """Code that can reach them. As parameters, their addresses tell NVRTC that they lie apart."""
    starts, size = program.scratch
    if not size:
        yield
        return
    types = {}
    for access in (value for value in values(program.body) if value.op in LOCAL_OPS):
        start = starts[access.attr]
        types[start] = stored_type(accessed_type(access))
        place = f"local{start}[$offset * {WARP}]"
        is_load = access.op == "load_local"
        out.accesses[access] = f"$ok ? {place} : 0" if is_load else f"if $ok {place} = $value;"
    warp = f"((uint64)blockIdx.x * {BLOCK} + threadIdx.x / {WARP} * {WARP})"
    out.write(f"char* const scratch = (char*)launch.{SCRATCH} + {warp} * {size};")
    out.write("__builtin_assume(__isGlobal(scratch));")
    parameters = ", ".join(f"{type}* __restrict__ local{at}" for at, type in types.items())
    arguments = ", ".join(
        f"({type}*)(scratch + {at * WARP}) + threadIdx.x % {WARP}" for at, type in types.items()
    )
    with out.braces(f"[&]({parameters}) __attribute__((always_inline))", f"({arguments});"):
        yield
