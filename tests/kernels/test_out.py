"""`out=`, and what else a call may write."""

import numpy as np
import pytest

import shoal
from tests.support import assert_identical, to_numpy


@shoal.kernel
def double(x):
    return 2 * x


@shoal.kernel
def swap(x, y):
    return y, x


@shoal.kernel
def running_sums(row: shoal.Row):
    for i in range(1, len(row)):
        row[i] += row[i - 1]


@pytest.fixture(params=["numpy", "shoal"])
def place(request, device):
    """Puts values in an array that lies on the device, or that must travel to it and back."""
    return np.array if request.param == "numpy" else lambda x: shoal.asarray(np.array(x), device)


def test_out_is_filled_and_returned(device, place):
    out = place(np.zeros(4))
    assert double.options(device=device)(np.arange(4.0), out=out) is out
    assert out.tolist() == [0, 2, 4, 6]


def test_update_in_place(device, place):
    x, y = place([1.0, 2.0]), place([3.0, 4.0])
    swap.options(device=device)(x, y, out=(x, y))
    assert (x.tolist(), y.tolist()) == ([3, 4], [1, 2])


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (np.s_[:-1], np.s_[1:]),
        (np.s_[1:], np.s_[:-1]),
        (np.s_[::-1], np.s_[:]),
        (np.s_[:1], np.s_[:]),
        (np.s_[:5000], np.s_[::2]),
        (np.s_[1::2], np.s_[::2]),
    ],
)
def test_overlap_is_as_if_the_input_were_copied(device, place, source, target):
    expected = np.arange(1.0, 10_001.0)
    actual = place(expected)
    np.multiply(2, expected[source], out=expected[target])
    double.options(device=device)(actual[source], out=actual[target])
    assert_identical(actual, expected)


def test_a_table_is_read_before_out_overwrites_it(device, place):
    @shoal.kernel(device=device)
    def rotate(table: shoal.Table):
        return table[shoal.sample_index() - 1]

    data = place(np.arange(5000.0))
    rotate(data, out=data)
    assert_identical(data, np.roll(np.arange(5000.0), 1))


def test_a_strided_out_leaves_the_gaps_alone(device, place):
    data = place(np.full((3, 4), -1.0))
    double.options(device=device)(np.arange(3.0), out=data[::-1, 2])
    assert to_numpy(data).tolist() == [[-1, -1, n, -1] for n in (4, 2, 0)]


def test_out_is_cast_same_kind(device, place):
    out = place(np.zeros(2, np.float32))
    double.options(device=device)([1, 2], out=out)
    assert out.tolist() == [2, 4]
    with pytest.raises(TypeError, match="int64"):
        double.options(device=device)([1.5, 2.5], out=place([0, 0]))


def test_some_results_may_be_new(device):
    y = np.zeros(2)
    first, second = swap.options(device=device)([1.0, 2.0], [3.0, 4.0], out=(None, y))
    assert second is y
    assert (first.tolist(), y.tolist()) == ([3, 4], [1, 2])


def test_a_row_is_written_back(device, place):
    rows = place(np.ones((3, 8)))
    running_sums.options(device=device)(rows[:, ::2])
    assert rows.tolist() == [[1, 1, 2, 1, 3, 1, 4, 1]] * 3


def test_inputs_are_never_written(device, place):
    @shoal.kernel(device=device)
    def scaled(v: shoal.Vec[2]):
        v[0] = 7.0
        v *= 2
        return v

    v = place([[1.0, 2.0]])
    assert scaled(v).tolist() == [[14, 4]]
    assert v.tolist() == [[1, 2]]


def _read_only():
    array = np.zeros(3)
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("out", "words"),
    [
        (_read_only(), "read-only"),
        (np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,)), "broadcast"),
        ([0.0, 0.0, 0.0], "list"),
        (np.zeros(3, ">f8"), "byte-swapped"),
        (np.zeros(3, "i1,f8")["f1"], "unaligned"),
        (np.zeros(4), "broadcast"),
        (np.zeros(1), "shape"),
        ((np.zeros(3), np.zeros(3)), "returns 1"),
    ],
)
def test_a_bad_out_is_refused_untouched(device, out, words):
    with pytest.raises(ValueError, match=words):
        double.options(device=device)(np.ones(3), out=out)
    assert not np.any(out)


def test_outs_that_share_memory_are_refused(device):
    data = np.zeros(3)
    with pytest.raises(ValueError, match="share memory"):
        swap.options(device=device)(1.0, 2.0, out=(data[:2], data[1:]))
    assert not data.any()


def test_keys_must_each_name_one_result():
    nested = shoal.kernel(lambda x: {"a": (x + 1, x + 2), "b": x + 3, "c": None})
    with pytest.raises(ValueError, match="Pass a tuple"):
        nested([0.0], out={"b": np.zeros(1)})
    assert nested([0.0], out=(None, None, np.zeros(1)))["b"] == 3


@pytest.mark.parametrize("n", [2_500_001, 9_000_449])
def test_a_long_update_in_place_touches_each_element_once(device, n):
    x = shoal.arange(n, dtype=np.int32, device=device)
    shoal.kernel(lambda x: x + 1)(x, out=x)
    np.testing.assert_array_equal(x.numpy(), np.arange(1, n + 1))
