#pragma once

/* Set `total` to the sum over a row of the vector that the body gives. Adding in blocks keeps long rows accurate. */
#define SUM_ROW(total, at, count, n, ...)                                           \
    do {                                                                            \
        Items lanes = {0};                                                          \
        for (int64_t start = 0; start < (n); start += 128 * WIDTH) {                \
            Items block = {0};                                                      \
            int64_t length = (n) - start < 128 * WIDTH ? (n) - start : 128 * WIDTH; \
            EACH_VECTOR(offset, count, length, {                                    \
                int64_t at = start + offset;                                        \
                block += __VA_ARGS__;                                               \
            });                                                                     \
            lanes += block;                                                         \
        }                                                                           \
        total = sum_lanes(lanes);                                                   \
    } while (0)
