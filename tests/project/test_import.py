"""`import shoal` stays quick, because whatever is slow to load waits until it is used."""

import subprocess
import sys
import textwrap

import pytest

import shoal

SLOW = {"llvmlite", "cuda", "dask", "distributed", "torch", "cupy", "jax", "tqdm", "ml_dtypes"}
ON_DEMAND = {"shoal.cuda", "shoal.ode", "shoal.ops", "shoal.optim", "shoal.plugins"}


@pytest.fixture
def modules_after(tmp_path):
    def run(source):
        script = tmp_path / "fresh.py"
        script.write_text(f"{textwrap.dedent(source)}\nimport sys\nprint(*sys.modules)")
        command = [sys.executable, script]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return set(done.stdout.split())

    return run


def test_importing_loads_nothing_slow(modules_after):
    loaded = modules_after("import shoal; assert {*shoal.__all__} <= {*dir(shoal)}")
    assert "shoal" in loaded
    assert not loaded & (SLOW | ON_DEMAND)
    assert not loaded & {"scipy", "shoal._graph", "shoal._backends.cuda"}
    assert [name for name in loaded if "_scientific" in name] == ["shoal._scientific"]


def test_neither_the_submodules_nor_naming_a_gpu_start_cuda(modules_after):
    loaded = modules_after("""
        from shoal import ode
        import shoal.ops
        from shoal import *

        assert ode is shoal.ode and Device("cuda") is Device("cuda:0")
    """)
    assert loaded >= ON_DEMAND
    assert not loaded & SLOW


def test_a_call_on_the_cpu_loads_only_llvmlite(modules_after):
    loaded = modules_after("""
        import shoal

        assert shoal.sum(shoal.kernel(lambda x: 2 * x)(shoal.arange(4.0)) + 1).item() == 16
    """)
    assert loaded & SLOW == {"llvmlite"}


def test_a_misspelt_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="'shoal' has no attribute 'odes'"):
        _ = shoal.odes


@pytest.mark.parametrize(
    "source",
    [
        "y = shoal.asarray([1.001], dtype='bfloat16')",
        "y = shoal.kernel(lambda x: np.astype(x, 'bfloat16'))([1.001])",
        "import ml_dtypes; y = shoal.kernel(lambda x: ml_dtypes.bfloat16(x))([1.001])",
    ],
)
def test_bfloat16_works_however_it_is_first_met(modules_after, source):
    check = "assert y.dtype.name == 'bfloat16' and y.tolist() == [1.0]"
    assert "ml_dtypes" in modules_after(f"import numpy as np, shoal\n{source}\n{check}")
