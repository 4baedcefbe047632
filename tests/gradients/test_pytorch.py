"""Kernels and solves under PyTorch's autograd, torch.func and torch.compile."""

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
