// Pooling of channels-last arrays, with a thread for each element written. A winner is a position in its window.
#pragma once
#include "common.cuh"

template <int Rank> struct Pooling {
    i64 batch, channels;
    i64 in_size[Rank], out_size[Rank], kernel[Rank], stride[Rank], pad[Rank], dilation[Rank];

    DEVICE i64 count(const i64 (&size)[Rank]) const {
        i64 total = batch * channels;
        UNROLL for (int axis = 0; axis < Rank; axis++) total *= size[axis];
        return total;
    }

    // Calls `visit(offset, position in the window)` for each input of an output or, `Back`, for each output of an input.
    template <bool Back, typename Visit> DEVICE void each_partner(i64 index, Visit visit) const {
        i64 at[Rank];
        Digits digits{index};
        const i64 channel = digits.take(channels);
        UNROLL for (int axis = Rank - 1; axis >= 0; axis--) at[axis] = digits.take(Back ? in_size[axis] : out_size[axis]);
        walk<Back, 0>(at, digits.rest, 0, [&](i64 pixel, i64 position) { visit(pixel * channels + channel, position); });
    }

    template <bool Back, int Axis, typename Visit> DEVICE void walk(const i64 (&at)[Rank], i64 pixel, i64 position, Visit visit) const {
        if constexpr (Axis == Rank) visit(pixel, position);
        else if constexpr (Back) {
            const i64 padded = at[Axis] + pad[Axis], reach = (kernel[Axis] - 1) * dilation[Axis];
            const i64 last = lesser(padded / stride[Axis], out_size[Axis] - 1);
            for (i64 out = ceil_div(greater<i64>(padded - reach, 0), stride[Axis]); out <= last; out++) {
                const i64 distance = padded - out * stride[Axis], tap = distance / dilation[Axis];
                if (tap * dilation[Axis] == distance)
                    walk<Back, Axis + 1>(at, pixel * out_size[Axis] + out, position * kernel[Axis] + tap, visit);
            }
        } else {
            for (i64 tap = 0; tap < kernel[Axis]; tap++) {
                const i64 in = at[Axis] * stride[Axis] - pad[Axis] + tap * dilation[Axis];
                if (is_within(in, in_size[Axis]))
                    walk<Back, Axis + 1>(at, pixel * in_size[Axis] + in, position * kernel[Axis] + tap, visit);
            }
        }
    }
};

// The first maximum or NaN wins. A window wholly in the padding gives the lowest finite number, and no winner.
template <typename T, int Rank, typename Winner> DEVICE void max_pool(const T* x, T* out, Winner* winners, Pooling<Rank> pooling) {
    EACH(index, pooling.count(pooling.out_size)) {
        T best = is_same<T, float> ? -3.40282346638528860e38 : -1.79769313486231571e308;
        i64 winner = -1;
        pooling.template each_partner<false>(index, [&](i64 offset, i64 position) {
            if (winner < 0 || (best == best && !(x[offset] <= best))) best = x[offset], winner = position;
        });
        out[index] = best, winners[index] = winner;
    }
}

template <typename T, int Rank, typename Winner> DEVICE void pool_take(const T* x, const Winner* winners, T* out, Pooling<Rank> pooling) {
    EACH(index, pooling.count(pooling.out_size)) {
        T taken = 0;
        pooling.template each_partner<false>(index, [&](i64 offset, i64 position) {
            if (position == winners[index]) taken = x[offset];
        });
        out[index] = taken;
    }
}

template <typename T, int Rank, typename Winner> DEVICE void max_unpool(const T* grad, const Winner* winners, T* out, Pooling<Rank> pooling) {
    EACH(index, pooling.count(pooling.in_size)) {
        T total = 0;
        pooling.template each_partner<true>(index, [&](i64 offset, i64 position) {
            if (position == winners[offset]) total += grad[offset];
        });
        out[index] = total;
    }
}

template <typename T, int Rank, bool Back> DEVICE void sum_pool(const T* x, T* out, Pooling<Rank> pooling) {
    EACH(index, pooling.count(Back ? pooling.in_size : pooling.out_size)) {
        T total = 0;
        pooling.template each_partner<Back>(index, [&](i64 offset, i64) { total += x[offset]; });
        out[index] = total;
    }
}
