// Convolutions and their gradients as products of matrices that are never written out. Arrays are channels-last, and
// weights are (filters, *kernel, channels of a group).
//
// Index is int unless a count of positions needs more: 64-bit division takes several times as long. Offsets into arrays
// always have 64 bits. Channels and Filters are the lengths of the runs in which each may be read.
#include "products.cuh"

template <typename Wide, int Rank> struct ConvolutionArguments {
    struct Axis {
        i64 in_size, out_size, kernel, stride, pad, dilation, tap_period;
    };
    Multiplication<Wide> product;
    i64 images, groups, channels, filters;  // the last two for each group
    Axis axes[Rank];
};

DEVICE unsigned as_unsigned(int number) { return number; }
DEVICE u64 as_unsigned(i64 number) { return number; }

// Removes and returns the last digit of a number that is not negative.
template <typename Index> DEVICE Index take_digit(Index& number, Index base) {
    Index rest = as_unsigned(number) / as_unsigned(base), digit = number - rest * base;
    number = rest;
    return digit;
}

// The windows of an array. Along an axis, tap t of window w reads the element at w * stride - pad + t * dilation.
template <typename T, typename Index, int Rank> struct Windows {
    struct Axis {
        Index size, windows, taps, stride, pad, dilation;
    };
    // A window's or a tap's share of an element's place.
    struct Share {
        i64 offset;
        Index at[Rank];
    };

    const T* start;
    i64 pixel_stride;
    Index channels;
    Axis axes[Rank];

    DEVICE Share window(Index number) const {
        Share share{};
        i64 stride = pixel_stride;
        UNROLL for (int axis = Rank - 1; axis >= 0; --axis) {
            share.at[axis] = take_digit(number, axes[axis].windows) * axes[axis].stride - axes[axis].pad;
            share.offset += share.at[axis] * stride;
            stride *= axes[axis].size;
        }
        share.offset += number * stride;
        return share;
    }

    // Taps are numbered together with their channels.
    DEVICE Share tap(Index number) const {
        Share share{take_digit(number, channels)};
        i64 stride = pixel_stride;
        UNROLL for (int axis = Rank - 1; axis >= 0; --axis) {
            share.at[axis] = (axis ? take_digit(number, axes[axis].taps) : number) * axes[axis].dilation;
            share.offset += share.at[axis] * stride;
            stride *= axes[axis].size;
        }
        return share;
    }

    DEVICE const T* find(const Share& one, const Share& other) const {
        bool is_inside = true;
        UNROLL for (int axis = 0; axis < Rank; ++axis)
            is_inside &= as_unsigned(one.at[axis] + other.at[axis]) < as_unsigned(axes[axis].size);
        return is_inside ? start + (one.offset + other.offset) : nullptr;
    }
};

// The matrix with a line for each window, or its transpose.
template <typename T, typename Index, int Rank, int RunLength, bool LinesAreWindows> struct Patches
    : Windows<T, Index, Rank> {
    using Element = T;
    using Line = typename Windows<T, Index, Rank>::Share;
    static constexpr bool runs_along_depth = LinesAreWindows;
    static constexpr int run = RunLength;

    DEVICE Line line(i64 i) const { return LinesAreWindows ? this->window(i) : this->tap(i); }
    DEVICE Line step(i64 k) const { return LinesAreWindows ? this->tap(k) : this->window(k); }
};

// Points `patches` at a group of the convolution's input.
template <typename T, typename Index, int Rank, typename Wide>
DEVICE void cover_input(Windows<T, Index, Rank>& patches, const void* x, const ConvolutionArguments<Wide, Rank>& given,
                        i64 group) {
    patches.start = static_cast<const T*>(x) + group * given.channels;
    patches.pixel_stride = given.groups * given.channels;
    patches.channels = greater(given.channels, i64(1));
    UNROLL for (int axis = 0; axis < Rank; ++axis) {
        const auto& along = given.axes[axis];
        patches.axes[axis] = {Index(along.in_size), Index(greater(along.out_size, i64(1))),
                              Index(along.kernel),  Index(along.stride),
                              Index(along.pad),     Index(along.dilation)};
    }
}

// (windows x taps and channels) times (taps and channels x filters), for each group.
template <typename WideType, typename T, typename Index, int Rank, int Channels> struct Convolution {
    using Wide = WideType;
    using Arguments = ConvolutionArguments<Wide, Rank>;
    static constexpr bool batches_interleave = true;

    Patches<T, Index, Rank, Channels, true> a;
    StridedFactor<T, true, Channels> b;
    i64 rows, depth, all_filters, first_filter;

    DEVICE Convolution(const Arguments& given, i64 group)
        : rows(given.product.rows),
          depth(given.channels),
          all_filters(given.groups * given.filters),
          first_filter(group * given.filters) {
        UNROLL for (int axis = 0; axis < Rank; ++axis) depth *= given.axes[axis].kernel;
        cover_input(a, given.product.a, given, group);
        b = {static_cast<const T*>(given.product.b) + first_filter * depth, depth, 1};
    }

    DEVICE i64 row_offset(i64 row) const { return row * all_filters + first_filter; }
    DEVICE i64 column_offset(i64 column) const { return column; }
    DEVICE i64 bias_index(i64 column) const { return first_filter + column; }
};

