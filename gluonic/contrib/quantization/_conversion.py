"""The functions that quantize a symbol or a block, with the arguments of both MXNets."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from gluonic import autograd
from gluonic import ndarray as nd
from gluonic._base.context import Context, cpu, one_device
from gluonic._base.errors import MXNetValueError
from gluonic._graph import nodes
from gluonic._graph.cached import graph_function
from gluonic._graph.nodes import Entry, Node
from gluonic._operators.registry import find
from gluonic.contrib.quantization._calibration import CalibrationCollector, EntropyCollector, MinMaxCollector
from gluonic.contrib.quantization._rewriting import (
    Arrays,
    calibrated_graph,
    can_be_quantized,
    quantized_graph,
    quantized_parameters,
)
from gluonic.gluon._compiled import TracedGraph
from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.symbol_block import SymbolBlock, block_like
from gluonic.ndarray.ndarray import NDArray
from gluonic.symbol.symbol import Symbol
from gluonic.util import api_level, is_np_array

Names: TypeAlias = Sequence[str] | str | None
Model: TypeAlias = tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]
Function = TypeVar("Function", bound=Callable[..., Any])
_CHOICES = {
    "calib_mode": ("none", "naive", "entropy", "custom", "customize"),
    "quantized_dtype": ("auto", "int8", "uint8"),
    "quantize_mode": ("smart", "full"),
    "quantize_granularity": ("tensor-wise", "channel-wise"),
}


def _positions_in_api_2(names: str) -> Callable[[Function], Function]:
    """MXNet 2.0 orders the function's parameters in its own way."""

    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if api_level() == 2 and len(args) <= len(names.split()):
                return function(**dict(zip(names.split(), args, strict=False)), **kwargs)
            return function(*args, **kwargs)

        return call

    return decorate


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


class _Settings(NamedTuple):
    excluded_sym_names: Names
    excluded_op_names: Names
    calib_mode: str | None
    quantized_dtype: str
    quantize_mode: str
    quantize_granularity: str
    collector: Any
    logger: Any

    def rewritten(self, sym: Symbol, arg_params: Arrays) -> tuple[Symbol, dict[str, Entry], Any]:
        """Return the graph before calibration, the entries to watch for that, and the collector, if any."""
        if not isinstance(sym, Symbol):
            raise MXNetValueError(f"Quantization takes a Symbol here, not {type(sym).__name__}: try quantize_net.")
        for name, allowed in _CHOICES.items():
            if (getattr(self, name) or "none") not in allowed:
                raise MXNetValueError(f"Quantization: {name} is {getattr(self, name)!r}: use {', '.join(allowed)}.")
        names, operators = set(_listed(self.excluded_sym_names)), set(map(find, _listed(self.excluded_op_names)))
        if unknown := names.difference(node.name for node in nodes.depth_first(sym._entries)):
            raise MXNetValueError(f"Quantization cannot exclude {', '.join(sorted(unknown))}: no node has that name.")

        def is_chosen(node: Node) -> bool:
            is_excluded = node.name in names or node.operator in operators
            return not is_excluded and can_be_quantized(node, arg_params, self.quantize_mode == "smart")

        by_channel = self.quantize_granularity == "channel-wise"
        entries, watched = quantized_graph(sym._entries, arg_params, is_chosen, self.quantized_dtype, by_channel)
        if self.logger:
            self.logger.info("Quantized the layers that read %s", ", ".join(watched) or "nothing")
        if (collector := self._collector()) is not None:
            collector.include_layers = list(watched)
        return type(sym)(entries), watched, collector

    def _collector(self) -> Any:
        mode = self.calib_mode or "none"
        if mode.startswith("custom") != (self.collector is not None):
            raise MXNetValueError("Quantization: calib_mode='custom' and a LayerOutputCollector go together.")
        if mode == "entropy":
            return EntropyCollector(self.quantized_dtype)
        return MinMaxCollector() if mode == "naive" else self.collector

    def model(
        self, sym: Symbol, arg_params: Arrays, aux_params: Arrays, batches: Iterable[Arrays], ctx: Context
    ) -> Model:
        qsym, watched, collector = self.rewritten(sym, arg_params)
        if collector is None or not watched:
            return qsym, quantized_parameters(qsym._entries, arg_params), dict(aux_params)
        _collect(collector, watched, {**arg_params, **aux_params}, batches, ctx)
        return calib_graph(qsym, arg_params, aux_params, collector, logger=self.logger)


