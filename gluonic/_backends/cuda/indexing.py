"""Lowerings of gathers, scatters, and the listing of a mask's places."""

from gluonic import _primitives as p
from gluonic._backends.cuda.arguments import FLAG, Out, c_type, word_type
from gluonic._backends.cuda.reductions import running_count
from gluonic._backends.cuda.schedule import CudaSchedule, lowers
from gluonic._backends.schedule import around
from gluonic._backends.views import View
from gluonic._base import dtypes
from gluonic._base.errors import MXNetIndexError
from gluonic._primitives import Node, Shape
from gluonic._primitives.ordering import true_places
from gluonic._primitives.sparse import true_positions


def checked(schedule: CudaSchedule, indices: View, allowed: range, failure: str | None) -> View:
    """Return the indices, dense, after a check that stops the plan before anything is written."""
    indices = schedule.row_major(indices)
    if failure:
        arguments = indices, indices.size, allowed.start, allowed.stop, FLAG
        schedule.each("indexing.cu:check_indices", indices.size, *arguments, failure=MXNetIndexError(failure))
    return indices


def _indexed(schedule: CudaSchedule, node: Node, shape: Shape, indices: View) -> tuple[View, int, int, int, int]:
    axis = node.attrs["axis"]
    indices = checked(schedule, indices, range(-shape[axis], shape[axis]), node.attrs.get("failure"))
    return indices, *around(shape, axis, axis + 1), indices.size


@lowers(p.gather)
def _gather(schedule: CudaSchedule, node: Node, x: View, indices: View) -> View:
    out, indexed = schedule.new_like(node.outputs[0]), _indexed(schedule, node, x.shape, indices)
    schedule.each(f"indexing.cu:gather<{word_type(x.dtype)}>", out.size, schedule.row_major(x), indexed, Out(out))
    return out


@lowers(p.scatter_add)
def _scatter_add(schedule: CudaSchedule, node: Node, updates: View, indices: View) -> View:
    out, function = schedule.new_like(node.outputs[0]), f"indexing.cu:scatter_add<{c_type(updates.dtype)}>"
    indexed = _indexed(schedule, node, out.shape, indices)
    schedule.each(function, updates.size, schedule.row_major(updates), indexed, Out(schedule.fill(out, 0)))
    return out


@lowers(p.scatter_set)
def _scatter_set(schedule: CudaSchedule, node: Node, base: View, updates: View, indices: View) -> View:
    indices, _, n, _, count = indexed = _indexed(schedule, node, base.shape, indices)
    out, last_turns = schedule.new_like(base), schedule.fill(schedule.new((n,), dtypes.int64), 0)
    schedule.each("indexing.cu:note_turns", count, indices, count, n, Out(last_turns))
    schedule.copy(base, out)
    function = f"indexing.cu:scatter_set<{word_type(base.dtype)}>"
    schedule.each(function, updates.size, schedule.row_major(updates), indexed, last_turns, Out(out))
    return out


@lowers(p.iota)
def _iota(schedule: CudaSchedule, node: Node) -> View:
    out = schedule.new_like(node.outputs[0])
    schedule.each("indexing.cu:iota", out.size, Out(out), out.size)
    return out


@lowers(true_places, true_positions)
def _true_places(schedule: CudaSchedule, node: Node, mask: View) -> list[View]:
    mask, (places, *total) = schedule.row_major(mask), schedule.outputs_of(node)
    running = running_count(schedule, mask, *total)
    schedule.fill(places, 0)
    schedule.each("indexing.cu:list_true", mask.size, mask, running, mask.size, Out(places), places.size)
    return [places, *total]
