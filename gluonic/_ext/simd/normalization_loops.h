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
INLINE Items TYPED(rectified)(Items y, int relu) { return relu ? choose(y <= 0, all_of(0), y) : y; }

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
static void TYPED(guess_center)(const NormData *data) {
    Item *center = data->coefficients, *x = data->x;
    for (int64_t c = 0; c < data->shape->channels; c++) center[c] = data->shape->pixels && isfinite(x[c]) ? x[c] : 0;
    TYPED(repeat_coefficients)(data, CENTER, CENTER + 1);
}

/* Both directions start from the rounded mean and variance, so they agree on which outputs are positive. */
static void TYPED(set_line)(const NormData *data) {
    const NormShape s = *data->shape;
    const Item *mean = data->mean, *var = data->var, *gamma = data->gamma, *beta = data->beta;
    Item *k = data->coefficients;
    INDEPENDENT for (int64_t c = 0; c < s.channels; c++) {
        k[CENTER * s.period + c] = mean[c];
        k[SCALE * s.period + c] = gamma[c] / sqrt(var[c] + s.eps);
        k[SHIFT * s.period + c] = beta[c];
    }
    TYPED(repeat_coefficients)(data, CENTER, SHIFT + 1);
}

/* Add to `sums` the first and second moments about the center of a strip of columns. They are taken in Item about the
 * strip's first row, which loses nothing to a large mean, and then moved to the center in double. */
INLINE void TYPED(add_moments)(const Item *x, const Item *center, int64_t rows, int64_t period, int vectors, int count,
                               double *sums) {
    Items origin[STRIP], first[STRIP] = {{0}}, second[STRIP] = {{0}};
    UNROLLED for (int v = 0; v < vectors; v++) {
        Items head = get(x + v * WIDTH, count);
        origin[v] = choose(head - head == 0, head, all_of(0));
    }
    for (int64_t row = 0; row < rows; row++, x += period) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            Items deviation = get(x + v * WIDTH, count) - origin[v];
            first[v] += deviation;
            second[v] = TYPED(madd)(deviation, deviation, second[v]);
        }
    }
    Item origins[STRIP * WIDTH], firsts[STRIP * WIDTH], seconds[STRIP * WIDTH];
    UNROLLED for (int v = 0; v < vectors; v++) {
        put(origins + v * WIDTH, WIDTH, origin[v]);
        put(firsts + v * WIDTH, WIDTH, first[v]);
        put(seconds + v * WIDTH, WIDTH, second[v]);
    }
    INDEPENDENT for (int i = 0; i < vectors * count; i++) {
        double gap = (double)origins[i] - center[i], moved = firsts[i] + rows * gap;
        sums[i] += moved;
        sums[period + i] += seconds[i] + gap * (firsts[i] + moved);
    }
}

/* Add to `sums` those of g and of g (x - center) over a strip of columns, where g is dy after the ReLU. */
INLINE void TYPED(add_gradients)(const Item *x, const Item *dy, const Item *coefficients, int64_t rows, int64_t period,
                                 int vectors, int count, int relu, double *sums) {
    Items first[STRIP] = {{0}}, second[STRIP] = {{0}};
    for (int64_t row = 0; row < rows; row++, x += period, dy += period) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            TYPED(Line) k = TYPED(line_at)(coefficients + v * WIDTH, period, count);
            Items items = get(x + v * WIDTH, count), g = TYPED(through_relu)(k, items, get(dy + v * WIDTH, count), relu);
            first[v] += g;
            second[v] = TYPED(madd)(g, items - k.center, second[v]);
        }
    }
    Item firsts[STRIP * WIDTH], seconds[STRIP * WIDTH];
    UNROLLED for (int v = 0; v < vectors; v++) {
        put(firsts + v * WIDTH, WIDTH, first[v]);
        put(seconds + v * WIDTH, WIDTH, second[v]);
    }
    INDEPENDENT for (int i = 0; i < vectors * count; i++) sums[i] += firsts[i], sums[period + i] += seconds[i];
}

