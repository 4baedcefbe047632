"""Kernels and solves under PyTorch's autograd, torch.func and torch.compile."""

import dataclasses
import functools
import io

import numpy as np
import pytest

import shoal
from tests.gradients.kernels import looked_up, noisy, rooted, settle, settling, traced, turned

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("error::shoal.AccuracyWarning")
close = torch.testing.assert_close


@pytest.fixture(params=["cpu", "cuda"])
def make(request):
    device = request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"

    def make(values, grad=True):
        return torch.tensor(np.array(values), device=device, requires_grad=grad)

    return make


def by_torch(x, rate):
    return torch.stack([settle(each, rate, torch.sin) for each in x])


def test_backward_sums_over_the_samples_that_share_an_argument(make):
    x, rate = make([0.05, 0.7, 30.0]), make(0.8)
    found, expected = (
        torch.autograd.grad((f(x, rate) ** 2).sum(), (x, rate)) for f in (settling, by_torch)
    )
    close(found, expected)
    assert torch.equal(settling(x, rate), settling(x.detach(), rate.detach()))


def test_both_modes_to_the_second_order_with_vectors_and_tables(make):
    def f(v, table):
        found = looked_up(v, table[::2], make([[1, 2, 1]], grad=False).T)
        assert not found["at"].requires_grad
        return found["sum"], found["twice"]

    inputs = make([[0.3, 0.4], [1.0, -2.0]]), make(np.linspace(1, 2, 6))
    assert torch.autograd.gradcheck(f, inputs, check_forward_ad=True, nondet_tol=1e-12)
    assert torch.autograd.gradgradcheck(f, inputs, check_fwd_over_rev=True, nondet_tol=1e-12)


def test_rows_and_accumulators_are_changed_in_place_and_differentiated(make):
    def f(x, trail, total):
        trail, total = trail.clone(), total.clone()
        return traced(x, trail, total), trail, total

    inputs = make([0.3, 0.9]), make(np.linspace(0, 1, 6).reshape(2, 3)), make([1.0, 2.0])
    close(f(*inputs), f(*(x.detach() for x in inputs)))
    assert torch.autograd.gradcheck(f, inputs, check_forward_ad=True, nondet_tol=1e-12)


def test_complex_numbers(make):
    inputs = make([1 + 2j, -0.5j]), make(0.3)
    assert torch.autograd.gradcheck(turned, inputs, check_forward_ad=True)


def test_torch_func(make):
    func, x, rate = torch.func, make([0.7, 3.0], False), make(0.8, False)
    for transform in (func.jacfwd, func.jacrev):
        close(transform(settling, (0, 1))(x, rate), transform(by_torch, (0, 1))(x, rate))
    close(*(func.hessian(lambda r, f=f: f(x, r).sum())(rate) for f in (settling, by_torch)))
    each = func.vmap(func.grad(settling, 1), (0, None))(x, rate)
    close(each, func.jacrev(by_torch, 1)(x, rate))


def test_vmap_over_any_axis_and_over_tables(make):
    x, rates = make([[0.7, 3.0, 9.0], [1.0, 2.0, 4.0]], False), make([0.5, 0.6, 0.7], False)
    close(torch.vmap(settling, (1, 0), 1)(x, rates), settling(x, rates))
    close(torch.vmap(settling, (None, 0))(x, rates), settling(x, rates[:, None, None]))
    found = torch.vmap(lambda table: looked_up(x.T, table, 1)["sum"])(x)
    close(found, torch.stack([looked_up(x.T, table, 1)["sum"] for table in x]))


def test_backward_draws_what_the_call_drew(make):
    x, rng = make([0.5, 1.0, 2.0]), shoal.rng(3)
    first, second = noisy(x, rng), noisy(x, rng)
    assert rng.epoch == 2 and torch.equal(first, noisy(x.detach(), 3))
    for y in (first, second):
        close(torch.autograd.grad(y.sum(), x)[0], y * y.log() / x)
    close(torch.func.jacfwd(noisy)(x, 3), torch.diag(first * first.log() / x))


