#include "winograd.h"

#include "partial.h"

/* In one dimension, outputs = restore(transform(inputs) * transform(weights)). The weights' transform evaluates them as
 * a polynomial at each point, scaled so that the six-point transform of the inputs has only integer factors. Each of
 * these functions works in place; `whole` says whether the sixth point is in use. */

INLINE Vector scale_add(float factor, Vector x, Vector y) { return multiply_add(splat(factor), x, y); }

INLINE void transform_input(Vector *v, const int whole) {
    const Vector d0 = v[0], d1 = v[1], d2 = v[2], d3 = v[3], d4 = v[4], odd = d3 - d1, even = d4 - d2;
    if (whole) {
        const Vector even_ones = scale_add(-4, d2, d4), odd_ones = scale_add(-4, d1, d3);
        v[0] = scale_add(4, d0 - d2, even);
        v[1] = even_ones + odd_ones;
        v[2] = even_ones - odd_ones;
        v[3] = scale_add(-4, odd, v[5] - d3);
        v[4] = scale_add(2, odd, even);
        v[5] = scale_add(-2, odd, even);
    } else {
        const Vector late = d3 - d2;
        v[0] = scale_add(4, d0 - d2, odd + odd);
        v[1] = 3 * scale_add(-2, d1, late);
        v[2] = scale_add(2, d1 - d2, late);
        v[3] = scale_add(-2, odd, even);
        v[4] = 4 * odd;
    }
}

INLINE void restore_output(Vector *v, const int whole) {
    const Vector even_ones = v[1] + v[2], odd_ones = v[1] - v[2];
    const Vector even_twos = whole ? v[4] + v[5] : v[4], odd_twos = whole ? v[4] - v[5] : v[4];
    v[0] += even_ones + even_twos;
    v[1] = scale_add(2, odd_twos, odd_ones);
    v[2] = scale_add(4, even_twos, whole ? even_ones : even_ones + v[3]);
    if (whole) v[3] = scale_add(8, odd_twos, odd_ones + v[3]);
}

INLINE void transform_gradient(Vector *v, const int whole) {
    const Vector even_ones = v[0] + v[2], odd_ones = whole ? v[1] + v[3] : v[1];
    const Vector even_twos = scale_add(4, v[2], v[0]), odd_twos = whole ? scale_add(4, v[3], v[1]) : v[1];
    if (!whole) v[3] = v[2];
    v[1] = even_ones + odd_ones;
    v[2] = even_ones - odd_ones;
    v[4] = scale_add(2, odd_twos, even_twos);
    if (whole) v[5] = scale_add(-2, odd_twos, even_twos);
}

INLINE void transform_weight(Vector *v) {
    const Vector middle = v[1], ones = (v[0] + v[2]) * (-1.f / 6), twos = scale_add(4, v[2], v[0]) * (1.f / 24);
    v[0] *= 0.25f;
    v[3] = v[2];
    v[1] = scale_add(-1.f / 6, middle, ones);
    v[2] = scale_add(1.f / 6, middle, ones);
    v[4] = scale_add(1.f / 12, middle, twos);
    v[5] = scale_add(-1.f / 12, middle, twos);
}

INLINE void restore_weight(Vector *v) {
    const Vector ones = (v[1] + v[2]) * (-1.f / 6), twos = v[4] + v[5];
    v[0] = scale_add(0.25f, v[0], scale_add(1.f / 24, twos, ones));
    v[1] = scale_add(1.f / 12, v[4] - v[5], (v[2] - v[1]) * (1.f / 6));
    v[2] = scale_add(1.f / 6, twos, ones + v[3]);
}

/* Two dimensions: each function transforms the rows into `half`, and then the columns of that. */

#define EACH(index, count) UNROLLED for (int index = 0; index < (count); index++)

/* Where a tile's rows begin in the first plane, for each kind of plane. */
#define FIND_ROWS(rows, planes, tile) \
    float *rows[4];                   \
    EACH(kind, 4) rows[kind] = planes.data + tile->rows[kind] * planes.row + channel
#define AT(rows, planes, i, j) (rows[plane_kind(i * POINTS + j)] + (i * POINTS + j) * planes.plane)

/* Call `function(arguments, tile, channel, tall, wide)`. The last vector of channels overlaps the one before it. */
#define FOR_EACH_TILE_AND_VECTOR(function, ...)                           \
    for (const Tile *tile = tiles; tile < tiles + count; tile++)          \
        for (int64_t next = 0; next < channels; next += LANES) {          \
            const int64_t channel = smaller(next, channels - LANES);      \
            switch (tile->kind) {                                         \
            case 0: function(__VA_ARGS__, tile, channel, 0, 0); break;    \
            case 1: function(__VA_ARGS__, tile, channel, 0, 1); break;    \
            case 2: function(__VA_ARGS__, tile, channel, 1, 0); break;    \
            default: function(__VA_ARGS__, tile, channel, 1, 1);          \
            }                                                             \
        }