// (filters x windows) times (windows x taps and channels), for each group. The result is (filters, channels, *kernel).
template <typename WideType, typename T, typename Index, int Rank, int Channels, int Filters> struct WeightGradient {
    using Wide = WideType;
    using Arguments = ConvolutionArguments<Wide, Rank>;
    static constexpr bool batches_interleave = true;

    StridedFactor<T, false, Filters> a;
    Patches<T, Index, Rank, Channels, false> b;
    i64 rows, depth, taps, first_filter;

    DEVICE WeightGradient(const Arguments& given, i64 group)
        : rows(given.filters), depth(given.images), taps(1), first_filter(group * given.filters) {
        UNROLL
        for (int axis = 0; axis < Rank; ++axis) depth *= given.axes[axis].out_size, taps *= given.axes[axis].kernel;
        a = {static_cast<const T*>(given.product.a) + first_filter, 1, given.groups * given.filters};
        cover_input(b, given.product.b, given, group);
    }

    DEVICE i64 row_offset(i64 row) const { return (first_filter + row) * taps * b.channels; }
    DEVICE i64 column_offset(Index column) const {
        Index channel = take_digit(column, b.channels);
        return channel * taps + column;
    }
    DEVICE i64 bias_index(i64) const { return 0; }
};

// The weights of evenly spaced taps, with a line for each channel. Steps are taps together with their filters.
template <typename T, typename Index, int Rank, int RunLength> struct SpacedTaps {
    using Element = T;
    using Line = const T*;
    static constexpr bool runs_along_depth = false;
    static constexpr int run = RunLength;

    const T* start;
    i64 filter_stride, strides[Rank];
    Index filters, taps[Rank];

    DEVICE Line line(i64 channel) const { return start + channel; }
    DEVICE i64 step(Index number) const {
        i64 offset = take_digit(number, filters) * filter_stride;
        UNROLL for (int axis = Rank - 1; axis >= 0; --axis)
            offset += (axis ? take_digit(number, taps[axis]) : number) * strides[axis];
        return offset;
    }
    DEVICE const T* find(Line line, i64 step) const { return line + step; }
};

// Input positions that are equal modulo the stride form a phase, and are reached by the same taps: every
// `tap_period`th. So each phase of each group is a convolution of the gradient with stride 1, and no zeros are
// multiplied.
template <typename WideType, typename T, typename Index, int Rank, int Channels, int Filters> struct DataGradient {
    using Wide = WideType;
    using Arguments = ConvolutionArguments<Wide, Rank>;
    static constexpr bool batches_interleave = true;

    Patches<T, Index, Rank, Filters, true> a;
    SpacedTaps<T, Index, Rank, Channels> b;
    i64 rows, depth, first_offset, image_stride, strides[Rank];

    DEVICE DataGradient(const Arguments& given, Index phases) : rows(given.images), depth(given.filters) {
        i64 group = take_digit(phases, Index(given.groups)), first_weight = 0;
        first_offset = group * given.channels;
        image_stride = given.groups * given.channels;
        b.filter_stride = given.channels;
        UNROLL for (int axis = Rank - 1; axis >= 0; --axis) {
            const auto& along = given.axes[axis];
            Index size = along.in_size, kernel = along.kernel, stride = along.stride, dilation = along.dilation,
                  period = along.tap_period;
            Index phase = take_digit(phases, lesser(stride, size)), reach = phase + Index(along.pad), first = 0;
            while (first < period && (reach - first * dilation) % stride) ++first;
            Index taps = first < lesser(period, kernel) ? (kernel - first + period - 1) / period : 0;
            Index positions = (size - phase + stride - 1) / stride;
            b.taps[axis] = greater(taps, Index(1));
            a.axes[axis] = {
                Index(along.out_size),        positions, b.taps[axis], 1, (first * dilation - reach) / stride,
                -(period * dilation / stride)};
            rows *= positions;
            depth *= taps;
            first_weight += first * b.filter_stride;
            b.strides[axis] = period * b.filter_stride;
            b.filter_stride *= kernel;
            first_offset += phase * image_stride;
            strides[axis] = stride * image_stride;
            image_stride *= size;
        }
        a.start = static_cast<const T*>(given.product.a) + group * given.filters;
        a.pixel_stride = given.groups * given.filters;
        a.channels = b.filters = greater(given.filters, i64(1));
        b.start = static_cast<const T*>(given.product.b) + group * given.filters * b.filter_stride + first_weight;
    }

    DEVICE i64 row_offset(Index row) const {
        i64 offset = first_offset;
        UNROLL
        for (int axis = Rank - 1; axis >= 0; --axis) offset += take_digit(row, a.axes[axis].windows) * strides[axis];
        return offset + row * image_stride;
    }
    DEVICE i64 column_offset(i64 column) const { return column; }
    DEVICE i64 bias_index(i64) const { return 0; }
};
