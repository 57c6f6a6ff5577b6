#include "softmax.h"

#include "float_math.h"

#define exp_nonpositive_float64 exp
#define log_float64 log

INLINE int64_t clamped_label(const char *labels, int64_t row, int64_t n) {
    int64_t label = ((const int64_t *)labels)[row];
    return label < 0 ? 0 : label >= n ? n - 1 : label;
}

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

#define TEMPLATE "softmax_loops.h"
#include "each_dtype.h"

const SoftmaxTable FOR_ISA(softmax) = {EACH_DTYPE};
