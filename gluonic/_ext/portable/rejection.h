/* Samplers that need a varying number of random bits for each result. All compute in float64.
 * Operators check the parameters; here one that is not valid gives NaN, and never an endless loop.
 *
 * The including file defines `Stream`, and `u64 next_bits(Stream *)`. */
#pragma once
#include "portable.h"

/* Strictly between 0 and 1. */
PORTABLE double draw_uniform(Stream *stream) { return ((next_bits(stream) >> 12) + 0.5) / 4503599627370496.0; }

/* Marsaglia and Tsang's method (2000). */
PORTABLE double draw_large_gamma(Stream *stream, double shape) {
    for (const double d = shape - 1.0 / 3;;) {
        double x = sqrt(-2 * log(draw_uniform(stream)));
        x *= cos(2 * M_PI * draw_uniform(stream));
        const double root = 1 + x / sqrt(9 * d), v = root * root * root, u = draw_uniform(stream);
        if (v > 0 && (u < 1 - 0.0331 * x * x * x * x || log(u) < 0.5 * x * x + d * (1 - v + log(v)))) return d * v;
    }
}

PORTABLE double draw_gamma(Stream *stream, double shape) {
    if (!(shape > 0 && shape < INFINITY)) return shape == 0 ? 0 : NAN;
    const double sample = draw_large_gamma(stream, shape < 1 ? shape + 1 : shape);
    return shape < 1 ? sample * pow(draw_uniform(stream), 1 / shape) : sample;
}

/* dx/da at a fixed quantile: the incomplete gamma function's series or continued fraction, differentiated.
 * Either takes about sqrt(a) terms. Past 1e6, the normal limit errs by under 1e-6. */
PORTABLE double gamma_slope(double a, double x, double digamma) {
    if (!(a > 0 && a < INFINITY && x > 0 && x < INFINITY)) return x == 0 ? 0 : NAN;
    if (a > 1e6) return sqrt(x / a);
    double term = 1, d_term = 0, total = 1, d_total = 0;
    if (x < a + 1) {
        for (double n = 1; term > 1e-17 * total; n++) {
            d_term = (d_term - term / (a + n)) * x / (a + n), term = term * x / (a + n);
            total += term, d_total += d_term;
        }
        return -x / a * (total * (log(x) - digamma - 1 / a) + d_total);
    }
    double n = floor(120 + 4 * sqrt(a));
    for (total = x + 2 * n + 1 - a; n > 0; n--) { /* from the fraction's far end */
        term = n * (n - a) / total;
        d_total = (n + term * d_total) / total - 1, total = x + 2 * n - 1 - a - term;
    }
    return x / total * (log(x) - digamma - d_total / total);
}

