/* Elementary functions of a float. They have no branches and no tables, so loops over them vectorize, and a loop's
 * scalar tail gives the same bits as its body. The polynomials are minimax fits, rounded to float. */
#pragma once
#include <float.h>
#include <math.h>

#include "../portable/conversions.h"
#include "vector.h"
#include "loop_hints.h"

INLINE float madd(float a, float b, float c) {
#if defined(ISA_BASELINE)
    return a * b + c;
#else
    return __builtin_fmaf(a, b, c);
#endif
}

INLINE float horner(float x, const float *coefficients, int count) {
    float sum = coefficients[0];
    UNROLLED for (int i = 1; i < count; i++) sum = madd(sum, x, coefficients[i]);
    return sum;
}

/* The coefficients start with the highest power's. */
#define POLYNOMIAL(x, ...) horner(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

/* yes or no, by masks: given `?:`, compilers tend to copy the arithmetic that follows into both arms. */
INLINE float pick(int condition, float yes, float no) {
    uint32_t mask = -(uint32_t)condition;
    return float_from_bits((mask & bits_of_float(yes)) | (~mask & bits_of_float(no)));
}

#define LN2_HIGH 0.693359375f /* so short that its product with any exponent is exact */
#define LN2_LOW -2.12194440e-4f
#define LOG2_E 1.44269504f

INLINE float power_of_two(int32_t n) { return float_from_bits((uint32_t)(n + 127) << 23); }

INLINE double wide_power_of_two(int32_t n) {
    return (union { uint64_t bits; double value; }){(uint64_t)(uint32_t)(n + 1023) << 52}.value;
}

INLINE float ldexp_float32(float x, int32_t n) { return x * wide_power_of_two(n > 300 ? 300 : n < -300 ? -300 : n); }

/* Return the q, between -0.3 and 0.42, and the n for which exp(x) = (1 + q) 2^n. */
INLINE float split_exp(float x, int32_t *n) {
    const float rounder = 0x1.8p23f; /* adding it leaves the nearest integer in the low bits */
    float shifted = madd(x, LOG2_E, rounder), whole = shifted - rounder;
    float r = madd(whole, -LN2_LOW, madd(whole, -LN2_HIGH, x));
    *n = (int32_t)(bits_of_float(shifted) - bits_of_float(rounder));
    return madd(r * r, POLYNOMIAL(r, 0.0013870646f, 0.008366259f, 0.041667435f, 0.16666546f, 0.49999997f), r);
}

INLINE float exp_float32(float x) {
    int32_t n;
    float q = split_exp(pick(x > 89, 89, x), &n);
    int32_t held_back = ((int32_t)bits_of_float(x) >> 31 & -64) + 32; /* 2^n itself may be out of range */
    float scale = power_of_two(n - held_back);
    return pick(x < -104, 0, madd(q, scale, scale)) * power_of_two(held_back);
}

/* Cheaper than exp, as nothing can overflow. */
INLINE float exp_nonpositive_float32(float x) {
    int32_t n;
    float q = split_exp(x, &n), scale = power_of_two(n + 32);
    return pick(x < -104, 0, madd(q, scale, scale)) * 0x1p-32f;
}

INLINE float expm1_float32(float x) {
    int32_t n;
    float q = split_exp(pick(x > 89, 89, pick(x < -20, -20, x)), &n);
    float half_scale = power_of_two(n - 1); /* 2^128 itself would overflow */
    return pick(fabsf(x) < 0x1p-25f, x, 2 * madd(half_scale, q, half_scale - 0.5f));
}

INLINE float tanh_float32(float x) {
    int32_t n;
    float q = split_exp(2 * pick(fabsf(x) > 10, 10, fabsf(x)), &n);
    float grown = madd(power_of_two(n), q, power_of_two(n) - 1); /* exp(2|x|) - 1 */
    return copysignf(grown / (grown + 2), x);
}

/* exp(|x|) - 1, in double since sinh and cosh overflow later than exp does. */
INLINE double wide_growth(float x) {
    int32_t n;
    float q = split_exp(pick(fabsf(x) > 90, 90, fabsf(x)), &n);
    return wide_power_of_two(n) * q + (wide_power_of_two(n) - 1);
}

INLINE float sinh_float32(float x) {
    double grown = wide_growth(x);
    return copysignf((grown + grown / (grown + 1)) / 2, x);
}

INLINE float cosh_float32(float x) {
    double power = wide_growth(x) + 1;
    return (power + 1 / power) / 2;
}

