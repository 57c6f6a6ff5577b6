"""What sparse arrays need beyond gathers and scatters. All indices are int64."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from gluonic._ext.kernels.blocking cimport (
    CHUNK_NS, Call, Split, ceil_div, dtype_number, piece_length, split_by, split_work
)
from gluonic._ext.launch cimport Kernel, Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for

from gluonic._base.errors import MXNetIndexError

cdef enum:
    DIGIT_BITS = 11
    DIGITS = 2048

ctypedef fused Number:
    float
    double
    uint64_t  # serves int64 too, and may wrap around

cdef struct Sizes:
    int64_t count, limit, width
    int dtype
    bint is_sorted
    Split chunks


cdef Launch sized(Kernel kernel, double cost, int64_t count, int64_t limit):
    cdef Launch launch = new_launch(kernel, sizeof(Sizes), 20 + cost)
    (<Sizes*>launch.params).count, (<Sizes*>launch.params).limit = count, limit
    return launch


cdef bint any_outside(const int64_t* indices, int64_t count, int64_t limit) noexcept nogil:
    cdef bint found = False
    cdef int64_t i
    for i in range(count):
        found |= <uint64_t>indices[i] >= <uint64_t>limit
    return found


cdef int64_t* sorted_order(const int64_t* keys, const Sizes* p, int64_t* order, int64_t* spare) noexcept nogil:
    """Sort by radix, least significant digit first. Return whichever buffer ends up with the order."""
    cdef int64_t starts[DIGITS]
    cdef int64_t i, digit, total, shift = 0
    for i in range(p.count):
        order[i] = i
    while p.count and shift < 63 and (p.limit - 1) >> shift:
        memset(starts, 0, sizeof(starts))
        for i in range(p.count):
            starts[keys[i] >> shift & (DIGITS - 1)] += 1
        total = 0
        for digit in range(DIGITS):
            starts[digit], total = total, total + starts[digit]
        for i in range(p.count):
            digit = keys[order[i]] >> shift & (DIGITS - 1)
            spare[starts[digit]] = order[i]
            starts[digit] += 1
        order, spare, shift = spare, order, shift + DIGIT_BITS
    return order


cdef int run_group(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const Sizes* p = <const Sizes*>params
    cdef const int64_t* keys = <int64_t*>operands[0]
    cdef int64_t* distinct = <int64_t*>operands[1]
    cdef int64_t* places = <int64_t*>operands[2]
    cdef int64_t i, found = 0
    if any_outside(keys, p.count, p.limit):
        return 1
    cdef int64_t* order = sorted_order(keys, p, <int64_t*>operands[4], <int64_t*>operands[4] + p.count)
    memset(distinct, 0, 8 * p.count)
    for i in range(p.count):
        if found == 0 or distinct[found - 1] != keys[order[i]]:
            distinct[found] = keys[order[i]]
            found += 1
        places[order[i]] = found - 1
    (<int64_t*>operands[3])[0] = found
    return 0


def group(int64_t count, int64_t limit):
    """Operands: keys (count), in [0, limit); the distinct ones in order (count); each key's place; their number."""
    cdef Launch launch = sized(run_group, 2000 + 12.0 * count, count, limit)
    launch.workspace = 16 * count + 8
    launch.failure = MXNetIndexError(f"An index is out of range for an axis of size {limit}.")
    return launch


cdef int run_positions(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const Sizes* p = <const Sizes*>params
    cdef int64_t* out = <int64_t*>operands[1]
    cdef int64_t i, found = 0
    for i in range(p.count):
        if found == p.limit:
            break
        out[found] = i
        found += operands[0][i] != 0
    memset(out + found, 0, 8 * (p.limit - found))
    return 0


def positions(int64_t count, int64_t size):
    """Operands: bool mask (count), out (size), which gets the places of the first true elements, then zeros."""
    return sized(run_positions, count, count, size)


cdef inline int64_t count_below(const int64_t* keys, int64_t count, int64_t query) noexcept nogil:
    cdef int64_t half, start = 0
    while count > 1:
        half = count >> 1
        start, count = start + half * (keys[start + half - 1] < query), count - half
    return start + (count > 0 and keys[start] < query)


cdef void search_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Sizes* p = <const Sizes*>(<Call*>shared).params
    cdef int64_t** operands = <int64_t**>(<Call*>shared).operands
    cdef int64_t i
    for i in range(chunk * p.chunks.size, chunk * p.chunks.size + piece_length(&p.chunks, chunk)):
        operands[2][i] = count_below(operands[0], p.limit, operands[1][i])


cdef int run_search(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Sizes*>params).chunks.count, search_chunk, &call)
    return 0


