#include "reduction.h"

/* Run a statement with `known`, a constant equal to `kind`, so that each kind gets a loop of its own. */
#define SPECIALIZE(kind, known, ...)                                     \
    switch (kind) {                                                      \
        case SUM: { const int known = SUM; __VA_ARGS__; break; }         \
        case PRODUCT: { const int known = PRODUCT; __VA_ARGS__; break; } \
        case MAXIMUM: { const int known = MAXIMUM; __VA_ARGS__; break; } \
        case ALL: { const int known = ALL; __VA_ARGS__; break; }         \
        case ANY: { const int known = ANY; __VA_ARGS__; break; }         \
        default: { const int known = MINIMUM; __VA_ARGS__; }             \
    }

#pragma GCC diagnostic ignored "-Wtautological-compare" /* the test for NaN, on integers */

#define LOWEST _Generic((Item)0, int64_t: INT64_MIN, uint64_t: 0, default: -INFINITY)
#define HIGHEST _Generic((Item)0, int64_t: INT64_MAX, uint64_t: UINT64_MAX, default: INFINITY)

#define WITH_INTEGERS
#define TEMPLATE "reduction_loops.h"
#include "each_dtype.h"

const ReductionTable FOR_ISA(reduction) = {EACH_DTYPE};
