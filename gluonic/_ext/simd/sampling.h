#pragma once
#include <stdint.h>

#include "isa.h"

enum { BLOCK_BYTES = 16, BLOCK_MULTIPLE = 32 };

/* Turn random bits into n samples. Each takes as many bits as it has, and normal ones come in pairs. */
typedef void (*Sampler)(const void *bits, int64_t n, const uint64_t *span, void *out);

typedef struct {
    /* Philox4x32-10 with the key state[0], on the counters whose low half is a block's number and whose high half is
     * state[1]. It may fill `bits` up to the next BLOCK_MULTIPLE of blocks. */
    void (*philox)(const uint64_t *state, uint64_t first_block, int64_t blocks, void *bits);
    Sampler uniform[2], normal[2]; /* float32, float64 */
    Sampler integers;              /* below *span, from a whole block each */
} SamplingLoops;

DECLARE_FOR_EACH_ISA(SamplingLoops, sampling)

/* floor(bits * span / 2^64) */
static inline uint64_t scale_bits(uint64_t bits, uint64_t span) { return (unsigned __int128)bits * span >> 64; }
