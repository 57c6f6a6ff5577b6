"""From a differentiated graph to a plan: optimize, lower, place the outputs and the temporaries."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gluonic._backends.schedule import ALIGNMENT, HostCall, Schedule, Step
from gluonic._backends.views import Buffer, View
from gluonic._base import dtypes, settings
from gluonic._compiler import chains, epilogues, narrowing, simplify, words
from gluonic._compiler.graph import Graph
from gluonic._ext.array import Spec, spec_of
from gluonic._ext.lifetimes import Lifetimes, encoded
from gluonic._ext.plan import Plan

_POISON = settings.poisons_memory()


class Planned(NamedTuple):
    plan: Plan
    specs: tuple[Spec, ...]
    may_share: Callable[[int, int], bool]


def make_plan(
    graph: Graph, input_specs: Sequence[Spec], target: type[Schedule], channels_last: bool | None = None
) -> Planned:
    """Compile a graph. `channels_last` fixes the outputs' layout; by default each keeps the one it is computed in."""
    graph = simplify.canonicalize(words.use_words(graph, target, words.OF_INTEGERS), target.lowerings)
    graph = epilogues.fuse_epilogues(simplify.absorb_transposed_products(graph), target)
    if "bfloat16" in target.fast_words:
        graph = words.use_words(graph, target, words.OF_FLOATS)
    graph = chains.fuse_chains(narrowing.narrow_products(graph, target.lowerings))
    schedule = target(len(graph.inputs), len(graph.outputs))
    inputs = [
        View.dense(Buffer(spec.nbytes, slot), spec.dtype, spec.shape, spec.channels_last)
        for slot, spec in enumerate(input_specs)
    ]
    views = dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        for value in node.outputs:
            spec_of(value.shape, value.dtype)  # refuses sizes that would overflow a kernel's arithmetic
        views.update(zip(node.outputs, schedule.lower(node, [*map(views.__getitem__, node.inputs)]), strict=True))
    outputs = [
        _as_output(schedule, views[value], slot, channels_last) for slot, value in enumerate(graph.outputs, len(inputs))
    ]

    schedule.join_steps()
    lifetimes = Lifetimes(schedule.steps)
    arena_bytes = lifetimes.place_temporaries(schedule.arena_slot, ALIGNMENT)
    steps = _with_poison(schedule, lifetimes) if _POISON else schedule.steps
    schedule.load_kernels()
    specs = tuple(spec_of(view.shape, view.dtype, view.is_channels_last) for view in outputs)
    constants = bytes(schedule.constants)
    if any(isinstance(step.launch, HostCall) for step in steps):
        specs += (spec_of((arena_bytes,), dtypes.uint8),)  # as an output, the arena lasts from part to part
        plan = _in_parts(steps, len(inputs), len(specs), constants)
    else:
        plan = Plan(encoded(steps), len(inputs), len(outputs), arena_bytes, constants)
    plan.card = target.card
    return Planned(
        plan, specs, lambda output, source: lifetimes.may_overwrite(outputs[output].buffer, inputs[source].buffer)
    )


def _in_parts(steps: list[Step], input_count: int, output_count: int, constants: bytes) -> Plan:
    """Return the first of a chain of plans, with a host call between each and the next."""
    cuts = [-1, *(index for index, step in enumerate(steps) if isinstance(step.launch, HostCall)), len(steps)]
    parts = [
        Plan(encoded(steps[start + 1 : end], input_count + output_count), input_count, output_count, 0, constants)
        for start, end in itertools.pairwise(cuts)
    ]
    for part, cut, following in zip(parts, cuts[1:], parts[1:], strict=False):
        part.sequel = functools.partial(_call_on_host, steps[cut], constants), following
    return parts[0]


def _call_on_host(step: Step, constants: bytes, slots: list[Any]) -> None:
    def as_array(view: View) -> np.ndarray:
        if not view.size:
            return np.empty(view.shape, view.dtype)
        start = view.start + (np.frombuffer(slots[-1], np.int64)[view.shift_word] if view.shift_word >= 0 else 0)
        memory = constants if view.buffer.slot == len(slots) else slots[view.buffer.slot]  # type: ignore[index]
        return np.frombuffer(memory, view.dtype, view.size, view.buffer.offset + start * view.dtype.itemsize).reshape(
            view.shape
        )

    inputs = [as_array(view) for view in step.reads]
    for array in inputs:
        array.flags.writeable = False
    results = step.launch.function(*inputs)  # type: ignore[union-attr]
    for view, result in zip(step.writes, [results] if len(step.writes) == 1 else results, strict=True):
        as_array(view)[...] = result


def _as_output(schedule: Schedule, view: View, slot: int, channels_last: bool | None) -> View:
    """Have the view's producer write straight to the output if it can, else copy."""
    if channels_last is None:
        channels_last = view.is_channels_last
    if view.buffer.slot is not None or not view.fills_buffer or view.is_channels_last != channels_last:
        source, view = view, schedule.new_like(view, channels_last)
        schedule.copy(source, view)
    view.buffer.slot = slot
    return view


def _with_poison(schedule: Schedule, lifetimes: Lifetimes) -> list[Step]:
    """Fill each temporary with NaN before its first write, as the pool does with whole arrays."""
    steps = []
    for index, step in enumerate(schedule.steps):
        read_places = {(view.buffer.slot, view.buffer.offset) for view in step.reads}
        for buffer in (view.buffer for view in step.writes if lifetimes.first_write[view.buffer] == index):
            if buffer.slot == schedule.arena_slot and (buffer.slot, buffer.offset) not in read_places:
                steps.append(schedule.poison(buffer))
        steps.append(step)
    return steps
