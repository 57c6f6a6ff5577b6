#pragma once
#include <stdint.h>

#include "isa.h"

enum { MAX_POOL, POOL_TAKE, SUM_POOL, MAX_UNPOOL, SUM_UNPOOL, POOLING_KINDS };

typedef struct {
    int64_t in, out, kernel, stride, pad;
} PoolAxis;

typedef struct {
    PoolAxis depth, height, width;
    int64_t channels;
    int wide; /* positions in a window need int32 */
} Pooling;

/* Write the rows (of width x channels) from `first` to `end` of the last operand, counted over batch, depth and
 * height. `operands` are those of the launch. */
typedef void (*PoolLoop)(const Pooling *pooling, char **operands, int64_t first, int64_t end);

typedef struct {
    PoolLoop by_kind[POOLING_KINDS];
} PoolingLoops;

typedef struct {
    const PoolingLoops *by_dtype[2];
} PoolingTable;

DECLARE_FOR_EACH_ISA(PoolingTable, pooling)
