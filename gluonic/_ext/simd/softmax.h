#pragma once
#include <stdint.h>

#include "isa.h"

enum { SOFTMAX, LOG_SOFTMAX, SOFTMAX_GRADIENT, LOG_SOFTMAX_GRADIENT, PICKED, PICKED_GRADIENT, SOFTMAX_KINDS };
enum { MAX_GROUP = 64 };

/* Process `rows` rows of n items, at most MAX_GROUP, from row `first` on. `operands` are those of the launch. */
typedef void (*RowLoop)(char **operands, int64_t first, int rows, int64_t n);

typedef struct {
    RowLoop by_kind[SOFTMAX_KINDS];
} SoftmaxLoops;

typedef struct {
    const SoftmaxLoops *by_dtype[2];
} SoftmaxTable;

DECLARE_FOR_EACH_ISA(SoftmaxTable, softmax)