def _collect(
    collector: Any, watched: dict[str, Entry], parameters: Arrays, batches: Iterable[Arrays], ctx: Context
) -> None:
    """Run the float graph on each batch, and show the collector what the chosen layers read."""
    variables = nodes.variables(watched.values())
    function = graph_function(variables, list(watched.values()), "calibration")
    parameters = {name: array.as_nd_ndarray().as_in_context(ctx) for name, array in parameters.items()}
    batch = None
    for batch in batches:
        known = {**parameters, **{name: array.as_in_context(ctx) for name, array in batch.items()}}
        if missing := [variable.name for variable in variables if variable.name not in known]:
            raise MXNetValueError(
                f"Calibration has no array for {', '.join(missing)}: check data_names and the parameters."
            )
        with autograd.pause():
            results = function(*(known[variable.name] for variable in variables))
        for (name, entry), array in zip(watched.items(), results if len(watched) > 1 else [results], strict=True):
            source = [entry.node.operator.name if entry.node.operator else "null"]
            collector.collect(name, *source * isinstance(collector, CalibrationCollector), array)
    if batch is None:
        raise MXNetValueError("Calibration needs at least one batch: give calib_data, or calib_mode='none'.")


def _arrays_of(batch: Any) -> list[NDArray]:
    """Return the data, and then any labels, of a batch from a DataIter or a DataLoader."""
    if isinstance(getattr(batch, "data", None), list | tuple):
        batch = [*batch.data, *(batch.label or ())]
    arrays = batch if isinstance(batch, list | tuple) else [batch]
    return [array if isinstance(array, NDArray) else nd.array(array) for array in arrays]


def _limited(calib_data: Any, most_examples: int | None, most_batches: int | None) -> Iterator[list[NDArray]]:
    if hasattr(calib_data, "reset"):
        calib_data.reset()
    seen = 0
    for arrays in map(_arrays_of, itertools.islice(() if calib_data is None else calib_data, most_batches)):
        yield arrays
        seen += len(arrays[0])
        if most_examples is not None and seen >= most_examples:
            return


@_positions_in_api_2(
    "sym arg_params aux_params data_names device excluded_sym_names excluded_op_names calib_mode calib_data "
    "num_calib_batches quantized_dtype quantize_mode quantize_granularity logger"
)
def quantize_model(
    sym: Symbol,
    arg_params: Arrays,
    aux_params: Arrays,
    data_names: Names = ("data",),
    label_names: Names = ("softmax_label",),
    ctx: Context | None = None,
    excluded_sym_names: Names = None,
    excluded_op_names: Names = None,
    calib_mode: str | None = "entropy",
    calib_data: Any = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    logger: Any = None,
    *,
    device: Context | None = None,
    num_calib_batches: int | None = None,
) -> Model:
    """Return the symbol with its convolutions and dense layers in 8 bits, and the parameters that it takes.

    `calib_mode` fixes the range of each layer's input from `calib_data`, a DataIter or a DataLoader: by its extremes
    (`naive`), or by `entropy`. With `none`, each call measures its own.
    """
    options = quantized_dtype, quantize_mode, quantize_granularity
    settings = _Settings(excluded_sym_names, excluded_op_names, calib_mode, *options, None, logger)
    names, batches = (
        _listed(data_names) + _listed(label_names),
        _limited(calib_data, num_calib_examples, num_calib_batches),
    )
    named = (dict(zip(names, arrays, strict=False)) for arrays in batches)
    return settings.model(sym, arg_params, aux_params, named, one_device(ctx, device) or cpu())


def quantize_graph(
    sym: Symbol,
    arg_params: Arrays,
    aux_params: Arrays,
    ctx: Context | None = None,
    excluded_sym_names: Names = None,
    excluded_op_names: Names = None,
    calib_mode: str | None = "entropy",
    quantized_dtype: str = "int8",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    LayerOutputCollector: Any = None,
    logger: Any = None,
    *,
    device: Context | None = None,
) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray], Any]:
    """Return a model as `quantize_model` does, for any device but not yet calibrated, and a collector.

    Run the float model with `collector.collect` as its monitor of all arrays, and then call `calib_graph`.
    """
    options = quantized_dtype, quantize_mode, quantize_granularity
    settings = _Settings(excluded_sym_names, excluded_op_names, calib_mode, *options, LayerOutputCollector, logger)
    qsym, _, collector = settings.rewritten(sym, arg_params)
    return qsym, quantized_parameters(qsym._entries, arg_params), dict(aux_params), collector


