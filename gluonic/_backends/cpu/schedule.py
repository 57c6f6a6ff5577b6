"""The CPU's copies, and its table of lowerings."""

from collections.abc import Sequence
from typing import ClassVar

from gluonic import _primitives as p
from gluonic._backends.schedule import Label, Lowering, Schedule, Step
from gluonic._backends.views import Buffer, View, memory_order
from gluonic._base import dtypes
from gluonic._ext import isa
from gluonic._ext.kernels import elementwise, gemm, reduction, transpose
from gluonic._ext.launch import Launch
from gluonic._primitives import Node, Primitive
from gluonic._primitives.pointwise import Step as ChainStep

_CACHED_BYTES = 2 << 20


class CpuSchedule(Schedule):
    lowerings: ClassVar[dict[Primitive, Lowering]] = {}
    caps_relu = True
    fast_words = isa.FAST_WORDS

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

    @staticmethod
    def suits_words(node: Node) -> bool:
        """Winograd's method saves as much as bfloat16 does, and a float32 vector has a kernel of its own."""
        (a, b, *_), out, geometry = node.inputs, node.outputs[0], node.attrs.get("geometry")
        if node.attrs.get("groups", 1) > 1 or not (a.size and b.size and out.size):
            return False
        is_winograds = geometry and geometry.kernel == (3, 3) and geometry.stride == geometry.dilation == (1, 1)
        return a.dtype != dtypes.float32 or not (is_winograds or (1 in out.shape[-2:] and not geometry))

    @staticmethod
    def word_panel_width(word: dtypes.DType) -> int:
        return gemm.panel_width(word)

    def join_steps(self) -> None:
        """A large chain that is only reduced feeds the reduction through the cache."""
        if len(self.steps) < 2:
            return
        last_reader = {view.buffer: step for step in self.steps for view in step.reads}
        steps: list[Step] = []
        for step in self.steps:
            if steps and step.label.kernel in p.REDUCTIONS and last_reader[step.reads[0].buffer] is step:
                step = _fed(step, steps) or step
            steps.append(step)
        self.steps = steps

    def poison(self, buffer: Buffer) -> Step:
        target = View.dense(buffer, dtypes.uint8, (buffer.nbytes,))
        source = self.constant(b"\xff", (), dtypes.uint8).broadcast(target.shape)
        return Step(Label("poison"), chain_launch([source], (), [(0, target)]), [source], [target], ())


def _fed(reducing: Step, earlier: list[Step]) -> Step | None:
    """Return a reduction joined with the last of the earlier steps, which it removes, if that made its input."""
    source, (x,) = earlier[-1], reducing.reads
    made, *others = source.writes
    is_whole = made.buffer is x.buffer and made.fills_buffer and made.is_row_major and x.fills_buffer
    if others or not is_whole or x.buffer.slot is not None or x.buffer.nbytes < _CACHED_BYTES:
        return None
    assert isinstance(reducing.launch, Launch)
    launch = reduction.fed_by(reducing.launch, source.launch) if isinstance(source.launch, Launch) else None
    if launch is None:
        return None
    label = reducing.label._replace(kernel=f"{earlier.pop().label.kernel}+{reducing.label.kernel}")
    return Step(label, launch, source.reads, reducing.writes, ())


def chain_launch(inputs: Sequence[View], steps: Sequence[ChainStep], outputs: Sequence[tuple[int, View]]) -> Launch:
    return elementwise.fused(
        inputs[0].shape,
        [(view.dtype, view.strides) for view in inputs],
        list(steps),
        [(number, view.strides) for number, view in outputs],
    )


lowers = CpuSchedule.lowers
