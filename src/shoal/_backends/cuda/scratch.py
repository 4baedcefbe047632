"""A warp's scratch: the local arrays of its lanes, with the lanes of an element side by side."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from shoal._backends.cuda.expressions import stored_type
from shoal._backends.cuda.writer import BLOCK, WARP, Writer
from shoal._ir.analysis import accessed_type, varying_values
from shoal._ir.counting import counting_of, running_cost
from shoal._ir.linear import linear_form
from shoal._ir.nodes import Block, Value, loops, values
from shoal._ir.ops import LOCAL_OPS
from shoal._ir.program import SCRATCH, Program

# What a multiprocessor has of the caches: its own, and its share of the common one.
_CACHED_BYTES = 340_000
# With more operations than this for each byte, a full multiprocessor is hardly slowed by memory.
_WORK_PER_BYTE = 2.5
_SELDOM = 8  # times less traffic for each byte than the mean
_SECTOR = 32  # bytes, which a lane that is out of step fetches for itself
# So many blocks, with prefetches so far ahead for each lane, keep the memory bus full. More would
# put what has been fetched out of the cache again.
_STREAMING_BLOCKS, _BYTES_AHEAD = 3, 32


def most_resident(program: Program) -> int:
    """How many blocks should share a multiprocessor, or 0 for as many as fit."""
    if not program.scratch.size:
        return 0
    varying = varying_values(program.body, pins_loops=False)

    def traffic(counts: Callable[[Value], bool]) -> float:
        """The bytes that some of the accesses to local arrays move."""

        def of(block: Block) -> int:
            accesses = (v for v in values(block) if v.op in LOCAL_OPS and counts(v))
            return sum(_SECTOR if a.args[0] in varying else _width(a) for a in accesses)

        return running_cost(program.body, of)

    if running_cost(program.body) > _WORK_PER_BYTE * (total := traffic(lambda _: True)):
        return 0
    if _blocks_in_cache(program):
        return _CACHED_BYTES // (_busy_bytes(program, traffic, total) * BLOCK)
    prefetched = {load.attr for load in _streams(program)}
    unforeseen = traffic(lambda a: a.args[0] in varying or a.attr not in prefetched)
    return _STREAMING_BLOCKS * (4 * unforeseen < total)


def _busy_bytes(program: Program, traffic: Callable[..., float], total: float) -> int:
    """What is seldom touched, as reverse mode's checkpoints are, needs no place in a cache."""
    (starts, size), busy = program.scratch, set[int]()
    lengths = {v.attr: v.attr.length * _width(v) for v in values(program.body) if v.op in LOCAL_OPS}
    for local, length in lengths.items():
        if traffic(lambda a, own=local: a.attr == own) >= total / (_SELDOM * size) * length:
            busy.update(range(starts[local], starts[local] + length))
    return len(busy) or size


def _width(access: Value) -> int:
    return accessed_type(access).bits // 8


def _blocks_in_cache(program: Program) -> int:
    return _CACHED_BYTES // (program.scratch.size * BLOCK)


def _streams(program: Program) -> dict[Value, int]:
    """One load for each walk through floats that no cache holds, with how far to look ahead."""
    found: dict[Hashable, tuple[Value, int]] = {}
    for loop in loops([] if _blocks_in_cache(program) else program.body):
        if any(loops(loop.body)) or (counting := counting_of(loop)) is None:
            continue
        for load in (v for v in values(loop.body) if v.op == "load_local" and v.type.kind == "f"):
            terms = linear_form((load.args[0], 1))[0]
            if step := terms.get(counting.counter.inside):
                ahead = step * _BYTES_AHEAD // (load.type.bits // 8)
                found.setdefault((load.attr, *terms.items()), (load, ahead))
    return dict(found.values())


@contextmanager
def local_arrays(out: Writer, program: Program) -> Iterator[None]:
    """Wrap the code that uses local arrays in a lambda that takes their addresses.

    As `__restrict__` parameters, they tell NVRTC that the arrays do not overlap.
    """
    starts, size = program.scratch
    if not size:
        yield
        return
    types, streams = {}, _streams(program)
    for access in (value for value in values(program.body) if value.op in LOCAL_OPS):
        start = starts[access.attr]
        types[start] = stored_type(accessed_type(access))
        place = f"local{start}[$offset * {WARP}]"
        is_load = access.op == "load_local"
        if access in streams:
            place = f"prefetching({place}, &{place} + {streams[access] * WARP})"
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
