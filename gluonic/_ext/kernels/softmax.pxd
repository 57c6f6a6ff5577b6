from libc.stdint cimport int64_t


# For other kernels: these work in place on consecutive rows of n items. `number` is a `dtype_number`.
cdef void softmax_rows(int number, char* x, int64_t rows, int64_t n) noexcept nogil
cdef void softmax_gradient_rows(int number, char* grad, char* out, int64_t rows, int64_t n) noexcept nogil
