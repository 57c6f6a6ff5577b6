"""Lowerings of elementwise chains, reductions, indexing and random numbers."""

from gluonic import _primitives as p
from gluonic._backends.cpu.schedule import chain_launch, lowers
from gluonic._backends.layouts import chain_operands, reduce_by_runs
from gluonic._backends.schedule import Schedule, around
from gluonic._backends.views import View
from gluonic._base.errors import MXNetIndexError
from gluonic._ext.kernels import indexing, reduction, sampling
from gluonic._primitives import Node


@lowers(p.chain)
def _chain(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    outputs, reads, writes, in_place = chain_operands(schedule, node, inputs)
    steps = node.attrs["steps"]
    launch = chain_launch(reads, steps, list(zip(node.attrs["outputs"], writes, strict=True)))
    schedule.emit("+".join(step[0] for step in steps), launch, reads, writes, in_place)
    return outputs


@lowers(*p.REDUCTIONS.values())
def _reduce(schedule: Schedule, node: Node, x: View) -> View:
    def along(kind: str, x: View, out: View, sizes: tuple[int, int, int]) -> None:
        schedule.emit(kind, reduction.reduce(kind, x.dtype, *sizes), [x], [out])

    return reduce_by_runs(schedule, node, x, along)


@lowers(p.gather, p.scatter_add, p.scatter_set)
def _index(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    indexed = inputs[0] if node.primitive is p.gather else node.outputs[0]
    axis, failure = node.attrs["axis"], node.attrs.get("failure")
    sizes = *around(indexed.shape, axis, axis + 1), inputs[-1].size
    if node.primitive is p.scatter_add:
        launch = indexing.scatter_add(indexed.dtype, *sizes)
    else:
        launch = getattr(indexing, node.primitive.name)(indexed.dtype.itemsize, *sizes)
    launch.failure = failure and MXNetIndexError(failure)
    return schedule.run(node, launch, inputs, [(0, 0)] if node.primitive is p.scatter_set else [])


@lowers(p.iota)
def _iota(schedule: Schedule, node: Node) -> list[View]:
    return schedule.run(node, indexing.iota(node.attrs["size"]), [])


@lowers(p.uniform, p.normal)
def _random_floats(schedule: Schedule, node: Node, state: View) -> list[View]:
    out = node.outputs[0]
    return schedule.run(node, getattr(sampling, node.primitive.name)(out.dtype, out.size), [state])


@lowers(p.random_integers)
def _random_integers(schedule: Schedule, node: Node, state: View, span: View) -> list[View]:
    return schedule.run(node, sampling.integers(node.outputs[0].size), [state, span])


@lowers(p.permutation)
def _permutation(schedule: Schedule, node: Node, state: View) -> list[View]:
    return schedule.run(node, sampling.permutation(node.attrs["size"]), [state])
