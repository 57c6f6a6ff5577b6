"""What a real MXNet needs of a graph: casts that gluonic leaves implicit, and operators that it knows."""

from collections.abc import Iterator, Mapping, Sequence

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._ext.modes import api_level
from gluonic._graph.casts import all_nodes
from gluonic._graph.inference import declared_type
from gluonic._graph.inferring import infer
from gluonic._graph.nodes import Entry, Node, as_made, variables
from gluonic._operators.attributes import as_text
from gluonic._operators.registry import find
from gluonic._primitives import Shape

_ONLY_IN_1 = """
    BatchNorm_v1 Pooling_v1 _contrib_SparseEmbedding _contrib_ifft _scatter_elemwise_div _scatter_minus_scalar
    _scatter_plus_scalar
""".split()  # noqa: SIM905
_ONLY_IN_2 = """
    _adabelief_update _contrib_dynamic_reshape _contrib_sldwin_atten_context _contrib_sldwin_atten_mask_like
    _contrib_sldwin_atten_score _image_random_crop _image_random_resized_crop _mp_adabelief_update
    _multi_adabelief_update _multi_lans_update _multi_mp_adabelief_update _multi_mp_lans_update _npi_advanced_indexing
    _npi_advanced_indexing_multiple _npi_bitwise_left_shift _npi_bitwise_left_shift_scalar _npi_bitwise_right_shift
    _npi_bitwise_right_shift_scalar _npi_cross _npi_fill_diagonal _npi_floor_divide _npi_floor_divide_scalar _npi_fmax
    _npi_fmax_scalar _npi_fmin _npi_fmin_scalar _npi_fmod _npi_fmod_scalar _npi_gcd _npi_gcd_scalar _npi_interp
    _npi_kron _npi_laplace _npi_logaddexp _npi_logaddexp_scalar _npi_logical_and _npi_logical_and_scalar
    _npi_logical_or _npi_logical_or_scalar _npi_logical_xor _npi_logical_xor_scalar _npi_lstsq _npi_matrix_rank
    _npi_matrix_rank_none_tol _npi_qr _npi_rbitwise_left_shift_scalar _npi_rbitwise_right_shift_scalar _npi_repeats
    _npi_rfloor_divide_scalar _npi_rfmod_scalar _npi_rollaxis _npi_tri _npi_tril_indices _npi_triu _npi_unravel_index
    _npx_index_add _npx_index_update _random_binomial _sample_binomial digamma log_sigmoid masked_log_softmax
    masked_softmax mish
""".split()  # noqa: SIM905
_IN_NEITHER = """
    _backward_gather_nd _gluonic_after _gluonic_index _gluonic_index_assign _gluonic_mask _gluonic_mask_assign
    _gluonic_sized _multi_adam_update _npi_cumprod _npi_isclose _npi_quantile _npi_signbit _random_binomial_like
""".split()  # noqa: SIM905
UNKNOWN_OPERATORS = {1: frozenset(_ONLY_IN_2 + _IN_NEITHER), 2: frozenset(_ONLY_IN_1 + _IN_NEITHER)}

# By operator: the attributes that a generation lacks, each with the values that it lacks, or None for all.
_Lacks = Mapping[str, tuple[str, ...] | None]
_NEW_DTYPES = ("int16", "uint16", "uint32", "uint64")
_UNKNOWN_ATTRIBUTES: dict[int, dict[str, _Lacks]] = {
    1: {
        "Activation": {"act_type": ("log_sigmoid", "mish")},
        "Convolution": {"layout": ("NWC",)},
        "Pooling": {"output_size": None},
        "_image_random_flip_left_right": {"p": None},
        "_image_random_flip_top_bottom": {"p": None},
        "_npi_cholesky": {"lower": None},
        "multi_sum_sq": {"scale": None},
        "rmsprop_update": {"rho": None},
        "rmspropalex_update": {"rho": None, "momentum": None},
    },
    2: {"rmsprop_update": {"gamma1": None}, "rmspropalex_update": {"gamma1": None, "gamma2": None}},
}


