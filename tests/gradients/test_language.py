"""Derivatives through each part of the language, in both modes."""

import dataclasses
import math
import warnings
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shoal
from shoal._backends.cpu.compiler import CpuCompiler
from shoal._kernel.tracing import TracedSpecialization

pytestmark = pytest.mark.filterwarnings("error::shoal.AccuracyWarning")

X = np.array([0.3, 0.7, 1.1])


def forward(f):
    return lambda x: shoal.jvp(f, (x,), (1.0,))[1]


def reverse(f):
    return lambda x: shoal.vjp(f, x)[1](1.0)[0]


@pytest.fixture(params=[forward, reverse])
def slope(request):
    """Each mode in turn, as a transformation of a function of one number."""
    return request.param


def run(f, *args, **options):
    return shoal.kernel(f, **options)(*args)


def power(x, n):
    y = 1.0
    for _ in range(n):
        y *= x
    return y


def halved(x):
    """x ** 4 / 4 for the numbers in X, by a loop whose length the compiler cannot know."""
    y = x
    for _ in range(2 + int(x > 5)):
        y = y * y
    return y / 4


# Loops


def turned(angle, n):
    x, y = 1.0, 0.0
    for _ in range(n):
        c, s = math.cos(angle), math.sin(angle)
        x, y = c * x - s * y, s * x + c * y
    return y


def test_loops_of_any_length_share_a_batch(device):
    n = np.array([0, 1, 31, 32, 33, 2047, 2048, 2049, 4096, 4097, 70_000, 10**6])
    found = run(lambda x, n: reverse(lambda x: turned(x, n))(x), 0.3, n, device=device)
    assert_allclose(found, n * np.cos(0.3 * n), rtol=1e-7)


def test_a_long_loop_that_changes_a_large_array(device):
    def delayed(x, n):
        ring = np.zeros(150) + x
        for i in range(n):
            ring[i % 150] = ring[(i - 1) % 150] + 0.001 * math.sin(x * ring[i % 150])
        return ring[(n - 1) % 150]

    def both(x, n):
        return forward(lambda x: delayed(x, n))(x), reverse(lambda x: delayed(x, n))(x)

    assert_allclose(*run(both, 0.3, [0, 1, 255, 256, 257, 4096, 4097, 30_000], device=device))


def test_python_integers_beyond_64_bits():
    def f(x, n):
        factorial, state, total = 1, 1, 0.0
        for i in range(1, n):
            factorial *= i
            state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
            total += (30 * x) ** i / factorial * (state >> 40)
        return total

    def both(x, n):
        return forward(lambda x: f(x, n))(x), reverse(lambda x: f(x, n))(x)

    assert_allclose(*run(both, X, [5, 40, 100]), rtol=1e-12)


def test_scratch_does_not_grow_with_the_steps(monkeypatch):
    sizes, program = [], TracedSpecialization.program

    def noting(*args):
        sizes.append((found := program(*args)).scratch.size)
        return found

    def gradient(x, n: shoal.Static):
        return reverse(lambda x: turned(x, n))(x)

    monkeypatch.setattr(TracedSpecialization, "program", noting)
    for n in (10**4, 10**12):
        shoal.kernel(gradient).source(X, n)
    assert 0 < sizes[0] == sizes[1] < 4096


@pytest.mark.parametrize("schedule", ["static", "refill"])
def test_each_schedule_gives_the_same_bits(slope, schedule):
    def gradient(x, n):
        return slope(lambda x: power(x, n))(x)

    x, n = np.linspace(0.9, 1.1, 300), np.arange(300) * 7 % 90
    found = run(gradient, x, n, schedule=schedule)
    assert_allclose(found, n * x ** (n - 1))
    assert_array_equal(found, run(gradient, x, n))


def test_steps_and_failures_are_those_of_the_function(slope):
    def f(x, n):
        assert n != 3
        return power(x, n)

    plain = shoal.kernel(f, max_steps=40)
    kernel = shoal.kernel(lambda x, n: slope(lambda x: f(x, n))(x), max_steps=40)
    n = np.array([2, 3, 40, 41, 10**15])
    expected = plain.run(1.01, n)
    for found in (kernel.run(1.01, n), shoal.grad(plain).run(1.01, n)):
        assert_array_equal(found.status, expected.status)
        assert_array_equal(found.steps, expected.steps)
        assert_allclose(found.value, [2.02, np.nan, 40 * 1.01**39, np.nan, np.nan])
    with pytest.raises(AssertionError) as raised:
        kernel(1.01, n)
    assert (raised.value.index, raised.value.count) == (1, 3)


