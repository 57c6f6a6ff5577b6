"""`Symbol`: the outputs of an operator graph."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from gluonic import attribute, executor
from gluonic._base import dtypes
from gluonic._base.advice import not_offered
from gluonic._base.context import Context, one_device, require_usable
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, atomic_write
from gluonic._base.tracebacks import short_traceback
from gluonic._ext import modes
from gluonic._ext.array import Array, Spec, placeholder
from gluonic._ext.dispatch import array_class
from gluonic._formats.sparse import STORAGE_TYPES
from gluonic._graph import json_format, nodes
from gluonic._graph.casts import as_saved
from gluonic._graph.inference import EMPTY_NOTE
from gluonic._graph.inferring import Inferring
from gluonic._graph.nodes import Entry, Node
from gluonic._graph.open_sources import declare_open_shapes
from gluonic._graph.portability import unreadable
from gluonic._graph.tracing import entries_of, entry_of, is_np
from gluonic._operators import binary
from gluonic._operators.attributes import as_text
from gluonic._operators.binding import NP, Described, Family
from gluonic._operators.methods import ND_METHODS, NdMethods, NpMethods, is_host_data
from gluonic._operators.registry import Operator
from gluonic.base import NotImplementedForSymbol
from gluonic.executor import Executor
from gluonic.ndarray import _subscripts


def _notes(attr: Mapping[str, str] | None, more: Mapping[str, Any]) -> dict[str, str]:
    """Return a node's attributes: the scope's and its own. Those that programs spell both ways get both spellings."""
    if not all(isinstance(value, str) for value in (attr or {}).values()):
        raise ValueError(f"Attributes must be strings, but got {attr}.")
    notes = attribute.current().get(attr) | {key: as_text(value) for key, value in more.items() if value is not None}
    return notes | {f"__{key}__": notes[key] for key in json_format.OLD_NOTES if key in notes}


class SymbolFunction(Described):
    hint: str | None = None  # the stem of its nodes' names, if not its own

    def __call__(
        self,
        *args: Any,
        name: str | None = None,
        attr: Mapping[str, str] | None = None,
        out: Symbol | None = None,
        hint: str | None = None,
        **kwargs: Any,
    ) -> Symbol:
        """Inside a block, `out` comes to stand for the result. Elsewhere it is a hint: graphs plan their own memory."""
        noted = [key for key in kwargs if key.startswith("__") or key in json_format.OLD_NOTES]
        texts = {key: as_text(value) for key, value in (attr or {}).items()}
        notes = _notes(texts, {key: kwargs.pop(key) for key in noted})
        operator = self.operator.specialized(kwargs)
        inputs, attrs = operator.bind(args, kwargs)
        if self.family.is_np or modes.current_trace():
            attrs = dict(operator.implied_by(inputs, attrs))
        name = nodes.node_name(name, hint or self.hint or self.__name__)
        node = nodes.compose(operator, entries_of(inputs, self.__name__), attrs, name, notes)
        if trace := modes.current_trace():
            declare_open_shapes(trace.inference, [node])
            if out is not None:
                out._entries = node.entries
        return (_Symbol if self.family.is_np or any(map(is_np, inputs)) else Symbol)(node.entries)


class SymbolFamily(Family):
    extra_keywords = ("name", "attr", "out")

    def bound(self, operator: Operator, name: str) -> Any:
        return SymbolFunction(operator, self, name)

    def public(self, namespace: str, name: str) -> Any:
        """A node is named after the function as programs spell it: `contrib.box_nms` makes `box_nms0`."""
        function = super().public(namespace, name)
        if isinstance(function, SymbolFunction) and not self.is_np and function.__name__ != name:
            function = self.bound(function.operator, function.__name__)
            function.hint = name
        return function

    def with_number(self, name: str) -> Any:
        """MXNet names the nodes of arithmetic `_mulscalar0` and so on, but those of comparisons `_equal_scalar0`."""
        if self.is_np or any(word in name for word in ("equal", "greater", "lesser", "logical")):
            return self[name]
        return functools.partial(self[name], hint=name.replace("_scalar", "scalar"))

    def elementwise(self, operation: str, lhs: Any, rhs: Any) -> tuple[str, str | None]:
        """Symbols do not broadcast, which lets shapes be deduced. In a block they must, to match its imperative run."""
        twins = binary.SAME_SHAPE_TWINS.get(operation)
        if twins is None:
            return operation, None
        hint = next(name for name in twins if name.startswith("_"))
        trace = modes.current_trace()
        if trace and all(trace.inference.solve([entry_of(operand, hint) for operand in (lhs, rhs)])):
            return operation, hint
        return twins[0], hint


SYM, NP_SYM = SymbolFamily.of(False), SymbolFamily.of(True)
NP_SYM.convert = lambda operand: NP.convert(operand)


def _arithmetic(function: str, reflected: bool = False) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        is_constant = isinstance(other, Array) or (self._is_np and is_host_data(other))
        if not (binary.is_number(other) or isinstance(other, Symbol) or (is_constant and modes.current_trace())):
            return NotImplemented
        family = NP_SYM if is_np(other) else self._family
        return binary.combine(family, function, *((other, self) if reflected else (self, other)))

    return method


def _needs_data(name: str) -> Callable[..., Any]:
    def method(self: Symbol, *args: Any, **kwargs: Any) -> Any:
        """Raise, since only an array can do this."""
        raise NotImplementedForSymbol(method, None)

    method.__name__ = name
    return method


class Symbol(NdMethods, Inferring):
    """One or more outputs of a graph. Inside a hybridized block, one with a single output acts as an array does."""

    __slots__ = ()
    _family = SYM

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("subtract"), _arithmetic("subtract", True)
    __mul__, __rmul__ = _arithmetic("multiply"), _arithmetic("multiply", True)
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", True)
    __floordiv__, __rfloordiv__ = _arithmetic("floor_divide"), _arithmetic("floor_divide", True)
    __mod__, __rmod__ = _arithmetic("mod"), _arithmetic("mod", True)
    __pow__, __rpow__ = _arithmetic("power"), _arithmetic("power", True)
    __eq__, __ne__ = _arithmetic("equal"), _arithmetic("not_equal")
    __lt__, __le__ = _arithmetic("less"), _arithmetic("less_equal")
    __gt__, __ge__ = _arithmetic("greater"), _arithmetic("greater_equal")
    __iadd__, __isub__, __imul__, __itruediv__ = __add__, __sub__, __mul__, __truediv__  # they rebind the name
    __hash__ = object.__hash__

    def __neg__(self) -> Symbol:
        return self._family["negative"](self, hint="_mulscalar")

    def __repr__(self) -> str:
        names = ", ".join(entry.node.name for entry in self._entries)
        return f"<{type(self).__name__} {self.name or f'group [{names}]'}>"

    def _repr_html_(self) -> str:
        from gluonic.visualization import _symbol_html

        return _symbol_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_json, (type(self), self.tojson(remove_amp_cast=False))

    def __copy__(self) -> Symbol:
        return type(self)(nodes.copied(nodes.depth_first(self._entries), self._entries, {}))

    def __deepcopy__(self, memo: Any) -> Symbol:
        return _from_json(type(self), self.tojson(remove_amp_cast=False))

    @property
    def name(self) -> str | None:
        """The name of the node, or None for a group."""
        first = self._entries[0].node
        return first.name if all(entry.node is first for entry in self._entries) else None

    def _acts_as_array(self) -> bool:
        return len(self._entries) == 1 and modes.current_trace() is not None

    def __len__(self) -> int:
        return self.shape[0] if self._acts_as_array() else len(self._entries)

    def __iter__(self) -> Iterator[Symbol]:
        if self._acts_as_array():
            return (self[index] for index in range(len(self)))
        return (type(self)([entry]) for entry in self._entries)

    def __getitem__(self, key: Any) -> Any:
        """Pick outputs by number, slice or name. In a block or in `np`, a symbol with one output is an array."""
        if isinstance(key, str):
            matches = [index for index, name in enumerate(self.list_outputs()) if name == key]
            if len(matches) != 1:
                raise ValueError(f"{len(matches)} outputs are named {key!r}. The outputs are {self.list_outputs()}.")
            key = matches[0]
        elif self._acts_as_array() or (self._is_np and len(self._entries) == 1):
            return _subscripts.get_item(self, key)
        return type(self)(self._entries[key] if isinstance(key, slice) else [self._entries[key]])

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self._acts_as_array():
            raise TypeError("Only inside a hybridized block can a symbol be assigned to.")
        array = placeholder(self._array_class(), self._entries[0])
        array[key] = value
        self._entries = [array._entry]

    def _spec(self) -> Spec:
        if not self._acts_as_array():
            raise AttributeError("Only inside a hybridized block does a symbol have a shape: use infer_shape().")
        return modes.current_trace().spec(self._entries[0])

    def _array_class(self) -> Any:
        return array_class(self._is_np)

    shape = property(lambda self: self._spec().shape, doc="Inside a hybridized block, the size of each axis.")
    ndim = property(lambda self: len(self.shape), doc="Inside a hybridized block, the number of axes.")
    size = property(lambda self: self._spec().size, doc="Inside a hybridized block, the number of elements.")
    dtype = property(lambda self: self._spec().dtype, doc="Inside a hybridized block, the dtype.")
    context = ctx = device = property(lambda self: modes.current_trace().context, doc="Inside a block, the device.")

    def flatten(self, inplace: bool = False, **kwargs: Any) -> Any:
        """Keep the first axis, and merge the others. A graph plans its own memory, so `inplace` is a hint."""
        return self._family["flatten"](self, **kwargs)

    def expand_dims(self, axis: int, inplace: bool = False, **kwargs: Any) -> Any:
        """Insert an axis of size 1."""
        return self._family["expand_dims"](self, axis=axis, **kwargs)

    def squeeze(self, axis: Any = None, inplace: bool = False, **kwargs: Any) -> Any:
        """Remove axes of size 1."""
        return self._family["squeeze"](self, axis=axis, **kwargs)

    def detach(self) -> Symbol:
        """Return a symbol through which no gradient flows."""
        return self._family["stop_gradient"](self)

    def as_np_ndarray(self) -> Symbol:
        """Return the same outputs with NumPy's interface."""
        return _Symbol(self._entries)

    def as_nd_ndarray(self) -> Symbol:
        """Return the same outputs with the interface of `nd`."""
        return Symbol(self._entries)

    def __call__(self, *args: Symbol, name: str | None = None, **kwargs: Symbol) -> Symbol:
        """Return a copy of the graph, with symbols in place of variables: the first few, or those named."""
        given = self._by_variable(args, kwargs, lambda symbol: entry_of(symbol, "Symbol"))
        entries = nodes.substituted(self._entries, given)
        if name is not None and self.name and self._entries[0].node.operator:
            entries[0].node.rename(name)
        return type(self)(entries)

    def list_outputs(self) -> list[str]:
        return [entry.node.output_names[entry.output] for entry in self._entries]

    def list_inputs(self) -> list[str]:
        """Return the names of all variables."""
        return [variable.name for variable in nodes.variables(self._entries)]

    def list_arguments(self) -> list[str]:
        """Return the names of the variables that are not auxiliary states."""
        return [variable.name for variable in self._arguments_and_states()[0]]

    def list_auxiliary_states(self) -> list[str]:
        """Return the names of the variables that operators update, such as BatchNorm's moving statistics."""
        return [variable.name for variable in self._arguments_and_states()[1]]

    def get_internals(self) -> Symbol:
        """Return a group of every output of every node."""
        return type(self)([entry for node in nodes.depth_first(self._entries) for entry in node.entries])

    def get_inputs(self) -> Symbol:
        """Return a group of the variables."""
        return type(self)([Entry(variable, 0) for variable in nodes.variables(self._entries)])

    def get_children(self) -> Symbol | None:
        """Return a group of the inputs of the output nodes, or None if they are variables."""
        inputs = [entry for node in dict.fromkeys(entry.node for entry in self._entries) for entry in node.inputs]
        return type(self)(inputs) if inputs else None

    def has_dynamic_shape_op(self) -> bool:
        """Return whether the graph holds an operator that runs Python, or whose shapes depend on the data."""
        return any(node.is_eager for node in nodes.depth_first(self._entries))

    def optimize_for(self, backend: str | None, *args: Any, **kwargs: Any) -> Symbol:
        """Return the symbol, for one of MXNet's CPU back ends. Binding always fuses, so other arguments are hints."""
        check_backend(backend)
        return self

    def get_backend_symbol(self, backend: str) -> Symbol:
        """Return `optimize_for(backend)`."""
        return self.optimize_for(backend)

    def _gen_atomic_symbol(self) -> Symbol:
        """Return the output node's operator, applied to new variables."""
        node = self._entries[0].node
        inputs = [Entry(Node(f"{node.name}_input{index}"), 0) for index in range(len(node.inputs))]
        return type(self)(node.with_inputs(inputs).entries)

    def debug_str(self) -> str:
        """Describe the graph, with a line for each node."""
        lines = [f"Symbol outputs: {', '.join(self.list_outputs())}"]
        for node in nodes.depth_first(self._entries):
            inputs = [entry.node.output_names[entry.output] for entry in node.inputs]
            attrs = [f"{key}={value}" for key, value in json_format.text_attributes(node).items()]
            lines.append(f"{node.label}({', '.join(inputs + attrs)})")
        return "\n".join(lines)

    def _set_attr(self, name: str | None = None, **kwargs: str) -> None:
        node = self._entries[0].node
        node.notes.update(_notes(kwargs, {}))
        if name is not None:
            node.rename(name)

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        """Return the node's attributes, as text."""
        if recursive:
            raise MXNetError("list_attr(recursive=True) is gone: use attr_dict().")
        return json_format.text_attributes(self._entries[0].node) if self.name else {}

    def attr(self, key: str) -> str | None:
        """Return one attribute of the node, as text."""
        attributes = self.list_attr()
        return attributes.get(key, attributes.get(f"__{key}__"))

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """Return the attributes of every node that has some, by its name."""
        found = ((node.name, json_format.text_attributes(node)) for node in nodes.depth_first(self._entries))
        return {name: attributes for name, attributes in found if attributes}

    @short_traceback
    def bind(
        self,
        ctx: Context | None = None,
        args: Any = (),
        args_grad: Any = None,
        grad_req: Any = "write",
        aux_states: Any = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_exec: Executor | None = None,
        *,
        static_alloc: bool = False,
        device: Context | None = None,
    ) -> Executor:
        """Return an executor on the given arrays: lists in the order of `list_arguments()`, or dicts by name.

        All CPU contexts share their cores and their memory pool, so `group2ctx` and `shared_exec` have nothing to tune.
        """
        return executor.Executor(self, device, args, args_grad, grad_req, aux_states, ctx=ctx, group2ctx=group2ctx)

    @short_traceback
    def simple_bind(
        self,
        ctx: Context | None = None,
        grad_req: Any = "write",
        type_dict: Mapping[str, Any] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: dict[str, Any] | None = None,
        *,
        device: Context | None = None,
        force_rebind: bool = True,
        **kwargs: Any,
    ) -> Executor:
        """Return an executor on new arrays of zeros, whose shapes follow from those given by name.

        It shares the states of `shared_exec`, and its arguments in `shared_arg_names`. The other arguments are
        kept in `shared_buffer`. `group2ctx` places the arrays by their variables' `ctx_group`.
        Programs also pass `Module.bind`'s `force_rebind`, but every call binds afresh.
        """
        for context in (group2ctx or {}).values():
            require_usable(context)
        types, stypes, shared = type_dict or {}, stype_dict or {}, shared_arg_names or ()
        sharing = shared_exec, shared, shared_buffer
        return executor.allocated(
            self, one_device(ctx, device), grad_req, kwargs, types, stypes, *sharing, group2ctx or {}
        )

    _bind, _simple_bind = bind, simple_bind

    def eval(self, ctx: Context | None = None, *, device: Context | None = None, **kwargs: Any) -> list[Any]:
        """Compute the outputs from arrays given by name."""
        return self.bind(one_device(ctx, device), kwargs, aux_states=kwargs).forward()

    __bool__, asnumpy, asscalar, item = map(_needs_data, ("bool", "asnumpy", "asscalar", "item"))
    wait_to_read, backward, gradient = map(_needs_data, ("wait_to_read", "backward", "gradient"))

    def as_in_context(self, context: Context | None = None) -> Symbol:
        """Return the symbol itself: a graph runs on one device."""
        return self

    as_in_ctx = to_device = as_in_context

    def copy(self) -> Symbol:
        """Return a symbol for a copy."""
        return self._family["identity"](self)

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """Return the graph in MXNet's JSON. Without `remove_amp_cast`, it has the casts of mixed precision."""
        return json_format.dumps(as_saved(self._entries, remove_amp_cast))

    def save(self, fname: FilePath, remove_amp_cast: bool = True) -> None:
        """Write the graph's JSON. The file is replaced atomically. A warning names what a real MXNet cannot read."""
        with atomic_write(fname) as file:
            file.write(self.tojson(remove_amp_cast).encode(errors="backslashreplace"))
        if obstacles := unreadable(self._entries):
            warnings.warn(f"gluonic can read '{fname}', but {obstacles}", stacklevel=2)


