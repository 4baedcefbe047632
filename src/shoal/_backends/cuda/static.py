"""The body of a kernel whose threads each run a sample to its end."""

from shoal._backends.cuda.inputs import define_fetch, fetched
from shoal._backends.cuda.statements import Statements
from shoal._backends.cuda.writer import BLOCK
from shoal._ir.analysis import accessed_type
from shoal._ir.nodes import values
from shoal._ir.program import Program

# A thread loads the inputs of this many light samples at once, if each moves few enough bytes.
_UNROLLED, _NARROW_BYTES, _MOST_INPUTS = 4, 40, 8


def one_sample_per_thread(
    out: Statements, program: Program, strides: bool, may_unroll: bool
) -> None:
    accesses = (v for v in values(program.body) if v.op in ("load", "store"))
    is_narrow = sum(accessed_type(v).bits // 8 for v in accesses) <= _NARROW_BYTES
    unrolled = _UNROLLED if may_unroll and is_narrow else 1
    inputs = define_fetch(out, program.body, _MOST_INPUTS if unrolled > 1 else 0)
    parameters = "const int64 position, const Inputs& inputs"
    heading = f"auto sample = [&]({parameters}) __attribute__((always_inline))"
    with out.braces(heading, ";"), fetched(out, inputs):
        out.block(program.body)
    # With one sample's loads in flight, a thread would leave the memory bus half idle.
    tile, places = unrolled * BLOCK, [f"at + {k * BLOCK}" for k in range(unrolled)]
    samples = f"const Inputs all[] = {{{', '.join(f'fetch({at})' for at in places)}}}; "
    samples += " ".join(f"sample({at}, all[{k}]);" for k, at in enumerate(places))
    if not program.is_merged:
        out.write("const long long end = count, step = (long long)gridDim.x * blockDim.x;")
        tiled = f"end < 2 * step ? 0 : end - end % {tile}" if unrolled > 1 else "0"
        out.write(f"const long long tiled = {tiled};")
        if unrolled > 1:
            out.write("#pragma unroll 1")
            first = f"long long at = (long long)blockIdx.x * {tile} + threadIdx.x"
            out.write(f"for ({first}; at < tiled; at += {unrolled} * step) {{ {samples} }}")
        out.write("long long at = tiled + (long long)blockIdx.x * blockDim.x + threadIdx.x;")
    elif unrolled > 1:
        out.write("#pragma unroll 1")
        out.write(f"for (; at + {tile - BLOCK} < end; at += {tile}) {{ {samples} }}")
    if strides:
        out.write("#pragma unroll 1")
    each = "for (; at < end; at += step)" if strides else "if (at < end)"
    out.write(f"{each} sample(at, fetch(at));")
