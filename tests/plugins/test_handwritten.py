"""Plugins written against the C header."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import shoal
from shoal._backends.cpu.target import host_target
from shoal._backends.cuda.compiler import CudaCompiler
from shoal._ir.program import CONTROL_BYTES, HEADER, PLUGIN_HEADER, SITE_BITS, Control
from shoal._runtime.devices import usual_capability
from shoal.plugins import BundleError, Registry, get_include
from tests.support import assert_identical

HERE = Path(__file__).parent
ARGUMENTS = [
    {"name": "choice", "role": "input", "type": "int64"},
    {"name": "gain", "role": "number", "type": "float64"},
    {"name": "levels", "role": "table", "type": "float64", "shape": [None]},
    {"name": "out", "role": "result", "type": "float64"},
]


def build(folder, *flags):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-O2", "-fPIC", "-I", get_include()]
    subprocess.run(["cc", *strict, *flags, HERE / "blend.c", "-o", folder / "blend.o"], check=True)
    header = Path(get_include(), "shoal_plugin.h").read_text()
    source = (HERE / "blend.cu").read_text().replace('#include "shoal_plugin.h"', header)
    (folder / "blend.cubin").write_bytes(CudaCompiler(usual_capability()).compile(source))


def entry(folder, **changes):
    cpu = {"target": "cpu", "platform": host_target().platform, "file": "blend.o"}
    code = [cpu, {"target": "sm_{}{}".format(*usual_capability()), "file": "blend.cubin"}]
    for each in code:
        each["sha256"] = hashlib.sha256((folder / each["file"]).read_bytes()).hexdigest()
    failures = [{"exception": "IndexError", "message": "no such level"}]
    return {"name": "blend", "arguments": ARGUMENTS, "failures": failures, "code": code} | changes


def load(folder, **changes):
    manifest = {"format": 1, "abi": 1, "plugins": [entry(folder, **changes)]}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return Registry.load(folder)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    build(folder := tmp_path_factory.mktemp("blend"), "-c")
    return folder


def test_it_is_told_its_part_of_the_whole(built, device):
    n, registry = 300_001, load(built, partitions=True)
    choice, levels = np.arange(n) % 3, np.array([1.0, 10.0, 100.0])
    expected = 2 * levels[choice] + np.arange(n) / n
    assert_identical(registry["blend"].options(device=device)(choice, 2, levels), expected)
    out = shoal.zeros(n, device=device)
    for part in shoal.Partition.split(n, 3)[1:]:
        registry.inject({"choice": choice, "gain": 2, "levels": levels, "out": out}, part)
    assert_identical(out, np.where(np.arange(n) > 100_000, expected, 0))


def test_the_runtime_keeps_to_abi_1():
    """Stored code has these built in. To change one, translate it for plugins."""
    header = (
        "offset count total count_at indices max_steps control chunk status steps progress size"
    )
    assert [word.role for word in (*HEADER, *PLUGIN_HEADER)] == header.split()
    words = dict(FAILURES=0, FIRST_FAILURE=1, CANCEL=2, FINISHED=8, QUEUE=16, RETIRED=17)
    assert {name: Control[name] for name in words} == words
    assert (CONTROL_BYTES, SITE_BITS, list(shoal.Status)[:3]) == (256, 16, [0, 1, 2])


def test_it_must_declare_partitions(built):
    with pytest.raises(ValueError, match="does not support partitions"):
        load(built)["blend"].options(over=shoal.Partition(0, 1, 2))([0, 0], 1, [1])


def test_its_failures_are_sample_errors(built, device):
    blend = load(built)["blend"].options(device=device)
    with pytest.raises(IndexError, match="no such level") as caught:
        blend([0, 0, 5, -1], 1, [1])
    assert (caught.value.index, caught.value.count) == (2, 2)
    found = blend.run([0, 5], 1, [1])
    assert list(found.status) == [shoal.Status.DONE, shoal.Status.FAILED]
    np.testing.assert_array_equal(found.value, [1, np.nan])
    assert list(blend.options(max_steps=0).run([0], 1, [1]).status) == [shoal.Status.MAX_STEPS]
    with pytest.raises(shoal.SampleError, match=r"Sample 0 .*max_steps=0"):
        blend.options(max_steps=0)([0], 1, [1])
    with pytest.raises(shoal.SampleError, match="no message"):
        load(built, failures=[])["blend"].options(device=device)([5], 1, [1])


def test_a_manifest_that_disagrees_with_the_struct_is_caught(built, device):
    extra = {"name": "extra", "role": "number", "type": "int64", "default": 0}
    blend = load(built, arguments=[*ARGUMENTS[:3], extra, ARGUMENTS[3]], can_fail=False)["blend"]
    with pytest.raises(shoal.SampleError, match="struct does not match"):
        blend.options(device=device)([0], 1, [1])


@pytest.mark.parametrize(
    "extra",
    ["int k; __attribute__((constructor)) void set(void) { k = 5; }", "__thread int k = 5;"],
)
def test_state_that_would_not_be_set_up_is_refused(tmp_path, extra):
    (path := tmp_path / "extra.h").write_text(extra)
    build(tmp_path, "-c", "-include", path)
    with pytest.raises(BundleError, match="static constructors or thread-local"):
        load(tmp_path)


@pytest.mark.parametrize("flags", [["-shared"], ["-c", "-Drun=walk"], ["-S"]])
def test_other_kinds_of_file_are_refused(tmp_path, flags):
    build(tmp_path, *flags)
    with pytest.raises(BundleError, match="must be an object file"):
        load(tmp_path)["blend"]([0], 1, [1])