class _Symbol(NpMethods, Symbol):  # type: ignore[misc]
    """A symbol with NumPy's interface."""

    __slots__ = ()
    _family = NP_SYM
    _is_np = True

    def __array_ufunc__(self, *args: Any, **kwargs: Any) -> Any:
        from gluonic.numpy._protocols import array_ufunc

        return array_ufunc(self, *args, **kwargs)

    def __array_function__(self, *args: Any) -> Any:
        from gluonic.numpy._protocols import array_function

        return array_function(self, *args)


SYM.add_methods(Symbol, "nd", (name for name in ND_METHODS if name not in vars(Symbol)))


def _from_json(kind: type[Symbol], text: str) -> Symbol:
    return kind(json_format.loads(text, "the pickled symbol"))


def check_backend(backend: str | None) -> None:
    """MXNet's names for its CPU library are hints. Any other back end would have changed the graph."""
    if backend not in (None, "default", "MKLDNN", "ONEDNN"):
        advice = not_offered(str(backend)) or "gluonic's own optimizations always apply."
        raise MXNetError(f"There is no backend {backend!r}. {advice}")


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: Sequence[int] | None = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: Any = None,
    init: Any = None,
    stype: str | None = None,
    profiler_scope: str | None = None,
    **kwargs: Any,
) -> Symbol:
    """Return a variable. Other keywords, which start and end with two underscores, become attributes."""
    if not isinstance(name, str):
        raise TypeError(f"A variable's name must be a string, not {name!r}.")
    if stype not in (None, *STORAGE_TYPES):
        raise MXNetError(f"Variable {name!r}: stype is {stype!r}: use one of {', '.join(STORAGE_TYPES)}.")
    if stray := [key for key in kwargs if not (key.startswith("__") and key.endswith("__"))]:
        raise ValueError(f"Variable {name!r} takes no {stray[0]}: an extra attribute is spelled __{stray[0]}__.")
    notes = {
        "__shape__": shape,
        EMPTY_NOTE: True if modes.is_np_shape() and isinstance(shape, tuple | list) and 0 in shape else None,
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": None if dtype is None else dtypes.code_of(dtypes.as_dtype(dtype)),
        "__init__": init if init is None or isinstance(init, str) else init.dumps(),
        "__storage_type__": stype and STORAGE_TYPES.index(stype),
        "__profiler_scope__": profiler_scope,
        **kwargs,
    }
    return Symbol(Node(name, notes=_notes(attr, notes)).entries)


def Group(symbols: Sequence[Symbol], create_fn: type[Symbol] | None = None) -> Symbol:
    """Return a symbol with the outputs of all the given ones."""
    symbols = list(symbols)
    if not symbols or not all(isinstance(symbol, Symbol) for symbol in symbols):
        raise TypeError("Group takes a list of one or more symbols.")
    return (create_fn or type(symbols[0]))([entry for symbol in symbols for entry in symbol._entries])


def load(fname: FilePath) -> Symbol:
    """Read a graph from a symbol file of any MXNet."""
    return Symbol(json_format.load(fname))


def load_json(json_str: str) -> Symbol:
    """Read a graph from the text of a symbol file."""
    return Symbol(json_format.loads(json_str, "the JSON text"))