def search(int64_t size, int64_t count):
    """Operands: ascending keys (size), queries (count), out (count), which gets how many keys lie below each."""
    cdef Launch launch = sized(run_search, 30.0 * count, count, size)
    (<Sizes*>launch.params).chunks = split_work(count, 30)
    return launch


cdef int run_offsets(const void* params, char** operands, Team* team) noexcept nogil:
    cdef uint64_t* out = <uint64_t*>operands[1]
    cdef int64_t i
    out[0] = 0
    for i in range((<const Sizes*>params).count):
        out[i + 1] = out[i] + (<uint64_t*>operands[0])[i]
    return 0


def offsets(int64_t count):
    """Operands: lengths (count), out (count + 1), which gets where each would start if they lay end to end."""
    return sized(run_offsets, count, count, 0)


cdef void add_band(const Sizes* p, char** operands, Number* out, int64_t first, int64_t end) noexcept nogil:
    cdef const int64_t* targets = <int64_t*>operands[1]
    cdef const int64_t* sources = <int64_t*>operands[2]
    cdef const Number* source
    cdef Number* target
    cdef Number weight
    cdef int64_t i, j, start = 0, stop = p.count, width = p.width
    if p.is_sorted:
        start, stop = count_below(targets, p.count, first), count_below(targets, p.count, end)
    memset(out + first * width, 0, (end - first) * width * sizeof(Number))
    for i in range(start, stop):
        if first <= targets[i] < end:
            weight = (<Number*>operands[0])[i]
            source, target = <Number*>operands[3] + sources[i] * width, out + targets[i] * width
            for j in range(width):
                target[j] += weight * source[j]


cdef void product_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Sizes* p = <const Sizes*>(<Call*>shared).params
    cdef char** operands = (<Call*>shared).operands
    cdef int64_t first = chunk * p.chunks.size, end = first + piece_length(&p.chunks, chunk)
    if p.dtype == 0:
        add_band(p, operands, <float*>operands[4], first, end)
    elif p.dtype == 1:
        add_band(p, operands, <double*>operands[4], first, end)
    else:
        add_band(p, operands, <uint64_t*>operands[4], first, end)


cdef int run_product(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const Sizes* p = <const Sizes*>params
    cdef Call call = Call(params, operands)
    if any_outside(<int64_t*>operands[2], p.count, p.limit):
        return 1
    parallel_for(team, p.chunks.count, product_chunk, &call)
    return 0


def product(dtype, int64_t count, int64_t rows, int64_t depth, int64_t width, bint is_sorted):
    """Operands: weights, targets and sources (count), matrix (depth, width), out (rows, width).

    Row `targets[i]` of out gains `weights[i]` times row `sources[i]` of the matrix. Each chunk owns a band of out's
    rows, and adds in the order of `i`. Unless the targets are sorted, each band reads them all, so bands are few.
    """
    cdef double cost = count * (2 + 0.25 * width) + 0.1 * rows * width
    cdef Launch launch = sized(run_product, cost, count, depth)
    cdef Sizes* p = <Sizes*>launch.params
    cdef int64_t bands = min(<int64_t>(cost / (<int>CHUNK_NS + (0 if is_sorted else 4 * count))), 4096)
    p.width, p.dtype, p.is_sorted = width, dtype_number(dtype, True), is_sorted
    p.chunks = split_by(rows, ceil_div(rows, max(bands, 1)))
    launch.failure = MXNetIndexError(f"An index is out of range for an axis of size {depth}.")
    return launch
