/* The loops of softmax.c, for one dtype. Each step is taken for all rows of a group before the next step: within one
 * short row everything waits on what came before, whereas the processor can overlap different rows. */

INLINE Items TYPED(exp_lanes)(Items x) {
    Item lanes[WIDTH];
    put(lanes, WIDTH, x);
    _Pragma("GCC unroll 1") for (int lane = 0; lane < WIDTH; lane++) lanes[lane] = TYPED(exp_nonpositive)(lanes[lane]);
    return get(lanes, WIDTH);
}

/* A NaN may go unseen here: it reaches the whole row through the sum. */
static void TYPED(find_maxima)(const Item *x, int rows, int64_t n, Item *maxima) {
    for (int row = 0; row < rows; row++, x += n) {
        Items top = all_of(-INFINITY), other = top;
        int64_t done = 0;
        for (; done + 2 * WIDTH <= n; done += 2 * WIDTH) {
            top = larger(get(x + done, WIDTH), top);
            other = larger(get(x + done + WIDTH, WIDTH), other);
        }
        EACH_VECTOR(i, count, n - done, top = larger(get_or(x + done + i, count, -INFINITY), top););
        top = larger(other, top);
        UNROLLED for (int distance = WIDTH / 2; distance; distance /= 2) top = larger(swap_lanes(top, distance), top);
        maxima[row] = top[0];
    }
}

/* Sum exp(x - maximum) over each row, and keep the terms in `terms` unless that is NULL. */
INLINE void TYPED(sum_exponentials)(const Item *x, int rows, int64_t n, Item *maxima, Item *sums, Item *terms) {
    TYPED(find_maxima)(x, rows, n, maxima);
    for (int row = 0; row < rows; row++) {
        SUM_ROW(sums[row], i, count, n, ({
            Items term = TYPED(exp_lanes)(get_or(x + row * n + i, count, -INFINITY) - maxima[row]);
            if (terms) put(terms + row * n + i, count, term);
            term;
        }));
    }
}

/* The log-softmax of x is (x - maximum) - log_sum. */
static __attribute__((noinline)) void TYPED(find_log_sums)(const Item *x, int rows, int64_t n, Item *maxima,
                                                           Item *log_sums) {
    TYPED(sum_exponentials)(x, rows, n, maxima, log_sums, NULL);
    for (int row = 0; row < rows; row++) log_sums[row] = TYPED(log)(log_sums[row]);
}

#define MATRIX(operand) ((Item *)operands[operand] + first * n)

static void TYPED(softmax)(char **operands, int64_t first, int rows, int64_t n) {
    Item *out = MATRIX(1), maxima[MAX_GROUP], sums[MAX_GROUP];
    TYPED(sum_exponentials)(MATRIX(0), rows, n, maxima, sums, out);
    for (int row = 0; row < rows; row++, out += n)
        EACH_VECTOR(i, count, n, put(out + i, count, get(out + i, count) / sums[row]););
}

static void TYPED(log_softmax)(char **operands, int64_t first, int rows, int64_t n) {
    Item *x = MATRIX(0), *out = MATRIX(1), maxima[MAX_GROUP], log_sums[MAX_GROUP];
    TYPED(find_log_sums)(x, rows, n, maxima, log_sums);
    for (int row = 0; row < rows; row++, x += n, out += n)
        EACH_VECTOR(i, count, n, put(out + i, count, get(x + i, count) - maxima[row] - log_sums[row]););
}

static void TYPED(softmax_gradient)(char **operands, int64_t first, int rows, int64_t n) {
    Item *g = MATRIX(0), *out = MATRIX(1), *dx = MATRIX(2), sums[MAX_GROUP];
    for (int row = 0; row < rows; row++)
        SUM_ROW(sums[row], i, count, n, get(g + row * n + i, count) * get(out + row * n + i, count));
    for (int row = 0; row < rows; row++, g += n, out += n, dx += n)
        EACH_VECTOR(i, count, n, put(dx + i, count, get(out + i, count) * (get(g + i, count) - sums[row])););
}

static void TYPED(log_softmax_gradient)(char **operands, int64_t first, int rows, int64_t n) {
    Item *g = MATRIX(0), *out = MATRIX(1), *dx = MATRIX(2), sums[MAX_GROUP];
    for (int row = 0; row < rows; row++) SUM_ROW(sums[row], i, count, n, get(g + row * n + i, count));
    for (int row = 0; row < rows; row++, g += n, out += n, dx += n) {
        EACH_VECTOR(i, count, n, {
            put(dx + i, count, get(g + i, count) - TYPED(exp_lanes)(get(out + i, count)) * sums[row]);
        });
    }
}

static void TYPED(picked)(char **operands, int64_t first, int rows, int64_t n) {
    Item *x = MATRIX(0), *out = (Item *)operands[2] + first, maxima[MAX_GROUP], log_sums[MAX_GROUP];
    TYPED(find_log_sums)(x, rows, n, maxima, log_sums);
    for (int row = 0; row < rows; row++, x += n)
        out[row] = x[clamped_label(operands[1], first + row, n)] - maxima[row] - log_sums[row];
}

static void TYPED(picked_gradient)(char **operands, int64_t first, int rows, int64_t n) {
    Item *g = (Item *)operands[0] + first, *x = MATRIX(1), *dx = MATRIX(3), maxima[MAX_GROUP], log_sums[MAX_GROUP];
    TYPED(find_log_sums)(x, rows, n, maxima, log_sums);
    for (int row = 0; row < rows; row++, x += n, dx += n) {
        int64_t label = clamped_label(operands[2], first + row, n);
        Items picked = all_of(g[row]), sum = picked + 0; /* as in the sum of a one-hot row, -0 becomes 0 */
        EACH_VECTOR(i, count, n, {
            Flag lane = (uint64_t)(label - i) < WIDTH ? label - i : -1;
            Items probabilities = TYPED(exp_lanes)(get(x + i, count) - maxima[row] - log_sums[row]);
            put(dx + i, count, choose(lane_numbers() == lane, picked, all_of(0)) - probabilities * sum);
        });
    }
}

static const SoftmaxLoops TYPED(loops) = {{TYPED(softmax), TYPED(log_softmax), TYPED(softmax_gradient),
                                           TYPED(log_softmax_gradient), TYPED(picked), TYPED(picked_gradient)}};
