"""Matrix products by cuBLAS, through nvmath-python. Plans replay them without Python."""

import importlib
from collections.abc import Iterator
from typing import Any

from gluonic._backends.cuda.schedule import CudaSchedule
from gluonic._backends.cuda.tiling import Task
from gluonic._backends.views import View
from gluonic._base import dtypes, settings
from gluonic._ext.blas import Handle

_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}  # cudaDataType
_LARGEST_INT = 2**31 - 1


def _layout(view: View) -> tuple[bool, int, int] | None:
    """Return whether the matrices are column-major, their leading dimension and their spacing, if cuBLAS reads them."""
    (count, rows, columns), (spacing, down, across) = (1, *view.shape)[-3:], (0, *view.strides)[-3:]
    choices = (False, (rows, down), (columns, across)), (True, (columns, across), (rows, down))
    for is_transposed, (lines, leading), (length, step) in choices:
        leading = leading if lines > 1 else length
        if (step == 1 or length == 1) and length <= leading <= _LARGEST_INT and (spacing >= 0 or count == 1):
            return is_transposed, leading, spacing if count > 1 else 0
    return None


class Cublas:
    name, binding = "cuBLAS", "nvmath"

    def __init__(self, card: Any) -> None:
        self._api, functions = (importlib.import_module(f"nvmath.bindings.{name}") for name in ("cublas", "cycublas"))
        handle = self._api.create()
        self._api.set_stream(handle, card.stream.handle)
        # Or the parts of a split sum are rounded to half precision before they are added.
        self._api.set_math_mode(handle, self._api.Math.DISALLOW_REDUCED_PRECISION_REDUCTION)
        self.version: int = self._api.get_version(handle)
        self._handle = Handle(handle, functions.__pyx_capi__["cublasGemmStridedBatchedEx"])
        self._is_ampere = card.capability >= (8, 0)

    def _compute_type(self, task: Task) -> Any:
        types = self._api.ComputeType
        if task.a.dtype == dtypes.float32 and self._is_ampere and settings.multiplies_in_tf32():
            return types.COMPUTE_32F_FAST_TF32
        return types.COMPUTE_64F if task.a.dtype == dtypes.float64 else types.COMPUTE_32F

    def path(self, task: Task) -> str:
        orders = "".join("T" if (_layout(view) or [False])[0] else "N" for view in (task.a, task.b))
        stacks = " batched" if (1, *task.shape)[-3] > 1 else ""
        return f"{task.a.dtype.name} {orders}{stacks} {self._compute_type(task).name}"

    def methods(self, task: Task) -> Iterator[Any]:
        if max(*task.a.shape, *task.shape) <= _LARGEST_INT and (self._is_ampere or task.a.dtype.name != "bfloat16"):
            yield self._multiply

    def _multiply(self, schedule: CudaSchedule, task: Task) -> View:
        """cuBLAS is column-major, so it is asked for the transpose, B'A'."""
        factors = [view if _layout(view) else schedule.row_major(view) for view in (task.b, task.a)]
        out, (count, rows, columns) = schedule.new(task.shape, task.a.dtype), (1, *task.shape)[-3:]
        sizes, types = (count, columns, rows, task.a.shape[-1]), (_DATA_TYPES[out.dtype.name], self._compute_type(task))
        launch = self._handle.product(sizes, *map(_layout, factors), *types)
        schedule.emit("cublas_matmul", launch, factors, [out], flops=task.flops)
        return out