INLINE void transform_input_tile(Planes to, Image from, const Tile *tile, int64_t channel, const int tall,
                                 const int wide) {
    Vector half[POINTS][POINTS], line[POINTS];
    const unsigned down = tile->inside_down, across = tile->inside_across;
    EACH(i, 5 + tall) {
        const float *row = from.data + (tile->input + i * from.row + channel);
        const unsigned inside = down >> i & 1 ? across : 0;
        if (__builtin_expect(inside == (1u << POINTS) - 1, 1)) {
            EACH(j, 5 + wide) half[i][j] = load(row + j * from.pixel);
        } else {
            EACH(j, 5 + wide) half[i][j] = inside >> j & 1 ? load(row + j * from.pixel) : (Vector){0};
        }
        transform_input(half[i], wide);
    }
    FIND_ROWS(rows, to, tile);
    EACH(j, 5 + wide) {
        EACH(i, 5 + tall) line[i] = half[i][j];
        transform_input(line, tall);
        EACH(i, 5 + tall) store(AT(rows, to, i, j), line[i]);
    }
}

INLINE void restore_output_tile(Image to, Planes from, const float *bias, int relu, const Tile *tile, int64_t channel,
                                const int tall, const int wide) {
    Vector half[POINTS][POINTS], line[POINTS];
    FIND_ROWS(rows, from, tile);
    EACH(i, 5 + tall) {
        EACH(j, 5 + wide) half[i][j] = load(AT(rows, from, i, j));
        restore_output(half[i], wide);
    }
    const Vector shift = bias ? load(bias + channel) : splat(-0.f); /* adding -0 changes nothing */
    float *corner = to.data + tile->output + channel;
    EACH(j, 3 + wide) {
        EACH(i, 5 + tall) line[i] = half[i][j];
        restore_output(line, tall);
        EACH(i, 3 + tall) line[i] += shift;
        if (relu) EACH(i, 3 + tall) line[i] = rectify(line[i]);
        EACH(i, 3 + tall) store(corner + i * to.row + j * to.pixel, line[i]);
    }
}

INLINE void transform_gradient_tile(Planes to, Image from, const Tile *tile, int64_t channel, const int tall,
                                    const int wide) {
    Vector half[POINTS][POINTS], line[POINTS];
    EACH(i, 3 + tall) {
        EACH(j, 3 + wide) half[i][j] = load(from.data + tile->output + i * from.row + j * from.pixel + channel);
        transform_gradient(half[i], wide);
    }
    FIND_ROWS(rows, to, tile);
    EACH(j, 5 + wide) {
        EACH(i, 3 + tall) line[i] = half[i][j];
        transform_gradient(line, tall);
        EACH(i, 5 + tall) store(AT(rows, to, i, j), line[i]);
    }
}

static void transform_inputs(Planes to, Image from, const Tile *tiles, int64_t count, int64_t channels) {
    FOR_EACH_TILE_AND_VECTOR(transform_input_tile, to, from)
}

static void restore_outputs(Image to, Planes from, const Tile *tiles, int64_t count, int64_t channels,
                            const float *bias, int relu) {
    FOR_EACH_TILE_AND_VECTOR(restore_output_tile, to, from, bias, relu)
}

static void transform_gradients(Planes to, Image from, const Tile *tiles, int64_t count, int64_t channels) {
    FOR_EACH_TILE_AND_VECTOR(transform_gradient_tile, to, from)
}

static void transform_weights(Planes to, const float *filters, int64_t rows, int64_t columns, int flipped) {
    const int64_t first_tap = flipped ? (TAPS - 1) * to.row : 0, next_tap = flipped ? -to.row : to.row;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column += LANES) {
            const float *filter = filters + row * TAPS * to.row + first_tap + column;
            Vector half[3][POINTS], line[POINTS];
            EACH(i, 3) {
                EACH(j, 3) half[i][j] = load(filter + (3 * i + j) * next_tap);
                transform_weight(half[i]);
            }
            EACH(j, POINTS) {
                EACH(i, 3) line[i] = half[i][j];
                transform_weight(line);
                EACH(i, POINTS) store(to.data + (i * POINTS + j) * to.plane + row * to.row + column, line[i]);
            }
        }
}

static void restore_weights(float *filters, Planes from, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column += LANES) {
            Vector half[POINTS][POINTS], line[POINTS];
            EACH(i, POINTS) {
                EACH(j, POINTS) half[i][j] = load(from.data + (i * POINTS + j) * from.plane + row * from.row + column);
                restore_weight(half[i]);
            }
            EACH(j, 3) {
                EACH(i, POINTS) line[i] = half[i][j];
                restore_weight(line);
                EACH(i, 3) store(filters + (row * TAPS + 3 * i + j) * from.row + column, line[i]);
            }
        }
}

const WinogradKernels FOR_ISA(winograd) = {
    transform_inputs, restore_outputs, transform_gradients, transform_weights, restore_weights,
};
