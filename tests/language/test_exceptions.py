"""`try`, recursion that samples end, and paths that return nothing, against Python itself."""

import cmath
import colorsys
import contextlib
import itertools
import math

import numpy as np
import pytest

import shoal
from shoal._frontend import recursion
from tests.language.checks import assert_refused, exact

SPECIAL = [
    -math.inf,
    -1e308,
    -800.0,
    -2.0,
    -1.0,
    -0.5,
    0.0,
    0.5,
    1.0,
    3.0,
    800.0,
    math.inf,
    math.nan,
]
XS = [-7.5, -2.0, -1.0, 0.0, 0.5, 1.0, 2.0, 3.0, 5.0, 9.75]


def assert_as_floats(function, device, *columns):
    """NumPy's scalars would not raise, so the reference gets Python's numbers."""
    expected = np.array([function(*row) for row in zip(*columns, strict=True)])
    found = exact(function, device)(*columns)
    np.testing.assert_allclose(
        np.transpose(found) if type(found) is tuple else found, expected, 1e-14
    )


def error_of(function, *args):
    try:
        function(*args)
    except ZeroDivisionError:
        return 1
    except OverflowError:
        return 2
    except ValueError:
        return 3
    return 0


NAMES = "sqrt log log10 log2 log1p exp expm1 sin tan asin acosh atanh cosh gamma lgamma floor erf"
UNARY = [*(getattr(math, name) for name in NAMES.split()), cmath.log, cmath.sqrt, round, int]
BINARY = (math.pow, math.fmod, math.log, math.atan2, divmod, lambda a, b: a / b, lambda a, b: a % b)


def test_arithmetic_raises_what_python_does(device):
    def errors(x, y):
        # A float of 1e308 is too large for a kernel's integers.
        z = x if abs(x) != 1e308 else 1.0
        power = error_of(pow, abs(x), y)
        return power, *[error_of(f, z) for f in UNARY], *[error_of(f, x, y) for f in BINARY]

    assert_as_floats(errors, device, *zip(*itertools.product(SPECIAL, repeat=2), strict=True))


def test_without_a_clause_for_it_arithmetic_does_not_raise():
    def f(x):
        try:
            return 1 / x + np.log(x - 1)
        except ValueError:
            return 7.0

    assert np.isnan(shoal.kernel(f)([0.0])).all()


def test_a_power_that_python_makes_complex_fails():
    def f(x):
        try:
            return x**-1.5
        except Exception:
            return 0.0

    result = shoal.kernel(f).run([4.0, 0.0, -4.0])
    assert result.value[:2].tolist() == [0.125, 0] and result.status[2] == shoal.Status.FAILED


class Diverged(ArithmeticError):
    pass


def halved(x):
    for _ in range(int(x)):
        x /= 2
        if 1 < x < 1.3:
            raise Diverged("too small")
    assert x != 0.5
    return (10.0, 20.0, 30.0)[int(x)] + {1: 5, 0: 6, -2: 7}[int(x)]


def clauses(x):
    done = 0
    try:
        done += 1
        y = halved(x)
        done += 10
    except (IndexError, KeyError):
        y = -1.0
    except Diverged as error:
        y = -3.0 - len(error.args[0])
    except Exception:
        y = -4.0
    else:
        done += 100
    finally:
        done += 1000
    return y, done


def in_loops(x):
    total, tries = 0.0, 0
    while tries < 6:
        tries += 1
        try:
            if tries == x:
                break
            try:
                total += math.sqrt(x - tries) / (tries - 2)
            except ZeroDivisionError:
                continue
            finally:
                total += 0.25
            if total > 4:
                return total, -tries
        except ValueError:
            total -= 1
        finally:
            total *= 1.5
    return total, tries


def raised_again(x):
    def inner():
        try:
            return math.log(x) / (x - 1)
        except ZeroDivisionError as error:
            raise KeyError(x) from error
        except ValueError:
            if x < -1:
                raise
            made = Diverged(f"at {x:.2f}")
            raise made  # noqa: B904

    try:
        return inner()
    except KeyError:
        return 1.0
    except Diverged:
        return 2.0
    except ValueError:
        return 3.0


def arrays_keep_what_was_written(x):
    small, large = np.zeros(3), np.zeros(500)
    with contextlib.suppress(IndexError):
        for i in range(7):
            large[int(x) * 60 + i] += 1
            small[i + int(x)] += x
    try:
        large[: int(abs(x))] = small[: int(x) % 2 + 2]
    except ValueError:
        large[0] = -5
    return small.sum(), large.sum()


