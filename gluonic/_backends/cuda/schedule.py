"""A GPU's launches, its copies, and its table of lowerings."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from gluonic._backends.cuda import chains
from gluonic._backends.cuda.arguments import Arguments, Out, word_type
from gluonic._backends.cuda.compiling import Kernel
from gluonic._backends.schedule import Label, Lowering, Schedule, Step
from gluonic._backends.views import Buffer, View
from gluonic._base import dtypes
from gluonic._ext import card as launches
from gluonic._ext.launch import Launch
from gluonic._primitives import Node, Primitive

BLOCK = 256  # threads, as in common.cuh
WARP = 32
MOST_BLOCKS = 1 << 15  # enough to fill any card; kernels loop over the rest
_TILE = 32  # of a transpose


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def blocks_for(threads: int) -> int:
    return min(ceil_div(threads, BLOCK), MOST_BLOCKS)


def group_for(length: int) -> int:
    """Return how many threads should share a row."""
    return 1 if length < WARP // 2 else WARP if length <= 8 * BLOCK else BLOCK


class CudaSchedule(Schedule):
    """Each card has a subclass, which names it."""

    lowerings: ClassVar[dict[Primitive, Lowering]] = {}

    def __init__(self, input_count: int, output_count: int) -> None:
        super().__init__(input_count, output_count)
        self._unloaded: list[tuple[Launch, Kernel]] = []
        self._uploads: dict[Buffer, Buffer] = {}

    def launch(
        self,
        function: str,
        grid: int | tuple[int, ...],
        *arguments: Any,
        block: tuple[int, ...] = (BLOCK,),
        in_place: Sequence[tuple[View, View]] = (),
        failure: Exception | None = None,
        definitions: tuple[str, ...] = (),
        label: str = "",
        is_plain_copy: bool = False,
        flops: int = 0,
    ) -> None:
        """Emit a call of a device function, named as "softmax.cu:softmax<float>". `arguments.py` has what it may take.

        `grid` counts blocks. With a `failure`, the kernel takes `FLAG`, and the caller waits for its verdict.
        """
        grid = (grid,) if isinstance(grid, int) else grid
        if 0 in grid:
            return
        file, _, function = function.partition(":")
        encoded = Arguments(self._is_on_host, self.resident)
        call = f"{function}({', '.join([encoded.add(argument) for argument in arguments])})"
        reads, writes = encoded.reads, encoded.writes
        flag = len(reads) + len(writes) if encoded.has_flag else -1
        launch = launches.kernel_launch(
            (*grid, 1, 1)[:3], (*block, 1, 1)[:3], bytes(encoded.words), encoded.patches(), flag
        )
        if encoded.has_flag:
            launch.failure, launch.workspace = failure, 4
        self._unloaded.append((launch, Kernel(file, call, len(encoded.words) // 8, math.prod(block), definitions)))
        pairs = [(i, j) for read, write in in_place for i in _places(read, reads) for j in _places(write, writes)]
        self.emit(label or function.partition("<")[0], launch, reads, writes, pairs, is_plain_copy, flops)

    def each(self, function: str, count: int, *arguments: Any, **options: Any) -> None:
        """Launch with a thread for each of `count` items, as far as the grid goes."""
        self.launch(function, blocks_for(count), *arguments, **options)

    def call_python(
        self, label: str, function: Callable[..., object], reads: Sequence[View], writes: Sequence[View], flops: int = 0
    ) -> None:
        """Emit a step that calls `function(*device addresses)` on the caller's thread, with the card current."""
        launch = launches.PythonLaunch(function, len(reads) + len(writes))
        self.emit(label, launch, [self.resident(view) for view in reads], writes, flops=flops)

    def _is_on_host(self, view: View) -> bool:
        return view.buffer.slot in (self.words_slot, self.constants_slot)

    def resident(self, view: View) -> View:
        """Return the view, on the card. Run-time scalars and constants are copied there at each run."""
        if not self._is_on_host(view):
            return view
        if view.buffer not in self._uploads:
            size = view.buffer.nbytes
            copy = self.new((size,), dtypes.uint8)
            self.emit("upload", launches.upload_launch(size), [View.dense(view.buffer, copy.dtype, (size,))], [copy])
            self._uploads[view.buffer] = copy.buffer
        return View(self._uploads[view.buffer], view.dtype, view.shape, view.strides, view.start, view.shift_word)

    def load_kernels(self) -> None:
        modules = self.card.modules
        modules.load(kernel for _, kernel in self._unloaded)
        for launch, kernel in self._unloaded:
            launches.set_function(launch, modules.functions[kernel])

    def outputs_of(self, node: Node) -> list[View]:
        return [self.new_like(output) for output in node.outputs]

    def dense(self, *views: View) -> list[View]:
        return [self.row_major(view) for view in views]

    def chain(
        self, reads: Sequence[View], program: chains.Program, writes: Sequence[View], label: str, **options: Any
    ) -> None:
        sizes, strides = chains.merged_axes(writes[0].shape, [view.strides for view in (*reads, *writes)])
        width = chains.vector_width(sizes, strides, [*reads, *writes])
        name, definitions = chains.source(program)
        operands = zip([*reads, *map(Out, writes)], strides, strict=True)
        function = f"elementwise.cu:{name}<{len(sizes)}, {width}>"
        count = math.prod(sizes) // width
        self.each(function, count, (sizes,), *operands, definitions=definitions, label=label, **options)

    def copy(self, source: View, target: View) -> None:
        order = sorted(range(len(target.shape)), key=lambda axis: -abs(target.strides[axis]))
        source, target = source.transposed(order), target.transposed(order)
        sizes, (theirs, ours) = chains.merged_axes(target.shape, [source.strides, target.strides])
        densest = theirs.index(1) if 1 in theirs else -1
        if ours[-1] == 1 and 0 <= densest < len(sizes) - 1 and min(sizes[densest], sizes[-1]) >= _TILE // 4:
            order = [*(axis for axis in range(len(sizes)) if axis != densest), densest]
            sizes, theirs, ours = (tuple(each[axis] for axis in order) for each in (sizes, theirs, ours))
            tiles = math.prod(sizes[:-2]) * ceil_div(sizes[-2], _TILE) * ceil_div(sizes[-1], _TILE)
            function = f"elementwise.cu:transpose<{word_type(source.dtype)}, {len(sizes)}>"
            operands = (source, theirs), (Out(target), ours)
            self.launch(function, min(tiles, MOST_BLOCKS), (sizes,), *operands, label="copy")
            return
        is_plain = source.is_row_major and target.is_row_major and not self._is_on_host(source)
        program = chains.Program((np.dtype(f"u{source.dtype.itemsize}"),), (), (0,))
        in_place = [(source, target)] if is_plain else []
        self.chain([source], program, [target], "copy", in_place=in_place, is_plain_copy=is_plain)

    def fill(self, target: View, value: int) -> View:
        data = np.array(value).astype(target.dtype).tobytes()
        self.copy(self.constant(data, (), target.dtype).broadcast(target.shape), target)
        return target

    def poison(self, buffer: Buffer) -> Step:
        steps, self.steps = self.steps, []
        self.fill(View.dense(buffer, dtypes.uint8, (max(buffer.nbytes, 1),)), 0xFF)
        (step,), self.steps = self.steps, steps
        return step._replace(label=Label("poison"))

    def run_on_host(self, node: Node, function: Callable[..., Any], reads: Sequence[View]) -> list[View]:
        card, writes = self.card, self.outputs_of(node)

        def round_trip(*addresses: int) -> None:
            inputs = [np.empty(view.shape, view.dtype) for view in reads]
            for array, address in zip(inputs, addresses, strict=False):
                card.download(array.reshape(-1).view(np.uint8), address)
            results = function(*inputs)
            results = [results] if len(writes) == 1 else results
            for view, result, address in zip(writes, results, addresses[len(reads) :], strict=True):
                data = np.ascontiguousarray(np.broadcast_to(result, view.shape), view.dtype)
                card.upload(address, data.reshape(-1).view(np.uint8))

        self.call_python(node.primitive.name, round_trip, self.dense(*reads), writes)
        return writes


def _places(view: View, operands: Sequence[View]) -> list[int]:
    return [place for place, operand in enumerate(operands) if operand == view]


lowers = CudaSchedule.lowers
