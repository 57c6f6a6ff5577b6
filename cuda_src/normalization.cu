// Batch and layer normalization of (rows, columns). Sums down the columns take two launches: parts, then their total.
#pragma once
#include "common.cuh"

template <typename T> struct Pair { T first, second; };
struct Matrix { i64 rows, columns; };

// A block sums `term(row, column)` over a warp's width of columns and one of gridDim.y parts of the rows.
template <typename T, typename Term> DEVICE void sum_parts(Term term, Pair<double>* by_part, Matrix size) {
    constexpr int LINES = BLOCK / WARP, RUN = 64;  // no more than a run is added up in single precision
    __shared__ Pair<double> by_line[LINES][WARP];
    const int lane = threadIdx.x % WARP, line = threadIdx.x / WARP;
    EACH_BY(BLOCK, band, ceil_div(size.columns, WARP)) {
        const i64 column = band * WARP + lane;
        Pair<double> total{0, 0};
        for (i64 row = blockIdx.y * LINES + line; column < size.columns && row < size.rows;) {
            Pair<T> run{0, 0};
            for (int step = 0; step < RUN && row < size.rows; step++, row += gridDim.y * LINES) {
                const Pair<T> terms = term(row, column);
                run.first += terms.first, run.second += terms.second;
            }
            total.first += run.first, total.second += run.second;
        }
        by_line[line][lane] = total;
        __syncthreads();
        if (line == 0 && column < size.columns) {
            for (int other = 1; other < LINES; other++)
                total.first += by_line[other][lane].first, total.second += by_line[other][lane].second;
            by_part[blockIdx.y * size.columns + column] = total;
        }
        __syncthreads();
    }
}

DEVICE Pair<double> total_of(const Pair<double>* by_part, i64 parts, i64 columns, i64 column) {
    Pair<double> total{0, 0};
    for (i64 part = 0; part < parts; part++)
        total.first += by_part[part * columns + column].first, total.second += by_part[part * columns + column].second;
    return total;
}

template <typename T> DEVICE void totals(const Pair<double>* by_part, T* first, T* second, i64 parts, i64 columns) {
    EACH(column, columns) {
        const Pair<double> total = total_of(by_part, parts, columns, column);
        first[column] = total.first, second[column] = total.second;
    }
}

// Moments are taken about the first row, so that a large mean costs no accuracy.
template <typename T> DEVICE void moment_parts(const T* x, Pair<double>* by_part, Matrix size) {
    auto term = [&](i64 row, i64 column) {
        const T difference = x[row * size.columns + column] - x[column];
        return Pair<T>{difference, difference * difference};
    };
    sum_parts<T>(term, by_part, size);
}

template <typename T> DEVICE void moments(const T* x, const Pair<double>* by_part, T* mean, T* variance, i64 parts, Matrix size) {
    EACH(column, size.columns) {
        const Pair<double> total = total_of(by_part, parts, size.columns, column);
        const double shift = total.first / size.rows, spread = total.second / size.rows - shift * shift;
        mean[column] = (size.rows ? x[column] : 0) + shift, variance[column] = spread < 0 ? 0 : spread;
    }
}

template <typename T> struct Channels {
    const T *gamma, *beta, *mean, *variance;
    double eps;
    i64 relu;

    DEVICE T inverse_std(i64 column) const { return 1 / square_root(variance[column] + (T)eps); }
    DEVICE T normalized(T x, i64 column) const { return (x - mean[column]) * inverse_std(column); }
    DEVICE T scaled(T normal, i64 column) const { return normal * gamma[column] + beta[column]; }
    DEVICE T passed(T grad, T normal, i64 column) const { return !relu || scaled(normal, column) > 0 ? grad : 0; }
};

template <typename T> DEVICE void batch_norm(const T* x, Channels<T> channels, T* out, Matrix size) {
    EACH(index, size.rows * size.columns) {
        const i64 column = index % size.columns;
        const T y = channels.scaled(channels.normalized(x[index], column), column);
        out[index] = channels.relu && y <= 0 ? 0 : y;
    }
}

template <typename T>
DEVICE void batch_norm_gradient_parts(const T* grad, const T* x, Channels<T> channels, Pair<double>* by_part, Matrix size) {
    auto term = [&](i64 row, i64 column) {
        const T normal = channels.normalized(x[row * size.columns + column], column);
        const T passed = channels.passed(grad[row * size.columns + column], normal, column);
        return Pair<T>{passed * normal, passed};
    };
    sum_parts<T>(term, by_part, size);
}

template <typename T>
DEVICE void batch_norm_gradient(
    const T* grad, const T* x, Channels<T> channels, const T* by_gamma, const T* by_beta, T* out, Matrix size) {
    const T share = (T)1 / size.rows;
    EACH(index, size.rows * size.columns) {
        const i64 column = index % size.columns;
        const T normal = channels.normalized(x[index], column);
        const T centered = channels.passed(grad[index], normal, column) - (by_beta[column] + normal * by_gamma[column]) * share;
        out[index] = centered * (channels.gamma[column] * channels.inverse_std(column));
    }
}

// A row's mean, and the inverse of its standard deviation.
template <int Threads, typename T> DEVICE Pair<T> statistics_of(const T* row, i64 n, double eps) {
    T total = 0, squares = 0;
    EACH_IN_GROUP(Threads, column, n) total += row[column];
    const T mean = join_group<Sum, Threads>(total) / n;
    EACH_IN_GROUP(Threads, column, n) squares += (row[column] - mean) * (row[column] - mean);
    return {mean, 1 / square_root(join_group<Sum, Threads>(squares) / n + (T)eps)};
}

template <typename T, int Threads> DEVICE void layer_norm(const T* x, const T* gamma, const T* beta, T* out, Matrix size, double eps) {
    const i64 n = size.columns;
    EACH_BY(Threads, row, size.rows) {
        const auto [mean, scale] = statistics_of<Threads>(x + row * n, n, eps);
        EACH_IN_GROUP(Threads, column, n) out[row * n + column] = (x[row * n + column] - mean) * scale * gamma[column] + beta[column];
    }
}

template <typename T, int Threads>
DEVICE void layer_norm_gradient(const T* grad, const T* x, const T* gamma, T* out, Pair<T>* statistics, Matrix size, double eps) {
    const i64 n = size.columns;
    EACH_BY(Threads, row, size.rows) {
        const auto [mean, scale] = statistics_of<Threads>(x + row * n, n, eps);
        if (threadIdx.x % Threads == 0) statistics[row] = {mean, scale};
        T total = 0, along = 0;
        EACH_IN_GROUP(Threads, column, n) {
            const T scaled = grad[row * n + column] * gamma[column];
            total += scaled, along += scaled * ((x[row * n + column] - mean) * scale);
        }
        total = join_group<Sum, Threads>(total) / n, along = join_group<Sum, Threads>(along) / n;
        EACH_IN_GROUP(Threads, column, n) {
            const i64 at = row * n + column;
            out[at] = (grad[at] * gamma[column] - total - (x[at] - mean) * scale * along) * scale;
        }
    }
}

template <typename T>
DEVICE void layer_norm_gradient_parts(const T* grad, const T* x, const Pair<T>* statistics, Pair<double>* by_part, Matrix size) {
    auto term = [&](i64 row, i64 column) {
        const i64 at = row * size.columns + column;
        return Pair<T>{grad[at] * ((x[at] - statistics[row].first) * statistics[row].second), grad[at]};
    };
    sum_parts<T>(term, by_part, size);
}
