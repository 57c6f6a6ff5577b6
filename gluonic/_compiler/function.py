"""From a function on values to its executables: one forward, and one backward for each set of output gradients."""

from __future__ import annotations

import functools
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from gluonic import _primitives as p
from gluonic._backends.cpu import CpuSchedule
from gluonic._backends.schedule import Schedule
from gluonic._base.collector import collector_paused
from gluonic._compiler import attention, epilogues, narrowing, patterns, simplify, words
from gluonic._compiler.autodiff import gradients
from gluonic._compiler.graph import Graph, is_view
from gluonic._compiler.planning import make_plan
from gluonic._compiler.steady import Steady
from gluonic._ext.array import Spec, Tracked
from gluonic._ext.dispatch import ScalarSlot
from gluonic._ext.executable import Executable, set_copy_compiler
from gluonic._ext.plan import Plan
from gluonic._ext.tape import Gradient
from gluonic._primitives import Node, Value

_journal: list[tuple[Plan, int, int]] | None = None


def keep_journal(entries: list[tuple[Plan, int, int]] | None) -> None:
    """Add each forward plan to a list, with the `time.monotonic_ns` at which its making began and ended."""
    global _journal
    _journal = entries


class Result(NamedTuple):
    """What a function computes, and the new contents of the inputs that it updates."""

    outputs: Sequence[Value]
    updates: dict[Value, Value]


class Compilation:
    """Turns a dispatcher's key into values. Run the function on them inside `with`, then `finish`."""

    def __init__(self, card: Any) -> None:
        self._target = _target_for(card)
        self._inputs: list[Value] = []
        self._specs: list[Spec] = []
        self._wanted: list[bool] = []
        self._words, self._began = p.Words(), time.monotonic_ns()

    def stand_in(self, argument: Any) -> Any:
        """Call this on each argument, in the order of the call."""
        if isinstance(argument, ScalarSlot):
            value = p.scalar(word=self._words.scalars, shape=argument.shape, dtype=argument.dtype)
            self._words.scalars += value.size
            return value
        spec = argument.spec if isinstance(argument, Tracked) else argument
        if not isinstance(spec, Spec):
            return argument
        self._inputs.append(Value(spec.shape, spec.dtype))
        self._specs.append(spec)
        self._wanted.append(spec is not argument)
        return self._inputs[-1]

    def __enter__(self) -> None:
        self._token = p.current_words.set(self._words)

    def __exit__(self, *exception: object) -> None:
        p.current_words.reset(self._token)

    @property
    def wants_gradients(self) -> bool:
        return any(self._wanted)

    def finish(self, result: Result, steady: Steady | None = None) -> Executable:
        executable = self._compiled(result, steady)
        if _journal is not None:
            _journal.append((executable.plan, self._began, time.monotonic_ns()))
        return executable

    def _compiled(self, result: Result, steady: Steady | None) -> Executable:
        graph = Graph(self._inputs, [*result.outputs, *result.updates.values()])
        updated, target = tuple(self._inputs.index(value) for value in result.updates), self._target
        if steady is None or self.wants_gradients:  # in training, every weight changes before it is used again
            return _executable(
                _recognized(graph, target), self._specs, target, self._wanted, updated, self._words.draws
            )
        graph, specs, derived = steady.hoist(_recognized(graph, target, steady), self._specs, target, _preparation)
        executable = _executable(graph, specs, target, (), updated, self._words.draws)
        executable.derived = derived
        return executable


def _target_for(card: Any) -> type[Schedule]:
    return CpuSchedule if card is None else card.schedule


def _recognized(graph: Graph, target: type[Schedule], steady: Steady | None = None) -> Graph:
    """Run the early passes. They come before differentiation, since what they fuse has a fused gradient too."""
    if len(graph.nodes) < 2 and steady is None:  # as most imperative calls are, and no pattern is
        return graph
    graph = attention.fuse_attention(simplify.cancel_joins(simplify.drop_idle_boundaries(graph)))
    if steady is not None:  # only now, while a normalization is one node, can a weight take it in
        graph = epilogues.fuse_epilogues(graph, target, steady.values(graph))
        graph = narrowing.narrow_products(graph, target.lowerings)  # or the weights' widening would be kept
        if graph.has(*words.OF_INTEGERS) or "bfloat16" in target.fast_words:
            graph = words.use_words(graph, target, (*words.OF_INTEGERS, *words.OF_FLOATS), steady.values(graph))
    graph = simplify.rectify_before_rounding(simplify.sink_transposes(graph))
    return patterns.fuse_cross_entropy(patterns.fuse_batch_norm(graph))


def _one_result(graph: Graph, specs: Sequence[Spec], target: type[Schedule], channels_last: bool) -> Executable:
    plan, output_specs, may_share = make_plan(graph, specs, target, channels_last)
    return Executable(plan, output_specs, 1, (), 0, may_share)


def _preparation(graph: Graph, specs: Sequence[Spec], target: type[Schedule]) -> Executable:
    executable = _one_result(graph, specs, target, channels_last=False)
    executable.plan.name = "_prepare_weights"
    return executable


