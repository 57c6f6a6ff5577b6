"""The bases of cells: their states, and unrolling."""

import inspect
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic._base.context import one_device
from gluonic._base.dtypes import as_dtype
from gluonic._ext.modes import current_trace
from gluonic._graph.cells import activated
from gluonic.gluon.base_block import Block
from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.rnn._sequences import as_outputs, front_end, in_form, is_merged, zero_states
from gluonic.util import is_np_array


def made_state(block: Block, func: Callable[..., Any], name: str, arguments: Mapping[str, Any]) -> Any:
    """Call the `func` of `begin_state`. It gets the state's name and layout only if it takes them, as 1.9.1's did."""
    given = {"name": name, **arguments}
    if "device" in given and func is nd.zeros:
        given["ctx"] = one_device(given.get("ctx"), given.pop("device"))
    try:
        known = inspect.signature(func).parameters
    except ValueError:  # a builtin, which has none
        known = types.MappingProxyType({})
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
        given = {key: value for key, value in given.items() if key in known or key not in ("name", "__layout__")}
    state = func(**given)
    return state.as_np_ndarray() if (is_np_array() or block._keeps_np) and is_merged(state) else state


class RecurrentCell(Block):
    """The base of cells. A subclass defines `state_info`, and `forward(inputs, states)` for one step."""

    _remembers_steps = False  # whether it keeps arrays from step to step, beside its states

    def __init__(self, prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix, params)
        self._modified = False
        self.reset()

    def reset(self) -> None:
        """Forget the steps so far, before another sequence. `unroll` calls this."""
        self._init_counter = self._counter = -1
        for cell in self._cells():
            cell.reset()

    def state_info(self, batch_size: int = 0) -> list[Any]:
        """Return each state's `shape` and `__layout__`."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info().")

    def begin_state(self, batch_size: int = 0, func: Callable[..., Any] = nd.zeros, **kwargs: Any) -> list[Any]:
        """Return the first states, each made by `func(shape=…, **kwargs)`."""
        dtype = next((parameter.dtype for parameter in self._all_parameters()), None)
        follows_cast = {} if dtype is None or as_dtype(dtype) == np.float32 else {"dtype": dtype}
        states = []
        for info in self.state_info(batch_size):
            self._init_counter += 1
            name = f"{self._prefix}begin_state_{self._init_counter}"
            states.append(made_state(self, func, name, {**follows_cast, **(info or {}), **kwargs}))
        return states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, Any]:
        """Return the outputs of `length` steps, and the last states.

        `inputs` is one array in `layout`, or a list with one for each step. So are the outputs, by `merge_outputs`;
        None leaves them in the form that is cheaper. Past a sample's `valid_length` its outputs are zeros, and its
        states stay as they are.
        """
        self.reset()
        steps = in_form(inputs, length, layout, False)
        history, outputs = [self._first_states(begin_state, steps, layout)], []
        for step in steps:
            output, states = self(step, history[-1] if valid_length is not None else history.pop())
            outputs.append(output)
            history.append(states)
        if valid_length is not None:
            F, counts = front_end(steps), valid_length + 1  # the first states count, and serve a length of 0
            states = [
                F.SequenceLast(F.stack(*kind, axis=0), counts, use_sequence_length=True)
                for kind in zip(*history, strict=True)
            ]
        return as_outputs(outputs, length, layout, merge_outputs, valid_length), states

    def infer_shape(self, *args: Any, **kwargs: Any) -> None:
        """Give deferred parameters their shapes: from a step's `(inputs, states)`, or as in 2.0 `(i, x, is_bidirect)`.

        There `x` is the input of a stack, and `i` the cell's place in it. Neither call is ever needed.
        """
        if not args or isinstance(args[0], int):
            self._size_for(*args, **kwargs)
        elif isinstance(self, HybridBlock):
            HybridBlock.infer_shape(self, *args, **kwargs)

    def _size_for(self, i: int, x: Any, is_bidirect: bool) -> None:
        for cell in self._cells():
            cell.infer_shape(i, x, is_bidirect)

    def _output_shape(self) -> tuple[int, ...] | None:
        """One step's for one sample, if the states tell it."""
        return next((tuple(info["shape"]) for info in self.state_info(1) if info), None)

    def _cells(self) -> list[Any]:
        return [child for child in self._children.values() if isinstance(child, RecurrentCell)]

    def _first_states(self, given: Any, inputs: Any, layout: str) -> Any:
        if given is not None:
            return given
        if is_merged(inputs):
            return zero_states(self.begin_state, inputs, layout.find("N"))
        return zero_states(self.begin_state, inputs[0], 0)

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        vars(self)["_counter"] += 1
        return super()._run(*args, **kwargs)

    def _get_activation(self, *args: Any, name: str | None = None) -> Any:
        """For subclasses: 1.9.1's pass `(F, inputs, activation)`, and 2.0's leave out `F`."""
        inputs, activation = args[-2:]
        return activated(front_end(inputs), inputs, activation, name)


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """A cell whose step `hybridize()` compiles. Define `hybrid_forward(F, inputs, states, **params)`, or `forward`."""

    def hybridize(self, active: bool = True, *args: Any, **kwargs: Any) -> None:
        super().hybridize(active, *args, **kwargs)
        if any(getattr(block, "_remembers_steps", False) for block in self._walk_blocks()):
            self._active = False  # a compiled step would forget; the cells below it still compile

    def _settle_shapes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """In a graph, sizes are deduced at the end: until then the states may not know their batch size."""
        if current_trace() is None:
            super()._settle_shapes(args, kwargs)
