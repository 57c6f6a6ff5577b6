#include "sampling.h"

#include "float_math.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

/* One 32-bit word in each 64-bit lane, which is how processors multiply them in full. The high halves are ignored. */
typedef uint64_t Words __attribute__((vector_size(sizeof(Vector))));
enum { BLOCKS = LANES / 2, STREAMS = 2 }; /* independent streams hide the multiplier's latency */

INLINE Words widening_multiply(Words words, uint32_t factor) {
    __attribute__((unused)) Words factors = (Words){0} + factor;
#if defined(ISA_AVX512)
    return (Words)_mm512_mul_epu32((__m512i)words, (__m512i)factors);
#elif defined(ISA_AVX2)
    return (Words)_mm256_mul_epu32((__m256i)words, (__m256i)factors);
#elif defined(__SSE2__)
    return (Words)_mm_mul_epu32((__m128i)words, (__m128i)factors);
#elif defined(ISA_NEON)
    return (Words)vmull_n_u32(vmovn_u64((uint64x2_t)words), factor);
#else
    return (words & UINT32_MAX) * factor;
#endif
}

static void philox(const uint64_t *state, uint64_t first_block, int64_t blocks, void *bits) {
    enum { ROUNDS = 10 };
    Words keys[ROUNDS][2], numbers, call = (Words){0} + state[1];
    for (int round = 0; round < ROUNDS; round++) {
        keys[round][0] = (Words){0} + (state[0] + (uint32_t)round * 0x9E3779B9);
        keys[round][1] = (Words){0} + ((state[0] >> 32) + (uint32_t)round * 0xBB67AE85);
    }
    /* Even lanes hold the first half of the blocks, so that pairing neighbouring lanes puts the output in order. */
    for (int lane = 0; lane < BLOCKS; lane++) numbers[lane] = first_block + lane / 2 + lane % 2 * BLOCKS / 2;
    for (float *out = bits; blocks > 0; blocks -= STREAMS * BLOCKS) {
        Words a[STREAMS], b[STREAMS], c[STREAMS], d[STREAMS];
        UNROLLED for (int s = 0; s < STREAMS; s++, numbers += BLOCKS)
            a[s] = numbers, b[s] = numbers >> 32, c[s] = call, d[s] = call >> 32;
        UNROLLED for (int round = 0; round < ROUNDS; round++) {
            UNROLLED for (int s = 0; s < STREAMS; s++) {
                Words first = widening_multiply(a[s], 0xD2511F53), second = widening_multiply(c[s], 0xCD9E8D57);
                a[s] = second >> 32 ^ (b[s] ^ keys[round][0]), b[s] = second;
                c[s] = first >> 32 ^ (d[s] ^ keys[round][1]), d[s] = first;
            }
        }
        UNROLLED for (int s = 0; s < STREAMS; s++) {
            Words low = (a[s] & UINT32_MAX) | b[s] << 32, high = (c[s] & UINT32_MAX) | d[s] << 32, whole;
            UNROLLED for (int odd = 0; odd < 2; odd++, out += LANES) {
                UNROLLED for (int lane = 0; lane < BLOCKS; lane++)
                    whole[lane] = (lane % 2 ? high : low)[lane / 2 * 2 + odd];
                store(out, (Vector)whole);
            }
        }
    }
}

static void uniform_float32(const void *bits, int64_t n, const uint64_t *span, void *out) {
    INDEPENDENT for (int64_t i = 0; i < n; i++)
        ((float *)out)[i] = (int32_t)(((const uint32_t *)bits)[i] >> 8) * 0x1p-24f;
}

INLINE double fraction(uint64_t bits) { return (int64_t)(bits >> 11) * 0x1p-53; }

static void uniform_float64(const void *bits, int64_t n, const uint64_t *span, void *out) {
    for (int64_t i = 0; i < n; i++) ((double *)out)[i] = fraction(((const uint64_t *)bits)[i]);
}

/* Box and Muller's transform. The angle is drawn within a quarter turn, and two more bits choose the quarter. */
INLINE void normal_pair(const uint32_t *bits, float *first, float *second) {
    float radius = sqrtf(-2 * log_float32(((int32_t)(bits[0] >> 1) + 0.5f) * 0x1p-31f));
    float angle = (int32_t)(bits[1] << 2) * (float)(M_PI / 4 * 0x1p-31);
    radius = float_from_bits(bits_of_float(radius) ^ (bits[1] & 0x80000000));
    *first = radius * pick(bits[1] >> 30 & 1, small_sin(angle), small_cos(angle));
    *second = radius * pick(bits[1] >> 30 & 1, small_cos(angle), small_sin(angle));
}

static void normal_float32(const void *bits, int64_t n, const uint64_t *span, void *samples) {
    const uint32_t *words = bits;
    float *out = samples, unused;
    INDEPENDENT for (int64_t i = 0; i < n / 2; i++) normal_pair(words + 2 * i, out + 2 * i, out + 2 * i + 1);
    if (n % 2) normal_pair(words + n - 1, out + n - 1, &unused);
}

static void normal_float64(const void *bits, int64_t n, const uint64_t *span, void *samples) {
    const uint64_t *words = bits;
    double *out = samples;
    for (int64_t i = 0; i < n; i += 2) {
        double radius = sqrt(-2 * log(1 - fraction(words[i]))), angle = 2 * M_PI * fraction(words[i + 1]);
        out[i] = radius * cos(angle);
        if (i + 1 < n) out[i + 1] = radius * sin(angle);
    }
}

/* 128 bits keep the bias below 2^-64, for any span. */
static void integers(const void *bits, int64_t n, const uint64_t *span, void *out) {
    const uint64_t *words = bits, limit = *span;
    for (int64_t i = 0; i < n; i++)
        ((uint64_t *)out)[i] = ((unsigned __int128)words[2 * i + 1] * limit + scale_bits(words[2 * i], limit)) >> 64;
}

const SamplingLoops FOR_ISA(sampling) = {
    philox, {uniform_float32, uniform_float64}, {normal_float32, normal_float64}, integers};
