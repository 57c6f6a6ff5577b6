"""The operators that exist for sparse arrays. Each body gives the dense meaning; `ndarray.sparse` has the rest."""

from typing import Literal

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetValueError
from gluonic._compiler.function import Result
from gluonic._ext.modes import api_level
from gluonic._operators.attributes import Count, Scalar
from gluonic._operators.helpers import as_nd_result, distinct_axes, one_axis, require
from gluonic._operators.registry import OPERATORS, PUBLIC, find, operator
from gluonic._operators.update_rules import Step
from gluonic._primitives import Shape, Value, f

Storage = Literal["default", "row_sparse", "csr"]

# The operators of `nd` that `nd.sparse` has too.
_SHARED = """
    ElementWiseSum Embedding FullyConnected LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput abs
    adam_update add_n arccos arccosh arcsin arcsinh arctan arctanh broadcast_add broadcast_div broadcast_minus
    broadcast_mul broadcast_plus broadcast_sub cast_storage cbrt ceil clip concat cos cosh degrees digamma dot
    elemwise_add elemwise_div elemwise_mul elemwise_sub exp expm1 fix floor ftrl_update gamma gammaln log log10 log1p
    log2 log_sigmoid make_loss mean mish negative norm radians relu rint round rsqrt sgd_mom_update sgd_update sigmoid
    sign sin sinh slice sqrt square stop_gradient sum tan tanh trunc where zeros_like
"""


def share_operators() -> None:
    """Give the shared operators their second names. All must be registered by now."""
    for name in OPERATORS.keys() & _SHARED.split():
        PUBLIC["nd.sparse"][name] = OPERATORS[f"_sparse_{name}"] = OPERATORS[name]


def check_storage(stype: str, shape: Shape) -> None:
    if stype not in ("row_sparse", "csr"):
        raise MXNetValueError(f"The storage type is {stype!r}: use 'row_sparse' or 'csr'.")
    if not shape or (stype == "csr" and len(shape) != 2):
        needed = "two axes" if stype == "csr" else "at least one axis"
        raise MXNetValueError(f"A {stype} array has {needed}, so it cannot have shape {shape}.")


@operator("cast_storage", is_sparse=lambda attrs: attrs["stype"] != "default")
def cast_storage(data: Value, *, stype: Storage) -> Value:
    """Return a copy with another storage type. 'csr' keeps the non-zero elements, and 'row_sparse' their rows."""
    if stype != "default":
        check_storage(stype, data.shape)
    return data


@operator("_sparse_retain")
def retain(data: Value, indices: Value) -> Value:
    """Keep the rows at `indices`, and make the others zero."""
    require(data.ndim, "a 0-d array has no rows.")
    rows = p.stop_gradient(indices).flatten().astype(dtypes.int64)
    failure = f"retain: an index is out of range for the rows of {data.shape}."
    kept = p.gather(data, rows, axis=0, failure=failure)
    return p.scatter_set(p.full(data.shape, 0, data.dtype), kept, rows, axis=0, failure=failure)


@operator("_sparse_adagrad_update")
def adagrad_update(
    weight: Value,
    grad: Value,
    history: Value,
    *,
    lr: Scalar,
    epsilon: Scalar = 1e-7,
    wd: float = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
) -> Result:
    """Add the squared gradient to `history`, and return `weight - lr * grad / sqrt(history + epsilon)`."""
    require(wd == 0, f"wd is {wd}, but this step has no weight decay: leave it at 0.")
    step = Step(weight, grad, history)
    grad = step.gradient(rescale_grad, clip_gradient)
    total = step.states[0] + f.square(grad)
    root = f.sqrt(total + step(epsilon)) if api_level() == 1 else f.sqrt(total) + step(epsilon)
    return step.result(step.weight - step(lr) * grad / root, total)


def reduced_axes(shape: Shape, axis: Shape | None, exclude: bool) -> Shape:
    named = distinct_axes(axis or (), shape)
    return tuple(each for each in range(len(shape)) if not named or (each in named) != exclude)


@operator("_contrib_getnnz")
def getnnz(data: Value, *, axis: int | None = None) -> Value:
    """Count, in int64, the elements that a csr array stores, or those of a dense one that are not zero."""
    axes = None if axis is None else (one_axis(axis, data.shape),)
    return as_nd_result(find("sum").body(f.not_equal(data, 0).astype(dtypes.int64), axis=axes))


def edge_keys(shape: Shape, u: Value, v: Value) -> Value:
    """Return the places of the pairs (u, v) in a flattened matrix. A pair that lies outside it gets the place -1."""
    require(len(shape) == 2 and u.ndim == 1, f"data {shape} must be a matrix, and u {u.shape} a vector.")
    v.expect_shape(u.shape, "v", "an edge has one end in u and one in v.")
    rows, columns = (p.stop_gradient(ends).astype(dtypes.int64) for ends in (u, v))
    has_row, has_column = (
        f.logical_and(f.greater_equal(ends, 0), f.less(ends, size))
        for ends, size in zip((rows, columns), shape, strict=True)
    )
    return f.where(f.logical_and(has_row, has_column), rows * shape[1] + columns, -1)


@operator("_contrib_edge_id", precision="exact")
def edge_id(data: Value, u: Value, v: Value) -> Value:
    """Return what an adjacency matrix stores for each edge (u, v), or -1 for no edge. A dense one stores no zeros."""
    keys = edge_keys(data.shape, u, v)
    padded = p.concatenate(p.stop_gradient(data).flatten(), p.full((1,), 0, data.dtype), axis=0)
    found = p.gather(padded, keys, axis=0)
    return f.where(f.equal(found, 0), p.constant(-1, data.dtype), found)


@operator("_contrib_SparseEmbedding", is_sparse=lambda attrs: True, exact_inputs=("data",))
def sparse_embedding(
    data: Value,
    weight: Value,
    *,
    input_dim: Count,
    output_dim: Count,
    dtype: DType | None = None,
    sparse_grad: bool = False,
    deterministic: bool = False,
) -> Value:
    """Apply `Embedding`. Whatever the last two attributes say, the gradient is row-sparse and deterministic."""
    return find("Embedding").body(data, weight, input_dim=input_dim, output_dim=output_dim, dtype=dtype)


@operator("_scatter_plus_scalar")
def scatter_plus_scalar(data: Value, *, scalar: Scalar = 1, is_int: bool | None = None) -> Value:
    """Add a number to the stored elements."""
    return find("_plus_scalar").body(data, scalar=scalar, is_int=is_int)


@operator("_scatter_minus_scalar")
def scatter_minus_scalar(data: Value, *, scalar: Scalar = 1, is_int: bool | None = None) -> Value:
    """Subtract a number from the stored elements."""
    return find("_minus_scalar").body(data, scalar=scalar, is_int=is_int)


@operator("_scatter_elemwise_div")
def scatter_elemwise_div(lhs: Value, rhs: Value) -> Value:
    """Divide the stored elements of `lhs` by the matching ones of `rhs`."""
    return find("elemwise_div").body(lhs, rhs)
