// A stable merge sort of rows, in which each element finds its own place by counting or by bisection; and searches.
// Only the first k of each sorted run are carried on, so top-k does less work than a sort.
#pragma once
#include "common.cuh"

// An unsigned number that sorts as the value does. NaN is the largest, and the two zeros are equal.
template <typename T> DEVICE u64 sort_key(T x, bool descending) {
    constexpr u64 SIGN = 1ull << 63;
    u64 key = is_same<T, u64> ? (u64)x : (u64)(i64)x ^ SIGN;
    if constexpr (is_float<T>) {
        const u64 bits = x == 0 ? 0 : __double_as_longlong(x);
        key = x != x ? ~0ull : bits & SIGN ? ~bits : bits | SIGN;
    }
    return descending ? ~key : key;
}

// How many of the first `count` places satisfy a condition that holds for a leading stretch.
template <typename Holds> DEVICE i64 bisect(i64 count, Holds holds) {
    i64 low = 0;
    while (low < count) {
        const i64 middle = (low + count) / 2;
        if (holds(middle)) low = middle + 1;
        else count = middle;
    }
    return low;
}

struct Runs { i64 rows, n, k, length; };

// Keys are null in the last pass, whose rows are k long.
struct Sorted {
    u64* keys;
    i64* columns;

    DEVICE void put(Runs runs, i64 row, i64 first, i64 rank, u64 key, i64 column) const {
        if (rank >= runs.k) return;
        const i64 offset = row * (keys ? runs.n : runs.k) + first + rank;
        columns[offset] = column;
        if (keys) keys[offset] = key;
    }
};

template <typename T> DEVICE void sort_runs(const T* x, Sorted out, Runs runs, i64 descending) {
    EACH(index, runs.rows * runs.n) {
        const i64 row = index / runs.n, column = index - row * runs.n, first = column - column % runs.length;
        const u64 key = sort_key(x[index], descending);
        i64 rank = 0;
        for (i64 other = first; other < lesser(first + runs.length, runs.n); other++) {
            const u64 other_key = sort_key(x[row * runs.n + other], descending);
            rank += other_key < key || (other_key == key && other < column);
        }
        out.put(runs, row, first, rank, key, column);
    }
}

DEVICE void merge_runs(const u64* keys, const i64* columns, Sorted out, Runs runs) {
    const i64 kept = lesser(runs.length, runs.k), count = ceil_div(runs.n, runs.length);
    EACH(index, runs.rows * count * kept) {
        Digits digits{index};
        const i64 rank = digits.take(kept), run = digits.take(count), start = digits.rest * runs.n;
        const i64 place = run * runs.length + rank, partner = (run ^ 1) * runs.length;
        if (place >= runs.n) continue;
        const u64 key = keys[start + place];
        const i64 ahead = bisect(lesser(kept, runs.n - partner), [&](i64 other) {
            return run % 2 ? keys[start + partner + other] <= key : keys[start + partner + other] < key;
        });
        out.put(runs, digits.rest, run / 2 * 2 * runs.length, rank + ahead, key, columns[start + place]);
    }
}

DEVICE void last_at_most(const double* edges, const double* values, i64* out, i64 edge_count, i64 count) {
    EACH(index, count) out[index] = greater<i64>(bisect(edge_count, [&](i64 at) { return edges[at] <= values[index]; }) - 1, 0);
}

DEVICE void count_below(const i64* ascending, const i64* queries, i64* out, i64 key_count, i64 count) {
    EACH(index, count) out[index] = bisect(key_count, [&](i64 at) { return ascending[at] < queries[index]; });
}