def test_a_failed_sample_is_reported_and_spoils_no_shared_gradient(make):
    x, scale = make([4.0, -1.0, 9.0]), make(2.0)
    with pytest.raises(shoal.SampleError, match="Sample 1"):
        rooted(x, scale)
    run = rooted.run(x, scale)
    run.value.sum().backward()
    assert run.status.tolist() == [0, shoal.Status.FAILED, 0]
    assert scale.grad == 5 and x.grad.tolist() == pytest.approx([0.5, 0, 1 / 3])


def test_a_table_may_be_the_only_tensor(make):
    table = make([1.0, 2.0, 3.0])
    looked_up(np.ones((4, 2)), table, [0, 1, 1, 2])["sum"].sum().backward()
    assert table.grad.tolist() == [6, 8, 6]


def test_shoals_own_vjp_and_jvp_take_tensors(make):
    v, table = make([[1.0, 2.0]], False), make([3.0, 4.0], False)
    found = shoal.vjp(looked_up, v, table, 1)[1]({"sum": 1.0})
    assert [found[0].tolist(), found[1].tolist(), found[2]] == [[[16, 3]], [2, 8], None]
    assert shoal.jvp(looked_up, (v, table, 1), (None, table, None))[1]["sum"].tolist() == [38]


SCALE = 2.0


def test_what_cannot_work_is_refused(monkeypatch):
    x = torch.ones(3, requires_grad=True)
    with pytest.raises(TypeError, match="out= cannot"):
        settling(x, 0.5, out=torch.empty(3))
    with pytest.raises(TypeError, match="requires grad"):
        shoal.sum(x)
    y = shoal.kernel(lambda x: SCALE * x)(x)
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    with pytest.raises(shoal.Error, match="has changed since the call"):
        y.sum().backward()


def spring(t, y, k):
    return [y[1], -k * y[0]]


def crossing(t, y, k):
    return y[0]


def swing(y0, k, end, times=(0.0, 0.5)):
    sol = shoal.ode.solve_ivp(
        spring, (0, end), y0, t_eval=times, args=(k,), events=crossing, rtol=1e-10, atol=1e-12
    )
    return sol.y_final, sol.y, sol.t_events[0], sol.t_final


def test_a_solve(make):
    inputs = make([[1.0, 0.0], [1.0, -1.0]]), make(4.0), make([1.5, 2.0])
    assert all(map(torch.equal, swing(*inputs), swing(*(x.detach() for x in inputs))))
    assert torch.autograd.gradcheck(swing, inputs, eps=1e-4, check_forward_ad=True)
    close(torch.vmap(swing, (0, None, 0))(*inputs), swing(*inputs))


def test_a_failed_solve_adds_nothing(make):
    k = make(1.0)
    sol = shoal.ode.solve_ivp(
        lambda t, y, k: k * y * y, (0, 1), make([[0.5], [2.0]], False), args=(k,), rtol=1e-8
    )
    sol.y_final.sum().backward()
    assert sol.success.tolist() == [True, False] and k.grad.item() == pytest.approx(1, 1e-5)


def test_an_sde(make):
    def paths(y0, sigma):
        return shoal.ode.solve_sde(
            lambda t, y, s: -y,
            lambda t, y, s: s * y,
            (0, 1),
            y0,
            t_eval=[0.5, 1],
            dt=0.05,
            seed=5,
            args=(sigma,),
        ).y

    assert torch.autograd.gradcheck(paths, (make([[1.0], [2.0]]), make(0.3)))


def model(x, rate, table):
    y = settling(2 * x, rate=rate) + rooted.options(math="exact").run(x, 2.0).value
    return (y * looked_up(x[:, None] * table[:2], table, 1)["sum"]).sum() + noisy(x, 3).sum()


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compile_needs_no_graph_break(make, backend):
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend=backend)
    for size in (3, 5, 6):
        inputs = make(np.linspace(1, 2, size)), make(0.8), make([1.0, 2.0, 3.0])
        found, expected = compiled(*inputs), model(*inputs)
        close(found, expected)
        close(torch.autograd.grad(found, inputs), torch.autograd.grad(expected, inputs))


