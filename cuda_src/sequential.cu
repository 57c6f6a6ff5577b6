// Work whose every step depends on the one before: a block takes each sample through its steps.
#pragma once
#include "reduction.cu"

// The first place from `start` on for which a condition holds, or `end`. All threads of the block get it.
template <typename Holds> DEVICE i64 next_where(i64 start, i64 end, Holds holds) {
    for (; start < end; start += BLOCK) {
        const i64 own = start + threadIdx.x, first = join_group<Min, BLOCK>(own < end && holds(own) ? own : end);
        if (first < end) return first;
    }
    return end;
}

struct Box {
    double left, top, right, bottom;

    DEVICE double area() const { return (right - left) * (bottom - top); }
    DEVICE double overlap(const Box& other) const {
        const double width = lesser(right, other.right) - greater(left, other.left);
        const double height = lesser(bottom, other.bottom) - greater(top, other.top);
        return width > 0 && height > 0 ? width * height / (area() + other.area() - width * height) : 0;
    }
};

// Non-maximum suppression. `kept` starts as the eligible boxes.
DEVICE void suppress(const Box* boxes, const i64* classes, u8* kept, i64 batch, i64 count, double threshold, i64 limit) {
    EACH_BY(BLOCK, sample, batch) {
        const i64 end = (sample + 1) * count;
        auto is_kept = [&](i64 at) { return kept[at] != 0; };
        i64 found = 0;
        for (i64 i = next_where(sample * count, end, is_kept); i < end; i = next_where(i + 1, end, is_kept)) {
            const bool is_last = ++found == limit;
            for (i64 j = i + 1 + threadIdx.x; j < end; j += BLOCK)
                if (kept[j] && (is_last || (classes[i] == classes[j] && boxes[i].overlap(boxes[j]) > threshold))) kept[j] = 0;
            __syncthreads();
        }
    }
}

// Pairs rows with columns in the order of a ranking of their flat places. The partners start as -1.
DEVICE void match(const i64* rankings, i64* column_of, i64* row_of, i64 batch, i64 rows, i64 columns, i64 most) {
    const i64 size = rows * columns;
    EACH_BY(BLOCK, sample, batch) {
        const i64* ranking = rankings + sample * size;
        i64 *row_partners = column_of + sample * rows, *column_partners = row_of + sample * columns;
        auto is_free = [&](i64 at) {
            return is_within(ranking[at], size) && row_partners[ranking[at] / columns] < 0 && column_partners[ranking[at] % columns] < 0;
        };
        for (i64 found = 0, at = -1; found < most && (at = next_where(at + 1, size, is_free)) < size; found++) {
            const i64 row = ranking[at] / columns, column = ranking[at] % columns;
            if (threadIdx.x == 0) row_partners[row] = column, column_partners[column] = row;
            __syncthreads();
        }
    }
}

// The forward recursion of connectionist temporal classification, on logarithms.
DEVICE void arrivals(
    const double* emissions, const double* start, const double* skips, double* out, i64 batch, i64 steps, i64 states, double impossible) {
    EACH_BY(BLOCK, sample, batch) {
        EACH_IN_GROUP(BLOCK, state, states) out[sample * steps * states + state] = start[sample * states + state];
        for (i64 step = sample * steps; step < (sample + 1) * steps - 1; step++) {
            __syncthreads();
            auto leaving = [&](i64 state) { return out[step * states + state] + emissions[step * states + state]; };
            EACH_IN_GROUP(BLOCK, state, states) {
                const double stay = leaving(state), advance = state >= 1 ? leaving(state - 1) : impossible;
                const double skip = state >= 2 ? leaving(state - 2) + skips[sample * states + state] : impossible;
                const double top = greater(stay, greater(advance, skip));
                out[(step + 1) * states + state] = top + log(exp(stay - top) + exp(advance - top) + exp(skip - top));
            }
        }
    }
}
