"""An `int` hint converts its argument, and warns if that cuts a fraction off."""

import warnings

import numpy as np
import pytest

import shoal


def capacity(flow: float, heat: int):
    return flow * heat


def places(device):
    """The ways in which an array reaches a kernel."""
    return np.asarray, lambda x: shoal.asarray(x, device)


@pytest.mark.parametrize("heat", [4.75, -0.5, -1e-30, np.float32(4.75), np.float16(2.5)])
def test_a_number_with_a_fraction_warns_on_every_call(device, heat):
    kernel, flow = shoal.kernel(capacity, device=device), np.array([2.0])
    for _ in range(3):
        with warnings.catch_warnings(action="error"):
            assert kernel(flow, type(heat)(4)) == 8
        with pytest.warns(shoal.AccuracyWarning, match="'heat' of capacity") as caught:
            assert kernel(flow, heat) == 2 * int(heat)
        assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_an_array_with_a_fraction_warns_on_every_call(device, dtype):
    kernel, whole = shoal.kernel(capacity, device=device), np.arange(300).astype(dtype)
    cut = whole.copy()
    cut[[7, 299]] = 7.5, -0.25
    for place in places(device) * 2:
        with warnings.catch_warnings(action="error"):
            assert np.array_equal(kernel(1.0, place(whole)), whole)
        for call in (kernel, lambda *args: kernel.run(*args).value):
            with pytest.warns(shoal.AccuracyWarning, match="'heat'.* 2 of its values"):
                assert np.array_equal(call(1.0, place(cut)), np.trunc(cut))


def test_an_input_that_is_overwritten_is_checked_first(device):
    heat = shoal.asarray([1.5, 2.0], device)
    with pytest.warns(shoal.AccuracyWarning):
        assert np.array_equal(shoal.kernel(capacity)(1.0, heat, out=heat), [1, 2])


def test_what_is_not_a_number_fails_with_no_warning(device):
    with warnings.catch_warnings(action="error"):
        for heat in ([np.nan, np.inf], np.inf, np.nan):
            status = shoal.kernel(capacity, device=device).run([1.0, 2.0], heat).status
            assert set(status.tolist()) == {shoal.Status.FAILED}


def test_the_warning_can_be_an_error(device):
    kernel = shoal.kernel(capacity, device=device)
    with warnings.catch_warnings(action="error"):
        for heat in (0.5, [0.5]):
            with pytest.raises(shoal.AccuracyWarning):
                kernel([1.0], heat)
        assert kernel([1.0], [3.0]) == 3


def test_a_created_stream_warns_when_it_is_waited_for(device):
    stream, heat = shoal.Stream(device), shoal.asarray([1.5], device)
    with pytest.warns(shoal.AccuracyWarning):
        shoal.kernel(capacity, stream=stream)(1.0, heat)
        stream.synchronize()


@pytest.mark.filterwarnings("error")
def test_the_interpreter_and_a_calling_kernel_warn_too():
    @shoal.kernel
    def twice(count: int):
        return 2 * count

    assert twice.python(3.0) == 6
    assert shoal.kernel(lambda x: twice(np.floor(x)) + twice(2.0))([1.5]).tolist() == [6]
    with pytest.warns(shoal.AccuracyWarning, match="'count' of twice"):
        assert twice.python(1.5) == 2
    with pytest.warns(shoal.AccuracyWarning, match="'count' of twice"):
        assert shoal.kernel(lambda x: twice(x))([1.5]).tolist() == [2]