def test_compile_tells_kernels_and_numbers_apart():
    torch.compiler.reset()
    compiled = torch.compile(lambda k, x, a: k(x, a) + 1, fullgraph=True, backend="aot_eager")
    x = torch.linspace(1, 2, 4)
    for kernel, number in [
        (settling, 0.5),
        (rooted, 0.5),
        (rooted, 0.7),
        (rooted, 0.9),
        (rooted, 2),
    ]:
        close(compiled(kernel, x, number), kernel(x, number) + 1)


def test_a_solve_compiles(make):
    def loss(y0, k, end, times):
        return sum(x.sum() for x in swing(y0, k, end, times))

    torch.compiler.reset()
    inputs = make([[1.0, 0.0], [1.0, -1.0]]), make(4.0), make([1.5, 2.0]), make([0.0, 0.5])
    found = torch.compile(loss, fullgraph=True, backend="aot_eager")(*inputs)
    close(torch.autograd.grad(found, inputs), torch.autograd.grad(loss(*inputs), inputs))


def test_a_compiled_function_draws_afresh_from_a_generator():
    torch.compiler.reset()
    rng, x = shoal.rng(1), torch.ones(3)
    compiled = torch.compile(lambda x: noisy(x, rng) + 1, backend="aot_eager")
    assert not torch.equal(compiled(x), compiled(x)) and rng.epoch == 2


def test_a_compiled_function_keeps_a_kernels_writes():
    def run(x, trail, total):
        traced(x, trail, total)
        return total * 2

    torch.compiler.reset()
    first, second = ([torch.ones(2), torch.zeros(2, 3), torch.zeros(2)] for _ in range(2))
    close(torch.compile(run, fullgraph=True, backend="aot_eager")(*first), run(*second))
    close(first, second)


def test_a_compiled_function_tells_closures_apart_and_may_make_its_own():
    def rate(k):
        return lambda t, y: -k * y

    def ends(f, y0):
        own = shoal.ode.solve_ivp(lambda t, y: y, (0, 1), y0, t_eval=[1.0], rtol=1e-6)
        return shoal.ode.solve_ivp(f, (0, 1), y0, rtol=1e-6).y_final * own.y[..., 0] * own.t

    torch.compiler.reset()
    compiled = torch.compile(ends, fullgraph=True, backend="aot_eager")
    for k in (1.0, 2.0):
        assert compiled(rate(k), torch.ones(1, 1)).item() == pytest.approx(np.exp(1 - k), 1e-4)


def test_what_a_graph_cannot_hold_breaks_it_and_still_works():
    def several(x, k):
        y = shoal.ode.solve_ivp(lambda t, y: -k * y, (0, 1), x[:, None], rtol=1e-6).y_final[:, 0]
        into = torch.empty_like(x)
        rooted.options(n=len(x))(y, 2.0, out=into)
        own = rooted(np.ones(1), 2.0) + rooted(shoal.asarray([1.0]), 2.0).numpy()
        return into + rooted.options(n=len(x))(x, 1.0) + float(own[0])

    torch.compiler.reset()
    compiled = torch.compile(several, backend="aot_eager")
    for size, k in [(2, 1.0), (3, 2.0), (4, 3.0)]:
        close(compiled(torch.ones(size), k), several(torch.ones(size), k))


def afresh(function, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, **options)


@shoal.kernel
def scaled(x):
    return SCALE * x


@shoal.kernel
def applied(x, f: shoal.Static):
    return f(x)


def test_a_graph_names_its_calls_so_that_no_other_process_mistakes_them(monkeypatch):
    from shoal._gradients import pytorch

    class Model(torch.nn.Module):
        def forward(self, x):
            return scaled(x)

    x, file = torch.ones(2), io.BytesIO()
    torch.export.save(torch.export.export(Model(), (x,)), file)
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    assert loaded(x).tolist() == [2, 2]
    for name, empty in [("_nodes", {}), ("_numbered", pytorch.Handles())]:
        monkeypatch.setattr(pytorch, name, empty)
    torch.export.export(Model(), (x,))
    with pytest.raises(shoal.Error, match="scaled of another process"):
        loaded(x)


