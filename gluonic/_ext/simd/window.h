#pragma once
#include <stdint.h>

/* A bit for each of `count` positions from `start` that lies inside an axis of `size`, and not in its padding. */
static inline unsigned inside_bits(int64_t start, int count, int64_t size) {
    const int64_t first = start < 0 ? -start : 0, end = size - start < count ? size - start : count;
    return first < end ? (1u << end) - (1u << first) : 0;
}
