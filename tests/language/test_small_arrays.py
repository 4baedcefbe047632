"""Vec and Mat: small arrays that behave like NumPy's."""

import numpy as np
import pytest

import shoal
from tests.language.checks import FLOATS, INTS, assert_as_python, assert_refused, exact

RANDOM = np.random.default_rng(1)
VECTORS = RANDOM.normal(size=(len(INTS), 4))
MATRICES = RANDOM.normal(size=(len(INTS), 3, 4))


def test_arithmetic_broadcasts(device):
    def f(v: shoal.Vec[4], m: shoal.Mat[3, 4]):
        x, y, *_ = v
        return -v * x + (1, 2, 3, y), m / v - 1, v[:, None] * v, abs(m) > v, len(m), sum(m)

    assert_as_python(f, device, VECTORS, MATRICES)


def test_slices_are_views(device):
    def f(v: shoal.Vec[4], m: shoal.Mat[3, 4]):
        head, copy, column = v[:2], v[:2] + 0, m[:, 1]
        head *= 2
        v[1:] = v[:-1]
        v[::-2] += 1
        column[1:] = head
        for row in m:
            row[-1] -= row[0]
        m[0], m[2] = m[2].copy(), 0
        return v, m, copy, m[1:, ::2], m[..., 0], v[[3, 0]]

    assert_as_python(f, device, VECTORS.copy(), MATRICES.copy())


def test_a_kernel_changes_its_own_copy_of_a_vec(device):
    def f(v: shoal.Vec[4]):
        v[0] = 5.0
        return v

    given = VECTORS.copy()
    assert (exact(f, device)(given)[:, 0] == 5).all()
    np.testing.assert_array_equal(given, VECTORS)


def test_run_time_indices(device):
    def f(v: shoal.Vec[4], m: shoal.Mat[3, 4], n):
        i, j = n % 3, n % 4 - 4
        row = m[i]
        row[j] = v[j]
        v[i] += m[2 - i, j]
        m[:, j] *= 2
        m[[0, i]] = m[[i, 0]]
        return v, m, row, m[i][j], v[[i, j]]

    assert_as_python(f, device, VECTORS.copy(), MATRICES.copy(), INTS)


def test_a_run_time_index_is_bounds_checked(device):
    def f(v: shoal.Vec[4], read, written):
        v[written] = 0.0
        return v[read]

    r = exact(f, device).run(VECTORS[0], [3, 4, -4, -5, 0, 0], [0, 0, 1, 0, 4, -5])
    assert r.status.tolist() == [0, 2, 0, 2, 2, 2]
    assert r.value[[0, 2]].tolist() == [VECTORS[0, 3], VECTORS[0, 0]]


def test_arrays_changed_in_loops_and_branches(device):
    def f(v: shoal.Vec[4], n):
        tail, total = v[2:], np.zeros(4)
        while n > 0:
            n -= 1
            for i in range(4):
                if v[i] > 0:
                    total[i] += v[i - 1]
                else:
                    tail[i % 2] -= 0.25
            if total[0] > 1:
                total = total * 0.5
        return v, total

    assert_as_python(f, device, VECTORS.copy(), INTS)


def test_a_change_just_before_leaving_a_loop_is_kept(device):
    def before_break(x, n):
        v = np.array([x, 1.0])
        for i in range(n):
            v[0] += 1
            if i > x:
                break
            v = v * 0.5
        return v

    def before_return(box, x, n):
        v = box[0] = np.array([x, 1.0])
        for i in range(n):
            v[0] += 1
            if i > x:
                return
            v[1] *= 0.5

    def f(x, n):
        box = [None]
        before_return(box, x, n)
        return before_break(x, n), box[0]

    assert_as_python(f, device, FLOATS, INTS)


def test_a_bubble_sort(device):
    def f(v: shoal.Vec[4]):
        swapped = True
        while swapped:
            swapped = False
            for i in range(len(v) - 1):
                if v[i] > v[i + 1]:
                    v[i], v[i + 1] = v[i + 1], v[i]
                    swapped = True
        return v

    np.testing.assert_array_equal(exact(f, device)(VECTORS), np.sort(VECTORS))


def test_two_buffers_that_swap(device):
    def f(old: shoal.Vec[4], n):
        new = np.zeros(4)
        for _ in range(n):
            for i in range(4):
                new[i] = 0.5 * (old[i - 1] + old[(i + 1) % 4])
            old, new = new, old
        return old

    assert_as_python(f, device, VECTORS.copy(), INTS)


def test_an_integer_vec_that_is_given_floats_holds_floats(device):
    def f(v: shoal.Vec[2]):
        v[0] += 0.5
        return v

    assert exact(f, device)([[1, 2]]).tolist() == [[1.5, 2.0]]


def test_lists_are_returned_as_arrays(device):
    vector, matrix = exact(lambda x: ([x, 1], [[x, 0.0], [0.0, -x]]), device)([2.0])
    assert (vector.tolist(), matrix.tolist()) == ([[2.0, 1.0]], [[[2.0, 0.0], [0.0, -2.0]]])


@pytest.mark.parametrize("sizes", [0, -1, 2.5, (2, 2), 2**24 + 1])
def test_impossible_sizes(sizes):
    with pytest.raises(ValueError, match=r"shoal\.Vec"):
        shoal.Vec[sizes]


def test_assignment_through_a_mask(device):
    def f(m: shoal.Mat[2, 3], n):
        counts = np.array([7, 8, 9])
        counts[(m[0] > 0) & (n != 0)] //= n
        m[m < -0.5] = n
        m[m[:, 0] > 0] *= 0.5
        return m, counts

    assert_as_python(f, device, np.random.default_rng(0).normal(size=(len(INTS), 2, 3)), INTS)


def by_masks(x):
    x = np.asarray(x)
    y, is_low = np.empty_like(x), x < 1
    y[is_low] = x[is_low] * 3
    y[~is_low] = np.sqrt(x[~is_low])
    y[y <= 1.2] += 360
    y[x == 0] = -1
    y[...] *= 2
    return y[()], np.any(x[x > 2])


def test_an_array_with_no_axes_takes_a_mask(device):
    assert_as_python(by_masks, device, FLOATS)


def test_the_other_name_of_an_array_with_no_axes_is_not_left_behind():
    def f(x):
        a = b = np.array(x)
        a[a > 0] = 0
        return b

    def bumped(a):
        a[...] += 1
        return a

    def pending(x):
        a = np.array(x)
        return a + bumped(a)

    assert_refused(f, says="same object", line="return b")
    assert_refused(pending, says="same object", line="return a +")
