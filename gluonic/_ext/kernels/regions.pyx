"""Pooling over regions of channels-last images, where the data decides each region's place and number of samples."""

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from gluonic._ext.kernels.blocking cimport Call, Split, ceil_div, dtype_number, piece_length, split_by, split_work
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for


cdef enum:
    BAND = 256  # channels whose maxima are sought together

cdef enum Kind:
    MEAN, SPREAD, ARGMAX

cdef struct Regions:
    Kind kind
    bint is_double
    int64_t images, height, width, channels, count
    Split chunks  # of the regions, or in SPREAD of the channels, so that each sum has one writer

cdef struct Lattice:  # `rows` by `columns` points, from (y, x) in steps down and across
    double image, y, x, down_y, down_x, across_y, across_x, rows, columns

cdef struct Cells:  # the pixels from the first corner up to, but without, the second
    int64_t image, top, left, bottom, right


cdef inline void blend(
    const Regions* p, floating* pixel, floating* pooled, floating weight, int64_t channels
) noexcept nogil:
    cdef int64_t c
    if weight == 0:  # which also keeps the neighbour beyond the last pixel unread
        return
    if p.kind == MEAN:
        for c in range(channels):
            pooled[c] += weight * pixel[c]
    else:
        for c in range(channels):
            pixel[c] += weight * pooled[c]


cdef void visit(const Regions* p, Lattice at, floating* images, floating* pooled, int64_t channels) noexcept nogil:
    """Blend the four pixels around each point. A point less than a pixel outside the image moves to its edge."""
    cdef int64_t i, j, line = p.width * p.channels
    cdef double y, x, share = 1 / (at.rows * at.columns)
    cdef floating* corner
    if not (0 <= at.image < p.images and at.rows >= 1 and at.columns >= 1 and p.height and p.width):
        return
    for i in range(<int64_t>at.rows):
        for j in range(<int64_t>at.columns):
            y, x = at.y + i * at.down_y + j * at.across_y, at.x + i * at.down_x + j * at.across_x
            if not (-1 <= y <= p.height and -1 <= x <= p.width):
                continue
            y, x = min(max(y, 0.0), p.height - 1.0), min(max(x, 0.0), p.width - 1.0)
            corner = images + (<int64_t>at.image * p.height + <int64_t>y) * line + <int64_t>x * p.channels
            y, x = y - <int64_t>y, x - <int64_t>x
            blend(p, corner, pooled, <floating>(share * (1 - y) * (1 - x)), channels)
            blend(p, corner + p.channels, pooled, <floating>(share * (1 - y) * x), channels)
            blend(p, corner + line, pooled, <floating>(share * y * (1 - x)), channels)
            blend(p, corner + line + p.channels, pooled, <floating>(share * y * x), channels)


cdef void find_maxima(const Regions* p, Cells at, const floating* images, int64_t* winners) noexcept nogil:
    cdef int64_t band, y, c, start, count
    cdef int32_t[BAND] places  # as narrow as the values, and chosen without branches, so that the loop is vectorized
    cdef floating[BAND] best
    cdef int32_t place, wins
    cdef const floating* pixel
    cdef floating value
    at.top, at.bottom = max(at.top, 0), min(at.bottom, p.height)
    at.left, at.right = max(at.left, 0), min(at.right, p.width)
    if not (0 <= at.image < p.images and at.top < at.bottom and at.left < at.right):
        memset(winners, 0xFF, p.channels * sizeof(int64_t))
        return
    for band in range(ceil_div(p.channels, BAND)):
        start, count = at.image * p.height * p.width * p.channels + band * BAND, min(p.channels - band * BAND, BAND)
        for c in range(count):
            places[c], best[c] = at.top * p.width + at.left, -INFINITY
        for y in range(at.top, at.bottom):
            for place in range(y * p.width + at.left, y * p.width + at.right):
                pixel = images + start + place * p.channels
                for c in range(count):
                    value = pixel[c]
                    wins = (value > best[c]) | (value != value)
                    places[c] += (place - places[c]) & -wins
                    best[c] = value if wins else best[c]
        for c in range(count):
            winners[band * BAND + c] = start + places[c] * p.channels + c


cdef void typed_chunk(const Regions* p, int64_t chunk, floating** operands) noexcept nogil:
    cdef int64_t first = chunk * p.chunks.size, length = piece_length(&p.chunks, chunk), i
    cdef const Lattice* lattices = <const Lattice*>operands[1]
    if p.kind == MEAN:
        memset(operands[2] + first * p.channels, 0, length * p.channels * sizeof(floating))
        for i in range(first, first + length):
            visit(p, lattices[i], operands[0], operands[2] + i * p.channels, p.channels)
    elif p.kind == SPREAD:
        for i in range(p.images * p.height * p.width):
            memset(operands[2] + i * p.channels + first, 0, length * sizeof(floating))
        for i in range(p.count):
            visit(p, lattices[i], operands[2] + first, operands[0] + i * p.channels + first, length)
    else:
        for i in range(first, first + length):
            find_maxima(p, (<const Cells*>operands[1])[i], operands[0], <int64_t*>operands[2] + i * p.channels)


cdef void run_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Regions* p = <const Regions*>(<Call*>shared).params
    if p.is_double:
        typed_chunk[double](p, chunk, <double**>(<Call*>shared).operands)
    else:
        typed_chunk[float](p, chunk, <float**>(<Call*>shared).operands)


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Regions*>params).chunks.count, run_chunk, &call)
    return 0


cdef Launch describe(Kind kind, dtype, shape, int64_t count):
    cdef int64_t channels = shape[3]
    cdef double region_ns = 100 + 4 * channels
    cdef Launch launch = new_launch(run, sizeof(Regions), count * region_ns)
    cdef Regions* p = <Regions*>launch.params
    p.kind, p.is_double, p.count = kind, dtype_number(dtype), count
    p.images, p.height, p.width, p.channels = shape
    p.chunks = split_by(channels, 64, 16) if kind == SPREAD else split_work(count, region_ns)
    return launch


def region_mean(dtype, shape, count):
    """Operands: images of `shape`, float64 lattices (count, 9), out (count, channels)."""
    return describe(MEAN, dtype, shape, count)


def region_spread(dtype, shape, count):
    """Operands: pooled (count, channels), float64 lattices (count, 9), out of `shape`."""
    return describe(SPREAD, dtype, shape, count)


def region_argmax(dtype, shape, count):
    """Operands: images of `shape`, int64 cells (count, 5), int64 out (count, channels): flat places, or -1 for none."""
    return describe(ARGMAX, dtype, shape, count)