/* For a positive finite x = m 2^e, with m between sqrt(1/2) and sqrt(2): return m, and e. */
INLINE float split_mantissa(float x, float *e) {
    const uint32_t root_half = 0x3F3504F3;
    int denormal = x < FLT_MIN;
    uint32_t offset = bits_of_float(x * pick(denormal, 0x1p23f, 1)) - root_half;
    *e = (float)((int32_t)offset >> 23) - pick(denormal, 23, 0);
    return float_from_bits((offset & 0x7FFFFF) + root_half);
}

/* Likewise, but return log(m). */
INLINE float split_log(float x, float *e) {
    float f = split_mantissa(x, e) - 1;
    float curve = POLYNOMIAL(f, -0.07624563f, 0.12910962f, -0.13245289f, 0.14180936f, -0.16608667f, 0.20002007f,
                             -0.25001603f, 0.33333325f, -0.49999988f);
    return madd(f * f, curve, f);
}

/* `logarithm` where x is positive and finite, and elsewhere what every logarithm gives. */
INLINE float within_log_domain(float x, float logarithm) {
    return pick(x > 0, pick(x == INFINITY, x, logarithm), pick(x == 0, -INFINITY, NAN));
}

INLINE float log_float32(float x) {
    float e, fraction = split_log(x, &e);
    return within_log_domain(x, madd(e, LN2_HIGH, madd(e, LN2_LOW, fraction)));
}

INLINE float log2_float32(float x) {
    float e, fraction = split_log(x, &e);
    return within_log_domain(x, madd(fraction, LOG2_E, e));
}

INLINE float log1p_float32(float x) {
    float sum = 1 + x, e, fraction = split_log(sum, &e);
    float lost = (x - (sum - 1)) / sum; /* what rounding the sum took from the logarithm */
    return copysignf(within_log_domain(sum, madd(e, LN2_HIGH, madd(e, LN2_LOW, lost) + fraction)), x);
}

/* From 2^28 on, asinh and acosh are log(2 x), whose argument might overflow. */
INLINE float log_of_sum(float x, double less_one) {
    return log1p_float32(pick(x > 0x1p28f, x, less_one)) + pick(x > 0x1p28f, M_LN2, 0);
}

INLINE float asinh_float32(float x) {
    double size = fabsf(x);
    return copysignf(log_of_sum(fabsf(x), size + size * size / (1 + sqrt(1 + size * size))), x);
}

INLINE float acosh_float32(float x) {
    double excess = x - 1.0;
    return pick(x < 1, NAN, log_of_sum(x, excess + sqrt(excess * (excess + 2))));
}

INLINE float atanh_float32(float x) {
    double size = fabsf(x);
    return copysignf(log1p_float32(2 * size / (1 - size)) / 2, x);
}

/* To about ten digits. */
INLINE double wide_log2(float size) {
    float e;
    double m = split_mantissa(size, &e), s = (m - 1) / (m + 1), z = s * s;
    e = pick(size == 0, -INFINITY, pick(size < INFINITY, e, size));
    double series = 1 + z * (1. / 3 + z * (1. / 5 + z * (1. / 7 + z * (1. / 9 + z * (1. / 11)))));
    return e + 2 * M_LOG2E * s * series;
}

/* The product of the exponent and the short first part of log10(2) is exact, so that powers of ten come out whole. */
INLINE float log10_float32(float x) {
    float e, fraction = split_log(x, &e);
    float small = madd(fraction, 0.4342944622f, madd(fraction, 1.9699272e-8f, e * 4.605038981e-6f));
    return within_log_domain(x, madd(e, 0.301025390625f, small));
}

/* 2^(y log2(size)). The exponent needs more digits than the result has, so this works in double. */
INLINE float positive_power(float size, double y) {
    double exponent = y * wide_log2(size);
    exponent = exponent > 200 ? 200 : exponent;
    exponent = exponent < -200 ? -200 : exponent;
    const double rounder = 0x1.8p52 + 1023; /* leaves the nearest integer, biased, in the low bits */
    union { double value; uint64_t bits; } scale = {exponent + rounder};
    double r = (exponent - (scale.value - rounder)) * M_LN2;
    scale.bits <<= 52;
    double tail = 1. / 24 + r * (1. / 120 + r * (1. / 720 + r * (1. / 5040 + r * (1. / 40320))));
    return (1 + r * (1 + r * (0.5 + r * (1. / 6 + r * tail)))) * scale.value;
}

