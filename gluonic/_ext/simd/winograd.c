#include "winograd.h"

#include "partial.h"

/* The points are 0, NEAR, -NEAR, infinity, FAR and -FAR. The textbook's 1 and 2 save a few multiplications, but lose
 * several times as much accuracy. Having few bits, these keep every factor exact but for the weights'. */
#define NEAR 0.625f
#define FAR 1.5f
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)

/* In one dimension, outputs = restore(transform(inputs) * transform(weights)). The inputs meet the numerator of each
 * point's Lagrange polynomial. The weights are evaluated as a polynomial at the point, over the denominator for six
 * points, which the five-point transform makes up for. Each function works in place; `whole` means six points. */
#define ZERO_SCALE (1 / (NEAR2 * FAR2))
#define NEAR_SCALE (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define FAR_SCALE (1 / (2 * FAR2 * (FAR2 - NEAR2)))

INLINE Vector scale_add(float factor, Vector x, Vector y) { return multiply_add(splat(factor), x, y); }

INLINE void transform_input(Vector *v, const int whole) {
    const Vector early = scale_add(-NEAR2, v[0], v[2]);
    const Vector odd_far = scale_add(-NEAR2, v[1], v[3]), even_far = scale_add(-NEAR2, v[2], v[4]);
    if (whole) {
        const Vector odd_near = scale_add(-FAR2, v[1], v[3]), even_near = scale_add(-FAR2, v[2], v[4]);
        v[0] = scale_add(-FAR2, early, even_far);
        v[1] = scale_add(NEAR, odd_near, even_near);
        v[2] = scale_add(-NEAR, odd_near, even_near);
        v[3] = scale_add(-FAR2, odd_far, scale_add(-NEAR2, v[3], v[5]));
        v[4] = scale_add(FAR, odd_far, even_far);
        v[5] = scale_add(-FAR, odd_far, even_far);
    } else {
        const Vector low = scale_add(-FAR, v[1], v[2]), high = scale_add(-FAR, v[2], v[3]);
        v[0] = FAR * scale_add(-FAR, early, odd_far);
        v[1] = (FAR + NEAR) * scale_add(NEAR, low, high);
        v[2] = (FAR - NEAR) * scale_add(-NEAR, low, high);
        v[3] = scale_add(-FAR, odd_far, even_far);
        v[4] = 2 * FAR * odd_far;
    }
}

INLINE void restore_output(Vector *v, const int whole) {
    const Vector even_near = v[1] + v[2], odd_near = NEAR * (v[1] - v[2]);
    const Vector even_far = whole ? v[4] + v[5] : v[4], odd_far = whole ? v[4] - v[5] : v[4];
    v[0] += even_near + even_far;
    v[1] = scale_add(FAR, odd_far, odd_near);
    v[2] = scale_add(FAR2, even_far, whole ? NEAR2 * even_near : scale_add(NEAR2, even_near, v[3]));
    if (whole) v[3] = scale_add(FAR2 * FAR, odd_far, scale_add(NEAR2, odd_near, v[3]));
}

INLINE void transform_gradient(Vector *v, const int whole) {
    const Vector even_near = scale_add(NEAR2, v[2], v[0]), odd_near = whole ? scale_add(NEAR2, v[3], v[1]) : v[1];
    const Vector even_far = scale_add(FAR2, v[2], v[0]), odd_far = whole ? scale_add(FAR2, v[3], v[1]) : v[1];
    if (!whole) v[3] = v[2];
    v[1] = scale_add(NEAR, odd_near, even_near);
    v[2] = scale_add(-NEAR, odd_near, even_near);
    v[4] = scale_add(FAR, odd_far, even_far);
    if (whole) v[5] = scale_add(-FAR, odd_far, even_far);
}

INLINE void transform_weight(Vector *v) {
    const Vector near = NEAR_SCALE * scale_add(NEAR2, v[2], v[0]), far = FAR_SCALE * scale_add(FAR2, v[2], v[0]);
    const Vector middle = v[1];
    v[0] *= ZERO_SCALE;
    v[3] = v[2];
    v[1] = scale_add(NEAR * NEAR_SCALE, middle, near);
    v[2] = scale_add(-NEAR * NEAR_SCALE, middle, near);
    v[4] = scale_add(FAR * FAR_SCALE, middle, far);
    v[5] = scale_add(-FAR * FAR_SCALE, middle, far);
}

INLINE void restore_weight(Vector *v) {
    const Vector near = NEAR_SCALE * (v[1] + v[2]), far = FAR_SCALE * (v[4] + v[5]);
    v[0] = scale_add(ZERO_SCALE, v[0], near + far);
    v[1] = scale_add(FAR * FAR_SCALE, v[4] - v[5], NEAR * NEAR_SCALE * (v[1] - v[2]));
    v[2] = scale_add(FAR2, far, scale_add(NEAR2, near, v[3]));
}

/* Two dimensions: each function transforms the rows into `half`, and then the columns of that. */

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

INLINE void restore_output_tile(Image to, Planes from, const float *bias, int64_t addend, int relu, float ceiling,
                                const Tile *tile, int64_t channel, const int tall, const int wide) {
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
        if (addend) EACH(i, 3 + tall) line[i] += load(corner + addend + i * to.row + j * to.pixel);
        if (relu) EACH(i, 3 + tall) line[i] = rectify(line[i], ceiling);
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
                            const float *bias, int64_t addend, int relu, float ceiling) {
    FOR_EACH_TILE_AND_VECTOR(restore_output_tile, to, from, bias, addend, relu, ceiling)
}

static void transform_gradients(Planes to, Image from, const Tile *tiles, int64_t count, int64_t channels) {
    FOR_EACH_TILE_AND_VECTOR(transform_gradient_tile, to, from)
}

static void transform_weights(Planes to, const float *filters, int64_t pitch, int64_t rows, int64_t columns,
                              int flipped) {
    const int64_t first_tap = flipped ? (TAPS - 1) * pitch : 0, next_tap = flipped ? -pitch : pitch;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column += LANES) {
            const float *filter = filters + row * TAPS * pitch + first_tap + column;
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
