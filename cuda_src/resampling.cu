// Linear maps whose few sources are named by arrays, and their transposes. Those that spread add to zeros, atomically.
#pragma once
#include "common.cuh"

// Each of m rows has k taps into the middle axis of (outer, n, inner). An index out of range adds nothing.
struct Taps {
    const i64* indices;
    i64 outer, n, inner, m, k;

    // For an element of (outer, m, inner), calls `visit(tap, offset in (outer, n, inner))`.
    template <typename Visit> DEVICE void each_of(i64 index, Visit visit) const {
        Digits digits{index};
        const i64 column = digits.take(inner), row = digits.take(m);
        for (i64 tap = row * k; tap < (row + 1) * k; tap++)
            if (is_within(indices[tap], n)) visit(tap, (digits.rest * n + indices[tap]) * inner + column);
    }
};

template <typename T> DEVICE void tap_sum(const T* x, const T* weights, Taps taps, T* out) {
    EACH(index, taps.outer * taps.m * taps.inner) {
        T total = 0;
        taps.each_of(index, [&](i64 tap, i64 offset) { total += weights[tap] * x[offset]; });
        out[index] = total;
    }
}

template <typename T> DEVICE void tap_spread(const T* rows, const T* weights, Taps taps, T* out) {
    EACH(index, taps.outer * taps.m * taps.inner)
        taps.each_of(index, [&](i64 tap, i64 offset) { add_atomically(out + offset, weights[tap] * rows[index]); });
}

template <typename T, int Threads> DEVICE void tap_dots(const T* x, const T* rows, Taps taps, T* out) {
    EACH_BY(Threads, tap, taps.m * taps.k) {
        const i64 source = taps.indices[tap], row = tap / taps.k;
        T total = 0;
        EACH_IN_GROUP(Threads, index, is_within(source, taps.n) ? taps.outer * taps.inner : 0) {
            const i64 slab = index / taps.inner, column = index - slab * taps.inner;
            total += x[(slab * taps.n + source) * taps.inner + column] * rows[(slab * taps.m + row) * taps.inner + column];
        }
        total = join_group<Sum, Threads>(total);
        if (threadIdx.x % Threads == 0) out[tap] = total;
    }
}

struct Images { i64 count, height, width, channels; };

// `rows` by `columns` points, from (y, x) in steps down and across.
struct Lattice {
    double image, y, x, down_y, down_x, across_y, across_x, rows, columns;

    // Calls `visit(pixel, weight)` for the four pixels around each point. One under a pixel outside moves to the edge.
    template <typename T, typename Visit> DEVICE void each_pixel(Images images, Visit visit) const {
        if (!(0 <= image && image < images.count && rows >= 1 && columns >= 1 && images.height && images.width)) return;
        const double share = 1 / (rows * columns);
        for (i64 i = 0; i < (i64)rows; i++) {
            for (i64 j = 0; j < (i64)columns; j++) {
                double down = y + i * down_y + j * across_y, across = x + i * down_x + j * across_x;
                if (!(-1 <= down && down <= images.height && -1 <= across && across <= images.width)) continue;
                down = lesser(greater(down, 0.0), images.height - 1.0), across = lesser(greater(across, 0.0), images.width - 1.0);
                const i64 corner = ((i64)image * images.height + (i64)down) * images.width + (i64)across;
                down -= (i64)down, across -= (i64)across;
                UNROLL for (int side = 0; side < 4; side++) {
                    const T weight = share * (side / 2 ? down : 1 - down) * (side % 2 ? across : 1 - across);
                    if (weight != 0) visit(corner + side / 2 * images.width + side % 2, weight);  // so none is past the edge
                }
            }
        }
    }
};

template <typename T> DEVICE void region_mean(const T* x, const Lattice* lattices, T* out, Images images, i64 regions) {
    EACH(index, regions * images.channels) {
        const i64 channel = index % images.channels;
        T total = 0;
        lattices[index / images.channels].each_pixel<T>(images, [&](i64 pixel, T weight) {
            total += weight * x[pixel * images.channels + channel];
        });
        out[index] = total;
    }
}

template <typename T> DEVICE void region_spread(const T* pooled, const Lattice* lattices, T* out, Images images, i64 regions) {
    EACH(index, regions * images.channels) {
        const i64 channel = index % images.channels;
        lattices[index / images.channels].each_pixel<T>(images, [&](i64 pixel, T weight) {
            add_atomically(out + pixel * images.channels + channel, weight * pooled[index]);
        });
    }
}

struct Cells { i64 image, top, left, bottom, right; };

template <typename T> DEVICE void region_argmax(const T* x, const Cells* ranges, i64* out, Images images, i64 regions) {
    EACH(index, regions * images.channels) {
        const Cells cells = ranges[index / images.channels];
        const i64 bottom = is_within(cells.image, images.count) ? lesser(cells.bottom, images.height) : 0;
        i64 winner = -1;
        T best = -INFINITY;
        for (i64 y = greater<i64>(cells.top, 0); y < bottom; y++) {
            for (i64 column = greater<i64>(cells.left, 0); column < lesser(cells.right, images.width); column++) {
                const i64 offset = ((cells.image * images.height + y) * images.width + column) * images.channels + index % images.channels;
                if (winner < 0 || x[offset] > best || x[offset] != x[offset]) best = x[offset], winner = offset;
            }
        }
        out[index] = winner;
    }
}
