"""Labelled arrays, and arrays whose class gives their numbers a meaning."""

import itertools
import random
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shoal
from shoal import ops
from shoal.ode import solve_ivp

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")
pytestmark = pytest.mark.filterwarnings("error::shoal.AccuracyWarning")

subtract = shoal.kernel(lambda a, b: a - b)
double = shoal.kernel(lambda x: 2 * x)


@shoal.kernel
def scaled(v: shoal.Vec[2], w: shoal.Vec[2], factor):
    return (v - w) * factor


@shoal.kernel
def looked_up(at, table: shoal.Table):
    return table[at]


def series(index):
    return pd.Series(np.arange(1.0, 1 + len(index)), index=list(index))


def frame(index, columns):
    values = np.arange(1.0, 1 + len(index) * len(columns)).reshape(len(index), -1)
    return pd.DataFrame(values**2, index=list(index), columns=list(columns))


def in_threads(a, b):
    with ThreadPoolExecutor(1) as pool:
        return subtract.options(executor=pool)(a, b)


def solved(a, b):
    return solve_ivp(lambda t, y, a, b: [a - b], (0, 1), [0.0], args=(a, b)).y_final


DOORS = {
    "call": subtract,
    "run": lambda a, b: subtract.run(a, b).value,
    "out": lambda a, b: subtract(a, b, out=np.empty(3)),
    "executor": in_threads,
    "solver": solved,
    "mse_grad": lambda a, b: ops.mse_grad(a, b)[0],
    "matmul": ops.matmul,
    "add_bias": ops.add_bias,
    "rmsnorm": ops.rmsnorm,
    "compact": lambda a, b: shoal.compact(a, b > 1),
}


@pytest.mark.parametrize("door", DOORS.values(), ids=DOORS)
@pytest.mark.parametrize("wrap", [lambda x: x, xr.DataArray], ids=["pandas", "xarray"])
def test_labels_must_agree_at_every_door(door, wrap):
    a, b = series("cab"), series("cab") ** 2
    got = door(wrap(a), wrap(b))
    assert type(got) in (np.ndarray, np.float64)
    np.testing.assert_array_equal(got, door(a.to_numpy(), b.to_numpy()))
    for other in ("abc", "cad"):
        with pytest.raises(shoal.Error, match=r"different labels.*pair by place"):
            door(wrap(a), wrap(series(other)))


def random_pandas(draw):
    axes = [draw.choice(["ab", "ba", "ac", "a", "aa"]) for _ in range(draw.randint(1, 2))]
    return series(*axes) if len(axes) == 1 else frame(*axes)


def random_xarray(draw):
    dims = draw.sample("xyz", draw.randint(0, 3))
    coords = {dim: draw.choice([[0, 1], [0, 1], [1, 0]]) for dim in dims if draw.random() < 0.5}
    values = np.reshape([draw.random() for _ in range(2 ** len(dims))], (2,) * len(dims))
    return xr.DataArray(values, coords, dims)


@pytest.mark.parametrize("make", [random_pandas, random_xarray])
def test_whatever_is_accepted_is_what_the_library_gives(make):
    draw, accepted = random.Random(0), 0
    for _ in range(300):
        a, b = make(draw), make(draw)
        try:
            got = subtract(a, b)
        except shoal.Error:
            continue
        wanted, accepted = a - b, accepted + 1
        if make is random_xarray:
            wanted = wanted.transpose(*max(a.dims, b.dims, key=len))
        np.testing.assert_array_equal(got, np.asarray(wanted), strict=True)
    assert 20 < accepted < 280


def test_labels_agree_whatever_their_types_and_time_zones():
    times, nullable = pd.date_range("2020", periods=2, tz="UTC"), pd.Index([0, 1], dtype="Int64")
    for ours, theirs in [(times, times.tz_convert("Asia/Tokyo")), (pd.RangeIndex(2), nullable)]:
        a, b = pd.Series([5.0, 7.0], ours), pd.Series([1.0, 2.0], theirs)
        assert subtract(a, b).tolist() == (a - b).tolist() == [4, 5]
        with pytest.raises(ValueError, match="different labels"):
            subtract(a, b[::-1])
    for ours, theirs in [(times, times.tz_localize(None)), (nullable, [0, pd.NA])]:
        with pytest.raises(ValueError, match="different labels"):
            subtract(pd.Series(1.0, ours), pd.Series(1.0, pd.array(theirs)))


