#include "pooling.h"

#include "vector.h"

typedef struct {
    int64_t first, end;
} Range;

INLINE int64_t window_start(PoolAxis axis, int64_t output) { return output * axis.stride - axis.pad; }

/* The places in an output's window that lie inside the input. */
INLINE Range window_taps(PoolAxis axis, int64_t output) {
    int64_t start = window_start(axis, output);
    return (Range){start < 0 ? -start : 0, axis.in - start < axis.kernel ? axis.in - start : axis.kernel};
}

/* The outputs whose windows hold an input. */
INLINE Range covering_outputs(PoolAxis axis, int64_t input) {
    int64_t padded = input + axis.pad, end = padded / axis.stride + 1;
    int64_t first = padded < axis.kernel ? 0 : (padded - axis.kernel) / axis.stride + 1;
    return (Range){first, end < axis.out ? end : axis.out};
}

#define EACH(name, range) for (int64_t name = (range).first; name < (range).end; name++)

#define TEMPLATE "pooling_loops.h"
#include "each_dtype.h"

const PoolingTable FOR_ISA(pooling) = {EACH_DTYPE};
