#pragma once
#include <stdint.h>

#include "isa.h"

typedef struct {
    /* Add each of `count` rows of updates to its row of `out`, if that lies in [first, end). Negative indices wrap. */
    void (*add_rows)(const void *updates, const int64_t *indices, int64_t count, int64_t n, int64_t inner,
                     int64_t first, int64_t end, void *out);
} IndexingLoops;

typedef struct {
    const IndexingLoops *by_dtype[4];
} IndexingTable;

DECLARE_FOR_EACH_ISA(IndexingTable, indexing)