@_positions_in_api_2("qsym arg_params aux_params collector calib_mode logger")
def calib_graph(
    qsym: Symbol,
    arg_params: Arrays,
    aux_params: Arrays,
    collector: Any,
    calib_mode: str | None = "entropy",
    quantized_dtype: str = "int8",
    logger: Any = None,
) -> Model:
    """Fix the ranges of a model from `quantize_graph`, whose mode and dtype the collector knows already."""
    entries = qsym._entries
    if calib_mode not in (None, "none"):
        ranges = collector.post_collect() if hasattr(collector, "post_collect") else collector.min_max_dict
        entries = calibrated_graph(entries, ranges)
        if logger:
            logger.info("Calibrated: %s", ranges)
    return type(qsym)(entries), quantized_parameters(entries, arg_params), dict(aux_params)


def _traced(network: HybridBlock, batches: list[list[NDArray]], shapes: Sequence[Any] | None) -> TracedGraph:
    if batches:
        inputs = batches[0][: len(shapes or ()) or 1]
    elif shapes:  # each is a DataDesc, a name and a shape, or a shape
        sizes = (given[1] if isinstance(given[0], str) else given for given in shapes)
        inputs = [
            nd.zeros(size, dtype=getattr(given, "dtype", None)) for size, given in zip(sizes, shapes, strict=True)
        ]
    else:
        raise MXNetValueError("quantize_net needs calib_data or data_shapes, to trace the network on.")
    places = next((parameter.list_ctx() for parameter in network.collect_params().values()), [cpu()])
    network.hybridize()
    with autograd.pause():
        network(
            *(x.as_in_context(places[0]) for x in (map(NDArray.as_np_ndarray, inputs) if is_np_array() else inputs))
        )
    assert network._graphs.latest is not None
    return network._graphs.latest


def quantize_net_v2(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    exclude_layers: Names = None,
    exclude_layers_match: Names = None,
    exclude_operators: Names = None,
    calib_data: Any = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str | None = "none",
    num_calib_examples: int | None = None,
    ctx: Context | None = None,
    LayerOutputCollector: Any = None,
    logger: Any = None,
    *,
    device: Context | None = None,
    num_calib_batches: int | None = None,
) -> SymbolBlock:
    """Return a block that is quantized as by `quantize_model`, with its own parameters, on `ctx` or the CPU.

    The network is hybridized, and called on the first batch of `calib_data`, or on zeros of `data_shapes`, which also
    say how many inputs it takes. `exclude_layers_match` has regular expressions, to be found in the names of nodes.
    """
    if not isinstance(network, HybridBlock):
        raise MXNetValueError(f"quantize_net takes a HybridBlock, not {type(network).__name__}.")
    ctx, batches = one_device(ctx, device) or cpu(), _limited(calib_data, num_calib_examples, num_calib_batches)
    first = list(itertools.islice(batches, 1))
    graph = _traced(network, first, data_shapes or getattr(calib_data, "provide_data", None))
    sym, saved = network.export(None)
    arg_params, aux_params = (
        {key.partition(":")[2]: array for key, array in saved.items() if key.startswith(kind)}
        for kind in ("arg", "aux")
    )
    patterns, names = _listed(exclude_layers_match), [variable.name for variable in graph.inputs]
    matched = [node.name for node in nodes.depth_first(sym._entries) if any(re.search(p, node.name) for p in patterns)]
    options = calib_mode, quantized_dtype, quantize_mode, quantize_granularity, LayerOutputCollector, logger
    settings = _Settings([*_listed(exclude_layers), *matched], exclude_operators, *options)
    named = (dict(zip(names, arrays, strict=False)) for arrays in itertools.chain(first, batches))
    qsym, arg_params, aux_params = settings.model(sym, arg_params, aux_params, named, ctx)
    return block_like(graph, qsym, {**arg_params, **aux_params}, ctx)


@_positions_in_api_2(
    "network quantized_dtype quantize_mode quantize_granularity exclude_layers exclude_layers_match exclude_operators "
    "calib_data data_shapes calib_mode num_calib_batches device LayerOutputCollector logger"
)
def quantize_net(network: HybridBlock, *args: Any, **options: Any) -> SymbolBlock:
    """`quantize_net_v2`, whose arguments it takes by name. By position, 1.9.1's has no granularity or collector."""
    names = (
        "quantized_dtype quantize_mode exclude_layers exclude_layers_match exclude_operators calib_data data_shapes "
        "calib_mode num_calib_examples ctx logger"
    )
    return quantize_net_v2(network, **dict(zip(names.split()[: len(args)], args, strict=True)), **options)