def by_types(x):
    def count(value):
        try:
            return len(value)
        except TypeError:
            return 1

    def first(value):
        try:
            a, _ = value
        except TypeError:
            return value
        except ValueError:
            return value[0]
        return -a

    def number(value):
        try:
            return float(value)
        except (TypeError, ValueError):
            return -1.0

    try:
        import a_module_that_is_missing as module
    except ImportError:
        module = math
    try:
        y = x.magnitude
    except AttributeError:
        y = x
    maybe = x if x > 0 else None
    try:
        z = module.sqrt(maybe) + 1 / maybe
    except TypeError:
        z = 0.0
    counts = count(x) + count([x, x]) + first(x) + first((x, 1, 2)) + first([2, 1])
    return y, z, counts, number("2") + number("two") + number(None) + number(maybe)


@pytest.mark.parametrize(
    "function", [clauses, in_loops, raised_again, arrays_keep_what_was_written, by_types]
)
def test_as_python(function, device):
    assert_as_floats(
        function,
        device,
        [x for x in XS if function is not arrays_keep_what_was_written or abs(x) != 1],
    )


def test_what_is_not_caught_fails_its_sample_at_the_first_line():
    def f(x, row: shoal.Row):
        try:
            return halved(x)
        except KeyError:
            raise
        finally:
            row[0] = 1

    rows = np.zeros((3, 1))
    with pytest.raises(
        ArithmeticError, match=r"(?s)Sample 1 .*Diverged: too small.*raise Diverged"
    ):
        shoal.kernel(f)([0.0, 5.0, -1.0], rows)
    assert rows.tolist() == [[1], [1], [1]]


def test_steps_and_refusals_are_not_caught():
    def endless(x):
        try:
            while x:
                x += 1
        except Exception:
            return 0.0

    def cycling(x):
        for step in itertools.cycle([1, -1]):
            x += step

    def unknown(x):
        try:
            return np.linalg.eig(x * np.eye(2))
        except Exception:
            return 0.0

    def floating(x):
        try:
            with np.errstate(all="raise"):
                return np.log(x)
        except FloatingPointError:
            return 0.0

    def widened(x):
        z = x if x > 0 else 1j * x
        try:
            return math.sqrt(z)
        except TypeError:
            return 0.0

    def worded(x):
        try:
            return math.log(x)
        except ValueError as error:
            return "domain" in str(error)

    for function in (endless, cycling):
        assert shoal.kernel(function, max_steps=5).run([1.0]).status == [shoal.Status.MAX_STEPS]
    assert_refused(unknown, says="eig", line="np.linalg")
    assert_refused(floating, says="FloatingPointError", line="errstate")
    assert_refused(widened, says="A real number is needed", line="sqrt")
    assert_refused(worded, says="known only at run time", line="str(error)")


def guarded(function):
    def kernel(x):
        try:
            return 1.0 * function(x)
        except Exception:
            return -1.0

    return shoal.kernel(kernel)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: int(x * 1e19),
        lambda x: math.factorial(int(x) + 25),
        lambda x: 2 ** -int(x),
        lambda x: np.int64(x) // np.int64(x - 1),
        lambda x: np.arange(3.0)[int(x) : int(x) + 3].sum(),
        lambda x: (np.ones(3)[int(x) :] + np.ones(3)[: int(x)]).sum(),
    ],
)
def test_a_limit_that_python_lacks_is_not_caught(function):
    assert guarded(function).run([1.0]).status == [shoal.Status.FAILED]


class Detailed(Exception):
    def __init__(self, size):
        super().__init__("large")
        self.size = size


def size_of(x):
    try:
        raise Detailed(2)
    except Detailed as error:
        return getattr(error, "size", 99.0)


def under_errstate(x):
    with np.errstate(all="raise"), contextlib.suppress(FloatingPointError):
        return np.log(x)


@pytest.mark.parametrize(
    "function", [lambda x: np.cov([x, 1.0], fweights=[1, 2]), size_of, under_errstate]
)
def test_what_a_kernel_lacks_is_not_caught(function):
    with pytest.raises(shoal.CompileError):
        guarded(function)([1.0])


def test_numpys_scalars_do_not_raise():
    def f(x):
        a = np.asarray(x)
        try:
            length = x.shape[0]
        except AttributeError:
            length = 1
        return (
            np.where(a > 0, np.sin(a) / a, 2.0) + np.exp(-1 / np.abs(x)) + a[..., None][0] + length
        )

    assert guarded(f)([0.0]) == 3


def test_slopes_follow_the_path_taken(device):
    def f(x):
        try:
            return math.sqrt(x)
        except ValueError:
            return x * x

    def around(x):
        try:
            return shoal.grad(lambda u: math.log(u) * u)(x)
        except ValueError:
            return -1.0

    found = shoal.grad(shoal.kernel(f, device=device))([4.0, -3.0])
    np.testing.assert_allclose(found, [0.25, -6])
    np.testing.assert_allclose(shoal.kernel(around, device=device)([1.0, -1.0]), [1, -1])


