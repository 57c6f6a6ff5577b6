/* The register tile of all 4-byte elements, and the loop that covers a block with it. */
#pragma once
#include "gemm.h"
#include "partial.h"
#include "words.h"

/* A tile is 6 rows of 2 vectors, or of 4. With its vectors of B and one broadcast of A, it takes 15 of 16 registers,
 * or 29 of 32. Six rows are few enough to each have a pointer, so A is read where it lies. */
#define VECTORS (REGISTERS / 8)
#define WIDTH (VECTORS * LANES)
#define CACHE_LINE 64
#define CACHED_ELEMENTS (64 << 10) /* a smaller block of A is likely to be in L2 already */

typedef enum { STRIDED, GATHERED, DEPTHWISE } Mode; /* how A is addressed */

/* Upcoming memory without gaps is fetched from the innermost loop, at most a line for every term. In a burst, the
 * requests would outnumber the core's miss buffers, and stall it. */
typedef struct {
    const char *next;
    int64_t step; /* bytes, or 0 for no fetching */
} Trickle;

static Trickle trickle_of(const Block *block) {
    if (!block->upcoming_bytes || block->upcoming_run) return (Trickle){0};
    const int64_t tiles = (block->rows + TILE_ROWS - 1) / TILE_ROWS * ((block->columns + WIDTH - 1) / WIDTH);
    const int64_t terms = tiles * block->depth;
    return (Trickle){block->upcoming, terms ? smaller((block->upcoming_bytes + terms - 1) / terms, CACHE_LINE) : 0};
}

/* Add one term of the depth to each sum of a tile. */
INLINE void add_term(Vector sums[TILE_ROWS][VECTORS], const float *const *a, int64_t offset, const float *b,
                     const int rows, const int vectors, const Mode mode, const Kind kind) {
    Vector right[VECTORS];
    EACH(v, vectors) right[v] = load(b + v * LANES);
    EACH(r, rows) {
        EACH(v, vectors) {
            Vector left = mode == DEPTHWISE ? load(a[r] + offset + v * LANES) : splat_word(a[r] + offset);
            sums[r][v] = add_products(kind, left, right[v], sums[r][v]);
        }
#if defined(ISA_NEON)
        __asm__ volatile(""); /* or GCC hoists every row's load, and spills sums to make room */
#endif
    }
}

/* Compute one strip of `rows` rows, from `column` to `end`, in tiles of `vectors` vectors. */
INLINE void multiply_strip(const Block *block, int64_t row, int64_t column, int64_t end, Trickle *trickle,
                           const int rows, const int vectors, const Mode mode, const Kind kind) {
    const int gathered = mode != STRIDED;
    const float *a[TILE_ROWS], *panel = (const float *)block->b + column / WIDTH * block->b_panel;
    float *c[TILE_ROWS];
    EACH(r, rows) {
        a[r] = (const float *)block->a + (gathered ? block->row_offsets[row + r] : (row + r) * block->a_row);
        c[r] = (float *)block->c + (gathered ? block->c_offsets[row + r] : (row + r) * block->c_row);
    }
    const int64_t a_step = block->a_step, b_step = block->b_step, depth = block->depth;
    const int64_t *step_offsets = block->step_offsets;
    const int fetches_a = a_step == 1 && block->rows * depth > CACHED_ELEMENTS;

    for (; column < end; column += WIDTH, panel += block->b_panel) {
        Vector sums[TILE_ROWS][VECTORS];
        EACH(r, rows) {
            EACH(v, vectors) {
                sums[r][v] = (Vector){0};
                if (v * sizeof(Vector) % CACHE_LINE == 0) __builtin_prefetch(c[r] + column + v * LANES, 1);
            }
        }
        if (block->addend) EACH(r, rows) EACH(v, vectors) {
            if (v * sizeof(Vector) % CACHE_LINE == 0)
                __builtin_prefetch((char *)(c[r] + column + v * LANES) + block->addend);
        }
        if (mode == STRIDED && fetches_a && column < depth) /* each tile asks for its share of the next strip */
            EACH(r, rows) EACH(v, vectors) {
                if (v * sizeof(Vector) % CACHE_LINE == 0)
                    __builtin_prefetch(a[r] + TILE_ROWS * block->a_row + column + v * LANES, 0, 2);
            }
        const float *b = panel;
        if (mode != DEPTHWISE && trickle->step && (gathered || a_step == 1)) { /* a stride takes a register too many */
            const char *next = trickle->next;
            const int64_t step = trickle->step;
            _Pragma("GCC unroll 1") for (int64_t k = 0; k < depth; k++, b += b_step, next += step) {
                __builtin_prefetch(next, 0, 2);
                add_term(sums, a, gathered ? step_offsets[k] : k, b, rows, vectors, mode, kind);
            }
            trickle->next = next;
        } else {
            int64_t offset = 0;
            _Pragma("GCC unroll 2") for (int64_t k = 0; k < depth; k++, b += b_step, offset += a_step) {
                if (gathered) offset = step_offsets[k] + (mode == DEPTHWISE ? column : 0);
                add_term(sums, a, offset, b, rows, vectors, mode, kind);
            }
        }

        const int64_t last = end - column - (vectors - 1) * LANES; /* only the last vector can be short */
#define FOR_EACH_SUM(statement)                                                        \
    EACH(r, rows) EACH(v, vectors) {                                                   \
        const int64_t j = column + v * LANES, count = v == vectors - 1 ? last : LANES; \
        statement;                                                                     \
    }
        if (block->accumulate) FOR_EACH_SUM(sums[r][v] = add_sums(kind, sums[r][v], load_first(c[r] + j, count)))
        if (has_integer_sums(kind) && block->scale)
            FOR_EACH_SUM(sums[r][v] = as_floats(sums[r][v]) * load_first((const float *)block->scale + j, count))
        if (block->bias) FOR_EACH_SUM(sums[r][v] += load_first((const float *)block->bias + j, count))
        if (block->addend) FOR_EACH_SUM(sums[r][v] += load_first((float *)((char *)(c[r] + j) + block->addend), count))
        if (block->relu) EACH(r, rows) EACH(v, vectors) sums[r][v] = rectify(sums[r][v], block->ceiling);
        FOR_EACH_SUM(store_first(c[r] + j, sums[r][v], count))
    }
}

