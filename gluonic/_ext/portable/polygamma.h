#pragma once
#include "portable.h"

#define polygammaf polygamma

/* The n-th derivative of pi cot(pi x). That of cot is a polynomial in cot, since cot' = -(1 + cot^2). */
PORTABLE double cotangent_derivative(double x, int n) {
    double coefficients[24] = {0, 1}, turn = x - round(x), sum = 0;
    double cotangent = fabs(turn) == 0.5 ? 0 : 1 / tan(M_PI * turn);
    for (int order = 0; order < n; order++) {
        double below = 0;
        for (int power = 0; power <= order + 2; power++) {
            double next = -(power - 1) * below - (power + 1) * coefficients[power + 1];
            below = coefficients[power], coefficients[power] = next;
        }
    }
    for (int power = n + 1; power >= 0; power--) sum = sum * cotangent + coefficients[power];
    return sum * pow(M_PI, n + 1.0);
}

/* Derivative number n + 1 of log(gamma(x)), for a whole n from 0 to 20. The poles give infinity, as in MXNet. */
PORTABLE double polygamma(double x, double n) {
    const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6};
    if (!(n >= 0 && n <= 20 && n == floor(n) && x > -INFINITY)) return NAN;
    if (x <= 0 && x == floor(x)) return INFINITY;
    double sign = (int)n % 2 ? 1 : -1, factorial = 1, sum = 0;
    const int reflects = x < 0;
    const double cotangent = reflects ? cotangent_derivative(x, (int)n) : 0;
    x = reflects ? 1 - x : x;
    for (int i = 2; i <= n; i++) factorial *= i;
    for (; x < 12 + 2 * n; x++) sum += n ? pow(x, -n - 1) : 1 / x; /* climb to where the series is exact enough */
    double scale = n ? pow(x, -n) : 1, term = scale * (n + 1) / (2 * x * x);
    sum += (n ? scale / n : -log(x)) + scale / (2 * x);
    for (int k = 1; k <= 7; k++) {
        sum += bernoulli[k - 1] * term;
        term *= (2 * k + n) * (2 * k + n + 1) / ((2 * k + 1) * (2 * k + 2) * x * x);
    }
    return reflects ? -factorial * sum - cotangent : sign * factorial * sum;
}
