#include "gemm.h"

#include "partial.h"

/* A tile is 6 rows of 2 vectors, or of 4. With its vectors of B and one broadcast of A, it takes 15 of 16 registers,
 * or 29 of 32. Six rows are few enough to each have a pointer, so A is read where it lies. */
#define VECTORS (REGISTERS / 8)
#define WIDTH (VECTORS * LANES)
#define CACHE_LINE 64
#define CACHED_ELEMENTS (64 << 10) /* a smaller block of A is likely to be in L2 already */

typedef enum { STRIDED, GATHERED, DEPTHWISE } Mode; /* how A is addressed */

/* Compute one strip of `rows` rows, from `column` to `end`, in tiles of `vectors` vectors. */
INLINE void multiply_strip(const Block *block, int64_t row, int64_t column, int64_t end, const int rows,
                           const int vectors, const Mode mode) {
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
        int64_t offset = 0;
        _Pragma("GCC unroll 2") for (int64_t k = 0; k < depth; k++, b += b_step, offset += a_step) {
            Vector right[VECTORS];
            EACH(v, vectors) right[v] = load(b + v * LANES);
            if (gathered) offset = step_offsets[k] + (mode == DEPTHWISE ? column : 0);
            EACH(r, rows) {
                EACH(v, vectors) {
                    Vector left = mode == DEPTHWISE ? load(a[r] + offset + v * LANES) : splat(a[r][offset]);
                    sums[r][v] = multiply_add(left, right[v], sums[r][v]);
                }
#if defined(ISA_NEON)
                __asm__ volatile(""); /* or GCC hoists every row's load, and spills sums to make room */
#endif
            }
        }

        const int64_t last = end - column - (vectors - 1) * LANES; /* only the last vector can be short */
#define FOR_EACH_SUM(statement)                                                        \
    EACH(r, rows) EACH(v, vectors) {                                                   \
        const int64_t j = column + v * LANES, count = v == vectors - 1 ? last : LANES; \
        statement;                                                                     \
    }
        if (block->accumulate) FOR_EACH_SUM(sums[r][v] += load_first(c[r] + j, count))
        if (block->bias) FOR_EACH_SUM(sums[r][v] += load_first((const float *)block->bias + j, count))
        if (block->addend) FOR_EACH_SUM(sums[r][v] += load_first((float *)((char *)(c[r] + j) + block->addend), count))
        if (block->relu) EACH(r, rows) EACH(v, vectors) sums[r][v] = rectify(sums[r][v], block->ceiling);
        FOR_EACH_SUM(store_first(c[r] + j, sums[r][v], count))
    }
}

typedef void (*Strip)(const Block *block, int64_t row, int64_t column, int64_t end);

#define FOR_EACH_HEIGHT(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v)
#if VECTORS == 2
#define FOR_EACH_TILE(X) FOR_EACH_HEIGHT(X, 1) FOR_EACH_HEIGHT(X, 2)
#else
#define FOR_EACH_TILE(X) FOR_EACH_HEIGHT(X, 1) FOR_EACH_HEIGHT(X, 2) FOR_EACH_HEIGHT(X, 3) FOR_EACH_HEIGHT(X, 4)
#endif
#define DEFINE_STRIP(mode, r, v)                                                                 \
    static void mode##_##r##x##v(const Block *block, int64_t row, int64_t column, int64_t end) { \
        multiply_strip(block, row, column, end, r, v, mode);                                     \
    }
#define DEFINE_STRIPS(r, v) DEFINE_STRIP(STRIDED, r, v) DEFINE_STRIP(GATHERED, r, v) DEFINE_STRIP(DEPTHWISE, r, v)
#define LIST_STRIPS(r, v) [r - 1][v - 1] = {STRIDED_##r##x##v, GATHERED_##r##x##v, DEPTHWISE_##r##x##v},
FOR_EACH_TILE(DEFINE_STRIPS)
static const Strip STRIPS[TILE_ROWS][VECTORS][3] = {FOR_EACH_TILE(LIST_STRIPS)};

/* The height of the next strip, by the rows left. Under four rows, too few sums hide the latency of an FMA. */
static const int LAST_STRIPS[3 * TILE_ROWS + 1] = {0, 1, 2, 3, 4, 5, 6, 4, 4, 5, 6, 6, 6, 5, 6, 6, 6, 6, 6};

