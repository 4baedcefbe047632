import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shoal
from shoal import Stream
from shoal._kernel import epochs
from shoal._kernel.rng import epochs_of
from tests.runtime.work import double, held, positive, slowly


def test_the_default_stream_finishes_before_the_call_returns(device):
    stream = Stream.default(device)
    assert slowly(shoal.zeros(4, device=device)).stream is stream
    assert stream.is_default
    assert stream.is_idle


def test_a_created_stream_is_asynchronous(device):
    stream, x = Stream(device), shoal.arange(4.0, device=device)
    with held(stream), stream:
        y = double(double(x))
        assert not stream.is_idle
    assert y.tolist() == [0, 4, 8, 12]
    stream.synchronize()
    assert stream.is_idle
    assert not stream.is_default


def test_a_held_stream_does_not_hold_another(device):
    first, second, x = Stream(device), Stream(device), shoal.arange(2.0, device=device)
    with held(first):
        waiting = double.options(stream=first)(x)
        assert double.options(stream=second)(x).tolist() == [0, 2]
        assert double(x).tolist() == [0, 2]
    assert waiting.tolist() == [0, 2]


def test_which_stream_work_goes_to(device):
    named, current, of_input = (Stream(device) for _ in range(3))
    x = shoal.zeros(2, stream=of_input)
    with current:
        assert double.options(stream=named)(x).stream is named
        assert double(x).stream is current
        elsewhere = []
        thread = threading.Thread(target=lambda: elsewhere.append(double(x).stream))
        thread.start()
        thread.join()
    assert elsewhere == [of_input]
    assert double(x).stream is of_input
    assert double(shoal.zeros(2, device=device)).stream is Stream.default(device)


def test_handles(device):
    a, b = Stream(device), Stream(device)
    assert len({a, b, a, Stream.default(device), Stream.default(shoal.Device(device))}) == 3
    assert a.device is shoal.Device(device)
    if device == "cpu":
        assert a.handle is None
    else:
        assert a.__cuda_stream__() == (0, a.handle)
        assert Stream.adopt(a.handle) == a
        assert Stream.adopt(b.handle) != a


@pytest.mark.parametrize(
    ("foreign", "builtin", "words"),
    [(0, ValueError, "Stream.default"), (-3, ValueError, "handle"), ("s", TypeError, "PyTorch")],
)
def test_adopt_refuses_what_is_no_stream(foreign, builtin, words):
    with pytest.raises(builtin, match=words):
        Stream.adopt(foreign)


def test_use_after_close_is_an_error_but_its_arrays_live_on(device):
    stream = Stream(device)
    x = slowly(shoal.zeros(2, stream=stream))
    stream.close()
    stream.close()
    for use in (stream.synchronize, stream.record, lambda: double.options(stream=stream)(x)):
        with pytest.raises(shoal.Error, match="closed"):
            use()
    assert double(x).tolist() == [2, 2]
    with pytest.raises(shoal.Error, match="default"):
        Stream.default(device).close()


def test_a_read_on_another_stream_waits_for_the_write(device):
    writer, reader, x = Stream(device), Stream(device), shoal.zeros(64, device=device)
    for expected in (2, 4, 6):
        slowly.options(stream=writer)(x, out=x)
        assert double.options(stream=reader)(x).tolist() == [expected] * 64


def test_a_write_on_another_stream_waits_for_the_reads(device):
    readers, writer = [Stream(device), Stream(device)], Stream(device)
    x = shoal.full(8, 3.0, device=device)
    with held(readers[0]):
        results = [slowly.options(stream=reader)(x) for reader in readers]
        double.options(stream=writer)(x, out=x)
    assert [each.tolist() for each in (x, *results)] == [[6] * 8, [4] * 8, [4] * 8]


@pytest.mark.parametrize("what", ["array", "event", "stream"])
def test_wait_for_holds_the_stream_and_not_the_host(device, what):
    first, second, order = Stream(device), Stream(device), []
    with held(first):
        first.call(lambda: order.append("first"))
        x = shoal.full(2, 1.0, stream=first)
        second.wait_for({"array": x, "event": first.record(), "stream": first}[what])
        second.call(lambda: order.append("second"))
        order.append("host")
    second.synchronize()
    assert order == ["host", "first", "second"]


def test_events(device):
    stream = Stream(device)
    x = slowly(shoal.zeros(2, stream=stream))
    with held(stream):
        start = stream.record()
        slowly(x)
        end = stream.record()
        assert not end.is_done
    assert end.elapsed_since(start) > 0
    assert start.is_done
    assert end.is_done


def test_call_runs_in_order_and_may_use_arrays(device):
    stream, seen = Stream(device), []
    x = shoal.zeros(2, stream=stream)
    for _ in range(2):
        slowly(x, out=x)
        stream.call(lambda: seen.append(double(x).tolist()))
    stream.call(stream.synchronize)
    stream.synchronize()
    assert seen == [[2, 2], [4, 4]]


