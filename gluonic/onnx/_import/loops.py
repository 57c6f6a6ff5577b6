"""Rules for control flow. A graph arrives as a function from tensors to tensors."""

from collections.abc import Callable, Sequence
from typing import Any

from gluonic._base import dtypes
from gluonic.onnx._import.building import Builder, Tensor, converts, supported
from gluonic.symbol import contrib
from gluonic.symbol.symbol import Symbol

Graph = Callable[..., list[Tensor]]

_MOST_STACKED = 1 << 20  # turns of a loop that keeps each one's results: room is made for them all


def _like(tensors: Sequence[Tensor], symbols: Sequence[Symbol]) -> list[Tensor]:
    return [Tensor(x.name, x.dtype, x.shape, symbol) for x, symbol in zip(tensors, symbols, strict=True)]


@converts("If")
def _if(b: Builder, condition: Tensor, *, then_branch: Graph, else_branch: Graph) -> Any:
    if condition.is_constant:
        return then_branch() if b.number(condition, "condition") else else_branch()
    branches = (lambda graph=graph: [*map(b.symbol, graph())] for graph in (then_branch, else_branch))
    return contrib.cond(b.symbol(condition), *branches)


@converts("Scan")
def _scan(b: Builder, *inputs: Tensor, body: Graph, num_scan_inputs: int, **ways: Sequence[int]) -> list[Symbol]:
    supported(b.opset >= 9, "the Scan of opset 8")
    supported(not any(map(any, ways.values())), "scanning backwards, or along another axis than the first")
    states, sequences = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]

    def step(rows: list[Symbol], carried: list[Symbol]) -> tuple[list[Symbol], list[Symbol]]:
        types = [Tensor(x.name, x.dtype, x.shape and x.shape[1:]) for x in sequences]
        rows = [row if x.rank else b("_np_reshape", row, newshape=()) for row, x in zip(rows, types, strict=True)]
        results = [*map(b.symbol, body(*_like(states, carried), *_like(types, rows)))]
        return results[len(states) :], results[: len(states)]

    stacks, last = contrib.foreach(step, [*map(b.symbol, sequences)], [*map(b.symbol, states)])
    return [*last, *stacks]


@converts("Loop")
def _loop(b: Builder, most: Tensor | None = None, starts: Tensor | None = None, *states: Tensor, body: Graph) -> Any:
    has_stacks = b.outputs > len(states)
    limit = b.number(most, "trip count") if most and most.is_constant else 2**62
    supported(not has_stacks or limit <= _MOST_STACKED, "stacking the results of a loop without a fixed, small limit")
    counters = [Tensor("turn", dtypes.int64, ()), Tensor("goes_on", dtypes.bool_, ())]
    bound = b.symbol(most) if most else b.full((), limit, dtypes.int64)

    def goes_on(turn: Symbol, flag: Symbol, *carried: Symbol) -> Symbol:
        is_early = b("_npi_less", turn, bound)
        return b("_npi_logical_and", is_early, flag) if starts else is_early

    def step(turn: Symbol, *others: Symbol) -> tuple[list[Symbol], list[Symbol]]:
        flag, *results = map(b.symbol, body(*_like([*counters, *states], [turn, *others])))
        return results[len(states) :], [turn + 1, b("_np_reshape", flag, newshape=()), *results[: len(states)]]

    first_flag = b("_np_reshape", starts, newshape=()) if starts else b.full((), 1, dtypes.bool_)
    first = [b.full((), 0, dtypes.int64), first_flag, *map(b.symbol, states)]
    stacks, (turns, _, *last) = contrib.while_loop(goes_on, step, first, max_iterations=limit)
    return [*last, *(b("_contrib_boolean_mask", x, b("_npi_less", b.positions(limit), turns)) for x in stacks)]
