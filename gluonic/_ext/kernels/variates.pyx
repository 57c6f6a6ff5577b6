"""Samplers that need a varying number of random bits for each result. All compute in float64.

The first operand is the state, as in `sampling`. Each chunk reads a Philox stream of its own, and chunks depend only
on shapes. Operators check the parameters; here one that is not valid gives NaN, and never an endless loop.
"""

from libc.math cimport INFINITY, NAN, M_PI, cos, exp, fabs, floor, lgamma, log, log1p, pow, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memchr, memset

from gluonic._ext.kernels.blocking cimport Call, Split, piece_length, split_work
from gluonic._ext.kernels.sampling cimport philox
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for


cdef extern from "simd/sampling.h":
    enum:
        BLOCK_MULTIPLE


cdef struct Stream:
    const uint64_t* state
    uint64_t* bits
    uint64_t block
    int left

cdef struct Variates

# Fills one row of the outputs.
ctypedef void (*Row)(const Variates* p, Stream* stream, char** operands, int64_t row) noexcept nogil

cdef struct Variates:
    Row row
    int64_t classes, draws, table_size
    Split chunks


cdef inline double uniform(Stream* stream) noexcept nogil:
    """Return a number strictly between 0 and 1."""
    if stream.left == 0:
        philox(stream.state, stream.block, BLOCK_MULTIPLE, stream.bits)
        stream.block, stream.left = stream.block + BLOCK_MULTIPLE, 2 * BLOCK_MULTIPLE
    stream.left -= 1
    return ((stream.bits[stream.left] >> 12) + 0.5) / 4503599627370496.0


cdef double gamma(Stream* stream, double shape) noexcept nogil:
    """Marsaglia and Tsang's method (2000)."""
    if not 0 <= shape < INFINITY:
        return NAN
    if shape < 1:
        return gamma(stream, shape + 1) * pow(uniform(stream), 1 / shape) if shape > 0 else 0
    cdef double x, v, u, d = shape - 1.0 / 3
    while True:
        x = sqrt(-2 * log(uniform(stream)))
        x *= cos(2 * M_PI * uniform(stream))
        v = 1 + x / sqrt(9 * d)
        v, u = v * v * v, uniform(stream)
        if v > 0 and (u < 1 - 0.0331 * x * x * x * x or log(u) < 0.5 * x * x + d * (1 - v + log(v))):
            return d * v


cdef double gamma_slope(double a, double x, double digamma) noexcept nogil:
    """Return dx/da at a fixed quantile: the incomplete gamma function's series or continued fraction, differentiated.

    Either takes about sqrt(a) terms. Past 1e6, the normal limit errs by under 1e-6.
    """
    if not (0 < a < INFINITY and 0 < x < INFINITY):
        return 0 if x == 0 else NAN
    if a > 1e6:
        return sqrt(x / a)
    cdef double n = 1, term = 1, d_term = 0, total = 1, d_total = 0
    if x < a + 1:
        while term > 1e-17 * total:
            d_term, term = (d_term - term / (a + n)) * x / (a + n), term * x / (a + n)
            total, d_total, n = total + term, d_total + d_term, n + 1
        return -x / a * (total * (log(x) - digamma - 1 / a) + d_total)
    n = floor(120 + 4 * sqrt(a))
    total = x + 2 * n + 1 - a
    while n > 0:  # from the fraction's far end
        term = n * (n - a) / total
        d_total, total, n = (n + term * d_total) / total - 1, x + 2 * n - 1 - a - term, n - 1
    return x / total * (log(x) - digamma - d_total / total)


