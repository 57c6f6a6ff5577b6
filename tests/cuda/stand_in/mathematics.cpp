// Functions of CUDA's math library that C's lacks, computed in extended precision.
#include <math.h>

#include "interface.h"

namespace stand_in {

static const long double pi = 3.14159265358979323846264338327950288L, root_pi = sqrtl(pi);

double inverse_erfc(double y) {
    if (!(y > 0 && y < 2)) return y == 0 ? INFINITY : y == 2 ? -INFINITY : NAN;
    if (y > 1) return -inverse_erfc(2 - y);
    if (y >= 0.5) return inverse_erf(1 - y);
    long double x = sqrtl(-logl(y));
    for (int step = 0; step < 8; ++step)  // Newton's method on log erfc, which is concave
        x += logl(erfcl(x) / y) * erfcl(x) * expl(x * x) * root_pi / 2;
    return x;
}

double inverse_erf(double y) {
    if (!(fabs(y) <= 0.5)) return copysign(inverse_erfc(1 - fabs(y)), y);
    long double x = y * root_pi / 2;
    for (int step = 0; step < 5; ++step) x -= (erfl(x) - y) * expl(x * x) * root_pi / 2;
    return copysign(double(x), y);
}

double scaled_erfc(double x) {
    if (!(x > 50)) return expl((long double)x * x) * erfcl(x);
    long double term = 1, sum = 1;
    for (int k = 1; k < 8; ++k) sum += term *= -(2 * k - 1) / (2.0L * x * x);
    return sum / (x * root_pi);
}

double sine_of_half_turns(double x) {
    double turn = remainder(x, 2);
    if (turn == 0 || fabs(turn) == 1) return copysign(0.0, x);
    return sinl(pi * (fabs(turn) > 0.5 ? copysign(1.0, turn) - turn : turn));
}

double cosine_of_half_turns(double x) { return sinl(pi * (0.5L - fabs(remainder(x, 2)))); }

double bessel_i(int order, double x) {
    if (fabs(x) > 720) return order ? copysign(INFINITY, x) : INFINITY;
    long double term = order ? x / 2.0L : 1, sum = term;
    for (int k = 1; fabsl(term) > 1e-20L * fabsl(sum); ++k) sum += term *= x * (x / 4.0L) / (k * (k + order));
    return sum;
}

}  // namespace stand_in
