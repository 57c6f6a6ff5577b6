"""Greedy choices among ranked candidates. Each depends on the earlier ones, so threads share only the batch."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from gluonic._ext.kernels.blocking cimport Call
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for


cdef struct Box:
    double left, top, right, bottom

cdef struct Suppression:
    int64_t batch, count, limit
    double threshold

cdef struct Matching:
    int64_t batch, rows, columns, limit


cdef inline double area(const Box* box) noexcept nogil:
    return (box.right - box.left) * (box.bottom - box.top)


cdef inline double overlap(const Box* a, const Box* b) noexcept nogil:
    cdef double width = min(a.right, b.right) - max(a.left, b.left)
    cdef double height = min(a.bottom, b.bottom) - max(a.top, b.top)
    return width * height / (area(a) + area(b) - width * height) if (width > 0) & (height > 0) else 0


cdef void suppress_sample(void* shared, int64_t sample, char* scratch) noexcept nogil:
    cdef Suppression p = (<const Suppression*>(<Call*>shared).params)[0]
    cdef char** operands = (<Call*>shared).operands
    cdef const Box* boxes = <const Box*>operands[0] + sample * p.count
    cdef const int64_t* classes = <const int64_t*>operands[1] + sample * p.count
    cdef uint8_t* kept = <uint8_t*>operands[3] + sample * p.count
    cdef int64_t i, j, end = p.count, found = 0
    memcpy(kept, operands[2] + sample * p.count, p.count)
    while end and not kept[end - 1]:
        end -= 1
    for i in range(end):
        if not kept[i]:
            continue
        found += 1
        if found == p.limit:
            memset(kept + i + 1, 0, end - i - 1)
            return
        for j in range(i + 1, end):
            if kept[j] and classes[i] == classes[j] and overlap(boxes + i, boxes + j) > p.threshold:
                kept[j] = False


cdef int run_suppression(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Suppression*>params).batch, suppress_sample, &call)
    return 0


def suppress(int64_t batch, int64_t count, double threshold, int64_t limit):
    """Operands: float64 corners (batch, count, 4); then int64 classes, bool eligible and bool out, (batch, count)."""
    cdef Launch launch = new_launch(run_suppression, sizeof(Suppression), 0.5 * batch * count * count)
    (<Suppression*>launch.params)[0] = Suppression(batch, count, limit, threshold)
    return launch


cdef void match_sample(void* shared, int64_t sample, char* scratch) noexcept nogil:
    cdef Matching p = (<const Matching*>(<Call*>shared).params)[0]
    cdef int64_t** operands = <int64_t**>(<Call*>shared).operands
    cdef int64_t size = p.rows * p.columns, i, row, column, found = 0
    cdef const int64_t* ranking = operands[0] + sample * size
    cdef int64_t* column_of = operands[1] + sample * p.rows
    cdef int64_t* row_of = operands[2] + sample * p.columns
    memset(column_of, 0xFF, p.rows * sizeof(int64_t))
    memset(row_of, 0xFF, p.columns * sizeof(int64_t))
    for i in range(size):
        if <uint64_t>ranking[i] >= <uint64_t>size:
            continue
        row, column = ranking[i] // p.columns, ranking[i] % p.columns
        if column_of[row] < 0 and row_of[column] < 0:
            column_of[row], row_of[column], found = column, row, found + 1
            if found == p.limit or found == min(p.rows, p.columns):
                return


cdef int run_matching(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Matching*>params).batch, match_sample, &call)
    return 0


def match(int64_t batch, int64_t rows, int64_t columns, int64_t limit):
    """Operands, all int64: ranking (batch, rows * columns), out (batch, rows), out (batch, columns)."""
    cdef Launch launch = new_launch(run_matching, sizeof(Matching), 3.0 * batch * rows * columns)
    (<Matching*>launch.params)[0] = Matching(batch, rows, columns, limit)
    return launch