/* Newton's method on the inverse root, which needs no division, from a guess made of a third of the exponent. */
INLINE float cbrt_float32(float x) {
    int is_tiny = fabsf(x) < 0x1p-60f;
    float size = fabsf(x) * pick(is_tiny, 0x1p72f, 0.125f);
    float inverse = float_from_bits(0x54A21D2A - (int32_t)((float)(int32_t)bits_of_float(size) * (1.f / 3)));
    UNROLLED for (int step = 0; step < 2; step++)
        inverse = madd(inverse * (1.f / 3), 1 - size * inverse * inverse * inverse, inverse);
    float slope = inverse * inverse, root = size * slope;
    root = madd(madd(-root * root, root, size), slope * (1.f / 3), root);
    return pick((x == 0) | !(fabsf(x) < INFINITY), x, copysignf(root * pick(is_tiny, 0x1p-24f, 2), x));
}

INLINE float to_the_half(float x) { return pick(x == -INFINITY, INFINITY, sqrtf(x) + 0); }

INLINE float pow_float32(float x, float y) {
    float size = fabsf(x), small = pick(fabsf(y) < 0x1p24f, y, 0); /* a larger y is an even integer */
    int32_t whole = (int32_t)small;
    int is_whole = (float)whole == small;
    float power = pick((size == 1) & (y == y), 1, positive_power(size, y));
    power = float_from_bits(bits_of_float(power) ^ (bits_of_float(x) & (uint32_t)(whole & is_whole) << 31));
    power = pick(y == 2, x * x, pick(y == 0.5f, to_the_half(x), power)); /* the bits of the loop's shortcuts */
    return pick((y == 0) | (x == 1), 1, pick((x < 0) & (x > -INFINITY) & !is_whole, NAN, power));
}

INLINE float erf_float32(float x) {
    float size = pick(fabsf(x) > 4, 4, fabsf(x));
    float slope = POLYNOMIAL(size * size, 7.806903e-05f, -0.0007997853f, 0.005187162f, -0.026853347f, 0.11283579f,
                             -0.37612626f, 0.12837917f);
    float log_tail = POLYNOMIAL(size - 1, 9.6969874e-05f, -0.0015061275f, 0.0094845295f, -0.041279294f, -0.8431687f,
                                -2.638963f, -1.8496056f);
    int32_t n;
    float tail = 1 + split_exp(log_tail, &n);
    return copysignf(pick(size < 1, madd(size, slope, size), madd(-tail, power_of_two(n), 1)), x);
}

/* The standard normal distribution, to an absolute error of 1e-7. The polynomial is the logarithm of both tails. */
INLINE float normal_cdf_float32(float x) {
    float size = pick(fabsf(x) > 14, 14, fabsf(x));
    float tail = 0.5f * exp_nonpositive_float32(size * POLYNOMIAL(size, -1.0685951e-06f, 1.7141014e-05f, -8.395636e-05f,
                                                                  -0.00019509681f, 0.005013581f, -0.03645819f,
                                                                  -0.31827974f, -0.79788697f));
    return pick(x < 0, tail, 1 - tail);
}

INLINE float normal_pdf_float32(float x) { return 0.39894228f * exp_nonpositive_float32(-0.5f * x * x); }

/* For angles of at most a little over pi/4. */
INLINE float small_sin(float x) {
    return madd(x * (x * x), POLYNOMIAL(x * x, -0.00019517995f, 0.008332188f, -0.16666655f), x);
}

INLINE float small_cos(float x) { return POLYNOMIAL(x * x, 2.4430661e-05f, -0.0013887301f, 0.041666646f, -0.5f, 1); }

/* sin(x + quarters pi/2) for |x| up to MAX_ANGLE. Any other x comes back unchanged, for the caller to pass to libm. */
#define MAX_ANGLE 8192
INLINE float shifted_sin(float x, uint32_t quarters) {
    const float rounder = 0x1.8p23f;
    float shifted = madd(x, (float)M_2_PI, rounder);
    double turns = shifted - rounder;
    float angle = (x - turns * 0x1.921fb544p0) - turns * 0x1.0b4611a626331p-34; /* pi/2, in two parts */
    quarters += bits_of_float(shifted);
    float value = pick(quarters & 1, small_cos(angle), copysignf(small_sin(angle), angle));
    return pick(fabsf(x) <= MAX_ANGLE, float_from_bits(bits_of_float(value) ^ (quarters & 2) << 30), x);
}

