/* The loops of layer_norm.c, for one dtype. A row is read several times, but from the cache after the first. */

/* Return 1 / standard deviation. The variance is summed about the mean, so that a large mean costs it no accuracy. */
INLINE Item TYPED(row_statistics)(const Item *x, int64_t n, double eps, Item *mean) {
    Item total;
    SUM_ROW(total, i, count, n, get(x + i, count));
    const Item center = *mean = total / n;
    SUM_ROW(total, i, count, n, ({
        Items distance = get_or(x + i, count, center) - center;
        distance * distance;
    }));
    return 1 / sqrt((double)total / n + eps);
}

static void TYPED(forward)(const void *data, const void *scales, const void *shifts, void *out, int64_t rows, int64_t n,
                           double eps) {
    const Item *x = data, *gamma = scales, *beta = shifts;
    for (Item *y = out, mean; rows--; x += n, y += n) {
        const Item scale = TYPED(row_statistics)(x, n, eps, &mean);
        EACH_VECTOR(i, count, n, {
            put(y + i, count, (get(x + i, count) - mean) * scale * get(gamma + i, count) + get(beta + i, count));
        });
    }
}

static void TYPED(backward)(const void *seeds, const void *data, const void *scales, void *out, void *sums,
                            int64_t rows, int64_t n, double eps) {
    const Item *grad = seeds, *x = data, *gamma = scales;
    Item *dgamma = memset(sums, 0, 2 * n * sizeof(Item)), *dbeta = dgamma + n;
    for (Item *dx = out, mean, plain, weighted; rows--; grad += n, x += n, dx += n) {
        const Item scale = TYPED(row_statistics)(x, n, eps, &mean);
        SUM_ROW(plain, i, count, n, get(grad + i, count) * get(gamma + i, count));
        SUM_ROW(weighted, i, count, n, get(grad + i, count) * get(gamma + i, count) * (get(x + i, count) - mean));
        const Item shift = plain / n, tilt = weighted * scale / n;
        EACH_VECTOR(i, count, n, {
            Items g = get(grad + i, count), normalized = (get(x + i, count) - mean) * scale;
            put(dgamma + i, count, get(dgamma + i, count) + g * normalized);
            put(dbeta + i, count, get(dbeta + i, count) + g);
            put(dx + i, count, (g * get(gamma + i, count) - shift - normalized * tilt) * scale);
        });
    }
}

static const LayerNormLoops TYPED(loops) = {TYPED(forward), TYPED(backward)};
