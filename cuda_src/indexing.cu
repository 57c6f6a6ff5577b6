// Reads and writes along the middle axis of (outer, n, inner), at `count` indices.
// A negative index counts from the end, and one out of range is passed over.
#pragma once
#include "common.cuh"

DEVICE i64 wrapped(i64 index, i64 n) { return index < 0 ? index + n : index; }

struct Indexed {
    const i64* indices;
    i64 outer, n, inner, count;

    // Calls `visit(offset in (outer, count, inner), offset in (outer, n, inner), number of the index)`.
    template <typename Visit> DEVICE void each(Visit visit) const {
        EACH(offset, outer * count * inner) {
            Digits digits{offset};
            const i64 column = digits.take(inner), turn = digits.take(count), row = wrapped(indices[turn], n);
            if (is_within(row, n)) visit(offset, (digits.rest * n + row) * inner + column, turn);
        }
    }
};

DEVICE void check_indices(const i64* indices, i64 count, i64 lowest, i64 limit, int* flag) {
    EACH(turn, count) if (indices[turn] < lowest || indices[turn] >= limit) *flag = 1;
}

DEVICE void check_all(const u8* conditions, i64 count, u8* out, int* flag) {
    EACH(index, greater<i64>(count, 1)) {
        if (index == 0) *out = 1;
        if (index < count && !conditions[index]) *flag = 1;
    }
}

DEVICE void iota(i64* out, i64 count) { EACH(index, count) out[index] = index; }

template <typename T> DEVICE void gather(const T* x, Indexed indexed, T* out) {
    indexed.each([&](i64 listed, i64 stored, i64) { out[listed] = x[stored]; });
}

template <typename T> DEVICE void scatter_add(const T* updates, Indexed indexed, T* out) {
    indexed.each([&](i64 listed, i64 stored, i64) { add_atomically(out + stored, updates[listed]); });
}

// Of several updates for one index the last wins, so a first launch finds it. `last_turns` starts at zero.
DEVICE void note_turns(const i64* indices, i64 count, i64 n, unsigned long long* last_turns) {
    EACH(turn, count) {
        const i64 row = wrapped(indices[turn], n);
        if (is_within(row, n)) atomicMax(last_turns + row, (unsigned long long)turn);
    }
}

template <typename T> DEVICE void scatter_set(const T* updates, Indexed indexed, const i64* last_turns, T* out) {
    indexed.each([&](i64 listed, i64 stored, i64 turn) {
        if (last_turns[wrapped(indexed.indices[turn], indexed.n)] == turn) out[stored] = updates[listed];
    });
}

// Lists the places of a mask's first `size` true elements, given its running count.
DEVICE void list_true(const u8* mask, const i64* running, i64 count, i64* out, i64 size) {
    EACH(index, count) if (mask[index] && running[index] <= size) out[running[index] - 1] = index;
}
