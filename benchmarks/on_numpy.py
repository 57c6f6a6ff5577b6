"""The matrix product in NumPy, whose wheels carry OpenBLAS."""

import numpy as np
import workloads as spec


def prepare(workload: str, variant: str) -> spec.Job:
    if workload != "sgemm":
        raise spec.NotApplicableError
    a, b = np.random.default_rng(0).random((2, spec.MATRIX_SIDE, spec.MATRIX_SIDE), np.float32)
    return spec.Job(lambda: a @ b)
