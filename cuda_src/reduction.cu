// Reductions of (outer, n, inner) to (outer, parts, inner). A long axis takes several launches, so that the order of
// the joins depends on the shape alone.
#pragma once
#include "common.cuh"

struct Product {
    template <typename T> static DEVICE T start() { return 1; }
    template <typename T> static DEVICE T join(T a, T b) { return a * b; }
};

struct Min {
    template <typename T> static DEVICE T start() {
        if constexpr (is_float<T>) return INFINITY;
        else return is_same<T, u64> ? UINT64_MAX : INT64_MAX;
    }
    template <typename T> static DEVICE T join(T a, T b) { return a <= b || a != a ? a : b; }
};

struct All : Product {
    template <typename T> static DEVICE T join(T a, T b) { return a != 0 && b != 0; }
};

struct Any : Sum {
    template <typename T> static DEVICE T join(T a, T b) { return a != 0 || b != 0; }
};

struct Parts { i64 outer, n, inner, length, count; };

// A group of threads takes each part, and `term(element's offset, place along the axis, result's offset)` its terms.
template <typename Join, int Threads, typename T, typename Term> DEVICE void join_parts(Term term, T* out, Parts parts) {
    EACH_BY(Threads, index, parts.outer * parts.count * parts.inner) {
        Digits digits{index};
        const i64 column = digits.take(parts.inner), first = digits.take(parts.count) * parts.length;
        const i64 length = lesser(parts.length, parts.n - first), row = digits.rest;
        T value = Join::template start<T>();
        EACH_IN_GROUP(Threads, step, length) {
            const i64 place = first + step;
            value = Join::join(value, (T)term((row * parts.n + place) * parts.inner + column, place, row * parts.inner + column));
        }
        value = join_group<Join, Threads>(value);
        if (threadIdx.x % Threads == 0) out[index] = value;
    }
}

template <typename Join, int Threads, typename From, typename T> DEVICE void reduce(const From* x, T* out, Parts parts) {
    join_parts<Join, Threads>([&](i64 offset, i64, i64) { return widen(x[offset]); }, out, parts);
}

// The first place at which each extreme occurs, or the largest integer in a part that lacks it.
template <int Threads, typename T> DEVICE void find(const T* x, const T* extremes, i64* out, Parts parts) {
    auto term = [&](i64 offset, i64 place, i64 result) {
        return x[offset] == extremes[result] || x[offset] != x[offset] ? place : INT64_MAX;
    };
    join_parts<Min, Threads>(term, out, parts);
}

// Running sums. Each part starts from the running sum of the parts before it, if there are any.
template <typename From, typename T, bool InHalf> DEVICE void scan(const From* x, const T* by_part, T* out, Parts parts) {
    EACH(index, parts.outer * parts.count * parts.inner) {
        Digits digits{index};
        const i64 column = digits.take(parts.inner), first = digits.take(parts.count) * parts.length;
        T total = first ? by_part[index - parts.inner] : 0;
        for (i64 place = first; place < lesser(first + parts.length, parts.n); place++) {
            const i64 offset = (digits.rest * parts.n + place) * parts.inner + column;
            total = place ? total + widen(x[offset]) : widen(x[offset]);
            if constexpr (InHalf) total = widen(convert<Half>(total));
            out[offset] = total;
        }
    }
}
