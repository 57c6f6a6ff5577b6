"""Reading and writing rows of (outer, n, inner) by index.

A scatter gives each chunk its own rows of the output, and the chunk goes through the indices in order. So duplicates
need no locks, and always combine in the same order.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from gluonic._ext.kernels.blocking cimport CHUNK_NS, Split, ceil_div, dtype_number, piece_length, split_by, split_work
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for

from gluonic._base.errors import MXNetIndexError
from gluonic._ext import isa


cdef extern from "simd/indexing.h":
    ctypedef struct IndexingLoops:
        void (*add_rows)(const void*, const int64_t*, int64_t, int64_t, int64_t, int64_t, int64_t, void*) noexcept nogil
    ctypedef struct IndexingTable:
        const IndexingLoops* by_dtype[4]
    const IndexingTable* indexing_for(int isa)


cdef extern from * nogil:
    void __builtin_prefetch(const void* address)

cdef enum:
    CACHED_BYTES = 1 << 20
    LOOKAHEAD = 32  # rows; the processor itself sees too few to keep the memory busy

cdef double NS_PER_BYTE = 0.04

cdef struct Indexing:
    const IndexingLoops* loops  # only for scatter_add
    int64_t n, inner, count, row_bytes
    Split chunks  # of the output's rows in a gather, and of the outer axis in a scatter
    Split bands  # in a scatter, of the n rows

cdef struct Job:
    const Indexing* indexing
    const char* base  # NULL for zeros
    const char* source
    const int64_t* indices
    char* out


cdef bint out_of_range(const Job* job) noexcept nogil:
    cdef uint64_t n = job.indexing.n
    cdef int64_t i
    for i in range(job.indexing.count):
        if <uint64_t>job.indices[i] + n >= 2 * n:
            return True
    return False


cdef inline int64_t wrapped(int64_t index, int64_t n) noexcept nogil:
    return index + (n & (index >> 63))


cdef inline void copy_row(char* to, const char* source, int64_t size) noexcept nogil:
    """A copy of a constant size is one instruction, where any other is a call."""
    if size == 4:
        memcpy(to, source, 4)
    elif size == 8:
        memcpy(to, source, 8)
    elif size == 2:
        memcpy(to, source, 2)
    elif size == 1:
        to[0] = source[0]
    else:
        memcpy(to, source, size)


cdef inline void gather_rows(
    char* to, const char* slab, const int64_t* indices, int64_t count, int64_t n, int64_t size
) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        if n * size > CACHED_BYTES and i + LOOKAHEAD < count:
            __builtin_prefetch(slab + wrapped(indices[i + <int>LOOKAHEAD], n) * size)
        copy_row(to + i * size, slab + wrapped(indices[i], n) * size, size)


cdef inline void gather_words(
    uint32_t* to, const uint32_t* slab, const int64_t* indices, int64_t count, int64_t n
) noexcept nogil:
    """Meanwhile fetch the next slab in order: the indices would visit it at random, one cache miss after another."""
    cdef int64_t i
    for i in range(count):
        if i % 16 == 0:
            __builtin_prefetch(slab + n + i)
        to[i] = slab[wrapped(indices[i], n)]


cdef void gather_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef Job job = (<Job*>shared)[0]
    cdef Indexing p = job.indexing[0]
    cdef int64_t row = chunk * p.chunks.size, end = row + piece_length(&p.chunks, chunk), first = row % p.count, count
    cdef const char* slab = job.source + row // p.count * p.n * p.row_bytes
    while row < end:
        count = min(p.count - first, end - row)
        if p.row_bytes == 4 and p.n * 4 <= CACHED_BYTES:
            gather_words(<uint32_t*>job.out + row, <const uint32_t*>slab, job.indices + first, count, p.n)
        elif p.row_bytes == 4:
            gather_rows(job.out + row * 4, slab, job.indices + first, count, p.n, 4)
        else:
            gather_rows(job.out + row * p.row_bytes, slab, job.indices + first, count, p.n, p.row_bytes)
        row, first, slab = row + count, 0, slab + p.n * p.row_bytes


cdef void scatter_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef Job job = (<Job*>shared)[0]
    cdef Indexing p = job.indexing[0]
    cdef int64_t band = chunk % p.bands.count, group = chunk // p.bands.count, size = p.row_bytes, slab, i, row, start
    cdef int64_t first = band * p.bands.size, end = first + piece_length(&p.bands, band)
    cdef const char* updates
    cdef char* out
    for slab in range(group * p.chunks.size, group * p.chunks.size + piece_length(&p.chunks, group)):
        updates, out = job.source + slab * p.count * size, job.out + slab * p.n * size
        start = (slab * p.n + first) * size
        if job.base == NULL:
            memset(job.out + start, 0, (end - first) * size)
            p.loops.add_rows(updates, job.indices, p.count, p.n, p.inner, first, end, out)
            continue
        if job.base != job.out:
            memcpy(job.out + start, job.base + start, (end - first) * size)
        for i in range(p.count):
            row = wrapped(job.indices[i], p.n)
            if first <= row < end:
                copy_row(out + row * size, updates + i * size, size)


cdef int run_gather(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Job job = Job(<const Indexing*>params, NULL, operands[0], <int64_t*>operands[1], operands[2])
    if out_of_range(&job):
        return 1
    parallel_for(team, job.indexing.chunks.count, gather_chunk, &job)
    return 0


cdef Split bands_of(const Indexing* p, double slab_ns, int64_t most) noexcept nogil:
    """Every band reads all the indices, which must stay a small share of its work."""
    cdef int64_t bands = min(<int64_t>(slab_ns / (<int>CHUNK_NS + 8 * p.count)), most)
    return split_by(p.n, ceil_div(p.n, max(bands, 1)))


cdef int run_scatter(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const Indexing* p = <const Indexing*>params
    cdef Job job = Job(p, NULL, operands[0], <int64_t*>operands[1], operands[2])
    if p.loops == NULL:
        job = Job(p, operands[0], operands[1], <int64_t*>operands[2], operands[3])
    if out_of_range(&job):
        return 1
    cdef Indexing plan = p[0]
    if job.base == job.out:  # nothing is copied, so only the updates are work to share
        plan.bands = bands_of(p, p.count * p.row_bytes * NS_PER_BYTE, p.bands.count)
    job.indexing = &plan
    parallel_for(team, plan.chunks.count * plan.bands.count, scatter_chunk, &job)
    return 0


cdef Indexing* describe(Launch launch, int itemsize, int64_t n, int64_t inner, int64_t count) except NULL:
    cdef Indexing* p = <Indexing*>launch.params
    p.n, p.inner, p.count, p.row_bytes = n, inner, count, inner * itemsize
    launch.failure = MXNetIndexError(f"An index is out of range for an axis of size {n}.")
    return p


def gather(int itemsize, int64_t outer, int64_t n, int64_t inner, int64_t count):
    """Operands: data (outer, n, inner), int64 indices (count), out (outer, count, inner)."""
    cdef double row_ns = 1 + inner * itemsize * NS_PER_BYTE
    cdef Launch launch = new_launch(run_gather, sizeof(Indexing), count * (0.3 + outer * row_ns))
    describe(launch, itemsize, n, inner, count).chunks = split_work(outer * count if inner else 0, row_ns)
    return launch


cdef Launch scatter(int itemsize, int64_t outer, int64_t n, int64_t inner, int64_t count):
    cdef double slab_ns = 5 + count + (n + count) * inner * itemsize * NS_PER_BYTE
    cdef Launch launch = new_launch(run_scatter, sizeof(Indexing), outer * slab_ns + 0.3 * count)
    cdef Indexing* p = describe(launch, itemsize, n, inner, count)
    p.chunks = split_work(outer if inner else 0, slab_ns)
    p.bands = bands_of(p, slab_ns, 256 // max(outer, 1))
    return launch


def scatter_add(dtype, int64_t outer, int64_t n, int64_t inner, int64_t count):
    """Operands: updates (outer, count, inner), int64 indices (count), out (outer, n, inner), which starts at zero."""
    cdef int number = dtype_number(dtype, True)
    cdef Launch launch = scatter(dtype.itemsize, outer, n, inner, count)
    (<Indexing*>launch.params).loops = indexing_for(0 if number else isa.INDEX).by_dtype[number]
    return launch


def scatter_set(int itemsize, int64_t outer, int64_t n, int64_t inner, int64_t count):
    """Operands: base (outer, n, inner), updates, indices, out, which may be base. The last of duplicates wins."""
    return scatter(itemsize, outer, n, inner, count)


cdef void iota_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Split* chunks = &(<Job*>shared).indexing.chunks
    cdef int64_t* out = <int64_t*>(<Job*>shared).out
    cdef int64_t i
    for i in range(chunk * chunks.size, chunk * chunks.size + piece_length(chunks, chunk)):
        out[i] = i


cdef int run_iota(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Job job = Job(<const Indexing*>params, NULL, NULL, NULL, operands[0])
    parallel_for(team, job.indexing.chunks.count, iota_chunk, &job)
    return 0


def iota(int64_t n):
    """Operand: out (n), int64, which gets 0, 1, 2 and so on."""
    cdef Launch launch = new_launch(run_iota, sizeof(Indexing), 0.4 * n)
    (<Indexing*>launch.params).chunks = split_work(n, 0.4)
    return launch
