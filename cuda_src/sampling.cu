// Random numbers from Philox4x32-10, on the same counters as on the CPU. The state is a key and a call's number.
#pragma once
#include "ordering.cu"

struct Bits {
    u32 at[4];
    DEVICE u64 wide(i64 half) const { return half ? at[2] | (u64)at[3] << 32 : at[0] | (u64)at[1] << 32; }
};

DEVICE Bits philox(const u64* state, u64 block) {
    Bits bits{{(u32)block, (u32)(block >> 32), (u32)state[1], (u32)(state[1] >> 32)}};
    u32 low = state[0], high = state[0] >> 32;
    UNROLL for (int round = 0; round < 10; round++, low += 0x9E3779B9, high += 0xBB67AE85) {
        const u64 first = (u64)bits.at[0] * 0xD2511F53, second = (u64)bits.at[2] * 0xCD9E8D57;
        bits = {{(u32)(second >> 32) ^ bits.at[1] ^ low, (u32)second, (u32)(first >> 32) ^ bits.at[3] ^ high, (u32)first}};
    }
    return bits;
}

DEVICE double fraction(u64 bits) { return (bits >> 11) * 0x1p-53; }

DEVICE void uniform_block(Bits bits, float (&out)[4]) {
    UNROLL for (int i = 0; i < 4; i++) out[i] = (bits.at[i] >> 8) * 0x1p-24f;
}

DEVICE void uniform_block(Bits bits, double (&out)[2]) { out[0] = fraction(bits.wide(0)), out[1] = fraction(bits.wide(1)); }

// Box and Muller's transform. The angle is drawn within a quarter turn, and two more bits choose the quarter.
DEVICE void normal_block(Bits bits, float (&out)[4]) {
    UNROLL for (int i = 0; i < 4; i += 2) {
        const u32 turn = bits.at[i + 1];
        const float radius = sqrtf(-2 * logf(((i32)(bits.at[i] >> 1) + 0.5f) * 0x1p-31f)) * (turn >> 31 ? -1 : 1);
        const float half_turns = (i32)(turn << 2) * 0x1p-33f, sine = sinpif(half_turns), cosine = cospif(half_turns);
        out[i] = radius * (turn >> 30 & 1 ? sine : cosine), out[i + 1] = radius * (turn >> 30 & 1 ? cosine : sine);
    }
}

DEVICE void normal_block(Bits bits, double (&out)[2]) {
    const double radius = sqrt(-2 * log(1 - fraction(bits.wide(0)))), half_turns = 2 * fraction(bits.wide(1));
    out[0] = radius * cospi(half_turns), out[1] = radius * sinpi(half_turns);
}

template <typename T, bool Normal> DEVICE void random_floats(const u64* state, T* out, i64 count) {
    constexpr int PER_BLOCK = sizeof(Bits) / sizeof(T);
    EACH(block, ceil_div(count, PER_BLOCK)) {
        T samples[PER_BLOCK];
        Normal ? normal_block(philox(state, block), samples) : uniform_block(philox(state, block), samples);
        UNROLL for (int i = 0; i < PER_BLOCK; i++) if (block * PER_BLOCK + i < count) out[block * PER_BLOCK + i] = samples[i];
    }
}

// 128 bits keep the bias below 2^-64, for any span.
DEVICE void random_integers(const u64* state, const u64* span, u64* out, i64 count) {
    EACH(index, count) {
        const Bits bits = philox(state, index);
        const u64 middle = bits.wide(1) * *span, carried = __umul64hi(bits.wide(0), *span);
        out[index] = __umul64hi(bits.wide(1), *span) + (middle + carried < middle);
    }
}

// The CPU shuffles inside out: at each turn, a new number takes the place of a random one, which moves to the end.
DEVICE void shuffle_places(const u64* state, i64* places, i64 count) {
    EACH(turn, count) places[turn] = __umul64hi(philox(state, turn / 2).wide(turn % 2), turn + 1);
}

// The result of those turns, without taking them in order. `turns` lists them by their place, and then by time.
DEVICE void permutation(const i64* places, const i64* turns, i64* out, i64 count) {
    EACH(index, count) {
        for (i64 place = index, time = count;; time = place, place = places[place]) {
            const i64 earlier = bisect(count, [&](i64 at) {
                return places[turns[at]] < place || (places[turns[at]] == place && turns[at] < time);
            });
            if (earlier && places[turns[earlier - 1]] == place) {  // else it still holds what moved there at its own turn
                out[index] = turns[earlier - 1];
                break;
            }
        }
    }
}

// The CPU makes its bits in batches of 32 blocks, and uses each batch from its end.
struct Stream {
    const u64* state;
    u64 first_block, used;
};

DEVICE u64 next_bits(Stream* stream) {
    const u64 word = stream->used++ ^ 63;
    return philox(stream->state, stream->first_block + word / 2).wide(word % 2);
}

#include "rejection.h"

template <int Variate> DEVICE void variates(const u64* state, char* const* operands, i64 rows, i64 length, i64 classes, i64 draws) {
    EACH(chunk, ceil_div(rows, length)) {
        Stream stream{state, (u64)chunk << 42, 0};
        for (i64 row = chunk * length; row < lesser(rows, (chunk + 1) * length); row++)
            draw_row(Variate, &stream, operands, row, classes, draws);
    }
}