def test_a_failed_sample_is_not_gone_through_again(slope):
    def f(x, far, table: shoal.Table, n):
        a = np.ones(200) * x
        for i in range(3):
            for _ in range(n):
                a[i + far] *= table[i + far] * x
        return a[0]

    def gradient(x, far, table: shoal.Table, n):
        return slope(lambda x: f(x, far, table, n))(x)

    arguments = 2.0, [0, 10**12, 0], np.ones(3), [1, 1, 10**15]
    kernel = shoal.kernel(gradient, max_steps=50)
    assert_allclose(kernel.run(*arguments).value, [4, np.nan, np.nan])
    _, pullback = shoal.vjp(shoal.kernel(f, max_steps=50).run, *arguments)
    by_x, _, by_table, _ = pullback(1.0)
    assert_allclose([by_x, *by_table], [4, 4, 0, 0])


def stepped(k, t0, t1, dt):
    y, t = 1.0, t0
    while t < t1:
        y += dt * k * y * (t - t0)
        t += dt
    return y


def counted(k, t0, t1, dt):
    y, t, i = 1.0, t0, 0
    while t < t1:
        y += dt * k * y * (t - t0)
        i += 1
        t = t0 + i * dt
    return y


@pytest.mark.parametrize("f", [stepped, counted])
def test_a_float32_clock_keeps_its_steps(f, slope):
    def gradient(k, t0, t1, dt):
        return slope(lambda k: f(k, t0, t1, dt))(k)

    kernel, k = shoal.kernel(gradient), np.float32(X / 10)
    expected = kernel(np.float64(k), 0.0, 2.5, 2**-5)
    assert_allclose(kernel(k, 1.7e9, 1.7e9 + 2.5, 2**-5), expected, rtol=1e-4)


@pytest.mark.parametrize("f", [stepped, counted])
def test_a_float32_clock_by_whose_start_and_step_a_kernel_is_differentiated(f):
    def gradient(k, t0, t1, dt):
        return shoal.vjp(lambda k, t0, dt: f(k, t0, t1, dt), k, t0, dt)[1](1.0)

    kernel, k = shoal.kernel(gradient), np.float32(X / 10)
    expected = kernel(np.float64(k), 0.0, 2.5, 2**-5)
    assert_allclose(kernel(k, 1.7e9, 1.7e9 + 2.5, 2**-5), expected, rtol=1e-4, atol=1e-4)


def test_a_float32_clock_from_outside_the_function(slope):
    def integral(k, t0, t1):
        total, t = 0.0, t0
        while t < t1:
            total += slope(lambda k: k * k * (t - t0))(k)  # noqa: B023
            t += 1.0
        return total

    assert_allclose(run(integral, np.float32(X), 1.7e9, 1.7e9 + 5), 20 * X, rtol=1e-6)


# Derivatives of derivatives, and within kernels


@pytest.mark.parametrize("outer", [forward, reverse])
def test_second_derivatives(outer, slope):
    assert_allclose(run(outer(slope(halved)), X), 3 * X**2)


def test_second_derivatives_through_a_large_array(slope):
    def f(x):
        a = np.zeros(130) + x
        for i in range(2 + int(x > 5)):
            a[i + 1] = a[i] * a[i]
        return a[2] / 4

    assert_allclose(run(forward(slope(f)), X), 3 * X**2)


@pytest.mark.parametrize("outer", [forward, reverse])
def test_second_derivatives_where_an_adjoint_is_zero(outer, slope):
    def squared_error(x):
        y, stored = x, np.zeros(130)
        for i in range(2 + int(x > 5)):
            y, stored[i] = 2 * y, y
        return (y - 2) ** 2 + (stored[1] - 1) ** 2

    assert_allclose(run(outer(slope(squared_error)), [0.5, 0.6]), 40)


@pytest.mark.parametrize("outer", [forward, reverse])
def test_second_derivatives_beside_an_unused_nan(outer, slope):
    def f(x):
        y = root = x
        for i in range(2 + int(x > 5)):
            y *= root
            root = np.sqrt(x * x - 9 * i) if x > 0.5 else x
        return y + np.where(x > 5, np.sqrt(x - 5), 0)

    assert_allclose(run(outer(slope(f)), X), 6 * X)


def test_a_pullback_is_linear_at_zero(slope):
    assert_allclose(run(lambda x: slope(lambda c: shoal.vjp(halved, x)[1](c)[0])(0 * x), X), X**3)


