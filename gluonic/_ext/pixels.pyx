"""The loops over a picture's pixels that NumPy would run too slowly."""

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np

ctypedef fused bits:  # only the size of an element matters
    uint8_t
    uint16_t
    uint32_t
    uint64_t


def look_up_planes(const uint8_t[:, :, :] picture, const bits[:, ::1] table, bits[:, :, :] planes):
    """Set `planes[c, y, x] = table[c, picture[y, x, c]]`. The picture may have any strides.

    So one pass crops, flips, moves the channels first, converts and normalizes.
    """
    cdef Py_ssize_t rows = picture.shape[0], columns = picture.shape[1], channels = picture.shape[2]
    cdef Py_ssize_t step = picture.strides[1], x, y, channel
    cdef const uint8_t* source
    cdef const bits* levels
    cdef bits* target
    wanted = channels, rows, columns, channels, 256
    if (planes.shape[0], planes.shape[1], planes.shape[2], table.shape[0], table.shape[1]) != wanted:
        raise ValueError("The planes and the table do not fit the picture.")
    if columns == 0:
        return
    if columns > 1 and planes.strides[2] != sizeof(bits):
        raise ValueError("The planes' rows must be contiguous.")
    with nogil:
        for y in range(rows):
            for channel in range(channels):
                source, levels, target = &picture[y, 0, channel], &table[channel, 0], &planes[channel, y, 0]
                for x in range(columns):
                    target[x] = levels[source[x * step]]


def resampled(const uint8_t[:, :, :] picture, row_taps, column_taps):
    """Return a picture whose pixels are weighted sums. Taps are the positions and the weights of each row or column."""
    cdef const Py_ssize_t[:, ::1] rows = row_taps[0], columns = column_taps[0]
    cdef const float[:, ::1] row_weights = row_taps[1].astype(np.float32)
    cdef const float[:, ::1] column_weights = column_taps[1].astype(np.float32)
    cdef Py_ssize_t channels = picture.shape[2], length = picture.shape[1] * channels, x, y, channel, tap
    for axis, (positions, weights) in enumerate((row_taps, column_taps)):
        if positions.shape != weights.shape or positions.min() < 0 or positions.max() >= picture.shape[axis]:
            raise ValueError("The taps do not fit the picture.")
    if (picture.strides[1], picture.strides[2]) != (channels, 1):
        picture = np.array(picture, order="C")
    result = np.empty((rows.shape[0], columns.shape[0], channels), np.uint8)
    cdef uint8_t[:, :, ::1] target = result
    cdef float[::1] mixed = np.empty(length, np.float32)
    cdef float* line = &mixed[0]
    cdef const uint8_t* source
    cdef float weight, total
    with nogil:
        for y in range(rows.shape[0]):
            for x in range(length):
                line[x] = 0
            for tap in range(rows.shape[1]):
                source, weight = &picture[rows[y, tap], 0, 0], row_weights[y, tap]
                for x in range(length):
                    line[x] += weight * source[x]
            for x in range(columns.shape[0]):
                for channel in range(channels):
                    total = 0.5  # so that truncating rounds
                    for tap in range(columns.shape[1]):
                        total += column_weights[x, tap] * line[columns[x, tap] * channels + channel]
                    target[y, x, channel] = min(max(<int>total, 0), 255)
    return result
