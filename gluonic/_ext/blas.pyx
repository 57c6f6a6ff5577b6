"""Launches that call cuBLAS without Python, through the C function that its binding exports."""

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)

from gluonic._ext.card cimport Queue, finished
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team

from gluonic._base.errors import MXNetError

cdef enum:
    DOUBLE = 1  # cudaDataType
    DEFAULT_ALGORITHM = -1

ctypedef int (*Multiply)(
    void* handle, int transposes_a, int transposes_b, int m, int n, int k, const void* alpha,
    const void* a, int a_type, int a_leading, long long a_spacing,
    const void* b, int b_type, int b_leading, long long b_spacing, const void* beta,
    void* c, int c_type, int c_leading, long long c_spacing, int count, int compute_type, int algorithm,
) noexcept nogil

cdef struct Factor:
    int is_transposed, leading
    long long spacing

cdef struct Product:
    Multiply multiply
    void* handle
    PyThread_type_lock lock
    int count, m, n, k, data_type, compute_type
    Factor a, b

cdef float[2] float_scales = [1, 0]
cdef double[2] double_scales = [1, 0]


cdef class Handle:
    """A cuBLAS handle that lasts as long as the process. Threads take turns, as they would share its workspace."""

    cdef Product common

    def __init__(self, size_t handle, capsule):
        self.common.multiply = <Multiply>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
        self.common.handle, self.common.lock = <void*>handle, PyThread_allocate_lock()
        if self.common.lock == NULL:
            raise MemoryError

    def product(self, sizes, a, b, int data_type, int compute_type):
        """`sizes` is (count, m, n, k), and a factor (is transposed, leading dimension, spacing). Operands: a, b, c."""
        cdef Launch launch = new_launch(run_product, sizeof(Product), 0)
        cdef Product* call = <Product*>launch.params
        call[0] = self.common
        call.count, call.m, call.n, call.k = sizes
        call.a.is_transposed, call.a.leading, call.a.spacing = a
        call.b.is_transposed, call.b.leading, call.b.spacing = b
        call.data_type, call.compute_type = data_type, compute_type
        launch.failure = MXNetError("cuBLAS refused a matrix product. Set GLUONIC_VENDOR_LIBRARIES=0 to do without it.")
        return launch


cdef int run_product(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const Product* call = <const Product*>params
    cdef const void* one = <void*>&double_scales[0] if call.data_type == DOUBLE else <void*>&float_scales[0]
    cdef const void* zero = <void*>&double_scales[1] if call.data_type == DOUBLE else <void*>&float_scales[1]
    PyThread_acquire_lock(call.lock, WAIT_LOCK)
    cdef int status = call.multiply(
        call.handle, call.a.is_transposed, call.b.is_transposed, call.m, call.n, call.k, one,
        operands[0], call.data_type, call.a.leading, call.a.spacing,
        operands[1], call.data_type, call.b.leading, call.b.spacing, zero,
        operands[2], call.data_type, call.m, <long long>call.m * call.n, call.count, call.compute_type,
        DEFAULT_ALGORITHM,
    )
    PyThread_release_lock(call.lock)
    return finished(<Queue*>team, 0) or status != 0