typedef void (*Strip)(const Block *block, int64_t row, int64_t column, int64_t end, Trickle *trickle);
typedef Strip Strips[TILE_ROWS][VECTORS][3];

/* The height of the next strip, by the rows left. Under four rows, too few sums hide the latency of an FMA. */
static const int LAST_STRIPS[3 * TILE_ROWS + 1] = {0, 1, 2, 3, 4, 5, 6, 4, 4, 5, 6, 6, 6, 5, 6, 6, 6, 6, 6};

static void multiply_by(const Strips strips, const Block *block) {
    const Mode mode = block->depthwise ? DEPTHWISE : block->row_offsets ? GATHERED : STRIDED;
    const int64_t whole = block->columns / WIDTH * WIDTH, edge = (block->columns - whole + LANES - 1) / LANES;
    const char *upcoming = block->upcoming;
    Trickle trickle = trickle_of(block);
    for (int64_t row = 0, rows, fetched = 0, run = 0; row < block->rows; row += rows) {
        const int64_t left = block->rows - row;
        rows = left > 3 * TILE_ROWS ? TILE_ROWS : LAST_STRIPS[left];
        for (; block->upcoming_run && fetched * block->rows < block->upcoming_bytes * (row + rows); fetched += CACHE_LINE) {
            __builtin_prefetch(upcoming + fetched, 0, 2);
            if ((run += CACHE_LINE) == block->upcoming_run) upcoming += block->upcoming_gap, run = 0;
        }
        if (whole) strips[rows - 1][VECTORS - 1][mode](block, row, 0, whole, &trickle);
        if (edge) strips[rows - 1][edge - 1][mode](block, row, whole, block->columns, &trickle);
    }
}

#define FOR_EACH_HEIGHT(X, kind, v) X(kind, 1, v) X(kind, 2, v) X(kind, 3, v) X(kind, 4, v) X(kind, 5, v) X(kind, 6, v)
#if VECTORS == 2
#define FOR_EACH_TILE(X, kind) FOR_EACH_HEIGHT(X, kind, 1) FOR_EACH_HEIGHT(X, kind, 2)
#else
#define FOR_EACH_TILE(X, kind) \
    FOR_EACH_HEIGHT(X, kind, 1) FOR_EACH_HEIGHT(X, kind, 2) FOR_EACH_HEIGHT(X, kind, 3) FOR_EACH_HEIGHT(X, kind, 4)
#endif
#define DEFINE_STRIP(mode, kind, r, v)                                                                  \
    static void kind##_##mode##_##r##x##v(const Block *block, int64_t row, int64_t column, int64_t end, \
                                          Trickle *trickle) {                                           \
        multiply_strip(block, row, column, end, trickle, r, v, mode, kind);                             \
    }
#define LIST_STRIP(mode, kind, r, v) [r - 1][v - 1][mode] = kind##_##mode##_##r##x##v,
#define DEFINE_DENSE(...) DEFINE_STRIP(STRIDED, __VA_ARGS__) DEFINE_STRIP(GATHERED, __VA_ARGS__)
#define LIST_DENSE(...) LIST_STRIP(STRIDED, __VA_ARGS__) LIST_STRIP(GATHERED, __VA_ARGS__)
#define DEFINE_WITH_DEPTHWISE(...) DEFINE_DENSE(__VA_ARGS__) DEFINE_STRIP(DEPTHWISE, __VA_ARGS__)
#define LIST_WITH_DEPTHWISE(...) LIST_DENSE(__VA_ARGS__) LIST_STRIP(DEPTHWISE, __VA_ARGS__)

/* Define multiply_KIND, for the modes DENSE or WITH_DEPTHWISE. */
#define DEFINE_MULTIPLY(kind, modes)                                      \
    FOR_EACH_TILE(DEFINE_##modes, kind)                                   \
    static void multiply_##kind(const Block *block) {                     \
        static const Strips strips = {FOR_EACH_TILE(LIST_##modes, kind)}; \
        multiply_by(strips, block);                                       \
    }
