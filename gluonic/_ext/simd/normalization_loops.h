/* The loops of normalization.c, for one dtype. */
#include "winners.h"

typedef struct {
    Items center, scale, shift, slope, offset;
} TYPED(Line);

INLINE Items TYPED(madd)(Items a, Items b, Items c) {
    return sizeof(Item) == 4 ? (Items)multiply_add((Vector)a, (Vector)b, (Vector)c) : a * b + c;
}

/* The compiler drops the loads of coefficients that go unused. */
INLINE TYPED(Line) TYPED(line_at)(const Item *k, int64_t period, int count) {
    return (TYPED(Line)){get(k + CENTER * period, count), get(k + SCALE * period, count),
                         get(k + SHIFT * period, count), get(k + SLOPE * period, count),
                         get(k + OFFSET * period, count)};
}

INLINE Items TYPED(normalized)(TYPED(Line) k, Items x) { return TYPED(madd)(x - k.center, k.scale, k.shift); }
INLINE Items TYPED(rectified)(Items y, int relu) { return relu ? larger(all_of(0), y) : y; }

INLINE Items TYPED(through_relu)(TYPED(Line) k, Items x, Items dy, int relu) {
    return relu ? choose(TYPED(normalized)(k, x) > 0, dy, all_of(0)) : dy;
}

INLINE Items TYPED(input_gradient)(TYPED(Line) k, Items x, Items g) {
    return TYPED(madd)(g, k.scale, TYPED(madd)(x - k.center, k.slope, k.offset));
}

static void TYPED(repeat_coefficients)(const NormData *data, int first, int end) {
    const NormShape s = *data->shape;
    for (Item *k = (Item *)data->coefficients + first * s.period; first < end; first++, k += s.period)
        for (int64_t i = s.channels; i < s.period; i++) k[i] = k[i - s.channels];
}

/* Until the mean is known, the center is the first pixel. */
static void TYPED(guess_center)(NormData *data) {
    Item *center = data->coefficients, *x = data->x;
    for (int64_t c = 0; c < data->shape->channels; c++) center[c] = data->shape->pixels && isfinite(x[c]) ? x[c] : 0;
    TYPED(repeat_coefficients)(data, CENTER, CENTER + 1);
}

/* Both directions start from the rounded mean and variance, so they agree on which outputs are positive. */
static void TYPED(set_line)(NormData *data) {
    const NormShape s = *data->shape;
    const Item *mean = data->mean, *var = data->var, *gamma = data->gamma, *beta = data->beta;
    Item *k = data->coefficients;
    int finite = 1;
    INDEPENDENT for (int64_t c = 0; c < s.channels; c++) {
        k[CENTER * s.period + c] = mean[c];
        k[SCALE * s.period + c] = gamma[c] / sqrt(var[c] + s.eps);
        k[SHIFT * s.period + c] = beta[c];
        finite &= isfinite(var[c] + k[SCALE * s.period + c] + beta[c]) != 0;
    }
    data->finite = finite;
    TYPED(repeat_coefficients)(data, CENTER, SHIFT + 1);
}

/* Sums over a block of rows and columns, short enough to be taken in Item. Forward, they are of d and d^2, where d is x
 * less the median of three rows: that loses nothing to a large mean, or to an outlier. Backward, they are of g and g d,
 * where g is dy after the ReLU and d is x less its mean. */
typedef struct {
    Item origin[BLOCK_COLUMNS], first[BLOCK_COLUMNS], second[BLOCK_COLUMNS];
} TYPED(Block);

/* Add `rows` rows of a strip of columns, from column `c` on, to the block. */
INLINE void TYPED(add_strip)(TYPED(Block) *block, const Item *x, const Item *dy, const Item *coefficients,
                             int64_t period, int64_t rows, int64_t c, int vectors, int count, int backward, int relu) {
    Items first[STRIP], second[STRIP];
    EACH_OF(v, vectors) {
        first[v] = get(block->first + c + v * WIDTH, WIDTH);
        second[v] = get(block->second + c + v * WIDTH, WIDTH);
    }
    for (int64_t at = c; at < rows * period; at += period) {
        EACH_OF(v, vectors) {
            TYPED(Line) k = TYPED(line_at)(coefficients + c + v * WIDTH, period, count);
            Items items = get(x + at + v * WIDTH, count);
            prefetch_for_strip(x + at + v * WIDTH + ROWS_AT_ONCE * period, v);
            if (backward) prefetch_for_strip(dy + at + v * WIDTH + ROWS_AT_ONCE * period, v);
            Items deviation = items - (backward ? k.center : get(block->origin + c + v * WIDTH, count));
            Items term = backward ? TYPED(through_relu)(k, items, get(dy + at + v * WIDTH, count), relu) : deviation;
            first[v] += term;
            second[v] = TYPED(madd)(term, deviation, second[v]);
        }
    }
    EACH_OF(v, vectors) {
        put(block->first + c + v * WIDTH, WIDTH, first[v]);
        put(block->second + c + v * WIDTH, WIDTH, second[v]);
    }
}

