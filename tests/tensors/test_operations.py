"""The other operations, against PyTorch in float64."""

import numpy as np
import pytest

import shoal
from shoal import ops
from tests.tensors.compare import BFLOAT16, DTYPES, assert_rounded_once, random

torch = pytest.importorskip("torch")
F = torch.nn.functional

ELEMENTWISE = {
    "add": (ops.add, torch.add),
    "subtract": (ops.subtract, torch.sub),
    "multiply": (ops.multiply, torch.mul),
    "divide": (ops.divide, torch.div),
    "power": (lambda a, b: ops.power(abs(a), b), lambda a, b: abs(a) ** b),
    "scale": (lambda a, b: ops.scale(a, 0.3), lambda a, b: a * 0.3),
    "axpy": (lambda a, b: ops.axpy(0.3, abs(a), abs(b)), lambda a, b: 0.3 * abs(a) + abs(b)),
    "exp": (lambda a, b: ops.exp(a), lambda a, b: a.exp()),
    "log": (lambda a, b: ops.log(abs(a)), lambda a, b: abs(a).log()),
    "sqrt": (lambda a, b: ops.sqrt(abs(a)), lambda a, b: abs(a).sqrt()),
    "relu": (lambda a, b: ops.relu(a), lambda a, b: a.relu()),
    "relu_grad": (ops.relu_grad, lambda grad, x: grad * (x > 0)),
    "gelu": (lambda a, b: ops.gelu(a), lambda a, b: F.gelu(a, approximate="tanh")),
}


def reference(function, *arrays, **keywords):
    return function(*map(torch.from_numpy, arrays), **keywords).numpy()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise(device, name, dtype):
    (x, a), (y, b) = random(device, dtype, 7, 37, offset=1), random(device, dtype, 37)
    ours, theirs = ELEMENTWISE[name]
    exact = reference(theirs, a, b)
    assert_rounded_once(ours(x, y), exact, dtype, np.abs(exact) + (name == "gelu"))


def test_a_long_array_in_place(device):
    x = shoal.arange(9_000_001, dtype=np.float32, device=device)
    assert np.array_equal(ops.axpy(-2, x, x, out=x).numpy(), -np.arange(len(x)))


@pytest.mark.parametrize("dtype", [*DTYPES, np.float64])
@pytest.mark.parametrize(
    ("shape", "offset"), [((9, 64), 0), ((2, 3, 37), 0), ((3, 4104), 0), ((2, 4096), 1), ((1,), 0)]
)
def test_rmsnorm(device, dtype, shape, offset):
    (x, a), (weight, w) = (
        random(device, dtype, *shape, offset=offset),
        random(device, dtype, shape[-1]),
    )
    exact = reference(F.rms_norm, a, normalized_shape=shape[-1:], eps=1e-3)
    assert_rounded_once(ops.rmsnorm(x, eps=1e-3), exact, dtype)
    assert_rounded_once(ops.rmsnorm(x[..., ::-1], eps=1e-3), exact[..., ::-1], dtype)
    assert_rounded_once(ops.rmsnorm(x, weight, 1e-3, out=x), exact * w, dtype)


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16])
def test_bias_pooling_and_upsampling(device, dtype):
    (x, a), (bias, b) = random(device, dtype, 2, 3, 9, 11, offset=1), random(device, np.float32, 3)
    assert_rounded_once(
        ops.add_bias(x, bias, relu=True), np.maximum(a + b[:, None, None], 0), dtype
    )
    assert_rounded_once(ops.add_bias(x[0, 0, :, :3], bias), a[0, 0, :, :3] + b, dtype)
    for size, stride in ((2, None), ((3, 2), (2, 1))):
        window = {"kernel_size": size, "stride": stride}
        assert_rounded_once(
            ops.max_pool2d(x, size, stride), reference(F.max_pool2d, a, **window), dtype
        )
        assert_rounded_once(
            ops.avg_pool2d(x, size, stride), reference(F.avg_pool2d, a, **window), dtype, 1
        )
    assert_rounded_once(
        ops.upsample_nearest2d(x, (2, 3)), reference(F.interpolate, a, scale_factor=(2, 3)), dtype
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(5, 3), (1001, 333), (0,)])
def test_mse_grad(device, dtype, shape):
    (y, a), (target, b) = (
        random(device, dtype, *shape),
        random(device, dtype, *shape, offset=1, seed=1),
    )
    gradient, total = ops.mse_grad(y, target, out=(y, None))
    assert gradient is y
    assert_rounded_once(y, 2 * (a - b), dtype)
    assert_rounded_once(total, ((a - b) ** 2).sum(), np.float32)


