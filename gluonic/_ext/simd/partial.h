/* Loads and stores of the first `count` lanes of a vector, which touch no memory beyond them. A count above LANES
 * means all of them. Lanes that are not loaded are zero. */
#pragma once
#include "vector.h"

#define UNROLLED _Pragma("GCC unroll 16")

INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

#if defined(ISA_AVX2)
INLINE __m256i first_lanes(int64_t count) { return (__m256i)((Mask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count); }
#endif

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
