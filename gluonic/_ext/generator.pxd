cdef bytes draw(int count)