def test_many_tensors_are_cast(device):
    sizes = [(0,), (), (3, 5), (4096,), (4097,), (20_001,), *[(n,) for n in range(1, 150)]]
    pairs = [random(device, np.float32, *shape, offset=at % 2) for at, shape in enumerate(sizes)]
    pairs.append((pairs[2][0].T, pairs[2][1].T))
    for copy, (_, values) in zip(
        ops.cast_many([x for x, _ in pairs], BFLOAT16), pairs, strict=True
    ):
        assert_rounded_once(copy, values, BFLOAT16, 0)
    assert ops.cast_many([], "f2") == []
    assert [type(x) for x in ops.cast_many([torch.ones(2, device=device)], "f2")] == [torch.Tensor]


@pytest.mark.parametrize("bad", [1.0, np.inf, np.nan])
def test_unscaling_flags_what_is_not_finite(device, bad):
    tensors = [shoal.full(size, 8.0, "f2", device=device) for size in (3, 9000)]
    tensors[1][-1] = bad
    wide = [shoal.empty(each.shape, "f4", device=device) for each in tensors]
    assert ops.unscale_many(
        tensors, shoal.full((), 2.0**30, "f4", device=device), out=wide
    ).item() == (bad != 1)
    assert wide[0].tolist() == [2.0**-27] * 3
    flag = shoal.zeros(1, "f4", device=device)
    for listed in (tensors, tensors[:1]):
        ops.unscale_many(listed, 2, flag)
    assert (flag.item(), tensors[0].tolist()) == (bad != 1, [2] * 3)


def test_unscaling_flags_what_overflows_its_own_type(device):
    assert ops.unscale_many([shoal.full(1, 6e4, "f2", device=device)], 0.5).item()


def test_all_can_be_recorded_in_a_loop_and_resized(device):
    def work(x):
        images = ops.upsample_nearest2d(ops.max_pool2d(x, 2), 2)
        return ops.mse_grad(ops.rmsnorm(ops.gelu(images)), x)

    x, _ = random(device, np.float32, 6, 4, 8)
    with shoal.Graph(batched=x) as graph, shoal.loop(max_iterations=2):
        gradient, total = work(x)
    run = graph.launcher()
    for rows in (6, 2):
        run.resize(rows)
        run.launch()
        expected = work(x[:rows])
        assert gradient[:rows].tolist() == expected[0].tolist()
        assert total.item() == pytest.approx(expected[1].item())


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: ops.rmsnorm(x, np.ones(3), out=x), "as long as weight"),
        (lambda x: ops.rmsnorm(x, eps=-1, out=x), "eps"),
        (lambda x: ops.add_bias(x, np.ones(3), out=x), "needs"),
        (lambda x: ops.max_pool2d(x, 3), "does not fit"),
        (lambda x: ops.upsample_nearest2d(x, 1.5), "whole number"),
        (lambda x: ops.mse_grad(x, x[0], out=(x, None)), "shape"),
        (lambda x: ops.cast_many(x, "f2"), "list"),
        (lambda x: ops.cast_many([x]), "either"),
        (lambda x: ops.unscale_many([x, x[0]], 2), "share memory"),
        (lambda x: ops.unscale_many([x, np.ones(2, int)], 2), "floats"),
    ],
)
def test_mistakes_write_nothing(call, words):
    x = np.ones((2, 2))
    with pytest.raises(shoal.Error, match=words):
        call(x)
    assert (x == 1).all()
