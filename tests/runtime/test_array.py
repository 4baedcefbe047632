"""`shoal.Array` against NumPy."""

import operator
import pickle

import ml_dtypes
import numpy as np
import pytest

import shoal
from tests.support import assert_identical

DTYPES = [bool, "i1", "u2", "i4", "u8", "f2", ml_dtypes.bfloat16, "f4", "f8", "c8", "c16"]
ARITHMETIC = "add sub mul truediv floordiv mod pow lt le eq ne gt ge"
BITWISE = "and_ or_ xor lshift rshift"


def assert_same(actual, expected):
    assert type(actual) is shoal.Array
    assert actual.dtype == expected.dtype
    assert_identical(actual, expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_creation_and_conversion(device, dtype):
    assert_same(shoal.zeros((2, 3), dtype, device=device), np.zeros((2, 3), dtype))
    assert_same(shoal.full(4, 1, dtype, device=device), np.full(4, 1, dtype))
    data = np.array([0, 1, 2, 100])
    assert_same(shoal.asarray(data, device).astype(dtype), data.astype(dtype))
    assert_same(shoal.asarray([0, 1], device, dtype)[::-1].copy(), np.array([1, 0], dtype))


@pytest.mark.parametrize("args", [(5,), (2, 11, 3), (5, 0, -2), (3, 3), (1.0,), (0.1, 2, 0.3)])
def test_arange(device, args):
    assert_same(shoal.arange(*args, device=device), np.arange(*args))


def test_full_takes_its_values_type_and_broadcasts(device):
    for value in (True, 2, 2.5, 1j, np.float32(3), [1, 2, 3]):
        assert_same(shoal.full((2, 3), value, device=device), np.full((2, 3), value))


def test_with_no_device_it_is_the_cpu_and_shares_memory():
    data = np.zeros(3)
    array = shoal.asarray(data)
    array[1] = 5
    assert array.device is shoal.zeros(1).device is shoal.Device("cpu")
    assert data.tolist() == [0, 5, 0]
    assert shoal.asarray(array) is array is array.to("cpu")


@pytest.mark.parametrize(
    "key", [1, -1, np.s_[1:, ::-2], np.s_[..., 0], np.s_[None, 2, 1:3], np.s_[2, 3], np.s_[5:]]
)
def test_views_and_assignment(device, key):
    expected = np.arange(12.0).reshape(3, 4)
    actual = shoal.arange(12.0, device=device).reshape(3, 4)
    assert_same(actual[key], np.asarray(expected[key]))
    actual[key] = expected[key] = -1
    actual[key] *= 3
    expected[key] *= 3
    assert_same(actual, expected)


def test_overlapping_assignment(device):
    actual, expected = shoal.arange(5000, device=device), np.arange(5000)
    for array in (actual, expected):
        array[1:] = array[:-1]
        array[...] = array[::-1]
    assert_same(actual, expected)


@pytest.mark.parametrize("name", [*ARITHMETIC.split(), *BITWISE.split()])
def test_operators_follow_numpy(device, name):
    op, a = getattr(operator, name), np.array([[-7], [4]], np.int32)
    b = np.array([1, 2, 4], np.uint8 if name in BITWISE else np.float32)
    x, y = shoal.asarray(a, device), shoal.asarray(b, device)
    for actual, expected in ((op(x, y), op(a, b)), (op(2, y), op(2, b)), (op(a, y), op(a, b))):
        assert actual.device is x.device
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-15)


def test_numpys_own_operators_and_ufuncs(device):
    array, host = shoal.arange(3.0, device=device), np.ones(3)
    alias = host
    host += array
    assert host is alias
    assert host.tolist() == [1, 2, 3]
    assert np.exp(array).tolist() == np.exp([0, 1, 2]).tolist()
    assert np.add.reduce(array) == 3


def test_integers_are_assigned_and_compared_by_value(device):
    array = shoal.zeros(2, np.uint8, device=device)
    array[...] = [[1, 255]]
    for value in (np.int64(300), [1, -1]):
        with pytest.raises(OverflowError):
            array[...] = value
    assert f"{array[1]:04d}" == "0255"
    assert (shoal.full(1, 2**63, np.uint64, device=device) == 2**63).item()


def test_unary_operators(device):
    data = np.array([-2, 0, 3], np.int16)
    for op in (operator.neg, operator.pos, abs, operator.invert):
        assert_same(op(shoal.asarray(data, device)), op(data))


def test_truth_and_single_values(device):
    one, many = shoal.full(1, 2.5, device=device), shoal.arange(3, device=device)
    assert (one.item(), float(one), int(one), bool(one), bool(many[0])) == (
        2.5,
        2.5,
        2,
        True,
        False,
    )
    assert "abc"[many[2]] == "c"
    assert [int(each) for each in many] == [0, 1, 2]
    with pytest.raises(ValueError, match="one element"):
        bool(many == many)


def test_repr_shows_values_and_shortens_long_arrays(device):
    tail = f"dtype=int64, device='{shoal.Device(device)}')"
    assert repr(shoal.arange(3, device=device)) == f"shoal.Array([0, 1, 2], {tail}"
    text = " ".join(repr(shoal.arange(10**6, device=device)).split())
    assert "[ 0, 1, 2, ..., 999997, 999998, 999999], shape=(1000000,)" in text


def test_pickle_keeps_the_values_and_the_device(device):
    array = shoal.arange(6.0, stream=shoal.Stream(device))[::-2]
    restored = pickle.loads(pickle.dumps(array))
    assert restored.device is array.device
    assert_same(restored, np.array([5.0, 3.0, 1.0]))


@pytest.mark.parametrize(
    ("mistake", "builtin"),
    [
        (lambda a: a[3], IndexError),
        (lambda a: a[[0, 1]], IndexError),
        (lambda a: a[a > 0], IndexError),
        (lambda a: a.reshape(2, 2), ValueError),
        (lambda a: a.astype(str), TypeError),
        (lambda a: a + np.ones(4), ValueError),
        (lambda a: operator.iadd(a, 0.5), TypeError),
        (lambda a: operator.setitem(a, ..., 0.5), TypeError),
        (lambda a: operator.setitem(a, ..., [1, 2]), ValueError),
        (lambda a: operator.setitem(a, 0, 2**70), OverflowError),
        (lambda a: operator.setitem(a, 0, "x"), TypeError),
        (lambda a: shoal.zeros(-1, device=a.device), ValueError),
        (lambda a: shoal.zeros(2.5, device=a.device), TypeError),
        (lambda a: shoal.arange(0, 5, 0), ValueError),
        (lambda a: shoal.asarray(a, np.float32), TypeError),
        (lambda a: shoal.Array([1]), TypeError),
    ],
)
def test_a_mistake_changes_nothing(device, mistake, builtin):
    array = shoal.arange(3, device=device)
    with pytest.raises(builtin) as caught:
        mistake(array)
    assert isinstance(caught.value, shoal.Error)
    assert array.tolist() == [0, 1, 2]
