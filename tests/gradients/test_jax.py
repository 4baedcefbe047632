"""Kernels and solves under JAX's transformations."""

import numpy as np
import pytest

import shoal
from tests.gradients.kernels import looked_up, noisy, rooted, settle, settling, traced, turned

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytestmark = pytest.mark.filterwarnings("error::shoal.AccuracyWarning")


@pytest.fixture(params=["cpu", "cuda"], autouse=True)
def platform(request):
    name = request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"
    with jax.enable_x64(True), jax.default_device(jax.devices(name)[0]):
        yield jax.devices(name)[0]


def close(found, expected, rtol=1e-11):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol, 1e-12), found, expected)


def by_jax(x, rate):
    return jnp.stack([settle(each, rate, jnp.sin) for each in x])


def test_jit_gives_the_calls_own_bits_on_its_own_device(platform):
    x = jnp.linspace(0, 30, 100_000)
    found = jax.jit(lambda x: settling(x + 1, 0.8) * 2)(x)
    assert found.devices() == {platform} and np.array_equal(found, settling(x + 1, 0.8) * 2)


@pytest.mark.parametrize("wrap", [jax.jit, lambda f: f])
def test_both_modes_to_the_second_order(wrap):
    x = jnp.array([0.05, 0.7, 3.0])
    for transform in (jax.jacfwd, jax.jacrev):
        close(wrap(transform(settling, (0, 1)))(x, 0.6), transform(by_jax, (0, 1))(x, 0.6))
    expected = jax.hessian(lambda r: by_jax(x, r).sum())(0.6)
    for transform in (jax.hessian, lambda f: jax.grad(jax.grad(f))):
        close(wrap(transform(lambda r: settling(x, r).sum()))(0.6), expected)


def test_vectors_tables_and_results_of_integers():
    def ours(v, table):
        found = looked_up(v, table, at)
        return (found["sum"] * found["at"]).sum() + (found["twice"] ** 2).sum()

    def theirs(v, table):
        total = v[:, 0] * table[at] ** 2 + v[:, 1] * table[0]
        return (total * (at + 1)).sum() + ((2 * v * v[:, :1]) ** 2).sum()

    at, inputs = np.array([1, 2]), (jnp.array([[0.3, 0.4], [1.0, -2.0]]), jnp.linspace(1, 2, 4))
    for transform in (jax.grad, jax.jacfwd, jax.hessian):
        close(jax.jit(transform(ours, (0, 1)))(*inputs), transform(theirs, (0, 1))(*inputs))


def test_complex_numbers():
    def theirs(z, angle):
        return z * z * jnp.exp(1j * angle) + abs(z)

    z, weights = jnp.array([1 + 2j, -0.5j]), jnp.array([2 - 1j, 3j])
    expected = jax.vjp(theirs, z, 0.3)[1](weights)
    close(jax.vjp(turned, z, 0.3)[1](weights), expected)
    close(shoal.vjp(turned, z, 0.3)[1](weights), expected)
    close(shoal.vjp(turned, np.array(z), 0.3)[1](np.array(weights)), expected)


def test_vmap_and_scan():
    x, rates = jnp.array([[0.7, 3.0, 9.0], [1.0, 2.0, 4.0]]), jnp.array([0.5, 0.6, 0.7])
    close(jax.vmap(settling, (1, 0), 1)(x, rates), settling(x, rates))
    found = jax.jit(jax.vmap(lambda table: looked_up(x.T, table, 1)["sum"]))(x)
    close(found, jnp.stack([looked_up(x.T, table, 1)["sum"] for table in x]))

    def thrice(x):
        return jax.lax.scan(lambda x, rate: (1 + settling(x, rate), None), x, rates)[0].sum()

    expected = jax.grad(lambda x: (1 + by_jax(1 + by_jax(1 + by_jax(x, 0.5), 0.6), 0.7)).sum())
    close(jax.grad(thrice)(x[0]), expected(x[0]))


def test_draws():
    x = jnp.array([0.5, 1.0, 2.0])
    y, compiled = noisy(x, 3), jax.jit(jax.grad(lambda x, seed: noisy(x, seed).sum()))
    close(compiled(x, 3), y * jnp.log(y) / x)
    assert not np.array_equal(compiled(x, 3), compiled(x, 4))
    close(jax.jacfwd(lambda x: noisy(x, shoal.rng(3)))(x), jnp.diag(y * jnp.log(y) / x))
    with pytest.raises(TypeError, match="same draws"):
        jax.jit(lambda x: noisy(x, shoal.rng(3)))(x)


