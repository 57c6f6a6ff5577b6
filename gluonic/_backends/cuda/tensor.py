"""Lowerings of elementwise chains and Fourier transforms."""

from collections.abc import Iterator

from gluonic import _primitives as p
from gluonic._backends.cuda.arguments import Out, c_type
from gluonic._backends.cuda.chains import Program
from gluonic._backends.cuda.schedule import CudaSchedule, lowers
from gluonic._backends.layouts import chain_operands
from gluonic._backends.views import View
from gluonic._base import dtypes
from gluonic._primitives import Node
from gluonic._primitives.fourier import fourier, fourier_transpose


@lowers(p.chain)
def _chain(schedule: CudaSchedule, node: Node, *inputs: View) -> list[View]:
    outputs, reads, writes, in_place = chain_operands(schedule, node, inputs)
    program = Program(tuple(view.dtype for view in reads), node.attrs["steps"], node.attrs["outputs"])
    label = "+".join(step[0] for step in program.steps)
    schedule.chain(reads, program, writes, label, in_place=[(reads[i], writes[j]) for i, j in in_place])
    return outputs


def _radices(n: int) -> Iterator[int]:
    while n > 1:
        radix = next((factor for factor in (8, 4, *range(2, int(n**0.5) + 1)) if n % factor == 0), n)
        yield radix
        n //= radix


@lowers(fourier, fourier_transpose)
def _fourier(schedule: CudaSchedule, node: Node, x: View) -> View:
    x, out = schedule.row_major(x), schedule.new_like(node.outputs[0])
    n, count, length = min(x.shape[-1], out.shape[-1]), min(x.size, out.size), 1
    radices, sign = [*_radices(n)] or [1], -1.0 if node.primitive is fourier else 1.0
    for radix in radices if count else ():
        joined = out if length * radix == n else schedule.new((count, 2), dtypes.float64)
        types = ", ".join(f"{c_type(view.dtype)}, {view.size // count}" for view in (x, joined))
        schedule.each(f"fourier.cu:fourier_pass<{types}>", count, x, Out(joined), count // n, n, length, radix, sign)
        x, length = joined, length * radix
    return out