def test_dimensions_are_paired_by_name():
    square = xr.DataArray(np.arange(4.0).reshape(2, 2), dims=("x", "y"))
    for a, b in [(square, square.T), (square, square[:, 0]), (square[0], square[:, 0])]:
        for wrap in (lambda x: x, lambda x: x.variable):
            with pytest.raises(ValueError, match=r"different dimensions.*apply_ufunc"):
                subtract(wrap(a), wrap(b))
        assert xr.apply_ufunc(subtract, a, b).equals(a - b)


def test_between_libraries_only_another_order_is_refused():
    assert subtract(series("ab"), xr.DataArray([1, 1], {"x": [7, 8]})).tolist() == [0, 1]
    assert subtract(series("ab"), pd.Index([1, 1])).tolist() == [0, 1]
    with pytest.raises(ValueError, match="order"):
        subtract(series("ab"), xr.DataArray(series("ba")))


def test_a_frame_of_vectors_has_its_rows_in_the_batch():
    position, velocity = frame("pq", ["x", "y"]), frame("pq", ["vx", "vy"]) * 2
    wanted = -position.to_numpy() * [[1], [2]]
    np.testing.assert_array_equal(scaled(position, velocity, series("pq")), wanted)
    assert scaled(position, series("xy"), series("pq")).tolist() == [[0, 2], [16, 28]]
    for arguments in [
        (position, velocity, series("qp")),
        (position, velocity[::-1], 1.0),
        (position, position[["y", "x"]], 1.0),
        (position, series("yx"), 1.0),
    ]:
        with pytest.raises(ValueError, match="would be paired"):
            scaled(*arguments)


def test_matrices_and_rows_must_be_in_one_order():
    @shoal.kernel
    def of_matrices(a: shoal.Mat[2, 2], b: shoal.Mat[2, 2]):
        return a @ b

    @shoal.kernel
    def of_rows(a: shoal.Row, b: shoal.Row):
        return a[0] - b[0]

    a = xr.DataArray(np.arange(4.0).reshape(2, 2), dims=("i", "j"))
    assert of_matrices(a, a.rename(j="k").rename(i="j")).tolist() == [[2, 3], [6, 11]]
    with pytest.raises(ValueError, match="different dimensions"):
        of_matrices(a, a.T)
    with pytest.raises(ValueError, match="different orders"):
        of_rows(frame("p", "ab"), frame("p", "ba"))


def test_the_axes_of_a_kernels_product_must_be_in_one_order():
    @shoal.kernel
    def of_vector(m: shoal.Mat[2, 2], v: shoal.Vec[2]):
        return m @ v

    @shoal.kernel
    def of_matrix(a: shoal.Mat[2, 2], b: shoal.Mat[2, 2]):
        return a @ b

    m, v = frame("pq", "xy"), series("xy")
    np.testing.assert_allclose(of_vector(m, v), m @ v)
    for kernel, other in ((of_vector, v[::-1]), (of_matrix, frame("yx", "uv"))):
        for convert in (lambda x: x, xr.DataArray):
            with pytest.raises(ValueError, match="different orders"):
                kernel(convert(m), convert(other))
    with pytest.warns(shoal.AccuracyWarning, match="different orders"):
        np.testing.assert_allclose(of_vector(frame("yx", "xy"), v), m @ v)


def test_a_table_is_not_aligned_with_the_batch():
    assert looked_up(pd.Series([1, 0], index=[7, 8]), series("ab")).tolist() == [2, 1]


def test_products_pair_their_inner_axes():
    a, b = frame("pq", "xy"), frame("xy", "uv")
    np.testing.assert_allclose(ops.matmul(a, b, series("uv")), a @ b + series("uv"))
    np.testing.assert_allclose(ops.gemv(a, series("xy")), a @ series("xy"))
    for call in (
        lambda: ops.matmul(a, b[::-1]),
        lambda: ops.matmul(a, b, series("vu")),
        lambda: ops.matmul(a.to_numpy(), b, series("vu")),
        lambda: ops.gemv(a, series("yx")),
        lambda: shoal.reduce(np.add, a, series("yx")),
    ):
        with pytest.raises(ValueError, match="would be paired"):
            call()


def test_a_labelled_array_is_never_written():
    for out in (series("ab"), xr.DataArray([1.0, 2.0])):
        with pytest.raises(ValueError, match="pandas, xarray"):
            double(np.zeros(2), out=out)
        assert np.asarray(out).tolist() == [1, 2]


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "category"])
def test_a_missing_value_is_nan(dtype):
    assert double(pd.Series([1, 2], dtype=dtype)).tolist() == [2, 4]
    np.testing.assert_array_equal(double(pd.Series([1, None], dtype=dtype)), [2, np.nan])


