#pragma once
#include <stdint.h>

#include "isa.h"

/* Passes that treat all pixels alike see several as one row of `period` items, which fills whole vectors whatever the
 * number of channels. Arrays over the channels are repeated to that length. */
typedef struct {
    int64_t height, width, channels, pixels, period;
    int64_t pool_height, pool_width; /* 0 without pooling */
    double eps;
    int relu;
} NormShape;

/* y = (x - center) scale + shift, and dx = dy scale + (x - center) slope + offset. */
enum { CENTER, SCALE, SHIFT, SLOPE, OFFSET, COEFFICIENTS };

typedef struct {
    const NormShape *shape;
    void *x, *gamma, *beta, *mean, *var, *y, *picked, *index, *dy, *dx, *dgamma, *dbeta;
    void *coefficients; /* COEFFICIENTS arrays of `period` items */
    int finite;         /* no y can be NaN */
} NormData;

/* Set the two arrays of `period` sums for the pixels from `first` to `end`. */
typedef void (*NormSums)(const NormData *data, int64_t first, int64_t end, double *sums);
/* Write the output for a range of pixels or, with pooling, of bands: the rows of an image that share their windows. */
typedef void (*NormApply)(const NormData *data, int64_t first, int64_t end);

/* The steps of one direction, in order. `conclude` gets the sums of all chunks, one after the other. */
typedef struct {
    void (*prepare)(NormData *data);
    NormSums sum;
    void (*conclude)(NormData *data, double *sums, int64_t chunks);
    NormApply apply, apply_pooled;
} NormSteps;

typedef struct {
    NormSteps forward, backward;
} NormalizationLoops;

typedef struct {
    const NormalizationLoops *by_dtype[2];
} NormalizationTable;

DECLARE_FOR_EACH_ISA(NormalizationTable, normalization)