INLINE void TYPED(add_block)(const Item *x, const Item *dy, const Item *coefficients, int64_t period, int64_t rows,
                             int64_t width, int backward, int relu, double *sums) {
    TYPED(Block) block;
    EACH_VECTOR(c, count, width, {
        Items top = get(x + c, count), middle = get(x + rows / 2 * period + c, count), zero = {0};
        Items bottom = get(x + (rows - 1) * period + c, count);
        Items median = larger(smaller(top, middle), smaller(larger(top, middle), bottom));
        put(block.origin + c, WIDTH, choose(median - median == 0, median, zero));
        put(block.first + c, WIDTH, zero);
        put(block.second + c, WIDTH, zero);
    });
    /* Few rows at a time keep the reads close to the order of memory. */
    for (int64_t row = 0, step = width <= STRIP * WIDTH ? rows : ROWS_AT_ONCE; row < rows; row += step) {
        const Item *some_x = x + row * period, *some_dy = dy + row * period;
        int64_t some = least(step, rows - row);
        EACH_STRIP(c, vectors, count, width, {
            TYPED(add_strip)(&block, some_x, some_dy, coefficients, period, some, c, vectors, count, backward, relu);
        });
    }
    INDEPENDENT for (int64_t c = 0; c < width; c++) { /* moments move from the block's origin to the center */
        double gap = backward ? 0 : (double)block.origin[c] - coefficients[c], moved = block.first[c] + rows * gap;
        sums[c] += moved;
        sums[period + c] += block.second[c] + (backward ? 0 : gap * (block.first[c] + moved));
    }
}

INLINE void TYPED(sum_blocks)(const NormData *data, int64_t first, int64_t end, double *sums, int backward, int relu) {
    const NormShape s = *data->shape;
    const Item *x = backward && s.pool_height ? data->picked : data->x, *dy = backward ? data->dy : x;
    memset(sums, 0, 2 * s.period * sizeof *sums);
    for (int64_t at = first * s.channels, stop = end * s.channels, rows, width; at < stop; at += rows * width) {
        width = least(s.period, stop - at);
        rows = least((stop - at) / width, BLOCK_ROWS);
        for (int64_t c = 0; c < width; c += BLOCK_COLUMNS) {
            TYPED(add_block)(x + at + c, dy + at + c, (const Item *)data->coefficients + c, s.period, rows,
                             least(width - c, BLOCK_COLUMNS), backward, relu, sums + c);
        }
    }
}

static void TYPED(sum_moments)(const NormData *data, int64_t first, int64_t end, double *sums) {
    TYPED(sum_blocks)(data, first, end, sums, 0, 0);
}

static void TYPED(sum_gradients)(const NormData *data, int64_t first, int64_t end, double *sums) {
    if (data->shape->relu) TYPED(sum_blocks)(data, first, end, sums, 1, 1);
    else TYPED(sum_blocks)(data, first, end, sums, 1, 0);
}

static void TYPED(conclude_moments)(NormData *data, double *sums, int64_t chunks) {
    const NormShape s = *data->shape;
    Item *center = data->coefficients, *mean = data->mean, *var = data->var;
    total_sums(&s, sums, chunks);
    INDEPENDENT for (int64_t c = 0; c < s.channels; c++) {
        double gap = sums[c] / s.pixels, variance = sums[s.period + c] / s.pixels - gap * gap;
        mean[c] = center[c] + gap;
        var[c] = variance < 0 ? 0 : variance;
    }
    TYPED(set_line)(data);
}

static void TYPED(conclude_gradients)(NormData *data, double *sums, int64_t chunks) {
    const NormShape s = *data->shape;
    Item *k = data->coefficients, *var = data->var, *dgamma = data->dgamma, *dbeta = data->dbeta;
    total_sums(&s, sums, chunks);
    INDEPENDENT for (int64_t c = 0; c < s.channels; c++) {
        double precision = 1 / (var[c] + s.eps), weight = -(double)k[SCALE * s.period + c] / s.pixels;
        dbeta[c] = sums[c];
        dgamma[c] = s.pixels ? sums[s.period + c] * sqrt(precision) : 0;
        k[SLOPE * s.period + c] = weight * sums[s.period + c] * precision;
        k[OFFSET * s.period + c] = weight * sums[c];
    }
    TYPED(repeat_coefficients)(data, SLOPE, OFFSET + 1);
}

/* Write y, or dx if `backward`, for the items from `at` to `stop`. Without `dy`, no gradient reaches them directly. */
INLINE void TYPED(map_items)(const NormData *data, int64_t at, int64_t stop, int backward, const Item *dy, int relu) {
    const int64_t period = data->shape->period;
    const Item *x = data->x, *coefficients = data->coefficients;
    Item *out = backward ? data->dx : data->y;
    for (; at < stop; at += period) {
        const int64_t width = least(period, stop - at);
        EACH_VECTOR(c, count, width, {
            TYPED(Line) k = TYPED(line_at)(coefficients + c, period, count);
            Items items = get(x + at + c, count);
            Items g = dy ? TYPED(through_relu)(k, items, get(dy + at + c, count), relu) : all_of(0);
            put(out + at + c, count,
                backward ? TYPED(input_gradient)(k, items, g) : TYPED(rectified)(TYPED(normalized)(k, items), relu));
        });
    }
}