def test_third_derivatives():
    assert_allclose(run(forward(reverse(forward(halved))), X), 6 * X)
    assert_allclose(shoal.grad(shoal.grad(shoal.grad(shoal.kernel(halved))))(X), 6 * X)


def test_a_hessian(device):
    def f(v: shoal.Vec[2], n):
        return power(v[0], n) * v[1] ** 2

    hessian = shoal.jacfwd(shoal.grad(shoal.kernel(f, device=device)))
    assert_allclose(hessian([2.0, 3.0], [3]), [[[108, 72], [72, 16]]])


@pytest.mark.parametrize("outer", [forward, reverse])
def test_perturbations_are_not_confused(outer, slope):
    def derivatives(x):
        return (
            outer(lambda x: x * slope(lambda y: x + y)(1.0))(x),
            outer(lambda x: x * slope(lambda y: x * y)(x))(x),
            outer(lambda x: slope(lambda y: x * x * y * y)(x))(x),
            slope(lambda y: x * y)(x),
        )

    assert_allclose(run(derivatives, X), [np.ones(3), 2 * X, 6 * X**2, X])


def test_newtons_method(device, slope):
    def root(a):
        x = 1.0
        while abs(halved(x) - a) > 1e-13:
            if a > 0.5:
                x -= (halved(x) - a) / slope(halved)(x)
            else:
                x -= (x**4 - 4 * a) / slope(lambda x: x**4)(x)
        return x

    assert_allclose(run(root, X, device=device), (4 * X) ** 0.25)


def test_a_pullback_may_be_called_anywhere_and_again():
    def f(x, n):
        _, pullback = shoal.vjp(halved, x)
        x, total = 9.0, 0.0
        for i in range(n):
            if i % 2:
                total += pullback(1.0 * i)[0]
        return pullback(1.0)[0], pullback(2.0)[0], total

    assert_allclose(run(f, X, [0, 2, 5]), [X**3, 2 * X**3, X**3 * [0, 1, 4]])


def test_a_pullback_made_in_a_branch():
    def f(x):
        if x < 0.5:
            return 0.0
        _, pullback = shoal.vjp(halved, x)
        return pullback(1.0)[0] if x > 1 else pullback(2.0)[0]

    assert_allclose(run(f, X), X**3 * [0, 2, 1])


def test_a_pullback_sees_the_arrays_as_they_were():
    def f(x, row: shoal.Row):
        small, large, given = np.ones(3) * 2, np.ones(200) * 3, np.ones(200) * x

        def product(given):
            large[1] += 1
            return small[0] * large[1] * row[0] * np.sum(given**2)

        _, pullback = shoal.vjp(product, given)
        first = pullback(1.0)[0]
        small[0] = row[0] = given[7] = 0.0
        large *= 10
        return first[7], pullback(1.0)[0][7], large[1]

    assert_allclose(run(f, X, np.full((3, 2), 5.0)), [80 * X, 80 * X, [40] * 3])


# Arguments and results


class Point(NamedTuple):
    x: float
    y: float


@dataclasses.dataclass
class Spring:
    stiffness: float
    end: Point


def energy(tree):
    (a, [b, c]), spring = tree["numbers"], tree["spring"]
    return a * b * c + spring.stiffness * spring.end.x * spring.end.y**2


def test_containers_as_arguments():
    def f(x):
        tree = {"numbers": (x, [2.0, 3.0]), "spring": Spring(4.0, Point(x, 5.0))}
        found = []
        for slopes in (shoal.grad(energy)(tree), shoal.vjp(energy, tree)[1](1.0)[0]):
            (a, [b, c]), spring = slopes["numbers"], slopes["spring"]
            assert isinstance(spring, Spring) and isinstance(spring.end, Point)
            found.append([a, b, c, spring.stiffness, spring.end.x, spring.end.y])
        return tuple(found)

    expected = [[6, 3 * x, 2 * x, 25 * x, 100, 40 * x] for x in X]
    assert_allclose(run(f, X), [expected] * 2)


def test_containers_as_results():
    def parts(x):
        return {"point": Point(x, x * x), "rest": [3 * x, Spring(4 * x, Point(1.0, 2))]}

    def f(x):
        tangent, jacobian = forward(parts)(x), shoal.jacfwd(parts)(x)
        cotangent = {"point": (None, 1.0), "rest": [2.0, Spring(1.0, None)]}
        pulled = shoal.vjp(parts, x)[1](cotangent)[0]
        return tangent["point"].y, jacobian["rest"][1].stiffness, tangent["rest"][1].end.x, pulled

    assert_allclose(run(f, X), [2 * X, [4] * 3, [0] * 3, 2 * X + 10])