cdef double poisson(Stream* stream, double rate) noexcept nogil:
    """Count arrivals for a small rate, and else use Hörmann's transformed rejection, PTRS (1993)."""
    if not 0 <= rate < INFINITY:
        return NAN
    cdef double u, v, edge, k = 0
    if rate < 10:
        u, edge = uniform(stream), exp(-rate)
        while u > edge:
            u, k = u * uniform(stream), k + 1
        return k
    cdef double b = 0.931 + 2.53 * sqrt(rate), a = -0.059 + 0.02483 * b
    while True:
        u = uniform(stream) - 0.5
        v, edge = uniform(stream), 0.5 - fabs(u)
        k = floor((2 * a / edge + b) * u + rate + 0.43)
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return k
        v *= (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
        if k >= 0 and log(v) <= k * log(rate) - rate - lgamma(k + 1):
            return k


cdef double binomial(Stream* stream, double n, double chance) noexcept nogil:
    """Add up the gaps between successes if those are few, and else use Hörmann's BTRS (1993)."""
    if not (0 <= n < INFINITY and 0 <= chance <= 1):
        return NAN
    n = floor(n)
    if chance > 0.5:
        return n - binomial(stream, n, 1 - chance)
    cdef double u, v, edge, k = 0, trials = 0
    while n * chance < 10:
        trials += floor(log(uniform(stream)) / log1p(-chance)) + 1
        if chance == 0 or trials > n:
            return k
        k += 1
    cdef double spread = sqrt(n * chance * (1 - chance)), mode = floor((n + 1) * chance)
    cdef double b = 1.15 + 2.53 * spread, a = -0.0873 + 0.0248 * b + 0.01 * chance
    while True:
        u = uniform(stream) - 0.5
        v, edge = uniform(stream), 0.5 - fabs(u)
        k = floor((2 * a / edge + b) * u + n * chance + 0.5)
        if not 0 <= k <= n:
            continue
        if edge >= 0.07 and v <= 0.92 - 4.2 / b:
            return k
        v = log(v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b)) - (k - mode) * log(chance / (1 - chance))
        if v <= lgamma(mode + 1) + lgamma(n - mode + 1) - lgamma(k + 1) - lgamma(n - k + 1):
            return k


cdef void gamma_row(const Variates* p, Stream* stream, char** operands, int64_t row) noexcept nogil:
    (<double*>operands[2])[row] = gamma(stream, (<double*>operands[1])[row])


cdef void gamma_slope_row(const Variates* p, Stream* stream, char** operands, int64_t row) noexcept nogil:
    cdef double** arrays = <double**>operands
    arrays[4][row] = gamma_slope(arrays[1][row], arrays[2][row], arrays[3][row])


cdef void poisson_row(const Variates* p, Stream* stream, char** operands, int64_t row) noexcept nogil:
    (<double*>operands[2])[row] = poisson(stream, (<double*>operands[1])[row])


cdef void binomial_row(const Variates* p, Stream* stream, char** operands, int64_t row) noexcept nogil:
    (<double*>operands[3])[row] = binomial(stream, (<double*>operands[1])[row], (<double*>operands[2])[row])


cdef void categorical_row(const Variates* p, Stream* stream, char** operands, int64_t row) noexcept nogil:
    cdef const double* weights = <double*>operands[1] + row * p.classes
    cdef double* sums = <double*>operands[3] + row * p.classes
    cdef double point, total = 0
    cdef int64_t i, low, high, middle, last = 0
    for i in range(p.classes):
        total += weights[i]
        sums[i] = total
        last = i if weights[i] > 0 else last
    for i in range(p.draws):
        point, low, high = uniform(stream) * total, 0, last
        while low < high:
            middle = (low + high) >> 1
            if sums[middle] > point:
                high = middle
            else:
                low = middle + 1
        (<int64_t*>operands[2])[row * p.draws + i] = low


cdef void multinomial_row(const Variates* p, Stream* stream, char** operands, int64_t row) noexcept nogil:
    """Going backwards, each class takes its share of the trials that are left for it and those before it."""
    cdef const double* weights = <double*>operands[2] + row * p.classes
    cdef double* counts = <double*>operands[3] + row * p.classes
    cdef double total = 0, left = floor((<double*>operands[1])[row])
    cdef int64_t i
    for i in range(p.classes):
        total += weights[i]
        counts[i] = weights[i] / total if total > 0 else 0
    for i in range(p.classes - 1, -1, -1):
        counts[i] = binomial(stream, left, counts[i])
        left -= counts[i]


