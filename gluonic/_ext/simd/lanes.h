/* Vectors of `Item`, for loops that are written once and built for several dtypes. each_dtype.h includes this file
 * once for each, so its names are macros that gain the dtype as a suffix. */
#ifndef TYPED
#include <string.h>

#include "loop_hints.h"
#include "vector.h"

#define TYPED(name) PASTE(name, DTYPE)
#define WIDTH ((int)(sizeof(Vector) / sizeof(Item)))
#define Items TYPED(Items)
#define Flags TYPED(Flags)
#define all_of TYPED(all_of)
#define choose TYPED(choose)
#define lane_numbers TYPED(lane_numbers)
#define first_lanes TYPED(first_lanes)
#define get TYPED(get)
#define get_or TYPED(get_or)
#define put TYPED(put)
#define larger TYPED(larger)
#define smaller TYPED(smaller)
#define swap_lanes TYPED(swap_lanes)
#define sum_lanes TYPED(sum_lanes)

/* Run a body on each vector of a run of `n` items: `count` of them, starting at `at`. Only the last can be short. */
#define EACH_VECTOR(at, count, n, ...)           \
    do {                                         \
        int64_t at = 0;                          \
        for (; at + WIDTH <= (n); at += WIDTH) { \
            const int count = WIDTH;             \
            __VA_ARGS__                          \
        }                                        \
        if (at < (n)) {                          \
            const int count = (n) & (WIDTH - 1); \
            __VA_ARGS__                          \
        }                                        \
    } while (0)

/* Likewise, but STRIP `vectors` at a time while they last: whole cache lines, and independent work to overlap. */
enum { STRIP = 4 };
#define EACH_STRIP(at, vectors, count, n, ...)                      \
    do {                                                            \
        const int64_t in_strips = (n) & -(STRIP * WIDTH);           \
        for (int64_t at = 0; at < in_strips; at += STRIP * WIDTH) { \
            const int vectors = STRIP, count = WIDTH;               \
            __VA_ARGS__                                             \
        }                                                           \
        EACH_VECTOR(beyond, count, (n) - in_strips, {               \
            const int64_t at = in_strips + beyond;                  \
            const int vectors = 1;                                  \
            __VA_ARGS__                                             \
        });                                                         \
    } while (0)

#define EACH_OF(v, vectors) UNROLLED for (int v = 0; v < (vectors); v++)

/* Ask for the memory a page ahead: the processor's own prefetcher starts afresh in every page, and is easily confused
 * by a loop that interleaves nearby streams. Prefetching past the end of an array is harmless. */
INLINE void prefetch_ahead(const void *address) { __builtin_prefetch((const void *)((uintptr_t)address + 4096)); }

/* The same for vector `v` of a strip, once a cache line. */
INLINE void prefetch_for_strip(const void *address, int v) {
    if (v * sizeof(Vector) % 64 == 0) prefetch_ahead(address);
}

/* The first `bytes` of a vector, a multiple of 4 and less than all; the rest is zero. */
INLINE Vector load_front(const void *from, int bytes) {
#if defined(ISA_AVX512)
    return _mm512_maskz_loadu_ps((1u << bytes / 4) - 1, from);
#elif defined(ISA_AVX2)
    return _mm256_maskload_ps(from, (__m256i)((Mask){0, 4, 8, 12, 16, 20, 24, 28} < bytes));
#else
    const int32_t *words = from;
    return (Vector)(Mask){words[0], bytes > 4 ? words[1] : 0, bytes > 8 ? words[2] : 0, 0};
#endif
}

/* Store fewer than `limit` bytes, in pieces of powers of two: AVX2's masked store is slow on AMD processors. */
INLINE void copy_front(void *to, const void *from, int bytes, int limit) {
    int done = 0;
    UNROLLED for (int piece = limit / 2; piece; piece /= 2) {
        if (bytes & piece) memcpy((char *)to + done, (const char *)from + done, piece), done += piece;
    }
}
#endif

typedef Item Items __attribute__((vector_size(sizeof(Vector))));
typedef Flag Flags __attribute__((vector_size(sizeof(Vector)))); /* all ones or all zeros in each lane */

INLINE Items all_of(Item item) { return item - (Items){0}; }
INLINE Items choose(Flags flags, Items yes, Items no) { return (Items)blend((Mask)flags, (Vector)yes, (Vector)no); }

INLINE Flags lane_numbers(void) {
    Flags numbers;
    UNROLLED for (int lane = 0; lane < WIDTH; lane++) numbers[lane] = lane;
    return numbers;
}

INLINE Flags first_lanes(int count) { return lane_numbers() < count; }

/* `count` items, followed by zeros. */
INLINE Items get(const Item *from, int count) {
    return (Items)(count == WIDTH ? load((const float *)from) : load_front(from, count * sizeof(Item)));
}

INLINE Items get_or(const Item *from, int count, Item filler) {
    return count == WIDTH ? get(from, count) : choose(first_lanes(count), get(from, count), all_of(filler));
}

INLINE void put(Item *to, int count, Items items) {
    if (count == WIDTH) store((float *)to, (Vector)items);
#if defined(ISA_AVX512)
    else _mm512_mask_storeu_ps(to, (1u << count) - 1, items);
#else
    else copy_front(to, &items, count * sizeof(Item), sizeof items);
#endif
}

/* a where it is greater, and otherwise b, so also where either is NaN. */
INLINE Items larger(Items a, Items b) {
#if defined(ISA_AVX512) /* compilers do not recognize the instruction */
    return _mm512_max_ps(a, b);
#elif defined(ISA_AVX2)
    return _mm256_max_ps(a, b);
#else
    return choose((Flags)(a > b), a, b);
#endif
}

INLINE Items smaller(Items a, Items b) {
#if defined(ISA_AVX512)
    return _mm512_min_ps(a, b);
#elif defined(ISA_AVX2)
    return _mm256_min_ps(a, b);
#else
    return choose((Flags)(a < b), a, b);
#endif
}

/* Exchange the lanes whose numbers differ in the bit `distance`. */
INLINE Items swap_lanes(Items items, int distance) {
    Items swapped;
    UNROLLED for (int lane = 0; lane < WIDTH; lane++) swapped[lane] = items[lane ^ distance];
    return swapped;
}

INLINE Item sum_lanes(Items items) {
    UNROLLED for (int distance = WIDTH / 2; distance; distance /= 2) items += swap_lanes(items, distance);
    return items[0];
}