def test_aux_and_argnums():
    @shoal.kernel
    def f(x, y, z=2.0):
        return x * y**2 * z, {"sum": x + y, "sign": x > 0.5}

    (by_z, by_x), aux = shoal.grad(f, (-1, 0), has_aux=True)(X, 3.0)
    assert_allclose([by_z, by_x, aux["sum"]], [9 * X, [18] * 3, X + 3])
    (value, aux), by_y = shoal.value_and_grad(f, -2, has_aux=True)(X, z=1.0, y=3.0)
    assert_allclose([value, by_y, aux["sign"]], [9 * X, 6 * X, X > 0.5])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_shared_number_beside_narrow_arrays(dtype, slope):
    def f(x, k):
        y = k
        for _ in range(2 + int(x > 5)):
            y = y * x + k
        return y + math.exp(k)

    x = X.astype(dtype)
    expected = X**2 + X + 1 + math.exp(0.5)
    assert_allclose(run(lambda x, k: slope(lambda k: f(x, k))(k), x, 0.5), expected, rtol=2e-3)
    assert_allclose(shoal.grad(shoal.kernel(f), 1)(x, 0.5), expected, rtol=2e-3)


def test_integer_arguments():
    kernel = shoal.kernel(power)
    assert_allclose(shoal.grad(kernel)([2, 3], 3), [12, 27])
    by_x, by_n = shoal.vjp(kernel, X, np.array([1, 2, 3]))[1](1.0)
    assert_allclose(by_x, [1, 1.4, 3.63])
    assert by_n is None
    assert run(lambda x, n: shoal.vjp(power, x, n)[1](1.0)[1] is None, X, 2).all()


def test_the_shapes_of_jacobians(device):
    def f(v: shoal.Vec[3], m: shoal.Mat[2, 3], table: shoal.Table):
        return m @ v, v[0] * table[1], table * m[0, 0]

    random = np.random.default_rng(0)
    v, m, table = random.random((4, 3)), random.random((4, 2, 3)), random.random((2, 5))
    found = shoal.jacfwd(shoal.kernel(f, device=device), (0, 1, 2))(v, m, table)
    for blocks, shape in zip(found, [(2,), (5,), (2, 5)], strict=True):
        assert [x.shape for x in blocks] == [(4, *shape, *own) for own in [(3,), (2, 3), (2, 5)]]
    assert_allclose(found[0][0], m)
    assert_allclose(found[0][1], np.einsum("ij,sk->sijk", np.eye(2), v))
    assert_allclose(found[2][2], np.multiply.outer(m[:, 0, 0], np.eye(10).reshape(2, 5, 2, 5)))


def test_a_jacobian_of_a_large_result():
    kernel = shoal.kernel(lambda a, b: np.sin(np.arange(300) * a) * b)
    by_a, by_b = shoal.jacfwd(kernel, (0, 1))(X, 2.0)
    angles = np.outer(X, np.arange(300))
    assert_allclose([by_a, by_b], [2 * np.arange(300) * np.cos(angles), np.sin(angles)], atol=1e-9)


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_directions_in_groups(as_on_a_gpu, monkeypatch):
    def mixed(v: shoal.Vec[19], n):
        for _ in range(n):
            v = v + 0.1 * np.roll(v, 1)
        return v

    monkeypatch.setattr(CpuCompiler, "is_gpu", as_on_a_gpu)
    step = np.eye(19) + 0.1 * np.roll(np.eye(19), 1, axis=0)
    found = shoal.jacfwd(shoal.kernel(mixed, max_steps=7)).run(np.ones(19), [0, 7, 8])
    assert_allclose(found.value[:2], [np.eye(19), np.linalg.matrix_power(step, 7)])
    assert found.steps.tolist() == [0, 7, 7] and found.status[2] == shoal.Status.MAX_STEPS


# Rules


@shoal.custom_jvp
def square_root(a):
    low, high = 0.0, 2.0
    while high - low > 1e-14:
        middle = (low + high) / 2
        low, high = (middle, high) if middle * middle < a else (low, middle)
    return low


@square_root.defjvp
def _(primals, tangents):
    root = square_root(*primals)
    return root, tangents[0] / (2 * root)