cdef void zipfian_row(const Variates* p, Stream* stream, char** operands, int64_t row) noexcept nogil:
    cdef int64_t* seen = <int64_t*>operands[3] + row * p.table_size  # open addressing; -1 is free
    cdef int64_t drawn, slot, found = 0, tries = 0
    cdef double span = log(p.classes + 1.0)
    memset(seen, 0xFF, 8 * p.table_size)
    while found < p.draws:
        drawn, tries = min(<int64_t>exp(uniform(stream) * span), p.classes) - 1, tries + 1
        slot = (<uint64_t>drawn * 0x9E3779B97F4A7C15ULL >> 16) % <uint64_t>p.table_size
        while seen[slot] != -1 and seen[slot] != drawn:
            slot = (slot + 1) % p.table_size
        if seen[slot] == -1:
            seen[slot] = drawn
            (<int64_t*>operands[1])[row * p.draws + found] = drawn
            found += 1
    (<int64_t*>operands[2])[row] = tries


cdef void run_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Variates* p = <const Variates*>(<Call*>shared).params
    cdef char** operands = (<Call*>shared).operands
    cdef Stream stream = Stream(<uint64_t*>operands[0], <uint64_t*>scratch, <uint64_t>chunk << 42, 0)
    cdef int64_t row
    for row in range(chunk * p.chunks.size, chunk * p.chunks.size + piece_length(&p.chunks, chunk)):
        p.row(p, &stream, operands, row)


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Variates*>params).chunks.count, run_chunk, &call)
    return 0


cdef Launch by_rows(Row row, int64_t rows, double ns_each, int64_t classes=0, int64_t draws=0):
    cdef Launch launch = new_launch(run, sizeof(Variates), 200 + rows * ns_each)
    cdef Variates* p = <Variates*>launch.params
    p.row, p.classes, p.draws, p.table_size, p.chunks = row, classes, draws, 2 * draws + 1, split_work(rows, ns_each)
    return launch


def elementwise(str kind, int64_t n):
    """Operands: state, the shape of 'gamma', the rate of 'poisson' or the trials and chance of 'binomial', out (n).

    'gamma_slope' has the shapes, their samples and their digammas.
    """
    if kind == "gamma_slope":
        return by_rows(gamma_slope_row, n, 400)
    if kind == "gamma":
        return by_rows(gamma_row, n, 60)
    return by_rows(poisson_row, n, 60) if kind == "poisson" else by_rows(binomial_row, n, 100)


def categorical(int64_t rows, int64_t classes, int64_t draws):
    """Operands: state, weights (rows, classes), int64 out (rows, draws)."""
    cdef Launch launch = by_rows(categorical_row, rows, classes + 20.0 * draws, classes, draws)
    launch.workspace = 8 * rows * classes + 8
    return launch


def multinomial(int64_t rows, int64_t classes):
    """Operands: state, trials (rows), weights (rows, classes), counts (rows, classes)."""
    return by_rows(multinomial_row, rows, 100.0 * classes, classes)


def unique_zipfian(int64_t rows, int64_t classes, int64_t draws):
    """Operands: state, int64 out (rows, draws) of distinct classes, and how many tries each row took."""
    if draws > classes:
        raise ValueError(f"There are no {draws} distinct classes among {classes}.")
    cdef Launch launch = by_rows(zipfian_row, rows, 60.0 * draws, classes, draws)
    launch.workspace = 8 * rows * (2 * draws + 1) + 8
    return launch


cdef int run_check(const void* params, char** operands, Team* team) noexcept nogil:
    operands[1][0] = True
    return memchr(operands[0], 0, (<const int64_t*>params)[0]) != NULL


def check(int64_t n, failure):
    """Operands: bool conditions (n), and one bool that is set. The launch fails unless they all hold."""
    cdef Launch launch = new_launch(run_check, sizeof(int64_t), 10 + 0.05 * n)
    (<int64_t*>launch.params)[0], launch.failure = n, failure
    return launch
