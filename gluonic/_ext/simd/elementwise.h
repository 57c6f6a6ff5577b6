#pragma once
#include <stdint.h>

#include "isa.h"

enum { MAX_FUNCTIONS = 96, DTYPES = 13 };

/* out[i] = f(x[i], y[i], z[i]) for i < n. `out` may be the very memory of an argument of the same width. */
typedef void (*Loop)(int64_t n, void *out, const void *x, const void *y, const void *z);

/* Copy a matrix. Each side has two strides, in bytes. */
typedef void (*BlockCopy)(int64_t rows, int64_t columns, char *to, const int64_t *to_strides, const char *from,
                          const int64_t *from_strides);

typedef struct {
    const char *name; /* NULL after the last function */
    int arity, predicate;
    double cost;
} FunctionRecord;

/* Functions are numbered as in the scalar table, and dtypes by their codes. The records, and the loops that do not
 * touch float32, are only in the baseline's table. */
typedef struct {
    FunctionRecord records[MAX_FUNCTIONS];
    Loop functions[MAX_FUNCTIONS][DTYPES];
    Loop casts[DTYPES][DTYPES];
    Loop fills[9], copies[9]; /* by item size */
    BlockCopy copy_block[9];
} ElementwiseLoops;

DECLARE_FOR_EACH_ISA(ElementwiseLoops, elementwise)
