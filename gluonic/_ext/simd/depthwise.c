#include "depthwise.h"

#include "partial.h"
#include "window.h"

enum { TILE_COLUMNS = 4 };

/* Compute BAND_ROWS x TILE_COLUMNS pixels, for which each input is loaded once. Unless the tile is `interior`, the bits
 * of `down` and `across` tell the rows and columns of the image from those of the padding. */
INLINE void convolve_tile(const Band *band, int64_t column, unsigned down, unsigned across, const int stride,
                          const int interior) {
    const int64_t channels = band->channels, row_size = band->width * channels, tap_step = band->tap_step;
    const int64_t rows = band->rows, columns = band->columns;
    const float *corner = band->image + band->top * row_size + (band->left + column * stride) * channels;
    for (int64_t next = 0; next < channels; next += LANES) {
        const int64_t channel = smaller(next, channels - LANES); /* the last vector overlaps the one before it */
        const float *filter = band->filters + channel;
        Vector sums[BAND_ROWS][TILE_COLUMNS] = {0};
        EACH(y, (BAND_ROWS - 1) * stride + 3) {
            const float *pixel = corner + y * row_size + channel;
            const unsigned inside = down >> y & 1 ? across : 0;
            EACH(x, (TILE_COLUMNS - 1) * stride + 3) {
                const Vector value = interior || inside >> x & 1 ? load(pixel) : (Vector){0};
                EACH(i, BAND_ROWS) EACH(j, TILE_COLUMNS) {
                    const int tap_y = y - i * stride, tap_x = x - j * stride;
                    if (tap_y >= 0 && tap_y < 3 && tap_x >= 0 && tap_x < 3)
                        sums[i][j] = multiply_add(value, load(filter + (3 * tap_y + tap_x) * tap_step), sums[i][j]);
                }
                pixel += channels;
            }
        }
        if (band->bias) EACH(i, BAND_ROWS) EACH(j, TILE_COLUMNS) sums[i][j] += load(band->bias + channel);
        if (band->relu) EACH(i, BAND_ROWS) EACH(j, TILE_COLUMNS) sums[i][j] = rectify(sums[i][j], band->ceiling);
        EACH(i, BAND_ROWS) EACH(j, TILE_COLUMNS) {
            if (interior || (i < rows && column + j < columns))
                store(band->output + (i * columns + column + j) * channels + channel, sums[i][j]);
        }
    }
}

INLINE void convolve_tiles(const Band *band, const int stride) {
    const int height = (BAND_ROWS - 1) * stride + 3, width = (TILE_COLUMNS - 1) * stride + 3;
    const unsigned down = inside_bits(band->top, height, band->height);
    for (int64_t column = 0; column < band->columns; column += TILE_COLUMNS) {
        const unsigned across = inside_bits(band->left + column * stride, width, band->width);
        const int whole = band->rows == BAND_ROWS && column + TILE_COLUMNS <= band->columns;
        if (whole && down == (1u << height) - 1 && across == (1u << width) - 1)
            convolve_tile(band, column, down, across, stride, 1);
        else
            convolve_tile(band, column, down, across, stride, 0);
    }
}

static void convolve_band(const Band *shared) {
    const Band band = *shared; /* a copy, which the stores cannot alias */
    if (band.stride == 1)
        convolve_tiles(&band, 1);
    else
        convolve_tiles(&band, 2);
}

const DepthwiseKernels FOR_ISA(depthwise) = {convolve_band};
