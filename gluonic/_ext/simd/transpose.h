/* Copies of one block of a strided view. Four-float vectors already reach the speed of the caches here, so nothing is
 * built per instruction set. Strides are in bytes. */
#pragma once
#include <stdint.h>
#include <string.h>

#define TRANSPOSE_INLINE static inline __attribute__((always_inline))

typedef uint32_t Four __attribute__((vector_size(16), aligned(1)));

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (Four){__VA_ARGS__})
#endif

TRANSPOSE_INLINE void transpose_4x4(char *to, int64_t to_row, const char *from, int64_t from_column) {
    Four a = *(const Four *)from, b = *(const Four *)(from + from_column);
    Four c = *(const Four *)(from + 2 * from_column), d = *(const Four *)(from + 3 * from_column);
    Four ab_low = SHUFFLE(a, b, 0, 4, 1, 5), ab_high = SHUFFLE(a, b, 2, 6, 3, 7);
    Four cd_low = SHUFFLE(c, d, 0, 4, 1, 5), cd_high = SHUFFLE(c, d, 2, 6, 3, 7);
    *(Four *)to = SHUFFLE(ab_low, cd_low, 0, 1, 4, 5);
    *(Four *)(to + to_row) = SHUFFLE(ab_low, cd_low, 2, 3, 6, 7);
    *(Four *)(to + 2 * to_row) = SHUFFLE(ab_high, cd_high, 0, 1, 4, 5);
    *(Four *)(to + 3 * to_row) = SHUFFLE(ab_high, cd_high, 2, 3, 6, 7);
}

/* Needs at least 4 rows and columns. Squares at the edges overlap their neighbours. */
static inline void transpose_words(int64_t rows, int64_t columns, char *to, int64_t to_row, const char *from,
                            int64_t from_column) {
    for (int64_t row = 0; row < rows; row += 4) {
        int64_t i = row < rows - 4 ? row : rows - 4;
        for (int64_t j = 0; j < columns - 4; j += 4)
            transpose_4x4(to + i * to_row + 4 * j, to_row, from + 4 * i + j * from_column, from_column);
        transpose_4x4(to + i * to_row + 4 * (columns - 4), to_row, from + 4 * i + (columns - 4) * from_column,
                      from_column);
    }
}

/* Copy pieces of `size` bytes, with the inner loop along the columns unless they are too few. */
TRANSPOSE_INLINE void copy_pieces(int size, int64_t rows, int64_t columns, char *to, int64_t to_row, const char *from,
                                  int64_t from_row, int64_t from_column) {
    if (columns < 8 && rows > columns) {
        for (int64_t j = 0; j < columns; j++, to += size, from += from_column)
            _Pragma("GCC unroll 4") for (int64_t i = 0; i < rows; i++)
                memcpy(to + i * to_row, from + i * from_row, size);
    } else {
        for (int64_t i = 0; i < rows; i++, to += to_row, from += from_row)
            _Pragma("GCC unroll 4") for (int64_t j = 0; j < columns; j++)
                memcpy(to + j * size, from + j * from_column, size);
    }
}

static inline void copy_plane(int size, int64_t rows, int64_t columns, char *to, int64_t to_row, const char *from,
                       int64_t from_row, int64_t from_column, char *scratch) {
    /* Lines a multiple of 1 KiB apart crowd into a few cache sets, and evict each other: read each just once. */
    if (from_row == size && rows * size >= 64 && from_column && from_column % 1024 == 0) {
        for (int64_t j = 0; j < columns; j++) memcpy(scratch + j * rows * size, from + j * from_column, rows * size);
        from = scratch, from_column = rows * size;
    }
    if (from_column == size && columns * size >= 16) {
        for (int64_t i = 0; i < rows; i++) memcpy(to + i * to_row, from + i * from_row, columns * size);
    } else if (size == 4 && from_row == 4 && rows >= 4 && columns >= 4) {
        transpose_words(rows, columns, to, to_row, from, from_column);
    } else if (size == 1) {
        copy_pieces(1, rows, columns, to, to_row, from, from_row, from_column);
    } else if (size == 2) {
        copy_pieces(2, rows, columns, to, to_row, from, from_row, from_column);
    } else if (size == 4) {
        copy_pieces(4, rows, columns, to, to_row, from, from_row, from_column);
    } else {
        copy_pieces(8, rows, columns, to, to_row, from, from_row, from_column);
    }
}

/* to[i] = first[i], second[i], for 16-bit elements. */
static inline void interleave_rows(char *to, const char *first, const char *second, int64_t count) {
    int64_t i = 0;
    for (; i + 8 <= count; i += 8) {
        Four a = *(const Four *)(first + 2 * i), b = *(const Four *)(second + 2 * i);
        Four even = (a & 0xFFFF) | b << 16, odd = a >> 16 | (b & 0xFFFF0000);
        *(Four *)(to + 4 * i) = SHUFFLE(even, odd, 0, 4, 1, 5);
        *(Four *)(to + 4 * i + 16) = SHUFFLE(even, odd, 2, 6, 3, 7);
    }
    for (; i < count; i++) memcpy(to + 4 * i, first + 2 * i, 2), memcpy(to + 4 * i + 2, second + 2 * i, 2);
}
