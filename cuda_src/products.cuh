// Batched matrix products whose factors may be implicit, such as a convolution's patches.
//
// A *problem* is one product of the batch. It has `rows`, `columns` and `depth`, the factors `a` and `b`, and the
// offsets of the result's rows and columns. A *factor* has lines, which are a's rows or b's columns, and steps in
// depth:
//     line(i), step(k)    the part of an element's place that follows from each, so that it is worked out once
//     find(line, step)    the element, or null in the padding
//     run                 so many elements follow it in memory: along the depth if `runs_along_depth`, or else across
#pragma once
#include "common.cuh"

// With several splits of the depth, `out` takes each one's sums, and `finish_sums` adds them and rounds.
template <typename Wide> struct Multiplication {
    const void *a, *b;
    const Wide *bias, *addend;  // or null
    void* out;
    i64 batches, rows, columns, splits, split_depth, rectifies;

    template <typename Problem> DEVICE void finish(const Problem& problem, i64 row_offset, i64 column, Wide sum) const {
        using T = typename decltype(problem.a)::Element;
        i64 offset = row_offset + problem.column_offset(column);
        if (bias) sum += bias[problem.bias_index(column)];
        if (addend) sum += addend[offset];
        static_cast<T*>(out)[offset] = convert<T>(rectifies && sum <= 0 ? 0 : sum);
    }

    DEVICE i64 partial_offset(i64 split, i64 batch, i64 row) const {
        return ((split * batches + batch) * rows + row) * columns;
    }
};

template <typename T, int Count> struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Run {
    T at[Count];
};

// Explicit, because modules are compiled without contraction.
DEVICE float multiply_add(float a, float b, float sum) { return fmaf(a, b, sum); }
DEVICE double multiply_add(double a, double b, double sum) { return fma(a, b, sum); }
DEVICE i64 multiply_add(i64 a, i64 b, i64 sum) { return u64(a) * u64(b) + u64(sum); }

template <typename T, bool RunsAlongDepth, int RunLength> struct StridedFactor {
    using Element = T;
    using Line = const T*;
    using Step = i64;
    static constexpr bool runs_along_depth = RunsAlongDepth;
    static constexpr int run = RunLength;

    const T* start;
    i64 line_stride, depth_stride;

    DEVICE Line line(i64 i) const { return start + (run > 1 && !runs_along_depth ? i : i * line_stride); }
    DEVICE Step step(i64 k) const { return run > 1 && runs_along_depth ? k : k * depth_stride; }
    DEVICE const T* find(Line line, Step step) const { return line + step; }
};

// Rows x Columns of the result for a block, of which each thread holds squares of 4 x 4 in registers.
template <int Rows, int Columns, int Depth, int RowSquares, int ColumnSquares> struct Tile {
    static constexpr int rows = Rows, columns = Columns, depth = Depth;
    static constexpr int row_squares = RowSquares, column_squares = ColumnSquares;
    static constexpr int threads_down = Rows / 4 / RowSquares, threads_across = Columns / 4 / ColumnSquares;
    static constexpr int threads = threads_down * threads_across;
};

