"""The launch record: a kernel and its parameters, fixed ahead so that replaying it needs no Python."""

from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from gluonic._ext cimport team as threads

import numpy as np


cdef class Launch:
    def __dealloc__(self):
        free(self.params)

    def run(self, *arrays, int repeat=1):
        """Run the kernel alone on the memory of NumPy arrays, for tests and benchmarks. The engine must be idle."""
        workspace = np.empty(self.workspace + 64, np.uint8)
        addresses = [array.ctypes.data for array in arrays] + [(workspace.ctypes.data + 63) & ~63]
        cdef uintptr_t[::1] operands = np.array(addresses, np.uintp)
        cdef int failed = 0
        cdef Team* team
        threads.start(NULL)
        with nogil:
            memset(<void*>operands[operands.shape[0] - 1], 0xFF, self.workspace)
            team = threads.enter_as_leader()
            for _ in range(repeat):
                failed |= self.kernel(self.params, <char**>&operands[0], team)
            threads.leave_as_leader()
        if failed:
            raise self.failure


cdef Launch new_launch(Kernel kernel, size_t params_bytes, double cost):
    """Make a launch with zeroed parameters, for the caller to fill in."""
    cdef Launch launch = Launch.__new__(Launch)
    launch.kernel, launch.cost = kernel, cost
    launch.params = calloc(1, params_bytes + 1)
    if launch.params == NULL:
        raise MemoryError()
    return launch
