"""The launches of one plan, in order, before their buffers have places."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar, NamedTuple

from gluonic import _primitives as p
from gluonic._backends.views import Buffer, View
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._ext.launch import Launch
from gluonic._primitives import Node, Primitive, Shape, Value

ALIGNMENT = 64


class HostCall(NamedTuple):
    """In place of a launch: a function on NumPy arrays, such as LAPACK's, which the caller runs between two plans."""

    function: Callable[..., Any]


class Label(NamedTuple):
    """What a profile tells of a step."""

    kernel: str
    operator: str = ""
    flops: int = 0  # of products and convolutions, by the direct method
    written_bytes: int = 0


class Step(NamedTuple):
    label: Label
    launch: Launch | HostCall
    reads: Sequence[View]
    writes: Sequence[View]
    in_place: Sequence[tuple[int, int]]  # (read, write) pairs that the kernel allows to be the same memory
    is_plain_copy: bool = False


def around(shape: Shape, first: int, end: int) -> tuple[int, int, int]:
    """Return the element counts before, within and after a run of axes."""
    return math.prod(shape[:first]), math.prod(shape[first:end]), math.prod(shape[end:])


Lowering = Callable[..., View | Sequence[View]]


class Schedule:
    """A device's subclass says how to copy, and has a `lowering(schedule, node, *views)` for each of its kernels."""

    lowerings: ClassVar[dict[Primitive, Lowering]]
    card: ClassVar[Any] = None  # that its plans run on, or None for the CPU
    caps_relu: ClassVar[bool] = False  # whether its lowering of `with_epilogue` takes a ceiling
    fast_words: ClassVar[Collection[str]] = ()  # the dtypes that it multiplies faster in `words` than as floats

    @classmethod
    def lowers(cls, *primitives: Primitive) -> Callable[[Lowering], Lowering]:
        def register(lowering: Lowering) -> Lowering:
            cls.lowerings.update(dict.fromkeys(primitives, lowering))
            return lowering

        return register

    def __init__(self, input_count: int, output_count: int) -> None:
        self.arena_slot, self.words_slot, self.constants_slot = (input_count + output_count + i for i in range(3))
        self.steps: list[Step] = []
        self.constants = bytearray()
        self._operator = ""
        self._row_major_copies: dict[View, View] = {}

    def copy(self, source: View, target: View) -> None:
        raise NotImplementedError

    @staticmethod
    def panel_width(node: Node) -> int:
        """Return the width of the `panels` in which a product is best given a steady right factor, or 0 for none."""
        return 0

    @staticmethod
    def suits_words(node: Node) -> bool:
        """Whether the product is of a shape that gains from `fast_words`."""
        return False

    @staticmethod
    def word_panel_width(word: DType) -> int:
        raise NotImplementedError

    def poison(self, buffer: Buffer) -> Step:
        """Return a step that fills the buffer with NaN."""
        raise NotImplementedError

    def join_steps(self) -> None:
        """Once the outputs have their slots, replace neighbouring steps that one kernel can do together."""

    def load_kernels(self) -> None:
        """Once all steps are emitted, make their launches ready to run."""

    def lower(self, node: Node, views: Sequence[View]) -> Sequence[View]:
        lowering = _FREE_OF_KERNELS.get(node.primitive) or self.lowerings[node.primitive]
        self._operator = node.operator
        result = lowering(self, node, *views)
        return [result] if isinstance(result, View) else result

    def new(self, shape: Shape, dtype: DType, channels_last: bool = False) -> View:
        return View.dense(Buffer(math.prod(shape) * dtype.itemsize), dtype, shape, channels_last)

    def new_like(self, value: Value | View, channels_last: bool = False) -> View:
        return self.new(value.shape, value.dtype, channels_last)

    def constant(self, data: bytes, shape: Shape, dtype: DType) -> View:
        buffer = Buffer(len(data), self.constants_slot, len(self.constants))
        self.constants += data + bytes(-len(data) % 8)
        return View.dense(buffer, dtype, shape)

    def row_major(self, view: View) -> View:
        if view.is_row_major:
            return view
        if view not in self._row_major_copies:
            self._row_major_copies[view] = self.new_like(view)
            self.copy(view, self._row_major_copies[view])
        return self._row_major_copies[view]

    def emit(
        self,
        kernel: str,
        launch: Launch,
        reads: Sequence[View],
        writes: Sequence[View],
        in_place: Sequence[tuple[int, int]] = (),
        is_plain_copy: bool = False,
        flops: int = 0,
    ) -> None:
        written_bytes, has_effect = 0, launch.workspace or launch.failure is not None
        for view in writes:
            written_bytes, has_effect = written_bytes + view.buffer.nbytes, has_effect or 0 not in view.shape
        if launch.workspace:
            writes = [*writes, self.new((launch.workspace,), dtypes.uint8)]
        if has_effect:
            label = Label(kernel, self._operator, flops, written_bytes)
            self.steps.append(Step(label, launch, reads, writes, in_place, is_plain_copy))

    def run(
        self,
        node: Node,
        launch: Launch,
        reads: Sequence[View],
        in_place: Sequence[tuple[int, int]] = (),
        flops: int = 0,
        kernel: str = "",
    ) -> list[View]:
        """Emit a kernel whose operands are the node's inputs and outputs, all row-major."""
        writes = [self.new_like(output) for output in node.outputs]
        reads = [self.row_major(view) for view in reads]
        self.emit(kernel or node.primitive.name, launch, reads, writes, in_place, flops=flops)
        return writes

    def run_on_host(self, node: Node, function: Callable[..., Any], reads: Sequence[View]) -> list[View]:
        """Have `function` map read-only NumPy arrays of the inputs, which it must not keep, to the node's outputs."""
        writes = [self.new_like(output) for output in node.outputs]
        self.steps.append(
            Step(Label(node.primitive.name), HostCall(function), [*map(self.row_major, reads)], writes, ())
        )
        return writes


