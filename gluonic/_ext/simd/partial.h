/* What the register tiles of products and convolutions are written with. */
#pragma once
#include "loop_hints.h"
#include "vector.h"

/* A loop to unroll completely. Given a factor instead, Clang unrolls before inlining has made the count constant. */
#if defined(__clang__)
#define EACH(index, count) _Pragma("clang loop unroll(full)") for (int index = 0; index < (count); index++)
#else
#define EACH(index, count) UNROLLED for (int index = 0; index < (count); index++)
#endif

INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

#if defined(ISA_AVX2)
INLINE __m256i first_lanes(int64_t count) { return (__m256i)((Mask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count); }
#endif

/* Load or store the first `count` lanes, or all if it is more, touching nothing beyond. Other lanes load as zero. */
INLINE Vector load_first(const float *from, int64_t count) {
    if (__builtin_expect(count >= LANES, 1)) return load(from);
#if defined(ISA_AVX512)
    return _mm512_maskz_loadu_ps((1u << count) - 1, from);
#elif defined(ISA_AVX2)
    return _mm256_maskload_ps(from, first_lanes(count));
#else
    Vector value = {0};
    for (int lane = 0; lane < LANES - 1; lane++)
        if (lane < count) value[lane] = from[lane];
    return value;
#endif
}

INLINE void store_first(float *to, Vector value, int64_t count) {
    if (__builtin_expect(count >= LANES, 1)) {
        store(to, value);
        return;
    }
#if defined(ISA_AVX512)
    _mm512_mask_storeu_ps(to, (1u << count) - 1, value);
#elif defined(ISA_AVX2)
    _mm256_maskstore_ps(to, first_lanes(count), value);
#else
    for (int lane = 0; lane < LANES - 1; lane++)
        if (lane < count) to[lane] = value[lane];
#endif
}
