"""Convolutions by cuDNN, through its Python front end."""

import functools
import importlib
import itertools
import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from gluonic import _primitives as p
from gluonic._backends.cuda.schedule import CudaSchedule
from gluonic._backends.cuda.tiling import Task
from gluonic._backends.views import Buffer, View
from gluonic._base import dtypes, settings
from gluonic._primitives import Geometry, Primitive, Shape

_DATA_TYPES = {"float32": "FLOAT", "float64": "DOUBLE", "float16": "HALF", "bfloat16": "BFLOAT16"}
_ALIGNMENT = 16  # which the front end promises cuDNN of every tensor
_MOST_WORKSPACE = 1 << 30
_MOST_ELEMENTS = 2**31 - 1
_IDS = 1, 2, 3  # of the two factors and the result


def _in_two_dimensions(geometry: Geometry) -> Geometry:
    """cuDNN has no convolution along one axis."""
    if len(geometry.kernel) > 1:
        return geometry
    return Geometry(*((before, *along) for before, along in zip((1, 1, 1, 1, 0, 1), geometry, strict=True)))


def _padding_after(geometry: Geometry) -> list[int]:
    """Return padding that gives the output's size, equal to that before if it can be: more engines take that."""
    least = [(out - 1) * s + (k - 1) * d + 1 - n - pad for n, out, k, s, pad, d in zip(*geometry, strict=True)]
    choices = zip(least, geometry.pad, geometry.stride, strict=True)
    return [pad if low <= pad < low + s else max(low, min(0, low + s - 1)) for low, pad, s in choices]


class Cudnn:
    name, binding = "cuDNN", "cudnn"

    def __init__(self, card: Any) -> None:
        self._api, self._card, self._lock = importlib.import_module("cudnn"), card, threading.Lock()
        self.version: int = self._api.backend_version()
        self._handle = self._api.create_handle()
        self._api.set_stream(self._handle, card.stream.handle)
        self._graph = functools.lru_cache(maxsize=512)(self._new_graph)

    def path(self, task: Task) -> str:
        precision = "tf32" if task.a.dtype == dtypes.float32 and settings.convolves_in_tf32() else task.a.dtype.name
        return f"{task.product.name} {precision} {len(task.shape) - 2}-D{' grouped' if task.groups > 1 else ''}"

    def methods(self, task: Task) -> Iterator[Any]:
        assert task.geometry is not None
        geometry, dtype = _in_two_dimensions(task.geometry), task.a.dtype
        largest = max(task.a.size, task.b.size, math.prod(task.shape))
        if min(*geometry.pad, *_padding_after(geometry)) < 0 or largest > _MOST_ELEMENTS or 0 in geometry.in_size:
            return
        counts = task.a.shape[0], task.groups, *task.weight_shape[:2]
        graph = self._graph(task.product, geometry, counts, dtype, settings.convolves_in_tf32())
        for index in range(graph.get_execution_plan_count()) if graph else ():
            with self._card.current("planning a convolution"), self._lock:
                try:
                    graph.build_plan_at_index(index)
                except self._api.cudnnGraphNotSupportedError:
                    continue
            yield functools.partial(self._convolve, graph, index)

    def _new_graph(
        self, product: Primitive, geometry: Geometry, counts: Shape, dtype: dtypes.DType, allows_tf32: bool
    ) -> Any:
        """Return the operation with cuDNN's candidates for it, or None if it has none."""
        api, (images, groups, filters, channels) = self._api, counts
        x, y = (images, groups * channels, *geometry.in_size), (images, filters, *geometry.out_size)
        w = (filters, channels, *geometry.kernel)
        operation, shapes = {
            p.convolution: ("conv_fprop", (x, w, y)),
            p.convolution_data_gradient: ("conv_dgrad", (y, w, x)),
            p.convolution_weight_gradient: ("conv_wgrad", (x, y, w)),
        }[product]
        strides = [View.dense(Buffer(0), dtype, shape, channels_last=True).strides for shape in shapes]
        stored, summed = (getattr(api.data_type, _DATA_TYPES[each.name]) for each in (dtype, dtypes.working(dtype)))
        notes = api.numerical_note
        barred = [notes.NONDETERMINISTIC, notes.REDUCED_PRECISION_REDUCTION, notes.DOWN_CONVERT_INPUTS]
        if dtype == dtypes.float32 and not allows_tf32:
            barred.append(notes.TENSOR_CORE)

        with self._card.current("planning a convolution"), self._lock:
            graph = api.pygraph(io_data_type=stored, compute_data_type=summed, handle=self._handle)
            factors = [graph.tensor(dim=shapes[i], stride=strides[i], uid=_IDS[i]) for i in range(2)]
            result = getattr(graph, operation)(
                *factors,
                pre_padding=geometry.pad,
                post_padding=_padding_after(geometry),
                stride=geometry.stride,
                dilation=geometry.dilation,
            )
            result.set_output(True).set_dim(shapes[2]).set_stride(strides[2]).set_uid(_IDS[2])
            try:
                graph.validate()
                graph.build_operation_graph()
                graph.create_execution_plans([api.heur_mode.A, api.heur_mode.FALLBACK])
            except api.cudnnGraphNotSupportedError:
                return None
            graph.deselect_numeric_notes(barred)
            graph.deselect_workspace_greater_than(_MOST_WORKSPACE)
        return graph

    def _convolve(self, graph: Any, index: int, schedule: CudaSchedule, task: Task) -> View:
        out = schedule.new(task.shape, task.a.dtype, channels_last=task.product is p.convolution_weight_gradient)
        workspace = schedule.new((max(graph.get_workspace_size_plan_at_index(index), 1),), dtypes.uint8)
        sizes = [view.size * view.dtype.itemsize for view in (task.a, task.b, out)]

        def execute(a: int, b: int, result: int, scratch: int) -> None:
            if (a | b | result) % _ALIGNMENT:
                return self._on_aligned_copies(execute, (a, b, result), sizes, scratch)
            with self._lock:
                graph.execute_plan_at_index(dict(zip(_IDS, (a, b, result), strict=True)), scratch, index, self._handle)

        schedule.call_python(f"cudnn_{task.product.name}", execute, [task.a, task.b], [out, workspace], task.flops)
        return out

    def _on_aligned_copies(self, execute: Any, addresses: Sequence[int], sizes: Sequence[int], scratch: int) -> None:
        """A slice of an array may start anywhere, which is not known when its plan is made."""
        card, offsets = self._card, [0, *itertools.accumulate(size + -size % _ALIGNMENT for size in sizes)]
        with card.current("aligning a convolution's operands") as driver:
            memory = driver.mem_alloc(offsets.pop())
            try:
                copies = [int(memory) + offset for offset in offsets]
                for factor in range(2):
                    driver.memcpy_dtod_async(copies[factor], addresses[factor], sizes[factor], card.stream)
                execute(*copies, scratch)
                driver.memcpy_dtod_async(addresses[2], copies[2], sizes[2], card.stream)
                card.stream.synchronize()
            finally:
                memory.free()