def unreadable(entries: Sequence[Entry]) -> str | None:
    """Say what the MXNet of the present API level cannot read in a graph, if anything."""
    level, found = api_level(), {}
    for node in reversed(all_nodes(entries)):
        found.update(dict.fromkeys(_obstacles(node, level), node.name))
    if not found:
        return None
    listed = ", ".join(f"{what} (in {name!r})" for what, name in sorted(found.items()))
    suits_other = not any(any(_obstacles(node, 3 - level)) for node in all_nodes(entries))
    advice = f" For the other MXNet, which has all that, save it under GLUONIC_API={3 - level}." * suits_other
    return f"MXNet {'1.9.1' if level == 1 else '2.0'} lacks {listed}.{advice}"


def _obstacles(node: Node, level: int) -> Iterator[str]:
    if node.operator is None:
        return
    name = node.operator.name
    if name in UNKNOWN_OPERATORS[level] or (level == 1 and name == "_sample_multinomial" and len(node.inputs) > 1):
        yield name
        return
    if (
        level == 1
        and name == "GroupNorm"
        and declared_type(node.inputs[1].node)[0] not in (None, (node.parsed["num_groups"],))
    ):
        yield "GroupNorm with a gamma for each channel"
    lacks = {"dtype": _NEW_DTYPES if level == 1 else (), **_UNKNOWN_ATTRIBUTES[level].get(name, {})}
    for key, values in lacks.items():
        if key in node.attrs and (values is None or as_text(node.attrs[key]) in values):
            yield f"{name} with {key}={as_text(node.attrs[key])}"


def spelled_out(entries: Sequence[Entry], inputs: Mapping[str, tuple[Shape, DType]]) -> list[Entry]:
    """Return a graph that does the same on such inputs, with a `Cast` wherever an operator promotes its operands."""
    given = {variable: inputs[variable.name] for variable in variables(entries) if variable.name in inputs}
    types = infer(entries, {v: kind[0] for v, kind in given.items()}, {v: kind[1] for v, kind in given.items()}).dtypes
    new: dict[Entry, Entry] = {}
    casts: dict[tuple[Entry, DType], Entry] = {}

    def cast(entry: Entry, dtype: DType) -> Entry:
        if (entry, dtype) not in casts:
            name = f"{entry.node.output_names[entry.output]}_as_{dtype.name}"
            casts[entry, dtype] = Entry(Node(name, find("Cast"), {"dtype": dtype}, [entry]), 0)
        return casts[entry, dtype]

    for node in as_made(entries):
        if node.operator is None:
            continue
        operands = [new.get(entry, entry) for entry in node.inputs]
        if node.operator.name == "where" and types.get(node.inputs[0]) == dtypes.bool_:  # only `np`'s takes bools
            operands[0] = cast(operands[0], dtypes.float32)
        promoted = {at: types[node.inputs[at]] for at in _promoted_inputs(node) if node.inputs[at] in types}
        if len(set(promoted.values())) < 2:
            new.update(zip(node.entries, (_as_take(node, operands) or node.with_inputs(operands)).entries, strict=True))
            continue
        common = dtypes.promote(*promoted.values())
        operands = [cast(x, common) if promoted.get(at, common) != common else x for at, x in enumerate(operands)]
        for old, made in zip(node.entries, node.with_inputs(operands).entries, strict=True):
            is_narrowed = old in types and dtypes.is_half(types[old]) and types[old] != common  # as by LayerNorm
            new[old] = cast(made, types[old]) if is_narrowed else made
    return [new.get(entry, entry) for entry in entries]


def _promoted_inputs(node: Node) -> list[int]:
    """Return the positions of the inputs to which MXNet wants one dtype given."""
    operator, names = node.operator, dict(enumerate(node.input_names))
    assert operator is not None
    combines = operator.precision in ("low", "widest") or operator.input_names == ["lhs", "rhs"]
    if operator.state or operator.name.endswith("_like") or not (combines or "gamma" in names.values()):
        return []
    return [at for at in range(len(node.inputs)) if names.get(at) not in operator.exact_inputs]


def _as_take(node: Node, operands: Sequence[Entry]) -> Node | None:
    """Return MXNet's operator for `x[ids]`, `x[:, ids]` and so on."""
    assert node.operator is not None
    form = node.parsed["form"] if node.operator.name == "_gluonic_index" else ()
    picks = [axis for axis, item in enumerate(form) if item != (None, None, None)]
    if len(picks) != 1 or form[picks[0]] != "array":
        return None
    return Node(node.name, find("take"), {"axis": picks[0], "mode": "wrap"}, operands, node.notes)
