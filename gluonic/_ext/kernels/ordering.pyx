"""The order of the elements in each row, and running sums.

Elements become unsigned keys that compare as they do, so one stable sort serves every dtype and both directions.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from gluonic._ext.kernels.blocking cimport Call, Split, ceil_div, dtype_number, piece_length, split_by, split_work
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport SCRATCH_BYTES, Team, parallel_for


cdef enum:
    FLOAT32, FLOAT64, INT64, UINT64  # as `dtype_number` counts them

cdef enum:
    SHORT_ROW = 48  # up to here, insertion beats the set-up of a radix sort
    LONG_ROW_CHUNKS = 16  # rows too long for a thread's scratch need a workspace, of which each chunk has a part
    COLUMNS = 1024

cdef struct Ranked:
    uint64_t key
    int64_t index

cdef struct Ordering:
    int dtype
    bint descending, in_workspace
    int64_t n, k
    Split chunks


cdef inline uint64_t float_key(uint64_t bits, uint64_t sign, uint64_t infinity) noexcept nogil:
    """Both zeros get one key, and every NaN the highest."""
    cdef uint64_t size = bits & (sign - 1), negation = -<uint64_t>(bits >= sign)
    return 2 * sign - 1 if size > infinity else sign + ((size ^ negation) - negation)


cdef inline uint64_t key_at(const Ordering* p, const char* data, int64_t i) noexcept nogil:
    cdef uint64_t key, top = <uint64_t>1 << 63
    if p.dtype == FLOAT32:
        key = float_key((<const uint32_t*>data)[i], top >> 32, <uint64_t>0xFF << 23)
    elif p.dtype == FLOAT64:
        key = float_key((<const uint64_t*>data)[i], top, <uint64_t>0x7FF << 52)
    else:
        key = (<const uint64_t*>data)[i] ^ (top if p.dtype == INT64 else 0)
    return ~key if p.descending else key


cdef void insertion_sort(Ranked* items, int64_t n) noexcept nogil:
    cdef int64_t i, place
    cdef Ranked item
    for i in range(1, n):
        item, place = items[i], i
        while place and items[place - 1].key > item.key:
            items[place] = items[place - 1]
            place -= 1
        items[place] = item


cdef Ranked* stable_sort(Ranked* items, Ranked* spare, int64_t n) noexcept nogil:
    """Return whichever of the two buffers holds the result. Bytes that all keys share take no pass."""
    if n <= SHORT_ROW:
        insertion_sort(items, n)
        return items
    cdef int64_t places[256]
    cdef int64_t i, total
    cdef uint64_t varying = 0, digit
    cdef int shift
    for i in range(n):
        varying |= items[i].key ^ items[0].key
    for shift in range(0, 64, 8):
        if not varying >> shift & 255:
            continue
        memset(places, 0, sizeof(places))
        for i in range(n):
            places[items[i].key >> shift & 255] += 1
        total = 0
        for i in range(256):
            places[i], total = total, total + places[i]
        for i in range(n):
            digit = items[i].key >> shift & 255
            spare[places[digit]] = items[i]
            places[digit] += 1
        items, spare = spare, items
    return items


cdef inline int64_t capacity(const Ordering* p) noexcept nogil:
    return min(p.n, max(4 * p.k, <int64_t>16))


cdef Ranked* first_of_row(const Ordering* p, const char* data, int64_t start, Ranked* items) noexcept nogil:
    """Collect the elements that may be among the first k. Each time the buffer fills, sort it and raise the bar."""
    cdef int64_t room = capacity(p), count = room, i
    cdef Ranked* spare = items + room
    cdef uint64_t key, bar
    for i in range(room):
        items[i] = Ranked(key_at(p, data, start + i), i)
    i = room
    while True:
        if stable_sort(items, spare, count) == spare:
            items, spare = spare, items
        if i == p.n:
            return items
        count, bar = p.k, items[p.k - 1].key
        while i < p.n and count < room:
            key = key_at(p, data, start + i)
            if key < bar:
                items[count] = Ranked(key, i)
                count += 1
            i += 1


cdef void order_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef char** operands = (<Call*>shared).operands
    cdef Ordering p = (<const Ordering*>(<Call*>shared).params)[0]
    cdef Ranked* buffers = <Ranked*>operands[2] + chunk * 2 * capacity(&p) if p.in_workspace else <Ranked*>scratch
    cdef Ranked* first
    cdef int64_t row, i
    for row in range(chunk * p.chunks.size, chunk * p.chunks.size + piece_length(&p.chunks, chunk)):
        first = first_of_row(&p, operands[0], row * p.n, buffers)
        for i in range(p.k):
            (<int64_t*>operands[1])[row * p.k + i] = first[i].index


cdef int run_order(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Ordering*>params).chunks.count, order_chunk, &call)
    return 0


def order(dtype, int64_t rows, int64_t n, int64_t k, bint descending):
    """Operands: data (rows, n), and out (rows, k), int64, which gets the columns of each row's first k in order."""
    if not 0 <= k <= n:
        raise ValueError(f"A row of {n} elements has no first {k}.")
    cdef double row_ns = 10 + 2.0 * n + 20.0 * min(n, 8 * k)
    cdef Launch launch = new_launch(run_order, sizeof(Ordering), rows * row_ns)
    cdef Ordering* p = <Ordering*>launch.params
    p.dtype, p.descending, p.n, p.k = dtype_number(dtype, True), descending, n, k
    cdef int64_t buffer_bytes = 2 * capacity(p) * sizeof(Ranked)
    p.chunks, p.in_workspace = split_work(rows if k else 0, row_ns), buffer_bytes > SCRATCH_BYTES
    if p.in_workspace:
        p.chunks = split_by(rows, ceil_div(rows, LONG_ROW_CHUNKS))
        launch.workspace = p.chunks.count * buffer_bytes
    return launch


