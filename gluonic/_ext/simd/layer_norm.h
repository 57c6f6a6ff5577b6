#pragma once
#include <stdint.h>

#include "isa.h"

/* Both process `rows` rows of n items. `sums` gets these rows' share of the gradients of gamma and then of beta. */
typedef struct {
    void (*forward)(const void *x, const void *gamma, const void *beta, void *y, int64_t rows, int64_t n, double eps);
    void (*backward)(const void *grad, const void *x, const void *gamma, void *dx, void *sums, int64_t rows, int64_t n,
                     double eps);
} LayerNormLoops;

typedef struct {
    const LayerNormLoops *by_dtype[2];
} LayerNormTable;

DECLARE_FOR_EACH_ISA(LayerNormTable, layer_norm)
