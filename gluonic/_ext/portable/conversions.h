/* Conversions that C lacks or leaves undefined. Each rounds once, to nearest even, and vectorizes where it can. */
#pragma once
#include "portable.h"

#ifdef DEVICE
#define bits_of_float __float_as_uint
#define float_from_bits __uint_as_float
#else
PORTABLE uint32_t bits_of_float(float value) { return (union { float value; uint32_t bits; }){value}.bits; }
PORTABLE float float_from_bits(uint32_t bits) { return (union { uint32_t bits; float value; }){bits}.value; }
#endif

PORTABLE float float_from_bfloat16(uint16_t half) { return float_from_bits((uint32_t)half << 16); }

PORTABLE uint16_t bfloat16_from_float(float value) {
    uint32_t bits = bits_of_float(value);
    return (value != value ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

#define REBIAS ((127u - 15) << 23) /* from float16's exponent to float's */

PORTABLE float float_from_float16(uint16_t half) {
    int32_t size = half & 0x7FFF;
    uint32_t normal = ((uint32_t)size << 13) + (size >= 0x7C00 ? 2 * REBIAS : REBIAS);
    uint32_t denormal = bits_of_float((float)size * 0x1p-24f);
    return float_from_bits((uint32_t)(half & 0x8000) << 16 | (size < 0x400 ? denormal : normal));
}

PORTABLE uint16_t float16_from_float(float value) {
    float size = fabsf(value);
    uint32_t bits = bits_of_float(size);
    uint32_t normal = (bits - REBIAS + 0xFFF + (bits >> 13 & 1)) >> 13;
    uint32_t denormal = bits_of_float(size + 0.5f) - bits_of_float(0.5f); /* floats near 0.5 are 2^-24 apart */
    uint32_t nan = 0x7E00 | (bits >> 13 & 0x1FF);
    uint32_t half = size < 0x1p-14f ? denormal : size < 65520 ? normal : size == size ? 0x7C00 : nan;
    return half | (bits_of_float(value) >> 16 & 0x8000);
}

/* Wide types reach the half types through float. Rounding to odd on the way (truncate, then set the last bit if any
 * was lost) keeps a value that is near a tie from turning into one. */
PORTABLE float odd_float_from_float64(double value) {
    float nearest = (float)value;
    uint32_t truncated = bits_of_float(nearest) - (fabs((double)nearest) > fabs(value));
    return float_from_bits(truncated | ((double)nearest != value));
}

PORTABLE float odd_float_from_uint64(uint64_t value) {
    if (value >> 53) value = (value & ~0x7FFull) | (value & 0x7FF ? 0x800 : 0);
    return odd_float_from_float64((double)value);
}

PORTABLE float odd_float_from_int64(int64_t value) {
    return value < 0 ? -odd_float_from_uint64(-(uint64_t)value) : odd_float_from_uint64(value);
}

/* Floats truncate to integers. NaN and values out of range give the lowest signed one, on every processor. */
#define TRUNCATE_TO_INT32(x) ((int32_t)((x) > -0x1p31f && (x) < 0x1p31f ? (x) : -0x1p31f))
#define TRUNCATE_TO_INT64(x) ((int64_t)((x) > -0x1p63f && (x) < 0x1p63f ? (x) : -0x1p63f))
#define TRUNCATE_TO_UINT64(x) ((x) >= 0x1p63f && (x) < 0x1p64f ? (uint64_t)(x) : (uint64_t)TRUNCATE_TO_INT64(x))
