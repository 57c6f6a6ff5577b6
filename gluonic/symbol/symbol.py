"""`Symbol`: the outputs of an operator graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, atomic_write
from gluonic._ext import modes
from gluonic._ext.array import Array, Spec
from gluonic._ext.dispatch import array_class
from gluonic._graph import json_format, nodes
from gluonic._graph.inference import Inference, declared_type
from gluonic._graph.nodes import Entry, Node
from gluonic._graph.tracing import Outputs, entries_of, entry_of, is_np
from gluonic._operators import binary
from gluonic._operators.attributes import as_text
from gluonic._operators.binding import Described, Family
from gluonic._operators.methods import ND_METHODS, NP_METHODS, NdMethods, NpMethods
from gluonic._operators.registry import Operator
from gluonic.ndarray import _subscripts

_NOTES = ("lr_mult", "wd_mult", "ctx_group", "force_mirroring", "mirror_stage")


class SymbolFunction(Described):
    def __call__(
        self,
        *args: Any,
        name: str | None = None,
        attr: Mapping[str, str] | None = None,
        out: None = None,
        hint: str | None = None,
        **kwargs: Any,
    ) -> Symbol:
        if out is not None:
            raise MXNetError(f"{self.__name__}: a symbol cannot be written to, so out= must be None.")
        noted = [key for key in kwargs if key.startswith("__") or key in _NOTES]
        notes = {**(attr or {}), **{f"__{key.strip('_')}__": as_text(kwargs.pop(key)) for key in noted}}
        inputs, attrs = self.operator.bind(args, kwargs)
        if self.family.is_np or modes.current_trace():
            attrs = dict(self.operator.without_absent_bias(inputs, attrs))
        name = nodes.node_name(name, hint or self.__name__)
        node = nodes.compose(self.operator, entries_of(inputs, self.__name__), attrs, name, notes)
        return (_Symbol if self.family.is_np or any(map(is_np, inputs)) else Symbol)(node.entries)


class SymbolFamily(Family):
    extra_keywords = ("name", "attr", "out")

    def bound(self, operator: Operator, name: str) -> Any:
        return SymbolFunction(operator, self, name)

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


def _arithmetic(function: str, reflected: bool = False) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        if not (
            binary.is_number(other) or isinstance(other, Symbol) or (isinstance(other, Array) and modes.current_trace())
        ):
            return NotImplemented
        family = NP_SYM if is_np(other) else self._family
        return binary.combine(family, function, *((other, self) if reflected else (self, other)))

    return method


class Symbol(NdMethods, Outputs):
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
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise MXNetError("A symbol has no value to test. Use operators such as where(), or do not hybridize the block.")

    def __repr__(self) -> str:
        names = ", ".join(entry.node.name for entry in self._entries)
        return f"<{type(self).__name__} {self.name or f'group [{names}]'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_json, (type(self), self.tojson())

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
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """Pick outputs by number, slice or name. Inside a block, index a symbol with one output as an array."""
        if isinstance(key, str):
            matches = [index for index, name in enumerate(self.list_outputs()) if name == key]
            if len(matches) != 1:
                raise ValueError(f"{len(matches)} outputs are named {key!r}. The outputs are {self.list_outputs()}.")
            key = matches[0]
        elif self._acts_as_array():
            return _subscripts.get_item(self, key)
        return type(self)(self._entries[key] if isinstance(key, slice) else [self._entries[key]])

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

    def detach(self) -> Symbol:
        """Return a symbol through which no gradient flows."""
        return self._family["stop_gradient"](self)

    def as_np_ndarray(self) -> Symbol:
        """Return the same outputs with NumPy's interface."""
        return _Symbol(self._entries)

    def as_nd_ndarray(self) -> Symbol:
        """Return the same outputs with the interface of `nd`."""
        return Symbol(self._entries)

    def __call__(self, **inputs: Symbol) -> Symbol:
        """Return a copy of the graph, with symbols in place of the variables that the keywords name."""
        found = nodes.variables(self._entries)
        if unknown := inputs.keys() - {variable.name for variable in found}:
            raise MXNetError(f"The graph has no variable named {unknown.pop()!r}: it has {self.list_inputs()}.")
        replacements = {v: entry_of(inputs[v.name], "Symbol", v.name) for v in found if v.name in inputs}
        return type(self)(nodes.substituted(self._entries, replacements))

    def list_outputs(self) -> list[str]:
        return [entry.node.output_names[entry.output] for entry in self._entries]

    def list_inputs(self) -> list[str]:
        """Return the names of all variables."""
        return [variable.name for variable in nodes.variables(self._entries)]

    def _arguments_and_states(self) -> tuple[list[Node], list[Node]]:
        found, states = nodes.variables(self._entries), nodes.auxiliary_states(self._entries)
        return [variable for variable in found if variable not in states], [v for v in found if v in states]

    def list_arguments(self) -> list[str]:
        """Return the names of the variables that are not auxiliary states."""
        return [variable.name for variable in self._arguments_and_states()[0]]

    def list_auxiliary_states(self) -> list[str]:
        """Return the names of the variables that operators update, such as BatchNorm's moving statistics."""
        return [variable.name for variable in self._arguments_and_states()[1]]

    def get_internals(self) -> Symbol:
        """Return a group of every output of every node."""
        return type(self)([entry for node in nodes.depth_first(self._entries) for entry in node.entries])

    def list_attr(self) -> dict[str, str]:
        """Return the node's attributes, as text."""
        return json_format.text_attributes(self._entries[0].node) if self.name else {}

    def attr(self, key: str) -> str | None:
        """Return one attribute of the node, as text."""
        attributes = self.list_attr()
        return attributes.get(key, attributes.get(f"__{key}__"))

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """Return the attributes of every node that has some, by its name."""
        found = ((node.name, json_format.text_attributes(node)) for node in nodes.depth_first(self._entries))
        return {name: attributes for name, attributes in found if attributes}

    def infer_shape(self, *args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        """Return the shapes of the arguments, outputs and auxiliary states, or three Nones if too few are given."""
        arguments, states = self._arguments_and_states()
        given = {**dict(zip(self.list_arguments(), args, strict=False)), **kwargs}
        if len(args) > len(arguments) or given.keys() - set(self.list_inputs()):
            raise MXNetError(f"infer_shape got {len(args)} shapes and {list(kwargs)}, for {self.list_inputs()}.")
        inference = Inference()
        for variable in (*arguments, *states):
            if given.get(variable.name) is not None:
                inference.declare(variable, tuple(given[variable.name]), declared_type(variable)[1])
        outputs = inference.solve(self._entries)
        groups = [inference.solve([Entry(variable, 0) for variable in group]) for group in (arguments, states)]
        groups.insert(1, outputs)
        if not all(map(all, groups)):
            return None, None, None
        return tuple([value.shape for value in group] for group in groups)  # type: ignore[return-value, union-attr]

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """Return the graph in MXNet's JSON. gluonic's graphs have no AMP casts to remove."""
        return json_format.dumps(self._entries)

    def save(self, fname: FilePath, remove_amp_cast: bool = True) -> None:
        """Write the graph's JSON. The file is replaced atomically."""
        with atomic_write(fname) as file:
            file.write(self.tojson(remove_amp_cast).encode())


class _Symbol(NpMethods, Symbol):
    """A symbol with NumPy's interface."""

    __slots__ = ()
    _family = NP_SYM
    _is_np = True


SYM.add_methods(Symbol, "nd", ND_METHODS)
NP_SYM.add_methods(_Symbol, "np", NP_METHODS)


def _from_json(kind: type[Symbol], text: str) -> Symbol:
    return kind(json_format.loads(text, "the pickled symbol"))


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: Sequence[int] | None = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: Any = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> Symbol:
    """Return a variable. Other keywords, which start and end with two underscores, become attributes."""
    if not isinstance(name, str):
        raise TypeError(f"A variable's name must be a string, not {name!r}.")
    if stype not in (None, "default"):
        raise MXNetError(f"Variable {name!r}: storage type {stype!r} is not available: arrays are dense.")
    if stray := [key for key in kwargs if not (key.startswith("__") and key.endswith("__"))]:
        raise ValueError(f"Variable {name!r} takes no {stray[0]}: an extra attribute is spelled __{stray[0]}__.")
    notes = {
        "__shape__": shape,
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": None if dtype is None else dtypes.code_of(dtypes.as_dtype(dtype)),
        "__init__": init if init is None or isinstance(init, str) else init.dumps(),
        "__storage_type__": stype and 0,
        **kwargs,
        **(attr or {}),
    }
    return Symbol(Node(name, notes={key: as_text(value) for key, value in notes.items() if value is not None}).entries)


def Group(symbols: Sequence[Symbol]) -> Symbol:
    """Return a symbol with the outputs of all the given ones."""
    if not symbols or not all(isinstance(symbol, Symbol) for symbol in symbols):
        raise TypeError("Group takes a list of one or more symbols.")
    return type(symbols[0])([entry for symbol in symbols for entry in symbol._entries])


def load(fname: FilePath) -> Symbol:
    """Read a graph from a symbol file of any MXNet."""
    try:
        with open(fname, "rb") as file:
            text = file.read()
    except OSError as error:
        raise MXNetError(f"Cannot read the symbol file {fname}: {error.strerror}.") from error
    return Symbol(json_format.loads(text, str(fname)))


def load_json(json_str: str) -> Symbol:
    """Read a graph from the text of a symbol file."""
    return Symbol(json_format.loads(json_str, "the JSON text"))
