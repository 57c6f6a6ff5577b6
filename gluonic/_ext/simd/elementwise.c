#include "elementwise.h"

#include <string.h>

#include "float_math.h"
#include "loop_hints.h"
#include "special_math.h"

#define READ(Type, name) __attribute__((unused)) Type name = ((const Type *)name##s)[i]
#define WRITE(Type, ...) ((Type *)out)[i] = (__VA_ARGS__)
#define LOOP(name, Type, ...)                                                                \
    static void name(int64_t n, void *out, const void *xs, const void *ys, const void *zs) { \
        __attribute__((unused)) typedef Type T;                                              \
        INDEPENDENT for (int64_t i = 0; i < n; i++) { __VA_ARGS__ }                          \
    }

/* For a function that is ours only where `guard` holds, and libm's elsewhere. Most runs need none of libm. */
#define GUARDED_LOOP(name, guard, ours, libm)                                                \
    static void name(int64_t n, void *out, const void *xs, const void *ys, const void *zs) { \
        __attribute__((unused)) typedef float T;                                             \
        int all_ours = 1;                                                                    \
        for (int64_t i = 0; i < n; i++) all_ours &= guard;                                   \
        if (all_ours) {                                                                      \
            INDEPENDENT for (int64_t i = 0; i < n; i++) ours;                                \
        } else {                                                                             \
            for (int64_t i = 0; i < n; i++) guard ? ours : libm;                             \
        }                                                                                    \
    }

/* Sine and cosine. Results are at most 1, so the angles left over for libm stand out among them. */
#define ANGLE_LOOP(name, quarters, fallback)                                                                \
    static void name(int64_t n, void *results, const void *xs, const void *y, const void *z) {              \
        float *out = results;                                                                               \
        int left_over = 0;                                                                                  \
        INDEPENDENT for (int64_t i = 0; i < n; i++) out[i] = shifted_sin(((const float *)xs)[i], quarters); \
        for (int64_t i = 0; i < n; i++) left_over |= fabsf(out[i]) > MAX_ANGLE;                             \
        for (int64_t i = 0; left_over && i < n; i++)                                                        \
            if (fabsf(out[i]) > MAX_ANGLE) out[i] = fallback(out[i]);                                       \
    }

/* The generator leaves out the loops that are written here. */
ANGLE_LOOP(loop_sin_float32, 0, sinf)
ANGLE_LOOP(loop_cos_float32, 1, cosf)

/* Most powers are squares, their slopes, or roots. */
static void loop_power_float32(int64_t n, void *results, const void *xs, const void *ys, const void *z) {
    const float *x = xs, *y = ys, first = n ? y[0] : 0;
    float *out = results;
    int differs = first != 2 && first != 1 && first != 0.5f;
    for (int64_t i = differs ? n : 0; i < n; i++) differs |= y[i] != first;
    if (differs) {
        INDEPENDENT for (int64_t i = 0; i < n; i++) out[i] = pow_float32(x[i], y[i]);
    } else if (first == 0.5f) {
        INDEPENDENT for (int64_t i = 0; i < n; i++) out[i] = to_the_half(x[i]);
    } else if (first == 2) {
        INDEPENDENT for (int64_t i = 0; i < n; i++) out[i] = x[i] * x[i];
    } else {
        memmove(out, x, n * sizeof(float));
    }
}

static void loop_float16_to_float32(int64_t n, void *out, const void *x, const void *y, const void *z) {
    int64_t i = 0;
#if defined(__F16C__)
    for (; i + 8 <= n; i += 8)
        _mm256_storeu_ps((float *)out + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)x + i / 8)));
#endif
    for (; i < n; i++) ((float *)out)[i] = float_from_float16(((const uint16_t *)x)[i]);
}

static void loop_float32_to_float16(int64_t n, void *out, const void *x, const void *y, const void *z) {
    int64_t i = 0;
#if defined(__F16C__)
    for (; i + 8 <= n; i += 8)
        _mm_storeu_si128((__m128i_u *)out + i / 8,
                         _mm256_cvtps_ph(_mm256_loadu_ps((const float *)x + i), _MM_FROUND_TO_NEAREST_INT));
#endif
    for (; i < n; i++) ((uint16_t *)out)[i] = float16_from_float(((const float *)x)[i]);
}

#include "scalar_loops.h"

enum { BYTES = sizeof(Vector) };

INLINE void copy_row(char *to, const char *from, int64_t bytes) {
    typedef char Bytes __attribute__((vector_size(BYTES), aligned(1)));
    for (int64_t done = 0; done < bytes - BYTES; done += BYTES) *(Bytes *)(to + done) = *(const Bytes *)(from + done);
    *(Bytes *)(to + bytes - BYTES) = *(const Bytes *)(from + bytes - BYTES);
}

/* Short rows are the point of copy_block: they cost a store or two each, and no call. */
#define MOVERS(size, Item)                                                                                 \
    static void fill_##size(int64_t n, void *out, const void *x, const void *y, const void *z) {           \
        Item item = *(const Item *)x;                                                                      \
        for (int64_t i = 0; i < n; i++) ((Item *)out)[i] = item;                                           \
    }                                                                                                      \
    static void copy_##size(int64_t n, void *out, const void *x, const void *y, const void *z) {           \
        memmove(out, x, n * size);                                                                         \
    }                                                                                                      \
    static void copy_block_##size(int64_t rows, int64_t columns, char *to, const int64_t *to_strides,      \
                                  const char *from, const int64_t *from_strides) {                         \
        typedef Item Items __attribute__((vector_size(BYTES), aligned(1)));                                \
        int64_t to_row = to_strides[0], to_step = to_strides[1], bytes = columns * size;                   \
        int64_t from_row = from_strides[0], from_step = from_strides[1];                                   \
        if (to_step == size && from_step == size && bytes >= BYTES) {                                      \
            for (; rows; rows--, to += to_row, from += from_row) copy_row(to, from, bytes);                \
        } else if (to_step == size && from_step == 0 && (bytes >= BYTES || to_row == bytes)) {             \
            /* A row shorter than a vector spills into those after it, which are written later. */         \
            for (; rows * bytes >= BYTES; rows--, to += to_row, from += from_row) {                        \
                Items items = (Items){0} + *(const Item *)from;                                            \
                for (int64_t done = bytes - BYTES; done > 0; done -= BYTES) *(Items *)(to + done) = items; \
                *(Items *)to = items;                                                                      \
            }                                                                                              \
        }                                                                                                  \
        for (; rows; rows--, to += to_row, from += from_row)                                               \
            for (int64_t i = 0; i < columns; i++)                                                          \
                *(Item *)(to + i * to_step) = *(const Item *)(from + i * from_step);                       \
    }

MOVERS(1, uint8_t)
MOVERS(2, uint16_t)
MOVERS(4, uint32_t)
MOVERS(8, uint64_t)

#define BY_SIZE(name) {[1] = name##_1, [2] = name##_2, [4] = name##_4, [8] = name##_8}

const ElementwiseLoops FOR_ISA(elementwise) = {
    .fills = BY_SIZE(fill), .copies = BY_SIZE(copy), .copy_block = BY_SIZE(copy_block), TUNED_ENTRIES BASELINE_ENTRIES};