static void multiply(const Block *block) {
    const Mode mode = block->depthwise ? DEPTHWISE : block->row_offsets ? GATHERED : STRIDED;
    const int64_t whole = block->columns / WIDTH * WIDTH, edge = (block->columns - whole + LANES - 1) / LANES;
    const char *upcoming = block->upcoming;
    for (int64_t row = 0, rows, fetched = 0, run = 0; row < block->rows; row += rows) {
        const int64_t left = block->rows - row;
        rows = left > 3 * TILE_ROWS ? TILE_ROWS : LAST_STRIPS[left];
        for (; fetched * block->rows < block->upcoming_bytes * (row + rows); fetched += CACHE_LINE) {
            __builtin_prefetch(upcoming + fetched, 0, 2);
            if ((run += CACHE_LINE) == block->upcoming_run) upcoming += block->upcoming_gap, run = 0;
        }
        if (whole) STRIPS[rows - 1][VECTORS - 1][mode](block, row, 0, whole);
        if (edge) STRIPS[rows - 1][edge - 1][mode](block, row, whole, block->columns);
    }
}

/* to[i][j] = from[j][i] for i below 4 and j below TURNED. */
#if defined(ISA_AVX2) || defined(ISA_AVX512)
#define TURNED 8
INLINE void transpose_tile(float *to, int64_t to_row, const float *from, int64_t from_row) {
    __m256 rows[4]; /* loading halves does the only step that crosses them */
    EACH(j, 4) {
        __m256 low = _mm256_castps128_ps256(_mm_loadu_ps(from + j * from_row));
        rows[j] = _mm256_insertf128_ps(low, _mm_loadu_ps(from + (j + 4) * from_row), 1);
    }
    __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]), high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
    __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]), high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
    _mm256_storeu_ps(to, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(to + to_row, _mm256_shuffle_ps(low01, low23, 0xEE));
    _mm256_storeu_ps(to + 2 * to_row, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(to + 3 * to_row, _mm256_shuffle_ps(high01, high23, 0xEE));
}
#else
#define TURNED 4
typedef float Quad __attribute__((vector_size(16), aligned(4)));
#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (int32_t __attribute__((vector_size(16)))){__VA_ARGS__})
#endif
INLINE void transpose_tile(float *to, int64_t to_row, const float *from, int64_t from_row) {
    Quad rows[4];
    EACH(j, 4) rows[j] = *(const Quad *)(from + j * from_row);
    Quad low02 = SHUFFLE(rows[0], rows[2], 0, 4, 1, 5), high02 = SHUFFLE(rows[0], rows[2], 2, 6, 3, 7);
    Quad low13 = SHUFFLE(rows[1], rows[3], 0, 4, 1, 5), high13 = SHUFFLE(rows[1], rows[3], 2, 6, 3, 7);
    *(Quad *)to = SHUFFLE(low02, low13, 0, 4, 1, 5);
    *(Quad *)(to + to_row) = SHUFFLE(low02, low13, 2, 6, 3, 7);
    *(Quad *)(to + 2 * to_row) = SHUFFLE(high02, high13, 0, 4, 1, 5);
    *(Quad *)(to + 3 * to_row) = SHUFFLE(high02, high13, 2, 6, 3, 7);
}
#endif

static void copy(char *to_bytes, int64_t to_row, Matrix from, int64_t rows, int64_t columns) {
    float *to = (float *)to_bytes;
    const float *data = (const float *)from.data;
    if (from.column == 1) {
        for (int64_t i = 0; i < rows; i++, to += to_row, data += from.row) {
            int64_t j = 0;
            for (; j + LANES <= columns; j += LANES) store(to + j, load(data + j));
            if (j < columns) store_first(to + j, load_first(data + j, columns - j), columns - j);
        }
        return;
    }
    if (from.row == 1 && rows >= 4 && columns >= TURNED) { /* the last tiles overlap their neighbours */
        for (int64_t column = 0; column < columns; column += TURNED) {
            const int64_t j = smaller(column, columns - TURNED);
            for (int64_t row = 0; row < rows; row += 4) {
                const int64_t i = smaller(row, rows - 4);
                /* Four tiles use up a cache line of each source row, so each asks for a quarter of the next rows. */
                EACH(r, TURNED / 4)
                    __builtin_prefetch(data + (j + TURNED + row / 4 % 4 + 4 * r) * from.column + row / 16 * 16);
                transpose_tile(to + i * to_row + j, to_row, data + j * from.column + i, from.column);
            }
        }
        return;
    }
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++) to[i * to_row + j] = data[i * from.row + j * from.column];
}

static void pack(char *to_bytes, Matrix from, int64_t rows, int64_t columns) {
    float *to = (float *)to_bytes;
    if (from.column == 1) {
        for (int64_t i = 0; i < rows; i++) {
            const float *source = (const float *)from.data + i * from.row;
            float *packed = to + i * WIDTH;
            int64_t j = 0;
            for (; j + WIDTH <= columns; j += WIDTH, packed += rows * WIDTH) {
                UNROLLED for (int v = 0; v < WIDTH; v += LANES) {
                    if (v * sizeof(float) % CACHE_LINE == 0) __builtin_prefetch(source + 4 * from.row + j + v);
                    store(packed + v, load(source + j + v));
                }
            }
            for (; j < columns; j += LANES, packed += LANES) store(packed, load_first(source + j, columns - j));
        }
        return;
    }
    for (int64_t column = 0; column < columns; column += WIDTH, to += rows * WIDTH) {
        const int64_t width = smaller(WIDTH, columns - column);
        if (width % LANES)
            for (int64_t i = 0; i < rows; i++) store(to + i * WIDTH + width / LANES * LANES, (Vector){0});
        Matrix panel = {from.data + column * from.column * (int64_t)sizeof(float), from.row, from.column};
        copy((char *)to, WIDTH, panel, rows, width);
    }
}

