"""The last step of loading a picture, in one pass: crop, flip, move the channels first, convert and normalize."""

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

ctypedef fused bits:  # only the size of an element matters
    uint8_t
    uint16_t
    uint32_t
    uint64_t


def look_up_planes(const uint8_t[:, :, :] picture, const bits[:, ::1] table, bits[:, :, :] planes):
    """Set `planes[c, y, x] = table[c, picture[y, x, c]]`. The picture may have any strides."""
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
