"""A fold as CUDA C++: its stages as functions, for the algorithms of the headers."""

from collections.abc import Sequence

from shoal._backends.cuda import emitter
from shoal._backends.cuda.expressions import C_TYPES
from shoal._backends.cuda.statements import Statements
from shoal._backends.interface import Code, word_format
from shoal._ir.analysis import use_counts
from shoal._ir.fold import Fold, FoldKind, Pick, Tiling
from shoal._ir.nodes import loops
from shoal._ir.types import Type

_BLOCK = 256
# A block waits for memory and for its neighbours, so a multiprocessor needs several.
_RESIDENT_BLOCKS = {"reduce": 6, "scan": 5, "pick": 8}
# How many states of 8 bytes or less a thread holds, in a reduction and in a scan.
_REDUCED, _SCANNED = 16, 20
# Bytes. Unrolled, a state of four times this takes a minute to compile.
_WIDEST_UNROLLED = 128
# Up to this many tiles, one block going through them beats a second launch.
_FEW_TILES = 4
# A block adds its tiles one after another, so more would cost accuracy.
_MOST_TILES = 16
_SEGMENTS_WANTED = 4096
# How many nodes a tree over `n` tiles has, with one to spare at each level.
_CARRIES_IN_ROW = "((n) + (n) / 16 + 16)"


def tiling(kind: FoldKind, types: Sequence[Type], rows: int, length: int) -> Tiling:
    tile = _BLOCK * _items(kind, types)
    tiles = max(1, -(-length // tile))
    if tiles <= _FEW_TILES:
        return Tiling(tiles * tile)
    if kind is FoldKind.REDUCE:
        return Tiling(tile * max(1, min(_MOST_TILES, rows * tiles // _SEGMENTS_WANTED)))
    return Tiling(tile, rows * (tiles + tiles // 16 + 16) * -(-_size(types) // 4), must_clear=True)


def generate(fold: Fold) -> Code:
    results = [value for stage in fold.stages for value in stage.results]
    out = Statements(use_counts(fold.everything, results), depth=0, loads_are_pure=True)
    parts = [f"p{at}" for at in range(len(fold.types))]
    a, b = ([f"{state}.{part}" for part in parts] for state in "ab")
    place = ", int64 row, int64 position"
    is_pick = isinstance(fold, Pick)
    signatures: Sequence[tuple[str, str, list[str]]] = (
        ("Sizes sizes", "", []),
        ("bool read" if is_pick else "State read", place, ["row", "position"]),
        ("State combine", ", State a, State b", a + b),
        ("void write", f"{place}, State a", ["row", "position", *a]),
        ("State start", "", []),
        ("void finish", ", State a", a),
        ("bool read_otherwise", place, ["row", "position"]),
        ("void write_otherwise", f"{place}, State a", ["row", "position", *a]),
    )
    for stage, (name, parameters, given) in zip(fold.stages, signatures, strict=False):
        with out.braces(
            f"static __device__ __forceinline__ {name}(const Launch& launch{parameters})"
        ):
            if any(loops(stage.body)):
                out.write("int fuel = FULL_TANK;")
            for argument, text in zip(stage.arguments, given, strict=True):
                out.define(argument, text)
            out.block(stage.body)
            if not name.startswith("void"):
                out.write(f"return {{{', '.join(map(out.name, stage.results))}}};")

    members = " ".join(f"{C_TYPES[t]} {part};" for t, part in zip(fold.types, parts, strict=True))
    algorithm = "reduce" if fold.kind is FoldKind.REDUCE else "pick" if is_pick else "scan"
    headers = ["folds", *["carries"] * (algorithm != "reduce"), algorithm]
    blocks = _RESIDENT_BLOCKS[algorithm] if _size(fold.types) <= 8 else 1
    unrolling = "unroll" if _size(fold.types) <= _WIDEST_UNROLLED else "unroll 1"
    lines = [
        "#include <shoal.cuh>",
        *emitter.preamble(fold, out, may_loop=True),
        f"struct State {{ {members} }};",
        "struct Sizes { int64 length, span, segments, known; };",
        f"constexpr int BLOCK = {_BLOCK}, ITEMS = {_items(fold.kind, fold.types)};",
        f"constexpr bool COMMUTES = {fold.commutes:d};",
        f"constexpr bool INCLUSIVE = {fold.kind is FoldKind.INCLUSIVE:d};",
        f'#define UNROLLED _Pragma("{unrolling}")',
        f"#define CARRIES_IN_ROW(n) {_CARRIES_IN_ROW}",
        *out.text(),
        *["#define HAS_OTHERWISE"] * (isinstance(fold, Pick) and bool(fold.otherwise)),
        *(emitter.header(f"{name}.cuh") for name in headers),
        f"{emitter.heading(_BLOCK, blocks)} {{ {algorithm}_segment(launch); }}\n",
    ]
    return Code("\n".join(lines), word_format(fold), lanes=1, threads=_BLOCK)


def _size(types: Sequence[Type]) -> int:
    """The size in bytes of a C++ struct with members of these types."""
    size = 0
    for width in (*(type.bits // 8 for type in types), 0):
        alignment = width or max(type.bits // 8 for type in types)
        size = -(-size // alignment) * alignment + width
    return size


def _items(kind: FoldKind, types: Sequence[Type]) -> int:
    if kind is FoldKind.PICK:
        return 32  # a bit for each
    most = _REDUCED if kind is FoldKind.REDUCE else _SCANNED
    items = max(1, 8 * most // max(8, _size(types)))
    # With an odd number, neighbouring threads use different banks of shared memory.
    return items if kind is FoldKind.REDUCE else (items - 1) | 1