def _executable(
    graph: Graph,
    specs: Sequence[Spec],
    target: type[Schedule],
    wanted: Sequence[bool],
    updated: tuple[int, ...] = (),
    draws: int = 0,
) -> Executable:
    visible = len(graph.outputs) - len(updated)
    if not any(wanted):
        plan, output_specs, may_share = make_plan(graph, specs, target)
        return Executable(plan, output_specs, visible, updated, draws, may_share)

    seeds = [Value(*output.type) for output in graph.outputs[:visible]]
    derivation = _Derivation(seeds, gradients(graph, seeds, wanted))
    backward = [gradient for gradient in derivation.gradients if gradient]
    operands = [*graph.inputs, *graph.outputs[:visible]]
    residuals = _residuals(graph, operands, backward)
    roots = _reached(operands, backward)
    at_hand = set(operands)
    outputs = [*graph.outputs, *(value for value in residuals if value not in at_hand)]
    plan, output_specs, may_share = make_plan(Graph(graph.inputs, outputs), specs, target)

    everything = [*graph.inputs, *graph.outputs[:visible], *(None for _ in updated), *outputs[len(graph.outputs) :]]
    numbers = {value: number for number, value in reversed(list(enumerate(everything)))}
    all_specs = *specs, *output_specs
    saved = {value: all_specs[numbers[value]] for value in (*residuals, *roots)}
    gradient = _Backward(graph, target, wanted, derivation, saved, residuals, {root: numbers[root] for root in roots})
    return Executable(plan, output_specs, visible, updated, draws, may_share, gradient, tuple(map(numbers.get, saved)))  # type: ignore[arg-type]


def _reached(candidates: Sequence[Value], outputs: Sequence[Value]) -> list[Value]:
    users = Graph(candidates, outputs).users
    return [value for value in dict.fromkeys(candidates) if value in users]


def _residuals(forward: Graph, operands: Sequence[Value], backward: Sequence[Value]) -> list[Value]:
    """Return the forward values that backward must be given. It redoes views and work on scalars itself."""
    kept = list(operands)
    scalars: set[Value] = set()
    for node in forward.nodes:
        if node.primitive in (p.literal, p.scalar) or (_is_cheap(node) and scalars.issuperset(node.inputs)):
            scalars.update(node.outputs)
        elif not is_view(node):
            kept += node.outputs
    return _reached(kept, backward)


def _is_cheap(node: Node) -> bool:
    return node.primitive in (p.elementwise, p.cast, p.iota) or is_view(node)


class _Derivation(NamedTuple):
    seeds: Sequence[Value | None]
    gradients: list[Value | None]


class _Backward(Gradient):
    def __init__(
        self,
        forward: Graph,
        target: type[Schedule],
        wanted: Sequence[bool],
        complete: _Derivation,
        saved: dict[Value, Spec],
        residuals: list[Value],
        roots: dict[Value, int],
    ) -> None:
        places = {value: place for place, value in enumerate(saved)}
        super().__init__(len(residuals), tuple((places[root], number) for root, number in roots.items()), target.card)
        self._forward, self._wanted, self._complete, self._saved = forward, wanted, complete, saved
        self._residuals, self._roots, self._target = residuals, roots, target

    def _derived(self, seed_specs: tuple[Spec | None, ...]) -> _Derivation:
        """Usually every output has a gradient, of its own type, which is the case that decided what to save."""
        types = [spec and (spec.shape, spec.dtype) for spec in seed_specs]
        if types == [seed and seed.type for seed in self._complete.seeds]:
            return self._complete
        seeds = [Value(spec.shape, spec.dtype) if spec else None for spec in seed_specs]
        converted = [seed and seed.astype(out.dtype) for seed, out in zip(seeds, self._forward.outputs, strict=False)]
        return _Derivation(seeds, gradients(self._forward, converted, self._wanted))

    @collector_paused()
    def _compile(self, seed_specs: tuple[Spec | None, ...], recordable: bool) -> tuple[Executable, list[int | None]]:
        """A recordable backward starts from the call's own inputs and outputs, as only those are on the tape."""
        seeds, found = self._derived(seed_specs)
        given = list(self._roots if recordable else self._residuals)
        graph = Graph([*given, *filter(None, seeds)], [gradient for gradient in found if gradient])
        specs = [*(self._saved[value] for value in given), *filter(None, seed_specs)]
        wanted = [False] * len(specs)
        if recordable:
            graph = graph.rewritten(lambda node, new: False)  # cuts the inputs off from what made them
            tracked = [*self._wanted, *(True for _ in seeds)]
            wanted = [*(tracked[number] for number in self._roots.values()), *(True for seed in seeds if seed)]
        counter = iter(range(len(found)))
        executable = _executable(graph, specs, self._target, wanted)
        return executable, [next(counter) if gradient else None for gradient in found]


@functools.lru_cache(maxsize=1024)
def _compile_copy(source: Spec, target: Spec, card: Any) -> Executable:
    value = Value(source.shape, source.dtype)
    graph = Graph([value], [value.astype(target.dtype).broadcast_to(target.shape)])
    return _one_result(graph, [source], _target_for(card), target.channels_last)


set_copy_compiler(_compile_copy)
