"""A hit in the cache skips the passes, and only for code that is the same."""

import dataclasses
import json
import math
import shutil
from collections import deque
from pathlib import Path

import numpy as np
import pytest

import shoal
from shoal._backends.cpu.compiler import CpuCompiler
from shoal._ir import flat
from shoal._ir.checker import check_block
from shoal._ir.nodes import FALSE, Loop, LoopKind, Value, const, loops, values
from shoal._ir.program import Function, Output
from shoal._ir.types import F64, FLOAT64
from shoal._kernel import tracing
from shoal._kernel.binding.arguments import Arguments
from shoal._kernel.tracing import TracedSpecialization
from shoal._process.lifetimes import WeakValues
from shoal._runtime import compiled
from tests.support import assert_identical, plugin_target, run_python

pytestmark = pytest.mark.usefixtures("shared_records")

WEIGHTS = np.linspace(0, 1, 5000)


def varied(x, k: int, row: shoal.Row):
    own = np.zeros(300)
    while x < 50:
        own[k % 300] += x * (0.5, -0.0, math.inf)[k % 2] + WEIGHTS[k]
        x += abs(row[k % len(row)]) + 1
    assert k != 7
    return own, (k * 2**70) >> 69, np.float32(x) * 1j


def arguments(k=(1, 2, 3)):
    return np.arange(3.0), np.array(k), np.ones((3, 4))


def function_of(function, *args):
    definition = shoal.kernel(function)._definition
    found = definition.source.find(Arguments(*definition.signature.bind(args, {})))
    return found.contract.function


@pytest.fixture
def executables(monkeypatch):
    """The loaded code that each compile ends with."""
    found, find = [], tracing.executable_for

    def keep(*arguments):
        found.append((result := find(*arguments))[0])
        return result

    monkeypatch.setattr(tracing, "executable_for", keep)
    return found


@pytest.fixture
def start_afresh(monkeypatch):
    """Forgets the loaded code, and makes the passes and LLVM raise."""

    def start():
        monkeypatch.setattr(compiled, "_loaded", WeakValues())
        monkeypatch.setattr(compiled, "_latest", deque())
        monkeypatch.setattr(TracedSpecialization, "program", None)
        monkeypatch.setattr(CpuCompiler, "compile", None)

    return start


@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_a_hit_runs_no_pass_and_gives_the_same(start_afresh, executables, schedule):
    first, second = (shoal.kernel(varied, schedule=schedule) for _ in range(2))
    expected = first(*arguments())
    start_afresh()
    assert_identical(second(*arguments()), expected)
    assert expected[1].tolist() == [2, 4, 6]
    with pytest.raises(AssertionError, match=r"(?s)Sample 1 of varied failed.*assert k != 7"):
        second(*arguments((1, 7, 3)))
    a, b = executables
    assert a is not b and a.stack == b.stack


def test_a_moved_kernel_hits_and_fails_at_its_own_line(start_afresh):
    def first(x):
        assert x > 0, "first"
        return 0.375 * x

    def second(y):
        assert y > 0, "second"
        return 0.375 * y

    assert shoal.kernel(first)([8.0]).tolist() == [3]
    start_afresh()
    with pytest.raises(AssertionError, match='assert y > 0, "second"'):
        shoal.kernel(second)([-1.0])


def test_equal_kernels_share_their_loaded_code_with_or_without_a_cache(monkeypatch, executables):
    for megabytes in ("0", "512"):
        monkeypatch.setenv("SHOAL_CACHE_MB", megabytes)
        kernels = [shoal.kernel(lambda x: x * 0.4375) for _ in range(3)]
        assert [k([16.0]).tolist() for k in kernels] == [[7]] * 3
    assert executables == executables[:1] * 6


def test_each_option_and_layout_has_its_own_code():
    def count(x):
        while x < 10:
            x += 1
        return x * 0.1 - 1.0

    x = np.arange(6.0)
    assert shoal.kernel(count, math="exact")(x).tolist() == [0.0] * 6
    assert shoal.kernel(count)(x).tolist() == [2**-54] * 6  # fused
    assert shoal.kernel(count, math="exact")((20 * x)[::2]).tolist() == [0, 3, 7]
    assert shoal.kernel(count).run(x).steps.tolist() == [10, 9, 8, 7, 6, 5]
    assert shoal.kernel(count, max_steps=7).run(x).status.tolist() == [1, 1, 1, 0, 0, 0]


