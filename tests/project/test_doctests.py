"""The script that runs other packages' doctests through kernels."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "run_doctests.py"


def test_functions_that_catch_recurse_and_call_scipy_match():
    pytest.importorskip("fluids")
    names = "core.Reynolds friction.Colebrook numerics.polylog2 safety_valve.API520_SH"
    command = [sys.executable, SCRIPT, "--jobs", "1", *(f"fluids.{x}" for x in names.split())]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "all: 4 of 4" in done.stdout, done.stdout + done.stderr