/* Count arrivals for a small rate, and else use Hörmann's transformed rejection, PTRS (1993). */
PORTABLE double draw_poisson(Stream *stream, double rate) {
    if (!(rate >= 0 && rate < INFINITY)) return NAN;
    if (rate < 10) {
        double count = 0;
        for (double u = draw_uniform(stream), edge = exp(-rate); u > edge; u *= draw_uniform(stream)) count++;
        return count;
    }
    for (const double b = 0.931 + 2.53 * sqrt(rate), a = -0.059 + 0.02483 * b;;) {
        const double u = draw_uniform(stream) - 0.5, edge = 0.5 - fabs(u);
        double v = draw_uniform(stream), k = floor((2 * a / edge + b) * u + rate + 0.43);
        if (edge >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
        v *= (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
        if (k >= 0 && log(v) <= k * log(rate) - rate - lgamma(k + 1)) return k;
    }
}

/* Add up the gaps between successes if those are few, and else use Hörmann's BTRS (1993). */
PORTABLE double draw_unlikely_binomial(Stream *stream, double n, double chance) {
    for (double count = 0, trials = 0; n * chance < 10; count++) {
        trials += floor(log(draw_uniform(stream)) / log1p(-chance)) + 1;
        if (chance == 0 || trials > n) return count;
    }
    const double spread = sqrt(n * chance * (1 - chance)), mode = floor((n + 1) * chance);
    for (const double b = 1.15 + 2.53 * spread, a = -0.0873 + 0.0248 * b + 0.01 * chance;;) {
        const double u = draw_uniform(stream) - 0.5, edge = 0.5 - fabs(u);
        double v = draw_uniform(stream), k = floor((2 * a / edge + b) * u + n * chance + 0.5);
        if (!(k >= 0 && k <= n)) continue;
        if (edge >= 0.07 && v <= 0.92 - 4.2 / b) return k;
        v = log(v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b)) - (k - mode) * log(chance / (1 - chance));
        if (v <= lgamma(mode + 1) + lgamma(n - mode + 1) - lgamma(k + 1) - lgamma(n - k + 1)) return k;
    }
}

PORTABLE double draw_binomial(Stream *stream, double n, double chance) {
    if (!(n >= 0 && n < INFINITY && chance >= 0 && chance <= 1)) return NAN;
    const double rarer = draw_unlikely_binomial(stream, floor(n), chance > 0.5 ? 1 - chance : chance);
    return chance > 0.5 ? floor(n) - rarer : rarer;
}

PORTABLE void draw_classes(Stream *stream, const double *weights, i64 classes, i64 draws, i64 *out, double *sums) {
    double total = 0;
    i64 last = 0;
    for (i64 i = 0; i < classes; i++) sums[i] = total += weights[i], last = weights[i] > 0 ? i : last;
    for (i64 i = 0; i < draws; i++) {
        const double point = draw_uniform(stream) * total;
        i64 low = 0;
        for (i64 high = last; low < high;) {
            const i64 middle = (low + high) >> 1;
            if (sums[middle] > point) high = middle;
            else low = middle + 1;
        }
        out[i] = low;
    }
}

/* Going backwards, each class takes its share of the trials that are left for it and those before it. */
PORTABLE void draw_counts(Stream *stream, double trials, const double *weights, i64 classes, double *counts) {
    double total = 0, left = floor(trials);
    for (i64 i = 0; i < classes; i++) total += weights[i], counts[i] = total > 0 ? weights[i] / total : 0;
    for (i64 i = classes - 1; i >= 0; i--) left -= counts[i] = draw_binomial(stream, left, counts[i]);
}

/* Distinct log-uniform classes. `seen` has room for 2 * draws + 1. Return how many tries it took. */
PORTABLE i64 draw_zipfian(Stream *stream, i64 classes, i64 draws, i64 *out, i64 *seen) {
    const i64 slots = 2 * draws + 1;
    i64 tries = 0;
    for (i64 slot = 0; slot < slots; slot++) seen[slot] = -1;
    for (i64 found = 0; found < draws; tries++) {
        const i64 rank = (i64)exp(draw_uniform(stream) * log(classes + 1.0));
        const i64 drawn = (rank < classes ? rank : classes) - 1;
        i64 slot = ((u64)drawn * 0x9E3779B97F4A7C15ULL >> 16) % (u64)slots;
        while (seen[slot] != -1 && seen[slot] != drawn) slot = (slot + 1) % slots;
        if (seen[slot] == -1) seen[slot] = out[found++] = drawn;
    }
    return tries;
}

/* What fills one row of the outputs, with the operands that kernels/variates.pyx lists. */
enum Variate { GAMMA, GAMMA_SLOPE, POISSON, BINOMIAL, CATEGORICAL, MULTINOMIAL, ZIPFIAN };

PORTABLE void draw_row(int variate, Stream *stream, char *const *operands, i64 row, i64 classes, i64 draws) {
#define REALS(number) ((double *)operands[number])
#define INTEGERS(number) ((i64 *)operands[number])
    if (variate == GAMMA) REALS(1)[row] = draw_gamma(stream, REALS(0)[row]);
    if (variate == GAMMA_SLOPE) REALS(3)[row] = gamma_slope(REALS(0)[row], REALS(1)[row], REALS(2)[row]);
    if (variate == POISSON) REALS(1)[row] = draw_poisson(stream, REALS(0)[row]);
    if (variate == BINOMIAL) REALS(2)[row] = draw_binomial(stream, REALS(0)[row], REALS(1)[row]);
    if (variate == CATEGORICAL)
        draw_classes(stream, REALS(0) + row * classes, classes, draws, INTEGERS(1) + row * draws, REALS(2) + row * classes);
    if (variate == MULTINOMIAL)
        draw_counts(stream, REALS(0)[row], REALS(1) + row * classes, classes, REALS(2) + row * classes);
    if (variate == ZIPFIAN)
        INTEGERS(1)[row] = draw_zipfian(stream, classes, draws, INTEGERS(0) + row * draws, INTEGERS(2) + row * (2 * draws + 1));
#undef REALS
#undef INTEGERS
}
