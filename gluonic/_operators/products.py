"""Matrix products, and the layers that are one."""

import math
from typing import Literal

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators.attributes import Count
from gluonic._operators.helpers import as_nd_result, product, promoted, require, require_count
from gluonic._operators.registry import Attributes, operator
from gluonic._operators.sparse import Storage
from gluonic._primitives import Shape, Value

Dense = Literal["default"] | None


def omits_bias(attrs: Attributes) -> list[str]:
    return ["bias"] if attrs["no_bias"] else []


@operator("FullyConnected", "_npx_fully_connected", omits=omits_bias, precision="low")
def fully_connected(
    data: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    num_hidden: Count,
    no_bias: bool = False,
    flatten: bool = True,
) -> Value:
    """Apply the affine map `data @ weight.T + bias`, to all axes after the first, or without `flatten` to the last."""
    rows, shape = dense_rows(data, weight, bias, num_hidden, flatten)
    return product(rows, weight.T, bias).reshape(*shape)


def dense_rows(data: Value, weight: Value, bias: Value | None, num_hidden: int, flatten: bool) -> tuple[Value, Shape]:
    """Check or deduce the shapes of a dense layer's parameters. Return its data as rows, and its result's shape."""
    require(data.ndim, "data must have at least one axis.")
    split = 1 if flatten else -1
    rows = data.as_matrix(split)
    weight.expect_shape(
        (num_hidden, rows.shape[1]),
        "weight",
        f"num_hidden is {num_hidden} and data {data.shape} gives {rows.shape[1]} features. "
        "Leave in_units unset to have it deduced.",
    )
    if bias is not None:
        bias.expect_shape((num_hidden,), "bias", "that is num_hidden.")
    return rows, (*data.shape[:split], num_hidden)


def _contract(a: Value, a_axis: int, b: Value, b_axis: int) -> Value:
    require(
        a.ndim and b.ndim and a.shape[a_axis] == b.shape[b_axis],
        f"axis {a_axis} of {a.shape} and axis {b_axis} of {b.shape} must have one size.",
    )
    a, b = a.move_axis(a_axis, -1), b.move_axis(b_axis, 0)
    return product(a.as_matrix(-1), b.as_matrix(1)).reshape(*a.shape[:-1], *b.shape[1:])


@operator("dot", is_sparse=lambda attrs: attrs["forward_stype"] not in (None, "default"), precision="widest")
def dot(
    lhs: Value,
    rhs: Value,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: Storage | None = None,
) -> Value:
    """Contract the last axis of `lhs` with the first of `rhs`. Each `transpose_` flag picks the opposite end."""
    return as_nd_result(_contract(lhs, 0 if transpose_a else -1, rhs, -1 if transpose_b else 0))


def _settle_inner_size(a: Value, b: Value) -> None:
    """Deduce the size that a deferred weight, on either side of a product, shares with the data."""
    a.settle_axis(-1, b, -2)
    b.settle_axis(-2, a, -1)


@operator("_np_dot", "_npi_dot", precision="widest")
def np_dot(a: Value, b: Value) -> Value:
    """Contract the last axis of `a` with the last but one of `b`, as NumPy does."""
    _settle_inner_size(a, b)
    if not (a.ndim and b.ndim):
        return p.f.multiply(*promoted(a, b))
    return _contract(a, -1, b, max(b.ndim - 2, 0))


@operator("_npi_matmul", precision="widest")
def matmul(a: Value, b: Value) -> Value:
    """Multiply stacks of matrices, which broadcast. A vector counts as a row on the left and a column on the right."""
    _settle_inner_size(a, b)
    if min(a.ndim, b.ndim) < 2 or b.ndim == 2:
        return _contract(a, -1, b, max(b.ndim - 2, 0))
    require(a.shape[-1] == b.shape[-2], f"cannot multiply matrices of shapes {a.shape} and {b.shape}.")
    stack = p.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    lhs, rhs = (x.broadcast_to(stack + x.shape[-2:]).reshape(math.prod(stack), *x.shape[-2:]) for x in (a, b))
    return product(lhs, rhs).reshape(*stack, a.shape[-2], b.shape[-1])


@operator("batch_dot", "_npx_batch_dot", precision="widest")
def batch_dot(
    lhs: Value, rhs: Value, *, transpose_a: bool = False, transpose_b: bool = False, forward_stype: Dense = None
) -> Value:
    """Multiply two stacks of equally many matrices."""
    require(
        lhs.ndim > 2 and lhs.shape[:-2] == rhs.shape[:-2],
        f"{lhs.shape} and {rhs.shape} must be stacks of equally many matrices.",
    )
    return matmul(lhs.T if transpose_a else lhs, rhs.T if transpose_b else rhs)


@operator("khatri_rao", precision="float32")
def khatri_rao(*args: Value, num_args: int | None = None) -> Value:
    """Return the Kronecker product of the matrices' first columns, beside that of their second ones, and so on."""
    require_count("num_args", num_args, args)
    require(
        all(matrix.ndim == 2 and matrix.shape[1:] == args[0].shape[1:] for matrix in args),
        f"{', '.join(str(matrix.shape) for matrix in args)} must be matrices with equally many columns.",
    )
    dtype = dtypes.promote(*(matrix.dtype for matrix in args))
    result, *others = (matrix.astype(dtypes.working(dtype)) for matrix in args)
    for matrix in others:
        result = (result.reshape(result.shape[0], 1, result.shape[1]) * matrix).as_matrix(2)
    return result.astype(dtype)
