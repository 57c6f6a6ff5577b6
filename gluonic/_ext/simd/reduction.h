#pragma once
#include <stdint.h>

#include "isa.h"

enum { SUM, PRODUCT, MAXIMUM, MINIMUM, ALL, ANY }; /* the last two give 0 or 1 */

typedef struct {
    /* Reduce each of `rows` consecutive runs of n items. */
    void (*reduce_rows)(int kind, const void *x, int64_t rows, int64_t n, void *out);
    /* Reduce each of `width` columns over n rows, `stride` items apart. `spare` has room for 64 rows of `width`. */
    void (*reduce_columns)(int kind, const void *x, int64_t n, int64_t width, int64_t stride, void *out, void *spare);
    /* Given the extremes of the same runs or columns, find where each first occurs. */
    void (*find_in_rows)(const void *x, int64_t rows, int64_t n, const void *extremes, int64_t *out);
    void (*find_in_columns)(const void *x, int64_t n, int64_t width, int64_t stride, const void *extremes,
                            int64_t *out);
} ReductionLoops;

typedef struct {
    const ReductionLoops *by_dtype[4];
} ReductionTable;

DECLARE_FOR_EACH_ISA(ReductionTable, reduction)
