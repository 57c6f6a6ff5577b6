/* Special functions that <math.h> lacks. They compute in double, whatever the precision of the caller. */
#pragma once
#include <math.h>

#include "../portable/polygamma.h"

#define erfinvf erfinv

static inline double normal_cdf(double x) { return erfc(-x * M_SQRT1_2) / 2; }
static inline double normal_pdf(double x) { return exp(-x * x / 2) * M_2_SQRTPI * M_SQRT1_2 / 2; }

/* A closed form good to three digits, then Halley's steps. In the tails erfc keeps the digits that erf loses. */
static double erfinv(double x) {
    double size = fabs(x);
    if (!(size < 1)) return size == 1 ? x * INFINITY : NAN;
    double logarithm = log1p(-size) + log1p(size), middle = 2 / (M_PI * 0.147) + logarithm / 2;
    double root = size < 0.01 ? size / M_2_SQRTPI : sqrt(sqrt(middle * middle - logarithm / 0.147) - middle);
    for (int turn = 0; turn < 3; turn++) {
        double excess = size < 0.5 ? erf(root) - size : (1 - size) - erfc(root);
        root -= excess / (M_2_SQRTPI * exp(-root * root) + root * excess);
    }
    return copysign(root, x);
}
