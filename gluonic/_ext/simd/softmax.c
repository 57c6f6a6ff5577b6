#include "softmax.h"

#include "float_math.h"
#include "row_sum.h"

#define exp_nonpositive_float64 exp
#define log_float64 log

INLINE int64_t clamped_label(const char *labels, int64_t row, int64_t n) {
    int64_t label = ((const int64_t *)labels)[row];
    return label < 0 ? 0 : label >= n ? n - 1 : label;
}

#define TEMPLATE "softmax_loops.h"
#include "each_dtype.h"

const SoftmaxTable FOR_ISA(softmax) = {EACH_DTYPE};
