/* The microkernels of matrix products, on which convolutions are built too. Strides count elements. */
#pragma once
#include <stdint.h>

#include "isa.h"

enum { TILE_ROWS = 6, MAX_LANES = 16 };
enum {
    MAX_DEPTH = 256,   /* of a block: six rows of A this long stay in L1 while B streams past */
    COPIED_STRIPS = 8, /* of an A whose rows are not contiguous, at a time */
    COPIED_ROWS = COPIED_STRIPS * TILE_ROWS,
    STRIP_PITCH = MAX_DEPTH * TILE_ROWS + 16, /* the spare cache line puts the strips in different sets */
};

/* What 4 bytes of a factor hold: a float, 4 bytes (unsigned in A, signed in B), 2 int16, or 2 bfloat16. */
typedef enum { FLOATS, BYTES, SHORTS, BFLOAT16S, KINDS } Kind;

/* C = relu((A B + C) scale + bias + addend), where all but the product is optional. Every element of A B is summed
 * from zero in the order of the depth, so its bits do not depend on how the operands are laid out or cut into blocks. */
typedef struct {
    int64_t rows, columns, depth;
    const char *a;
    int64_t a_row, a_step;
    const char *b; /* panels of `panel_width` columns, whose rows can be read up to a whole number of vectors */
    int64_t b_panel, b_step;
    char *c;
    int64_t c_row;
    const char *scale; /* a float for each column, which turns integer sums into floats, or NULL */
    const char *bias;  /* one for each column, or NULL */
    int64_t addend;    /* bytes from C to a matrix of the same layout, or 0 */
    int accumulate, relu;
    double ceiling; /* of the ReLU */
    /* If not NULL, these replace a_row, a_step and c_row: A[i][k] is a[row_offsets[i] + step_offsets[k]]. */
    const int64_t *row_offsets, *step_offsets, *c_offsets;
    /* With offsets only: each column j has an A of its own, j elements further on, which is read in whole vectors. */
    int depthwise;
    /* Memory that the caller needs next. It is fetched bit by bit, while the product keeps the core busy. */
    const char *upcoming;
    int64_t upcoming_bytes;
    int64_t upcoming_run, upcoming_gap; /* if not 0: so many bytes at a time, whole cache lines, between gaps */
} Block;

typedef struct {
    const char *data;
    int64_t row, column; /* strides */
} Matrix;

/* What the blocked algorithms need of an element type. */
typedef struct {
    int64_t itemsize, lanes, panel_width;
    void (*multiply)(const Block *block);
    /* Copy to a matrix whose rows are contiguous. */
    void (*copy)(char *to, int64_t to_row, Matrix from, int64_t rows, int64_t columns);
    /* Copy to consecutive panels of rows x panel_width, and pad the last vector of each row with zeros. */
    void (*pack)(char *to, Matrix from, int64_t rows, int64_t columns);
    /* Sum `count` vectors that lie `stride` apart, in order. */
    void (*sum)(char *to, const char *from, int64_t stride, int64_t count, int64_t length);
} Arithmetic;

typedef struct {
    Arithmetic by_kind[KINDS]; /* `multiply` is NULL for a kind that this instruction set leaves to a lesser one */
    Arithmetic float64, int64;
    /* sums += matrix vector, where either stride of the matrix is 1. Both layouts give the same bits: term k goes to
     * partial sum k % lanes, and those are added in order. `partials` has room for MAX_LANES x rows. */
    void (*multiply_vector)(float *sums, Matrix matrix, const float *vector, int64_t rows, int64_t depth,
                            float *partials);
    /* Copy the first COPIED_ROWS rows of a column-major A, or fewer, to dense strips of TILE_ROWS rows. The column
     * after the last may be overwritten. */
    void (*pack_strips)(float *strips, const float *a, int64_t a_column, int64_t rows, int64_t columns);
} GemmKernels;

DECLARE_FOR_EACH_ISA(GemmKernels, gemm)