def test_compile_tells_apart_the_functions_of_one_def():
    def wrapped(f):
        return lambda x: f(x)

    run, x = afresh(lambda x, f: applied(x, f), fullgraph=True), torch.ones(1)
    functions = [lambda x, k=k: k * x for k in (1.0, 2.0)]
    assert [run(x, f).item() for f in (*functions, *map(wrapped, functions))] == [1, 2, 1, 2]
    assert [run(x, functools.partial(lambda k, x: k * x, k)).item() for k in (3, 4)] == [3, 4]


def test_compile_follows_methods_and_the_attributes_of_events():
    class Decay(torch.nn.Module):
        def slope(self, t, y):
            return -y

        def forward(self, y0, event):
            return shoal.ode.solve_ivp(self.slope, (0, 1), y0, events=event).t_final

    def half(t, y):
        return y[0] - 0.5

    model, y0 = Decay(), torch.ones(1)
    run = afresh(model, fullgraph=True)
    assert run(y0, half) == 1
    for half.terminal in (True, False):
        close(run(y0, half), model(y0, half))


@dataclasses.dataclass(frozen=True)
class Times:
    k: float

    def __call__(self, x):
        return self.k * x


def test_a_compiled_function_may_make_its_static_arguments():
    run = afresh(lambda x, k: applied(x, Times(k)) + applied(x, lambda x, k=k: k * x))
    assert [run(torch.ones(1), k).item() for k in (1.0, 2.0)] == [2, 4]


def test_options_give_a_real_kernel_in_a_compiled_function():
    x = torch.ones(2)
    kernel, _ = afresh(lambda x: (scaled.options(n=2), x + 1), fullgraph=True)(x)
    assert type(kernel) is type(scaled) and kernel(1.0).tolist() == [2, 2]
    assert afresh(lambda x: shoal.grad(scaled.options(math="exact"))(x))(x).tolist() == [2, 2]
    with pytest.raises(ValueError, match="math must be"):
        afresh(lambda x: scaled.options(math="rough")(x))(x)


def test_only_the_sizes_that_a_kernel_fixes_compile_anew():
    @shoal.kernel
    def spread(rng: shoal.Rng, x, table: shoal.Table):
        return x * np.ones(len(table))

    def count(graph, inputs):
        graphs.append(graph)
        return graph

    graphs, run = [], afresh(lambda x, table: spread(1, x, table), count, dynamic=True)
    for size, length, total in [(5, 2, 1), (6, 2, 1), (7, 2, 1), (7, 3, 2)]:
        assert run(torch.ones(size), torch.ones(length)).shape == (size, length)
        assert len(graphs) == total


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_compiled_call_fails_even_if_its_result_is_not_used(backend):
    run = afresh(lambda x: (rooted(x, 1.0), scaled(x))[1], backend, fullgraph=True)
    with pytest.raises(shoal.SampleError, match="Sample 0"):
        run(-torch.ones(2))


def test_a_compiled_function_catches_failures_and_gets_shoals_own_errors():
    def careful(x):
        try:
            return rooted(x, 1.0)
        except shoal.SampleError:
            return -x

    assert afresh(careful)(-torch.ones(1)) == 1
    with pytest.raises(shoal.Error, match="do not broadcast"):
        afresh(lambda x: rooted(x, torch.ones(3)))(torch.ones(2))


def test_a_call_compiles_inside_checkpoint_and_cond():
    from torch.utils.checkpoint import checkpoint

    x = torch.ones(1, requires_grad=True)
    run = afresh(lambda x: checkpoint(lambda x: scaled(x) ** 2, x, use_reentrant=False))
    assert torch.autograd.grad(run(x), x)[0] == 8
    run = afresh(lambda x: torch.cond(x > 0, lambda x: scaled(x), lambda x: -x, (x,)))
    assert run(x.detach()) == 2