def test_an_export_hits_too(start_afresh, tmp_path, device):
    targets = ["cpu", plugin_target(device)]

    def export(name):
        k = shoal.kernel(lambda x, y: x * y + 0.5)
        shoal.plugins.export(tmp_path / name, {"k": (k, (np.ones(2), 2.0))}, targets)
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    first = export("first")
    start_afresh()
    assert export("second") == first


def test_the_flat_form_holds_a_whole_function():
    function = function_of(varied, *arguments())
    assert {"big", "lookup", "store_local", "store_result"} <= {v.op for v in values(function.body)}
    copy = flat.restore(json.loads(json.dumps(flat.flatten(function))), function.sites)
    check_block(copy.body, copy.results)
    for a, b in zip(values(function.body), values(copy.body), strict=True):
        assert (a.op, a.type, a.attr, type(a.attr)) == (b.op, b.type, b.attr, type(b.attr))
    assert flat.digest_of(copy) == flat.digest_of(function)


def test_a_digest_has_every_bit_of_a_constant():
    def digest(number):
        result = Value("const", F64, attr=number)
        return flat.digest_of(Function([], [Output(FLOAT64, (), (result,))]))

    numbers = 0.0, -0.0, math.nan, -math.nan, 1.0, math.nextafter(1, 2)
    assert len(set(map(digest, numbers))) == len(numbers)


def test_a_digest_has_every_field_of_a_loop_and_of_a_value():
    function = function_of(varied, *arguments())
    loop = next(each for each in loops(function.body) if each.kind is LoopKind.COUNTED)
    value = next(each for each in values(loop.body) if each.op == "lookup")
    carried = next(each for each in loop.carried if each.initial.type is F64)
    changes = [
        *((loop, name, not getattr(loop, name)) for name in ("divergent", "counts")),
        *((loop, name, FALSE) for name in ("enter", "again")),
        *((carried, name, const(F64, 9)) for name in ("initial", "next")),
        (loop, "kind", LoopKind.FIXED),
        (loop, "site", 99),
        (value, "op", "cast"),
        (value, "type", FALSE.type),
        (value, "guard", FALSE),
        (value, "args", (FALSE,)),
        (value, "attr", value.attr[::-1]),
    ]
    digests = {flat.digest_of(function)}
    for node, name, other in changes:
        setattr(node, name, other)
        digests.add(flat.digest_of(function))
    assert len(digests) == 1 + len(changes)
    assert len(dataclasses.fields(Loop)) == 8 and len(dataclasses.fields(Function)) == 3


EDITING = """
    import pathlib, sys
    sys.path.insert(0, sys.argv[1])
    import shoal
    from shoal._kernel.kept import traces
    traces.LEAST_SECONDS = 0
    if len(sys.argv) > 2:
        routines = pathlib.Path(sys.argv[1], "shoal/_mathlib/exponentials.py")
        text = routines.read_text()
        routines.write_text(text + sys.argv[2].replace(";", "\\n"))
    import math
    print(shoal.kernel(lambda x: math.exp(x), device="cpu")([0.0]).tolist())
"""


def test_an_edit_to_shoal_misses_even_if_it_comes_while_a_process_runs(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(shoal.__file__).parent, tmp_path / "lib/shoal", ignore=ignored)
    routines = package / "_mathlib/exponentials.py"
    text, edit = routines.read_text(), ";def exp(x):;    return x + 5;"

    def run(*edits):
        return run_python(tmp_path, EDITING, package.parent, *edits, SHOAL_LOG="debug")

    assert run(edit).endswith("[5.0]\n")
    routines.write_text(text)
    assert run().endswith("[1.0]\n")
    assert "its trace is in the cache" in run()
    routines.write_text(text + edit.replace(";", "\n"))
    assert run().endswith("[5.0]\n")
