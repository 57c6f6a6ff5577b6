"""Choosing among a convolution's methods by the clock, as MXNET_CUDNN_AUTOTUNE_DEFAULT asks."""

import time
from collections.abc import Iterator

from gluonic._backends.cpu.schedule import chain_launch
from gluonic._backends.schedule import ALIGNMENT, Label
from gluonic._backends.views import Buffer, View
from gluonic._base import dtypes
from gluonic._ext import engine
from gluonic._ext.launch import Launch
from gluonic._ext.plan import Plan
from gluonic._primitives import Node

_TRIALS = 3
_ARENA, _CONSTANTS = 0, 2  # the slots of a plan without inputs or outputs
_winners: dict[object, int] = {}


def choose(methods: Iterator[Launch], node: Node) -> Launch:
    """Return one of the launches, whose operands are the node's inputs and outputs."""
    launches = list(methods)
    key = node.primitive, *(value.type for value in node.inputs), *node.attrs.items()
    if key not in _winners and len(launches) > 1:
        sizes = [value.size * value.dtype.itemsize for value in (*node.inputs, *node.outputs)]
        times = [_seconds(launch, [*sizes, launch.workspace]) for launch in launches]
        _winners[key] = times.index(min(times))
    return launches[_winners.get(key, 0)]


def _seconds(launch: Launch, sizes: list[int]) -> float:
    """Time a launch on zeros, less the time that it takes to write those."""
    operands, end = [], 0
    for size in sizes:
        operands.append((_ARENA, end, -1, 1))
        end += size + -size % ALIGNMENT
    arena = View.dense(Buffer(end), dtypes.uint8, (end,))
    zero = chain_launch([arena.restrided((end,), (0,))], (), [(0, arena)])
    steps = [
        (Label("zero"), zero, [(_CONSTANTS, 0, -1, 1), operands[0]], False),
        (Label("trial"), launch, operands, False),
    ]
    return _best(Plan(steps, 0, 0, end, bytes(8))) - _best(Plan(steps[:1], 0, 0, end, bytes(8)))


def _best(plan: Plan) -> float:
    times = []
    for _ in range(1 + _TRIALS):  # the first waits for earlier work, and maps the memory
        start = time.perf_counter()
        engine.finish(plan)
        times.append(time.perf_counter() - start)
    return min(times)