static void pack_strips(float *strips, const float *a, int64_t a_column, int64_t rows, int64_t columns) {
    typedef float Eight __attribute__((vector_size(32), aligned(4))); /* two too many, but one move */
    for (int64_t column = 0; column < columns; column++, strips += TILE_ROWS, a += a_column) {
        EACH(line, 3) __builtin_prefetch(a + 8 * a_column + 16 * line + 15);
        EACH(strip, COPIED_STRIPS) {
            float *to = strips + strip * STRIP_PITCH;
            const int first = strip * TILE_ROWS;
            if (first + 8 > rows) {
                EACH(r, TILE_ROWS) if (first + r < rows) to[r] = a[first + r];
                continue;
            }
            *(Eight *)to = *(const Eight *)(a + first);
        }
    }
}

static void sum(char *to, const char *from, int64_t stride, int64_t count, int64_t length) {
    for (int64_t j = 0; j < length; j += LANES) {
        Vector total = {0};
        for (int64_t i = 0; i < count; i++) total += load_first((const float *)from + i * stride + j, length - j);
        store_first((float *)to + j, total, length - j);
    }
}

INLINE void dot_rows(float *sums, const float *matrix, int64_t stride, const float *vector, int64_t depth,
                     const int rows) {
    Vector partials[8] = {0};
    for (int64_t k = 0; k < depth; k += LANES) {
        const Vector factor = load_first(vector + k, depth - k);
        EACH(r, rows)
            partials[r] = multiply_add(load_first(matrix + r * stride + k, depth - k), factor, partials[r]);
    }
    EACH(r, rows) {
        float total = 0;
        EACH(lane, LANES) total += partials[r][lane];
        sums[r] += total;
    }
}

/* Add `terms` columns of the matrix, which lie LANES apart and so belong to the same partial sums. */
INLINE void add_columns(float *partials, const float *matrix, int64_t stride, const float *vector, int64_t rows,
                        const int terms) {
    Vector factors[4];
    EACH(t, terms) factors[t] = splat(vector[t * LANES]);
    for (int64_t i = 0; i < rows; i += LANES) {
        Vector partial = load(partials + i);
        EACH(t, terms)
            partial = multiply_add(load_first(matrix + t * LANES * stride + i, rows - i), factors[t], partial);
        store(partials + i, partial);
    }
}

static void multiply_vector(float *sums, Matrix matrix, const float *vector, int64_t rows, int64_t depth,
                            float *partials) {
    const float *data = (const float *)matrix.data;
    int64_t i = 0, k = 0;
    if (matrix.column == 1) {
        for (; i + 8 <= rows; i += 8) dot_rows(sums + i, data + i * matrix.row, matrix.row, vector, depth, 8);
        for (; i < rows; i++) dot_rows(sums + i, data + i * matrix.row, matrix.row, vector, depth, 1);
        return;
    }
    const int64_t pitch = (rows + LANES - 1) / LANES * LANES, stride = matrix.column;
    __builtin_memset(partials, 0, LANES * pitch * sizeof(float));
    for (; k + 4 * LANES <= depth; k += 4 * LANES)
        for (int lane = 0; lane < LANES; lane++)
            add_columns(partials + lane * pitch, data + (k + lane) * stride, stride, vector + k + lane, rows, 4);
    for (; k < depth; k++) add_columns(partials + k % LANES * pitch, data + k * stride, stride, vector + k, rows, 1);
    sum((char *)partials, (const char *)partials, pitch, LANES, rows);
    for (; i < rows; i++) sums[i] += partials[i];
}

#define PLAIN_WIDTH (LANES / 2)
#define PLAIN_ARITHMETIC(type) {8, PLAIN_WIDTH, PLAIN_WIDTH, multiply_##type, copy_##type, pack_##type, sum_##type}

#define Element double
#define PLAIN(name) name##_float64
#include "gemm_plain.h"

#define Element int64_t /* -fwrapv makes it wrap */
#define PLAIN(name) name##_int64
#include "gemm_plain.h"

const GemmKernels FOR_ISA(gemm) = {
    {sizeof(float), LANES, WIDTH, multiply, copy, pack, sum},
    PLAIN_ARITHMETIC(float64),
    PLAIN_ARITHMETIC(int64),
    multiply_vector,
    pack_strips,
};
