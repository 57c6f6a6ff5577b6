#include "normalization.h"

#include "vector.h"

enum { BLOCK_ROWS = 128, BLOCK_COLUMNS = 2048, ROWS_AT_ONCE = 4 };

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/* Add up the chunks' sums, and the repeats of each channel, into the first `channels` of the first two arrays. */
static void total_sums(const NormShape *s, double *sums, int64_t chunks) {
    for (int64_t chunk = 1; chunk < chunks; chunk++)
        for (int64_t i = 0; i < 2 * s->period; i++) sums[i] += sums[chunk * 2 * s->period + i];
    for (int64_t i = s->period - 1; i >= s->channels; i--) {
        sums[i - s->channels] += sums[i];
        sums[s->period + i - s->channels] += sums[s->period + i];
    }
}

/* Where a band lies. The last band of an image may be too low for a window. */
typedef struct {
    int64_t rows, windows;
    int64_t input, output; /* offsets in items */
} Band;

INLINE Band find_band(const NormShape *s, int64_t number, int64_t pool_height, int64_t pool_width) {
    int64_t per_image = (s->height + pool_height - 1) / pool_height, image = number / per_image;
    int64_t band = number % per_image, rows = least(pool_height, s->height - band * pool_height);
    int64_t windows = s->width / pool_width;
    return (Band){rows, rows == pool_height ? windows : 0,
                  (image * s->height + band * pool_height) * s->width * s->channels,
                  (image * (s->height / pool_height) + band) * windows * s->channels};
}

/* The case that gets an unrolled loop of its own. */
INLINE int is_relu_2x2(const NormShape *s) { return s->relu && s->pool_height == 2 && s->pool_width == 2; }

#define TEMPLATE "normalization_loops.h"
#include "each_dtype.h"

const NormalizationTable FOR_ISA(normalization) = {EACH_DTYPE};
