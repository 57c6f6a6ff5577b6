"""`Executor`: a symbol bound to arrays. It runs the same plans, and the same tape, as a hybridized block."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gluonic import autograd
from gluonic import ndarray as nd
from gluonic._base import dtypes
from gluonic._base.collector import collector_paused
from gluonic._base.context import Context, one_device, require_usable
from gluonic._base.errors import MXNetError
from gluonic._ext import tape
from gluonic._ext.modes import api_level
from gluonic._formats.sparse import STORAGE_TYPES
from gluonic._graph.cached import graph_function, listed
from gluonic._graph.inferring import Inferring, infer, partial_shape
from gluonic._graph.nodes import Entry, Node, as_made
from gluonic._graph.open_sources import closed
from gluonic.ndarray.ndarray import NDArray


class Executor:
    """Made by a symbol's `bind` or `simple_bind`. It reads its arrays on each `forward`, so write to them in place."""

    arg_arrays: Sequence[Any] = ()
    aux_arrays: Sequence[Any] = ()
    grad_arrays: Sequence[Any] = ()

    def __init__(
        self,
        sym: Any = None,
        device: Context | None = None,
        args: Any = (),
        args_grad: Any = None,
        grad_req: Any = "write",
        aux_states: Any = None,
        static_alloc: bool = False,
        *,
        symbol: Any = None,
        ctx: Context | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        handle: None = None,
    ) -> None:
        """The keyword-only arguments are 1.9.1's spellings."""
        sym = symbol if sym is None else sym
        if handle is not None or not isinstance(sym, Inferring):
            raise MXNetError("An executor is made from a symbol, not from a handle: use `bind` or `simple_bind`.")
        for context in (group2ctx or {}).values():
            require_usable(context)
        self._symbol: Any = sym
        self._ctx = self._device = require_usable(one_device(ctx, device))
        self._arguments, self._states = sym._arguments_and_states()
        self.arg_arrays = _in_order(self._arguments, args, "args")
        self.aux_arrays = _in_order(self._states, aux_states or [], "aux_states")
        self._grad_req = _requests(self._arguments, grad_req)
        grads = _in_order(self._arguments, args_grad or {}, "args_grad", optional=True)
        self.grad_arrays = [None if request == "null" else g for g, request in zip(grads, self._grad_req, strict=True)]
        self._heads: list[NDArray] | None = None
        fixed = _fixed_gammas(sym._entries)
        self._fixed_gammas = [place for place, variable in enumerate(self._arguments) if variable in fixed]

        arrays = dict(zip([*self._arguments, *self._states], [*self.arg_arrays, *self.aux_arrays], strict=True))
        types = {variable: dtypes.as_dtype(array.dtype) for variable, array in arrays.items()}
        found = infer(sym._entries, {variable: array.shape for variable, array in arrays.items()}, types)
        self._entries = closed(sym._entries, found)
        self._function = graph_function([*self._arguments, *self._states], self._entries, "Executor")
        outputs = [found.known(entry) for entry in sym._entries]
        # 1.9.1's outputs are there from the start, and are the same arrays after each forward.
        self.outputs: list[Any] = []
        if api_level() == 1 and all(outputs):
            self.outputs = [self._in_flavour(nd.zeros(out.shape, self._ctx, out.dtype)) for out in outputs if out]

    @property
    def arg_dict(self) -> dict[str, NDArray]:
        return _by_name([variable.name for variable in self._arguments], self.arg_arrays)

    @property
    def grad_dict(self) -> dict[str, NDArray]:
        return _by_name([variable.name for variable in self._arguments], self.grad_arrays)

    @property
    def aux_dict(self) -> dict[str, NDArray]:
        return _by_name([variable.name for variable in self._states], self.aux_arrays)

    @property
    def output_dict(self) -> dict[str, NDArray]:
        return _by_name(self._symbol.list_outputs(), self.outputs)

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[NDArray]:
        """Copy the given arrays into the arguments of those names, and compute the outputs."""
        for name, value in kwargs.items():
            target = self.arg_dict.get(name)
            if target is None:
                raise TypeError(f"forward: there is no argument {name!r}. The arguments are {list(self.arg_dict)}.")
            if tuple(value.shape) != target.shape:
                raise ValueError(f"forward: {name} has shape {value.shape}, but was bound as {target.shape}.")
            with autograd.pause():
                (value if isinstance(value, NDArray) else nd.array(value, dtype=value.dtype)).copyto(target)

        for place in self._fixed_gammas if is_train else ():
            if self.grad_arrays[place] is not None:  # weight decay would wear it away, and other runtimes read it
                with autograd.pause():
                    self.arg_arrays[place][:] = 1
        self._heads = None  # frees what the last call saved
        marked: dict[tuple[int, int], NDArray] = {}  # variables of one name share their array and their gradient
        for array, grad, request in zip(self.arg_arrays, self.grad_arrays, self._grad_req, strict=True):
            marked[id(array), id(grad)] = array.detach()
            if grad is not None:
                autograd.mark_variables(marked[id(array), id(grad)], grad, request)
        inputs = [marked[id(array), id(grad)] for array, grad in zip(self.arg_arrays, self.grad_arrays, strict=True)]
        with self._ctx, autograd.record(is_train):
            self._heads = listed(self._function(*inputs, *(array.detach() for array in self.aux_arrays)))
        with autograd.pause():
            self.outputs = [self._published(head.detach(), index) for index, head in enumerate(self._heads)]
        return self.outputs

    def _published(self, result: NDArray, index: int) -> NDArray:
        old = self.outputs[index] if api_level() == 1 and self.outputs else None
        if old is not None and (old.shape, old.dtype, old.stype) == (result.shape, result.dtype, result.stype):
            return result.copyto(old)
        return self._in_flavour(result)

    def _in_flavour(self, array: NDArray) -> NDArray:
        return array.as_np_ndarray() if self._symbol._is_np else array

    def backward(self, out_grads: Any = None, is_train: bool = True) -> None:
        """Compute the gradients for the last `forward`. An output that is given no gradient counts as a loss."""
        if self._heads is None:
            self.forward(is_train)
        heads = self._heads or []
        if isinstance(out_grads, Mapping):
            out_grads = [out_grads[name] for name in self._symbol.list_outputs()]
        seeds = [] if out_grads is None else listed(out_grads)
        if len(seeds) > len(heads):
            surplus = f"backward: there are {len(heads)} outputs, but {len(seeds)} gradients."
            warnings.warn(f"{surplus} As in MXNet, the rest have no effect.", stacklevel=2)
        seeds = [*seeds, *[None] * len(heads)][: len(heads)]
        pairs = [(head, seed) for head, seed in zip(heads, seeds, strict=True) if head._is_tracked]
        if pairs:
            autograd.backward([head for head, _ in pairs], [seed for _, seed in pairs], True, is_train)

    def copy_params_from(
        self,
        arg_params: Mapping[str, NDArray],
        aux_params: Mapping[str, NDArray] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy arrays into the arguments and auxiliary states of their names."""
        groups = (arg_params, self.arg_dict), (aux_params or {}, self.aux_dict)
        extra = [name for given, own in groups for name in given if name not in own]
        if extra and not allow_extra_params:
            raise ValueError(f"The symbol has no variables {extra}. Pass allow_extra_params=True to skip them.")
        with autograd.pause():
            for given, own in groups:
                for name in given.keys() & own.keys():
                    given[name].copyto(own[name])

    def reshape(self, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: Any) -> Executor:
        """Return an executor for other input shapes, which shares this one's memory wherever that is large enough."""
        shapes, output_shapes, state_shapes = self._symbol.infer_shape(**kwargs)
        if shapes is None:
            raise MXNetError(f"reshape: {kwargs} do not decide the shapes of {self._symbol.list_inputs()}.")

        def refitted(variable: Node | None, array: Any, shape: tuple[int, ...]) -> Any:
            if array is None or array.shape == shape:
                return array
            if variable and variable.name not in kwargs and not partial_shaping:
                raise MXNetError(f"reshape would change {variable.name} to {shape}: pass partial_shaping=True.")
            if math.prod(shape) <= array.size:
                return array.as_nd_ndarray().reshape(-1)[: math.prod(shape)].reshape(shape)
            if variable and not allow_up_sizing:
                raise MXNetError(f"reshape would enlarge {variable.name} to {shape}: pass allow_up_sizing=True.")
            return nd.zeros(shape, array.context, array.dtype)

        args, grads = ([*map(refitted, self._arguments, old, shapes)] for old in (self.arg_arrays, self.grad_arrays))
        states = [*map(refitted, self._states, self.aux_arrays, state_shapes)]
        twin = Executor(self._symbol, self._ctx, args, grads, self._grad_req, states)
        twin.outputs = [refitted(None, *pair) for pair in zip(self.outputs, output_shapes, strict=False)]
        return twin

    def set_monitor_callback(self, callback: Callable[[bytes, NDArray], Any], monitor_all: bool = False) -> None:
        """Run node by node, calling `callback(name, array)` on each output and gradient.

        `monitor_all` adds each input.
        """

        def monitor(node: Node, inputs: list[NDArray], outputs: list[NDArray]) -> None:
            seen = []
            for position, (entry, array) in enumerate(zip(node.inputs, inputs, strict=True) if monitor_all else ()):
                role = node.input_names[position] if position < len(node.input_names) else f"arg{position}"
                seen += [(entry.node.name, array)] * (entry.node.operator is None) + [(f"{node.name}_{role}", array)]
            with autograd.pause():
                for name, array in (*seen, *zip(node.output_names, outputs, strict=True)):
                    callback(name.encode(), array.detach())

        def watched(node: Node, inputs: list[NDArray]) -> list[NDArray]:
            if not any(array._is_tracked for array in inputs):
                return inputs
            places = [i for i, entry in enumerate(node.inputs) if entry.node not in self._states]
            names = {i: f"{node.name}_backward_output{i}".encode() for i in places if dtypes.is_float(inputs[i]._dtype)}
            twins = dict(zip(names, _reporting([inputs[i] for i in names], [*names.values()], callback), strict=True))
            return [twins.get(i, array) for i, array in enumerate(inputs)]

        self._function = graph_function([*self._arguments, *self._states], self._entries, "Executor", monitor)
        self._function.before_node = watched  # type: ignore[attr-defined]

    def get_optimized_symbol(self) -> Any:
        """Return the symbol. gluonic optimizes below the level of operators, so it is unchanged."""
        return self._symbol

    def debug_str(self) -> str:
        """Describe the graph."""
        return self._symbol.debug_str()


def _reporting(arrays: list[NDArray], names: list[bytes], report: Callable[[bytes, NDArray], Any]) -> list[NDArray]:
    """Return the same values, whose gradients `backward` passes to `report`, whether or not they are needed."""

    def gradient(incoming: list[Any]) -> list[Any]:
        for name, array, each in zip(names, arrays, incoming, strict=True):
            report(name, array.detach().zeros_like() if each is None else each.detach())
        return incoming

    twins = [array.detach() for array in arrays]
    tape.record_call(arrays, twins, gradient)
    return twins


def _by_name(names: Sequence[str], arrays: Sequence[Any]) -> dict[str, Any]:
    found = dict(zip(names, arrays, strict=False))
    if any(found[name] is not array for name, array in zip(names, arrays, strict=False)):
        raise ValueError(f"The names {names} are not distinct, so use the lists of arrays.")
    return found


def _fixed_gammas(entries: Sequence[Entry]) -> set[Node]:
    """Return the variables that serve only as the gamma of a BatchNorm with `fix_gamma`."""
    fixed: set[Node] = set()
    used = {entry.node for entry in entries}
    for node in as_made(entries):
        for place, entry in enumerate(node.inputs):
            (fixed if place == 1 and node.parsed.get("fix_gamma") else used).add(entry.node)
    return fixed - used


def _in_order(variables: Sequence[Node], given: Any, what: str, optional: bool = False) -> list[Any]:
    names = [variable.name for variable in variables]
    arrays = [given.get(name) for name in names] if isinstance(given, Mapping) else listed(given)
    if len(arrays) != len(names):
        raise ValueError(f"bind: {what} has {len(arrays)} arrays, but must have one for each of {names}.")
    for name, array in zip(names, arrays, strict=True):
        if array is None and not optional:
            raise ValueError(f"bind: {what} has no array for {name!r}.")
        if array is not None and not isinstance(array, NDArray):
            raise TypeError(f"bind: {what} must hold arrays, but {name!r} is a {type(array).__name__}.")
    return arrays


def _requests(arguments: Sequence[Node], grad_req: Any) -> list[str]:
    if isinstance(grad_req, Mapping):
        requests = [grad_req.get(variable.name, "null") for variable in arguments]
    else:
        requests = [grad_req] * len(arguments) if isinstance(grad_req, str) else list(grad_req)
    if len(requests) != len(arguments) or not set(requests) <= {"write", "add", "null"}:
        raise ValueError(f"grad_req is {grad_req!r}: give 'write', 'add' or 'null', for all arguments or for each.")
    return requests


def _has_row_sparse_gradient(node: Node) -> bool:
    """Whether a node's second input is a table, of which it reads only some rows."""
    name, attrs = node.operator and node.operator.name, node.parsed
    if name == "dot":
        is_csr = node.inputs[0].node.notes.get("__storage_type__") == str(STORAGE_TYPES.index("csr"))
        return is_csr and not (attrs["transpose_a"] or attrs["transpose_b"])
    return name == "_contrib_SparseEmbedding" or (name == "Embedding" and attrs["sparse_grad"])


@collector_paused()
def allocated(
    sym: Any,
    ctx: Context | None,
    grad_req: Any,
    shapes: Mapping[str, Any],
    types: Mapping[str, Any],
    stypes: Mapping[str, str],
    shared: Executor | None,
    shared_names: Sequence[str],
    buffer: dict[str, NDArray] | None,
    group2ctx: Mapping[str, Context],
) -> Executor:
    """Bind a symbol to new arrays of zeros. Its states, and the arguments in `shared_names`, are those of `shared`.

    The other arguments come from `buffer` if they fit, and are left there.
    """
    names = set(sym.list_inputs())
    types = {name: dtype for name, dtype in types.items() if name in names}
    found = infer(
        sym._entries, sym._by_variable((), shapes, partial_shape), sym._by_variable((), types, dtypes.as_dtype)
    )
    arguments, states = sym._arguments_and_states()
    made: dict[tuple[str, bool], NDArray] = {}
    densely_used = {entry.node for entry in sym._entries} | {
        entry.node
        for node in as_made(sym._entries)
        for position, entry in enumerate(node.inputs)
        if not (position == 1 and _has_row_sparse_gradient(node))
    }

    buffered = {variable for variable in arguments if variable.name not in shared_names}
    users = {entry.node: node for node in as_made(sym._entries) for entry in node.inputs}
    groups = {v: (users.get(v, v).notes | v.notes).get("__ctx_group__", "") for v in (*arguments, *states)}
    places = {variable: group2ctx[group] for variable, group in groups.items() if group in group2ctx}

    def zeros(variable: Node, is_grad: bool = False) -> NDArray:
        value = found.known(Entry(variable, 0))
        if value is None:
            raise MXNetError(f"simple_bind cannot deduce the shape of {variable.name!r} from {dict(shapes)}: give it.")
        if (variable.name, is_grad) not in made:
            stype = stypes.get(variable.name) or STORAGE_TYPES[max(0, int(variable.notes.get("__storage_type__", 0)))]
            if is_grad:
                stype = "default" if variable in densely_used else "row_sparse"
            place, is_buffered = places.get(variable, ctx), not is_grad and variable in buffered
            array = (buffer or {}).get(variable.name) if is_buffered else None
            if array is None or (array.shape, array._dtype, array.stype) != (value.shape, value.dtype, stype):
                array = nd.zeros(value.shape, place, value.dtype, stype)
            if buffer is not None and is_buffered:
                buffer[variable.name] = array
            made[variable.name, is_grad] = array.as_np_ndarray() if sym._is_np and stype == "default" else array
        return made[variable.name, is_grad]

    if shared is not None:
        made.update({(name, False): array for name, array in shared.aux_dict.items()})
        for is_grad, arrays in enumerate((shared.arg_dict, shared.grad_dict)):
            made.update({(name, bool(is_grad)): arrays[name] for name in shared_names if arrays.get(name) is not None})
    requests = _requests(arguments, grad_req)
    grads = [None if request == "null" else zeros(v, True) for v, request in zip(arguments, requests, strict=True)]
    return Executor(sym, ctx, [*map(zeros, arguments)], grads, requests, [*map(zeros, states)])
