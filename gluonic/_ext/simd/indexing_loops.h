/* The loops of indexing.c, for one dtype. */

static void TYPED(add_rows)(const void *updates, const int64_t *indices, int64_t count, int64_t n, int64_t inner,
                            int64_t first, int64_t end, void *out) {
    for (int64_t i = 0; i < count; i++) {
        int64_t row = indices[i] + (indices[i] < 0 ? n : 0);
        if (row < first || row >= end) continue;
        const Item *from = (const Item *)updates + i * inner;
        Item *to = (Item *)out + row * inner;
        if (inner == 1) *to += *from;
        else EACH_VECTOR(j, some, inner, put(to + j, some, get(to + j, some) + get(from + j, some)););
    }
}

static const IndexingLoops TYPED(loops) = {TYPED(add_rows)};