def test_what_a_call_raises_comes_from_the_next_synchronize(device):
    stream = Stream(device)
    stream.call(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        stream.synchronize()
    stream.synchronize()


@pytest.mark.parametrize("read", [lambda y: y.stream.synchronize(), shoal.Array.numpy])
def test_a_failure_comes_once_from_the_next_synchronize_or_read(device, read):
    stream = Stream(device)
    x = shoal.asarray([1.0, 2.0, -1.0, -2.0], stream=stream)
    with stream:
        y = double(positive(x))
        positive(x[:2])
    with pytest.raises(shoal.SampleError) as caught:
        read(y)
    assert (caught.value.index, caught.value.count) == (2, 2)
    np.testing.assert_array_equal(y.numpy(), [2, 4, np.nan, np.nan])


def test_a_read_raises_the_failure_of_work_on_another_stream(device):
    first, second = Stream(device), Stream(device)
    failed = positive.options(stream=first)(shoal.full(2, -1.0, device=device))
    with pytest.raises(shoal.SampleError):
        double.options(stream=second)(failed).numpy()


def test_each_failed_array_raises_at_its_first_read(device):
    stream = Stream(device)
    x = shoal.full(2, -1.0, stream=stream)
    stream.call(lambda: 1 / 0)
    first, second = positive(x), positive(x)
    with pytest.raises(ZeroDivisionError):
        stream.synchronize()
    for failed in (second, first):
        with pytest.raises(shoal.SampleError):
            failed.numpy()
    assert np.isnan(first.numpy()).all()


def test_a_call_refuses_an_array_that_another_stream_is_writing(device):
    writer, caller, seen = Stream(device), Stream(device), []
    with held(writer):
        x = shoal.full(2, 1.0, stream=writer)
        caller.call(x.tolist)
        with pytest.raises(shoal.Error, match="wait_for"):
            caller.synchronize()
        caller.wait_for(x)
        caller.call(lambda: seen.append(x.tolist()))
    caller.synchronize()
    assert seen == [[1, 1]]


def test_a_call_may_use_the_generator_of_work_that_waits_for_it(device):
    @shoal.kernel(device=device)
    def draw(x, rng: shoal.Rng):
        return x + rng.random()

    stream, rng = Stream(device), shoal.rng(1)
    slowly(shoal.zeros(1, stream=stream))
    stream.call(lambda: draw(0.0, rng))
    draw.options(stream=stream)(0.0, rng)
    assert rng.epoch == 2


def test_a_generator_that_two_threads_move_at_once_loses_no_epoch(gpu, monkeypatch):
    @shoal.kernel(device=gpu)
    def draw(x, rng: shoal.Rng):
        return x + rng.random()

    def overtaken(*args):
        monkeypatch.undo()
        stream.call(lambda: drawn.append(draw(0.0, rng)))
        stream.synchronize()
        return epochs.uploaded(*args)

    stream, rng, drawn = Stream(gpu), shoal.rng(1), []
    epochs_of(rng).view_on(shoal.Device("cpu"))
    monkeypatch.setattr(epochs, "uploaded", overtaken)
    drawn.append(draw(0.0, rng))
    alone = shoal.rng(1)
    assert drawn == [draw(0.0, alone), draw(0.0, alone)]


def test_numpy_results_are_ready_on_any_stream(device):
    assert slowly.options(stream=Stream(device))(np.zeros(2)).tolist() == [1, 1]


def test_a_host_input_may_change_once_the_call_returns(device):
    stream, host = Stream(device), np.ones(8)
    x = slowly(shoal.zeros(8, stream=stream))
    x += host
    host[:] = 100
    assert x.tolist() == [2] * 8


def test_a_stream_of_another_device_is_refused(gpu):
    with pytest.raises(ValueError, match="one device"):
        double.options(device="cpu", stream=Stream(gpu))(1.0)


def test_the_host_and_the_gpu_wait_for_each_other(gpu):
    host, card = Stream("cpu"), Stream(gpu)
    x = slowly(shoal.zeros(4, stream=host))
    y = slowly(x.to(gpu, card))
    assert slowly.options(stream=host)(y).tolist() == [3] * 4


@pytest.mark.parametrize("seed", range(2))
def test_many_threads_and_streams(device, seed):
    streams = [Stream.default(device), *(Stream(device) for _ in range(3))]
    shared, failures = shoal.arange(257.0, device=device), []

    @shoal.kernel(math="exact")
    def mix(x, y, passes):
        for _ in range(passes):
            x += 1.0
        return (x + y) % 1009.0

    def work(number):
        random = np.random.default_rng([seed, number])
        mirrors = [np.arange(257.0) for _ in range(3)]
        arrays = [shared, shared.copy(), shared.copy()]
        try:
            for _ in range(150):
                (a, b), target = random.integers(3, size=2), random.integers(1, 3)
                passes, out = int(random.integers(2000)), random.choice([None, target])
                with streams[random.integers(4)]:
                    arrays[target] = mix(arrays[a], arrays[b], passes, out=out and arrays[out])
                mirrors[target] = (mirrors[a] + passes + mirrors[b]) % 1009
                if random.random() < 0.1:
                    np.testing.assert_array_equal(arrays[target].numpy(), mirrors[target])
            np.testing.assert_array_equal([each.numpy() for each in arrays], mirrors)
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures


def test_a_default_stream_can_be_sent_to_a_cluster():
    cloudpickle = pytest.importorskip("cloudpickle")
    assert cloudpickle.loads(cloudpickle.dumps(shoal.Stream.default())) is shoal.Stream.default()


def test_many_threads_may_wait_for_room_in_one_stream(device):
    stream, x = shoal.Stream(device), shoal.full(4, 1.0, device=device)
    queued = double.options(stream=stream)
    queued(slowly.options(stream=stream)(x))
    slowly.options(stream=stream)(x, 50_000_000)
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda _: queued(x), range(4000)))
    assert results[-1].tolist() == [2] * 4
