/* Products of words: 4 bytes that hold several consecutive terms of a sum. Sums are float32 or int32. Whatever they
 * hold, words and sums travel as Vectors, and so share the tile, the packing and the blocking of float32. */
#pragma once
#include "gemm.h"
#include "vector.h"

#if defined(__SSE2__)
#include <immintrin.h>
#endif

typedef uint32_t Words __attribute__((vector_size(4 * LANES)));

INLINE int has_integer_sums(Kind kind) { return kind == BYTES || kind == SHORTS; }

INLINE Vector splat_word(const float *word) {
    uint32_t bits; /* arithmetic on the way could quieten what looks like a signalling NaN */
    __builtin_memcpy(&bits, word, sizeof bits);
    return (Vector)(bits + (Words){0});
}

INLINE Vector add_sums(Kind kind, Vector a, Vector b) {
    return has_integer_sums(kind) ? (Vector)((Mask)a + (Mask)b) : a + b;
}

INLINE Vector as_floats(Vector integers) { return __builtin_convertvector((Mask)integers, Vector); }

/* The signed number in some bits of each word. */
INLINE Mask field(Vector words, int first, int bits) { return (Mask)((Words)words << (32 - first - bits)) >> (32 - bits); }

INLINE Vector add_products(Kind kind, Vector a, Vector b, Vector sums) {
    if (kind == FLOATS) return multiply_add(a, b, sums);
#if defined(ISA_AVX512) /* by name, since the rest of this file must not use these extensions */
    if (kind == BYTES) __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    if (kind == SHORTS) __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    if (kind == BFLOAT16S) __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#elif defined(ISA_AVX2) /* its product of bytes saturates, so it has only SHORTS */
    /* Left to itself, GCC reorders these exact sums, and runs out of registers. */
    __asm__("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16((__m256i)a, (__m256i)b)));
    return sums;
#else
    if (kind == BFLOAT16S) {
        sums = multiply_add((Vector)((Words)a >> 16 << 16), (Vector)((Words)b >> 16 << 16), sums);
        return multiply_add((Vector)((Words)a << 16), (Vector)((Words)b << 16), sums);
    }
#if defined(__SSE2__)
    if (kind == SHORTS) return add_sums(kind, sums, (Vector)_mm_madd_epi16((__m128i)a, (__m128i)b));
#endif
    const int bits = kind == BYTES ? 8 : 16;
    Mask total = (Mask)sums;
    for (int first = 0; first < 32; first += bits)
        total += (kind == BYTES ? field(a, first, bits) & 255 : field(a, first, bits)) * field(b, first, bits);
    return (Vector)total;
#endif
}
