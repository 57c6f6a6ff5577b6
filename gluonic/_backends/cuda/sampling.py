"""Lowerings of the samplers. They draw the numbers that the CPU's do."""

from gluonic import _primitives as p
from gluonic._backends import samplers
from gluonic._backends.cuda.arguments import FLAG, Out, Table, c_type
from gluonic._backends.cuda.ordering import sorted_columns
from gluonic._backends.cuda.schedule import CudaSchedule, ceil_div, lowers
from gluonic._backends.views import View
from gluonic._base import dtypes
from gluonic._base.errors import MXNetValueError
from gluonic._ext.kernels.variates import description
from gluonic._primitives import Node, variates

_PHILOX_BYTES = 16


@lowers(p.uniform, p.normal)
def _random_floats(schedule: CudaSchedule, node: Node, state: View) -> View:
    out = schedule.new_like(node.outputs[0])
    function = f"sampling.cu:random_floats<{c_type(out.dtype)}, {node.primitive is p.normal:d}>"
    schedule.each(function, ceil_div(out.buffer.nbytes, _PHILOX_BYTES), state, Out(out), out.size)
    return out


@lowers(p.random_integers)
def _random_integers(schedule: CudaSchedule, node: Node, state: View, span: View) -> View:
    out = schedule.new_like(node.outputs[0])
    schedule.each("sampling.cu:random_integers", out.size, state, span, Out(out), out.size)
    return out


@lowers(p.permutation)
def _permutation(schedule: CudaSchedule, node: Node, state: View) -> View:
    count = node.attrs["size"]
    places, out = (schedule.new((count,), dtypes.int64) for _ in range(2))
    schedule.each("sampling.cu:shuffle_places", count, state, Out(places), count)
    turns = sorted_columns(schedule, places, 1, count, count)
    schedule.each("sampling.cu:permutation", count, places, turns, Out(out), count)
    return out


@lowers(*samplers.REJECTING)
def _rejecting(schedule: CudaSchedule, node: Node, *inputs: View) -> list[View]:
    on_cpu, outputs = samplers.cpu_launch(node), schedule.outputs_of(node)
    variate, rows, length, classes, draws = description(on_cpu)
    state, *parameters = schedule.dense(*inputs)
    operands = Table([*parameters, *map(Out, [*outputs, schedule.new((on_cpu.workspace,), dtypes.uint8)])])
    function, streams = f"sampling.cu:variates<{variate}>", ceil_div(rows, max(length, 1))
    schedule.each(function, streams, state, operands, rows, length, classes, draws)
    return outputs


@lowers(variates.all_hold)
def _all_hold(schedule: CudaSchedule, node: Node, conditions: View) -> View:
    out, failure = schedule.new_like(node.outputs[0]), MXNetValueError(node.attrs["failure"])
    arguments = schedule.row_major(conditions), conditions.size, Out(out), FLAG
    schedule.each("indexing.cu:check_all", conditions.size or 1, *arguments, failure=failure)
    return out
