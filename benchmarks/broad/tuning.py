"""The kernels that the compiler may be tuned on.

Samples are drawn at random, so neighbours are unlike, unless the inputs are sorted or a grid.
"""

import math

import numpy as np

import shoal
from benchmarks.broad.problems import Collection, float32

PROBLEMS = Collection()
add = PROBLEMS.add

# Loops and branches


def grid(r: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
    side = math.isqrt(n - 1) + 1
    row, column = np.divmod(np.arange(n), side)
    return -2 + 2.5 * column / side, -1.2 + 2.4 * row / side


@add(grid, cuda=2048**2, cpu=160**2, outliers=0.01)
def escape(cr, ci):
    """The Mandelbrot set: a tight loop with an early exit."""
    x = y = 0.0
    for i in range(2000):
        if x * x + y * y > 4.0:
            return i
        x, y = x * x - y * y + cr, 2.0 * x * y + ci
    return 2000


@add(lambda r, n: float32(*r.uniform(-1, 1, (2, n))), cuda=2e7, cpu=2e5, outliers=0.01)
def julia(x, y):
    """A Julia set at scattered points: a tight loop of very unlike lengths."""
    passes = 0
    while passes < 200 and x * x + y * y < 4.0:
        x, y = x * x - y * y - 0.123, 2.0 * x * y + 0.745
        passes += 1
    return passes


# The map is chaotic, so one fused multiply-add gives another orbit with a similar sum.
@add(lambda r, n: (r.uniform(0.01, 0.99, n), 1000), cuda=1e6, cpu=8e3, tolerance=0.02)
def rare_branch(x, n):
    """A dear branch on one pass in 200."""
    s = 0.0
    for _ in range(n):
        x = 3.9 * x * (1 - x)
        if x > 0.97499:
            s += math.lgamma(1 + x) * math.atan2(x, s + 1) + math.pow(x, s % 2)
        else:
            s += x
    return s


@add(lambda r, n: (10 ** r.uniform(2, 5.5, n), r.uniform(0, 0.02, n)), cuda=6e7, cpu=5e5)
def friction(reynolds, roughness):
    """Darcy's friction factor: a dear branch that most samples take."""
    if reynolds < 2300.0:
        return 64.0 / reynolds
    x = 1.0 / math.sqrt(0.11 * math.pow(roughness + 68.0 / reynolds, 0.25))
    for _ in range(3):
        x = -2.0 * math.log10(roughness / 3.7 + 2.51 * x / reynolds)
    return 1.0 / (x * x)


@add(lambda r, n: (r.uniform(0, math.tau, n), r.uniform(0, 0.6, n)), cuda=6e7, cpu=3e5)
def anomaly(mean, e):
    """Kepler's equation by Newton's method: three or four passes of a sine with a cosine."""
    angle, step = mean, 1.0
    while abs(step) > 1e-7:
        step = (angle - e * math.sin(angle) - mean) / (1.0 - e * math.cos(angle))
        angle -= step
    return angle


@add(lambda r, n: (r.uniform(20, 90, n), r.uniform(0.1, 1.4, n)), cuda=1e6, cpu=2e3)
def shot(speed, angle):
    """A ball with drag, for 40 to 1,500 steps."""
    x = y = 0.0
    vx, vy = speed * math.cos(angle), speed * math.sin(angle)
    while y >= 0.0:
        k = 0.002 * math.hypot(vx, vy)
        vx -= 0.01 * k * vx
        vy -= 0.01 * (9.81 + k * vy)
        x += 0.01 * vx
        y += 0.01 * vy
    return x


# Special functions


@add(lambda r, n: (r.uniform(8, 30, n), r.uniform(95, 120, n)), cuda=6e6, cpu=2e4, tolerance=1e-7)
def volatility(price, strike):
    """A call's implied volatility by bisection: erfc and division."""
    low, high = 0.01, 2.0
    moneyness = math.log(100.0 / strike)
    while high - low > 1e-8:
        middle = 0.5 * (low + high)
        d = moneyness / middle + 0.5 * middle
        value = 50.0 * math.erfc(-d * 0.7071067811865476)
        value -= 0.5 * strike * math.erfc((middle - d) * 0.7071067811865476)
        if value > price:
            high = middle
        else:
            low = middle
    return low


@add(lambda r, n: (r.uniform(0.5, 40, n), r.integers(1, 7, n)), cuda=2e7, cpu=2e5)
def claims(shape, most):
    """A negative binomial's distribution function: lgamma in a short loop."""
    total = 0.0
    base = shape * math.log(0.7) - math.lgamma(shape)
    for k in range(most):
        total += math.exp(base + math.lgamma(k + shape) - math.lgamma(k + 1.0) - 1.2039728 * k)
    return total


@add(lambda r, n: (r.random(n), r.uniform(0.1, 0.9, n), 200), cuda=6e6, cpu=1.5e4, outliers=0.001)
def duty_cycle(phase, rate, steps):
    """The time for which a pulse-width modulator is on: a float's remainder."""
    on = 0.0
    for _ in range(steps):
        phase = (phase + rate) % 1.7
        if phase < 0.6:
            on += phase
    return on


# Integers


@add(lambda r, n: tuple(r.integers(1, 2**62, (2, n))), cuda=1e7, cpu=2e5)
def euclid(a, b):
    """The greatest common divisor: each sample's own 62-bit divisors."""
    while b != 0:
        a, b = b, a % b
    return a


@add(lambda r, n: (*r.integers(2, 2**30, (2, n)), 2**31 - 1), cuda=1e7, cpu=1.5e5)
def power_mod(base, exponent, modulus):
    """Modular powers: a shared divisor of 62-bit products."""
    result = 1
    while exponent > 0:
        if exponent % 2 == 1:
            result = result * base % modulus
        base = base * base % modulus
        exponent //= 2
    return result


@add(lambda r, n: (r.integers(10**15, 10**16, n),), cuda=6e7, cpu=1e6)
def luhn(number):
    """A card number's check digit: constant divisors."""
    total = 0
    while number > 0:
        doubled = 2 * (number % 10)
        total += doubled // 10 + doubled % 10 + number // 10 % 10
        number //= 100
    return (10 - total % 10) % 10


@add(lambda r, n: (2 * r.integers(10**4, 10**6, n) + 1,), cuda=4e6, cpu=1.5e5)
def least_factor(n):
    """Trial division: small values, and an exit that is early for most samples."""
    d = 3
    while d * d <= n:
        if n % d == 0:
            return d
        d += 2
    return n


# Tables


def atmosphere(r: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
    heights = np.linspace(0, 3e4, 1000)
    return r.uniform(0, 3e4, n), r.uniform(2e3, 2e4, n), heights, 1.225 * np.exp(-heights / 8500)


@add(atmosphere, cuda=5e5, cpu=500)
def fall(h, b, heights: shoal.Table, density: shoal.Table):
    """A fall through a tabulated atmosphere."""
    v = t = 0.0
    while h > 0:
        v += 0.05 * (9.81 - np.interp(h, heights, density) * v * v / b)
        h -= 0.05 * v
        t += 0.05
    return t


def links(r: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
    nodes = np.arange(50_000)
    downstream = np.maximum(nodes - r.integers(1, 2000, len(nodes)), 0)
    return r.integers(0, len(nodes), n), downstream, r.random(len(nodes))


@add(links, cuda=1e7, cpu=3e5)
def river(node, downstream: shoal.Table, lengths: shoal.Table):
    """The distance to a river's mouth: each look-up gives the next one's index."""
    distance = 0.0
    while node != 0:
        distance += lengths[node]
        node = downstream[node]
    return distance


def hash_table(r: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
    keys, slots = r.integers(1, 2**62, 30_000), np.zeros(40_009, np.int64)
    for key in keys[:28_000].tolist():
        slot = key % len(slots)
        while slots[slot]:
            slot = (slot + 1) % len(slots)
        slots[slot] = key
    return r.choice(keys, n), len(slots), slots


@add(hash_table, cuda=6e7, cpu=1.5e6)
def probe(key, size, slots: shoal.Table):
    """A look-up with linear probing: a shared divisor of 62-bit keys."""
    slot = key % size
    while slots[slot] != 0:
        if slots[slot] == key:
            return slot
        slot = (slot + 1) % size
    return -1


# float32


@add(lambda r, n: (*float32(r.uniform(0.1, 2, n)), 200), cuda=1.2e7, cpu=3e3)
def pendulum(angle, steps):
    """RK4, with four sines a step."""
    speed = 0.0
    for _ in range(steps):
        a = -math.sin(angle)
        b = -math.sin(angle + 0.01 * speed)
        c = -math.sin(angle + 0.01 * speed + 0.0001 * a)
        d = -math.sin(angle + 0.02 * speed + 0.0002 * b)
        angle += 0.02 * speed + 0.0004 / 6.0 * (a + b + c)
        speed += 0.02 / 6.0 * (a + 2.0 * (b + c) + d)
    return angle


@add(lambda r, n: float32(r.uniform(1e3, 8e3, n), r.uniform(0.5, 2, n)), cuda=2.4e7, cpu=5e4)
def radiance(temperature, slope):
    """Planck's law through a dusty medium, summed over 64 bands: exp, pow and division."""
    total, microns = 0.0, 0.4
    for _ in range(64):
        planck = 1.0 / (math.exp(14388.0 / (microns * temperature)) - 1.0)
        total += planck * math.pow(microns, -5.0 - slope)
        microns += 0.03
    return total


@add(lambda r, n: (*float32(*r.uniform(0.1, 0.9, (2, n))), 64), cuda=2.4e7, cpu=3e4)
def asian_option(u, v, steps):
    """An average price along a path of Box and Muller's normals: log, sqrt, cos and exp."""
    price, total = 100.0, 0.0
    for _ in range(steps):
        u, v = 0.999 - 0.998 * u, v + 0.618034
        price *= math.exp(0.02 * math.sqrt(-2.0 * math.log(u)) * math.cos(math.tau * v))
        total += price
    return total / float(steps)


def places(r: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
    return float32(*(r.uniform(-limit, limit, size) for size in (n, 40) for limit in (1.4, 3.1)))


@add(places, cuda=3e7, cpu=3e4)
def nearest_port(lat, lon, lats: shoal.Table, lons: shoal.Table):
    """The least great-circle distance to 40 places: sin, cos and sqrt."""
    least = 1.0
    for j in range(len(lats)):
        north, east = math.sin(0.5 * (lat - lats[j])), math.sin(0.5 * (lon - lons[j]))
        least = min(
            least, math.sqrt(north * north + math.cos(lat) * math.cos(lats[j]) * east * east)
        )
    return 12742.0 * math.asin(least)


@add(lambda r, n: float32(np.linspace(0, 30, n), r.uniform(0, 2, n)), cuda=6e7, cpu=5e4)
def swell(x, t):
    """The height of 32 trochoidal waves: sin, cos, sqrt and exp."""
    height, k = 0.0, 0.05
    for _ in range(32):
        phase = k * x - math.sqrt(9.81 * k) * t
        height += math.exp(-0.1 / k) / k * (math.cos(phase) + 0.2 * math.sin(phase))
        k *= 1.12
    return height


# Vectors, rows and accumulators


@add(lambda r, n: (r.random((n, 6, 6)), r.random((n, 6))), cuda=4e6, cpu=1e6)
def product(m: shoal.Mat[6, 6], v: shoal.Vec[6]):
    return m @ v


@add(lambda r, n: (r.uniform(2.5, 3.4, n), np.zeros((n, 256))), cuda=1e6, cpu=6e4)
def write_rows(r, path: shoal.Row):
    """Orbits of the logistic map."""
    x = 0.3
    for j in range(len(path)):
        x = r * x * (1 - x)
        path[j] = x
    return x


@add(lambda r, n: (r.random(n), r.random((n, 256))), cuda=1e6, cpu=8e4)
def read_rows(a, path: shoal.Row):
    """Each sample's own polynomial."""
    s = 0.0
    for v in path:
        s = a * s + v
    return s


@add(lambda r, n: (r.random(n), r.random((n, 251))), cuda=4e5, cpu=6e4)
def smooth(weight, series: shoal.Row):
    """An exponential moving average, in place, along rows of odd length."""
    level = series[0]
    for j in range(len(series)):
        level += weight * (series[j] - level)
        series[j] = level
    return level


@add(lambda r, n: (r.uniform(0.5, 0.97, n), np.zeros((n, 240))), cuda=1e6, cpu=1e5)
def bounces(restitution, peaks: shoal.Row):
    """The heights of a bouncing ball: each sample writes 10 to 230 of them."""
    height, count = 1.0, 0
    while height > 0.001:
        peaks[count] = height
        height *= restitution
        count += 1
    return count


@add(lambda r, n: (r.random(n), np.zeros(1)), cuda=1e7, cpu=1e7)
def tally(x, total: shoal.Accumulator):
    total[0] += x
    return x


@add(lambda r, n: (r.random(n), np.zeros(16, np.int64)), cuda=3e7, cpu=1e7)
def histogram(x, counts: shoal.Accumulator):
    counts[int(x * len(counts))] += 1
    return x
