/* Depthwise 3x3 convolution of channels-last float32 with at least MAX_LANES channels. */
#pragma once
#include <stdint.h>

#include "isa.h"

enum { BAND_ROWS = 2 };

/* One or two rows of the output. */
typedef struct {
    const float *image, *filters, *bias; /* filters has a row of channels for each tap; bias may be NULL */
    float *output;
    int64_t height, width, channels; /* of the image */
    int64_t top, left;               /* where the first window begins; negative in the padding */
    int64_t rows, columns;
    int64_t tap_step; /* elements between taps; negative for flipped filters */
    int stride, relu;
    float ceiling; /* of the ReLU */
} Band;

typedef struct {
    void (*convolve_band)(const Band *band);
} DepthwiseKernels;

DECLARE_FOR_EACH_ISA(DepthwiseKernels, depthwise)
