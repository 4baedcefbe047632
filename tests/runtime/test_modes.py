"""The modes of PyTorch and JAX, DLPack's flags, and arrays that cannot be used."""

import os
import subprocess
import sys
import types

import numpy as np
import pytest

import shoal
from shoal import ops
from shoal._runtime.dlpack import _opened
from shoal._runtime.views import broadcast_shapes
from shoal.ode import solve_ivp
from tests.runtime.work import double

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
pytestmark = [
    pytest.mark.filterwarnings("error::shoal.AccuracyWarning"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
]

READ_ONLY, IS_COPIED = 1, 2
DOORS = {
    "call": double,
    "run": double.run,
    "list": lambda x: double([x]),
    "out": lambda x: double(1.0, out=x),
    "asarray": shoal.asarray,
    "operator": lambda x: shoal.zeros(3) + x,
    "sum": shoal.sum,
    "matmul": lambda x: ops.matmul(x, x),
    "solver": lambda x: solve_ivp(lambda t, y: -y, (0, 1), x),
    "optimizer": lambda x: shoal.optim.SGD([x]),
}
every_door = pytest.mark.parametrize("door", DOORS.values(), ids=DOORS)
# These take part in PyTorch's and JAX's transforms, as tests/gradients shows.
OPEN_DOORS = [DOORS[name] for name in ("call", "run", "solver")]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.mark.parametrize("name", [name for name, door in DOORS.items() if door not in OPEN_DOORS])
def test_a_tangent_is_refused(torch, name):
    forward_ad, x = torch.autograd.forward_ad, torch.ones(3)
    double(x), shoal.sum(x)
    with forward_ad.dual_level(), torch.no_grad():
        assert double(x).tolist() == [2, 2, 2]
        with pytest.raises(TypeError, match="tangent"):
            DOORS[name](forward_ad.make_dual(x, x))


@every_door
def test_pytorchs_tracers_are_refused(torch, door):
    from torch.fx.experimental.proxy_tensor import make_fx

    def function(x):
        door(x)
        return x

    double(x := torch.ones(3))
    traces = [lambda: torch.jit.trace(function, x), lambda: torch.fx.symbolic_trace(function)]
    for trace in traces + [lambda: make_fx(function)(x)] * (door not in OPEN_DOORS):
        with pytest.raises(TypeError, match="is tracing"):
            trace()


def test_make_fx_keeps_a_call(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    assert make_fx(lambda x: double(x))(torch.ones(2))(torch.arange(2.0)).tolist() == [0, 2]


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_a_parameter_is_an_ordinary_array_while_no_gradient_is_taken(device, torch, mode):
    weight = torch.nn.Parameter(torch.ones(3, device=device))
    loss = (weight * weight).sum()
    with getattr(torch, mode)():
        result = double(weight)
        shoal.optim.SGD([weight], lr=1).step([result])
    assert (result.tolist(), result.requires_grad) == ([2, 2, 2], False)
    assert weight.tolist() == [-1, -1, -1]
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
    with pytest.raises(TypeError, match="no_grad"):
        shoal.sum(weight)


def test_an_autograd_function_may_call_kernels(device, torch):
    class Doubled(torch.autograd.Function):
        forward = backward = jvp = staticmethod(lambda context, x: double(x))

    x = torch.ones(3, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(Doubled.apply, x, check_forward_ad=True)


def test_a_custom_op_takes_a_kernel_through_tracers(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    schema = "(Tensor x) -> Tensor"
    op = torch.library.custom_op(
        "tests::double", lambda x: double(x), mutates_args=(), schema=schema
    )
    op.register_fake(torch.empty_like)
    x = torch.ones(2)
    for traced in (torch.jit.trace(lambda x: op(x), x), make_fx(op)(x), torch.vmap(op)):
        assert traced(torch.tensor([3.0, 4.0])).tolist() == [6, 8]


@pytest.mark.filterwarnings("error:.*might cause the trace")
def test_an_autograd_function_is_traced_as_a_whole_and_may_have_tangents(torch):
    class Double(torch.autograd.Function):
        forward = backward = jvp = staticmethod(lambda context, x: double(x))

    x, forward_ad = torch.ones(2), torch.autograd.forward_ad
    assert torch.jit.trace(lambda x: Double.apply(x), x)(torch.arange(3.0)).tolist() == [0, 2, 4]
    with forward_ad.dual_level():
        result = Double.apply(forward_ad.make_dual(x, 3 * x))
        assert forward_ad.unpack_dual(result).tangent.tolist() == [6, 6]
    for mode in (torch.no_grad, torch.inference_mode):
        with mode(), pytest.raises(TypeError, match="is tracing"):
            torch.jit.trace(lambda x: double(x), x)


def test_torch_compile_breaks_its_graph_at_a_reduction(torch):
    def function(x):
        solution = solve_ivp(lambda t, y: -y, (0, 1), x[:, None] + 1)
        return shoal.sum(double(solution.y_final)) + 1

    compiled = torch.compile(function, backend="eager")
    for x in (torch.ones(3), torch.arange(3.0)):
        assert torch.equal(compiled(x), function(x))


def test_modes_that_need_not_see_the_work_change_nothing(device, torch):
    from torch.utils.flop_counter import FlopCounterMode

    x = torch.full((2,), 1 + 2**-20, device=device)
    for mode in (torch.autocast(device), FlopCounterMode(display=False), torch.device("meta")):
        with mode:
            result = double(x)
        assert torch.equal(result, 2 * x)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_tensor_without_memory_is_refused(device, torch):
    from torch._subclasses import FakeTensorMode

    x, freed = torch.ones(2, device=device), torch.ones(8, device=device)[4:]
    freed.untyped_storage().resize_(0)
    for call in (
        lambda: double(freed),
        lambda: shoal.sum(FakeTensorMode().from_tensor(x)),
        lambda: double(torch.masked.masked_tensor(x, x > 0)),
        lambda: torch.vmap(shoal.sum)(x),
        lambda: torch.func.functionalize(shoal.sum)(x),
        lambda: torch.func.functionalize(lambda y: y + shoal.sum(x))(x),
        lambda: torch.func.grad(lambda y: (y * shoal.sum(x)).sum())(x),
    ):
        with pytest.raises(BufferError, match="no memory"):
            call()
    for other in (x.to_sparse(), x.to("meta"), torch.nested.nested_tensor([x, x[:1]])):
        with pytest.raises(BufferError, match="dense"):
            double(other)


def test_a_lazy_negation_is_read_but_not_written(device, torch):
    negated = torch.tensor([1 + 2j], device=device).conj().imag
    assert double(negated).tolist() == [-4]
    with pytest.raises(ValueError, match="copy"):
        double(1.0, out=negated)


def test_an_export_says_whether_it_is_a_copy(device):
    def flags(array, **keywords):
        capsule = array.__dlpack__(max_version=(1, 0), **keywords)
        return _opened(capsule)[1]

    array, read_only = shoal.arange(3, device=device), shoal.ActiveSet(3, device=device).indices
    assert flags(array) == flags(array, copy=False) == 0
    assert flags(array, copy=True) == flags(array[::-1]) == flags(read_only) == IS_COPIED
    assert flags(read_only, copy=False) == READ_ONLY
    assert flags(array, dl_device=(1, 0)) == (0 if device == "cpu" else IS_COPIED)


def producer(array, can_share):
    """It copies whenever it may."""

    def export(copy=None, **keywords):
        if copy is False and not can_share:
            raise BufferError("only a copy")
        return array.__dlpack__(copy=copy is not False, **keywords)

    return types.SimpleNamespace(__dlpack__=export, __dlpack_device__=array.__dlpack_device__)


def test_a_producers_copy_is_never_written_in_its_place(device):
    array = shoal.full(2, 1.0, device=device)
    double(np.ones(2), out=producer(array, can_share=True))
    copying = producer(array, can_share=False)
    assert double(copying).tolist() == [4, 4]
    with pytest.raises(ValueError, match="copy"):
        double(np.zeros(2), out=copying)
    own = shoal.asarray(copying)
    own += 1
    assert (own.tolist(), array.tolist()) == ([3, 3], [2, 2])


def test_objects_of_one_class_may_offer_different_protocols():
    values = np.ones(2)
    plain = types.SimpleNamespace(__array_interface__=values.__array_interface__)
    for each in (plain, producer(values, can_share=True), plain):
        assert double(each).tolist() == [2, 2]
        assert type(double(each)) is (np.ndarray if each is plain else shoal.Array)


@every_door
def test_jax_arrays_that_cannot_be_used(jax, door):
    (deleted := jax.numpy.ones(3)).delete()
    for value, reason in ((jax.random.key(0), "key_data"), (deleted, "deleted")):
        with pytest.raises(shoal.Error, match=f"(?i)argument '.*{reason}"):
            door(value)
    if door not in OPEN_DOORS:
        with pytest.raises(TypeError, match="traced by JAX"):
            jax.vmap(door)(jax.numpy.ones((2, 3)))


def test_a_sharded_array_is_refused(jax):
    program = """if True:
        import jax, shoal
        mesh = jax.make_mesh((2,), "x")
        x = jax.device_put(jax.numpy.ones(4), jax.NamedSharding(mesh, jax.P("x")))
        shoal.asarray(x)
    """
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | settings, capture_output=True, text=True
    )
    assert "ExchangeError: The argument 'x' cannot be used: it is sharded" in done.stderr


def test_a_result_that_jax_would_cut(device, jax):
    times = shoal.kernel(lambda n, factor: np.int64(n) * factor)
    n = jax.device_put(jax.numpy.arange(3), jax.devices(device)[0])
    for _ in range(2):
        for factor, dtype in ((-(2**30), "int32"), (0.5, "float32"), (0.5j, "complex64")):
            got = times(n, factor)
            assert (got.dtype, got.devices()) == (dtype, n.devices())
            assert got.tolist() == [0, factor, 2 * factor]
        np.testing.assert_array_equal(times(n, np.inf), [np.nan, np.inf, np.inf])
        assert times.run(n, 1).steps.tolist() == [0, 0, 0]
        with pytest.raises(shoal.Error, match="jax_enable_x64"):
            times(n, 2**30)
        for factor in (0.1, 1e300, 1e-300, 0.1j):
            with pytest.warns(shoal.AccuracyWarning, match="jax_enable_x64"):
                assert times(n, factor).dtype in ("float32", "complex64")
    assert shoal.sum(n).item() == 3
    assert jax.jit(lambda x: x + times(n, 2))(n).tolist() == [0, 3, 6]
    with pytest.raises(shoal.Error, match="jax_enable_x64"):
        shoal.sum(n + 2**30)
    with jax.enable_x64(True):
        assert times(n, 2**40).tolist() == [0, 2**40, 2**41]


def test_shapes_broadcast_as_in_numpy():
    draw = np.random.default_rng(0)
    for _ in range(500):
        shapes = [tuple(draw.choice([0, 1, 1, 2], n).tolist()) for n in draw.integers(0, 4, 3)]
        try:
            wanted = np.broadcast_shapes(*shapes)
        except ValueError:
            with pytest.raises(ValueError, match="values to unpack"):
                broadcast_shapes(*shapes)
        else:
            assert broadcast_shapes(*shapes) == wanted


def test_an_array_may_have_64_axes(device):
    values = np.arange(8.0).reshape((2,) + (1,) * 61 + (2, 2))
    x = shoal.asarray(values, device)
    np.testing.assert_array_equal(double(x.T), 2 * values.T, strict=True)
    np.testing.assert_array_equal(x + x[0], values + values[0], strict=True)
    np.testing.assert_array_equal(shoal.sum(x, 0), values.sum(0), strict=True)
    np.testing.assert_array_equal(
        ops.matmul(x, x).reshape(2, 2, 2), values.squeeze() @ values.squeeze()
    )
    for call in (
        shoal.kernel(lambda x: np.array([x, x])),
        lambda x: ops.max_pool2d(x, 1),
        lambda x: ops.upsample_nearest2d(x, 2),
        lambda x: solve_ivp(lambda t, y: -y, (0, 1), x),
    ):
        with pytest.raises(shoal.Error, match="the most is 64"):
            call(x)


def test_a_table_of_many_axes_is_summed_or_refused_at_once():
    @shoal.kernel
    def total(table: shoal.Table):
        return table.sum()

    assert total(np.arange(6.0).reshape((2,) + (1,) * 18 + (3,))) == 15
    with pytest.raises(shoal.CompileError, match="at most 32"):
        total(np.ones((1,) * 64))


def test_a_tensor_beyond_the_limits_is_refused(torch):
    with pytest.raises(shoal.Error, match="the most is 64"):
        shoal.asarray(torch.ones((1,) * 65))
    with pytest.raises(MemoryError, match="no room"):
        double(torch.ones(1).expand(2**46))


def test_a_scan_of_nothing_ends_at_once(device):
    assert shoal.cumsum(shoal.empty((0, 2**40), device=device), 0).shape == (0, 2**40)


@every_door
def test_a_broken_array_gets_an_error_that_names_it(door):
    holds_itself = []
    holds_itself.append(holds_itself)
    for value in (
        holds_itself,
        types.SimpleNamespace(__dlpack_device__=lambda: (1, 0)),
        types.SimpleNamespace(__dlpack_device__=lambda: (1, 0), __dlpack__=lambda **_: 3),
        types.SimpleNamespace(__cuda_array_interface__={}),
    ):
        with pytest.raises(shoal.Error, match=r"cannot be (used|made)"):
            door(value)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: shoal.sum(x, ([0],)),
        lambda x: shoal.sum(x, 10**30),
        lambda x: shoal.empty(10**400),
        lambda x: shoal.arange(10**400),
        lambda x: shoal.arange(0, 1e300, 1e-300),
        lambda x: x.__dlpack__(max_version=1),
        lambda x: x.__dlpack__(dl_device="cpu"),
        lambda x: x.__setitem__(0, np.timedelta64(1, "ns")),
    ],
)
def test_other_bad_arguments(call):
    with pytest.raises(shoal.Error):
        call(shoal.zeros(2))


def test_a_tolerance_that_requires_grad_is_refused(torch):
    with pytest.raises(shoal.Error, match="rtol must be a number"):
        solve_ivp(lambda t, y: -y, (0, 1), [1], rtol=torch.tensor(1e-3, requires_grad=True))