def _scalar(schedule: Schedule, node: Node) -> View:
    value = node.outputs[0]
    return View.dense(Buffer(8 * value.size, schedule.words_slot, 8 * node.attrs["word"]), value.dtype, value.shape)


def _reshape(schedule: Schedule, node: Node, x: View) -> Any:
    shape = node.attrs["shape"]
    return x.reshaped(shape) or schedule.row_major(x).reshaped(shape)


def _shifted(view: View, shift: Sequence[View]) -> View:
    return view.shifted(shift[0].buffer.offset // 8) if shift else view


def _window(schedule: Schedule, node: Node, x: View, *shift: View) -> View:
    return _shifted(schedule.row_major(x) if shift else x, shift).window(**node.attrs)


def _update_window(schedule: Schedule, node: Node, base: View, update: View, *shift: View) -> View:
    out = schedule.new_like(base)
    schedule.copy(base, out)
    schedule.copy(update, _shifted(out, shift).window(sizes=update.shape, **node.attrs))
    return out


def _concatenate(schedule: Schedule, node: Node, *parts: View) -> View:
    out = schedule.new_like(node.outputs[0], any(part.runs_along_channels for part in parts))
    axis, start = node.attrs["axis"], 0
    for part in parts:
        schedule.copy(part, out.restrided(part.shape, out.strides, start * out.strides[axis]))
        start += part.shape[axis]
    return out


# The primitives that need only strides and copies, and so are the same on every device.
_FREE_OF_KERNELS: dict[Primitive, Lowering] = {
    p.literal: lambda schedule, node: schedule.constant(**node.attrs),
    p.scalar: _scalar,
    p.reshape: _reshape,
    p.transpose: lambda schedule, node, x: x.transposed(node.attrs["axes"]),
    p.broadcast: lambda schedule, node, x: x.broadcast(node.attrs["shape"]),
    p.window: _window,
    p.update_window: _update_window,
    p.concatenate: _concatenate,
}