// A thread's part in bringing Lines x Tile::depth of a factor to shared memory, by way of registers. Neighbouring
// threads read neighbouring elements.
template <typename Factor, typename Tile, int Lines> struct Fetcher {
    using T = typename Factor::Element;
    static constexpr int run = Factor::run;
    static constexpr bool along_depth = Factor::runs_along_depth;
    static constexpr int abreast = (along_depth ? Tile::depth : Lines) / run, spacing = Tile::threads / abreast;
    static constexpr int count = Lines * Tile::depth / run / Tile::threads;
    static_assert(count > 0 && Tile::threads % abreast == 0, "the threads must share a tile evenly");

    typename Factor::Line lines[along_depth ? count : 1];
    Run<T, run> held[count];

    static DEVICE int line_at(int j) {
        return along_depth ? threadIdx.x / abreast + j * spacing : threadIdx.x % abreast * run;
    }
    static DEVICE int step_at(int j) {
        return along_depth ? threadIdx.x % abreast * run : threadIdx.x / abreast + j * spacing;
    }

    // Lines past the last repeat the first. Their sums are never stored.
    DEVICE Fetcher(const Factor& factor, i64 first, i64 end) {
        UNROLL for (int j = 0; j < (along_depth ? count : 1); ++j)
            lines[j] = factor.line(first + line_at(j) < end ? first + line_at(j) : first);
    }

    DEVICE void fetch(const Factor& factor, i64 first, i64 end) {
        UNROLL for (int j = 0; j < count; ++j) {
            i64 k = first + step_at(j);
            auto step = factor.step(k);
            const T* found = k < end ? factor.find(lines[along_depth ? j : 0], step) : nullptr;
            if (!found) {
                held[j] = {};
            } else if (u64(found) % alignof(Run<T, run>) == 0) {
                held[j] = *reinterpret_cast<const Run<T, run>*>(found);
            } else {  // a view may start anywhere
                UNROLL for (int i = 0; i < run; ++i) held[j].at[i] = found[i];
            }
        }
    }

    template <typename Wide, int Width> DEVICE void deposit(Wide (&shared)[Tile::depth][Width]) const {
        UNROLL for (int j = 0; j < count; ++j)
            UNROLL for (int i = 0; i < run; ++i)
                shared[step_at(j) + (along_depth ? i : 0)][line_at(j) + (along_depth ? 0 : i)] = widen(held[j].at[i]);
    }
};

// Each block makes a tile of one split of one product. Shared memory is doubled, so that the next slab of the factors
// is on its way while this one is multiplied, and a step needs one barrier.
template <typename Problem, typename Tile> DEVICE void multiply_tiles(const typename Problem::Arguments& arguments) {
    using Wide = typename Problem::Wide;
    constexpr int tall = 4 * Tile::row_squares, wide = 4 * Tile::column_squares;
    // Four spare columns spread a transposing write over the banks, and keep each run aligned.
    __shared__ __align__(16) Wide a_slabs[2][Tile::depth][Tile::rows + 4];
    __shared__ __align__(16) Wide b_slabs[2][Tile::depth][Tile::columns + 4];

    const Multiplication<Wide>& product = arguments.product;
    unsigned tiles_across = ceil_div(product.columns, Tile::columns);
    unsigned tiles_down = ceil_div(product.rows, Tile::rows);
    unsigned tile = blockIdx.x % (tiles_across * tiles_down), batch = blockIdx.x / (tiles_across * tiles_down);
    i64 first_row = i64(tile / tiles_across) * Tile::rows, first_column = i64(tile % tiles_across) * Tile::columns;
    const Problem problem(arguments, batch);
    if (first_row >= problem.rows) return;

    i64 k = blockIdx.y * product.split_depth, end = lesser(k + product.split_depth, problem.depth);
    int down = threadIdx.x / Tile::threads_across * 4, across = threadIdx.x % Tile::threads_across * 4;
    Fetcher<decltype(problem.a), Tile, Tile::rows> a(problem.a, first_row, problem.rows);
    Fetcher<decltype(problem.b), Tile, Tile::columns> b(problem.b, first_column, product.columns);
    Wide sums[tall][wide] = {};
    a.fetch(problem.a, k, end);
    b.fetch(problem.b, k, end);
    for (int side = 0; k < end; side ^= 1) {
        a.deposit(a_slabs[side]);
        b.deposit(b_slabs[side]);
        __syncthreads();
        if ((k += Tile::depth) < end) {
            a.fetch(problem.a, k, end);
            b.fetch(problem.b, k, end);
        }
        UNROLL for (int step = 0; step < Tile::depth; ++step) {
            Run<Wide, 4> left[Tile::row_squares], right[Tile::column_squares];
            UNROLL for (int i = 0; i < Tile::row_squares; ++i)
                left[i] = *reinterpret_cast<Run<Wide, 4>*>(&a_slabs[side][step][down + i * 4 * Tile::threads_down]);
            UNROLL for (int j = 0; j < Tile::column_squares; ++j)
                right[j] =
                    *reinterpret_cast<Run<Wide, 4>*>(&b_slabs[side][step][across + j * 4 * Tile::threads_across]);
            UNROLL for (int i = 0; i < tall; ++i)
                UNROLL for (int j = 0; j < wide; ++j)
                    sums[i][j] = multiply_add(left[i / 4].at[i % 4], right[j / 4].at[j % 4], sums[i][j]);
        }
    }

    UNROLL for (int i = 0; i < tall; ++i) {
        i64 row = first_row + down + i / 4 * 4 * Tile::threads_down + i % 4;
        if (row >= problem.rows) break;
        i64 offset = product.splits > 1 ? product.partial_offset(blockIdx.y, batch, row) : problem.row_offset(row);
        UNROLL for (int j = 0; j < wide; ++j) {
            i64 column = first_column + across + j / 4 * 4 * Tile::threads_across + j % 4;
            if (column >= product.columns) break;
            if (product.splits > 1) static_cast<Wide*>(product.out)[offset + column] = sums[i][j];
            else product.finish(problem, offset, column, sums[i][j]);
        }
    }
}

