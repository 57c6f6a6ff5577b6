"""`compare`: finding the block that computes something else once it is hybridized."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from gluonic import autograd
from gluonic._base import dtypes
from gluonic._ext import generator
from gluonic.debug._origins import paths_of
from gluonic.gluon import Block, HybridBlock, SymbolBlock
from gluonic.gluon._compiled import arrays_in, map_arrays
from gluonic.ndarray import NDArray, array

_TOLERANCES = {8: 1e-9, 4: 1e-4, 2: 2e-2}  # by item size, as a share of an array's largest magnitude

_Results = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. Unless the two modes agree, `block` is the first that differs and `path` leads to it."""

    calls_checked: int
    block: Block | None = None
    path: str = ""
    difference: str = ""

    @property
    def agrees(self) -> bool:
        return self.block is None

    def __repr__(self) -> str:
        if self.block is None:
            return f"Imperative and hybridized runs agree in all {self.calls_checked} calls of a HybridBlock."
        place = f" at '{self.path}'" if self.path else ""
        return f"{type(self.block).__name__}{place} differs when hybridized: {self.difference}"


def compare(net: Block, *inputs: Any, train_mode: bool = True, tolerance: float | None = None) -> Comparison:
    """Run each `HybridBlock` of a network imperatively and hybridized, and report the first whose results differ.

    Blocks are tried as their calls finish, so children come before parents, each on the inputs that the imperative
    network gave it. Outputs, gradients and running statistics are compared. `tolerance` is a share of each array's
    largest magnitude, and by default follows its dtype. The network and the random stream are left as they were.
    """
    paths = paths_of(net)
    with _imperative(net):
        calls = _calls(net, inputs, train_mode)
        for count, (block, args, kwargs) in enumerate(calls, 1):
            expected = _run(block, args, kwargs, train_mode)
            block._active = True
            try:
                difference = _difference(expected, _run(block, args, kwargs, train_mode), tolerance)
            except Exception as error:  # the user's code may raise anything on symbols
                difference = f"it raises {type(error).__name__}: {error}"
            block._active = False
            if difference:
                return Comparison(count, block, paths.get(block, ""), difference)
    return Comparison(len(calls))


def _hybrid_blocks(net: Block) -> list[HybridBlock]:
    """A SymbolBlock has no imperative form."""
    blocks = dict.fromkeys(net._walk_blocks())
    return [block for block in blocks if isinstance(block, HybridBlock) and not isinstance(block, SymbolBlock)]


@contextlib.contextmanager
def _imperative(net: Block) -> Iterator[None]:
    """Stop using the traced graphs but keep them, since one that has gone stale is a difference worth finding."""
    before = [(block, block._active, block._graphs.latest) for block in _hybrid_blocks(net)]
    try:
        for block, _, _ in before:
            block._active = False
        yield
    finally:
        for block, active, latest in before:
            block._active, block._graphs.latest = active, latest


@contextlib.contextmanager
def _undone(block: Block) -> Iterator[None]:
    """Put the running statistics and the random stream back afterwards."""
    frozen = [each for each in block._all_parameters() if each.grad_req == "null" and each._data is not None]
    states = [(state, state.copy()) for parameter in frozen for state in parameter._data or ()]
    position = generator.position()
    try:
        yield
    finally:
        generator.rewind(position)
        for state, saved in states:
            saved.copyto(state)


def _calls(net: Block, inputs: tuple[Any, ...], train_mode: bool) -> list[tuple[HybridBlock, Any, Any]]:
    """Return each call of a HybridBlock, with its arguments. Hooks would not see the keywords."""
    if any(parameter._deferred_init for parameter in net._all_parameters()):
        with autograd.pause():
            net(*inputs)
    calls: list[Any] = []

    def note_calls(block: HybridBlock) -> None:
        def run(*args: Any, **kwargs: Any) -> Any:
            call = block, *map_arrays(lambda operand: operand.detach().copy(), (args, kwargs))
            outputs = type(block)._run(block, *args, **kwargs)
            calls.append(call)
            return outputs

        vars(block)["_run"] = run

    with contextlib.ExitStack() as stack:
        for block in _hybrid_blocks(net):
            note_calls(block)
            stack.callback(vars(block).pop, "_run")
        with _undone(net), autograd.record(train_mode):
            net(*inputs)
    return calls


def _run(block: HybridBlock, args: Any, kwargs: Any, train_mode: bool) -> _Results:
    """Return all that one call computes, by name."""
    args, kwargs = map_arrays(lambda operand: operand.copy(), (args, kwargs))
    sources = {f"input {index}": each for index, each in enumerate(arrays_in((args, kwargs))) if _is_float(each)}
    for source in sources.values():
        source.attach_grad()
    parameters = {key: each for key, each in block._collect_params_with_prefix().items() if each._data is not None}
    held = {key: parameter.list_data()[0] for key, parameter in parameters.items() if parameter._stype == "default"}
    sources |= {f"parameter '{key}'": data for key, data in held.items() if parameters[key].grad_req != "null"}

    with _undone(block):
        with autograd.record(train_mode):
            outputs = arrays_in(block(*args, **kwargs))
        results = {f"output {index}": output for index, output in enumerate(outputs)}
        results |= {f"the state '{key}'": data for key, data in held.items() if parameters[key].grad_req == "null"}
        heads = [output for output in outputs if _is_float(output) and output._is_tracked]
        if heads and sources:
            draws = np.random.default_rng(0)  # a seed of ones would hide errors behind a softmax or a normalization
            seeds = [array(draws.standard_normal(head.shape), head.context, head.dtype) for head in heads]
            seeds = [seed.reshape_like(head) for seed, head in zip(seeds, heads, strict=True)]
            gradients = autograd.grad(heads, list(sources.values()), seeds, train_mode=train_mode)
            results |= {f"the gradient of {name}": each for name, each in zip(sources, gradients, strict=True)}
        return {name: result.asnumpy() for name, result in results.items()}


def _is_float(operand: NDArray) -> bool:
    return operand.stype == "default" and dtypes.is_float(operand._dtype)


def _difference(imperative: _Results, hybridized: _Results, tolerance: float | None) -> str:
    if lone := sorted(imperative.keys() ^ hybridized.keys()):
        return f"only one of the two runs has {lone[0]}."
    # A gradient that is zero in theory, as of a bias before BatchNorm, is all rounding: its peers give it a scale.
    gradients = [each for name, each in imperative.items() if name.startswith("the gradient")]
    least_scale = max(map(_largest, gradients), default=0) / 10
    for name, expected in imperative.items():
        actual = hybridized[name]
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            return f"{name} is {actual.dtype} {actual.shape}, but imperatively {expected.dtype} {expected.shape}."
        scale = max(_largest(expected), least_scale * name.startswith("the gradient"))
        share = _TOLERANCES[expected.itemsize] if dtypes.is_float(expected.dtype) else 0
        expected, actual = expected.astype(np.float64), actual.astype(np.float64)
        close = np.isclose(actual, expected, 0, scale * (share if tolerance is None else tolerance), equal_nan=True)
        if not close.all():
            first = tuple(map(int, np.unravel_index(close.argmin(), close.shape)))
            return (
                f"{name} is {actual[first]:.7g} at {first}, but imperatively {expected[first]:.7g}. "
                f"{close.size - close.sum()} of its {close.size} values differ."
            )
    return ""


def _largest(values: np.ndarray) -> float:
    magnitudes = np.abs(values.astype(np.float64))
    return float(magnitudes[np.isfinite(magnitudes)].max(initial=0))