def test_integers_that_become_floats_are_warned_of_if_that_rounds_them():
    odd = 2**53 + 1
    assert double(pd.Series([odd], dtype="Int64")).tolist() == [2 * odd]
    assert double(pd.DataFrame({"id": [2**60], "x": [0.5]})).tolist() == [[2**61, 1]]
    columns = pd.Series([odd, None], dtype="Int64"), pd.DataFrame({"id": [odd], "x": [0.5]})
    for door, column in itertools.product((double, shoal.asarray), columns):
        with pytest.warns(shoal.AccuracyWarning, match="rounded"):
            door(column)


def test_columns_that_are_not_numbers_are_refused():
    with pytest.raises(TypeError, match="na_value"):
        double(pd.Series([True, None], dtype="boolean"))
    with pytest.raises(TypeError, match=r"cat\.codes"):
        double(pd.Series(["a"], dtype="category"))
    with pytest.raises(TypeError, match="datetime64"):
        double(pd.Series(pd.date_range("2020", periods=2)))


class Quantity(np.ndarray):
    unit = "km"

    def __array_ufunc__(self, *args, **kwargs):
        return NotImplemented


class Wrapped:
    """Like a quantity of Pint, it hands on the attributes of its array."""

    def __init__(self, units):
        self.units, self._values = units, np.ones(2)

    def __mul__(self, other):
        return NotImplemented

    def __getattr__(self, name):
        return getattr(self._values, name)


SINGLE_DOORS = [double, shoal.asarray, shoal.sum, ops.rmsnorm, lambda x: shoal.zeros(2) + x]


@pytest.mark.parametrize("door", SINGLE_DOORS)
def test_units_are_warned_of(door):
    quantity = np.ones(2).view(Quantity)
    for value in (quantity, [quantity], Wrapped("km"), [[Wrapped("km")]]):
        with pytest.warns(shoal.AccuracyWarning, match="quantity in km"):
            assert np.array_equal(door(value), door(np.asarray(value)))
    with warnings.catch_warnings(action="error"):
        assert np.array_equal(door(Wrapped("dimensionless")), door(np.ones(2)))


def test_a_tolerance_with_a_unit_is_warned_of():
    with pytest.warns(shoal.AccuracyWarning, match="quantity in km"):
        shoal.ode.solve_ivp(lambda t, y: -y, (0, 1), [1.0], atol=np.ones(1).view(Quantity))


@pytest.mark.parametrize("door", SINGLE_DOORS)
def test_masks_are_refused(door):
    masked = np.ma.array([1.0, 2.0], mask=[0, 1])
    for value in (masked, [masked], types.SimpleNamespace(__array__=lambda *_, **__: masked)):
        with pytest.raises(TypeError, match="filled"):
            door(value)


def test_a_subclass_that_changes_nothing_is_an_array(tmp_path):
    class Column(np.ndarray):
        unit = "km"

    mapped = np.memmap(tmp_path / "values", float, "w+", shape=2)
    for value in (np.zeros(2).view(Column), mapped):
        assert subtract([3, 4], 1, out=value) is value
        assert scaled(value, [1, 1], 2).tolist() == [2, 4]
        assert type(double(value)) is np.ndarray


def test_a_subclass_with_ufuncs_of_its_own_is_warned_of():
    class Modular(np.ndarray):
        __array_ufunc__ = Quantity.__array_ufunc__

    for door in (*SINGLE_DOORS, double):
        with pytest.warns(shoal.AccuracyWarning, match="Modular.*__array_ufunc__"):
            door(np.ones(2).view(Modular))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_operators_that_a_kernel_would_not_follow_are_warned_of():
    @shoal.kernel
    def squared(m: shoal.Mat[2, 2]):
        return m * m

    class Clock(int):
        def __mul__(self, other):
            return int(self) * other % 12

    matrix = np.matrix([[1.0, 2.0], [3.0, 4.0]])
    assert double(matrix).tolist() == (2 * matrix).tolist()
    for _ in range(2):
        with pytest.warns(shoal.AccuracyWarning, match="matrix.*__mul__"):
            squared(matrix)
    with pytest.warns(shoal.AccuracyWarning, match="Clock.*__mul__"):
        double(Clock(7))
