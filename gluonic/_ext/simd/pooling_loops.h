/* The loops of pooling.c, for one dtype. Vectors run along the channels. */
#include "winners.h"

/* Pool a strip of channels into y[at], over the window that begins at x[corner], perhaps outside the input. */
INLINE void TYPED(pool_strip)(int kind, const Pooling *p, const Item *x, int64_t corner, const Range *taps, void *index,
                              Item *y, int64_t at, int vectors, int count) {
    int empty = taps[0].first >= taps[0].end || taps[1].first >= taps[1].end || taps[2].first >= taps[2].end;
    Flag first_tap = (taps[0].first * p->height.kernel + taps[1].first) * p->width.kernel + taps[2].first;
    Items results[STRIP];
    Flags positions[STRIP];
    EACH_OF(v, vectors) {
        results[v] = all_of(kind != MAX_POOL ? 0 : empty ? -LIMIT(MAX) : -INFINITY);
        positions[v] = (Flags){0} + (empty ? -1 : first_tap);
        if (kind == POOL_TAKE) positions[v] = TYPED(get_positions)(index, at + v * WIDTH, count, p->wide);
    }
    EACH(d, taps[0]) EACH(h, taps[1]) {
        int64_t line = corner + (d * p->height.in + h) * p->width.in * p->channels;
        Flag position = (d * p->height.kernel + h) * p->width.kernel;
        Items line_sums[STRIP] = {{0}}; /* a sum of sums stays accurate over a whole image */
        EACH(w, taps[2]) EACH_OF(v, vectors) {
            const Item *tap = x + (line + w * p->channels + v * WIDTH);
            Items items = get(tap, count);
            prefetch_for_strip(tap, v);
            if (kind == SUM_POOL) {
                line_sums[v] += items;
            } else if (kind == POOL_TAKE) {
                results[v] = choose(positions[v] == (Flag)(position + w), items, results[v]);
            } else {
                Flags wins = TYPED(beats)(items, results[v]);
                results[v] = choose(wins, items, results[v]);
                positions[v] = TYPED(choose_position)(wins, position + w, positions[v]);
            }
        }
        if (kind == SUM_POOL) EACH_OF(v, vectors) results[v] += line_sums[v];
    }
    EACH_OF(v, vectors) {
        put(y + at + v * WIDTH, count, results[v]);
        if (kind == MAX_POOL) TYPED(put_positions)(index, at + v * WIDTH, count, p->wide, positions[v]);
    }
}

INLINE void TYPED(pool)(int kind, const Pooling *pooling, const Item *x, void *index, Item *y, int64_t first,
                        int64_t end) {
    const Pooling p = *pooling;
    for (int64_t row = first; row < end; row++) {
        int64_t h = row % p.height.out, d = row / p.height.out % p.depth.out, image = row / p.height.out / p.depth.out;
        int64_t line = (image * p.depth.in + window_start(p.depth, d)) * p.height.in + window_start(p.height, h);
        Range taps[3] = {window_taps(p.depth, d), window_taps(p.height, h)};
        for (int64_t w = 0; w < p.width.out; w++) {
            int64_t corner = (line * p.width.in + window_start(p.width, w)) * p.channels;
            int64_t at = (row * p.width.out + w) * p.channels;
            taps[2] = window_taps(p.width, w);
            EACH_STRIP(c, vectors, count, p.channels, {
                TYPED(pool_strip)(kind, &p, x, corner + c, taps, index, y, at + c, vectors, count);
            });
        }
    }
}

/* Add the gradients of a row of windows to `dx`, which is the line of their taps that starts at `position`. */
INLINE void TYPED(unpool_line)(int kind, const Pooling *p, const Item *dy, const void *index, int64_t at, Flag position,
                               Item *dx) {
    for (int64_t w = 0; w < p->width.out; w++, at += p->channels) {
        Range taps = window_taps(p->width, w);
        int64_t start = window_start(p->width, w);
        EACH_STRIP(c, vectors, count, p->channels, {
            Items g[STRIP];
            Flags winners[STRIP];
            EACH_OF(v, vectors) {
                g[v] = get(dy + at + c + v * WIDTH, count);
                if (kind == MAX_UNPOOL) winners[v] = TYPED(get_positions)(index, at + c + v * WIDTH, count, p->wide);
            }
            EACH(tap, taps) EACH_OF(v, vectors) {
                Item *to = dx + (start + tap) * p->channels + c + v * WIDTH;
                Items share = kind == MAX_UNPOOL ? choose(winners[v] == (Flag)(position + tap), g[v], all_of(0)) : g[v];
                prefetch_for_strip(to, v);
                put(to, count, get(to, count) + share);
            }
        });
    }
}

/* Each row of dx collects from the windows over it, so no two threads write to one place. */
INLINE void TYPED(unpool)(int kind, const Pooling *pooling, const Item *dy, const void *index, Item *dx, int64_t first,
                          int64_t end) {
    const Pooling p = *pooling;
    for (int64_t row = first; row < end; row++) {
        int64_t h = row % p.height.in, d = row / p.height.in % p.depth.in, image = row / p.height.in / p.depth.in;
        Range depths = covering_outputs(p.depth, d), heights = covering_outputs(p.height, h);
        Item *line = memset(dx + row * p.width.in * p.channels, 0, p.width.in * p.channels * sizeof(Item));
        EACH(out_d, depths) EACH(out_h, heights) {
            int64_t at = ((image * p.depth.out + out_d) * p.height.out + out_h) * p.width.out * p.channels;
            int64_t tap_line = (d - window_start(p.depth, out_d)) * p.height.kernel + h - window_start(p.height, out_h);
            TYPED(unpool_line)(kind, &p, dy, index, at, tap_line * p.width.kernel, line);
        }
    }
}

#define POOL_LOOP(name, walk, kind, index, out)                                              \
    static void TYPED(name)(const Pooling *p, char **operands, int64_t first, int64_t end) { \
        TYPED(walk)(kind, p, (Item *)operands[0], index, (Item *)operands[out], first, end); \
    }

POOL_LOOP(max_pool, pool, MAX_POOL, operands[2], 1)
POOL_LOOP(pool_take, pool, POOL_TAKE, operands[1], 2)
POOL_LOOP(sum_pool, pool, SUM_POOL, NULL, 1)
POOL_LOOP(max_unpool, unpool, MAX_UNPOOL, operands[1], 2)
POOL_LOOP(sum_unpool, unpool, SUM_UNPOOL, NULL, 1)

static const PoolingLoops TYPED(loops) = {
    {TYPED(max_pool), TYPED(pool_take), TYPED(sum_pool), TYPED(max_unpool), TYPED(sum_unpool)}};
