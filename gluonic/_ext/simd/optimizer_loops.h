/* The loops of optimizer.c, for one dtype. No product is fused with a sum, so an update has the same bits as its
 * formula computed one operation at a time. */

INLINE Item TYPED(clip_bound)(const Update *u) { return u->settings[1] >= 0 ? u->settings[1] : INFINITY; }

/* NaN stays NaN. */
INLINE Items TYPED(clip)(Items x, Item bound) { return larger(all_of(-bound), smaller(all_of(bound), x)); }

INLINE Items TYPED(root)(Items x) {
    Item lanes[WIDTH];
    put(lanes, WIDTH, x);
    _Pragma("GCC unroll 1") for (int lane = 0; lane < WIDTH; lane++)
        lanes[lane] = _Generic(lanes[0], float: sqrtf, double: sqrt)(lanes[lane]);
    return get(lanes, WIDTH);
}

#define INPUT(number) ((const Item *)u->inputs[number] + u->first)
#define OUTPUT(number) ((Item *)u->outputs[number] + u->first)

INLINE void TYPED(descend)(const Update *u, int has_momentum) {
    const Item lr = u->lr, wd = u->wd, rescale = u->settings[0], bound = TYPED(clip_bound)(u);
    const Item momentum = has_momentum ? u->settings[2] : 0;
    const Item *weights = INPUT(0), *gradients = INPUT(1), *moments = has_momentum ? INPUT(2) : NULL;
    Item *new_weights = OUTPUT(0), *new_moments = has_momentum ? OUTPUT(1) : NULL;
    const int64_t n = u->end - u->first;
    EACH_VECTOR(i, count, n, {
        Items w = get(weights + i, count);
        Items step = lr * (TYPED(clip)(rescale * get(gradients + i, count), bound) + wd * w);
        step = has_momentum ? momentum * get(moments + i, count) - step : -step;
        if (has_momentum) put(new_moments + i, count, step);
        put(new_weights + i, count, w + step);
    });
}

INLINE void TYPED(adapt)(const Update *u, int clip_decay) {
    const Item lr = u->lr, wd = u->wd, rescale = u->settings[0], bound = TYPED(clip_bound)(u);
    const Item beta1 = u->settings[2], beta2 = u->settings[3], epsilon = u->settings[4];
    const Item *weights = INPUT(0), *gradients = INPUT(1), *means = INPUT(2), *variances = INPUT(3);
    Item *new_weights = OUTPUT(0), *new_means = OUTPUT(1), *new_variances = OUTPUT(2);
    const int64_t n = u->end - u->first;
    EACH_VECTOR(i, count, n, {
        Items w = get(weights + i, count), g = rescale * get(gradients + i, count);
        g = clip_decay ? TYPED(clip)(g + wd * w, bound) : TYPED(clip)(g, bound) + wd * w;
        Items mean = beta1 * get(means + i, count) + (1 - beta1) * g;
        Items variance = beta2 * get(variances + i, count) + (1 - beta2) * (g * g);
        put(new_means + i, count, mean);
        put(new_variances + i, count, variance);
        put(new_weights + i, count, w - lr * mean / (TYPED(root)(variance) + epsilon));
    });
}

static void TYPED(sgd)(const Update *u) { TYPED(descend)(u, 0); }
static void TYPED(sgd_momentum)(const Update *u) { TYPED(descend)(u, 1); }
static void TYPED(adam)(const Update *u) { TYPED(adapt)(u, 0); }
static void TYPED(adam_clip_decay)(const Update *u) { TYPED(adapt)(u, 1); }

static const OptimizerLoops TYPED(loops) = {{TYPED(sgd), TYPED(sgd_momentum), TYPED(adam), TYPED(adam_clip_decay)}};
