/* The transforms of Winograd's method for 3x3 filters, on channels-last float32 with at least MAX_LANES channels.
 *
 * Along each axis a tile has 4 outputs, and takes 6 points, or has 3 and takes the first 5 of them.
 * Both kinds share the transformed weights, so tiles can cover an image exactly. A transformed array has one plane for
 * each pair of points, with a row for each tile that uses that pair. Strides count elements. */
#pragma once
#include <stdint.h>

#include "isa.h"

enum { POINTS = 6, PLANES = POINTS * POINTS, TAPS = 9 };

/* Planes and tiles both come in four kinds: they have the sixth point across (1), down (2), both (3) or neither. */
static inline int plane_kind(int plane) { return 2 * (plane / POINTS == POINTS - 1) + (plane % POINTS == POINTS - 1); }

typedef struct {
    int64_t input, output; /* the first pixel of each; that of the input may lie in the padding */
    int32_t rows[4];       /* in each kind of plane */
    int kind;
    unsigned inside_down, inside_across; /* a bit for each row and column of the input that is not padding */
} Tile;

typedef struct {
    float *data;
    int64_t row, pixel;
} Image;

typedef struct {
    float *data;
    int64_t plane, row;
} Planes;

typedef struct {
    void (*transform_inputs)(Planes to, Image from, const Tile *tiles, int64_t count, int64_t channels);
    /* `addend`, unless 0, leads from each output to a number to add to it. */
    void (*restore_outputs)(Image to, Planes from, const Tile *tiles, int64_t count, int64_t channels,
                            const float *bias, int64_t addend, int relu, float ceiling);
    /* The transpose of restore_outputs. */
    void (*transform_gradients)(Planes to, Image from, const Tile *tiles, int64_t count, int64_t channels);
    /* `filters` is rows x TAPS x pitch. Here and below, columns are read and written in whole vectors. */
    void (*transform_weights)(Planes to, const float *filters, int64_t pitch, int64_t rows, int64_t columns,
                              int flipped);
    /* The transpose of transform_weights. */
    void (*restore_weights)(float *filters, Planes from, int64_t rows, int64_t columns);
} WinogradKernels;

DECLARE_FOR_EACH_ISA(WinogradKernels, winograd)
