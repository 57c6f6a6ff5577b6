/* A vector of floats as wide as the instruction set being compiled, over the GCC and Clang vector extensions. */
#pragma once
#include <stdint.h>

#include "isa.h"

#if defined(ISA_AVX512)
#include <immintrin.h>
#define LANES 16
#define REGISTERS 32
#elif defined(ISA_AVX2)
#include <immintrin.h>
#define LANES 8
#define REGISTERS 16
#elif defined(ISA_NEON)
#include <arm_neon.h>
#define LANES 4
#define REGISTERS 32
#else
#define LANES 4
#define REGISTERS 16
#endif

#define INLINE static inline __attribute__((always_inline))

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef int32_t Mask __attribute__((vector_size(4 * LANES))); /* what comparing two vectors gives */
typedef float UnalignedVector __attribute__((vector_size(4 * LANES), aligned(4)));

INLINE Vector load(const float *from) { return *(const UnalignedVector *)from; }
INLINE void store(float *to, Vector value) { *(UnalignedVector *)to = value; }
INLINE Vector splat(float value) { return value - (Vector){0}; } /* subtracting keeps the sign of -0 */
INLINE Vector blend(Mask mask, Vector yes, Vector no) { return (Vector)((mask & (Mask)yes) | (~mask & (Mask)no)); }

/* min(max(x, 0), ceiling), where NaN stays NaN. */
INLINE Vector rectify(Vector x, float ceiling) {
    return (Vector)(~(x <= 0) & (Mask)blend(x > ceiling, splat(ceiling), x));
}

/* a * b + c, rounded once where the instruction set can. The compiler never contracts on its own. */
INLINE Vector multiply_add(Vector a, Vector b, Vector c) {
#if defined(ISA_AVX512)
    return _mm512_fmadd_ps(a, b, c);
#elif defined(ISA_AVX2)
    return _mm256_fmadd_ps(a, b, c);
#elif defined(ISA_NEON)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}
