#include "gemm.h"

#include "gemm_tile.h"

DEFINE_MULTIPLY(FLOATS, WITH_DEPTHWISE)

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

#if defined(ISA_AVX512) || defined(ISA_BASELINE)
#define FOR_EACH_KIND_OF_WORD(X) X(BYTES) X(SHORTS) X(BFLOAT16S)
#elif defined(ISA_AVX2)
#define FOR_EACH_KIND_OF_WORD(X) X(SHORTS)
#else
#define FOR_EACH_KIND_OF_WORD(X)
#endif
#define DEFINE_WORDS(kind) DEFINE_MULTIPLY(kind, DENSE)
#define LIST_ARITHMETIC(kind) [kind] = {sizeof(float), LANES, WIDTH, multiply_##kind, copy, pack, sum},
FOR_EACH_KIND_OF_WORD(DEFINE_WORDS)

const GemmKernels FOR_ISA(gemm) = {
    {LIST_ARITHMETIC(FLOATS) FOR_EACH_KIND_OF_WORD(LIST_ARITHMETIC)},
    PLAIN_ARITHMETIC(float64),
    PLAIN_ARITHMETIC(int64),
    multiply_vector,
    pack_strips,
};
