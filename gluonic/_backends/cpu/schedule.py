"""The CPU's copies, and its table of lowerings."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from gluonic._backends.schedule import Label, Lowering, Schedule, Step
from gluonic._backends.views import Buffer, View, memory_order
from gluonic._base import dtypes
from gluonic._ext.kernels import elementwise, gemm, transpose
from gluonic._ext.launch import Launch
from gluonic._primitives import Node, Primitive
from gluonic._primitives.pointwise import Step as ChainStep


class CpuSchedule(Schedule):
    lowerings: ClassVar[dict[Primitive, Lowering]] = {}

    def copy(self, source: View, target: View) -> None:
        if target.runs_along_channels:
            order = memory_order(len(target.shape), True)
            source, target = source.transposed(order), target.transposed(order)
        is_plain = source.is_row_major and target.is_row_major
        if target.is_row_major and not is_plain and 0 not in source.strides:
            launch = transpose.permute(source.dtype.itemsize, source.shape, source.strides)
        else:
            launch = chain_launch([source], (), [(0, target)])
        self.emit("copy", launch, [source], [target], [(0, 0)] if is_plain else [], is_plain)

    @staticmethod
    def panel_width(node: Node) -> int:
        weight, out = node.inputs[1], node.outputs[0]
        is_single = node.attrs["groups"] == 1 if "groups" in node.attrs else weight.ndim == 2
        is_vector = out.size == out.shape[-1] or out.shape[-1] == 1  # its kernel packs nothing
        suits = is_single and not is_vector and out.dtype == dtypes.float32 and out.size and node.inputs[0].size
        return gemm.panel_width(out.dtype) if suits else 0

    def poison(self, buffer: Buffer) -> Step:
        target = View.dense(buffer, dtypes.uint8, (buffer.nbytes,))
        source = self.constant(b"\xff", (), dtypes.uint8).broadcast(target.shape)
        return Step(Label("poison"), chain_launch([source], (), [(0, target)]), [source], [target], ())


def chain_launch(inputs: Sequence[View], steps: Sequence[ChainStep], outputs: Sequence[tuple[int, View]]) -> Launch:
    return elementwise.fused(
        inputs[0].shape,
        [(view.dtype, view.strides) for view in inputs],
        list(steps),
        [(number, view.strides) for number, view in outputs],
    )


def lowers(*primitives: Primitive) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        CpuSchedule.lowerings.update(dict.fromkeys(primitives, lowering))
        return lowering

    return register
