// Stockham's Fourier transform of rows, with one launch for each factor of their length. Complex numbers interleave.
#pragma once
#include "common.cuh"

// A row holds, for each of `length` frequencies, the transforms of n / length interleaved subsequences. This joins
// them `radix` at a time. A real operand has one number for each element, and a complex one two.
template <typename From, int FromParts, typename To, int ToParts>
DEVICE void fourier_pass(const From* x, To* out, i64 rows, i64 n, i64 length, i64 radix, double sign) {
    const i64 joined = length * radix, sequences = n / joined;
    EACH(index, rows * n) {
        Digits digits{index};
        const i64 sequence = digits.take(sequences), frequency = digits.take(joined);
        const From* terms = x + (digits.rest * n + frequency % length * radix * sequences + sequence) * FromParts;
        double real = 0, imaginary = 0;
        for (i64 term = 0; term < radix; term++, terms += sequences * FromParts) {
            const double half_turns = sign * 2 * (frequency * term % joined) / joined;
            const double cosine = cospi(half_turns), sine = sinpi(half_turns), other = FromParts == 2 ? terms[FromParts - 1] : 0;
            real += terms[0] * cosine - other * sine, imaginary += terms[0] * sine + other * cosine;
        }
        out[index * ToParts] = real;
        if (ToParts == 2) out[index * ToParts + 1] = imaginary;
    }
}