/* Sum in blocks of rows, which are short enough for sums in Item and stay in the cache from strip to strip. */
INLINE void TYPED(sum_blocks)(const NormData *data, int64_t first, int64_t end, double *sums, int backward, int relu) {
    const NormShape s = *data->shape;
    const Item *x = backward && s.pool_height ? data->picked : data->x, *dy = data->dy, *k = data->coefficients;
    memset(sums, 0, 2 * s.period * sizeof *sums);
    for (int64_t at = first * s.channels, stop = end * s.channels, rows, width; at < stop; at += rows * width) {
        width = least(s.period, stop - at);
        rows = least((stop - at) / width, s.period <= 64 ? 128 : 32);
#define ADD_STRIP(c, vectors, count)                                                                              \
    if (backward) TYPED(add_gradients)(x + at + c, dy + at + c, k + c, rows, s.period, vectors, count, relu, sums + c); \
    else TYPED(add_moments)(x + at + c, k + c, rows, s.period, vectors, count, sums + c);
        int64_t done = 0;
        for (; done + STRIP * WIDTH <= width; done += STRIP * WIDTH) ADD_STRIP(done, STRIP, WIDTH)
        EACH_VECTOR(i, count, width - done, ADD_STRIP(done + i, 1, count));
    }
}

static void TYPED(sum_moments)(const NormData *data, int64_t first, int64_t end, double *sums) {
    TYPED(sum_blocks)(data, first, end, sums, 0, 0);
}

static void TYPED(sum_gradients)(const NormData *data, int64_t first, int64_t end, double *sums) {
    if (data->shape->relu) TYPED(sum_blocks)(data, first, end, sums, 1, 1);
    else TYPED(sum_blocks)(data, first, end, sums, 1, 0);
}

static void TYPED(conclude_moments)(const NormData *data, double *sums, int64_t chunks) {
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

static void TYPED(conclude_gradients)(const NormData *data, double *sums, int64_t chunks) {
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

INLINE void TYPED(pool_bands)(const NormData *data, int64_t first, int64_t end, int relu, int height, int width) {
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
                for (int i = 0; i < height; i++) {
                    for (int j = i == 0; j < width; j++) {
                        Items items = get(x + (i * s.width + j) * s.channels + c, count);
                        Items candidate = TYPED(normalized)(k, items);
                        Flags wins = TYPED(beats)(candidate, best);
                        best = choose(wins, candidate, best);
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
        for (int64_t window = 0; window < band.windows; window++) {
            int64_t at = band.output + window * s.channels, corner = band.input + window * width * s.channels;
            EACH_VECTOR(c, count, s.channels, {
                TYPED(Line) k = TYPED(line_at)(coefficients + c, s.period, count);
                Items incoming = get(dy + at + c, count);
                Flags winners = TYPED(get_positions)(index, at + c, count, 0);
                for (int i = 0; i < height; i++) {
                    for (int j = 0; j < width; j++) {
                        int64_t place = corner + i * line + j * s.channels + c;
                        Items items = get(x + place, count), g = choose(winners == i * width + j, incoming, all_of(0));
                        put(dx + place, count, TYPED(input_gradient)(k, items, TYPED(through_relu)(k, items, g, relu)));
                    }
                }
            });
        }
        int64_t covered = band.windows * width * s.channels;
        for (int64_t row = 0, at = band.input; covered < line && row < band.rows; row++, at += line)
            TYPED(propagate_outside_windows)(data, at + covered, at + line);
    }
}

static void TYPED(normalize_pooled)(const NormData *data, int64_t first, int64_t end) {
    CALL_POOLED(TYPED(pool_bands), data, first, end);
}

static void TYPED(propagate_pooled)(const NormData *data, int64_t first, int64_t end) {
    CALL_POOLED(TYPED(unpool_bands), data, first, end);
}

static const NormalizationLoops TYPED(loops) = {
    {TYPED(guess_center), TYPED(sum_moments), TYPED(conclude_moments), TYPED(normalize), TYPED(normalize_pooled)},
    {TYPED(set_line), TYPED(sum_gradients), TYPED(conclude_gradients), TYPED(propagate), TYPED(propagate_pooled)}};
