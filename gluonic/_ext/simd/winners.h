/* What max pooling and the normalization fused with it share, for one dtype: who wins a window, and how the winner's
 * position is stored. A position takes one byte, or four if `wide`. */

typedef uint8_t TYPED(Bytes) __attribute__((vector_size(WIDTH)));
typedef int32_t TYPED(Words) __attribute__((vector_size(4 * WIDTH)));

/* The first maximum wins, and so does the first NaN. */
INLINE Flags TYPED(beats)(Items candidate, Items best) { return ~(candidate <= best) & (best == best); }

INLINE Flags TYPED(choose_position)(Flags flags, Flag position, Flags others) {
    return (Flags)choose(flags, (Items)((Flags){0} + position), (Items)others);
}

INLINE void TYPED(put_positions)(void *index, int64_t at, int count, int wide, Flags positions) {
    if (wide) {
        TYPED(Words) words = __builtin_convertvector(positions, TYPED(Words));
        if (count == WIDTH) memcpy((int32_t *)index + at, &words, sizeof words);
        else copy_front((int32_t *)index + at, &words, 4 * count, sizeof words);
        return;
    }
#if defined(ISA_AVX2) /* compilers narrow these one lane at a time */
    __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)positions),
                                     _mm256_extracti128_si256((__m256i)positions, 1));
    __m128i bytes = _mm_shuffle_epi8(halves, _mm_set1_epi64x(0x0E0C0A0806040200));
#else
    TYPED(Bytes) bytes = __builtin_convertvector(positions, TYPED(Bytes));
#endif
    if (count == WIDTH) memcpy((uint8_t *)index + at, &bytes, WIDTH);
    else copy_front((uint8_t *)index + at, &bytes, count, WIDTH);
}

INLINE Flags TYPED(get_positions)(const void *index, int64_t at, int count, int wide) {
    Flags positions = {0};
    if (wide || count < WIDTH) {
        UNROLLED for (int lane = 0; lane < WIDTH; lane++) {
            if (lane < count)
                positions[lane] = wide ? ((const int32_t *)index)[at + lane] : ((const uint8_t *)index)[at + lane];
        }
        return positions;
    }
#if defined(ISA_AVX512)
    return (Flags)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i_u *)((const uint8_t *)index + at)));
#elif defined(ISA_AVX2)
    return (Flags)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i_u *)((const uint8_t *)index + at)));
#else
    TYPED(Bytes) bytes;
    memcpy(&bytes, (const uint8_t *)index + at, WIDTH);
    return __builtin_convertvector(bytes, Flags);
#endif
}
