"""What tests of all areas share."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest

import shoal
from shoal._ir.annotations import Role
from shoal._runtime.devices import usual_capability


def interpreted(kernel, *args):
    """Each sample of a batch with one axis, run by `kernel.python`, with the results stacked."""
    parameters, values = kernel._definition.signature.bind(args, {})
    is_batched = [_has_batch_axis(p.annotation, v) for p, v in zip(parameters, values, strict=True)]
    count = max(len(value) for value, batched in zip(values, is_batched, strict=True) if batched)
    results = []
    for at in range(count):
        sample = [
            shoal.rng(v).sample(at) if p.annotation.role is Role.RNG else v[at] if batched else v
            for p, v, batched in zip(parameters, args, is_batched, strict=False)
        ]
        with np.errstate(all="ignore"):
            results.append(kernel.python(*sample))
    return _stacked(results)


def _has_batch_axis(annotation, value):
    own = {Role.NUMBER: 0, Role.ARRAY: len(annotation.shape), Role.ROW: 1}.get(annotation.role)
    return own is not None and np.ndim(value) > own


def _stacked(results):
    first = results[0]
    if isinstance(first, dict):
        return {key: _stacked([each[key] for each in results]) for key in first}
    if isinstance(first, tuple):
        return tuple(_stacked(column) for column in zip(*results, strict=True))
    return np.array(results)


def assert_identical(actual, expected):
    """The same values bit for bit, whatever their types. All NaNs count as one."""
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = tuple(actual.values()), tuple(expected.values())
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_identical(*pair)
        return
    actual, expected = to_numpy(actual), to_numpy(expected)
    assert actual.shape == expected.shape
    if actual.dtype.kind == "c":
        assert_identical((actual.real, actual.imag), (expected.real, expected.imag))
        return
    actual, expected = (x.astype(float) if x.dtype.kind == "V" else x for x in (actual, expected))
    np.testing.assert_array_equal(actual, expected)
    zeros = expected == 0
    if actual.dtype.kind == expected.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


def to_numpy(array):
    return array.numpy() if hasattr(array, "numpy") else np.asarray(array)


def plugin_target(device):
    return "cpu" if device == "cpu" else "sm_{}{}".format(*usual_capability())


def start_python(folder, source, *args, **environment):
    """A new interpreter running `source` from a file, with its output piped."""
    script = Path(folder, "script.py")
    text = textwrap.dedent(source)
    if not script.exists() or script.read_text() != text:
        script.write_text(text)
    path = os.pathsep.join(entry for entry in sys.path if entry)
    return subprocess.Popen(
        [sys.executable, script, *map(str, args)],
        env={**os.environ, "PYTHONPATH": path, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def interrupt_once_running(process):
    assert process.stdout.readline() == "running\n"
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)


def run_python(folder, source, *args, **environment):
    """The output of a new interpreter, which must succeed."""
    process = start_python(folder, source, *args, **environment)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0, output
    return output


def maker(library, device):
    """What makes a library's array from NumPy's. The "native" library is NumPy or CuPy."""
    if library == "torch":
        torch = pytest.importorskip("torch")
        return lambda x: torch.from_numpy(x).to(device)
    if library == "shoal":
        return lambda x: shoal.asarray(x, device)
    return np.asarray if device == "cpu" else pytest.importorskip("cupy").asarray


def target_of(device):
    """The name under which plugins are exported for it."""
    capability = shoal.Device(device).properties.compute_capability
    return "sm_{}{}".format(*capability) if capability else "cpu"
