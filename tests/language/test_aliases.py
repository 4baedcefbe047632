"""A change in place shows through another name just where it does in NumPy, or is refused."""

import importlib.util
import os
import random

import numpy as np
import pytest

import shoal

ARRAYS = {
    "small": "np.arange(4.0) + x",
    "matrix": "np.arange(4.0).reshape(2, 2) + x",
    "integers": "np.arange(4) + n",
    "complex": "np.arange(4.0) + x * 1j",
    "Fortran order": "(np.arange(4.0).reshape(2, 2) + x).T * 1.0",
    "large": "np.arange(300.0) + x",
    "large matrix": "np.arange(400.0).reshape(20, 20) + x",
    "large in Fortran order": "np.sqrt((np.arange(400.0).reshape(20, 20) + x).T)",
    "row": "row",
    "row as a matrix": "row.reshape(2, 2)",
    "no axes": "np.array(x)",
    "grid": "np.linspace(0, x, shared)",
    "slice": "(np.arange(8.0) + x)[: n + 1]",
    "constant": "np.hanning(4)",
    "table": "table",
    "global": "VECTOR",
    "global with no axes": "NUMBER",
}
NAMES = """a; a[::-1]; a[None]; a.T; a.real; np.real(a); a.conj(); np.conj(a); +a; a**1; a.ravel();
    a.flatten(); a.reshape(-1); a.ravel('F'); a.T.ravel(); a.T.copy().ravel(); a[::-1].ravel();
    a[::2].ravel(); a[::2].reshape(-1); a.squeeze(); np.asarray(a); np.asarray(a, float);
    np.ascontiguousarray(a); np.ascontiguousarray(a.T); np.ascontiguousarray(a[::2]); np.array(a);
    a.astype(a.dtype, copy=False); np.float64(a); np.diff(a, 0); np.atleast_2d(a); np.flip(a);
    np.broadcast_to(a, (2, *a.shape)); np.diag(a); np.einsum('ij->ji', a); np.einsum('ii->i', a);
    np.linalg.matrix_power(a, 1); np.split(a, 2)[0]; np.roll(a, 0); np.concatenate([a]);
    np.real_if_close(a); copy.copy(a); sum([a]); np.where(True, a, a); a[0]; (a,)[0];
    np.array([a, a])[0]; [a, a][n % 2]; a if n else a * 2"""
SOURCE = """
import copy
import numpy as np
import shoal

def total(a):
    return np.sum(np.abs(a))

def f(x, n, shared, row: shoal.Row, table: shoal.Table):
    a = {array}
    b = {name}
    {changed} += 3
    return total({read})
"""


def outcome(folder, array, name, changed, read):
    path = folder / f"case{len(list(folder.iterdir()))}.py"
    path.write_text(SOURCE.format(array=array, name=name, changed=changed, read=read))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))

    def fresh():
        module.VECTOR, module.NUMBER = np.arange(4.0), np.array(1.0)
        return np.arange(4.0), np.arange(16.0).reshape(4, 4)

    try:
        expected = module.f(1.5, 2, 4, *fresh())
    except (IndexError, TypeError, ValueError, np.linalg.LinAlgError, np.exceptions.ComplexWarning):
        return "not NumPy"
    row, table = fresh()
    try:
        found = shoal.kernel(module.f)([1.5], [2], 4, row[None], table)[0]
    except shoal.CompileError:
        return "refused"
    return "right" if np.isclose(found, expected) else "wrong"


@pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("kind", ARRAYS)
def test_no_change_is_lost_or_invented(kind, tmp_path):
    cases = [(name.strip(), *pair) for name in NAMES.split(";") for pair in ("ab", "ba")]
    if not os.environ.get("SHOAL_TEST_KERNELS"):
        cases = random.Random(kind).sample(cases, 24)
    found = {case: outcome(tmp_path, ARRAYS[kind], *case) for case in cases}
    assert [case for case in cases if found[case] == "wrong"] == []
    assert "right" in found.values()


@pytest.mark.parametrize(
    ("kind", "name", "expected"),
    [
        ("small", "a.conj()", "right"),
        ("large", "np.float64(a)", "right"),
        ("row", "np.ascontiguousarray(a[::2])", "right"),
        ("matrix", "np.ascontiguousarray(a.T)", "right"),
        ("Fortran order", "a.ravel()", "right"),
        ("no axes", "a * 1", "right"),
        ("no axes", "a", "refused"),
        ("grid", "np.asarray(a)", "right"),
        ("table", "a.ravel()", "refused"),
        ("matrix", "np.einsum('ii->i', a)", "refused"),
    ],
)
def test_a_change_through_the_second_name(kind, name, expected, tmp_path):
    assert outcome(tmp_path, ARRAYS[kind], name, "b", "a") == expected


def test_an_array_with_no_axes_can_be_changed_under_one_name(device):
    def f(x, n):
        total = np.asarray(x)
        for _ in range(n):
            total += 1
        for _ in range(5000):
            total *= 1
        return total

    assert shoal.kernel(f, device=device)([1.0, 2.0], [3, 0]).tolist() == [4.0, 2.0]


@pytest.mark.parametrize("read", [lambda items: items[0], sum, lambda items: items])
def test_a_change_in_a_loop_is_not_missed_by_another_name(read):
    def f(x, n):
        total = np.zeros(())
        items = [total]
        for _ in range(n):
            total += x
        return read(items)

    with pytest.raises(shoal.CompileError, match="changed in place"):
        shoal.kernel(f)([1.0], [3])


def test_an_array_with_no_axes_may_be_changed_on_some_paths():
    def f(x):
        y = np.where(x > 0, x, 0.0)
        if x > 1:
            y += 1
        y *= 2
        return y

    assert shoal.kernel(f)([-1.0, 1.0, 2.0]).tolist() == [0.0, 2.0, 6.0]
