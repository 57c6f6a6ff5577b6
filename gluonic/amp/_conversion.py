"""Converting trained models for inference in mixed precision."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from gluonic._base.context import one_device
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetError
from gluonic._graph import nodes
from gluonic._graph.casts import Conversion, all_nodes
from gluonic._graph.inference import declared_type
from gluonic._operators.casting import Policy
from gluonic.amp._policies import (
    Conditions,
    Names,
    SettingError,
    as_names,
    first_names,
    list_widest_type_cast,
    policy_for,
)
from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.symbol_block import SymbolBlock, block_like
from gluonic.ndarray.ndarray import NDArray
from gluonic.symbol.symbol import Symbol

Arrays: TypeAlias = Mapping[str, NDArray]


def _policy(target_dtype: Any, low_ops: Names, fp32_ops: Names, conditional_fp32_ops: Conditions) -> Policy:
    policy = policy_for(target_dtype, low_ops, fp32_ops, conditional_fp32_ops)
    if moved := first_names(list_widest_type_cast(target_dtype)) & policy.float32:
        raise SettingError(
            f"AMP: {', '.join(sorted(moved))} takes its widest input's dtype: list what feeds it in fp32_ops."
        )
    return policy


def _excluded(sym: Symbol, given: Names) -> list[str]:
    if not isinstance(sym, Symbol):
        raise SettingError(
            f"AMP converts a Symbol here, not {type(sym).__name__}. For a block, use convert_hybrid_block."
        )
    names = as_names(given, "excluded_sym_names")
    known = [node.name for node in all_nodes(sym._entries) if node.operator]
    if unknown := sorted(set(names).difference(known)):
        raise SettingError(
            f"AMP: no operator node is named {', '.join(unknown)}. The first are {', '.join(known[:4])}."
        )
    return names


def _converted(
    sym: Symbol, policy: Policy, excluded: list[str], types: Mapping[str, DType], kept: Sequence[str], narrows: bool
) -> Symbol:
    """`types` has the dtypes of some variables, and `kept` names those whose dtypes must not change."""
    conversion = Conversion(policy, excluded)
    given = {variable: types[variable.name] for variable in nodes.variables(sym._entries) if variable.name in types}
    return type(sym)(
        conversion.with_half_parameters(conversion.of(sym._entries, given, keeps_dtypes=True), kept, narrows)
    )


def _dtypes_of(*groups: Arrays) -> dict[str, DType]:
    for group in groups:
        if not isinstance(group, Mapping) or not all(isinstance(array, NDArray) for array in group.values()):
            raise SettingError("AMP: arg_params and aux_params must be dicts of arrays, as load_checkpoint gives them.")
    return {name: array._dtype for group in groups for name, array in group.items()}


def _as_declared(sym: Symbol, arrays: Arrays) -> dict[str, NDArray]:
    """Return copies of the arrays, in the dtypes of the variables that they are named after."""
    declared = {variable.name: declared_type(variable)[1] for variable in nodes.variables(sym._entries)}
    return {name: array.astype(declared.get(name) or array._dtype) for name, array in arrays.items()}


def _converted_model(
    sym: Symbol, arg_params: Arrays, aux_params: Arrays, policy: Policy, excluded: list[str], narrows: bool
) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    types = _dtypes_of(arg_params, aux_params)
    inputs = [name for name in sym.list_inputs() if name not in types]
    converted = _converted(sym, policy, excluded, types, inputs, narrows)
    return converted, _as_declared(converted, arg_params), _as_declared(converted, aux_params)


def convert_symbol(
    sym: Symbol,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    data_names: Names = None,
    cast_optional_params: bool = False,
) -> Symbol:
    """Return the graph with `amp_cast` nodes, by lists like `init`'s. Outputs and excluded nodes keep their dtypes.

    `cast_optional_params` declares a variable as half precision if it is only read so, unless it is in `data_names`.
    """
    policy = _policy(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops)
    excluded, kept = _excluded(sym, excluded_sym_names), as_names(data_names, "data_names")
    if unknown := sorted(set(kept).difference(sym.list_inputs())):
        raise SettingError(f"AMP: data_names has {', '.join(unknown)}, which the symbol has no variable for.")
    return _converted(sym, policy, excluded, {}, kept, cast_optional_params)


def convert_model(
    sym: Symbol,
    arg_params: Arrays,
    aux_params: Arrays,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    cast_optional_params: bool = False,
) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """Return the symbol as `convert_symbol` does, and copies of the parameters in the dtypes that it declares."""
    policy = _policy(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops)
    excluded = _excluded(sym, excluded_sym_names)
    return _converted_model(sym, arg_params, aux_params, policy, excluded, cast_optional_params)


def convert_hybrid_block(
    block: HybridBlock,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    ctx: Any = None,
    cast_optional_params: bool = False,
    *,
    device: Any = None,
) -> SymbolBlock:
    """Return the graph of a hybridized block's last call, converted as by `convert_model`, as a new block.

    It has copies of the parameters, on `ctx` or else where the block has them.
    """
    policy = _policy(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops)
    if not isinstance(block, HybridBlock):
        raise SettingError(f"amp.convert_hybrid_block takes a HybridBlock, not {type(block).__name__}.")
    if (graph := block._graphs.latest) is None:
        raise SettingError(f"{type(block).__name__} has no graph to convert: call hybridize(), then run it once.")
    sym, saved = block.export(None, remove_amp_cast=False)
    arrays = {key.partition(":")[2]: array for key, array in saved.items()}
    inputs = {variable.name: dtype for variable, dtype in zip(graph.inputs, graph.input_dtypes, strict=True)}
    excluded, types = _excluded(sym, excluded_sym_names), _dtypes_of(arrays) | inputs
    converted = _converted(sym, policy, excluded, types, list(inputs), cast_optional_params)
    places = next((parameter.list_ctx() for parameter in graph.parameters.values()), None)
    return block_like(graph, converted, _as_declared(converted, arrays), one_device(ctx, device) or places)


def convert_bucketing_module(
    bucketing_mod: Any,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    cast_optional_params: bool = False,
) -> Any:
    """Return a new, unbound `BucketingModule` that converts each bucket as `convert_model` does, later ones too."""
    from gluonic.module import BucketingModule  # which a Gluon program never loads

    policy = _policy(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops)
    if not isinstance(bucketing_mod, BucketingModule):
        raise SettingError(f"amp.convert_bucketing_module takes a BucketingModule, not {type(bucketing_mod).__name__}.")
    if not bucketing_mod.params_initialized:
        raise MXNetError("amp.convert_bucketing_module: the module has no parameters yet. Train it, or load them.")
    default, generate, loaded = bucketing_mod._default.symbol, bucketing_mod._sym_gen, bucketing_mod._saved_symbols
    excluded = _excluded(default, excluded_sym_names)
    arg_params, aux_params = bucketing_mod.get_params()
    _, *params = _converted_model(default, arg_params, aux_params, policy, excluded, cast_optional_params)
    shared = _dtypes_of(*params)  # every bucket takes the parameters as the default one holds them

    def sym_gen(key: Any) -> tuple[Symbol, Any, Any]:
        made, data_names, label_names = generate(key)
        sym = loaded.get(key, made)
        return _converted(sym, policy, excluded, shared, sym.list_inputs(), False), data_names, label_names

    return BucketingModule.load_dict(
        None,
        sym_gen,
        bucketing_mod._default_bucket_key,
        *params,
        logger=bucketing_mod.logger,
        context=bucketing_mod._context,
        fixed_param_names=bucketing_mod._fixed_param_names,
        **bucketing_mod._options,
    )