cdef extern from "portable/conversions.h" nogil:
    float float_from_float16(unsigned short bits)
    unsigned short float16_from_float(float x)

ctypedef fused Summand:
    float
    double
    uint64_t  # wraps as int64 does

cdef struct Scan:
    int dtype
    bint in_float16
    int64_t n, inner
    Split slabs, bands


cdef void add_down(const Summand* x, Summand* out, int64_t n, int64_t stride, int64_t width) noexcept nogil:
    cdef int64_t i, column
    cdef Summand total = x[0]
    memcpy(out, x, width * sizeof(Summand))
    if width == 1:  # the total stays in a register
        for i in range(1, n):
            total += x[i * stride]
            out[i * stride] = total
        return
    for i in range(1, n):
        for column in range(i * stride, i * stride + width):
            out[column] = out[column - stride] + x[column]


cdef void add_down_in_float16(const float* x, float* out, int64_t n, int64_t stride, int64_t width) noexcept nogil:
    cdef int64_t i, column
    memcpy(out, x, width * sizeof(float))
    for i in range(1, n):
        for column in range(i * stride, i * stride + width):
            out[column] = float_from_float16(float16_from_float(out[column - stride] + x[column]))


cdef void scan_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Scan* p = <const Scan*>(<Call*>shared).params
    cdef char* x = (<Call*>shared).operands[0]
    cdef char* out = (<Call*>shared).operands[1]
    cdef int64_t band = chunk % p.bands.count, group = chunk // p.bands.count, slab, start
    cdef int64_t width = piece_length(&p.bands, band)
    for slab in range(group * p.slabs.size, group * p.slabs.size + piece_length(&p.slabs, group)):
        start = slab * p.n * p.inner + band * p.bands.size
        if p.dtype == FLOAT32 and p.in_float16:
            add_down_in_float16(<float*>x + start, <float*>out + start, p.n, p.inner, width)
        elif p.dtype == FLOAT32:
            add_down(<float*>x + start, <float*>out + start, p.n, p.inner, width)
        elif p.dtype == FLOAT64:
            add_down(<double*>x + start, <double*>out + start, p.n, p.inner, width)
        else:
            add_down(<uint64_t*>x + start, <uint64_t*>out + start, p.n, p.inner, width)


cdef int run_scan(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Scan*>params).slabs.count * (<const Scan*>params).bands.count, scan_chunk, &call)
    return 0


def running_sum(dtype, int64_t outer, int64_t n, int64_t inner, bint in_float16=False):
    """Operands: data and out, both (outer, n, inner). The sums run along the middle axis."""
    cdef Launch launch = new_launch(run_scan, sizeof(Scan), 1.0 * outer * n * inner)
    cdef Scan* p = <Scan*>launch.params
    p.dtype, p.n, p.inner, p.in_float16 = dtype_number(dtype, True), n, inner, in_float16
    p.bands = split_by(inner, COLUMNS, 16)
    p.slabs = split_work(outer if n else 0, 1.0 * n * min(inner, <int64_t>COLUMNS))
    return launch


cdef int run_listing(const void* params, char** operands, Team* team) noexcept nogil:
    cdef int64_t i, found = 0, n = (<const int64_t*>params)[0]
    cdef const unsigned char* mask = <const unsigned char*>operands[0]
    cdef int64_t* places = <int64_t*>operands[1]
    for i in range(n):  # a branch on the mask would often be mispredicted
        places[found] = i
        found += mask[i] != 0
    (<int64_t*>operands[2])[0] = found
    return 0


def true_places(int64_t n):
    """Operands: n bools, room for n int64 places, and the int64 count of those that are filled."""
    cdef Launch launch = new_launch(run_listing, sizeof(int64_t), 0.5 * n)
    (<int64_t*>launch.params)[0] = n
    return launch


cdef struct Search:
    int64_t edges
    Split chunks


cdef void search_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Search* p = <const Search*>(<Call*>shared).params
    cdef const double* edges = <const double*>(<Call*>shared).operands[0]
    cdef const double* values = <const double*>(<Call*>shared).operands[1]
    cdef int64_t i, low, left, half
    for i in range(chunk * p.chunks.size, chunk * p.chunks.size + piece_length(&p.chunks, chunk)):
        low, left = 0, p.edges
        while left > 1:  # as many steps for every value, so that no branch is mispredicted
            half = left >> 1
            low += half * (edges[low + half] <= values[i])
            left -= half
        (<int64_t*>(<Call*>shared).operands[2])[i] = low


cdef int run_search(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Search*>params).chunks.count, search_chunk, &call)
    return 0


def last_at_most(int64_t edges, int64_t n):
    """Operands: ascending float64 edges, float64 values (n), and int64 out (n)."""
    cdef double ns_each = 2.0 * int(edges).bit_length() + 1
    cdef Launch launch = new_launch(run_search, sizeof(Search), n * ns_each)
    cdef Search* p = <Search*>launch.params
    p.edges, p.chunks = edges, split_work(n, ns_each)
    return launch