def test_a_compiled_call_follows_its_globals_or_refuses(monkeypatch):
    def assigning(x):
        global SCALE
        SCALE = 5.0
        return scaled(x)

    run, x = afresh(lambda x: scaled(x), fullgraph=True), torch.ones(1, requires_grad=True)
    before = run(x)
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert torch.autograd.grad(run(x), x)[0] == 3
    with pytest.raises(shoal.Error, match="has changed since the call"):
        before.backward()
    monkeypatch.setitem(globals(), "SCALE", 1j)
    with pytest.raises(shoal.Error, match="types or the shapes"):
        run(x)
    assert afresh(assigning)(x) == 5


@pytest.mark.parametrize("wrap", [lambda f: f, afresh], ids=["eager", "compiled"])
def test_backward_has_the_numpy_values_of_the_call(wrap):
    x, scale = torch.ones(1, requires_grad=True), np.array([4.0])
    y = wrap(lambda x: rooted(x, scale))(x)
    scale[:] = 100
    assert torch.autograd.grad(y, x)[0] == 2


def test_what_would_lose_a_gradient_is_refused():
    from torch.utils.checkpoint import checkpoint

    x, trail, rng = torch.ones(2, requires_grad=True), np.zeros((2, 3)), shoal.rng(1)
    with pytest.raises(TypeError, match="Pass a tensor for it"):
        traced(x, trail, torch.zeros(2))
    assert not trail.any()
    with pytest.raises(TypeError, match="Pass an integer seed"):
        checkpoint(lambda x: noisy(x, rng), x, use_reentrant=False).sum().backward()
    with pytest.raises(TypeError, match=r"torch\.func\.jacrev"):
        torch.autograd.functional.jacobian(scaled, x, vectorize=True)


def test_vmap_over_no_tables():
    found = torch.vmap(lambda table: looked_up(torch.ones(4, 2), table, 1))(torch.ones(0, 3))
    assert found["twice"].shape == (0, 4, 2) and found["at"].dtype == torch.int64


def test_tensors_and_numbers_are_stacked(make):
    from shoal._gradients.pytorch import Arrays

    x, whole = make(np.float32([1, 2])), make(1, False)
    xp = Arrays([x])
    found = xp.stacked([x, np.float64(0.5), whole])
    assert found.tolist() == [[1, 0.5, 1], [2, 0.5, 1]] and found.dtype == x.dtype
    assert found.requires_grad
    assert xp.stacked([whole, 0.5]).tolist() == [1, 0.5]


def test_stop_gradient_stops_pytorch():
    torch.compile(shoal.kernel(lambda x: x), backend="eager")(torch.ones(1))  # which hides the rest

    def product(x):
        return (x * shoal.stop_gradient(x)).sum()

    for function in (product, torch.compile(product, backend="aot_eager", fullgraph=True)):
        x = torch.tensor([2.0, 3.0], requires_grad=True)
        function(x).backward()
        assert x.grad.tolist() == [2, 3]


def test_a_first_state_may_list_tensors():
    speed = torch.tensor(0.5, requires_grad=True)
    shoal.ode.solve_ivp(lambda t, y: [y[1], 0], (0, 2), [1.0, speed]).y_final[0].backward()
    assert speed.grad.item() == pytest.approx(2)


def test_a_result_may_be_one_of_several_strings(make):
    named, x = shoal.kernel(lambda x: (x * x, "a" if x > 1 else "b")), make([0.5, 2.0])

    def chosen(x):
        square, name = named(x)
        return square * (name == "a"), name

    for f in (
        chosen,
        torch.func.vmap(chosen),
        torch.compile(chosen, backend="eager", fullgraph=True),
    ):
        y, name = f(x)
        assert name.tolist() == ["b", "a"]
        assert torch.autograd.grad(y.sum(), x)[0].tolist() == [0, 4]
    one = named(x[1])[1]
    assert one and {"a": 1}[one] == 1 and f"{one:>2}" == " a"
