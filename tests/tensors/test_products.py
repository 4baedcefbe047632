"""`matmul` and `gemv` against float64."""

import gc

import numpy as np
import pytest

import shoal
from shoal import ops
from shoal._backends.cuda import blas
from shoal._backends.interface import LibraryCall
from shoal._runtime.devices import backend_of
from shoal.ops._common import cooperative
from tests.tensors.compare import BFLOAT16, DTYPES, assert_rounded_once, random

ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
}


@pytest.fixture(params=["cpu", "cuda", "cuda without cuBLAS"])
def device(request, monkeypatch):
    if request.param == "cpu":
        return "cpu"
    gpu = request.getfixturevalue("gpu")
    if request.param != "cuda":
        monkeypatch.setattr(backend_of(shoal.Device(gpu)), "multiplier", lambda _: None)
    return gpu


def check(actual, a, b, dtype):
    assert_rounded_once(actual, a @ b, dtype, np.abs(a) @ np.abs(b))


@pytest.mark.parametrize("dtype", [*DTYPES, np.float64])
@pytest.mark.parametrize(
    ("m", "k", "n", "offset"), [(64, 128, 96, 0), (37, 301, 71, 1), (1, 5, 1, 0), (3, 1, 2, 1)]
)
def test_odd_sizes_offsets_and_transposes(device, dtype, m, k, n, offset):
    (x, a), (y, b) = random(device, dtype, m, k, offset=offset), random(device, dtype, k, n, seed=1)
    out, _ = random(device, dtype, m, n, offset=offset)
    for left, right in ((x, y), (x.T.copy().T, y), (x, y.T.copy().T)):
        out[...] = 0
        check(ops.matmul(left, right, out=out), a, b, dtype)
    check(ops.matmul(y.T, x.T, out=out.T), b.T, a.T, dtype)
    check(ops.matmul(x[::-1, ::2], y[::2]), a[::-1, ::2], b[::2], dtype)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("dtype", "bias_dtype", "out_dtype"),
    [
        ("f4", "f4", "f4"),
        (BFLOAT16,) * 3,
        ("f2", "f2", "f4"),
        (BFLOAT16, "f4", BFLOAT16),
        ("f8",) * 3,
    ],
)
def test_bias_and_activation(device, activation, dtype, bias_dtype, out_dtype):
    for n, offset in ((64, 0), (35, 1)):
        (x, a), (y, b) = random(device, dtype, 48, 80), random(device, dtype, 80, n)
        bias, c = random(device, bias_dtype, n, offset=offset)
        actual, scale = ops.matmul(x, y, bias, activation, out_dtype), np.abs(a) @ np.abs(b)
        assert_rounded_once(
            actual, ACTIVATIONS[activation](a @ b + c), np.dtype(out_dtype), 2 * scale
        )


@pytest.mark.parametrize(
    "shapes",
    [
        ((5, 7, 9), (5, 9, 4)),
        ((5, 7, 9), (9, 4)),
        ((7, 9), (2, 3, 9, 4)),
        ((2, 1, 7, 9), (3, 9, 4)),
        ((9,), (2, 9, 4)),
        ((7, 9), (9,)),
        ((9,), (9,)),
        ((0, 9), (9, 4)),
        ((2, 7, 0), (0, 4)),
    ],
)
def test_numpys_shapes(device, shapes):
    (x, a), (y, b) = (random(device, np.float32, *shape) for shape in shapes)
    check(ops.matmul(x, y), a, b, np.float32)


def test_mixed_types_lists_and_an_out_that_is_an_input(device):
    (x, a), (y, b) = random(device, np.float32, 8, 8), random(device, BFLOAT16, 8, 8, seed=1)
    check(ops.matmul(x, y, out=x), a, b, np.float32)
    assert ops.matmul([[1, 2]], shoal.asarray([[3], [4]], device)).tolist() == [[11]]


def test_wide_inputs_are_not_rounded_to_a_narrow_result(device):
    x = shoal.asarray([[1e8 + 1, -1e8]], device)
    assert ops.matmul(x, np.ones((2, 1)), out_dtype="f4").item() == 1


def test_a_batch_with_an_odd_stride(device):
    (x, a), (y, b) = random(device, BFLOAT16, 3, 513), random(device, BFLOAT16, 32, 16)
    check(ops.matmul(x[:, :512].reshape(3, 16, 32), y), a[:, :512].reshape(3, 16, 32), b, BFLOAT16)


def test_tf32_is_off_unless_asked_for(device):
    x, one = shoal.full((256, 256), 1 + 2**-12, "f4", device=device), np.eye(256, dtype="f4")
    assert ops.matmul(x, one)[0, 0].item() == 1 + 2**-12
    assert ops.matmul(x, one, tf32=True)[0, 0].item() in (1, 1 + 2**-12)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("m", "k", "offset"), [(33, 1536, 0), (9, 1001, 0), (17, 264, 1), (2, 1, 0), (3, 0, 0)]
)
def test_gemv_keeps_the_vectors_bits(device, dtype, m, k, offset):
    (w, a), (x, b) = random(device, dtype, m, k, offset=offset), random(device, np.float32, k)
    check(ops.gemv(w, x), a, b, np.float32)
    check(ops.gemv(w.T.copy().T[::-1], x), a[::-1], b, np.float32)