// An element of a batch of results, numbered so that neighbours are neighbours in memory.
template <typename Problem> struct ResultPlace {
    i64 batch, row, column;

    DEVICE ResultPlace(const Multiplication<typename Problem::Wide>& product, i64 number) {
        i64 line = number / product.columns, period = Problem::batches_interleave ? product.batches : product.rows;
        column = number - line * product.columns;
        i64 slow = line / period, fast = line - slow * period;
        batch = Problem::batches_interleave ? fast : slow;
        row = Problem::batches_interleave ? slow : fast;
    }
};

// For results too thin to fill a tile, as of a depthwise convolution: Lanes threads make one sum.
template <typename Problem, int Lanes> DEVICE void multiply_directly(const typename Problem::Arguments& arguments) {
    using Wide = typename Problem::Wide;
    const Multiplication<Wide>& product = arguments.product;
    i64 count = product.batches * product.rows * product.columns;
    int lane = threadIdx.x % Lanes;
    EACH_BY(Lanes, number, count) {
        const ResultPlace<Problem> place(product, number);
        const Problem problem(arguments, place.batch);
        if (place.row >= problem.rows) continue;
        auto row = problem.a.line(place.row);
        auto column = problem.b.line(place.column);
        i64 first = blockIdx.y * product.split_depth, end = lesser(first + product.split_depth, problem.depth);
        Wide sum = 0;
        for (i64 k = first + lane; k < end; k += Lanes) {
            auto left = problem.a.find(row, problem.a.step(k));
            auto right = problem.b.find(column, problem.b.step(k));
            sum = multiply_add(left ? widen(*left) : Wide(0), right ? widen(*right) : Wide(0), sum);
        }
        sum = join_group<Sum, Lanes>(sum);
        if (lane) continue;
        if (product.splits > 1)
            static_cast<Wide*>(product.out)[product.partial_offset(blockIdx.y, place.batch, place.row) + place.column] =
                sum;
        else product.finish(problem, problem.row_offset(place.row), place.column, sum);
    }
}

// Adds up the splits' sums, which are in `a`, in a fixed order, and applies the epilogue.
template <typename Problem> DEVICE void finish_sums(const typename Problem::Arguments& arguments) {
    using Wide = typename Problem::Wide;
    const Multiplication<Wide>& product = arguments.product;
    i64 count = product.batches * product.rows * product.columns;
    EACH(number, count) {
        const ResultPlace<Problem> place(product, number);
        const Problem problem(arguments, place.batch);
        if (place.row >= problem.rows) continue;
        const Wide* partial =
            static_cast<const Wide*>(product.a) + product.partial_offset(0, place.batch, place.row) + place.column;
        Wide sum = partial[0];
        for (i64 split = 1; split < product.splits; ++split) sum += partial[split * count];
        product.finish(problem, problem.row_offset(place.row), place.column, sum);
    }
}