def test_failures():
    x = jnp.array([4.0, -1.0, 9.0])
    with pytest.raises(Exception, match="Sample 1 of rooted failed"):
        jax.jit(rooted)(x, 2.0).block_until_ready()
    assert jax.jit(rooted.run)(x, 2.0).status.tolist() == [0, shoal.Status.FAILED, 0]
    assert jax.jit(jax.grad(lambda s: jnp.nansum(rooted.run(x, s).value)))(2.0) == 5
    with pytest.raises(ValueError, match="cannot change"):
        jax.jit(traced)(x, jnp.zeros((3, 2)), jnp.zeros(2))


def test_results_are_narrowed_but_never_wrapped():
    square = jax.jit(shoal.kernel(lambda n: int(n) ** 2))
    with jax.enable_x64(False):
        assert square(jnp.arange(3)).dtype == np.int32 and square(jnp.arange(3))[2] == 4
        with pytest.raises(Exception, match="jax_enable_x64"):
            square(jnp.arange(3) << 20).block_until_ready()


def test_a_solve():
    def states(y0, k, times):
        return shoal.ode.solve_ivp(
            lambda t, y, k: -k * y, (0, 2), y0, t_eval=times, args=(k,), rtol=1e-10, atol=1e-12
        ).y

    def exact(y0, k, times):
        return y0[..., None] * jnp.exp(-k * times)

    inputs = jnp.array([[1.0], [3.0]]), 0.7, jnp.linspace(0, 2, 4)
    for transform in (jax.jacfwd, jax.jacrev):
        close(
            jax.jit(transform(states, (0, 1, 2)))(*inputs),
            transform(exact, (0, 1, 2))(*inputs),
            1e-6,
        )


@shoal.kernel
def since(x, time, count):
    return x * (time - 1.7e9) + count % 1000


def test_numpy_arguments_keep_their_64_bits():
    times, counts = np.array([1.7e9 + 1, 1.7e9 + 2]), np.array([2**40 + 7, 2**33 + 1])
    with jax.enable_x64(False):
        value, slope = jax.jit(jax.value_and_grad(lambda x: since(x, times, counts).sum()))(1.0)
    assert (value, slope) == (3 + np.sum(counts % 1000), 3)


def test_a_solve_far_from_zero_computes_in_float64():
    def states(y0):
        span, times = (1e6, 1e6 + 1), 1e6 + np.linspace(0, 1, 4)
        return shoal.ode.solve_ivp(lambda t, y: -y, span, y0, t_eval=times, rtol=1e-6).y[0]

    with jax.enable_x64(False):
        found = jax.jit(states)(jnp.ones(1))
    np.testing.assert_allclose(found, np.exp(-np.linspace(0, 1, 4)), 1e-5)


def test_a_traced_python_float_follows_the_arrays():
    with jax.enable_x64():
        assert jax.jit(lambda x, t: since(x, t, 1))(jnp.ones(2, "f"), 2.0).dtype == jnp.float32


def test_stop_gradient_stops_jax():
    assert jax.grad(lambda x: x * shoal.stop_gradient({"x": x})["x"])(3.0) == 3


def test_a_first_state_may_list_tracers():
    def end(a):
        return shoal.ode.solve_ivp(lambda t, y: [y[1], 0], (0, 2), [1.0, a]).y_final[0]

    assert jax.grad(end)(0.5) == pytest.approx(2)


def test_a_plain_functions_derivative_refuses_tracers():
    with pytest.raises(TypeError, match=r"Make that function a shoal\.kernel"):
        jax.grad(shoal.grad(lambda x: x**3))(1.0)


def test_a_result_may_be_one_of_several_strings():
    named, x = shoal.kernel(lambda x: (x * x, "a" if x > 1 else "b")), jnp.array([0.5, 2.0])
    assert jax.jit(named)(x)[1].tolist() == jax.vmap(named)(x)[1].tolist() == ["b", "a"]
    close(jax.grad(lambda x: jnp.sum(named(x)[0] * (named(x)[1] == "a")))(x), np.array([0, 4]))
    with pytest.raises(shoal.Error, match="cannot be read while"):
        jax.jit(lambda x: named(x)[1].tolist())(x)