def test_products_in_loops_members_and_branches_follow_a_launcher(device):
    (x, a), (w, b) = random(device, "f4", 40, 16), random(device, "f4", 16, 16, seed=1)
    other, c = random(device, "f4", 16, 16, seed=2)
    with shoal.Graph(batched=x) as graph, shoal.loop(max_iterations=2):
        with shoal.fork() as fork:
            with fork.branch():
                left = ops.matmul(x, w, activation="relu")
            with fork.branch():
                right = ops.matmul(x, w.T)
        with shoal.member("update"):
            x[...] = left + right + ops.gemv(x, w[0])[:, None]
        del left, right
    doomed, run = graph.launcher(), graph.launcher()
    doomed.enable("update", False)
    doomed.launch()
    doomed.close()
    gc.collect()
    for rows, (weights, values) in ((40, (w, b)), (0, (w, b)), (9, (other, c))):
        run.resize(rows)
        run.rebind(w, weights)
        run.launch()
        for _ in range(2):
            part = a[:rows]
            a[:rows] = np.maximum(part @ values, 0) + part @ values.T + (part @ values[0])[:, None]
        np.testing.assert_allclose(x.numpy(), a, atol=1e-5 * np.abs(a).max())


def test_a_graph_of_products_outlives_another(device):
    (x, a), (w, b) = random(device, "f4", 40, 16), random(device, "f4", 16, 16, seed=1)
    with shoal.Graph(device) as doomed:
        ops.matmul(x, w)
    with shoal.Graph(device) as graph:
        y = ops.matmul(x, w)
    doomed()
    del doomed
    gc.collect()
    graph()
    check(y, a, b, np.float32)


def test_products_that_may_overlap_share_no_workspace(device, monkeypatch):
    monkeypatch.setattr(LibraryCall, "workspace", 4096)  # as if the CPU's library needed one too
    x, y, z = (shoal.full((16, 16), 1, "f4", device=device) for _ in range(3))
    with shoal.Graph(device) as serial:
        ops.matmul(x, x, out=y)
        ops.matmul(x, y, out=z)
    with shoal.Graph(device) as parallel, shoal.fork() as fork:
        for out in (y, z):
            with fork.branch():
                ops.matmul(x, x, out=out)
    one = serial.launcher().scratch_bytes
    assert one or device != "cpu"  # a GPU without cuBLAS needs none
    assert parallel.launcher().scratch_bytes == 2 * one


def test_a_first_product_inside_pytorchs_capture(gpu):
    torch = pytest.importorskip("torch")
    x, graph = torch.ones(23, 23, device=gpu), torch.cuda.CUDAGraph()
    gc.collect()
    with torch.cuda.graph(graph):
        y = ops.matmul(x, x)
    x.fill_(2)
    graph.replay()
    assert (y == 92).all()


def test_without_cublas_one_warning_names_the_extra(monkeypatch):
    def missing(name):
        raise RuntimeError(name)

    monkeypatch.setattr("cuda.pathfinder.load_nvidia_dynamic_lib", missing)
    with pytest.warns(UserWarning, match=r"shoal\[blas13\]"):
        assert blas._library.__wrapped__() is None


@pytest.mark.parametrize("name", ["matmul", "gemv", "rmsnorm"])
def test_the_gpus_own_code_compiles(name):
    compiler = shoal._runtime.devices.cuda_compiler()
    for dtypes in ((BFLOAT16, "f4", "f4"), ("f8",) * 3):
        code = compiler.cooperative(name, tuple(map(np.dtype, dtypes)), 4096)
        assert compiler.compile(code.source).startswith(b"\x7fELF")
    assert cooperative(name, shoal.Device("cpu"), ()) is None


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x, out: ops.matmul(x, x[:1], out=out), "cannot be multiplied"),
        (lambda x, out: ops.matmul(x, x, np.ones(3), out=out), "bias has shape"),
        (lambda x, out: ops.matmul(x, x, activation="tanh", out=out), "relu"),
        (lambda x, out: ops.matmul(x, x, out_dtype=int), "float"),
        (lambda x, out: ops.matmul(x, x, out=out[0]), "shape"),
        (lambda x, out: ops.matmul(x, 1j * x, out=out), "complex"),
        (lambda x, out: ops.gemv(x, x, out=out[0]), "shapes"),
    ],
)
def test_mistakes_write_nothing(call, words):
    out = np.zeros((2, 2))
    with pytest.raises(shoal.Error, match=words):
        call(np.ones((2, 2)), out)
    assert not out.any()
