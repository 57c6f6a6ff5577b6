// Softmax and its gradients along rows, with a group of threads for each row.
#pragma once
#include "common.cuh"

template <typename T> struct Normalizer { T largest, total; };

template <int Threads, typename T> DEVICE Normalizer<T> normalizer_of(const T* row, i64 n) {
    T largest = -INFINITY, total = 0;
    EACH_IN_GROUP(Threads, column, n) largest = Max::join(largest, row[column]);
    largest = join_group<Max, Threads>(largest);
    EACH_IN_GROUP(Threads, column, n) total += exponential(row[column] - largest);
    return {largest, join_group<Sum, Threads>(total)};
}

template <typename T, int Threads, bool Log> DEVICE void softmax(const T* x, T* out, i64 rows, i64 n) {
    EACH_BY(Threads, row, rows) {
        const auto [largest, total] = normalizer_of<Threads>(x + row * n, n);
        const T shift = logarithm(total);
        EACH_IN_GROUP(Threads, column, n) {
            const T shifted = x[row * n + column] - largest;
            out[row * n + column] = Log ? shifted - shift : exponential(shifted) / total;
        }
    }
}

template <typename T, int Threads, bool Log> DEVICE void softmax_gradient(const T* grad, const T* y, T* out, i64 rows, i64 n) {
    EACH_BY(Threads, row, rows) {
        T total = 0;
        EACH_IN_GROUP(Threads, column, n) total += Log ? grad[row * n + column] : grad[row * n + column] * y[row * n + column];
        total = join_group<Sum, Threads>(total);
        EACH_IN_GROUP(Threads, column, n) {
            const i64 at = row * n + column;
            out[at] = Log ? grad[at] - exponential(y[at]) * total : y[at] * (grad[at] - total);
        }
    }
}

DEVICE i64 clamped(i64 label, i64 n) { return greater<i64>(0, lesser(label, n - 1)); }

template <typename T, int Threads> DEVICE void picked_log_softmax(const T* x, const i64* labels, T* out, i64 rows, i64 n) {
    EACH_BY(Threads, row, rows) {
        const auto [largest, total] = normalizer_of<Threads>(x + row * n, n);
        if (threadIdx.x % Threads == 0) out[row] = n ? x[row * n + clamped(labels[row], n)] - largest - logarithm(total) : 0;
    }
}

template <typename T, int Threads>
DEVICE void picked_log_softmax_gradient(const T* grad, const T* x, const i64* labels, T* out, i64 rows, i64 n) {
    EACH_BY(Threads, row, rows) {
        const auto [largest, total] = normalizer_of<Threads>(x + row * n, n);
        const T shift = logarithm(total);
        const i64 label = clamped(labels[row], n);
        EACH_IN_GROUP(Threads, column, n)
            out[row * n + column] = (column == label ? grad[row] : 0) - exponential(x[row * n + column] - largest - shift) * grad[row];
    }
}
