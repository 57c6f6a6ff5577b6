// The frame of generated chains, the functions that their formulas need, and transposing copies.
#pragma once
#include "common.cuh"

DEVICE double copysign(int size, double sign) { return copysign((double)size, sign); }
DEVICE float normal_cdff(float x) { return normcdff(x); }
DEVICE double normal_cdf(double x) { return normcdf(x); }
DEVICE float normal_pdff(float x) { return expf(-x * x / 2) * 0.3989422804f; }
DEVICE double normal_pdf(double x) { return exp(-x * x / 2) * 0.398942280401432678; }

// `Width` neighbours along the last axis.
template <int Rank, int Width> struct Place {
    static constexpr int width = Width;
    i64 at[Rank];
};

template <typename T, int Width> struct alignas(sizeof(T) * Width) Lanes { T at[Width]; };
template <typename T> struct Plain { using Type = T; };
template <typename T> struct Plain<const T> { using Type = T; };

template <typename T, int Rank> struct Strided {
    using Item = typename Plain<T>::Type;
    T* data;
    i64 strides[Rank];

    template <int Width> DEVICE T* address(const Place<Rank, Width>& place) const {
        i64 offset = 0;
        UNROLL for (int axis = 0; axis < Rank; axis++) offset += place.at[axis] * strides[axis];
        return data + offset;
    }

    template <int Width> DEVICE bool is_aligned() const {
        return strides[Rank - 1] == 0 || (u64)data % (sizeof(T) * Width) == 0;
    }

    template <int Width> DEVICE Lanes<Item, Width> blank(const Place<Rank, Width>&) const { return {}; }

    template <int Width> DEVICE Lanes<Item, Width> load(const Place<Rank, Width>& place) const {
        if (strides[Rank - 1]) return *(const Lanes<Item, Width>*)address(place);
        Lanes<Item, Width> repeated;
        UNROLL for (int lane = 0; lane < Width; lane++) repeated.at[lane] = *address(place);
        return repeated;
    }

    template <int Width> DEVICE void store(const Place<Rank, Width>& place, Lanes<Item, Width> lanes) const {
        *(Lanes<Item, Width>*)address(place) = lanes;
    }
};

// Visits every place, in vectors if the operands' addresses allow them.
template <int Width, int Rank, typename Visit, typename... Operands>
DEVICE void each_place(const Tuple<Rank>& sizes, Visit visit, const Operands&... operands) {
    if constexpr (Width > 1) {
        if (!(operands.template is_aligned<Width>() && ...)) return each_place<1>(sizes, visit);
    }
    i64 count = 1;
    UNROLL for (int axis = 0; axis < Rank; axis++) count *= sizes.at[axis];
    EACH(index, count / Width) {
        Place<Rank, Width> place;
        Digits digits{index * Width};
        UNROLL for (int axis = Rank - 1; axis > 0; axis--) place.at[axis] = digits.take(sizes.at[axis]);
        place.at[0] = digits.rest;
        visit(place);
    }
}

// The source is dense along the last axis, and the target along the one before. Both are read and written in lines.
template <typename T, int Rank> DEVICE void transpose(Tuple<Rank> sizes, Strided<const T, Rank> source, Strided<T, Rank> target) {
    __shared__ T tile[WARP][WARP + 1];
    const i64 rows = sizes.at[Rank - 2], columns = sizes.at[Rank - 1];
    i64 tiles = ceil_div(rows, WARP) * ceil_div(columns, WARP);
    UNROLL for (int axis = 0; axis < Rank - 2; axis++) tiles *= sizes.at[axis];
    const int lane = threadIdx.x % WARP;
    EACH_BY(BLOCK, index, tiles) {
        Place<Rank, 1> place;
        Digits digits{index};
        const i64 left = digits.take(ceil_div(columns, WARP)) * WARP, top = digits.take(ceil_div(rows, WARP)) * WARP;
        UNROLL for (int axis = Rank - 3; axis >= 0; axis--) place.at[axis] = digits.take(sizes.at[axis]);
        i64 &row = place.at[Rank - 2], &column = place.at[Rank - 1];
        for (int line = threadIdx.x / WARP; line < WARP; line += BLOCK / WARP) {
            row = top + line, column = left + lane;
            if (row < rows && column < columns) tile[line][lane] = *source.address(place);
        }
        __syncthreads();
        for (int line = threadIdx.x / WARP; line < WARP; line += BLOCK / WARP) {
            row = top + lane, column = left + line;
            if (row < rows && column < columns) *target.address(place) = tile[lane][line];
        }
        __syncthreads();
    }
}