def factorial(n):
    return 1 if n <= 1 else n * factorial(n - 1)


def gcd(a, b, depth=0):
    return (a, depth) if b == 0 else gcd(b, a % b, depth + 1)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


def test_recursion_that_the_samples_end(device):
    def f(n):
        def digits(k, seen):
            return seen[0] if k == 0 else digits(k // 10, [seen[0] + k % 10])

        return factorial(n), *gcd(610, 17 * n), is_even(n), digits(n * 977, [0])

    assert_as_floats(f, device, range(21))


def test_a_symmetry_is_inlined_once():
    def f(x, y):
        if x < 0:
            return -f(-x, y)
        if x > 1:
            return f(1 / x, y) + 1
        return math.exp(x)

    def mirrored(x, y):
        return math.exp(x) if x <= 0.5 else 1 - mirrored(1 - x, y)

    def ordered(x, y):
        return ordered(y, x) if x > y and x != 7 else math.exp(x - y)

    for function, copies in ((f, 4), (mirrored, 2), (ordered, 2)):
        assert shoal.kernel(function).source(XS, 1.5, target="ir").count("exp") <= copies
        assert_as_floats(function, "cpu", XS, XS[::-1])


def halvings(x, least=0.5):
    while abs(x) > least:
        try:
            yield math.sqrt(x)
        except ValueError:
            yield from (1.0, 2.0)
        x /= 2
    return "ignored"


def powers(x):
    power = 1.0
    while True:
        yield power
        power *= x


def descent(n):
    if n > 0:
        yield n
        yield from descent(n - 1)


def test_generators(device):
    def f(x):
        def pairs():
            yield x, 1
            yield 2 * x, 2

        total = 0.0
        try:
            for root in halvings(x):
                total += math.log(root - 1.3)  # which the generator must not catch
                if total > 0.7:
                    break
        except ValueError:
            total -= 100
        first = sum(itertools.islice(powers(x), 3)) + sum(descent(int(x)))
        return first, total, sum(halvings(x, 1)), *[a * b for a, b in pairs()]

    assert_as_floats(f, device, XS)


def test_a_sample_that_recurses_too_deeply_fails(monkeypatch):
    monkeypatch.setattr(recursion, "_MOST_COST", 1000)

    def f(n):
        try:
            return fibonacci(n)
        except Exception:
            return -1

    result = shoal.kernel(f).run([0, 1, 5, 7, 30])
    assert result.value.tolist() == [0, 1, 5, 13, 0] and result.status[-1] == shoal.Status.FAILED
    with pytest.raises(RecursionError, match="32 calls deep"):
        shoal.kernel(factorial)([40.0])


def test_only_the_samples_that_return_nothing_fail(device):
    def sign(x):
        if x > 0:
            return 1.0
        elif x < 0:
            return -1.0

    result = shoal.kernel(sign, device=device).run([2.0, 0.0, -2.0])
    assert result.status.tolist() == [0, shoal.Status.FAILED, 0] and result.value[2] == -1
    assert_as_floats(colorsys.hsv_to_rgb, device, np.linspace(0, 1, 12), [0.0, 0.7] * 6, [0.9] * 12)


ONE = np.float64(1)


def summed(x):
    total = 0.0
    total += np.sin(x)
    return total


def looped(x):
    y = np.sin(x)
    while x < 3:
        x, y = x + 1, y * 2
    return y


@pytest.mark.parametrize(
    "divisor",
    [
        summed,
        looped,
        lambda x: x * ONE,
        lambda x: np.float64(x),
        lambda x: np.array([x, x]) @ np.ones(2),
        lambda x: abs(np.sin(x)),
        lambda x: sum([np.sin(x), x]),
        lambda x: np.sin(x) if x >= 0 else np.tan(x),
        lambda x: np.sin(x) if x > 0 else 0.0,
        lambda x: max(np.sin(x) - 1, 0.0),
        lambda x: float(np.sin(x)),
        lambda x: np.array([x]).item(),
        lambda x: (np.float64(x), x)[1],
        lambda x: (np.take(np.array([x, x]), 0), x)[1],
        lambda x: math.fsum([np.sin(x)]),
        lambda x: round(np.sin(x), 2),
        lambda x: divmod(np.sin(x), 2)[1],
    ],
)
def test_only_pythons_zero_raises(divisor):
    def f(x):
        try:
            return 1 / divisor(x)
        except ZeroDivisionError:
            return -7.0

    with np.errstate(divide="ignore"):
        assert_as_floats(f, "cpu", [0.0, 1.0])