def test_a_custom_rule(slope):
    def f(x):
        first = slope(lambda x: square_root(x) * 3)
        return square_root(x), first(x), forward(first)(x), reverse(first)(x)

    assert_allclose(run(f, X), [X**0.5, 1.5 * X**-0.5, *[-0.75 * X**-1.5] * 2])


def test_a_custom_rule_with_a_closure_and_fixed_arguments(slope):
    def apply(f, x):
        return f(x)

    scaled = shoal.custom_jvp(apply, nondiff_argnums=(0,))
    scaled.defjvp(lambda f, primals, tangents: (f(*primals), 10 * tangents[0]))

    def f(x, k):
        return slope(lambda x: scaled(lambda y: k * y, x * x))(x)

    assert_allclose(run(f, X, 3.0), 20 * X)


def test_a_custom_rule_that_differentiates(slope):
    through = shoal.custom_jvp(halved)

    @through.defjvp
    def _(primals, tangents):
        value, pullback = shoal.vjp(halved, *primals)
        return value, pullback(*tangents)[0] + shoal.jvp(halved, primals, tangents)[1]

    assert_allclose(run(slope(through), X), 2 * X**3)


@pytest.mark.parametrize("length", [3, 200])
def test_a_custom_rule_for_arrays(length, slope):
    backwards = shoal.custom_jvp(lambda v: v * v)
    backwards.defjvp(lambda primals, tangents: (primals[0] ** 2, 2 * tangents[0][::-1]))
    found = run(slope(lambda x: x * backwards(x * np.arange(length))[1]), X)
    assert_allclose(found, X**2 + 2 * (length - 2) * X)


def test_stop_gradient(slope):
    def f(x):
        held = shoal.stop_gradient(
            {"number": x, "small": np.ones(2) * x, "large": np.ones(200) * x}
        )
        return x * held["number"] * held["small"][1] * held["large"][150]

    found = run(lambda x: (f(x), slope(f)(x), slope(slope(f))(x)), X)
    assert_allclose(found, [X**4, X**3, 0 * X])


# Warnings and refusals


def bisection(a):
    low, high = 0.0, 2.0
    for _ in range(50):
        middle = (low + high) / 2
        if middle * middle < a:
            low = middle
        else:
            high = middle
    return low


def bisection_in_its_own_bracket(a):
    low, high = 0.0, a + 1
    while high - low > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if middle * middle < a else (low, middle)
    return (low + high) / 2


def time_to_fall(a):
    t = 0.0
    while a > 0:
        a, t = a - 0.01, t + 0.1
    return t


def newton(a):
    x = 1.0
    while abs(x * x - a) > 1e-12:
        x = (x + a / x) / 2
    return x


def series(a):
    term = total = 1.0
    for k in range(1, 100):
        term *= a / k
        total += term
        if abs(term) < 1e-17:
            break
    return total


def bouncing(a):
    y, v = 1.0, 0.0
    for _ in range(100):
        v -= 0.01 * a
        y += 0.1 * v
        if y < 0:
            y, v = -y, -v
    return y


def highest(a):
    best, x = -math.inf, 0.1
    for _ in range(100):
        x = math.sin(x + a)
        best = max(best, x)
    return best


def in_either_array(a):
    first, second = np.ones(200) * a, np.ones(200) * a * a
    chosen = first if a > 0.5 else second
    for i in range(3 + int(a > 5)):
        chosen[i + 1] = chosen[i] * a
    return chosen[3]


def polished(a):
    x = shoal.stop_gradient(bisection(a))
    return x - (x * x - a) / (2 * x)


@pytest.mark.parametrize("f", [bisection, bisection_in_its_own_bracket, time_to_fall])
def test_a_slope_that_comparisons_hide_is_warned_of(f, slope):
    with pytest.warns(shoal.AccuracyWarning, match="'a' through comparisons alone"):
        shoal.kernel(slope(f)).source(X)


@pytest.mark.parametrize(
    "f", [newton, series, bouncing, highest, polished, halved, in_either_array]
)
def test_smooth_loops_are_not_warned_of(f):
    with warnings.catch_warnings(action="error"):
        shoal.grad(shoal.kernel(f)).source(X)


no_rule = shoal.custom_jvp(lambda x: x)
bad_rule = shoal.custom_jvp(lambda x: x)
bad_rule.defjvp(lambda primals, tangents: tangents[0])

