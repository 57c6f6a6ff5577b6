// What sparse arrays need beyond gathers, scatters and sorts.
#pragma once
#include "ordering.cu"

// Marks each key, in sorted order, that differs from the one before.
DEVICE void mark_distinct(const i64* keys, const i64* order, u8* is_new, i64 count) {
    EACH(rank, count) is_new[rank] = rank == 0 || keys[order[rank]] != keys[order[rank - 1]];
}

DEVICE void group_keys(const i64* keys, const i64* order, const i64* running, i64* distinct, i64* places, i64 count) {
    EACH(rank, count) {
        places[order[rank]] = running[rank] - 1;
        if (rank == 0 || running[rank] != running[rank - 1]) distinct[running[rank] - 1] = keys[order[rank]];
    }
}

// Row `targets[i]` of the result gains `weights[i]` times row `sources[i]` of a matrix.
template <typename T> struct Entries {
    const T* weights;
    const i64 *targets, *sources;
    i64 count;
};

template <typename T> DEVICE void sorted_product(Entries<T> entries, const T* matrix, T* out, i64 rows, i64 width) {
    EACH(index, rows * width) {
        const i64 row = index / width, column = index - row * width;
        T total = 0;
        i64 i = bisect(entries.count, [&](i64 at) { return entries.targets[at] < row; });
        for (; i < entries.count && entries.targets[i] == row; i++)
            total += entries.weights[i] * matrix[entries.sources[i] * width + column];
        out[index] = total;
    }
}

template <typename T> DEVICE void scattered_product(Entries<T> entries, const T* matrix, T* out, i64 rows, i64 width) {
    EACH(index, entries.count * width) {
        const i64 i = index / width, column = index - i * width;
        if (is_within(entries.targets[i], rows))
            add_atomically(out + entries.targets[i] * width + column, entries.weights[i] * matrix[entries.sources[i] * width + column]);
    }
}
