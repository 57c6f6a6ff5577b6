/* The loops of reduction.c, for one dtype. Long runs are halved until they are short, so the error of a sum grows with
 * the logarithm of its length. */
#define SHORT_RUN (128 * WIDTH)

INLINE Item TYPED(identity)(int kind) {
    return kind == SUM || kind == ANY ? 0 : kind == PRODUCT || kind == ALL ? 1 : kind == MAXIMUM ? LOWEST : HIGHEST;
}

INLINE Items TYPED(combine)(int kind, Items a, Items b) {
    if (kind == SUM) return a + b;
    if (kind == PRODUCT) return a * b;
    if (kind == ALL) return (Items)((Flags)a & (Flags)(b != 0));
    if (kind == ANY) return (Items)((Flags)a | ((Flags)all_of(1) & (Flags)(b != 0)));
    return (Items)((Flags)(kind == MAXIMUM ? larger(b, a) : smaller(b, a)) | (Flags)(b != b)); /* all ones are a NaN */
}

INLINE Item TYPED(reduce_short_run)(int kind, const Item *x, int64_t n) {
    Items total = all_of(TYPED(identity)(kind));
    if (n >= 4 * WIDTH) {
        Items totals[4] = {total, total, total, total};
        for (; n >= 4 * WIDTH; n -= 4 * WIDTH, x += 4 * WIDTH)
            EACH_OF(v, 4) {
                prefetch_for_strip(x + v * WIDTH, v);
                totals[v] = TYPED(combine)(kind, totals[v], get(x + v * WIDTH, WIDTH));
            }
        total = TYPED(combine)(kind, TYPED(combine)(kind, totals[0], totals[1]),
                               TYPED(combine)(kind, totals[2], totals[3]));
    }
    EACH_VECTOR(i, count, n, total = TYPED(combine)(kind, total, get_or(x + i, count, TYPED(identity)(kind))););
    UNROLLED for (int distance = WIDTH / 2; distance; distance /= 2)
        total = TYPED(combine)(kind, total, swap_lanes(total, distance));
    return total[0];
}

static __attribute__((noinline)) void TYPED(reduce_rows)(int kind, const void *data, int64_t rows, int64_t n,
                                                         void *results) {
    const Item *x = data;
    Item *out = results;
    if (n <= SHORT_RUN) {
        SPECIALIZE(kind, known, {
            for (int64_t i = 0; i < rows; i++) out[i] = TYPED(reduce_short_run)(known, x + i * n, n);
        })
        return;
    }
    int64_t half = (n / SHORT_RUN + 1) / 2 * SHORT_RUN;
    for (int64_t i = 0; i < rows; i++, x += n) {
        Item first, second;
        TYPED(reduce_rows)(kind, x, 1, half, &first);
        TYPED(reduce_rows)(kind, x + half, 1, n - half, &second);
        out[i] = TYPED(combine)(kind, all_of(first), all_of(second))[0];
    }
}

INLINE void TYPED(reduce_short_columns)(int kind, const Item *x, int64_t n, int64_t width, int64_t stride, Item *out) {
    const Item *ahead = x + n * stride; /* the next rows, which are fetched in order if they have no gaps */
    EACH_STRIP(c, vectors, count, width, {
        Items totals[STRIP];
        EACH_OF(v, vectors) totals[v] = all_of(TYPED(identity)(kind));
        for (int64_t at = c; at < n * stride; at += stride)
            EACH_OF(v, vectors) {
                if (v * sizeof(Vector) % 64 == 0)
                    __builtin_prefetch(stride == width ? ahead : x + at + v * WIDTH + n * stride);
                ahead += WIDTH;
                totals[v] = TYPED(combine)(kind, totals[v], get(x + at + v * WIDTH, count));
            }
        EACH_OF(v, vectors) put(out + c + v * WIDTH, count, totals[v]);
    });
}

static __attribute__((noinline)) void TYPED(reduce_columns)(int kind, const void *data, int64_t n, int64_t width,
                                                            int64_t stride, void *results, void *spare) {
    const Item *x = data;
    Item *out = results, *second = spare;
    if (n <= (width <= 64 ? 64 : 8)) { /* each long row is a stream, and the prefetcher follows only so many */
        SPECIALIZE(kind, known, TYPED(reduce_short_columns)(known, x, n, width, stride, out))
        return;
    }
    int64_t half = (n + 8) / 16 * 8;
    TYPED(reduce_columns)(kind, x, half, width, stride, out, second);
    TYPED(reduce_columns)(kind, x + half * stride, n - half, width, stride, second, second + width);
    SPECIALIZE(kind, known, EACH_VECTOR(i, count, width, {
        put(out + i, count, TYPED(combine)(known, get(out + i, count), get(second + i, count)));
    }))
}

/* An extreme is NaN exactly when its run holds one, so the first NaN wins. */
INLINE int TYPED(is_extreme)(Item item, Item extreme) { return (item == extreme) | (item != item); }

static void TYPED(find_in_rows)(const void *data, int64_t rows, int64_t n, const void *extremes, int64_t *out) {
    enum { BLOCK = 64 };
    const Item *x = data;
    for (int64_t row = 0; row < rows; row++, x += n) {
        Item extreme = ((const Item *)extremes)[row];
        int64_t start = 0;
        for (; n - start > BLOCK; start += BLOCK) {
            Flag found = 0;
            for (int i = 0; i < BLOCK; i++) found |= TYPED(is_extreme)(x[start + i], extreme);
            if (found) break;
        }
        Flags first = (Flags){0} + BLOCK; /* no branch depends on the data: it would be mispredicted once a row */
        int64_t length = n - start < BLOCK ? n - start : BLOCK;
        EACH_VECTOR(i, count, length, {
            Items items = get(x + start + i, count);
            Flags places = lane_numbers() + (Flag)i, hits = (Flags)((items == extreme) | (items != items));
            first = (Flags)choose(hits & first_lanes(count) & (places < first), (Items)places, (Items)first);
        });
        UNROLLED for (int distance = WIDTH / 2; distance; distance /= 2) {
            Flags other = (Flags)swap_lanes((Items)first, distance);
            first = (Flags)choose(other < first, (Items)other, (Items)first);
        }
        out[row] = start + first[0];
    }
}

static void TYPED(find_in_columns)(const void *data, int64_t n, int64_t width, int64_t stride, const void *extremes,
                                   int64_t *restrict out) {
    memset(out, 0, width * sizeof *out);
    if (width < 8) { /* too narrow for vectors: search each column only as far as needed */
        for (int64_t i = 0, row; i < width; i++) {
            Item extreme = ((const Item *)extremes)[i];
            for (row = 0; row < n - 1 && !TYPED(is_extreme)(((const Item *)data)[row * stride + i], extreme);) row++;
            out[i] = row;
        }
        return;
    }
    for (int64_t row = n - 1; row >= 0; row--) {
        const Item *x = (const Item *)data + row * stride;
        for (int64_t i = 0; i < width; i++)
            out[i] ^= (out[i] ^ row) & -(int64_t)TYPED(is_extreme)(x[i], ((const Item *)extremes)[i]);
    }
}

static const ReductionLoops TYPED(loops) = {TYPED(reduce_rows), TYPED(reduce_columns), TYPED(find_in_rows),
                                            TYPED(find_in_columns)};