MISUSES = {
    "needs a real number as the result": lambda x: shoal.grad(lambda x: (x, x))(x),
    "grad needs a real number": lambda x: shoal.grad(lambda x: x * 1j)(x),
    "must return a pair": lambda x: shoal.grad(halved, has_aux=True)(x),
    "argnums is 2, but": lambda x: shoal.grad(halved, 2)(x),
    "argnums must be a constant": lambda x: shoal.grad(halved, int(x))(x),
    "cannot differentiate": lambda x: shoal.grad(lambda name, x: x)("a", x),
    "takes its primals as a tuple": lambda x: shoal.jvp(halved, x, (1.0,)),
    "1 primals, but 2 tangents": lambda x: shoal.jvp(halved, (x,), (1.0, 1.0)),
    "must have the shape": lambda x: shoal.jvp(np.sum, (np.ones(3) * x,), (np.ones(2),)),
    "cotangent must have the shape": lambda x: shoal.vjp(halved, x)[1](np.ones(2)),
    "of 2 items is needed": lambda x: shoal.vjp(lambda x: (x, x), x)[1](1.0),
    "is complex, but": lambda x: shoal.jvp(halved, (x,), (1j,)),
    "jacfwd takes real arguments": lambda x: shoal.jacfwd(lambda z: z)(x * 1j),
    "has no rule": lambda x: shoal.grad(no_rule)(x),
    r"must return \(value, tangent\)": lambda x: shoal.grad(bad_rule)(x),
}


@pytest.mark.parametrize("message", MISUSES)
def test_misuse_is_refused(message):
    with pytest.raises(shoal.CompileError, match=message):
        run(MISUSES[message], X)


@pytest.mark.parametrize("size", [6, 40])
def test_a_small_argument_that_moves_to_memory_keeps_its_slopes(size):
    @shoal.kernel
    def head(v: shoal.Vec[size], n):
        return np.sum(v[:n] ** 2) + sum(v[at] for at in range(n))

    v = np.arange(1.0, size + 1)
    expected = (2 * v + 1) * (v <= 3)
    assert np.array_equal(shoal.grad(head)(v, np.array(3)), expected)
    assert np.array_equal(shoal.jacfwd(head)(v, np.array(3)), expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_vectors_of_short_floats_have_slopes(dtype):
    @shoal.kernel
    def product(v: shoal.Vec[2]):
        return v[0] * v[1]

    assert shoal.grad(product)(shoal.asarray([2, 3], dtype=dtype)).tolist() == [3, 2]


def test_a_rule_may_apply_built_ins_to_its_tangents():
    inverse = shoal.custom_jvp(lambda x: 1 / x)

    @inverse.defjvp
    def _(primals, tangents):
        (x,), (dx,) = primals, tangents
        return inverse(x), np.linalg.solve(np.array([[2 * x * x]]), [math.ldexp(-dx, 1)])[0]

    @shoal.kernel
    def second(x):
        return shoal.grad(shoal.grad(inverse))(x), shoal.grad(
            lambda x: shoal.vjp(inverse, x)[1](1.0)[0]
        )(x)

    assert second(2.0) == (0.25, 0.25)


def test_a_rule_that_iterates_on_its_tangents_is_refused():
    @shoal.custom_jvp
    def halved(b):
        x = 0.0
        while abs(2 * x - b) > 1e-12:
            x += (b - 2 * x) / 4
        return x

    halved.defjvp(lambda primals, tangents: (halved(*primals), halved(*tangents)))
    with pytest.raises(shoal.CompileError, match="may only scale its tangents"):
        shoal.grad(halved)(1.0)


def test_a_rule_applied_to_a_tangent_has_one_derivative():
    twice = shoal.custom_jvp(lambda x: 2 * x)
    twice.defjvp(lambda primals, tangents: (twice(*primals), twice(*tangents)))
    assert shoal.grad(lambda x: twice(x) ** 2)(3.0) == 24
    with pytest.raises(shoal.CompileError, match="no second derivative"):
        shoal.grad(shoal.grad(lambda x: twice(x) ** 2))(3.0)


def test_a_changed_array_with_two_names_is_refused():
    def scaled(a, b):
        a[0] *= a[1]
        return np.sum(a * b)

    @shoal.kernel
    def twice(x):
        v = np.array([x, 2 * x])
        return shoal.grad(scaled, (0, 1))(v, v)

    with pytest.raises(shoal.CompileError, match="by another name"):
        twice(1.5)


def test_a_pullback_keeps_what_its_closure_held():
    pullbacks = [shoal.vjp(lambda x: x * k, 1.0)[1] for k in (1.0, 2.0, 3.0)]  # noqa: B023
    assert [pullback(1.0) for pullback in pullbacks] == [(1,), (2,), (3,)]
