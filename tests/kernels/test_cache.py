"""What is compiled again, and what is not."""

import logging
import math
import sys
import types

import numpy as np
import pytest

import shoal
from shoal._backends.cpu.compiler import CpuCompiler
from shoal._backends.cpu.target import host_target
from shoal._backends.cuda.compiler import CudaCompiler
from shoal._runtime import cache, compiled
from tests.support import run_python, start_python

FACTOR = 2.0
SCRIPT = """
    import sys, shoal
    shoal._kernel.kept.traces.LEAST_SECONDS = 0
    triple = shoal.kernel(lambda x: 3 * x, device=sys.argv[1])
    print(triple([1.0, 2.0]).tolist())
"""


def test_a_changed_global_takes_effect(device, monkeypatch):
    k = shoal.kernel(lambda x: FACTOR * x, device=device)
    assert k(1.0) == 2
    monkeypatch.setattr(sys.modules[__name__], "FACTOR", 5.0)
    assert k(1.0) == 5


def test_a_changed_closure_takes_effect_and_equal_values_differ(device):
    k = shoal.kernel(lambda x: (value, math.copysign(x, value)), device=device)
    for value in (1, 1.0, True, 0.0, -0.0, 0):
        same, signed = k(1.0)
        assert same.dtype == np.dtype(type(value))
        assert signed == math.copysign(1, value)


def test_a_changed_helper_of_another_module_takes_effect(device):
    helpers = types.ModuleType("helpers")
    helpers.f, helpers.weights = (lambda x: x + 1), [1.0, 2.0]
    k = shoal.kernel(lambda x: helpers.f(x) * helpers.weights[1], device=device)
    assert k(1.0) == 4
    helpers.f = lambda x: x + 2
    assert k(1.0) == 6
    helpers.weights[1] = 10.0
    assert k(1.0) == 30


def test_a_second_process_compiles_nothing(device, tmp_path):
    settings = {"SHOAL_CACHE_DIR": str(tmp_path / "cache"), "SHOAL_LOG": "debug"}
    first, second = (run_python(tmp_path, SCRIPT, device, **settings) for _ in range(2))
    assert "compiled in" in first
    assert "cache hit" in second
    assert "compiled in" not in second
    assert "[3.0, 6.0]" in second


def test_sixteen_processes_compile_at_once(device, tmp_path):
    folder = tmp_path / "cache"
    processes = [
        start_python(tmp_path, SCRIPT, device, SHOAL_CACHE_DIR=str(folder)) for _ in range(16)
    ]
    assert [process.communicate()[0] for process in processes] == ["[3.0, 6.0]\n"] * 16
    assert {path.suffix for path in folder.iterdir()} == {".kernel"}
    assert sum(b"\x7fELF" in path.read_bytes() for path in folder.iterdir()) == 1


def test_a_truncated_entry_is_rebuilt(device, tmp_path):
    folder = tmp_path / "cache"
    run_python(tmp_path, SCRIPT, device, SHOAL_CACHE_DIR=str(folder))
    sizes = {entry: entry.stat().st_size for entry in folder.iterdir()}
    assert len(sizes) == 5  # a marker, the reads, the trace, the record of its code, and the binary
    for entry, size in sizes.items():
        entry.write_bytes(entry.read_bytes()[: size // 2])
        assert run_python(tmp_path, SCRIPT, device, SHOAL_CACHE_DIR=str(folder)) == "[3.0, 6.0]\n"
        assert entry.stat().st_size == size


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1] + b"?", lambda b: b + b"\0"])
def test_a_damaged_entry_is_never_read(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path))
    cache.write(name := cache.name_of("key"), b"payload")
    assert cache.read(name) == b"payload"
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.read(name) is None


def test_an_unwritable_directory_falls_back_to_memory(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with caplog.at_level(logging.WARNING, "shoal"):
        assert shoal.kernel(lambda x: x + 0.8125)(1.0) == 1.8125
    assert "memory only" in caplog.text


def test_the_cache_stays_within_its_limit_and_spares_other_files(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("SHOAL_CACHE_MB", "0.01")
    (tmp_path / "thesis.tex").write_text("x" * 20_000)
    for key in "abcdefgh":
        cache.write(cache.name_of(key), bytes(3000))
    assert 6000 < sum(size for _, size, _ in cache.entries()) <= 10_000
    assert (tmp_path / "thesis.tex").exists()


def test_other_hardware_or_compilers_miss(monkeypatch):
    host = host_target()
    compilers = [
        CpuCompiler(host),
        CpuCompiler(host._replace(features=host.features + ",-fma")),
        CpuCompiler(host._replace(cpu="generic")),
        CudaCompiler((9, 0)),
        CudaCompiler((8, 0)),
    ]
    identities = [compiler.identity for compiler in compilers]
    monkeypatch.setattr("llvmlite.__version__", "9.9")
    monkeypatch.setattr("shoal._backends.cuda.compiler.nvrtc_version", lambda: "99.0")
    identities += [compiler.identity for compiler in compilers]
    assert len(set(identities)) == 10


def test_an_entry_serves_only_the_compiler_that_made_it(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path))

    def binary(identity, made):
        compiler = types.SimpleNamespace(identity=identity, compile=lambda _: made)
        return compiled.binary("source", compiler, "label")

    assert [binary("a", b"1"), binary("b", b"2"), binary("a", b"3")] == [b"1", b"2", b"1"]