static void TYPED(normalize)(const NormData *data, int64_t first, int64_t end) {
    TYPED(map_items)(data, first * data->shape->channels, end * data->shape->channels, 0, NULL, data->shape->relu);
}

static void TYPED(propagate)(const NormData *data, int64_t first, int64_t end) {
    TYPED(map_items)(data, first * data->shape->channels, end * data->shape->channels, 1, data->dy, data->shape->relu);
}

static void TYPED(propagate_outside_windows)(const NormData *data, int64_t at, int64_t stop) {
    TYPED(map_items)(data, at, stop, 1, NULL, 0);
}

INLINE void TYPED(pool_bands)(const NormData *data, int64_t first, int64_t end, int finite, int relu, int height,
                              int width) {
    const NormShape s = *data->shape;
    const Item *coefficients = data->coefficients;
    Item *y = data->y, *picked = data->picked;
    void *index = data->index;
    for (int64_t number = first; number < end; number++) {
        Band band = find_band(&s, number, height, width);
        const Item *x = (const Item *)data->x + band.input;
        for (int64_t at = band.output; band.windows--; at += s.channels, x += width * s.channels) {
            EACH_VECTOR(c, count, s.channels, {
                TYPED(Line) k = TYPED(line_at)(coefficients + c, s.period, count);
                /* Only the first needs the ReLU: whatever beats it is positive already. */
                Items winner = get(x + c, count), best = TYPED(rectified)(TYPED(normalized)(k, winner), relu);
                Flags positions = {0};
                for (int i = 0; i < height; i++) prefetch_ahead(x + i * s.width * s.channels + width * c);
                for (int i = 0; i < height; i++) {
                    for (int j = i == 0; j < width; j++) {
                        Items items = get(x + (i * s.width + j) * s.channels + c, count);
                        Items candidate = TYPED(normalized)(k, items);
                        Flags wins = finite ? candidate > best : TYPED(beats)(candidate, best);
                        best = finite ? larger(candidate, best) : choose(wins, candidate, best);
                        winner = choose(wins, items, winner);
                        positions = TYPED(choose_position)(wins, i * width + j, positions);
                    }
                }
                put(y + at + c, count, best);
                put(picked + at + c, count, winner);
                TYPED(put_positions)(index, at + c, count, 0, positions);
            });
        }
    }
}

INLINE void TYPED(unpool_bands)(const NormData *data, int64_t first, int64_t end, int relu, int height, int width) {
    const NormShape s = *data->shape;
    const Item *coefficients = data->coefficients, *x = data->x, *dy = data->dy;
    const void *index = data->index;
    const int64_t line = s.width * s.channels;
    Item *dx = data->dx;
    for (int64_t number = first; number < end; number++) {
        Band band = find_band(&s, number, height, width);
        for (int i = 0; i < band.rows; i++) {
            int64_t corner = band.input + i * line, stop = corner + line;
            for (int64_t at = band.output; at < band.output + band.windows * s.channels; at += s.channels) {
                EACH_VECTOR(c, count, s.channels, {
                    TYPED(Line) k = TYPED(line_at)(coefficients + c, s.period, count);
                    Items incoming = get(dy + at + c, count);
                    Flags winners = TYPED(get_positions)(index, at + c, count, 0) - i * width;
                    prefetch_ahead(x + corner + width * c);
                    prefetch_ahead(dx + corner + width * c);
                    for (int j = 0; j < width; j++) {
                        int64_t place = corner + j * s.channels + c;
                        Items items = get(x + place, count), g = choose(winners == j, incoming, all_of(0));
                        put(dx + place, count, TYPED(input_gradient)(k, items, TYPED(through_relu)(k, items, g, relu)));
                    }
                });
                corner += width * s.channels;
            }
            if (corner < stop) TYPED(propagate_outside_windows)(data, corner, stop);
        }
    }
}

static void TYPED(normalize_pooled)(const NormData *data, int64_t first, int64_t end) {
    const NormShape *s = data->shape;
    if (data->finite && is_relu_2x2(s)) TYPED(pool_bands)(data, first, end, 1, 1, 2, 2);
    else TYPED(pool_bands)(data, first, end, 0, s->relu, s->pool_height, s->pool_width);
}

static void TYPED(propagate_pooled)(const NormData *data, int64_t first, int64_t end) {
    const NormShape *s = data->shape;
    if (is_relu_2x2(s)) TYPED(unpool_bands)(data, first, end, 1, 2, 2);
    else TYPED(unpool_bands)(data, first, end, s->relu, s->pool_height, s->pool_width);
}

static const NormalizationLoops TYPED(loops) = {
    {TYPED(guess_center), TYPED(sum_moments), TYPED(conclude_moments), TYPED(normalize), TYPED(normalize_pooled)},
    {TYPED(set_line), TYPED(sum_gradients), TYPED(conclude_gradients), TYPED(propagate), TYPED(propagate_pooled)}};
