// The kernels of arrays.py: one thread for each sample, with ordinary local arrays.

#include <shoal.cuh>

__global__ void tree(const double* prices, double strike, double* out, int n) {
    const int sample = shoal::index();
    if (sample >= n) return;
    constexpr int M = 128;
    const double u = exp(0.3 / sqrt((double)M)), q = (1.0004 - 1 / u) / (u - 1 / u);
    const double s = prices[sample];
    double v[M + 1], price = s / pow(u, (double)M);
    for (int j = 0; j <= M; ++j) {
        v[j] = fmax(strike - price, 0.0);
        price *= u * u;
    }
    for (int i = M - 1; i >= 0; --i) {
        price = s / pow(u, (double)i);
        for (int j = 0; j <= i; ++j) {
            v[j] = fmax((q * v[j + 1] + (1 - q) * v[j]) / 1.0004, strike - price);
            price *= u * u;
        }
    }
    out[sample] = v[0];
}

__global__ void tridiagonal(const double* diffusivities, int steps, double* out, int n) {
    const int sample = shoal::index();
    if (sample >= n) return;
    constexpr int N = 200;
    const double dx = 1.0 / (N + 1), dt = 1e-3, r = diffusivities[sample] * dt / (dx * dx);
    double u[N], c[N], d[N];
    for (int j = 0; j < N; ++j) u[j] = 1;
    for (int step = 0; step < steps; ++step) {
        c[0] = -r / (1 + 2 * r);
        d[0] = u[0] / (1 + 2 * r);
        for (int j = 1; j < N; ++j) {
            const double pivot = 1 + 2 * r + r * c[j - 1];
            c[j] = -r / pivot;
            d[j] = (u[j] + r * d[j - 1]) / pivot;
        }
        u[N - 1] = d[N - 1];
        for (int j = N - 2; j >= 0; --j) u[j] = d[j] - c[j] * u[j + 1];
    }
    double sum = 0;
    for (int j = 0; j < N; ++j) sum += u[j];
    out[sample] = sum * dx;
}

__global__ void ring(const double* starts, const long long* delays, int steps, double* out, int n) {
    const int sample = shoal::index();
    if (sample >= n) return;
    const int delay = delays[sample];
    double x = starts[sample], past[256];
    for (int j = 0; j < 256; ++j) past[j] = x;
    for (int step = 0; step < steps; ++step) {
        past[step & 255] = x;
        const double delayed = past[(step - delay) & 255];
        const double square = delayed * delayed, fourth = square * square;
        x += 0.1 * (0.2 * delayed / (1 + fourth * fourth * square) - 0.1 * x);
    }
    out[sample] = x;
}

constexpr int DRAWS = 150, DECILE = 135;

__device__ void draw(unsigned seed, double* x) {
    for (int i = 0; i < DRAWS; ++i) {
        seed = (1103515245u * seed + 12345u) & 0x7fffffffu;
        x[i] = seed / 2147483648.0;
    }
}

__device__ void insert_all(double* x, int gap) {
    for (int i = gap; i < DRAWS; ++i) {
        const double value = x[i];
        int j = i;
        for (; j >= gap && x[j - gap] > value; j -= gap) x[j] = x[j - gap];
        x[j] = value;
    }
}

__global__ void insertion_sort(const long long* seeds, double* out, int n) {
    const int sample = shoal::index();
    if (sample >= n) return;
    double x[DRAWS];
    draw(seeds[sample], x);
    insert_all(x, 1);
    out[sample] = x[DECILE];
}

__global__ void shell_sort(const long long* seeds, double* out, int n) {
    const int sample = shoal::index();
    if (sample >= n) return;
    double x[DRAWS];
    draw(seeds[sample], x);
    const int gaps[] = {57, 23, 10, 4, 1};  // Ciura's
    for (int gap : gaps) insert_all(x, gap);
    out[sample] = x[DECILE];
}

// Puts `value` in the heap of the first `size` elements, at `hole` or below it.
__device__ void sift(double* x, double value, int hole, int size) {
    for (int child; (child = 2 * hole + 1) < size; hole = child) {
        if (child + 1 < size && x[child + 1] > x[child]) ++child;
        if (x[child] <= value) break;
        x[hole] = x[child];
    }
    x[hole] = value;
}

__global__ void heapsort(const long long* seeds, double* out, int n) {
    const int sample = shoal::index();
    if (sample >= n) return;
    double x[DRAWS];
    draw(seeds[sample], x);
    for (int i = DRAWS / 2 - 1; i >= 0; --i) sift(x, x[i], i, DRAWS);
    for (int last = DRAWS - 1; last > 0; --last) {
        const double value = x[last];
        x[last] = x[0];
        sift(x, value, 0, last);
    }
    out[sample] = x[DECILE];
}

constexpr int EQUATIONS = 1000;

// Gives each index and its slope to `use`, so that no array of slopes goes through memory.
template <class Use> __device__ void slopes(const double* y, double forcing, Use use) {
    double second_left = y[EQUATIONS - 2], left = y[EQUATIONS - 1], own = y[0];
    for (int j = 0; j < EQUATIONS; ++j) {
        const double right = y[j + 1 < EQUATIONS ? j + 1 : 0];
        use(j, (right - second_left) * left - own + forcing);
        second_left = left, left = own, own = right;
    }
}

__global__ void lorenz96(const double* forcings, int steps, double* out, int n) {
    const int sample = shoal::index();
    if (sample >= n) return;
    const double forcing = forcings[sample], h = 0.01;
    double y[EQUATIONS], a[EQUATIONS], b[EQUATIONS], sum[EQUATIONS];
    for (int j = 0; j < EQUATIONS; ++j) y[j] = forcing + j % 7;
    for (int step = 0; step < steps; ++step) {
        slopes(y, forcing, [&](int j, double k) { sum[j] = k, a[j] = y[j] + h / 2 * k; });
        slopes(a, forcing, [&](int j, double k) { sum[j] += 2 * k, b[j] = y[j] + h / 2 * k; });
        slopes(b, forcing, [&](int j, double k) { sum[j] += 2 * k, a[j] = y[j] + h * k; });
        slopes(a, forcing, [&](int j, double k) { y[j] += h / 6 * (sum[j] + k); });
    }
    double squares = 0;
    for (int j = 0; j < EQUATIONS; ++j) squares += y[j] * y[j];
    out[sample] = 0.5 * squares;
}