/* For |x| up to MAX_ANGLE, by the continued fraction. */
INLINE float tan_float32(float x) {
    const float rounder = 0x1.8p23f;
    float shifted = madd(x, (float)M_2_PI, rounder);
    double turns = shifted - rounder;
    double angle = (x - turns * 0x1.921fb544p0) - turns * 0x1.0b4611a626331p-34, z = angle * angle;
    double rise = angle * (135135 - z * (17325 - z * (378 - z))), run = 135135 - z * (62370 - z * (3150 - z * 28));
    return pick(bits_of_float(shifted) & 1, -run / rise, rise / run);
}

/* The angle of the point (x, y), from that of a slope of at most tan(pi/8). */
INLINE float atan2_float32(float y, float x) {
    int is_steep = fabsf(y) > fabsf(x), is_even = fabsf(y) == fabsf(x);
    float low = pick(is_steep, fabsf(x), fabsf(y)), high = pick(is_steep, fabsf(y), fabsf(x));
    int is_turned = (is_even & (low != 0)) | (low > 0.41421357f * high);
    double turn = pick(is_turned, 1, 0);
    int is_exact = is_even | ((high == INFINITY) & (low == low));
    float slope = pick(is_exact, 0, (low - turn * high) / (high + turn * low)), z = slope * slope;
    float bend = POLYNOMIAL(z, 1.f / 17, -1.f / 15, 1.f / 13, -1.f / 11, 1.f / 9, -1.f / 7, 1.f / 5, -1.f / 3);
    int is_behind = bits_of_float(x) >> 31;
    double eighths = pick(is_steep, 2, pick(is_behind, 4, 0)), sense = pick(is_steep ^ is_behind, -1, 1);
    return copysignf((eighths + sense * turn) * M_PI_4 + sense * ((double)slope + slope * z * bend), y);
}

#define HALF_PI_HIGH 1.57079637f
#define HALF_PI_LOW -4.37113883e-8f

/* quarters pi/2 + head + tail, where the tail is small. */
INLINE float turned(float quarters, float head, float tail) {
    return madd(quarters, HALF_PI_HIGH, head) + madd(quarters, HALF_PI_LOW, tail);
}

INLINE float atan_float32(float x) {
    int is_steep = fabsf(x) > 1;
    float slope = pick(is_steep, -1 / fabsf(x), fabsf(x)), z = slope * slope;
    float bend = POLYNOMIAL(z, -0.0017934722f, 0.010913983f, -0.03117677f, 0.0579566f, -0.08403397f,
                            0.109521694f, -0.1426424f, 0.19998547f, -0.333333f);
    return copysignf(turned(pick(is_steep, 1, 0), slope, slope * z * bend), x);
}

/* Return a head and a tail whose sum is asin |x| up to 1/2, and beyond that acos |x|, by the half-angle formula. */
INLINE float split_arc(float x, float *tail) {
    int is_large = fabsf(x) > 0.5f;
    float z = pick(is_large, 0.5f - 0.5f * fabsf(x), x * x), head = pick(is_large, 2 * sqrtf(z), fabsf(x));
    *tail = head * z * POLYNOMIAL(z, 0.037518267f, 0.01443742f, 0.031808f, 0.044516925f, 0.07500504f, 0.1666666f);
    return head;
}

INLINE float asin_float32(float x) {
    float tail, head = split_arc(x, &tail), quarters = pick(fabsf(x) > 0.5f, 1, 0), sense = 1 - 2 * quarters;
    return copysignf(turned(quarters, sense * head, sense * tail), x);
}

INLINE float acos_float32(float x) {
    float tail, head = split_arc(x, &tail), sense = copysignf(1, pick(fabsf(x) > 0.5f, x, -x));
    return turned(pick(fabsf(x) > 0.5f, 1 - sense, 1), sense * head, sense * tail);
}

INLINE float hypot_float32(float x, float y) {
    return pick((fabsf(x) == INFINITY) | (fabsf(y) == INFINITY), INFINITY, sqrt((double)x * x + (double)y * y));
}

/* Then the quotient's whole part, times y, is exact in double. */
INLINE int has_short_quotient(float x, float y) { return (fabsf(x) < 0x1p28f * fabsf(y)) & (fabsf(y) < 0x1p99f); }

/* Only where has_short_quotient. */
INLINE float fmod_float32(float x, float y) { return copysignf(x - (int32_t)((double)x / y) * (double)y, x); }
